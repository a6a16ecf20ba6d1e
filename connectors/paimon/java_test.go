//go:build full

package paimon

import (
	"cmp"
	"fmt"
	"math"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"cdc/connectors/conformance/paimonjava"
	"cdc/pipeline/change"
	"cdc/pipeline/connect"
)

// java has Paimon's library do something to a table, and returns the rows that it then reads.
func (r *rig) java(t *change.Table, request paimonjava.Request) (all []string) {
	r.Helper()
	request.Path = filepath.Join(r.options[optionWarehouse], "db.db", t.ID.Name)
	table, err := paimonjava.Do(r, request)
	r.must(err)
	for _, row := range table.Rows {
		var cells []string
		for _, cell := range row {
			cells = append(cells, *cmp.Or(cell, new("NULL")))
		}
		all = append(all, strings.Join(cells, "|"))
	}
	return all
}

// agree checks that both read these rows, and that Paimon finds them by key and by value.
func (r *rig) agree(t *change.Table, rows ...change.Row) {
	r.Helper()
	r.expect(t, rows...)
	r.same("Paimon", r.java(t, paimonjava.Request{Op: "probe"}), lines(t, rows))
}

func (r *rig) javaWrite(w connect.Write) {
	r.Helper()
	request := paimonjava.Request{Op: "write"}
	for i, rows := range [][]change.Row{w.Deletes, w.Inserts, w.Upserts} {
		for _, line := range lines(w.Table, rows) {
			cells := []any{[]string{"-D", "+I", "+U"}[i]}
			for cell := range strings.SplitSeq(line, "|") {
				cells = append(cells, cell)
			}
			request.Rows = append(request.Rows, cells)
		}
	}
	r.java(w.Table, request)
}

func TestPaimonAndCdcTakeTurns(t *testing.T) {
	for _, table := range layouts() {
		t.Run(table.ID.Name, func(t *testing.T) {
			r := newRig(t, onDisk(t))
			m := newModel(r.create(table))
			var tagged []change.Row
			for round := range manifestLimit {
				switch {
				case round == 2:
					r.java(table, paimonjava.Request{Op: "tag"})
					tagged = m.rows()
				case round == 20 && len(table.Key) > 0:
					r.java(table, paimonjava.Request{Op: "compact"})
				case round%8 == 7 && len(table.Key) > 0:
					r.javaWrite(m.some(round))
				}
				if r.commit(m.some(round)); round%15 == 14 {
					r.agree(table, m.rows()...)
				}
			}
			r.same("the tag", r.java(table, paimonjava.Request{Op: "read", Options: map[string]string{"scan.tag-name": "kept"}}), lines(table, tagged))
			r.alter(connect.Step{Kind: connect.Clear, Table: table})
			if clear(m.held); len(table.Key) > 0 {
				r.javaWrite(m.some(1))
			}
			r.commit(m.some(1))
			r.agree(table, m.rows()...)
		})
	}
}

func TestWritingOnIntoATableThatPaimonMade(t *testing.T) {
	for name, options := range map[string]string{
		"defaults": `{}`, "thin": `{"bucket": "3", "bucket-key": "c0", "data-file.thin-mode": "true", "file.compression": "snappy"}`,
	} {
		t.Run(name, func(t *testing.T) {
			r, m := newRig(t, onDisk(t)), newModel(shape(name, 2, integer, str, str))
			r.java(m.Table, paimonjava.Request{Op: "create", Schema: []byte(`{"version": 3, "id": 0, "highestFieldId": 2, "options": ` + options + `,
				"partitionKeys": ["c1"], "primaryKeys": ["c0", "c1"], "fields": [{"id": 0, "name": "c0", "type": "BIGINT"},
				{"id": 1, "name": "c1", "type": "VARCHAR(9)"}, {"id": 2, "name": "c2", "type": "STRING NOT NULL"}]}`)})
			r.javaWrite(m.some(1))
			r.javaWrite(m.some(1))
			r.expect(m.Table, m.rows()...)
			for round := range 8 {
				r.commit(m.some(round))
			}
			r.javaWrite(m.some(1))
			r.agree(m.Table, m.rows()...)
		})
	}
}

// sample is values of a type, and what Java prints for each.
type sample struct {
	typ     change.Type
	values  []change.Value
	printed []string
}

func samples() []sample {
	of := func(k change.Kind, precision, scale int) change.Type {
		return change.Type{Kind: k, Precision: precision, Scale: scale}
	}
	texts := func(t change.Type, all ...string) sample {
		s := sample{typ: t, printed: all}
		for _, one := range all {
			s.values = append(s.values, text(one))
		}
		return s
	}
	numbers := func(t change.Type, all ...int64) sample {
		s := sample{typ: t}
		for _, n := range all {
			s.values, s.printed = append(s.values, num(n)), append(s.printed, change.Format(t, num(n)))
		}
		return s
	}
	stamps := func(t change.Type, all ...string) sample {
		s := sample{typ: t, printed: all}
		for _, one := range all {
			at, _ := time.Parse("2006-01-02T15:04:05.999999999", one)
			s.values = append(s.values, change.TimeValue(at))
		}
		return s
	}
	floats := []change.Value{change.FloatValue(-1.5), change.FloatValue(0.25), change.FloatValue(-8), change.FloatValue(math.Inf(1))}
	return []sample{
		numbers(of(change.Boolean, 0, 0), 0, 1), numbers(of(change.TinyInt, 0, 0), -128, -1, 127), numbers(of(change.SmallInt, 0, 0), -300, 300),
		numbers(integer, math.MinInt32, -1, 7), numbers(of(change.BigInt, 0, 0), math.MinInt64, -1, math.MaxInt64), numbers(of(change.UBigInt, 0, 0), 0, 128, -1),
		numbers(of(change.Date, 0, 0), -719162, -1, 19000), numbers(of(change.Time, 3, 0), 0, 86399999e6),
		{of(change.Float, 0, 0), floats, []string{"-1.5", "0.25", "-8.0", "Infinity"}}, {of(change.Double, 0, 0), floats, []string{"-1.5", "0.25", "-8.0", "Infinity"}},
		texts(of(change.Decimal, 9, 2), "-0.50", "0.00", "1.28"), texts(of(change.Decimal, 18, 9), "-999999999.999999999", "0.000000001"),
		texts(of(change.Decimal, 38, 1), "-12.8", "12.8", "0.0", strings.Repeat("9", 37)+".9"),
		texts(str, "", " ", "a", "a\x00", "1234567", "12345678", "123456789", "é", "\uffff", "🧭", "a/b=c%d:\n", "..", strings.Repeat("long", 40)),
		{of(change.Bytes, 0, 0), []change.Value{text(""), text("\x00"), text("\x7f"), text("\x80\x00\x00\x00\x00\x00\x00\xff")}, []string{"", "00", "7f", "80000000000000ff"}},
		stamps(of(change.Timestamp, 3, 0), "1969-12-31T23:59:59.999", "2024-01-01T10:00:00", "0001-01-01T00:00:10.1"),
		stamps(of(change.TimestampLTZ, 6, 0), "1969-12-31T23:59:59.999999", "2024-01-01T10:00:00.000001"),
		stamps(of(change.Timestamp, 9, 0), "1969-12-31T23:59:59.999999999", "2024-01-01T10:00:00.000000001"),
	}
}

// A wrong hash loses a row to a lookup, a wrong order to a merge, and a wrong folder to any read.
func TestEveryTypeAsKeyAndPartition(t *testing.T) {
	for _, s := range samples() {
		t.Run(s.typ.Kind.String(), func(t *testing.T) {
			r := newRig(t, onDisk(t))
			for _, partitioned := range []bool{false, true} {
				table := shape(fmt.Sprint("partitioned_", partitioned), 2, s.typ, integer, s.typ)
				if table.Options["bucket"] = "3"; partitioned {
					if !(&schema{settings: settings{legacyPartitionNames: true}}).partitionsBy(s.typ.Kind) {
						continue
					}
					table.PartitionKeys, table.Options["bucket"] = []string{"c0"}, "1"
				}
				w := connect.Write{Table: r.create(table)}
				var want []string
				for n, v := range s.values {
					for part := range 4 {
						w.Upserts, want = append(w.Upserts, row(v, num(int64(part)), v)), append(want, fmt.Sprint(s.printed[n], "|", part, "|", s.printed[n]))
					}
				}
				r.commit(w)
				if !partitioned {
					r.commit(connect.Write{Table: table, Upserts: w.Upserts[1:]})
				}
				r.same(table.ID.Name, r.java(table, paimonjava.Request{Op: "probe"}), want)
				if !partitioned {
					r.same(table.ID.Name, r.java(table, paimonjava.Request{Op: "compact"}), want)
				}
				r.commit(connect.Write{Table: table, Deletes: w.Upserts[:1]})
				r.expect(table, w.Upserts[1:]...)
			}
		})
	}
}

func TestPaimonReadsNestedTypes(t *testing.T) {
	r, nest := newRig(t, onDisk(t)), change.NestedValue
	list := change.Type{Kind: change.Array, Fields: []change.Field{{Type: change.Type{Kind: change.Time, Precision: 6}}}}
	pair := change.Type{Kind: change.Struct, Fields: []change.Field{{Name: "a", Type: integer}, {Name: "b", Type: list}}}
	table := r.create(shape("nested", 1, integer, list, change.Type{Kind: change.Map, Fields: []change.Field{{Type: str}, {Type: pair}}}, str))
	rows := []change.Row{row(num(1), nest(num(1000), null), nest(text("k"), nest(num(2), nest()), text("l"), null), text("z")), row(num(2), nest(), null, null)}
	for range 2 {
		r.commit(connect.Write{Table: table, Upserts: rows})
	}
	for _, op := range []string{"probe", "compact"} {
		r.same("Paimon", r.java(table, paimonjava.Request{Op: op}), []string{"1|[00:00:00.000001, null]|[k, l][(2, []), null]|z", "2|[]|NULL|NULL"})
		r.expect(table, rows...)
	}
}

func TestPaimonFollowsSchemaChanges(t *testing.T) {
	r := newRig(t, onDisk(t))
	table := shape("evolving", 1, integer, change.Type{Kind: change.String, Length: 3, Fixed: true}, integer, change.Type{Kind: change.Decimal, Precision: 4, Scale: 1})
	table.Options["bucket"] = "3"
	r.create(table)
	var rows [][]change.Value
	step := func(s connect.Step, edit func(t *change.Table), cells func(row []change.Value) []change.Value) {
		t.Helper()
		table = table.Clone()
		edit(table)
		s.Table = table
		r.alter(s)
		var all []change.Row
		for i := range rows {
			rows[i] = cells(rows[i])
			all = append(all, row(rows[i]...))
		}
		r.commit(connect.Write{Table: table, Upserts: all[:2]})
		r.agree(table, all...)
	}
	w := connect.Write{Table: table}
	for id := range int64(8) {
		rows = append(rows, []change.Value{num(id - 4), text("a"), num(id), text("1.5")})
		w.Inserts = append(w.Inserts, row(rows[id]...))
	}
	r.commit(w)
	same := func(row []change.Value) []change.Value { return row }
	retype := func(column int, to change.Type, cells func([]change.Value) []change.Value) {
		t.Helper()
		step(connect.Step{Kind: connect.AlterColumn, Column: table.Columns[column].Name}, func(t *change.Table) { t.Columns[column].Type = to }, cells)
	}
	retype(1, change.Type{Kind: change.String, Length: 9}, same)
	retype(2, change.Type{Kind: change.BigInt}, same)
	retype(3, change.Type{Kind: change.Decimal, Precision: 30, Scale: 1}, same)
	step(connect.Step{Kind: connect.RenameColumn, From: "c0", Column: "the id"}, func(t *change.Table) { t.Columns[0].Name = "the id" }, same)
	step(connect.Step{Kind: connect.DropColumn, Column: "c3"}, func(t *change.Table) { t.Columns = t.Columns[:3] }, func(row []change.Value) []change.Value { return row[:3] })
	step(connect.Step{Kind: connect.AddColumn, Column: "c3"}, func(t *change.Table) { t.Columns = append(t.Columns, change.Column{Name: "c3", Type: str}) },
		func(row []change.Value) []change.Value { return append(row, null) })
	retype(0, change.Type{Kind: change.BigInt}, same)
	retype(0, str, func(row []change.Value) []change.Value {
		return append([]change.Value{text(fmt.Sprint(row[0].N))}, row[1:]...)
	})
	step(connect.Step{Kind: connect.FillColumn, Column: "c3", Value: text("x"), Erase: true}, func(*change.Table) {},
		func(row []change.Value) []change.Value { return append(row[:3], text("x")) })
	kept := table.Clone()
	kept.ID.Name = "kept"
	r.alter(connect.Step{Kind: connect.SetAside, Table: table, Copy: kept.ID}, connect.Step{Kind: connect.Clear, Table: table})
	if r.agree(table); len(r.java(kept, paimonjava.Request{Op: "probe"})) != len(rows) {
		t.Error("the copy lacks rows")
	}
	r.alter(connect.Step{Kind: connect.DropTable, Table: table})
	m := newModel(r.create(shape(table.ID.Name, 1, integer, str, str))) // its numbers follow those of the old one
	r.agree(m.Table)
	r.javaWrite(m.some(1))
	r.commit(m.some(1))
	r.agree(m.Table, m.rows()...)
}
