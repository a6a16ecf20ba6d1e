package paimon

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"cdc/connectors/conformance/sinktest"
	"cdc/pipeline/change"
	"cdc/pipeline/checkpoint"
	"cdc/pipeline/connect"
)

func TestSink(t *testing.T) {
	sinktest.Run(t, Sink, func(t *testing.T) sinktest.Place {
		return sinktest.Place{Options: onDisk(t), Sever: sinktest.SeverLease}
	})
}

func TestAPausedRunnerChangesNothing(t *testing.T) {
	sinktest.Pauses(t, Sink, func(t *testing.T) map[string]string { return onDisk(t) }, false)
}

func TestADeposedOwnerSweepsNothing(t *testing.T) {
	r := newRig(t, onDisk(t))
	m := newModel(r.create(layouts()[0]))
	old := r.owner
	r.restart()
	work := r.stage(m.some(1))
	if err := old.sweep(t.Context(), r.table(m.Table), holdsValues); !errors.Is(err, connect.ErrFenced) {
		t.Errorf("got %v", err)
	}
	r.must(r.owner.finish(t.Context(), work))
	r.expect(m.Table, m.rows()...)
}

// tidy checks that the table's folder has what its snapshots use and no more, and that no level overlaps itself.
func (r *rig) tidy(shape *change.Table) {
	r.Helper()
	t, ctx := r.table(shape), r.Context()
	numbers, _ := t.numbers(ctx, "snapshot")
	chain, err := t.readSnapshots(ctx, numbers)
	r.must(err)
	used, err := t.needed(ctx, pins{}, chain...)
	r.must(err)
	found, err := t.List(ctx, t.url)
	r.must(err)
	for _, o := range found {
		if !used[t.at(o.Name)] && !strings.HasPrefix(o.Name, "s") {
			r.Errorf("%s is left over", o.Name)
		}
		delete(used, t.at(o.Name))
	}
	if len(used) > 0 || len(numbers) > t.keepMost {
		r.Errorf("%d snapshots lack %v", len(numbers), used)
	}
	for _, files := range byBucket(t.head.files) {
		for _, run := range runsOf(files) {
			if spans, _ := t.spans(run.files); t.keyed() && (len(layered(spans)) > 1 || t.backlog() > t.trigger) {
				r.Errorf("level %d has %d layers, and a bucket %d runs", run.level, len(layered(spans)), t.backlog())
			}
		}
	}
}

func TestCompactionAndExpiryKeepTheRows(t *testing.T) {
	for _, table := range layouts() {
		t.Run(table.ID.Name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, onDisk(t))
			m := newModel(r.create(table))
			for round := range manifestLimit - 5 {
				if r.commit(m.some(round)); round%10 == 9 {
					r.restart()
				}
				r.expect(table, m.rows()...)
			}
			r.tidy(table)
		})
	}
}

func TestATransactionOfManyRunsIsMergedInStages(t *testing.T) {
	r := newRig(t, onDisk(t))
	m := newModel(r.create(layouts()[0]))
	tx := r.begin()
	for range 2*fanIn + 3 {
		r.must(tx.Try(t.Context(), m.some(1)))
		r.must(tx.writers[qualified(m.ID)].flush(t.Context()))
	}
	r.must(tx.Commit(t.Context(), nil))
	<-r.owner.chores.started[qualified(m.ID)].done
	r.expect(m.Table, m.rows()...)
	r.tidy(m.Table)
}

// stage prepares a transaction as far as the ledger, and returns its work.
func (r *rig) stage(writes ...connect.Write) []byte {
	w := work{Properties: map[string]string{}}
	for _, writer := range r.begin(writes...).writers {
		d, err := writer.prepare(r.Context())
		r.must(err)
		w.Tables = append(w.Tables, staged{Table: writer.id, Delta: d})
	}
	data, err := json.Marshal(w)
	r.must(err)
	return data
}

func TestACommitThatStopsBetweenTablesIsFinishedOnce(t *testing.T) {
	r := newRig(t, onDisk(t))
	a, b := r.create(shape("a", 0, integer)), r.create(shape("b", 0, integer))
	one := []change.Row{row(num(1))}
	obstacle := r.table(b).numbered("snapshot", 1)
	tx := r.begin(connect.Write{Table: a, Inserts: one}, connect.Write{Table: b, Inserts: one})
	r.must(r.sink.storage.Put(t.Context(), obstacle, []byte("{")))
	if tx.Commit(t.Context(), []connect.Record{checkpoint.Put(checkpoint.HeadKey, checkpoint.Head{Position: "here"})}) == nil {
		t.Fatal("the commit passed a malformed snapshot")
	}
	r.expect(a, one...)
	r.must(os.Remove(obstacle))
	r.restart()
	for _, table := range []*change.Table{a, b} {
		if r.expect(table, one...); r.table(table).head.Properties[propertyPosition] != "here" {
			t.Errorf("the snapshot is %+v", r.table(table).head.snapshot)
		}
	}
}

func TestADeposedOwnerFinishesNothingTwice(t *testing.T) {
	r := newRig(t, onDisk(t))
	m := newModel(r.create(layouts()[0]))
	stale := r.table(m.Table)
	work := r.stage(m.some(1))
	for round := range 8 {
		r.must(r.owner.finish(t.Context(), work))
		r.expect(m.Table, m.rows()...)
		r.commit(m.some(round))
	}
	if _, err := stale.extend(t.Context(), &delta{List: r.table(m.Table).head.Delta}, committer{}); !errors.Is(err, errOvertaken) {
		t.Errorf("taking the number of an expired snapshot: %v", err)
	}
	if numbers, _ := stale.numbers(t.Context(), "snapshot"); numbers[0] == 1 {
		t.Errorf("the snapshots are %v", numbers)
	}
}

func TestACommitWhoseFilesHaveGoneStops(t *testing.T) {
	r := newRig(t, onDisk(t))
	m := newModel(r.create(layouts()[0]))
	work := r.stage(m.some(1))
	r.must(os.RemoveAll(r.table(m.Table).at("manifest")))
	if _, ok := errors.AsType[*connect.Problem](r.owner.finish(t.Context(), work)); !ok {
		t.Error("the commit was taken for finished")
	}
}

func TestAHalfRescaledTableIsRefused(t *testing.T) {
	r := newRig(t, onDisk(t))
	m := newModel(r.create(layouts()[0]))
	r.commit(m.some(1))
	next := r.table(m.Table).next()
	next.Options["bucket"] = "2"
	r.must(r.table(m.Table).publish(t.Context(), "schema", next.ID, next))
	if _, ok := errors.AsType[*connect.Problem](r.begin().Try(t.Context(), m.some(1))); !ok {
		t.Error("keys went to other buckets than their old rows")
	}
}

func TestCatalogsThatCannotBeHonouredAreRefused(t *testing.T) {
	for key, value := range map[string]string{
		optionMetastore: "hive", optionWarehouse: "hdfs://name/lake", catalogPrefix + "fs.s3a.server-side-encryption-algorithm": "AES256",
		optionAccessKey: "without its secret",
	} {
		options := onDisk(t)
		options[key] = value
		values, err := Sink.Options.Values(options)
		if err != nil {
			t.Fatal(err)
		}
		_, err = open(t.Context(), connect.Config{Options: values})
		if problem, ok := errors.AsType[*connect.Problem](err); !ok || problem.Option != key {
			t.Errorf("%s: %v", key, err)
		}
	}
}

func TestDeletesWithoutAKeyOutliveACompactionOfTheirFiles(t *testing.T) {
	r := newRig(t, onDisk(t))
	table := r.create(shape("bag", 0, integer))
	rows := []change.Row{row(num(1)), row(num(2)), row(num(3)), row(num(4))}
	r.commit(connect.Write{Table: table, Inserts: rows[:2]})
	r.commit(connect.Write{Table: table, Inserts: rows[2:3]})
	work := r.stage(connect.Write{Table: table, Deletes: rows[:1], Inserts: rows[3:]})
	eager := *r.table(table)
	eager.schema = new(*eager.schema)
	eager.trigger = 1
	r.must(r.owner.compact(t.Context(), &eager))
	if len(r.table(table).head.files) != 1 {
		t.Fatal("the files were not compacted")
	}
	for range 2 {
		r.must(r.owner.finish(t.Context(), work))
		r.expect(table, rows[1:]...)
	}
}

func TestColumnsThatAWriteLeavesOutKeepTheirValues(t *testing.T) {
	r := newRig(t, onDisk(t))
	wide, narrow := r.create(shape("t", 1, integer, str, str)), shape("t", 1, integer, str)
	full := func(id int64) change.Row { return row(num(id), text("old"), text("kept")) }
	part := func(id int64) change.Row { return row(num(id), text("new")) }
	r.commit(connect.Write{Table: wide, Inserts: []change.Row{full(1), full(2), full(3)}})
	r.commit(connect.Write{Table: wide, Deletes: []change.Row{full(3)}})
	r.commit(
		connect.Write{Table: wide, Inserts: []change.Row{full(4)}},
		connect.Write{Table: narrow, Deletes: []change.Row{part(2)}},
		connect.Write{Table: narrow, Upserts: []change.Row{part(1), part(2), part(3), part(4), part(5)}})
	after := func(id int64, v change.Value) change.Row { return row(num(id), text("new"), v) }
	r.expect(wide, after(1, text("kept")), after(2, null), after(3, null), after(4, text("kept")), after(5, null))
}

func TestLargeColumnsThatAWriteLeavesOutAreNotPooled(t *testing.T) {
	r := newRig(t, onDisk(t))
	wide, narrow := r.create(shape("t", 1, integer, str)), shape("t", 1, integer)
	var full, keys []change.Row
	for id := range int64(50) {
		full, keys = append(full, row(num(id), text(strings.Repeat(string(rune('A'+id)), carriedAtOnce/20)))), append(keys, row(num(id)))
	}
	r.commit(connect.Write{Table: wide, Inserts: full})
	tx := r.begin(connect.Write{Table: narrow, Upserts: append(keys[3:], row(num(-1)), row(num(99)))})
	if r.must(tx.writers[qualified(wide.ID)].flush(t.Context())); tx.pool.rows.Size() > carriedAtOnce {
		t.Errorf("the pool has %d bytes", tx.pool.rows.Size())
	}
	r.must(tx.Commit(t.Context(), nil))
	r.expect(wide, append(full, row(num(-1), null), row(num(99), null))...)
}

func TestARejectedWriteLeavesTheTransactionWhole(t *testing.T) {
	r := newRig(t, onDisk(t))
	table := r.create(shape("t", 1, change.Type{Kind: change.Date}))
	good, bad := row(num(1)), row(text("0000-00-00"))
	tx := r.begin(connect.Write{Table: table, Inserts: []change.Row{good, row(num(3))}})
	err := tx.Try(t.Context(), connect.Write{Table: table, Deletes: []change.Row{good}, Inserts: []change.Row{row(num(2))}, Upserts: []change.Row{bad}})
	if rejected, ok := errors.AsType[*connect.Rejected](err); !ok || rejected.Column != "c0" {
		t.Fatalf("got %v", err)
	}
	r.must(tx.Try(t.Context(), connect.Write{Table: table, Deletes: []change.Row{bad, row(num(3))}}))
	r.must(tx.Commit(t.Context(), nil))
	r.expect(table, good)
}

func TestNoValueIsMadeUpForAColumnThatCannotBeNull(t *testing.T) {
	r := newRig(t, onDisk(t))
	wide, narrow := r.create(shape("t", 1, integer, integer)), shape("t", 1, integer)
	next := r.table(wide).next()
	next.Fields[1].Type.Name += notNull
	r.must(r.table(wide).publish(t.Context(), "schema", next.ID, next))
	r.commit(connect.Write{Table: wide, Inserts: []change.Row{row(num(1), num(1))}})
	err := r.begin().Try(t.Context(), connect.Write{Table: narrow, Inserts: []change.Row{row(num(2))}})
	if rejected, ok := errors.AsType[*connect.Rejected](err); !ok || rejected.Column != "c1" {
		t.Errorf("got %v", err)
	}
	r.commit(connect.Write{Table: narrow, Deletes: []change.Row{row(num(1))}})
	r.expect(wide)
}

func TestEraseLeavesNoTrace(t *testing.T) {
	r := newRig(t, onDisk(t))
	wide, narrow := shape("t", 1, integer, str), shape("t", 1, integer)
	wide.Options["file.compression"] = "none"
	r.commit(connect.Write{Table: r.create(wide), Inserts: []change.Row{row(num(1), text("the secret"))}})
	r.stage(connect.Write{Table: wide, Inserts: []change.Row{row(num(2), text("the secret"))}}) // as a crash leaves it
	drop := connect.Step{Kind: connect.DropColumn, Table: narrow, Column: "c1"}
	r.alter(drop)
	drop.Erase = true
	r.alter(drop)
	r.expect(narrow, row(num(1)))
	r.tidy(narrow)
	table := r.table(narrow)
	entries, err := table.readEntries(t.Context(), table.head.manifests)
	r.must(err)
	url, _ := table.fileURL(entries[0].bucket(), entries[0].File.Name)
	data, err := os.ReadFile(url)
	if numbers, _ := table.numbers(t.Context(), "snapshot"); err != nil || len(numbers)+len(entries) != 2 || bytes.Contains(data, []byte("the secret")) {
		t.Errorf("%d snapshots and %d entries are left, %v", len(numbers), len(entries), err)
	}
}

func TestOldFilesOfACrashAreSwept(t *testing.T) {
	r := newRig(t, onDisk(t))
	m := newModel(r.create(layouts()[2]))
	r.commit(m.some(1))
	r.stage(connect.Write{Table: m.Table, Inserts: []change.Row{row(num(-99), text("p0"), null)}})
	url, long := r.table(m.Table).url, time.Now().Add(-2*orphanAge)
	foreign := filepath.Join(url, "data-of-another-writer")
	r.must(os.WriteFile(foreign, nil, 0o600))
	r.must(filepath.WalkDir(url, func(path string, _ fs.DirEntry, _ error) error { return os.Chtimes(path, long, long) }))
	r.restart()
	r.commit(m.some(1))
	r.must(os.Remove(foreign))
	r.expect(m.Table, m.rows()...)
	r.tidy(m.Table)
}

func TestAConsumerHoldsSnapshotsBack(t *testing.T) {
	r := newRig(t, onDisk(t))
	m := newModel(r.create(layouts()[0]))
	r.must(r.sink.storage.Put(t.Context(), r.table(m.Table).at("consumer", "consumer-job"), []byte(`{"nextSnapshot": 2}`)))
	for round := range 7 {
		r.commit(m.some(round))
	}
	if numbers, _ := r.table(m.Table).numbers(t.Context(), "snapshot"); numbers[0] != 2 {
		t.Errorf("the snapshots are %v", numbers)
	}
}

func TestTablesThatWouldGoWrongAreRefused(t *testing.T) {
	options := onDisk(t)
	options[optionPartition] = "db.other:c0; db.t:c1"
	r := newRig(t, options)
	refused := func(want string, table *change.Table) {
		t.Helper()
		err := r.owner.Alter(t.Context(), []connect.Step{{Kind: connect.CreateTable, Table: table}})
		if _, ok := errors.AsType[*connect.Problem](err); !ok || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a problem with %q", err, want)
		}
	}
	refused("not in its key", shape("t", 1, integer, str))
	refused("only partition columns", shape("other", 1, integer, str))
	refused("leading dot", shape("..", 1, integer))
	refused("leading dot", shape("a/b", 1, integer))
	for key, value := range map[string]string{
		"merge-engine": "aggregation", "changelog-producer": "lookup", "file.format": "orc", "bucket": "-2", "bucket-key": "c1", "target-file-size": "big",
		"partition": "c1", "primary-key": "c1", "partial-update.ignore-delete": "true",
	} {
		table := shape("u", 1, integer, str)
		table.Options[key] = value
		refused(key, table)
	}
	if entries, _ := os.ReadDir(options[optionWarehouse]); slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() != booksFolder }) {
		t.Errorf("the warehouse has %v", entries)
	}
}

// BenchmarkEncode takes rows through all of a commit's own work: checks, buckets, the sort, Parquet and the disk.
func BenchmarkEncode(b *testing.B) {
	r := newRig(b, onDisk(b))
	table, rows := sinktest.Orders(100_000)
	table.Options = map[string]string{"bucket": "4"}
	r.create(table)
	ctx, t := context.Background(), r.begin()
	b.ReportAllocs()
	for b.Loop() {
		r.must(t.Try(ctx, connect.Write{Table: table, Inserts: rows}))
		r.must(t.writers[qualified(table.ID)].flush(ctx))
		t.pool.reset()
	}
	b.ReportMetric(float64(b.N*len(rows))/b.Elapsed().Seconds(), "rows/s")
}
