package engine

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"cdc/pipeline/change"
	"cdc/pipeline/connect"
	"cdc/pipeline/spec"
)

func TestCommitSizeDoesNotGrowWithTables(t *testing.T) {
	records := func(tables int) (n, bytes int) {
		r := newRig(t)
		for from := 0; from < tables; from += 100 {
			r.exec(fmt.Sprintf(`DO $$ BEGIN FOR i IN %d..%d LOOP EXECUTE format('CREATE TABLE t%%s (id int PRIMARY KEY)', i); END LOOP; END $$`,
				from, min(from+100, tables)-1))
		}
		var last atomic.Pointer[[2]int]
		r.onCommit = func(records []connect.Record, commit func() error) error {
			size := [2]int{len(records), 0}
			for _, record := range records {
				size[1] += len(record.Key) + len(record.Value)
			}
			last.Store(&size)
			return commit()
		}
		r.start()
		r.catchUp()
		r.exec("INSERT INTO t7 VALUES (1)")
		r.until("the row arrives", func() bool { return r.ask("SELECT count(*) FROM t7") == "1" })
		r.check(r.stop())
		return last.Load()[0], last.Load()[1]
	}
	few, fewBytes := records(20)
	many, manyBytes := records(manyTables)
	const slack = 60 // a position and two times vary in length
	if few != 1 || many != 1 || manyBytes > fewBytes+slack {
		t.Fatalf("a commit writes %d records of %d bytes for 20 tables, and %d of %d for %d", few, fewBytes, many, manyBytes, manyTables)
	}
}

func TestCrashAroundEveryDDLStep(t *testing.T) {
	r := newRig(t, append(items(50), "CREATE TABLE twins (n int)", "ALTER TABLE twins REPLICA IDENTITY FULL")...)
	var armed atomic.Bool
	tries := map[string]int{}
	r.onAlter = func(steps []connect.Step, alter func() error) error {
		if !armed.Load() {
			return alter()
		}
		key := fmt.Sprint(steps[0].Kind, steps[0].Table.ID, steps[0].Column)
		switch tries[key]++; tries[key] {
		case 1:
			return errCrash
		case 2:
			return errors.Join(alter(), errCrash)
		}
		return alter()
	}
	r.start()
	r.equal()
	armed.Store(true)
	r.exec("ALTER TABLE items RENAME a TO title", "UPDATE items SET title = 'new' WHERE id = 1")
	r.equal()
	// The DDL has to commit in the middle of a source transaction that also writes a multiset.
	r.exec("BEGIN; INSERT INTO twins VALUES (1), (1); TRUNCATE items; INSERT INTO items VALUES (1, 'x', 'y'); INSERT INTO twins VALUES (1); COMMIT")
	r.equal()
	copies := r.ask("SELECT string_agg(format('%I.%I', schemaname, tablename), ' ') FROM pg_tables WHERE tablename LIKE '%items%' AND tablename <> 'items'")
	if copies == "" || strings.Contains(copies, " ") {
		t.Fatalf("the old rows were set aside in %q, want one table", copies)
	}
	r.expect("SELECT count(*) FROM "+copies, "50")
}

// TestRandomFaults fails commits before and after they happen, under every kind of row change.
func TestRandomFaults(t *testing.T) {
	r := newRig(t, append(articles(600),
		"CREATE TABLE twins (n int, m int)", "ALTER TABLE twins REPLICA IDENTITY FULL",
		"INSERT INTO twins SELECT i % 10, 0 FROM generate_series(1, 5000) i")...)
	r.option(keyChunkSize, 60)
	var mu sync.Mutex
	var calm atomic.Bool
	faults := rand.New(rand.NewPCG(1, 2))
	r.onCommit = func(_ []connect.Record, commit func() error) error {
		mu.Lock()
		n := faults.IntN(30)
		mu.Unlock()
		switch {
		case calm.Load() || r.engine.Snapshot().Epoch == 0 || n > 1:
			return commit()
		case n == 0:
			return errCrash
		}
		return errors.Join(commit(), errCrash)
	}
	r.start()
	random := rand.New(rand.NewPCG(3, 4))
	for i := 0; i < 1500 || r.engine.Snapshot().Restarts < 8; i++ {
		a, b := random.IntN(700), random.IntN(700)
		r.exec(fmt.Sprintf([]string{
			"UPDATE articles SET views = views + 1 WHERE id IN (%d, %d)",
			"UPDATE articles SET id = %[2]d WHERE id = %[1]d AND NOT EXISTS (SELECT FROM articles WHERE id = %[2]d)",
			"INSERT INTO articles VALUES (%d, 0, repeat(md5('%d'), 100)) ON CONFLICT (id) DO UPDATE SET body = excluded.body",
			"DELETE FROM articles WHERE id = %d AND views < %d",
			"INSERT INTO twins VALUES (%d %% 10, %d %% 2)",
			"DELETE FROM twins WHERE ctid = (SELECT ctid FROM twins WHERE n = %d %% 10 AND m = %d %% 2 LIMIT 1)",
		}[random.IntN(6)], a, b))
		if i == 700 {
			r.check(r.engine.Recopy(t.Context(), "public.articles"))
			r.check(r.engine.Recopy(t.Context(), "public.twins"))
		}
	}
	calm.Store(true)
	r.equal()
}

func TestRejectedRowIsNamedOrKept(t *testing.T) {
	r := newRig(t, items(10)...)
	r.start()
	r.equal()
	_, err := r.sink.ExecContext(t.Context(), "ALTER TABLE items ADD CHECK (a <> 'bad')")
	r.check(err)
	r.exec("INSERT INTO items SELECT i, CASE i WHEN 57 THEN 'bad' END, 'b' FROM generate_series(11, 100) i")
	<-r.engine.done
	var problem *connect.Problem
	if err := r.stop(); !errors.As(err, &problem) || !strings.Contains(problem.Message, "public.items") || !strings.Contains(problem.Message, "id=57") {
		t.Fatalf("the run ended with %v, want a problem that names the table and the key", err)
	}
	r.expect("SELECT count(*) FROM items", "10")

	r.settings = "  dead-letter.table: public.rejects\n"
	r.start()
	r.catchUp()
	r.expect("SELECT count(*) FROM items", "99")
	r.expect("SELECT string_agg(sink_table || ' ' || row_key || ' ' || (row_data::json->>'a'), ',') FROM rejects", "public.items id=57 bad")
}

func TestParkedTableReturnsByBackfill(t *testing.T) {
	r := newRig(t, append(items(10), articles(10)...)...)
	r.start()
	r.equal()
	r.check(r.stop())
	r.exec("DELETE FROM items WHERE id > 5", "ALTER TABLE items ADD c int DEFAULT 4", "UPDATE items SET c = 5 WHERE id = 1", "UPDATE articles SET views = 9")
	r.start(func(c *Config) { c.Skip = func(id change.TableID) bool { return id.Name == "items" } })
	r.catchUp()
	r.expect("SELECT count(*) FROM items", "10")
	r.expect("SELECT min(views) FROM articles", "9")
	r.check(r.stop())

	r.start()
	r.catchUp()
	r.expect("SELECT count(*) FROM items", "10")
	r.check(r.engine.Recopy(t.Context(), "public.items"))
	r.equal()
}

func TestSomeoneElsesRowsNeedAdopt(t *testing.T) {
	r := newRig(t, items(10)...)
	_, err := r.sink.ExecContext(t.Context(), "CREATE TABLE items (id int PRIMARY KEY, a text, b text); INSERT INTO items VALUES (1, 'x', 'y'), (99, 'x', 'y')")
	r.check(err)
	r.start()
	if err := r.stop(); err == nil || !strings.Contains(err.Error(), "--adopt") {
		t.Fatalf("the run ended with %v, want a refusal that names --adopt", err)
	}
	var slots int
	r.check(r.source.QueryRowContext(t.Context(), "SELECT count(*) FROM pg_replication_slots WHERE database = current_database()").Scan(&slots))
	if slots != 0 {
		t.Fatal("the refusal left a slot behind")
	}
	r.start(func(c *Config) { c.Adopt = true })
	r.equal()
}

// The intent commits in the middle of a batch, so the rows before the DDL are replayed after it.
func TestReplayOfRowsFromBeforeADDL(t *testing.T) {
	for ddl, behavior := range map[string]string{
		"DROP b": "evolve", "RENAME a TO title": "evolve", "ADD c int DEFAULT 7": "lenient", "ALTER id TYPE bigint": "lenient",
	} {
		t.Run(ddl, func(t *testing.T) {
			r := newRig(t, items(5)...)
			r.settings = "  schema.change.behavior: " + behavior + "\n"
			var crash atomic.Bool
			r.onAlter = func(_ []connect.Step, alter func() error) error {
				err := alter()
				return pick(crash.Swap(false), errCrash, err)
			}
			r.start()
			r.equal()
			crash.Store(true)
			r.exec("BEGIN; UPDATE items SET a = 'x', b = 'y' WHERE id = 1; ALTER TABLE items " + ddl + "; UPDATE items SET id = 9 WHERE id = 2; COMMIT")
			r.equal()
		})
	}
}

func TestABacklogIntoAHistorySinkSharesTransactions(t *testing.T) {
	r := &run{Engine: new(Engine), unit: new(unit), open: true, committedAt: time.Now().Add(time.Hour)}
	r.cfg.Sink.History, r.cfg.Pipeline = true, new(spec.Pipeline)
	r.cfg.Pipeline.Checkpoint.Interval = time.Minute
	if r.full() || r.commitIn() <= 0 {
		t.Error("a transaction that has just been opened is due")
	}
	if r.committedAt = time.Now().Add(-backlogCommit); !r.overdue() || r.commitIn() > 0 {
		t.Error("a backlog puts off its commit")
	}
	if r.open, r.unit.changes, r.committedAt = false, 1, time.Now(); r.commitIn() > 0 {
		t.Error("a light load waits for its commit")
	}
}

func TestCarefulWritingLapses(t *testing.T) {
	usual := carefulFor
	t.Cleanup(func() { carefulFor = usual })
	carefulFor = time.Millisecond
	r := newRig(t, items(10)...)
	r.settings = "  dead-letter.table: public.rejects\n"
	r.start()
	r.equal()
	_, err := r.sink.ExecContext(t.Context(), "ALTER TABLE items ADD CHECK (a <> 'bad')")
	r.check(err)
	for round := 1; round <= 2; round++ {
		epoch := r.engine.Snapshot().Epoch
		r.exec(fmt.Sprintf("INSERT INTO items SELECT i, CASE i %% 100 WHEN 57 THEN 'bad' END, 'b' FROM generate_series(%[1]d01, %[1]d99) i", round))
		r.catchUp()
		r.until("writes are in bulk again", func() bool { return !r.engine.careful.Load() })
		r.expect("SELECT count(*) FROM items", fmt.Sprint(10+98*round))
		r.expect("SELECT count(*) FROM rejects", fmt.Sprint(round))
		if s := r.engine.Snapshot(); s.Epoch != epoch+1 {
			t.Fatalf("one row cost %d attempts", s.Epoch-epoch)
		}
	}
}
