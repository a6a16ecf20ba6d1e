package engine

import (
	"context"
	"math"
	"slices"
	"time"

	"cdc/pipeline/change"
	"cdc/pipeline/checkpoint"
	"cdc/pipeline/connect"
)

// tableCopy is one pass over a whole table.
type tableCopy struct {
	checkpoint.Copy
	// ticket orders the copy among goals; the copy that follows it gets againTicket.
	ticket, againTicket int64
	// fresh says that the sink has had none of the table's rows but those written in this run.
	fresh bool
	// after is the commit it waits for. Older rows that reached the sink later could overwrite the copy's.
	after   int64
	cleared bool
	begun   bool
	spans   []*span // the keys not yet written, in order
	loads   int
	// dense says that the last chunk had a row for nearly every integer of its range.
	dense bool
	ctx   context.Context //nolint:containedctx // ends the goroutines of this copy
	stop  context.CancelFunc

	// held is since when its chunks have waited for the log.
	held     time.Time
	sweep    *sweep
	snapshot *snapshot
}

type spanState uint8

const (
	toRead spanState = iota
	reading
	written
)

// span is a range of keys.
type span struct {
	connect.Range
	state spanState
}

// restartCopy copies a table from the start. That covers all its other work.
func (r *run) restartCopy(t *table, fresh bool) {
	r.staleChildren(t)
	r.dropWork(t)
	r.resumeCopy(t, &checkpoint.Copy{Over: !fresh})
	t.copy.fresh = fresh
}

func (r *run) resumeCopy(t *table, from *checkpoint.Copy) {
	c := &tableCopy{Copy: *from, after: r.nextCommit()}
	c.ctx, c.stop = context.WithCancel(r.ctx)
	if len(t.def.Key) == 0 {
		c.Read, c.Rows = false, 0 // one snapshot cannot be taken up again
	} else if !c.Read {
		c.spans = []*span{{}}
		if len(c.After) > 0 {
			c.spans[0].After = change.NewRow(c.After...)
		}
	}
	t.copy = c
	t.stats.copied.Store(c.Rows)
	t.stats.estimate.Store(c.Estimate)
	r.touch(t)
}

// stale copies a table again because rows changed unlogged. A copy under way is
// left to finish first, or a steady trickle of causes would let none end.
func (r *run) stale(t *table, reason string) { r.staleSince(t, reason, r.ticket) }

// staleSince is stale for a cause that arose under an earlier ticket, whose goals must wait for the copy.
func (r *run) staleSince(t *table, reason string, ticket int64) {
	switch c := t.copy; {
	case t.parked:
	case c != nil && c.Again:
		c.again(ticket)
	case c != nil && (c.begun || len(c.After) > 0 || c.Read):
		c.Again, c.againTicket = true, ticket
		c.again(ticket)
		r.note(t.def.ID, reason, "copying again after this copy")
		r.touch(t)
	default:
		if c == nil {
			r.note(t.def.ID, reason, "copying again")
		}
		// Whoever waits for the work that the copy replaces must wait for the copy.
		if c != nil {
			ticket = min(ticket, c.ticket)
		}
		for _, j := range t.jobs {
			ticket = min(ticket, j.ticket)
		}
		r.restartCopy(t, false)
		t.copy.ticket = ticket
	}
}

// again has the goals of a ticket wait for this copy and the one that follows it.
func (c *tableCopy) again(ticket int64) {
	c.ticket, c.againTicket = min(c.ticket, ticket), min(c.againTicket, ticket)
}

// clearForCopies empties the sink tables whose old rows a copy could not find and replace.
func (r *run) clearForCopies() error {
	for _, t := range r.busy {
		c := t.copy
		if c == nil || c.cleared {
			continue
		}
		if err := r.mayCopy(t.def.ID, "its rows in the sink are in doubt"); err != nil {
			return err
		}
		c.cleared = true
		for _, f := range t.flows {
			multiset := len(f.Table.Key) == 0
			first := len(c.After) == 0 && !c.Read
			if !c.fresh && (multiset && first || first && (c.Over || len(t.def.Key) == 0) && !f.OneToOne && !f.keeps()) {
				if err := r.carryOut(r.plan.Clear(t.def.ID, f.Table.ID, time.Now())); err != nil {
					return err
				}
			}
		}
	}
	return r.evolve()
}

// keeps reports whether the sink holds rows on purpose that the source lacks.
func (f *flow) keeps() bool { return f.SoftDelete || f.KeepsRows }

func (r *run) advanceCopy(t *table) error {
	c := t.copy
	switch {
	case c == nil || !c.cleared || r.durable < c.after:
		return nil
	case len(t.flows) == 0:
	case t.flows[0].loads > c.loads:
		return nil // a chunk of the copy that this one replaced could overwrite its rows
	case len(t.def.Key) == 0:
		if done, err := r.advanceSnapshot(t, c); !done {
			return err
		}
	case !c.Read:
		r.readSpans(t, c)
		return nil
	case c.Over && !r.advanceSweep(t, c):
		return nil
	}
	if t.copy != c {
		return nil
	}
	c.stop()
	t.copy, t.misses = nil, 0
	r.cfg.Log.Debug("copied", "table", t.def.ID.String(), "rows", c.Rows)
	r.touch(t)
	if c.Again {
		r.restartCopy(t, false)
		t.copy.ticket = c.againTicket
	}
	return nil
}

// readSpans starts a read on the front of each range that is left.
func (r *run) readSpans(t *table, c *tableCopy) {
	for i := 0; i < len(c.spans); i++ { //nolint:intrange // a guess adds one
		s := c.spans[i]
		if s.state != toRead {
			continue
		}
		meter, rows, ok := r.takeReader()
		if !ok {
			return
		}
		s.state = reading
		rd := &read{table: t, rows: rows, span: s, copy: c}
		q, n, first := connect.Query{Table: t.def, Range: s.Range}, r.rowsPerRead(t), !c.begun
		c.begun = true
		if bound, ok := c.guess(t.def, s.Range, n); ok && r.cfg.Sample == 0 {
			q.Range.UpTo = bound
			r.split(rd, bound)
			r.startRead(rd, meter, func(context.Context) (connect.Query, error) { return q, nil })
			continue
		}
		r.startRead(rd, meter, func(ctx context.Context) (connect.Query, error) {
			bound, err := r.source.Split(ctx, q, n)
			if err != nil || bound.Len() == 0 {
				return q, err
			}
			q.Range.UpTo = change.NewRow(bound.Values()...)
			r.post(func() error { r.split(rd, q.Range.UpTo); return nil })
			if first {
				r.estimate(ctx, t, c, q.Table)
			}
			return q, nil
		})
	}
}

// guess saves asking the server where a chunk ends: n integers are no more than n rows.
func (c *tableCopy) guess(def *change.Table, keys connect.Range, n int) (change.Row, bool) {
	after, ok := integerKey(def, keys.After)
	passes := func(most int64) bool { return after <= most && after > most-int64(n) }
	if !ok || !c.dense || keys.UpTo.Len() > 0 || slices.ContainsFunc(typeLimits, passes) {
		return change.Row{}, false
	}
	return change.NewRow(change.IntValue(after + int64(n))), true
}

// typeLimits are where a key's type may end. A server can refuse a bound that the type cannot hold.
var typeLimits = []int64{math.MaxInt32, math.MaxUint32, math.MaxInt64}

func integerKey(def *change.Table, key change.Row) (int64, bool) {
	if kind := def.Columns[def.Key[0]].Type.Kind; kind < change.Int || kind > change.UBigInt || key.Len() != 1 || key.Tag(0) != change.Inline {
		return 0, false
	}
	return key.At(0).N, key.At(0).N >= 0
}

func isDense(def *change.Table, keys connect.Range, rows int) bool {
	after, opens := integerKey(def, keys.After)
	upTo, ends := integerKey(def, keys.UpTo)
	return opens && ends && upTo-after <= int64(rows+rows/3)
}

// split leaves the keys past bound for another read.
func (r *run) split(rd *read, bound change.Row) {
	if rd.canceled {
		return
	}
	c, s := rd.copy, rd.span
	if r.cfg.Sample == 0 {
		c.spans = slices.Insert(c.spans, slices.Index(c.spans, s)+1, &span{Range: connect.Range{After: bound, UpTo: s.UpTo}})
	}
	s.UpTo = bound
}

// estimate asks for the table's size, to show progress. It runs in a reader.
func (r *run) estimate(ctx context.Context, t *table, c *tableCopy, def *change.Table) {
	if source, ok := r.source.(connect.Estimator); ok {
		if n, err := source.Estimate(ctx, def); err == nil {
			t.stats.estimate.Store(n)
			r.post(func() error { c.Estimate = n; return nil })
		}
	}
}

// chunkWritten moves the copy's progress past a chunk. Progress commits after
// the rows, so a crash repeats a few chunks and never misses one.
func (r *run) chunkWritten(rd *read) {
	t, c := rd.table, rd.copy
	if t.copy != c {
		return
	}
	c.Rows += int64(rd.rows.Len())
	t.stats.copied.Store(c.Rows)
	if rd.span != nil {
		rd.span.state = written
		for len(c.spans) > 0 && c.spans[0].state == written {
			c.After, c.spans = c.spans[0].UpTo.Values(), c.spans[1:]
		}
		c.Read = len(c.spans) == 0
	}
	r.touch(t)
}
