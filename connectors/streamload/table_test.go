package streamload_test

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"cdc/connectors/conformance/olaptest"
	"cdc/connectors/conformance/sinktest"
	"cdc/pipeline/change"
	"cdc/pipeline/connect"
)

var breakOuts = []string{
	"select", "order by", "a,b", `a"b`, `a":1,"__op":"1`, `"}` + "\n" + `{"id":9`, "it's", `\'); DROP TABLE x; --`, "a`b", "a` = 1, `b", `end\`,
	"a\r\nlabel: x", "a\tb", "../../x?y#z", "%41%s", " a", "a ", "a=now()", "\x00", "仓库", "__op", "__DORIS_DELETE_SIGN__", "_cdc_row",
}

// TestNothingBreaksOut tries each text as every kind of name, and as a value in a load, a statement and a lookup.
func TestNothingBreaksOut(t *testing.T) {
	onEach(t, olaptest.Open, func(f *fixture) {
		f.own()
		taken := 0
		for i, text := range breakOuts {
			value := change.StringValue(text)
			t := f.table(fmt.Sprint("t", i), []int{0}, column("id", change.String), column("v", change.String), column("kept", change.String))
			t.Comment, t.Columns[1].Comment = text, text
			for _, id := range []change.TableID{{Schema: f.name, Name: text}, {Schema: f.name + text, Name: "t"}} {
				if _, err := f.kind.Name(id); err == nil && (i%2 == 0 || id.Name == text) {
					t.ID, taken = id, taken+1
				}
			}
			if _, err := f.kind.Declare(f.table("t", nil, column(text, change.String)), 0); err == nil {
				t.Columns[1].Name, taken = text, taken+1
			}
			f.create(t)
			narrow := t.Clone() // its load names the columns in a header
			narrow.Columns = narrow.Columns[:2]
			f.must(f.commit("", connect.Write{Table: t, Upserts: []change.Row{change.NewRow(value, change.Value{}, change.StringValue("old"))}},
				connect.Write{Table: narrow, Upserts: []change.Row{change.NewRow(value, value), change.NewRow(change.StringValue("other"), change.Value{})}}))
			scope := []connect.Equal{{Column: t.Columns[1], Value: value}}
			f.must(f.owner.Alter(f.Context(), []connect.Step{{Kind: connect.FillColumn, Table: t, Column: "kept", Value: value, Scope: scope}}))
			f.expectRead(connect.Query{Table: t, Keys: []change.Row{change.NewRow(value)}}, change.NewRow(value, value, value))
			f.must(f.owner.Alter(f.Context(), []connect.Step{{Kind: connect.Clear, Table: t, Scope: scope}}))
			f.expectRead(connect.Query{Table: t}, change.NewRow(change.StringValue("other"), change.Value{}, change.Value{}))
		}
		if taken < 7 {
			f.Fatalf("only %d names were taken", taken)
		}
	})
}

func (f *fixture) expectRead(q connect.Query, want ...change.Row) {
	f.Helper()
	var got change.Rows
	if f.must(f.sink.Read(f.Context(), q, &got, nil)); got.Len() != len(want) {
		f.Fatalf("%s gives %d rows, want %d", q.Table.ID, got.Len(), len(want))
	}
	whole := &change.Table{Columns: q.Table.Columns}
	for i, r := range want {
		if !slices.Equal(whole.AppendKey(nil, got.At(i)), whole.AppendKey(nil, r)) {
			f.Fatalf("%s gives %v, want %v", q.Table.ID, got.At(i).Values(), r.Values())
		}
	}
}

func (f *fixture) expectText(err error, text string) {
	f.Helper()
	if err == nil || !strings.Contains(err.Error(), text) || f.options["password"] != "" && strings.Contains(err.Error(), f.options["password"]) {
		f.Fatalf("got %v, want %q and no password", err, text)
	}
}

func TestColumnsThatAreNotWrittenKeepTheirValues(t *testing.T) {
	onEach(t, olaptest.Open, func(f *fixture) {
		f.own().create(f.notes)
		f.must(f.commit("", connect.Write{Table: f.notes, Inserts: rows("1:a", "2:a")}))
		f.must(f.commit("", connect.Write{Table: f.notes.KeyTable(), Upserts: rows("1:", "3:"), Deletes: rows("2:")}))
		f.expect("SELECT id, note FROM DB.notes", "1:a", "3:NULL")
	})
}

func TestDeleteTakesTheRowThatIsSpelledAsItIs(t *testing.T) {
	onEach(t, olaptest.Open, func(f *fixture) {
		t := f.table("prices", nil, column("id", change.Int), column("price", change.Decimal))
		f.own().create(t)
		f.must(f.commit("", connect.Write{Table: t, Inserts: append(slices.Repeat(rows("1:1.5", "1:1.50"), 20), rows("2:2.5")...)}))
		f.must(f.commit("", connect.Write{Table: t, Deletes: append(slices.Repeat(rows("1:1.50"), 20), rows("2:2.50")...)}))
		f.expect("SELECT price FROM DB.prices", slices.Repeat([]string{"1.5"}, 20)...)
	})
}

func TestTablesMadeByOthers(t *testing.T) {
	onEach(t, olaptest.Open, func(f *fixture) {
		model := map[string]string{"doris": "UNIQUE", "starrocks": "PRIMARY"}[f.kind.Type]
		const rest = " KEY (id) DISTRIBUTED BY HASH (id) BUCKETS 1 PROPERTIES ('replication_num' = '1')"
		f.exec("CREATE DATABASE " + f.name)
		f.exec("CREATE TABLE DB.notes (ID TINYINT NOT NULL, Note VARCHAR(3) NOT NULL) " + model + rest)
		f.exec("CREATE TABLE DB.bag (id INT, note VARCHAR(3)) DUPLICATE" + rest)
		f.must(f.own().commit("", connect.Write{Table: f.notes, Inserts: rows("1:a", "2:abc")}))
		f.must(f.commit("", connect.Write{Table: f.notes, Deletes: rows("1:")}))
		f.expect("SELECT id, note FROM DB.notes", "2:abc")
		f.expectRejected(f.commit("", connect.Write{Table: f.notes, Inserts: rows("128:a")}), "ID")
		f.expectRejected(f.commit("", connect.Write{Table: f.notes, Inserts: rows("3:éé")}), "Note")
		f.expectRejected(f.commit("", connect.Write{Table: f.notes, Inserts: []change.Row{change.NewRow(change.IntValue(3), change.Value{})}}), "Note")
		for _, t := range []*change.Table{f.bag, f.table("bag", []int{0}, f.bag.Columns...), f.table("notes", []int{1}, f.bag.Columns...)} {
			f.expectProblem(f.commit("", connect.Write{Table: t, Inserts: rows("1:a")}), "sink-table-changed")
		}
	})
}

func TestRefusedWriteLeavesTheTransactionAsItWas(t *testing.T) {
	onEach(t, olaptest.Open, func(f *fixture) {
		f.own().create(f.notes)
		tx, err := f.owner.Begin(f.Context())
		f.must(err)
		f.must(tx.Try(f.Context(), connect.Write{Table: f.notes, Upserts: rows("1:a", "2:a")}))
		f.expectRejected(tx.Try(f.Context(), connect.Write{Table: f.notes, Deletes: rows("1:"), Upserts: rows("2:b", "3:"+strings.Repeat("x", 1<<20+1))}), "note")
		f.must(tx.Commit(f.Context(), nil))
		f.expect("SELECT id, note FROM DB.notes", "1:a", "2:a")
	})
}

func TestKeyOfSeveralColumns(t *testing.T) {
	onEach(t, olaptest.Open, func(f *fixture) {
		t := f.table("pairs", []int{1, 0}, f.notes.Columns...)
		f.own().create(t)
		all := rows("1:a", "2:a", "10:a", "1:b", "2:b", "1:c")
		f.must(f.commit("", connect.Write{Table: t, Inserts: all}))
		key := func(note string, id int64) change.Row {
			return change.NewRow(change.StringValue(note), change.IntValue(id))
		}
		f.expectRead(connect.Query{Table: t, Ordered: true, Range: connect.Range{After: key("a", 2), UpTo: key("b", 1)}}, all[2:4]...)
		f.expectRead(connect.Query{Table: t, Ordered: true, Keys: []change.Row{key("a", 1), key("b", 2), key("a", 1<<40)}}, all[0], all[4])
		err := f.commit("", connect.Write{Table: t, Inserts: rows("1:" + strings.Repeat("k", 123))})
		if f.kind.Type == "starrocks" {
			f.expectRejected(err, "id")
			err = f.commit("", connect.Write{Table: t, Inserts: rows("1:" + strings.Repeat("k", 122))})
		}
		f.must(err)
	})
}

func TestNestedValuesAreJSON(t *testing.T) {
	onEach(t, olaptest.Open, func(f *fixture) {
		of := func(name string, kind change.Kind, fields ...change.Field) change.Field {
			return change.Field{Name: name, Type: change.Type{Kind: kind, Fields: fields}}
		}
		typ := of("", change.Struct, of(`a"`, change.Array, of("", change.String)), of("m", change.Map, of("", change.Int), of("", change.Date)), of("x", change.Double)).Type
		t := f.table("nested", []int{0}, column("id", change.Int), change.Column{Name: "v", Type: typ})
		f.own().create(t)
		row := change.NewRow(change.IntValue(1), change.NestedValue(
			change.NestedValue(change.StringValue("\"\n"), change.Value{}, change.StringValue("null")),
			change.NestedValue(change.IntValue(7), change.IntValue(1), change.IntValue(8), change.Value{}), change.FloatValue(0.5)))
		f.must(f.commit("", connect.Write{Table: t, Inserts: []change.Row{row}}))
		f.expect("SELECT v FROM DB.nested", `{"a\"":["\"\n",null,"null"],"m":{"7":"1970-01-02","8":null},"x":0.5}`)
		f.expectRead(connect.Query{Table: t}, row)
	})
}

func TestInstantsAreTheWallClockOfTheZone(t *testing.T) {
	onStandIns(t, func(f *fixture) {
		var err error
		f.zone, err = time.LoadLocation("Europe/Berlin")
		f.must(err)
		t := f.table("seen", []int{0}, change.Column{Name: "at", Type: change.Type{Kind: change.TimestampLTZ, Precision: 6}})
		f.own().create(t)
		at := func(hour int) change.Row {
			return change.NewRow(change.TimeValue(time.Date(2025, 10, 26, hour, 30, 0, 1000, time.UTC)))
		}
		f.must(f.commit("", connect.Write{Table: t, Inserts: []change.Row{at(12)}}))
		f.expect("SELECT `at` FROM DB.seen", "2025-10-26 13:30:00.000001")
		f.expectRead(connect.Query{Table: t}, at(12))
		f.expectRejected(f.commit("", connect.Write{Table: t, Inserts: []change.Row{at(0), at(1)}}), "at")
		problems, err := f.sink.Check(f.Context())
		if f.must(err); len(problems) != 1 || problems[0].Rule != "repeated-hour" {
			f.Fatalf("preflight finds %v", problems)
		}
	})
}

func TestKeyIsCountedAsItIsStored(t *testing.T) {
	t.Parallel()
	f := newFixture(t, kinds[1], olaptest.Open(t, olaptest.StarRocks))
	table := f.table("wide", []int{0, 1}, column("note", change.String), column("id", change.UBigInt))
	f.own().create(table)
	write := func(note string) error {
		return f.commit("", connect.Write{Table: table, Inserts: []change.Row{change.NewRow(change.StringValue(note), change.IntValue(-1))}})
	}
	f.must(write(strings.Repeat("k", 106))) // and 2 to end it, and 20 digits
	f.expectRejected(write(strings.Repeat("k", 107)), "id")
	f.expectRejected(write(strings.Repeat("k", 105)+"\x00"), "id")
}

func TestSequenceColumnIsRefused(t *testing.T) {
	t.Parallel()
	f := newFixture(t, kinds[0], olaptest.Open(t, olaptest.Doris))
	_, err := f.open("table.create.properties.function_column.sequence_col", "id")
	f.expectText(err, "sequence column")
	f.exec("CREATE DATABASE " + f.name)
	f.exec("CREATE TABLE DB.notes (id INT NOT NULL, note STRING, seen INT) UNIQUE KEY (id) DISTRIBUTED BY HASH (id) BUCKETS 1 " +
		"PROPERTIES ('replication_num' = '1', 'function_column.sequence_col' = 'seen')")
	f.expectText(f.own().commit("", connect.Write{Table: f.notes, Deletes: rows("1:")}), "sequence column")
}

func TestTableNameIsNoDenial(t *testing.T) {
	onEach(t, olaptest.Open, func(f *fixture) {
		f.own().create(f.notes)
		_, err := f.sink.Empty(f.Context(), change.TableID{Schema: f.name, Name: "denied_claims"})
		if _, ok := errors.AsType[*connect.Problem](err); ok || err == nil {
			f.Fatalf("a table that is not there gives %v", err)
		}
	})
}

// TestQuietTablesHoldLittleMemory is not parallel, since it weighs the whole heap.
func TestQuietTablesHoldLittleMemory(t *testing.T) {
	f := newFixture(t, kinds[0], olaptest.Start(t, olaptest.Doris)).own()
	writes := make([]connect.Write, 40)
	for i := range writes {
		writes[i] = connect.Write{Table: f.table(fmt.Sprint("t", i), []int{0}, f.notes.Columns...), Upserts: rows("1:a")}
		f.create(writes[i].Table)
	}
	writes[0].Upserts = rows("1:" + strings.Repeat("x", 1<<20))
	heap := func() int {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return int(m.HeapAlloc)
	}
	before := heap()
	for range 40 {
		tx, err := f.owner.Begin(f.Context())
		f.must(err)
		f.must(tx.Write(f.Context(), writes))
		if grown := heap() - before; grown > 8<<20 {
			t.Fatalf("1 MiB of rows holds %d MiB", grown>>20)
		}
		tx.Rollback()
	}
}

// BenchmarkEncode measures all that happens to a row before it is sent: checks, JSON, and the index of keys.
func BenchmarkEncode(b *testing.B) {
	table, orders := sinktest.Orders(100_000)
	for _, kind := range kinds {
		b.Run(kind.Type, func(b *testing.B) {
			f := newFixture(b, kind, olaptest.Start(b, kind.Type)).own()
			f.create(table)
			b.ReportAllocs()
			for b.Loop() {
				tx, err := f.owner.Begin(b.Context())
				f.must(err)
				f.must(tx.Write(b.Context(), []connect.Write{{Table: table, Upserts: orders}}))
				tx.Rollback()
			}
			b.ReportMetric(float64(b.N*len(orders))/b.Elapsed().Seconds(), "rows/s")
		})
	}
}
