package engine

import (
	"slices"
	"time"

	"cdc/pipeline/change"
	"cdc/pipeline/connect"
	"cdc/pipeline/stats"
)

// headStartLimit is how long a head start waits for its turn. The unit before it may
// be waiting for one of its locks, which no server would see as a deadlock.
const headStartLimit = 2 * time.Second

// headStart lets a backlog use a second sink connection. While one unit is being
// written, the next opens its transaction and writes the keys that the first does
// not have. The writer then takes that transaction over, adds the rest and
// commits, so commits stay whole and in order. If anything goes wrong with it, it
// is rolled back and the writer writes everything.
type headStart struct {
	meter  *stats.Meter
	writes []connect.Write
	// tx delivers the open transaction, or is closed.
	tx chan connect.Tx
}

// mayOverlap reports whether the unit, which is due to commit, should start before the writer is free.
func (r *run) mayOverlap() bool {
	// Only a unit that is a whole sink transaction knows all the keys that the transaction has.
	return len(r.flying) == 1 && r.flying[0].whole && r.unit.size() >= unitLimit &&
		len(r.loaders) > 0 && !r.unit.loading() &&
		!r.cfg.Sink.History && !r.careful.Load() && r.cfg.Pipeline.DeadLetter.Name == ""
}

// startAhead begins u on a loader's connection.
func (r *run) startAhead(u, before *unit) {
	u.markEarly(before, r.looseKeys)
	ahead := &headStart{meter: r.takeLoader(), tx: make(chan connect.Tx)}
	u.ahead = ahead
	r.spawn(func() error {
		defer close(ahead.tx)
		defer ahead.meter.Set(stats.Idle)
		ahead.meter.Set(stats.Busy)
		ahead.writes = u.sealEarly()
		tx, err := r.write(nil, ahead.writes, false, nil)
		if err == nil {
			ahead.meter.Set(stats.Backpressured)
			select {
			case ahead.tx <- tx:
				return nil
			case <-time.After(headStartLimit):
			case <-r.ctx.Done():
			}
		}
		if tx != nil {
			tx.Rollback()
		}
		return nil // a fault that lasts will show when the writer tries
	})
}

// takeOver returns the head start's transaction, if it still has one, and what is left to write.
func (u *unit) takeOver() (connect.Tx, []connect.Write, *stats.HotKey) {
	tx, ok := <-u.ahead.tx
	hot := u.seal()
	if ok {
		return tx, u.writes, hot
	}
	return nil, slices.Concat(u.ahead.writes, u.writes), hot
}

// markEarly marks the entries whose order against the unit before does not matter.
func (u *unit) markEarly(before *unit, loose func(*change.Table) bool) {
	waits := make([]bool, len(u.writes))
	for i := range u.entries {
		e := &u.entries[i]
		e.early = e.kind != twins && before.index.find(u.index.key(i)) < 0
		// A sink may take two spellings for one key, so no row may overtake the delete of a text key.
		if !e.early && e.kind == remove && !waits[e.write] && loose(u.writes[e.write].Table) {
			waits[e.write] = true
		}
	}
	for i := range u.entries {
		e := &u.entries[i]
		e.early = e.early && !waits[e.write]
	}
}

func (r *run) looseKeys(t *change.Table) bool {
	if owner, ok := r.owner.(connect.Exact); ok && owner.ExactKeys(t) {
		return false
	}
	return slices.ContainsFunc(t.Key, func(k int) bool {
		kind := t.Columns[k].Type.Kind
		return kind == change.String || kind == change.JSON
	})
}

// sealEarly returns the writes of the early entries.
func (u *unit) sealEarly() []connect.Write {
	u.early = slices.Grow(u.early, len(u.writes))[:len(u.writes)]
	for i := range u.writes {
		u.early[i].Table = u.writes[i].Table
	}
	for i := range u.entries {
		if e := &u.entries[i]; e.early {
			e.appendTo(&u.early[e.write])
		}
	}
	return u.early
}
