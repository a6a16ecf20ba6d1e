package snowflake

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/snowflakedb/gosnowflake/v2"

	"cdc/connectors/ledger"
	"cdc/connectors/sqlsink"
	"cdc/connectors/warehouse"
	"cdc/pipeline/change"
	"cdc/pipeline/connect"
)

// Snowflake's error numbers.
const (
	codeNoWarehouse = 606
	codeBadColumn   = 904
	codeExists      = 2002
	codeNoObject    = 2003
	codeNoScope     = 2043
	codeDenied      = 3001
	codeBadSession  = 390201
)

// restrain stops the driver from loading its native library, from probing cloud metadata
// addresses and from logging. It reads these settings only when it first connects.
var restrain = sync.OnceValue(func() error {
	return errors.Join(
		os.Setenv("SF_DISABLE_MINICORE", "true"),
		os.Setenv("SNOWFLAKE_DISABLE_PLATFORM_DETECTION", "true"),
		gosnowflake.GetLogger().SetLogLevel("off"),
	)
})

// session overrides the account's defaults wherever they would change what a statement means.
var session = map[string]string{
	"AUTOCOMMIT": "true", "TIMEZONE": "UTC", "QUOTED_IDENTIFIERS_IGNORE_CASE": "false", "CLIENT_TELEMETRY_ENABLED": "false",
	"DATE_INPUT_FORMAT": "AUTO", "TIME_INPUT_FORMAT": "AUTO", "TIMESTAMP_INPUT_FORMAT": "AUTO",
}

type server struct {
	db    *sql.DB
	user  string
	stage change.TableID
}

func open(ctx context.Context, cfg connect.Config) (connect.Sink, error) {
	s, err := dial(ctx, cfg)
	if err != nil {
		return nil, err
	}
	return warehouse.NewSink(s, dialect), nil
}

func dial(ctx context.Context, cfg connect.Config) (*server, error) {
	c, err := configure(cfg.Options)
	if err := cmp.Or(err, restrain()); err != nil {
		return nil, err
	}
	c.Application, c.DisableOCSPChecks, c.CleanupTimeout = "cdc", c.Protocol == "http", 5*time.Second
	c.Params = map[string]*string{"QUERY_TAG": new("cdc " + ledger.Book(cfg.Pipeline))}
	for key, value := range session {
		c.Params[key] = &value
	}
	s := &server{db: sql.OpenDB(gosnowflake.NewConnector(gosnowflake.SnowflakeDriver{}, *c)), user: c.User, stage: warehouse.Control("files")}
	s.db.SetMaxIdleConns(8)
	s.db.SetConnMaxIdleTime(30 * time.Minute) // an idle session expires
	if stage := cfg.Options.String(keyStage); stage != "" {
		s.stage = change.TableID{Schema: cmp.Or(cfg.Options.String("schema"), sqlsink.ControlSchema), Name: stage}
		if schema, name, qualified := strings.Cut(stage, "."); qualified {
			s.stage = change.TableID{Schema: schema, Name: name}
		}
	}
	conn, err := s.db.Conn(ctx)
	if err != nil {
		s.Close()
		return nil, fmt.Errorf("connecting to Snowflake at %s: %w", c.Host, s.classify(err))
	}
	return s, conn.Close()
}

func (s *server) Close() { _ = s.db.Close() }

// classify sorts an error into a Problem, one that the warehouse package knows, or a passing fault.
func (s *server) classify(err error) error {
	e, ok := errors.AsType[*gosnowflake.SnowflakeError](err)
	if !ok {
		return err
	}
	said := strings.Join(strings.Fields(e.Message), " ")
	problem := func(rule, option, fix string) error {
		return &connect.Problem{Rule: rule, Option: option, Message: "Snowflake says: " + said, Fix: fix, Err: err}
	}
	switch code := e.Number; {
	case code == codeNoObject || code == codeNoScope:
		return fmt.Errorf("%s (%w)", said, warehouse.ErrMissing)
	case code == codeExists:
		return fmt.Errorf("%s (%w)", said, ledger.ErrTaken)
	case code == codeDenied:
		return problem("grants", "role", "grant the role of "+quote(s.user)+" CREATE SCHEMA on the database, or USAGE, CREATE TABLE, CREATE VIEW and CREATE STAGE on each schema, _CDC included")
	case code == codeNoWarehouse:
		return problem("warehouse", "warehouse", "name a warehouse on which the role has USAGE")
	case code == codeBadColumn:
		return problem("sink-table-changed", "", "alter the table to match what `cdc plan` shows")
	case code == codeBadSession:
		return problem("database", "database", "check the database, the warehouse and the role, and that the role has USAGE on the first two")
	case code >= 390100 && code <= 390102, code == 390144, code >= 390186 && code <= 390197, code == gosnowflake.ErrCodeFailedToConnect:
		return problem("login", "username", "check the account in jdbc.url, the user, the role, and the key or password")
	}
	return err
}

func (s *server) exec(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		if _, err := s.db.ExecContext(ctx, statement); err != nil {
			return s.classify(err)
		}
	}
	return nil
}

// create runs a statement and, if its schema is missing, creates that first. Even IF NOT EXISTS needs the right to.
func (s *server) create(ctx context.Context, schema, statement string) error {
	if err := s.exec(ctx, statement); !errors.Is(err, warehouse.ErrMissing) {
		return err
	}
	return s.exec(ctx, "CREATE SCHEMA IF NOT EXISTS "+quote(schema), statement)
}

func (s *server) Query(ctx context.Context, statement string, row func([][]byte) error) error {
	if row == nil {
		return s.exec(ctx, statement)
	}
	return s.query(ctx, statement, func(_ []*sql.ColumnType, cells [][]byte) error { return row(cells) })
}

func (s *server) query(ctx context.Context, statement string, row func([]*sql.ColumnType, [][]byte) error) error {
	rows, err := s.db.QueryContext(ctx, statement)
	if err != nil {
		return s.classify(err)
	}
	defer rows.Close()
	columns, err := rows.ColumnTypes()
	if err != nil {
		return err
	}
	scanned, cells, targets := make([]cell, len(columns)), make([][]byte, len(columns)), make([]any, len(columns))
	for i, c := range columns {
		scanned[i], targets[i] = cell{kind: c.DatabaseTypeName(), buffer: []byte{}}, &scanned[i]
	}
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return err
		}
		for i := range scanned {
			cells[i] = scanned[i].text
		}
		if err := row(columns, cells); err != nil {
			return err
		}
	}
	return s.classify(rows.Err())
}

// cell turns what the driver gives into the text of warehouse.Server's Query.
type cell struct {
	kind         string
	text, buffer []byte
}

func (c *cell) Scan(value any) error {
	b := c.buffer[:0]
	switch v := value.(type) {
	case nil:
		c.text = nil
		return nil
	case string:
		b = append(b, v...)
	case []byte:
		b = append(b, v...)
	case float64:
		b = strconv.AppendFloat(b, v, 'g', -1, 64)
	case time.Time:
		switch c.kind {
		case "TIME":
			b = v.AppendFormat(b, "15:04:05.999999999")
		case "TIMESTAMP_TZ":
			b = v.AppendFormat(b, warehouse.ZonedStamp)
		default:
			b = v.UTC().AppendFormat(b, warehouse.Stamp)
		}
	default:
		b = fmt.Append(b, v)
	}
	c.text, c.buffer = b, b
	return nil
}

// show returns the rows of a statement by their columns' names. One about a schema that is missing has none.
func (s *server) show(ctx context.Context, statement string) (found []map[string]string, _ error) {
	err := s.query(ctx, statement, func(columns []*sql.ColumnType, cells [][]byte) error {
		row := map[string]string{}
		for i, c := range columns {
			row[strings.ToLower(c.Name())] = string(cells[i])
		}
		found = append(found, row)
		return nil
	})
	if errors.Is(err, warehouse.ErrMissing) {
		return nil, nil
	}
	return found, err
}

func (s *server) Check(ctx context.Context) ([]*connect.Problem, error) {
	rows, err := s.show(ctx, "SELECT CURRENT_WAREHOUSE() AS warehouse")
	if err != nil || len(rows) == 1 && rows[0]["warehouse"] != "" {
		return nil, err
	}
	return []*connect.Problem{{
		Rule: "warehouse", Option: "warehouse", Message: "Snowflake gives " + quote(s.user) + " no warehouse, and merges need one",
		Fix: "set warehouse, and GRANT USAGE ON WAREHOUSE to the user's role",
	}}, nil
}

func (s *server) CreateView(ctx context.Context, name, query string) error {
	return s.create(ctx, sqlsink.ControlSchema, "CREATE VIEW "+dialect.Table(warehouse.Control(name))+" AS "+query)
}

func (s *server) DropView(ctx context.Context, name string) error {
	return s.exec(ctx, "DROP VIEW IF EXISTS "+dialect.Table(warehouse.Control(name)))
}

func startingWith(prefix string) string {
	return " IN SCHEMA " + quote(sqlsink.ControlSchema) + " STARTS WITH " + warehouse.String(strings.ToUpper(prefix))
}

func (s *server) View(ctx context.Context, name string) (string, error) {
	rows, err := s.show(ctx, "SHOW VIEWS"+startingWith(name)+" LIMIT 1") // in order of name, so before its parts
	if err == nil && (len(rows) == 0 || !strings.EqualFold(rows[0]["name"], name)) {
		err = warehouse.ErrMissing
	}
	if err != nil {
		return "", err
	}
	return rows[0]["text"], nil
}

func (s *server) Objects(ctx context.Context, prefix string) (names []string, _ error) {
	rows, err := s.show(ctx, "SHOW TERSE OBJECTS"+startingWith(prefix))
	for _, row := range rows {
		names = append(names, strings.ToLower(row["name"]))
	}
	return names, err
}

func (s *server) Apply(ctx context.Context, book, claim string, statements []string) error {
	return s.transact(ctx, book, func(conn *sql.Conn) error {
		result, err := conn.ExecContext(ctx, claim)
		if err != nil {
			return err
		}
		claimed, err := result.RowsAffected()
		for i := 0; err == nil && claimed > 0 && i < len(statements); i++ {
			_, err = conn.ExecContext(ctx, statements[i])
		}
		return err
	})
}

// transact first ends any session that is in a transaction for the book. Snowflake keeps
// a dead client's transaction open, and its tables locked, for four hours.
func (s *server) transact(ctx context.Context, book string, do func(*sql.Conn) error) error {
	open, err := s.show(ctx, "SHOW TRANSACTIONS")
	if err != nil {
		return err
	}
	for _, t := range open {
		if strings.EqualFold(t["name"], book) {
			if err := s.endSession(ctx, t["session"]); err != nil {
				return err
			}
		}
	}
	return s.inSession(ctx, func(conn *sql.Conn) (err error) {
		if _, err = conn.ExecContext(ctx, "BEGIN TRANSACTION NAME "+book); err == nil {
			err = do(conn)
		}
		if err == nil {
			_, err = conn.ExecContext(ctx, "COMMIT")
		}
		return err
	})
}

func (s *server) endSession(ctx context.Context, session string) error {
	id, err := strconv.ParseUint(session, 10, 64)
	if err != nil {
		return fmt.Errorf("%q is not the id of a session", session)
	}
	return s.exec(ctx, fmt.Sprintf("SELECT SYSTEM$ABORT_SESSION(%d)", id))
}

// inSession logs out after a failure, which also rolls back.
func (s *server) inSession(ctx context.Context, do func(*sql.Conn) error) error {
	conn, err := s.db.Conn(ctx)
	if err != nil {
		return s.classify(err)
	}
	defer conn.Close()
	if err = do(conn); err != nil {
		_ = conn.Raw(func(any) error { return driver.ErrBadConn })
	}
	return s.classify(err)
}
