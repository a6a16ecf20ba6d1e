package kafka

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"math"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/cockroachdb/apd/v3"

	"cdc/pipeline/change"
	"cdc/pipeline/connect"
)

// rowDecoder reads objects as rows of some columns. A column that an object lacks is NULL.
type rowDecoder struct {
	columns []change.Column
	key     []int
	index   map[string][]int
	found   []raw
}

func newRowDecoder(columns []change.Column, key []int) *rowDecoder {
	d := &rowDecoder{columns: columns, key: key, index: map[string][]int{}, found: make([]raw, len(columns))}
	for i, c := range columns {
		d.index[c.Name] = append(d.index[c.Name], i)
	}
	return d
}

// decode appends a row, and reports whether every value fits its column. One that does
// not is marked as connect.Unlike; in the key it is NULL, which no source's key is.
func (d *rowDecoder) decode(dst *change.Buffer, object raw, s *style) (_ change.Row, fit bool) {
	clear(d.found)
	for name, value := range object.members {
		for _, i := range d.index[string(name)] {
			d.found[i] = value
		}
	}
	start, fit := dst.Cells(), true
	for i, value := range d.found {
		v, err := s.parseValue(&d.columns[i].Type, value)
		if err != nil {
			if v, fit = (change.Value{}), false; !slices.Contains(d.key, i) {
				v = change.StringValue(connect.Unlike + string(value))
			}
		}
		dst.Append(v)
	}
	return dst.Row(start, len(d.found)), fit
}

// parseValue reverses appendValue.
func (s *style) parseValue(t *change.Type, value raw) (change.Value, error) {
	if value.null() {
		return change.Value{}, nil
	}
	text := unquote(value)
	switch t.Kind {
	case change.String, change.JSON, change.Variant:
		return change.BytesValue(text), nil
	case change.TinyInt, change.SmallInt, change.Int, change.BigInt:
		n, err := strconv.ParseInt(string(text), 10, 64)
		return change.IntValue(n), err
	case change.UBigInt:
		if s.debezium && value[0] == '"' {
			text = parseUnscaled(text, 0)
		}
		n, err := strconv.ParseUint(string(text), 10, 64)
		return change.IntValue(int64(n)), err
	case change.Boolean:
		b, err := strconv.ParseBool(string(text))
		return change.BoolValue(b), err
	case change.Float:
		f, err := strconv.ParseFloat(string(text), 32)
		return change.FloatValue(f), err
	case change.Double:
		f, err := strconv.ParseFloat(string(text), 64)
		return change.FloatValue(f), err
	case change.Decimal:
		return s.parseDecimal(t, value)
	case change.Bytes:
		b, err := base64.StdEncoding.AppendDecode(nil, text)
		return change.BytesValue(b), err
	case change.Array, change.Map, change.Struct:
		return s.parseNested(t, value)
	}
	if value[0] != '"' {
		return parseCount(t, text)
	}
	return parseTemporal(t.Kind, text)
}

// parseUnscaled reverses appendUnscaled. It returns nothing for what is not base64.
func parseUnscaled(encoded []byte, scale int) []byte {
	b, err := base64.StdEncoding.AppendDecode(nil, encoded)
	if err != nil || len(b) == 0 {
		return nil
	}
	n := new(big.Int).SetBytes(b)
	if b[0] >= 0x80 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(b))))
	}
	return apd.NewWithBigInt(new(apd.BigInt).SetMathBigInt(n), int32(-scale)).Append(nil, 'f')
}

func (s *style) parseDecimal(t *change.Type, value raw) (change.Value, error) {
	text := unquote(value)
	switch {
	case value[0] == '{':
		scale, err := strconv.ParseInt(string(value.get("scale")), 10, 16)
		if err != nil {
			return change.Value{}, err
		}
		text = parseUnscaled(unquote(value.get("value")), int(scale))
	case value[0] == '"' && s.binaryDecimals && string(text) != "NaN":
		text = parseUnscaled(text, t.Scale)
	}
	if isSpelledOut(text, t.Scale) {
		return change.BytesValue(text), nil
	}
	var d apd.Decimal
	if _, _, err := d.SetString(string(text)); err != nil {
		return change.Value{}, err
	}
	digits := d.Append(nil, 'f')
	if missing := t.Scale + int(min(d.Exponent, 0)); d.Form == apd.Finite && missing > 0 {
		if d.Exponent >= 0 {
			digits = append(digits, '.')
		}
		digits = append(digits, bytes.Repeat([]byte{'0'}, missing)...)
	}
	return change.BytesValue(digits), nil
}

// isSpelledOut reports whether a number is in plain digits, with no zero to spare in front and none missing behind.
func isSpelledOut(text []byte, scale int) bool {
	whole, fraction, dot := bytes.Cut(bytes.TrimPrefix(text, []byte{'-'}), []byte{'.'})
	return len(whole) > 0 && countDigits(whole) == len(whole) && (whole[0] != '0' || len(whole) == 1) &&
		countDigits(fraction) == len(fraction) && len(fraction) >= scale && dot == (len(fraction) > 0)
}

// countDigits returns how many digits text starts with.
func countDigits(text []byte) (n int) {
	for n < len(text) && text[n]-'0' <= 9 {
		n++
	}
	return n
}

// infinities are the counts that Debezium writes for Postgres's infinite timestamps, in two spellings, and dates.
var infinities = map[int64][]byte{
	math.MaxInt64: []byte("infinity"), math.MinInt64: []byte("-infinity"),
	9223372036825200000: []byte("infinity"), -9223372036832400000: []byte("-infinity"),
	2146033979: []byte("infinity"), -2147472691: []byte("-infinity"),
}

func parseCount(t *change.Type, text []byte) (change.Value, error) {
	n, err := strconv.ParseInt(string(text), 10, 64)
	size := unitOf(t).nanos
	switch {
	case infinities[n] != nil && t.Kind != change.Time && (t.Kind == change.Date) == (int64(int32(n)) == n):
		return change.BytesValue(infinities[n]), err
	case t.Kind == change.Date:
		return change.IntValue(n), err
	case t.Kind == change.Time:
		return change.IntValue(n * size), err
	}
	return change.TimeValue(time.Unix(n/(1e9/size), n%(1e9/size)*size)), err
}

// Package time reads neither years outside 0 to 9999 nor hours past 23.
var clockText = regexp.MustCompile(`^(-?\d+):(\d\d):(\d\d(?:\.\d+)?)$`)

func parseTemporal(k change.Kind, text []byte) (change.Value, error) {
	if k == change.Time {
		d, err := time.ParseDuration(string(clockText.ReplaceAll(text, []byte("${1}h${2}m${3}s"))))
		return change.IntValue(int64(d)), err
	}
	unsigned := bytes.TrimLeft(text, "+-")
	digits := countDigits(unsigned)
	year, err := strconv.Atoi(string(text[:len(text)-len(unsigned)+digits]))
	// The calendar repeats every 400 years.
	near := 2000 + year%400
	var room [40]byte
	stamp := append(strconv.AppendInt(room[:0], int64(near), 10), unsigned[digits:]...)
	if space := bytes.IndexByte(stamp, ' '); space >= 0 {
		stamp[space] = 'T'
	}
	switch k {
	case change.Date:
		stamp = append(stamp, "T00:00:00Z"...)
	case change.Timestamp:
		stamp = append(stamp, 'Z')
	}
	at, parseErr := time.Parse(time.RFC3339Nano, string(stamp))
	if digits < 4 || err != nil || parseErr != nil {
		return change.BytesValue(text), nil //nolint:nilerr // it is on no calendar
	}
	v := change.TimeValue(at)
	v.N += int64(year-near) / 400 * 146097 * secondsPerDay
	if _, offset := at.Zone(); k == change.TimestampTZ {
		v.Offset = int16(offset / 60)
	}
	if k == change.Date {
		v.N /= secondsPerDay
	}
	return v, nil
}

var errBrackets = errors.New("it is not the list or the object that its type needs")

func (s *style) parseNested(t *change.Type, value raw) (change.Value, error) {
	if value[0] != bracketsOf(t.Kind)[0] {
		return change.Value{}, errBrackets
	}
	var b change.NestedBuilder
	var errs []error
	add := func(field int, element raw) {
		v, err := s.parseValue(&t.Fields[field].Type, element)
		if b.Append(v); err != nil {
			errs = append(errs, err)
		}
	}
	switch t.Kind {
	case change.Array:
		for item := range value.items {
			add(0, item)
		}
	case change.Map:
		for key, item := range value.members {
			k := t.Fields[0].Type.Kind
			if bare := k.Nested() || s.debezium && k.Temporal(); !bare || !json.Valid(key) {
				key = appendString(nil, key)
			}
			add(0, key)
			add(1, item)
		}
	default:
		for i, f := range t.Fields {
			add(i, value.get(f.Name))
		}
	}
	return b.Value(), errors.Join(errs...)
}
