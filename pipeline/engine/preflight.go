package engine

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"cdc/pipeline/change"
	"cdc/pipeline/checkpoint"
	"cdc/pipeline/connect"
	"cdc/pipeline/plan"
)

// preflight refuses, before anything is created, whatever can be seen to fail.
func (r *run) preflight() error {
	name := r.cfg.Pipeline.Name
	if r.epoch > 0 {
		state, err := checkpoint.LoadPart(r.ctx, r.sink, name, checkpoint.HeadKey)
		switch {
		case err != nil:
			return err
		case state.Head.Epoch > r.taken && !r.cfg.Standby && !state.Head.StandIn:
			return connect.ErrFenced
		case state.Head.Position == "" && !r.cfg.Sink.Forgetful:
			return &connect.Problem{
				Rule: "checkpoint-gone", Message: fmt.Sprintf("the checkpoint of pipeline %q has gone from the sink: it was retired, or the sink was replaced", name),
				Fix: "to start it anew, run it again, with --adopt if its tables or its slot are still there",
			}
		}
		return nil
	}
	state, err := checkpoint.Load(r.ctx, r.sink, name)
	if err != nil {
		return fmt.Errorf("sink: %w", err)
	}
	if err := state.RequireHere(name); err != nil {
		return err
	}
	if was := state.Source.Type; was != "" && was != r.cfg.Source.Type && !r.cfg.Resnapshot {
		return nameTaken(name, "a "+was+" source")
	}
	if r.cfg.Savepoint != nil {
		if was := r.cfg.Savepoint.Source.Type; was != r.cfg.Source.Type {
			return &connect.Problem{
				Rule: "savepoint", Message: fmt.Sprintf("the savepoint is of a %s source, and this pipeline reads %s", was, r.cfg.Source.Type),
				Fix: "name a savepoint of this pipeline",
			}
		}
		state.Source = r.cfg.Savepoint.Source
	}
	if err := r.checkServers(state.Source.State); err != nil {
		// The owner's hold on the source shows up as findings there.
		if owned, _ := r.sink.Owned(r.ctx, name); owned {
			return connect.ErrOwned
		}
		return err
	}
	if state.Head.Position != "" && r.cfg.Pipeline.Settings.Has("name") {
		return nil
	}
	tables, err := r.source.Tables(r.ctx)
	if err != nil {
		return fmt.Errorf("source: %w", err)
	}
	if state.Head.Position == "" {
		return r.rehearse(tables)
	}
	return CheckDefaultName(name, state, tables)
}

// CheckDefaultName refuses the checkpoint that a file without a name finds, if it is of other tables than the file's.
func CheckDefaultName(name string, state *checkpoint.State, tables []*change.Table) error {
	if len(state.Schemas) > 0 && !overlap(tables, state.Schemas) {
		return nameTaken(name, "other tables, such as "+state.Schemas[0].ID.String())
	}
	return nil
}

func (r *run) checkServers(state string) error {
	found, err := r.source.Check(r.ctx, state)
	if err != nil {
		return fmt.Errorf("source: %w", err)
	}
	atSink, err := r.sink.Check(r.ctx)
	if err != nil {
		return fmt.Errorf("sink: %w", err)
	}
	r.leftOut = nil
	var errs []error
	for _, p := range append(found, atSink...) {
		switch {
		case r.cfg.Resnapshot && errors.Is(p, connect.ErrPositionLost):
		case r.cfg.Adopt && errors.Is(p, connect.ErrNotOurs), r.temporary() && errors.Is(p, connect.ErrNotOurs):
		case p.Warning:
			r.warnings = append(r.warnings, p)
			if errors.Is(p, connect.ErrLeftOut) {
				r.leftOut = append(r.leftOut, p)
			}
		default:
			errs = append(errs, p)
		}
	}
	return errors.Join(errs...)
}

// rehearse plans a first start against the catalog.
func (r *run) rehearse(tables []*change.Table) error {
	trial, err := plan.New(r.cfg.Pipeline, r.cfg.Sink, nil)
	if err != nil {
		return err
	}
	trial.Captures(tables)
	tables = slices.DeleteFunc(tables, func(t *change.Table) bool { return r.cfg.Skip != nil && r.cfg.Skip(t.ID) })
	existing, err := r.sink.Describe(r.ctx, trial.SinkIDs(tables...))
	if err != nil {
		return err
	}
	outcome, err := trial.Load(tables, existing, time.Now())
	if err != nil {
		return err
	}
	_, err = r.checkAdoption(outcome.Adopt)
	return err
}

// checkAdoption refuses tables that hold someone else's rows, and reports whether any has rows.
func (r *run) checkAdoption(ids []change.TableID) (rows bool, err error) {
	for _, id := range ids {
		empty, err := r.sink.Empty(r.ctx, id)
		if err != nil {
			return false, err
		}
		if !empty && !r.cfg.Adopt {
			return false, connect.NotEmpty(id, r.cfg.Pipeline.Name)
		}
		rows = rows || !empty
	}
	return rows, nil
}

func nameTaken(name, what string) error {
	return &connect.Problem{
		Rule:    "name-taken",
		Message: fmt.Sprintf("this sink already has a pipeline named %q, which reads %s", name, what),
		Fix:     "set pipeline.name: to a new name for a new pipeline, or to that name to carry that one on (with --resnapshot for a new source)",
	}
}

func overlap(a, b []*change.Table) bool {
	ids := make(map[change.TableID]bool, len(a))
	for _, t := range a {
		ids[t.ID] = true
	}
	return slices.ContainsFunc(b, func(t *change.Table) bool { return ids[t.ID] })
}
