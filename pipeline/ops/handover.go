package ops

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"cdc/pipeline/change"
	"cdc/pipeline/checkpoint"
	"cdc/pipeline/connect"
)

// Checkpoint reads the pipeline's checkpoint, which is empty if it has never started.
func (o *Operator) Checkpoint(ctx context.Context) (*checkpoint.State, error) {
	return checkpoint.Load(ctx, o.sink, o.name)
}

// HandOver gives a stopped pipeline to Flink. prepare gets the position to go on from while no runner can
// move it, and nothing is changed if it fails. From then on cdc refuses to run the pipeline.
func (o *Operator) HandOver(ctx context.Context, prepare func(change.Position) error) error {
	if state, err := o.Checkpoint(ctx); err != nil {
		return err
	} else if state.Head.Position == "" {
		return o.neverStarted()
	}
	owner, err := o.own(ctx)
	if err != nil {
		return err
	}
	defer owner.Close()
	state, err := o.Checkpoint(ctx)
	if err != nil {
		return err
	}
	if err := o.requireSettled(ctx, state); err != nil {
		return err
	}
	if err := prepare(state.Head.Position); err != nil || state.Handover != nil {
		return err
	}
	return commitRecords(ctx, owner, checkpoint.Put(checkpoint.HandoverKey, checkpoint.Handover{At: time.Now().UTC()}))
}

// requireSettled refuses a sink that is not simply the source at the position, since a position is all that Flink is told.
func (o *Operator) requireSettled(ctx context.Context, state *checkpoint.State) error {
	unsettled := func(format string, args ...any) error {
		fix := "run it with cdc run --until-caught-up, then try again"
		if state.Handover != nil {
			fix = "start Flink from a savepoint of its job, or take the pipeline back with cdc flink recall"
		}
		return &connect.Problem{Rule: "unsettled", Fix: fix, Message: "Flink cannot go on from the checkpoint: " + fmt.Sprintf(format, args...)}
	}
	source, err := o.openSource(ctx)
	if err != nil {
		return fmt.Errorf("source: %w", err)
	}
	defer source.Close()
	if err := requireOwnLog(ctx, source, state); err != nil {
		return err
	}
	unfinished := len(state.Head.Torn)+len(state.Intent)+len(state.Queues) > 0
	for _, request := range state.Requests {
		unfinished = unfinished || request.Refused == ""
	}
	for id, p := range state.Progress {
		if p.Parked {
			return &connect.Problem{Rule: "unsettled", Message: fmt.Sprintf("table %s is parked, so its sink table is out of date", id), Fix: "run cdc backfill for it, or leave it out of tables"}
		}
		unfinished = unfinished || p.Copy != nil || p.Until != "" && !source.Reached(state.Head.Position, p.Until)
	}
	if unfinished {
		return unsettled("a copy, a repair or a schema change is unfinished")
	}
	tables, err := source.Tables(ctx)
	if err != nil {
		return fmt.Errorf("source: %w", err)
	}
	// Flink reads the log from the position with today's schemas.
	for _, t := range tables {
		if !slices.ContainsFunc(state.Schemas, func(stored *change.Table) bool { return stored.ID == t.ID && stored.SameShape(t) }) {
			return unsettled("table %s is new or has been altered since", t.ID)
		}
	}
	if len(state.Schemas) > len(tables) {
		return unsettled("a table has been dropped or left out since")
	}
	if retention, err := source.Retention(ctx, state.Head.Position); err != nil {
		return fmt.Errorf("source: %w", err)
	} else if retention.Lost {
		return unsettled("the source's log no longer reaches back to it")
	}
	registry := connect.Registry{Sources: []connect.SourceKind{o.cfg.Source}, Sinks: []connect.SinkKind{o.cfg.Sink}}
	next, err := Plan(ctx, PlanConfig{Pipeline: o.cfg.Pipeline, Registry: registry, Log: o.cfg.Log, forFlink: true})
	if err != nil {
		return err
	}
	if len(next.Problems) > 0 || slices.ContainsFunc(next.Tables, func(t PlannedTable) bool { return t.Copy != "none" || t.Action != "keep" }) {
		return unsettled("the file has changed since it last ran, as cdc plan shows")
	}
	return nil
}

// requireOwnLog refuses a file that now names another slot than the checkpoint's, whose place in the log is another.
func requireOwnLog(ctx context.Context, source connect.Source, state *checkpoint.State) error {
	if state.Handover != nil { // Flink's hold on the source would be a finding
		return nil
	}
	found, err := source.Check(ctx, state.Source.State)
	if err != nil {
		return fmt.Errorf("source: %w", err)
	}
	for _, p := range found {
		if errors.Is(p, connect.ErrNotOurs) {
			return &connect.Problem{Rule: "unsettled", Message: "Flink cannot go on from the checkpoint: " + p.Message, Fix: "name the source as the file did when it last ran"}
		}
	}
	return nil
}

// Recall takes a pipeline back from Flink, whose job must be stopped. If the job ran, the sink is ahead
// of the position, and replaying the log would not mend every table, so the next run copies them all.
func (o *Operator) Recall(ctx context.Context, ran bool) error {
	owner, err := o.own(ctx)
	if err != nil {
		return err
	}
	defer owner.Close()
	state, err := o.Checkpoint(ctx)
	if err != nil {
		return err
	}
	if ran {
		for _, t := range state.Schemas {
			if _, err := checkpoint.Submit(ctx, o.sink, o.name, checkpoint.Request{Table: t.ID}); err != nil {
				return err
			}
		}
	}
	return commitRecords(ctx, owner, connect.Record{Key: checkpoint.HandoverKey})
}

func commitRecords(ctx context.Context, owner connect.Owner, records ...connect.Record) error {
	tx, err := owner.Begin(ctx)
	if err != nil {
		return err
	}
	return tx.Commit(ctx, records)
}
