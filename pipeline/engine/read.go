package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"cdc/pipeline/change"
	"cdc/pipeline/connect"
	"cdc/pipeline/stats"
)

const (
	// A read is sized to about chunkBytes, and done again smaller if it passes maxChunkBytes.
	chunkBytes    = 8 << 20
	maxChunkBytes = 3 * chunkBytes
	firstChunk    = 2048
	// A server has to parse a key list, so it is kept shorter than a range.
	maxKeyList = 8192
	// maxMisses is how often a read may find a schema that the log never brings.
	maxMisses = 100

	keyChunkSize = "scan.incremental.snapshot.chunk.size"
	keyRateLimit = "scan.rate-limit"
)

var errTooBig = errors.New("the read is too big")

// read is a range or a list of keys on its way from the source to the sink.
type read struct {
	table  *table
	rows   *change.Rows
	window window
	// head is the log's head just after the read.
	head     change.Position
	cancel   context.CancelFunc
	canceled bool

	span *span // for a range
	job  *job  // for a list
	keys []change.Row
	// copy is set for rows of a table's copy, as against keys read again.
	copy *tableCopy
}

// takeReader returns a free reader and buffer, or false.
func (r *run) takeReader() (*stats.Meter, *change.Rows, bool) {
	if len(r.readers) == 0 {
		return nil, nil, false
	}
	select {
	case rows := <-r.buffers:
		meter := r.readers[len(r.readers)-1]
		r.readers = r.readers[:len(r.readers)-1]
		meter.Set(stats.Busy)
		return meter, rows, true
	default:
		r.restReaders(stats.Backpressured) // every buffer is on its way to the sink
		return nil, nil, false
	}
}

func (r *run) restReaders(state stats.State) {
	for _, meter := range r.readers {
		meter.Set(state)
	}
}

func (r *run) freeReader(meter *stats.Meter) {
	meter.Set(stats.Idle)
	r.readers = append(r.readers, meter)
}

func (r *run) freeBuffer(rows *change.Rows) {
	if cap(rows.Arena) > 2*chunkBytes {
		rows = new(change.Rows)
	}
	rows.Reset()
	r.buffers <- rows
	r.restReaders(stats.Idle)
}

// rowsPerRead returns how many rows the table's next read should ask for.
func (r *run) rowsPerRead(t *table) int {
	if t.chunkRows == 0 {
		t.chunkRows = firstChunk
	}
	n := t.chunkRows
	if options := r.cfg.Pipeline.Source.Options; options.Has(keyChunkSize) {
		n = min(n, int(options.Int(keyChunkSize)))
	}
	if r.limiter != nil {
		n = min(n, r.limiter.Burst())
	}
	if r.cfg.Sample > 0 {
		n = min(n, r.cfg.Sample)
	}
	return n
}

// startRead opens rd's window and reads, on a free reader, the query that prepare returns.
func (r *run) startRead(rd *read, meter *stats.Meter, prepare func(context.Context) (connect.Query, error)) {
	t, def := rd.table, rd.table.def
	t.reads = append(t.reads, rd)
	ctx, cancel := context.WithCancel(r.ctx)
	rd.cancel = cancel
	r.spawn(func() error {
		defer cancel()
		q, err := prepare(ctx)
		if err == nil {
			rd.head, err = r.fetch(ctx, q, rd.rows, meter)
		}
		meter.Count(rd.rows.Len())
		if errors.Is(err, connect.ErrSchemaMoved) {
			r.awaitSchema(ctx)
		}
		r.post(func() error {
			r.freeReader(meter)
			return r.readEnded(rd, def, err)
		})
		return nil
	})
}

// fetch reads rows that are no older than anything the merge has passed, and returns the log's head after them.
func (r *run) fetch(ctx context.Context, q connect.Query, rows *change.Rows, meter *stats.Meter) (change.Position, error) {
	if err := r.log.Barrier(ctx, q.Table); err != nil {
		return "", err
	}
	err := r.source.Read(ctx, q, rows, func() error {
		return pick(rows.Size() > maxChunkBytes && rows.Len() > 1, errTooBig, nil)
	})
	if err != nil {
		return "", err
	}
	at, err := r.source.Head(ctx)
	return at, errors.Join(err, r.throttle(ctx, rows.Len(), meter))
}

func (r *run) throttle(ctx context.Context, rows int, meter *stats.Meter) error {
	defer meter.Set(meter.Set(stats.Idle))
	for ; r.limiter != nil && rows > 0; rows -= r.limiter.Burst() {
		if err := r.limiter.WaitN(ctx, min(rows, r.limiter.Burst())); err != nil {
			return err
		}
	}
	return nil
}

// awaitSchema gives the log time to bring the change that a read ran into. That
// cancels the read, and any other failure will show in the next one.
func (r *run) awaitSchema(ctx context.Context) {
	_ = r.log.Sync(ctx)
	_ = sleep(ctx, 200*time.Millisecond)
}

func (r *run) readEnded(rd *read, def *change.Table, err error) error {
	t := rd.table
	if n, size := rd.rows.Len(), rd.rows.Size(); n > 0 && (err == nil || errors.Is(err, errTooBig)) {
		size += n * entrySize // for narrow rows, the lists that hold them outweigh the values
		if !r.cfg.Sink.Parallel {
			size *= 2 // the chunk joins a unit, which may be nearly full
		}
		t.chunkRows = max(1, min(n*chunkBytes/size, 16*max(n, t.chunkRows)))
	}
	if err == nil && !rd.canceled {
		if rd.span != nil {
			rd.copy.dense = isDense(def, rd.span.Range, rd.rows.Len())
		}
		t.misses, r.ready = 0, append(r.ready, rd)
		return nil
	}
	failed := !rd.canceled
	r.cancelRead(rd)
	r.freeBuffer(rd.rows)
	if !failed || errors.Is(err, errTooBig) {
		return nil
	}
	return r.readFailed(t, def, err)
}

// readFailed returns nil if the read may be tried again.
func (r *run) readFailed(t *table, def *change.Table, err error) error {
	if t.misses++; errors.Is(err, connect.ErrSchemaMoved) && t.misses < maxMisses {
		return nil
	}
	return fmt.Errorf("reading %s: %w", def.ID, err)
}

// cancelRead closes a read's window and puts its work back. Its buffer is freed by whoever has it.
func (r *run) cancelRead(rd *read) {
	if rd.canceled {
		return
	}
	rd.canceled = true
	rd.cancel()
	rd.closeWindow()
	if rd.span != nil {
		rd.span.state = toRead
	}
	if rd.job != nil {
		rd.job.keys, rd.job.reading = append(rd.job.keys, rd.keys...), rd.job.reading-1
	}
}

func (r *run) cancelReads(t *table) {
	for len(t.reads) > 0 {
		r.cancelRead(t.reads[0])
	}
}

func (rd *read) closeWindow() {
	rd.table.reads = slices.DeleteFunc(rd.table.reads, func(other *read) bool { return other == rd })
}
