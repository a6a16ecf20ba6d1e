package iceberg

import (
	"cmp"
	"context"
	"os"
	"slices"

	"github.com/apache/iceberg-go"

	"cdc/connectors/lake"
	"cdc/pipeline/change"
)

// inherit writes an inlet's files again, row for row, with the values that replaced rows had in its spared columns.
func (r *resolver) inherit(ctx context.Context, in *inlet) error {
	if len(in.heirs.loose)+len(in.heirs.runs) == 0 {
		return nil
	}
	e := &estate{resolver: r, fields: naturalFields(in.spared), heirs: in.heirs.sorted()}
	defer e.values.close()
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
	values shelf
	rows   map[place]section
}

func (e *estate) appendTo(ctx context.Context, dst *change.Buffer, heir place) (err error) {
	if len(e.batch) == 0 {
		if err := e.fetch(ctx); err != nil {
			return err
		}
	}
	var data []byte
	if len(e.batch) > 0 && place(e.batch[0].key.hi) == heir {
		if data, err = e.values.get(e.rows[e.batch[0].at]); err != nil {
			return err
		}
		e.batch = e.batch[1:]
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
			e.values.reset()
		}
		e.batch = append(e.batch, next)
		wanted.add(e.view.data[next.at.file()], next.at.row())
	}
	for f, rows := range wanted {
		whole := &file{path: f.path, rows: f.rows, content: iceberg.EntryContentData} // the rows are deleted by now
		err := readFiles(ctx, e.base.store, []*file{whole}, e.fields, nil, func(_ *file, first uint32, read *change.Rows) error {
			for at, row := range whole.live(first, read) {
				if rows.Contains(at) {
					e.rows[placeOf(f, at)] = e.values.put(row)
				}
			}
			return e.values.spillIfFull()
		})
		if err != nil {
			return err
		}
	}
	return e.heirs.err()
}

// shelf keeps rows of any size: the last few in memory, and the others on disk.
type shelf struct {
	disk       *os.File
	spilled    int64
	held, read []byte
}

func (s *shelf) put(row change.Row) section {
	start := len(s.held)
	s.held = appendExact(s.held, row)
	return section{s.spilled + int64(start), int64(len(s.held) - start)}
}

func (s *shelf) spillIfFull() (err error) {
	if len(s.held) < maxWaiting {
		return nil
	}
	if s.disk == nil {
		if s.disk, err = scratchFile(); err != nil {
			return err
		}
	}
	_, err = s.disk.WriteAt(s.held, s.spilled)
	s.spilled, s.held = s.spilled+int64(len(s.held)), s.held[:0]
	return err
}

// get returns a row's values, which last until the next call.
func (s *shelf) get(at section) (_ []byte, err error) {
	if at.start >= s.spilled {
		return s.held[at.start-s.spilled:][:at.size], nil
	}
	s.read, err = at.read(s.disk, s.read)
	return s.read, err
}

func (s *shelf) reset() { s.spilled, s.held = 0, s.held[:0] }

func (s *shelf) close() {
	if s.disk != nil {
		s.disk.Close()
	}
}
