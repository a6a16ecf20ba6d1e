package lake

import (
	"fmt"
	"math"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"cdc/pipeline/change"
)

// MaxDigits is the precision of the widest decimal that lake engines read.
const MaxDigits = 38

// Field is a column of a Parquet file, or a part of a nested one.
type Field struct {
	// ID is the field id. A file whose fields all have 0 is written without ids.
	ID       int
	Name     string
	Type     change.Type
	Required bool
	Form     Form
	// Fields are an Array's element, a Map's key and value, or a Struct's fields.
	Fields []Field
}

// Form is the way a field is stored.
type Form uint8

// The forms.
const (
	// Natural has times and timestamps in microseconds, a TimestampTZ as its instant,
	// UBigInt as decimal(20,0), and JSON and Variant as strings.
	Natural Form = iota
	Millis
	Nanos
	// Int96 is the timestamp of Hive: nanoseconds of the day and a Julian day.
	Int96
	// Text is any scalar as a string from which it can be read back exactly.
	Text
	// UUID is a String as 16 bytes.
	UUID
	// Fixed is Bytes of exactly Type.Length.
	Fixed
)

// layout is how a scalar lies in a file.
type layout struct {
	physical parquet.Type
	logical  schema.LogicalType
	length   int // of a fixed-length array
}

func (f *Field) layout() (layout, error) {
	types, none := parquet.Types, schema.NoLogicalType{}
	switch f.Form {
	case Text:
		return layout{types.ByteArray, schema.StringLogicalType{}, -1}, nil
	case UUID:
		return layout{types.FixedLenByteArray, schema.UUIDLogicalType{}, 16}, nil
	case Fixed:
		return layout{types.FixedLenByteArray, none, f.Type.Length}, nil
	case Int96:
		return layout{types.Int96, none, -1}, nil
	}
	unit := f.unit()
	switch kind := f.Type.Kind; kind {
	case change.Boolean:
		return layout{types.Boolean, none, -1}, nil
	case change.TinyInt, change.SmallInt:
		return layout{types.Int32, schema.NewIntLogicalType(8<<(kind-change.TinyInt), true), -1}, nil
	case change.Int:
		return layout{types.Int32, none, -1}, nil
	case change.BigInt:
		return layout{types.Int64, none, -1}, nil
	case change.UBigInt:
		return decimalLayout(20, 0)
	case change.Decimal:
		return decimalLayout(f.Type.Precision, f.Type.Scale)
	case change.Float:
		return layout{types.Float, none, -1}, nil
	case change.Double:
		return layout{types.Double, none, -1}, nil
	case change.String, change.JSON, change.Variant:
		return layout{types.ByteArray, schema.StringLogicalType{}, -1}, nil
	case change.Bytes:
		return layout{types.ByteArray, none, -1}, nil
	case change.Date:
		return layout{types.Int32, schema.DateLogicalType{}, -1}, nil
	case change.Time:
		if f.Form == Millis {
			return layout{types.Int32, schema.NewTimeLogicalType(true, unit), -1}, nil
		}
		return layout{types.Int64, schema.NewTimeLogicalType(false, unit), -1}, nil
	case change.Timestamp, change.TimestampLTZ, change.TimestampTZ:
		return layout{types.Int64, schema.NewTimestampLogicalType(kind != change.Timestamp, unit), -1}, nil
	default:
		return layout{}, fmt.Errorf("there is no Parquet type for %s", kind)
	}
}

func (f *Field) unit() schema.TimeUnitType {
	switch f.Form {
	case Millis:
		return schema.TimeUnitMillis
	case Nanos:
		return schema.TimeUnitNanos
	default:
		return schema.TimeUnitMicros
	}
}

func decimalLayout(precision, scale int) (layout, error) {
	if precision < 1 || precision > MaxDigits || scale < 0 || scale > precision {
		return layout{}, fmt.Errorf("a decimal must have 1 to %d digits and a scale within them, not (%d, %d)", MaxDigits, precision, scale)
	}
	logical := schema.NewDecimalLogicalType(int32(precision), int32(scale))
	switch {
	case precision <= 9:
		return layout{parquet.Types.Int32, logical, -1}, nil
	case precision <= 18:
		return layout{parquet.Types.Int64, logical, -1}, nil
	default:
		return layout{parquet.Types.FixedLenByteArray, logical, int(math.Ceil((float64(precision)*math.Log2(10) + 1) / 8))}, nil
	}
}

// nanosPer returns the length of the unit of a time or timestamp.
func nanosPer(logical schema.LogicalType) int64 {
	timed, ok := logical.(interface{ TimeUnit() schema.TimeUnitType })
	switch {
	case !ok || timed.TimeUnit() == schema.TimeUnitNanos:
		return 1
	case timed.TimeUnit() == schema.TimeUnitMicros:
		return 1e3
	default:
		return 1e6
	}
}
