package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	tea "github.com/charmbracelet/bubbletea"
	"github.com/spf13/cobra"

	"cdc/pipeline/reconcile"
	"cdc/pipeline/spec"
	"cdc/tui/diffview"
	"cdc/tui/theme"
)

const (
	// shownDifferences is how many a table prints as text, unless --samples says.
	shownDifferences = 10
	maxCleanDays     = 3660
)

type reconcileOptions struct {
	// compare holds the flags that go to the comparison as they are.
	compare                              reconcile.Config
	format, tables, record, requireClean string
	repair, noBrowse, sandbox            bool
	days                                 int
}

func (a *app) reconcileCommand() *cobra.Command {
	var o reconcileOptions
	cmd := &cobra.Command{
		Use:   "reconcile FILE",
		Short: "Compare the sink with the source, row by row",
		Long: `Reconcile compares every row and value of the sink with what the pipeline makes of the source.
It is exact while the source is being written, and works whichever engine runs the pipeline.
It writes nothing unless --repair is given. Exit 0: equal. Exit 1: differences.`,
		Example: `  cdc reconcile orders.yaml
  cdc reconcile orders.yaml --tables shop.orders --where "created > '2026-01-01'" --format json
  cdc reconcile orders.yaml --against-table orders_legacy --record history.jsonl --require-clean 14d
  cdc reconcile orders.yaml --repair
  cdc reconcile orders.yaml --sandbox --seed sample.sql`,
		Args: operands,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := errors.Join(o.check(), a.sandbox.enter(o.sandbox, args[0])); err != nil {
				return err
			}
			if o.sandbox {
				return a.rehearse(cmd.Context(), args[0], o)
			}
			return a.reconcile(cmd.Context(), args[0], o)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&o.format, "format", "table", "how to print the result: table, json or junit")
	flags.StringVar(&o.tables, "tables", "", "compare only the source or sink `tables` that match")
	flags.StringVar(&o.compare.Where, "where", "", "compare only the rows that meet a `condition` on the sink's columns")
	flags.StringVar(&o.compare.Against, "against-table", "", "compare the pipeline's table with another `table` of the sink, over their shared columns")
	flags.BoolVar(&o.repair, "repair", false, "show a plan, ask, mend the differences and compare again")
	flags.StringVar(&o.record, "record", "", "append the result to a history `file`")
	flags.StringVar(&o.requireClean, "require-clean", "", "fail unless the history has a clean run on each of the last `days`, such as 14d")
	flags.IntVar(&o.compare.Parallel, "parallel", 0, "`reads` at once on each side (default one for two cores, up to 4)")
	flags.IntVar(&o.compare.RateLimit, "rate-limit", 0, "the most `rows` to scan in a second on each side")
	flags.DurationVar(&o.compare.Wait, "wait", 0, "how long to bear with a sink that shows no progress (default 30s, or 10s if another engine writes it)")
	flags.IntVar(&o.compare.Samples, "samples", 0, "`rows` to describe for each table (default 10 in a table, else 100)")
	flags.BoolVar(&o.noBrowse, "no-browse", false, "on a terminal, print the result without opening the browser of differences")
	flags.BoolVar(&o.sandbox, "sandbox", false, "rehearse the pipeline between throw-away servers, with schema changes and a crash, and compare those")
	a.sandbox.addFlags(flags)
	return cmd
}

func (o *reconcileOptions) check() (err error) {
	c := &o.compare
	if o.tables != "" {
		if c.Tables, err = spec.ParseSelector(o.tables); err != nil {
			return usagef("--tables: %v", err)
		}
	}
	if o.requireClean != "" {
		number, ok := strings.CutSuffix(o.requireClean, "d")
		if o.days, err = strconv.Atoi(number); !ok || err != nil || o.days < 1 || o.days > maxCleanDays {
			return usagef("--require-clean takes a number of days, from 1d to %dd", maxCleanDays)
		}
	}
	switch {
	case c.Parallel < 0 || c.RateLimit < 0 || c.Wait < 0 || c.Samples < 0:
		return usagef("--parallel, --rate-limit, --wait and --samples cannot be negative")
	case o.days > 0 && o.record == "":
		return usagef("--require-clean needs the history file that --record names")
	case o.repair && c.Against != "":
		return usagef("--repair reads rows from the source, so it does not go with --against-table")
	}
	return oneOf("format", o.format, "table", "json", "junit")
}

func (a *app) reconcile(ctx context.Context, path string, o reconcileOptions) error {
	file, err := a.load(path)
	if err != nil {
		return err
	}
	pipeline, err := a.engineConfig(file)
	if err != nil {
		return err
	}
	var history []reconcile.Entry
	if o.record != "" {
		if history, err = reconcile.ReadHistory(o.record); err != nil {
			return err
		}
	}
	cfg := o.compare
	cfg.Pipeline, cfg.Source, cfg.Sink, cfg.Log = pipeline.Pipeline, pipeline.Source, pipeline.Sink, pipeline.Log
	cfg.Progress = a.reconcileProgress()
	session, err := reconcile.Open(ctx, cfg)
	if err != nil {
		return err
	}
	defer session.Close()
	report, err := session.Compare(ctx)
	if err == nil && o.repair && !report.Equal {
		report, err = a.repair(ctx, session, report, o)
	}
	if err != nil {
		if ctx.Err() != nil && errors.Is(err, context.Canceled) && !o.repair {
			return errors.New("interrupted before the comparison was done")
		}
		return err
	}
	if o.days > 0 {
		report.Gate = reconcile.CheckGate(history, report.Entry(), o.days)
	}
	if err := o.note(report.Entry()); err != nil {
		return err
	}
	return a.showReport(ctx, report, o)
}

// note adds an entry to the history, if one is kept.
func (o *reconcileOptions) note(e reconcile.Entry) error {
	if o.record == "" {
		return nil
	}
	return reconcile.Record(o.record, e)
}

// showReport prints a report as the options say, and returns errFindings unless it has passed.
func (a *app) showReport(ctx context.Context, report *reconcile.Report, o reconcileOptions) (err error) {
	for i, note := range report.Notes {
		report.Notes[i] = a.redact(note)
	}
	switch o.format {
	case "json":
		err = report.WriteJSON(printableJSON{a.out})
	case "junit":
		err = report.WriteJUnit(a.out)
	default:
		styles := theme.New(a.color(a.out))
		_, err = fmt.Fprint(a.out, diffview.Text(report, styles, o.shown()))
		if browser := diffview.NewBrowser(report, styles); err == nil && browser != nil && a.interactive() && !o.noBrowse && !o.repair {
			err = runProgram(ctx, tea.NewProgram(browser, tea.WithAltScreen(), tea.WithInput(a.in), tea.WithOutput(a.out)))
		}
	}
	if err == nil && !report.Passed() {
		return errFindings
	}
	return err
}

func (o *reconcileOptions) shown() int {
	if o.compare.Samples > 0 {
		return o.compare.Samples
	}
	return shownDifferences
}

// reconcileProgress prints a line now and then, so a short run prints none.
func (a *app) reconcileProgress() func(reconcile.Progress) {
	last, rows := time.Now(), int64(0)
	return func(p reconcile.Progress) {
		elapsed := time.Since(last)
		if elapsed < copyProgress {
			return
		}
		rate := float64(max(0, p.Rows-rows)) / elapsed.Seconds()
		last, rows = time.Now(), p.Rows
		line := fmt.Sprintf("comparing: %d of %s done, %d rows at %.0f/s", p.Done, counted(p.Tables, "table"), p.Rows, rate)
		if rate > 0 && p.Estimate > p.Rows {
			line += fmt.Sprintf(", ETA %s", time.Duration(float64(p.Estimate-p.Rows)/rate+1)*time.Second)
		}
		if p.Suspects > 0 {
			line += "; checking " + counted(int(p.Suspects), "row") + " again"
		}
		a.sayf("%s", line)
	}
}
