package kafka

import (
	"bytes"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"cdc/pipeline/change"
)

// fieldType is a type that a record declares.
type fieldType struct {
	change.Type
	// binary marks a decimal in base64, millis a time of day that counts milliseconds, and zulu a wall clock that ends in Z all the same.
	binary, millis, zulu bool
	// respell, if set, gives the value for which Canal wrote a text.
	respell func(text []byte) (change.Value, error)
}

func kind(k change.Kind, precision int) fieldType {
	return fieldType{Type: change.Type{Kind: k, Precision: precision}}
}

// connectTypes are Kafka Connect's types by logical name, and by plain type for any other name.
var connectTypes = map[string]fieldType{
	"boolean": kind(change.Boolean, 0), "int8": kind(change.TinyInt, 0), "int16": kind(change.SmallInt, 0),
	"int32": kind(change.Int, 0), "int64": kind(change.BigInt, 0), "float": kind(change.Float, 0), "double": kind(change.Double, 0),
	"string": kind(change.String, 0), "bytes": kind(change.Bytes, 0),
	"array": kind(change.JSON, 0), "map": kind(change.JSON, 0), "struct": kind(change.JSON, 0),

	variableDecimalName:                       kind(change.Decimal, 0),
	"io.debezium.data.Json":                   kind(change.JSON, 0),
	"io.debezium.time.Date":                   kind(change.Date, 0),
	"io.debezium.time.Time":                   {Type: change.Type{Kind: change.Time, Precision: 3}, millis: true},
	"io.debezium.time.MicroTime":              kind(change.Time, 6),
	"io.debezium.time.NanoTime":               kind(change.Time, 9),
	"io.debezium.time.Timestamp":              kind(change.Timestamp, 3),
	"io.debezium.time.MicroTimestamp":         kind(change.Timestamp, 6),
	"io.debezium.time.NanoTimestamp":          kind(change.Timestamp, 9),
	"io.debezium.time.IsoDate":                {Type: change.Type{Kind: change.Date}, zulu: true},
	"io.debezium.time.IsoTime":                {Type: change.Type{Kind: change.Time, Precision: 6}, zulu: true},
	"io.debezium.time.IsoTimestamp":           {Type: change.Type{Kind: change.Timestamp, Precision: 6}, zulu: true},
	"io.debezium.time.ZonedTimestamp":         kind(change.TimestampLTZ, 6),
	"org.apache.kafka.connect.data.Date":      kind(change.Date, 0),
	"org.apache.kafka.connect.data.Time":      {Type: change.Type{Kind: change.Time, Precision: 3}, millis: true},
	"org.apache.kafka.connect.data.Timestamp": kind(change.Timestamp, 3),
}

// declaredTypes reads a Kafka Connect schema of an envelope, or Canal's mysqlType.
func declaredTypes(declaration raw) map[string]fieldType {
	types := map[string]fieldType{}
	if fields := declaration.get("fields"); fields == nil || fields[0] != '[' {
		for name, value := range declaration.members {
			types[string(name)] = canalType(string(unquote(value)))
		}
		return types
	}
	var envelope schema
	_ = json.Unmarshal(declaration, &envelope) // what it does not give is inferred
	// MySQL's TIME is a duration.
	spans := slices.ContainsFunc(envelope.Fields, func(f schema) bool {
		return strings.Contains(f.Name, ".mysql.") || strings.Contains(f.Name, ".mariadb.")
	})
	for _, part := range envelope.Fields {
		if part.Field != "after" {
			continue
		}
		for _, f := range part.Fields {
			typ, ok := connectTypes[f.Name]
			switch {
			case f.Name == decimalName && f.Parameters["scale"] == "":
				typ, ok = kind(change.Decimal, 0), true
			case f.Name == decimalName:
				typ, ok = fieldType{Type: change.Type{Kind: change.Decimal}, binary: true}, true
				typ.Scale, _ = strconv.Atoi(f.Parameters["scale"])
				if typ.Precision, _ = strconv.Atoi(f.Parameters[precisionParameter]); typ.Precision == 0 {
					typ.Precision = max(38, typ.Scale)
				}
			case !ok:
				typ, ok = connectTypes[f.Type]
			}
			if ok {
				typ.Span = typ.Kind == change.Time && spans
				types[f.Field] = typ
			}
		}
	}
	return types
}

// joined returns a type that holds the values of two.
func joined(a, b change.Type) change.Type {
	if wide, ok := change.Join(a, b); ok {
		return wide
	}
	return change.Type{Kind: change.String}
}

// loosened drops the limits of a type that its table may have had otherwise when a record was written.
func loosened(t change.Type) change.Type {
	loose := change.Type{Kind: t.Kind, Span: t.Span, Fields: t.Fields}
	switch {
	case t.Kind.Integer() && t.Kind != change.UBigInt:
		loose.Kind = change.BigInt
	case t.Kind == change.Float:
		loose.Kind = change.Double
	case t.Kind == change.Decimal:
		loose.Precision, loose.Scale = t.Precision, t.Scale
	case t.Kind.Temporal() && t.Kind != change.Date:
		loose.Precision = max(t.Precision, 6)
	}
	return loose
}

func isNumber(value raw) bool { return value[0] == '-' || value[0] >= '0' && value[0] <= '9' }

func notFinite(value raw) bool {
	return string(value) == `"NaN"` || string(value) == `"Infinity"` || string(value) == `"-Infinity"`
}

// inferred is the type of a value that comes with none. No number is taken for a float, which would round it.
func inferred(value raw) change.Type {
	for _, k := range []change.Kind{change.Boolean, change.BigInt, change.Decimal} {
		if t := (change.Type{Kind: k}); value[0] != '"' && fits(&t, value) {
			return t
		}
	}
	if value[0] == '"' {
		return change.Type{Kind: change.String}
	}
	return change.Type{Kind: change.JSON}
}

// fits reports whether a type holds a value exactly.
func fits(t *change.Type, value raw) bool {
	switch k := t.Kind; {
	case k == change.String || k == change.JSON || k == change.Variant:
		return true
	case k == change.Boolean:
		return value[0] == 't' || value[0] == 'f'
	case k.Numeric() && !isNumber(value):
		return !k.Integer() && notFinite(value)
	case k == change.Decimal && t.Precision > 0:
		v, err := new(style).parseDecimal(t, value)
		whole, fraction, _ := bytes.Cut(bytes.TrimLeft(v.B, "-0"), []byte{'.'})
		return err == nil && len(fraction) <= t.Scale && len(whole) <= t.Precision-t.Scale
	case !k.Numeric() && !k.Nested():
		return value[0] == '"'
	}
	_, err := new(style).parseValue(t, value)
	return err == nil
}

// widen returns a type that holds a value and all that t does.
func widen(t *change.Type, value raw) change.Type {
	if wide := (change.Type{Kind: change.Decimal}); t.Kind.Numeric() && fits(&wide, value) {
		return wide
	}
	return change.Type{Kind: change.String}
}
