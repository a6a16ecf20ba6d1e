package elasticsearch

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strconv"

	"cdc/pipeline/change"
	"cdc/pipeline/connect"
)

// A row without a key gets a new id each time it is written, so a replay would double it. The ids are
// therefore stored before the documents are sent, and struck out by the commit: the next owner deletes any
// that are still listed. Deletes wait for the commit, since they could not be taken back.

// openKey is the record of the series that are not committed.
const openKey = "~uncommitted"

// series is the documents that a transaction adds to one table.
type series struct {
	Table  change.TableID `json:"table"`
	Prefix string         `json:"prefix"`
	Count  int            `json:"count"`
}

func (s series) appendID(dst []byte, n int) []byte {
	return strconv.AppendInt(append(dst, s.Prefix...), int64(n), 36)
}

// doomed holds, by index, the ids to delete once a commit is decided.
type doomed map[string]map[string]bool

func (d doomed) add(index, id string) {
	if d[index] == nil {
		d[index] = map[string]bool{}
	}
	d[index][id] = true
}

func (x *tx) writeKeyless(ctx context.Context, e *encoder, w *connect.Write) error {
	victims, err := x.findTwins(ctx, e, w.Deletes)
	if err == nil && len(w.Inserts) > 0 {
		err = x.insertSeries(ctx, e, w.Inserts)
	}
	if err != nil {
		return err
	}
	for _, id := range victims {
		x.doomed.add(e.name, id)
	}
	return nil
}

// findTwins returns the id of an equal document for each row that has one. One that spells a
// number otherwise, as 1.5 for 1.50, is taken only for want of one that is exactly the same.
func (x *tx) findTwins(ctx context.Context, e *encoder, rows []change.Row) (ids []string, _ error) {
	if len(rows) == 0 {
		return nil, nil
	}
	wanted, exact, alike := newSieve(e.columns.Columns, rows), map[string]int{}, map[string][]string{}
	for _, row := range rows {
		exact[string(e.columns.AppendKey(nil, row))]++
	}
	err := x.owner.sink.scan(ctx, e.index, search{filters: wanted.filters(e.index)}, func(h *hit) error {
		row := h.Source.row(e.columns)
		key := wanted.key(row)
		if wanted.counts[key] == 0 || x.doomed[e.name][h.ID] {
			return nil
		}
		if spelled := string(e.columns.AppendKey(nil, row)); exact[spelled] > 0 {
			exact[spelled]--
			wanted.counts[key]--
			ids = append(ids, h.ID)
		} else if len(alike[key]) < wanted.counts[key] {
			alike[key] = append(alike[key], h.ID)
		}
		if len(ids) == len(rows) {
			return errEnough
		}
		return nil
	})
	for key, others := range alike {
		ids = append(ids, others[:min(len(others), wanted.counts[key])]...)
	}
	return ids, err
}

func (x *tx) insertSeries(ctx context.Context, e *encoder, rows []change.Row) error {
	o := x.owner
	version, err := o.nextVersion(ctx)
	if err != nil {
		return err
	}
	at := slices.IndexFunc(x.open, func(s series) bool { return s.Table == e.columns.ID })
	if at < 0 {
		at, x.open = len(x.open), append(x.open, series{Table: e.columns.ID, Prefix: strconv.FormatInt(version, 36) + "-"})
	}
	s := x.open[at]
	x.open[at].Count, o.unsure = s.Count+len(rows), true
	listed, err := json.Marshal(x.open)
	if err != nil {
		return err
	}
	if err := o.Commit(ctx, []connect.Record{{Key: openKey, Value: listed}}, nil); err != nil {
		return err
	}
	err = o.sink.inBulk(ctx, version, func(out *bulk) error {
		for n, row := range rows {
			if err := e.encode(row); err != nil {
				return err
			}
			e.id = s.appendID(e.id[:0], s.Count+n)
			if err := out.add(e.door, e.id, e.source); err != nil {
				return err
			}
		}
		return nil
	})
	if rejected := new(connect.Rejected); errors.As(err, &rejected) { // the transaction goes on without any of them
		for n := range rows {
			x.doomed.add(e.name, string(s.appendID(nil, s.Count+n)))
		}
	}
	return o.shutOut(ctx, err)
}

// removeDoomed is the ledger's Finish. No id is used twice, so it needs no version.
func (s *sink) removeDoomed(ctx context.Context, work []byte) error {
	var d doomed
	if err := json.Unmarshal(work, &d); err != nil {
		return err
	}
	return s.inBulk(ctx, 0, func(out *bulk) error {
		for index, ids := range d {
			for id := range ids {
				if err := out.add(index, []byte(id), nil); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// takeBack deletes the series that were never committed.
func (o *owner) takeBack(ctx context.Context) error {
	if !o.unsure {
		return nil
	}
	if err := o.Commit(ctx, nil, nil); err != nil { // settles a commit whose outcome was unknown
		return err
	}
	records, err := o.sink.Ledger.Records(ctx, o.pipeline, openKey)
	if err != nil {
		return err
	}
	if listed := records[openKey]; listed != nil {
		var open []series
		if err := json.Unmarshal(listed, &open); err != nil {
			return err
		}
		if err := o.write(ctx, func(out *bulk) error { return o.removeSeries(ctx, out, open) }); err != nil {
			return err
		}
		if err := o.Commit(ctx, []connect.Record{{Key: openKey}}, nil); err != nil {
			return err
		}
	}
	o.unsure = false
	return nil
}

func (o *owner) removeSeries(ctx context.Context, out *bulk, open []series) error {
	var id []byte
	for _, s := range open {
		ix, err := out.lookUp(ctx, s.Table)
		if ix != nil {
			err = o.enter(ctx, ix) // which keeps out those still on their way
		}
		for n := 0; n < s.Count && ix != nil && err == nil; n++ {
			id = s.appendID(id[:0], n)
			err = out.add(ix.name, id, nil)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
