package plan

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"cdc/pipeline/change"
)

func transform(keys string) string { return "transform: [{source-table: db.t, " + keys + "}]\n" }
func routeTo(sink string) string {
	return "route: [{source-table: db.t, sink-table: '" + sink + "'}]\n"
}

func TestRoutes(t *testing.T) {
	const two = "route: [{source-table: 'db.\\.*', sink-table: a.x}, {source-table: db.t, sink-table: b.y}, {source-table: db.t, sink-table: a.x}]\n"
	for text, want := range map[string]string{
		"":              "db.t",
		routeTo("bare"): "db.bare",
		two:             "a.x b.y",
		two + "pipeline: {route-mode: FIRST_MATCH}":                                     "a.x",
		"route: [{source-table: '(\\.*).(\\.*)', sink-table: $2.$1}]":                   "t.db",
		"route: [{source-table: db.t, sink-table: 'x.<>_<>', replace-symbol: '<>'}]":    "x.t_t",
		"sink: {type: test, table.identifier: 'lake.\\.*'}":                             "lake.t",
		"sink: {type: test, table.identifier: lake.all}":                                "lake.all",
		routeTo("x.y") + "sink: {type: test, table.identifier: lake.all}":               "x.y",
		"route: [{source-table: 'db.t2,db.t', sink-table: x.y}]":                        "x.y",
		"route: [{source-table: db.other, sink-table: x.y}]\npipeline: {name: nothing}": "db.t",
	} {
		r := started(t, text, table(goods))
		var got []string
		for _, target := range r.Targets(tableID("db.t")) {
			got = append(got, target.Table.ID.String())
		}
		r.expect(strings.Join(got, " "), want)
		r.restarts()
	}
}

func TestRefusals(t *testing.T) {
	const server = "source: {type: test, hostname: h, tables: 'shop.db.\\.*'}\nsink: {type: test, hostname: h, database: "
	keyless := table("db.t id int, name text")
	for _, c := range []struct {
		text   string
		source *change.Table
		want   string
	}{
		{transform("projection: name"), table(goods), "key-dropped"},
		{transform("projection: 'name, 1 AS id'"), table(goods), "key-dropped"},
		{transform("projection: 'id, nope'"), table(goods), "transform"},
		{transform("filter: 'nope > 1'"), table(goods), "transform"},
		{transform("primary-keys: nope"), table(goods), "primary-keys"},
		{transform("partition-keys: 'day(nope)'"), table(goods), "partition-keys"},
		{transform("primary-keys: name"), keyOnlyLog(table(goods)), "old-row-needed"},
		{"sink: {type: test, sink.upsert.equality-column-names: name}", keyOnlyLog(table(goods)), "old-row-needed"},
		{transform("projection: 'uuid() AS u', primary-keys: u"), table(goods), "volatile-key"},
		{transform("projection: '*, now() AS seen'"), keyless, "volatile-column"},
		{transform("converter-after-transform: SOFT_DELETE"), keyless, "soft-delete-key"},
		{"", table("db.t id* dec:50:0"), "sink-type"},
		{routeTo("db_x.y"), table(goods), "name-clash"},
		{transform("projection: '*, 1 AS _cdc_source', primary-keys: id") + routeTo("db.x_y"), table(goods), "name-clash"},
		{server + "shop}\n" + routeTo("db.copy"), table(goods), "feed-loop"},
		{strings.Replace(strings.Replace(server, ": h,", ": LocalHost,", 1), ": h,", ": 127.0.0.1,", 1) + "shop}\n" + routeTo("db.copy"), table(goods), "feed-loop"},
		{"source: {type: test, path: a.db, tables: 'main.\\.*'}\nsink: {type: test, path: ./a.db}", table(goods), "feed-loop"},
	} {
		newRig(t, c.source, table("db.x_y id* int")).starts(c.text, "refused: "+c.want)
	}
	started(t, server+"other}", table(goods))
}

func TestAPartitionedTableMustBeOneOfTheSinks(t *testing.T) {
	const sink = "sink: {type: test, partition.key: '%s'}\n"
	newRig(t, table(goods)).starts(fmt.Sprintf(sink, "db.tt:id"), "refused: partition-table")
	newRig(t, table(goods)).starts(fmt.Sprintf(sink, "db.t:id")+routeTo("x.y"), "refused: partition-table")
	started(t, fmt.Sprintf(sink, "db.t:id; db.later:id"), table(goods))
	p, err := New(parseFile(t, fmt.Sprintf(sink, "db.parked:id")), testSink, nil)
	if err == nil {
		p.Captures([]*change.Table{table("db.parked id* int")})
		_, err = p.Load([]*change.Table{table(goods)}, nil, noon)
	}
	if err != nil {
		t.Errorf("with the table left out: %v", err)
	}
	r := started(t, fmt.Sprintf(sink, "x.y:id")+routeTo("x.y"), table(goods))
	o, err := r.load(fmt.Sprintf(sink, "x.z:id") + routeTo("x.y"))
	if err != nil || len(o.Notes) != 1 || o.Notes[0].Table != "x.z" {
		t.Errorf("with nothing to create: %v, %v", o.Notes, err)
	}
}

func TestEditsCopyWhatTheyAffect(t *testing.T) {
	const base = "projection: 'id, name, upper(name) AS u', filter: 'price > 1'"
	for text, want := range map[string]string{
		transform("projection: 'id,name , UPPER( `name` ) as u', filter: '(price>1)', description: new"): "",
		transform("projection: 'upper(name) AS u, name, id', filter: 'price > 1'"):                       "",
		transform(base) + "pipeline: {local-time-zone: Asia/Tokyo}":                                      "",
		transform("projection: 'id, name, upper(name) AS u', filter: 'price > 2'"):                       "copy db.t",
		transform("projection: 'id, name, lower(name) AS u', filter: 'price > 1'"):                       "copy db.t",
		transform("projection: '*, upper(name) AS u', filter: 'price > 1'"):                              "add-column price DECIMAL(8, 2); copy db.t",
		transform("projection: 'id, upper(name) AS u', filter: 'price > 1'"):                             "fill name = NULL",
		transform("projection: 'id, name', filter: 'price > 1'") + behaving("evolve"):                    "drop-column u",
		transform("projection: 'id, name', filter: 'price > 1'") + behaving("exception"):                 "fill u = NULL",
		transform("projection: 'id, md5(name) AS name, 1 AS u', filter: 'price > 1'"):                    "alter-column name STRING; drop-column u; add-column u INT; copy db.t",
		transform(base) + routeTo("db.u"):                                                                "create db.u(id* INT, name VARCHAR(10), u STRING); load db.t",
		transform(base + ", primary-keys: u"):                                                            aside + "; drop-table db.t; create db.t(id INT, name VARCHAR(10), u* STRING); load db.t",
	} {
		r := started(t, transform(base), table(goods), table("db.other id* int"))
		r.starts(text, want)
		r.restarts()
	}
}

func TestHidingAColumnClearsEveryTrace(t *testing.T) {
	r := started(t, "", table(goods))
	r.gets(change.Schema, "db.t id* int, title text:10, price dec:8:2", "add-column title VARCHAR(10); fill title from name")
	r.starts(transform("projection: 'id, price'"), "fill name = NULL; fill title = NULL")
	r.restarts()

	const soft = ", converter-after-transform: SOFT_DELETE"
	r = started(t, transform("projection: 'id, name'"+soft), table(goods))
	r.starts(transform("projection: 'id, md5(name) AS name'"+soft), "fill name = NULL; alter-column name STRING; copy db.t")

	r = started(t, shards, table("db.s1 id* int, a int, b int"), table("db.s2 id* int, a int, b int"))
	r.starts(shards+"transform: [{source-table: db.s1, projection: id}, {source-table: db.s2, projection: 'id, b'}]",
		"fill a = NULL; fill b = NULL where _cdc_source=db.s1")
}

func TestRecordsHoldNoKey(t *testing.T) {
	keyed := func(key string) string { return transform(`projection: "id, hmac_sha256(name, '` + key + `') AS h"`) }
	r := started(t, keyed("hunter2"), table(goods))
	if record := r.records[tableID("db.t")]; bytes.Contains(record, []byte("hunter2")) {
		t.Errorf("the record is %s", record)
	}
	r.starts(keyed("hunter3"), "copy db.t")
}

func TestTableListEdits(t *testing.T) {
	r := started(t, behaving("evolve"), table(goods))
	r.selects(table("db.u id* int"))
	r.starts(r.text, "create db.u(id* INT); load db.u")
	r.restarts()
	r.gets(change.Schema, goods+", n int", "add-column n INT; copy db.t")
	r.restarts()

	r = started(t, shards, table("db.s1 id* int"))
	r.selects(table("db.s2 id* int"))
	r.starts(shards, aside+"; drop-table db.t; create db.t(id* INT); load db.s2")
}

func TestAnEditMayRunAheadOfTheLog(t *testing.T) {
	r := started(t, transform("projection: 'id, name'"), table(goods))
	edited, later := transform("projection: 'id, title AS name'"), "db.t id* int, title text:10, price dec:8:2"
	r.starts(edited, "refused: transform")
	r.prepare = func(p *Plan) { p.Expect([]*change.Table{table(later)}) }
	r.starts(edited, "")
	r.gets(change.Schema, goods+", n int", "")
	if len(r.Targets(tableID("db.t"))) > 0 {
		t.Error("a waiting table has a target")
	}
	r.gets(change.Schema, later, "copy db.t")
	r.gets(change.Schema, goods, "refused: transform")
	r.restarts()
}

func TestVanishedTablesAndColumns(t *testing.T) {
	id := tableID("db.t")
	forget := func(p *Plan) { p.Forget(id) }
	r := started(t, "", table(goods))
	r.prepare = forget
	r.restarts()
	r.server[id].Table = withoutColumn(r.server[id].Table, "name")
	r.starts("", "refused: sink-table-changed")
	r.prepare = forget
	r.starts("", "add-column name VARCHAR(10); copy db.t")
	delete(r.server, id)
	r.starts("", "refused: sink-table-missing")
	r.prepare = forget
	r.starts("", "create db.t(id* INT, name VARCHAR(10), price DECIMAL(8, 2)); load db.t")

	r.gets(change.Schema, "db.t id* int, name text:10", "")
	r.server[id].Table = withoutColumn(r.server[id].Table, "price") // a kept column is the user's to drop
	r.starts("", "")
	r.expect(showTable(r.Sink(id).Table), "db.t(id* INT, name VARCHAR(10))")
}

func (r *rig) renameSink(from, to string) {
	moved := r.server[tableID(from)]
	delete(r.server, moved.ID)
	moved.Table = moved.Clone()
	moved.ID = tableID(to)
	r.server[moved.ID] = moved
}

func (r *rig) exists(text string) { r.server[table(text).ID] = &memoryTable{Table: table(text)} }

func TestCutover(t *testing.T) {
	r := started(t, routeTo("dw.shadow"), table(goods))
	r.exists("dw.live id* int, name text:10, price dec:8:2")
	r.renameSink("dw.live", "dw.legacy")
	r.renameSink("dw.shadow", "dw.live")
	r.starts(routeTo("dw.shadow"), "refused: sink-table-missing")
	r.starts(routeTo("dw.live"), "moved dw.live")
	r.restarts()
	r.renameSink("dw.live", "dw.shadow")
	r.renameSink("dw.legacy", "dw.live")
	r.starts(routeTo("dw.shadow"), "moved dw.shadow")
	r.restarts()
	r.expect(fmt.Sprint(len(r.records), r.target("db.t").Table.ID), "1 dw.shadow")

	r = started(t, routeTo("dw.shadow"), table(goods))
	r.exists("dw.live id* int, name text:10, price dec:8:2")
	r.starts(routeTo("dw.live"), "copy db.t; adopt dw.live")

	r = started(t, routeTo("dw.shadow"), table(goods))
	r.renameSink("dw.shadow", "dw.live")
	r.exists("dw.shadow id* int, legacy int")
	r.starts(routeTo("dw.live"), "moved dw.live")
}

func TestAdoption(t *testing.T) {
	r := newRig(t, table(goods))
	r.exists("db.t id int, name* text")
	r.starts("", "refused: adopted-key")
	r.exists("db.t theirs date, price dec:9:1, id* big")
	r.starts("", "add-column name VARCHAR(10); copy db.t; adopt db.t")
	r.changes("db.t", change.Insert, "", "1,a,2.50", "insert 1,a,2.5")
	r.changes("db.t", change.Insert, "", "1,a,2.55", "refused: value-does-not-fit")
	r.restarts()
	r.gets(change.Schema, "db.t id* int, name* text:10, price dec:8:2", "refused: adopted-table")
	r.starts(behaving("evolve"), "")
	r.gets(change.Drop, goods, "clear db.t")
	r.gets(change.Schema, goods, "alter-column price DECIMAL(10, 2); load db.t")
	r.restarts()
}

func manyTables(n int) []*change.Table {
	columns := "id* int"
	for i := range 19 {
		columns += fmt.Sprintf(", c%d text:20", i)
	}
	tables := make([]*change.Table, n)
	for i := range tables {
		tables[i] = table(fmt.Sprintf("db.s%d %s", i, columns))
	}
	return tables
}

func BenchmarkLoad(b *testing.B) {
	tables := manyTables(2000)
	for name, text := range map[string]string{"apart": "", "merged": shards} {
		b.Run(name, func(b *testing.B) {
			r := started(b, text, tables...)
			file, stored, existing := r.file, r.Sinks(), r.describe(tables...)
			for b.Loop() { // a first start, then a restart
				first, _ := New(file, testSink, nil)
				again, _ := New(file, testSink, stored)
				_, errFirst := first.Load(tables, nil, noon)
				if _, err := again.Load(tables, existing, noon); err != nil || errFirst != nil {
					b.Fatal(errFirst, err)
				}
			}
		})
	}
}
