package paimon

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"strconv"

	"golang.org/x/sync/errgroup"

	"cdc/connectors/lake"
	"cdc/connectors/ledger"
	"cdc/connectors/sqlsink"
	"cdc/pipeline/change"
	"cdc/pipeline/connect"
)

// tablesAtOnce is how many tables a commit works on together, to hide the latency of S3.
const tablesAtOnce = 4

type owner struct {
	*ledger.Tenure
	sink *sink
	user string
	// hashes has the index of each table with dynamic buckets, as of its last commit.
	hashes map[string]*hashIndex
	chores *chores
}

// work is a commit that the ledger has decided.
type work struct {
	Properties map[string]string `json:"properties"`
	Tables     []staged          `json:"tables"`
}

// staged is one change to a table.
type staged struct {
	Table  change.TableID `json:"table"`
	Delta  *delta         `json:"delta,omitempty"`
	Schema *definition    `json:"schema,omitempty"`
	// Drop has the numbers of the schemas and snapshots to remove.
	Drop map[string][]int64 `json:"drop,omitempty"`
}

func (s *sink) Own(ctx context.Context, pipeline string) (_ connect.Owner, err error) {
	o := &owner{sink: s, user: s.options.String(optionUser) + "_" + ledger.Book(pipeline), hashes: map[string]*hashIndex{}}
	if o.Tenure, err = s.Ledger.Own(ctx, pipeline, o.finish); err != nil {
		return nil, err
	}
	o.chores = newChores(ctx, o)
	return o, nil
}

func (o *owner) Close() {
	o.chores.close()
	o.Tenure.Close()
}

// finish makes each change of a commit, unless it has been made.
func (o *owner) finish(ctx context.Context, data []byte) error {
	var w work
	if err := json.Unmarshal(data, &w); err != nil {
		return err
	}
	var group errgroup.Group
	group.SetLimit(tablesAtOnce)
	for _, s := range w.Tables {
		group.Go(func() error { return o.finishChange(ctx, s, w.Properties) })
	}
	return group.Wait()
}

func (o *owner) finishChange(ctx context.Context, s staged, properties map[string]string) error {
	p, err := o.sink.place(s.Table)
	switch {
	case err != nil:
		return err
	case s.Schema != nil:
		return o.sink.publishSchema(ctx, p, *s.Schema)
	case s.Delta == nil:
		return o.sink.bury(ctx, p, s.Drop)
	}
	by := committer{o.user, maps.Clone(properties)}
	by.properties[propertyCommit] = s.Delta.List
	for {
		if err := o.finishTable(ctx, s.Table, s.Delta, by); !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
}

func (o *owner) finishTable(ctx context.Context, id change.TableID, d *delta, by committer) error {
	t, err := o.sink.load(ctx, id)
	if errors.Is(err, errNoTable) {
		return nil // the next write says that it has vanished
	} else if err != nil {
		return err
	}
	if done, err := t.holds(ctx, d, o.user); done || err != nil {
		return err
	}
	_, err = o.sink.remember(t.extend(ctx, d, by))
	if errors.Is(err, errConflict) && d.Kind == commitOverwrite {
		if d, err = t.redo(ctx, d); err == nil {
			_, err = o.sink.remember(t.extend(ctx, d, by))
		}
	}
	return err
}

type tx struct {
	*owner
	pool    pool
	writers map[string]*writer // by name
}

func (o *owner) Begin(context.Context) (connect.Tx, error) {
	return &tx{owner: o, writers: map[string]*writer{}}, nil
}

func (t *tx) writer(ctx context.Context, id change.TableID) (*writer, error) {
	name := qualified(id)
	if w := t.writers[name]; w != nil {
		return w, nil
	}
	table, err := t.sink.load(ctx, id)
	if errors.Is(err, errNoTable) {
		return nil, sqlsink.Vanished(id)
	} else if err != nil {
		return nil, err
	}
	hashes, err := table.loadIndex(ctx, t.hashes[name])
	if err != nil {
		return nil, err
	}
	delete(t.hashes, name) // it is right again only if the transaction commits
	w, err := newWriter(table, &t.pool, hashes)
	if err == nil {
		t.writers[name] = w
	}
	return w, err
}

func (t *tx) Write(ctx context.Context, writes []connect.Write) error {
	for _, w := range writes {
		if err := t.Try(ctx, w); err != nil {
			return err
		}
	}
	return nil
}

func (t *tx) Try(ctx context.Context, write connect.Write) error {
	if t.pool.full() {
		for _, w := range t.writers {
			if err := w.flush(ctx); err != nil {
				return err
			}
		}
		t.pool.reset()
	}
	w, err := t.writer(ctx, write.Table.ID)
	if err != nil {
		return err
	}
	return w.write(ctx, write)
}

func (t *tx) Commit(ctx context.Context, records []connect.Record) error {
	defer t.Rollback()
	w := work{Properties: t.properties(records)}
	for _, writer := range t.writers {
		d, err := writer.prepare(ctx)
		if err != nil {
			return fmt.Errorf("write table %s: %w", writer.id, err)
		}
		if d != nil {
			w.Tables = append(w.Tables, staged{Table: writer.id, Delta: d})
		}
	}
	writers := t.writers
	if t.writers, t.pool = nil, (pool{}); len(w.Tables) == 0 { // from here on the files may belong to a commit
		return t.Tenure.Commit(ctx, records, nil)
	}
	data, err := json.Marshal(w)
	if err == nil {
		err = t.Tenure.Commit(ctx, records, data)
	}
	if err != nil {
		return err
	}
	var tables []*table
	for name, writer := range writers {
		t.hashes[name], tables = writer.hashes, append(tables, writer.table)
	}
	t.chores.after(ctx, tables)
	return nil
}

// properties say whose a snapshot is, and how far into the source's log it goes.
func (t *tx) properties(records []connect.Record) map[string]string {
	properties := map[string]string{propertyPipeline: t.sink.pipeline, propertyEpoch: strconv.FormatInt(t.Epoch(), 10)}
	if position := lake.PositionIn(records); position != "" {
		properties[propertyPosition] = string(position)
	}
	return properties
}

func (t *tx) Rollback() {
	for _, w := range t.writers {
		w.discard(context.Background(), w.added)
	}
	t.writers = nil
}
