// Package starrocks is the StarRocks sink: primary-key tables, written through the transaction interface of Stream Load.
package starrocks

import (
	"context"
	"maps"
	"net/http"
	"regexp"
	"time"

	"cdc/connectors/streamload"
	"cdc/pipeline/connect"
	"cdc/pipeline/spec"
)

// Sink writes to StarRocks.
var Sink = flavor.Kind(connect.SinkKind{
	Type: "starrocks",
	Starter: connect.Starter{Prepare: streamload.Prepare(
		"GRANT CREATE TABLE ON DATABASE %[1]s TO %[2]s;\nGRANT SELECT, INSERT, UPDATE, DELETE, ALTER, DROP ON ALL TABLES IN DATABASE %[1]s TO %[2]s;",
	)},
	Options: spec.Options{
		{Key: "jdbc-url", Type: spec.String, Required: true, Check: streamload.CheckURL, Help: "The frontends' query port, as jdbc:mysql://host:port."},
		{Key: "load-url", Type: spec.String, Required: true, Help: "HTTP host:port of frontends, separated by semicolons."},
	}.With(streamload.Options()...).With(
		spec.Option{Key: "password", Type: spec.String, Required: true, Secret: true, Help: "The user's password."},
		spec.Option{Key: "sink.connect.timeout-ms", Type: spec.Int, Default: "30000", Min: 100, Help: "Longest wait for a connection."},
		spec.Option{Key: "sink.wait-for-continue.timeout-ms", Type: spec.Int, Default: "30000", Help: "Longest wait for HTTP 100 Continue."},
		spec.Option{Key: "sink.socket.timeout-ms", Type: spec.Int, Default: "-1", Min: -1, Help: "Longest wait for the answer to a request; -1 is no limit."},
		spec.Option{Key: "sink.io.thread-count", Type: spec.Int, Default: "2", Min: 1, Help: "Loads that run at once."},
		spec.Option{Key: "table.create.num-buckets", Type: spec.Int, Min: 1, Help: "Buckets of a created table. By default the server decides."},
		spec.Option{Key: "table.schema-change.timeout", Type: spec.Duration, Default: "30min", Help: "Longest wait for a schema change."},
		spec.Option{Key: "table.primary-key.max-bytes", Type: spec.Int, Default: "128", Min: 1, Ours: true, Help: "The backends' primary_key_limit_size. A row with a longer key is refused."},
		spec.Option{Key: "unicode-char.max-bytes", Type: spec.Int, Default: "3", Min: 1, Ours: true, NoEffect: "each character is given four bytes"},
		spec.Option{Key: "sink.at-least-once.use-transaction-stream-load", Type: spec.Bool, Default: "true", NoEffect: "every load uses the transaction interface"},
		spec.Option{Key: "sink.buffer-flush.interval-ms", Type: spec.Int, Default: "300000", Min: 1, NoEffect: streamload.ByCheckpoint},
		spec.Option{Key: "sink.scan-frequency.ms", Type: spec.Int, Default: "50", Min: 1, NoEffect: streamload.FlinkTuning},
		spec.Option{Key: "sink.metric.histogram-window-size", Type: spec.Int, Default: "100", Min: 1, NoEffect: streamload.FlinkTuning},
	),
})

// The server drops a backtick from a name, refuses these operators, and looks a table up by a pattern.
// A header can hold neither control characters nor outer spaces.
const unusable = "`" + `=<>!*\\\pC`

var names = streamload.Names{
	Pattern: regexp.MustCompile(`^[^` + unusable + ` ](?:[^` + unusable + `]*[^` + unusable + ` ])?$`), Longest: 256,
	Rule: "has up to 256 characters, none of `=<>!*\\, no control character and no space at either end",
}

var flavor = &streamload.Flavor{
	Title: "StarRocks",
	// Before that, DATETIME does not keep microseconds.
	Version: "SELECT current_version()", Oldest: [3]int{3, 3, 5},
	Session: map[string]string{"enable_insert_strict": "true"},
	Databases: streamload.Names{
		Pattern: regexp.MustCompile(`^(?:[a-zA-Z]|_[a-zA-Z0-9])[-\w~!@#$%^&<>=+]*$`), Longest: 255,
		Rule: "starts with an ASCII letter and goes on with letters, digits and _-~!@#$%^&<>=+",
	},
	Tables: names, Columns: names,
	Model: "PRIMARY", Mark: "PRI",
	Varchar: 1 << 20, Text: "VARCHAR(1048576)",
	RenameColumn: "RENAME COLUMN %s TO %s", Comment: "COMMENT = %s", Swap: "SWAP WITH %s",
	Sign: "__op", Array: true, Headers: headers, Prepare: prepare, Decide: decide,
	Read: func(o spec.Values) streamload.Settings {
		milliseconds := func(key string) time.Duration { return time.Duration(max(o.Int(key), 0)) * time.Millisecond }
		return streamload.Settings{
			FrontendsKey: "load-url", Frontends: spec.SplitList(o.String("load-url"), ";"), Buckets: o.Int("table.create.num-buckets"),
			Connect: milliseconds("sink.connect.timeout-ms"), Continue: milliseconds("sink.wait-for-continue.timeout-ms"), Silence: milliseconds("sink.socket.timeout-ms"),
			Alter: o.Duration("table.schema-change.timeout"), Loads: int(o.Int("sink.io.thread-count")), KeyBytes: int(o.Int("table.primary-key.max-bytes")),
		}
	},
}

func headers(columns string) map[string]string {
	if columns == "" {
		return map[string]string{"strip_outer_array": "true"}
	}
	return map[string]string{"strip_outer_array": "true", "columns": columns, "partial_update": "true"}
}

func request(operation string, t streamload.Ticket, headers map[string]string) streamload.Request {
	all := map[string]string{"label": t.Label, "db": t.Table.Schema, "table": t.Table.Name}
	maps.Copy(all, headers)
	return streamload.Request{Method: http.MethodPost, Path: "/api/transaction/" + operation, Headers: all}
}

// prepare returns the first reply that is a failure, or else the last: rows are counted only once they are prepared.
func prepare(ctx context.Context, c *streamload.Client, l streamload.Load) (reply *streamload.Reply, err error) {
	for _, operation := range []string{"begin", "load", "prepare"} {
		r := request(operation, l.Ticket, l.Headers)
		if operation == "load" {
			r.Method, r.Body = http.MethodPut, l.Body
		}
		if reply, err = c.Do(ctx, r); err != nil || reply.Err() != nil {
			break
		}
	}
	return reply, err
}

func decide(ctx context.Context, c *streamload.Client, t streamload.Ticket, commit bool) error {
	operation := "rollback"
	if commit {
		operation = "commit"
	}
	reply, err := c.Do(ctx, request(operation, t, nil))
	if err != nil {
		return err
	}
	return reply.Err()
}
