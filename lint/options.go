package lint

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"cdc/pipeline/spec"
)

// RuleNoEffect names the findings about options that change nothing.
const RuleNoEffect = "no-effect"

var (
	noEffect = &Rule{RuleNoEffect, spec.Note, "A known option changes nothing here.",
		"It is accepted so that the same file runs on Flink. It is a warning when the value asks for something that will not happen."}
	flinkOnly = &Rule{"flink-only", spec.Warning, "The file uses a connector or a function that cdc does not run itself.",
		"The file is checked all the same. User-defined functions and models are JVM or Python code, which only a Flink cluster can load."}
	plainSecret = &Rule{"plain-secret", spec.Warning, "A password or key is written in the file.",
		"Pipeline files end up in version control. Write ${NAME} and set the variable where the pipeline runs."}
	emptySecret = &Rule{"empty-secret", spec.Warning, "Nothing follows a password's key.",
		`YAML reads an unquoted value that starts with # as a comment, and one that starts with & as an anchor. Write "" for a password that really is empty.`}
	suspectVariable = &Rule{"suspect-variable", spec.Warning, "A value looks like a variable but is taken literally.",
		"Only ${NAME} and ${NAME:-default} are expanded."}
	conflict = &Rule{"conflicting-options", spec.Error, "Options contradict each other, or one lacks the other that it needs.",
		"Each is valid alone, but the pipeline could not start."}
	serverIDRange = &Rule{"server-id-range", spec.Warning, "The server-id range is smaller than the parallelism.",
		"On Flink each snapshot reader takes the next id, so the last ones fall outside the range or the job fails. Two replicas with one id keep evicting each other."}
	unnamed = &Rule{"unnamed-pipeline", spec.Note, "The pipeline has no name.",
		"The checkpoint is kept in the sink under the name, so two unnamed pipelines cannot share a sink, and naming one later starts it afresh."}

	optionRules = []*Rule{noEffect, flinkOnly, plainSecret, emptySecret, suspectVariable, conflict, serverIDRange, unnamed}
)

func (c *checker) options() {
	c.connector(c.Source, c.source.Type, c.source.Open != nil)
	c.connector(c.Sink, c.sink.Type, c.sink.Open != nil)
	if c.target == Flink {
		return
	}
	c.withoutEffect(c.Settings)
	c.idleTransformOptions()
	strategy := c.Pipeline.Restart.Strategy
	for _, e := range c.Settings.Entries {
		if parts := strings.Split(e.Option.Key, "."); len(parts) == 3 && parts[0] == "restart-strategy" && parts[1] != string(strategy) {
			c.report(noEffect, e.KeySpan, "set restart-strategy.type: "+parts[1], "%s has no effect, since the restart strategy is %s", e.Key, strategy).Severity = spec.Warning
		}
	}
	for i, s := range c.Functions {
		c.report(flinkOnly, s.Span, "run the pipeline on Flink, or use built-in functions", "cdc cannot run the function %q itself", c.Pipeline.Functions[i])
	}
	if c.sink.Open != nil && !c.sink.Forgetful && c.Settings.Entry("name") == nil {
		c.report(unnamed, c.Sink.Span, "set name in the pipeline block before the first run", "the checkpoint will be kept in this sink under the default pipeline name")
	}
}

func (c *checker) connector(s *spec.Section, typ string, runsHere bool) {
	if typ == "" {
		return
	}
	if e := s.Entry("scan.incremental.snapshot.enabled"); e != nil && e.Value == "false" {
		c.report(noEffect, e.Span, "remove the line", "tables are always copied in chunks, whatever this says").Severity = spec.Warning
	}
	if runsHere && c.target != Flink {
		c.withoutEffect(s)
		return
	}
	// What cdc would not honour is no fault where Flink does the running.
	c.Findings = slices.DeleteFunc(c.Findings, func(x spec.Finding) bool {
		return x.Rule == spec.RuleRefusedOption && slices.ContainsFunc(s.Entries, func(e *spec.Entry) bool { return e.KeySpan == x.Span })
	})
	if c.target != Flink {
		help := "run the pipeline on Flink; `cdc lint --target flink` checks it for that"
		if !c.inFlink(s) {
			help = "Flink CDC 3.6 lacks it too; choose another connector to run the pipeline"
		}
		c.report(flinkOnly, s.At("type"), help, "cdc checks %s but does not run it", s.Title)
	}
}

// layoutSinks are those that use a transform's partition-keys and table-options.
var layoutSinks = []string{"iceberg", "paimon", "values"}

func (c *checker) idleTransformOptions() {
	for _, s := range c.Transforms {
		for _, e := range s.Entries {
			blank := e.Null || e.Usable && strings.TrimSpace(e.Value) == ""
			switch {
			case blank && (e.Key == "projection" || e.Key == "filter"):
				c.report(noEffect, e.KeySpan, "write it, or remove the line", "%s is empty, so it holds nothing back", e.Key).Severity = spec.Warning
			case !blank && (e.Key == "partition-keys" || e.Key == "table-options") && c.sink.Open != nil && !slices.Contains(layoutSinks, c.sink.Type):
				c.report(noEffect, e.KeySpan, "remove it, unless the file also runs on Flink", "%s has no effect here: %s does not use it", e.Key, c.Sink.Title).Severity = spec.Warning
			}
		}
	}
}

func (c *checker) withoutEffect(s *spec.Section) {
	for _, e := range s.Entries {
		if e.Option.NoEffect != "" && e.Option.Refused == "" {
			c.report(noEffect, e.KeySpan, "remove it, unless the file also runs on Flink", "%s has no effect here: %s", e.Key, e.Option.NoEffect)
		}
	}
}

var (
	almostVariable = regexp.MustCompile(`^(\$[A-Z][A-Z0-9]*_[A-Z0-9_]+|\$[A-Z]{4,}|\$\{[^}]*\}?|\$\(\w+\)|%\w+%|\{\{.*\}\})$`)
	notWord        = regexp.MustCompile(`\W+`)
)

func (c *checker) secrets() {
	for _, s := range c.Sections() {
		for _, e := range s.Entries {
			switch {
			case e.Option.Secret && e.Null:
				c.report(emptySecret, e.KeySpan, `quote a value that starts with # or &, and write "" for none`, "%s is empty", e.Key)
			case len(e.Variables) == 0 && e.Key != "sink-table" && almostVariable.MatchString(e.Raw):
				c.report(suspectVariable, e.Span, "write ${NAME}, with letters, digits and underscores only", "this is not a variable, so %s is this very text", e.Key)
			case e.PlainSecret != nil:
				c.report(plainSecret, *e.PlainSecret, "write ${"+c.variableFor(s, e)+"} and set that variable", "%s holds a secret in plain text", e.Key)
			}
		}
	}
}

func (c *checker) variableFor(s *spec.Section, e *spec.Entry) string {
	name := "SECRET"
	if e.Option.Secret {
		name = strings.ToUpper(notWord.ReplaceAllString(e.Key[strings.LastIndexByte(e.Key, '.')+1:], "_"))
	}
	switch s {
	case c.Source:
		return "SOURCE_" + name
	case c.Sink:
		return "SINK_" + name
	}
	return name
}

// startup checks the options that say where and how a source starts.
func (c *checker) startup() {
	const mode, offset, millis = "scan.startup.mode", "scan.startup.specific-offset.", "scan.startup.timestamp-millis"
	has := func(key string) bool { return c.Source.Entry(key) != nil }
	if e := c.Source.Entry(mode); e == nil || e.Usable {
		switch now := c.from.String(mode); {
		case now == "specific-offset" && !has(offset+"gtid-set") && (!has(offset+"file") || !has(offset+"pos")):
			c.report(conflict, c.Source.At(mode), "add "+offset+"gtid-set, or "+offset+"file and .pos", "this mode needs a position to start from")
		case now == "timestamp" && !has(millis):
			c.report(conflict, c.Source.At(mode), "add "+millis, "this mode needs a time to start from")
		}
		for _, e := range c.Source.Entries {
			for prefix, needs := range map[string]string{offset: "specific-offset", millis: "timestamp"} {
				if strings.HasPrefix(e.Option.Key, prefix) && c.from.String(mode) != needs {
					c.report(noEffect, e.KeySpan, "set "+mode+": "+needs, "%s has no effect in startup mode %s", e.Key, c.from.String(mode)).Severity = spec.Warning
				}
			}
		}
	}
	if first, last, ok := serverIDs(c.from); ok && last-first+1 < int64(c.Pipeline.Parallelism) {
		n := int64(c.Pipeline.Parallelism)
		help := "write " + strconv.FormatInt(first, 10) + "-" + strconv.FormatInt(first+n-1, 10) + ", if no other replica uses those ids"
		c.report(serverIDRange, c.Source.At("server-id"), help, "parallelism %d needs %d server ids on Flink, and this gives %d", n, n, last-first+1)
	}
}

// serverIDs reads a source's server-id, if it has a valid one.
func serverIDs(source spec.Values) (first, last int64, ok bool) {
	from, to, isRange := strings.Cut(source.String("server-id"), "-")
	if !isRange {
		to = from
	}
	first, err1 := strconv.ParseInt(strings.TrimSpace(from), 10, 64)
	last, err2 := strconv.ParseInt(strings.TrimSpace(to), 10, 64)
	return first, last, err1 == nil && err2 == nil && first <= last
}
