package elasticsearch

import (
	"unicode/utf8"

	"cdc/pipeline/change"
	"cdc/pipeline/connect"
)

// mostTerms is the servers' default limit for a terms query.
const mostTerms = 65536

// sieve finds the documents that equal any of some rows. What the server indexes is
// not exact, so its filters only narrow the search, and the documents themselves decide.
type sieve struct {
	shape  change.Table
	rows   []change.Row
	counts map[string]int
}

func newSieve(columns []change.Column, rows []change.Row) *sieve {
	s := &sieve{shape: change.Table{Columns: columns}, rows: rows, counts: map[string]int{}}
	for i := range columns {
		s.shape.Key = append(s.shape.Key, i)
	}
	for _, row := range rows {
		s.counts[s.key(row)]++
	}
	return s
}

func scopeSieve(scope []connect.Equal) *sieve {
	var columns []change.Column
	var values []change.Value
	for _, e := range scope {
		columns, values = append(columns, e.Column), append(values, e.Value)
	}
	return newSieve(columns, []change.Row{change.NewRow(values...)})
}

func (s *sieve) key(row change.Row) string { return string(s.shape.AppendKey(nil, row)) }

func (s *sieve) passes(d document) bool { return s.counts[s.key(d.row(&s.shape))] > 0 }

func (d document) row(t *change.Table) change.Row {
	var b change.Buffer
	d.appendTo(&b, t)
	return b.Row(0, b.Cells())
}

func (d document) appendTo(b *change.Buffer, t *change.Table) {
	for i := range t.Columns {
		b.Append(d.value(&t.Columns[i]))
	}
}

// filters has one for each column whose wanted values are all sure to be indexed.
func (s *sieve) filters(ix *index) []any {
	filters := []any{}
	for i, c := range s.shape.Columns {
		field, longest := ix.exactField(&c)
		terms := make([]any, 0, len(s.rows))
		for _, row := range s.rows {
			if v := row.At(i); v.Tag == change.Inline {
				terms = append(terms, v.N)
			} else if v.Tag == change.Stored && len(v.B) <= longest && utf8.Valid(v.B) {
				terms = append(terms, string(v.B))
			}
		}
		if field != "" && len(terms) == len(s.rows) && len(terms) <= mostTerms {
			filters = append(filters, object{"terms": object{field: terms}})
		}
	}
	return filters
}

// exactField returns the field that indexes a column's values whole, if any does, and the longest text it takes.
func (ix *index) exactField(c *change.Column) (field string, longest int) {
	field = fieldName(c.Name)
	mapping, _ := ix.fields()[field].(object)
	if others, ok := mapping["fields"].(object); ok && mapping["type"] == "text" {
		field += ".keyword"
		mapping, _ = others["keyword"].(object)
	}
	switch limit, limited := mapping["ignore_above"].(float64); {
	case mapping["index"] == false:
	case mapping["type"] == "long" && c.Type.Kind.Integer() && c.Type.Kind != change.UBigInt:
		return field, -1
	case mapping["type"] == "keyword" && c.Type.Kind == change.String && limited:
		return field, int(limit)
	case mapping["type"] == "keyword" && c.Type.Kind == change.String:
		return field, longestKeyword
	}
	return "", 0
}
