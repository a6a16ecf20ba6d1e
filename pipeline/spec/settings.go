package spec

import (
	"cmp"
	"errors"
	"math"
	"regexp"
	"strconv"
	"time"
	_ "time/tzdata" // a static binary must know zones on a machine that has no zone files
)

// Keys of the pipeline block that other packages refer to.
const (
	KeyBehavior           = "schema.change.behavior"
	KeyCheckpointInterval = "execution.checkpointing.interval"
	KeyCheckpointMode     = "execution.checkpointing.mode"
)

const (
	flinkOnly   = "it configures a Flink cluster"
	keptInSink  = "the checkpoint is kept in the sink"
	fixed       = "restart-strategy.fixed-delay."
	exponential = "restart-strategy.exponential-delay."
	failureRate = "restart-strategy.failure-rate."
)

var overrideKeys = map[SchemaEvent]string{
	AddColumn:       KeyBehavior + ".add-column",
	DropColumn:      KeyBehavior + ".drop-column",
	RenameColumn:    KeyBehavior + ".rename-column",
	AlterColumnType: KeyBehavior + ".alter-column-type",
}

// BehaviorKey returns the narrowest key that sets the behaviour for a kind of change.
func BehaviorKey(e SchemaEvent) string { return cmp.Or(overrideKeys[e], KeyBehavior) }

// Settings is the option table of the pipeline block.
var Settings = Options{
	{Key: "name", Type: String, Default: "Flink CDC Pipeline Job", Help: "Names the pipeline. Its checkpoint is kept in the sink under this name."},
	{Key: "parallelism", Type: Int, Default: "1", Min: 1, Max: 32768, Help: "Subtasks for each operator on Flink. Here it is the chunks copied at once, up to 32; if it is not set, 2 to 4 by the number of cores."},
	{Key: "local-time-zone", Type: String, Check: CheckZone, Help: "Zone of the time functions and the sink: an IANA name, UTC or GMT+08:00. The default is the system's."},
	behavior(KeyBehavior, string(Lenient), "What a schema change does to the sink."),
	behavior(overrideKeys[AddColumn], "", "The behaviour for added columns alone."),
	behavior(overrideKeys[DropColumn], "", "The behaviour for dropped columns alone."),
	behavior(overrideKeys[RenameColumn], "", "The behaviour for renamed columns alone."),
	behavior(overrideKeys[AlterColumnType], "", "The behaviour for type changes alone."),
	{Key: "route-mode", Type: String, Choices: []string{"ALL_MATCH", "FIRST_MATCH"}, Default: "ALL_MATCH", Help: "Whether a table goes to every route that matches it, or to the first."},
	{Key: "execution.runtime-mode", Type: String, Choices: []string{"STREAMING", "BATCH"}, Default: "STREAMING", Help: "BATCH stops once caught up, as --until-caught-up does. To keep no slot on the source either, set scan.startup.mode: snapshot."},
	{Key: "dead-letter.table", Type: String, Ours: true, Check: checkTableID, Help: "Sink table for rows that cannot be delivered. Without it, such a row stops the pipeline."},

	{Key: KeyCheckpointInterval, Type: Duration, Default: "30s", Ours: true, Check: checkPositive, Help: "Longest time between commits. Database sinks commit sooner when the source is quiet."},
	{Key: KeyCheckpointMode, Type: String, Choices: []string{"EXACTLY_ONCE", "AT_LEAST_ONCE"}, Default: "EXACTLY_ONCE", Ours: true, Help: "The least guarantee that the pipeline must give."},
	{Key: "execution.checkpointing.timeout", Type: Duration, Default: "10min", Ours: true, Check: checkPositive, Help: "Longest time that a write or a commit may take."},
	{Key: "execution.checkpointing.min-pause", Type: Duration, Default: "0s", Ours: true, Help: "Least time between commits, except those that a schema change, the start of a copy, a stop or a very large batch needs."},

	{
		Key: "restart-strategy.type", Aliases: []string{"restart-strategy"}, Type: String, Default: string(ExponentialDelay), Ours: true,
		Choices: []string{string(ExponentialDelay), string(FixedDelay), string(FailureRate), string(NoRestart)},
		Synonyms: map[string]string{
			"exponentialdelay": string(ExponentialDelay), "fixeddelay": string(FixedDelay), "failurerate": string(FailureRate),
			"off": string(NoRestart), "disable": string(NoRestart),
		},
		Help: "How the pipeline restarts after a passing fault.",
	},
	{Key: fixed + "attempts", Type: Int, Default: "1", Max: math.MaxInt32, Ours: true, Help: "Restarts before giving up."},
	{Key: fixed + "delay", Type: Duration, Default: "1s", Ours: true, Help: "Wait before each restart."},
	{Key: exponential + "initial-backoff", Type: Duration, Default: "1s", Ours: true, Check: checkPositive, Help: "Wait before the first restart."},
	{Key: exponential + "max-backoff", Type: Duration, Default: "1min", Ours: true, Check: checkPositive, Help: "Longest wait."},
	{Key: exponential + "backoff-multiplier", Type: Float, Default: "1.5", Ours: true, Check: Between(1, math.Inf(1)), Help: "Growth of the wait after each failure."},
	{Key: exponential + "jitter-factor", Type: Float, Default: "0.1", Ours: true, Check: Between(0, 1), Help: "Fraction of the wait that is added or taken off at random."},
	{Key: exponential + "reset-backoff-threshold", Type: Duration, Default: "1h", Ours: true, Help: "How long a run must last for the wait to start over."},
	{Key: exponential + "attempts-before-reset-backoff", Type: Int, Default: "2147483647", Max: math.MaxInt32, Ours: true, Help: "Restarts in a row before giving up."},
	{Key: failureRate + "max-failures-per-interval", Type: Int, Default: "1", Max: math.MaxInt32, Ours: true, Help: "Restarts within the interval before giving up."},
	{Key: failureRate + "failure-rate-interval", Type: Duration, Default: "1min", Ours: true, Check: checkPositive, Help: "The interval over which failures count."},
	{Key: failureRate + "delay", Type: Duration, Default: "1s", Ours: true, Help: "Wait before each restart."},

	{Key: "operator.uid.prefix", Type: String, NoEffect: flinkOnly},
	{Key: "schema.operator.uid", Type: String, NoEffect: flinkOnly},
	{Key: "schema-operator.rpc-timeout", Type: Duration, NoEffect: flinkOnly},
	{Key: "sink.partitioning.strategy", Type: String, Ours: true, NoEffect: flinkOnly},
	{Key: "transform.decimal.precision.mode", Type: String, Ours: true, NoEffect: "decimals are always exact"},
	{Key: "execution.checkpointing.", Type: String, Ours: true, NoEffect: keptInSink},
	{Key: "state.", Type: String, Ours: true, NoEffect: keptInSink},
	{Key: "execution.", Type: String, Ours: true, NoEffect: flinkOnly},
	{Key: "jobmanager.", Type: String, Ours: true, NoEffect: flinkOnly},
	{Key: "taskmanager.", Type: String, Ours: true, NoEffect: flinkOnly},
	{Key: "pipeline.", Type: String, Ours: true, NoEffect: flinkOnly},
	{Key: "table.", Type: String, Ours: true, NoEffect: flinkOnly},
	{Key: "metrics.", Type: String, Ours: true, NoEffect: flinkOnly},
}

func behavior(key, fallback, help string) Option {
	return Option{
		Key: key, Type: String, Default: fallback, Help: help, Ours: key != KeyBehavior,
		Choices:  []string{string(Lenient), string(Evolve), string(TryEvolve), string(Ignore), string(Exception)},
		Synonyms: map[string]string{"strict": string(Exception)},
	}
}

// NewPipeline returns a pipeline with the given values of Settings, and no blocks or rules yet.
func NewPipeline(v Values) *Pipeline {
	v.table = Settings // so that the zero Values gives the defaults
	p := &Pipeline{
		Name:          v.String("name"),
		FirstMatch:    v.String("route-mode") == "FIRST_MATCH",
		Zone:          time.Local,
		Parallelism:   int(v.Int("parallelism")),
		Batch:         v.String("execution.runtime-mode") == "BATCH",
		SchemaChanges: SchemaChanges{Behavior: Behavior(v.String(KeyBehavior)), Overrides: map[SchemaEvent]Behavior{}},
		Checkpoint: Checkpoint{
			Interval:    v.Duration(KeyCheckpointInterval),
			Timeout:     v.Duration("execution.checkpointing.timeout"),
			MinPause:    v.Duration("execution.checkpointing.min-pause"),
			AtLeastOnce: v.String(KeyCheckpointMode) == "AT_LEAST_ONCE",
		},
		Restart:  restartOf(v),
		Settings: v,
	}
	p.DeadLetter, _ = ParseTableID(v.String("dead-letter.table"))
	if v.Has("local-time-zone") {
		p.Zone, _ = ParseZone(v.String("local-time-zone"))
	}
	for event, key := range overrideKeys {
		if v.Has(key) {
			p.SchemaChanges.Overrides[event] = Behavior(v.String(key))
		}
	}
	return p
}

func restartOf(v Values) Restart {
	r := Restart{Strategy: RestartStrategy(v.String("restart-strategy.type"))}
	switch r.Strategy {
	case FixedDelay:
		r.Attempts, r.Delay = int(v.Int(fixed+"attempts")), v.Duration(fixed+"delay")
	case FailureRate:
		r.Attempts, r.Delay = int(v.Int(failureRate+"max-failures-per-interval")), v.Duration(failureRate+"delay")
		r.Window = v.Duration(failureRate + "failure-rate-interval")
	case ExponentialDelay:
		r.Attempts, r.Delay = int(v.Int(exponential+"attempts-before-reset-backoff")), v.Duration(exponential+"initial-backoff")
		r.Window, r.MaxDelay = v.Duration(exponential+"reset-backoff-threshold"), v.Duration(exponential+"max-backoff")
		r.Multiplier, r.Jitter = v.Float(exponential+"backoff-multiplier"), v.Float(exponential+"jitter-factor")
	case NoRestart:
	}
	return r
}

var offsetZone = regexp.MustCompile(`^(?:GMT|UTC)?([+-])(0?\d|1[0-8])(?::?([0-5]\d))?$`)

// ParseZone reads an IANA name, UTC, or an offset such as GMT+08:00.
func ParseZone(name string) (*time.Location, error) {
	if m := offsetZone.FindStringSubmatch(name); m != nil {
		hours, _ := strconv.Atoi(m[1] + m[2])
		minutes, _ := strconv.Atoi(m[1] + "0" + m[3])
		return time.FixedZone(name, hours*3600+minutes*60), nil
	}
	zone, err := time.LoadLocation(name)
	if err != nil || name == "" || name == "Local" {
		return nil, errors.New("must be a time zone, such as Europe/Berlin, UTC or GMT+08:00")
	}
	return zone, nil
}

// CheckZone is the Option.Check of a time zone.
func CheckZone(name string) error {
	_, err := ParseZone(name)
	return err
}

// Between returns the Option.Check of a Float with bounds.
func Between(least, most float64) func(string) error {
	return func(text string) error {
		switch f, _ := strconv.ParseFloat(text, 64); {
		case f < least:
			return errors.New("must be at least " + strconv.FormatFloat(least, 'g', -1, 64))
		case f > most:
			return errors.New("must be at most " + strconv.FormatFloat(most, 'g', -1, 64))
		}
		return nil
	}
}

func checkTableID(text string) error {
	_, err := ParseTableID(text)
	return err
}

func checkPositive(text string) error {
	if d, _ := ParseDuration(text); d == 0 {
		return errors.New("must be longer than zero")
	}
	return nil
}
