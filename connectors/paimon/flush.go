package paimon

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"

	"cdc/pipeline/change"
)

// flush writes the records as a sorted run in each of their buckets.
func (w *writer) flush(ctx context.Context) error {
	groups := make([][]record, len(w.filled))
	for _, r := range w.records {
		groups[r.bucketSlot] = append(groups[r.bucketSlot], r)
	}
	w.records = w.records[:0]
	for slot, records := range groups {
		if len(records) == 0 {
			continue
		}
		slices.SortFunc(records, func(a, b record) int {
			if a.prefix != b.prefix {
				return cmp.Compare(a.prefix, b.prefix)
			}
			return cmp.Or(bytes.Compare(w.keyOf(a), w.keyOf(b)), a.cell-b.cell)
		})
		if err := w.flushBucket(ctx, w.filled[slot], records); err != nil {
			return err
		}
	}
	return nil
}

func (w *writer) flushBucket(ctx context.Context, b bucket, records []record) (err error) {
	out := &output{table: w.table, bucket: b}
	if w.keyed() {
		records, err = w.carry(ctx, out, w.newest(records))
	} else {
		records, err = w.subtract(ctx, b, records)
	}
	for batch := range slices.Chunk(records, batchRows) {
		w.views = w.views[:0]
		for _, r := range batch {
			w.views = append(w.views, w.rowOf(r))
		}
		if err == nil {
			err = out.write(ctx, w.views)
		}
	}
	files, err := out.finish(ctx, err)
	w.added = append(w.added, files...)
	return err
}

// newest keeps the last record of each key. It stays an Update only if the row may be in a file.
func (w *writer) newest(records []record) []record {
	kept := records[:0]
	for _, r := range records {
		if n := len(kept) - 1; n >= 0 && kept[n].prefix == r.prefix && bytes.Equal(w.keyOf(kept[n]), w.keyOf(r)) {
			if r.op == change.Update && kept[n].op != change.Update {
				r.op = change.Insert
			}
			kept = kept[:n]
		}
		kept = append(kept, r)
	}
	return kept
}

// live returns a bucket's files as the transaction has left them so far.
func (w *writer) live(b bucket) []*entry {
	return slices.DeleteFunc(applied(slices.Concat(w.head.files, w.entries())), func(e *entry) bool { return e.bucket() != b })
}

func (w *writer) entries() []*entry { return slices.Concat(removals(w.dropped), w.added) }

// carry gives updated rows the values they had in the columns that the source leaves out,
// such as one that it has dropped. A record replaces the whole row, which would erase them.
// The values may be of any size, so rows are written as theirs are read. It returns the records that are still to write.
func (w *writer) carry(ctx context.Context, out *output, records []record) ([]record, error) {
	if len(w.carried) == 0 {
		return records, nil
	}
	files, err := w.updated(out.bucket, records)
	if err != nil {
		return nil, err
	}
	var key []byte
	var completed change.Buffer
	write := func() error {
		defer completed.Reset()
		rows := w.views
		w.views = w.views[:0]
		return out.write(ctx, rows)
	}
	w.views = w.views[:0]
	err = w.merge(ctx, files, w.carried, nil, func(rows *change.Rows) error {
		for n := range rows.Len() {
			old := rows.At(n)
			key = appendOrder(key[:0], w.layout[:len(w.key)], old)
			for ; len(records) > 0 && bytes.Compare(w.keyOf(records[0]), key) <= 0; records = records[1:] {
				row := w.rowOf(records[0])
				if records[0].op == change.Update && bytes.Equal(w.keyOf(records[0]), key) && !w.isDelete(old) {
					row = w.complete(&completed, row, old)
				}
				if w.views = append(w.views, row); len(w.views) < batchRows && completed.Size() < carriedAtOnce {
					continue
				}
				if err := write(); err != nil {
					return err
				}
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return records, write()
}

const carriedAtOnce = 4 << 20

// updated returns the files of a bucket that may hold rows which the records update.
func (w *writer) updated(b bucket, records []record) (files []*entry, err error) {
	updates := slices.DeleteFunc(slices.Clone(records), func(r record) bool { return r.op != change.Update })
	spans, err := w.spans(w.live(b))
	for _, s := range spans {
		i, _ := slices.BinarySearchFunc(updates, s.first, func(r record, key []byte) int { return bytes.Compare(w.keyOf(r), key) })
		if i < len(updates) && bytes.Compare(w.keyOf(updates[i]), s.last) <= 0 {
			files = append(files, s.entry)
		}
	}
	return files, err
}

func (w *writer) complete(dst *change.Buffer, row, old change.Row) change.Row {
	start := dst.Cells()
	for i := range row.Len() {
		if at := slices.Index(w.carried, i-w.lead); at >= 0 {
			dst.Append(old.At(w.lead + at))
		} else {
			dst.Append(row.At(i))
		}
	}
	return dst.Row(start, row.Len())
}

// doomed counts the rows to delete from a table without a key, by their values in some columns.
type doomed struct {
	*schema
	compared []int
	counts   map[string]int
	left     int
	// lo and hi bound them in each column that is bounded.
	lo, hi  []change.Value
	bounded []bool
	key     []byte
}

func (d *doomed) keyOf(row change.Row) []byte {
	d.key = d.key[:0]
	for _, i := range d.compared {
		v := row.At(i)
		if k := d.columns[i].Type.Kind; k != change.Float && k != change.Double || v.Float() != 0 {
			v = change.Normal(k, v) // a file does not keep which NaN it was given, but does keep -0
		}
		d.key = change.AppendExact(d.key, v)
	}
	return d.key
}

func (d *doomed) add(row change.Row) {
	d.counts[string(d.keyOf(row))]++
	d.left++
	for i, f := range d.columns {
		if d.bounded[i] = d.bounded[i] && row.Tag(i) != change.Null; d.bounded[i] {
			widen(f, &d.lo[i], &d.hi[i], row.At(i))
		}
	}
}

func (d *doomed) skip(bounds func(int) (lo, hi change.Value, ok bool)) bool {
	for i, f := range d.columns {
		if lo, hi, ok := bounds(i); ok && d.bounded[i] && (compare(f, hi, d.lo[i]) < 0 || compare(f, lo, d.hi[i]) > 0) {
			return true
		}
	}
	return false
}

// spare reports whether a row stays, and else counts it off.
func (d *doomed) spare(row change.Row) bool {
	if d.counts[string(d.keyOf(row))] == 0 {
		return true
	}
	d.counts[string(d.key)]--
	d.left--
	return false
}

var errFound = errors.New("found")

// subtract applies the deletes of a table without a key, and returns the inserts that remain.
// A delete takes back an earlier insert or else rewrites a file that holds its row.
func (w *writer) subtract(ctx context.Context, b bucket, records []record) ([]record, error) {
	isDelete := func(r record) bool { return r.op == change.Delete }
	if !slices.ContainsFunc(records, isDelete) {
		return records, nil
	}
	n := len(w.columns)
	d := &doomed{schema: w.schema, counts: map[string]int{}, lo: make([]change.Value, n), hi: make([]change.Value, n), bounded: make([]bool, n)}
	for i, f := range w.columns {
		if k := f.Type.Kind; !slices.Contains(w.carried, i) {
			d.compared, d.bounded[i] = append(d.compared, i), !k.Nested()
		}
	}
	for i, r := range slices.Backward(records) {
		if isDelete(r) {
			d.add(w.rowOf(r))
		} else if !d.spare(w.rowOf(r)) {
			records[i].op = change.Delete
		}
	}
	for _, e := range slices.Backward(w.live(b)) { // new rows are the likelier to change
		if d.left == 0 {
			break
		}
		if err := w.deleteFrom(ctx, e, d); err != nil {
			return nil, err
		}
	}
	return slices.DeleteFunc(records, isDelete), nil
}

func (w *writer) deleteFrom(ctx context.Context, e *entry, d *doomed) error {
	file := []*entry{e}
	err := w.concatenate(ctx, file, upTo(len(w.columns)), d.skip, func(rows *change.Rows) error {
		for i := range rows.Len() {
			if d.counts[string(d.keyOf(rows.At(i)))] > 0 {
				return errFound
			}
		}
		return nil
	})
	if !errors.Is(err, errFound) {
		return err
	}
	rest, err := w.rewrite(ctx, file, 0, d.spare)
	if err != nil {
		return err
	}
	if i := slices.Index(w.added, e); i >= 0 {
		w.discard(ctx, file)
		w.added = slices.Delete(w.added, i, i+1)
	} else {
		w.dropped = append(w.dropped, e)
	}
	w.added = append(w.added, rest...)
	return nil
}

// prepare flushes, and stages all that the writer has done. It returns nil if that is nothing.
func (w *writer) prepare(ctx context.Context) (*delta, error) {
	if err := w.flush(ctx); err != nil || len(w.added)+len(w.dropped) == 0 {
		return nil, err
	}
	kind := commitAppend
	if len(w.dropped) > 0 {
		kind = commitOverwrite
	}
	d, err := w.stage(ctx, kind, w.entries())
	if err == nil && w.hashes != nil {
		d.Index, err = w.hashes.save(ctx, w.table)
	}
	return d, err
}
