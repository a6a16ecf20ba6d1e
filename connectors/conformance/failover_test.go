//go:build full

package conformance

import (
	"database/sql"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"cdc/connectors/sandbox"
	"cdc/connectors/sandbox/sandboxtest"
	"cdc/pipeline/ops"
)

// cluster is a primary with one replica.
type cluster struct {
	source           *source
	primary, replica *sandbox.Server
	// promoted is the application's pool on the replica.
	promoted *sql.DB
	// ready succeeds once the replica could serve the pipeline, and level once it has all that the primary has.
	ready, level func() error
	// promote ends replication, and goAlone lets the old primary send its log all the same.
	promote, goAlone func()
}

var clusters = map[string]func(*testing.T) *cluster{"mysql": mysqlCluster, "postgres": postgresCluster}

func holdsTrue(t *testing.T, db *sql.DB, query string, args ...any) error {
	var yes bool
	if err := db.QueryRowContext(t.Context(), query, args...).Scan(&yes); err != nil || yes {
		return err
	}
	return fmt.Errorf("not yet true: %s", query)
}

func mysqlCluster(t *testing.T) *cluster {
	server := func(id string) *sandbox.Server {
		return sandboxtest.New(t, sandbox.Spec{Kind: "mysql", Version: "8.4", Flags: []string{"--gtid-mode=ON", "--enforce-gtid-consistency=ON", "--server-id=" + id}})
	}
	c := &cluster{primary: server("1"), replica: server("2")}
	sandboxtest.Exec(t, c.replica, "", "FLUSH BINARY LOGS", "CREATE DATABASE its_own", // so that files and offsets differ
		fmt.Sprintf("CHANGE REPLICATION SOURCE TO SOURCE_HOST = '%s', SOURCE_PORT = %d, SOURCE_USER = '%s', SOURCE_PASSWORD = '%s', "+
			"SOURCE_AUTO_POSITION = 1, GET_SOURCE_PUBLIC_KEY = 1", c.primary.Host, c.primary.Port, c.primary.User, c.primary.Password),
		"START REPLICA")
	c.source = mysqlSource(t, c.primary)
	c.promoted = openUnpooled(t, c.replica, c.source.schema)
	old := c.source.db
	c.level = func() error {
		var executed string
		check(t, old.QueryRowContext(t.Context(), "SELECT @@GLOBAL.gtid_executed").Scan(&executed))
		return holdsTrue(t, c.promoted, "SELECT GTID_SUBSET(?, @@GLOBAL.gtid_executed)", executed)
	}
	c.ready = func() error { return holdsTrue(t, c.promoted, "SELECT count(*) > 0 FROM visits") }
	c.promote = func() { sandboxtest.Exec(t, c.replica, "", "STOP REPLICA", "RESET REPLICA ALL") }
	c.goAlone = func() {} // MySQL never waits for a replica
	return c
}

func postgresCluster(t *testing.T) *cluster {
	c := &cluster{primary: sandboxtest.New(t, sandbox.Spec{Kind: "postgres", Version: "18"})}
	c.source = postgresSource(t, c.primary)
	dir := filepath.Join(t.TempDir(), "data")
	backup := exec.CommandContext(t.Context(), filepath.Join(c.primary.Bin, "pg_basebackup"), "--pgdata", dir, "--dbname", c.primary.DSN(""),
		"--checkpoint=fast", "--no-sync", "--write-recovery-conf", "--create-slot", "--slot=standby")
	if out, err := backup.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	// The copy has the primary's passwords, not the one that the sandbox makes up for it.
	check(t, os.WriteFile(filepath.Join(dir, "pg_hba.conf"), []byte("host all all 127.0.0.1/32 trust\n"), 0o600))
	c.replica = sandboxtest.New(t, sandbox.Spec{
		Kind: "postgres", Version: "18", Template: dir, Flags: []string{"--hot_standby_feedback=on", "--sync_replication_slots=on"},
	})
	sandboxtest.Exec(t, c.primary, "", "ALTER SYSTEM SET synchronized_standby_slots = 'standby'", "SELECT pg_reload_conf()")
	c.promoted = openUnpooled(t, c.replica, c.source.block["slot.name"].(string))
	old := sandboxtest.Open(t, c.primary, "")
	c.level = func() error {
		return holdsTrue(t, old, "SELECT replay_lsn >= pg_current_wal_flush_lsn() FROM pg_stat_replication WHERE application_name = 'walreceiver'")
	}
	c.ready = func() error {
		// The copy of a slot lasts only once the slot has moved past what the standby has discarded.
		sandboxtest.Exec(t, c.primary, "", "SELECT pg_log_standby_snapshot()")
		return holdsTrue(t, c.promoted, "SELECT synced AND NOT temporary FROM pg_replication_slots")
	}
	c.promote = func() { check(t, holdsTrue(t, c.promoted, "SELECT pg_promote()")) }
	c.goAlone = func() {
		sandboxtest.Exec(t, c.primary, "", "ALTER SYSTEM RESET synchronized_standby_slots", "SELECT pg_reload_conf()")
	}
	return c
}

// floatingAddress is a loopback port that leads to one server at a time, as a virtual IP does.
type floatingAddress struct {
	port   int
	mu     sync.Mutex
	server *sandbox.Server
	conns  []net.Conn
}

func newFloatingAddress(t *testing.T, server *sandbox.Server) *floatingAddress {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.ParseIP(server.Host)})
	check(t, err)
	a := &floatingAddress{port: listener.Addr().(*net.TCPAddr).Port, server: server}
	t.Cleanup(func() { listener.Close(); a.move(nil) })
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			a.forward(t, client)
		}
	}()
	return a
}

func (a *floatingAddress) forward(t *testing.T, client net.Conn) {
	a.mu.Lock()
	defer a.mu.Unlock()
	var server net.Conn
	if a.server != nil {
		server, _ = new(net.Dialer).DialContext(t.Context(), "tcp", a.server.Addr()) // the client sees the failure
	}
	if server == nil {
		client.Close()
		return
	}
	a.conns = append(a.conns, client, server)
	for _, ends := range [][2]net.Conn{{client, server}, {server, client}} {
		go func() {
			_, _ = io.Copy(ends[0], ends[1])
			ends[0].Close()
		}()
	}
}

// move cuts every connection, and leads new ones to server, or nowhere if that is nil.
func (a *floatingAddress) move(server *sandbox.Server) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, conn := range a.conns {
		conn.Close()
	}
	a.server, a.conns = server, nil
}

// failover is a pipeline that streams from a cluster's primary under load.
type failover struct {
	*pipeline
	cluster *cluster
	address *floatingAddress
	runner  *runner
	load    func() *workload
	writer  *workload
}

func eachCluster(t *testing.T, test func(*testing.T, *failover)) {
	for _, kind := range sortedKeys(clusters) {
		t.Run(kind, func(t *testing.T) { test(t, newFailover(t, clusters[kind](t))) })
	}
}

func newFailover(t *testing.T, c *cluster) *failover {
	const accounts = 500
	from := *c.source // whose pool is replaced, while the original cleans up the primary
	f := &failover{pipeline: newPipeline(t, &from, sharedPostgresSink(t)), cluster: c, address: newFloatingAddress(t, c.primary)}
	from.block["port"] = f.address.port
	f.createAccounts(accounts)
	f.createVisits(100)
	moves := transfers(accounts)
	f.load = func() *workload { return f.write(moves, f.twins) }
	f.writer, f.runner = f.load(), f.start()
	f.runner.until("the log flows", f.holds("visits", 200))
	f.runner.until("the replica is ready", c.ready)
	return f
}

// switchOver moves the application, and then the pipeline, to the replica.
func (f *failover) switchOver() {
	f.source.db = f.cluster.promoted
	f.writer = f.load()
	await(f.t, "the new primary has writes of its own", f.writer.passes(50))
	f.address.move(f.cluster.replica)
}

// refuses expects the runner to stop at a gap with the sink untouched, and the way out to work.
func (f *failover) refuses() {
	before := len(f.sinkColumn("visits", "page"))
	f.runner.expectExit(exitFailed, "--resnapshot")
	f.start().expectExit(exitFailed, "--resnapshot")
	if after := len(f.sinkColumn("visits", "page")); after != before {
		f.t.Errorf("the sink went from %d to %d rows across a gap", before, after)
	}
	f.start("--resnapshot", "--until-caught-up").expectExit(0)
	f.writer.stop()
	f.catchUp()
}

// promoteAheadOfSink cuts the link, and promotes the replica once it has writes that the sink lacks.
func (f *failover) promoteAheadOfSink() {
	f.address.move(nil)
	await(f.t, "the old primary has writes that the sink lacks", f.writer.passes(50))
	f.writer.stop()
	await(f.t, "the replica has them", f.cluster.level)
	f.cluster.promote()
}

// TestFailover cuts the link in mid-stream. The same process has to go on from the promoted replica, with no copy.
func TestFailover(t *testing.T) {
	eachCluster(t, func(t *testing.T, f *failover) {
		f.promoteAheadOfSink()
		f.switchOver()
		f.exec("ALTER TABLE accounts ADD COLUMN region INT")
		f.runner.until("the log flows again", f.writer.passes(200))
		f.writer.stop()
		f.runner.until("it is equal", f.diff)
		f.runner.until("it is healthy", f.shows(healthy))
		f.runner.interrupt()
		if f.runner.says("copying again")() == nil {
			t.Error("a table was copied again")
		}
		f.exec("DELETE FROM visits WHERE page = 3")
		f.catchUp()
	})
}

// TestFailoverThatLostCommits promotes a replica that lacks transactions which the sink has.
func TestFailoverThatLostCommits(t *testing.T) {
	eachCluster(t, func(t *testing.T, f *failover) {
		f.writer.stop()
		await(t, "the replica is level", f.cluster.level)
		f.cluster.promote()
		f.cluster.goAlone()
		f.exec("INSERT INTO accounts VALUES (9999, 0, 'lost')", "INSERT INTO visits VALUES (0, 'lost')")
		f.runner.until("the sink has what the replica lacks", f.diff)
		f.address.move(nil)
		f.switchOver()
		f.refuses()
	})
}

// TestFailoverWithoutTheLog promotes a replica that has every row, but not the log that the sink still needs.
func TestFailoverWithoutTheLog(t *testing.T) {
	eachCluster(t, func(t *testing.T, f *failover) {
		f.promoteAheadOfSink()
		if f.cluster.replica.Kind == "mysql" {
			purgeBinlogs(t, f.cluster.promoted)
		} else {
			check(t, holdsTrue(t, f.cluster.promoted, "SELECT count(pg_drop_replication_slot(slot_name)) = 1 FROM pg_replication_slots"))
		}
		f.switchOver()
		f.refuses()
	})
}

// TestFailoverAfterReadOfLostRows has Postgres hold its log back for a standby that is gone, while a copy reads
// rows that will not survive. The position is sound, so only copying again can take them out of the sink.
func TestFailoverAfterReadOfLostRows(t *testing.T) {
	f := newFailover(t, postgresCluster(t))
	f.writer.stop()
	await(t, "the replica is level", f.cluster.level)
	f.runner.until("so is the sink", f.diff)
	f.cluster.promote()
	f.exec("INSERT INTO accounts VALUES (9999, 0, 'lost')")
	backfill := f.command("backfill", "accounts")
	f.runner.until("the copy has read the row", f.diff)
	backfill.kill()
	f.runner.until("the copy is stored as done", f.shows(func(s *ops.Status) bool { return len(s.Backfill) == 0 }))
	f.address.move(nil)
	check(t, holdsTrue(t, f.cluster.promoted, "SELECT pg_switch_wal() IS NOT NULL")) // past anything that was read
	f.switchOver()
	f.writer.stop()
	f.runner.until("it is equal", f.diff)
}

func TestResnapshotAfterPurgedBinlog(t *testing.T) {
	p := newPipeline(t, mysqlSource(t, sandboxtest.New(t, sandbox.Spec{Kind: "mysql", Version: "8.4"})), sqliteSink(t))
	recoverLostLog(t, p, func() { purgeBinlogs(t, p.source.db) })
}

func purgeBinlogs(t *testing.T, db *sql.DB) {
	await(t, "the old binlogs are gone", func() error {
		var file, unused string
		_, err := db.ExecContext(t.Context(), "FLUSH BINARY LOGS")
		check(t, err)
		check(t, db.QueryRowContext(t.Context(), "SHOW BINARY LOG STATUS").Scan(&file, &unused, &unused, &unused, &unused))
		_, err = db.ExecContext(t.Context(), "PURGE BINARY LOGS TO '"+file+"'")
		check(t, err)
		var first string
		if check(t, db.QueryRowContext(t.Context(), "SHOW BINARY LOGS").Scan(&first, &unused, &unused)); first != file {
			return fmt.Errorf("%s is still being read", first)
		}
		return nil
	})
}
