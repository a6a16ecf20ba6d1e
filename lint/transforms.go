package lint

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"cdc/pipeline/expr"
	"cdc/pipeline/plan"
	"cdc/pipeline/spec"
)

var (
	badExpression = &Rule{"expression", spec.Error, "A projection or filter does not parse, or cannot be computed.",
		"Offline this covers syntax, unknown functions, argument counts and literals. With --connect, columns and their types are checked too."}
	bareAlias = &Rule{"bare-alias", spec.Warning, "A name follows a column with neither AS nor a comma.",
		"`id name` is the column id renamed to name. It is usually a forgotten comma."}
	nullComparison = &Rule{"null-comparison", spec.Warning, "A comparison treats NULL otherwise than it seems to.",
		"Logic is two-valued, as in Flink CDC: x <> 'a' and x NOT IN (...) are true when x is NULL, so a filter keeps the row where SQL drops it, and x = NULL is never true. Say what is meant with IS NULL or IS NOT NULL."}
	likePattern = &Rule{"like-pattern", spec.Warning, "A LIKE pattern is read as a regular expression.",
		"A pattern with % in it is SQL's. Any other is Flink CDC's: a regular expression that may match anywhere in the text. Flink CDC reads every pattern that way, so --target flink reports those with %."}
	unlistedMetadata = &Rule{"unlisted-metadata", spec.Warning, "An expression uses op_ts, which the source is not asked for.",
		"It is a metadata column only if the source's metadata.list names it. Otherwise the table must have such a column."}
	fixedColumns = &Rule{"fixed-columns", spec.Note, "A projection has no *, so columns added to the source never reach the sink.",
		`That is what a projection that hides columns wants. To follow the source, start with \* and override single columns by name.`}
	keyNotProjected = &Rule{"key-not-projected", spec.Error, "A key column is not among the projection's columns.",
		"Updates and deletes could not find their row. Offline the source's key is not known, so a projection without * or primary-keys in which no column looks like a key gets a warning."}
	unmarkedDelete = &Rule{"unmarked-delete", spec.Warning, "SOFT_DELETE keeps deleted rows, and nothing marks them.",
		"Project __data_event_type__, which is -D for such a row."}

	transformRules = []*Rule{badExpression, bareAlias, nullComparison, likePattern, unlistedMetadata, fixedColumns, keyNotProjected, unmarkedDelete}
)

// transform is a rule of the transform block, with what the checks have learnt of it.
type transform struct {
	spec.Transform
	section *spec.Section
	tables  tableSet
	items   []expr.Item // nil without a projection that parses
}

func (c *checker) transforms() {
	for i := range c.rules {
		t := &c.rules[i]
		if e := t.section.Entry("projection"); t.Projection != "" {
			c.projection(t, e)
		} else if e == nil || e.Null || e.Usable {
			c.softDelete(t)
		}
		if e := t.section.Entry("filter"); t.Filter != "" {
			n, err := expr.Parse(t.Filter)
			if !c.fault(e, err) {
				c.expression(e, n, expr.CheckFilter)
				c.nullsPass(e, n, testedForNull(n))
			}
		}
	}
}

// fault reports an expression's error, if there is one.
func (c *checker) fault(e *spec.Entry, err error) bool {
	var fault *expr.Error
	if errors.As(err, &fault) {
		help := fault.Help
		if help == "" {
			help = "correct the " + e.Key
		}
		c.report(badExpression, within(e, fault.Span), help, "%s", fault.Message)
	}
	return err != nil
}

func within(e *spec.Entry, span expr.Span) spec.Span { return e.Within(span.Start, span.End) }

var keyLike = regexp.MustCompile(`(?i)id$|key|code|(^|_)(no|nr|num|number|sku|pk)$`)

func (c *checker) projection(t *transform, e *spec.Entry) {
	items, err := expr.ParseProjection(t.Projection)
	if c.fault(e, err) {
		return
	}
	t.items = items
	var names []string
	for _, item := range items {
		if item.Star {
			continue
		}
		names = append(names, item.Name)
		c.expression(e, item.Expr, expr.Check)
		if item.BareAlias && item.Expr.Kind == expr.Column {
			c.report(bareAlias, within(e, item.NameSpan), "put a comma before it, or AS", "this renames %s to %s", item.Expr.Text, item.Name)
		}
	}
	c.softDelete(t)
	if len(names) < len(items) {
		return
	}
	c.report(fixedColumns, e.KeySpan, `if they should, start the projection with \*`, "columns added to the source will not reach the sink, since the projection lists its own")
	c.projected(t.section.Entry("primary-keys"), t.PrimaryKeys, names)
	c.projected(t.section.Entry("partition-keys"), slices.DeleteFunc(slices.Clone(t.PartitionKeys), func(k string) bool { return strings.Contains(k, "(") }), names)
	for _, key := range plan.KeyOptions {
		c.projected(c.Sink.Entry(key), c.to.List(key), names)
	}
	if t.section.Entry("primary-keys") == nil && len(c.sinkKey()) == 0 && !slices.ContainsFunc(names, keyLike.MatchString) {
		c.report(keyNotProjected, e.KeySpan, "project the table's key, or name it in primary-keys; --connect checks against the real one",
			"no column of this projection looks like a key").Severity = spec.Warning
	}
}

// projected checks that the columns an option lists are among a projection's.
func (c *checker) projected(e *spec.Entry, columns, names []string) {
	for _, column := range columns {
		if slices.Contains(names, column) {
			continue
		}
		help := "add it to the projection"
		if near := spec.Nearest(column, names); near != "" {
			help = `did you mean "` + near + `"?`
		}
		at := strings.Index(e.Value, column)
		c.report(keyNotProjected, e.Within(at, at+len(column)), help, "%s names %q, which the projection leaves out", e.Key, column)
	}
}

func (c *checker) softDelete(t *transform) {
	if t.SoftDelete && !strings.Contains(t.Projection, "__data_event_type__") {
		c.report(unmarkedDelete, t.section.At("converter-after-transform"), `project \*, __data_event_type__ AS op`, "deleted rows will stay in the sink and look like live ones")
	}
}

func (c *checker) expression(e *spec.Entry, root *expr.Node, check func(*expr.Node) error) {
	root.Walk(func(n *expr.Node) bool {
		c.node(e, n)
		return true
	})
	c.fault(e, check(c.withoutUserCalls(e, root)))
}

// withoutUserCalls returns the tree with each call of a user-defined function
// replaced by a column, whose type is as unknown. It checks their arguments.
func (c *checker) withoutUserCalls(e *spec.Entry, n *expr.Node) *expr.Node {
	if len(c.Functions) == 0 {
		return n
	}
	clone := *n
	clone.Args = nil
	for _, arg := range n.Args {
		clone.Args = append(clone.Args, c.withoutUserCalls(e, arg))
	}
	if n.Kind != expr.Call || !containsFold(c.Pipeline.Functions, n.Text) {
		return &clone
	}
	for _, arg := range clone.Args {
		c.fault(e, expr.Check(arg))
	}
	clone.Kind, clone.Args = expr.Column, nil
	return &clone
}

func (c *checker) node(e *spec.Entry, n *expr.Node) {
	if c.target == Flink {
		c.flinkNode(e, n)
	}
	switch {
	case n.Kind == expr.Column && n.Text == "op_ts" && c.source.Type != "" && !slices.Contains(c.from.List("metadata.list"), n.Text) && !c.waiting("metadata.list"):
		c.report(unlistedMetadata, within(e, n.At), "add metadata.list: op_ts to the source", "op_ts is not in the source's metadata.list")
	case n.Kind != expr.Operator:
	case strings.HasSuffix(n.Text, "LIKE") && n.Args[1].Kind == expr.String && !expr.SQLPattern(n.Args[1].Text):
		c.report(likePattern, within(e, n.Args[1].Span), "use = for the whole text, or % for SQL's wildcard", "without a %%, this pattern is a regular expression that may match anywhere in the text")
	case slices.Contains([]string{"=", "<>", "!="}, n.Text) && slices.ContainsFunc(n.Args, func(a *expr.Node) bool { return a.Kind == expr.Null }):
		c.report(nullComparison, within(e, n.Span), "write IS NULL or IS NOT NULL", "a comparison with NULL gives the same answer for every row")
	}
}

// nullsPass finds the negative tests of a filter that let NULL through, on columns that it never tests for NULL.
func (c *checker) nullsPass(e *spec.Entry, n *expr.Node, tested map[string]bool) {
	if n.Kind != expr.Operator {
		return
	}
	switch n.Text {
	case "AND", "OR":
		for _, arg := range n.Args {
			c.nullsPass(e, arg, tested)
		}
	case "<>", "!=", "NOT IN", "NOT BETWEEN":
		column := n.Args[0]
		if column.Kind != expr.Column || isMetadata(column) || n.Args[1].Kind == expr.Null || tested[column.Text] {
			return
		}
		name := expr.QuoteName(column.Text)
		c.report(nullComparison, within(e, n.Span), "add AND "+name+" IS NOT NULL to drop those rows, or OR "+name+" IS NULL to keep them",
			"this is true when %s is NULL, so the filter keeps rows that SQL would drop", name)
	}
}

func testedForNull(filter *expr.Node) map[string]bool {
	columns := map[string]bool{}
	filter.Walk(func(n *expr.Node) bool {
		if n.Kind == expr.Operator && strings.HasSuffix(n.Text, " NULL") {
			columns[n.Args[0].Text] = true
		}
		return true
	})
	return columns
}

func isMetadata(column *expr.Node) bool {
	is, _ := expr.IsMetadata(column.Text)
	return is
}
