package iceberg

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"cdc/connectors/lake"
	"cdc/pipeline/change"
	"cdc/pipeline/connect"
)

const microseconds = 6

// typeOf gives the Iceberg type that holds t exactly, which is string where there is no other.
// lastID counts the ids of nested fields, and may be nil.
func typeOf(t change.Type, lastID *int) iceberg.Type {
	if lastID == nil {
		lastID = new(int)
	}
	next := func() int { *lastID++; return *lastID }
	types, fine := iceberg.PrimitiveTypes, t.Precision > microseconds
	switch k := t.Kind; {
	case k == change.Boolean:
		return types.Bool
	case k >= change.TinyInt && k <= change.Int:
		return types.Int32
	case k == change.BigInt:
		return types.Int64
	case k == change.UBigInt:
		return iceberg.DecimalTypeOf(20, 0)
	case k == change.Float:
		return types.Float32
	case k == change.Double:
		return types.Float64
	case k == change.Decimal && t.Precision > 0 && t.Precision <= lake.MaxDigits && t.Scale >= 0 && t.Scale <= t.Precision:
		return iceberg.DecimalTypeOf(t.Precision, t.Scale)
	case k == change.Bytes:
		return types.Binary
	case k == change.Date:
		return types.Date
	case k == change.Time && !fine && !t.Span:
		return types.Time
	case k == change.Timestamp && !fine:
		return types.Timestamp
	case k == change.TimestampLTZ && !fine:
		return types.TimestampTz
	case k == change.Array:
		return &iceberg.ListType{ElementID: next(), Element: typeOf(t.Fields[0].Type, lastID)}
	case k == change.Map:
		return &iceberg.MapType{KeyID: next(), ValueID: next(), KeyType: typeOf(t.Fields[0].Type, lastID), ValueType: typeOf(t.Fields[1].Type, lastID)}
	case k == change.Struct:
		s := new(iceberg.StructType)
		for _, f := range t.Fields {
			s.FieldList = append(s.FieldList, iceberg.NestedField{ID: next(), Name: f.Name, Type: typeOf(f.Type, lastID)})
		}
		return s
	}
	return types.String
}

func inner(t iceberg.Type) []iceberg.NestedField {
	if nested, ok := t.(iceberg.NestedType); ok {
		return nested.Fields()
	}
	return nil
}

// spell prints a type without its field ids.
func spell(t iceberg.Type) string {
	var parts []string
	for _, f := range inner(t) {
		if _, named := t.(*iceberg.StructType); named {
			parts = append(parts, quote(f.Name)+": "+spell(f.Type))
		} else {
			parts = append(parts, spell(f.Type))
		}
	}
	if parts == nil {
		return t.String()
	}
	return t.Type() + "<" + strings.Join(parts, ", ") + ">"
}

func declare(t *change.Table, column int) (string, error) {
	typ := t.Columns[column].Type
	if slices.Contains(t.Key, column) && (typ.Kind == change.Float || typ.Kind == change.Double || typ.Kind.Nested()) {
		return "", errors.New("an Iceberg key cannot hold a floating-point or nested value")
	}
	return spell(typeOf(typ, nil)), nil
}

var kinds = map[string]change.Kind{
	"boolean": change.Boolean, "int": change.Int, "long": change.BigInt, "float": change.Float, "double": change.Double,
	"date": change.Date, "time": change.Time, "timestamp": change.Timestamp, "timestamptz": change.TimestampLTZ,
	"binary": change.Bytes, "list": change.Array, "map": change.Map, "struct": change.Struct, "string": change.String, "uuid": change.String,
}

// natural gives the type in which every value of an Iceberg type is read and written back unchanged.
func natural(t iceberg.Type) change.Type {
	switch t := t.(type) {
	case iceberg.DecimalType:
		return change.Type{Kind: change.Decimal, Precision: t.Precision(), Scale: t.Scale()}
	case iceberg.FixedType:
		return change.Type{Kind: change.Bytes, Length: t.Len(), Fixed: true}
	}
	typ := change.Type{Kind: kinds[t.Type()]}
	if typ.Kind.Temporal() && typ.Kind != change.Date {
		typ.Precision = microseconds
	}
	for _, f := range inner(t) {
		field := change.Field{Type: natural(f.Type)}
		if typ.Kind == change.Struct {
			field.Name = f.Name
		}
		typ.Fields = append(typ.Fields, field)
	}
	return typ
}

// describe gives a schema's columns in their natural types.
func describe(id change.TableID, schema *iceberg.Schema) *change.Table {
	t := &change.Table{ID: id}
	fields := schema.Fields()
	for _, f := range fields {
		t.Columns = append(t.Columns, change.Column{Name: f.Name, Type: natural(f.Type), NotNull: f.Required, Comment: f.Doc})
	}
	for _, key := range schema.IdentifierFieldIDs {
		if i := slices.IndexFunc(fields, func(f iceberg.NestedField) bool { return f.ID == key }); i >= 0 {
			t.Key = append(t.Key, i)
		}
	}
	return t
}

// promotes reports whether Iceberg reads files of one type as the other.
func promotes(from, to iceberg.Type) bool {
	a, isDecimal := from.(iceberg.DecimalType)
	if b, ok := to.(iceberg.DecimalType); ok && isDecimal {
		return a.Scale() == b.Scale() && a.Precision() <= b.Precision()
	}
	pair := spell(from) + " " + spell(to)
	return spell(from) == spell(to) || pair == "int long" || pair == "float double"
}

// holds reports whether values of t can be written to a field as they are.
func holds(field iceberg.Type, t change.Type) bool {
	return promotes(typeOf(t, nil), typeOf(natural(field), nil))
}

// parquetField says how values of t are kept in a field.
func parquetField(f iceberg.NestedField, t change.Type) lake.Field {
	field := lake.Field{ID: f.ID, Name: f.Name, Type: t, Required: f.Required}
	switch held := f.Type.(type) {
	case iceberg.UUIDType:
		field.Form = lake.UUID
	case iceberg.FixedType:
		field.Form, field.Type.Length = lake.Fixed, held.Len()
	case iceberg.StringType:
		if t.Kind.Numeric() || t.Kind.Temporal() {
			field.Form = lake.Text
		}
	case iceberg.Int32Type, iceberg.Int64Type:
		if t.Kind.Integer() && t.Kind < natural(held).Kind {
			field.Type = natural(held)
		}
	}
	for i, part := range inner(f.Type) {
		field.Fields = append(field.Fields, parquetField(part, t.Element(i)))
	}
	return field
}

func naturalFields(fields []iceberg.NestedField) []lake.Field {
	bound := make([]lake.Field, len(fields))
	for i, f := range fields {
		bound[i] = parquetField(f, natural(f.Type))
	}
	return bound
}

// fieldNamed finds a top-level field. The library's lookup would take a dot for nesting.
func fieldNamed(fields []iceberg.NestedField, name string) int {
	return slices.IndexFunc(fields, func(f iceberg.NestedField) bool { return f.Name == name })
}

// bind finds the fields of t's columns.
func bind(schema *iceberg.Schema, t *change.Table) ([]lake.Field, error) {
	fields, bound := schema.Fields(), make([]lake.Field, len(t.Columns))
	for i, c := range t.Columns {
		at := fieldNamed(fields, c.Name)
		if at < 0 {
			return nil, changed(t.ID, "has no column %q", c.Name)
		}
		if !holds(fields[at].Type, c.Type) {
			return nil, changed(t.ID, "has column %q as %s, where the pipeline needs %s", c.Name, spell(fields[at].Type), spell(typeOf(c.Type, nil)))
		}
		bound[i] = parquetField(fields[at], c.Type)
	}
	return bound, nil
}

func changed(id change.TableID, format string, args ...any) error {
	return &connect.Problem{
		Rule: "sink-table-changed", Message: fmt.Sprintf("sink table %s ", id) + fmt.Sprintf(format, args...),
		Fix: "undo the change; or drop the table and have `cdc backfill` create it again", Err: connect.ErrSchemaMoved,
	}
}
