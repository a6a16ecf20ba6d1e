package engine

import (
	"errors"
	"fmt"

	"cdc/pipeline/change"
	"cdc/pipeline/connect"
	"cdc/pipeline/stats"
)

// maxSnapshots is how many snapshots a table gets to find one with a sure place in the log.
const maxSnapshots = 200

// snapshot is the copy of a table without a key. Windows cannot tell twins apart,
// so each transaction is counted exactly once: in one snapshot, or from the spool
// of changes that were held back meanwhile.
type snapshot struct {
	spool *spool
	// view is set once it is open; verdict then says whether to read it.
	view    connect.Snapshot
	verdict chan bool
	chunks  int // sent to the merge and not yet released
	read    bool
}

var errSampled = errors.New("enough rows were read")

// hold keeps a logged change until the copy ends. Before the snapshot is asked
// for there is no need: its barrier makes sure that it has the change.
func (c *tableCopy) hold(e *change.Event, before, after change.Row) error {
	if c.snapshot == nil {
		return nil
	}
	return c.snapshot.spool.add(e, before, after)
}

func (t *table) dropSpool() {
	if t.copy != nil && t.copy.snapshot != nil {
		t.copy.snapshot.spool.Close()
		t.copy.snapshot = nil
	}
}

// advanceSnapshot reports whether the copy is over.
func (r *run) advanceSnapshot(t *table, c *tableCopy) (bool, error) {
	s := c.snapshot
	switch {
	case s == nil:
		if meter, rows, ok := r.takeReader(); ok {
			c.snapshot, c.begun = &snapshot{spool: new(spool), verdict: make(chan bool, 1)}, true
			r.startSnapshot(t, c, meter, rows)
		}
	case s.view == nil:
	case s.verdict != nil && !r.reached(s.view.Head()):
		r.hurry()
	case s.verdict != nil:
		return false, r.judge(t, s)
	case s.read && s.chunks == 0 && c.loads == 0:
		return true, r.replay(t, s)
	}
	return false, nil
}

// judge lets a snapshot be read if it is sure about every change logged around it.
func (r *run) judge(t *table, s *snapshot) error {
	sure := true
	err := s.spool.each(t.def, func(e *change.Event, _, _ change.Row) error {
		_, ok := s.view.Holds(e.Tx)
		sure = sure && ok
		return nil
	})
	s.verdict <- sure && err == nil
	s.verdict = nil
	if sure || err != nil {
		return err
	}
	t.dropSpool()
	if t.misses++; t.misses < maxSnapshots {
		return nil
	}
	return &connect.Problem{
		Rule:    "keyless-too-busy",
		Message: fmt.Sprintf("%s has no key and is written too steadily for any snapshot of it to have a sure place in the log", t.def.ID),
		Fix:     "give it a primary key, pause its writers for a moment while the pipeline starts, or park it with --skip-table",
	}
}

// replay writes the held changes that the snapshot lacks.
func (r *run) replay(t *table, s *snapshot) error {
	t.copy.snapshot = nil
	defer s.spool.Close()
	return s.spool.each(t.def, func(e *change.Event, before, after change.Row) error {
		if holds, _ := s.view.Holds(e.Tx); holds {
			return nil
		}
		return errors.Join(r.transform(t, e, before, after), r.makeRoom())
	})
}

func (r *run) startSnapshot(t *table, c *tableCopy, meter *stats.Meter, rows *change.Rows) {
	s, def := c.snapshot, t.def
	verdict := s.verdict
	r.spawn(func() error {
		// This goes first: with the snapshot open, it would queue behind DDL that waits for the snapshot.
		r.estimate(c.ctx, t, c, def)
		view, err := r.log.Snapshot(c.ctx, def)
		if err == nil {
			r.post(func() error { s.view = view; return nil })
			select {
			case sure := <-verdict:
				if sure {
					err = r.stream(t, c, s, view, meter, rows)
				}
			case <-c.ctx.Done():
			}
			view.Close()
		}
		if errors.Is(err, connect.ErrSchemaMoved) {
			r.awaitSchema(c.ctx)
		}
		r.post(func() error {
			r.freeReader(meter)
			r.freeBuffer(rows)
			s.read = true
			if err == nil || t.copy != c {
				return nil
			}
			r.restartCopy(t, false)
			return r.readFailed(t, def, err)
		})
		return nil
	})
}

// stream reads a snapshot and sends it to the merge a chunk at a time.
func (r *run) stream(t *table, c *tableCopy, s *snapshot, view connect.Snapshot, meter *stats.Meter, rows *change.Rows) error {
	send := func() error {
		meter.Set(stats.Backpressured)
		defer meter.Set(stats.Busy)
		var full *change.Rows
		select {
		case full = <-r.buffers:
		case <-c.ctx.Done():
			return c.ctx.Err()
		}
		full.Buffer, rows.Buffer, full.Width = rows.Buffer, full.Buffer, rows.Width
		n := full.Len()
		meter.Count(n)
		r.post(func() error {
			s.chunks++
			r.ready = append(r.ready, &read{table: t, rows: full, copy: c})
			return nil
		})
		return r.throttle(c.ctx, n, meter)
	}
	err := view.Read(c.ctx, rows, func() error {
		switch {
		case r.cfg.Sample > 0 && rows.Len() >= r.cfg.Sample:
			return errSampled
		case rows.Size() >= chunkBytes || r.limiter != nil:
			return send()
		}
		return nil
	})
	if err != nil && !errors.Is(err, errSampled) {
		return err
	}
	return send()
}
