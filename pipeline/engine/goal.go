package engine

import (
	"slices"

	"cdc/pipeline/change"
)

type goalStage uint8

// A goal passes through these in order. Silence is never taken as evidence.
const (
	toSync    goalStage = iota // ask the log for a target
	syncing                    // wait for it
	toMark                     // merge everything up to the target
	toFinish                   // finish the reads that were due by then
	toHeads                    // pass the heads of those reads
	toCommit                   // ask for a commit
	toDurable                  // wait for it
)

// goal is something that waits for the sink to catch up: all of it, or one table.
type goal struct {
	stage goalStage
	table *table
	mark  int64
	// ticket bounds the work that counts, so that a steady load cannot put the goal off for ever.
	ticket int64
	head   change.Position
	commit int64
	// last skips the reads, for a log that has failed. final ends the run.
	last, final bool
	// onCommit is called just before the commit is asked for, and done after it.
	onCommit, done func()
}

func (r *run) advanceGoals() {
	r.goals = slices.DeleteFunc(r.goals, func(g *goal) bool {
		for r.advanceGoal(g) {
			if g.stage++; g.stage > toDurable {
				r.finished = r.finished || g.final
				if g.done != nil {
					g.done()
				}
				return true
			}
		}
		return false
	})
}

// advanceGoal reports whether the goal's stage is over.
func (r *run) advanceGoal(g *goal) bool {
	switch g.stage {
	case toSync:
		r.sync(func(mark int64) { g.stage, g.mark = toMark, mark })
	case syncing:
		return false
	case toMark:
		if r.received < g.mark {
			return false
		}
		g.ticket = r.ticket
		r.ticket++
	case toFinish:
		return g.last || r.readsDone(g)
	case toHeads:
		if g.head != "" && !r.reached(g.head) {
			r.hurry()
			return false
		}
		// DDL up to those heads may have started a copy again.
		if !g.last && r.hasWork(g) {
			g.stage = toFinish
			return false
		}
	case toCommit:
		if g.onCommit != nil {
			g.onCommit()
		}
		g.commit = r.nextCommit()
	case toDurable:
		return r.durable >= g.commit
	}
	return true
}

func (r *run) readsDone(g *goal) bool {
	if r.hasWork(g) {
		return false
	}
	var latest change.Position
	for _, h := range r.heads {
		if (g.table == nil || g.table == h.table) && (latest == "" || r.source.Reached(h.at, latest)) {
			latest = h.at
		}
	}
	g.head = latest
	return true
}

func (r *run) hasWork(g *goal) bool {
	counts := func(t *table) bool {
		return t.copy != nil && t.copy.ticket <= g.ticket || slices.ContainsFunc(t.jobs, func(j *job) bool { return j.ticket <= g.ticket })
	}
	if g.table != nil {
		return counts(g.table)
	}
	return slices.ContainsFunc(r.busy, counts) || slices.ContainsFunc(r.line, counts)
}

// sync calls done, in the merge, with the batch count that covers all the source has committed now.
func (r *run) sync(done func(mark int64)) {
	r.spawn(func() error {
		if err := r.log.Sync(r.ctx); err != nil {
			// If the log has failed, its own error says more and is on its way.
			_ = sleep(r.ctx, stopGrace)
			return err
		}
		mark := r.feed.Mark()
		r.post(func() error { done(mark); return nil })
		return nil
	})
}

// hurry has a quiet log report its position now, for something that is waiting on it.
func (r *run) hurry() {
	if !r.syncing && r.received >= r.hurried {
		r.syncing = true
		r.sync(func(mark int64) { r.syncing, r.hurried = false, mark })
	}
}

// keepGoals starts the goals over for the next attempt. Requests are read again from the sink.
func (r *run) keepGoals() {
	r.goals = slices.DeleteFunc(r.goals, func(g *goal) bool { return g.table != nil || g.last })
	for _, g := range r.goals {
		g.stage = toSync
	}
}
