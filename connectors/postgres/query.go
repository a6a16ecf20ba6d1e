package postgres

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"cdc/pipeline/change"
	"cdc/pipeline/connect"
)

// selection is a SELECT with what it takes to read its rows. It goes by the extended
// protocol, not COPY: that is no slower, binds the keys, and lets each column choose
// between the binary form and the very text that the log carries.
type selection struct {
	from     *relation
	sql      string
	params   [][]byte
	columns  []change.Column
	formats  []int16
	decoders []decoder
	// byIndex overrules the planner. It judges a comparison of rows by their first column and
	// each bound alone, and would scan the whole table for every chunk.
	byIndex bool
}

// newSelection selects the columns of out from the rows that q describes.
func newSelection(from *relation, q connect.Query, out *change.Table) (*selection, error) {
	s := &selection{from: from, columns: out.Columns}
	for _, c := range q.Table.Columns {
		if _, ok := from.column(c.Name); !ok {
			return nil, fmt.Errorf("%s has no column %s: %w", q.Table.ID, quote(c.Name), connect.ErrSchemaMoved)
		}
	}
	for _, c := range out.Columns {
		base := s.base(c).typeRef
		format, decode := int16(pgx.BinaryFormatCode), binaryDecoder(c.Type, base)
		if decode == nil {
			format, decode = pgx.TextFormatCode, textDecoder(c.Type, base)
		}
		s.formats, s.decoders = append(s.formats, format), append(s.decoders, decode)
	}
	key := pick(q.Table, q.Table.Key)
	where := []string{"true"}
	for _, e := range q.Scope {
		if e.Value.Tag == change.Null {
			where = append(where, quote(e.Column.Name)+" IS NULL")
		} else {
			where = append(where, s.operand(e.Column)+" = "+s.bind(appendText([]byte{}, e.Column.Type, e.Value)))
		}
	}
	if q.Keys != nil {
		columns := matched(q)
		where = append(where, "("+joinEach(columns, s.operand)+") IN ("+s.keyList(columns, q.Keys)+")")
	} else {
		where = s.within(where, key, q.Range)
	}
	s.sql = "SELECT " + columnList(out.Columns) + " FROM " + from.only() + " WHERE " + strings.Join(where, " AND ")
	if q.Ordered && len(key) > 0 {
		s.sql += " ORDER BY " + columnList(key)
	}
	return s, nil
}

func pick(t *change.Table, indexes []int) []change.Column {
	columns := make([]change.Column, len(indexes))
	for i, c := range indexes {
		columns[i] = t.Columns[c]
	}
	return columns
}

// matched returns the columns that q.Keys gives.
func matched(q connect.Query) []change.Column {
	if q.Match == nil {
		return pick(q.Table, q.Table.Key)
	}
	return pick(q.Table, q.Match)
}

func columnList(columns []change.Column) string {
	return joinEach(columns, func(c change.Column) string { return quote(c.Name) })
}

// base is the column's type on the server. Casts go to its Bare name, which neither rounds nor cuts short.
func (s *selection) base(c change.Column) *catalogType {
	a, _ := s.from.column(c.Name)
	return s.from.types.base(a.Type)
}

func (s *selection) operand(c change.Column) string { return s.base(c).operand(quote(c.Name)) }

func (s *selection) bind(text []byte) string {
	s.params = append(s.params, text)
	return "$" + strconv.Itoa(len(s.params))
}

// within adds the conditions of a range. The columns on which its ends agree are matched by equality:
// before Postgres 18, an index scan ends only where the first column of a comparison has been passed.
func (s *selection) within(where []string, key []change.Column, r connect.Range) []string {
	after, upTo := keyTexts(key, r.After), keyTexts(key, r.UpTo)
	s.byIndex = len(key) > 1 && len(after)+len(upTo) > 0
	for len(after) > 1 && len(upTo) > 1 && bytes.Equal(after[0], upTo[0]) {
		where = s.compare(where, key[:1], "=", after[:1])
		key, after, upTo = key[1:], after[1:], upTo[1:]
	}
	return s.compare(s.compare(where, key, ">", after), key, "<=", upTo)
}

func keyTexts(key []change.Column, row change.Row) [][]byte {
	texts := make([][]byte, min(len(key), row.Len()))
	for i := range texts {
		texts[i] = appendText([]byte{}, key[i].Type, row.At(i))
	}
	return texts
}

func (s *selection) compare(where []string, columns []change.Column, op string, texts [][]byte) []string {
	if len(texts) == 0 {
		return where
	}
	values := make([]string, len(columns))
	for i, c := range columns {
		values[i] = s.bind(texts[i]) + "::" + s.base(c).Bare
	}
	return append(where, "("+joinEach(columns, s.operand)+") "+op+" ("+strings.Join(values, ", ")+")")
}

// keyList binds one array per column and returns the SELECT that zips them.
func (s *selection) keyList(columns []change.Column, keys []change.Row) string {
	values := make([]string, len(columns))
	var text []byte
	for i, c := range columns {
		array := []byte{'{'}
		for n, key := range keys {
			if n > 0 {
				array = append(array, ',')
			}
			if v := key.At(i); v.Tag == change.Inline || v.Tag == change.Stored {
				text = appendText(text[:0], c.Type, v)
				array = appendElement(array, text)
			} else {
				array = append(array, "NULL"...)
			}
		}
		param, base := s.bind(append(array, '}')), s.base(c)
		if base.Class == "a" || base.Class == "c" || base.OID == pgtype.BoxOID { // unnest would take these apart
			values[i] = "unnest(" + param + "::text[])::" + base.Bare
		} else {
			values[i] = "unnest(" + param + "::" + base.Bare + "[])"
		}
	}
	return "SELECT " + strings.Join(values, ", ")
}

func appendElement(array, text []byte) []byte {
	array = append(array, '"')
	for _, c := range text {
		if c == '"' || c == '\\' {
			array = append(array, '\\')
		}
		array = append(array, c)
	}
	return append(array, '"')
}
