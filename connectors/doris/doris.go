// Package doris is the Apache Doris sink: unique-key tables, written by two-phase Stream Load.
package doris

import (
	"context"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"cdc/connectors/streamload"
	"cdc/pipeline/connect"
	"cdc/pipeline/spec"
)

const (
	deleteSign = "__DORIS_DELETE_SIGN__"
	twoPhase   = "every load is precommitted, and committed with its checkpoint"

	mergeOnWrite = "enable_unique_key_merge_on_write"
)

// Sink writes to Doris.
var Sink = flavor.Kind(connect.SinkKind{
	Type: "doris",
	Starter: connect.Starter{Address: "fenodes", Prepare: streamload.Prepare(
		"GRANT SELECT_PRIV, LOAD_PRIV, ALTER_PRIV, CREATE_PRIV, DROP_PRIV ON %s.* TO %s;",
	)},
	Options: spec.Options{
		{Key: "fenodes", Type: spec.String, Required: true, Help: "Comma-separated HTTP host:port of frontends."},
		{Key: "benodes", Type: spec.String, Help: "Comma-separated HTTP host:port of backends, to load into without a frontend's redirect."},
		{Key: "jdbc-url", Type: spec.String, Check: streamload.CheckURL, Help: "The frontends' query port, as jdbc:mysql://host:port. By default it is port 9030 of fenodes."},
	}.With(streamload.Options()...).With(
		spec.Option{Key: "sink.enable-delete", Type: spec.Bool, Default: "true", Help: "Whether deletes are applied."},
		spec.Option{Key: "table.schema-change.timeout", Type: spec.Duration, Default: "24h", Ours: true, Help: "Longest wait for a schema change."},
		spec.Option{Key: "table.string.max-bytes", Type: spec.Int, Default: "1048576", Min: 1, Ours: true, Help: "The backends' string_type_length_soft_limit_bytes. A longer value is refused."},
		spec.Option{Key: "table.create.auto-partition.properties.", Type: spec.String, Refused: "the partition column would join the key, so a row would be there twice once that column changes"},
		spec.Option{Key: "table.create.properties.function_column.", Type: spec.String, Refused: "with a sequence column Doris passes over deletes and some updates; cdc keeps changes in order without one"},
		spec.Option{Key: "auto-redirect", Type: spec.Bool, Default: "false", NoEffect: "loads follow a frontend's redirect unless benodes is set"},
		spec.Option{Key: "charset-encoding", Type: spec.String, Default: "UTF-8", NoEffect: "everything is sent as UTF-8"},
		spec.Option{Key: "sink.enable.batch-mode", Type: spec.Bool, Default: "true", NoEffect: twoPhase},
		spec.Option{Key: "sink.enable-2pc", Type: spec.Bool, Default: "false", NoEffect: twoPhase},
		spec.Option{Key: "sink.ignore.update-before", Type: spec.Bool, Default: "true", NoEffect: "an update that changes the key always deletes the old one"},
		spec.Option{Key: "sink.max-retries", Type: spec.Int, Default: "3", NoEffect: "the restart strategy decides about retries"},
		spec.Option{Key: "sink.use-cache", Type: spec.Bool, Default: "false", NoEffect: streamload.FlinkTuning},
		spec.Option{Key: "sink.check-interval", Type: spec.Int, Default: "10000", NoEffect: streamload.FlinkTuning},
		spec.Option{Key: "sink.buffer-size", Type: spec.Int, Default: "1048576", Min: 1, NoEffect: streamload.FlinkTuning},
		spec.Option{Key: "sink.buffer-count", Type: spec.Int, Default: "3", Min: 1, NoEffect: streamload.FlinkTuning},
		spec.Option{Key: "sink.flush.queue-size", Type: spec.Int, Default: "2", Min: 1, NoEffect: streamload.FlinkTuning},
		spec.Option{Key: "sink.buffer-flush.max-rows", Type: spec.Int, Default: "50000", Min: 1, NoEffect: streamload.ByCheckpoint},
		spec.Option{Key: "sink.buffer-flush.interval", Type: spec.Duration, Default: "10s", NoEffect: streamload.ByCheckpoint},
	),
})

var names = streamload.Names{
	Pattern: regexp.MustCompile(`^\pL[-\pL0-9_]*$`), Longest: 64,
	Rule: "is a letter and then up to 63 letters, digits, hyphens and underscores",
}

var flavor = &streamload.Flavor{
	Title:   "Doris",
	Version: "SELECT @@version_comment", Oldest: [3]int{2, 1, 7}, Lacks: lacks,
	Session:   map[string]string{"enable_unicode_name_support": "true", "enable_insert_strict": "true"},
	Databases: names, Tables: names,
	Columns: streamload.Names{
		Pattern: regexp.MustCompile(`^[\pL0-9_@][-\pL0-9_.+/?@#$%^&*" ,:]*$`), Longest: 256,
		Rule: `has up to 256 letters, digits, spaces and _@-.+/?#$%^&*",: and starts with a letter, a digit, _ or @`,
	},
	Model: "UNIQUE", Mark: "UNI", Buckets: " BUCKETS AUTO",
	Properties: map[string]string{mergeOnWrite: "true", "light_schema_change": "true"},
	Sequenced:  regexp.MustCompile(`"(function_column\.sequence_(col|type)|sequence_mapping\.[^"]*)" = "`),
	Varchar:    65533, Text: "STRING", Fractions: true, DecimalKeys: true, RoundsDoubles: true,
	RenameColumn: "RENAME COLUMN %s %s", Comment: "MODIFY COMMENT %s", Swap: "REPLACE WITH TABLE %s PROPERTIES ('swap' = 'true')",
	Sign: deleteSign, Headers: headers, Prepare: prepare, Decide: decide,
	Read: func(o spec.Values) streamload.Settings {
		return streamload.Settings{
			FrontendsKey: "fenodes", Frontends: o.List("fenodes"), Backends: o.List("benodes"),
			Connect: 30 * time.Second, Continue: 30 * time.Second, Silence: 10 * time.Minute, Alter: o.Duration("table.schema-change.timeout"), Loads: 4,
			TextBytes: int(o.Int("table.string.max-bytes")), KeepDeleted: !o.Bool("sink.enable-delete"),
		}
	},
}

func headers(columns string) map[string]string {
	if columns == "" {
		return map[string]string{"read_json_by_line": "true", "hidden_columns": deleteSign}
	}
	// In strict mode a partial load may not add a key. Its values have been checked against their columns.
	return map[string]string{"read_json_by_line": "true", "columns": columns, "partial_columns": "true", "strict_mode": "false"}
}

func prepare(ctx context.Context, c *streamload.Client, l streamload.Load) (*streamload.Reply, error) {
	l.Headers["two_phase_commit"] = "true"
	reply, err := c.Do(ctx, l.StreamLoad())
	if err == nil && strings.Contains(reply.Reason(), "2pc is unsupported for mow table") {
		return nil, decoupled()
	}
	return reply, err
}

func lacks(version string, properties map[string]string) *connect.Problem {
	if strings.Contains(version, "(Cloud Mode)") && !strings.EqualFold(properties[mergeOnWrite], "false") {
		return decoupled()
	}
	return nil
}

func decoupled() *connect.Problem {
	return &connect.Problem{
		Rule:    "two-phase-load",
		Message: "with compute and storage decoupled, Doris cannot precommit a load into a merge-on-write table",
		Fix:     "set table.create.properties." + mergeOnWrite + " to false, and make existing tables again without merge-on-write",
	}
}

func decide(ctx context.Context, c *streamload.Client, t streamload.Ticket, commit bool) error {
	operation := "abort"
	if commit {
		operation = "commit"
	}
	reply, err := c.Do(ctx, streamload.Request{
		Method: http.MethodPut, Path: "/api/" + url.PathEscape(t.Table.Schema) + "/" + url.PathEscape(t.Table.Name) + "/_stream_load_2pc",
		Headers: map[string]string{"label": t.Label, "txn_operation": operation}, Backend: true,
	})
	if err != nil {
		return err
	}
	return reply.Err()
}
