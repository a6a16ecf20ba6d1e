package postgres

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"strconv"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgtype"

	"cdc/connectors/sqlsink"
	"cdc/pipeline/change"
)

// sinkColumn carries values of the pipeline's type into the type that the server has,
// which in a table that someone else made need not be the one that the sink would declare.
type sinkColumn struct {
	change.Column
	index int
	base  *catalogType
	holds change.Type
	// wire is the type that values are sent as: base, or else text for the server to cast.
	wire     uint32
	wireName string
	// copies says that a binary COPY takes the wire form.
	copies bool
	// finite says that the server's numeric has no infinities.
	finite bool
}

func newSinkColumn(index int, column change.Column, base *catalogType) *sinkColumn {
	c := &sinkColumn{Column: column, index: index, base: base, holds: builtin(base.typeRef), wire: pgtype.TextOID, wireName: "text"}
	switch kind := column.Type.Kind; base.OID {
	case pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID:
		c.copies = kind.Integer() && kind != change.UBigInt
	case pgtype.Float4OID, pgtype.Float8OID:
		c.copies = kind == change.Float || kind == change.Double
	case pgtype.TimestampOID, pgtype.TimestamptzOID:
		c.copies = kind == change.Timestamp || kind == change.TimestampLTZ
	case pgtype.BoolOID, pgtype.ByteaOID, pgtype.DateOID, pgtype.TimeOID, pgtype.NumericOID, pgtype.JSONBOID:
		c.copies = kind == c.holds.Kind
	case pgtype.IntervalOID:
		c.copies = kind == change.Time
	case pgtype.UUIDOID:
		c.copies = column.Type.Native.Dialect == dialect && column.Type.Native.Name == "uuid"
	case pgtype.TextOID, pgtype.VarcharOID, pgtype.BPCharOID, pgtype.JSONOID:
		c.copies = true
		return c
	default:
		c.copies = base.Class == "e"
		return c
	}
	if c.copies {
		c.wire, c.wireName = base.OID, base.Bare
	}
	return c
}

// inline reports whether values are small numbers on both sides.
func (c *sinkColumn) inline() bool {
	return c.wire != pgtype.TextOID && (c.holds.Kind.Integer() || c.holds.Kind.Temporal())
}

// checkRow rejects a row with a value that the server would alter or refuse, and else returns about its size.
func checkRow(columns []*sinkColumn, r change.Row) (size int, err error) {
	for _, c := range columns {
		tag, b, n, nanos, _ := r.Parts(c.index)
		switch tag {
		case change.Null:
		case change.Inline:
			err = c.checkInline(n, nanos)
		case change.Stored:
			err = c.checkStored(b)
		default:
			err = errors.New("the source's log left the value out")
		}
		if err != nil {
			return 0, sqlsink.Reject(c.Name, err)
		}
		size += 12 + len(b)
	}
	return size, nil
}

// The range of a timestamp, in seconds since 1970, and of a date, in days.
const (
	firstSecond, lastSecond = -210866803200, 9224318015999
	firstDay, lastDay       = firstSecond / secondsPerDay, 2145042905
)

func (c *sinkColumn) checkInline(n int64, nanos int32) error {
	inRange := true
	var err error
	switch kind := c.Type.Kind; kind {
	case change.Float, change.Double:
		if c.holds.Kind == change.Float {
			return sqlsink.FitSingle(math.Float64frombits(uint64(n)))
		}
		if c.holds.Kind == change.Decimal && c.holds.Precision > 0 {
			var digits [32]byte
			return c.checkStored(strconv.AppendFloat(digits[:0], math.Float64frombits(uint64(n)), 'f', -1, 64))
		}
	case change.Date:
		inRange = n >= firstDay && n <= lastDay
	case change.Time:
		inRange = c.holds.Kind != change.Time || n >= 0 && n <= secondsPerDay*1e9
		err = c.checkFraction(n)
	case change.Timestamp, change.TimestampLTZ, change.TimestampTZ:
		inRange = n >= firstSecond && n <= lastSecond
		if c.holds.Kind == change.Date && (n%secondsPerDay != 0 || nanos != 0) {
			return errors.New("the sink's date column would lose the time of day")
		}
		err = c.checkFraction(int64(nanos))
	default:
		switch c.holds.Kind {
		case change.SmallInt:
			inRange = n == int64(int16(n))
		case change.Int:
			inRange = n == int64(int32(n))
		case change.Float:
			inRange = n == int64(float32(n))
		case change.Double:
			inRange = n == int64(float64(n))
		}
	}
	if !inRange {
		return fmt.Errorf("the value is out of range for %s", c.base.Name)
	}
	return err
}

func (c *sinkColumn) checkFraction(nanos int64) error {
	switch {
	case c.holds.Kind.Temporal():
		return sqlsink.FitFraction(nanos, c.holds.Precision)
	case c.base.OID == pgtype.IntervalOID:
		return sqlsink.FitFraction(nanos, min(int(uint16(c.base.Mod)), 6))
	default:
		return nil
	}
}

func (c *sinkColumn) checkStored(b []byte) error {
	switch kind := c.Type.Kind; {
	case kind == change.Bytes:
		return nil
	case kind.Temporal():
		if c.holds.Kind != change.String && !bytes.HasSuffix(b, []byte("infinity")) {
			return errors.New("the date is on no calendar, and Postgres holds only those that are")
		}
	case c.holds.Kind == change.Decimal && kind != change.String:
		return c.checkDecimal(b)
	case kind == change.Decimal && (c.holds.Kind == change.Float || c.holds.Kind == change.Double):
		return errors.New("the sink's floating-point column would round a decimal")
	case bytes.IndexByte(b, 0) >= 0 || c.base.OID == pgtype.JSONBOID && escapesNUL(b):
		return errors.New("the text has a NUL character, which Postgres cannot store")
	case !utf8.Valid(b):
		return errors.New("the text is not valid UTF-8")
	case c.wire == pgtype.UUIDOID && len(b) != 36:
		return errors.New("the text is not a UUID")
	}
	return sqlsink.FitText(b, c.holds.Length)
}

func (c *sinkColumn) checkDecimal(b []byte) error {
	switch {
	case c.holds.Precision > 0 && sqlsink.Finite(b):
		return sqlsink.FitDecimal(b, c.holds.Precision, c.holds.Scale)
	case (c.holds.Precision > 0 || c.finite) && !sqlsink.Finite(b) && string(b) != "NaN":
		return fmt.Errorf("an infinity does not fit this server's %s", c.base.Name)
	case len(b) > 16383:
		return sqlsink.FitDecimal(b, 131072+16383, 16383)
	default:
		return nil
	}
}

// escapesNUL reports whether JSON text has the escape \u0000.
func escapesNUL(b []byte) bool {
	for {
		i := bytes.IndexByte(b, '\\')
		if i < 0 || i+2 > len(b) {
			return false
		}
		if bytes.HasPrefix(b[i+1:], []byte("u0000")) {
			return true
		}
		b = b[i+2:]
	}
}

// appendField appends a row's checked value behind its length, as both arrays and COPY have it.
func (c *sinkColumn) appendField(dst []byte, r *change.Row) []byte {
	be := binary.BigEndian
	tag, b, n, nanos, _ := r.Parts(c.index)
	if tag == change.Null {
		return be.AppendUint32(dst, math.MaxUint32)
	}
	start := len(dst)
	dst = be.AppendUint32(dst, 0)
	switch c.wire {
	case pgtype.BoolOID:
		dst = append(dst, byte(n))
	case pgtype.Int2OID:
		dst = be.AppendUint16(dst, uint16(n))
	case pgtype.Int4OID:
		dst = be.AppendUint32(dst, uint32(n))
	case pgtype.Int8OID, pgtype.Float8OID:
		dst = be.AppendUint64(dst, uint64(n))
	case pgtype.Float4OID:
		dst = be.AppendUint32(dst, math.Float32bits(float32(math.Float64frombits(uint64(n)))))
	case pgtype.NumericOID:
		dst = appendNumeric(dst, b)
	case pgtype.ByteaOID:
		dst = append(dst, b...)
	case pgtype.JSONBOID:
		dst = append(append(dst, 1), b...)
	case pgtype.UUIDOID:
		for _, part := range [...][]byte{b[:8], b[9:13], b[14:18], b[19:23], b[24:]} {
			dst, _ = hex.AppendDecode(dst, part) // a server printed it
		}
	case pgtype.DateOID:
		dst = be.AppendUint32(dst, uint32(orInfinity(b, n-epochDays, math.MaxInt32)))
	case pgtype.TimeOID:
		dst = be.AppendUint64(dst, uint64(n/1e3))
	case pgtype.IntervalOID:
		dst = be.AppendUint64(be.AppendUint64(dst, uint64(n/1e3)), 0)
	case pgtype.TimestampOID, pgtype.TimestamptzOID:
		dst = be.AppendUint64(dst, uint64(orInfinity(b, (n-epochSeconds)*1e6+int64(nanos/1e3), math.MaxInt64)))
	default:
		if c.Type.Kind == change.String {
			dst = append(dst, b...)
		} else {
			dst = appendText(dst, c.Type, r.At(c.index))
		}
	}
	be.PutUint32(dst[start:], uint32(len(dst)-start-4))
	return dst
}

// orInfinity takes the text of a moment, which only an infinity has.
func orInfinity(text []byte, finite, most int64) int64 {
	switch {
	case len(text) == 0:
		return finite
	case text[0] == '-':
		return -most - 1
	default:
		return most
	}
}

// appendNumeric appends a Decimal in base 10000: its count of digits, weight, sign, scale and digits.
func appendNumeric(dst, decimal []byte) []byte {
	var sign uint16
	var whole, fraction []byte
	switch string(decimal) {
	case "NaN":
		sign = 0xc000
	case "Infinity":
		sign = 0xd000
	case "-Infinity":
		sign = 0xf000
	default:
		if whole, fraction = sqlsink.Digits(decimal); decimal[0] == '-' {
			sign = 0x4000
		}
	}
	before, after := (len(whole)+3)/4, (len(fraction)+3)/4
	weight := before - 1
	if before+after == 0 {
		weight = 0 // with less, servers before 14 make a zero of NaN
	}
	for _, word := range [...]uint16{uint16(before + after), uint16(weight), sign, uint16(len(fraction))} {
		dst = binary.BigEndian.AppendUint16(dst, word)
	}
	dst = appendGroups(dst, whole, len(whole)-4*before, before)
	return appendGroups(dst, fraction, 0, after)
}

// appendGroups appends n groups of four digits from a place, with zeros beyond either end.
func appendGroups(dst, digits []byte, from, n int) []byte {
	for ; n > 0; n, from = n-1, from+4 {
		var group uint16
		for i := from; i < from+4; i++ {
			if group *= 10; i >= 0 && i < len(digits) {
				group += uint16(digits[i] - '0')
			}
		}
		dst = binary.BigEndian.AppendUint16(dst, group)
	}
	return dst
}
