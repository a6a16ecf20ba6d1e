package plan

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"cdc/pipeline/change"
	"cdc/pipeline/spec"
)

// unmatched looks at the transforms whose source-table meets no table, now or in the stored layout. The
// table may be yet to come, so that is a note, unless a slip in its name lets another through unmasked.
func (r *revision) unmatched(sources []*change.Table) error {
	if len(r.rules) == 0 || len(sources) == 0 {
		return nil
	}
	known := sortedIDs(r.expected)
	for _, t := range sources {
		known = append(known, t.ID)
	}
	for _, s := range r.sinks {
		for _, f := range s.Feeds {
			known = append(known, f.Source)
		}
	}
	for _, rule := range r.rules {
		for _, entry := range rule.SourceTable.Split() {
			if slices.ContainsFunc(known, entry.Match) {
				continue
			}
			for _, t := range sources {
				if misspells(entry, t.ID) && r.ruleOf(t.ID) == passThrough && r.masks(rule, t) {
					return problem("mask-missed", fmt.Sprintf("correct its source-table; or, if %s is to go through as it is, give it a transform with only a source-table", t.ID),
						"the transform for %s matches no table, so %s would reach the sink with the columns that it masks or leaves out", entry, t.ID)
				}
			}
			r.out.Notes = append(r.out.Notes, Note{entry.String(), "no captured table matches this transform", "it applies once one does"})
		}
	}
	return nil
}

var (
	plainName = regexp.MustCompile(`^[\pL\pN_-]+$`)
	notDigits = regexp.MustCompile(`\D+`)
)

// misspells reports whether a selector names a table but for a slip, or without its schema.
// Names with other digits are those of other shards.
func misspells(entry *spec.Selector, id change.TableID) bool {
	parts := entry.Entries()[0]
	name := parts[len(parts)-1]
	if !plainName.MatchString(name) || spec.Nearest(name, []string{id.Name}) == "" ||
		notDigits.ReplaceAllString(name, "") != notDigits.ReplaceAllString(id.Name, "") {
		return false
	}
	id.Name = name
	return entry.Match(id) || len(parts) == 1 || strings.EqualFold(parts[len(parts)-2], id.Schema)
}

// masks reports whether a rule's projection fits a table, and would keep one of its columns from arriving as it is.
func (p *Plan) masks(r *rule, t *change.Table) bool {
	m, err := p.applyRule(r, t)
	if err != nil {
		return false
	}
	for i := range t.Columns {
		if find(m.columns, func(o *output) bool { return o.from == i }) == nil {
			return true
		}
	}
	return false
}
