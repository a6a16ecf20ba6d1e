package streamload

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"cdc/connectors/sqlsink"
	"cdc/pipeline/change"
	"cdc/pipeline/connect"
)

const (
	// Servers bound the open transactions of a database, and how long one stays precommitted.
	// Past these limits loads are committed ahead of their checkpoint.
	maxPrepared    = 64
	maxPreparedFor = 10 * time.Minute
	partingTime    = 10 * time.Second
)

type tx struct {
	*owner
	waiting map[change.TableID]*batch
	// loaded has each table as its loads were encoded for.
	loaded map[change.TableID]*table
	// note.Loads are precommitted, the first of them at since.
	note  underWay
	since time.Time
	// doomed has the rows to delete from tables without a key.
	doomed map[change.TableID]map[int64]bool
	over   bool
}

func (t *tx) Try(ctx context.Context, w connect.Write) error { return t.Write(ctx, []connect.Write{w}) }

func (t *tx) Write(ctx context.Context, writes []connect.Write) error {
	encoders, err := t.encoders.Resolve(ctx, nil, writes)
	if err != nil {
		return err
	}
	for i, w := range writes {
		if t.sink.KeepDeleted {
			w.Deletes = nil
		}
		if err := t.write(ctx, encoders[i], w); err != nil {
			return err
		}
	}
	return t.relieve(ctx)
}

// relieve keeps the transaction within the server's patience and the sink's memory.
func (t *tx) relieve(ctx context.Context) error {
	if len(t.note.Loads) > 0 && time.Since(t.since) > maxPreparedFor {
		if err := t.publish(ctx); err != nil {
			return err
		}
	}
	return t.makeRoom(ctx)
}

func (t *tx) write(ctx context.Context, e *encoder, w connect.Write) error {
	var found []int64
	id := e.table.id
	if e.keys == 0 && len(w.Deletes) > 0 {
		var err error
		if found, err = t.find(ctx, e, w.Deletes); err != nil {
			return err
		}
		w.Deletes = nil
	}
	if b := t.waiting[id]; b != nil && !b.shape.SameShape(e.shape) {
		if err := t.prepare(ctx, b); err != nil {
			return err
		}
	}
	if t.waiting[id] == nil {
		t.waiting[id] = newBatch(e)
	}
	if err := t.waiting[id].add(t.nextRow, w.Deletes, w.Inserts, w.Upserts); err != nil {
		return err
	}
	if e.keys == 0 {
		t.nextRow += int64(w.Len())
	}
	for _, row := range found {
		if t.doomed[id] == nil {
			t.doomed[id] = map[int64]bool{}
		}
		t.doomed[id][row] = true
	}
	return nil
}

// find returns the numbers of the rows that deletes remove from a table without a key.
func (t *tx) find(ctx context.Context, e *encoder, deletes []change.Row) (found []int64, err error) {
	// They may be rows of this transaction, which no query sees until they are committed.
	id := e.table.id
	if b := t.waiting[id]; b != nil {
		err = t.prepare(ctx, b)
	}
	if err == nil && slices.ContainsFunc(t.note.Loads, func(l Ticket) bool { return l.Table == id }) {
		err = t.publish(ctx)
	}
	if err != nil {
		return nil, err
	}
	columns := e.shape.Columns
	sc, err := t.sink.newScan(e.table, append(slices.Clip(columns), change.Column{Name: rowID, Type: change.Type{Kind: change.BigInt}}))
	if err != nil {
		return nil, err
	}
	// A row that spells a number otherwise, as 1.5 for 1.50, is taken only for want of one that is exactly the same.
	exact, alike := map[string]int{}, map[*int][]int64{}
	for _, row := range deletes {
		exact[string(e.shape.AppendKey(nil, row))]++
	}
	err = sc.lookUp(ctx, sqlsink.All(e.shape), deletes, func(row change.Row, left *int) error {
		n := row.At(len(columns)).N
		if *left == 0 || t.doomed[id][n] {
			return nil
		}
		if spelled := string(e.shape.AppendKey(nil, row)); exact[spelled] > 0 {
			exact[spelled]--
			*left, found = *left-1, append(found, n)
		} else if len(alike[left]) < *left {
			alike[left] = append(alike[left], n)
		}
		return nil
	})
	for left, others := range alike {
		found = append(found, others[:min(len(others), *left)]...)
	}
	return found, t.diagnose(ctx, id, err)
}

// makeRoom sends the largest batches once memory is full. Small ones wait, since each load makes a version of its table.
func (t *tx) makeRoom(ctx context.Context) error {
	size := 0
	for _, b := range t.waiting {
		size += b.size()
	}
	if size < t.sink.bufferBytes {
		return nil
	}
	largest := slices.SortedFunc(maps.Values(t.waiting), func(a, b *batch) int { return cmp.Compare(b.size(), a.size()) })
	n := 0
	for ; size > t.sink.bufferBytes/2; n++ {
		size -= largest[n].size()
	}
	return t.prepare(ctx, largest[:n]...)
}

// prepare notes the batches' loads in the ledger, and then precommits them.
func (t *tx) prepare(ctx context.Context, all ...*batch) error {
	for some := range slices.Chunk(all, maxPrepared) {
		if len(t.note.Loads)+len(some) > maxPrepared {
			if err := t.publish(ctx); err != nil {
				return err
			}
		}
		if len(t.note.Loads) == 0 {
			t.since = time.Now()
		}
		var sends []func(context.Context) error
		for _, b := range some {
			delete(t.waiting, b.table.id)
			t.loaded[b.table.id] = b.table
			for _, l := range b.loads() {
				l = t.sink.ready(l)
				t.note.Loads = append(t.note.Loads, l.Ticket)
				if b.keys == 0 && !slices.Contains(t.note.Numbered, l.Table) {
					t.note.Numbered = append(t.note.Numbered, l.Table)
				}
				sends = append(sends, func(ctx context.Context) error {
					return t.diagnose(ctx, l.Table, l.outcome(t.sink.Prepare(ctx, t.sink.client, l)))
				})
			}
		}
		if len(sends) == 0 {
			continue
		}
		t.note.End, t.noted = t.nextRow, true
		note, err := json.Marshal(t.note)
		if err == nil {
			err = t.Tenure.Commit(ctx, []connect.Record{{Key: underWayKey, Value: note}}, nil)
		}
		if err == nil {
			err = t.together(ctx, sends)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// diagnose replaces a failure by its cause, if that is a table that has gone.
func (t *tx) diagnose(ctx context.Context, id change.TableID, failure error) error {
	if failure != nil {
		if now, err := t.sink.definition(ctx, id); now == nil && err == nil {
			return sqlsink.Vanished(id)
		}
	}
	return failure
}

func (t *tx) together(ctx context.Context, jobs []func(context.Context) error) error {
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(t.sink.Loads)
	for _, job := range jobs {
		// A job under way is left to end: cut off, it could open a transaction after the rollback has looked for it.
		group.Go(func() error {
			if err := running.Err(); err != nil {
				return err
			}
			return job(ctx)
		})
	}
	err := group.Wait()
	if err != nil && errors.Is(t.Check(ctx), connect.ErrFenced) { // a successor aborts these loads
		return connect.ErrFenced
	}
	return err
}

// publish commits the precommitted loads, those of one table in order.
func (t *tx) publish(ctx context.Context) error {
	if len(t.note.Loads) == 0 {
		return nil
	}
	if err := t.Check(ctx); err != nil {
		return err
	}
	tables := map[change.TableID][]Ticket{}
	for _, l := range t.note.Loads {
		tables[l.Table] = append(tables[l.Table], l)
	}
	if err := t.confirmShapes(ctx, slices.Collect(maps.Keys(tables))); err != nil {
		return err
	}
	var commits []func(context.Context) error
	for _, loads := range tables {
		commits = append(commits, func(ctx context.Context) (err error) {
			for i := 0; i < len(loads) && err == nil; i++ {
				err = t.sink.commit(ctx, loads[i])
			}
			return err
		})
	}
	if err := t.together(ctx, commits); err != nil {
		return err
	}
	t.note.Loads = nil
	return nil
}

// confirmShapes fails if a table is no longer as its rows were encoded for. A load says
// nothing of a field whose column is gone, or of a value rounded for a narrower type.
func (t *tx) confirmShapes(ctx context.Context, ids []change.TableID) error {
	tables, err := t.sink.definitions(ctx, ids)
	if err != nil {
		return err
	}
	for _, id := range ids {
		if tables[id] == nil {
			return sqlsink.Vanished(id)
		}
		if !slices.EqualFunc(tables[id].columns, t.loaded[id].columns, func(a, b column) bool { return a.name == b.name && a.declared == b.declared }) {
			t.encoders.Forget([]connect.Step{{Table: &change.Table{ID: id}}})
			return fmt.Errorf("the sink table %s was altered during a load", id)
		}
	}
	return nil
}

func (t *tx) Commit(ctx context.Context, records []connect.Record) error {
	defer t.Rollback()
	if err := t.prepare(ctx, slices.Collect(maps.Values(t.waiting))...); err != nil {
		return err
	}
	if err := t.publish(ctx); err != nil {
		return err
	}
	var removals []removal
	for id, rows := range t.doomed {
		removals = append(removals, removal{id, slices.Sorted(maps.Keys(rows))})
	}
	var work []byte
	if removals != nil {
		var err error
		if work, err = json.Marshal(removals); err != nil {
			return err
		}
	}
	if t.noted {
		records = append(slices.Clip(records), connect.Record{Key: underWayKey})
	}
	err := t.Tenure.Commit(ctx, records, work)
	t.noted = t.noted && err != nil
	return err
}

// Rollback frees the server's transactions if it can. Otherwise the next Begin, Alter or Own does.
func (t *tx) Rollback() {
	if t.over {
		return
	}
	t.over = true
	ctx, cancel := context.WithTimeout(context.Background(), partingTime)
	defer cancel()
	if errors.Is(t.settle(ctx), connect.ErrFenced) { // a load may have arrived after the successor looked for it
		for _, l := range t.note.Loads {
			_ = t.sink.abort(ctx, l)
		}
	}
}
