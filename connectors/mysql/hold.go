package mysql

import (
	"context"
	"slices"

	"cdc/connectors/mysql/binlog"
)

// holding keeps back events that may yet be undone: those after a savepoint, and those of XA transactions.
type holding struct {
	// holds says that the current transaction's events go to held.
	holds      bool
	held       spool
	savepoints []savepoint
	prepared   map[string]*preparedTx

	// After a restart the log is read again from replayFrom, only to find the undecided
	// XA transactions. replayed is how far that has come, and nil once it is over.
	replayFrom, replayed *binlog.Position
	// old says that the current transaction was delivered before the restart.
	old bool
}

type savepoint struct {
	name string
	size int64
}

type preparedTx struct {
	events spool
	from   *binlog.Position
	order  uint64
}

// handle sorts out what was committed, and applies it.
func (l *log) handle(ctx context.Context, e binlog.Event) error {
	if tx := l.stream.Tx; tx.ID != l.current.ID && tx.ID != 0 {
		l.mu.Lock()
		l.current = tx
		l.mu.Unlock()
		l.old = l.replayed != nil && l.at.Covers(l.stream)
	}
	if err := l.steer(ctx, e); err != nil || !e.Boundary {
		return err
	}
	if l.replayed != nil {
		if l.replayed.Advance(l.stream); l.replayed.Reached(l.at) {
			l.replayed = nil
		}
	}
	l.holds, l.savepoints = false, l.savepoints[:0]
	return l.deliver(ctx, &l.held)
}

func (l *log) steer(ctx context.Context, e binlog.Event) error {
	switch e.Kind {
	case binlog.TableMap, binlog.Rows, binlog.Query:
		if l.holds {
			return l.held.add(e)
		}
		if !l.old {
			return l.apply(ctx, e)
		}
	case binlog.StartXA:
		l.holds = true
	case binlog.Savepoint:
		l.holds, l.savepoints = true, append(l.savepoints, savepoint{e.Name, l.held.Size()})
	case binlog.RollbackTo, binlog.Rollback:
		l.rollback(e.Name)
	case binlog.Prepare:
		from := l.at.Clone()
		if l.replayed != nil {
			from = l.replayFrom
		}
		l.prepared[e.Name], l.held = &preparedTx{events: l.held, from: from, order: l.stream.Tx.ID}, spool{}
	case binlog.CommitXA, binlog.RollbackXA:
		return l.decide(ctx, e)
	case binlog.Incident:
		if !l.old {
			l.staleWhere("the server logged an incident, so changes are missing from its binlog", everyTable)
		}
	}
	return nil
}

// rollback undoes what followed a savepoint or, given no name, the whole transaction. The
// server logs undone rows only if the transaction also changed something that cannot be undone.
func (l *log) rollback(name string) {
	for i, s := range slices.Backward(l.savepoints) {
		if s.name == name {
			l.held.Truncate(s.size)
			l.savepoints = l.savepoints[:i+1]
			return
		}
	}
	l.held.Truncate(0)
	l.staleWhere("a transaction was rolled back after its rows were logged", func(t *table) bool { return t.lastTx == l.stream.Tx.ID })
}

func (l *log) decide(ctx context.Context, e binlog.Event) error {
	tx := l.prepared[e.Name]
	if tx == nil {
		if e.Kind == binlog.CommitXA && !l.old {
			l.staleWhere("an XA transaction that was prepared before the pipeline started has committed", everyTable)
		}
		return nil
	}
	delete(l.prepared, e.Name)
	defer tx.events.Close()
	if e.Kind == binlog.RollbackXA {
		return nil
	}
	return l.deliver(ctx, &tx.events)
}

func (l *log) deliver(ctx context.Context, events *spool) error {
	if events.Size() == 0 {
		return nil
	}
	defer events.Close()
	if l.old {
		return nil
	}
	return events.each(func(e binlog.Event) error { return l.apply(ctx, e) })
}

// oldestPrepared returns where a restart must read from to see every undecided XA transaction.
func (h *holding) oldestPrepared() *binlog.Position {
	if h.replayed != nil {
		return h.replayFrom
	}
	var oldest *preparedTx
	for _, tx := range h.prepared {
		if oldest == nil || tx.order < oldest.order {
			oldest = tx
		}
	}
	if oldest == nil {
		return nil
	}
	return oldest.from
}

func (h *holding) release() {
	h.held.Close()
	for _, tx := range h.prepared {
		tx.events.Close()
	}
}
