package change

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"
)

// AppendKey appends bytes that are equal exactly when two rows of t have the
// same key. Without a key the whole row counts. The bytes say nothing of order.
func (t *Table) AppendKey(dst []byte, r Row) []byte {
	if len(t.Key) == 0 {
		for i := range t.Columns {
			dst = AppendExact(dst, r.At(i))
		}
		return dst
	}
	for _, i := range t.Key {
		dst = AppendExact(dst, Normal(t.Columns[i].Type.Kind, r.At(i)))
	}
	return dst
}

// Identifying copies a row of t into dst, with Unknown for each column that is not needed to find it.
func (t *Table) Identifying(dst *Buffer, r Row) Row {
	start := dst.Cells()
	for i := range t.Columns {
		if len(t.Key) == 0 || slices.Contains(t.Key, i) {
			dst.AppendCell(&r, i)
		} else {
			dst.AppendTag(Unknown)
		}
	}
	return dst.Row(start, len(t.Columns))
}

// Normal picks one spelling for numbers that servers hold equal: 1.50 and 1.5, -0 and 0, any two NaNs.
func Normal(k Kind, v Value) Value {
	switch {
	case k == Decimal && v.Tag == Stored && bytes.IndexByte(v.B, '.') >= 0:
		v.B = bytes.TrimSuffix(bytes.TrimRight(v.B, "0"), []byte{'.'})
	case (k == Float || k == Double) && v.Tag == Inline:
		if f := v.Float(); f == 0 {
			v.N = 0
		} else if math.IsNaN(f) {
			v = FloatValue(math.NaN())
		}
	}
	return v
}

// AppendExact appends a self-delimiting encoding of v, which ReadExact reverses.
func AppendExact(dst []byte, v Value) []byte {
	dst = append(dst, byte(v.Tag))
	switch v.Tag {
	case Inline:
		dst = binary.BigEndian.AppendUint64(dst, uint64(v.N))
		return binary.AppendUvarint(dst, uint64(uint32(v.Nanos))|uint64(uint16(v.Offset))<<32)
	case Stored:
		return append(binary.AppendUvarint(dst, uint64(len(v.B))), v.B...)
	default:
		return dst
	}
}

// ReadExact decodes the first value of what AppendExact wrote, and returns the rest.
func ReadExact(src []byte) (Value, []byte) {
	v := Value{Tag: Tag(src[0])}
	src = src[1:]
	switch v.Tag {
	case Inline:
		rest, n := binary.Uvarint(src[8:])
		v.N, v.Nanos, v.Offset = int64(binary.BigEndian.Uint64(src)), int32(rest), int16(rest>>32)
		return v, src[8+n:]
	case Stored:
		size, n := binary.Uvarint(src)
		v.B = src[n : n+int(size)]
		return v, src[n+int(size):]
	default:
		return v, src
	}
}
