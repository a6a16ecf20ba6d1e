package engine

import (
	"maps"
	"os"
	"slices"
	"time"

	"cdc/pipeline/change"
	"cdc/pipeline/checkpoint"
	"cdc/pipeline/connect"
	"cdc/pipeline/plan"
)

// resume rebuilds the merge's state from a checkpoint, fits it to today's file, and commits that.
func (r *run) resume(state *checkpoint.State, started connect.Started) error {
	rewound := r.epoch == 0 && r.cfg.Savepoint != nil
	from := pick(rewound, r.cfg.Savepoint, state)
	r.restoreTables(state, from, started.Tables, rewound || r.afresh())
	if err := r.restoreWork(state, from, rewound); err != nil {
		return err
	}
	if err := r.replan(state, started); err != nil {
		return err
	}
	if r.replaysAll() {
		r.clearMultisets()
	}
	for _, t := range r.tables {
		if !t.parked && !r.replaysAll() && (t.copy == nil || !t.copy.fresh) && (r.afresh() || rewound && r.fallsShort(t, state, from)) {
			r.restartCopy(t, false)
		}
	}
	if r.cfg.Pipeline.DeadLetter.Name != "" {
		r.steps = append(r.steps, connect.Step{Kind: connect.CreateTable, Table: r.letters.Table})
	}
	host, _ := os.Hostname() // only for show
	r.put(checkpoint.RunnerKey, checkpoint.Runner{Host: host, PID: os.Getpid(), Since: time.Now().UTC()})
	r.records[checkpoint.FailureKey] = nil
	if err := r.claim(slices.Collect(maps.Values(r.tables))...); err != nil {
		return err
	}
	if err := r.evolve(); err != nil {
		return err
	}
	if err := r.loadLetters(); err != nil {
		return err
	}
	if err := r.accept(state.Requests); err != nil {
		return err
	}
	return r.drain(true)
}

// fallsShort reports whether the sink may lack rows of a table that replaying the log from a savepoint would not bring.
func (r *run) fallsShort(t *table, sink, savepoint *checkpoint.State) bool {
	p := sink.Progress[t.def.ID]
	switch {
	case sink.Source != savepoint.Source || !r.source.Reached(sink.Head.Position, savepoint.Head.Position):
		r.note(t.def.ID, "the sink is older than the savepoint", "copying again")
	case p != nil && p.Copy != nil:
		r.note(t.def.ID, "the sink holds part of a copy", "copying again")
	default:
		return false
	}
	return true
}

func (r *run) restoreTables(state, from *checkpoint.State, defs []*change.Table, rewrite bool) {
	stored := map[change.TableID]*change.Table{}
	for _, def := range state.Schemas {
		stored[def.ID] = def
	}
	for _, def := range defs {
		t := r.addTable(def)
		if stored[def.ID] != def || rewrite {
			r.storeSchema(t)
		}
		delete(stored, def.ID)
		if p := from.Progress[def.ID]; p != nil {
			t.parked, t.requests = p.Parked, p.Requests
		}
		if r.epoch == 0 && r.cfg.Skip != nil && r.cfg.Skip(def.ID) && !t.parked {
			t.parked = true
			r.note(def.ID, "--skip-table", "parked until it is backfilled")
		}
		if t.parked || state.Progress[def.ID] != nil {
			r.touch(t)
		}
	}
	if r.epoch == 0 && r.cfg.Skip != nil && !slices.ContainsFunc(defs, func(def *change.Table) bool { return r.cfg.Skip(def.ID) }) {
		r.cfg.Log.Warn("--skip-table matches no table that the pipeline has captured so far")
	}
	for id := range stored {
		r.forgetTable(id)
	}
}

// restoreWork picks up unfinished copies and queued keys.
func (r *run) restoreWork(state, from *checkpoint.State, rewound bool) error {
	now, err := r.source.Head(r.ctx)
	if err != nil {
		return err
	}
	for id, t := range r.tables {
		p := from.Progress[id]
		replayed := rewound || slices.Contains(from.Head.Torn, id)
		if t.parked || p == nil && !replayed || r.replaysAll() {
			continue
		}
		// The sink may hold rows from any time up to now.
		r.expect(t, now)
		switch {
		case replayed && len(t.def.Key) == 0:
			r.restartCopy(t, false) // a multiset cannot take a change twice
		case p == nil:
		case p.Until != "" && !r.source.Reached(now, p.Until), p.Copy != nil && !r.source.Reached(now, from.Head.Position):
			r.note(id, "the source may have lost transactions that a read saw", "copying again")
			r.restartCopy(t, false)
		case p.Copy != nil:
			r.resumeCopy(t, p.Copy)
		}
	}
	for key := range state.Queues {
		r.records[key] = nil
	}
	for _, key := range slices.Sorted(maps.Keys(from.Queues)) {
		q := from.Queues[key]
		if t := r.tables[q.Table]; t != nil && !t.parked && !r.afresh() {
			r.enqueue(t, *q, r.ticket)
		}
	}
	return nil
}

// replan fits the stored layout of the sink to the file.
func (r *run) replan(state *checkpoint.State, started connect.Started) (err error) {
	if r.plan, err = plan.New(r.cfg.Pipeline, r.cfg.Sink, state.Sinks); err != nil {
		return err
	}
	r.plan.Captures(started.Tables)
	defs := slices.DeleteFunc(slices.Clone(started.Tables), func(def *change.Table) bool { return r.tables[def.ID].parked })
	existing, err := r.sink.Describe(r.ctx, r.plan.SinkIDs(defs...))
	if err != nil {
		return err
	}
	r.forgetVanished(state.Requests)
	if len(r.cfg.Pipeline.Transforms) > 0 && state.Head.Position != "" && !r.cfg.Source.LogOnly {
		// An edited transform may name a column that the log has yet to bring.
		catalog, err := r.source.Tables(r.ctx)
		if err != nil {
			return err
		}
		r.plan.Expect(catalog)
	}
	outcome, err := r.plan.Load(defs, existing, time.Now())
	if err != nil {
		return err
	}
	if err := r.checkCutover(&outcome, defs); err != nil {
		return err
	}
	if started.SkipCopy && state.Head.Position == "" {
		outcome.Copy = nil
		r.careful.Store(r.careful.Load() || len(outcome.Adopt) > 0)
	}
	if r.replaysAll() {
		outcome.Copy = nil
	}
	if err := r.checkCopies(outcome, "the file changed"); err != nil {
		return err
	}
	return r.carryOut(outcome)
}

// checkCutover copies the sources of a renamed table after all if it turns out to be empty.
func (r *run) checkCutover(outcome *plan.Outcome, defs []*change.Table) error {
	for _, id := range outcome.Moved {
		empty, err := r.sink.Empty(r.ctx, id)
		if err != nil {
			return err
		}
		for _, def := range defs {
			if empty && slices.ContainsFunc(r.plan.Targets(def.ID), func(t *plan.Target) bool { return t.Table.ID == id }) {
				outcome.Copy = append(outcome.Copy, def.ID)
			}
		}
	}
	return nil
}

// forgetVanished lets the plan create again the sink tables that are gone, where a copy was asked for.
func (r *run) forgetVanished(requests map[string]*checkpoint.Request) {
	var wanted []*table
	for _, req := range requests {
		if t := r.tables[req.Table]; t != nil && len(req.Keys) == 0 && req.Refused == "" {
			wanted = append(wanted, t)
		}
	}
	if r.afresh() {
		wanted = slices.Collect(maps.Values(r.tables))
	}
	for _, t := range wanted {
		for _, id := range r.plan.SinkIDs(t.def) {
			if !t.parked {
				r.plan.Forget(id)
			}
		}
	}
}

// claim makes this pipeline the one owner of the tables' targets.
func (r *run) claim(tables ...*table) error {
	var ids []change.TableID
	seen := map[change.TableID]bool{}
	for _, t := range tables {
		for _, target := range r.plan.Targets(t.def.ID) {
			if id := target.Table.ID; !seen[id] {
				ids, seen[id] = append(ids, id), true
			}
		}
	}
	return checkpoint.Claim(r.ctx, r.sink, r.cfg.Sink, r.cfg.Pipeline.Name, ids, r.cfg.Adopt)
}
