package connect

import (
	"context"

	"cdc/pipeline/change"
)

// Range is the keys after After, up to and including UpTo, in the server's own
// order. A bound holds the key columns only; the zero Row leaves that end open.
type Range struct {
	After, UpTo change.Row
}

// Query selects rows of a table: those in Range or, if Keys is set, those listed.
type Query struct {
	// Table gives the columns to read, by name, and their types. At a sink it may
	// hold fewer columns than the table has.
	Table *change.Table
	Range Range
	// Keys lists rows of the Match columns. The server decides what is equal, so
	// under a loose collation a row may come back spelled differently. A key that
	// the column could not hold matches nothing.
	Keys []change.Row
	// Match indexes the columns that Keys gives; nil means the table's key.
	Match []int
	// Scope narrows a sink table to the rows of one source.
	Scope []Equal
	// Ordered asks for key order.
	Ordered bool
}

// Equal is the condition that a column holds a value.
type Equal struct {
	Column change.Column `json:"column"`
	Value  change.Value  `json:"value"`
}

// Reader reads tables, at a source or a sink. It is safe for concurrent use,
// takes no lock that blocks writers, and ends promptly when its context does.
type Reader interface {
	// Split returns the key about n rows into q.Range, or the zero Row if no more than that are left.
	Split(ctx context.Context, q Query, n int) (change.Row, error)

	// Read appends the selected rows to dst in canonical form, all from one
	// snapshot, having set dst.Width. Each time dst has grown by about ReadStep
	// bytes it calls step, if not nil, between two rows. step may use and Reset
	// dst; an error from it ends the read and is returned. The last rows stay in dst.
	//
	// It returns ErrSchemaMoved if the table is gone or, at a source, if under the
	// read's own lock its shape is not that of q.Table.
	Read(ctx context.Context, q Query, dst *change.Rows, step func() error) error
}

// Unlike starts a Stored value that stands for one which does not fit its column, and its text follows.
// No value starts so, but for bytes. A Schemaless sink may give one in any column outside the key.
const Unlike = "\xff"

// ReadStep is how many bytes a Reader appends between calls of step.
const ReadStep = 256 << 10
