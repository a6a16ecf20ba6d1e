package elasticsearch

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"
	"slices"

	"golang.org/x/sync/errgroup"

	"cdc/pipeline/change"
	"cdc/pipeline/connect"
	"cdc/pipeline/expr"
)

// createdAtOnce lets the cluster publish its state once for several new indices.
const createdAtOnce = 16

func (o *owner) Alter(ctx context.Context, steps []connect.Step) error {
	if err := o.takeBack(ctx); err != nil {
		return err
	}
	for len(steps) > 0 {
		n := 1
		for n < min(len(steps), createdAtOnce) && steps[n-1].Kind == connect.CreateTable && steps[n].Kind == connect.CreateTable {
			n++
		}
		if err := o.Check(ctx); err != nil {
			return err
		}
		var together errgroup.Group
		for _, step := range steps[:n] {
			together.Go(func() error { return o.alter(ctx, step) })
		}
		if err := together.Wait(); err != nil {
			return err
		}
		steps = steps[n:]
	}
	return nil
}

func (o *owner) alter(ctx context.Context, step connect.Step) error {
	switch step.Kind {
	case connect.CreateTable:
		return o.create(ctx, step.Table)
	case connect.DropTable:
		return o.drop(ctx, step.Table.ID)
	case connect.SetAside:
		return o.setAside(ctx, step)
	}
	ix, err := o.entered(ctx, step.Table.ID)
	if err != nil {
		return err
	}
	has := func(column string) bool { return ix.table.Index(column) >= 0 }
	switch step.Kind {
	case connect.AddColumn:
		if !has(step.Column) {
			ix.table.Columns = append(ix.table.Columns, columnOf(step))
			return o.putMapping(ctx, ix)
		}
	case connect.DropColumn:
		// If a later step has renamed another column to this name, the one it came from is missing.
		if has(step.Column) && !slices.ContainsFunc(step.Table.Columns, func(c change.Column) bool { return !has(c.Name) }) {
			return o.dropColumn(ctx, ix, step.Column)
		}
	case connect.RenameColumn:
		if has(step.From) && !has(step.Column) {
			return o.renameColumn(ctx, ix, step.From, step.Column)
		}
	case connect.AlterColumn:
		if has(step.Column) {
			return o.alterColumn(ctx, ix, columnOf(step))
		}
	case connect.FillColumn:
		if has(step.Column) && (step.From == "" || has(step.From)) {
			return o.fillColumn(ctx, ix, step)
		}
	case connect.Clear:
		return o.write(ctx, func(out *bulk) error {
			return o.sink.scan(ctx, ix, search{scope: step.Scope}, func(h *hit) error { return out.add(ix.name, []byte(h.ID), nil) })
		})
	case connect.Comment:
		member(ix.mapping, "_meta")["comment"] = step.Table.Comment
		return o.putMapping(ctx, ix)
	}
	return nil
}

func columnOf(step connect.Step) change.Column {
	return step.Table.Columns[step.Table.Index(step.Column)]
}

// create makes the index bare, so that templates apply, and then maps the fields that they leave open.
func (o *owner) create(ctx context.Context, t *change.Table) error {
	ix, err := o.sink.lookUp(ctx, t.ID)
	if ix == nil && err == nil {
		name, _ := indexName(t.ID) // lookUp has checked it
		if err = o.sink.createIndex(ctx, name, object{}); err == nil {
			ix, err = o.sink.lookUp(ctx, t.ID)
		}
	}
	switch {
	case err != nil:
		return err
	case ix == nil:
		return fmt.Errorf("the index of %s was deleted as soon as it was created", t.ID)
	case ix.table != nil:
		return nil
	}
	if err := o.sink.checkUsable(ctx, ix); err != nil {
		return err
	}
	o.doors.Delete(ix.actual) // any was to an earlier index of this name
	if err := o.enter(ctx, ix); err != nil {
		return err
	}
	ix.table = t
	return o.putMapping(ctx, ix)
}

func (o *owner) putMapping(ctx context.Context, ix *index) error {
	if err := ix.layOut(); err != nil {
		return err
	}
	return o.shutOut(ctx, o.sink.call(ctx, http.MethodPut, pathOf(ix.door)+"/_mapping", ix.mapping, nil))
}

func (o *owner) dropColumn(ctx context.Context, ix *index, name string) error {
	t, at, field := ix.table, ix.table.Index(name), fieldName(name)
	t.Columns = slices.Delete(t.Columns, at, at+1)
	for i, k := range t.Key {
		if k > at {
			t.Key[i]--
		}
	}
	delete(ix.fields(), field)
	return o.rebuild(ctx, ix, ix.name, nil, func(h *hit) error {
		delete(h.Source, field)
		return nil
	})
}

func (o *owner) renameColumn(ctx context.Context, ix *index, from, to string) error {
	ix.table.Columns[ix.table.Index(from)].Name = to
	from, to = fieldName(from), fieldName(to)
	move(ix.fields(), from, to)
	return o.rebuild(ctx, ix, ix.name, nil, func(h *hit) error {
		move(h.Source, from, to)
		return nil
	})
}

func move[V any](m map[string]V, from, to string) {
	if v, ok := m[from]; ok {
		delete(m, from)
		m[to] = v
	}
}

// spelledAlike reports whether a value has one spelling, and one mapping, under both types.
func spelledAlike(a, b change.Type) bool {
	switch {
	case !reflect.DeepEqual(mappingOf(&a), mappingOf(&b)):
		return false
	case a.Kind.Nested() || b.Kind.Nested():
		return a.Kind == b.Kind && slices.EqualFunc(a.Fields, b.Fields, func(f, g change.Field) bool { return spelledAlike(f.Type, g.Type) })
	}
	return a.Kind == b.Kind && a.Scale == b.Scale || a.Kind.Integer() || b.Kind == change.String || a.Kind == change.TimestampLTZ && b.Kind == change.TimestampTZ
}

func (o *owner) alterColumn(ctx context.Context, ix *index, c change.Column) error {
	t, at := ix.table, ix.table.Index(c.Name)
	was := t.Columns[at]
	if t.Columns[at] = c; spelledAlike(was.Type, c.Type) {
		return o.putMapping(ctx, ix)
	}
	if !reflect.DeepEqual(mappingOf(&was.Type), mappingOf(&c.Type)) {
		delete(ix.fields(), fieldName(c.Name))
	}
	convert, err := converter(was, c)
	if err != nil {
		return err
	}
	return o.rebuild(ctx, ix, ix.name, nil, func(h *hit) error {
		err := convert(h.Source)
		if err == nil && slices.Contains(t.Key, at) {
			h.ID, err = ix.idOf(h.Source)
		}
		return err
	})
}

// converter returns a function that sets one column of a document to the value of another.
func converter(from, to change.Column) (func(document) error, error) {
	c, err := expr.NewConverter(from.Type, to.Type, nil)
	return func(d document) error {
		v, err := c.Convert(d.value(&from))
		if err != nil {
			return err
		}
		return d.set(&to, v)
	}, err
}

func (d document) set(c *change.Column, v change.Value) (err error) {
	if d[fieldName(c.Name)], err = appendValue(nil, &c.Type, v); err != nil {
		return reject(c.Name, err)
	}
	return nil
}

func (o *owner) fillColumn(ctx context.Context, ix *index, step connect.Step) (err error) {
	c := columnOf(step)
	fill := func(d document) error { return d.set(&c, step.Value) }
	if step.From != "" {
		if fill, err = converter(ix.table.Columns[ix.table.Index(step.From)], c); err != nil {
			return err
		}
	}
	return o.copyDocuments(ctx, ix, ix.door, step.Scope, func(h *hit) error { return fill(h.Source) })
}

// statements shows the requests of a step.
func statements(step connect.Step) []string {
	name, _ := indexName(step.Table.ID) // a step's table has a name
	mapping := func(columns ...change.Column) string {
		fields := object{}
		for _, c := range columns {
			fields[fieldName(c.Name)] = mappingOf(&c.Type)
		}
		text, _ := json.Marshal(object{"dynamic": false, "properties": fields}) // of strings and numbers
		return "PUT /" + name + "/_mapping " + string(text)
	}
	rebuilt := "# copy the documents of " + name + " to a new index, which takes over its name, "
	switch field := fieldName(step.Column); step.Kind {
	case connect.CreateTable:
		return []string{"PUT /" + name, mapping(step.Table.Columns...)}
	case connect.DropTable:
		return []string{"DELETE /" + name}
	case connect.AddColumn:
		return []string{mapping(columnOf(step))}
	case connect.DropColumn:
		return []string{rebuilt + "without the field " + field}
	case connect.RenameColumn:
		return []string{rebuilt + "with the field " + fieldName(step.From) + " as " + field}
	case connect.AlterColumn:
		if c := columnOf(step); !spelledAlike(step.Was, c.Type) {
			return []string{rebuilt + "with the field " + field + " as " + expr.TypeName(c.Type)}
		}
	case connect.FillColumn:
		return []string{"# index the documents of " + name + " again, with the field " + field + " set"}
	case connect.SetAside:
		aside, _ := indexName(step.Copy)
		return []string{"# copy the documents of " + name + " to " + aside}
	case connect.Clear:
		return []string{"# delete the documents of " + name}
	}
	return nil
}
