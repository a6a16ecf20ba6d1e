package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"cdc/pipeline/change"
	"cdc/pipeline/connect"
	"cdc/pipeline/expr"
	"cdc/pipeline/spec"
)

// rule is a parsed transform.
type rule struct {
	*spec.Transform
	items  []expr.Item
	filter *expr.Node
}

var passThrough = &rule{Transform: &spec.Transform{}, items: []expr.Item{{Star: true}}}

func parseRule(t *spec.Transform) (*rule, error) {
	r := &rule{Transform: t, items: passThrough.items}
	var err error
	if strings.TrimSpace(t.Projection) != "" {
		if r.items, err = expr.ParseProjection(t.Projection); err != nil {
			return nil, exprProblem(err, "the projection for %s", t.SourceTable)
		}
	}
	if strings.TrimSpace(t.Filter) != "" {
		if r.filter, err = expr.Parse(t.Filter); err != nil {
			return nil, exprProblem(err, "the filter for %s", t.SourceTable)
		}
	}
	return r, nil
}

func exprProblem(err error, format string, args ...any) *connect.Problem {
	message, fix := err.Error(), ""
	if e := (*expr.Error)(nil); errors.As(err, &e) {
		message, fix = e.Message, e.Help
	}
	p := problem("transform", cmp.Or(fix, "edit the transform and run again"), "%s: %s", fmt.Sprintf(format, args...), message)
	p.Err = err
	return p
}

// mapping is a rule applied to one schema of a source table, before any sink table is considered.
type mapping struct {
	*rule
	source  *change.Table
	scope   expr.Scope
	columns []output
	key     []int // indexes columns
	// test is the compiled filter. Like an output's program it is only inspected: each Target compiles its own.
	test        *expr.Program
	filterPrint string
	sinks       []change.TableID
}

// output is a column of a projection.
type output struct {
	change.Column // with the source column's ID, if it is plain
	// from is the source column, or -1 for a computed one.
	from    int
	node    *expr.Node
	program *expr.Program
	print   string
	// constant is the value that every row has, if fixed is set.
	constant change.Value
	fixed    bool
}

func (o *output) volatile() bool { return o.program != nil && !o.program.Deterministic }

func (o *output) reads() []int {
	if o.program != nil {
		return o.program.Reads
	}
	return []int{o.from}
}

func (m *mapping) output(name string) int {
	return slices.IndexFunc(m.columns, func(o output) bool { return o.Name == name })
}

// ruleOf returns the first transform that matches a table.
func (p *Plan) ruleOf(id change.TableID) *rule {
	if i := slices.IndexFunc(p.rules, func(r *rule) bool { return r.SourceTable.Match(id) }); i >= 0 {
		return p.rules[i]
	}
	return passThrough
}

// applyRule works out the columns that a rule makes of a table.
func (p *Plan) applyRule(r *rule, t *change.Table) (*mapping, error) {
	options := p.file.Source.Options
	m := &mapping{rule: r, source: t, columns: make([]output, 0, len(r.items)), scope: expr.Scope{
		Table: t, Metadata: options.List("metadata.list"), Database: sourceDatabase(options), Zone: p.file.Zone,
	}}
	for _, item := range m.items {
		if err := m.addItem(item); err != nil {
			return nil, err
		}
	}
	return m, nil
}

// project applies a table's transform.
func (p *Plan) project(t *change.Table) (*mapping, error) {
	m, err := p.applyRule(p.ruleOf(t.ID), t)
	if err != nil {
		return nil, err
	}
	if err := m.compileFilter(); err != nil {
		return nil, err
	}
	if err := m.chooseKey(p.keyNames(m.rule)); err != nil {
		return nil, err
	}
	if p.kind.KeysPartitions {
		m.keyPartitions()
	}
	return m, cmp.Or(p.checkNames(m), p.checkKey(m))
}

// sourceDatabase returns the database of a source whose table ids may leave it out.
func sourceDatabase(options spec.Values) string {
	if name := cmp.Or(options.String("database-name"), options.String("database")); name != "" {
		return name
	}
	first, _, _ := strings.Cut(strings.ReplaceAll(options.String("tables"), `\.`, ""), ",")
	if parts := strings.Split(first, "."); len(parts) == 3 {
		return strings.Trim(parts[0], "( ")
	}
	return ""
}

func (m *mapping) addItem(item expr.Item) error {
	if item.Star {
		first := len(m.columns) == 0
		m.columns = slices.Grow(m.columns, len(m.source.Columns))
		for i, c := range m.source.Columns {
			if first || m.output(c.Name) < 0 { // a * never undoes an earlier mask
				m.columns = append(m.columns, output{Column: c, from: i})
			}
		}
		return nil
	}
	o, err := m.compileItem(item)
	if err != nil {
		return exprProblem(err, "column %q in the projection of %s", item.Name, m.source.ID)
	}
	if i := m.output(o.Name); i >= 0 {
		m.columns[i] = o
	} else {
		m.columns = append(m.columns, o)
	}
	return nil
}

func (m *mapping) compileItem(item expr.Item) (output, error) {
	program, err := expr.Compile(item.Expr, m.scope)
	if err != nil {
		return output{}, err
	}
	if program.Column >= 0 {
		o := output{Column: m.source.Columns[program.Column], from: program.Column}
		o.Name = item.Name
		return o, nil
	}
	o := output{
		Column: change.Column{Name: item.Name, Type: program.Type, NotNull: program.NotNull},
		from:   -1, node: item.Expr, program: program, print: m.exprPrint(item.Expr, program),
	}
	if program.Deterministic && len(program.Reads) == 0 {
		v, err := program.Eval(change.Row{}, &expr.Meta{})
		o.constant, o.fixed = v.Clone(), true
		return o, err
	}
	return o, nil
}

func (m *mapping) compileFilter() (err error) {
	if m.filter == nil {
		return nil
	}
	if m.test, err = m.filterProgram(); err != nil {
		return exprProblem(err, "the filter of %s", m.source.ID)
	}
	m.filterPrint = m.exprPrint(m.filter, m.test)
	m.filter.Walk(func(n *expr.Node) bool {
		if i := m.output(n.Text); n.Kind == expr.Column && i >= 0 && m.columns[i].print != "" {
			m.filterPrint = fingerprint([]byte(m.filterPrint + m.columns[i].print))
		}
		return true
	})
	return nil
}

func (m *mapping) filterProgram() (*expr.Program, error) {
	scope := m.scope
	scope.Aliases = m.items
	return expr.CompileFilter(m.filter, scope)
}

// exprPrint changes whenever the expression could give an old row another value:
// with its text, its inputs and their form, and the time zone if time is involved.
func (m *mapping) exprPrint(n *expr.Node, program *expr.Program) string {
	text, zoned := []byte(n.Source()), program.Type.Kind.Temporal()
	reads := slices.SortedFunc(slices.Values(program.Reads), func(a, b int) int {
		return cmp.Compare(m.source.Columns[a].Name, m.source.Columns[b].Name)
	})
	for _, i := range reads {
		c := m.source.Columns[i]
		kind := c.Type.Kind
		if kind.Integer() {
			kind = change.BigInt
		}
		text, zoned = fmt.Appendf(text, ";%d %s %s %d", c.ID, c.Name, kind, c.Type.Scale), zoned || kind.Temporal()
	}
	n.Walk(func(n *expr.Node) bool {
		zoned = zoned || n.Kind == expr.Call && strings.Contains(n.Text, "TIME")
		return true
	})
	if zoned {
		text = append(text, cmp.Or(m.scope.Zone, time.UTC).String()...)
	}
	return fingerprint(text)
}
