package streamload

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"

	"cdc/connectors/ledger"
	"cdc/connectors/sqlsink"
	"cdc/pipeline/change"
	"cdc/pipeline/connect"
)

// A commit goes in this order:
//
//  1. The ledger notes what is under way.
//  2. The loads are precommitted.
//  3. The owner checks that it is not fenced, and commits them.
//  4. The ledger stores the records in place of the note.
//
// A server aborts a precommitted load after a time and forgets old labels, so no checkpoint may
// count on one. Whoever finds a note aborts its loads, which also stops an owner that is past its
// check, and the log is replayed. For rows with a key that is harmless. Rows without one are
// numbered: the note tells which to take back, and they are deleted only as the work of step 4.

// underWayKey is the record of the note. The engine does not see it.
const underWayKey = "~under-way"

type underWay struct {
	Loads []Ticket `json:"loads"`
	// Numbered are the tables that may have rows from First up to End.
	Numbered []change.TableID `json:"numbered,omitempty"`
	First    int64            `json:"first"`
	End      int64            `json:"end"`
}

// removal is rows to delete from a table without a key. A number is never used again, so it may be repeated at any time.
type removal struct {
	Table change.TableID `json:"table"`
	Rows  []int64        `json:"rows"`
}

type owner struct {
	*ledger.Tenure
	sink     *sink
	pipeline string
	encoders *sqlsink.Tables[table, encoder]
	// nextRow starts at random, so that no two owners use the same numbers.
	nextRow int64
	// noted says that the ledger may have a note of this owner's.
	noted bool
}

func (s *sink) Own(ctx context.Context, pipeline string) (connect.Owner, error) {
	tenure, err := s.Ledger.Own(ctx, pipeline, s.remove)
	if err != nil {
		return nil, err
	}
	o := &owner{Tenure: tenure, sink: s, pipeline: pipeline, encoders: sqlsink.NewTables(s.targets, s.encoder), nextRow: rand.Int64N(1 << 62)}
	if err = o.endSession(ctx); err == nil {
		err = o.takeBack(ctx)
	}
	if err != nil {
		o.Close()
		return nil, err
	}
	return o, nil
}

// settle clears up after a transaction of this owner's that did not reach its end.
func (o *owner) settle(ctx context.Context) error {
	if !o.noted {
		return nil
	}
	err := o.Check(ctx)
	if err == nil { // once this is stored, a commit in doubt has either taken the note away or never will
		err = o.Commit(ctx, nil, nil)
	}
	if err == nil {
		err = o.takeBack(ctx)
	}
	o.noted = err != nil
	return err
}

// takeBack undoes what the note lists, as far as a replay needs that.
func (o *owner) takeBack(ctx context.Context) error {
	records, err := o.sink.Ledger.Records(ctx, o.pipeline, underWayKey)
	if err != nil || records[underWayKey] == nil {
		return err
	}
	if err := o.Check(ctx); err != nil { // or the note may be a successor's
		return err
	}
	var note underWay
	if err := json.Unmarshal(records[underWayKey], &note); err != nil {
		return fmt.Errorf("reading the list of unfinished loads: %w", err)
	}
	ids := slices.Clone(note.Numbered)
	for _, t := range note.Loads {
		ids = append(ids, t.Table)
	}
	tables, err := o.sink.definitions(ctx, ids)
	if err != nil {
		return err
	}
	for _, t := range note.Loads {
		if tables[t.Table] == nil {
			continue
		}
		if err := o.sink.abort(ctx, t); err != nil {
			return err
		}
	}
	for _, id := range note.Numbered {
		if tables[id] == nil || !tables[id].numbered() {
			continue
		}
		if err := o.sink.exec(ctx, fmt.Sprintf("DELETE FROM %s WHERE %s >= %d AND %[2]s < %[4]d", qualified(id), quote(rowID), note.First, note.End)); err != nil {
			return err
		}
	}
	return o.Commit(ctx, []connect.Record{{Key: underWayKey}}, nil)
}

// remove is the ledger's Finish.
func (s *sink) remove(ctx context.Context, work []byte) error {
	const rowsPerLoad = 500_000
	var removals []removal
	if err := json.Unmarshal(work, &removals); err != nil {
		return fmt.Errorf("reading the list of rows to delete: %w", err)
	}
	for _, r := range removals {
		t, err := s.definition(ctx, r.Table)
		if err != nil {
			return err
		}
		if t == nil || !t.numbered() {
			continue
		}
		end := fmt.Sprintf(`,"%s":1}%c`, s.Sign, s.separator())
		for rows := range slices.Chunk(r.Rows, rowsPerLoad) {
			l := Load{Ticket: Ticket{Table: r.Table}, rows: len(rows)}
			for _, id := range rows {
				l.text = append(appendRowID(l.text, id), end...)
			}
			if err := s.send(ctx, s.ready(l)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (o *owner) Begin(ctx context.Context) (connect.Tx, error) {
	if err := o.settle(ctx); err != nil {
		return nil, err
	}
	return o.newTx(), nil
}

func (o *owner) newTx() *tx {
	return &tx{
		owner: o, note: underWay{First: o.nextRow},
		waiting: map[change.TableID]*batch{}, loaded: map[change.TableID]*table{}, doomed: map[change.TableID]map[int64]bool{},
	}
}
