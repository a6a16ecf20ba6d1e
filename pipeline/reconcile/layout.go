package reconcile

import (
	"context"
	"fmt"
	"slices"

	"cdc/pipeline/change"
	"cdc/pipeline/checkpoint"
	"cdc/pipeline/connect"
	"cdc/pipeline/plan"
	"cdc/pipeline/spec"
)

// layout is what the file, the checkpoint and the two catalogs say about a pipeline's tables.
type layout struct {
	*run
	state  *checkpoint.State
	plan   *plan.Plan
	stored map[change.TableID]*change.Table
	found  map[change.TableID]*change.Table
}

// lay works out the pairs to compare.
func (r *run) lay(ctx context.Context) error {
	l := &layout{run: r, stored: map[change.TableID]*change.Table{}}
	sources, err := l.load(ctx)
	if err != nil {
		return err
	}
	pipeline := *r.Pipeline
	if !r.ours {
		pipeline.SchemaChanges.Exclude = nil // the plan is told of no table, so it must be free to draw them up
	}
	if l.plan, err = plan.New(&pipeline, r.Sink, l.state.Sinks); err != nil {
		return err
	}
	if err := l.checkSelection(sources); err != nil {
		return err
	}
	l.listLost(sources)
	l.plan.Captures(sources)
	sources, selected := l.choose(sources)
	if err := l.fit(ctx, sources); err != nil {
		return err
	}
	feeds := map[change.TableID][]*plan.Target{}
	for _, t := range sources {
		for _, target := range l.plan.Targets(t.ID) {
			feeds[target.Table.ID] = append(feeds[target.Table.ID], target)
		}
	}
	for _, s := range l.plan.Sinks() {
		if id := s.Table.ID; selected[id] && feeds[id] != nil {
			l.addTable(s, feeds[id])
		}
	}
	for _, id := range l.plan.SinkIDs(sources...) {
		if selected[id] && feeds[id] == nil && l.stored[id] == nil && l.plan.Sink(id) == nil {
			l.addFault(id, "the pipeline does not write the table, since the sink lacked it and create.table is excluded")
		}
	}
	if len(r.tables) == 0 {
		return problem("no-tables", "check the source's tables option, and --tables if it was given", "there is no table to compare")
	}
	if r.Against != "" {
		if err := l.against(ctx); err != nil {
			return err
		}
	}
	return r.prepare()
}

// load reads the checkpoint and the source's catalog, and lets a running pipeline catch up if they disagree.
func (l *layout) load(ctx context.Context) (sources []*change.Table, err error) {
	for waited := false; ; waited = true {
		if l.state, err = checkpoint.Load(ctx, l.sink, l.Pipeline.Name); err != nil {
			return nil, fmt.Errorf("sink: %w", err)
		}
		if typ := l.state.Source.Type; typ != "" && typ != l.Source.Type {
			l.state = new(checkpoint.State) // it is that of another pipeline with the same name
		}
		if sources, err = l.sourceTables(ctx); err != nil {
			return nil, fmt.Errorf("source: %w", err)
		}
		if waited {
			return sources, nil
		}
		if l.state.Handover != nil { // it no longer says what the sink holds
			l.state = new(checkpoint.State)
		}
		l.ours = l.state.Head.Position != "" || l.state.Source.Type != ""
		if l.clock, err = l.newClock(ctx); err != nil {
			return nil, err
		}
		if !l.ours || l.Against != "" || l.inStep(sources) {
			return sources, nil
		}
		var ids []change.TableID
		for _, t := range sources {
			if l.wanted(t.ID) {
				ids = append(ids, t.ID)
			}
		}
		if _, err := l.clock.await(ctx, &round{sources: ids}); err != nil {
			return nil, err
		}
	}
}

func (l *layout) sourceTables(ctx context.Context) ([]*change.Table, error) {
	if folder, ok := l.source.(connect.Folder); ok {
		return folder.Fold(ctx, l.state.Schemas)
	}
	return l.source.Tables(ctx)
}

// inStep reports whether the checkpoint has every table as the source has it now, and copied.
func (l *layout) inStep(sources []*change.Table) bool {
	known := map[change.TableID]*change.Table{}
	for _, t := range l.state.Schemas {
		known[t.ID] = t
	}
	return len(l.state.Intent) == 0 && len(known) <= len(sources) && !slices.ContainsFunc(sources, func(t *change.Table) bool {
		return known[t.ID] == nil || !known[t.ID].SameShape(t) || copying(l.state, t.ID)
	})
}

func copying(state *checkpoint.State, id change.TableID) bool {
	p := state.Progress[id]
	return p != nil && p.Copy != nil
}

// wanted reports whether Config.Tables names a table, in full or by the end of its id.
func (r *run) wanted(id change.TableID) bool { return r.Tables == nil || names(r.Tables, id) }

func names(s *spec.Selector, id change.TableID) bool {
	return s.Match(id) || s.Match(change.TableID{Schema: id.Schema, Name: id.Name}) || s.Match(change.TableID{Name: id.Name})
}

// checkSelection refuses an entry of Config.Tables that names nothing, or a typo would pass as equal.
func (l *layout) checkSelection(sources []*change.Table) error {
	ids := l.plan.SinkIDs(sources...)
	for _, t := range sources {
		ids = append(ids, t.ID)
	}
	for _, entry := range l.Tables.Split() {
		if !slices.ContainsFunc(ids, func(id change.TableID) bool { return names(entry, id) }) {
			return problem("no-tables", "name a source or sink table of the pipeline", "--tables: no table matches %q", entry)
		}
	}
	return nil
}

// listLost reports the sink tables that none of the source's tables feeds any more.
func (l *layout) listLost(sources []*change.Table) {
	present := map[change.TableID]bool{}
	for _, t := range sources {
		present[t.ID] = true
	}
	for _, s := range l.state.Sinks {
		id := s.Table.ID
		if s.Dropped || l.Against != "" || !l.wanted(id) || slices.ContainsFunc(s.Feeds, func(f *plan.Feed) bool { return present[f.Source] }) {
			continue
		}
		if i := slices.IndexFunc(s.Feeds, func(f *plan.Feed) bool { return f.Away == "" }); i >= 0 {
			l.addFault(id, fmt.Sprintf("%s is no longer among the source's tables, and the pipeline has yet to act on that", s.Feeds[i].Source))
		} else {
			l.notes = append(l.notes, fmt.Sprintf("%s is kept and not compared: no source table feeds it any more", id))
		}
	}
}

func (l *layout) addFault(id change.TableID, fault string) {
	l.tables = append(l.tables, &Table{Table: id.String(), Sources: []string{}, Faults: []string{fault}})
}

// choose returns the sink tables to compare, and the sources that shape them. It reports parked tables itself.
func (l *layout) choose(all []*change.Table) (sources []*change.Table, selected map[change.TableID]bool) {
	selected = map[change.TableID]bool{}
	all = slices.DeleteFunc(all, func(t *change.Table) bool {
		progress := l.state.Progress[t.ID]
		parked := progress != nil && progress.Parked
		if parked && l.wanted(t.ID) {
			l.tables = append(l.tables, &Table{
				Table: t.ID.String(), Sources: []string{t.ID.String()},
				Faults: []string{"the table is parked, so the sink does not follow it; cdc backfill brings it back"},
			})
		}
		return parked
	})
	routes := make([][]change.TableID, len(all))
	for i, t := range all {
		routes[i] = l.plan.SinkIDs(t)
		for _, id := range routes[i] {
			selected[id] = selected[id] || l.wanted(t.ID) || l.wanted(id)
		}
	}
	for i, t := range all {
		if slices.ContainsFunc(routes[i], func(id change.TableID) bool { return selected[id] }) {
			sources = append(sources, t)
		}
	}
	return sources, selected
}

// fit loads the plan as if the sink were as the checkpoint says, so that damage there becomes a finding and not a refusal.
func (l *layout) fit(ctx context.Context, sources []*change.Table) (err error) {
	ids := l.plan.SinkIDs(sources...)
	for _, s := range l.state.Sinks {
		if !s.Dropped {
			l.stored[s.Table.ID] = s.Table
		}
	}
	if _, err = l.plan.Load(sources, l.stored, l.started); err != nil {
		return err
	}
	if sink, ok := l.sink.(connect.Schemaless); ok && !l.ours {
		var tables []*change.Table
		for _, s := range l.plan.Sinks() {
			tables = append(tables, s.Table)
		}
		sink.Assume(tables)
	}
	if l.found, err = l.sink.Describe(ctx, ids); err != nil {
		return fmt.Errorf("sink: %w", err)
	}
	return nil
}

// addTable adds the pairs of one sink table.
func (l *layout) addTable(s *plan.SinkTable, targets []*plan.Target) {
	id := s.Table.ID
	result := &Table{Table: id.String()}
	l.tables = append(l.tables, result)
	found := l.found[id]
	if found == nil {
		result.Faults = append(result.Faults, "the sink has no such table")
	}
	scope := targets[0].Scope
	if found != nil && l.stored[id] == nil && len(scope) == 1 && scope[0].Column.Name == plan.SourceColumn && findColumn(found, plan.SourceColumn) < 0 {
		// Another engine merged the shards, and left nothing to tell them apart by.
		l.addPair(result, s, targets, false)
	} else {
		all := true
		for _, t := range targets {
			if l.wanted(t.Source.ID) || l.wanted(id) {
				l.addPair(result, s, []*plan.Target{t}, true)
			} else {
				all = false
			}
		}
		if all && found != nil && len(scope) > 0 && l.Where == "" {
			l.addStrays(result, s, targets[0])
		}
	}
	if found != nil {
		l.listUnfed(result, s, found, targets)
	}
	for _, aside := range s.SetAside {
		result.note("rows from before the table started over were set aside in %s", aside)
	}
}

// listUnfed lists the sink's columns that the pipeline does not write.
func (l *layout) listUnfed(result *Table, s *plan.SinkTable, found *change.Table, targets []*plan.Target) {
	for _, c := range found.Columns {
		if slices.ContainsFunc(targets, func(t *plan.Target) bool { return findColumn(t.Table, c.Name) >= 0 }) {
			continue
		}
		if slices.Contains(s.Kept, c.Name) {
			result.skip(c.Name, "kept: no source column feeds it any more")
		} else {
			result.skip(c.Name, "only the sink has it")
		}
	}
	for _, f := range s.Feeds {
		for _, c := range f.Columns {
			if c.State == plan.Skipped && f.Away == "" {
				result.skip(c.Name, "the pipeline was set to leave this new column out")
			}
		}
	}
}

func (t *Table) skip(column, reason string) {
	if !slices.ContainsFunc(t.NotCompared, func(s Skipped) bool { return s.Column == column }) {
		t.NotCompared = append(t.NotCompared, Skipped{column, reason})
	}
}

func (t *Table) note(format string, args ...any) {
	t.Notes = appendNew(t.Notes, fmt.Sprintf(format, args...))
}

func appendNew(list []string, item string) []string {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}
