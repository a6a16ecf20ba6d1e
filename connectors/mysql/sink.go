package mysql

import (
	"context"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"cdc/connectors/common"
	"cdc/connectors/mysql/ddl"
	"cdc/connectors/mysql/wire"
	"cdc/connectors/sqlsink"
	"cdc/pipeline/change"
	"cdc/pipeline/connect"
)

// Sink writes a source table a.b to table b of database a.
var Sink = connect.SinkKind{
	Type:       ddl.Dialect,
	Starter:    sinkStarter,
	Options:    common.Server(3306).With(connectionOptions...).With(common.TableIdentifier),
	Abilities:  connect.Abilities{Parallel: true, Partial: true, FoldsCase: true},
	Open:       openSink,
	Name:       sinkName,
	Declare:    currentDialect.Declare,
	Statements: func(s connect.Step) []string { return sqlsink.Shown(currentDialect.shown(s)) },
}

const sinkReaders = 32

type sink struct {
	reader
	dialect sinkDialect
	log     *slog.Logger
}

func openSink(ctx context.Context, cfg connect.Config) (connect.Sink, error) {
	server, err := openServer(ctx, cfg, sinkReaders)
	if err != nil {
		return nil, err
	}
	names, err := server.query(ctx, "SELECT COLLATION_NAME FROM information_schema.COLLATIONS")
	if err != nil {
		server.close()
		return nil, err
	}
	d := sinkDialect{version: server.version, mariaDB: server.MariaDB, collations: map[string]bool{}}
	d.autoStamps = server.settings["explicit_defaults_for_timestamp"] == "off"
	for _, name := range names {
		d.collations[ddl.CharsetName(name[0])] = true
	}
	return &sink{reader: reader{server: server}, dialect: d, log: cfg.Log}, nil
}

func (s *sink) Close() { s.close() }

func (s *sink) Check(ctx context.Context) ([]*connect.Problem, error) {
	var problems []*connect.Problem
	add := func(found bool, p connect.Problem) {
		if found {
			p.Message = "MySQL at " + s.login.Address + " " + p.Message
			problems = append(problems, &p)
		}
	}
	logging := s.settings["log_bin"] == "on"
	add(s.settings["read_only"] == "on", connect.Problem{
		Rule: "sink-read-only", Option: "hostname", Message: "is read-only", Fix: "point the sink at the primary",
	})
	add(logging && s.settings["binlog_format"] == "statement", connect.Problem{
		Rule: "binlog-format", Message: "logs statements, which it refuses to do at READ COMMITTED", Fix: "SET GLOBAL binlog_format = 'ROW';",
	})
	add(s.settings["innodb_flush_log_at_trx_commit"] != "1" || logging && s.settings["sync_binlog"] != "1", connect.Problem{
		Rule: "sink-durability", Warning: true, Message: "does not sync each commit, so a crash can lose rows that the source has let go of",
		Fix: "SET GLOBAL innodb_flush_log_at_trx_commit = 1, sync_binlog = 1;",
	})
	add(s.LowerCase, connect.Problem{
		Rule: "sink-name-case", Warning: true, Message: "ignores case in table names, so tables that differ only in case would share one",
		Fix: "route such tables to names that differ",
	})
	// The server checks grants before it looks for the table, and PREPARE changes nothing.
	err := s.with(ctx, func(c *wire.Conn) error {
		err := c.Exec("PREPARE probe FROM 'INSERT INTO _cdc.records SELECT * FROM _cdc.records'")
		add(isDenied(err), connect.Problem{
			Rule: "grants", Option: "username", Message: "does not let the account keep checkpoints in the database _cdc", Fix: s.grant(sqlsink.ControlSchema),
		})
		if errorCode(err) != 0 {
			return nil
		}
		return err
	})
	return problems, err
}

func (s *sink) grant(database string) string {
	return "GRANT SELECT, INSERT, UPDATE, DELETE, CREATE, ALTER, DROP ON " + quote(database) + ".* TO " + literal(s.login.User) + ";"
}

// use lends a connection for work on a table.
func (s *sink) use(ctx context.Context, id change.TableID, f func(*wire.Conn) error) error {
	return s.with(ctx, func(c *wire.Conn) error { return s.classify(f(c), id) })
}

// load reads the definitions of those of the tables that exist.
func (s *sink) load(ctx context.Context, ids []change.TableID) (map[change.TableID]*ddl.Table, error) {
	found := make(map[change.TableID]*ddl.Table, len(ids))
	return found, s.with(ctx, func(c *wire.Conn) error {
		for _, id := range ids {
			t, err := s.definition(c, id)
			if err != nil {
				return s.classify(err, id)
			}
			if t != nil {
				found[id] = t
			}
		}
		return nil
	})
}

func (s *sink) Describe(ctx context.Context, ids []change.TableID) (map[change.TableID]*change.Table, error) {
	found, err := s.load(ctx, ids)
	tables := make(map[change.TableID]*change.Table, len(found))
	for id, t := range found {
		tables[id] = t.Schema()
	}
	return tables, err
}

func (s *sink) Empty(ctx context.Context, id change.TableID) (empty bool, err error) {
	err = s.use(ctx, id, func(c *wire.Conn) error {
		rows, err := c.Query("SELECT 1 FROM " + quoteTable(id) + " LIMIT 1")
		empty = len(rows) == 0
		return err
	})
	return empty, err
}

func binaryLiteral(text string) string { return "_binary" + literal(text) }

func (s *sink) Records(ctx context.Context, pipeline, prefix string) (map[string][]byte, error) {
	records := map[string][]byte{}
	return records, s.use(ctx, sqlsink.RecordTable.ID, func(c *wire.Conn) error {
		// Keys are ASCII, so DEL sorts after every key with the prefix.
		rows, err := c.Query(fmt.Sprintf("SELECT name, value FROM _cdc.records WHERE pipeline = %s AND name >= %s AND name < %s",
			binaryLiteral(pipeline), binaryLiteral(prefix), binaryLiteral(prefix+"\x7f")))
		for _, row := range rows {
			records[row[0]] = []byte(row[1])
		}
		if isMissing(err) {
			return nil
		}
		return err
	})
}

func (s *sink) Post(ctx context.Context, pipeline string, records []connect.Record) error {
	return s.use(ctx, sqlsink.RecordTable.ID, func(c *wire.Conn) error {
		if err := prepareControl(c); err != nil {
			return err
		}
		statements := []string{"SET TRANSACTION ISOLATION LEVEL READ COMMITTED", "BEGIN"}
		for _, r := range records {
			if r.Value == nil {
				statements = append(statements, fmt.Sprintf("DELETE FROM _cdc.records WHERE pipeline = %s AND name = %s", binaryLiteral(pipeline), binaryLiteral(r.Key)))
			} else {
				statements = append(statements, fmt.Sprintf("INSERT INTO _cdc.records VALUES (%s, %s, X'%x') ON DUPLICATE KEY UPDATE name = name",
					binaryLiteral(pipeline), binaryLiteral(r.Key), r.Value))
			}
		}
		return c.Exec(append(statements, "COMMIT")...)
	})
}

// prepareControl looks before it creates, since even IF NOT EXISTS needs the right to create.
func prepareControl(c *wire.Conn) error {
	if err := c.Exec("SELECT 1 FROM _cdc.records LIMIT 0"); !isMissing(err) {
		return err
	}
	return c.Exec(createDatabase(sqlsink.ControlSchema),
		"CREATE TABLE IF NOT EXISTS _cdc.owners (pipeline varbinary(2000) PRIMARY KEY, epoch bigint NOT NULL, token bigint NOT NULL)"+tableOptions,
		"CREATE TABLE IF NOT EXISTS _cdc.records (pipeline varbinary(2000), name varbinary(200), value longblob NOT NULL, PRIMARY KEY (pipeline, name))"+tableOptions)
}

// refusals give the reasons for the errors that are about a row. The server's own text would quote values.
var refusals = map[uint16]string{
	mysql.ER_BAD_NULL_ERROR:                  "the sink's column does not take NULL",
	mysql.ER_DATA_OUT_OF_RANGE:               "the row clashes with another on a unique key of the sink's table", // see overwrite
	mysql.ER_DUP_ENTRY:                       "the row clashes with another on a unique key of the sink's table",
	mysql.ER_TOO_BIG_ROWSIZE:                 "the row is too large for an InnoDB page",
	mysql.ER_WARN_DATA_OUT_OF_RANGE:          "the value is out of range for the sink's column",
	mysql.WARN_DATA_TRUNCATED:                "the sink's column would cut the value short",
	mysql.ER_CANT_AGGREGATE_2COLLATIONS:      "the text has a character that the sink column's character set lacks",
	mysql.ER_CANT_AGGREGATE_3COLLATIONS:      "the text has a character that the sink column's character set lacks",
	mysql.ER_CANT_AGGREGATE_NCOLLATIONS:      "the text has a character that the sink column's character set lacks",
	mysql.ER_TRUNCATED_WRONG_VALUE:           "the value is not valid for the sink's column",
	mysql.ER_TRUNCATED_WRONG_VALUE_FOR_FIELD: "the value is not valid for the type or character set of the sink's column",
	mysql.ER_DATA_TOO_LONG:                   "the value is too long for the sink's column",
	mysql.ER_CANT_CREATE_GEOMETRY_OBJECT:     "the value is not a geometry that the sink's column takes",
	mysql.ER_ROW_IS_REFERENCED_2:             "a foreign key of the sink refers to the row",
	mysql.ER_NO_REFERENCED_ROW_2:             "the row breaks a foreign key of the sink's table",
	mysql.ER_NO_PARTITION_FOR_GIVEN_VALUE:    "the sink's table has no partition for the row",
	mysql.ER_SIGNAL_EXCEPTION:                "a trigger on the sink table raised an error",
	3140:                                     "the value is not JSON that MySQL takes",
	3157:                                     "the JSON is nested too deeply",
	3643:                                     "the geometry's SRID is not that of the sink's column",
	3819:                                     "the row breaks a check constraint of the sink's table",
	3988:                                     "the text has a character that the sink column's character set lacks", // of a bound value
	4025:                                     "the row breaks a check constraint of the sink's table",               // MariaDB
}

// mismatches are the errors of a table that is not, or cannot be made, as it is needed.
var mismatches = []uint16{
	mysql.ER_BAD_FIELD_ERROR, mysql.ER_DUP_FIELDNAME, mysql.ER_TOO_LONG_KEY, mysql.ER_TOO_MANY_FIELDS,
	mysql.ER_CANT_REMOVE_ALL_FIELDS, mysql.ER_NO_DEFAULT_FOR_FIELD, mysql.ER_TRUNCATE_ILLEGAL_FK, mysql.ER_WRONG_COLUMN_NAME,
	mysql.ER_UNKNOWN_CHARACTER_SET, mysql.ER_REQUIRES_PRIMARY_KEY,
	3105, // a value for a generated column
	3750, // sql_require_primary_key
}

var namedColumn = regexp.MustCompile("(?s)(?:for column (?:'(.*)'|`.*`\\.`(.*)`) at row \\d+|^Column '(.*)' cannot be null)$")

// classify sorts an error met on a table into Rejected, Problem or passing fault.
func (s *sink) classify(err error, id change.TableID) error {
	switch code := errorCode(err); {
	case isMissing(err):
		return sqlsink.Vanished(id)
	case isDenied(err):
		return &connect.Problem{
			Rule: "grants", Option: "username", Message: fmt.Sprintf("the account may not write the sink table %s: %s", id, errorText(err)),
			Fix: s.grant(id.Schema),
		}
	case refusals[code] != "":
		rejected := &connect.Rejected{Reason: refusals[code]}
		if m := namedColumn.FindStringSubmatch(errorText(err)); m != nil {
			rejected.Column = strings.Join(m[1:], "")
		}
		return rejected
	case code == mysql.ER_PARSE_ERROR: // its text quotes the statement
		return sqlsink.Reshaped(id, "the server does not understand a statement or a type")
	case slices.Contains(mismatches, code):
		return sqlsink.Reshaped(id, errorText(err))
	default:
		return err
	}
}
