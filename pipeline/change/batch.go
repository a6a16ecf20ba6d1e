package change

import "time"

// Position is a place in a source's log where reading can resume. Only its
// source can compare two; it is short text that a person can read.
type Position string

// Op is what an event did.
type Op uint8

// The row operations, then the ones that carry a Notice.
const (
	Insert Op = iota + 1
	Update
	Delete
	// Cascade says that a foreign key changed rows of the table without logging
	// them. Its After row holds, in Notice.Columns, the values those rows had;
	// the other columns are Unknown.
	Cascade
	// Schema gives the table's definition from here on: a new table, or an altered one.
	Schema
	Truncate
	// Drop ends a table, also when it is renamed away or no longer matches.
	Drop
	// Stale says that rows of the table changed in ways the log does not show.
	Stale
)

var opNames = [...]string{"", "insert", "update", "delete", "cascade", "schema", "truncate", "drop", "stale"}

func (o Op) String() string { return opNames[o] }

// Notice is the detail of an event that is not a plain row change.
type Notice struct {
	// Reason says what happened, for people: "ALTER TABLE", "partition dropped".
	// It never holds row values.
	Reason string
	// Recopy, on a Schema event, says that old rows may now differ in ways Fill does not cover.
	Recopy bool
	// Guessed says that a column may have been taken for an earlier one of the same name. It comes with Recopy.
	Guessed bool
	// Fill, on a Schema event, gives the value that every old row got in an added
	// column, by column ID. An added column with no entry is NULL in old rows.
	Fill map[int]Value
	// Columns, on a Cascade event, indexes the foreign key's columns.
	Columns []int
	// Then, on a Cascade event, lists the foreign keys that the change runs on through.
	Then []Reference
}

// Reference is a cascading foreign key, seen from its parent.
type Reference struct {
	Child         TableID
	Columns       []string // in the child
	ParentColumns []string
	// Then continues from the child. A source that cannot list the whole chain
	// (a cycle, a table that is not captured) sends Stale for the tables left.
	Then []Reference
}

// Event is one entry of a source's log.
type Event struct {
	Op Op
	// HasBefore says that an Update carries its old row. One that changes the key must.
	HasBefore bool
	start     int32
	// Table is the schema the rows were decoded with.
	Table *Table
	// Tx identifies the source transaction to Snapshot.Holds.
	Tx uint64
	// Time is when the source committed, in microseconds since 1970.
	Time   int64
	Notice *Notice
}

// Batch is a run of log events, of any tables, with their rows.
type Batch struct {
	Buffer
	Events []Event
	// End is the position after the last event, or empty if the batch stops inside a transaction.
	End Position
	// Time is the source's clock at End, when it is known.
	Time time.Time
}

// Reset empties the batch for reuse.
func (b *Batch) Reset() {
	b.Buffer.Reset()
	clear(b.Events)
	b.Events, b.End, b.Time = b.Events[:0], "", time.Time{}
}

// Add starts an event. The caller then appends the cells of its old row, if it
// has one, and of its new row: one for each column of e.Table.
func (b *Batch) Add(e Event) {
	e.start = int32(b.Cells())
	b.Events = append(b.Events, e)
}

// Rows returns an event's old and new row; either may be the zero Row.
func (b *Batch) Rows(e *Event) (before, after Row) {
	start, width := int(e.start), len(e.Table.Columns)
	if e.Op == Delete || e.Op == Update && e.HasBefore {
		before = b.Row(start, width)
		start += width
	}
	if e.Op == Insert || e.Op == Update || e.Op == Cascade {
		after = b.Row(start, width)
	}
	return before, after
}

// MoveTail moves the events after the first n, with their rows, to the end of dst.
func (b *Batch) MoveTail(n int, dst *Batch) {
	for i := n; i < len(b.Events); i++ {
		before, after := b.Rows(&b.Events[i])
		dst.Add(b.Events[i])
		dst.AppendRow(before)
		dst.AppendRow(after)
	}
	clear(b.Events[n:])
	b.Events = b.Events[:n]
}
