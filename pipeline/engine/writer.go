package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"cdc/pipeline/change"
	"cdc/pipeline/connect"
	"cdc/pipeline/stats"
)

// writeUnits is the one writer of the log's changes. A transaction stays open
// from a unit that does not commit to the next that does.
func (r *run) writeUnits() error {
	meter := r.monitor.writer
	defer meter.Set(stats.Idle)
	var tx connect.Tx
	defer func() {
		if tx != nil {
			tx.Rollback()
		}
	}()
	for {
		var u *unit
		select {
		case u = <-r.units:
		case <-r.ctx.Done():
			return nil
		}
		meter.Set(stats.Busy)
		began := time.Now()
		var writes []connect.Write
		var hot *stats.HotKey
		if u.ahead != nil {
			tx, writes, hot = u.takeOver()
		} else {
			hot = u.seal()
			writes = u.writes
		}
		var err error
		if tx, err = r.write(tx, writes, u.commit, u.records); err != nil {
			r.monitor.failedCommit(r.ctx.Err() == nil && !refused(err))
			return err
		}
		if u.commit && r.log != nil {
			r.log.Confirm(u.position)
		}
		meter.Count(u.changes)
		r.monitor.wrote(u, began, hot)
		meter.Set(stats.Idle)
		r.post(func() error { r.takeBack(u); return nil })
	}
}

func (r *run) takeLoader() *stats.Meter {
	meter := r.loaders[len(r.loaders)-1]
	r.loaders = r.loaders[:len(r.loaders)-1]
	return meter
}

// load writes one chunk in a transaction of its own, then calls done in the merge.
func (r *run) load(flows []*flow, writes []connect.Write, done func()) {
	meter := r.takeLoader()
	for _, f := range flows {
		f.loads++
	}
	r.spawn(func() error {
		meter.Set(stats.Busy)
		tx, err := r.write(nil, writes, true, nil)
		meter.Set(stats.Idle)
		if err != nil {
			if tx != nil {
				tx.Rollback()
			}
			return err
		}
		for i := range writes {
			meter.Count(writes[i].Len())
		}
		r.post(func() error {
			for _, f := range flows {
				f.loads--
			}
			r.loaders = append(r.loaders, meter)
			done()
			return nil
		})
		return nil
	})
}

// write applies writes in tx, or in a new transaction, and returns it if it is still open.
func (r *run) write(tx connect.Tx, writes []connect.Write, commit bool, records []connect.Record) (_ connect.Tx, err error) {
	timeout := r.cfg.Pipeline.Checkpoint.Timeout
	ctx, cancel := context.WithTimeout(r.ctx, timeout)
	defer func() {
		if errors.Is(ctx.Err(), context.DeadlineExceeded) && err != nil {
			err = fmt.Errorf("no answer within execution.checkpointing.timeout (%s): %w", timeout, err)
		}
		if err != nil && !fatal(err) {
			err = fmt.Errorf("writing to the sink: %w", err)
		}
		cancel()
	}()
	if tx == nil {
		// The transaction may outlive this call, so it gets the run's context.
		if tx, err = r.owner.Begin(r.ctx); err != nil {
			return nil, err
		}
	}
	writes = r.mend(writes)
	if r.careful.Load() {
		err = r.writeCarefully(ctx, tx, writes)
	} else if len(writes) > 0 {
		err = tx.Write(ctx, writes)
	}
	if flusher, ok := tx.(connect.Flusher); ok && err == nil && !commit {
		err = flusher.Flush(ctx)
	}
	if err != nil || !commit {
		return tx, err
	}
	return nil, tx.Commit(ctx, records)
}

// writeCarefully halves each write that the sink refuses until it has found the rows at fault.
func (r *run) writeCarefully(ctx context.Context, tx connect.Tx, writes []connect.Write) error {
	for _, w := range writes {
		if w.Len() == 0 {
			continue
		}
		err := tx.Try(ctx, w)
		if refused(err) {
			r.troubled.Store(true)
		}
		switch {
		case refused(err) && w.Len() > 1:
			err = r.writeCarefully(ctx, tx, halves(w))
		case refused(err) && len(w.Deletes) == 1 && r.cfg.Pipeline.DeadLetter.Name != "" && r.unmended.closed(w.Table.ID, r.rowID(w.Table, w.Deletes[0])):
			err = nil // the sink cannot even name the row, so it never had it
		case refused(err):
			err = r.reject(ctx, tx, w.Table, onlyRow(w), err)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// carefulFor is how long writes stay careful after a refusal. The next one then costs a restart.
var carefulFor = 10 * time.Minute

// relax ends careful writing once it has long found nothing. It first lets the
// sink catch up, copies included, so that the same row cannot be refused again.
func (r *run) relax() error {
	for {
		if err := sleep(r.ctx, carefulFor); err != nil {
			return err
		}
		if r.troubled.Swap(false) {
			continue
		}
		if err := r.CatchUp(r.ctx); err != nil {
			return err
		}
		if !r.troubled.Load() {
			r.cfg.Log.Debug("writing in bulk again")
			r.careful.Store(false)
			return nil
		}
	}
}

func halves(w connect.Write) []connect.Write {
	a, b := connect.Write{Table: w.Table}, connect.Write{Table: w.Table}
	n := w.Len() / 2
	a.Deletes, b.Deletes = cut(w.Deletes, &n)
	a.Inserts, b.Inserts = cut(w.Inserts, &n)
	a.Upserts, b.Upserts = cut(w.Upserts, &n)
	a.Updates, b.Updates = cut(w.Updates, &n)
	a.Events, b.Events = cut(w.Events, &n)
	return []connect.Write{a, b}
}

// cut takes up to *n elements off the front of s, and lowers *n by as many.
func cut[T any](s []T, n *int) (front, rest []T) {
	k := min(*n, len(s))
	*n -= k
	return s[:k:k], s[k:]
}

func onlyRow(w connect.Write) change.Row {
	if len(w.Events) > 0 {
		return pick(w.Events[0].Op == change.Delete, w.Events[0].Before, w.Events[0].After)
	}
	return slices.Concat(w.Deletes, w.Inserts, w.Upserts, w.Updates)[0]
}
