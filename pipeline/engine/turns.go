package engine

import (
	"slices"

	"cdc/pipeline/stats"
)

// list has the merge look at a table each time it looks for work.
func (r *run) list(t *table) {
	if t.waits {
		t.waits = false
		r.waits--
	}
	if !t.listed {
		t.listed, r.busy = true, append(r.busy, t)
	}
}

// advanceTables moves each table's work on, the longest waiting first.
func (r *run) advanceTables() error {
	if !r.paused.Load() {
		if err := r.clearForCopies(); err != nil {
			return err
		}
		// Key lists go first: they are short, and their rows are missing until they are read.
		for _, t := range r.busy {
			r.advanceJobs(t)
		}
		if err := r.advanceCopies(); err != nil {
			return err
		}
	}
	copying, starved := r.waits > 0, !r.mayRead()
	r.busy = slices.DeleteFunc(r.busy, func(t *table) bool {
		t.listed, copying = !t.settled(), copying || t.copy != nil
		if t.listed && len(t.jobs) == 0 && (t.copy == nil || starved && t.copy.lacksOnlyReader()) && r.tables[t.def.ID] == t {
			r.setAside(t)
		}
		return !t.listed
	})
	if !copying {
		r.written, r.chunks = nil, nil
	}
	return nil
}

// advanceCopies gives the readers that the busy tables leave to those in line.
func (r *run) advanceCopies() error {
	for _, t := range r.busy {
		if err := r.advanceCopy(t); err != nil {
			return err
		}
	}
	for len(r.line) > 0 && r.mayRead() {
		t := r.line[0]
		if r.line, t.inLine = r.line[1:], false; !t.waits {
			continue
		}
		r.list(t)
		if err := r.advanceCopy(t); err != nil {
			return err
		}
	}
	if len(r.line) > 0 && len(r.buffers) == 0 {
		r.restReaders(stats.Backpressured)
	}
	return nil
}

func (r *run) mayRead() bool { return len(r.readers) > 0 && len(r.buffers) > 0 }

func (c *tableCopy) lacksOnlyReader() bool { return c.cleared && !c.begun && !c.Read }

// setAside lets a table wait for a reader, or for the log to pass its heads. Thousands that do would
// else each be looked at for every chunk.
func (r *run) setAside(t *table) {
	t.listed, t.waits = false, true
	r.waits++
	if t.copy != nil && !t.inLine {
		t.inLine, r.line = true, append(r.line, t)
	}
}
