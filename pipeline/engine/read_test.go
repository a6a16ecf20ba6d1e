package engine

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"cdc/connectors/sandbox"
	"cdc/connectors/sandbox/sandboxtest"
	"cdc/pipeline/change"
	"cdc/pipeline/connect"
)

// articles has a value that Postgres stores out of line, and so leaves out of updates.
func articles(rows int) []string {
	return []string{
		"CREATE TABLE articles (id int PRIMARY KEY, views int, body text)",
		"ALTER TABLE articles ALTER body SET STORAGE EXTERNAL",
		fmt.Sprintf("INSERT INTO articles SELECT i, 0, repeat(md5(i::text), 100) FROM generate_series(1, %d) i", rows),
	}
}

func items(rows int) []string {
	return []string{
		"CREATE TABLE items (id int PRIMARY KEY, a text, b text)",
		fmt.Sprintf("INSERT INTO items SELECT i, 'a' || md5(i::text), 'b' || md5(i::text) FROM generate_series(1, %d) i", rows),
	}
}

func TestChangesDuringAReadWin(t *testing.T) {
	r := newRig(t, articles(100)...)
	read := newPause(t)
	r.onRead = func(connect.Query) { read.hold() }
	r.start()
	r.wait(read.held)
	r.exec(
		"UPDATE articles SET views = 1 WHERE id = 1", // the read has the only copy of its body
		"UPDATE articles SET views = 2 WHERE id = 1",
		"UPDATE articles SET body = 'short' WHERE id = 2",
		"DELETE FROM articles WHERE id = 3",
		"UPDATE articles SET id = 500 WHERE id = 4",
		"UPDATE articles SET views = 3 WHERE id = 500",
	)
	r.untilMerged(6)
	read.resume()
	r.equal()
}

func TestCommitLoggedButNotVisible(t *testing.T) {
	server := sandboxtest.New(t, sandbox.Spec{Kind: "postgres"})
	r := rigOn(t, server, items(10)...)
	r.start()
	r.equal()

	// With an absent synchronous standby, a commit is logged and then waits, unseen.
	standby := func(name string) {
		r.exec("ALTER SYSTEM SET synchronous_standby_names = '"+name+"'", "SELECT pg_reload_conf()")
	}
	standby("absent")
	time.Sleep(time.Second)
	updated := make(chan struct{})
	go func() {
		defer close(updated)
		_, _ = r.source.ExecContext(t.Context(), "SET synchronous_commit = on; UPDATE items SET a = 'new' WHERE id = 1")
	}()
	r.untilMerged(1)
	r.check(r.engine.Recopy(t.Context(), "public.items"))
	time.Sleep(time.Second) // time for a read without a barrier to put the old value back
	select {
	case <-updated:
		t.Fatal("the commit was not held")
	default:
	}
	standby("")
	r.wait(updated)
	r.equal()
	r.expect("SELECT a FROM items WHERE id = 1", "new")
}

func TestHotRowWithUnchangedValue(t *testing.T) {
	r := newRig(t, articles(1000)...)
	r.option(keyChunkSize, 50)
	// The filter needs the value that the log leaves out, so every update is read back.
	r.extra = "transform:\n  - source-table: public.articles\n    filter: char_length(body) > 0\n"
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		for ctx.Err() == nil {
			_, _ = r.source.ExecContext(t.Context(), "UPDATE articles SET views = views + 1 WHERE id IN (1, 500, 1000)")
		}
	}()
	r.start()
	r.catchUp() // must end although the rows never rest
	r.expect("SELECT count(body) FROM articles", "1000")
	cancel()
	r.wait(ended)
	r.equal()
}

func TestRowMovesBehindTheCopyAcrossACrash(t *testing.T) {
	r := newRig(t, articles(400)...)
	r.option(keyChunkSize, 50)
	r.option("parallelism", 1)
	third := newPause(t)
	var crash atomic.Bool
	r.onRead = func(q connect.Query) {
		if q.Range.After.Len() > 0 && q.Range.After.At(0).N >= 100 {
			third.hold()
		}
	}
	r.onCommit = func(_ []connect.Record, commit func() error) error {
		err := commit()
		return pick(crash.Swap(false), errCrash, err)
	}
	r.start()
	r.wait(third.held)
	r.exec("UPDATE articles SET id = -1 WHERE id = 390")
	r.untilMerged(1)
	crash.Store(true)
	r.exec("UPDATE articles SET id = -2 WHERE id = -1", "UPDATE articles SET id = -3 WHERE id = 391")
	r.until("the crash", func() bool { return !crash.Load() })
	third.resume()
	r.equal()
}

func TestCopyWithTheLogFarBehind(t *testing.T) {
	r := newRig(t, articles(500)...)
	r.option(keyChunkSize, 50)
	r.option("parallelism", 1)
	first := newPause(t)
	r.onRead = func(connect.Query) { first.hold() }
	r.log.shut.Store(true)
	r.start()
	r.wait(first.held)
	r.exec(
		"UPDATE articles SET views = 1 WHERE id % 3 = 0",
		"UPDATE articles SET id = id + 1000 WHERE id % 7 = 0",
		"DELETE FROM articles WHERE id % 5 = 0",
		"INSERT INTO articles SELECT id - 1000, 2, reverse(body) FROM articles WHERE id > 1000",
		"UPDATE articles SET views = 3 WHERE id % 2 = 0",
	)
	first.resume()
	r.until("the copy ends without the log", func() bool {
		s := r.engine.Snapshot()
		copying := s.Copying()
		return copying == 0
	})
	r.log.shut.Store(false)
	r.equal()
}

func TestColumnsSwapNamesMidCopy(t *testing.T) {
	r := newRig(t, items(500)...)
	r.option(keyChunkSize, 50)
	r.option("parallelism", 1)
	third := newPause(t)
	r.onRead = func(q connect.Query) {
		if q.Range.After.Len() > 0 && q.Range.After.At(0).N >= 100 {
			third.hold()
		}
	}
	r.log.shut.Store(true)
	r.start()
	r.wait(third.held)
	r.exec("UPDATE items SET a = 'before' WHERE id IN (1, 400)",
		"BEGIN; ALTER TABLE items RENAME a TO x; ALTER TABLE items RENAME b TO a; ALTER TABLE items RENAME x TO b; COMMIT",
		"UPDATE items SET a = 'after' WHERE id IN (2, 401)")
	third.resume()
	time.Sleep(500 * time.Millisecond)
	r.log.shut.Store(false)
	r.equal()
}

func TestDeleteWaitsForAStalledChunk(t *testing.T) {
	r := newRig(t, items(2000)...)
	chunk := newPause(t)
	r.onCommit = func(records []connect.Record, commit func() error) error {
		if records == nil {
			chunk.hold()
		}
		return commit()
	}
	r.start()
	r.wait(chunk.held)
	r.exec("DELETE FROM items WHERE id = 7")
	r.untilMerged(1)
	time.Sleep(300 * time.Millisecond) // time for a delete that does not wait to miss its row
	chunk.resume()
	r.equal()
}

func TestFilterOfWrittenKeysAffectsSpeedOnly(t *testing.T) {
	for name, fill := range map[string]uint64{"empty": 0, "full": ^uint64(0)} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, items(6000)...)
			r.option(keyChunkSize, 2000)
			r.option("parallelism", 1)
			first := newPause(t)
			r.onRead = func(connect.Query) { first.hold() }
			r.start()
			r.wait(first.held)
			r.exec("UPDATE items SET a = 'logged' WHERE id % 100 = 0")
			r.untilMerged(60)
			r.check(r.engine.ask(t.Context(), func(merge *run, done func(error)) {
				for i := range merge.filter() {
					merge.written[i] = fill
				}
				done(nil)
			}))
			r.check(r.engine.Checkpoint(t.Context()))
			first.resume()
			r.equal()
		})
	}
}

func TestWideRowsAreReadInSmallerChunks(t *testing.T) {
	r := newRig(t, "CREATE TABLE wide (id int PRIMARY KEY, body text)",
		"INSERT INTO wide SELECT i, repeat('x', 500000) FROM generate_series(1, 120) i")
	var largest atomic.Int64
	r.onWrite = func(writes []connect.Write) error {
		largest.Store(max(largest.Load(), int64(writes[0].Len())))
		return nil
	}
	r.start()
	r.catchUp()
	r.expect("SELECT sum(length(body)) FROM wide", "60000000")
	if n := largest.Load(); n*500000 > maxChunkBytes+connect.ReadStep+500000 {
		t.Fatalf("one chunk held %d rows of 500 kB", n)
	}
}

func TestRecopySweepsRowsThatTheSourceLacks(t *testing.T) {
	r := newRig(t, items(3000)...)
	r.start()
	r.equal()
	r.expect(`WITH a AS (INSERT INTO items VALUES (-5, 'x', 'y'), (9000, 'x', 'y')), b AS (DELETE FROM items WHERE id = 8)
		UPDATE items SET a = 'wrong' WHERE id = 9 RETURNING id`, "9")
	r.check(r.engine.Recopy(t.Context(), "public.items"))
	r.equal()
}

func TestNewCopyWaitsForAChunkOfTheOldOne(t *testing.T) {
	r := newRig(t, items(2000)...)
	r.start()
	r.equal()
	r.check(r.stop())

	chunk := newPause(t)
	r.onWrite = func([]connect.Write) error { chunk.hold(); return nil }
	r.start()
	r.check(r.engine.Recopy(t.Context(), "public.items"))
	r.wait(chunk.held)
	r.exec("ALTER TABLE items ALTER a TYPE text USING upper(a)") // no row is logged, and the sink's table stays as it is
	r.until("the copy starts over", func() bool { return len(r.engine.Snapshot().Notes) > 1 })
	time.Sleep(time.Second) // time for a copy that does not wait to get in first
	chunk.resume()
	r.equal()
}

// A table that has just settled is off the schedule, while its record still waits for a commit.
func TestKeyQueuedJustAfterATableSettlesIsRead(t *testing.T) {
	r := newRig(t, items(10)...)
	r.start()
	r.equal()
	r.expect("DELETE FROM items WHERE id = 3 RETURNING id", "3")
	r.check(r.engine.ask(t.Context(), func(merge *run, done func(error)) {
		table := merge.tables[change.TableID{Schema: "public", Name: "items"}]
		merge.touch(table)
		err := merge.advanceTables()
		merge.reread(table, change.NewRow(change.IntValue(3)))
		done(err)
	}))
	r.equal()
}
