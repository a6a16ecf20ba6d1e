package streamload_test

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"cdc/connectors/conformance/olaptest"
	"cdc/connectors/conformance/sinktest"
	"cdc/connectors/ledger"
	"cdc/pipeline/change"
	"cdc/pipeline/connect"
)

// stock commits the first rows, and returns the writes of a second commit, which expectChanged looks for.
func (f *fixture) stock() []connect.Write {
	f.create(f.notes, f.bag)
	f.must(f.commit("first", connect.Write{Table: f.notes, Inserts: rows("1:a", "2:a")}, connect.Write{Table: f.bag, Inserts: rows("1:a", "1:a", "1:a")}))
	return []connect.Write{
		{Table: f.notes, Deletes: rows("1:"), Upserts: rows("2:b", "3:b")},
		{Table: f.bag, Deletes: rows("1:a"), Inserts: rows("2:b", "2:b")},
	}
}

func (f *fixture) expectChanged() {
	f.Helper()
	f.expect("SELECT id, note FROM DB.notes", "2:b", "3:b")
	f.expect("SELECT id, note FROM DB.bag", "1:a", "1:a", "2:b", "2:b")
	if n := f.Unfinished(); n > 0 {
		f.Fatalf("%d transactions are left open", n)
	}
}

// TestCommitCutAnywhere cuts the link before and after each request of a commit. Then, as the engine does,
// it repeats the commit unless its checkpoint is there.
func TestCommitCutAnywhere(t *testing.T) {
	t.Parallel()
	downtimes := map[string]func(*olaptest.StandIn){"at once": nil, "same owner": nil, "expired": (*olaptest.StandIn).Expire, "forgotten": (*olaptest.StandIn).Sleep}
	for name, downtime := range downtimes {
		t.Run(name, func(t *testing.T) {
			onStandIns(t, func(first *fixture) {
				for at := int64(1); ; at++ {
					f := newFixture(first, first.kind, first.Cluster).own()
					writes := f.stock()
					var calls atomic.Int64
					f.Break(olaptest.Faults{Hook: func(olaptest.Call) bool { return calls.Add(1) >= at }})
					_ = f.commit("second", writes...) // the checkpoint tells
					whole := calls.Load() < at
					if name != "same owner" {
						f.owner.Close()
					}
					if f.Break(olaptest.Faults{}); downtime != nil {
						downtime(f.StandIn)
					}
					if name == "same owner" {
						f.must(f.owner.Alter(f.Context(), nil))
					} else {
						f.own()
					}
					if f.head() == "first" {
						f.must(f.commit("second", writes...))
					}
					if f.expectChanged(); whole {
						if at < 16 {
							f.Fatalf("a commit took only %d steps", at)
						}
						return
					}
				}
			})
		})
	}
}

// hold stops the first request that is the op on the table, before the server acts. It returns once that has come.
func (f *fixture) hold(op, table string, start func() error) (release func() error) {
	return f.holdAt(start, func(wait func()) olaptest.Faults {
		return olaptest.Faults{Hook: func(c olaptest.Call) bool {
			if c.Op == op && strings.HasPrefix(c.Table, table) {
				wait()
			}
			return false
		}}
	})
}

func (f *fixture) holdAt(start func() error, faults func(wait func()) olaptest.Faults) (release func() error) {
	held, released, ended := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	var taken atomic.Bool
	f.Break(faults(func() {
		if !taken.Swap(true) {
			close(held)
			<-released
		}
	}))
	free := sync.OnceFunc(func() { close(released) })
	f.Cleanup(free)
	go func() { ended <- start() }()
	select {
	case <-held:
	case err := <-ended:
		f.Fatalf("no such request came: %v", err)
	}
	return func() error { free(); return <-ended }
}

func (f *fixture) alter(step connect.Step) error {
	return f.owner.Alter(f.Context(), []connect.Step{step})
}

// widen is a step that needs the table rebuilt.
func (f *fixture) widen() connect.Step {
	wider := f.table("notes", []int{0}, column("id", change.BigInt), f.notes.Columns[1])
	return connect.Step{Kind: connect.AlterColumn, Table: wider, Column: "id", Was: f.notes.Columns[0].Type}
}

func TestSleepingOwnerRunsNoStatement(t *testing.T) {
	onStandIns(t, func(f *fixture) {
		f.own().stock()
		old, step := *f, connect.Step{Kind: connect.Clear, Table: f.notes}
		wake := f.holdAt(func() error { return old.alter(step) }, func(wait func()) olaptest.Faults {
			return olaptest.Faults{Statement: func(statement string) {
				if strings.HasPrefix(statement, "TRUNCATE") {
					wait()
				}
			}}
		})
		sinktest.SeverLease(t, f.name)
		f.must(f.own().alter(step))
		f.must(f.commit("second", connect.Write{Table: f.notes, Inserts: rows("3:b")}))
		if err := wake(); !errors.Is(err, connect.ErrFenced) {
			f.Fatalf("the old owner got %v", err)
		}
		if f.expect("SELECT id, note FROM DB.notes", "3:b"); f.head() != "second" {
			f.Fatalf("the checkpoint is %q", f.head())
		}
	})
}

func TestSleepingOwnerLoadsNoDraft(t *testing.T) {
	onStandIns(t, func(f *fixture) {
		f.own().stock()
		old := *f
		wake := f.hold("commit", "cdc_draft", func() error { return old.alter(old.widen()) })
		sinktest.SeverLease(t, f.name)
		if f.own(); f.Unfinished() > 0 {
			f.Fatal("its load can still be committed")
		}
		f.must(f.alter(f.widen()))
		if err := wake(); !errors.Is(err, connect.ErrFenced) {
			f.Fatalf("the old owner got %v", err)
		}
		f.expect("SELECT id, note FROM DB.notes", "1:a", "2:a")
	})
}

func TestPartitionedTableIsNotRebuilt(t *testing.T) {
	onEach(t, olaptest.Open, func(f *fixture) {
		model := map[string]string{"doris": "UNIQUE", "starrocks": "PRIMARY"}[f.kind.Type]
		f.exec("CREATE DATABASE " + f.name)
		f.exec("CREATE TABLE DB.notes (id INT NOT NULL, note VARCHAR(9)) " + model +
			" KEY (id) PARTITION BY RANGE (id) () DISTRIBUTED BY HASH (id) BUCKETS 1 PROPERTIES ('replication_num' = '1')")
		f.expectText(f.own().alter(f.widen()), "it has partitions")
	})
}

func TestSleepingOwnerWritesNothing(t *testing.T) {
	t.Parallel()
	for _, at := range [][2]string{{"load", "ledger"}, {"prepare", "notes"}, {"commit", "notes"}} {
		for _, long := range []bool{false, true} {
			t.Run(fmt.Sprint(at, long), func(t *testing.T) {
				onStandIns(t, func(f *fixture) {
					writes := f.own().stock()
					old := *f
					wake := f.hold(at[0], at[1], func() error { return old.commit("stale", connect.Write{Table: f.notes, Upserts: rows("2:stale")}) })
					sinktest.SeverLease(t, f.name)
					if f.must(f.own().commit("second", writes...)); long {
						f.Sleep()
					}
					if err := wake(); !errors.Is(err, connect.ErrFenced) {
						f.Fatalf("the old owner got %v", err)
					}
					f.expectChanged()
					f.sink, _ = f.open()
					if f.head() != "second" {
						f.Fatalf("the checkpoint is %q", f.head())
					}
				})
			})
		}
	}
}

func TestLostReplyToCommitIsNoFailure(t *testing.T) {
	onStandIns(t, func(f *fixture) {
		writes := f.own().stock()
		f.Break(olaptest.Faults{SlowPublish: true, Hook: func(c olaptest.Call) bool { return c.Op == "commit" && c.Table == "bag" && c.Done }})
		f.must(f.commit("second", writes...))
		f.expectChanged()
	})
}

func TestLoadThatLosesRowsCommitsNothing(t *testing.T) {
	onStandIns(t, func(f *fixture) {
		writes := f.own().stock()
		for _, faults := range []olaptest.Faults{{Filter: true}, {Unselect: true}} {
			f.Break(faults)
			f.expectProblem(f.commit("second", writes...), "rows-filtered")
			f.expect("SELECT id, note FROM DB.notes", "1:a", "2:a")
			if f.head() != "first" || f.Unfinished() > 0 {
				f.Fatalf("the checkpoint is %q, with %d transactions open", f.head(), f.Unfinished())
			}
		}
	})
}

func TestLargeTransactionKeepsOrder(t *testing.T) {
	onStandIns(t, func(f *fixture) {
		f.own("sink.buffer-flush.max-bytes", "1").create(f.notes, f.bag)
		tx, err := f.owner.Begin(f.Context())
		f.must(err)
		const loads = 110 // more than a database may have open
		for i := range loads {
			f.must(tx.Write(f.Context(), []connect.Write{{Table: f.notes, Upserts: rows(fmt.Sprint("1:", i))}}))
			if i == 10 {
				f.expect("SELECT id FROM DB.notes")
			}
		}
		f.must(tx.Commit(f.Context(), nil))
		f.expect("SELECT note FROM DB.notes", fmt.Sprint(loads-1))
	})
}

func TestOneVersionForEachChangedTable(t *testing.T) {
	onStandIns(t, func(f *fixture) {
		f.own().create(f.notes)
		var writes []connect.Write
		for i := range 20 {
			writes = append(writes, connect.Write{Table: f.notes, Upserts: rows(fmt.Sprint("1:", i))})
		}
		f.must(f.commit("busy", writes...))
		before := f.Versions("cdc_state", "ledger")
		for range 5 {
			f.must(f.commit("idle", connect.Write{Table: f.notes}))
		}
		if notes, ledger := f.Versions(f.name, "notes"), f.Versions("cdc_state", "ledger")-before; notes != 1 || ledger != 5 {
			f.Fatalf("%d versions of the table and %d of the ledger, want 1 and 5", notes, ledger)
		}
		f.expect("SELECT note FROM DB.notes", "19")
	})
}

func TestCheckpointRemovedByHand(t *testing.T) {
	onEach(t, olaptest.Open, func(f *fixture) {
		f.must(f.own().commit("old"))
		f.owner.Close()
		f.exec("DELETE FROM cdc_state.ledger WHERE book = '" + ledger.Book(f.name) + "'")
		if f.own(); f.head() != "" {
			f.Fatalf("the checkpoint is %q", f.head())
		}
		f.must(f.commit("new"))
	})
}

func TestTableAlteredBehindTheSink(t *testing.T) {
	onEach(t, olaptest.Open, func(f *fixture) {
		writes := f.own().stock()
		f.exec("ALTER TABLE DB.notes RENAME COLUMN note " + map[string]string{"starrocks": "TO"}[f.kind.Type] + " remark")
		if f.commit("second", writes[0]) == nil {
			f.Fatal("a load without one of its columns was committed")
		}
		f.expectProblem(f.commit("second", writes[0]), "sink-table-changed")
		f.expect("SELECT id, remark FROM DB.notes", "1:a", "2:a")
	})
}

func TestCancelledSchemaChange(t *testing.T) {
	onStandIns(t, func(f *fixture) {
		f.own().create(f.notes)
		wider := f.table("notes", []int{0}, append(f.notes.Columns, column("extra", change.Int))...)
		add := []connect.Step{{Kind: connect.AddColumn, Table: wider, Column: "extra"}}
		f.Break(olaptest.Faults{CancelAlters: true})
		f.expectText(f.owner.Alter(f.Context(), add), "out of memory")
		f.Break(olaptest.Faults{})
		f.exec("ALTER TABLE DB.notes ADD COLUMN extra INT") // as a run that crashed leaves it
		f.must(f.owner.Alter(f.Context(), add))
		f.expect("SELECT extra FROM DB.notes")
	})
}
