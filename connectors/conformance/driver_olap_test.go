package conformance

import (
	"cmp"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"

	"cdc/connectors/conformance/olaptest"
	"cdc/connectors/conformance/oracle"
)

func init() {
	for _, kind := range olaptest.Kinds {
		furtherSinks[kind] = further[sink]{open: func(t *testing.T) *sink { return olapSink(t, kind) }, light: true}
	}
}

// olap is Doris or StarRocks, as a user's program sees it.
type olap struct {
	*olaptest.Cluster
	t *testing.T
}

func (o olap) block(kind string) block {
	b := block{"type": kind}
	for key, value := range o.Options() {
		b[key] = value
	}
	return b
}

func olapSink(t *testing.T, kind string) *sink {
	return olap{olaptest.Open(t, kind), t}.sink(kind, "sink"+strings.ToLower(rand.Text()[:10]))
}

func (o olap) sink(kind, database string) *sink {
	s := &sink{
		block: o.block(kind), settings: block{"name": database /* a real server keeps the checkpoints of earlier runs */, "execution.checkpointing.interval": "200ms"},
		read: func(_, name string) (*oracle.Table, error) { return o.read(database, name) },
		exec: func(_, name, statement string) error { return o.tamper(database, name, statement) },
	}
	s.block["table.identifier"] = database + `.\.*`
	return s
}

var olapText = strings.NewReplacer(`\`, `\\`, `'`, `\'`)

// columns gives each column's name, type and key mark, the row number of a table without a key included.
func (o olap) columns(database, name string) ([][]*string, error) {
	columns, err := olaptest.Query(o.t.Context(), o.DB, fmt.Sprintf(
		"SELECT COLUMN_NAME, COLUMN_TYPE, COLUMN_KEY FROM information_schema.`columns` WHERE TABLE_SCHEMA = '%s' AND TABLE_NAME = '%s' ORDER BY ORDINAL_POSITION",
		database, olapText.Replace(name)))
	if err == nil && len(columns) == 0 {
		err = fmt.Errorf("there is no table %s", name)
	}
	return columns, err
}

func olapClass(declared string) oracle.Class {
	switch word, _, _ := strings.Cut(declared, "("); word {
	case "varchar", "string":
		return oracle.Spelled
	case "date", "datetime":
		return oracle.Moment
	case "float":
		return oracle.Float32
	case "double":
		return oracle.Float64
	default:
		return oracle.Number
	}
}

// olapExactly gets round the rounding of floats: a double comes with what its printing has left off.
var olapExactly = map[string]string{
	"float":  "CAST(`%s` AS DOUBLE)",
	"double": "CONCAT(CAST(`%s` AS STRING), ' ', IFNULL(CAST(`%[1]s` - CAST(CAST(`%[1]s` AS STRING) AS DOUBLE) AS STRING), '0'))",
}

func (o olap) contents(database, name string, columns [][]*string) (t *oracle.Table, err error) {
	t = &oracle.Table{}
	var selected []string
	for _, c := range columns {
		t.Columns = append(t.Columns, oracle.Column{Name: *c[0], Type: "olap " + *c[1], Class: olapClass(*c[1])})
		selected = append(selected, fmt.Sprintf(cmp.Or(olapExactly[*c[1]], "`%s`"), *c[0]))
	}
	t.Rows, err = olaptest.Query(o.t.Context(), o.DB, fmt.Sprintf("SELECT %s FROM `%s`.`%s`", strings.Join(selected, ", "), database, name))
	for _, row := range t.Rows {
		for i, cell := range row {
			if cell != nil && t.Columns[i].Class == oracle.Float64 {
				shown, rest, _ := strings.Cut(*cell, " ")
				x, _ := strconv.ParseFloat(shown, 64)
				if y, _ := strconv.ParseFloat(rest, 64); !math.IsInf(x, 0) {
					x += y
				}
				*cell = fmt.Sprint(min(max(x, -math.MaxFloat64), math.MaxFloat64))
			}
		}
	}
	return t, err
}

func (o olap) read(database, name string) (*oracle.Table, error) {
	columns, err := o.columns(database, name)
	if err != nil {
		return nil, err
	}
	return o.contents(database, name, slices.DeleteFunc(columns, func(c []*string) bool { return *c[0] == "_cdc_row" }))
}

// tamper plays a statement on a copy of the table in SQLite, and then deletes and inserts the rows
// that differ. Neither server can update a key, or delete one of several equal rows.
func (o olap) tamper(database, name, statement string) error {
	table := fmt.Sprintf("`%s`.`%s`", database, name)
	run := func(statement string) error {
		_, err := o.DB.ExecContext(o.t.Context(), statement)
		return err
	}
	if strings.HasPrefix(statement, "DROP") {
		return run(fmt.Sprintf(statement, table))
	}
	columns, err := o.columns(database, name)
	if err != nil {
		return err
	}
	before, err := o.contents(database, name, columns)
	if err != nil {
		return err
	}
	after, err := o.play(before, statement)
	spell := func(row []*string) (key, values string) {
		var tests, literals []string
		for i, cell := range row {
			literal := "NULL"
			if class := before.Columns[i].Class; cell != nil && (class == oracle.Spelled || class == oracle.Moment) {
				literal = "'" + olapText.Replace(*cell) + "'"
			} else if cell != nil && class != oracle.Number {
				literal = "CAST('" + *cell + "' AS " + strings.ToUpper(*columns[i][1]) + ")"
			} else if cell != nil {
				literal = *cell
			}
			if literals = append(literals, literal); *columns[i][2] != "" {
				tests = append(tests, "`"+*columns[i][0]+"` = "+literal)
			}
		}
		return strings.Join(tests, " AND "), strings.Join(literals, ", ")
	}
	old := map[string]string{}
	for _, row := range before.Rows {
		key, values := spell(row)
		old[key] = values
	}
	for _, row := range after {
		key, values := spell(row)
		if old[key] != values && err == nil {
			err = run("INSERT INTO " + table + " VALUES (" + values + ")")
		}
		delete(old, key)
	}
	for key := range old {
		if err == nil {
			err = run("DELETE FROM " + table + " WHERE " + key)
		}
	}
	return err
}

func (o olap) play(t *oracle.Table, statement string) ([][]*string, error) {
	db, err := sql.Open("sqlite", ":memory:")
	check(o.t, err)
	defer db.Close()
	db.SetMaxOpenConns(1)
	var columns []string
	for _, c := range t.Columns {
		columns = append(columns, fmt.Sprintf("`%s` %s", c.Name, map[bool]string{true: "INTEGER", false: "TEXT"}[strings.Contains(c.Type, "int")]))
	}
	_, err = db.ExecContext(o.t.Context(), "CREATE TABLE t ("+strings.Join(columns, ", ")+")")
	for _, row := range t.Rows {
		values := make([]any, len(row))
		for i := range row {
			values[i] = row[i]
		}
		_, failed := db.ExecContext(o.t.Context(), "INSERT INTO t VALUES (?"+strings.Repeat(", ?", len(row)-1)+")", values...)
		err = errors.Join(err, failed)
	}
	check(o.t, err)
	if _, err := db.ExecContext(o.t.Context(), fmt.Sprintf(statement, "t")); err != nil {
		return nil, err
	}
	return olaptest.Query(o.t.Context(), db, "SELECT * FROM t")
}
