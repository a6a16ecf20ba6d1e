package olaptest

import (
	"cmp"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

func must(ok bool, format string, args ...any) {
	if !ok {
		panic(refusal(fmt.Sprintf(format, args...)))
	}
}

type database struct {
	tables map[string]*table
	labels map[string]*txn
	jobs   []*job
}

// row has each value as the server prints it; nil is NULL.
type row []*string

type table struct {
	partitions string
	columns    []column
	// model is UNIQUE, PRIMARY or DUPLICATE, and the first keys columns are the key.
	model        string
	keys         int
	mergeOnWrite bool
	properties   map[string]string
	rows         map[string]row
	versions     int
}

type column struct {
	name, kind, comment string
	// size is a VARCHAR's bytes or a DECIMAL's digits; scale is also a DATETIME's.
	size, scale int
	notNull     bool
}

var integerBits = map[string]int{"TINYINT": 8, "SMALLINT": 16, "INT": 32, "BIGINT": 64}

func (s *StandIn) database(name string) *database {
	must(s.databases[name] != nil, "Unknown database '%s'", name)
	return s.databases[name]
}

func (s *StandIn) table(schema, name string) *table {
	t := s.database(schema).tables[name]
	must(t != nil, "Unknown table '%s'", name)
	return t
}

func (t *table) index(name string) int {
	return slices.IndexFunc(t.columns, func(c column) bool { return strings.EqualFold(c.name, name) })
}

func (t *table) column(name string) int {
	must(t.index(name) >= 0, "Unknown column '%s'", name)
	return t.index(name)
}

func (t *table) keyOf(r row) string {
	if t.model == "DUPLICATE" {
		return fmt.Sprintf("%p", r)
	}
	var key []byte
	for _, cell := range r[:t.keys] {
		if key = append(key, ','); cell != nil {
			key = strconv.AppendQuote(key, *cell)
		}
	}
	return string(key)
}

func (t *table) put(r row) { t.rows[t.keyOf(r)] = r }

func (c column) textual() bool { return c.kind == "VARCHAR" || c.kind == "STRING" }

// cast converts text as the servers do, which round without a word. It fails for what they would make NULL.
func (c column) cast(text string) (string, bool) {
	switch c.kind {
	case "VARCHAR", "STRING":
		return text, len(text) <= c.size && utf8.ValidString(text)
	case "BOOLEAN":
		return text, text == "0" || text == "1"
	case "FLOAT", "DOUBLE":
		f, err := strconv.ParseFloat(text, 64)
		if c.kind == "FLOAT" {
			f = float64(float32(f))
		}
		return strconv.FormatFloat(f, 'g', -1, 64), err == nil && !math.IsNaN(f) && !math.IsInf(f, 0)
	case "DECIMAL":
		r, ok := new(big.Rat).SetString(text)
		if !ok {
			return "", false
		}
		text = r.FloatString(c.scale)
		whole, _, _ := strings.Cut(strings.TrimLeft(text, "-0"), ".")
		return text, len(whole) <= c.size-c.scale
	case "DATE", "DATETIME":
		at, err := time.Parse(time.DateTime[:min(len(text), len(time.DateTime))], text)
		layout := time.DateOnly
		if c.kind == "DATETIME" {
			layout = strings.TrimSuffix(time.DateTime+"."+strings.Repeat("0", c.scale), ".")
			at = at.Round(time.Duration(math.Pow10(9 - c.scale)))
		}
		return at.Format(layout), err == nil && len(text) >= len(time.DateOnly) && at.Year() <= 9999
	default:
		n, err := strconv.ParseInt(text, 10, integerBits[c.kind])
		return strconv.FormatInt(n, 10), err == nil
	}
}

// store is cast for a statement, which fails as a whole.
func (c column) store(value *string) *string {
	if value == nil {
		must(!c.notNull, "null value for not null column, column=%s", c.name)
		return nil
	}
	text, ok := c.cast(*value)
	must(ok, "Insert has filtered data in strict mode, column=%s", c.name)
	return &text
}

// compare orders two values that cast has given. Text goes by its bytes.
func (c column) compare(a, b string) int {
	switch {
	case c.textual() || strings.HasPrefix(c.kind, "DATE"):
		return strings.Compare(a, b)
	case c.kind == "FLOAT" || c.kind == "DOUBLE":
		x, _ := strconv.ParseFloat(a, 64)
		y, _ := strconv.ParseFloat(b, 64)
		return cmp.Compare(x, y)
	case a[0] == '-' && b[0] == '-':
		return c.compare(b[1:], a[1:])
	case a[0] == '-' || b[0] == '-':
		return cmp.Compare(a[0], b[0])
	default:
		return cmp.Or(cmp.Compare(len(a), len(b)), strings.Compare(a, b))
	}
}

// shown is the COLUMN_TYPE of information_schema.
func (s *StandIn) shown(c column) string {
	switch {
	case c.kind == "VARCHAR":
		return fmt.Sprintf("varchar(%d)", c.size)
	case c.kind == "DECIMAL" && s.doris:
		return fmt.Sprintf("decimalv3(%d, %d)", c.size, c.scale)
	case c.kind == "DECIMAL":
		return fmt.Sprintf("decimal(%d, %d)", c.size, c.scale)
	case c.kind == "DATETIME" && s.doris && c.scale > 0:
		return fmt.Sprintf("datetime(%d)", c.scale)
	}
	widths := map[string]string{"BOOLEAN": "tinyint(1)", "TINYINT": "tinyint(4)", "SMALLINT": "smallint(6)", "INT": "int(11)", "BIGINT": "bigint(20)"}
	return cmp.Or(widths[c.kind], strings.ToLower(c.kind))
}

// catalog builds a table of information_schema.
func (s *StandIn) catalog(name string) *table {
	t := &table{model: "DUPLICATE", rows: map[string]row{}}
	names := map[string]string{
		"schemata": "SCHEMA_NAME", "tables": "TABLE_SCHEMA TABLE_NAME",
		"columns": "TABLE_SCHEMA TABLE_NAME COLUMN_NAME COLUMN_TYPE COLUMN_KEY IS_NULLABLE COLUMN_COMMENT ORDINAL_POSITION",
	}[name]
	must(names != "", "Unknown table '%s'", name)
	for n := range strings.FieldsSeq(names) {
		t.columns = append(t.columns, column{name: n, kind: "STRING", size: math.MaxInt})
	}
	add := func(values ...string) {
		if len(values) != len(t.columns) {
			return
		}
		r := make(row, len(values))
		for i := range values {
			r[i] = &values[i]
		}
		t.put(r)
	}
	if name == "columns" {
		t.columns[len(t.columns)-1].kind = "INT"
	}
	for schema, d := range s.databases {
		add(schema)
		for tableName, u := range d.tables {
			add(schema, tableName)
			for i, c := range u.columns {
				key := map[bool]string{true: u.model[:3]}[i < u.keys]
				add(schema, tableName, c.name, s.shown(c), key, map[bool]string{true: "NO", false: "YES"}[c.notNull], c.comment, strconv.Itoa(i+1))
			}
		}
	}
	return t
}
