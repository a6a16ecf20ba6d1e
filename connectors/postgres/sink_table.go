package postgres

import (
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"strings"

	"cdc/connectors/sqlsink"
	"cdc/pipeline/change"
)

// sinkStatement takes one array for each of its columns.
type sinkStatement struct {
	sql     string
	id      change.TableID
	columns []*sinkColumn
	// inserts says that a unique violation means ErrDuplicate.
	inserts bool
}

// sinkTable is how to write the rows of one schema into the table that the server has.
type sinkTable struct {
	table                  *change.Table
	to                     *relation
	columns                []*sinkColumn
	insert, upsert, remove *sinkStatement
	copy                   string
	binary                 bool // of the COPY
}

func (s *sink) newTable(table *change.Table, to *relation) (*sinkTable, error) {
	t := &sinkTable{table: table, to: to, binary: true}
	for i, c := range table.Columns {
		a, ok := to.column(c.Name)
		if !ok {
			return nil, sqlsink.Reshaped(table.ID, "it has no column "+quote(c.Name))
		}
		column := newSinkColumn(i, c, to.types.base(a.Type))
		column.finite = s.db.version < 140000
		t.columns, t.binary = append(t.columns, column), t.binary && column.copies
	}
	all := sqlsink.All(table)
	target := to.quoted() + " (" + sqlsink.Join(all, ", ", t.name) + ")"
	if t.copy = "COPY " + target + " FROM STDIN"; t.binary {
		t.copy += " (FORMAT binary)"
	}
	t.insert = t.statement(all, "INSERT INTO "+target+" OVERRIDING SYSTEM VALUE SELECT "+sqlsink.Join(all, ", ", t.value)+" FROM "+t.unnest(all))
	t.insert.inserts = len(table.Key) > 0
	if len(table.Key) == 0 {
		t.upsert, t.remove = t.insert, t.removeTwins(all)
		return t, nil
	}
	action := "NOTHING"
	if set := sqlsink.Overwritten(table); len(set) > 0 {
		action = "UPDATE SET " + sqlsink.Join(set, ", ", func(i int) string { return t.name(i) + " = excluded." + t.name(i) })
	}
	t.upsert = t.statement(all, t.insert.sql+" ON CONFLICT ("+sqlsink.Join(table.Key, ", ", t.name)+") DO "+action)
	t.remove = t.statement(table.Key, "DELETE FROM "+to.only()+" t USING "+t.unnest(table.Key)+t.byKey())
	return t, nil
}

func (t *sinkTable) statement(columns []int, sql string) *sinkStatement {
	s := &sinkStatement{sql: sql, id: t.table.ID}
	for _, i := range columns {
		s.columns = append(s.columns, t.columns[i])
	}
	return s
}

func (t *sinkTable) name(i int) string { return quote(t.table.Columns[i].Name) }

// value is column i of unnest. The cast is to a type without a modifier, so it cuts nothing short.
func (t *sinkTable) value(i int) string { return fmt.Sprintf("u.c%d::%s", i, t.columns[i].base.Bare) }

// unnest zips the arrays in a select list, which streams; in FROM each would be stored first.
func (t *sinkTable) unnest(columns []int) string {
	parts := make([]string, len(columns))
	for n, i := range columns {
		parts[n] = fmt.Sprintf("unnest($%d::%s[]) c%d", n+1, t.columns[i].wireName, i)
	}
	return "(SELECT " + strings.Join(parts, ", ") + ") u"
}

func (t *sinkTable) byKey() string {
	return " WHERE " + sqlsink.Join(t.table.Key, " AND ", func(i int) string { return "t." + t.name(i) + " = " + t.value(i) })
}

func (t *sinkTable) update(set []int) *sinkStatement {
	columns := slices.Concat(t.table.Key, set)
	assign := sqlsink.Join(set, ", ", func(i int) string { return t.name(i) + " = " + t.value(i) })
	return t.statement(columns, "UPDATE "+t.to.only()+" t SET "+assign+" FROM "+t.unnest(columns)+t.byKey())
}

// removeTwins deletes as many equal rows as it is given. Rows are compared as
// text, because some types have no equality and others hold different values equal.
func (t *sinkTable) removeTwins(all []int) *sinkStatement {
	given := sqlsink.Join(all, ", ", func(i int) string { return t.value(i) + "::" + t.columns[i].base.Name })
	stored := sqlsink.Join(all, ", ", func(i int) string { return "t." + t.name(i) })
	// Printing a row is dear, so cheap columns rule most of them out first.
	likely := "true"
	for _, c := range t.columns {
		if c.inline() && strings.Count(likely, " AND ") < 3 {
			likely += fmt.Sprintf(" AND (t.%s IS NULL OR t.%[1]s IN (SELECT unnest($%d::%s[])))", t.name(c.index), c.index+1, c.wireName)
		}
	}
	return t.statement(all, fmt.Sprintf(`WITH gone AS MATERIALIZED (
  SELECT part, place FROM (
    SELECT t.tableoid part, t.ctid place, d.n, row_number() OVER (PARTITION BY d.image) twin FROM %s t
    JOIN (SELECT ROW(%s)::text COLLATE "C" image, count(*) n FROM %s GROUP BY 1) d ON ROW(%s)::text COLLATE "C" = d.image WHERE %s) equal
  WHERE twin <= n)
DELETE FROM %[1]s t WHERE t.ctid = ANY (ARRAY(SELECT place FROM gone)) AND (t.tableoid, t.ctid) IN (SELECT part, place FROM gone)`,
		t.to.only(), given, t.unnest(all), stored, likely))
}

// copyStream encodes rows as COPY asks for them, so the server works on some while the next are made.
type copyStream struct {
	table    *sinkTable
	rows     []change.Row
	buffer   []byte
	sent     int
	text     []byte
	rejected error
}

func (s *copyStream) Read(p []byte) (int, error) {
	if len(s.buffer)-s.sent < len(p) {
		s.buffer, s.sent = s.buffer[:copy(s.buffer, s.buffer[s.sent:])], 0
	}
	for ; len(s.buffer)-s.sent < len(p) && len(s.rows) > 0; s.rows = s.rows[1:] {
		if _, s.rejected = checkRow(s.table.columns, s.rows[0]); s.rejected != nil {
			return 0, s.rejected
		}
		if s.table.binary {
			s.appendBinary(s.rows[0])
		} else {
			s.appendLine(s.rows[0])
		}
	}
	if s.sent == len(s.buffer) {
		return 0, io.EOF
	}
	n := copy(p, s.buffer[s.sent:])
	s.sent += n
	return n, nil
}

func (s *copyStream) appendBinary(r change.Row) {
	buffer := binary.BigEndian.AppendUint16(s.buffer, uint16(len(s.table.columns)))
	for _, c := range s.table.columns {
		buffer = c.appendField(buffer, &r)
	}
	if len(s.rows) == 1 {
		buffer = append(buffer, 0xff, 0xff)
	}
	s.buffer = buffer
}

var copyEscapes = [256]byte{'\\': '\\', '\n': 'n', '\r': 'r', '\t': 't'}

func (s *copyStream) appendLine(r change.Row) {
	buffer := s.buffer
	for i, c := range s.table.columns {
		v := r.At(i)
		if v.Tag == change.Null {
			buffer = append(buffer, "\\N\t"...)
			continue
		}
		s.text = appendText(s.text[:0], c.Type, v)
		for _, b := range s.text {
			if escape := copyEscapes[b]; escape != 0 {
				buffer = append(buffer, '\\', escape)
			} else {
				buffer = append(buffer, b)
			}
		}
		buffer = append(buffer, '\t')
	}
	buffer[len(buffer)-1] = '\n'
	s.buffer = buffer
}
