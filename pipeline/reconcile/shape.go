package reconcile

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"cdc/pipeline/change"
	"cdc/pipeline/connect"
	"cdc/pipeline/expr"
	"cdc/pipeline/plan"
	"cdc/pipeline/spec"
)

// addPair pairs some sources with their rows in a sink table. Unless scoped, those are all its rows.
func (l *layout) addPair(result *Table, s *plan.SinkTable, targets []*plan.Target, scoped bool) {
	id := s.Table.ID
	p := &pair{run: l.run, result: result, shape: &change.Table{ID: id}, targets: targets}
	found := l.found[id]
	for _, t := range targets {
		result.Sources = append(result.Sources, t.Source.ID.String())
		for i, c := range t.Table.Columns {
			switch {
			case p.shape.Index(c.Name) >= 0, !scoped && c.Name == plan.SourceColumn:
			case found != nil && findColumn(found, c.Name) < 0:
				p.damage = "the sink table lacks a column"
				result.Faults = appendNew(result.Faults, fmt.Sprintf("the sink table has no column %q", c.Name))
			default:
				volatile := slices.Contains(t.Volatile, i)
				p.shape.Columns, p.ignored = append(p.shape.Columns, c), append(p.ignored, volatile)
				if volatile {
					result.skip(c.Name, "it cannot be computed again from the source row")
				}
			}
		}
	}
	p.shape.Key = sharedKey(targets[0].Table, p.shape)
	for _, t := range targets {
		in := &input{reader: l.source, query: connect.Query{Table: t.Source}, target: t}
		for _, c := range p.shape.Columns {
			in.columns = append(in.columns, t.Table.Index(c.Name))
		}
		p.inputs[atSource] = append(p.inputs[atSource], in)
		l.explain(p, t)
	}
	if found == nil {
		p.damage = "the sink table is missing"
	} else {
		in := l.sinkInput(p.shape, found)
		if scoped {
			in.query.Scope = targets[0].Scope
		}
		p.inputs[atSink] = []*input{in}
		l.keepDeleted(p, in, targets[0])
	}
	l.pairs = append(l.pairs, p)
}

// explain notes why a target's rows may not be the source's.
func (l *layout) explain(p *pair, t *plan.Target) {
	source := t.Source.ID
	if t.KeepsRows {
		p.keeps = true
		p.result.note("%s was truncated or started over, and the pipeline is set to keep its old rows", source)
	}
	if t.VolatileFilter {
		p.keeps = true
		p.result.note("the filter of %s depends on the time or the event, so rows that it would not pass now count as kept", source)
	}
	if copying(l.state, source) {
		p.result.note("%s is still being copied", source)
	}
}

// keepDeleted tells the rows that a soft delete has left from those that should not be there.
func (l *layout) keepDeleted(p *pair, in *input, t *plan.Target) {
	if !t.SoftDelete {
		return
	}
	mark := p.shape.Index(eventTypeColumn(l.Pipeline, t.Source.ID))
	if mark < 0 {
		p.keeps = true
		p.result.note("no column marks soft deletes, so every row that the source lacks counts as kept")
		return
	}
	in.sort = func(row change.Row) fate {
		if string(row.At(mark).B) == "-D" {
			return kept
		}
		return compared
	}
	p.result.note("rows with %s = '-D' are kept by soft delete", p.shape.Columns[mark].Name)
}

// eventTypeColumn returns the name under which a table's projection has __data_event_type__, or "".
func eventTypeColumn(p *spec.Pipeline, source change.TableID) string {
	i := slices.IndexFunc(p.Transforms, func(t spec.Transform) bool { return t.SourceTable.Match(source) })
	items, _ := expr.ParseProjection(p.Transforms[i].Projection) // the plan has accepted it, unless it is empty
	for _, item := range items {
		if !item.Star && item.Expr.Kind == expr.Column && item.Expr.Text == "__data_event_type__" {
			return item.Name
		}
	}
	return ""
}

// addStrays looks in a merged table for rows that are in no live source's scope.
func (l *layout) addStrays(result *Table, s *plan.SinkTable, t *plan.Target) {
	found := l.found[s.Table.ID]
	p := &pair{run: l.run, result: result, shape: &change.Table{ID: s.Table.ID}, targets: []*plan.Target{t}}
	for _, e := range t.Scope {
		p.shape.Columns = append(p.shape.Columns, e.Column)
	}
	for _, k := range t.Table.Key {
		if c := t.Table.Columns[k]; p.shape.Index(c.Name) < 0 {
			p.shape.Columns = append(p.shape.Columns, c)
		}
	}
	if slices.ContainsFunc(p.shape.Columns, func(c change.Column) bool { return findColumn(found, c.Name) < 0 }) {
		return // reported as a missing column
	}
	p.shape.Key, p.ignored = sharedKey(t.Table, p.shape), make([]bool, len(p.shape.Columns))

	fates, scopes := map[string]fate{}, map[string]bool{}
	for _, f := range s.Feeds {
		// A source that has gone keeps the scope that it had, while those of the others may change.
		if !slices.EqualFunc(f.Scope, t.Scope, selectsAlike) {
			p.keeps = true
			result.note("sources were told apart in another way when %s wrote its rows, so every row of no live source counts as kept", f.Source)
			continue
		}
		scopes[scopeName(f.Scope)] = true
		var scope []byte
		for _, e := range f.Scope {
			scope = change.AppendExact(scope, change.Normal(e.Column.Type.Kind, e.Value))
		}
		fates[string(scope)] = passedOver
		if f.Away != "" {
			fates[string(scope)] = kept
			result.note("the rows of %s are kept, though it is %s", f.Source, f.Away)
		}
	}
	// A table that the pipeline has yet to adopt is someone else's, and events cannot be deleted.
	if l.stored[s.Table.ID] != nil && !l.Sink.History && !p.keeps {
		p.scopes = scopes
	}
	in := l.sinkInput(p.shape, found)
	in.sort = func(row change.Row) fate {
		scope := make([]byte, 0, 256)
		for i, e := range t.Scope {
			scope = change.AppendExact(scope, change.Normal(e.Column.Type.Kind, row.At(i)))
		}
		return fates[string(scope)]
	}
	p.inputs[atSink] = []*input{in}
	l.pairs = append(l.pairs, p)
}

// selectsAlike reports whether two parts of scopes are on one column, and spell its values alike.
func selectsAlike(a, b connect.Equal) bool {
	x, y := a.Column.Type.Kind, b.Column.Type.Kind
	return a.Column.Name == b.Column.Name && (x == y || x.Integer() && y.Integer())
}

// sinkInput reads the columns of shape from a table of the sink, in the types that they were written with.
func (l *layout) sinkInput(shape, found *change.Table) *input {
	read := &change.Table{ID: found.ID}
	in := &input{reader: l.sink, query: connect.Query{Table: read}}
	for i, want := range shape.Columns {
		at := findColumn(found, want.Name)
		c := found.Columns[at]
		if stored := l.stored[found.ID]; stored != nil && stored.Index(want.Name) >= 0 {
			c.Type = stored.Columns[stored.Index(want.Name)].Type
		} else if l.declaredAlike(shape, i, found, at) {
			c.Type = want.Type
		}
		read.Columns, in.columns = append(read.Columns, c), append(in.columns, i)
	}
	if key := sharedKey(found, read); len(key) == len(found.Key) {
		read.Key = key
	}
	return in
}

// declaredAlike reports whether a column is just as the sink would create it, so that it can be read as ours.
func (l *layout) declaredAlike(shape *change.Table, i int, found *change.Table, at int) bool {
	want, has := shape.Columns[i].Type.Kind, found.Columns[at].Type.Kind
	if zone := l.Pipeline.Zone; want == change.TimestampLTZ && has != want && zone != nil && zone != time.UTC {
		return false // Flink writes an instant as the pipeline zone's wall clock
	}
	if l.Sink.Declare == nil {
		return false
	}
	ours, err := l.Sink.Declare(shape, i)
	theirs, theirErr := l.Sink.Declare(found, at)
	return err == nil && theirErr == nil && ours == theirs
}

// against replaces the pairs with one of the pipeline's table and another table of the sink.
func (l *layout) against(ctx context.Context) error {
	if len(l.tables) != 1 || len(l.pairs) == 0 {
		return problem("against-table", "pick one with --tables", "--against-table needs one sink table, and the pipeline has %d", len(l.tables))
	}
	ours := l.pairs[0].shape.ID
	id, err := spec.ParseTableID(l.Against)
	if err != nil {
		return problem("against-table", "", "--against-table %v", err)
	}
	ids := []change.TableID{id}
	if id.Schema == "" {
		ids = []change.TableID{{Namespace: ours.Namespace, Schema: ours.Schema, Name: id.Name}}
		if _, err := l.Sink.Name(id); err == nil {
			ids = append(ids, id)
		}
	}
	described, err := l.sink.Describe(ctx, ids)
	if err != nil {
		return fmt.Errorf("sink: %w", err)
	}
	at := slices.IndexFunc(ids, func(id change.TableID) bool { return described[id] != nil })
	found := l.found[ours]
	switch {
	case found == nil:
		return problem("against-table", "run the pipeline first", "the sink has no table %s", ours)
	case at < 0:
		return problem("against-table", "name a table of the same sink", "the sink has no table %s", ids[0])
	case l.sameTable(ids[at], ours):
		return problem("against-table", "name the other table", "%s is the pipeline's own table", ours)
	}
	return l.pairTables(found, described[ids[at]])
}

func (l *layout) sameTable(a, b change.TableID) bool {
	x, _ := l.Sink.Name(a) // both have been described, so both have names
	y, _ := l.Sink.Name(b)
	return x == y
}

func (l *layout) pairTables(ours, other *change.Table) error {
	was, written := l.tables[0], l.plan.Sink(ours.ID).Table
	result := &Table{Table: other.ID.String(), Sources: []string{ours.ID.String()}}
	p := &pair{run: l.run, result: result, shape: &change.Table{ID: other.ID}}
	for _, c := range ours.Columns {
		if findColumn(other, c.Name) < 0 {
			result.skip(c.Name, "only "+ours.ID.String()+" has it")
			continue
		}
		if i := written.Index(c.Name); i >= 0 {
			c.Type = written.Columns[i].Type
		}
		skipped := slices.IndexFunc(was.NotCompared, func(s Skipped) bool { return s.Column == c.Name })
		if skipped >= 0 {
			result.skip(c.Name, was.NotCompared[skipped].Reason)
		}
		p.shape.Columns, p.ignored = append(p.shape.Columns, c), append(p.ignored, skipped >= 0)
	}
	for _, c := range other.Columns {
		if findColumn(ours, c.Name) < 0 {
			result.skip(c.Name, "only "+other.ID.String()+" has it")
		}
	}
	if !slices.Contains(p.ignored, false) {
		return problem("against-table", "name a table with some of the same columns", "%s and %s share no column to compare", ours.ID, other.ID)
	}
	p.shape.Key = sharedKey(ours, p.shape)
	p.inputs = [2][]*input{{l.sinkInput(p.shape, ours)}, {l.sinkInput(p.shape, other)}}
	for _, fed := range l.pairs {
		p.targets = append(p.targets, fed.targets...)
	}
	// The mark of a soft delete is not compared, so a row that only one table has deleted must not cancel.
	if t := p.targets[0]; t.SoftDelete && p.shape.Index(eventTypeColumn(l.Pipeline, t.Source.ID)) >= 0 {
		l.keepDeleted(p, p.inputs[atSource][0], t)
		l.keepDeleted(p, p.inputs[atSink][0], t)
	}
	l.tables, l.pairs = []*Table{result}, []*pair{p}
	return nil
}

// findColumn finds a column by its name or, failing that, by another case of it.
func findColumn(t *change.Table, name string) int {
	if i := t.Index(name); i >= 0 {
		return i
	}
	return slices.IndexFunc(t.Columns, func(c change.Column) bool { return strings.EqualFold(c.Name, name) })
}

// sharedKey returns where the key of t is in shape, which need not have plan.SourceColumn. It is nil if another part is missing.
func sharedKey(t, shape *change.Table) []int {
	var key []int
	for _, name := range t.KeyNames() {
		if i := findColumn(shape, name); i >= 0 {
			key = append(key, i)
		} else if name != plan.SourceColumn {
			return nil
		}
	}
	return key
}
