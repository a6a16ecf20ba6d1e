// Package flink takes a pipeline to Apache Flink, and watches it there.
package flink

import (
	_ "embed" // for Functions
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"cdc/pipeline/change"
	"cdc/pipeline/connect"
	"cdc/pipeline/plan"
	"cdc/pipeline/spec"
)

// Functions is the Java source of the functions that an export may declare.
//
//go:embed CdcFunctions.java
var Functions string

// supplied gives the class of each function in Functions.
var supplied = map[string]string{"MD5": "CdcFunctions$Md5", "SHA256": "CdcFunctions$Sha256", "HMAC_SHA256": "CdcFunctions$HmacSha256"}

// Config says what to export.
type Config struct {
	// File may have variables that are not set. They stay references.
	File   *spec.File
	Source connect.SourceKind
	Sink   connect.SinkKind
	// Tables are the source's, or nil if it was not asked.
	Tables []*change.Table
	// Position, if set, is where the job starts, with no copy.
	Position change.Position
	// Restored says that the job starts from a savepoint of Flink's, which overrides Position.
	Restored bool
	// Parallelism, if not zero, replaces the file's.
	Parallelism int
	// Reveal fills the secrets in, for a file that goes straight to Flink CDC.
	Reveal bool
}

// Job is a pipeline as Flink CDC takes it.
type Job struct {
	Name        string
	Parallelism int
	// Pipeline is the YAML. It has a ${NAME} for each of Variables, which Flink CDC does not fill in.
	Pipeline  string
	Variables []Variable
	// Settings are for Flink's own configuration.
	Settings map[string]string
	// Connectors are the types of the source and the sink, and Needs what they need besides their jars.
	Connectors, Needs []string
	// UsesFunctions says that the job needs a jar of Functions.
	UsesFunctions bool
	// Differences are sentences about what Flink will do differently.
	Differences []string
}

// Variable is a reference in an export.
type Variable struct {
	Name string
	// InLiteral says that it stands in a string of an expression, where a quote is doubled.
	InLiteral bool
}

// exporter is one export.
type exporter struct {
	Config
	p   *spec.Pipeline
	job Job
	// layout is nil unless the tables are known.
	layout *plan.Plan
	used   map[string]bool
	errs   []error
}

func newExporter(cfg Config) *exporter {
	p := *cfg.File.Pipeline
	if cfg.Parallelism > 0 {
		p.Parallelism = cfg.Parallelism
	}
	x := &exporter{Config: cfg, p: &p, used: map[string]bool{}}
	x.job = Job{Name: p.Name, Parallelism: p.Parallelism, Settings: map[string]string{}}
	return x
}

// Export translates a pipeline. Its error lists all that cannot be carried over.
func Export(cfg Config) (*Job, error) {
	x := newExporter(cfg)
	if cfg.Source.Flink == nil {
		x.refuse(cfg.File.Source.At("type"), "Flink CDC 3.6 has no %s source\nhelp: use cdc run, which needs no cluster; to get the changes into Flink SQL, write them to Kafka and export --to sql", cfg.Source.Type)
	}
	if cfg.Sink.Flink == nil {
		x.refuse(cfg.File.Sink.At("type"), "Flink CDC 3.6 has no %s sink\nhelp: use cdc run, which needs no cluster, or change the sink to one that both have, such as kafka, iceberg or paimon", cfg.Sink.Type)
	}
	if err := errors.Join(x.errs...); err != nil {
		return nil, err
	}
	if err := x.plan(); err != nil {
		return nil, err
	}
	source, sink := x.connector(cfg.File.Source, "source", cfg.Source.Flink), x.connector(cfg.File.Sink, "sink", cfg.Sink.Flink)
	settings := x.settings()
	x.schemaChanges(sink)
	transforms, routes := x.transforms(), x.routes(settings)
	x.functions(settings)
	x.columns()
	if err := errors.Join(x.errs...); err != nil {
		return nil, err
	}
	file := &block{}
	file.set("source", source)
	if transforms != nil {
		file.set("transform", transforms)
	}
	if routes != nil {
		file.set("route", routes)
	}
	file.set("sink", sink)
	file.set("pipeline", settings)
	x.job.Pipeline = file.document()
	x.job.Connectors = slices.Compact([]string{cfg.Source.Type, cfg.Sink.Type})
	x.job.Needs = slices.DeleteFunc([]string{cfg.Source.Flink.Needs, cfg.Sink.Flink.Needs}, func(need string) bool { return need == "" })
	return &x.job, nil
}

// plan lays the tables out as a first run would.
func (x *exporter) plan() (err error) {
	if x.Tables == nil || len(x.p.Functions) > 0 {
		return nil
	}
	if x.layout, err = plan.New(x.p, x.Sink, nil); err == nil {
		_, err = x.layout.Load(x.Tables, nil, time.Now())
	}
	return err
}

func (x *exporter) refuse(at spec.Span, format string, args ...any) {
	line, column := x.File.Position(at.Start)
	err := fmt.Errorf("%s:%d:%d: %w", x.File.Name, line, column, fmt.Errorf(format, args...))
	if errors.Is(err, errNeedsTypes) {
		err = fmt.Errorf("%w\nhelp: export where the source can be reached, with the file's variables set", err)
	}
	if !slices.ContainsFunc(x.errs, func(seen error) bool { return seen.Error() == err.Error() }) {
		x.errs = append(x.errs, err)
	}
}

func (x *exporter) differs(sentence string) {
	if !slices.Contains(x.job.Differences, sentence) {
		x.job.Differences = append(x.job.Differences, sentence)
	}
}

// translated are the options of cdc's own that any connector may have, and that the export carries over in another
// way or can do without. A sentence says what that costs.
var translated = map[string]string{
	"table.identifier": "", "sink.upsert.equality-column-names": "", "scan.incremental.snapshot.enabled": "",
	"parallelism":     "Tables are copied with the pipeline's parallelism, not the source's.",
	"scan.rate-limit": "Tables are copied as fast as they can be: Flink CDC has no scan.rate-limit.",
}

func (x *exporter) adapt(s *spec.Section, hooks *connect.Flink) connect.Adaptation {
	a := connect.Adaptation{Set: map[string]string{}}
	add := func(more connect.Adaptation, err error) {
		if err != nil {
			x.refuse(s.At("type"), "%w", err)
		}
		maps.Copy(a.Set, more.Set)
		a.Drop = append(a.Drop, more.Drop...)
		if more.Also != nil {
			a.Also = more.Also
		}
		for _, sentence := range more.Differences {
			x.differs(sentence)
		}
		for _, sentence := range more.Clashes {
			if x.differs(sentence); x.Position != "" && !x.Restored {
				x.refuse(s.At("type"), "Flink CDC cannot go on in the tables that cdc wrote. %s"+
					"\nhelp: run cdc retire, and have Flink copy into new tables, without --resume", sentence)
			}
		}
	}
	if hooks.Adapt != nil {
		add(hooks.Adapt(x.p, x.tablesOf(s)))
	}
	switch {
	case s != x.File.Source || x.Position == "":
	case hooks.Resume == nil:
		x.refuse(s.At("type"), "Flink CDC cannot start %s at a position\nhelp: run cdc retire, and have Flink copy into new tables, without --resume", s.Title)
	default:
		add(hooks.Resume(x.Position))
	}
	return a
}

// tablesOf returns the tables at one end, or nil if they are not known.
func (x *exporter) tablesOf(s *spec.Section) (tables []*change.Table) {
	if s == x.File.Source {
		return x.Tables
	}
	if x.layout != nil {
		for _, sink := range x.layout.Sinks() {
			tables = append(tables, sink.Table)
		}
	}
	return tables
}

func (x *exporter) connector(s *spec.Section, role string, hooks *connect.Flink) *block {
	a, b := x.adapt(s, hooks), &block{}
	var awakened []string
	for _, e := range s.Entries {
		o := e.Option
		cost, isTranslated := translated[o.Key]
		_, replaced := a.Set[o.Key]
		switch {
		case e.Null || o.Key == "":
		case (replaced || o.Ours || o.Type == spec.Bool || len(o.Choices) > 0) && !x.filled(e): // the translation may turn on these
		case slices.ContainsFunc(a.Drop, func(key string) bool {
			return key == o.Key || strings.HasSuffix(key, ".") && strings.HasPrefix(o.Key, key)
		}):
		case replaced:
			b.set(o.Key, nil) // to keep its place
		case o.Key == "type":
			b.set(o.Key, strings.ToLower(e.Value))
		case o.Ours && isTranslated && cost != "":
			x.differs(cost)
		case o.Ours && (isTranslated || o.NoEffect != "" || e.Value == o.Default):
		case o.Ours:
			x.refuse(e.KeySpan, "%s of Flink CDC 3.6 has no option %s\nhelp: remove it from the file that you export", s.Title, e.Key)
		case o.Type == spec.Tables:
			b.set(o.Key, x.selector(e))
		default:
			if b.set(o.Key, x.text(role, e)); o.NoEffect != "" && e.Value != o.Default {
				awakened = append(awakened, o.Key)
			}
		}
	}
	if awakened != nil {
		x.differs(fmt.Sprintf("Flink acts on options of the %s that have no effect in cdc, and some such change the rows or their delivery: %s.", role, strings.Join(awakened, ", ")))
	}
	for _, key := range slices.Sorted(maps.Keys(a.Set)) {
		b.set(key, a.Set[key])
	}
	for _, key := range slices.Sorted(maps.Keys(a.Also)) {
		if e := s.Entry(a.Also[key]); e != nil {
			b.set(key, x.text(role, e))
		}
	}
	return b
}

// filled reports whether an entry that has to be understood is, and refuses one that waits for a variable.
func (x *exporter) filled(e *spec.Entry) bool {
	if !e.Usable {
		x.refuse(e.Span, "%s has to be translated, so its variables must be set", e.Key)
	}
	return e.Usable
}

// idParts is how many parts the source's table ids have.
func (x *exporter) idParts() int {
	if x.p.Source.Options.Bool("table-id.include-database") {
		return 3
	}
	return 2
}

func (x *exporter) selector(e *spec.Entry) string {
	if !x.filled(e) {
		return ""
	}
	selector, _ := spec.ParseSelector(e.Value) // it is usable
	text, err := selector.Portable(x.idParts())
	if err != nil {
		x.refuse(e.Span, "%s %w", e.Key, err)
	}
	return text
}

// columns tells of the source's values that Flink CDC cuts short.
func (x *exporter) columns() {
	if x.Tables == nil {
		x.differs("The source was not asked, so this list lacks what depends on its tables and their types.")
	}
	for _, t := range x.Tables {
		for _, c := range t.Columns {
			if c.Type.Kind == change.Time && c.Type.Precision > 3 {
				x.differs(fmt.Sprintf("Column %s of %s keeps only its milliseconds.", c.Name, t.ID))
			}
		}
	}
	x.differs("A value that its sink column cannot hold becomes NULL, where cdc stops.")
}

// Command returns the arguments that give flink-cdc.sh the job's settings.
func (j *Job) Command() (args []string) {
	for _, key := range slices.Sorted(maps.Keys(j.Settings)) {
		args = append(args, "-D", key+"="+j.Settings[key])
	}
	return args
}

// File returns the pipeline under a comment that says how to run it, and what will differ.
func (j *Job) File() string {
	lines := []string{"For Flink CDC 3.6. Run it with cdc flink submit on the original file, or with:", "  flink-cdc.sh FILE \\"}
	for pair := range slices.Chunk(j.Command(), 2) {
		lines = append(lines, "    -D "+shellQuote(pair[1])+" \\")
	}
	last := len(lines) - 1
	if lines[last] = strings.TrimSuffix(lines[last], " \\"); j.UsesFunctions {
		lines[last] += " --jar cdc-functions.jar"
		lines = append(lines, "That jar is compiled from what cdc flink export --to functions prints.")
	}
	if names := j.names(); names != nil {
		lines = append(lines, "Flink CDC expands no variables. Fill in "+strings.Join(names, ", ")+" first.")
	}
	return comment("#", append(lines, j.listDifferences()...)) + j.Pipeline
}

func (j *Job) names() (names []string) {
	for _, v := range j.Variables {
		names = append(names, v.Name)
	}
	return names
}

func (j *Job) listDifferences() []string {
	lines := []string{"", "What Flink does differently:"}
	for _, sentence := range j.Differences {
		lines = append(lines, "- "+sentence)
	}
	return lines
}
