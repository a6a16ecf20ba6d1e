package iceberg

import (
	"cmp"
	"context"
	"slices"

	"github.com/apache/iceberg-go"

	"cdc/connectors/lake"
	"cdc/pipeline/change"
	"cdc/pipeline/connect"
)

// inherit writes an inlet's files again, row for row, with the values that replaced rows had in its spared columns.
func (r *resolver) inherit(ctx context.Context, in *inlet) error {
	if len(in.heirs.loose)+len(in.heirs.runs) == 0 {
		return nil
	}
	e := &estate{resolver: r, fields: naturalFields(in.spared), heirs: in.heirs.sorted()}
	defer e.values.Close()
	fields := slices.Concat(in.fields, e.fields)
	for _, f := range in.files {
		old := &file{path: f.path, rows: f.rows}
		f.path = r.owner.newPath(r.base, dataFolder, "parquet")
		w, err := r.create(ctx, f, fields)
		if err != nil {
			return err
		}
		out := rowWriter{write: w.Write}
		err = readFiles(ctx, r.base.store, []*file{old}, in.fields, nil, func(_ *file, first uint32, rows *change.Rows) error {
			for at, row := range old.live(first, rows) {
				out.AppendRow(row)
				if err := e.appendTo(ctx, &out.Buffer, placeOf(f, at)); err != nil {
					return err
				}
				out.endRow()
			}
			return out.err
		})
		if err = cmp.Or(err, out.flush()); err != nil {
			w.Abort()
			return err
		}
		if err := cmp.Or(r.close(f, w, fields), r.base.store.Remove(ctx, old.path)); err != nil {
			return err
		}
	}
	return nil
}

// estate hands out the values of spared columns, to heirs in the order of their places. It fetches them in batches.
type estate struct {
	*resolver
	fields []lake.Field
	heirs  cursors
	batch  []entry
	values connect.Spool
	rows   map[place]section
	read   []byte
}

func (e *estate) appendTo(ctx context.Context, dst *change.Buffer, heir place) error {
	if len(e.batch) == 0 {
		if err := e.fetch(ctx); err != nil {
			return err
		}
	}
	var data []byte
	if len(e.batch) > 0 && place(e.batch[0].key.hi) == heir {
		at := e.rows[e.batch[0].at]
		e.read = slices.Grow(e.read[:0], int(at.size))[:at.size]
		if err := e.values.Get(e.read, at.start); err != nil {
			return err
		}
		data, e.batch = e.read, e.batch[1:]
	}
	for range e.fields {
		var v change.Value
		if len(data) > 0 {
			v, data = change.ReadExact(data)
		}
		dst.Append(v)
	}
	return nil
}

func (e *estate) fetch(ctx context.Context) error {
	var wanted doomed
	for len(e.batch) < looseEntries {
		next, ok := e.heirs.pop()
		if !ok {
			break
		}
		if wanted == nil {
			wanted, e.rows = doomed{}, map[place]section{}
			e.values.Truncate(0)
		}
		e.batch = append(e.batch, next)
		wanted.add(e.view.data[next.at.file()], next.at.row())
	}
	for f, rows := range wanted {
		whole := &file{path: f.path, rows: f.rows, content: iceberg.EntryContentData} // the rows are deleted by now
		err := readFiles(ctx, e.base.store, []*file{whole}, e.fields, nil, func(_ *file, first uint32, read *change.Rows) error {
			for at, row := range whole.live(first, read) {
				if rows.Contains(at) {
					start := e.values.Size()
					e.values.Tail = appendExact(e.values.Tail, row)
					e.rows[placeOf(f, at)] = section{start, e.values.Size() - start}
				}
			}
			return e.values.Spill(maxWaiting)
		})
		if err != nil {
			return err
		}
	}
	return e.heirs.err()
}
