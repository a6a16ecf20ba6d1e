package ops

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"cdc/pipeline/change"
	"cdc/pipeline/checkpoint"
	"cdc/pipeline/engine"
	"cdc/pipeline/reconcile"
)

// Repair is what it takes to mend the differences of a report.
type Repair struct {
	// Steps describe it, for people. With none there is nothing that a repair could do.
	Steps []string
	// Direct says that another engine runs the pipeline, and must be stopped: rows are written with no ordered path.
	Direct bool

	session *reconcile.Session
	fixes   []reconcile.Fix
	strays  bool
}

// PlanRepair works out a repair and changes nothing.
func PlanRepair(session *reconcile.Session, report *reconcile.Report) *Repair {
	r := &Repair{session: session, Direct: !report.Checkpointed}
	for _, t := range report.Tables {
		if r.Direct && (t.Differing() > 0 || len(t.Faults) > 0) {
			r.Steps = append(r.Steps, fmt.Sprintf("write to %s: add %d, delete %d and overwrite %d rows", t.Table, t.Missing, t.Extra, t.Changed))
		}
		if !r.Direct {
			r.fixes = append(r.fixes, t.Fixes...)
		}
		if t.Strays > 0 {
			r.strays = true
			r.Steps = append(r.Steps, fmt.Sprintf("delete %d of the rows of %s, which belong to none of its sources", t.Strays, t.Table))
		}
	}
	copied := map[change.TableID]bool{}
	for _, f := range r.fixes {
		if f.Copy != "" && !copied[f.Source.ID] {
			copied[f.Source.ID] = true
			r.Steps = append(r.Steps, fmt.Sprintf("copy %s again, since %s", f.Source.ID, f.Copy))
		}
	}
	// A copy serves every sink table of its source, so one is enough.
	asked := map[change.TableID]bool{}
	r.fixes = slices.DeleteFunc(r.fixes, func(f reconcile.Fix) bool {
		id := f.Source.ID
		if !copied[id] {
			r.Steps = append(r.Steps, fmt.Sprintf("read %d of the rows of %s again", f.Rows, id))
			return false
		}
		needless := f.Copy == "" || asked[id]
		asked[id] = asked[id] || !needless
		return needless
	})
	return r
}

// Apply carries the repair out and returns once the sink has it.
func (r *Repair) Apply(ctx context.Context) error {
	s := r.session
	if r.Direct {
		return s.Overwrite(ctx)
	}
	// Strays go first, since under a loose collation one may have the key of a missing row.
	var err error
	if r.strays {
		err = s.RemoveStrays(ctx)
	}
	requests := make([]checkpoint.Request, len(r.fixes))
	for i, f := range r.fixes {
		if requests[i].Table = f.Source.ID; f.Copy == "" {
			requests[i].Keys, requests[i].KeyTypes = f.Keys, f.KeyTypes()
		}
	}
	return errors.Join(err, request(ctx, engine.Config{Pipeline: s.Pipeline, Source: s.Source, Sink: s.Sink, Log: s.Log}, s.OpenSink(), requests...))
}
