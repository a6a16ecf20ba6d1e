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
	known := r.known(sources)
	for _, rule := range r.rules {
		for _, entry := range rule.SourceTable.Split() {
			if slices.ContainsFunc(known, entry.Match) {
				continue
			}
			for _, t := range sources {
				if misspells(entry, t.ID) && r.unmasks(rule, t) {
					return problem("mask-missed", fmt.Sprintf("correct its source-table; or, if %s is to go through as it is, give it a transform by its name, ahead of any pattern; a source-table alone will do", t.ID),
						"the transform for %s matches no table, so %s would reach the sink with the columns that it masks or leaves out", entry, t.ID)
				}
			}
			r.out.Notes = append(r.out.Notes, Note{entry.String(), "no captured table matches this transform", "it applies once one does"})
		}
	}
	return nil
}

// known lists the source tables that the pipeline captures, has captured or is about to.
func (r *revision) known(sources []*change.Table) []change.TableID {
	ids := slices.Concat(r.captured, sortedIDs(r.expected))
	for _, t := range sources {
		ids = append(ids, t.ID)
	}
	for _, s := range r.sinks {
		for _, f := range s.Feeds {
			ids = append(ids, f.Source)
		}
	}
	return ids
}

var (
	plainName = regexp.MustCompile(`^[\pL\pN_-]+$`)
	notDigits = regexp.MustCompile(`\D+`)
)

// misspells reports whether a selector names a table but for slips, or without its schema.
func misspells(entry *spec.Selector, id change.TableID) bool {
	parts := entry.Entries()[0]
	name := parts[len(parts)-1]
	if !slipFor(name, id.Name) {
		return false
	}
	id.Name = name
	return entry.Match(id) || len(parts) == 1 || slipFor(parts[len(parts)-2], id.Schema)
}

// slipFor reports whether a part of a selector is a name, or nearly. Names with other digits are those of other shards.
func slipFor(part, name string) bool {
	return plainName.MatchString(part) && spec.Nearest(part, []string{name}) != "" &&
		notDigits.ReplaceAllString(part, "") == notDigits.ReplaceAllString(name, "")
}

// names reports whether a rule has a table by its name, and not by a pattern that would catch any.
func (r *rule) names(id change.TableID) bool {
	return slices.ContainsFunc(r.SourceTable.Entries(), func(parts []string) bool {
		return strings.EqualFold(strings.ReplaceAll(parts[len(parts)-1], `\`, ""), id.Name)
	})
}

// unmasks reports whether a table's own rule passes on a column as it is, where the rule that was meant would fit and not do so.
func (p *Plan) unmasks(meant *rule, t *change.Table) bool {
	own := p.ruleOf(t.ID)
	wanted, err := p.applyRule(meant, t)
	got, ownErr := p.applyRule(own, t)
	if err != nil || ownErr != nil || own.names(t.ID) {
		return false
	}
	for i := range t.Columns {
		plain := func(o output) bool { return o.from == i }
		if slices.ContainsFunc(got.columns, plain) && !slices.ContainsFunc(wanted.columns, plain) {
			return true
		}
	}
	return false
}
