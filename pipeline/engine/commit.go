package engine

import (
	"slices"
	"time"

	"cdc/pipeline/change"
	"cdc/pipeline/checkpoint"
	"cdc/pipeline/connect"
)

const (
	// unitLimit is the bytes of changes at which a unit is written whatever else holds.
	unitLimit = 8 << 20
	// Each change buys a unit lingerPerChange more time since the last one, up to
	// maxLinger. So a light load commits at once, and only a heavy one is batched.
	lingerPerChange = 50 * time.Microsecond
	maxLinger       = 150 * time.Millisecond
	// backlogCommit paces the commits of a copy or a backlog into a History sink, whose one writer stands still for each.
	backlogCommit = 500 * time.Millisecond
	// idleCommit paces commits that only move the position. A sink on the
	// source's own server would otherwise feed itself without end.
	idleCommit = 2 * time.Second
	// heartbeat paces commits that only say that the log is alive and has nothing
	// new. Without them `cdc status` could not tell a quiet hour from an hour's lag.
	heartbeat = 20 * time.Second
)

func (r *run) put(key string, v any) { r.records[key] = checkpoint.Put(key, v).Value }

// nextCommit asks for a commit as soon as possible, and returns the value that r.durable will then have.
func (r *run) nextCommit() int64 {
	r.force = true
	return r.commits + 1
}

// full reports whether the merge must wait for the writer before it takes more log.
func (r *run) full() bool {
	// At a boundary that is due, going on could lead into a huge transaction and put the commit off.
	return r.unit.size() >= unitLimit || !r.inside && (r.force || r.overdue())
}

func (r *run) overdue() bool {
	return r.open && time.Since(r.committedAt) >= r.keepOpen()
}

// keepOpen returns for how long after a commit full units share the next transaction.
func (r *run) keepOpen() time.Duration {
	interval := r.cfg.Pipeline.Checkpoint.Interval
	switch {
	case r.cfg.Sink.Interval:
		return interval
	case r.cfg.Sink.History:
		return min(backlogCommit, interval)
	}
	return 0
}

// commitIn returns how long the next commit may wait.
func (r *run) commitIn() time.Duration {
	c := r.cfg.Pipeline.Checkpoint
	pending := r.unit.changes > 0 || r.open || len(r.dirty) > 0 || len(r.records) > 0
	switch {
	case r.force:
		return 0
	case !pending && r.position == r.stored:
		if r.cfg.Sink.Interval || r.cfg.Sink.Forgetful || r.received == r.storedBatch {
			return time.Hour
		}
		return heartbeat - time.Since(r.committedAt)
	case r.cfg.Sink.Interval:
		return max(c.Interval, c.MinPause) - time.Since(r.committedAt)
	case !pending:
		return max(min(idleCommit, c.Interval), c.MinPause) - time.Since(r.committedAt)
	case r.open || r.unit.size() >= unitLimit:
		return r.keepOpen() - time.Since(r.committedAt)
	}
	linger := min(time.Duration(r.unit.changes)*lingerPerChange, maxLinger, c.Interval)
	return max(linger, c.MinPause) - time.Since(r.handedAt)
}

// maybeHand gives the unit to the writer if it is time, and returns how long until it will be.
func (r *run) maybeHand() time.Duration {
	r.monitor.pending(r.unit)
	wait := time.Hour
	if !r.inside {
		wait = r.commitIn()
	}
	if len(r.flying) > 0 {
		if wait <= 0 && r.mayOverlap() {
			r.hand(true)
		}
		return time.Hour
	}
	if wait > 0 && r.unit.size() < unitLimit {
		return wait
	}
	if r.waiting = r.unit.loading(); !r.waiting {
		r.hand(wait <= 0)
	}
	return time.Hour
}

// loading reports whether a chunk of one of the unit's tables is still being
// written. The unit may hold a later change to one of its rows, so it must wait.
func (u *unit) loading() bool {
	for _, f := range u.flows {
		if f.loads > 0 {
			return true
		}
	}
	return false
}

// drain writes the unit and waits for that and every chunk.
func (r *run) drain(commit bool) error {
	idle := func() bool { return len(r.flying) == 0 && len(r.loaders) == len(r.monitor.loaders) }
	if !commit {
		idle = func() bool { return len(r.flying) == 0 && !r.unit.loading() }
	}
	if err := r.await(idle); err != nil {
		return err
	}
	if commit || len(r.unit.flows) > 0 {
		r.hand(commit)
	}
	return r.await(idle)
}

// makeRoom writes the unit if it is full.
func (r *run) makeRoom() error {
	if r.unit.size() < unitLimit {
		return nil
	}
	if err := r.await(func() bool { return len(r.flying) == 0 && !r.unit.loading() }); err != nil {
		return err
	}
	r.hand(false)
	return nil
}

func (r *run) hand(commit bool) {
	u := r.unit
	r.waiting, r.handedAt = false, time.Now()
	if n := len(r.spares); n > 0 {
		r.unit, r.spares = r.spares[n-1], r.spares[:n-1]
	} else {
		r.unit = new(unit)
	}
	for _, f := range u.flows {
		f.commit, f.unit = r.commits+1, nil
	}
	u.commit, u.whole, r.open = commit, commit && !r.open, !commit
	if commit {
		r.commits++
		r.force, r.stored, r.committedAt = false, r.position, r.handedAt
		r.storedBatch = r.received
		u.position, u.records = r.position, r.checkpoint(u.records)
	}
	if len(r.flying) > 0 {
		r.startAhead(u, r.flying[0])
	}
	r.flying = append(r.flying, u)
	r.monitor.handed(u)
	r.units <- u
}

// takeBack takes a unit back from the writer.
func (r *run) takeBack(u *unit) {
	if u.commit {
		r.durable++
	}
	if u.ahead != nil {
		r.loaders = append(r.loaders, u.ahead.meter)
	}
	u.reset()
	r.flying, r.spares = slices.Delete(r.flying, 0, 1), append(r.spares, u)
}

// checkpoint appends the records that have changed since the last commit.
func (r *run) checkpoint(records []connect.Record) []connect.Record {
	for t := range r.dirty {
		r.storeJobs(t)
		key := checkpoint.TableKey(checkpoint.ProgressPrefix, t.def.ID)
		if p := t.progress(); p != nil {
			r.put(key, p)
		} else {
			r.records[key] = nil
		}
	}
	for id := range r.layouts {
		if layout := r.plan.Sink(id); layout != nil {
			r.put(checkpoint.TableKey(checkpoint.SinkPrefix, id), layout)
		}
	}
	for key, value := range r.records {
		records = append(records, connect.Record{Key: key, Value: value})
	}
	// Ranging over a map that once was large stays slow, so each starts anew.
	if len(r.dirty)+len(r.layouts)+len(r.records) > 0 {
		r.dirty, r.layouts, r.records = map[*table]bool{}, map[change.TableID]bool{}, map[string][]byte{}
	}

	h := checkpoint.Head{
		Format: checkpoint.Format, Epoch: r.owner.Epoch(), Position: r.position,
		SourceTime: r.sourceTime.UTC(), At: time.Now().UTC(), StandIn: r.cfg.StandIn, Busy: r.waits,
	}
	for _, t := range r.busy {
		if !t.settled() {
			h.Busy++
		}
	}
	if r.inside {
		for id, t := range r.tables {
			if t.stretch == r.stretch {
				h.Torn = append(h.Torn, id)
			}
		}
		r.stored = "" // the commit at the boundary must clear Torn
	}
	return append(records, checkpoint.Put(checkpoint.HeadKey, h))
}
