package paimon

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"

	"cdc/connectors/lake"
	"cdc/pipeline/change"
	"cdc/pipeline/connect"
)

// An edit may change a row, which is in the step's scope or not, and says whether to keep it.
type edit func(row []change.Value, scoped bool) (keep bool, err error)

func keepAll([]change.Value, bool) (bool, error) { return true, nil }

func inScope(shape *change.Table, row change.Row, scope []connect.Equal) bool {
	return !slices.ContainsFunc(scope, func(e connect.Equal) bool {
		at := shape.Index(e.Column.Name)
		if at < 0 {
			return true
		}
		a, b := change.Normal(e.Column.Type.Kind, row.At(at)), change.Normal(e.Column.Type.Kind, e.Value)
		return a.Tag != b.Tag || a.N != b.N || a.Nanos != b.Nanos || a.Offset != b.Offset || !bytes.Equal(a.B, b.B)
	})
}

// restage stages the edited rows of one table as all that another, or the same, holds. It returns nil if there is nothing to commit.
func (o *owner) restage(ctx context.Context, from, to *table, s connect.Step, edit edit) (*delta, error) {
	w, err := newWriter(to, new(pool), to.newIndex())
	if err != nil {
		return nil, err
	}
	w.dropped = to.head.files
	if s.Kind != connect.Clear || len(s.Scope) > 0 {
		err = w.copyFrom(ctx, from, s, edit)
	}
	var d *delta
	if err == nil {
		d, err = w.prepare(ctx)
	}
	if err = cmp.Or(err, o.Check(ctx)); err == nil {
		return d, nil
	}
	w.discard(ctx, w.added)
	if rejected, ok := errors.AsType[*connect.Rejected](err); ok {
		return nil, from.unusable(errors.New(rejected.Error()))
	}
	return nil, err
}

func (w *writer) copyFrom(ctx context.Context, from *table, s connect.Step, edit edit) error {
	write := connect.Write{Table: lake.Typed(from.describe(from.id), s)}
	values := make([]change.Value, len(write.Table.Columns))
	var edited change.Buffer
	return from.read(ctx, write.Table, nil, func(rows *change.Rows) error {
		edited.Reset()
		write.Inserts = write.Inserts[:0]
		for n := range rows.Len() {
			for i := range values {
				values[i] = rows.At(n).At(i)
			}
			keep, err := edit(values, inScope(write.Table, rows.At(n), s.Scope))
			if err != nil {
				return err
			}
			if keep {
				for _, v := range values {
					edited.Append(v)
				}
				write.Inserts = append(write.Inserts, edited.Row(edited.Cells()-len(values), len(values)))
			}
		}
		if err := w.write(ctx, write); err != nil || !w.pool.full() {
			return err
		}
		defer w.pool.reset()
		return w.flush(ctx)
	})
}

func (o *owner) overwrite(ctx context.Context, t *table, s connect.Step, edit edit) error {
	d, err := o.restage(ctx, t, t, s, edit)
	if err != nil {
		return err
	}
	return o.addSnapshot(ctx, t, d)
}

func (o *owner) fill(ctx context.Context, t *table, s connect.Step) (err error) {
	shape, to, from := lake.Typed(t.describe(t.id), s), t.index(s.Column), t.index(s.From)
	var convert lake.Convert
	if from >= 0 {
		if convert, err = lake.Converter(shape.Columns[from].Type, shape.Columns[to].Type); err != nil {
			return t.unusable(err)
		}
	}
	return o.overwrite(ctx, t, s, func(row []change.Value, scoped bool) (keep bool, err error) {
		if scoped && from < 0 {
			row[to] = s.Value
		} else if scoped {
			row[to], err = convert.Apply(row[from])
		}
		return true, err
	})
}

// setAside writes the copy's schema last, since that makes it a table.
func (o *owner) setAside(ctx context.Context, t *table, s connect.Step) error {
	p, err := o.sink.place(s.Copy)
	if err != nil {
		return err
	}
	if _, err := o.sink.load(ctx, s.Copy); !errors.Is(err, errNoTable) {
		return err
	}
	aside, err := o.found(ctx, p, t.next())
	if err != nil {
		return err
	}
	staged, err := o.restage(ctx, t, aside, s, func(_ []change.Value, scoped bool) (bool, error) { return scoped, nil })
	if staged == nil {
		return err
	}
	if _, err := aside.extend(ctx, staged, committer{user: o.user}); err != nil {
		return err
	}
	return o.addSchema(ctx, p, aside.definition)
}
