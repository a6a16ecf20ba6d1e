package engine

import (
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"cdc/pipeline/change"
	"cdc/pipeline/connect"
	"cdc/pipeline/plan"
)

// smallChunk is the bytes under which a chunk rides with the log's changes, to save a commit.
const smallChunk = 128 << 10

// maxHold is how long a first copy into a History sink waits for the log.
const maxHold = time.Minute

// releaseReads writes the finished reads that may be written now. The log is at a boundary.
func (r *run) releaseReads() error {
	for {
		held := len(r.ready)
		// A chunk that is written may be the one that an earlier in the list waits for.
		if err := r.releaseOnce(); err != nil || !r.cfg.Sink.History || len(r.ready) >= held {
			return err
		}
	}
}

func (r *run) releaseOnce() error {
	waiting := r.ready[:0]
	for _, rd := range r.ready {
		if r.overtook(rd) && rd.copy.spans[0].state == toRead {
			r.cancelRead(rd) // the chunk that it waits for may need its buffer
		}
		if rd.canceled || rd.copy != nil && rd.copy != rd.table.copy {
			r.freeBuffer(rd.rows)
			continue
		}
		beside := rd.copy != nil && r.cfg.Sink.Parallel && rd.rows.Size() > smallChunk
		if !r.mayRelease(rd, beside) {
			waiting = append(waiting, rd)
			continue
		}
		rd.closeWindow()
		var err error
		if rd.job != nil {
			err = r.releaseKeys(rd)
		} else {
			err = r.releaseChunk(rd, beside)
		}
		if err != nil {
			return err
		}
	}
	clear(r.ready[len(waiting):])
	r.ready = waiting
	return nil
}

// overtook reports whether a chunk must wait for an earlier one. Progress is one key, so a crash
// would repeat a chunk that was written out of turn, and a History sink would show it twice.
func (r *run) overtook(rd *read) bool {
	return r.cfg.Sink.History && rd.span != nil && !rd.canceled && rd.copy.spans[0] != rd.span
}

func (r *run) mayRelease(rd *read, beside bool) bool {
	if r.overtook(rd) {
		return false
	}
	if r.awaitsLog(rd) {
		r.hurry()
		return false
	}
	if !beside {
		return r.unit.size() < unitLimit
	}
	for _, f := range rd.table.flows {
		// A chunk must not meet the log's row locks, nor keep a unit that is due waiting.
		if f.commit > r.durable || r.waiting && f.unit != nil {
			return false
		}
	}
	return len(r.loaders) > 0
}

// awaitsLog reports whether a read is ahead of the log and must not be. The readers of a
// History sink would see the older changes follow it. A first copy puts up with that
// rather than starve behind a log that stays behind.
func (r *run) awaitsLog(rd *read) bool {
	if rd.job != nil {
		return (rd.job.Wait || r.cfg.Sink.History) && !r.reached(rd.head)
	}
	if rd.span == nil || !r.cfg.Sink.History {
		return false
	}
	c := rd.copy
	if r.reached(rd.head) {
		c.held = time.Time{}
		return false
	}
	if c.held.IsZero() {
		c.held = time.Now()
	}
	return c.Over || time.Since(c.held) < maxHold
}

// releaseChunk writes rows of a copy: beside the log in their own transaction, or in the unit.
func (r *run) releaseChunk(rd *read, beside bool) error {
	t, c := rd.table, rd.copy
	r.sampleCopy(t, rd.rows)
	out := r.takeChunk(len(t.flows))
	for i, f := range t.flows {
		w, logged := &out.writes[i], f.logged
		w.Table = f.Table
		// Nothing else needs the source rows of a table with one flow, so a plain projection is done in place.
		picks := f.Picks()
		inPlace := !f.Identity && picks != nil && len(picks) <= rd.rows.Width && len(t.flows) == 1
		err := r.eachRow(rd, f, f.Identity || inPlace, func(row change.Row, keep bool) {
			if !keep {
				return
			}
			if inPlace {
				row = row.Rearrange(picks, &r.scratch)
			}
			isNew := len(f.Table.Key) == 0 || r.unwritten(f, row)
			if !beside {
				r.add(f, plan.Result{Op: change.Insert, After: row}, isNew)
				return
			}
			if !f.Identity && !inPlace {
				row = out.rows.AppendRow(row)
			}
			list := pick(isNew, &w.Inserts, &w.Upserts)
			if len(*list) == 0 {
				*list = slices.Grow(*list, rd.rows.Len())
			}
			*list = append(*list, row)
		})
		if err != nil {
			return err
		}
		f.logged = logged // no other chunk has these keys
	}
	if rd.span != nil {
		r.expect(t, rd.head)
	} else {
		c.snapshot.chunks--
	}
	c.loads++
	done := func() {
		c.loads--
		r.chunkWritten(rd)
		r.freeBuffer(rd.rows)
		out.rows.Reset()
		out.writes = emptiedWrites(out.writes)
		r.chunks = append(r.chunks, out)
	}
	if beside {
		r.load(t.flows, out.writes, done)
	} else {
		done()
	}
	return nil
}

// chunk is a read as the sink gets it: a write for each flow, and the rows that a transform made.
type chunk struct {
	writes []connect.Write
	rows   change.Buffer
}

func (r *run) takeChunk(flows int) *chunk {
	c := new(chunk)
	if n := len(r.chunks); n > 0 {
		c, r.chunks = r.chunks[n-1], r.chunks[:n-1]
	}
	c.writes = slices.Grow(c.writes, flows)[:flows]
	return c
}

// unwritten reports whether the sink surely lacks a copied row.
func (r *run) unwritten(f *flow, row change.Row) bool {
	if r.careful.Load() || !f.table.copy.fresh || !f.OneToOne {
		return false
	}
	if !f.logged {
		return true
	}
	r.key = flowKey(r.key[:0], f, row)
	return !r.filter().has(xxhash.Sum64(r.key))
}

// eachRow passes a read's rows through its window and, unless asRead is set, a flow's
// transform. Where the filter drops a row, yield gets the source row and false.
func (r *run) eachRow(rd *read, f *flow, asRead bool, yield func(row change.Row, keep bool)) error {
	touched := len(rd.window.newer) > 0
	for i := range rd.rows.Len() {
		row := rd.rows.At(i)
		if touched {
			var ok bool
			r.key = rd.table.def.AppendKey(r.key[:0], row)
			if row, ok = rd.window.pass(r.key, row); !ok {
				continue
			}
		}
		if asRead {
			yield(row, true)
			continue
		}
		out, keep, err := f.Row(row)
		if err == nil {
			yield(pick(keep, out, row), keep)
		} else if err = r.deadLetter(f, row, err); err != nil {
			return err
		}
	}
	r.monitor.merge.Count(rd.rows.Len())
	return nil
}

// releaseKeys writes the rows of a key list, and deletes those that the source does not have.
func (r *run) releaseKeys(rd *read) error {
	t, j := rd.table, rd.job
	wrote := r.unit.changes
	for _, f := range t.flows {
		err := r.eachRow(rd, f, f.Identity, func(row change.Row, keep bool) {
			if !keep {
				r.scratch.Reset()
				r.removeKey(f, r.scratch.Pick(row, t.def.Key))
			} else if !j.sweep {
				r.add(f, plan.Result{Op: change.Insert, After: row}, false)
			}
		})
		if err != nil {
			return err
		}
	}

	var found keyIndex
	for i := range rd.rows.Len() {
		r.key = t.def.AppendKey(r.key[:0], rd.rows.At(i))
		found.add(r.key)
		if !j.sweep && len(t.reads) > 0 {
			r.settle(t, r.key) // a chunk read earlier must not put back what this has mended
		}
	}
	keys := t.def.KeyTable()
	for _, key := range rd.keys {
		r.key = keys.AppendKey(r.key[:0], key)
		if n := rd.window.index.find(r.key); found.find(r.key) >= 0 || n >= 0 {
			continue
		}
		r.settle(t, r.key)
		r.forward(t, key, keys.Key)
		for _, f := range t.flows {
			r.removeKey(f, key)
		}
	}

	if r.unit.changes > wrote && !j.Wait {
		r.expect(t, rd.head)
	}
	j.reading--
	r.freeBuffer(rd.rows)
	return nil
}

// removeKey deletes the sink row of a source key, or marks it under SOFT_DELETE.
func (r *run) removeKey(f *flow, key change.Row) { r.add(f, f.Lost(key, time.Now()), false) }
