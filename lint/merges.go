package lint

import (
	"regexp"
	"slices"
	"strings"

	"cdc/pipeline/change"
	"cdc/pipeline/expr"
	"cdc/pipeline/plan"
	"cdc/pipeline/spec"
)

// matcher is a selector or a pattern.
type matcher interface {
	Match(change.TableID) bool
	String() string
}

// merges finds the sink tables that more than one source table can reach.
func (c *checker) merges() {
	if !c.captured.known || c.sink.History {
		return
	}
	reach, reported := map[string]tableSet{}, map[string]bool{} // by sink table
	for i, r := range c.Pipeline.Routes {
		set := c.routeTargets[i]
		if r.SinkTable == "" || reported[r.SinkTable] || r.SourceTable == nil {
			continue
		}
		if strings.Contains(r.SinkTable, "$") || r.ReplaceSymbol != "" && strings.Contains(r.SinkTable, r.ReplaceSymbol) {
			if set.shared(c.captured) == several && c.joinsSchemas(r) {
				c.merge(set, c.Routes[i].At("sink-table"))
			}
			continue
		}
		all, ok := reach[r.SinkTable]
		if !ok {
			all = newTableSet()
		}
		all.add(set)
		if reach[r.SinkTable] = all; all.shared(c.captured) == several {
			reported[r.SinkTable] = true
			c.merge(all, c.Routes[i].At("sink-table"))
		}
	}
	// These name one target for every table.
	for _, key := range []string{"table.identifier", "index"} {
		e := c.Sink.Entry(key)
		if e != nil && e.Usable && !strings.HasSuffix(e.Value, "*") && len(c.Routes) == 0 && c.captured.shared(c.captured) == several {
			c.merge(c.captured, e.Span)
		}
	}
}

// joinsSchemas reports whether a route that keeps table names sends several captured schemas to one.
func (c *checker) joinsSchemas(r spec.Route) bool {
	schema, _, ok := strings.Cut(r.SourceTable.Regexp(), `\.`)
	if !ok || c.idParts() != 2 || r.ReplaceSymbol == "" && strings.Contains(schema, "(") && firstGroup.MatchString(r.SinkTable) {
		return false
	}
	if !c.schemas.known {
		var captured []string
		for _, parts := range c.sourceSelector("tables").Entries() {
			captured = append(captured, parts[max(0, len(parts)-2)])
		}
		c.schemas = newTableSet(captured...)
	}
	return newTableSet(schema).shared(c.schemas) == several
}

// firstGroup matches the references that may bring a route's schema into its target.
var firstGroup = regexp.MustCompile(`\$[01{]`)

func (c *checker) merge(tables tableSet, at spec.Span) {
	var applied []transform
	for _, t := range c.rules {
		if t.tables.shared(tables) > 0 {
			applied = append(applied, t)
		}
	}
	if len(applied) > 0 && !slices.ContainsFunc(applied, func(t transform) bool { return !c.keyTellsOrigin(t) }) {
		return
	}
	help := `project \*, __schema_name__ || '.' || __table_name__ AS shard in a transform, and add shard to its primary-keys`
	for _, t := range applied {
		if i := slices.IndexFunc(t.items, tellsOrigin); i >= 0 {
			help = "add " + t.items[i].Name + " to the primary-keys of each transform"
		}
	}
	c.report(mergedKeys, at, help, "several tables are merged here, and rows with equal keys would collide")
}

func (c *checker) keyTellsOrigin(t transform) bool {
	key := slices.Concat(t.PrimaryKeys, c.sinkKey())
	if t.section.Entry("projection") != nil && t.items == nil {
		return len(key) > 0 // it did not parse, which is reported already
	}
	return slices.ContainsFunc(t.items, func(item expr.Item) bool { return tellsOrigin(item) && slices.Contains(key, item.Name) })
}

// tellsOrigin reports whether an output column says which table its row came from: by name, or as a constant.
func tellsOrigin(item expr.Item) bool {
	if item.Star {
		return false
	}
	origin, constant := false, true
	item.Expr.Walk(func(n *expr.Node) bool {
		if n.Kind == expr.Column {
			constant = false
			origin = origin || slices.Contains([]string{"namespace_name", "schema_name", "table_name", "database_name"}, strings.Trim(n.Text, "_"))
		}
		constant = constant && (n.Kind != expr.Call || len(n.Args) > 0)
		return true
	})
	return origin || constant
}

func (c *checker) sinkKey() (columns []string) {
	for _, option := range plan.KeyOptions {
		columns = append(columns, c.to.List(option)...)
	}
	return columns
}
