package paimon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"cdc/connectors/lake"
	"cdc/connectors/sqlsink"
	"cdc/pipeline/change"
	"cdc/pipeline/connect"
)

func (o *owner) Alter(ctx context.Context, steps []connect.Step) error {
	for i, s := range steps {
		o.chores.started[qualified(s.Table.ID)].stop()
		delete(o.hashes, qualified(s.Table.ID))
		if err := o.step(ctx, s, steps[i+1:]); err != nil {
			return err
		}
		if s.Erase && s.Kind != connect.DropTable {
			if err := o.erase(ctx, s); err != nil {
				return err
			}
		}
	}
	return nil
}

// erase rewrites a table whose files have a dropped column, and then forgets its past.
func (o *owner) erase(ctx context.Context, s connect.Step) error {
	t, err := o.sink.load(ctx, s.Table.ID)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(t.head.files, func(e *entry) bool {
		old := t.schemas[e.File.SchemaID]
		return old != nil && slices.ContainsFunc(old.Fields, func(f field) bool { return t.byID(f.ID) < 0 })
	}) {
		if err := o.overwrite(ctx, t, connect.Step{Table: s.Table}, keepAll); err != nil {
			return err
		}
		if t, err = o.sink.load(ctx, t.id); err != nil {
			return err
		}
	}
	return o.forget(ctx, t)
}

func (o *owner) step(ctx context.Context, s connect.Step, later []connect.Step) error {
	p, err := o.sink.place(s.Table.ID)
	if err != nil {
		return err
	}
	if s.Kind == connect.DropTable {
		return o.drop(ctx, p, "")
	}
	t, err := o.sink.load(ctx, s.Table.ID)
	if fenced := o.Check(ctx); fenced != nil {
		return fenced
	}
	switch missing := errors.Is(err, errNoTable); {
	case missing && s.Kind == connect.CreateTable:
		return o.create(ctx, p, s.Table)
	case missing && s.Kind == connect.SetAside:
		return nil
	case missing:
		return sqlsink.Vanished(s.Table.ID)
	case err != nil || !t.needs(s, later):
		return err
	}
	switch s.Kind {
	case connect.SetAside:
		return o.setAside(ctx, t, s)
	case connect.Clear:
		return o.overwrite(ctx, t, s, func(_ []change.Value, scoped bool) (bool, error) { return !scoped, nil })
	case connect.FillColumn:
		return o.fill(ctx, t, s)
	default:
		return o.evolve(ctx, t, s)
	}
}

// needs reports whether a step has still to run. A column that is missing was renamed or dropped by a later one.
func (t *table) needs(s connect.Step, later []connect.Step) bool {
	has := func(name string) bool { return t.index(name) >= 0 }
	switch s.Kind {
	case connect.CreateTable:
		return false
	case connect.AddColumn:
		return !has(s.Column)
	case connect.RenameColumn:
		return !has(s.Column) && has(s.From)
	case connect.DropColumn:
		return has(s.Column) && !slices.ContainsFunc(later, func(l connect.Step) bool {
			return l.Kind == connect.RenameColumn && l.Table.ID == s.Table.ID && l.Column == s.Column && !has(l.From)
		})
	case connect.AlterColumn, connect.FillColumn:
		return has(s.Column) && (s.From == "" || has(s.From))
	case connect.Comment:
		return t.Comment != s.Table.Comment
	default:
		return true
	}
}

// drop removes a folder of the table's, or all.
func (o *owner) drop(ctx context.Context, p place, folder string) error {
	root := p.at(folder)
	found, err := p.List(ctx, root)
	if err != nil {
		return err
	}
	numbers := map[string][]int64{}
	for _, kind := range []string{"schema", "snapshot"} {
		if len(found) > 0 && (folder == "" || folder == kind) {
			if numbers[kind], err = p.numbers(ctx, kind); err != nil {
				return err
			}
		}
	}
	if len(found) == 0 {
		err = o.Check(ctx)
	} else {
		err = o.decide(ctx, nil, staged{Table: p.id, Drop: numbers})
	}
	for _, f := range found {
		if err == nil {
			err = p.Remove(ctx, lake.Join(root, f.Name))
		}
	}
	if err != nil {
		return err
	}
	return p.Prune(ctx, root)
}

// found returns a table that does not exist yet, in a folder cleared of the snapshots of any half-made one.
// Its numbers follow those of any table that was dropped there.
func (o *owner) found(ctx context.Context, p place, d definition) (*table, error) {
	t, err := table{place: p, head: new(version)}.under(d)
	if err != nil {
		return nil, err
	}
	if err := o.drop(ctx, p, "snapshot"); err != nil {
		return nil, err
	}
	schema, schemaErr := o.sink.lastDropped(ctx, p, "schema")
	snapshot, snapshotErr := o.sink.lastDropped(ctx, p, "snapshot")
	if err := cmp.Or(schemaErr, snapshotErr, o.Check(ctx)); err != nil {
		return nil, err
	}
	if d.ID = schema + 1; snapshot > 0 {
		t.head.ID = snapshot + 2 // a late compaction takes the next number, and confirm must find a gap after that
	}
	t.schemas = nil
	return t.under(d)
}

// create needs no decision of the ledger: a successor repeats the step, and takes the same numbers.
func (o *owner) create(ctx context.Context, p place, shape *change.Table) error {
	partition := connect.PartitionKeys(o.sink.options, shape)
	for _, name := range partition {
		if len(shape.Key) > 0 && shape.Index(name) >= 0 && !slices.Contains(shape.KeyNames(), name) {
			problem := p.unusable(fmt.Errorf("%s names column %q, which is not in its key, so a row could not be found when that changes", optionPartition, name))
			problem.Fix = "name the column in the partition-keys of a transform, which adds it to the key"
			return problem
		}
	}
	t, err := o.found(ctx, p, newDefinition(shape, partition, o.sink.tableOptions()))
	if err != nil {
		return err
	}
	if t.head.ID > 0 { // only a snapshot can say where their numbers start
		d, err := t.stage(ctx, commitAppend, nil)
		if err == nil {
			_, err = t.extend(ctx, d, committer{user: o.user})
		}
		if err != nil {
			return err
		}
	}
	return o.sink.publishSchema(ctx, p, t.definition)
}

// edited returns the schema that follows a step on a column or the comment.
func (t *table) edited(s connect.Step) (definition, error) {
	d, at := t.next(), t.index(cmp.Or(s.From, s.Column))
	if s.Kind == connect.DropColumn && slices.Contains(slices.Concat(t.primary, t.partition, t.bucketKey), at) ||
		s.Kind == connect.RenameColumn && slices.Contains(t.partition, at) {
		return d, t.unusable(fmt.Errorf("it is keyed or partitioned by column %q, which rules out %s", t.Fields[at].Name, s.Kind))
	}
	switch s.Kind {
	case connect.Comment:
		d.Comment = s.Table.Comment
	case connect.AddColumn:
		d.Fields = append(d.Fields, newField(s.Table.Columns[s.Table.Index(s.Column)], &d.HighestFieldID))
	case connect.DropColumn:
		d.Fields = slices.Delete(d.Fields, at, at+1)
	case connect.RenameColumn:
		d.Fields[at].Name = s.Column
		d.PrimaryKeys = d.names(t.primary)
		if d.Options["bucket-key"] != "" {
			d.Options["bucket-key"] = strings.Join(d.names(t.bucketKey), ",")
		}
	case connect.AlterColumn:
		to := typeFor(s.Table.Columns[s.Table.Index(s.Column)].Type, &d.HighestFieldID)
		if to.String() == d.Fields[at].Type.String() {
			return t.definition, nil
		}
		if t.columns[at].Required {
			to.Name += notNull
		}
		d.Fields[at].Type = to
	}
	return d, nil
}

func (o *owner) evolve(ctx context.Context, t *table, s connect.Step) error {
	d, err := t.edited(s)
	if err != nil {
		return err
	}
	next, err := t.under(d)
	if err != nil {
		return err
	}
	var staged *delta
	if at := next.index(s.Column); s.Kind == connect.AlterColumn {
		if slices.Contains(t.partition, at) && !castsOnRead(t.columns[at].Type, next.columns[at].Type, true) {
			return t.unusable(fmt.Errorf("it is partitioned by column %q, whose type cannot change", s.Column))
		}
		if next.outgrown(at, s.Table.Columns[s.Table.Index(s.Column)].Type) {
			if staged, err = o.restage(ctx, next, next, s, keepAll); err != nil {
				return err
			}
		}
	}
	// A crash between the two leaves files of the old schema, and the step then runs again.
	if d.ID != t.ID {
		if err := o.addSchema(ctx, t.place, d); err != nil {
			return err
		}
	}
	return o.addSnapshot(ctx, next, staged)
}

// outgrown reports whether a file holds a column in a form that is no good now that its values have this type.
func (t *table) outgrown(column int, values change.Type) bool {
	f, key := t.columns[column], slices.Contains(t.primary, column) || slices.Contains(t.bucketKey, column)
	return slices.ContainsFunc(t.head.files, func(e *entry) bool {
		old := t.schemas[e.File.SchemaID]
		if old == nil || old.byID(f.ID) < 0 {
			return false
		}
		respelled := f.Type.Kind == change.String && values.Kind == change.Decimal
		return respelled || !castsOnRead(old.columns[old.byID(f.ID)].Type, f.Type, key)
	})
}

// castsOnRead reports whether Paimon's readers take old files for a new type. A key must also keep its hash.
func castsOnRead(from, to change.Type, key bool) bool {
	switch a, b := from.Kind, to.Kind; {
	case from.Equal(to):
		return true
	case a == b && (a == change.String || a == change.Bytes):
		return !to.Fixed // they would pad it
	default:
		return !key && (a.Integer() && b.Integer() || a == change.Float && b == change.Double || a == change.Decimal && b == a && from.Scale == to.Scale)
	}
}
