package main

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"cdc/lint"
	"cdc/pipeline/ops"
	"cdc/pipeline/reconcile"
	"cdc/pipeline/spec"
	"cdc/tui/dashboard"
)

type devOptions struct {
	// modes has an entry for each of devModes.
	modes    map[string]*bool
	duration time.Duration
}

func (a *app) devCommand() *cobra.Command {
	o := devOptions{modes: map[string]*bool{}}
	cmd := &cobra.Command{
		Use:   "dev [FILE]",
		Short: "Run a pipeline with the live dashboard",
		Long: `Dev runs a pipeline under a live dashboard, and reloads it whenever the file is saved.
If the file names a host beyond this machine, it asks before it writes anything.
With no terminal it prints lines of progress instead.`,
		Example: `  cdc dev --demo
  cdc dev orders.yaml --preview
  cdc dev orders.yaml --sandbox
  cdc dev orders.yaml --for 30s`,
		Args: operands,
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("for") && o.duration <= 0 {
				return usagef("--for must be a positive duration, such as 30s")
			}
			if err := a.sandbox.enter(*o.modes["sandbox"], strings.Join(args, "")); err != nil {
				return err
			}
			return a.dev(cmd.Context(), strings.Join(args, ""), o)
		},
	}
	for _, mode := range a.devModes() {
		o.modes[mode.flag] = cmd.Flags().Bool(mode.flag, false, mode.help)
	}
	cmd.Flags().DurationVar(&o.duration, "for", 0, "stop after this `duration`, catch up and reconcile; exit 1 if the sink differs")
	a.sandbox.addFlags(cmd.Flags())
	return cmd
}

// devRun is one run of cdc dev.
type devRun struct {
	*app
	devSetup
	session ops.Session
	log     *slog.Logger
	// result prints the outcome of --for, once the screen is the shell's again.
	result func() error
}

func (a *app) dev(ctx context.Context, path string, o devOptions) error {
	// A closed terminal must still let the scratch files and the temporary slot go.
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGHUP)
	defer stop()
	content, prepare, err := a.chooseDevMode(ctx, path, o)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "cdc-dev-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	d := &devRun{app: a, devSetup: devSetup{path: path, content: content, dir: dir}, log: a.logger(a.err)}
	logs := new(dashboard.Log)
	if a.interactive() {
		d.log = slog.New(a.lineHandler(logs))
	}
	if err := prepare(ctx, &d.devSetup); err != nil {
		return err
	}
	if d.close != nil {
		defer d.close()
	}
	first, err := d.load(d.content)
	if err != nil {
		return err
	}
	d.session = ops.Session{Path: d.path, Content: d.content, Load: d.load, Workload: d.workload, For: o.duration, Finish: d.finish}
	d.session.Use(first)
	if a.interactive() {
		err = d.onScreen(ctx, logs)
	} else {
		err = d.inLines(ctx)
	}
	if err != nil {
		return err
	}
	a.summarize(d.session.Engine().Snapshot())
	if d.result == nil {
		return nil
	}
	return d.result()
}

// load checks a version of the file. Its error is lint's own text.
func (d *devRun) load(content []byte) (ops.Draft, error) {
	file := d.check(d.path, content)
	if file.Failed() {
		var text strings.Builder
		if err := lint.WriteText(&text, []*spec.File{onlyErrors(file)}, false); err != nil {
			return ops.Draft{}, err
		}
		return ops.Draft{}, errors.New(strings.TrimSpace(text.String()))
	}
	advise(d.log, file)
	return d.draft(file, d.log)
}

// inLines runs the session with no terminal.
func (d *devRun) inLines(ctx context.Context) error {
	d.session.Confirm = d.confirm
	d.session.Edited = func(err error) {
		if err != nil {
			d.sayf("%s\n%s", editRefused, lint.Printable(err.Error()))
		} else {
			d.sayf("reloaded %s", lint.Printable(d.path))
		}
	}
	return d.withProgress(d.snapshot, copyProgress, func() error { return d.session.Run(ctx) })
}

const editRefused = "The edit was not applied; the pipeline goes on as it was."

// finish ends a run with --for.
func (d *devRun) finish(ctx context.Context, draft ops.Draft) error {
	if why := uncomparable(draft); why != "" {
		d.result = func() error {
			d.sayf("not reconciled: %s", why)
			return d.printTables(d.snapshot())
		}
		return nil
	}
	report, err := reconcileDraft(ctx, draft)
	d.result = func() error {
		return d.showReport(context.WithoutCancel(ctx), report, reconcileOptions{format: "text", noBrowse: true})
	}
	return err
}

func reconcileDraft(ctx context.Context, d ops.Draft) (*reconcile.Report, error) {
	return reconcile.Run(ctx, reconcile.Config{Pipeline: d.Pipeline, Source: d.Source, Sink: d.Sink, Log: d.Log})
}

// uncomparable says why a sink is not meant to equal its source, if it is not.
func uncomparable(d ops.Draft) string {
	switch {
	case d.Sample > 0:
		return "a preview holds only a sample of the rows"
	case d.Sink.Forgetful:
		return "the " + d.Sink.Type + " sink keeps no rows"
	}
	return ""
}
