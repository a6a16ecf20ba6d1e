package plan

import "slices"

// repeatsWhole reports whether the deletes that remove a feed's rows from a History sink may repeat all their values.
func (p *Plan) repeatsWhole(f *Feed) bool {
	return p.replayable() && !slices.ContainsFunc(p.rules, func(r *rule) bool { return r.SourceTable.Match(f.Source) })
}

// checkRetraction refuses an edit that hides a column of a History sink's table without a key.
// Only a delete with every old value can name such a row.
func (d *draft) checkRetraction(members []*member) error {
	if !d.replayable() || len(d.sink.Table.Key) > 0 {
		return nil
	}
	for _, m := range members {
		if m.old == nil || d.altered(m) {
			continue
		}
		for _, was := range m.old.Columns {
			from := m.source.Index(was.source())
			if was.written() && was.Expr == "" && from >= 0 && !slices.ContainsFunc(m.columns, func(o output) bool { return o.from == from }) {
				return problem("transform", "route the table to another name, or write to a new topic, and delete the old one",
					"column %q of %s is no longer passed on as it is, but %s has no key, so the deletes of its old rows would publish its values again",
					was.source(), m.source.ID, d.id)
			}
		}
	}
	return nil
}
