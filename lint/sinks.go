package lint

import (
	"slices"
	"strings"
	"time"

	"cdc/pipeline/spec"
)

var (
	dropsData = &Rule{"evolve-drops-data", spec.Warning, "A DROP or TRUNCATE at the source will destroy data in the sink.",
		"evolve and try_evolve apply them as they come. lenient keeps a dropped column and sets old rows aside. The sink's exclude.schema.changes leaves out single kinds."}
	ignoresChanges = &Rule{"ignore-loses-data", spec.Warning, "Schema changes are ignored, so the sink drifts from the source.",
		"A dropped or renamed column is written as NULL from then on, and an added one never arrives."}
	unlistedChanges = &Rule{"unlisted-changes", spec.Warning, "include.schema.changes leaves out changes to columns, so they are skipped.",
		"Once the list has an entry, every kind that it lacks is passed over: an added column never arrives, and a dropped or renamed one is written as NULL. Add column to the list. To skip a kind on purpose, name it under exclude.schema.changes."}
	exactlyOnce = &Rule{"exactly-once", spec.Warning, "Exactly-once is asked for, and the sink as configured cannot give it.",
		"The checkpoint mode alone does nothing for a sink. On Flink, Kafka needs sink.delivery-guarantee: exactly-once, and Doris two-phase commit with its batch mode off. Elasticsearch and StarRocks repeat writes after a restart, which only a key makes harmless."}
	kafkaTimeout = &Rule{"kafka-transaction-timeout", spec.Warning, "Kafka's transaction timeout does not fit the broker or the checkpoints.",
		"A broker refuses more than its transaction.max.timeout.ms, 15 minutes by default, and Flink asks for an hour unless told otherwise. A transaction that outlasts the timeout is aborted."}
	kafkaPrefix = &Rule{"kafka-transaction-id", spec.Warning, "The transactional ids are not this pipeline's own.",
		"Two producers with one transactional id fence each other. Flink CDC 3.6 has no option for the prefix, so its exactly-once jobs cannot share a Kafka cluster."}
	smallFiles = &Rule{"small-files", spec.Warning, "A lake sink commits more often than every 30 seconds.",
		"Each commit adds data files, delete files and metadata to every table that changed, and readers slow down until they are compacted."}
	sinkTuning = &Rule{"sink-tuning", spec.Warning, "A sink's tuning does not do what it seems to.",
		"Doris's sink.buffer-size counts bytes, not rows. strip_outer_array and read_json_by_line describe different layouts of a load, and the writer picks the layout."}

	sinkRules = []*Rule{dropsData, ignoresChanges, unlistedChanges, exactlyOnce, kafkaTimeout, kafkaPrefix, smallFiles, sinkTuning}
)

const (
	brokerTimeout      = 15 * time.Minute
	shortestLakeCommit = 30 * time.Second
	tinyBuffer         = 64 << 10
)

func (c *checker) schemaChanges() {
	policy := c.Pipeline.SchemaChanges
	at := c.Settings.At(spec.KeyBehavior)
	if policy.Behavior == spec.Ignore {
		c.report(ignoresChanges, at, "use lenient to follow changes, or exception to stop at them", "a dropped or renamed column will be written as NULL, and an added one left out")
	}
	c.unlistedChanges()
	if c.sink.History {
		return
	}
	var applied []string
	for _, event := range []spec.SchemaEvent{spec.DropColumn, spec.TruncateTable, spec.DropTable} {
		if b := policy.For(event); (b == spec.Evolve || b == spec.TryEvolve) && policy.Allows(event) {
			applied = append(applied, string(event))
		}
	}
	if len(applied) == 0 {
		return
	}
	if len(applied) == 1 && policy.Overrides[spec.DropColumn] != "" {
		at = c.Settings.At(spec.BehaviorKey(spec.DropColumn))
	}
	c.report(dropsData, at, "use lenient, or add to the sink "+spec.KeyExclude+": ["+strings.Join(applied, ", ")+"]",
		"a %s at the source will destroy data in the sink", spec.Either(applied))
}

func (c *checker) unlistedChanges() {
	policy := c.Pipeline.SchemaChanges
	unlisted := spec.SchemaChanges{Exclude: policy.Exclude}
	var skipped []string
	for _, event := range []spec.SchemaEvent{spec.AddColumn, spec.DropColumn, spec.RenameColumn, spec.AlterColumnType} {
		becomesAdd := event == spec.RenameColumn && policy.For(event) == spec.Lenient && policy.Allows(spec.AddColumn)
		if !policy.Allows(event) && unlisted.Allows(event) && !becomesAdd && policy.For(event) != spec.Ignore {
			skipped = append(skipped, string(event))
		}
	}
	if len(skipped) == 0 {
		return
	}
	at := c.Sink.Span
	if i := strings.Index(c.Text[at.Start:], spec.KeyInclude); i >= 0 {
		at = spec.Span{Start: at.Start + i, End: at.Start + i + len(spec.KeyInclude)}
	}
	c.report(unlistedChanges, at, "add column to the list; name what should be skipped under "+spec.KeyExclude,
		"the list lacks %s, so such a change at the source is silently skipped", spec.Either(skipped))
}

func (c *checker) delivery() {
	interval := c.Pipeline.Checkpoint.Interval
	switch c.sink.Type {
	case "kafka":
		c.kafka()
	case "doris":
		c.doris()
	case "elasticsearch", "starrocks":
		if c.sink.Type != "starrocks" || c.target == Flink {
			c.lacksExactlyOnce("write AT_LEAST_ONCE; rows with a key still end up right")
		}
	}
	if slices.Contains([]string{"iceberg", "paimon", "hudi"}, c.sink.Type) && interval < shortestLakeCommit {
		c.report(smallFiles, c.Settings.At(spec.KeyCheckpointInterval), "use 1min or more, unless readers need fresher rows",
			"this makes up to %d commits a day, each with new small files", 24*time.Hour/interval)
	}
}

// lacksExactlyOnce reports a file that asks for exactly-once in so many words.
func (c *checker) lacksExactlyOnce(help string) {
	if e := c.Settings.Entry(spec.KeyCheckpointMode); e != nil && e.Value == "EXACTLY_ONCE" {
		c.report(exactlyOnce, e.Span, help, "%s will deliver at least once, whatever this says", c.Sink.Title)
	}
}

func (c *checker) kafka() {
	const guarantee, timeoutKey = "sink.delivery-guarantee", "properties.transaction.timeout.ms"
	if e := c.Sink.Entry(guarantee); e != nil && !e.Usable {
		return
	}
	if c.to.String(guarantee) != "exactly-once" {
		if c.to.Has(guarantee) || c.target == Flink { // here it follows the checkpoint mode
			c.lacksExactlyOnce("add " + guarantee + ": exactly-once to the sink")
		}
		return
	}
	if c.Pipeline.Checkpoint.AtLeastOnce {
		c.report(exactlyOnce, c.Settings.At(spec.KeyCheckpointMode), "write EXACTLY_ONCE", "on Flink this mode repeats records, though the sink asks for exactly-once")
	}
	timeout, _ := spec.ParseDuration(c.to.String(timeoutKey))
	switch set := c.to.Has(timeoutKey); {
	case c.Sink.Entry(timeoutKey) == nil && c.target == Flink:
		c.report(kafkaTimeout, c.Sink.At(guarantee), "add "+timeoutKey+": 900000", "Flink asks for transactions of an hour, and brokers refuse more than 15 minutes by default")
	case set && timeout > brokerTimeout:
		c.report(kafkaTimeout, c.Sink.At(timeoutKey), "write 900000, or raise the brokers' transaction.max.timeout.ms", "brokers refuse transactions of more than 15 minutes by default")
	case set && timeout <= c.Pipeline.Checkpoint.Interval:
		c.report(kafkaTimeout, c.Sink.At(timeoutKey), "make it several times the checkpoint interval", "transactions would be aborted before the checkpoint that commits them")
	}
	switch {
	case c.target == Flink:
		c.report(kafkaPrefix, c.Sink.At(guarantee), "run only one such job against this Kafka cluster", "every Flink CDC 3.6 job uses the same transactional ids")
	case c.Sink.Entry("sink.transactional-id-prefix") == nil && c.Settings.Entry("name") == nil:
		c.report(kafkaPrefix, c.Sink.At(guarantee), "name the pipeline, or set sink.transactional-id-prefix", "nothing sets this pipeline's transactional ids apart from another's")
	}
}

func (c *checker) doris() {
	const twoPhase, batchMode = "sink.enable-2pc", "sink.enable.batch-mode"
	switch {
	case !c.to.Bool(twoPhase):
		if c.target == Flink { // here every load has two phases
			c.lacksExactlyOnce("add " + twoPhase + ": true and " + batchMode + ": false to the sink")
		}
	case c.Sink.Entry(batchMode) == nil:
		c.report(exactlyOnce, c.Sink.At(twoPhase), "add "+batchMode+": false", "on Flink this gives no exactly-once, since batch mode is on by default and has no two-phase commit")
	case c.to.Has(batchMode) && c.to.Bool(batchMode):
		c.report(exactlyOnce, c.Sink.At(batchMode), "write false", "on Flink batch mode has no two-phase commit, so %s does nothing", twoPhase)
	}
	if size := c.to.Int("sink.buffer-size"); c.to.Has("sink.buffer-size") && size < tinyBuffer {
		c.report(sinkTuning, c.Sink.At("sink.buffer-size"), "remove the line, or write 1048576 for 1 MiB", "this is a buffer of %d bytes, not rows", size)
	}
	const array, lines = "sink.properties.strip_outer_array", "sink.properties.read_json_by_line"
	if strings.EqualFold(c.to.String(array), "true") && strings.EqualFold(c.to.String(lines), "true") {
		c.report(sinkTuning, c.Sink.Entry(array).KeySpan, "remove both lines; the writer picks the layout", "a load cannot be both one JSON array and one object a line")
	}
}
