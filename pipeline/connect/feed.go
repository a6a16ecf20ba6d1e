package connect

import (
	"context"
	"sync"
	"time"

	"cdc/pipeline/change"
)

const (
	// A batch is passed on at the first commit past fullBatch, and inside a transaction past hugeBatch.
	fullBatch = 512 << 10
	hugeBatch = 1 << 20
	feedDepth = 4
)

// Feed carries a log to the engine in batches. A transaction is passed on at once
// if the engine is waiting and batched if it is not, so a source never has to
// judge whether it has gone quiet. One goroutine calls Add and Commit.
type Feed struct {
	ctx     context.Context //nolint:containedctx // a feed lives exactly as long as one Log.Run
	batches chan *change.Batch
	free    chan *change.Batch
	// Blocked, if set, is told when the source starts and stops waiting for the engine.
	Blocked func(bool)
	// Decoding, if set, is told when a transaction starts and ends.
	Decoding func(bool)

	mu       sync.Mutex
	open     bool // the source is using batch, so offer must leave it alone
	batch    *change.Batch
	position []byte // of the last commit, if batch has not been passed on since
	urgent   bool   // batch must end at the next commit
	whole    int    // events of batch that are in committed transactions
	begun    int64
	sent     int64
}

// NewFeed returns a feed whose Add and Commit fail once ctx ends.
func NewFeed(ctx context.Context) *Feed {
	return &Feed{
		ctx:     ctx,
		batches: make(chan *change.Batch, feedDepth),
		free:    make(chan *change.Batch, feedDepth+2),
		batch:   new(change.Batch),
	}
}

// Add starts an event and returns the buffer to append its rows to, as Batch.Add
// describes. It blocks while the engine is behind, for however long that is.
func (f *Feed) Add(e change.Event) (*change.Buffer, error) {
	f.begin()
	// Sink DDL commits at the last boundary, and a crash then must not replay older transactions across it.
	// So none shares a batch with a schema change, or with a huge transaction that may yet bring one.
	if len(f.position) > 0 && (e.Op >= change.Schema || f.batch.Size() >= hugeBatch) {
		if err := f.sendCommitted(); err != nil {
			return nil, err
		}
	}
	if f.batch.Size() >= hugeBatch {
		if err := f.send(); err != nil {
			return nil, err
		}
		f.urgent = true // or a run of huge transactions would never show a boundary
	}
	// Ending the batch with its schema change lets the engine store the two together.
	f.urgent = f.urgent || e.Op >= change.Schema
	f.batch.Add(e)
	return &f.batch.Buffer, nil
}

// Commit ends a transaction, which may be empty, at a position where reading can
// resume. at is the source's clock then, or zero. The position is copied.
func (f *Feed) Commit(position []byte, at time.Time) error {
	f.begin()
	f.position, f.batch.Time = append(f.position[:0], position...), at
	if f.urgent || f.batch.Size() >= fullBatch {
		if err := f.send(); err != nil {
			return err
		}
	}
	if f.Decoding != nil {
		f.Decoding(false)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.open = false
	f.offer()
	return nil
}

// Abandon drops the open transaction, once Run has returned, so that those
// committed before it can still be passed on.
func (f *Feed) Abandon() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.open {
		return
	}
	f.open, f.batch.Events = false, f.batch.Events[:f.whole]
	if len(f.position) == 0 {
		f.begun = f.sent
	}
	f.offer()
}

func (f *Feed) begin() {
	if f.open { // only this goroutine writes it
		return
	}
	f.mu.Lock()
	f.open, f.whole = true, len(f.batch.Events)
	f.begun = f.sent + 1
	f.mu.Unlock()
	if f.Decoding != nil {
		f.Decoding(true)
	}
}

func (f *Feed) send() error {
	f.mu.Lock()
	b := f.cut()
	f.mu.Unlock()
	return f.deliver(b)
}

// sendCommitted passes on the transactions before the open one, whose events start the next batch.
func (f *Feed) sendCommitted() error {
	f.mu.Lock()
	whole := f.whole
	b := f.cut()
	f.begun = f.sent + 1
	f.mu.Unlock()
	b.MoveTail(whole, f.batch)
	return f.deliver(b)
}

func (f *Feed) deliver(b *change.Batch) error {
	if f.Blocked != nil && len(f.batches) == cap(f.batches) {
		f.Blocked(true)
		defer f.Blocked(false)
	}
	select {
	case f.batches <- b:
		return nil
	case <-f.ctx.Done():
		return context.Cause(f.ctx)
	}
}

// offer passes on what is committed if the engine has nothing else. The caller holds mu.
func (f *Feed) offer() {
	if !f.open && len(f.position) > 0 && len(f.batches) == 0 {
		f.batches <- f.cut()
	}
}

func (f *Feed) cut() *change.Batch {
	b := f.batch
	b.End, f.position, f.urgent = change.Position(f.position), f.position[:0], false
	f.sent, f.whole = f.sent+1, 0
	select {
	case f.batch = <-f.free:
	default:
		f.batch = new(change.Batch)
	}
	return b
}

// Batches delivers the log. Call Done with each batch received.
func (f *Feed) Batches() <-chan *change.Batch { return f.batches }

// Done gives a batch back for reuse, and asks for whatever has been committed since.
func (f *Feed) Done(b *change.Batch) {
	if cap(b.Arena) <= 4*hugeBatch { // one giant row must not pin its memory
		b.Reset()
		select {
		case f.free <- b:
		default:
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.offer()
}

// Mark returns how many batches must be received, and then up to the next one
// with an End, to have every transaction committed so far.
func (f *Feed) Mark() int64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.begun
}

// Fill returns how full the queue is, from 0 to 1.
func (f *Feed) Fill() float64 { return float64(len(f.batches)) / feedDepth }
