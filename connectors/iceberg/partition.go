package iceberg

import (
	"encoding/binary"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/iceberg-go"
	"github.com/google/uuid"
	"github.com/twmb/murmur3"

	"cdc/connectors/lake"
	"cdc/pipeline/change"
	"cdc/pipeline/connect"
)

// maxRemembered bounds the values whose partition is remembered.
const maxRemembered = 1 << 14

// partition is a spec, and a value for each of its fields.
type partition struct {
	spec   int
	values map[int]any
	key    string
}

func intern(known map[string]*partition, spec int, values map[int]any) *partition {
	key := fmt.Sprintf("%d %#v", spec, values)
	if known[key] == nil {
		known[key] = &partition{spec, values, key}
	}
	return known[key]
}

func checkPartitionKey(text string) error {
	tables, err := connect.Partitions(text)
	for _, items := range tables {
		for _, item := range items {
			if _, _, err := parseItem(item); err != nil {
				return err
			}
		}
	}
	return err
}

var (
	transformed = regexp.MustCompile(`^([\w\[\]]+)\((.+)\)$`)
	notInAvro   = regexp.MustCompile(`^\d|\W`)
)

func parseItem(item string) (column string, transform iceberg.Transform, err error) {
	parts := transformed.FindStringSubmatch(item)
	if parts == nil {
		return item, iceberg.IdentityTransform{}, nil
	}
	transform, err = iceberg.ParseTransform(parts[1])
	if err != nil || unknown(transform) {
		return "", nil, fmt.Errorf("has %q, but an item is a column c, year(c), month(c), day(c), hour(c), bucket[N](c) or truncate[N](c)", item)
	}
	return strings.TrimSpace(parts[2]), transform, nil
}

func unknown(t iceberg.Transform) bool {
	_, is := t.(iceberg.UnknownTransform)
	return is
}

// specFor makes the partition spec of a new table.
func specFor(t *change.Table, schema *iceberg.Schema, items []string) (*iceberg.PartitionSpec, error) {
	fields := schema.Fields()
	var parts []iceberg.PartitionField
	for i, item := range items {
		column, transform, err := parseItem(item)
		at := fieldNamed(fields, column)
		switch {
		case err != nil:
		case at < 0:
			err = fmt.Errorf("names %q, which is not a column", column)
		case !transform.CanTransform(fields[at].Type) || parquetField(fields[at], t.Columns[at].Type).Form == lake.Text:
			err = fmt.Errorf("has %q, which does not apply to a %s", item, t.Columns[at].Type.Kind)
		}
		if err != nil {
			return nil, &connect.Problem{Rule: "partition-keys", Message: fmt.Sprintf("the partitioning of %s %v", t.ID, err), Fix: "correct partition.key or the transform's partition-keys"}
		}
		name := notInAvro.ReplaceAllString(column, "_")
		if kind, _, _ := strings.Cut(transform.String(), "["); kind != "identity" {
			name += "_" + kind
		}
		for name != item && fieldNamed(fields, name) >= 0 || slices.ContainsFunc(parts, func(p iceberg.PartitionField) bool { return p.Name == name }) {
			name += "_"
		}
		parts = append(parts, iceberg.PartitionField{SourceIDs: []int{fields[at].ID}, FieldID: 1000 + i, Name: name, Transform: transform})
	}
	return new(iceberg.NewPartitionSpec(parts...)), nil
}

// partitioner finds the partitions of rows. The library's transforms allocate, so each row
// is first reduced to a key that decides its partition, and the library is asked once per key.
type partitioner struct {
	spec       int
	sources    []source
	key        []byte
	remembered map[string]*partition
	known      map[string]*partition
}

type source struct {
	iceberg.PartitionField
	column int // -1 if the rows lack it
	field  lake.Field
	held   iceberg.Type
}

func newPartitioner(id change.TableID, schema *iceberg.Schema, spec iceberg.PartitionSpec, fields []lake.Field) (*partitioner, error) {
	p := &partitioner{spec: spec.ID(), remembered: map[string]*partition{}, known: map[string]*partition{}}
	for _, part := range spec.Fields() {
		s := source{PartitionField: part, column: slices.IndexFunc(fields, func(f lake.Field) bool { return f.ID == part.SourceID() })}
		s.held, _ = schema.FindTypeByID(part.SourceID())
		topLevel := slices.ContainsFunc(schema.Fields(), func(f iceberg.NestedField) bool { return f.ID == part.SourceID() })
		if s.column >= 0 {
			s.field = fields[s.column]
		}
		if _, void := part.Transform.(iceberg.VoidTransform); void {
			s.column = -1
		} else if !topLevel || s.field.Form == lake.Text || unknown(part.Transform) {
			return nil, changed(id, "is partitioned by %s, which cdc cannot compute", part.Name)
		}
		p.sources = append(p.sources, s)
	}
	return p, nil
}

// of returns the partition of a row whose values the table can hold.
func (p *partitioner) of(row change.Row) (*partition, error) {
	p.key = p.key[:0]
	for i := range p.sources {
		if s := &p.sources[i]; s.column >= 0 {
			p.key = change.AppendExact(p.key, s.reduce(row.At(s.column)))
		}
	}
	if part := p.remembered[string(p.key)]; part != nil {
		return part, nil
	}
	values := map[int]any{}
	for _, s := range p.sources {
		if values[s.FieldID] = nil; s.column < 0 || row.Tag(s.column) == change.Null {
			continue
		}
		value, err := s.literal(row.At(s.column))
		if err != nil {
			return nil, &connect.Rejected{Column: s.field.Name, Reason: "the value has no partition"}
		}
		if result := s.Transform.Apply(iceberg.Optional[iceberg.Literal]{Val: value, Valid: true}); result.Valid {
			values[s.FieldID] = result.Val.Any()
		}
	}
	if len(p.remembered) >= maxRemembered {
		clear(p.remembered)
	}
	part := intern(p.known, p.spec, values)
	p.remembered[string(p.key)] = part
	return part, nil
}

func floorDiv(a, b int64) int64 { return a/b + (a%b)>>63 }

// reduce returns the same for two values only if they share a partition.
func (s *source) reduce(v change.Value) change.Value {
	kind := s.field.Type.Kind
	integer := v.Tag == change.Inline && kind >= change.TinyInt && kind <= change.BigInt
	text := v.Tag == change.Stored && s.field.Form == lake.Natural && kind == change.String
	switch t := s.Transform.(type) {
	case iceberg.YearTransform, iceberg.MonthTransform, iceberg.DayTransform, iceberg.HourTransform:
		if v.Tag == change.Inline && kind != change.Date {
			return change.IntValue(floorDiv(v.N, 3600))
		}
	case iceberg.BucketTransform:
		var long [8]byte
		if integer {
			binary.LittleEndian.PutUint64(long[:], uint64(v.N))
			return change.IntValue(int64(murmur3.Sum32(long[:])<<1>>1) % int64(t.NumBuckets))
		} else if text {
			return change.IntValue(int64(murmur3.Sum32(v.B)<<1>>1) % int64(t.NumBuckets))
		}
	case iceberg.TruncateTransform:
		if integer {
			return change.IntValue(floorDiv(v.N, int64(t.Width)))
		} else if text {
			end := 0
			for n := 0; n < t.Width && end < len(v.B); n++ {
				_, size := utf8.DecodeRune(v.B[end:])
				end += size
			}
			v.B = v.B[:end]
		}
	}
	return v
}

func (s *source) literal(v change.Value) (iceberg.Literal, error) {
	switch held := s.held.(type) {
	case iceberg.BooleanType:
		return iceberg.BoolLiteral(v.N != 0), nil
	case iceberg.Int32Type:
		return iceberg.Int32Literal(v.N), nil
	case iceberg.Int64Type:
		return iceberg.Int64Literal(v.N), nil
	case iceberg.Float32Type:
		return iceberg.Float32Literal(v.Float()), nil
	case iceberg.Float64Type:
		return iceberg.Float64Literal(v.Float()), nil
	case iceberg.DateType:
		return iceberg.DateLiteral(v.N), nil
	case iceberg.TimeType:
		return iceberg.TimeLiteral(v.N / 1000), nil
	case iceberg.TimestampType, iceberg.TimestampTzType:
		return iceberg.TimestampLiteral(v.Time().UnixMicro()), nil
	case iceberg.DecimalType:
		n, err := decimal128.FromString(change.Format(s.field.Type, v), int32(held.Precision()), int32(held.Scale()))
		return iceberg.DecimalLiteral{Val: n, Scale: held.Scale()}, err
	case iceberg.UUIDType:
		id, err := uuid.ParseBytes(v.B)
		return iceberg.UUIDLiteral(id), err
	}
	return iceberg.LiteralFromBytes(s.held, append([]byte{}, v.B...)) // it takes nil for no value
}
