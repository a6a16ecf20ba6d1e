package conformance

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"cdc/connectors/sandbox"
	"cdc/connectors/sandbox/sandboxtest"
)

const createNotes = "CREATE TABLE notes (id int PRIMARY KEY)"

// refused expects a run to end with one message, whose cause and fix match the patterns.
func (p *pipeline) refused(cause, fix string) (output string) {
	p.t.Helper()
	before := p.created()
	r := p.start()
	r.expectExit(exitFailed, `\A(.* rule=plain-secret .*\n)*[^\n]*`+cause+`[^\n]*\n\s*help: [^\n]*`+fix+`[^\n]*\n\z`)
	if after := p.created(); after != before {
		p.t.Fatalf("the source had %d slots and publications, and has %d after the refusal", before, after)
	}
	return r.output()
}

func (p *pipeline) created() (n int) {
	if p.source.leftBehind != "" {
		check(p.t, p.source.db.QueryRowContext(p.t.Context(), p.source.leftBehind).Scan(&n))
	}
	return n
}

// with sets a key while f runs.
func (b block) with(key string, value any, f func()) {
	old := b[key]
	b[key] = value
	f()
	b[key] = old
}

// withNotes returns a pipeline of one table that has a row.
func withNotes(t *testing.T, from *source, to *sink) *pipeline {
	p := newPipeline(t, from, to)
	p.exec(createNotes, "INSERT INTO notes VALUES (1)")
	return p
}

func parallel(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		test(t)
	})
}

func TestWrongLoginIsRefused(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"mysql", "postgres"} {
		parallel(t, kind, func(t *testing.T) {
			p := withNotes(t, sources[kind](t), sinks[kind](t))
			closed, err := sandbox.FreePort()
			check(t, err)
			for end, b := range map[string]block{"source": p.source.block, "sink": p.sink.block} {
				b.with("password", "s3cret-wrong", func() { p.refused(end+": .*refused .*password", "password") })
				b.with("port", closed, func() { p.refused(fmt.Sprintf("%s: .*:%d.*connection refused", end, closed), "hostname and port") })
			}
			p.catchUp()
		})
	}
}

func TestTransactionPoolerIsRefused(t *testing.T) {
	t.Parallel()
	p := withNotes(t, sharedPostgresSource(t), sharedPostgresSink(t))
	port := sandboxtest.Pooler(t, sandboxtest.Postgres(t), "transaction").Port
	for end, b := range map[string]block{"source": p.source.block, "sink": p.sink.block} {
		b.with("port", port, func() { p.refused(end+": .*transaction pooler", "the server itself") })
	}
}

func TestWrongSettingIsRefused(t *testing.T) {
	t.Parallel()
	parallel(t, "postgres", func(t *testing.T) {
		server := sandboxtest.New(t, sandbox.Spec{Kind: "postgres", Flags: []string{"--wal_level=replica"}})
		withNotes(t, postgresSource(t, server), sqliteSink(t)).refused("wal_level is replica", "SET wal_level = logical")

		p := withNotes(t, sharedPostgresSource(t), postgresSink(t, server))
		sandboxtest.Exec(t, server, "", fmt.Sprintf("ALTER ROLE %s SET default_transaction_read_only = on", p.sink.block["username"]))
		p.refused("is read-only", "default_transaction_read_only")
	})
	parallel(t, "mysql", func(t *testing.T) {
		server := sandboxtest.New(t, sandbox.Spec{Kind: "mysql"})
		from, into := withNotes(t, mysqlSource(t, server), sqliteSink(t)), withNotes(t, sharedPostgresSource(t), mysqlSink(t, server, sameName))
		sandboxtest.Exec(t, server, "", "SET GLOBAL binlog_format = 'STATEMENT'")
		from.refused("binlog_format is STATEMENT", "binlog_format = ROW")
		sandboxtest.Exec(t, server, "", "SET GLOBAL binlog_format = 'ROW', read_only = ON")
		into.refused("is read-only", "the primary")
	})
}

var grantStatements = regexp.MustCompile(`(GRANT|ALTER ROLE) .*;`)

// mend takes a grant away, expects a refusal, and runs the statements that its message gives.
func (p *pipeline) mend(server *sandbox.Server, database, revoke, cause string) {
	p.t.Helper()
	sandboxtest.Exec(p.t, server, database, revoke)
	_, fix, _ := strings.Cut(p.refused(cause, "(GRANT|ALTER ROLE) "), "help: ")
	sandboxtest.Exec(p.t, server, database, grantStatements.FindString(fix))
}

func TestMissingGrantIsRefusedWithAFixThatWorks(t *testing.T) {
	t.Parallel()
	parallel(t, "postgres", func(t *testing.T) {
		server, p := sandboxtest.Postgres(t), withNotes(t, sharedPostgresSource(t), sharedPostgresSink(t))
		reader, from := p.source.block["username"].(string), p.source.block["slot.name"].(string)
		writer, to := p.sink.block["username"].(string), p.sink.block["database"].(string)
		p.mend(server, from, "ALTER ROLE "+reader+" NOREPLICATION", "may not replicate")
		p.mend(server, from, "REVOKE SELECT ON notes FROM "+reader, "may not read")
		p.mend(server, from, "REVOKE CREATE ON DATABASE "+from+" FROM "+reader, "may not create the publication")
		p.mend(server, to, "ALTER DATABASE "+to+" OWNER TO CURRENT_USER", "create schemas")
		// This one shows only when the table is created, which is after the slot.
		p.mend(server, to, "REVOKE CREATE ON SCHEMA public FROM PUBLIC, "+writer, "permission denied for schema public")
		p.catchUp()
	})
	parallel(t, "mysql source", func(t *testing.T) {
		server, p := sandboxtest.MySQL(t), withNotes(t, sharedMySQLSource(t), sqliteSink(t))
		from := fmt.Sprint(" ON *.* FROM ", p.source.block["username"])
		p.mend(server, "", "REVOKE REPLICATION SLAVE"+from, "(?i:REPLICATION SLAVE)")
		p.mend(server, "", "REVOKE REPLICATION CLIENT"+from, "(REPLICATION CLIENT|BINLOG MONITOR)")
		p.mend(server, "", "REVOKE SELECT"+from, "no table that the account can see")
		p.catchUp()
	})
	parallel(t, "mysql sink", func(t *testing.T) {
		server, p := sandboxtest.MySQL(t), withNotes(t, sharedPostgresSource(t), sharedMySQLSink(t))
		user := p.sink.block["username"].(string)
		p.mend(server, "", "REVOKE ALL ON *.* FROM "+user, "_cdc.records")
		p.mend(server, "", "SELECT 1", "may not write the sink table")
		p.catchUp()
	})
}

func TestLostLogIsRefusedUntilResnapshot(t *testing.T) {
	t.Parallel()
	lose := func(p *pipeline, cause string, how func()) {
		p.catchUp()
		p.exec("INSERT INTO notes VALUES (2)", "DELETE FROM notes WHERE id = 1")
		how()
		p.refused(cause, "--resnapshot")
		p.start("--resnapshot", "--until-caught-up").expectExit(0)
		check(p.t, p.diff())
	}
	parallel(t, "postgres", func(t *testing.T) {
		p := withNotes(t, sharedPostgresSource(t), sharedMySQLSink(t))
		lose(p, "slot .* is gone", func() {
			await(t, "the slot is dropped", func() error {
				_, err := p.source.db.ExecContext(t.Context(), "SELECT pg_drop_replication_slot($1)", p.source.block["slot.name"])
				return err
			})
		})
	})
	for name, flags := range map[string][]string{"mysql": nil, "mysql with GTIDs": {"--gtid-mode=ON", "--enforce-gtid-consistency=ON"}} {
		parallel(t, name, func(t *testing.T) {
			server := sandboxtest.New(t, sandbox.Spec{Kind: "mysql", Version: "8.4", Flags: flags})
			p := withNotes(t, mysqlSource(t, server), sharedPostgresSink(t))
			lose(p, "purged", func() {
				p.source.disconnect() // a file that is being sent is not purged
				sandboxtest.Exec(t, server, "", "FLUSH BINARY LOGS", "PURGE BINARY LOGS TO 'binlog.000002'")
			})
		})
	}
}
