package mysql

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"cdc/connectors/mysql/binlog"
	"cdc/connectors/sandbox"
	"cdc/connectors/sandbox/sandboxtest"
	"cdc/pipeline/change"
	"cdc/pipeline/connect"
)

func TestXAIsHeldUntilItCommits(t *testing.T) {
	eachServer(t, func(r *rig) {
		r.exec("CREATE TABLE t (id INT PRIMARY KEY, v LONGTEXT)")
		r.start()
		other := r.session
		r.exec("XA START 'kept','b',7", "INSERT INTO t VALUES (1, REPEAT('x', 400000))", "INSERT INTO t VALUES (2, 'y')", "XA END 'kept','b',7", "XA PREPARE 'kept','b',7")
		r.session = r.connect()
		r.exec("XA START 'u'", "INSERT INTO t VALUES (3, '')", "XA END 'u'", "XA PREPARE 'u'", "XA ROLLBACK 'u'",
			"XA START 'v'", "INSERT INTO t VALUES (4, '')", "XA END 'v'", "XA PREPARE 'v'", "XA COMMIT 'v'",
			"XA START 'w'", "INSERT INTO t VALUES (5, '')", "XA END 'w'", "XA COMMIT 'w' ONE PHASE")
		r.expect("insert t 4,", "insert t 5,")
		for range 2 {
			r.halt()
			r.start()
			r.expect()
		}
		r.session = other
		r.exec("XA COMMIT 'kept','b',7")
		r.expect("insert t 1,"+strings.Repeat("x", 400000), "insert t 2,y")
		if strings.Contains(string(r.position), "xa-from") {
			r.Errorf("the position %s still holds the log back", r.position)
		}
	})
}

func TestRowsUndoneToASavepointAreDropped(t *testing.T) {
	eachServer(t, func(r *rig) {
		if r.source.settings["enforce_gtid_consistency"] == "on" {
			r.Skip("this server refuses the mix of engines that makes it log undone rows")
		}
		r.exec("CREATE TABLE t (id INT PRIMARY KEY)", "CREATE TABLE m (id INT PRIMARY KEY) ENGINE = MyISAM")
		r.start()
		r.exec("BEGIN", "INSERT INTO t VALUES (1)", "SAVEPOINT `a b`", "INSERT INTO t VALUES (2)", "SAVEPOINT c", "INSERT INTO t VALUES (3)",
			"INSERT INTO m VALUES (9)", "ROLLBACK TO `A B`", "INSERT INTO t VALUES (4)", "COMMIT")
		r.expect("insert m 9", "insert t 1", "insert t 4")
	})
}

// Semi-synchronous replication without a replica holds a commit between the binlog and the engine.
func TestReadsWaitForACommitThatIsLoggedButNotVisible(t *testing.T) {
	eachPrivateServer(t, func(r *rig) {
		r.exec("CREATE TABLE t (id INT PRIMARY KEY, v INT)", "CREATE TABLE bag (v INT)")
		prefix := "rpl_semi_sync_master_"
		switch {
		case r.modern():
			prefix = "rpl_semi_sync_source_"
			r.exec("INSTALL PLUGIN rpl_semi_sync_source SONAME 'semisync_source.so'")
		case !r.source.MariaDB:
			r.exec("INSTALL PLUGIN rpl_semi_sync_master SONAME 'semisync_master.so'")
		}
		r.start()
		r.exec("SET GLOBAL "+prefix+"timeout = 600000", "SET GLOBAL "+prefix+"wait_point = AFTER_SYNC", "SET GLOBAL "+prefix+"enabled = ON")
		writer, committed := r.connect(), make(chan error, 1)
		go func() {
			_, err := writer.ExecContext(r.Context(), "BEGIN; INSERT INTO t VALUES (1, 1); INSERT INTO bag VALUES (1); COMMIT")
			committed <- err
		}()
		r.until("the commit is logged", func() bool { return len(r.events) == 2 })
		q := connect.Query{Table: r.table("t")}
		early, cancel := context.WithTimeout(r.Context(), 300*time.Millisecond)
		defer cancel()
		err := r.log.Barrier(early, q.Table)
		if err == nil {
			err = r.source.Read(early, q, new(change.Rows), nil)
		}
		if !errors.Is(err, context.DeadlineExceeded) {
			r.Errorf("a read did not wait for the commit: %v", err)
		}
		release := r.connect()
		defer time.AfterFunc(300*time.Millisecond, func() { _, _ = release.ExecContext(r.Context(), "SET GLOBAL "+prefix+"enabled = OFF") }).Stop()
		view, err := r.log.Snapshot(r.Context(), r.table("bag"))
		r.must(err)
		defer view.Close()
		var rows change.Rows
		r.must(view.Read(r.Context(), &rows, nil))
		if holds, sure := view.Holds(r.drain()[1].Tx); !holds || !sure || rows.Len() != 1 || len(r.read(q)) != 1 {
			r.Errorf("holds %v, sure %v, %d rows", holds, sure, rows.Len())
		}
		r.must(<-committed)
	})
}

func TestSnapshotCountsEachTransactionOnce(t *testing.T) {
	eachServer(t, func(r *rig) {
		r.exec("CREATE TABLE bag (v INT)")
		r.start()
		writer, done := r.connect(), make(chan error, 1)
		go func() {
			_, err := writer.ExecContext(r.Context(), strings.Repeat("INSERT INTO bag VALUES (1);", 1500))
			done <- err
		}()
		counts := map[connect.Snapshot]int{}
		for more := true; more; more = len(done) == 0 {
			view, err := r.log.Snapshot(r.Context(), r.table("bag"))
			r.must(err)
			var rows change.Rows
			r.must(view.Read(r.Context(), &rows, nil))
			view.Close()
			counts[view] = rows.Len()
		}
		r.must(<-done)
		events := r.drain()
		for view, rows := range counts {
			held, unsure := 0, 0
			for _, e := range events {
				if holds, sure := view.Holds(e.Tx); !sure {
					unsure++
				} else if holds {
					held++
				}
			}
			if rows < held || rows > held+unsure {
				r.Errorf("a snapshot has %d rows, but claims %d and is unsure of %d", rows, held, unsure)
			}
		}
	})
}

func TestStartupModes(t *testing.T) {
	eachPrivateServer(t, func(r *rig) {
		r.exec("CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1)", "FLUSH BINARY LOGS", "INSERT INTO t VALUES (2)")
		head, err := r.source.head(r.Context())
		r.must(err)
		later := time.Now().Add(time.Second).Truncate(time.Second)
		time.Sleep(time.Until(later) + 20*time.Millisecond)
		r.exec("INSERT INTO t VALUES (3)")
		from := func(mode string, options ...string) error {
			r.halt()
			extra := map[string]string{keyMode: mode}
			for pair := range slices.Chunk(options, 2) {
				extra[pair[0]] = pair[1]
			}
			r.reopen(extra)
			r.position = ""
			return r.tryStart()
		}
		at := func(offset uint64) error {
			return from("specific-offset", keyOffset+"file", head.File, keyOffset+"pos", fmt.Sprint(offset))
		}
		r.must(from("earliest-offset"))
		r.expect("schema t 1:id", "insert t 1", "insert t 2", "insert t 3")
		r.must(from("timestamp", keyMillis, fmt.Sprint(later.UnixMilli())))
		r.expect("insert t 3")
		r.must(at(head.Offset))
		r.expect("insert t 3")
		if r.source.hasGTIDs() {
			r.must(from("specific-offset", keyOffset+"gtid-set", head.GTIDs.String()))
			r.expect("insert t 3")
		}
		r.must(from("latest-offset"))
		r.expect()
		r.wantProblem(at(head.Offset-3), "start-position")
		r.exec("ALTER TABLE t ADD v INT FIRST")
		r.wantProblem(at(head.Offset), "schema-history")
	})
}

func TestResumeAcrossRestartsAndRefusalOfGaps(t *testing.T) {
	eachPrivateServer(t, func(r *rig) {
		r.exec("CREATE TABLE t (id INT PRIMARY KEY)")
		r.start()
		r.halt()
		r.exec("INSERT INTO t VALUES (1)")
		r.must(r.server.Restart(r.Context()))
		r.session = r.connect()
		r.exec("INSERT INTO t VALUES (2)")
		r.reopen(nil)
		r.start()
		r.expect("insert t 1", "insert t 2")
		r.exec("FLUSH BINARY LOGS")
		r.expect()
		r.must(r.log.Barrier(r.Context(), r.table("t")))
		r.halt()

		r.exec("INSERT INTO t VALUES (3)", "FLUSH BINARY LOGS")
		head, err := r.source.head(r.Context())
		r.must(err)
		r.failed = nil
		r.until("the file is purged", func() bool {
			r.exec("PURGE BINARY LOGS TO '" + head.File + "'")
			retention, err := r.source.Retention(r.Context(), r.position)
			r.must(err)
			return retention.Lost
		})
		if err := r.tryStart(); !errors.Is(err, connect.ErrPositionLost) {
			r.Errorf("after a purge: %v", err)
		}

		head.Born, head.Offset = 1, binlog.FirstOffset
		if r.position = change.Position(head.String()); !r.source.byGTID(head) && !errors.Is(r.tryStart(), connect.ErrPositionLost) {
			r.Error("another file of the same name was taken for the old one")
		}
	})
}

func TestFailoverByGTID(t *testing.T) {
	for name, spec := range map[string]sandbox.Spec{"mysql": {Kind: "mysql", Version: "8.4", Flags: gtidFlags}, "mariadb": sourceServers["mariadb"]} {
		if spec.Kind == "" {
			continue
		}
		t.Run(name, func(t *testing.T) {
			r := newRig(t, sandboxtest.New(t, spec))
			spec.Flags = append(slices.Clone(spec.Flags), "--server-id=2", "--log-slave-updates")
			replica := sandboxtest.New(t, spec)
			r.exec("CREATE TABLE t (id INT PRIMARY KEY)")
			r.start()
			r.exec("INSERT INTO t VALUES (1)")
			r.expect("insert t 1")
			r.halt()
			r.exec("INSERT INTO t VALUES (2)")
			end, err := r.source.head(t.Context())
			r.must(err)

			r.user = replica
			r.reopen(nil)
			if err := r.tryStart(); !errors.Is(err, connect.ErrPositionLost) {
				t.Fatalf("on a server that is behind: %v", err)
			}
			follow := "CHANGE REPLICATION SOURCE TO SOURCE_HOST = '%s', SOURCE_PORT = %d, SOURCE_USER = '%s', SOURCE_PASSWORD = '%s', " +
				"SOURCE_AUTO_POSITION = 1, GET_SOURCE_PUBLIC_KEY = 1; START REPLICA; DO WAIT_FOR_EXECUTED_GTID_SET('%s', 100)"
			if r.source.MariaDB {
				follow = "CHANGE MASTER TO MASTER_HOST = '%s', MASTER_PORT = %d, MASTER_USER = '%s', MASTER_PASSWORD = '%s', " +
					"MASTER_USE_GTID = slave_pos; START REPLICA; DO MASTER_GTID_WAIT('%s', 100)"
			}
			sandboxtest.Exec(t, replica, "", fmt.Sprintf(follow, r.server.Host, r.server.Port, r.server.User, r.server.Password, end.GTIDs),
				"STOP REPLICA", "INSERT INTO "+r.database+".t VALUES (3)")
			r.start()
			r.expect("insert t 2", "insert t 3")
			r.must(r.log.Barrier(t.Context(), r.table("t")))
			if !r.source.MariaDB {
				sandboxtest.Exec(t, replica, r.database, "SET gtid_next = 'AUTOMATIC:tag'; INSERT INTO t VALUES (4)")
				r.expect("insert t 4")
			}
			r.halt()
			r.start()
			r.expect()
		})
	}
}

func TestPreflight(t *testing.T) {
	eachPrivateServer(t, func(r *rig) {
		rules := func() []string {
			problems, err := r.source.Check(r.Context(), "")
			r.must(err)
			found := map[string]bool{}
			for _, p := range problems {
				found[p.Rule] = true
			}
			delete(found, "locking-reads")
			return slices.Sorted(maps.Keys(found))
		}
		want := func(names ...string) {
			r.Helper()
			if got := rules(); !slices.Equal(got, names) {
				r.Errorf("got %v, want %v", got, names)
			}
		}
		want("no-tables")
		r.exec("CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1), (2)")
		want()
		r.reopen(map[string]string{"tables": r.database + ".t, " + r.database + ".odrers"})
		want("no-tables")

		r.reopen(map[string]string{keyServerID: "5400-5404"})
		r.start()
		if rows, err := r.source.Estimate(r.Context(), r.table("t")); err != nil || rows != 2 {
			r.Errorf("estimated %d rows: %v", rows, err)
		}
		if !r.source.MariaDB {
			want("server-id")
		}
		rival, _, err := r.source.Start(r.Context(), connect.Resume{})
		r.must(err)
		r.wantProblem(<-r.failed, "server-id")
		rival.Close()

		r.exec("SET GLOBAL binlog_format = MIXED", "REVOKE REPLICATION SLAVE ON *.* FROM "+r.user.User)
		r.reopen(nil)
		want("binlog-format", "grants")
		_, err = r.open(map[string]string{"password": "wrong"})
		r.wantProblem(err, "login")
		for _, name := range "abcdefghijklmnopqrst" { // the server refuses each unknown name in a way of its choosing
			_, err = r.open(map[string]string{"username": "unknown_" + string(name)})
			r.wantProblem(err, "login")
		}
	})
}

func TestTLSIsVerified(t *testing.T) {
	r := newRig(t, sandboxtest.New(t, sandbox.Spec{Kind: "mysql", Version: "8.4", TLS: true}))
	r.exec("CREATE TABLE t (id INT PRIMARY KEY)", "SET GLOBAL require_secure_transport = ON")
	for _, mode := range []string{sslVerifyCA, sslVerifyIdentity, sslDisabled} {
		_, err := r.open(map[string]string{keySSLMode: mode})
		if _, ok := errors.AsType[*connect.Problem](err); !ok {
			t.Errorf("%s: got %v", mode, err)
		}
	}
	r.reopen(nil)
	r.reopen(map[string]string{"ssl.ca": r.server.CAFile, "debezium.database.ssl.mode": "verify_ca"})
	r.reopen(map[string]string{"ssl.ca": r.server.CAFile})
	r.start()
	r.exec("INSERT INTO t VALUES (1)")
	r.expect("insert t 1")
}
