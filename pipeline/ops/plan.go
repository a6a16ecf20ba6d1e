package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"cdc/pipeline/change"
	"cdc/pipeline/checkpoint"
	"cdc/pipeline/connect"
	"cdc/pipeline/expr"
	"cdc/pipeline/plan"
	"cdc/pipeline/spec"
)

// PlanConfig says what to plan.
type PlanConfig struct {
	Pipeline *spec.Pipeline
	Registry connect.Registry
	Log      *slog.Logger
	// NoSink plans a first run into an empty sink, without connecting to it.
	NoSink bool
	// Migration, if not nil, is SQL whose effect on the running pipeline is wanted too.
	Migration *string

	// forFlink says that a hand-over is no obstacle.
	forFlink bool
}

// PlanReport is what the next run would do. Its JSON is the output of `cdc plan --format json`.
type PlanReport struct {
	Pipeline string `json:"pipeline"`
	// Resumes says that the sink holds a checkpoint.
	Resumes bool           `json:"resumes"`
	Tables  []PlannedTable `json:"tables"`
	// Statements are the DDL that would run at the sink.
	Statements []string `json:"statements"`
	Notes      []string `json:"notes"`
	// Problems are why the run would not start.
	Problems  []PlanProblem      `json:"problems"`
	Migration []PlannedStatement `json:"migration,omitzero"`
}

// PlanProblem is a connect.Problem as it is reported.
type PlanProblem struct {
	Rule    string `json:"rule"`
	Message string `json:"message"`
	Help    string `json:"help,omitempty"`
}

// PlannedTable is one source table's way into one sink table.
type PlannedTable struct {
	Source string `json:"source"`
	Sink   string `json:"sink"`
	// Action is what becomes of the sink table: create, alter, adopt or keep.
	Action string `json:"action"`
	// Copy is first, again, continued or none.
	Copy     string          `json:"copy"`
	Filtered bool            `json:"filtered"`
	Key      []string        `json:"key"`
	Columns  []PlannedColumn `json:"columns"`
	// LeftOut lists the source columns that do not arrive as they are.
	LeftOut []string `json:"leftOut,omitempty"`
}

// PlannedColumn is a column of a sink table.
type PlannedColumn struct {
	Name string `json:"name"`
	Type string `json:"type"`
	// From and FromType are the source column's. Both are empty for a computed column.
	From     string `json:"from,omitempty"`
	FromType string `json:"fromType,omitempty"`
}

// planner works out a run as the engine would, and writes nothing.
type planner struct {
	PlanConfig
	report *PlanReport
	kind   connect.SinkKind
	sink   connect.Sink // nil if it is not asked
	state  *checkpoint.State
	layout *plan.Plan
	// dropped holds the sink tables that a migration has dropped so far.
	dropped map[change.TableID]bool
}

// Plan reads the source's catalog and the sink's checkpoint, and says what a run would do.
func Plan(ctx context.Context, cfg PlanConfig) (*PlanReport, error) {
	file := cfg.Pipeline
	from, _ := cfg.Registry.Source(file.Source.Type)
	if from.Open == nil {
		return nil, fmt.Errorf("cdc does not read a %s source itself, so it cannot know its tables\nhelp: `cdc lint` checks the file", from.Type)
	}
	p := &planner{PlanConfig: cfg, state: new(checkpoint.State), dropped: map[change.TableID]bool{}, report: &PlanReport{
		Pipeline: file.Name, Tables: []PlannedTable{}, Statements: []string{}, Notes: []string{}, Problems: []PlanProblem{},
	}}
	config := connect.Config{Pipeline: file.Name, Zone: file.Zone, Log: cfg.Log, Options: file.Source.Options}
	source, err := from.Open(ctx, config)
	if err != nil {
		return nil, fmt.Errorf("source: %w", err)
	}
	defer source.Close()
	tables, err := source.Tables(ctx)
	if err != nil {
		return nil, fmt.Errorf("source: %w", err)
	}
	if len(tables) == 0 && cfg.Migration == nil {
		return nil, errors.New("the source has no table that the file selects\nhelp: check tables, and that the user may read them")
	}
	config.Options = file.Sink.Options
	if err = p.openSink(ctx, config); p.sink != nil {
		defer p.sink.Close()
	}
	if err != nil {
		return nil, fmt.Errorf("sink: %w", err)
	}
	if err = p.start(ctx, tables); err == nil && cfg.Migration != nil {
		return p.report, p.migrate(ctx, source, *cfg.Migration)
	}
	if err == nil && !cfg.forFlink {
		err = p.state.RequireHere(file.Name)
	}
	if problem := new(connect.Problem); errors.As(err, &problem) {
		p.report.Problems, err = append(p.report.Problems, PlanProblem{problem.Rule, problem.Message, problem.Fix}), nil
	}
	return p.report, err
}

func (p *planner) openSink(ctx context.Context, config connect.Config) error {
	p.kind, _ = p.Registry.Sink(p.Pipeline.Sink.Type)
	if p.kind.Declare == nil {
		p.notef("cdc does not run the %s sink itself: types are Flink's, and its DDL is not shown", p.kind.Type)
		p.kind.Name = func(id change.TableID) (string, error) { return id.String(), nil }
		p.kind.Declare = func(t *change.Table, i int) (string, error) { return expr.TypeName(t.Columns[i].Type), nil }
		p.kind.Statements = func(connect.Step) []string { return nil }
	}
	if p.NoSink || p.kind.Open == nil {
		return nil
	}
	sink, err := p.kind.Open(ctx, config)
	if err != nil {
		return err
	}
	p.sink = sink
	p.state, err = checkpoint.Load(ctx, sink, config.Pipeline)
	return err
}

func (p *planner) notef(format string, args ...any) {
	p.report.Notes = append(p.report.Notes, fmt.Sprintf(format, args...))
}

func (p *planner) existing(ctx context.Context, tables ...*change.Table) (map[change.TableID]*change.Table, error) {
	if p.sink == nil {
		return nil, nil
	}
	return p.sink.Describe(ctx, p.layout.SinkIDs(tables...))
}

// start fits the stored layout to the file and the catalog.
func (p *planner) start(ctx context.Context, tables []*change.Table) (err error) {
	p.report.Resumes = p.state.Head.Position != ""
	if p.layout, err = plan.New(p.Pipeline, p.kind, p.state.Sinks); err != nil {
		return err
	}
	p.layout.Captures(tables)
	tables = p.sinceCheckpoint(tables)
	existing, err := p.existing(ctx, tables...)
	if err != nil {
		return err
	}
	outcome, err := p.layout.Load(tables, existing, time.Now())
	if err != nil {
		return err
	}
	p.report.Statements = append(p.report.Statements, p.statements(slices.Concat(p.state.Intent, outcome.Steps))...)
	p.report.Notes = append(p.report.Notes, sentences(outcome.Notes)...)
	actions, copies := p.actions(outcome), p.copies(outcome)
	for _, t := range tables {
		for _, target := range p.layout.Targets(t.ID) {
			planned, err := p.table(target)
			if err != nil {
				return err
			}
			planned.Action, planned.Copy = cmp.Or(actions[target.Table.ID], "keep"), cmp.Or(copies[t.ID], "none")
			p.report.Tables = append(p.report.Tables, planned)
		}
	}
	return p.checkAdoption(ctx, outcome.Adopt)
}

// sinceCheckpoint leaves out the parked tables, and notes those that the log has yet to alter.
func (p *planner) sinceCheckpoint(tables []*change.Table) []*change.Table {
	stored := map[change.TableID]*change.Table{}
	for _, t := range p.state.Schemas {
		stored[t.ID] = t
	}
	return slices.DeleteFunc(tables, func(t *change.Table) bool {
		if progress := p.state.Progress[t.ID]; progress != nil && progress.Parked {
			p.notef("%s is parked until it is backfilled", t.ID)
			return true
		}
		if was := stored[t.ID]; was != nil && !was.SameShape(t) {
			p.notef("%s was altered after the checkpoint; a run follows that DDL from the log, and may take other steps than these", t.ID)
		}
		return false
	})
}

func (p *planner) actions(o plan.Outcome) map[change.TableID]string {
	actions := map[change.TableID]string{}
	for _, s := range o.Steps {
		if actions[s.Table.ID] = cmp.Or(actions[s.Table.ID], "alter"); s.Kind == connect.CreateTable {
			actions[s.Table.ID] = "create"
		}
	}
	for _, id := range o.Adopt {
		actions[id] = "adopt"
	}
	return actions
}

func (p *planner) copies(o plan.Outcome) map[change.TableID]string {
	copies := map[change.TableID]string{}
	if mode := p.Pipeline.Source.Options.String("scan.startup.mode"); !p.report.Resumes && !slices.Contains([]string{"", "initial", "snapshot"}, mode) {
		p.notef("scan.startup.mode is %s, so the rows that are there now are not copied", mode)
		return copies
	}
	for id, progress := range p.state.Progress {
		if progress.Copy != nil {
			copies[id] = "continued"
		}
	}
	for _, id := range o.Copy {
		if copies[id] = "again"; !p.report.Resumes {
			copies[id] = "first"
		}
	}
	for _, id := range o.Fresh {
		copies[id] = "first"
	}
	return copies
}

func (p *planner) table(t *plan.Target) (PlannedTable, error) {
	name, err := p.kind.Name(t.Table.ID)
	if err != nil {
		return PlannedTable{}, err
	}
	planned := PlannedTable{Source: t.Source.ID.String(), Sink: name, Filtered: t.Filtered, Key: t.Table.KeyNames()}
	origins := map[string]string{}
	for _, fed := range p.layout.Sink(t.Table.ID).Feed(t.Source.ID).Columns {
		if fed.Expr == "" && fed.State == "" {
			origins[fed.Name] = cmp.Or(fed.From, fed.Name)
		}
	}
	arrives := map[string]bool{}
	for i, c := range t.Table.Columns {
		column := PlannedColumn{Name: c.Name}
		if column.Type, err = p.kind.Declare(t.Table, i); err != nil {
			return planned, err
		}
		if at := t.Source.Index(origins[c.Name]); at >= 0 {
			from := t.Source.Columns[at]
			column.From, column.FromType, arrives[from.Name] = from.Name, cmp.Or(from.Type.Native.Name, expr.TypeName(from.Type)), true
		}
		planned.Columns = append(planned.Columns, column)
	}
	for _, c := range t.Source.Columns {
		if !arrives[c.Name] {
			planned.LeftOut = append(planned.LeftOut, c.Name)
		}
	}
	return planned, nil
}

func (p *planner) checkAdoption(ctx context.Context, ids []change.TableID) error {
	for _, id := range ids {
		empty, err := p.sink.Empty(ctx, id)
		if err != nil {
			return err
		}
		if !empty {
			return connect.NotEmpty(id, p.Pipeline.Name)
		}
	}
	return nil
}

func (p *planner) statements(steps []connect.Step) (all []string) {
	shown := map[string]bool{}
	for _, s := range steps {
		for _, text := range p.kind.Statements(s) {
			// Each new table comes with the statements that make its schema and types.
			if s.Kind != connect.CreateTable || !shown[text] {
				all, shown[text] = append(all, text), true
			}
		}
	}
	return all
}

func sentences(notes []plan.Note) (all []string) {
	for _, n := range notes {
		all = append(all, n.Table+": "+n.What+"; "+n.Done)
	}
	return all
}
