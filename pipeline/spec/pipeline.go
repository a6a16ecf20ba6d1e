// Package spec reads a pipeline file: its YAML with positions, its option tables and its table selectors.
package spec

import (
	"time"

	"cdc/pipeline/change"
)

// Pipeline is what a pipeline file means.
type Pipeline struct {
	Name         string
	Source, Sink Block
	Transforms   []Transform
	Routes       []Route
	// FirstMatch sends a table to the first route that matches it, not to every one.
	FirstMatch  bool
	Zone        *time.Location
	Parallelism int
	// Batch is execution.runtime-mode BATCH: copy, then stop.
	Batch         bool
	SchemaChanges SchemaChanges
	Checkpoint    Checkpoint
	Restart       Restart
	// DeadLetter is the sink table for rows that cannot be delivered. If its Name
	// is empty, such a row stops the pipeline.
	DeadLetter change.TableID
	// Functions names the user-defined functions and models, which only Flink runs.
	Functions []string
	// Settings are the options of the pipeline block.
	Settings Values
}

// Block is a source or a sink.
type Block struct {
	Type    string
	Options Values
}

// Transform is one rule of the transform block.
type Transform struct {
	SourceTable *Selector
	// Projection and Filter are as written, `\*` included, and empty if absent.
	Projection, Filter         string
	PrimaryKeys, PartitionKeys []string
	TableOptions               map[string]string
	SoftDelete                 bool
}

// Route is one rule of the route block.
type Route struct {
	SourceTable   *Pattern
	SinkTable     string
	ReplaceSymbol string
	Description   string
}

// Checkpoint holds the execution.checkpointing settings.
type Checkpoint struct {
	Interval, Timeout, MinPause time.Duration
	// AtLeastOnce says that the file does not ask for exactly-once.
	AtLeastOnce bool
}

// RestartStrategy is one of Flink's ways to restart after a passing fault.
type RestartStrategy string

// The restart strategies.
const (
	NoRestart        RestartStrategy = "none"
	FixedDelay       RestartStrategy = "fixed-delay"
	ExponentialDelay RestartStrategy = "exponential-delay"
	FailureRate      RestartStrategy = "failure-rate"
)

// Restart is a restart strategy with its settings.
type Restart struct {
	Strategy RestartStrategy
	// Attempts is the most restarts: in all (FixedDelay), within Window
	// (FailureRate), or before the delay is reset (ExponentialDelay).
	Attempts int
	// Delay is the wait before a restart; for ExponentialDelay, before the first.
	Delay time.Duration
	// Window is FailureRate's interval, or how long a run must last for ExponentialDelay to reset.
	Window time.Duration
	// MaxDelay, Multiplier and Jitter (a fraction of the delay, either way) shape ExponentialDelay.
	MaxDelay           time.Duration
	Multiplier, Jitter float64
}
