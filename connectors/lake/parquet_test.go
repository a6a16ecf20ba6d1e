package lake

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"math/big"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"cdc/connectors/conformance/sinktest"
	"cdc/pipeline/change"
	"cdc/pipeline/connect"
)

var (
	null = change.Value{}
	num  = change.IntValue
	text = change.StringValue
	nest = change.NestedValue
)

func kind(k change.Kind, parts ...change.Type) change.Type {
	t := change.Type{Kind: k}
	for i, part := range parts {
		t.Fields = append(t.Fields, change.Field{Name: fmt.Sprint("f", i), Type: part})
	}
	return t
}

func decimal(precision, scale int) change.Type {
	return change.Type{Kind: change.Decimal, Precision: precision, Scale: scale}
}

func stamp(seconds int64, nanos int32) change.Value {
	return change.Value{Tag: change.Inline, N: seconds, Nanos: nanos}
}

func formed(t change.Type, form Form) []Field {
	f := fieldOf("c", t)
	f.Form = form
	return []Field{f}
}

func column(values ...change.Value) (rows []change.Row) {
	for _, v := range values {
		rows = append(rows, change.NewRow(v))
	}
	return rows
}

type memoryFile struct{ *bytes.Reader }

func (memoryFile) Close() error { return nil }

func written(t testing.TB, fields []Field, options WriterOptions, batches ...[]change.Row) (File, Summary) {
	t.Helper()
	var out bytes.Buffer
	w, err := NewWriter(&out, fields, options)
	must(t, err)
	for _, rows := range batches {
		must(t, w.Write(rows))
	}
	summary, err := w.Close()
	must(t, err)
	return memoryFile{bytes.NewReader(out.Bytes())}, summary
}

func readAll(t testing.TB, f File, fields []Field, options ReaderOptions) *change.Rows {
	t.Helper()
	r, err := NewReader(f, fields, options)
	must(t, err)
	var rows change.Rows
	for err == nil {
		_, err = r.Read(&rows, 700)
	}
	if !errors.Is(err, io.EOF) {
		t.Fatal(err)
	}
	return &rows
}

func TestValuesReadBackEqual(t *testing.T) {
	integer, str := kind(change.Int), kind(change.String)
	nines := strings.Repeat("9", 28) + "." + strings.Repeat("9", 10)
	for _, c := range []struct {
		t      change.Type
		form   Form
		values []change.Value
	}{
		{kind(change.Boolean), Natural, []change.Value{num(1), num(0)}},
		{kind(change.TinyInt), Natural, []change.Value{num(-128), num(127)}},
		{kind(change.BigInt), Natural, []change.Value{num(math.MinInt64), num(math.MaxInt64)}},
		{kind(change.UBigInt), Natural, []change.Value{num(-1), num(0)}},
		{kind(change.Float), Natural, []change.Value{change.FloatValue(float64(float32(0.1))), change.FloatValue(math.Inf(-1))}},
		{kind(change.Double), Natural, []change.Value{change.FloatValue(math.Copysign(0, -1)), change.FloatValue(math.NaN())}},
		{decimal(9, 9), Natural, []change.Value{text("-0.000000001"), text("0.000000000")}},
		{decimal(18, 0), Natural, []change.Value{text("-999999999999999999"), text("0")}},
		{decimal(38, 10), Natural, []change.Value{text(nines), text("-" + nines), text("10000000000.0000000000")}},
		{decimal(0, 0), Text, []change.Value{text("1.50"), text("NaN")}},
		{decimal(65, 30), Text, []change.Value{text("-1." + strings.Repeat("0", 29) + "1"), text("NaN")}},
		{str, Natural, []change.Value{text(""), text("é\x00\n"), text(strings.Repeat("x", 300))}},
		{str, UUID, []change.Value{text("a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11")}},
		{change.Type{Kind: change.Bytes, Length: 2}, Fixed, []change.Value{text("\xff\x00")}},
		{kind(change.Date), Natural, []change.Value{num(-719162), num(0)}},
		{kind(change.Date), Text, []change.Value{num(-719162), text("0000-00-00")}},
		{kind(change.Time), Millis, []change.Value{num(int64(24*time.Hour - time.Millisecond))}},
		{change.Type{Kind: change.Time, Span: true, Precision: 6}, Text, []change.Value{num(-int64(838*time.Hour + time.Microsecond)), num(0), num(int64(24 * time.Hour))}},
		{kind(change.Timestamp), Natural, []change.Value{stamp(-1, 999999000), stamp(253402300799, 1000)}},
		{kind(change.TimestampLTZ), Nanos, []change.Value{stamp(-1, 1)}},
		{kind(change.Timestamp), Int96, []change.Value{stamp(-62135596800, 1), stamp(-1, 999999999)}},
		{change.Type{Kind: change.TimestampTZ, Precision: 9}, Text, []change.Value{{Tag: change.Inline, N: 60, Nanos: 1, Offset: -330}, stamp(0, 0)}},
		{kind(change.Array, kind(change.Array, integer)), Natural, []change.Value{nest(), nest(null), nest(nest(), nest(num(1), null), null, nest(num(2)))}},
		{kind(change.Map, str, kind(change.Struct, integer, kind(change.Array, str))), Natural, []change.Value{
			nest(), nest(text("a"), null, text("b"), nest(null, nest(text("x"), text("y"))), text("c"), nest(num(1), nest())),
		}},
		{kind(change.Struct, integer, str), Natural, []change.Value{nest(null, null), nest(num(1), text("a"))}},
	} {
		t.Run(fmt.Sprint(c.t.Kind, c.form), func(t *testing.T) {
			var rows []change.Row
			for range 1000 {
				rows = append(rows, column(append(c.values, null)...)...)
			}
			fields := formed(c.t, c.form)
			f, _ := written(t, fields, WriterOptions{RowGroupBytes: 1}, rows, rows)
			got := readAll(t, f, fields, ReaderOptions{})
			if got.Len() != 2*len(rows) {
				t.Fatalf("read %d rows of %d", got.Len(), 2*len(rows))
			}
			for i := range got.Len() {
				if a, b := got.At(i).At(0), rows[i%len(rows)].At(0); !bytes.Equal(change.AppendExact(nil, a), change.AppendExact(nil, b)) {
					t.Fatalf("row %d is %s, not %s", i, change.Format(c.t, a), change.Format(c.t, b))
				}
			}
		})
	}
}

func TestARejectedBatchLeavesNoRow(t *testing.T) {
	for _, c := range []struct {
		t         change.Type
		good, bad change.Value
	}{
		{decimal(4, 2), text("99.990"), text("100.00")},
		{decimal(4, 2), text("1"), text("0.001")},
		{decimal(4, 2), text("1"), text("NaN")},
		{kind(change.Date), num(1), text("0000-00-00")},
		{kind(change.Time), num(0), num(int64(24 * time.Hour))},
		{kind(change.Timestamp), stamp(0, 1000), stamp(0, 1)},
		{kind(change.Timestamp), stamp(0, 0), stamp(9224318015999, 0)},
		{kind(change.String), text("a"), text("\xff")},
		{kind(change.Map, kind(change.Int), kind(change.Int)), nest(), nest(null, num(1))},
	} {
		w, err := NewWriter(io.Discard, formed(c.t, Natural), WriterOptions{})
		must(t, err)
		if r, ok := errors.AsType[*connect.Rejected](w.Write(column(c.good, c.bad))); !ok || r.Column != "c" {
			t.Errorf("%s was not rejected", change.Format(c.t, c.bad))
		}
		must(t, w.Write(column(c.good)))
		if s, err := w.Close(); err != nil || s.Columns[0].Values != 1 {
			t.Errorf("%s: %+v, %v", c.t.Kind, s, err)
		}
	}
}

func TestBoundsCoverEveryValue(t *testing.T) {
	page := column(text(strings.Repeat("m", 100)))
	for len(page) < pageSize/50 {
		page = append(page, page...)
	}
	for name, c := range map[string]struct {
		t            change.Type
		batches      [][]change.Row
		lower, upper string
	}{
		"an empty string on the first page": {kind(change.String), [][]change.Row{column(text(""), text("z")), page, page}, "", "z"},
		"an empty string on a later page":   {kind(change.String), [][]change.Row{page, column(text(""), text("z")), page}, "", "z"},
		"narrow decimals":                   {decimal(9, 2), [][]change.Row{column(text("-1.29"), null, text("1.28"))}, "\xff\x7f", "\x00\x80"},
		"wide decimals":                     {decimal(30, 2), [][]change.Row{column(text("-1.28"), text("0.00")), column(text("1.27"))}, "\x80", "\x7f"},
	} {
		for _, group := range []int{0, 1} {
			f, s := written(t, formed(c.t, Natural), WriterOptions{RowGroupBytes: group}, c.batches...)
			if got := s.Columns[0]; got.Lower == nil || string(got.Lower) != c.lower || string(got.Upper) != c.upper {
				t.Errorf("%s: bounds are %q and %q", name, got.Lower, got.Upper)
			}
			if c.t.Kind == change.String && readAll(t, f, formed(c.t, Natural), ReaderOptions{Skip: func(bounds func(int) (change.Value, change.Value, bool)) bool {
				lo, _, ok := bounds(0)
				return ok && len(lo.B) > 0
			}}).Len() == 0 {
				t.Errorf("%s: the file's own bounds leave it out", name)
			}
		}
	}
}

func TestFieldsAreFoundByIDAndWidened(t *testing.T) {
	f, _ := written(t, []Field{
		{ID: 1, Name: "a.b", Type: kind(change.Int), Required: true}, {ID: 2, Name: "price", Type: decimal(5, 1)}, {ID: 3, Name: "n", Type: kind(change.Int)},
	}, WriterOptions{}, []change.Row{change.NewRow(num(7), text("1.5"), num(8))})
	fields := []Field{
		{ID: 2, Name: "cost", Type: decimal(9, 3)}, {ID: 4, Name: "price", Type: decimal(5, 1)}, {ID: 1, Name: "id", Type: kind(change.BigInt)}, {ID: 3, Type: kind(change.String)},
	}
	row := readAll(t, f, fields, ReaderOptions{}).At(0)
	for i, want := range []string{"1.500", "NULL", "7", "8"} {
		if got := change.Format(fields[i].Type, row.At(i)); got != want {
			t.Errorf("field %d is %s, not %s", i, got, want)
		}
	}
}

func TestDecimalsAgreeWithBigInt(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		digits := []byte("-")[:random.IntN(2)]
		for range 1 + random.IntN(MaxDigits) {
			digits = append(digits, "0123456789"[random.IntN(10)])
		}
		n, _ := new(big.Int).SetString(string(digits), 10)
		scale := random.IntN(MaxDigits + 1)
		want := new(big.Rat).SetFrac(n, new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale)), nil)).FloatString(scale)
		u, err := ParseDecimal([]byte(want), MaxDigits, scale)
		if got := string(UnscaledBytes(u.AppendBytes(nil, 0)).AppendText(nil, scale)); err != nil || got != want {
			t.Fatalf("%s came back as %s, %v", want, got, err)
		}
	}
}

func BenchmarkEncode(b *testing.B) {
	table, rows := sinktest.Orders(4096)
	var fields []Field
	for _, c := range table.Columns {
		fields = append(fields, fieldOf(c.Name, c.Type))
	}
	w, err := NewWriter(io.Discard, fields, WriterOptions{})
	must(b, err)
	b.ReportAllocs()
	for b.Loop() {
		must(b, w.Write(rows))
	}
	b.ReportMetric(float64(w.rows)/b.Elapsed().Seconds(), "rows/s")
}

func fieldOf(name string, t change.Type) Field {
	f := Field{Name: name, Type: t}
	for _, part := range t.Fields {
		f.Fields = append(f.Fields, fieldOf(part.Name, part.Type))
	}
	return f
}
