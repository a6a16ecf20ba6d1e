package sqlsink

import (
	"cmp"
	"slices"

	"cdc/pipeline/change"
)

// All returns the index of every column of t.
func All(t *change.Table) []int {
	columns := make([]int, len(t.Columns))
	for i := range columns {
		columns[i] = i
	}
	return columns
}

// Rest returns the indexes of the columns of t that are not in its key.
func Rest(t *change.Table) []int {
	return slices.DeleteFunc(All(t), func(i int) bool { return slices.Contains(t.Key, i) })
}

// Overwritten returns the columns that an upsert sets in a row that exists. That
// includes a key that is no integer, since it may be equal and yet spelled anew.
func Overwritten(t *change.Table) []int {
	return slices.DeleteFunc(All(t), func(i int) bool { return slices.Contains(t.Key, i) && t.Columns[i].Type.Kind.Integer() })
}

// Group is partial updates that one statement can apply.
type Group struct {
	// Set indexes the columns that the rows give, other than the key. It is never empty.
	Set  []int
	Rows []change.Row
}

// GroupUpdates sorts Write.Updates by which columns they set. Rows that set none are left out.
func GroupUpdates(t *change.Table, rows []change.Row) []Group {
	if len(rows) == 0 {
		return nil
	}
	var groups []Group
	rest, index := Rest(t), map[string]int{}
	given := make([]byte, len(rest))
	for _, r := range rows {
		for i, c := range rest {
			given[i] = 0
			if r.Tag(c) < change.Unchanged {
				given[i] = 1
			}
		}
		g, ok := index[string(given)]
		if !ok {
			g = len(groups)
			index[string(given)] = g
			set := slices.DeleteFunc(slices.Clone(rest), func(c int) bool { return r.Tag(c) >= change.Unchanged })
			groups = append(groups, Group{Set: set})
		}
		groups[g].Rows = append(groups[g].Rows, r)
	}
	return slices.DeleteFunc(groups, func(g Group) bool { return len(g.Set) == 0 })
}

// Sorter puts rows roughly in key order, so that a server walks its index once. It reuses its memory.
type Sorter struct {
	ranks []rank
	rows  []change.Row
}

type rank struct {
	lead int64
	row  int
}

// Sort orders rows by the start of their key. The result lasts until the next call; rows is left alone.
func (s *Sorter) Sort(t *change.Table, rows []change.Row) []change.Row {
	if len(t.Key) == 0 || len(rows) < 64 {
		return rows
	}
	key, sorted := t.Key[0], 1
	for last := lead(&rows[0], key); sorted < len(rows); sorted++ {
		next := lead(&rows[sorted], key)
		if next < last {
			break
		}
		last = next
	}
	if sorted == len(rows) {
		return rows
	}
	s.ranks, s.rows = s.ranks[:0], s.rows[:0]
	for i := range rows {
		s.ranks = append(s.ranks, rank{lead(&rows[i], key), i})
	}
	slices.SortFunc(s.ranks, func(a, b rank) int {
		if a.lead != b.lead {
			return cmp.Compare(a.lead, b.lead)
		}
		return a.row - b.row
	})
	for _, r := range s.ranks {
		s.rows = append(s.rows, rows[r.row])
	}
	return s.rows
}

// lead returns a number, or the first bytes of a text.
func lead(r *change.Row, column int) int64 {
	tag, text, n, _, _ := r.Parts(column)
	for i := 0; i < 7 && tag == change.Stored; i++ {
		if n <<= 8; i < len(text) {
			n |= int64(text[i])
		}
	}
	return n
}
