package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"

	tea "github.com/charmbracelet/bubbletea"
	"github.com/spf13/cobra"

	"cdc/lint"
	"cdc/pipeline/change"
	"cdc/recipes"
	"cdc/scaffold"
	"cdc/tui/theme"
	"cdc/tui/wizard"
)

type initOptions struct {
	path, recipe, source, sink, tables, name, debezium string
	list                                               bool
}

func (a *app) initCommand() *cobra.Command {
	var o initOptions
	cmd := &cobra.Command{
		Use:   "init [FILE]",
		Short: "Write a pipeline: by wizard, from a recipe, from two URLs or from Debezium's configuration",
		Long: `Writes a pipeline to FILE (default pipeline.yaml; - is standard output), with secrets as ${VAR}, and
beside it the SQL that an administrator runs first. It asks before it overwrites anything.

Without flags it is a wizard, which connects and lets you pick tables. With flags it connects to nothing.`,
		Example: `  cdc init
  cdc init orders.yaml --source mysql://cdc@db:3306/shop --tables orders,customers --sink sqlite:replica.db
  cdc init --recipe masking
  cdc init --from-debezium connector.json --sink postgres://cdc@warehouse/analytics`,
		Args: operands,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := alone(cmd, args, "list"); err != nil {
				return err
			}
			if o.list {
				return a.listRecipes()
			}
			o.path = cmp.Or(strings.Join(args, ""), "pipeline.yaml")
			return a.initialize(cmd.Context(), o)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&o.recipe, "recipe", "", "start from the recipe of this `name`")
	flags.BoolVar(&o.list, "list", false, "print the recipes' names")
	flags.StringVar(&o.source, "source", "", "the source's `URL`, such as postgres://user@host:5432/database or sqlite:shop.db")
	flags.StringVar(&o.sink, "sink", "", "the sink's `URL`")
	flags.StringVar(&o.tables, "tables", "", "comma-separated tables or patterns (default every table of the source's database)")
	flags.StringVar(&o.name, "name", "", "the pipeline's name")
	flags.StringVar(&o.debezium, "from-debezium", "", "convert the connector's JSON or properties in this `file`")
	cmd.MarkFlagsMutuallyExclusive("recipe", "source", "from-debezium")
	cmd.MarkFlagsMutuallyExclusive("recipe", "sink")
	return cmd
}

// listRecipes adds their summaries for a person.
func (a *app) listRecipes() error {
	var b strings.Builder
	t := theme.New(a.color(a.out))
	for _, r := range recipes.All() {
		line := r.Name
		if isTerminal(a.out) {
			line = theme.Left(line, 24) + t.Muted.Render(r.Summary)
		}
		b.WriteString(line + "\n")
	}
	_, err := io.WriteString(a.out, b.String())
	return err
}

func (a *app) initialize(ctx context.Context, o initOptions) error {
	switch {
	case o.tables != "" && o.source == "":
		return usagef("--tables goes with --source")
	case o.debezium == "" && (o.source == "") != (o.sink == ""):
		return usagef("--source and --sink go together")
	case o.recipe != "":
		kit, err := scaffold.FromRecipe(a.registry, o.path, o.recipe, o.name)
		if err != nil {
			return err
		}
		return a.deliver(ctx, kit)
	}
	draft, err := a.draftPipeline(ctx, o)
	if err != nil {
		return err
	}
	kit, err := draft.Kit(a.registry, o.path)
	if err != nil {
		return err
	}
	for _, remark := range draft.Remarks {
		a.sayf("%s", theme.Safe(remark))
	}
	return a.deliver(ctx, kit)
}

func (a *app) draftPipeline(ctx context.Context, o initOptions) (d *scaffold.Draft, err error) {
	if o.source == "" && o.debezium == "" {
		return a.askDraft(ctx, o.name)
	}
	d = &scaffold.Draft{Name: o.name}
	if o.sink != "" {
		if d.Sink, err = scaffold.ParseURL(a.registry, scaffold.Sink, o.sink); err != nil {
			return nil, err
		}
	}
	if o.source != "" {
		if d.Source, err = scaffold.ParseURL(a.registry, scaffold.Source, o.source); err != nil {
			return nil, err
		}
		return d, d.Source.Select(o.tables)
	}
	content, err := a.readPipeline(o.debezium)
	if err != nil {
		return nil, err
	}
	if d, err = scaffold.FromDebezium(a.registry, content, d.Sink); err != nil {
		return nil, fmt.Errorf("%s: %w", o.debezium, err)
	}
	d.Name = cmp.Or(o.name, d.Name)
	return d, nil
}

func (a *app) askDraft(ctx context.Context, name string) (*scaffold.Draft, error) {
	if !a.interactive() {
		return nil, usagef("there is no terminal for the wizard; pass --source and --sink, --recipe or --from-debezium")
	}
	m := wizard.New(ctx, wizard.Config{
		Theme: theme.New(a.color(a.out)), Name: name,
		Sources: scaffold.Kinds(a.registry, scaffold.Source), Sinks: scaffold.Kinds(a.registry, scaffold.Sink),
		Probe: func(ctx context.Context, e *scaffold.Endpoint) ([]*change.Table, error) {
			return scaffold.Probe(ctx, a.registry, e)
		},
	})
	if err := runProgram(ctx, tea.NewProgram(m, tea.WithInput(a.in), tea.WithOutput(a.out), tea.WithAltScreen())); err != nil {
		return nil, err
	}
	if m.Draft() == nil {
		return nil, errors.New("cancelled; nothing was written")
	}
	return m.Draft(), nil
}

// deliver writes a kit's files and says what to do next.
func (a *app) deliver(ctx context.Context, kit *scaffold.Kit) error {
	for _, warning := range kit.Warnings {
		a.sayf("warning: %s", lint.Printable(warning))
	}
	if kit.Files[0].Path == "-" {
		a.sayf("%s", lint.Printable(strings.TrimSpace(kit.Setup)))
		_, err := io.WriteString(a.out, kit.Files[0].Text)
		return err
	}
	var taken []string
	for _, f := range kit.Files {
		if _, err := os.Lstat(f.Path); err == nil {
			taken = append(taken, f.Path)
		}
	}
	if taken != nil {
		if err := a.confirm(ctx, "Overwrite "+strings.Join(taken, " and ")+"?"); err != nil {
			return err
		}
	}
	var b strings.Builder
	for _, f := range kit.Files {
		if err := os.WriteFile(f.Path, []byte(f.Text), 0o644); err != nil {
			return err
		}
		fmt.Fprintf(&b, "Wrote %s: %s.\n", f.Path, f.Purpose)
	}
	fmt.Fprintf(&b, "\n%sNext:\n  %s\n", kit.Setup, strings.Join(nextCommands(kit), "\n  "))
	_, err := io.WriteString(a.out, lint.Printable(b.String()))
	return err
}

var needsNoQuotes = regexp.MustCompile(`^[\w./][\w./-]*$`)

func nextCommands(kit *scaffold.Kit) (commands []string) {
	path := kit.Files[0].Path
	if !needsNoQuotes.MatchString(path) {
		path = "'" + strings.ReplaceAll(path, "'", `'\''`) + "'"
	}
	if kit.Runs && kit.Seeded {
		commands = append(commands, "cdc reconcile --sandbox "+path+"   # rehearse it; then put your own servers in the file")
	}
	if len(kit.Variables) > 0 {
		commands = append(commands, "export "+strings.Join(kit.Variables, "=... ")+"=...")
	}
	if !kit.Runs {
		return append(commands, "cdc lint --target flink "+path+"   # whether Flink can run it")
	}
	return append(commands, "cdc lint --connect "+path, "cdc plan "+path, "cdc run "+path)
}
