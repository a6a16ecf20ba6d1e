package elasticsearch

import (
	"context"
	"fmt"
	"net/url"
	"slices"

	"cdc/pipeline/change"
	"cdc/pipeline/connect"
)

// keyOrder returns the field that the server sorts in key order. Only a key of one integer has one.
func (ix *index) keyOrder(t *change.Table) string {
	if len(t.Key) != 1 || !t.Columns[t.Key[0]].Type.Kind.Integer() {
		return ""
	}
	field, _ := ix.exactField(&t.Columns[t.Key[0]])
	return field
}

func rangeFilters(field string, r connect.Range) (filters []any) {
	for operator, bound := range map[string]change.Row{"gt": r.After, "lte": r.UpTo} {
		if bound.Len() > 0 {
			filters = append(filters, object{"range": object{field: object{operator: bound.At(0).N}}})
		}
	}
	return filters
}

// Split leaves in one piece a table whose key has no order here.
func (s *sink) Split(ctx context.Context, q connect.Query, n int) (change.Row, error) {
	ix, err := s.existing(ctx, q.Table.ID)
	if err != nil || ix.keyOrder(q.Table) == "" {
		return change.Row{}, err
	}
	if err := s.refresh(ctx, ix.name); err != nil {
		return change.Row{}, err
	}
	field := ix.keyOrder(q.Table)
	for n > 0 {
		stride := min(n, deepestHit-1)
		request := search{filters: rangeFilters(field, q.Range), scope: q.Scope, order: field}.request(ix, 2)
		request["from"], request["track_total_hits"] = stride-1, false
		p, err := s.fetch(ctx, searchPath(ix), request)
		if err != nil || len(p.Hits.Hits) < 2 {
			return change.Row{}, err
		}
		bound := p.Hits.Hits[0].Source.value(&q.Table.Columns[q.Table.Key[0]])
		if bound.Tag != change.Inline { // documents without the key sort last
			return change.Row{}, nil
		}
		q.Range.After, n = change.NewRow(bound), n-stride
	}
	return q.Range.After, nil
}

func (s *sink) Read(ctx context.Context, q connect.Query, dst *change.Rows, step func() error) error {
	ix, err := s.existing(ctx, q.Table.ID)
	if err != nil {
		return err
	}
	dst.Width = len(q.Table.Columns)
	stepped := dst.Size()
	take := func(h *hit) (err error) {
		if h.Source.appendTo(&dst.Buffer, q.Table); step != nil && dst.Size()-stepped >= connect.ReadStep {
			err = step()
			stepped = dst.Size()
		}
		return err
	}
	if q.Keys != nil {
		return s.readKeys(ctx, ix, q, take)
	}
	field := ix.keyOrder(q.Table)
	selected := search{filters: rangeFilters(field, q.Range), scope: q.Scope}
	if field == "" && (q.Ordered || selected.filters != nil) {
		return fmt.Errorf("index %s cannot be read in the order of its key", ix.name)
	}
	if q.Ordered {
		selected.order = field
	}
	if q.Range.After.Len() > 0 && q.Range.UpTo.Len() == 0 { // the last range also takes strays that lack the key
		selected.filters = []any{object{"bool": object{"must_not": rangeFilters(field, connect.Range{UpTo: q.Range.After})}}}
	}
	return s.scan(ctx, ix, selected, func(h *hit) error {
		if id, err := ix.idOf(h.Source); len(ix.table.Key) > 0 && (err != nil || id != h.ID) {
			return &connect.Problem{
				Rule: "sink-table-changed", Message: fmt.Sprintf("document %q of index %s does not have the id that its key makes, so no change would reach it", h.ID, ix.name),
				Fix: "something else wrote it: DELETE " + pathOf(ix.name) + "/_doc/" + url.PathEscape(h.ID),
			}
		}
		return take(h)
	})
}

// idOf returns the id that a document's key makes.
func (ix *index) idOf(d document) (string, error) {
	key := ix.table.KeyTable()
	id, err := appendID(nil, key, key.Key, d.row(key))
	return string(id), err
}

func (s *sink) readKeys(ctx context.Context, ix *index, q connect.Query, take func(*hit) error) error {
	match := q.Match
	if match == nil {
		match = q.Table.Key
	}
	shape := new(change.Table)
	for _, i := range match {
		shape.Columns = append(shape.Columns, q.Table.Columns[i])
	}
	if key := ix.keyIn(shape); key != nil && len(key) == len(match) {
		return s.readIDs(ctx, ix, q, shape, take)
	}
	wanted := newSieve(shape.Columns, q.Keys)
	return s.scan(ctx, ix, search{filters: wanted.filters(ix), scope: q.Scope}, func(h *hit) error {
		if wanted.passes(h.Source) {
			return take(h)
		}
		return nil
	})
}

// readIDs reads q.Keys, which are rows of shape, by the ids that they make.
func (s *sink) readIDs(ctx context.Context, ix *index, q connect.Query, shape *change.Table, take func(*hit) error) error {
	var ids []string
	key, scope := ix.keyIn(shape), scopeSieve(q.Scope)
	for _, row := range q.Keys {
		if id, err := appendID(nil, shape, key, row); err == nil {
			ids = append(ids, string(id))
		}
	}
	slices.Sort(ids)
	return s.getEach(ctx, ix.name, slices.Compact(ids), func(_ int, h *hit) error {
		if h.Source == nil || !scope.passes(h.Source) {
			return nil
		}
		return take(h)
	})
}
