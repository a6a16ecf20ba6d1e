package expr

import (
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"cdc/pipeline/change"
	"cdc/pipeline/expr/exprtest"
)

// sample is the specs' table and first row, with the kinds of value that they lack.
func sample() (Scope, change.Row) {
	table := exprtest.Table()
	first, _, _ := exprtest.Rows()
	values := first.Values()
	add := func(name string, t change.Type, v change.Value) {
		table.Columns, values = append(table.Columns, change.Column{Name: name, Type: t}), append(values, v)
	}
	add("flag", change.Type{Kind: change.TinyInt, Flag: true}, change.IntValue(2))
	add("huge", change.Type{Kind: change.UBigInt}, change.IntValue(-1))
	add("price", change.Type{Kind: change.Decimal, Precision: 6, Scale: 2}, change.StringValue("9999.95"))
	add("free", change.Type{Kind: change.Decimal}, change.StringValue("1.250"))
	add("nan", change.Type{Kind: change.Decimal}, change.StringValue("NaN"))
	add("zero_date", dateType, change.StringValue("0000-00-00"))
	add("zero_stamp", timestampType, change.StringValue("0000-00-00 00:00:00"))
	add("span", change.Type{Kind: change.Time, Span: true}, change.IntValue(int64(-30*time.Hour)))
	add("doc", change.Type{Kind: change.JSON}, change.StringValue(`{"a": {"b\n": [1, "x\u00e9\ud83d\ude00"]}, "n": null}`))
	add("private", stringType, change.StringValue("(SECRET"))
	add("no_text", stringType, change.Value{})
	add("no_int", intType, change.Value{})
	add("no_bool", boolType, change.Value{})
	zone, _ := readZone("Europe/Berlin")
	return Scope{Table: table, Zone: zone, Metadata: []string{"op_ts", "database_name"}}, change.NewRow(values...)
}

func compileText(text string, scope Scope) (*Program, error) {
	n, err := Parse(text)
	if err != nil {
		return nil, err
	}
	return Compile(n, scope)
}

func sampleMeta() *Meta {
	return &Meta{Kind: UpdatedTo, Time: 1_700_000_000_123_456, Now: time.Date(2024, 6, 30, 23, 30, 5, 123456789, time.UTC)}
}

// examples holds lines of "expression => value", "expression => value :: type" or "expression => ! part of the error".
const examples = `
1 + 2 * 3 - 4 => 3 :: INT
(1 + 2) * 3 => 9
100 / (5 * 2) => 10
-7 / 2 => -3
-7 % 2 => -1
-int_ => -4
2147483647 + int_ => ! out of range
9223372036854775807 + id_ => ! out of range
-9223372036854775808 - id_ => ! out of range
-9223372036854775808 / -id_ => ! out of range
4611686018427387904 * tinyint_ => ! out of range
ABS(-9223372036854775808) => ! out of range
int_ / (id_ - 1) => ! division by zero
double_ / 0 => Infinity
no_int + 1 => null
string_ + 1 => ! expected a number, found STRING
huge + 1 => 18446744073709551616 :: DECIMAL(21, 0)
huge > bigint_ AND huge > -1 AND huge = 18446744073709551615 => true
CAST(huge AS BIGINT) => ! out of range
CAST(huge AS STRING) => 18446744073709551615
0.1 + 0.2 => 0.3
price * 1.1 => 10999.945 :: DECIMAL(8, 3)
price / 3 => 3333.316667 :: DECIMAL(10, 6)
-price % 7 => -3.95
price / 0.0 => ! division by zero
price * double_ > 0 => true
free * free => 1.562500 :: DECIMAL
free / 3 => 0.4166666666666667
free - 1.25 => 0.000
decimal_20_2_ * decimal_20_2_ => 15241578753238836750190519987501905.2100 :: DECIMAL(40, 4)
CAST(price AS DECIMAL(38, 2)) + 1 => 10000.95 :: DECIMAL(38, 2)
nan + 1 => ! NaN or infinite
nan > price AND nan = nan => true
ROUND(price, 1) => 10000.0 :: DECIMAL(6, 1)
ROUND(price, id_) => 10000.00
ROUND(-2.5) => -3
ROUND(-0.4) => 0
ROUND(1250, -2) => 1300
ROUND(1250, -9) => 0
ROUND(2.675e0, 2) => 2.68
ROUND(CAST(127 AS TINYINT), -1) => ! out of range
CEIL(-0.5) || FLOOR(-0.5) || CEILING(free) => 0-12
bigint_ = 5 AND 1.0 = 1.00 AND int_ = 4.0 AND id_ = '1' => true
9007199254740993 > 9007199254740992.0 => true
no_int = no_int => false
no_text <> 'DELETED' => true
no_int < 1 OR no_int >= 1 => false
no_int NOT IN (1, 2) AND no_int NOT BETWEEN 1 AND 2 => true
int_ IN (NULL, 4.0) => true
no_int IS DISTINCT FROM 1 AND no_int IS NOT DISTINCT FROM NULL => true
string_ = 1 => ! cannot compare STRING with INT
no_bool AND false => false
no_bool OR true => true
no_bool AND true => null
NOT no_bool => null
no_bool IS NOT TRUE AND no_bool IS NOT FALSE AND no_bool IS UNKNOWN => true
id_ = 1 OR int_ / (id_ - 1) > 0 => true
flag AND flag = true AND flag IS TRUE AND flag <> false AND flag = 2 => true
flag + 1 => 3
NOT int_ => ! expected a condition
string_ LIKE 'From%' AND string_ LIKE '%A t_ Z%' AND string_ NOT LIKE 'rom%' AND string_ NOT LIKE 'F.*%' => true
string_ LIKE 'to [A-Z]' AND string_ NOT LIKE 'A t_ Z' => true
'50%' LIKE '50!%' ESCAPE '!' AND '500' NOT LIKE '50!%' ESCAPE '!' => true
no_text NOT LIKE 'a%' => null
char_ SIMILAR TO '(A|B)[a-z]+_' AND char_ NOT SIMILAR TO 'A.*' => true
string_ LIKE '(?=x)' => ! lookaround
string_ LIKE private => ! a row gives a pattern
'a' || no_text => null
CONCAT(char_, '-', id_, bool_, 1e10) => Alice-1true1.0E10
CONCAT_WS('-', char_, no_text, 1) => Alice-1
UPPER('straße') || LOWER('ÀB') || UPPER(char_) => STRASSEàbALICE
LENGTH('a😀é') || CHAR_LENGTH(bytes_) => 417
SUBSTR('天地玄黄', 2, 2) || SUBSTR(char_, -2) || SUBSTR(char_, 0, 1) || SUBSTR(char_, 9) || SUBSTR(char_, -9) => 地玄ceA
SUBSTR('a😀b', 1, 2) || '|' || SUBSTRING('a😀b' FROM 3 FOR 2) => a😀|b
SUBSTR(char_, 1, -id_) => ! negative
SUBSTR(bytes_, 1, 3) => YW1l :: BYTES
LEFT(char_, 2) || RIGHT(char_, 2) || LEFT(char_, -1) || RIGHT(char_, 99) => AlceAlice
TRIM('  a ') || TRIM(LEADING 'x' FROM 'xbx') || TRIM('y' FROM 'ycy') || TRIM(TRAILING FROM ' d ') => abxc d
LTRIM('xyax', 'yx') || RTRIM('b  ') || BTRIM('-c-', '-') => axbc
LPAD(id_, 4, 'ab') || RPAD('x', 2, '.') || LPAD(char_, 2, '*') => aba1x.Al
REPLACE(char_, 'li', '') || REPEAT('ab', 2) || REPEAT('x', -1) => Aceabab
REPEAT(char_, 2000000000) => ! would grow
OVERLAY(char_ PLACING '**' FROM 2) || OVERLAY(char_ PLACING '-' FROM 2 FOR 3) => A**ceA-e
POSITION('玄' IN '天地玄黄') || LOCATE('o', varchar_, 3) || INSTR(varchar_, 'x') => 350
STARTSWITH(char_, 'Al') AND ENDSWITH(bytes_, 'er') => true
REGEXP_REPLACE(string_, '\p{Upper}|[\p{Digit}\u0020]', '$1') => $1rom$1$1$1to$1$1$1is$1$1ie
REGEXP_EXTRACT(string_, '(\w) to (\w)', 2) || REGEXP_SUBSTR(string_, 'L.') || REGEXP_COUNT(string_, 'o') || REGEXP_INSTR(string_, 'A') => ZLi26
REGEXP_EXTRACT_ALL('a1b22', '[a-z](\d+)') => [1, 22]
REGEXP_EXTRACT(string_, 'x', 1) => ! no such group
MD5(LEFT('abcd', id_ + 2)) => 900150983cd24fb0d6963f7d28e17f72
MD5(no_text) => null
SHA256(LEFT('abcd', id_ + 2)) => ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad
HMAC_SHA256('what do ya want for nothing' || LEFT('?', id_), 'Jefe') => 5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843
FROM_BASE64(TO_BASE64(char_)) || TO_BASE64(FROM_BASE64_BINARY('/w==')) => Alice/w==
FROM_BASE64('/w==') => ! not UTF-8
FROM_BASE64(private) => ! not base64
UUID() LIKE '^[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$' AND UUID() <> UUID() => true
CASE WHEN no_bool THEN 1 WHEN flag THEN 2.5 END => 2.5
CASE int_ WHEN 1 THEN 'a' END => null :: STRING
CASE WHEN id_ = 1 THEN price ELSE int_ / (id_ - 1) END => 9999.95 :: DECIMAL(21, 2)
COALESCE(no_int, price) || IFNULL(no_text, 0) || IF(no_bool, 'a', 'b') => 9999.950b
COALESCE(date_, timestamp_6_) => 2000-12-31T00:00 :: TIMESTAMP(6)
COALESCE(date_, id_) => ! no common type
NULLIF(int_, 4) => null :: INT
NULL => null :: STRING
CAST(' 12.9 ' AS INT) + CAST(-1.9e0 AS INT) + CAST(true AS INT) + CAST('1e2' AS INT) => 112
CAST(private AS INT) => ! not a number
CAST(private AS DOUBLE) => ! not a number
TRY_CAST(private AS INT) => null
TRY_CAST(int_ / (id_ - 1) AS INT) => ! division by zero
CAST(int_ * 100 AS TINYINT) => ! out of range
CAST(1e300 AS FLOAT) => ! out of range
CAST(price AS DECIMAL(5, 1)) => ! out of range
CAST(float_ AS DECIMAL(9, 8)) => 7.70000000
CAST(char_ AS VARCHAR(2)) => Alice :: STRING
CAST('TRUE' AS BOOLEAN) AND NOT CAST('1' AS BOOLEAN) AND CAST(price AS BOOLEAN) => true
CAST(0.0001e0 AS STRING) || ' ' || CAST(1234567e0 AS STRING) => 1.0E-4 1234567.0
CAST(timestamp_ltz_6_ AS TIMESTAMP(3)) => 1970-01-03T18:09:27.891
CAST('2024-01-02T03:04:05.5+08:00' AS TIMESTAMP) => 2024-01-01T20:04:05.500 :: TIMESTAMP(6)
CAST('2024-01-02 03:04:05.1234567' AS TIMESTAMP) => ! fractional digits
CAST('2024-02-30' AS DATE) => ! no calendar
CAST(private AS TIMESTAMP) => ! not an ISO date
CAST(TIMESTAMP '2024-10-27 02:30:00' AS TIMESTAMP_LTZ) => 2024-10-27T00:30
CAST(TIMESTAMP '2024-03-31 02:30:00' AS TIMESTAMP WITH LOCAL TIME ZONE) => 2024-03-31T01:30
CAST(TIMESTAMP '1969-12-31 23:59:59' AS DATE) || CAST(timestamp_6_ AS TIME(0)) => 1969-12-3117:09:27
CAST(date_ AS INT) => ! cannot cast DATE to INT
CAST(id_ AS TEXT) => ! did you mean "STRING"
date_ = '2000-12-31' AND date_ < '2000-12-31 00:00:01' AND time_0_ > TIME '19:00' AND timestamp_ltz_0_ > timestamp_0_ => true
CAST(zero_date AS STRING) => 0000-00-00
zero_date = '0000-00-00' AND zero_stamp = '0000-00-00' AND zero_date <> date_ AND date_ <> '0000-00-00' AND zero_date IS NOT NULL => true
NULLIF(zero_stamp, '0000-00-00 00:00:00') => null
NULLIF(date_, '0000-00-00') => 2000-12-31
COALESCE(NULLIF(zero_date, '0000-00-00'), '1970-01-01') => 1970-01-01 :: DATE
TRY_CAST(zero_date AS DATE) => null
zero_date < date_ => ! no calendar
YEAR(zero_date) => ! no calendar
zero_stamp + INTERVAL '1' DAY => ! no calendar
DATE_FORMAT(zero_stamp, 'yyyy') => ! no calendar
NOW() || CURRENT_TIMESTAMP || LOCALTIMESTAMP => 2024-06-30T23:30:05.1232024-06-30T23:30:05.1232024-07-01T01:30:05.123
CURRENT_DATE || CURRENT_TIME || LOCALTIME || UNIX_TIMESTAMP() => 2024-07-0101:30:0501:30:051719790205
UNIX_TIMESTAMP('1970-01-01 01:00:10') + UNIX_TIMESTAMP('1970-01-01 00:00 +0000', 'yyyy-MM-dd HH:mm Z') => 10
UNIX_TIMESTAMP(private) => ! not an ISO date
FROM_UNIXTIME(id_) => 1970-01-01 01:00:01
FROM_UNIXTIME(9223372036854775807) => ! out of range
DATE_FORMAT(NOW(), 'EEE, d MMMM yy ''at'' h:mm a XXX z D Q') => Mon, 1 July 24 at 1:30 AM +02:00 CEST 183 3
DATE_FORMAT(DATE '2024-12-30', 'YYYY-ww yyyy') => 2025-01 2024
DATE_FORMAT(date_, 'yyyy-MM-ddTHH') => ! letter T
DATE_FORMAT_TZ(NOW(), 'GMT+05:30') => 2024-07-01 05:00:05
DATE_FORMAT_TZ(NOW(), 'Mars/Olympus') => ! must be a time zone
DATE_ADD(date_, -366) => 1999-12-31
TO_DATE('20240229', 'yyyyMMdd') || TO_DATE('2024-1-2 10:00:00') || TO_DATE('3 feb 99', 'd MMM yy') => 2024-02-292024-01-021999-02-03
TO_DATE(private) => ! not a date of that pattern
TRY_TO_DATE(private) IS NULL AND TRY_TO_TIMESTAMP(private) IS NULL => true
TO_TIMESTAMP('12/31/2023 12:05 am', 'MM/dd/yyyy hh:mm a') => 2023-12-31T00:05
TO_TIMESTAMP('2023-02-29', 'yyyy-MM-dd') => ! not a date of that pattern
TO_TIMESTAMP_LTZ(1.5, 0) || TO_TIMESTAMP_LTZ(op_ts) => 1970-01-01T00:00:01.5002023-11-14T22:13:20.123
TO_TIMESTAMP_LTZ(id_, 6) => ! 0 for seconds
TIMESTAMPADD(MONTH, 2, date_) => 2001-02-28 :: DATE
TIMESTAMPADD(HOUR, -1, date_) => 2000-12-30T23:00 :: TIMESTAMP(0)
TIMESTAMPADD(YEAR, 9223372036854775807, date_) => ! out of range
TIMESTAMPDIFF(MONTH, date_, DATE '2001-01-01') || TIMESTAMP_DIFF('day', date_, DATE '2000-12-01') => 1-30
TIMESTAMPDIFF(SECOND, date_, DATE '2100-01-01') => ! out of range
date_ - INTERVAL '1-1' YEAR TO MONTH => 1999-11-30
INTERVAL '1 02:03:04.5' DAY TO SECOND + date_ => 2001-01-01T02:03:04.500 :: TIMESTAMP(1)
time_0_ + INTERVAL 5 HOUR => 00:43:17
timestamp_tz_0_ + INTERVAL '-1' MONTH => 1969-12-02T10:17:36.789123456+08:00
date_ + INTERVAL '1' EON => ! not a valid interval
CONCAT_WS(' ', YEAR(date_), QUARTER(date_), MONTH(date_), WEEK(date_), DAYOFYEAR(date_), DAYOFMONTH(date_), DAYOFWEEK(date_)) => 2000 4 12 52 366 31 1
CONCAT_WS(' ', EXTRACT(HOUR FROM timestamp_ltz_0_), MINUTE(time_0_), SECOND(time_0_), HOUR(span), span) => 11 43 17 -30 -30:00:00
ARRAY[int_, 2.5, NULL] => [4.0, 2.5, null] :: ARRAY<DECIMAL(11, 1)>
MAP['a', 1, char_, 2, 'a', 3] => {a -> 3, Alice -> 2}
ROW(id_, 'x')[2] || CARDINALITY(map_int_string_) || CARDINALITY(array_int_) || ELEMENT(ARRAY[id_]) => x371
ELEMENT(array_int_) => ! more than one
ARRAY_CONTAINS(array_int_, bigint_) AND NOT ARRAY_CONTAINS(array_int_, NULL) AND ARRAY_POSITION(array_string_, 'two') = 3 => true
ARRAY[1, int_] = ARRAY[id_, 4] AND ARRAY[1] <> array_int_ => true
array_int_ < array_int_ => ! no order
PARSE_JSON(doc) => {"a":{"b\n":[1,"x\u00e9\ud83d\ude00"]},"n":null}
CAST(doc['a'][FROM_BASE64('Ygo=')][2] AS STRING) => xé😀
CAST(doc['n'] AS INT) IS NULL AND CAST(variant_['array'][3]['kk'] AS DECIMAL(4, 3)) = 1.123 AND variant_['object']['k'] = 'hello' => true
CAST(BSON_VALUE('{"a": [0, {"b": {"$numberDecimal": "1.25E+2"}}]}', 'a.1.b') AS DECIMAL(5, 1)) => 125.0
CAST(BSON_VALUE('{"a": {"$date": "2024-01-02T03:04:05.006Z"}}', 'a') AS TIMESTAMP_LTZ(3)) => 2024-01-02T03:04:05.006
CAST(BSON_VALUE('{"a": {"$date": {"$numberLong": "-1"}}}', 'a') AS TIMESTAMP_LTZ(3)) => 1969-12-31T23:59:59.999
CAST(BSON_VALUE('{"a": {"$binary": {"base64": "AAECAwQFBgcICQoLDA0ODw==", "subType": "04"}}}', 'a') AS STRING) => 00010203-0405-0607-0809-0a0b0c0d0e0f
CAST(BSON_VALUE('{"a": {"$oid": "ab"}}', 'a') AS STRING) || BSON_VALUE('{"a": {"$binary": {"base64": "AA==", "subType": "00"}}}', 'a') => abAA==
CAST(BSON_VALUE('{"0": {"$numberDouble": "-Infinity"}}', '0') AS DOUBLE) => -Infinity
BSON_VALUE('{"a": {"$oid": "ab", "b": {}}}', 'a') => {"$oid": "ab", "b": {}}
COALESCE(BSON_VALUE(doc, 'n'), BSON_VALUE(doc, 'absent.x'), BSON_VALUE('[1]', 'x'), BSON_VALUE('[1]', '1'), BSON_VALUE('1', '')) IS NULL => true
BSON_VALUE('{"a": 10}', 'a') > 9 => ! convert one side with CAST
CAST(BSON_VALUE('{"a": 7.0}', 'a') AS INT) => 7
CAST(BSON_VALUE('{"a": 1E+15}', 'a') AS BIGINT) => 1000000000000000
CAST(BSON_VALUE('{"a": 1.5E-07}', 'a') AS DECIMAL(9, 8)) => 0.00000015
CAST(BSON_VALUE('[true]', '0') AS BOOLEAN) AND NOT CAST(BSON_VALUE('[0.0]', '0') AS BOOLEAN) AND CAST(PARSE_JSON('null') AS BOOLEAN) IS NULL => true
CAST(BSON_VALUE('{"a": 1}', 'a') AS BOOLEAN) => true
CAST(BSON_VALUE('{"a": "null"}', 'a') AS STRING) => null
BSON_VALUE(private, 'a') => ! not valid JSON
PARSE_JSON(private) => ! not valid JSON
PARSE_JSON('{"b": [], "a": {}}') || TRY_PARSE_JSON('1.10') => {"a":{},"b":[]}1.10
__data_event_type__ || __table_name__ || database_name => +Ubazfoo
table_name => ! metadata.list
strng_ => ! did you mean "string_"
uper(char_) => ! did you mean "UPPER"
nvl(char_, '') => ! did you mean "COALESCE"
SUBSTR(char_) => ! write SUBSTR(s, start[, length])
`

func eachCase(visit func(text, want string)) {
	for line := range strings.Lines(strings.TrimSpace(examples)) {
		text, want, _ := strings.Cut(strings.TrimSpace(line), " => ")
		visit(text, want)
	}
}

func TestEval(t *testing.T) {
	scope, row := sample()
	eachCase(func(text, want string) {
		var v change.Value
		p, err := compileText(text, scope)
		if err == nil {
			v, err = p.Eval(row, sampleMeta())
		}
		if part, fails := strings.CutPrefix(want, "! "); fails || err != nil {
			if err == nil || !fails || !strings.Contains(err.Error(), part) || strings.Contains(err.Error(), "SECRET") {
				t.Errorf("%s: error %v, want %s", text, err, want)
			}
			return
		}
		got := string(AppendValue(nil, p.Type, v))
		if strings.Contains(want, " :: ") {
			got += " :: " + TypeName(p.Type)
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
		if n, _ := Parse(text); Check(n) != nil {
			t.Errorf("%s: refused without a schema: %v", text, Check(n))
		}
	})
}

func TestEveryFunctionHasACase(t *testing.T) {
	used := map[string]bool{}
	eachCase(func(text, _ string) {
		n, _ := Parse(text)
		n.Walk(func(n *Node) bool {
			used[n.Text] = used[n.Text] || n.Kind == Call
			return true
		})
	})
	for _, fn := range Functions() {
		if !used[fn.Name] {
			t.Errorf("no case calls %s", fn.Name)
		}
	}
}

func TestEvalDoesNotAllocate(t *testing.T) {
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("under the race detector, pools drop what they hold")
	}
	scope, row := sample()
	meta := sampleMeta()
	eachCase(func(text, want string) {
		// Go's regexp allocates the positions of a match.
		if strings.HasPrefix(want, "!") || strings.Contains(text, "REGEXP_") {
			return
		}
		p, err := compileText(text, scope)
		if err != nil {
			t.Fatal(err)
		}
		_, _ = p.Eval(row, meta)
		if n := testing.AllocsPerRun(20, func() { _, _ = p.Eval(row, meta) }); n > 0 {
			t.Errorf("%s: %v allocations", text, n)
		}
	})
}
