// Package engine runs a pipeline: it follows the source's log, reads tables
// beside it, and commits rows and checkpoint to the sink together.
//
// One goroutine, the merge, owns all state and decides the order of everything.
// The log reader, the table readers and the sink writers only do I/O for it.
// docs/architecture.md gives the protocols and their reasons.
package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"cdc/pipeline/change"
	"cdc/pipeline/checkpoint"
	"cdc/pipeline/connect"
	"cdc/pipeline/spec"
	"cdc/pipeline/stats"
)

// standbyPoll is how often a standby asks whether the owner still lives.
const standbyPoll = 500 * time.Millisecond

// Config is a pipeline and how to run it.
type Config struct {
	Pipeline *spec.Pipeline
	Source   connect.SourceKind
	Sink     connect.SinkKind
	Log      *slog.Logger

	// UntilCaughtUp ends the run once every copy is done and the sink holds all
	// that the source had committed at the start.
	UntilCaughtUp bool
	// Adopt allows sink tables with rows, and a slot, that the checkpoint does not own.
	Adopt bool
	// Standby waits for the owner to die, instead of refusing to run beside it.
	Standby bool
	// StandIn marks a short run on behalf of a command. It does not fence a runner that is between two attempts.
	StandIn bool
	// Resnapshot gives up the stored position and copies every table over the sink's rows.
	Resnapshot bool
	// Savepoint, if set, is resumed from in place of the stored position.
	Savepoint *checkpoint.State
	// Skip parks the tables it matches until they are backfilled.
	Skip func(change.TableID) bool
	// Sample, if positive, makes a trial run: it copies about that many rows of
	// each table, and leaves nothing on the source.
	Sample int
}

// Engine runs one pipeline. Its methods are safe for concurrent use.
type Engine struct {
	cfg     Config
	monitor *monitor
	// control carries requests to the merge of whichever attempt is running.
	control chan func(*run)
	done    chan struct{}
	paused  atomic.Bool
	wake    chan struct{}

	// These pass from one attempt to the next.
	epoch   int64 // zero until an attempt has started
	taken   int64 // the last epoch that an attempt took, whether or not it then started
	goals   []*goal
	leftOut []error // why selected tables are not captured
	waited  bool    // it has stood by, so the file is no longer the likely cause of a fault
	// careful says that a write was refused lately, so find and name such rows, and take no row to be new.
	careful atomic.Bool
	// refusals are the reasons, by record key, of requests that could not be begun.
	refusals map[string]string
}

// New prepares an engine. Nothing connects until Run.
func New(cfg Config) *Engine {
	if cfg.Log == nil {
		cfg.Log = slog.New(slog.DiscardHandler)
	}
	return &Engine{
		cfg: cfg, monitor: newMonitor(cfg), control: make(chan func(*run)),
		done: make(chan struct{}), wake: make(chan struct{}, 1), refusals: map[string]string{},
	}
}

// ErrInterrupted says that a run was stopped before it had caught up.
var ErrInterrupted = errors.New("the pipeline stopped before it had caught up")

// Run runs the pipeline, restarting it after passing faults, until it is done or
// ctx ends. Ending ctx is a clean stop: what has arrived is committed first.
func (e *Engine) Run(ctx context.Context) error {
	defer close(e.done)
	err := e.attempts(ctx)
	if err == nil && ctx.Err() == nil { // it has caught up, as far as it could
		err = errors.Join(e.leftOut...)
	}
	if errors.Is(err, ErrInterrupted) && !e.cfg.UntilCaughtUp {
		err = nil
	}
	e.monitor.ended(err)
	return err
}

func (e *Engine) attempts(ctx context.Context) error {
	restarts := newRestarts(e.cfg.Pipeline.Restart)
	for {
		err := e.attempt(ctx)
		var delay time.Duration
		switch {
		case err == nil || errors.Is(err, ErrInterrupted):
			return err
		case ctx.Err() != nil:
			e.cfg.Log.Debug("fault while stopping", "error", err)
			return ErrInterrupted
		case refused(err) && !e.careful.Load():
			e.cfg.Log.Debug("writing row by row", "cause", err)
			e.careful.Store(true)
		case errors.Is(err, errReplan):
		case e.cfg.Standby && errors.Is(err, connect.ErrFenced), (e.cfg.Standby || e.epoch > 0) && errors.Is(err, connect.ErrOwned):
			if !e.waited {
				e.cfg.Log.Info("standing by: another runner owns the pipeline", "pipeline", e.cfg.Pipeline.Name)
			}
			e.monitor.setPhase(stats.Standby)
			e.waited, delay = true, standbyPoll
		case e.epoch == 0 && !e.waited || fatal(err):
			// A fault before the first start is most likely a mistake in the file.
			return explain(err, e.cfg.Pipeline.Name)
		default:
			var ok bool
			if delay, ok = restarts.next(time.Now()); !ok {
				return fmt.Errorf("%w\nhelp: restart-strategy %s allows no more restarts", err, e.cfg.Pipeline.Restart.Strategy)
			}
			e.monitor.restarting(err)
			e.cfg.Log.Warn("restarting", "in", delay.Round(time.Millisecond), "error", err)
		}
		if sleep(ctx, delay) != nil {
			return ErrInterrupted
		}
	}
}

// refused reports whether a sink turned down some row of a write.
func refused(err error) bool {
	var rejected *connect.Rejected
	return errors.Is(err, connect.ErrDuplicate) || errors.As(err, &rejected)
}

func fatal(err error) bool {
	var problem *connect.Problem
	return errors.As(err, &problem) || errors.Is(err, connect.ErrFenced)
}

func explain(err error, pipeline string) error {
	var problem *connect.Problem
	switch {
	case errors.As(err, &problem):
		return err
	case errors.Is(err, connect.ErrOwned):
		return &connect.Problem{
			Rule: "already-running", Err: err,
			Message: fmt.Sprintf("pipeline %q is already running: another runner owns it in this sink", pipeline),
			Fix:     "stop that one, wait for it with --standby, or give this pipeline its own pipeline.name",
		}
	case errors.Is(err, connect.ErrFenced):
		return &connect.Problem{
			Rule: "fenced", Err: err,
			Message: fmt.Sprintf("another runner has taken over pipeline %q, so this one is fenced and has stopped", pipeline),
			Fix:     "nothing was lost; run with --standby to wait for the next takeover",
		}
	}
	return err
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
