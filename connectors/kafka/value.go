package kafka

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"math"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"cdc/pipeline/change"
	"cdc/pipeline/connect"
)

const secondsPerDay = 24 * 60 * 60

// style is how values are spelled: as Flink's JSON format does, or as Debezium does.
type style struct {
	debezium, binaryDecimals bool
	iso, skipNulls           bool
	nullKeyMode, nullKey     string
}

// unit is what Debezium counts a time or timestamp in.
type unit struct {
	prefix string
	nanos  int64
}

func unitOf(t *change.Type) unit {
	switch {
	case t.Precision > 6:
		return unit{"Nano", 1}
	case t.Precision > 3 || t.Kind == change.Time:
		return unit{"Micro", 1e3}
	}
	return unit{"", 1e6}
}

var (
	errNotUTF8    = errors.New("its text is not UTF-8, which JSON cannot hold")
	errNoEncoding = errors.New("the debezium envelope has no encoding for its value; cast it to a string")
	errNullKey    = errors.New("its map has a NULL key; see the format's map-null-key.mode")
)

func (s *style) appendValue(dst []byte, t *change.Type, v *change.Value) ([]byte, error) {
	if v.Tag != change.Inline && v.Tag != change.Stored {
		return append(dst, "null"...), nil
	}
	switch t.Kind {
	case change.String, change.JSON, change.Variant:
		if !utf8.Valid(v.B) {
			return dst, errNotUTF8
		}
		return appendString(dst, v.B), nil
	case change.Bytes:
		return append(base64.StdEncoding.AppendEncode(append(dst, '"'), v.B), '"'), nil
	}
	// The delete of a row without a key repeats what was read from the topic, fit or not.
	if len(v.B) > 0 && v.B[0] == connect.Unlike[0] && json.Valid(v.B[1:]) {
		return append(dst, v.B[1:]...), nil
	}
	switch t.Kind {
	case change.TinyInt, change.SmallInt, change.Int, change.BigInt:
		return strconv.AppendInt(dst, v.N, 10), nil
	case change.UBigInt:
		var digits [20]byte
		if s.debezium {
			return appendUnscaled(dst, strconv.AppendUint(digits[:0], uint64(v.N), 10), 0), nil
		}
		return strconv.AppendUint(dst, uint64(v.N), 10), nil
	case change.Boolean:
		return strconv.AppendBool(dst, v.N != 0), nil
	case change.Float:
		return appendFloat(dst, v.Float(), 32), nil
	case change.Double:
		return appendFloat(dst, v.Float(), 64), nil
	case change.Decimal:
		return s.appendDecimal(dst, t, v.B)
	case change.Array, change.Map, change.Struct:
		return s.appendNested(dst, t, v.B)
	default:
		return s.appendTemporal(dst, t, v)
	}
}

func appendFloat(dst []byte, f float64, bits int) []byte {
	switch size := math.Abs(f); {
	case math.IsNaN(f):
		return append(dst, `"NaN"`...)
	case math.IsInf(f, 1):
		return append(dst, `"Infinity"`...)
	case math.IsInf(f, -1):
		return append(dst, `"-Infinity"`...)
	case size != 0 && (size < 1e-6 || size >= 1e15):
		return strconv.AppendFloat(dst, f, 'E', -1, bits)
	case f == math.Trunc(f):
		return append(strconv.AppendFloat(dst, f, 'f', -1, bits), ".0"...)
	}
	return strconv.AppendFloat(dst, f, 'f', -1, bits)
}

func (s *style) appendDecimal(dst []byte, t *change.Type, digits []byte) ([]byte, error) {
	finite := digits[len(digits)-1] <= '9'
	switch {
	case s.binaryDecimals && !finite:
		return dst, errNoEncoding
	case s.binaryDecimals && t.Precision == 0:
		_, fraction, _ := bytes.Cut(digits, []byte{'.'})
		dst = strconv.AppendInt(append(dst, `{"scale":`...), int64(len(fraction)), 10)
		return append(appendUnscaled(append(dst, `,"value":`...), digits, len(fraction)), '}'), nil
	case s.binaryDecimals:
		return appendUnscaled(dst, digits, t.Scale), nil
	case s.debezium || !finite:
		return appendString(dst, digits), nil
	case t.Precision == 0: // no scale would bring its zeros back
		return append(dst, digits...), nil
	}
	return append(dst, change.Normal(change.Decimal, change.BytesValue(digits)).B...), nil
}

// appendUnscaled appends digits times ten to the scale, as base64 of the shortest big-endian two's complement.
func appendUnscaled(dst, digits []byte, scale int) []byte {
	whole, fraction, _ := bytes.Cut(bytes.TrimPrefix(digits, []byte{'-'}), []byte{'.'})
	var room [32]byte
	n := room[:1] // little-endian, with a spare byte for the sign
	for i := range len(whole) + scale {
		carry := 0
		if i < len(whole) {
			carry = int(whole[i] - '0')
		} else if i-len(whole) < len(fraction) {
			carry = int(fraction[i-len(whole)] - '0')
		}
		for j := range n {
			carry += 10 * int(n[j])
			n[j], carry = byte(carry), carry>>8
		}
		if n[len(n)-1] != 0 {
			n = append(n, 0)
		}
	}
	if digits[0] == '-' {
		carry := 1
		for j := range n {
			carry += int(^n[j])
			n[j], carry = byte(carry), carry>>8
		}
	}
	for len(n) > 1 && int8(n[len(n)-1]) == int8(n[len(n)-2])>>7 {
		n = n[:len(n)-1]
	}
	slices.Reverse(n)
	return append(base64.StdEncoding.AppendEncode(append(dst, '"'), n), '"')
}

func (s *style) appendTemporal(dst []byte, t *change.Type, v *change.Value) ([]byte, error) {
	if s.debezium && t.Kind <= change.Timestamp {
		return appendCount(dst, t, v)
	}
	if v.Tag == change.Stored {
		return appendString(dst, v.B), nil
	}
	dst = append(dst, '"')
	switch t.Kind {
	case change.Date:
		return append(time.Unix(v.N*secondsPerDay, 0).UTC().AppendFormat(dst, time.DateOnly), '"'), nil
	case change.Time:
		return append(change.AppendClock(dst, v.N), '"'), nil
	}
	// This layout has a fast path. The offset is added to the reading, and replaces the Z.
	dst = time.Unix(v.N+60*int64(v.Offset), int64(v.Nanos)).UTC().AppendFormat(dst, time.RFC3339Nano)
	if !s.iso {
		dst[bytes.LastIndexByte(dst, 'T')] = ' '
	}
	if t.Kind == change.Timestamp {
		dst = dst[:len(dst)-1]
	} else if minutes, sign := v.Offset, byte('+'); minutes != 0 {
		if minutes < 0 {
			minutes, sign = -minutes, '-'
		}
		dst = append(dst[:len(dst)-1], sign, byte('0'+minutes/600), byte('0'+minutes/60%10), ':', byte('0'+minutes%60/10), byte('0'+minutes%10))
	}
	return append(dst, '"'), nil
}

// appendCount appends a date, time or timestamp as Debezium's number of days or units.
func appendCount(dst []byte, t *change.Type, v *change.Value) ([]byte, error) {
	n, size := v.N, unitOf(t).nanos
	exact := v.Tag == change.Inline
	switch t.Kind {
	case change.Time:
		n, exact = n/size, exact && n%size == 0
	case change.Timestamp:
		perSecond := 1e9 / size
		exact = exact && int64(v.Nanos)%size == 0 && max(n, -n) < math.MaxInt64/perSecond
		n = n*perSecond + int64(v.Nanos)/size
	}
	if !exact {
		return dst, errNoEncoding
	}
	return strconv.AppendInt(dst, n, 10), nil
}

func bracketsOf(k change.Kind) string {
	if k == change.Array {
		return "[]"
	}
	return "{}"
}

func (s *style) appendNested(dst []byte, t *change.Type, elements []byte) (_ []byte, err error) {
	brackets := bracketsOf(t.Kind)
	dst = append(dst, brackets[0])
	for i := 0; len(elements) > 0 && err == nil; i++ {
		var key, v change.Value
		if t.Kind == change.Map {
			key, elements = change.ReadExact(elements)
			i++
		}
		v, elements = change.ReadExact(elements)
		field := &t.Fields[i%len(t.Fields)]
		switch {
		case t.Kind == change.Array:
			dst = separate(dst)
		case t.Kind == change.Struct:
			dst = append(appendString(separate(dst), []byte(field.Name)), ':')
		case key.Tag != change.Null:
			if dst, err = s.appendMapKey(separate(dst), &t.Fields[0].Type, &key); err != nil {
				return dst, err
			}
		case s.nullKeyMode == "LITERAL":
			dst = append(appendString(separate(dst), []byte(s.nullKey)), ':')
		case s.nullKeyMode == "DROP":
			continue
		default:
			return dst, errNullKey
		}
		dst, err = s.appendValue(dst, &field.Type, &v)
	}
	return append(dst, brackets[1]), err
}

func (s *style) appendMapKey(dst []byte, t *change.Type, key *change.Value) ([]byte, error) {
	start := len(dst)
	dst, err := s.appendValue(dst, t, key)
	if err == nil && dst[start] != '"' {
		end := len(dst)
		dst = slices.Delete(appendString(dst, dst[start:end]), start, end)
	}
	return append(dst, ':'), err
}
