package iceberg

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"

	"cdc/connectors/lake"
	"cdc/pipeline/change"
	"cdc/pipeline/connect"
	"cdc/pipeline/expr"
)

func (o *owner) Alter(ctx context.Context, steps []connect.Step) error {
	for i, step := range steps {
		t := o.table(step.Table.ID)
		t.forget()
		var err error
		if step.Kind == connect.CreateTable {
			err = o.create(ctx, t, step.Table)
		} else {
			err = o.announced(ctx, t.id, func() error { return o.step(ctx, t, step, steps[i+1:]) })
		}
		if t.forget(); err != nil {
			return err
		}
	}
	return nil
}

func (o *owner) step(ctx context.Context, t *managed, step connect.Step, later []connect.Step) error {
	if step.Kind == connect.DropTable {
		return o.drop(ctx, t, step.Erase)
	}
	switch err := o.reload(ctx, t); {
	case step.Kind == connect.SetAside && errors.Is(err, connect.ErrSchemaMoved):
		return nil // a table that is gone has no rows to keep
	case err != nil || t.version.overtaken(step, later):
		return err
	}
	return o.retry(ctx, t, func() error { return o.alter(ctx, t, step) })
}

// overtaken reports whether a later step of the same call has run, and renamed or dropped what this one is about.
func (v *version) overtaken(step connect.Step, later []connect.Step) bool {
	lacks := func(name string) bool { return name != "" && fieldNamed(v.schema().Fields(), name) < 0 }
	return slices.ContainsFunc(later, func(l connect.Step) bool {
		if l.Table.ID != v.id {
			return false
		}
		if step.Kind == connect.DropColumn {
			return l.Kind == connect.RenameColumn && l.Column == step.Column && lacks(l.From)
		}
		return l.Kind == connect.DropColumn && l.Column == step.From && lacks(step.From)
	})
}

func (o *owner) create(ctx context.Context, t *managed, def *change.Table) (err error) {
	t.version, err = o.load(ctx, def.ID)
	if err = cmp.Or(o.fence(ctx), err); t.version != nil || err != nil {
		return err
	}
	lastID := len(def.Columns)
	fields := make([]iceberg.NestedField, len(def.Columns))
	for i, c := range def.Columns {
		fields[i] = iceberg.NestedField{ID: i + 1, Name: c.Name, Type: typeOf(c.Type, &lastID), Required: slices.Contains(def.Key, i), Doc: c.Comment}
	}
	var key []int
	for _, k := range def.Key {
		key = append(key, k+1)
	}
	schema := iceberg.NewSchemaWithIdentifiers(0, key, fields...)
	spec, err := specFor(def, schema, connect.PartitionKeys(o.options, def))
	if err != nil {
		return err
	}
	props := iceberg.Properties{
		table.ParquetCompressionKey: "zstd", table.MetadataDeleteAfterCommitEnabledKey: "true", table.MetadataPreviousVersionsMaxKey: "20",
		propertyKeepCount: "100", propertyKeepAge: fmt.Sprint(time.Hour.Milliseconds()),
	}
	if def.Comment != "" {
		props["comment"] = def.Comment
	}
	own := map[string]string{}
	for key, value := range def.Options {
		own[tablePrefix+key] = value
	}
	options, err := o.options.With(own)
	if err != nil {
		return &connect.Problem{Rule: "iceberg-option", Message: fmt.Sprintf("the table-options of %s: %v", def.ID, err), Fix: "correct the transform's table-options"}
	}
	maps.Copy(props, options.Prefixed(tablePrefix))
	props[table.PropertyFormatVersion], props[propertyID] = "2", def.ID.String()
	id := identifier(def.ID)
	if err := ensureNamespace(ctx, o.catalog, id[:len(id)-1]); err != nil {
		return err
	}
	_, err = o.catalog.CreateTable(ctx, id, schema, catalog.WithPartitionSpec(spec), catalog.WithProperties(props))
	if failure := o.reload(ctx, t); failure != nil {
		return cmp.Or(err, failure)
	}
	return nil // whatever the reply said
}

// alter runs a step on a table that exists.
func (o *owner) alter(ctx context.Context, t *managed, step connect.Step) (err error) {
	if step.Erase {
		if err := t.version.erasable(); err != nil {
			return err
		}
	}
	v := t.version
	fields, lastID := v.schema().Fields(), v.meta.LastColumnID()
	at := fieldNamed(fields, step.Column)
	switch step.Kind {
	case connect.AddColumn:
		if c := step.Table.Columns[step.Table.Index(step.Column)]; at < 0 {
			lastID++
			field := iceberg.NestedField{ID: lastID, Name: c.Name, Doc: c.Comment}
			field.Type = typeOf(c.Type, &lastID)
			err = o.setFields(ctx, t, append(fields, field))
		}
	case connect.DropColumn:
		if at >= 0 {
			if err = v.unpartitionedBy(fields[at], "dropped"); err == nil {
				err = o.setFields(ctx, t, slices.Delete(fields, at, at+1))
			}
		}
	case connect.RenameColumn:
		if from := fieldNamed(fields, step.From); at < 0 && from < 0 {
			err = changed(t.id, "has no column %q", step.From)
		} else if at < 0 {
			fields[from].Name = step.Column
			err = o.setFields(ctx, t, fields)
		}
	case connect.AlterColumn:
		err = o.retype(ctx, t, step)
	case connect.FillColumn:
		err = o.fill(ctx, t, step)
	case connect.SetAside:
		err = o.setAside(ctx, t, step)
	case connect.Clear:
		err = o.clear(ctx, t, step.Scope)
	case connect.Comment:
		err = o.apply(ctx, t, table.NewSetPropertiesUpdate(iceberg.Properties{"comment": step.Table.Comment}))
	case connect.CreateTable, connect.DropTable:
	}
	if err != nil || !step.Erase {
		return err
	}
	return o.erase(ctx, t, step.Kind == connect.DropColumn)
}

// apply changes a table's metadata, unless another runner has taken over.
func (o *owner) apply(ctx context.Context, t *managed, updates ...table.Update) error {
	if err := o.fence(ctx); err != nil {
		return err
	}
	next, err := o.update(ctx, t.version, updates...)
	if err == nil {
		t.version = next
	}
	return err
}

// withFields returns the table's next schema and the updates that set it. Key columns are found by their places.
func (v *version) withFields(fields []iceberg.NestedField) (*iceberg.Schema, []table.Update) {
	old, id := v.schema().Fields(), 0
	var key []int
	for _, k := range v.schema().IdentifierFieldIDs {
		has := func(f iceberg.NestedField) bool { return f.ID == k }
		if slices.ContainsFunc(fields, has) {
			key = append(key, k)
		} else if len(old) == len(fields) {
			key = append(key, fields[slices.IndexFunc(old, has)].ID)
		}
	}
	for _, s := range v.meta.Schemas() {
		id = max(id, s.ID+1)
	}
	schema := iceberg.NewSchemaWithIdentifiers(id, key, fields...)
	return schema, []table.Update{table.NewAddSchemaUpdate(schema), table.NewSetCurrentSchemaUpdate(-1)}
}

func (o *owner) setFields(ctx context.Context, t *managed, fields []iceberg.NestedField) error {
	_, updates := t.version.withFields(fields)
	return o.apply(ctx, t, updates...)
}

// unpartitionedBy refuses to let go of a field that any partition spec needs: readers could no longer open the table.
func (v *version) unpartitionedBy(f iceberg.NestedField, fate string) error {
	for _, spec := range v.meta.PartitionSpecs() {
		if len(spec.FieldsBySourceID(f.ID)) > 0 {
			return &connect.Problem{
				Rule: "partition-keys", Message: fmt.Sprintf("column %q of %s cannot be %s, because the table is partitioned by it", f.Name, v.id, fate),
				Fix: "change the partitioning in the pipeline file and route the table to a new name",
			}
		}
	}
	return nil
}

// retype promotes a column where Iceberg allows that, and otherwise rewrites the table with a new field in its place.
func (o *owner) retype(ctx context.Context, t *managed, step connect.Step) error {
	v := t.version
	fields, lastID := v.schema().Fields(), v.meta.LastColumnID()+1
	at, wide := fieldNamed(fields, step.Column), step.Table.Columns[step.Table.Index(step.Column)].Type
	if at < 0 {
		return changed(t.id, "has no column %q", step.Column)
	}
	was := fields[at]
	if fields[at].Type = typeOf(wide, &lastID); holds(was.Type, wide) {
		return nil
	} else if promotes(was.Type, fields[at].Type) {
		return o.setFields(ctx, t, fields)
	}
	if err := v.unpartitionedBy(was, "changed to "+spell(fields[at].Type)); err != nil {
		return err
	}
	fields[at].ID = v.meta.LastColumnID() + 1
	from, to := describe(t.id, v.schema()), describe(t.id, v.schema())
	from.Columns[at].Type, to.Columns[at].Type = step.Was, wide
	converter, err := expr.NewConverter(step.Was, wide, nil)
	if err != nil {
		return err
	}
	st, e := o.newStage(t, v), new(edit)
	st.schema, e.before = v.withFields(fields)
	return o.overwrite(ctx, st, e, from, to, func(row change.Row, column int) (change.Value, error) {
		if column == at {
			return converter.Convert(row.At(at))
		}
		return row.At(column), nil
	})
}

// within returns the test of a scope on rows of t.
func within(t *change.Table, scope []connect.Equal) (func(change.Row) bool, error) {
	var key, want []byte
	match, values := &change.Table{Columns: t.Columns}, make([]change.Value, len(scope))
	for i, e := range scope {
		if t.Index(e.Column.Name) < 0 {
			return nil, changed(t.ID, "has no column %q", e.Column.Name)
		}
		match.Key, values[i] = append(match.Key, t.Index(e.Column.Name)), e.Value
	}
	want = match.KeyTable().AppendKey(nil, change.NewRow(values...))
	return func(row change.Row) bool {
		if len(scope) > 0 {
			key = match.AppendKey(key[:0], row)
		}
		return string(key) == string(want)
	}, nil
}

func (o *owner) fill(ctx context.Context, t *managed, step connect.Step) error {
	all := lake.Typed(describe(t.id, t.version.schema()), step)
	at, from := all.Index(step.Column), all.Index(step.From)
	if at < 0 || step.From != "" && from < 0 {
		return changed(t.id, "lacks column %q, or the one that fills it", step.Column)
	}
	selects, err := within(all, step.Scope)
	if err != nil {
		return err
	}
	value := func(change.Row) (change.Value, error) { return step.Value, nil }
	if step.From != "" {
		converter, err := expr.NewConverter(all.Columns[from].Type, all.Columns[at].Type, nil)
		if err != nil {
			return err
		}
		value = func(row change.Row) (change.Value, error) { return converter.Convert(row.At(from)) }
	}
	return o.overwrite(ctx, o.newStage(t, t.version), new(edit), all, all, func(row change.Row, column int) (change.Value, error) {
		if column == at && selects(row) {
			return value(row)
		}
		return row.At(column), nil
	})
}

// overwrite replaces every file of a table with edited rows, in one snapshot.
func (o *owner) overwrite(ctx context.Context, st *stage, e *edit, from, to *change.Table, edited func(change.Row, int) (change.Value, error)) error {
	t := st.table
	if err := t.look(ctx); err != nil {
		return err
	}
	e.operation, e.removed = table.OpOverwrite, slices.Concat(t.view.files(), t.view.deletes)
	return o.commitStage(ctx, st, e, st.rewrite(ctx, st.base, t.view.files(), from, to, edited))
}

// part finds the rows of a table that are in a scope, and those that are not.
func (t *managed) part(ctx context.Context, scope []connect.Equal) (inside, outside doomed, err error) {
	columns := &change.Table{ID: t.id}
	for _, e := range scope {
		columns.Columns = append(columns.Columns, e.Column)
	}
	fields, err := bind(t.version.schema(), columns)
	if err != nil {
		return nil, nil, err
	}
	selects, err := within(columns, scope)
	if err != nil {
		return nil, nil, err
	}
	inside, outside = doomed{}, doomed{}
	return inside, outside, readFiles(ctx, t.version.store, t.view.files(), fields, nil, func(f *file, first uint32, rows *change.Rows) error {
		for at, row := range f.live(first, rows) {
			if selects(row) {
				inside.add(f, at)
			} else {
				outside.add(f, at)
			}
		}
		return nil
	})
}

func (o *owner) clear(ctx context.Context, t *managed, scope []connect.Equal) error {
	if err := t.look(ctx); err != nil || t.view.rows() == 0 {
		return err
	}
	st, e := o.newStage(t, t.version), &edit{operation: table.OpDelete}
	if len(scope) == 0 {
		e.removed = slices.Concat(t.view.files(), t.view.deletes)
		return o.commitStage(ctx, st, e, nil)
	}
	inside, _, err := t.part(ctx, scope)
	if err != nil || len(inside) == 0 {
		return err
	}
	return o.commitStage(ctx, st, e, st.writeDeletes(ctx, inside))
}
