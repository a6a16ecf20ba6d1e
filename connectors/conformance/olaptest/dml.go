package olaptest

import (
	"cmp"
	"slices"
	"strconv"
)

type result struct {
	width int
	rows  []row
}

func (s *session) statement(p *parser) *result {
	switch {
	case p.take("SYNC"):
		p.end()
	case p.take("SET"):
		p.commas(func() { s.set(p) })
		p.end()
	case s.doris && p.take("SELECT @@version_comment"):
		mode := map[bool]string{true: " (Cloud Mode)"}[s.faults.Decoupled]
		return &result{1, []row{{new("Doris version doris-" + cmp.Or(s.faults.Version, "3.0.8") + "-rc01-09b0cc49a6" + mode)}}}
	case p.take("SELECT CONNECTION_ID ( )"):
		return &result{1, []row{{new(strconv.Itoa(s.id))}}}
	case p.take("KILL CONNECTION"):
		id := p.number()
		must(s.sessions[id] != nil, "Unknown thread id: %d", id)
		s.sessions[id].Close()
		delete(s.sessions, id)
	case p.take("SHOW CREATE TABLE"):
		return s.showTable(p)
	case !s.doris && p.take("SELECT current_version ( )"):
		return &result{1, []row{{new(cmp.Or(s.faults.Version, "3.5.5") + "-fd4e51b")}}}
	case p.take("SELECT"):
		return s.query(p)
	case p.take("SHOW ALTER TABLE COLUMN FROM"):
		return s.showJobs(p)
	case p.take("INSERT INTO"):
		s.insert(p)
	case p.take("UPDATE"):
		s.update(p)
	case p.take("DELETE FROM"):
		t := s.written(p)
		p.want(len(p.tokens) > 0)
		rows := p.where(t)
		p.end()
		for _, r := range rows {
			delete(t.rows, t.keyOf(r))
		}
	default:
		s.define(p)
	}
	return nil
}

func (s *session) set(p *parser) {
	name := p.name()
	p.expect("=")
	value := p.next().text
	if s.doris && name == "enable_unicode_name_support" {
		s.unicodeNames = value == "true"
		return
	}
	must(slices.Contains([]string{"sql_mode", "query_timeout", "sql_select_limit", "enable_insert_strict"}, name), "Unknown system variable '%s'", name)
}

// written reads the name of the table that a statement makes a new version of.
func (s *session) written(p *parser) *table {
	s.publish()
	t := s.table(p.tableName())
	t.versions++
	return t
}

func (s *session) query(p *parser) *result {
	from := slices.Index(p.tokens, token{text: "FROM"})
	p.want(from > 0)
	items := &parser{p.tokens[:from]}
	p.tokens = p.tokens[from+1:]
	var t *table
	if schema, name := p.tableName(); schema == "information_schema" {
		t = s.catalog(name)
	} else {
		t = s.table(schema, name)
	}
	var cells []func(row) *string
	items.commas(func() { cells = append(cells, s.item(items, t)...) })
	items.end()
	rows := p.where(t)
	if p.take("ORDER BY") {
		var order []int
		p.commas(func() { order = append(order, t.column(p.name())) })
		slices.SortFunc(rows, func(a, b row) (sign int) {
			for _, i := range order {
				must(a[i] != nil && b[i] != nil, "the stand-in does not order NULLs")
				sign = cmp.Or(sign, t.columns[i].compare(*a[i], *b[i]))
			}
			return sign
		})
	}
	if p.take("LIMIT") {
		n := p.number()
		if p.take(",") {
			rows, n = rows[min(n, len(rows)):], p.number()
		}
		rows = rows[:min(n, len(rows))]
	}
	p.end()
	found := &result{width: len(cells)}
	for _, r := range rows {
		out := make(row, len(cells))
		for i, cell := range cells {
			out[i] = cell(r)
		}
		found.rows = append(found.rows, out)
	}
	return found
}

// printed gives a float with so many digits, or with all for -1.
func printed(value *string, digits int) *string {
	if value == nil {
		return nil
	}
	f, _ := strconv.ParseFloat(*value, 64)
	return new(strconv.FormatFloat(f, 'g', digits, 64))
}

// item reads an entry of a select list. A FLOAT prints with 7 digits, and a DOUBLE with 16 as in Doris 4.
func (s *session) item(p *parser, t *table) (cells []func(row) *string) {
	double := map[bool]int{true: 16, false: -1}[s.doris]
	switch {
	case p.take("*"):
		for i := range t.columns {
			cells = append(cells, func(r row) *string { return r[i] })
		}
		return cells
	case p.take("1"):
		return append(cells, func(row) *string { return new("1") })
	case p.take("CAST ("):
		i := t.column(p.name())
		p.expect("AS DOUBLE )")
		return append(cells, func(r row) *string { return printed(r[i], double) })
	case p.take("CONCAT ( CAST ("):
		i := t.column(p.name())
		p.want(p.take("AS STRING ) ,") && p.text() == " " && p.take(", IFNULL ( CAST (") && t.column(p.name()) == i &&
			p.take("- CAST ( CAST (") && t.column(p.name()) == i && p.take("AS STRING ) AS DOUBLE ) AS STRING ) ,") && p.text() == "0" && p.take(") )"))
		return append(cells, func(r row) *string {
			if r[i] == nil {
				return nil
			}
			exact, _ := strconv.ParseFloat(*r[i], 64)
			shown, _ := strconv.ParseFloat(*printed(r[i], double), 64)
			return new(*printed(r[i], double) + " " + strconv.FormatFloat(exact-shown, 'g', double, 64))
		})
	}
	i := t.column(p.name())
	if digits, ok := map[string]int{"FLOAT": 7, "DOUBLE": double}[t.columns[i].kind]; ok {
		return append(cells, func(r row) *string { return printed(r[i], digits) })
	}
	return append(cells, func(r row) *string { return r[i] })
}

func (s *session) insert(p *parser) {
	t := s.written(p)
	var targets []int
	if p.take("(") {
		p.commas(func() { targets = append(targets, t.column(p.name())) })
		p.expect(")")
	} else {
		for i := range t.columns {
			targets = append(targets, i)
		}
	}
	var given []row
	if p.take("SELECT") {
		given = s.query(p).rows
	} else {
		p.expect("VALUES")
		p.commas(func() {
			var r row
			p.list(func() { r = append(r, p.value(t.columns[targets[len(r)%len(targets)]])) })
			given = append(given, r)
		})
		p.end()
	}
	for _, values := range given {
		must(len(values) == len(targets), "Column count doesn't match value count")
		r := make(row, len(t.columns))
		for i, at := range targets {
			r[at] = t.columns[at].store(values[i])
		}
		t.put(r)
	}
}

func (s *session) update(p *parser) {
	t := s.written(p)
	p.expect("SET")
	values := map[int]func(row) *string{}
	p.commas(func() {
		i := t.column(p.name())
		must(i >= t.keys && t.model != "DUPLICATE", "Only value columns of a table with a unique key could be updated")
		if p.expect("="); p.atValue() {
			value := p.value(t.columns[i])
			values[i] = func(row) *string { return value }
		} else {
			from := t.column(p.name())
			values[i] = func(r row) *string { return r[from] }
		}
	})
	must(s.doris || len(p.tokens) > 0, "must specify where clause to prevent full table update")
	rows := p.where(t)
	p.end()
	for _, r := range rows {
		next := slices.Clone(r)
		for i, value := range values {
			next[i] = t.columns[i].store(value(r))
		}
		t.put(next)
	}
}
