package engine

import (
	"bytes"
	"fmt"

	"cdc/pipeline/change"
	"cdc/pipeline/connect"
	"cdc/pipeline/plan"
)

// merge takes in one batch of the log.
func (r *run) merge(b *change.Batch) error {
	r.received++
	r.inside = true
	r.monitor.heard(b)
	sampling := r.monitor.tail.wanted()
	var t *table
	for i := range b.Events {
		e := &b.Events[i]
		if e.Op >= change.Schema {
			t = nil
			if err := r.notice(e); err != nil {
				return err
			}
			continue
		}
		if t == nil || t.def != e.Table {
			var err error
			if t, err = r.tableFor(e); err != nil {
				return err
			}
		}
		before, after := b.Rows(e)
		if sampling && r.monitor.tail.room(t.stats) {
			r.sample(t, e, before, after)
		}
		if err := r.row(t, e, before, after); err != nil {
			return err
		}
	}
	if b.End != "" {
		r.position, r.sourceTime, r.inside = b.End, b.Time, false
		r.stretch++
	}
	if r.unit.oldest == 0 && len(b.Events) > 0 {
		r.unit.oldest = b.Events[0].Time
	}
	return r.evolve()
}

// tableFor finds a row event's table, with the sink ready for it.
func (r *run) tableFor(e *change.Event) (*table, error) {
	t := r.byDef[e.Table]
	if t == nil {
		if t = r.tables[e.Table.ID]; t != nil && t.def.SameShape(e.Table) {
			r.define(t, e.Table)
		} else {
			unseen := *e
			unseen.Op, unseen.Notice = change.Schema, &change.Notice{Reason: "its columns changed", Recopy: true}
			if err := r.notice(&unseen); err != nil {
				return nil, err
			}
			t = r.byDef[e.Table]
		}
	}
	return t, r.evolve()
}

// row takes in one logged change.
func (r *run) row(t *table, e *change.Event, before, after change.Row) error {
	t.stretch = r.stretch
	switch {
	case t.parked:
		return nil
	case e.Op == change.Cascade:
		r.cascade(t, e, after)
		return nil
	}
	t.stats.ops[e.Op-change.Insert].Add(1)
	if t.copy != nil && len(t.def.Key) == 0 {
		return t.copy.hold(e, before, after)
	}
	if len(t.reads) > 0 {
		r.watch(t, before, after)
	}
	if len(t.jobs) > 0 && after.Len() > 0 && (e.Op == change.Insert || r.moved(t.def, before, after)) {
		r.forward(t, after, t.def.Key)
	}
	return r.transform(t, e, before, after)
}

// transform sends a change down each of its table's flows.
func (r *run) transform(t *table, e *change.Event, before, after change.Row) error {
	reread := false
	r.logged = max(e.Time, 1)
	defer func() { r.logged = 0 }()
	for _, f := range t.flows {
		result, err := f.Change(e, before, after)
		if err != nil {
			if err = r.deadLetter(f, pick(after.Len() > 0, after, before), err); err != nil {
				return err
			}
			continue
		}
		logOnly := r.cfg.Source.LogOnly
		if logOnly && result.Op == 0 && e.Op == change.Insert && len(t.def.Key) > 0 && !r.cfg.Sink.History {
			result = displaced(f, e, after)
		}
		isNew := result.Op == change.Insert && f.OneToOne && !f.KeepsRows && !r.careful.Load() && t.settled() && !logOnly
		if !r.add(f, result, isNew) {
			if e.Op == change.Delete {
				return needsOldRows(t)
			}
			reread = true
		}
		reread = reread || result.Reread
	}
	if reread {
		r.reread(t, after)
	}
	return nil
}

// add puts a sink change in the unit. It returns false if that takes a whole row and this is not one.
func (r *run) add(f *flow, c plan.Result, isNew bool) bool {
	u := r.unit
	if c.Op == 0 {
		return true
	}
	u.changes++
	if r.letters.unit == u && f != r.letters {
		r.withdrawLetter(f, c)
	}
	keyless := len(f.Table.Key) == 0
	switch {
	case keyless && (!c.After.Whole() || !c.Before.Whole()):
		return false
	case r.cfg.Sink.History && !c.After.Whole():
		if r.moved(f.Table, c.Before, c.After) { // reading the new key back would leave the old one
			u.event(f, plan.Result{Op: change.Delete, Before: c.Before}, r.logged)
		}
		return false
	case r.cfg.Sink.History:
		u.event(f, c, r.logged)
		return true
	case keyless:
		u.count(f, c.Before, -1)
		u.count(f, c.After, +1)
		return true
	}
	if c.Op == change.Delete || c.Op == change.Update && r.moved(f.Table, c.Before, c.After) {
		u.remove(f, c.Before)
	}
	if c.Op == change.Delete {
		return true
	}
	hash, ok := u.put(f, c.After, isNew, r.cfg.Sink.Partial)
	if copying := f.table.copy; copying != nil && copying.fresh {
		f.logged = true
		r.filter().add(hash)
	}
	return ok
}

// moved reports whether an update changed the key.
func (r *run) moved(t *change.Table, before, after change.Row) bool {
	if before.Len() == 0 {
		return false
	}
	r.oldKey, r.key = t.AppendKey(r.oldKey[:0], before), t.AppendKey(r.key[:0], after)
	return !bytes.Equal(r.oldKey, r.key)
}

func needsOldRows(t *table) error {
	return &connect.Problem{
		Rule:    "old-row-missing",
		Message: fmt.Sprintf("a delete on %s was logged without its whole old row, which this sink needs here", t.def.ID),
		Fix:     "have the source log whole old rows (REPLICA IDENTITY FULL, binlog_row_image=FULL), then run with --resnapshot",
	}
}
