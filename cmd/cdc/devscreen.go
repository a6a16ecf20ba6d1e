package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	tea "github.com/charmbracelet/bubbletea"

	"cdc/pipeline/stats"
	"cdc/tui/dashboard"
	"cdc/tui/diffview"
	"cdc/tui/theme"
)

// frameRate bounds how soon a key shows. The renderer wakes this often even when nothing has changed.
const frameRate = 10

// screen prepares a dashboard on the terminal.
func (a *app) screen(cfg dashboard.Config) *tea.Program {
	cfg.Theme = theme.New(a.color(a.out))
	return tea.NewProgram(dashboard.New(cfg), tea.WithInput(a.in), tea.WithOutput(a.out),
		tea.WithAltScreen(), tea.WithoutSignalHandler(), tea.WithFPS(frameRate))
}

// runProgram runs a screen until it is quit or ctx ends, and gives the terminal back.
// tea.WithContext would kill it, which closes the input while that is still being read.
func runProgram(ctx context.Context, screen *tea.Program) error {
	defer context.AfterFunc(ctx, screen.Quit)()
	_, err := screen.Run()
	return cmp.Or(ctx.Err(), err)
}

// show runs a dashboard, for which being interrupted is a normal end.
func show(ctx context.Context, screen *tea.Program) error {
	if err := runProgram(ctx, screen); err != nil && !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

// onScreen runs the session under the dashboard. Whichever ends first ends the other.
func (d *devRun) onScreen(ctx context.Context, logs *dashboard.Log) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	screen := d.screen(dashboard.Config{
		Label: d.label, Log: logs, Actions: append(d.keys(ctx), d.actions...),
		Snapshot: func() (stats.Snapshot, error) { return d.snapshot(), nil },
		Tail:     func() []stats.Event { return d.session.Engine().Tail() },
	})
	d.session.Linger = true
	d.session.Confirm = func(ctx context.Context, question string) error { return d.askOnScreen(ctx, screen, question) }
	d.session.Edited = func(err error) {
		if err != nil {
			d.log.Warn("an edit was not applied", "error", err)
			screen.Send(dashboard.Problem{Title: editRefused, Detail: d.redact(err.Error())})
			return
		}
		d.session.Engine().Tail() // so that the first rows of a copy are sampled
		screen.Send(dashboard.Problem{})
		screen.Send(dashboard.Notice{Text: "Reloaded " + d.path + "."})
	}
	d.session.Engine().Tail()
	ended := make(chan error, 1)
	go func() {
		defer stop()
		ended <- d.session.Run(ctx)
	}()
	err := show(ctx, screen)
	stop()
	return errors.Join(err, <-ended)
}

func (d *devRun) snapshot() stats.Snapshot { return d.redacted(d.session.Engine().Snapshot()) }

func (d *devRun) askOnScreen(ctx context.Context, screen *tea.Program, question string) error {
	if d.settings.GetBool("yes") {
		return nil
	}
	answer := make(chan bool, 1)
	screen.Send(dashboard.Problem{}) // it was about an earlier edit
	screen.Send(dashboard.Question{Text: d.redact(question), Answer: answer})
	select {
	case yes := <-answer:
		if !yes {
			return errors.New("It was not confirmed. The next change to the file asks again.") //nolint:staticcheck // shown as a sentence
		}
		return nil
	case <-ctx.Done():
		screen.Send(dashboard.Question{})
		return ctx.Err()
	}
}

// keys are the actions of every mode.
func (d *devRun) keys(ctx context.Context) []dashboard.Action {
	done := func(text string, err error) (dashboard.Notice, error) {
		if err != nil {
			err = errors.New(d.redact(err.Error()))
		}
		return dashboard.Notice{Text: text}, err
	}
	return []dashboard.Action{{
		Key: dashboard.PauseKey, Label: "pause", Help: "Pause, or resume. The source holds its log meanwhile.",
		Do: func(string) (dashboard.Notice, error) {
			e := d.session.Engine()
			e.Pause(e.Snapshot().Phase != stats.Paused)
			return dashboard.Notice{}, nil
		},
	}, {
		Key: "c", Label: "checkpoint", Help: "Commit what has arrived, now.", Working: "Committing…",
		Do: func(string) (dashboard.Notice, error) {
			e := d.session.Engine()
			err := e.Checkpoint(ctx)
			return done(fmt.Sprintf("Checkpoint #%s is durable.", stats.Count(e.Snapshot().Commits)), err)
		},
	}, {
		Key: "b", Label: "re-copy", Help: "Copy the selected table again, while the rest streams.", OnTable: true,
		Confirm: func(table string) string {
			return "Read all of " + table + " again, and write it over the sink's rows?"
		},
		Do: func(table string) (dashboard.Notice, error) {
			return done("Copying "+table+" again.", d.session.Engine().Recopy(ctx, table))
		},
	}, {
		Key: "r", Label: "reconcile", Help: "Compare the sink with the source, row by row.", Working: "Comparing the sink with the source…",
		Do: func(string) (dashboard.Notice, error) {
			draft := d.session.Draft()
			if why := uncomparable(draft); why != "" {
				return dashboard.Notice{Text: "Not reconciled: " + why + ".", Level: stats.Slow}, nil
			}
			report, err := reconcileDraft(ctx, draft)
			if err != nil {
				return done("", err)
			}
			plain := theme.New(false)
			notice := dashboard.Notice{Text: "Reconciled; " + diffview.Verdict(report, plain)}
			if !report.Passed() {
				notice.Level, notice.Detail = stats.Stuck, d.redact(diffview.Text(report, plain, shownDifferences))
			}
			return notice, nil
		},
	}}
}
