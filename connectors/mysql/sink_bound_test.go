package mysql

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"cdc/connectors/sandbox/sandboxtest"
	"cdc/pipeline/change"
	"cdc/pipeline/connect"
)

// numbered returns rows with the ids from to to, and a value that is picked in turn.
func numbered(from, to int, values ...change.Value) (rows []change.Row) {
	for id := from; id < to; id++ {
		rows = append(rows, change.NewRow(change.IntValue(int64(id)), values[id%len(values)]))
	}
	return rows
}

// ask returns the last column of a query's first row.
func (s *ownedSink) ask(query string) int64 {
	s.Helper()
	rows, err := s.Sink.(*sink).query(s.Context(), query)
	s.must(err)
	return number(rows[0][len(rows[0])-1])
}

func (s *ownedSink) executions() int64 { return s.ask("SHOW GLOBAL STATUS LIKE 'Com_stmt_execute'") }

func TestBoundValuesAreStoredAsLiteralsAre(t *testing.T) {
	s := sharedSink(t)
	const text = `'', 'a ', ' ', 'it''s\\', '?', 'a\0b', '0'`
	const binary = `'', X'00', X'FF275C00', X'C328', REPEAT(X'FE', 251)`
	const moments = `'0000-00-00', '2021-06-00', '2021-02-30 01:02:03', '0000-01-01', '0069-01-01', '9999-12-31 23:59:59'`
	for i, c := range [][2]string{
		{"tinyint(1)", "-128, 0, 1, 127"}, {"tinyint unsigned", "0, 255"}, {"smallint", "-32768, 32767"}, {"smallint unsigned", "65535"},
		{"mediumint", "-8388608"}, {"mediumint unsigned zerofill", "7, 16777215"}, {"int", "-2147483648"}, {"int unsigned", "4294967295"},
		{"bigint", "-9223372036854775808, 9223372036854775807"}, {"bigint unsigned", "0, 1 << 63, ~0"},
		{"float", "0.1, -3.4e38, 1e-45, 16777217, -0e0"}, {"float(7,2)", "12345.67, -0.01"}, {"double(9,3)", "123456.789"},
		{"double", "5e-324, 1.7976931348623157e308, 0.30000000000000004e0, -0e0"},
		{"decimal(65,30)", "0, -0.000000000000000000000000000001, " + strings.Repeat("9", 35) + "." + strings.Repeat("9", 30)},
		{"decimal(65,0)", "-" + strings.Repeat("9", 65)}, {"decimal(3,3)", "-0.999"}, {"decimal(8,3) zerofill", "1.5"},
		{"date", moments}, {"datetime", moments}, {"datetime(6)", moments + ", '2021-02-31 00:00:00.000001'"},
		{"timestamp(3) NULL", "'0000-00-00', '1970-01-01 00:00:01', '2038-01-19 03:14:07.999'"},
		{"time", "'-838:59:59', '838:59:59', '24:00:00', 0"}, {"time(6)", "'-00:00:00.000001', '-838:59:58.5', '100:00:00.999999'"},
		{"char(9)", text + ", '🧭'"}, {"varchar(300)", text + ", REPEAT('🧭', 300)"}, {"tinytext", text}, {"text", text + ", REPEAT('x', 251)"},
		{"mediumtext", text}, {"longtext", text},
		{"varchar(9) CHARSET latin1", text + ", 'crème €'"}, {"text CHARSET latin1", "'crème €'"}, {"text CHARSET gbk", text + ", '仓库'"},
		{"varchar(9) CHARSET sjis", "'表ソ'"}, {"char(9) CHARSET utf16", text + ", '🧭'"}, {"text CHARSET ucs2", "'é', 'abc'"}, {"varchar(9) CHARSET utf8", "'仓'"},
		{"enum('a','it''s','2','1','é')", "'a', 'it''s', '2', '1', 'é'"}, {"enum('','0') CHARSET latin1", "1, 2"}, {"enum('é','3') CHARSET utf16", "1, 2"},
		{"set('x','4','1','é')", "'', 1, 2, 4, 15"}, {"set('é','1') CHARSET latin1", "1, 2, 3"},
		{"binary(3)", "'', 'a', X'FF0020'"}, {"varbinary(255)", binary}, {"tinyblob", binary}, {"blob", binary}, {"mediumblob", binary}, {"longblob", binary},
		{"json", `'null', 'true', '1', '-5', '1.5', '"1"', '""', '"🧭 \\" \\\\"', '[]', '{"a": [1, null, {"é": 9007199254740993}]}'`},
	} {
		t.Run(c[0], func(t *testing.T) {
			s := &ownedSink{t, s.Sink, s.owner, s.server, s.database}
			name := fmt.Sprint("t", i)
			s.exec("SET NAMES utf8mb4, sql_mode = 'ALLOW_INVALID_DATES', time_zone = '+00:00'",
				"CREATE TABLE "+name+" (id int AUTO_INCREMENT PRIMARY KEY, v "+c[0]+") CHARSET utf8mb4",
				"INSERT INTO "+name+" (v) VALUES (NULL), ("+strings.Join(splitList(c[1]), "), (")+")")
			table := s.table(name)
			var values []change.Value
			for _, r := range s.rows(table) {
				values = append(values, r.At(1))
			}
			literal, bound := numbered(100, 100+boundRows, values...), numbered(200, 200+2*boundRows, values...)
			s.exec("DELETE FROM " + name)
			before := s.executions()
			s.must(s.write(connect.Write{Table: table, Inserts: literal}))
			s.must(s.write(connect.Write{Table: table, Inserts: bound}))
			s.expect(table, slices.Concat(literal, bound))
			bound = numbered(200, 200+2*boundRows, append(values[1:], values[0])...)
			s.must(s.write(connect.Write{Table: table, Upserts: bound}))
			s.expect(table, slices.Concat(literal, bound))
			if n := s.executions() - before; n < 4 {
				t.Errorf("%d executions, so rows went as text", n)
			}
		})
	}
}

// splitList splits at the commas that are outside brackets.
func splitList(list string) (items []string) {
	depth, from := 0, 0
	for i, r := range list + "," {
		switch {
		case strings.ContainsRune("([{", r):
			depth++
		case strings.ContainsRune(")]}", r):
			depth--
		case r == ',' && depth == 0:
			items, from = append(items, list[from:i]), i+1
		}
	}
	return items
}

// In a table that someone else made, a bound value must meet the same fate as its literal.
func TestBoundValuesAreRefusedAsLiteralsAre(t *testing.T) {
	s := sharedSink(t)
	text, number := change.StringValue, change.IntValue
	for i, c := range []struct {
		column  string
		kind    change.Kind
		value   change.Value
		refused bool
	}{
		{"tinyint", change.Int, number(300), true}, {"int unsigned", change.Int, number(-1), true},
		{"bigint unsigned", change.BigInt, number(-1), true}, {"bigint", change.UBigInt, number(-1), true},
		{"tinyint(1)", change.Boolean, number(1), false}, {"int NOT NULL", change.Int, change.Value{}, true},
		{"double", change.Double, change.FloatValue(math.NaN()), true}, {"double unsigned", change.Double, change.FloatValue(-1), true},
		{"decimal(4,1)", change.Decimal, text("1.55"), true}, {"decimal(4,1)", change.Decimal, text("1000"), true},
		{"decimal(4,1) unsigned", change.Decimal, text("-1"), true}, {"decimal(4,1)", change.Decimal, text("NaN"), true},
		{"varchar(9) CHARSET latin1", change.String, text("secret仓"), true}, {"text CHARSET latin1", change.String, text("secret仓"), true},
		{"varchar(9) CHARSET utf8", change.String, text("secret🧭"), true}, {"varchar(9) CHARSET ucs2", change.String, text("secret🧭"), true},
		{"varchar(9) CHARSET ascii", change.String, text("secreté"), true}, {"varchar(9)", change.String, text("\xff"), true},
		{"varchar(3)", change.String, text("abc "), true}, {"tinytext", change.String, text(strings.Repeat("🧭", 64)), true},
		{"tinyblob", change.Bytes, text(strings.Repeat("x", 256)), true}, {"binary(3)", change.Bytes, text("a"), true},
		{"enum('a')", change.String, text("1"), true}, {"set('a')", change.String, text("a,secret"), true},
		{"json", change.JSON, text("{secret"), true},
		{"timestamp NULL", change.TimestampLTZ, number(-1), true}, {"timestamp NULL", change.TimestampLTZ, number(1 << 33), true},
		{"timestamp NULL", change.Timestamp, text("2021-02-30 00:00:00"), true},
		{"date", change.Timestamp, number(1), true}, {"date", change.Timestamp, number(86400), false},
		{"datetime(3)", change.Date, number(-1), false}, {"double", change.Double, change.FloatValue(math.Copysign(0, -1)), false},
		{"decimal(9,2)", change.Decimal, text("1.5000"), false}, {"json", change.JSON, text(`{"b":1,  "a":"\u00e9"}`), false},
		{"time", change.Time, number(int64(900 * time.Hour)), true},
	} {
		name := fmt.Sprint("t", i)
		s.exec("CREATE TABLE " + name + " (id int PRIMARY KEY, v " + c.column + ") CHARSET utf8mb4")
		table := s.table(name).Clone()
		table.Columns[1].Type = change.Type{Kind: c.kind}
		for _, w := range []connect.Write{
			{Table: table, Inserts: numbered(0, 2, c.value)},
			{Table: table, Inserts: numbered(2, 2+2*boundRows, c.value)},
			{Table: table, Upserts: numbered(0, 2*boundRows, c.value)},
		} {
			err := s.write(w)
			if _, refused := errors.AsType[*connect.Rejected](err); refused != c.refused || err != nil && (!refused || strings.Contains(err.Error(), "secret")) {
				t.Errorf("case %d, %d rows of %s into %s: %v", i, w.Len(), c.kind, c.column, err)
			}
			if n := s.ask("SELECT COUNT(DISTINCT HEX(CONCAT(v))) FROM " + quoteTable(table.ID)); n > 1 {
				t.Errorf("case %d: %s holds one value in %d ways", i, c.column, n)
			}
		}
	}
}

func TestRowsThatNeedTextAmongBoundOnes(t *testing.T) {
	s := sharedSink(t)
	s.exec("CREATE TABLE t (id int PRIMARY KEY, e enum('a'), d date, j json, long_one longtext)")
	table := s.table("t")
	// Each of these keeps its row from being bound: a blank enum, a zero date, a fragile number and a long text.
	odd := []string{"", "0000-00-00", "[0.30000000000000004]", strings.Repeat("x", boundSize/boundRows)}
	var rows []change.Row
	for id := range 1001 {
		values := []change.Value{change.IntValue(int64(id)), change.StringValue("a"), change.IntValue(int64(id)), change.StringValue("[1]"), change.StringValue("b")}
		if id%3 == 0 {
			values[1+id%4] = change.Value{}
		}
		if id%7 == 0 || id%100 == 99 {
			values[1+id/7%4] = change.StringValue(odd[id/7%4])
		}
		rows = append(rows, change.NewRow(values...))
	}
	before := s.executions()
	s.must(s.write(connect.Write{Table: table, Inserts: rows[:500]}))
	s.must(s.write(connect.Write{Table: table, Upserts: rows[250:]}))
	s.expect(table, rows)
	if s.executions()-before < 10 {
		t.Error("the other rows went as text too")
	}
}

func TestTryUndoesExecutionsAroundARefusedOne(t *testing.T) {
	s := sharedSink(t)
	s.exec("CREATE TABLE t (id int PRIMARY KEY, v tinyint)")
	table, one := s.table("t"), change.IntValue(1)
	tx, err := s.owner.Begin(t.Context())
	s.must(err)
	defer tx.Rollback()
	kept := numbered(500, 510, one)
	s.must(tx.Write(t.Context(), []connect.Write{{Table: table, Inserts: kept}}))
	// More executions than may go unanswered.
	if err := tx.Try(t.Context(), connect.Write{Table: table, Inserts: numbered(0, (mostUnread+9)*boundRows+5, one)}); !errors.Is(err, connect.ErrDuplicate) {
		t.Fatalf("a duplicate gave %v", err)
	}
	rows := slices.Concat(numbered(0, 150, one), numbered(150, 151, change.IntValue(300)), numbered(151, 450, one))
	if _, ok := errors.AsType[*connect.Rejected](tx.Try(t.Context(), connect.Write{Table: table, Upserts: rows})); !ok {
		t.Fatal("a value out of range was not rejected")
	}
	s.must(tx.Try(t.Context(), connect.Write{Table: table, Upserts: rows[151:]}))
	s.must(tx.Commit(t.Context(), nil))
	s.expect(table, slices.Concat(kept, rows[151:]))
}

func TestDeadlockAmongExecutionsCommitsNothing(t *testing.T) {
	for _, how := range []string{"Write", "Try"} {
		t.Run(how, func(t *testing.T) {
			s, ctx := sharedSink(t), t.Context()
			s.exec("CREATE TABLE t (id int PRIMARY KEY, v tinyint)", "CREATE TABLE ballast (id int PRIMARY KEY, v tinyint)", "INSERT INTO t VALUES (0, 0), (250, 0)")
			table, one := s.table("t"), change.IntValue(1)
			want := s.rows(table)
			s.must(s.write(connect.Write{Table: s.table("ballast"), Inserts: numbered(0, 5000, one)}))
			// The server undoes the lighter transaction.
			rival, err := sandboxtest.Open(t, s.server, s.database).BeginTx(ctx, nil)
			s.must(err)
			defer rival.Rollback()
			rivalRuns := func(statement string) {
				_, err := rival.ExecContext(ctx, statement)
				s.must(err)
			}
			rivalRuns("UPDATE ballast SET v = 2")
			rivalRuns("UPDATE t SET v = 2 WHERE id = 250")

			// The third execution meets the lock. The fourth is refused, more succeed, and a few rows are left for text.
			w := connect.Write{Table: table, Upserts: slices.Concat(numbered(0, 350, one), numbered(350, 351, change.IntValue(300)), numbered(351, 905, one))}
			tx, err := s.owner.Begin(ctx)
			s.must(err)
			defer tx.Rollback()
			before, ended := s.executions(), make(chan error, 1)
			go func() {
				if how == "Try" {
					ended <- tx.Try(ctx, w)
				} else {
					ended <- tx.Write(ctx, []connect.Write{w})
				}
			}()
			for s.executions() < before+3 && len(ended) == 0 {
				time.Sleep(5 * time.Millisecond)
			}
			rivalRuns("UPDATE t SET v = 2 WHERE id = 0")
			s.must(rival.Rollback())
			if err := <-ended; errorCode(err) != errDeadlock {
				t.Errorf("the write gave %v", err)
			}
			if tx.Commit(ctx, nil) == nil {
				t.Error("the transaction committed")
			}
			s.expect(table, want)
			w.Upserts = numbered(0, 905, one)
			s.must(s.write(w))
			s.expect(table, w.Upserts)
		})
	}
}

func TestStepAfterExecutionsIsDurable(t *testing.T) {
	s := sharedSink(t)
	s.exec("CREATE TABLE t (id int PRIMARY KEY, v int)")
	table, two := s.table("t"), change.IntValue(2)
	s.must(s.write(connect.Write{Table: table, Inserts: numbered(0, 2*boundRows, change.IntValue(1))}))
	unused, err := s.owner.Begin(t.Context())
	s.must(err)
	unused.Rollback()
	s.must(s.owner.Alter(t.Context(), []connect.Step{{Kind: connect.FillColumn, Table: table, Column: "v", Value: two}}))
	s.expect(table, numbered(0, 2*boundRows, two))
}
