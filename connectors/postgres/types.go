package postgres

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"cdc/pipeline/change"
)

const (
	moneyOID     = 790
	firstUserOID = 16384
)

// typeRef is a type with its modifier, such as a length.
type typeRef struct {
	OID uint32 `json:"oid"`
	Mod int32  `json:"mod"`
}

// catalogType is a row of pg_type.
type catalogType struct {
	typeRef
	Name      string // qualified and quoted as needed, with the modifier
	Bare      string // without the modifier
	Schema    string
	Class     string // typtype, or "a" for an array
	Extension string
	ExtSchema string
	Labels    []string
	Fields    []string  // of a composite
	Parts     []typeRef // the element, base type, subtype, range or fields
	Multi     string    // the multirange of a range
}

// definition says how to make a type that is not built in. Native.Detail lists them, parts first.
type definition struct {
	// Name is qualified and quoted, so to_regtype tells whether the type exists.
	Name string `json:"name"`
	// Schema must exist before Create runs. It is not quoted.
	Schema string   `json:"schema"`
	Create string   `json:"create"`
	Labels []string `json:"labels,omitempty"` // of an enum
	// Fields are a composite's quoted names, each followed by its type.
	Fields []string `json:"fields,omitempty"`
}

// definitions returns what a server needs before it can declare t as t.Native.Name.
func definitions(t change.Type) []definition {
	var list []definition
	if t.Native.Dialect != dialect || json.Unmarshal([]byte(t.Native.Detail), &list) != nil {
		return nil
	}
	return list
}

// typeSet holds types and all their parts.
type typeSet map[typeRef]*catalogType

const typesQuery = `SELECT json_build_object('oid', t.oid::int8, 'mod', w.mod,
  'name', format_type(t.oid, w.mod), 'bare', format_type(t.oid, -1), 'schema', n.nspname,
  'class', CASE WHEN e.oid IS NOT NULL THEN 'a' ELSE t.typtype::text END,
  'extension', x.extname, 'extSchema', (SELECT nspname FROM pg_namespace WHERE oid = x.extnamespace),
  'labels', (SELECT json_agg(enumlabel ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid = t.oid),
  'multi', (SELECT format_type((to_jsonb(r)->>'rngmultitypid')::oid, -1) FROM pg_range r WHERE rngtypid = t.oid),
  'fields', f.names,
  'parts', CASE WHEN e.oid IS NOT NULL THEN json_build_array(json_build_object('oid', e.oid::int8, 'mod', w.mod))
    WHEN t.typtype = 'd' THEN json_build_array(json_build_object('oid', t.typbasetype::int8, 'mod', t.typtypmod))
    WHEN t.typtype = 'c' THEN f.types
    ELSE (SELECT json_agg(json_build_object('oid', (CASE t.typtype WHEN 'r' THEN rngsubtype ELSE rngtypid END)::int8, 'mod', -1))
          FROM pg_range r WHERE t.typtype IN ('r', 'm') AND t.oid IN (rngtypid, (to_jsonb(r)->>'rngmultitypid')::oid)) END)
FROM unnest($1::oid[], $2::int[]) w(oid, mod)
JOIN pg_type t ON t.oid = w.oid
JOIN pg_namespace n ON n.oid = t.typnamespace
LEFT JOIN pg_type e ON e.oid = t.typelem AND e.typarray = t.oid
LEFT JOIN pg_depend d ON d.classid = 'pg_type'::regclass AND d.objid = t.oid AND d.deptype = 'e'
LEFT JOIN pg_extension x ON x.oid = d.refobjid,
LATERAL (SELECT json_agg(attname ORDER BY attnum) AS names, json_agg(json_build_object('oid', atttypid::int8, 'mod', atttypmod) ORDER BY attnum) AS types
         FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0 AND NOT attisdropped) f`

// loadTypes reads the types that still exist, one level of nesting at a time. q is from inCatalog.
func loadTypes(ctx context.Context, q querier, refs []typeRef) (typeSet, error) {
	set := typeSet{}
	for len(refs) > 0 {
		var oids []uint32
		var mods []int32
		for _, ref := range refs {
			if _, asked := set[ref]; !asked {
				set[ref] = nil
				oids, mods = append(oids, ref.OID), append(mods, ref.Mod)
			}
		}
		found, err := collect(ctx, q, pgx.RowTo[*catalogType], typesQuery, oids, mods)
		if err != nil {
			return nil, err
		}
		refs = nil
		for _, t := range found {
			set[t.typeRef] = t
			refs = append(refs, t.Parts...)
		}
	}
	maps.DeleteFunc(set, func(_ typeRef, t *catalogType) bool { return t == nil })
	return set, nil
}

// base looks through domains. A type that has been dropped is taken for text.
func (s typeSet) base(ref typeRef) *catalogType {
	t := s[ref]
	switch {
	case t == nil:
		return &catalogType{typeRef: typeRef{pgtype.TextOID, -1}, Name: "text", Bare: "text"}
	case t.Class == "d":
		return s.base(t.Parts[0])
	default:
		return t
	}
}

// operand is a column of this base type, ready to be compared: a domain over an enum has no operators until it is cast.
func (t *catalogType) operand(column string) string {
	if t.Class == "e" {
		return column + "::" + t.Bare
	}
	return column
}

// describe gives the pipeline's type for one of the server's.
func (s typeSet) describe(ref typeRef) change.Type {
	base := s.base(ref)
	t := builtin(base.typeRef)
	t.Labels = base.Labels
	t.Native = change.Native{Dialect: dialect, Name: base.Name}
	if own := s[ref]; own != nil {
		t.Native.Name = own.Name
	}
	if list := s.define(nil, ref); len(list) > 0 {
		t.Native.Detail = toJSON(list)
	}
	return t
}

var plainKinds = map[uint32]change.Kind{
	pgtype.BoolOID: change.Boolean, pgtype.Int2OID: change.SmallInt, pgtype.Int4OID: change.Int, pgtype.Int8OID: change.BigInt,
	pgtype.OIDOID: change.BigInt, pgtype.Float4OID: change.Float, pgtype.Float8OID: change.Double, pgtype.ByteaOID: change.Bytes,
	pgtype.JSONOID: change.JSON, pgtype.JSONBOID: change.JSON, pgtype.DateOID: change.Date, pgtype.TimeOID: change.Time,
	pgtype.TimestampOID: change.Timestamp, pgtype.TimestamptzOID: change.TimestampLTZ, pgtype.NumericOID: change.Decimal,
}

func builtin(ref typeRef) change.Type {
	const header = 4 // that the modifiers of variable-length types count in
	t, mod := change.Type{Kind: change.String}, int(ref.Mod)
	if kind, ok := plainKinds[ref.OID]; ok {
		t.Kind = kind
	}
	switch ref.OID {
	case pgtype.TimeOID, pgtype.TimestampOID, pgtype.TimestamptzOID:
		if t.Precision = mod; mod < 0 {
			t.Precision = 6
		}
	case pgtype.NumericOID:
		// A scale that is negative, or above the precision, fits only the unbounded form.
		if precision, scale := (mod-header)>>16, (mod-header)&0xffff; mod >= header && scale <= precision {
			t.Precision, t.Scale = precision, scale
		}
	case moneyOID:
		t = change.Type{Kind: change.Decimal, Precision: 19, Scale: 2}
	case pgtype.VarcharOID, pgtype.BPCharOID:
		if mod >= header {
			t.Length, t.Fixed = mod-header, ref.OID == pgtype.BPCharOID
		}
	case pgtype.UUIDOID:
		t.Length = 36
	}
	return t
}

// define appends the definitions that a type needs and list lacks.
func (s typeSet) define(list []definition, ref typeRef) []definition {
	t := s[ref]
	if t == nil || t.OID < firstUserOID || slices.ContainsFunc(list, func(d definition) bool { return d.Name == t.Bare }) {
		return list
	}
	if t.Extension != "" && t.Class != "a" {
		create := "CREATE EXTENSION IF NOT EXISTS " + quote(t.Extension) + " SCHEMA " + quote(t.ExtSchema) + " CASCADE"
		return append(list, definition{Name: t.Bare, Schema: t.ExtSchema, Create: create})
	}
	var parts []string
	for _, part := range t.Parts {
		list, parts = s.define(list, part), append(parts, s.describe(part).Native.Name)
	}
	d := definition{Name: t.Bare, Schema: t.Schema, Labels: t.Labels}
	switch t.Class {
	case "e":
		d.Create = "CREATE TYPE " + t.Bare + " AS ENUM (" + joinEach(t.Labels, literal) + ")"
	case "d":
		d.Create = "CREATE DOMAIN " + t.Bare + " AS " + parts[0]
	case "c":
		for i, field := range t.Fields {
			d.Fields = append(d.Fields, quote(field)+" "+parts[i])
		}
		d.Create = "CREATE TYPE " + t.Bare + " AS (" + strings.Join(d.Fields, ", ") + ")"
	case "r":
		if t.Multi != "" {
			parts[0] += ", multirange_type_name = " + t.Multi
		}
		d.Create = "CREATE TYPE " + t.Bare + " AS RANGE (subtype = " + parts[0] + ")"
	default: // an array or multirange comes with its element
		return list
	}
	return append(list, d)
}

// joinEach lists f of each item, with commas.
func joinEach[T any](items []T, f func(T) string) string {
	parts := make([]string, len(items))
	for i, item := range items {
		parts[i] = f(item)
	}
	return strings.Join(parts, ", ")
}

// toJSON encodes a value made of strings, numbers, lists and structs, which cannot fail.
func toJSON(v any) string {
	text, _ := json.Marshal(v)
	return string(text)
}
