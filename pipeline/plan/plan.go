// Package plan turns a pipeline file and source schemas into sink schemas, row
// mappings and the steps that a schema change needs. It does no I/O and reads no clock.
package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"cdc/pipeline/change"
	"cdc/pipeline/connect"
	"cdc/pipeline/spec"
)

// Plan is a pipeline's layout at one point in the log. It is for one goroutine.
// The tables and records that it hands out are never modified afterwards.
type Plan struct {
	file   *spec.Pipeline
	kind   connect.SinkKind
	policy policy
	rules  []*rule
	loops  func(change.TableID) bool

	sinks   map[change.TableID]*SinkTable
	names   map[string]change.TableID // by the sink's own name for them
	sources map[change.TableID]*mapping
	targets map[change.TableID][]*Target

	forgotten map[change.TableID]bool
	expected  map[change.TableID]*change.Table
	captured  []change.TableID
}

// Outcome is what the engine has to do about a start or an event.
type Outcome struct {
	// Steps run in order. Each may be repeated until the next has begun.
	Steps []connect.Step
	// Copy lists the source tables to copy, or copy again.
	Copy []change.TableID
	// Fresh lists those of Copy whose targets hold no row of theirs once Steps have run.
	Fresh []change.TableID
	// Adopt lists sink tables that exist but are not in the stored layout.
	Adopt []change.TableID
	// Moved lists sink tables that were taken for a stored one under a new name, rows and all.
	Moved []change.TableID
	// Changed and Removed list the sink tables whose record to store or delete.
	Changed, Removed []change.TableID
	Notes            []Note
}

// Note says what happened to a table and what was done about it.
type Note struct{ Table, What, Done string }

// New returns the plan of a file, given the records of its last run. Call Load next.
func New(file *spec.Pipeline, sink connect.SinkKind, stored []*SinkTable) (*Plan, error) {
	p := &Plan{
		file: file, kind: sink, policy: newPolicy(file), loops: feedLoop(file),
		sinks: map[change.TableID]*SinkTable{}, names: map[string]change.TableID{},
		sources: map[change.TableID]*mapping{}, targets: map[change.TableID][]*Target{},
		forgotten: map[change.TableID]bool{},
	}
	for i := range file.Transforms {
		r, err := parseRule(&file.Transforms[i])
		if err != nil {
			return nil, err
		}
		p.rules = append(p.rules, r)
	}
	for _, s := range stored {
		p.sinks[s.Table.ID] = s
	}
	return p, nil
}

// Forget lets Load recreate a sink table, or columns of it, that have vanished.
// It does nothing to a table that is intact.
func (p *Plan) Forget(sink change.TableID) { p.forgotten[sink] = true }

// Expect gives Load the source's tables as its catalog has them now. A transform
// may be edited to fit a schema that the log has yet to reach. Such a table then
// has no targets until that schema arrives, and is copied when it does.
func (p *Plan) Expect(catalog []*change.Table) {
	p.expected = make(map[change.TableID]*change.Table, len(catalog))
	for _, t := range catalog {
		p.expected[t.ID] = t
	}
}

// Captures names all of the pipeline's tables to a Load that is given only some, so
// that it does not take the file's mention of another for a misspelling.
func (p *Plan) Captures(tables []*change.Table) {
	for _, t := range tables {
		p.captured = append(p.captured, t.ID)
	}
}

// SinkIDs returns where these tables would go, and where the stored layout has them.
func (p *Plan) SinkIDs(sources ...*change.Table) []change.TableID {
	ids, unplaced := map[change.TableID]bool{}, map[change.TableID]bool{}
	for _, t := range sources {
		routed, _ := p.route(t.ID) // Load and Apply report a bad route
		for _, id := range routed {
			ids[id] = true
		}
		if p.sources[t.ID] == nil {
			unplaced[t.ID] = true
		}
	}
	if len(unplaced) > 0 {
		for id, s := range p.sinks {
			if slices.ContainsFunc(s.Feeds, func(f *Feed) bool { return unplaced[f.Source] }) {
				ids[id] = true
			}
		}
	}
	return sortedIDs(ids)
}

// Targets returns where a source table's rows go. A Target lasts until the source's
// schema or its mapping changes, and its Table until the columns written do.
func (p *Plan) Targets(source change.TableID) []*Target { return p.targets[source] }

// Sinks returns every record, in order of id.
func (p *Plan) Sinks() []*SinkTable {
	return slices.SortedFunc(maps.Values(p.sinks), func(a, b *SinkTable) int { return compareIDs(a.Table.ID, b.Table.ID) })
}

// Sink returns the record of a sink table, or nil.
func (p *Plan) Sink(id change.TableID) *SinkTable { return p.sinks[id] }

// sameName reports whether the sink takes two names for one column.
func (p *Plan) sameName(a, b string) bool {
	return a == b || p.kind.FoldsCase && strings.EqualFold(a, b)
}

// column finds a column of a sink table as the sink would, or returns -1.
func (p *Plan) column(t *change.Table, name string) int {
	return slices.IndexFunc(t.Columns, func(c change.Column) bool { return p.sameName(c.Name, name) })
}

// sameNames reports whether two lists name the same columns, in any order.
func (p *Plan) sameNames(a, b []string) bool {
	return len(a) == len(b) && !slices.ContainsFunc(a, func(name string) bool {
		return !slices.ContainsFunc(b, func(other string) bool { return p.sameName(name, other) })
	})
}

func sortedIDs[V any](m map[change.TableID]V) []change.TableID {
	return slices.SortedFunc(maps.Keys(m), compareIDs)
}

func compareIDs(a, b change.TableID) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Schema, b.Schema), cmp.Compare(a.Name, b.Name))
}

func problem(rule, fix, format string, args ...any) *connect.Problem {
	return &connect.Problem{Rule: rule, Message: fmt.Sprintf(format, args...), Fix: fix}
}

// listed spells a list of columns.
func listed(names []string) string { return "(" + strings.Join(names, ", ") + ")" }
