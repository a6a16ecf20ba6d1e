package streamload

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"cdc/pipeline/change"
)

const (
	// rowID is the key that a table without one is given, so that one of several equal rows can be deleted.
	rowID = "_cdc_row"
	// VARCHAR counts bytes.
	bytesPerCharacter = 4
	longestKey        = 65533
	widestDecimal     = 38
	finestTime        = 6
)

// column is a column as the server has it.
type column struct {
	name, declared, comment string
	// typ counts a String's Length in bytes. It has no Kind if the sink cannot write the column.
	typ          change.Type
	key, notNull bool
}

// table is a table as the server has it, with its key first.
type table struct {
	id      change.TableID
	columns []column
	comment string
}

func (t *table) find(name string) *column {
	if i := slices.IndexFunc(t.columns, func(c column) bool { return strings.EqualFold(c.name, name) }); i >= 0 {
		return &t.columns[i]
	}
	return nil
}

func (t *table) key() []column {
	return slices.DeleteFunc(slices.Clone(t.columns), func(c column) bool { return !c.key })
}

func (t *table) numbered() bool { return t.columns[0].name == rowID }

// nearest gives the table in the pipeline's types, rowID included.
func (t *table) nearest() *change.Table {
	found := &change.Table{ID: t.id}
	for i, c := range t.columns {
		typ := c.typ
		switch {
		case typ.Kind == 0 || typ.Length >= longestKey:
			typ = change.Type{Kind: change.String}
		case typ.Kind == change.String:
			typ.Length = (typ.Length + bytesPerCharacter - 1) / bytesPerCharacter
		}
		found.Columns = append(found.Columns, change.Column{ID: i + 1, Name: c.name, Type: typ, NotNull: c.notNull, Comment: c.comment})
		if c.key {
			found.Key = append(found.Key, i)
		}
	}
	return found
}

func (f *Flavor) declare(t *change.Table, i int) (string, error) {
	c, key := t.Columns[i], slices.Contains(t.Key, i)
	switch lower := strings.ToLower(c.Name); {
	case !f.Columns.allow(c.Name):
		return "", fmt.Errorf("the name of a column %s", f.Columns.Rule)
	case lower == rowID || lower == "__op" || lower == "__row" || strings.HasPrefix(lower, "__doris_") || strings.HasPrefix(lower, "__starrocks_"):
		return "", errors.New("the name is reserved")
	}
	if declared := f.native(c.Type, key); declared != "" {
		return declared, nil
	}
	switch size := textBytes(c.Type); {
	case size > 0 && size <= f.Varchar:
		return fmt.Sprintf("VARCHAR(%d)", size), nil
	case key:
		return fmt.Sprintf("VARCHAR(%d)", longestKey), nil
	default:
		return f.Text, nil
	}
}

// native gives the server's own type, or nothing for values that it can hold only as text.
func (f *Flavor) native(t change.Type, key bool) string {
	switch t.Kind {
	case change.Boolean, change.TinyInt, change.SmallInt, change.Int, change.BigInt, change.Date:
		return t.Kind.String()
	case change.Float, change.Double:
		if !key {
			return t.Kind.String()
		}
	case change.UBigInt:
		return f.native(change.Type{Kind: change.Decimal, Precision: 20}, key)
	case change.Decimal:
		if t.Precision > 0 && t.Precision <= widestDecimal && t.Scale >= 0 && t.Scale <= t.Precision && (f.DecimalKeys || !key) {
			return fmt.Sprintf("DECIMAL(%d,%d)", t.Precision, t.Scale)
		}
	case change.Timestamp, change.TimestampLTZ, change.TimestampTZ:
		if f.Fractions {
			return fmt.Sprintf("DATETIME(%d)", min(t.Precision, finestTime))
		}
		return "DATETIME"
	}
	return ""
}

// textBytes bounds the text of a type; zero is no bound.
func textBytes(t change.Type) int {
	switch t.Kind {
	case change.String:
		return t.Length * bytesPerCharacter
	case change.Bytes:
		return (t.Length + 2) / 3 * 4
	case change.Time, change.UBigInt, change.Float, change.Double:
		return 28
	default:
		return 0
	}
}

var (
	typePattern = regexp.MustCompile(`^([a-z]+?)(?:v[23]|32|64|128)?(?:\((\d+)(?:, ?(\d+))?\))?( unsigned)?$`)
	kinds       = map[string]change.Kind{
		"boolean": change.Boolean, "tinyint": change.TinyInt, "smallint": change.SmallInt, "int": change.Int, "bigint": change.BigInt,
		"float": change.Float, "double": change.Double, "date": change.Date,
	}
)

// column reads a declaration, or a COLUMN_TYPE of information_schema.
func (f *Flavor) column(name, declared string) column {
	c := column{name: name, declared: declared}
	m := typePattern.FindStringSubmatch(strings.ToLower(declared))
	if m == nil {
		return c
	}
	size, _ := strconv.Atoi(m[2])
	scale, _ := strconv.Atoi(m[3])
	switch word := m[1]; {
	case word == "largeint" || m[4] != "":
		c.declared, c.typ = "LARGEINT", change.Type{Kind: change.Decimal, Precision: widestDecimal}
	case word == "decimal":
		c.declared, c.typ = fmt.Sprintf("DECIMAL(%d,%d)", size, scale), change.Type{Kind: change.Decimal, Precision: size, Scale: scale}
	case word == "datetime":
		if !f.Fractions {
			size = finestTime
		}
		c.typ = change.Type{Kind: change.Timestamp, Precision: size}
		c.declared = f.native(c.typ, false)
	case word == "char" || word == "varchar" || word == "string" || word == "text":
		c.typ = change.Type{Kind: change.String, Length: size}
	case word == "tinyint" && size == 1:
		c.declared, c.typ.Kind = "BOOLEAN", change.Boolean
	case kinds[word] != 0:
		c.declared, c.typ.Kind = strings.ToUpper(word), kinds[word]
	}
	return c
}

// layout gives the table that is created for t.
func (f *Flavor) layout(t *change.Table) (*table, error) {
	made := &table{id: t.ID, comment: t.Comment}
	if len(t.Key) == 0 {
		made.columns = []column{{name: rowID, declared: "BIGINT", typ: change.Type{Kind: change.BigInt}, key: true, notNull: true}}
	}
	order := slices.Clone(t.Key)
	for i := range t.Columns {
		if !slices.Contains(t.Key, i) {
			order = append(order, i)
		}
	}
	for at, i := range order {
		declared, err := f.declare(t, i)
		if err != nil {
			return nil, fmt.Errorf("column %q: %w", t.Columns[i].Name, err)
		}
		c := f.column(t.Columns[i].Name, declared)
		c.key, c.notNull, c.comment = at < len(t.Key), at < len(t.Key), t.Columns[i].Comment
		made.columns = append(made.columns, c)
	}
	return made, nil
}

func (c column) quoted() string { return quote(c.name) }

func (c column) definition() string {
	if c.notNull {
		return c.quoted() + " " + c.declared + " NOT NULL" + commented(c.comment)
	}
	return c.quoted() + " " + c.declared + " NULL" + commented(c.comment)
}

func commented(comment string) string {
	if comment == "" {
		return ""
	}
	return " COMMENT " + literal(comment)
}

func (f *Flavor) createTable(t *table, buckets int64, properties map[string]string) string {
	key, spread := join(t.key(), ", ", column.quoted), f.Buckets
	if buckets > 0 {
		spread = fmt.Sprint(" BUCKETS ", buckets)
	}
	statement := fmt.Sprintf("CREATE TABLE IF NOT EXISTS %s (%s) %s KEY (%s)%s DISTRIBUTED BY HASH (%[4]s)%[6]s",
		qualified(t.id), join(t.columns, ", ", column.definition), f.Model, key, commented(t.comment), spread)
	all := map[string]string{}
	maps.Copy(all, f.Properties)
	if maps.Copy(all, properties); len(all) == 0 {
		return statement
	}
	return statement + " PROPERTIES (" + join(slices.Sorted(maps.Keys(all)), ", ", func(k string) string { return literal(k) + " = " + literal(all[k]) }) + ")"
}

// holds reports whether a column of one of the server's types has room for every value of another.
func holds(have, want change.Type) bool {
	const endless = 1 << 30
	switch {
	case have.Kind.Integer() && want.Kind.Integer():
		return have.Kind >= want.Kind
	case have.Kind == change.Timestamp && want.Kind == change.Date:
		return true
	default:
		return have.Kind == want.Kind && cmp.Or(have.Length, endless) >= cmp.Or(want.Length, endless) &&
			have.Scale >= want.Scale && have.Precision-have.Scale >= want.Precision-want.Scale
	}
}
