package iceberg

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"cdc/connectors/conformance/sinktest"
	"cdc/pipeline/change"
	"cdc/pipeline/connect"
)

func TestAColumnThatIsNotWrittenKeepsItsValues(t *testing.T) {
	for _, mode := range []string{"position", "equality"} {
		r := onDisk(t, keyDeleteMode, mode)
		notes := r.notes("notes", 1)
		ids, id := notes.KeyTable(), func(i int64) []change.Row { return []change.Row{row(n(i))} }
		r.write(connect.Write{Table: notes, Inserts: numbered(0, 3, "old")})
		r.write(
			connect.Write{Table: notes, Upserts: numbered(2, 4, "new")}, connect.Write{Table: ids, Deletes: id(1)},
			connect.Write{Table: ids, Upserts: slices.Concat(id(0), id(1), id(2), id(3), id(4))}, connect.Write{Table: ids, Upserts: slices.Concat(id(0), id(2))},
		)
		r.write(connect.Write{Table: ids, Upserts: id(3)})
		r.expect(notes, row(n(0), s("old")), row(n(1), change.Value{}), row(n(2), s("new")), row(n(3), s("new")), row(n(4), change.Value{}))
	}
}

func TestUnwrittenColumnsMayOutgrowMemory(t *testing.T) {
	r := onDisk(t)
	notes := r.notes("notes", 1)
	var full, keys []change.Row
	for id := range int64(40) {
		full, keys = append(full, row(n(id), s(strings.Repeat(string(rune('A'+id)), maxWaiting/32)))), append(keys, row(n(39-id)))
	}
	r.write(connect.Write{Table: notes, Inserts: full})
	r.write(connect.Write{Table: notes.KeyTable(), Upserts: keys})
	r.expect(notes, full...)
}

func TestATransformsTableOptionsAreSet(t *testing.T) {
	r := onDisk(t, tablePrefix+table.ParquetCompressionKey, "gzip", tablePrefix+"owner", "us")
	def := r.notes("notes", 1).Clone()
	def.ID.Name, def.Options = "other", map[string]string{table.ParquetCompressionKey: "brotli"}
	create := connect.Step{Kind: connect.CreateTable, Table: def}
	r.expectProblem(r.owner.Alter(t.Context(), []connect.Step{create}), "table-options")
	def.Options[table.ParquetCompressionKey] = "snappy"
	r.alter(create)
	if v, _ := r.view(def); v.meta.Properties()[table.ParquetCompressionKey] != "snappy" || v.meta.Properties()["owner"] != "us" {
		t.Errorf("the properties are %v", v.meta.Properties())
	}
}

func TestAnUnwrittenColumnPassesThroughTwoWriters(t *testing.T) {
	r := onDisk(t)
	notes := r.notes("notes", 1)
	a, b, zero := notes.KeyTable().Clone(), notes.KeyTable().Clone(), []change.Row{row(n(0))}
	r.write(connect.Write{Table: notes, Inserts: numbered(0, 1, "old")})
	r.write(connect.Write{Table: a, Upserts: zero}, connect.Write{Table: b, Upserts: zero}, connect.Write{Table: a, Upserts: zero})
	r.expect(notes, numbered(0, 1, "old")...)
}

// Deletes and rewritten manifests repeat the partition values of older files, which have the narrower type.
func TestAPromotedPartitionColumn(t *testing.T) {
	for _, c := range []struct {
		from, to change.Type
		value    change.Value
	}{
		{change.Type{Kind: change.Int}, change.Type{Kind: change.BigInt}, n(-7)},
		{change.Type{Kind: change.Float}, change.Type{Kind: change.Double}, change.FloatValue(1.5)},
		{change.Type{Kind: change.Decimal, Precision: 5, Scale: 2}, change.Type{Kind: change.Decimal, Precision: 22, Scale: 2}, s("-1.25")},
	} {
		t.Run(c.from.Kind.String(), func(t *testing.T) {
			r := onDisk(t, keyCompactEach, "1")
			narrow := &change.Table{
				ID: change.TableID{Schema: r.schema, Name: "parts"}, Key: []int{0}, PartitionKeys: []string{"part"},
				Columns: []change.Column{{Name: "id", Type: change.Type{Kind: change.Int}}, {Name: "part", Type: c.from}},
			}
			wide := narrow.Clone()
			wide.Columns[1].Type = c.to
			var rows []change.Row
			for i := range int64(9) {
				rows = append(rows, row(n(i), c.value))
			}
			r.alter(connect.Step{Kind: connect.CreateTable, Table: narrow})
			r.write(connect.Write{Table: narrow, Inserts: rows})
			r.alter(connect.Step{Kind: connect.AlterColumn, Table: wide, Column: "part", Was: c.from})
			r.write(connect.Write{Table: wide, Upserts: rows[:1]})
			_, w := r.view(wide)
			for _, f := range slices.Concat(w.files(), w.deletes) {
				if got, want := fmt.Sprint(f.part.values), fmt.Sprint(w.files()[0].part.values); got != want {
					t.Errorf("one file is in partition %s and another in %s", got, want)
				}
			}
			r.write(connect.Write{Table: wide, Deletes: rows[4:]})
			r.expect(wide, rows[:4]...)
		})
	}
}

// holding lists the warehouse's files that have a text, which stays legible because nothing is compressed but manifests.
func (r *rig) holding(text string) (names []string) {
	r.must(filepath.WalkDir(r.options[keyWarehouse], func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		if strings.HasSuffix(path, ".avro") && !strings.HasSuffix(path, "list.avro") {
			entries, _ := iceberg.ReadManifest(iceberg.NewManifestFile(2, path, 0, 0, 1).Build(), bytes.NewReader(data), false)
			for _, e := range entries {
				data = append(data, e.DataFile().LowerBoundValues()[2]...)
			}
		}
		if bytes.Contains(data, []byte(text)) {
			names = append(names, entry.Name())
		}
		return err
	}))
	return names
}

func TestPurgeLeavesNoTrace(t *testing.T) {
	r := onDisk(t, tablePrefix+table.ParquetCompressionKey, "uncompressed")
	notes := r.notes("notes", 1)
	aside := notes.Clone()
	aside.ID.Name += "_old"
	r.write(connect.Write{Table: notes, Inserts: slices.Concat(numbered(0, 1, "hush-row"), numbered(1, 9, "hush-column"))})
	scope := []connect.Equal{{Column: notes.Columns[0], Value: n(0)}}
	r.alter(connect.Step{Kind: connect.SetAside, Table: notes, Copy: aside.ID, Scope: scope}, connect.Step{Kind: connect.Clear, Table: notes, Scope: scope})
	for _, purge := range []struct {
		secret string
		step   connect.Step
	}{
		{"hush-row", connect.Step{Kind: connect.DropTable, Table: aside, Erase: true}},
		{"hush-column", connect.Step{Kind: connect.DropColumn, Table: notes.KeyTable(), Column: "note", Erase: true}},
	} {
		before := r.holding(purge.secret)
		if r.alter(purge.step, purge.step); len(before) == 0 || len(r.holding(purge.secret)) > 0 {
			t.Fatalf("%s was in %v, and is in %v", purge.secret, before, r.holding(purge.secret))
		}
	}
	if _, w := r.view(notes); w.rows() != 8 {
		t.Errorf("%d rows are left", w.rows())
	}

	v, _ := r.view(notes)
	_, err := r.sink.update(t.Context(), v, table.NewSetSnapshotRefUpdate("audit", v.snapshotID(), table.TagRef, 0, 0, 0))
	r.must(err)
	if err := r.owner.Alter(t.Context(), []connect.Step{{Kind: connect.Clear, Table: notes, Erase: true}}); err == nil || !strings.Contains(err.Error(), `"audit"`) {
		t.Errorf("purging under someone's tag: %v", err)
	}
}

// TestManyTablesAndPartitions goes through the spool, and through files that end early.
func TestManyTablesAndPartitions(t *testing.T) {
	t.Parallel()
	r := onDisk(t, tablePrefix+table.WriteTargetFileSizeBytesKey, "3000000")
	var tables []*change.Table
	var writes []connect.Write
	rows := numbered(0, 3000, strings.Repeat("x", 1500))
	for i := range 2 * maxEncoding {
		tables = append(tables, r.notes(fmt.Sprint("t", i), 2, []string{"bucket[2](id)"}[:i%2]...))
	}
	for part := range slices.Chunk(rows, busyRows) {
		for _, notes := range tables {
			writes = append(writes, connect.Write{Table: notes, Upserts: part})
		}
	}
	r.write(append(writes, connect.Write{Table: tables[7], Deletes: rows[1:]})...)
	for _, notes := range tables[:7] {
		r.expect(notes, rows...)
	}
	r.expect(tables[7], rows[0])
}

func TestTheEmptyStringBoundsAPartition(t *testing.T) {
	r := onDisk(t)
	notes := r.notes("notes", 1, "truncate[1](note)")
	for i := range 3 { // the bounds of an added manifest, a carried one and a rewritten one
		if r.write(connect.Write{Table: notes, Inserts: numbered(i, i+1, "")}); i == 1 {
			m := r.owner.table(notes.ID)
			r.must(r.owner.erase(t.Context(), m, false))
		}
		v, _ := r.view(notes)
		manifests, err := v.manifests(t.Context())
		r.must(err)
		for _, m := range manifests {
			if bounds := m.Partitions()[0]; bounds.LowerBound == nil || bounds.UpperBound == nil {
				t.Fatalf("after commit %d a manifest has the bounds %+v", i, bounds)
			}
		}
	}
}

func TestPile(t *testing.T) {
	random, want := rand.New(rand.NewPCG(5, 6)), map[digest]int{}
	var p pile
	defer p.close()
	for i := range 40_000 {
		key := digest{hi: random.Uint64N(9000)}
		if i%20 == 0 {
			key.hi = 4500 // twins that span blocks
		}
		want[key]++
		if p.add(entry{key: key, order: uint64(i), at: 1}); random.IntN(900) == 0 {
			if err := p.spill(t.Context()); err != nil {
				t.Fatal(err)
			}
		}
	}
	for _, stride := range []uint64{1, 1500} {
		all := p.sorted()
		for key := (digest{}); key.hi < 9100; key.hi += stride {
			if got := len(all.find(nil, key)); got != want[key] {
				t.Fatalf("key %d has %d entries, want %d", key.hi, got, want[key])
			}
		}
	}
	err := p.eachKey(t.Context(), func(group []entry) error {
		if len(group) != want[group[0].key] || !slices.IsSortedFunc(group, compareEntries) {
			return fmt.Errorf("key %d comes as %v", group[0].key.hi, group)
		}
		delete(want, group[0].key)
		return nil
	})
	if err != nil || len(want) > 0 || len(p.runs) > maxRuns {
		t.Errorf("%d keys left out, %d runs: %v", len(want), len(p.runs), err)
	}
}

// TestPartitionShortcuts holds the remembered partition of each row to the one that the library computes for it.
func TestPartitionShortcuts(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 8))
	stamp := func() change.Value {
		return change.Value{Tag: change.Inline, N: random.Int64N(40_000) - 20_000, Nanos: 5000}
	}
	number := func() change.Value { return n(random.Int64N(200) - 100) }
	word := func() change.Value {
		return s(string([]rune{'é' + random.Int32N(3), 'a' + random.Int32N(3), 'a' + random.Int32N(9)}[:random.IntN(4)]))
	}
	for _, c := range []struct {
		item  string
		kind  change.Kind
		value func() change.Value
	}{
		{"hour(c)", change.Timestamp, stamp}, {"day(c)", change.TimestampLTZ, stamp}, {"month(c)", change.Date, number},
		{"bucket[5](c)", change.Int, number}, {"bucket[5](c)", change.String, word}, {"truncate[7](c)", change.BigInt, number}, {"truncate[2](c)", change.String, word},
	} {
		def := &change.Table{Columns: []change.Column{{Name: "c", Type: change.Type{Kind: c.kind}}}}
		schema := iceberg.NewSchema(0, iceberg.NestedField{ID: 1, Name: "c", Type: typeOf(def.Columns[0].Type, nil)})
		spec, errSpec := specFor(def, schema, []string{c.item})
		fields, errBind := bind(schema, def)
		if err := errors.Join(errSpec, errBind); err != nil {
			t.Fatal(err)
		}
		warm, _ := newPartitioner(def.ID, schema, *spec, fields)
		for range 300 {
			cold, _ := newPartitioner(def.ID, schema, *spec, fields)
			r := row(c.value())
			got, _ := warm.of(r)
			if want, err := cold.of(r); err != nil || got.key != want.key || want.values[1000] == nil {
				t.Fatalf("%s of %v is %v, want %v: %v", c.item, r.At(0), got, want, err)
			}
		}
	}
}

func TestOptionsThatAreRefused(t *testing.T) {
	dir := t.TempDir()
	for want, options := range map[string]map[string]string{
		"needs a place":  {},
		"warehouse: ":    {keyWarehouse: "hdfs://name/warehouse"},
		"needs catalog.": {keyWarehouse: dir, keyType: "jdbc"},
		"thrift://":      {keyWarehouse: dir, keyURI: "http://127.0.0.1:1"},
		"about security": {keyWarehouse: dir, catalogPrefix + "s3.sse.type": "kms"},
		"bucket[N](c)":   {keyWarehouse: dir, keyPartitions: "a.b:week(c)"},
		"bucket[0]":      {keyWarehouse: dir, keyPartitions: "a.b:bucket[0](c)"},
		"truncate[0]":    {keyWarehouse: dir, keyPartitions: "a.b:truncate[0](c)"},
		"twice":          {keyWarehouse: dir, keyPartitions: "a.b:c;a.b:d"},
		"set together":   {keyWarehouse: dir, catalogPrefix + "s3.secret-access-key": "alone"},
		"must be true":   {keyWarehouse: dir, "sink.upsert.enabled": "false"},
		"parquet":        {keyWarehouse: dir, "sink.write.format.default": "orc"},
	} {
		values, err := Sink.Options.Values(options)
		if err == nil {
			_, err = open(t.Context(), connect.Config{Options: values})
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v, want %q", options, err, want)
		}
	}
}

// BenchmarkWrite commits a table's worth of rows, then replaces them in random order.
func BenchmarkWrite(b *testing.B) {
	const size = 500_000
	orders, rows := sinktest.Orders(size)
	values, _ := Sink.Options.Values(map[string]string{keyWarehouse: b.TempDir()})
	opened, err := open(b.Context(), connect.Config{Options: values})
	if err != nil {
		b.Fatal(err)
	}
	o, err := opened.Own(b.Context(), "bench")
	if err != nil {
		b.Fatal(err)
	}
	defer o.Close()
	err = o.Alter(b.Context(), []connect.Step{{Kind: connect.CreateTable, Table: orders}})
	for b.Loop() {
		tx, _ := o.Begin(b.Context())
		for part := range slices.Chunk(rows, 20_000) {
			err = errors.Join(err, tx.Write(b.Context(), []connect.Write{{Table: orders, Upserts: part}}))
		}
		if err = errors.Join(err, tx.Commit(b.Context(), nil)); err != nil {
			b.Fatal(err)
		}
		rand.Shuffle(size, func(i, j int) { rows[i], rows[j] = rows[j], rows[i] })
	}
	b.ReportMetric(float64(size*b.N)/b.Elapsed().Seconds(), "rows/s")
}
