package postgres

import (
	"encoding/binary"
	"fmt"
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
	copy                   *sinkStatement
	// indexed lists the columns that may be in an index.
	indexed []int
	// The binary form of COPY has these around its rows, and the text form nothing.
	copyHeader, copyTrailer string
}

func (s *sink) newTable(table *change.Table, to *relation) (*sinkTable, error) {
	t := &sinkTable{table: table, to: to}
	for i, c := range table.Columns {
		a, ok := to.column(c.Name)
		if !ok {
			return nil, sqlsink.Reshaped(table.ID, "it has no column "+quote(c.Name))
		}
		column := newSinkColumn(i, c, to.types.base(a.Type))
		column.finite = s.db.version < 140000
		t.columns = append(t.columns, column)
	}
	all := sqlsink.All(table)
	if t.indexed = table.Key; to.Indexed {
		t.indexed = all
	}
	target := to.quoted() + " (" + sqlsink.Join(all, ", ", t.name) + ")"
	t.copy = t.statement(nil, "COPY "+target+" FROM STDIN")
	if !slices.ContainsFunc(t.columns, func(c *sinkColumn) bool { return !c.copies }) {
		t.copy.sql += " (FORMAT binary)"
		t.copyHeader, t.copyTrailer = "PGCOPY\n\xff\r\n\x00\x00\x00\x00\x00\x00\x00\x00\x00", "\xff\xff"
	}
	t.insert = t.statement(all, "INSERT INTO "+target+" OVERRIDING SYSTEM VALUE SELECT "+sqlsink.Join(all, ", ", t.value)+" FROM "+t.unnest(all))
	t.insert.inserts, t.copy.inserts = len(table.Key) > 0, len(table.Key) > 0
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
	return " WHERE " + sqlsink.Join(t.table.Key, " AND ", func(i int) string {
		return t.columns[i].base.operand("t."+t.name(i)) + " = " + t.value(i)
	})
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

// strainsIndex reports whether some row may make an index entry of nearly the largest size.
func (t *sinkTable) strainsIndex(rows []change.Row) bool {
	const long = 2000
	for i := range rows {
		size := 0
		for _, k := range t.indexed {
			_, text, _, _, _ := rows[i].Parts(k)
			size += len(text)
		}
		if size > long {
			return true
		}
	}
	return false
}

// appendCopied appends a checked row as the table's COPY takes it.
func (t *sinkTable) appendCopied(dst []byte, r *change.Row) []byte {
	if t.copyHeader == "" {
		return t.appendLine(dst, r)
	}
	dst = binary.BigEndian.AppendUint16(dst, uint16(len(t.columns)))
	for _, c := range t.columns {
		dst = c.appendField(dst, r)
	}
	return dst
}

var copyEscapes = [256]byte{'\\': '\\', '\n': 'n', '\r': 'r', '\t': 't'}

func (t *sinkTable) appendLine(dst []byte, r *change.Row) []byte {
	for i, c := range t.columns {
		if v := r.At(i); v.Tag == change.Null {
			dst = append(dst, `\N`...)
		} else {
			dst = escapeFrom(appendText(dst, c.Type, v), len(dst))
		}
		dst = append(dst, '\t')
	}
	dst[len(dst)-1] = '\n'
	return dst
}

// escapeFrom escapes the end of a line in place, from the back.
func escapeFrom(line []byte, start int) []byte {
	end := len(line)
	for _, b := range line[start:] {
		if copyEscapes[b] != 0 {
			line = append(line, 0)
		}
	}
	for to := len(line); to > end; {
		end, to = end-1, to-1
		if b := line[end]; copyEscapes[b] == 0 {
			line[to] = b
		} else {
			to--
			line[to], line[to+1] = '\\', copyEscapes[b]
		}
	}
	return line
}
