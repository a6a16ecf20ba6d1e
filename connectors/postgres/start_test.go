package postgres

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"cdc/connectors/sandbox"
	"cdc/connectors/sandbox/sandboxtest"
	"cdc/pipeline/connect"
)

func (f *fixture) lost(r connect.Resume, phrase string) {
	f.Helper()
	err := f.refused(r)
	f.problem(err, "position-lost", phrase, "--resnapshot")
	f.expect(errors.Is(err, connect.ErrPositionLost), true)
}

func (f *fixture) rules() string {
	f.Helper()
	problems, err := f.source.Check(f.ctx, f.state)
	f.must(err)
	var rules []string
	for _, p := range problems {
		if !p.Warning {
			rules = append(rules, p.Rule)
		}
	}
	return strings.Join(rules, " ")
}

func TestTablesWithoutAnIdentityAreRefusedBeforeAnythingIsCreated(t *testing.T) {
	t.Parallel()
	f := newFixture(t, oneTable+`; CREATE TABLE scratch (id int); CREATE TABLE ranks (id int PRIMARY KEY DEFERRABLE);
		CREATE TABLE muted (id int PRIMARY KEY); ALTER TABLE muted REPLICA IDENTITY NOTHING; CREATE UNLOGGED TABLE cache (id int PRIMARY KEY)`)
	f.expect(f.rules(), "unlogged-table replica-identity replica-identity replica-identity")
	f.problem(f.refused(connect.Resume{}), "unlogged-table", "scratch", "ranks", "muted", `"cache" SET LOGGED`)
	f.expect(f.created()+f.state, "")
	f.with("tables", f.name+".public.nothing").expect(f.rules(), "no-tables")
	f.with("tables", "t", "database-name", f.name).start(connect.Resume{})
	f.exec("UPDATE scratch SET id = 1")
}

func TestAnIdleSlotAdvancesButNeverPastTheCheckpoint(t *testing.T) {
	t.Parallel()
	f := newFixture(t, oneTable+"; CREATE SCHEMA other; CREATE TABLE other.t (n int)")
	r := f.start(connect.Resume{})
	confirmed := func() string {
		return f.text("SELECT confirmed_flush_lsn || '@1' FROM pg_replication_slots WHERE slot_name = $1", f.name)
	}
	f.exec("INSERT INTO other.t VALUES (1)")
	stored := connect.Resume{Tables: r.Tables}
	r.await("an idle position", func() bool { stored.Position = r.position; return r.position != r.Position })
	r.Confirm(stored.Position)
	f.eventually("the slot advances", func() bool { return confirmed() == string(stored.Position) })
	f.exec("INSERT INTO t VALUES (1, 'a')")
	r.sees("insert t 1|a")
	r.stop()
	f.expect(confirmed(), stored.Position)

	r = f.start(stored)
	r.sees("insert t 1|a")
	r.stop()
	retention, err := f.source.Retention(f.ctx, stored.Position)
	f.must(err)
	f.expect(retention.Behind > 0 && retention.Held >= retention.Behind && !retention.Lost, true)

	f.exec("SELECT pg_replication_slot_advance('" + f.name + "', pg_current_wal_lsn())")
	f.lost(stored, "advanced")
	f.exec(dropSlotSQL(f.name))
	f.lost(stored, "gone")
	retention, err = f.source.Retention(f.ctx, stored.Position)
	f.must(err)
	f.expect(retention.Lost, true)
	f.lost(connect.Resume{Position: "FF/0@1"}, "history")
	f.lost(connect.Resume{Position: "0/1@2"}, "history")
	f.state = `{"system":"1","database":"shop"}`
	f.lost(stored, "system 1")

	stored.Afresh = true
	r = f.start(stored)
	f.exec("DELETE FROM t")
	r.sees("delete t 1|(not logged)")
}

func TestSlotOwnership(t *testing.T) {
	t.Parallel()
	f := newFixture(t, oneTable)
	f.exec("SELECT pg_create_logical_replication_slot('" + f.name + "', 'pgoutput')")
	f.problem(f.refused(connect.Resume{}), "slot-owner", "--adopt")
	f.expect(f.created(), f.name)
	r := f.start(connect.Resume{Adopt: true})
	if f.source.db.version >= 170000 {
		f.expect(f.text("SELECT failover FROM pg_replication_slots WHERE slot_name = $1", f.name), true)
	}

	second := f.blocks(func() error {
		l, _, err := f.source.Start(f.ctx, connect.Resume{Position: r.Position, Tables: r.Tables, State: f.state})
		if err == nil {
			l.Close()
		}
		return err
	})
	r.stop()
	second()

	for _, apply := range []bool{false, true} {
		items, err := f.source.Retire(f.ctx, f.state, apply)
		f.must(err)
		f.expect(items, []string{"replication slot " + f.name, "publication " + f.name + "_pub"})
	}
	f.expect(f.created(), "")
}

func TestAReaderOfSomeoneElsesPublication(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.sudo(oneTable)
	f.with(keyPublication, "it's DBA").expect(f.rules(), "publication grants")
	f.problem(f.refused(connect.Resume{}), "publication", `CREATE PUBLICATION "it's DBA" FOR TABLE ONLY "public"."t"`, "GRANT SELECT")
	f.sudo(`CREATE PUBLICATION "it's DBA" FOR TABLE t; ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO PUBLIC; GRANT SELECT ON t TO PUBLIC`,
		"ALTER DATABASE "+f.name+" OWNER TO postgres")
	r := f.start(connect.Resume{})
	f.sudo("INSERT INTO t VALUES (1, 'a')", "CREATE TABLE late (id int PRIMARY KEY)")
	r.sees("insert t 1|a")
	f.expect([]any{f.logged.has("ADD TABLE ONLY"), f.rules()}, "[true ]")
	f.sudo(`ALTER PUBLICATION "it's DBA" ADD TABLE late`)
	r.sees("schema late (1:id)")
	f.sudo(`ALTER PUBLICATION "it's DBA" DROP TABLE t; DELETE FROM t; ALTER PUBLICATION "it's DBA" ADD TABLE t`)
	r.sees("schema t (1:id, 2:v)", "stale t")
	f.sudo(`ALTER PUBLICATION "it's DBA" DROP TABLE t`)
	f.problem(<-r.ended, "publication", `"t"`)
	r.stop()
	_, err := f.source.Retire(f.ctx, f.state, true)
	f.must(err)
	f.expect(f.created(), "it's DBA")
}

func TestRowSecurityIsNotMistakenForAnEmptyTable(t *testing.T) {
	t.Parallel()
	f := newFixture(t, oneTable+"; ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY")
	f.expect(f.rules(), "row-security")
	_, err := f.source.Split(f.ctx, connect.Query{Table: f.table("t")}, 2)
	f.problem(err, "grants", "BYPASSRLS")
}

func TestStartupModes(t *testing.T) {
	t.Parallel()
	f := newFixture(t, oneTable)
	r := f.with(keyMode, "snapshot").start(connect.Resume{})
	f.expect([]bool{r.SkipCopy, r.Bounded}, "[false true]")
	r = f.start(r.halt(r.Tables))
	f.expect(r.take()[0], "stale t")
	r.stop()
	f.eventually("nothing is left", func() bool { return f.created() == "" })

	f.with(keyMode, "committed-offset").problem(f.refused(connect.Resume{}), "slot")
	f.exec("INSERT INTO t VALUES (1, 'before')")
	r = f.with(keyMode, "latest-offset").start(connect.Resume{})
	f.expect([]bool{r.SkipCopy, r.Bounded}, "[true false]")
	r.sees()
	r.halt(nil)

	f.exec("INSERT INTO t VALUES (2, 'after')")
	f.state = ""
	r = f.with(keyMode, "committed-offset").start(connect.Resume{})
	f.expect(r.SkipCopy, true)
	r.sees("insert t 2|after")
}

func TestATemporaryLogDisturbsNothing(t *testing.T) {
	t.Parallel()
	f := newFixture(t, oneTable+"; CREATE TABLE u (LIKE t INCLUDING ALL)",
		"CREATE PUBLICATION cdc_temporary_0; COMMENT ON PUBLICATION cdc_temporary_0 IS "+literal(ownMark("cdc_temporary_0")))
	real := f.with("tables", f.name+".public.t").start(connect.Resume{})
	trial := f.with("tables", f.name+".public.[tu]").start(connect.Resume{Temporary: true})
	f.exec("INSERT INTO t VALUES (1, 'a'); INSERT INTO u VALUES (2, 'b')")
	trial.sees("insert t 1|a", "insert u 2|b")
	trial.stop()
	real.sees("insert t 1|a")
	f.eventually("only the pipeline's own are left", func() bool { return f.created() == f.name+" "+f.name+"_pub" })
}

func TestSlotCreationSaysWhatItWaitsFor(t *testing.T) {
	t.Parallel()
	f := fixtureOn(t, sandboxtest.New(t, sandbox.Spec{Kind: "postgres", Flags: []string{"--max_replication_slots=1"}}), oneTable)
	tx := f.begin("INSERT INTO t VALUES (1, 'a')")
	var pid int
	f.must(tx.QueryRowContext(f.ctx, "SELECT pg_backend_pid()").Scan(&pid))
	ctx, cancel := context.WithCancel(f.ctx)
	defer cancel()
	failed := make(chan error)
	go func() {
		_, _, err := f.source.Start(ctx, connect.Resume{Remember: f.remember})
		failed <- err
	}()
	f.eventually("the log names the transaction", func() bool { return f.logged.has(fmt.Sprint("pid ", pid)) })
	cancel()
	f.expect(<-failed != nil, true)
	f.expect(f.created(), "")

	f.must(tx.Commit())
	f.exec("SELECT pg_create_logical_replication_slot('leaked', 'pgoutput')")
	problems, err := f.source.Check(f.ctx, "")
	f.must(err)
	f.problem(problems[0], "leaked-slot", "pg_drop_replication_slot('leaked')")
	f.problem(problems[1], "free-slots", "ALTER SYSTEM SET max_replication_slots")
	f.problem(f.refused(connect.Resume{}), "free-slots")
	f.expect(f.created()+parseClaim(f.state).Slot, "leaked")
}

func TestMisspeltEntryOfTables(t *testing.T) {
	t.Parallel()
	f := newFixture(t, partitioned)
	problems, err := f.with("database-name", f.name, "tables", "t, public.t1, odrers").source.Check(f.ctx, "")
	f.must(err)
	var warned []string
	for _, p := range problems {
		if p.Rule == "no-tables" && p.Warning {
			warned = append(warned, strings.Split(p.Message, `"`)[1])
		}
	}
	f.expect(warned, "[odrers]")
}
