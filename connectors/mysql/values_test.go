package mysql

import (
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"cdc/connectors/mysql/binlog"
	"cdc/connectors/sandbox/sandboxtest"
	"cdc/pipeline/change"
	"cdc/pipeline/connect"
)

// samples gives, for each declaration, values separated by " | ".
var samples = map[string]string{
	"TINYINT": "-128 | 127", "TINYINT UNSIGNED": "255", "BOOL": "2 | 0", "SMALLINT": "-32768", "SMALLINT(3) ZEROFILL": "65535 | 7",
	"MEDIUMINT": "-8388608 | 8388607", "MEDIUMINT UNSIGNED": "16777215", "INTEGER": "-2147483648", "INT UNSIGNED": "4294967295",
	"BIGINT": "-9223372036854775808", "BIGINT UNSIGNED": "18446744073709551615 | 1 | 9223372036854775808",
	"BIT": "0 | 1", "BIT(9)": "511 | 256", "BIT(64)": "0xFFFFFFFFFFFFFFFF | 1",
	"FLOAT": "0.1 | 1234567.875 | -3.4e38", "FLOAT(7,2)": "1.1", "FLOAT(30)": "0.1", "REAL": "1.7976931348623157e308 | 5e-324",
	"DECIMAL": "-9999999999 | 0", "NUMERIC(9,9)": "-0.000000001 | 0.5", "DECIMAL(8,2) ZEROFILL": "0.05 | 12",
	"DECIMAL(65,30)": "-99999999999999999999999999999999999.999999999999999999999999999999 | 1000000000.000000001 | 0",
	"YEAR":           "0 | 1901 | 2155", "DATE": "'0000-00-00' | '0000-03-01' | '2021-02-31' | '2024-02-29' | '9999-12-31' | '2021-06-00'",
	"DATETIME": "'0000-00-00 00:00:00' | '1969-12-31 23:59:59'", "DATETIME(3)": "'2021-00-01 01:02:03.040' | '1000-01-01 00:00:00.999'",
	"DATETIME(6)": "'9999-12-31 23:59:59.999999'", "TIMESTAMP(2) NULL": "'0000-00-00 00:00:00' | '2038-01-19 03:14:07.99'",
	"TIME": "'-838:59:59' | '00:00:00' | '838:59:59'", "TIME(1)": "'-00:00:00.5' | '-01:02:03.9'", "TIME(4)": "'-10:00:00.0001' | '25:00:00.1234'",
	"TIME(6)": "'-00:00:00.000001' | '100:00:00.999999'",
	"CHAR(6)": "'ab ' | ' x' | '' | '🧭'", "CHAR(255)": "REPEAT('🧭', 255)", "NCHAR(2)": "'é'", "CHAR(3) CHARSET utf16": "'Ω ' | '🧭'",
	"CHAR(3) CHARSET utf32": "'🧭 '", "VARCHAR(3) CHARSET ucs2": "'Ω'", "VARCHAR(3) CHARSET utf16le": "'🧭Ω'",
	"VARCHAR(9) BINARY": "'a ' | 'A' | 'b'", "VARCHAR(9) CHARSET latin1": "'€œ“' | 0x818D | 'Zé'", "VARCHAR(9) CHARSET cp1251": "'Жук'",
	"VARCHAR(9) CHARSET gbk": "'仓库a'", "VARCHAR(9) CHARSET sjis": "'表ｱ\\\\~'", "VARCHAR(9) CHARSET ujis": "'丂表ｱ'", "VARCHAR(9) CHARSET big5": "'許功'",
	"VARCHAR(9) CHARSET euckr": "'한a'", "VARCHAR(9) CHARSET swe7": "'åÄ'", "VARCHAR(9) CHARSET binary": "0xFF00",
	"BINARY(4)": "0x01 | '' | 'a '", "VARBINARY(300)": "0x0100 | '' | 0xFF", "TINYTEXT": "'x'", "TEXT(100)": "'y'", "LONG": "REPEAT('z', 200000)",
	"LONGBLOB": "REPEAT('b', 17000000)", "BLOB(70000)": "0x00",
	"ENUM('z','a''b','c\\\\d ','')": "'z' | 'a''b' | 3 | 4", "ENUM('é','x') CHARSET latin1": "'é' | 'none'", "SET('b','a','c')": "'' | 'a,b' | 'c'",
	"POINT": "POINT(1, 2)", "GEOMETRYCOLLECTION": "ST_GeomFromText('GEOMETRYCOLLECTION(POINT(1 1))')",
	"JSON": `'null' | '{"a": [1, -70000, 5000000000, 18446744073709551615, true, {}], "": "\\u0001\\u007f\\n\\"é/"}' | ` +
		`'[1.0, 1e15, 1e14, 1.5e-15, 1e-16, 1234567890123456.7, -0.0, 1e300, 0.1]' | JSON_OBJECT('pad', REPEAT('x', 70000), 'n', 70000, 'm', -1) | ` +
		`JSON_ARRAY(19.90, -0.5, DATE '2025-04-01', TIMESTAMP '2025-04-01 08:00:00.25', TIME '-100:00:01.5')`,
}

func (r *rig) samples() map[string]string {
	all := map[string]string{}
	switch {
	case r.source.MariaDB:
		all["UUID"] = "'123e4567-e89b-12d3-a456-426655440000' | '00000000-0000-0000-0000-000000000000' | '018f4567-e89b-72d3-a456-426655440001'"
		all["INET6"] = "'::' | '::1' | '2001:db8:0:1:1:1:1:1' | '::ffff:1.2.3.4' | '::1.2.3.4' | '1::'"
		all["INET4"] = "'10.0.0.0'"
		all["TEXT COMPRESSED"] = "REPEAT('é', 500) | 'a' | ''"
		all["VARCHAR(255) COMPRESSED CHARSET latin1"] = "REPEAT('é', 255)"
	case r.source.version >= 90000:
		all["VECTOR(2)"] = "STRING_TO_VECTOR('[1.5,2]')"
		fallthrough
	default:
		all["VARCHAR(9) CHARSET gb18030"] = "'仓🧭ßḿ'"
		all["JSON NULL"] = "JSON_ARRAY(CAST(REPEAT('a', 114) AS BINARY), CAST(REPEAT('a', 60) AS BINARY), 0xFF, b'1')"
	}
	for declaration, values := range samples {
		all[declaration] = values
	}
	return all
}

// Each table is created while the log runs, so its type from DDL must also equal the catalog's.
func TestLogAndReadGiveTwins(t *testing.T) {
	eachServer(t, func(r *rig) {
		r.start()
		r.exec("SET sql_mode = 'ALLOW_INVALID_DATES'")
		declarations := map[string]string{}
		for declaration, values := range r.samples() {
			name := fmt.Sprint("t", len(declarations))
			declarations[name] = declaration
			r.exec(fmt.Sprintf("CREATE TABLE %s (id INT PRIMARY KEY, v %s)", name, declaration))
			for i, v := range strings.Split(values+" | NULL", " | ") {
				r.exec(fmt.Sprintf("INSERT INTO %s VALUES (%d, %s)", name, i, v))
			}
		}
		logged := map[string][]string{}
		for _, e := range r.drain() {
			if name := e.Table.ID.Name; e.Op == change.Insert {
				logged[name] = append(logged[name], spell(e.Table, e.after))
			} else if e.Op != change.Schema || e.Notice.Recopy {
				r.Errorf("%s: %s, with the type %+v", declarations[name], e, e.Table.Columns[1].Type)
			}
		}
		for name, declaration := range declarations {
			if read := r.read(connect.Query{Table: r.table(name), Ordered: true}); len(read) < 2 || !slices.Equal(read, logged[name]) {
				r.Errorf("%s:\n read %.400q\n log  %.400q", declaration, read, logged[name])
			}
		}
	})
}

func TestSplitAndKeyListsServeEveryKeyType(t *testing.T) {
	eachServer(t, func(r *rig) {
		r.exec("SET sql_mode = 'ALLOW_INVALID_DATES'")
		n := 0
		for declaration, values := range r.samples() {
			if slices.ContainsFunc(strings.Fields("TEXT BLOB LONG JSON POINT GEOM VECTOR 255"), func(s string) bool { return strings.Contains(declaration, s) }) {
				continue
			}
			n++
			r.exec(fmt.Sprintf("CREATE TABLE t%d (v %s NOT NULL DEFAULT %s, n INT, PRIMARY KEY (v, n)) COMMENT %s",
				n, strings.TrimSuffix(declaration, " NULL"), strings.Split(values, " | ")[0], literal(declaration)))
			for v := range strings.SplitSeq(values, " | ") {
				r.exec(fmt.Sprintf("INSERT INTO t%d VALUES (%s, 1), (%[2]s, 2), (%[2]s, 3)", n, v))
			}
		}
		tables, err := r.source.Tables(r.Context())
		r.must(err)
		for _, table := range tables {
			q := connect.Query{Table: table, Ordered: true}
			want := r.read(q)
			var whole change.Rows
			r.must(r.source.Read(r.Context(), q, &whole, nil))
			var chunked []string
			for more := true; more && len(chunked) <= len(want); more = q.Range.After.Len() > 0 {
				q.Range.UpTo, err = r.source.Split(r.Context(), q, 2)
				r.must(err)
				chunked, q.Range = append(chunked, r.read(q)...), connect.Range{After: q.Range.UpTo}
			}
			for i := range whole.Len() {
				q.Keys = append(q.Keys, whole.At(i))
			}
			listed := r.read(q)
			q.Keys, q.Match = q.Keys[len(q.Keys)-1:], []int{0}
			if last := r.read(q); !slices.Equal(last, want[len(want)-3:]) {
				r.Errorf("%s: by the first column %q", table.Comment, last)
			}
			if !slices.Equal(chunked, want) || !slices.Equal(listed, want) {
				r.Errorf("%s: want %q\nin chunks %q\nby keys %q", table.Comment, want, chunked, listed)
			}
		}
	})
}

func TestKeysThatAColumnCannotHoldMatchNothing(t *testing.T) {
	eachServer(t, func(r *rig) {
		r.exec("CREATE TABLE t (k VARCHAR(5) CHARSET latin1 PRIMARY KEY, n INT)", "INSERT INTO t VALUES ('?', 1), ('É', 2), ('''', 3)")
		r.start()
		q := connect.Query{Table: r.table("t")}
		for _, k := range []string{"🧭", "é", "\xff", `\' OR 1`} {
			q.Keys = append(q.Keys, change.NewRow(change.StringValue(k)))
		}
		if got := r.read(q); !slices.Equal(got, []string{"É,2"}) {
			r.Errorf("got %q", got)
		}
		q.Keys, q.Match = []change.Row{change.NewRow(change.IntValue(3))}, []int{1}
		if got := r.read(q); !slices.Equal(got, []string{"',3"}) {
			r.Errorf("by another column: got %q", got)
		}
		r.exec("ALTER TABLE t MODIFY n BIGINT")
		if err := r.source.Read(r.Context(), q, new(change.Rows), nil); !errors.Is(err, connect.ErrSchemaMoved) {
			r.Errorf("after DDL: got %v", err)
		}
	})
}

func TestRandomRowsDecodeAsInGoMySQL(t *testing.T) {
	const rows = 300
	r := newRig(t, sandboxtest.MySQL(t))
	r.exec("CREATE TABLE t (id INT PRIMARY KEY, a MEDIUMINT, b DECIMAL(38,11), c DATETIME(6), d TIME(3), e VARCHAR(99), f DOUBLE)")
	r.start()
	r.mu.Lock()
	from, err := binlog.ParsePosition(string(r.position))
	r.mu.Unlock()
	r.must(err)
	random := rand.New(rand.NewPCG(1, 2))
	for id := range rows {
		r.exec(fmt.Sprintf("INSERT INTO t VALUES (%d, %d, %d.%d, '%s', SEC_TO_TIME(%d.%02d1), '%x', %e)", id, random.IntN(1<<24)-1<<23,
			random.Int64()>>random.IntN(63)-1<<20, random.IntN(1e9), time.UnixMicro(random.Int64N(2e17)|1).UTC().Format("2006-01-02 15:04:05.000000"),
			random.IntN(6e6)-3e6, random.IntN(100), random.Uint64(), random.NormFloat64()))
	}
	flavor := gomysql.MySQLFlavor
	if r.source.MariaDB {
		flavor = gomysql.MariaDBFlavor
	}
	syncer := replication.NewBinlogSyncer(replication.BinlogSyncerConfig{
		ServerID: 77, Flavor: flavor, Host: r.user.Host, Port: uint16(r.user.Port), User: r.user.User, Password: r.user.Password,
		DisableRetrySync: true, Logger: slog.New(slog.DiscardHandler),
	})
	defer syncer.Close()
	theirs, err := syncer.StartSync(gomysql.Position{Name: from.File, Pos: uint32(from.Offset)})
	r.must(err)
	ours := r.drain()
	if len(ours) != rows {
		t.Fatalf("got %d events", len(ours))
	}
	for len(ours) > 0 {
		e, err := theirs.GetEvent(t.Context())
		r.must(err)
		if set, ok := e.Event.(*replication.RowsEvent); ok && string(set.Table.Schema) == r.database {
			got := strings.Split(spell(ours[0].Table, ours[0].after), ",")
			for i, v := range set.Rows[0] {
				if want := fmt.Sprint(v); got[i] != want {
					t.Errorf("row %s, column %d: got %s, want %s", got[0], i, got[i], want)
				}
			}
			ours = ours[1:]
		}
	}
}
