package postgres

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"cdc/pipeline/change"
	"cdc/pipeline/connect"
)

func TestCopyAndLogGiveTheSameExactValues(t *testing.T) {
	t.Parallel()
	values := [][3]string{ // type, input, canonical form
		{"bool", "t", "true"}, {"int2", "-32768", ""}, {"int4", "-2147483648", ""}, {"int8", "9223372036854775807", ""}, {"oid", "4294967295", ""},
		{"real", "0.1", ""}, {"real", "NaN", ""}, {"float8", "0.12345678901234568", ""}, {"float8", "-Infinity", "-Inf"}, {"float8", "5e-324", ""}, {"float8", "-0", ""},
		{"numeric", "1.500", ""}, {"numeric", "NaN", ""}, {"numeric(6,2)", "-.5", "-0.50"}, {"money", "-1234567.8", "-1234567.80"},
		{"char(5)", "é ", "é"}, {"varchar(5)", "a ", ""}, {"text", "a\tb\\\n", ""}, {"bytea", `\x005c41ff`, "0x005c41ff"}, {"bytea", "", "0x"},
		{"date", "2025-04-03", ""}, {"date", "0044-03-15 BC", "-0043-03-15"}, {"date", "12000-01-01", ""}, {"date", "-infinity", ""},
		{"time", "24:00:00", ""}, {"time", "00:00:00.00012", ""}, {"timetz", "01:02:03+05:30", ""},
		{"timestamp", "0001-01-01 00:00:00 BC", "0000-01-01 00:00:00"}, {"timestamp", "294276-12-31 23:59:59.999999", ""}, {"timestamp", "infinity", ""},
		{"timestamptz", "1969-12-31 23:59:59.999999+00", "1969-12-31 23:59:59.999999Z"}, {"timestamptz", "1883-01-01 12:00:00+00:19:32", "1883-01-01 11:40:28Z"},
		{"interval", "-1 days -02:03:04", ""}, {"inet", "10.0.0.1", ""}, {"bit(3)", "101", ""}, {"point", "(1,2)", ""}, {"xml", "<a/>b", ""},
		{"uuid", "00000000-0000-0000-0000-0000000000ff", ""}, {"json", `{"b": 1,  "a": 2}`, ""}, {"jsonb", "null", ""},
		{"int[]", "[0:1]={7,NULL}", ""}, {"int4range", "[1,5)", ""}, {"mood", "very busy", ""}, {"mood[]", "{calm}", ""}, {"cost", "(x,1.50)", ""},
		{"percent", "9.9", "9.90"}, {"temper", "calm", ""}, {"yes", "f", "false"}, {"price", "3", "3.00"},
	}
	var columns, inputs, want []string
	for i, v := range values {
		columns, inputs = append(columns, fmt.Sprintf("c%d %s", i, v[0])), append(inputs, literal(v[1]))
		if want = append(want, v[2]); v[2] == "" {
			want[i] = v[1]
		}
	}
	f := newFixture(t, `CREATE TYPE mood AS ENUM ('calm', 'very busy'); CREATE TYPE cost AS (currency text, amount numeric);
		CREATE DOMAIN percent AS numeric(5,2); CREATE DOMAIN yes AS bool; CREATE DOMAIN price AS money; CREATE DOMAIN temper AS mood;
		CREATE TABLE "odd ""name'" (`+strings.Join(columns, ", ")+`); ALTER TABLE "odd ""name'" REPLICA IDENTITY FULL`)
	for _, s := range []string{"DateStyle = 'SQL, DMY'", "IntervalStyle = sql_standard", "bytea_output = escape", "extra_float_digits = -3", "TimeZone = 'Asia/Kolkata'"} {
		f.sudo("ALTER DATABASE " + f.name + " SET " + s)
	}
	r := f.with().start(connect.Resume{})
	f.exec(`INSERT INTO "odd ""name'" VALUES (` + strings.Join(inputs, ", ") + ")")
	logged, table := r.take()[0].after, r.Tables[0]
	f.expect(show(table, logged), strings.Join(want, "|"))
	var rows change.Rows
	f.must(f.source.Read(f.ctx, connect.Query{Table: table}, &rows, nil))
	f.expect(rows.At(0).Values(), logged.Values())

	for i, c := range table.Columns {
		if name := c.Type.Native.Name; name == "json" || name == "point" || name == "xml" {
			continue // these have no equality
		}
		if got := f.read(connect.Query{Table: table, Match: []int{i}, Keys: []change.Row{change.NewRow(logged.At(i))}}); len(got) != 1 {
			t.Errorf("%s %q does not find its own row", values[i][0], values[i][1])
		}
	}
}

func TestSplitCoversTheTableInTheServersOrder(t *testing.T) {
	t.Parallel()
	f := newFixture(t, `CREATE TYPE size AS ENUM ('small', 'large', 'huge');
		CREATE TABLE t (n int, s size, word text, PRIMARY KEY (s, word) INCLUDE (n));
		INSERT INTO t SELECT i, (enum_range(NULL::size))[i % 3 + 1], md5(i::text) || '"\' FROM generate_series(1, 100) i;
		CREATE TABLE heir () INHERITS (t); INSERT INTO heir SELECT * FROM t; ANALYZE t`)
	table := f.table("t")
	var chunks []string
	var sizes []int
	for q := (connect.Query{Table: table, Ordered: true}); ; q.Range = (connect.Range{After: q.Range.UpTo}) {
		var err error
		q.Range.UpTo, err = f.source.Split(f.ctx, q, 25)
		f.must(err)
		rows := f.read(q)
		if chunks, sizes = append(chunks, rows...), append(sizes, len(rows)); q.Range.UpTo.Len() == 0 {
			break
		}
	}
	f.expect(sizes, []int{25, 25, 25, 25})
	f.expect(strings.Join(chunks, " "), f.text("SELECT string_agg(concat_ws('|', n, s, word), ' ' ORDER BY s, word) FROM ONLY t"))
	estimate, err := f.source.Estimate(f.ctx, table)
	f.must(err)
	f.expect(estimate, 100)
}

func TestChunksOfACompositeKeyAreNotEachAScan(t *testing.T) {
	t.Parallel()
	for name, key := range map[string]string{
		"small groups": "i / 3, 0, i", "scattered groups": "i % 97, 0, i", "one group": "0, 0, i", "groups in a group": "0, i / 50000, i",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const rows = 100_000
			f := newFixture(t, fmt.Sprintf(`CREATE TABLE t (a, b, c, n) WITH (autovacuum_enabled = off) AS SELECT %s, repeat('x', 100) FROM generate_series(1, %d) i;
				ALTER TABLE t ADD PRIMARY KEY (a, b, c); ANALYZE t`, key, rows))
			// With little memory the planner treats the table as it does a large one.
			f.sudo("ALTER DATABASE " + f.name + " SET work_mem = '64kB'")
			f.with()
			read := 0
			for q := (connect.Query{Table: f.table("t")}); ; q.Range = (connect.Range{After: q.Range.UpTo}) {
				var err error
				q.Range.UpTo, err = f.source.Split(f.ctx, q, 700)
				f.must(err)
				if read += len(f.read(q)); q.Range.UpTo.Len() == 0 {
					break
				}
			}
			f.expect(read, rows)
			f.source.db.pool.Reset() // a session reports its counts when it ends
			f.eventually("the reads are counted", func() bool {
				return f.text("SELECT seq_scan + idx_scan > $1 FROM pg_stat_user_tables WHERE relname = 't'", 2*(rows/700)) == "true"
			})
			// Making the key takes a pass or two, and every chunk descends the index twice.
			f.expect(f.text("SELECT greatest(seq_tup_read / $1, 3) FROM pg_stat_user_tables WHERE relname = 't'", rows), 3)
			f.expect(f.text(`SELECT greatest((idx_blks_read + idx_blks_hit) * 8192 / pg_indexes_size(relid), 10)
				FROM pg_statio_user_tables WHERE relname = 't'`), 10)
		})
	}
}

func TestKeysThatCannotFitMatchNothing(t *testing.T) {
	t.Parallel()
	f := newFixture(t, `CREATE TABLE t (a smallint, b varchar(2), PRIMARY KEY (a, b)); INSERT INTO t VALUES (1, 'ab'), (2, 'cd'), (3, '')`)
	key := func(a int64, b string) change.Row { return change.NewRow(change.IntValue(a), change.StringValue(b)) }
	q := connect.Query{Table: f.table("t"), Ordered: true}
	q.Keys = []change.Row{key(1, "abc"), key(65538, "cd"), key(2, "cd"), key(2, "cd"), key(1, "a\x00"), key(1, "\xff"), key(3, "")}
	f.expect(f.read(q), []string{"2|cd", "3|"})
	q.Keys = []change.Row{}
	f.expect(f.read(q), []string{})
}

func TestReadNoticesSchemaChanges(t *testing.T) {
	t.Parallel()
	f := newFixture(t, `CREATE TYPE mood AS ENUM ('calm'); CREATE TABLE t (id int PRIMARY KEY, a text, b text, m mood); INSERT INTO t VALUES (1)`)
	for _, ddl := range []string{
		"ALTER TABLE t RENAME a TO x; ALTER TABLE t RENAME b TO a; ALTER TABLE t RENAME x TO b",
		"ALTER TABLE t ADD c int", "ALTER TABLE t DROP c, ADD c int", "ALTER TYPE mood ADD VALUE 'busy'", "DROP TABLE t",
	} {
		q := connect.Query{Table: f.table("t")}
		f.expect(len(f.read(q)), 1)
		f.exec(ddl)
		if err := f.source.Read(f.ctx, q, new(change.Rows), nil); !errors.Is(err, connect.ErrSchemaMoved) {
			t.Errorf("after %s: %v", ddl, err)
		}
	}
}

func TestReadBehindARewriteSeesEveryRow(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t SELECT i, i FROM generate_series(1, 10) i")
	q := connect.Query{Table: f.table("t")}
	f.read(q)
	tx := f.begin("ALTER TABLE t ALTER n TYPE int USING n * 2")
	var rows change.Rows
	done := f.blocks(func() error { return f.source.Read(f.ctx, q, &rows, nil) })
	f.must(tx.Commit())
	done()
	f.expect(rows.Len(), 10)
}

func TestReadStepsAndDoesNotAllocatePerRow(t *testing.T) {
	f := newFixture(t, `CREATE TABLE t AS SELECT i id, md5(i::text) s, i * 1.5 d, now() AS at, random() x FROM generate_series(1, 50000) i`)
	q := connect.Query{Table: f.table("t")}
	var rows change.Rows
	total := 0
	step := func() error {
		total += rows.Len()
		rows.Reset()
		return nil
	}
	allocations := testing.AllocsPerRun(1, func() {
		f.must(f.source.Read(f.ctx, q, &rows, step))
		f.must(step())
	})
	if f.expect(total, 2*50000); allocations > 5000 {
		t.Errorf("%v allocations", allocations)
	}
	enough := errors.New("enough")
	f.expect(f.source.Read(f.ctx, q, &rows, func() error { return enough }), enough)
	f.expect(len(f.read(q)), 50000)
}

func TestKeysOfAnExtensionsTypeCompareByItsOperators(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.sudo("CREATE EXTENSION citext")
	f.exec("CREATE TABLE t (name citext PRIMARY KEY); INSERT INTO t VALUES ('a'), ('B'), ('c'), ('D')")
	table, b := f.with().table("t"), change.NewRow(change.StringValue("b"))
	f.expect(f.read(connect.Query{Table: table, Range: connect.Range{After: b}, Ordered: true}), "[c D]")
	f.expect(f.read(connect.Query{Table: table, Keys: []change.Row{b}}), "[B]")
	f.expect(definitions(table.Columns[0].Type)[0].Create, `CREATE EXTENSION IF NOT EXISTS "citext" SCHEMA "public" CASCADE`)
}

func TestKeyOfADomainOverAnEnum(t *testing.T) {
	t.Parallel()
	f := newFixture(t, `CREATE TYPE size AS ENUM ('small', 'large'); CREATE DOMAIN stocked AS size;
		CREATE TABLE t (s stocked, n int, PRIMARY KEY (s, n)); INSERT INTO t VALUES ('small', 1), ('small', 2), ('large', 1)`)
	key := func(s string, n int64) change.Row { return change.NewRow(change.StringValue(s), change.IntValue(n)) }
	q := connect.Query{Table: f.table("t"), Ordered: true, Range: connect.Range{After: key("small", 1)}}
	f.expect(f.read(q), []string{"small|2", "large|1"})
	q.Range.UpTo = key("small", 2)
	f.expect(f.read(q), []string{"small|2"})
	q.Keys = []change.Row{key("large", 1)}
	f.expect(f.read(q), []string{"large|1"})
}
