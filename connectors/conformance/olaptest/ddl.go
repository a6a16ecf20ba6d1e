package olaptest

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	dorisName   = regexp.MustCompile(`^[a-zA-Z\pL][-\w\pL]{0,63}$`)
	dorisColumn = regexp.MustCompile(`^[_a-zA-Z@0-9\pL][.a-zA-Z0-9_+-/?@#$%^&*"\s,:\pL]{0,255}$`)
	rocksSchema = regexp.MustCompile(`^([a-zA-Z]|_[a-zA-Z0-9])[-\w~!@#$%^&<>=+]{0,254}$`)
	rocksColumn = regexp.MustCompile(`^[^\x00=<>!*]+$`)
	anyName     = regexp.MustCompile(`^[^\x00]+$`)
)

func (s *session) checkName(name string, doris, rocks *regexp.Regexp) string {
	if s.doris {
		must(doris.MatchString(name) && (s.unicodeNames || !strings.ContainsFunc(name, func(r rune) bool { return r > 127 })), "Incorrect name '%s'", name)
	} else {
		must(rocks.MatchString(name) && name != "__op", "Incorrect name '%s'", name)
	}
	return name
}

func (s *session) define(p *parser) {
	s.publish()
	switch {
	case p.take("CREATE DATABASE"):
		lenient := p.take("IF NOT EXISTS")
		name := s.checkName(p.name(), dorisName, rocksSchema)
		p.end()
		if must(lenient || s.databases[name] == nil, "database exists"); s.databases[name] == nil {
			s.databases[name] = &database{tables: map[string]*table{}, labels: map[string]*txn{}}
		}
	case p.take("CREATE TABLE"):
		lenient := p.take("IF NOT EXISTS")
		schema, name := p.tableName()
		t, tables := s.newTable(p), s.database(schema).tables
		if must(lenient || tables[name] == nil, "Table '%s' already exists", name); tables[name] == nil {
			tables[s.checkName(name, dorisName, anyName)] = t
		}
	case p.take("DROP TABLE"):
		lenient := p.take("IF EXISTS")
		schema, name := p.tableName()
		if p.end(); !lenient {
			s.table(schema, name)
		}
		delete(s.database(schema).tables, name)
	case p.take("TRUNCATE TABLE"):
		schema, name := p.tableName()
		p.end()
		clear(s.settled(schema, name).rows)
	default:
		p.expect("ALTER TABLE")
		s.alter(p)
	}
}

func (s *session) newTable(p *parser) *table {
	if p.take("LIKE") {
		like := s.table(p.tableName())
		p.end()
		return &table{columns: slices.Clone(like.columns), model: like.model, keys: like.keys, mergeOnWrite: like.mergeOnWrite, rows: map[string]row{}}
	}
	t := &table{rows: map[string]row{}, mergeOnWrite: !s.doris}
	p.list(func() {
		c := s.newColumn(p)
		must(t.index(c.name) < 0, "Duplicate column name '%s'", c.name)
		t.columns = append(t.columns, c)
	})
	t.model = strings.ToUpper(p.next().text)
	p.want(t.model == "DUPLICATE" || t.model == map[bool]string{true: "UNIQUE", false: "PRIMARY"}[s.doris])
	p.expect("KEY")
	p.list(func() {
		must(t.column(p.name()) == t.keys, "Key columns should be a ordered prefix of the schema")
		c := t.columns[t.keys]
		must(c.kind != "FLOAT" && c.kind != "DOUBLE" && c.kind != "STRING", "%s type should not be used in key column", c.kind)
		must(t.model != "PRIMARY" || c.kind != "DECIMAL" && c.notNull, "primary key column %s is nullable or of a type that is not supported", c.name)
		t.keys++
	})
	if p.take("COMMENT") {
		p.text()
	}
	if p.take("PARTITION BY RANGE") { // it only shows them
		p.list(func() { t.partitions = "PARTITION BY RANGE(`" + p.name() + "`)\n" })
		p.expect("( )")
	}
	p.expect("DISTRIBUTED BY HASH")
	p.list(func() { must(t.column(p.name()) < t.keys, "Distribution column is not key column") })
	if p.take("BUCKETS") && (!s.doris || !p.take("AUTO")) {
		p.want(p.number() > 0)
	}
	t.properties = p.properties()
	t.mergeOnWrite = t.mergeOnWrite || t.properties["enable_unique_key_merge_on_write"] == "true"
	replicas := 3
	for name, value := range t.properties {
		known := []string{"enable_unique_key_merge_on_write", "light_schema_change", "function_column.sequence_col"}
		must(name == "replication_num" || s.doris && slices.Contains(known, name), "Unknown properties: {%s=%s}", name, value)
		if name == "replication_num" {
			replicas, _ = strconv.Atoi(value)
		}
	}
	must(s.faults.Replicas == 0 || replicas <= s.faults.Replicas, "replication num should be less than the number of available backends")
	return t
}

// showTable leaves out the columns.
func (s *session) showTable(p *parser) *result {
	schema, name := p.tableName()
	p.end()
	var lines []string
	t := s.table(schema, name)
	for key, value := range t.properties {
		lines = append(lines, `"`+key+`" = "`+value+`"`)
	}
	return &result{2, []row{{&name, new("CREATE TABLE `" + name + "` ()\n" + t.partitions + "PROPERTIES (\n" + strings.Join(lines, ",\n") + "\n);")}}}
}

// properties reads the end of a statement.
func (p *parser) properties() map[string]string {
	properties := map[string]string{}
	if p.take("PROPERTIES") {
		p.list(func() {
			name := p.text()
			p.expect("=")
			properties[name] = p.text()
		})
	}
	p.end()
	return properties
}

func (s *session) newColumn(p *parser) column {
	c := column{name: s.checkName(p.name(), dorisColumn, rocksColumn), kind: strings.ToUpper(p.next().text)}
	var sizes []int
	if len(p.tokens) > 0 && p.tokens[0] == (token{text: "("}) {
		p.list(func() { sizes = append(sizes, p.number()) })
	}
	switch {
	case c.kind == "VARCHAR" && len(sizes) == 1:
		c.size = sizes[0]
		must(c.size > 0 && c.size <= map[bool]int{true: 65533, false: 1 << 20}[s.doris], "VARCHAR size is out of range")
	case c.kind == "DECIMAL" && len(sizes) == 2:
		c.size, c.scale = sizes[0], sizes[1]
		must(c.size > 0 && c.size <= 38 && c.scale >= 0 && c.scale <= c.size, "Precision of decimal must between 1 and 38, and scale no more")
	case c.kind == "DATETIME" && s.doris && len(sizes) == 1:
		c.scale = sizes[0]
		must(c.scale <= 6, "Scale of Datetime/Time must between 0 and 6")
	case len(sizes) > 0:
		p.want(false)
	case c.kind == "DATETIME" && !s.doris:
		c.scale = 6
	case c.kind == "STRING" && s.doris:
		c.size = 1 << 20
	default:
		p.want(integerBits[c.kind] > 0 || slices.Contains([]string{"BOOLEAN", "FLOAT", "DOUBLE", "DATE", "DATETIME"}, c.kind))
	}
	if c.notNull = p.take("NOT NULL"); !c.notNull {
		p.take("NULL")
	}
	if p.take("COMMENT") {
		c.comment = p.text()
	}
	return c
}

// job is a schema change. It moves on a state each time that someone looks, and waits for the table's open transactions.
type job struct {
	name, state, message string
	table                *table
	apply                func()
}

const finished, cancelled = "FINISHED", "CANCELLED"

// settled returns a table that no job is changing.
func (s *StandIn) settled(schema, name string) *table {
	t := s.table(schema, name)
	for _, j := range s.database(schema).jobs {
		must(j.table != t || j.state == finished || j.state == cancelled, "Table[%s]'s state(SCHEMA_CHANGE) is not NORMAL. Do not allow doing ALTER ops", name)
	}
	return t
}

func (s *session) showJobs(p *parser) *result {
	d := s.database(p.name())
	p.expect("WHERE TableName =")
	name := p.text()
	p.expect("ORDER BY CreateTime")
	p.end()
	found := &result{width: 13}
	for _, j := range d.jobs {
		switch {
		case j.name != name:
			continue
		case j.state == "PENDING":
			j.state = "WAITING_TXN"
		case j.state != "WAITING_TXN" || len(s.open(j.table)) > 0:
		case s.faults.CancelAlters:
			j.state, j.message = cancelled, "schema change task failed: out of memory"
		default:
			j.state = finished
			j.apply()
		}
		r := make(row, found.width)
		r[1], r[9], r[10] = new(name), new(j.state), new(j.message)
		found.rows = append(found.rows, r)
	}
	return found
}

func (s *session) alter(p *parser) {
	schema, name := p.tableName()
	t, d := s.settled(schema, name), s.database(schema)
	var now, later func()
	switch {
	case p.take("ADD COLUMN"):
		c := s.newColumn(p)
		must(t.index(c.name) < 0 && !c.notNull, "Can not add column which already exists, or is NOT NULL without a default: %s", c.name)
		later = func() { t.reshape(append(t.columns, c), func(r row) row { return append(r, nil) }) }
	case p.take("DROP COLUMN"):
		i := t.column(p.name())
		must(i >= t.keys, "Can not drop key column")
		later = func() {
			t.reshape(slices.Delete(t.columns, i, i+1), func(r row) row { return slices.Delete(r, i, i+1) })
		}
	case p.take("MODIFY COLUMN"):
		later = s.modify(t, s.newColumn(p))
	case p.take("RENAME COLUMN"):
		i := t.column(p.name())
		p.want(s.doris || p.take("TO"))
		to := s.checkName(p.name(), dorisColumn, rocksColumn)
		must(t.index(to) < 0 || t.index(to) == i, "Column name[%s] is already used", to)
		now = func() { t.columns[i].name = to }
	case s.doris && p.take("MODIFY COMMENT"), !s.doris && p.take("COMMENT ="):
		p.text()
		now = func() {}
	case p.take("RENAME"):
		to := s.checkName(p.name(), dorisName, anyName)
		must(d.tables[to] == nil, "Table name[%s] is already used", to)
		now = func() { d.tables[to] = t; delete(d.tables, name) }
	default:
		p.expect(map[bool]string{true: "REPLACE WITH TABLE", false: "SWAP WITH"}[s.doris])
		other := p.name()
		u := s.settled(schema, other)
		p.want(!s.doris || p.properties()["swap"] == "true")
		now = func() { d.tables[name], d.tables[other] = u, t }
	}
	if p.end(); now != nil {
		now()
		return
	}
	d.jobs = append(d.jobs, &job{name: name, state: "PENDING", table: t, apply: later})
}

func (t *table) reshape(columns []column, change func(row) row) {
	rows := t.rows
	t.columns, t.rows = columns, map[string]row{}
	for _, r := range rows {
		t.put(change(r))
	}
}

// modify allows the changes of type that both servers document and carry out exactly.
func (s *session) modify(t *table, to column) func() {
	i := t.column(to.name)
	from := t.columns[i]
	must(i >= t.keys, "Can not modify distribution column[%s]", to.name)
	must(from != to, "Nothing is changed. please check your alter stmt.")
	must(integerBits[from.kind] > 0 && integerBits[to.kind] > integerBits[from.kind] ||
		from.kind == "VARCHAR" && (to.kind == "STRING" || to.kind == "VARCHAR" && to.size >= from.size) ||
		from.kind == "DECIMAL" && to.kind == "DECIMAL" && to.scale >= from.scale && to.size-to.scale >= from.size-from.scale ||
		strings.HasPrefix(from.kind, "DATE") && to.kind == "DATETIME", "Can not change %s to %s", from.kind, to.kind)
	return func() {
		t.columns[i] = to
		t.reshape(t.columns, func(r row) row { r[i] = to.store(r[i]); return r })
	}
}
