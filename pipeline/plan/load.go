package plan

import (
	"fmt"
	"slices"
	"time"

	"cdc/pipeline/change"
)

// Load reconciles the stored layout with the file and with the source's tables at
// the position where the log resumes. It is called once, before any Apply. existing
// is the sink's description of SinkIDs(sources...). A table that is left out keeps
// its rows, and may come back through Apply.
func (p *Plan) Load(sources []*change.Table, existing map[change.TableID]*change.Table, now time.Time) (Outcome, error) {
	r := p.revise(existing, now)
	if err := r.unmatched(sources); err != nil {
		return Outcome{}, err
	}
	routed := map[change.TableID][]*mapping{}
	for _, t := range sources {
		m, err := r.admit(t)
		if err != nil {
			return Outcome{}, err
		}
		if m == nil {
			continue
		}
		for _, id := range m.sinks {
			routed[id] = append(routed[id], m)
		}
	}
	for _, id := range sortedIDs(p.sinks) {
		if routed[id] == nil {
			r.cutOver(p.sinks[id], routed)
		}
	}
	for _, id := range sortedIDs(p.sinks) {
		r.release(id, routed[id])
	}
	for _, id := range sortedIDs(routed) {
		if err := r.inspect(id, routed[id]); err != nil {
			return Outcome{}, err
		}
		if err := r.place(id, routed[id]); err != nil {
			return Outcome{}, err
		}
	}
	if err := r.checkPartitioned(sources); err != nil {
		return Outcome{}, err
	}
	return r.commit(), nil
}

// cutOver moves the record of a table that nothing is routed to any more, if the
// table turns out to have been renamed to where its sources go now.
func (r *revision) cutOver(s *SinkTable, routed map[change.TableID][]*mapping) {
	i := slices.IndexFunc(s.Feeds, func(f *Feed) bool { return f.Away == "" && r.newSources[f.Source] != nil })
	if i < 0 || r.kind.History {
		return
	}
	from := s.Table.ID
	for _, to := range r.newSources[s.Feeds[i].Source].sinks {
		if r.record(to).Live() || !r.resembles(r.existing[to], s.Table) ||
			!slices.ContainsFunc(routed[to], func(m *mapping) bool { return s.Feed(m.source.ID) != nil }) {
			continue
		}
		oldName, _ := r.sinkName(from)
		newName, _ := r.sinkName(to)
		// While a table like ours has the old name, only these show that ours is not that one.
		if r.resembles(r.existing[from], s.Table) && to != s.MovedFrom && oldName != newName {
			continue
		}
		moved := s.clone()
		moved.Table = s.Table.Clone()
		moved.Table.ID, moved.MovedFrom = to, from
		if replaced := r.record(to); replaced != nil {
			moved.SetAside = append(moved.SetAside, replaced.SetAside...)
		}
		r.newSinks[from], r.newSinks[to] = nil, moved
		r.out.Moved = append(r.out.Moved, to)
		r.note(to, "it is the table that was "+from.String(), "the pipeline goes on there, with no copy")
		return
	}
}

// resembles reports whether a table found at the sink has the columns and key of a stored one.
func (r *revision) resembles(found, stored *change.Table) bool {
	return found != nil && len(found.Columns) == len(stored.Columns) && r.keyedAs(found, stored) &&
		!slices.ContainsFunc(stored.Columns, func(c change.Column) bool { return r.column(found, c.Name) < 0 })
}

// release marks the feeds of a stored table that are not among those routed to it.
func (r *revision) release(id change.TableID, routed []*mapping) {
	s := r.record(id)
	if s == nil {
		return
	}
	stays := make(map[change.TableID]bool, len(routed))
	for _, m := range routed {
		stays[m.source.ID] = true
	}
	s = s.clone()
	for i, f := range s.Feeds {
		if f.Away != "" || stays[f.Source] {
			continue
		}
		left := *f
		left.Away, s.Feeds[i] = NotSelected, &left
		r.note(f.Source, "it no longer goes to "+id.String(), "its rows stay there")
	}
	r.newSinks[id] = s
}

// keyedAs reports whether a table that the sink has can be written by the key of stored.
func (r *revision) keyedAs(found, stored *change.Table) bool {
	return r.kind.Unindexed && len(found.Key) == 0 || r.sameNames(found.KeyNames(), stored.KeyNames())
}

// inspect compares a stored table that is about to be written with what the sink has.
func (r *revision) inspect(id change.TableID, routed []*mapping) error {
	s, found := r.record(id), r.existing[id]
	if s == nil || s.Dropped || r.kind.History {
		return nil
	}
	repair := r.forgotten[id] || !s.Live()
	backfill := fmt.Sprintf("`cdc backfill FILE %s`", routed[0].source.ID)
	switch {
	case found == nil && repair:
		r.newSinks[id] = s.dropped()
		return nil
	case found == nil:
		return problem("sink-table-missing", "restore it; or, if it was renamed, route the pipeline to its new name; or have "+backfill+" create and fill it again",
			"the sink table %s no longer exists", id)
	case !r.keyedAs(found, s.Table):
		return problem("sink-table-changed", "restore its key, or drop it and have "+backfill+" create and fill it again",
			"the sink table %s has the key %s, but was written with %s", id, listed(found.KeyNames()), listed(s.Table.KeyNames()))
	}
	for _, c := range s.Table.Columns {
		if r.column(found, c.Name) >= 0 {
			continue
		}
		if s.writes(c.Name) && !repair {
			return problem("sink-table-changed", "restore the column, or have "+backfill+" add and fill it again",
				"the sink table %s no longer has column %q", id, c.Name)
		}
		s = s.without(c.Name)
		r.newSinks[id] = s
	}
	return nil
}

// dropped returns what is left of a record once its table is gone.
func (s *SinkTable) dropped() *SinkTable {
	if len(s.SetAside) == 0 {
		return nil
	}
	return &SinkTable{Table: s.Table, SetAside: s.SetAside, Dropped: true}
}

// without returns the record less a column that someone else has dropped.
func (s *SinkTable) without(column string) *SinkTable {
	s = s.clone()
	s.Table = withoutColumn(s.Table, column)
	for i, f := range s.Feeds {
		rest := *f
		rest.Columns = slices.DeleteFunc(slices.Clone(f.Columns), func(c Fed) bool { return c.Name == column })
		s.Feeds[i] = &rest
	}
	return s
}

func withoutColumn(t *change.Table, name string) *change.Table {
	at := t.Index(name)
	t = t.Clone()
	t.Columns = slices.Delete(t.Columns, at, at+1)
	for i, k := range t.Key {
		if k > at {
			t.Key[i]--
		}
	}
	return t
}
