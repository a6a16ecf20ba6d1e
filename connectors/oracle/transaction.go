package oracle

import (
	"bytes"
	"cmp"
	"math"
	"slices"
	"strings"

	"cdc/pipeline/change"
)

// slot is a place in an undo segment, which one transaction has at a time.
type slot struct{ segment, number uint64 }

type xid struct {
	slot
	sequence uint64
}

// noSequence is LogMiner's sequence for a transaction whose start it has not read.
const noSequence = math.MaxUint32

// transactions are those that have begun and not ended.
type transactions struct {
	open   map[xid]*transaction
	latest map[slot]*transaction
	// addresses has, by thread, the last place in the redo that a row has come from.
	addresses map[uint64]string
}

func newTransactions() transactions {
	return transactions{map[xid]*transaction{}, map[slot]*transaction{}, map[uint64]string{}}
}

// transaction holds the changes of one transaction until it is known whether they count.
type transaction struct {
	id xid
	// first is the SCN of its first change that was kept, even if that was undone later.
	first uint64
	// last is the SCN of the last row taken, taken how many rows had it, and skip how many of those the next window repeats.
	last        uint64
	taken, skip int
	// committed is the SCN of its commit, once it only waits to be fed.
	committed uint64

	// located is the last statement that named the row of a large value, if nothing has followed it.
	located []byte

	spool  spool
	tables []touched
}

// touched is a table that a transaction names.
type touched struct {
	id change.TableID
	// unsure says that some of its changes were undone, and it is not known which.
	unsure bool
	// moves counts the updates that changed a key.
	moves int
}

func (all *transactions) find(id xid, scn uint64) *transaction {
	tx, before := all.open[id], all.latest[id.slot]
	switch {
	case tx != nil:
	case before != nil && (id.sequence == noSequence || before.id.sequence == noSequence):
		tx = before
	default:
		if before != nil && before.last < scn && before.committed == 0 {
			all.end(before) // it died without a word
		}
		tx = &transaction{id: id}
		all.open[id] = tx
	}
	all.latest[id.slot] = tx
	return tx
}

func (all *transactions) end(tx *transaction) {
	tx.spool.Close()
	delete(all.open, tx.id)
	if all.latest[tx.id.slot] == tx {
		delete(all.latest, tx.id.slot)
	}
}

func (all *transactions) close() {
	for _, tx := range all.open {
		all.end(tx)
	}
	clear(all.addresses)
}

// rewind comes before a window.
func (all *transactions) rewind() {
	for _, tx := range all.open {
		tx.skip, all.latest[tx.id.slot] = tx.taken, tx
	}
}

// resume returns the SCN after which a new process must read, once a window has ended at end.
func (all *transactions) resume(end uint64) uint64 {
	for _, tx := range all.open {
		if end = min(end, tx.last-1); tx.first != 0 {
			end = min(end, tx.first-1)
		}
	}
	return end
}

// unread returns the condition for the rows that may be new after a window that ended at an SCN.
// Some have an earlier one. A session may keep its redo to itself until it commits or the log is
// switched; such rows are told by their address. And LogMiner gives a row that is stored in pieces
// only once it has read them all, so an open transaction is read again from its last row.
func (all *transactions) unread(after uint64, files []logFile, args *binds) string {
	conditions := []string{"SCN > " + args.add(int64(after))}
	for i, f := range files {
		if i == 0 || f.thread != files[i-1].thread {
			conditions = append(conditions, "THREAD# = "+args.add(int64(f.thread))+" AND RS_ID > "+args.add(cmp.Or(all.addresses[f.thread], " ")))
		}
	}
	for _, tx := range all.open {
		conditions = append(conditions, "XIDUSN = "+args.add(int64(tx.id.segment))+" AND XIDSLT = "+args.add(int64(tx.id.number))+" AND SCN >= "+args.add(int64(tx.last)))
	}
	return "(" + strings.Join(conditions, " OR ") + ")"
}

// isNew counts a row, unless an earlier window had it.
func (tx *transaction) isNew(scn uint64) bool {
	switch {
	case scn < tx.last:
		return true
	case scn > tx.last:
		tx.last, tx.taken, tx.skip = scn, 0, 0
	case tx.skip > 0:
		tx.skip--
		return false
	}
	tx.taken++
	return true
}

func (tx *transaction) empty() bool { return tx.spool.Size() == 0 }

func (tx *transaction) number(id change.TableID) int {
	i := slices.IndexFunc(tx.tables, func(t touched) bool { return t.id == id })
	if i < 0 {
		i, tx.tables = len(tx.tables), append(tx.tables, touched{id: id})
	}
	return i
}

func (tx *transaction) add(r record, scn uint64) error {
	if tx.first == 0 || scn < tx.first {
		tx.first = scn
	}
	switch {
	case r.op != opLocateLOB:
		tx.located = tx.located[:0]
	case bytes.Equal(r.sql, tx.located):
		return nil
	default:
		tx.located = append(tx.located[:0], r.sql...)
	}
	return tx.spool.add(r)
}

// undo takes back the change that r reverses, after a failed statement or a rollback to a
// savepoint. That is the last one, or one of the last if a block of rows was written at once.
func (tx *transaction) undo(r record, mirrored bool) error {
	const rowsPerBlock = 4096
	undone, reach := r.op, 1
	if r.op == opInsert || r.op == opDelete {
		undone, reach = opInsert+opDelete-r.op, rowsPerBlock
	}
	// The file, block and row of a ROWID are zero where LogMiner does not know them.
	if !mirrored || tx.tables[r.table].unsure || bytes.HasPrefix(r.rowID[6:], []byte("AAAAAAAAAAA")) {
		reach = 0
	}
	for end := tx.spool.Size(); end > 0 && reach > 0; reach-- {
		earlier, start, err := tx.spool.before(end)
		switch {
		case err != nil:
			return err
		case earlier.op == opUndone:
		case earlier.op != undone || earlier.table != r.table:
			reach = 0
		case earlier.rowID == r.rowID:
			return tx.spool.remove(start, end)
		}
		end = start
	}
	tx.tables[r.table].unsure = true
	return nil
}
