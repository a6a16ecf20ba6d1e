package engine

import (
	"fmt"
	"math"
	"strconv"
	"sync/atomic"
	"testing"

	"cdc/connectors/sandbox/sandboxtest"
	"cdc/pipeline/change"
	"cdc/pipeline/checkpoint"
	"cdc/pipeline/connect"
)

func TestGuessedBounds(t *testing.T) {
	const n = 100
	key := func(v int64) change.Row { return change.NewRow(change.IntValue(v)) }
	for _, c := range []struct {
		kind    change.Kind
		keys    connect.Range
		guessed bool
	}{
		{change.Int, connect.Range{After: key(0)}, true},
		{change.Int, connect.Range{}, false},
		{change.Int, connect.Range{After: key(0), UpTo: key(10)}, false},
		{change.Int, connect.Range{After: key(math.MaxInt32 - n)}, true},
		{change.Int, connect.Range{After: key(math.MaxInt32 - n + 1)}, false},
		{change.BigInt, connect.Range{After: key(math.MaxUint32)}, false},
		{change.BigInt, connect.Range{After: key(math.MaxUint32 + 1)}, true},
		{change.BigInt, connect.Range{After: key(math.MaxInt64 - n + 1)}, false},
		{change.UBigInt, connect.Range{After: key(-2 * n)}, false}, // past 63 bits
		{change.SmallInt, connect.Range{After: key(0)}, false},
		{change.Date, connect.Range{After: key(0)}, false},
	} {
		def := &change.Table{Key: []int{0}, Columns: []change.Column{{Type: change.Type{Kind: c.kind}}}}
		bound, ok := (&tableCopy{dense: true}).guess(def, c.keys, n)
		if ok != c.guessed || ok && bound.At(0).N != c.keys.After.At(0).N+n {
			t.Errorf("%s after %v: guessed is %t, with %v", c.kind, c.keys.After.Values(), ok, bound.Values())
		}
	}
}

// Each table has a dense run of keys, which starts the guessing, and then something that a guess runs into.
func TestCopyOfDenseKeys(t *testing.T) {
	const run = 1030
	var setup []string
	for name, c := range map[string]struct {
		kind   string
		starts []int64
	}{
		"ends":     {"int", []int64{1}},
		"gaps":     {"bigint", []int64{-run / 2, run, 1e6, 1e15}},
		"last_int": {"int", []int64{math.MaxInt32 - run + 1}},
		"last_oid": {"oid", []int64{math.MaxUint32 - run + 1}},
		"last_big": {"bigint", []int64{math.MaxInt64 - run + 1}},
		"checked":  {"few", []int64{1}},
	} {
		setup = append(setup, fmt.Sprintf("CREATE TABLE %s (id %s PRIMARY KEY)", name, c.kind))
		for _, start := range c.starts {
			setup = append(setup, fmt.Sprintf("INSERT INTO %s SELECT %d::bigint + i FROM generate_series(0, %d) i", name, start, run-1))
		}
	}
	r := newRig(t, append([]string{fmt.Sprintf("CREATE DOMAIN few AS int CHECK (VALUE <= %d)", run)}, setup...)...)
	r.option(keyChunkSize, 100)
	var reads, pastTheEnd atomic.Int64
	r.onRead = func(q connect.Query) {
		reads.Add(1)
		if name := q.Table.ID.Name; (name == "ends" || name == "checked") && q.Range.UpTo.Len() > 0 && q.Range.UpTo.At(0).N > run {
			pastTheEnd.Add(1)
		}
	}
	r.start()
	r.equal()
	if copied, _ := r.totals(); copied != 9*run || reads.Load() > 300 || pastTheEnd.Load() == 0 || r.engine.Snapshot().Restarts > 0 || r.engine.careful.Load() {
		t.Errorf("%d rows in %d reads, %d past the end; last error %q", copied, reads.Load(), pastTheEnd.Load(), r.engine.Snapshot().LastError)
	}
}

func TestCopyOfDenseUnsignedKeys(t *testing.T) {
	r := rigOn(t, sandboxtest.MySQL(t), "CREATE TABLE n (i int PRIMARY KEY)", "INSERT INTO n VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9)")
	for i, c := range [][2]string{{"bigint unsigned", "~0"}, {"bigint unsigned", "(1 << 63) + 200"}, {"int unsigned", "~0 >> 32"}, {"mediumint", "~0 >> 41"}} {
		r.exec(fmt.Sprintf("CREATE TABLE t%d (id %s PRIMARY KEY)", i, c[0]),
			fmt.Sprintf("INSERT INTO t%d SELECT (%s) - (a.i * 100 + b.i * 10 + c.i) FROM n a, n b, n c", i, c[1]))
	}
	r.option(keyChunkSize, 70)
	r.start()
	r.equal()
	if copied, _ := r.totals(); copied != 4010 || r.engine.Snapshot().Restarts > 0 {
		t.Errorf("%d rows; last error %q", copied, r.engine.Snapshot().LastError)
	}
}

func TestTablesThatWaitForAReaderAreStillFollowed(t *testing.T) {
	const tables = 40
	var setup []string
	for i := range tables {
		setup = append(setup, fmt.Sprintf("CREATE TABLE t%[1]d (id int PRIMARY KEY, n int); INSERT INTO t%[1]d SELECT generate_series(1, 10), 0", i))
	}
	r := newRig(t, setup...)
	r.option("parallelism", 1)
	first := newPause(t)
	r.onRead = func(connect.Query) { first.hold() }
	r.start()
	r.wait(first.held)
	// In the order of their names, these come last.
	r.exec("ALTER TABLE t7 ADD note text DEFAULT 'new'", "TRUNCATE t8", "UPDATE t7 SET n = 1 WHERE id = 1", "UPDATE t9 SET id = 11 WHERE id = 1")
	r.untilMerged(2)
	r.until("every copy counts as unfinished", func() bool {
		head, _ := strconv.Atoi(r.ask("SELECT convert_from(value, 'UTF8')::json->>'busy' FROM _cdc.records WHERE name = '" + checkpoint.HeadKey + "'"))
		return head >= tables-1
	})
	first.resume()
	r.equal()
}
