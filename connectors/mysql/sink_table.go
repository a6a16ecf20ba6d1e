package mysql

import (
	"fmt"
	"slices"
	"strings"

	"cdc/connectors/mysql/ddl"
	"cdc/connectors/sqlsink"
	"cdc/pipeline/change"
)

// sinkStatement spells rows as head, each row with between in between, and tail.
// Without a between, each row is a statement of its own.
type sinkStatement struct {
	queued
	head, between, tail string
	// A row is each column's value behind its lead, and then end.
	columns []*sinkColumn
	leads   []string
	end     string
	enums   []*sinkColumn
	bound   *boundForm
}

func (s *sinkStatement) appendRow(dst []byte, r change.Row) (_ []byte, err error) {
	for i, c := range s.columns {
		if dst, err = c.appendValue(append(dst, s.leads[i]...), r.At(c.index)); err != nil {
			return nil, sqlsink.Reject(c.Name, err)
		}
	}
	return append(dst, s.end...), nil
}

// hasBlankEnum finds the "" that a lax server stores for a label it does not know.
func (s *sinkStatement) hasBlankEnum(r change.Row) bool {
	for _, c := range s.enums {
		if v := r.At(c.index); v.Tag == change.Stored && len(v.B) == 0 {
			return true
		}
	}
	return false
}

// sinkTable is how to write the rows of one schema into the table that the server has.
type sinkTable struct {
	table                  *change.Table
	quoted                 string
	columns                []*sinkColumn
	insert, upsert, remove *sinkStatement
	// image is the fingerprint of a stored row of a table without a key. remove selects those of given rows.
	image string
	// whole says that the table has no columns but those written.
	whole bool
}

func newSinkTable(table *change.Table, to *ddl.Table) (*sinkTable, error) {
	t := &sinkTable{table: table, quoted: quoteTable(table.ID), whole: len(to.Columns) == len(table.Columns)}
	for i, c := range table.Columns {
		at := to.Column(c.Name)
		if at < 0 {
			return nil, sqlsink.Reshaped(table.ID, "it has no column "+quote(c.Name))
		}
		t.columns = append(t.columns, newSinkColumn(i, c, to.Columns[at].Type, slices.Contains(table.Key, i)))
	}
	if how := t.unfit(to); how != "" {
		return nil, sqlsink.Reshaped(table.ID, how)
	}
	all := sqlsink.All(table)
	t.insert = t.statement(all, "(", ",", ")", nil)
	t.insert.head, t.insert.between = "INSERT INTO "+t.quoted+" ("+columnList(table.Columns)+") VALUES ", ","
	t.insert.bound = newBoundForm(t.insert)
	upsert := *t.insert
	if t.upsert = &upsert; len(table.Key) == 0 {
		t.fingerprint(all)
		return t, nil
	}
	t.insert.inserts, t.upsert.tail = true, " ON DUPLICATE KEY UPDATE "+t.overwrite(len(to.Unique) > 1)
	t.upsert.bound = newBoundForm(t.upsert)
	// Not every server uses an index for a list of rows, but all do for a chain of ORs.
	if len(table.Key) == 1 {
		t.remove = t.statement(table.Key, "", "", "", nil)
		t.remove.head, t.remove.between, t.remove.tail = "DELETE FROM "+t.quoted+" WHERE "+t.name(table.Key[0])+" IN (", ",", ")"
	} else {
		t.remove = t.statement(table.Key, "", " AND ", "", t.equals)
		t.remove.head, t.remove.between = "DELETE FROM "+t.quoted+" WHERE ", " OR "
	}
	t.remove.enums = nil
	return t, nil
}

// unfit says how a table that someone else made would lose or merge rows.
func (t *sinkTable) unfit(to *ddl.Table) string {
	key := slices.Sorted(slices.Values(to.Positions(t.table.KeyNames())))
	keyed := slices.ContainsFunc(to.Unique, func(u ddl.Index) bool {
		return slices.Equal(slices.Sorted(slices.Values(to.Positions(u.Columns))), key)
	})
	switch engine := strings.ToLower(to.Engine); {
	case slices.Contains([]string{"myisam", "aria", "memory", "csv", "archive", "blackhole", "mrg_myisam", "federated"}, engine):
		return "its engine, " + to.Engine + ", has no transactions"
	case len(key) > 0 && !keyed:
		return "it has no primary key on (" + sqlsink.Join(t.table.Key, ", ", t.name) + ")"
	}
	for _, i := range t.table.Key {
		c := t.columns[i]
		_, has := ddl.Collation(c.holds)
		if _, wanted := ddl.Collation(c.Type); has != "" && has != wanted && !strings.HasSuffix(has, "_bin") && c.holds.Labels == nil {
			return fmt.Sprintf("its key column %s has the collation %s, which takes different keys for one", t.name(i), has)
		}
	}
	return ""
}

// overwrite is the assignments of an upsert. They also run on a clash in any other
// unique key, where an overflow makes an error of overwriting a stranger.
func (t *sinkTable) overwrite(otherKeys bool) string {
	anew := func(i int) string { return t.name(i) + " = VALUES(" + t.name(i) + ")" }
	first, set := t.name(t.table.Key[0]), sqlsink.Overwritten(t.table)
	guard := first + " = IF(~0 + (NOT (" + sqlsink.Join(t.table.Key, " AND ", anew) + ")), " + first + ", " + first + ")"
	switch {
	case len(set) == 0:
		return guard
	case otherKeys:
		return guard + ", " + sqlsink.Join(set, ", ", anew)
	default:
		return sqlsink.Join(set, ", ", anew)
	}
}

func (t *sinkTable) name(i int) string   { return quote(t.table.Columns[i].Name) }
func (t *sinkTable) equals(i int) string { return t.name(i) + "=" }

// statement lays out a row. label, if not nil, goes before each value.
func (t *sinkTable) statement(columns []int, start, separator, end string, label func(int) string) *sinkStatement {
	s := &sinkStatement{queued: queued{id: t.table.ID}, end: end}
	for _, i := range columns {
		c := t.columns[i]
		if label != nil {
			start += label(i)
		}
		s.columns, s.leads, start = append(s.columns, c), append(s.leads, start), separator
		if c.labels != nil && !c.labels[""] {
			s.enums = append(s.enums, c)
		}
	}
	return s
}

func (t *sinkTable) update(set []int) *sinkStatement {
	s, where := t.statement(set, "", ",", "", t.equals), t.statement(t.table.Key, " WHERE ", " AND ", "", t.equals)
	s.head, s.columns, s.leads = "UPDATE "+t.quoted+" SET ", append(s.columns, where.columns...), append(s.leads, where.leads...)
	return s
}
