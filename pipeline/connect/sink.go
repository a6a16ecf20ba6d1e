package connect

import (
	"context"

	"cdc/pipeline/change"
)

// Sink is where a pipeline's rows and its checkpoint are kept. A value that it
// accepts reads back equal; one that it cannot hold is Rejected, never altered.
// It is safe for concurrent use.
type Sink interface {
	Reader

	// Check is the read-only preflight: settings and grants.
	Check(ctx context.Context) ([]*Problem, error)

	// Describe returns those of the tables that exist. It does not look at rows.
	// Each type is the nearest to what the sink declares, so it can be read but
	// need not equal the type that the table was created from.
	Describe(ctx context.Context, ids []change.TableID) (map[change.TableID]*change.Table, error)

	// Empty reports whether an existing table has no rows.
	Empty(ctx context.Context, id change.TableID) (bool, error)

	// Records returns a pipeline's records whose keys start with prefix, all from
	// one snapshot. It creates nothing: a sink never written to has none.
	Records(ctx context.Context, pipeline, prefix string) (map[string][]byte, error)

	// Post durably adds the records whose keys are absent, and removes those whose
	// value is nil. It needs no ownership: it carries requests and table claims.
	Post(ctx context.Context, pipeline string, records []Record) error

	// Owned reports whether a living runner holds the pipeline.
	Owned(ctx context.Context, pipeline string) (bool, error)

	// Own takes the pipeline's lock and raises its epoch, so that nothing from an
	// earlier owner commits after it returns. It gives a dying owner a moment to
	// let go, and returns ErrOwned if a living one does not.
	Own(ctx context.Context, pipeline string) (Owner, error)

	Close()
}

// Schemaless is a Sink whose data does not say what its tables are, so that it knows only those that cdc has written.
type Schemaless interface {
	// Assume makes it read these tables, which another engine writes, by these definitions. It stores nothing.
	Assume(tables []*change.Table)
}

// Record is a piece of a checkpoint. Keys are ASCII, of up to 200 bytes. A nil Value deletes.
type Record struct {
	Key   string
	Value []byte
}

// Owner is the right to write a pipeline's tables.
type Owner interface {
	Epoch() int64

	// Begin starts a transaction. Only a Parallel sink gets more than one at a time.
	Begin(ctx context.Context) (Tx, error)

	// Alter runs steps in order, durably, with no transaction open. The engine passes
	// one step at a time, or a run of CreateTable. After a crash the last call is
	// repeated, with no row written in between, and must end in the same state: each
	// step inspects before it acts. It returns ErrFenced as Commit does.
	Alter(ctx context.Context, steps []Step) error

	// Forget removes the pipeline's records and epoch. Only Close may follow.
	Forget(ctx context.Context) error

	// Close lets go of the lock.
	Close()
}

// Exact is an Owner that may know a table to hold keys apart that differ in any byte, whatever their type.
type Exact interface {
	ExactKeys(t *change.Table) bool
}

// Tx is a sink transaction, used by one goroutine at a time. It may be far larger than memory.
//
// A sink without transactions may show rows that have a key as they are written, keep them after a
// refusal or a Rollback, and take Inserts as Upserts: the engine repeats all that was not committed.
// What it writes later must then prevail, and rows without a key must still count exactly once.
type Tx interface {
	// Write applies the writes in order. Their rows are not used after it returns.
	// A sink may put writes off until Commit, and report their errors there.
	// A table that has vanished is a Problem.
	Write(ctx context.Context, writes []Write) error

	// Try is Write, except that it puts nothing off, and after a Rejected or
	// ErrDuplicate none of w is applied and the transaction goes on.
	Try(ctx context.Context, w Write) error

	// Commit stores the records and, as its last act, checks the epoch under a lock,
	// returning ErrFenced if it has moved. On nil the transaction is durable; on any
	// other error it may or may not have committed. Either way it is over.
	Commit(ctx context.Context, records []Record) error

	// Rollback abandons the transaction. After Commit it does nothing.
	Rollback()
}

// Flusher is a Tx that can be told to finish the writes that it has put off, and report their errors.
type Flusher interface {
	Flush(ctx context.Context) error
}

// Write is the net change to one table. A key is in at most one list, once, so
// the lists may be applied in any order. Every row has all of Table's columns.
type Write struct {
	// Table lists the columns to write, with the types the sink was given for them.
	// Any other column of the sink's table is left alone, or NULL in a new row.
	// The pointer is stable until the schema changes.
	Table *change.Table
	// Deletes count by their key columns alone, and may match nothing. In a table
	// without a key each removes one row that is exactly equal, NULLs included.
	Deletes []change.Row
	// Inserts are believed absent, so they may go by the bulk path. If one is not,
	// the error is ErrDuplicate. A table without a key gets only Inserts and Deletes.
	Inserts []change.Row
	Upserts []change.Row
	// Updates have Unchanged columns, which keep their value. They never add a row.
	Updates []change.Row
	// Events replaces the four lists for a History sink.
	Events []Change
}

// Len returns the number of rows in the write.
func (w *Write) Len() int {
	return len(w.Deletes) + len(w.Inserts) + len(w.Upserts) + len(w.Updates) + len(w.Events)
}

// Change is one row change for a History sink. A row it lacks is the zero Row.
type Change struct {
	Op            change.Op
	Before, After change.Row
	// Time is when the source committed, in microseconds since 1970. It is zero
	// for a change that comes from reading the table and not from the log.
	Time int64
}
