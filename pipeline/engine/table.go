package engine

import (
	"slices"

	"cdc/pipeline/change"
	"cdc/pipeline/checkpoint"
	"cdc/pipeline/plan"
)

// table is what the merge knows of one source table.
type table struct {
	def    *change.Table
	flows  []*flow
	stats  *tableStats
	parked bool
	// stretch is the last run of batches that changed it.
	stretch int64

	copy      *tableCopy
	jobs      []*job  // keys to read again, in order
	queued    int     // bytes of them
	reads     []*read // begun and not yet released; each has a window open
	chunkRows int
	misses    int // reads in a row that found another schema
	// ahead counts released reads whose head the log has not reached, and until is the latest such head.
	ahead    int
	until    change.Position
	requests []string
	listed   bool // in run.busy
	// inLine says that it is in run.line, and waits that it has work and yet is not in run.busy.
	inLine, waits bool
}

// flow is the path from a source table to one sink table.
type flow struct {
	*plan.Target
	table *table
	id    uint32
	// loads counts its chunks being written beside the log; commit is the last one that has log rows of it.
	loads  int
	commit int64
	// logged says that the filter of written keys has some of its own.
	logged bool
	// unit and write locate its entry in the unit being filled.
	unit  *unit
	write int
}

// head is a position that the log must reach before a table's sink rows are no longer ahead of it.
type head struct {
	table *table
	at    change.Position
}

// settled reports whether the sink's rows are exactly the log's, with nothing left to read.
func (t *table) settled() bool { return t.copy == nil && len(t.jobs) == 0 && t.ahead == 0 }

func (r *run) addTable(def *change.Table) *table {
	t := &table{stats: r.monitor.table(def.ID)}
	r.tables[def.ID] = t
	r.define(t, def)
	return t
}

func (r *run) define(t *table, def *change.Table) {
	delete(r.byDef, t.def)
	t.def, t.misses, r.byDef[def] = def, 0, t
}

func (r *run) storeSchema(t *table) {
	r.put(checkpoint.TableKey(checkpoint.SchemaPrefix, t.def.ID), t.def)
}

func (r *run) forgetTable(id change.TableID) {
	if t := r.tables[id]; t != nil {
		r.dropWork(t)
		delete(r.tables, id)
		delete(r.byDef, t.def)
		delete(r.dirty, t)
	}
	r.monitor.dropTable(id)
	r.records[checkpoint.TableKey(checkpoint.SchemaPrefix, id)] = nil
	r.records[checkpoint.TableKey(checkpoint.ProgressPrefix, id)] = nil
}

// touch says that a table's work has changed: it is stored with the next commit, and scheduled.
func (r *run) touch(t *table) {
	if r.tables[t.def.ID] != t {
		return
	}
	r.dirty[t] = true
	r.list(t)
	t.stats.setState(t)
}

// dropWork abandons a table's reads, queued keys and copy.
func (r *run) dropWork(t *table) {
	if t.waits {
		r.list(t)
	}
	r.cancelReads(t)
	for _, j := range t.jobs {
		r.retire(j)
	}
	if t.copy != nil {
		t.copy.stop()
		t.dropSpool()
	}
	t.jobs, t.queued, t.copy = nil, 0, nil
}

// expect notes that rows read before the log's head was at have been written.
func (r *run) expect(t *table, at change.Position) {
	if t.ahead == 0 || r.source.Reached(at, t.until) {
		t.until = at
	}
	t.ahead++
	r.heads = append(r.heads, head{t, at})
	r.touch(t)
}

// passHeads settles the reads that the log has caught up with.
func (r *run) passHeads() {
	for len(r.heads) > 0 && r.reached(r.heads[0].at) {
		t := r.heads[0].table
		r.heads = r.heads[1:]
		if t.ahead--; t.ahead == 0 {
			t.until = ""
			r.touch(t)
		}
	}
}

func (r *run) reached(at change.Position) bool { return r.source.Reached(r.position, at) }

// progress returns a table's record, or nil if it needs none.
func (t *table) progress() *checkpoint.Progress {
	unstored := t.hidesKey() && slices.ContainsFunc(t.jobs, (*job).holdsKeys)
	if t.copy == nil && t.ahead == 0 && !t.parked && len(t.requests) == 0 && !unstored {
		return nil
	}
	p := &checkpoint.Progress{Table: t.def.ID, Until: t.until, Parked: t.parked, Requests: t.requests}
	switch {
	case unstored:
		p.Copy = &checkpoint.Copy{Over: true}
	case t.copy != nil && t.hidesKey():
		p.Copy = &checkpoint.Copy{Over: t.copy.Over || t.copy.Again}
	case t.copy != nil:
		p.Copy = &t.copy.Copy
	}
	return p
}

// hidesKey reports whether the table's keys must stay out of the sink, and so out of
// the checkpoint. A restart then copies it from the start if any work was left.
func (t *table) hidesKey() bool { return len(t.flows) > 0 && t.flows[0].HidesKey() }

// remapFlows gives each table the plan's current targets. The unit must be empty.
func (r *run) remapFlows() {
	for id, t := range r.tables {
		old := t.flows
		t.flows = nil
		for _, target := range r.plan.Targets(id) {
			i := slices.IndexFunc(old, func(f *flow) bool { return f.Table.ID == target.Table.ID })
			if i < 0 {
				r.flows++
				i, old = len(old), append(old, &flow{table: t, id: r.flows})
			}
			old[i].Target = target
			t.flows = append(t.flows, old[i])
		}
		t.stats.setSinks(t.flows)
	}
	r.remap = false
}
