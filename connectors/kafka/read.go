package kafka

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"cdc/pipeline/change"
	"cdc/pipeline/connect"
)

const selectRows = `SELECT key, copies, envelope, row FROM rows WHERE tab = ?1 AND key >= ?2 AND key <= ?3 AND copies > 0 ORDER BY key`

var errEnough = errors.New("enough rows")

func (s *sink) Read(ctx context.Context, q connect.Query, dst *change.Rows, step func() error) error {
	return s.folds.read(ctx, q, s.settled.Load(), dst, step)
}

func (s *sink) Empty(ctx context.Context, id change.TableID) (bool, error) {
	empty := true
	err := s.folds.each(ctx, connect.Query{Table: &change.Table{ID: id}}, false, func(change.Row) error {
		empty = false
		return errEnough
	}, nil)
	if errors.Is(err, errEnough) {
		err = nil
	}
	return empty, err
}

func (s *sink) Split(ctx context.Context, q connect.Query, n int) (change.Row, error) {
	return s.folds.split(ctx, q, n)
}

func (f *store) split(ctx context.Context, q connect.Query, n int) (change.Row, error) {
	var bound change.Row
	q.Table = q.Table.KeyTable()
	err := f.each(ctx, q, false, func(key change.Row) error {
		if n--; n == 0 {
			bound = change.NewRow(key.Values()...)
		} else if n < 0 {
			return errEnough
		}
		return nil
	}, nil)
	if errors.Is(err, errEnough) {
		return bound, nil
	}
	return change.Row{}, err
}

func (f *store) read(ctx context.Context, q connect.Query, exact bool, dst *change.Rows, step func() error) error {
	dst.Width = len(q.Table.Columns)
	return f.each(ctx, q, exact, func(row change.Row) error {
		dst.AppendRow(row)
		return nil
	}, step)
}

// selection is a query over a folded table.
type selection struct {
	connect.Query
	table   *folded
	decoder *rowDecoder // of the query's columns, then those of its scope
	// spans are inclusive ranges of keys. The first shrinks as it is read.
	spans [][2][]byte
	// wanted holds the listed values of the Match columns, if those are not the key.
	wanted map[string]bool
}

func newSelection(q connect.Query, t *folded) *selection {
	columns := slices.Clone(q.Table.Columns)
	for _, e := range q.Scope {
		columns = append(columns, e.Column)
	}
	s := &selection{Query: q, table: t, decoder: newRowDecoder(columns, q.Table.Key)}
	if s.Match == nil {
		s.Match = q.Table.Key
	}
	whole := [2][]byte{{0}, {0xff}}
	isKey := slices.EqualFunc(s.Match, t.identity.Key, func(m, k int) bool { return columns[m].Name == t.identity.Columns[k].Name })
	switch {
	case q.Keys != nil && isKey:
		for _, row := range q.Keys {
			key := t.appendKey(nil, row)
			s.spans = append(s.spans, [2][]byte{key, key})
		}
		slices.SortFunc(s.spans, func(a, b [2][]byte) int { return bytes.Compare(a[0], b[0]) })
		s.spans = slices.CompactFunc(s.spans, func(a, b [2][]byte) bool { return bytes.Equal(a[0], b[0]) })
		return s
	case q.Keys != nil:
		s.wanted = map[string]bool{}
		for _, row := range q.Keys {
			s.wanted[string(s.spell(row.At))] = true
		}
	default:
		if q.Range.After.Len() > 0 {
			whole[0] = append(t.appendKey(nil, q.Range.After), 0)
		}
		if q.Range.UpTo.Len() > 0 {
			whole[1] = t.appendKey(nil, q.Range.UpTo)
		}
	}
	s.spans = [][2][]byte{whole}
	return s
}

// spell gives bytes that are equal when the values of the Match columns are.
func (s *selection) spell(value func(int) change.Value) (spelled []byte) {
	for i, m := range s.Match {
		spelled = change.AppendExact(spelled, change.Normal(s.Table.Columns[m].Type.Kind, value(i)))
	}
	return spelled
}

func (s *selection) selects(row change.Row) bool {
	for i, e := range s.Scope {
		if !bytes.Equal(change.AppendExact(nil, row.At(len(s.Table.Columns)+i)), change.AppendExact(nil, e.Value)) {
			return false
		}
	}
	return s.wanted == nil || s.wanted[string(s.spell(func(i int) change.Value { return row.At(s.Match[i]) }))]
}

// each yields the selected rows in key order. Between pages it calls step, if not
// nil, and lets other reads in, so a later page may be newer than an earlier one.
func (f *store) each(ctx context.Context, q connect.Query, exact bool, yield func(change.Row) error, step func() error) error {
	f.mu.Lock()
	t, err := f.current(ctx, q.Table.ID, exact)
	f.mu.Unlock()
	if err != nil || t.identity == nil {
		return err
	}
	for s := newSelection(q, t); ; {
		if err := errors.Join(f.page(s, yield), ctx.Err()); err != nil || len(s.spans) == 0 {
			return err
		}
		if step != nil {
			if err := step(); err != nil {
				return err
			}
		}
	}
}

func (f *store) page(s *selection, yield func(change.Row) error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	var object []byte
	rows := f.db.Prep(selectRows)
	defer rows.Reset() //nolint:errcheck // Step has reported it
	for size := 0; len(s.spans) > 0; s.spans = s.spans[1:] {
		_ = rows.Reset()
		rows.BindInt64(1, s.table.number)
		rows.BindBytes(2, s.spans[0][0])
		rows.BindBytes(3, s.spans[0][1])
		for {
			more, err := rows.Step()
			if err != nil {
				return err
			}
			if !more {
				break
			}
			if size >= connect.ReadStep {
				s.spans[0][0] = make([]byte, rows.ColumnLen(0))
				rows.ColumnBytes(0, s.spans[0][0])
				return nil
			}
			object = slices.Grow(object[:0], rows.ColumnLen(3))[:rows.ColumnLen(3)]
			size += rows.ColumnBytes(3, object)
			f.buffer.Reset()
			row, fit := s.decoder.decode(&f.buffer, object, f.styleOf(rows.ColumnBool(2)))
			if !fit && f.strict {
				return connect.ErrSchemaMoved
			}
			if !s.selects(row) {
				continue
			}
			for range rows.ColumnInt(1) {
				if err := yield(f.buffer.Row(0, len(s.Table.Columns))); err != nil {
					return err
				}
			}
		}
	}
	return nil
}
