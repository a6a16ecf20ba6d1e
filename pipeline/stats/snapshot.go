package stats

import "time"

// Phase is what a pipeline as a whole is doing.
type Phase string

// The phases.
const (
	Starting   Phase = "starting"
	Standby    Phase = "standby"
	Copying    Phase = "copying"
	Streaming  Phase = "streaming"
	Paused     Phase = "paused"
	Restarting Phase = "restarting"
	Stopped    Phase = "stopped"
	Failed     Phase = "failed"
)

// Role is an operator's place in the pipeline.
type Role string

// The roles, in the order that rows flow.
const (
	Source    Role = "source"
	Copy      Role = "copy"
	Transform Role = "transform"
	Sink      Role = "sink"
)

// Snapshot is a pipeline at one moment. Its counters only grow, across restarts
// too, so rates and shares come from the difference of two snapshots.
type Snapshot struct {
	Pipeline  string     `json:"pipeline"`
	At        time.Time  `json:"at"`
	Started   time.Time  `json:"started"`
	Phase     Phase      `json:"phase"`
	Epoch     int64      `json:"epoch"`
	Restarts  int        `json:"restarts"`
	LastError string     `json:"lastError,omitempty"`
	Operators []Operator `json:"operators"`
	Tables    []Table    `json:"tables"`
	// Lag is from source commit to sink commit: the age of the oldest change not
	// yet committed, or how long a silent source has been silent. It is zero when idle.
	Lag time.Duration `json:"lag"`
	// Silent is how long the source has not been heard from, once that is too long for a live link.
	Silent time.Duration `json:"silent"`
	// Pending counts the changes taken in and not yet committed.
	Pending   int        `json:"pending"`
	Position  string     `json:"position"`
	Retention *Retention `json:"retention,omitempty"`
	// Commits and FailedCommits count checkpoints; Checkpoints lists the latest, oldest first.
	Commits       int64        `json:"commits"`
	FailedCommits int64        `json:"failedCommits"`
	Checkpoints   []Checkpoint `json:"checkpoints"`
	DeadLetters   int64        `json:"deadLetters"`
	// HotKey is set when one key had most of the changes in the last large commit.
	HotKey *HotKey `json:"hotKey,omitempty"`
	// Notes lists the latest schema changes and re-copies, oldest first.
	Notes []Note `json:"notes"`
	// Flink says that this is a Flink job, which has no tables, position or notes, and may have Alerts.
	Flink  bool    `json:"flink,omitempty"`
	Alerts []Alert `json:"alerts,omitempty"`
}

// Alert is something that is wrong besides the bottleneck.
type Alert struct {
	Level    Level  `json:"level"`
	Sentence string `json:"sentence"`
	Advice   string `json:"advice"`
}

// Operator is one stage of the pipeline. Each comes after its inputs.
type Operator struct {
	Name string `json:"name"`
	Role Role   `json:"role"`
	// Inputs are the places, among the operators, of those that feed this one.
	Inputs   []int     `json:"inputs,omitempty"`
	Subtasks []Subtask `json:"subtasks"`
	// Queue is how full the operator's output is, from 0 to 1.
	Queue float64 `json:"queue"`
	// Watermark is how far event time has come in its slowest subtask, if the job has event time.
	Watermark time.Time `json:"watermark,omitzero"`
}

// Subtask is the running totals of one worker.
type Subtask struct {
	// Name is set where an operator's subtasks have different jobs.
	Name          string        `json:"name,omitempty"`
	Busy          time.Duration `json:"busy"`
	Backpressured time.Duration `json:"backpressured"`
	Idle          time.Duration `json:"idle"`
	Rows          int64         `json:"rows"`
}

// TableState is what is happening to one source table.
type TableState string

// The table states.
const (
	TableCopying   TableState = "copying"
	TableSweeping  TableState = "sweeping" // looking for sink rows that the source no longer has
	TableStreaming TableState = "streaming"
	TableParked    TableState = "parked"
)

// Table is one source table's progress.
type Table struct {
	Name  string     `json:"name"`
	Sinks []string   `json:"sinks"`
	State TableState `json:"state"`
	// Copied counts the rows of the current or last copy in this process.
	// Estimate is how many the source thinks it has, or zero if it cannot say.
	Copied   int64 `json:"copied"`
	Estimate int64 `json:"estimate"`
	Inserts  int64 `json:"inserts"`
	Updates  int64 `json:"updates"`
	Deletes  int64 `json:"deletes"`
}

// Changes counts the table's logged changes.
func (t Table) Changes() int64 { return t.Inserts + t.Updates + t.Deletes }

// Copying reports whether the table's copy is under way.
func (t Table) Copying() bool { return t.State == TableCopying || t.State == TableSweeping }

// Retention is how much log the source is holding for the pipeline, or has left.
type Retention struct {
	Behind int64 `json:"behindBytes"`
	Held   int64 `json:"heldBytes"`
	// Room is the bytes that may be written before the position is lost; negative is no limit.
	Room int64 `json:"roomBytes"`
	// Keeps is how long the server keeps its log; zero is no limit.
	Keeps time.Duration `json:"keeps"`
	Lost  bool          `json:"lost"`
}

// Checkpoint is one commit of rows and position.
type Checkpoint struct {
	ID       int64         `json:"id"`
	At       time.Time     `json:"at"`
	Took     time.Duration `json:"took"`
	Rows     int           `json:"rows"`
	Bytes    int           `json:"bytes"` // of checkpoint records
	Position string        `json:"position"`
}

// HotKey says how much of a commit went to one key. The key itself may be private.
type HotKey struct {
	Table string  `json:"table"`
	Share float64 `json:"share"`
}

// Note is something that happened to a table, and what was done about it.
type Note struct {
	At    time.Time `json:"at"`
	Table string    `json:"table"`
	What  string    `json:"what"`
	Done  string    `json:"done"`
}

// Event is one sampled change, before and after the transform. It holds users'
// data, so it is no part of a Snapshot and never leaves the process.
type Event struct {
	At    time.Time
	Op    string
	Table string
	// Source is the row as logged. Sink is what was written, or empty if it was filtered out.
	Source    []Field
	SinkTable string
	Sink      []Field
}

// Field is one column of a sampled row.
type Field struct {
	Name, Value string
	// Was is the value before an update, if it is known and differs.
	Was string
	// Hidden marks a source value that the pipeline masks or leaves out.
	Hidden bool
}

// Totals returns the rows copied and the changes logged, over all tables.
func (s *Snapshot) Totals() (copied, changes int64) {
	for _, t := range s.Tables {
		copied, changes = copied+t.Copied, changes+t.Changes()
	}
	return copied, changes
}

// Copying counts the tables that are being copied.
func (s *Snapshot) Copying() (tables int) {
	for _, t := range s.Tables {
		if t.Copying() {
			tables++
		}
	}
	return tables
}
