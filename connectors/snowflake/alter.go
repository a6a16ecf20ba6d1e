package snowflake

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"cdc/connectors/sqlsink"
	"cdc/connectors/warehouse"
	"cdc/pipeline/change"
	"cdc/pipeline/connect"
)

// Define gives plain names in lower case, as most sources have them.
func (s *server) Define(ctx context.Context, id change.TableID) (*change.Table, error) {
	columns, err := s.show(ctx, "DESCRIBE TABLE "+dialect.Table(id))
	if len(columns) == 0 || err != nil {
		return nil, err
	}
	t, keyed := &change.Table{ID: id}, 0
	for _, row := range columns {
		c := change.Column{Name: row["name"], Type: described(row["type"]), NotNull: row["null?"] == "N"}
		if plain.MatchString(c.Name) {
			if c.Name != strings.ToUpper(c.Name) {
				return nil, sqlsink.Reshaped(id, fmt.Sprintf("column %q is not in upper case", c.Name))
			}
			c.Name = strings.ToLower(c.Name)
		}
		if row["primary key"] == "Y" {
			t.Key, keyed = append(t.Key, len(t.Columns)), keyed+1
		}
		t.Columns = append(t.Columns, c)
	}
	if keyed < 2 {
		return t, nil
	}
	keys, err := s.show(ctx, "SHOW PRIMARY KEYS IN TABLE "+dialect.Table(id))
	for _, row := range keys {
		if n, _ := strconv.Atoi(row["key_sequence"]); n >= 1 && n <= keyed {
			t.Key[n-1] = warehouse.Find(t, row["column_name"])
		}
	}
	return t, err
}

func (s *server) Run(ctx context.Context, step connect.Step, found *change.Table, fence *warehouse.Fence) error {
	statements, err := render(step, found)
	switch {
	case err != nil:
		return err
	case step.Kind == connect.CreateTable:
		return s.create(ctx, step.Table.ID.Schema, statements[0])
	case step.Kind == connect.SetAside:
		return s.create(ctx, step.Copy.Schema, statements[0])
	case step.Kind == connect.DropTable:
		if fence == nil {
			err = s.exec(ctx, statements[0])
		} else {
			err = s.define(ctx, fence, statements)
		}
		if !errors.Is(err, warehouse.ErrMissing) {
			return err
		}
		return nil // its schema is gone too
	case step.Kind == connect.Clear || step.Kind == connect.FillColumn:
		// An owner that takes over after the check ends this transaction, before it repeats the step.
		return s.transact(ctx, fence.Book, func(conn *sql.Conn) error {
			if _, err := conn.ExecContext(ctx, statements[0]); err != nil {
				return err
			}
			return fence.Check(ctx)
		})
	}
	return s.define(ctx, fence, statements)
}

// define runs DDL, which takes no part in a transaction, in a session that the next owner ends.
func (s *server) define(ctx context.Context, fence *warehouse.Fence, statements []string) error {
	if len(statements) == 0 {
		return nil
	}
	return s.inSession(ctx, func(conn *sql.Conn) error {
		var id string
		if err := conn.QueryRowContext(ctx, "SELECT CURRENT_SESSION()").Scan(&id); err != nil {
			return err
		}
		if err := fence.Name(ctx, id); err != nil {
			return err
		}
		for _, statement := range statements {
			if err := fence.Check(ctx); err != nil { // a successor that is another user cannot end the session
				return err
			}
			if _, err := conn.ExecContext(ctx, statement); err != nil {
				return err
			}
		}
		return fence.Name(ctx, "")
	})
}

// Unlock has nothing to do, since every table takes a MERGE.
func (s *server) Unlock(context.Context, change.TableID, *warehouse.Fence) error { return nil }

func shown(s connect.Step) ([]string, error) { return render(s, dialect.Before(s)) }

func render(s connect.Step, found *change.Table) ([]string, error) {
	d := dialect.On(found)
	switch s.Kind {
	case connect.AlterColumn:
		return retype(d, s), nil
	case connect.FillColumn:
		value, where, err := d.Fill(s)
		return []string{"UPDATE " + d.Table(s.Table.ID) + " SET " + quote(s.Column) + " = " + value + where}, err
	case connect.SetAside:
		statement, err := d.CopyAside(s)
		return []string{statement}, err
	case connect.Comment:
		return []string{"COMMENT ON TABLE " + d.Table(s.Table.ID) + " IS " + warehouse.String(s.Table.Comment)}, nil
	}
	statement, err := sqlsink.Render(d, s)
	switch {
	case s.Kind != connect.CreateTable:
	case s.Table.ID.Schema == sqlsink.ControlSchema: // nothing there is worth the storage of Time Travel and Fail-safe
		statement = "CREATE TRANSIENT" + strings.TrimPrefix(statement, "CREATE") + " DATA_RETENTION_TIME_IN_DAYS = 0" + noCollation
	case s.Table.Comment != "":
		statement += noCollation + " COMMENT = " + warehouse.String(s.Table.Comment)
	default:
		statement += noCollation
	}
	return []string{statement}, err
}

// noCollation keeps a database's default from making keys equal that the source holds apart.
const noCollation = " DEFAULT_DDL_COLLATION = ''"

// retype goes through a second column, since Snowflake changes neither a column's type nor its scale.
// It gives what is left to do, from any state that a crash can leave.
func retype(d warehouse.Dialect, s connect.Step) (statements []string) {
	table, column, next := d.Table(s.Table.ID), quote(s.Column), quote(warehouse.Successor)
	alter := func(how string) { statements = append(statements, "ALTER TABLE "+table+" "+how) }
	i, at := s.Table.Index(s.Column), warehouse.Find(d.Found, s.Column)
	to, keyed := d.Held(s.Table, i), len(d.Found.Key) > 0
	if at < 0 {
		alter("RENAME COLUMN " + next + " TO " + column)
	} else if from := d.Found.Columns[at].Type; from.Kind != to.Kind || from.Scale != to.Scale || from.Precision < to.Precision {
		alter("ADD COLUMN IF NOT EXISTS " + next + " " + d.Declaration(to))
		statements = append(statements, "UPDATE "+table+" SET "+next+" = "+d.Convert(column, from, to, s.Table.Columns[i].Type))
		if keyed && slices.Contains(d.Found.Key, at) {
			alter("DROP PRIMARY KEY")
			keyed = false
		}
		alter("DROP COLUMN " + column)
		alter("RENAME COLUMN " + next + " TO " + column)
	} else if to.Kind == change.String && from.Length > 0 && from.Length < defaultLength {
		alter("ALTER COLUMN " + column + " SET DATA TYPE " + d.Declaration(to))
	}
	if !keyed && len(s.Table.Key) > 0 {
		alter("ADD PRIMARY KEY (" + sqlsink.Join(s.Table.Key, ", ", func(k int) string { return quote(s.Table.Columns[k].Name) }) + ")")
	}
	return statements
}

// defaultLength is that of a VARCHAR that names none.
const defaultLength = 16 << 20
