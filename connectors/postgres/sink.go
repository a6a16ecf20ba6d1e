package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"cdc/connectors/common"
	"cdc/connectors/sqlsink"
	"cdc/pipeline/change"
	"cdc/pipeline/connect"
	"cdc/pipeline/spec"
)

// Sink writes a source table a.b to table b of schema a.
var Sink = connect.SinkKind{
	Type:    dialect,
	Starter: sinkStarter,
	Options: common.Server(5432).With(connectionOptions...).With(
		spec.Option{Key: "database", Type: spec.String, Required: true, Help: "The database to write to."},
		common.TableIdentifier,
	),
	Abilities:  connect.Abilities{Parallel: true, Partial: true},
	Open:       openSink,
	Name:       sinkName,
	Declare:    sinkDialect{}.Declare,
	Statements: func(s connect.Step) []string { return sqlsink.Shown(shownStatements(s)) },
}

type sink struct {
	reader
	log *slog.Logger
}

func openSink(ctx context.Context, cfg connect.Config) (connect.Sink, error) {
	db, err := openDatabase(ctx, cfg, cfg.Options.String("database"))
	if err != nil {
		return nil, err
	}
	return &sink{reader: reader{db: db}, log: cfg.Log}, nil
}

func (s *sink) Close() { s.db.pool.Close() }

func (s *sink) Check(ctx context.Context) ([]*connect.Problem, error) {
	var readOnly, fsync, create, control bool
	var encoding string
	err := s.db.pool.QueryRow(ctx, `SELECT current_setting('transaction_read_only')::bool, current_setting('fsync')::bool,
  has_database_privilege(current_database(), 'CREATE'), current_setting('server_encoding'),
  EXISTS (SELECT FROM pg_namespace WHERE nspname = '_cdc' AND has_schema_privilege(oid, 'USAGE'))`).
		Scan(&readOnly, &fsync, &create, &encoding, &control)
	if err != nil {
		return nil, s.db.explain(err)
	}
	var problems []*connect.Problem
	add := func(found bool, p connect.Problem) {
		if found {
			p.Message = "Postgres at " + s.db.address() + " " + p.Message
			problems = append(problems, &p)
		}
	}
	user, name := quote(s.db.config.User), quote(s.db.config.Database)
	add(readOnly, connect.Problem{
		Rule: "sink-read-only", Option: "hostname", Message: "is read-only for user " + user,
		Fix: "point the sink at the primary, and turn default_transaction_read_only off for the user",
	})
	add(!create, connect.Problem{
		Rule: "grants", Option: "username", Warning: control, Message: "does not let " + user + " create schemas in database " + name,
		Fix: "GRANT CREATE ON DATABASE " + name + " TO " + user + ";",
	})
	add(!fsync, connect.Problem{
		Rule: "sink-durability", Warning: true, Message: "has fsync off, so a power cut loses rows that the source has let go of",
		Fix: "ALTER SYSTEM SET fsync = on;",
	})
	add(encoding != "UTF8", connect.Problem{
		Rule: "sink-encoding", Option: "database", Warning: true, Message: "keeps database " + name + " in " + encoding + ", which cannot hold all text",
		Fix: "use a database created with ENCODING 'UTF8'",
	})
	return problems, nil
}

func (s *sink) Describe(ctx context.Context, ids []change.TableID) (map[change.TableID]*change.Table, error) {
	found, err := s.db.relations(ctx, ids)
	tables := make(map[change.TableID]*change.Table, len(found))
	for id, r := range found {
		tables[id] = r.table(id, r.Primary)
	}
	return tables, err
}

func (s *sink) Empty(ctx context.Context, id change.TableID) (bool, error) {
	var empty bool
	err := s.db.pool.QueryRow(ctx, "SELECT NOT EXISTS (SELECT FROM "+quoteTable(id)+")", pgx.QueryExecModeExec).Scan(&empty)
	return empty, s.classify(err, id)
}

func (s *sink) Records(ctx context.Context, pipeline, prefix string) (map[string][]byte, error) {
	// Keys are ASCII, so DEL sorts after every key with the prefix.
	rows, _ := s.db.pool.Query(ctx, "SELECT name, value FROM _cdc.records WHERE pipeline = $1 AND name >= $2 AND name < $3", pipeline, prefix, prefix+"\x7f")
	records := map[string][]byte{}
	var key string
	var value []byte
	_, err := pgx.ForEachRow(rows, []any{&key, &value}, func() error {
		records[key] = value
		return nil
	})
	if sqlState(err) == codeNoTable {
		return records, nil
	}
	return records, s.classify(err, sqlsink.RecordTable.ID)
}

func (s *sink) Post(ctx context.Context, pipeline string, records []connect.Record) error {
	if err := s.prepareControl(ctx); err != nil {
		return err
	}
	batch := new(pgx.Batch) // a batch is one transaction
	batch.Queue(durableSQL(true))
	for _, r := range records {
		if r.Value == nil {
			batch.Queue("DELETE FROM _cdc.records WHERE pipeline = $1 AND name = $2", pipeline, r.Key)
		} else {
			batch.Queue("INSERT INTO _cdc.records VALUES ($1, $2, $3) ON CONFLICT DO NOTHING", pipeline, r.Key, r.Value)
		}
	}
	return s.classify(s.db.pool.SendBatch(ctx, batch).Close(), sqlsink.RecordTable.ID)
}

// durableSQL overrides a default that would acknowledge a commit early, and keeps a stricter one.
func durableSQL(local bool) string {
	return fmt.Sprintf("SELECT set_config('synchronous_commit', 'on', %t) WHERE current_setting('synchronous_commit') IN ('off', 'local')", local)
}

const (
	// oneCreator takes turns, because IF NOT EXISTS fails when two sessions race.
	oneCreator = "SELECT pg_advisory_xact_lock(1667523328, 0); "

	// The fill factor leaves room for a row that is rewritten at every commit to stay on its page.
	controlTables = `CREATE TABLE IF NOT EXISTS _cdc.owners (pipeline text PRIMARY KEY, epoch bigint NOT NULL, token bigint NOT NULL);
CREATE TABLE IF NOT EXISTS _cdc.records (pipeline text COLLATE "C", name text COLLATE "C", value bytea NOT NULL,
  PRIMARY KEY (pipeline, name)) WITH (fillfactor = 50)`
)

// prepareControl looks before it creates, since even IF NOT EXISTS needs the right to create.
func (s *sink) prepareControl(ctx context.Context) error {
	var schema, tables bool
	err := s.db.pool.QueryRow(ctx, "SELECT to_regnamespace('_cdc') IS NOT NULL, to_regclass('_cdc.records') IS NOT NULL").Scan(&schema, &tables)
	if err == nil && !tables {
		create := controlTables
		if !schema {
			create = "CREATE SCHEMA IF NOT EXISTS _cdc; " + create
		}
		_, err = s.db.pool.Exec(ctx, oneCreator+create)
	}
	return s.classify(err, sqlsink.RecordTable.ID)
}

// classify sorts an error met on a table into Rejected, Problem or passing fault.
func (s *sink) classify(err error, id change.TableID) error {
	server, ok := errors.AsType[*pgconn.PgError](err)
	if _, connecting := errors.AsType[*pgconn.ConnectError](err); !ok || connecting {
		return s.db.explain(err)
	}
	switch code, class := server.Code, server.Code[:2]; {
	case code == codeNoTable || code == codeNoSchema:
		return sqlsink.Vanished(id)
	case code == codeDenied:
		user := quote(s.db.config.User)
		return &connect.Problem{
			Rule: "grants", Option: "username", Err: err,
			Message: fmt.Sprintf("user %s may not write the sink table %s: %s", user, id, server.Message),
			Fix: "GRANT USAGE, CREATE ON SCHEMA " + quote(cmp.Or(id.Schema, "public")) + " TO " + user + "; ALTER TABLE IF EXISTS " + quoteTable(id) + " OWNER TO " + user +
				"; -- or, for a schema that is not there yet, grant CREATE on the database",
		}
	case code == "22P03" || code == "22P04": // the table changed under a binary COPY, and a restart reads it anew
		return err
	case class == "21" || class == "22" || class == "23" || class == "54" || class == "P0":
		return sinkRejection(server)
	case class == "42" || class == "0A" || class == "2B" || code == "55000":
		return sqlsink.Reshaped(id, server.Message)
	default:
		return err
	}
}

var (
	quotedValue = regexp.MustCompile(`(?s)".*"|0x[0-9a-f]{2}`)
	copyColumn  = regexp.MustCompile(`(?m)^COPY [^\n]*?, line \d+, column ([^:\n]+)`)
)

// sinkRejection leaves out the server's detail and context, which quote whole rows.
func sinkRejection(server *pgconn.PgError) *connect.Rejected {
	r := &connect.Rejected{Column: server.ColumnName, Reason: server.Message}
	switch server.Code[:2] {
	case "22":
		r.Reason = quotedValue.ReplaceAllString(r.Reason, "...")
	case "P0":
		r.Reason = "a trigger on the sink table raised an error; the server's log has it"
	}
	if m := copyColumn.FindStringSubmatch(server.Where); m != nil && r.Column == "" {
		r.Column = m[1]
	}
	return r
}
