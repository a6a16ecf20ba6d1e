package flink

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"

	"cdc/pipeline/spec"
)

// settings returns the pipeline block, and moves what Flink CDC would pass over there to Flink's own configuration.
func (x *exporter) settings() *block {
	v, flink := x.p.Settings, x.job.Settings
	b := blockOf("name", x.p.Name, "parallelism", x.p.Parallelism, spec.KeyBehavior, string(x.p.SchemaChanges.Behavior))
	for _, key := range []string{spec.KeyCheckpointInterval, spec.KeyCheckpointMode, "restart-strategy.type"} {
		flink[key] = v.String(key)
	}
	flink["execution.checkpointing.externalized-checkpoint-retention"] = "RETAIN_ON_CANCELLATION"
	flink["pipeline.max-parallelism"] = strconv.Itoa(maxParallelism(x.p.Parallelism))
	for _, e := range x.File.Settings.Entries {
		switch key := e.Option.Key; {
		case e.Null || key == "" || strings.HasPrefix(key, spec.KeyBehavior) || key == "parallelism" || !x.filled(e):
		case key == "dead-letter.table":
			x.refuse(e.KeySpan, "Flink CDC has no dead letters: a row that cannot be delivered fails the job\nhelp: remove %s from the file that you export", key)
		case key == "sink.partitioning.strategy" || key == "transform.decimal.precision.mode":
			x.refuse(e.KeySpan, "Flink CDC has %s only after 3.6\nhelp: remove it", key)
		case x.secret(e):
			x.refuse(e.KeySpan, "%s holds a secret of Flink's own\nhelp: set it in the cluster's configuration", key)
		case e.Option.Ours:
			flink[key] = e.Value
		default:
			b.set(key, e.Value)
		}
	}
	if !v.Has("schema.operator.uid") {
		b.set("operator.uid.prefix", cmp.Or(v.String("operator.uid.prefix"), slug(x.p.Name, "-"), "cdc"))
	}
	if zone := zoneName(x.p.Zone); zone != "" {
		b.set("local-time-zone", zone)
	} else {
		x.differs("Times are computed in the zone of Flink's machine, not of this one, since local-time-zone is not set.")
	}
	return b
}

// maxParallelism does not follow the parallelism: Flink restores no savepoint under another one, so a job could not be resized.
func maxParallelism(parallelism int) int {
	const usual, most = 1024, 32768
	if parallelism > usual {
		return most
	}
	return usual
}

// zoneName spells a zone for Flink CDC. It is empty for a system zone that has no fixed offset.
func zoneName(zone *time.Location) string {
	if _, err := time.LoadLocation(zone.String()); err == nil && zone != time.Local {
		return zone.String()
	}
	now := time.Now().In(zone)
	_, offset := now.Zone()
	if _, end := now.ZoneBounds(); !end.IsZero() {
		return ""
	}
	if offset == 0 {
		return "UTC"
	}
	return now.Format("GMT-07:00")
}

var (
	columnEvents = []spec.SchemaEvent{spec.AddColumn, spec.DropColumn, spec.RenameColumn, spec.AlterColumnType}
	events       = append([]spec.SchemaEvent{spec.CreateTable, spec.TruncateTable, spec.DropTable, spec.AlterComment}, columnEvents...)
)

// schemaChanges writes the policy as one list of exclusions. Flink CDC's lenient truncates and drops
// tables as soon as there is such a list, unless it names them.
func (x *exporter) schemaChanges(sink *block) {
	policy, excluded := x.p.SchemaChanges, []any{}
	lenient := policy.Behavior == spec.Lenient
	for _, event := range events {
		switch behavior := policy.For(event); {
		case !policy.Allows(event), behavior == spec.Ignore && policy.Behavior != spec.Ignore:
			excluded = append(excluded, string(event))
		case lenient && (event == spec.DropTable || event == spec.TruncateTable && !policy.Names(event)):
			excluded = append(excluded, string(event))
		case behavior != policy.Behavior:
			x.refuse(x.File.Settings.Span, "Flink CDC has one behaviour for all schema changes, and cannot take %s as %s and the rest as %s"+
				"\nhelp: only ignore can be set for one kind of change", event, behavior, policy.Behavior)
		}
	}
	if len(excluded) > 0 {
		sink.set(spec.KeyExclude, excluded)
	}
	if policy.Behavior == spec.Exception {
		return
	}
	x.differs("Old rows are not read again when a column is added with a default, renamed or rewritten, and a change of a table's key is not followed.")
	if lenient {
		x.differs("A dropped column is set to NULL in each row that is written afterwards, and a narrowed type is narrowed in the sink too.")
	}
	if lenient && policy.Allows(spec.TruncateTable) && !policy.Names(spec.TruncateTable) {
		x.differs("The rows of a truncated table stay in the sink; they are not set aside.")
	}
}

// functions carries the file's own functions and models over as they are, and declares those that the export supplies.
func (x *exporter) functions(settings *block) {
	var file struct {
		Pipeline map[string]any `yaml:"pipeline"`
	}
	if len(x.p.Functions) > 0 {
		if err := yaml.Unmarshal([]byte(x.File.Text), &file); err != nil {
			x.refuse(x.File.Functions[0].Span, "the functions cannot be read: %w", err)
		}
	}
	list, _ := x.concealed("function", file.Pipeline[spec.KeyFunctions]).([]any)
	for _, name := range slices.Sorted(maps.Keys(x.used)) {
		list, x.job.UsesFunctions = append(list, blockOf("name", name, "classpath", supplied[name])), true
	}
	if list != nil {
		settings.set(spec.KeyFunctions, list)
	}
	if models := file.Pipeline[spec.KeyModels]; models != nil {
		settings.set(spec.KeyModels, x.concealed("model", models))
	}
}

// anyKey finds the secrets among keys that no table declares.
var anyKey = spec.Options{{Key: "."}}

// concealed returns a part of the file with its variables filled in and its secrets made references.
func (x *exporter) concealed(path string, value any) any {
	switch v := value.(type) {
	case []any:
		for i := range v {
			v[i] = x.concealed(fmt.Sprint(path, " ", i+1), v[i])
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(v)) {
			v[key] = x.concealed(path+" "+key, v[key])
		}
	case int, int64, uint64, float64:
		if o, _ := anyKey.Find("." + path); o.Secret {
			return x.concealed(path, fmt.Sprint(v))
		}
	case string:
		o, _ := anyKey.Find("." + path)
		e := &spec.Entry{Option: o, Raw: v, Value: v, Usable: !strings.Contains(v, "${")}
		for _, s := range x.File.Functions {
			if i := slices.IndexFunc(s.Entries, func(e *spec.Entry) bool { return e.Raw == v }); i >= 0 {
				e.Value = s.Entries[i].Value
			}
		}
		if x.Reveal && strings.Contains(e.Value, "${") {
			x.refuse(x.File.Functions[0].Span, "variables are not filled in under a function's options")
		}
		return x.text("", e)
	}
	return value
}
