package sqlsink

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"cdc/pipeline/change"
	"cdc/pipeline/connect"
)

const (
	// ControlSchema is the schema or database of a server's control tables.
	ControlSchema = "_cdc"
	// Grace is how long a dying owner gets to let go of its lock.
	Grace = 3 * time.Second
)

// RecordTable is the shape of the control table that holds checkpoints.
var RecordTable = &change.Table{
	ID: change.TableID{Schema: ControlSchema, Name: "records"},
	Columns: []change.Column{
		{Name: "pipeline", Type: change.Type{Kind: change.String, Length: 500}},
		{Name: "name", Type: change.Type{Kind: change.String, Length: 200}},
		{Name: "value", Type: change.Type{Kind: change.Bytes}},
	},
	Key: []int{0, 1},
}

// Link is a writer's connection. It queues statements and sends them together.
type Link interface {
	// Command queues a statement that has no values.
	Command(sql string)
	// Queue queues a write, and sends what is queued as that grows.
	Queue(ctx context.Context, writes []connect.Write) error
	// Fence queues a statement that locks the epoch, and fails as ErrFenced if it has moved.
	Fence()
	// Flush sends the rest of the queue and waits for all of it. Nothing commits after a statement that fails.
	Flush(ctx context.Context) error
	// Release drops the queue, rolls back what is open and gives the connection back.
	Release()
	// Explain looks whether a failure came of a takeover, which ends the old owner's connections.
	Explain(ctx context.Context, err error) error
}

// Tx is a connect.Tx on a Link. A small one costs a single round trip.
type Tx struct {
	link     Link
	pipeline string
	failed   error
}

var errOver = errors.New("the sink transaction is over")

// Begin starts a transaction, without a round trip.
func Begin(link Link, pipeline string) *Tx {
	link.Command("BEGIN")
	return &Tx{link: link, pipeline: pipeline}
}

// Write implements connect.Tx.
func (tx *Tx) Write(ctx context.Context, writes []connect.Write) error {
	if tx.failed != nil {
		return tx.failed
	}
	return tx.fail(ctx, tx.link.Queue(ctx, writes))
}

// Flush implements connect.Flusher.
func (tx *Tx) Flush(ctx context.Context) error {
	if tx.failed != nil {
		return tx.failed
	}
	return tx.fail(ctx, tx.link.Flush(ctx))
}

// Try implements connect.Tx.
func (tx *Tx) Try(ctx context.Context, w connect.Write) error {
	if tx.failed != nil {
		return tx.failed
	}
	tx.link.Command("SAVEPOINT attempt")
	err := tx.link.Queue(ctx, []connect.Write{w})
	if flushErr := tx.link.Flush(ctx); flushErr != nil {
		err = flushErr
	}
	if AboutRows(err) {
		tx.link.Command("ROLLBACK TO SAVEPOINT attempt")
		if undoErr := tx.link.Flush(ctx); undoErr != nil {
			// The savepoint was never reached, so the error is not about w and must not pass for it.
			return tx.fail(ctx, fmt.Errorf("an earlier write failed (%s): %w", err.Error(), undoErr))
		}
	} else if err != nil {
		return tx.fail(ctx, err)
	}
	tx.link.Command("RELEASE SAVEPOINT attempt")
	return err
}

// AboutRows reports whether an error is a refusal of rows, which the connection outlives.
func AboutRows(err error) bool {
	_, rejected := errors.AsType[*connect.Rejected](err)
	return rejected || errors.Is(err, connect.ErrDuplicate)
}

func (tx *Tx) fail(ctx context.Context, err error) error {
	if _, problem := errors.AsType[*connect.Problem](err); err != nil && !problem && !AboutRows(err) {
		err = tx.link.Explain(ctx, err)
	}
	tx.failed = err
	return err
}

// Commit implements connect.Tx.
func (tx *Tx) Commit(ctx context.Context, records []connect.Record) error {
	defer tx.Rollback()
	if err := tx.Write(ctx, recordWrites(tx.pipeline, records)); err != nil {
		return err
	}
	tx.link.Fence()
	tx.link.Command("COMMIT")
	return tx.fail(ctx, tx.link.Flush(ctx))
}

// Rollback implements connect.Tx.
func (tx *Tx) Rollback() {
	if tx.link != nil {
		tx.link.Release()
		tx.link, tx.failed = nil, errOver
	}
}

// recordWrites gives the net change of records, of which the last for a key counts.
func recordWrites(pipeline string, records []connect.Record) []connect.Write {
	if len(records) == 0 {
		return nil
	}
	w, seen := connect.Write{Table: RecordTable}, map[string]bool{}
	var rows change.Buffer
	for _, r := range slices.Backward(records) {
		if seen[r.Key] {
			continue
		}
		seen[r.Key] = true
		rows.AppendBytes([]byte(pipeline))
		rows.AppendBytes([]byte(r.Key))
		rows.AppendBytes(r.Value)
		if row := rows.Row(rows.Cells()-3, 3); r.Value == nil {
			w.Deletes = append(w.Deletes, row)
		} else {
			w.Upserts = append(w.Upserts, row)
		}
	}
	return []connect.Write{w}
}

// Idle keeps the connections that no transaction is using.
type Idle[T interface{ Close() }] struct {
	mu     sync.Mutex
	links  []T
	closed bool
}

// Take returns the connection used last, whose caches are warmest.
func (p *Idle[T]) Take() (link T, ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if n := len(p.links); n > 0 {
		link, p.links, ok = p.links[n-1], p.links[:n-1], true
	}
	return link, ok
}

// Put keeps a connection or, after Close, closes it.
func (p *Idle[T]) Put(link T) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		link.Close()
		return
	}
	p.links = append(p.links, link)
}

// Close closes every connection that is or becomes idle.
func (p *Idle[T]) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, link := range p.links {
		link.Close()
	}
	p.links, p.closed = nil, true
}
