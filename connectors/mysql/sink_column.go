package mysql

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"cdc/connectors/mysql/ddl"
	"cdc/connectors/mysql/wire"
	"cdc/connectors/sqlsink"
	"cdc/pipeline/change"
)

// sinkColumn carries values of the pipeline's type into the type that the server has,
// which in a table that someone else made need not be the one that the sink would declare.
// It checks for what even a strict server rounds or cuts short.
type sinkColumn struct {
	change.Column
	index  int
	holds  change.Type
	labels map[string]bool // of an enum
	// trims says that trailing spaces would be dropped, or ignored in a key that the source tells apart by them.
	trims bool
}

func newSinkColumn(index int, column change.Column, holds change.Type, key bool) *sinkColumn {
	c := &sinkColumn{Column: column, index: index, holds: holds}
	c.trims = holds.Kind == change.String && (holds.Fixed || key && pads(holds) && !pads(column.Type))
	if ddl.Base(holds) == "enum" && !ddl.Inexact(holds) {
		c.labels = map[string]bool{}
		for _, label := range holds.Labels {
			c.labels[label] = true
		}
	}
	return c
}

// pads reports whether a type is MySQL text whose collation ignores trailing spaces.
func pads(t change.Type) bool {
	_, collation := ddl.Collation(t)
	return t.Native.Dialect == ddl.Dialect && collation != "" && !strings.Contains(collation, "_0900_") && !strings.Contains(collation, "nopad")
}

// appendValue appends a value as a literal.
func (c *sinkColumn) appendValue(dst []byte, v change.Value) ([]byte, error) {
	switch kind := c.Type.Kind; {
	case v.Tag == change.Null:
		return append(dst, "NULL"...), nil
	case v.Absent():
		return dst, errors.New("the source's log left the value out")
	case kind <= change.UBigInt:
		if c.holds.Kind == change.Float && v.N != int64(float32(v.N)) || c.holds.Kind == change.Double && v.N != int64(float64(v.N)) {
			return dst, errors.New("the sink's floating-point column would round the number")
		}
		return c.appendInteger(dst, v.N), nil
	case kind == change.Float || kind == change.Double:
		return c.appendFloat(dst, v.Float())
	case kind == change.Decimal && c.holds.Kind.Numeric():
		return c.appendDecimal(dst, v.B)
	case kind.Temporal() && c.holds.Kind.Temporal():
		dst, err := c.appendMoment(append(dst, '\''), v)
		return append(dst, '\''), err
	case v.Tag == change.Inline:
		return c.appendString(dst, []byte(change.Format(c.Type, v)))
	default:
		return c.appendString(dst, v.B)
	}
}

func (c *sinkColumn) appendInteger(dst []byte, n int64) []byte {
	if c.Type.Kind == change.UBigInt {
		return strconv.AppendUint(dst, uint64(n), 10)
	}
	return strconv.AppendInt(dst, n, 10)
}

func (c *sinkColumn) appendFloat(dst []byte, f float64) ([]byte, error) {
	switch {
	case math.IsNaN(f) || math.IsInf(f, 0):
		return dst, errNotFinite
	case c.holds.Kind == change.Float:
		return strconv.AppendFloat(dst, f, 'e', -1, 64), sqlsink.FitSingle(f)
	case c.holds.Kind == change.Double || !c.holds.Kind.Numeric():
		return strconv.AppendFloat(dst, f, 'e', -1, 64), nil
	default:
		return c.appendDecimal(dst, strconv.AppendFloat(nil, f, 'f', -1, 64))
	}
}

var errNotFinite = errors.New("the number is NaN or infinite, which MySQL cannot store")

func (c *sinkColumn) appendDecimal(dst, digits []byte) ([]byte, error) {
	for _, b := range digits { // it goes into the statement unquoted
		if b-'0' > 9 && b != '.' && b != '-' {
			return dst, errNotFinite
		}
	}
	switch t := c.holds; {
	case t.Kind.Integer():
		return append(dst, digits...), sqlsink.FitDecimal(digits, 20, 0)
	case t.Kind != change.Decimal:
		return dst, errors.New("the sink's floating-point column would round a decimal")
	case c.Type.Precision == 0:
		digits = change.Normal(change.Decimal, change.BytesValue(digits)).B
	}
	return append(dst, digits...), sqlsink.FitDecimal(digits, c.holds.Precision, c.holds.Scale)
}

// appendMoment spells a date or time just as the column prints it.
func (c *sinkColumn) appendMoment(dst []byte, v change.Value) ([]byte, error) {
	var at wire.Civil
	nanos := int64(v.Nanos)
	switch {
	case v.Tag == change.Stored:
		if !plainDate.Match(v.B) {
			return dst, errors.New("the date is infinite, which MySQL cannot store")
		}
		text := string(v.B) + "0000-00-00 00:00:00.000000"[len(v.B):]
		part := func(from, to int) int { return int(number(text[from:to])) }
		at = wire.Civil{Year: part(0, 4), Month: part(5, 7), Day: part(8, 10), Hour: part(11, 13), Minute: part(14, 16), Second: part(17, 19)}
		nanos = int64(part(20, 26)) * 1e3
	case c.Type.Kind == change.Time:
		if v.N < 0 {
			dst, v.N = append(dst, '-'), -v.N
		}
		if time.Duration(v.N) > 839*time.Hour-time.Second {
			return dst, errors.New("the time is outside MySQL's range of 838:59:59 either way")
		}
		seconds := int(v.N / 1e9)
		at = wire.Civil{Hour: seconds / 3600, Minute: seconds / 60 % 60, Second: seconds % 60, Micros: int(v.N % 1e9 / 1e3)}
		return at.AppendClock(dst, c.holds.Precision), sqlsink.FitFraction(v.N, c.holds.Precision)
	default:
		if c.Type.Kind == change.Date {
			v.N *= 24 * 60 * 60
		}
		t := time.Unix(v.N, 0).UTC()
		year, month, day := t.Date()
		if at.Year, at.Month, at.Day = year, int(month), day; year < 0 || year > 9999 {
			return dst, errors.New("the year is outside MySQL's range of 0 to 9999")
		}
		at.Hour, at.Minute, at.Second = t.Clock()
	}
	at.Micros = int(nanos / 1e3)
	if c.holds.Kind == change.Date && at.Hour+at.Minute+at.Second > 0 {
		return dst, errors.New("the sink's date column would lose the time of day")
	}
	return at.AppendText(dst, c.holds.Kind != change.Date, c.holds.Precision), sqlsink.FitFraction(nanos, c.holds.Precision)
}

func (c *sinkColumn) checkString(text []byte) error {
	switch t := c.holds; {
	case c.labels != nil && len(text) > 0 && !c.labels[string(text)]:
		return errors.New("the value is not a label of the sink's enum")
	case t.Kind == change.Bytes && t.Length > 0 && (len(text) > t.Length || t.Fixed && len(text) < t.Length):
		return fmt.Errorf("the value has %d bytes, and the sink's column holds %d", len(text), t.Length)
	case t.Kind == change.Bytes:
		return nil
	case !utf8.Valid(text):
		return errors.New("the text is not valid UTF-8")
	case c.trims && bytes.HasSuffix(text, []byte{' '}):
		return errors.New("the text ends in a space, which the sink's column ignores")
	default:
		return sqlsink.FitText(text, t.Length)
	}
}

func (c *sinkColumn) appendString(dst, text []byte) ([]byte, error) {
	switch err := c.checkString(text); {
	case err != nil:
		return dst, err
	case c.holds.Kind == change.Bytes:
		return appendQuoted(append(dst, "_binary"...), text), nil
	case c.holds.Kind == change.JSON && hasFragileNumber(text):
		return appendExactJSON(dst, text)
	default:
		return appendQuoted(dst, text), nil
	}
}

// appendQuoted is literal without its allocations. Few values need an escape, so it looks for them at memory speed.
func appendQuoted(dst, text []byte) []byte {
	dst = append(dst, '\'')
	if bytes.IndexByte(text, '\'') < 0 && bytes.IndexByte(text, '\\') < 0 {
		return append(append(dst, text...), '\'')
	}
	from := 0
	for i, b := range text {
		if b == '\'' || b == '\\' {
			dst, from = append(dst, text[from:i+1]...), i
		}
	}
	return append(append(dst, text[from:]...), '\'')
}
