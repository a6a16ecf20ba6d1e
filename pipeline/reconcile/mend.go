package reconcile

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"cdc/pipeline/change"
	"cdc/pipeline/checkpoint"
	"cdc/pipeline/connect"
	"cdc/pipeline/plan"
)

// mendKeys is how many keys' rows are held and written at once.
const mendKeys = 5000

// Overwrite compares again and writes the source's rows over those that differ.
// It is for a sink that no pipeline is writing: nothing orders it with their changes.
func (s *Session) Overwrite(ctx context.Context) (err error) {
	r := s.newRun()
	if err := r.lay(ctx); err != nil {
		return err
	}
	var ids []change.TableID
	for _, p := range r.pairs {
		ids = append(ids, p.shape.ID)
		if p.damage != "" {
			return problem("repair", "mend the table's definition, or let the pipeline's own engine create it", "%s cannot be repaired: %s", p.result.Table, p.damage)
		}
	}
	name := s.repairName()
	owner, err := s.sink.Own(ctx, name)
	if err != nil {
		return fmt.Errorf("sink: %w", err)
	}
	defer owner.Close()
	defer func() {
		ctx := context.WithoutCancel(ctx)
		err = errors.Join(err, checkpoint.Release(ctx, s.sink, name), owner.Forget(ctx))
	}()
	// The other engine may be cdc after all, under another name.
	if err := checkpoint.Claim(ctx, s.sink, s.Sink, name, ids, false); err != nil {
		if refusal := (*connect.Problem)(nil); errors.As(err, &refusal) && refusal.Rule == "table-owned" {
			refusal.Fix = "repair it with that pipeline's file"
		}
		return err
	}
	return r.mend(ctx, owner)
}

// RemoveStrays compares again and deletes the rows of merged tables that belong to none of
// their sources. The pipeline never writes such rows, so it has no change to order this with.
func (s *Session) RemoveStrays(ctx context.Context) (err error) {
	r := s.newRun()
	if err := r.lay(ctx); err != nil {
		return err
	}
	r.pairs = slices.DeleteFunc(r.pairs, func(p *pair) bool { return p.scopes == nil })
	name := s.repairName()
	if s.Sink.Interval { // its staged commits allow a table one writer
		name = s.Pipeline.Name
	}
	owner, err := s.sink.Own(ctx, name)
	if errors.Is(err, connect.ErrOwned) && s.Sink.Interval {
		return problem("repair", "stop it, and repair again", "rows that belong to no source can be deleted from the %s sink only while the pipeline is not running", s.Sink.Type)
	} else if err != nil {
		return fmt.Errorf("sink: %w", err)
	}
	defer owner.Close()
	if !s.Sink.Interval {
		defer func() { err = errors.Join(err, owner.Forget(context.WithoutCancel(ctx))) }()
	}
	return r.mend(ctx, owner)
}

func (s *Session) repairName() string { return s.Pipeline.Name + " (repair)" }

// mend compares the run's pairs and writes over what differs.
func (r *run) mend(ctx context.Context, owner connect.Owner) error {
	var writing sync.Mutex
	r.mender = func(ctx context.Context, p *pair, suspects []*suspect) error {
		for part := range slices.Chunk(suspects, mendKeys) {
			writes, err := p.overwrites(ctx, part)
			if err == nil && p.scopes != nil {
				err = p.checkScopes(ctx)
			}
			if err != nil {
				return err
			}
			writing.Lock()
			err = commit(ctx, owner, writes)
			if writing.Unlock(); err != nil {
				return fmt.Errorf("sink: %w", err)
			}
		}
		return nil
	}
	return r.comparePairs(ctx)
}

// checkScopes makes sure that rows just read are no source's. The checkpoint has a source before the sink has its rows.
func (p *pair) checkScopes(ctx context.Context) error {
	state, err := checkpoint.Load(ctx, p.sink, p.Pipeline.Name)
	if err != nil {
		return fmt.Errorf("sink: %w", err)
	}
	unknown := func(f *plan.Feed) bool { return !p.scopes[scopeName(f.Scope)] }
	i := slices.IndexFunc(state.Sinks, func(s *plan.SinkTable) bool { return s.Table.ID == p.shape.ID })
	if i < 0 || len(state.Intent) > 0 || slices.ContainsFunc(state.Sinks[i].Feeds, unknown) {
		return problem("repair", "let the pipeline catch up, and repair again", "the table's sources are changing, so it is not known which rows belong to none")
	}
	return nil
}

// scopeName is equal for two scopes that select the same rows.
func scopeName(scope []connect.Equal) string {
	var name []byte
	for _, e := range scope {
		name = change.AppendExact(change.AppendExact(name, change.StringValue(e.Column.Name)), change.Normal(e.Column.Type.Kind, e.Value))
	}
	return string(name)
}

func commit(ctx context.Context, owner connect.Owner, writes []connect.Write) error {
	tx, err := owner.Begin(ctx)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if err := tx.Write(ctx, writes); err != nil {
		return err
	}
	return tx.Commit(ctx, nil)
}

// overwrites returns the writes that replace the suspects' rows in the sink.
func (p *pair) overwrites(ctx context.Context, suspects []*suspect) ([]connect.Write, error) {
	l, sink := p.newLookout(), p.inputs[atSink][0]
	// A stale row may meet the condition while its source row does not, and must not be deleted for that.
	l.dropWhere()
	table := sink.query.Table
	keyed := len(table.Key) > 0
	convert := make([]func(change.Value) (change.Value, error), len(table.Columns))
	for i, c := range table.Columns {
		convert[i] = p.exact(p.shape.Columns[i].Type, c.Type)
	}

	var buf change.Buffer
	var misfit error
	removed, added := connect.Write{Table: table}, connect.Write{Table: table}
	wanted := map[string]bool{}
	err := l.look(ctx, atSource, suspects, func(found sighting) {
		start := buf.Cells()
		for i, c := range table.Columns {
			v, err := convert[i](found.row.At(i))
			if err != nil && misfit == nil {
				misfit = problem("repair", "widen the sink's column", "column %q cannot hold the source's value at %s: %v", c.Name, p.name(found.row, false), err)
			}
			buf.Append(v)
		}
		row := buf.Row(start, len(convert))
		if !keyed {
			added.Inserts = append(added.Inserts, row)
		} else if key := string(table.AppendKey(nil, row)); !wanted[key] {
			wanted[key], added.Upserts = true, append(added.Upserts, row)
		}
	})
	if err := errors.Join(err, misfit); err != nil {
		return nil, err
	}
	err = l.look(ctx, atSink, suspects, func(found sighting) {
		if !keyed || !wanted[string(table.AppendKey(nil, found.raw))] {
			removed.Deletes = append(removed.Deletes, buf.AppendRow(found.raw))
		}
	})
	if p.Sink.History {
		return []connect.Write{asEvents(removed, added)}, err
	}
	return []connect.Write{removed, added}, err
}

// asEvents spells a repair for a History sink. Its deletes repeat no more than they must of rows that may predate a mask.
func asEvents(removed, added connect.Write) connect.Write {
	var keys change.Buffer
	w := connect.Write{Table: removed.Table}
	for _, row := range removed.Deletes {
		w.Events = append(w.Events, connect.Change{Op: change.Delete, Before: w.Table.Identifying(&keys, row)})
	}
	for _, row := range slices.Concat(added.Inserts, added.Upserts) {
		w.Events = append(w.Events, connect.Change{Op: change.Insert, After: row})
	}
	return w
}
