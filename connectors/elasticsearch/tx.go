package elasticsearch

import (
	"context"
	"encoding/json"
	"slices"

	"golang.org/x/sync/errgroup"

	"cdc/pipeline/change"
	"cdc/pipeline/connect"
)

// tx writes rows with a key at once. Those without have to count exactly once: see keyless.go.
type tx struct {
	owner  *owner
	open   []series
	doomed doomed
}

func (x *tx) Try(ctx context.Context, w connect.Write) error { return x.Write(ctx, []connect.Write{w}) }

func (x *tx) Write(ctx context.Context, writes []connect.Write) error {
	for len(writes) > 0 {
		// Writes to different tables share requests.
		n, seen := 0, map[change.TableID]bool{}
		for ; n < len(writes) && !seen[writes[n].Table.ID]; n++ {
			seen[writes[n].Table.ID] = true
		}
		if err := x.writeTables(ctx, writes[:n]); err != nil {
			return err
		}
		writes = writes[n:]
	}
	return nil
}

func (x *tx) writeTables(ctx context.Context, writes []connect.Write) error {
	encoders := make([]*encoder, len(writes))
	var group errgroup.Group
	group.SetLimit(int(x.owner.sink.options.Int(keyInFlight)))
	for i, w := range writes {
		group.Go(func() error {
			ix, err := x.owner.entered(ctx, w.Table.ID)
			if err == nil {
				encoders[i], err = newEncoder(ix, w.Table)
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	err := x.owner.write(ctx, func(out *bulk) (err error) {
		for i := 0; i < len(writes) && err == nil; i++ {
			if encoders[i].key != nil {
				err = encoders[i].write(ctx, out, &writes[i])
			}
		}
		return err
	})
	for i := 0; i < len(writes) && err == nil; i++ {
		if encoders[i].key == nil {
			err = x.writeKeyless(ctx, encoders[i], &writes[i])
		}
	}
	return err
}

func (x *tx) Commit(ctx context.Context, records []connect.Record) (err error) {
	var work []byte
	if len(x.doomed) > 0 {
		if work, err = json.Marshal(x.doomed); err != nil {
			return err
		}
	}
	if x.open != nil {
		records = append(slices.Clip(records), connect.Record{Key: openKey})
	}
	if err = x.owner.Commit(ctx, records, work); err == nil {
		x.owner.unsure = false
	}
	return err
}

// Rollback leaves what has to be taken back to the next Begin, of this owner or another.
func (x *tx) Rollback() {}

// encoder turns a table's rows into documents, in buffers that it reuses.
type encoder struct {
	*index
	columns    *change.Table
	key        []int
	labels     [][]byte
	id, source []byte
}

func newEncoder(ix *index, t *change.Table) (*encoder, error) {
	e := &encoder{index: ix, columns: t, key: ix.keyIn(t)}
	if len(e.key) != len(t.Key) {
		return nil, &connect.Problem{
			Rule: "sink-table-changed", Message: "index " + ix.name + " has been replaced by one with another key",
			Fix: "delete it, and have `cdc backfill` create and fill it again",
		}
	}
	for _, c := range t.Columns {
		e.labels = append(e.labels, appendLabel(nil, fieldName(c.Name)))
	}
	return e, nil
}

func (e *encoder) encodeID(row change.Row) (err error) {
	e.id, err = appendID(e.id[:0], e.columns, e.key, row)
	return err
}

// encode leaves out the columns that the row does not have.
func (e *encoder) encode(row change.Row) (err error) {
	e.source = append(e.source[:0], '{')
	for i, label := range e.labels {
		v, c := row.At(i), &e.columns.Columns[i]
		if v.Absent() {
			continue
		}
		if len(e.source) > 1 {
			e.source = append(e.source, ',')
		}
		if e.source, err = appendValue(append(e.source, label...), &c.Type, v); err != nil {
			return reject(c.Name, err)
		}
	}
	e.source = append(e.source, '}')
	return nil
}

func (e *encoder) write(ctx context.Context, out *bulk, w *connect.Write) error {
	for _, row := range w.Deletes {
		if e.encodeID(row) != nil {
			continue // no document has such a key
		}
		if err := out.add(e.name, e.id, nil); err != nil {
			return err
		}
	}
	for _, rows := range [][]change.Row{w.Inserts, w.Upserts} {
		if len(e.table.Columns) > len(e.labels) {
			if err := e.merge(ctx, out, rows, true); err != nil {
				return err
			}
			continue
		}
		for _, row := range rows {
			if err := e.put(out, row, nil); err != nil {
				return err
			}
		}
	}
	return e.merge(ctx, out, w.Updates, false)
}

// put indexes a row, with the fields of old that it lacks.
func (e *encoder) put(out *bulk, row change.Row, old document) error {
	err := e.encodeID(row)
	if err == nil {
		err = e.encode(row)
	}
	if err == nil && old != nil {
		if err = json.Unmarshal(e.source, &old); err == nil {
			e.source, err = json.Marshal(old)
		}
	}
	if err != nil {
		return err
	}
	return out.add(e.door, e.id, e.source)
}

// merge lays rows over their documents. The server's own update takes no external version.
func (e *encoder) merge(ctx context.Context, out *bulk, rows []change.Row, add bool) error {
	ids := make([]string, len(rows))
	for i, row := range rows {
		if err := e.encodeID(row); err != nil {
			return err
		}
		ids[i] = string(e.id)
	}
	return out.getEach(ctx, e.name, ids, func(i int, h *hit) error {
		if h.Source == nil && !add {
			return nil
		}
		return e.put(out, rows[i], h.Source)
	})
}
