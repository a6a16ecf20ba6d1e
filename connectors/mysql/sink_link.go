package mysql

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/go-mysql-org/go-mysql/mysql"

	"cdc/connectors/mysql/wire"
	"cdc/connectors/sqlsink"
	"cdc/pipeline/change"
	"cdc/pipeline/connect"
)

const (
	// statementSize keeps a statement's parse tree in the server's cache; ten times more is slower by half.
	statementSize = 64 << 10
	// flushSize is how many bytes of statements a transaction puts off.
	flushSize = 1 << 20
	// packetSpare is the room left in a packet for the commands around rows.
	packetSpare = 8 << 10
	// mostUnread keeps the answers that wait to be read within any socket's buffer.
	mostUnread = 256
)

// sinkLink is the sqlsink.Link of one connection. Statements travel as text, many to a packet, or as
// executions of a prepared one, which are sent without waiting for their answers.
type sinkLink struct {
	owner *sinkOwner
	conn  *wire.Conn
	limit int // bytes of statements in one packet
	// open says that a transaction may be.
	open bool
	// broken is the error that ended the connection's use. Answers may be left unread, and would pass for later ones.
	broken error

	packet []byte
	queue  []queued
	// unread has the statements that were sent, and whose answers were not yet read.
	unread []queued

	prepared map[*sinkStatement]uint32
	manual   bool // autocommit is off

	statement, row []byte
	sorter         sqlsink.Sorter
	tables         []*sinkTable
	rows           []change.Row
}

// queued says what a statement's error means.
type queued struct {
	id             change.TableID
	inserts, fence bool
	// follows says that it shares a packet with the one before, and so does not run if that fails.
	follows bool
}

func (l *sinkLink) enqueue(sql []byte, q queued) {
	q.follows = len(l.queue) > 0
	l.packet, l.queue = append(append(l.packet, sql...), ';'), append(l.queue, q)
}

func (l *sinkLink) Command(sql string) { l.enqueue([]byte(sql), queued{id: sqlsink.RecordTable.ID}) }

// Fence sets a switch to 2, an error that stops the rest of the packet, if the epoch has moved.
func (l *sinkLink) Fence() {
	l.Command("SET sql_big_selects = (SELECT 2 - COUNT(*)" + l.owner.mine + " LOCK IN SHARE MODE)")
	l.queue[len(l.queue)-1].fence = true
}

func (l *sinkLink) Explain(ctx context.Context, err error) error { return l.owner.takenOver(ctx, err) }

func (l *sinkLink) Queue(ctx context.Context, writes []connect.Write) (err error) {
	if l.tables, err = l.owner.tables.Resolve(ctx, l.tables[:0], writes); err != nil {
		return err
	}
	for i, t := range l.tables {
		if err = l.write(ctx, t, &writes[i]); err != nil {
			break
		}
	}
	return cmp.Or(l.await(ctx), err)
}

func (l *sinkLink) write(ctx context.Context, t *sinkTable, w *connect.Write) error {
	if err := l.remove(ctx, t, w); err != nil {
		return err
	}
	for _, g := range sqlsink.GroupUpdates(w.Table, w.Updates) {
		if err := l.add(ctx, t.update(g.Set), l.sorter.Sort(w.Table, g.Rows)); err != nil {
			return err
		}
	}
	if err := l.addBound(ctx, t.upsert, l.sorter.Sort(w.Table, w.Upserts)); err != nil {
		return err
	}
	return l.addBound(ctx, t.insert, l.sorter.Sort(w.Table, w.Inserts))
}

func (l *sinkLink) remove(ctx context.Context, t *sinkTable, w *connect.Write) error {
	// A row that the table could not hold is not in it.
	l.rows = slices.DeleteFunc(append(l.rows[:0], w.Deletes...), func(r change.Row) bool {
		var err error
		l.row, err = t.remove.appendRow(l.row[:0], r)
		return err != nil
	})
	if len(w.Table.Key) == 0 {
		return l.removeTwins(ctx, t, l.rows)
	}
	return l.add(ctx, t.remove, l.sorter.Sort(w.Table, l.rows))
}

// add queues a statement as often as the size of the rows needs.
func (l *sinkLink) add(ctx context.Context, s *sinkStatement, rows []change.Row) error {
	return l.build(s, rows, func(sql []byte, lax bool) error {
		if err := l.room(ctx, len(sql)); err != nil {
			return err
		}
		if lax {
			l.Command(laxMode)
			defer l.Command(strictMode)
		}
		l.enqueue(sql, s.queued)
		return nil
	})
}

// build spells rows as statements. A row that only lax mode takes gets a statement to itself.
func (l *sinkLink) build(s *sinkStatement, rows []change.Row, emit func(sql []byte, lax bool) error) (err error) {
	l.statement = l.statement[:0]
	lax := false
	for _, r := range rows {
		if l.row, err = s.appendRow(l.row[:0], r); err != nil {
			return err
		}
		blank := s.hasBlankEnum(r)
		if len(l.statement) > 0 && (len(l.statement)+len(l.row) > min(statementSize, l.limit/2) || s.between == "" || lax || blank) {
			if err := emit(append(l.statement, s.tail...), lax); err != nil {
				return err
			}
			l.statement = l.statement[:0]
		}
		lead := s.between
		if len(l.statement) == 0 {
			lead = s.head
		}
		l.statement, lax = append(append(l.statement, lead...), l.row...), blank
	}
	if len(l.statement) == 0 {
		return nil
	}
	return emit(append(l.statement, s.tail...), lax)
}

// room makes sure that the packet takes a statement of that size.
func (l *sinkLink) room(ctx context.Context, size int) error {
	switch {
	case size > l.limit:
		return &connect.Rejected{Reason: fmt.Sprintf("the row needs a max_allowed_packet of at least %d at the sink", size+packetSpare)}
	case len(l.packet)+size > l.limit || len(l.packet) >= flushSize:
		return l.Flush(ctx)
	default:
		return nil
	}
}

func (l *sinkLink) Flush(ctx context.Context) error {
	defer l.reset()
	if err := l.await(ctx); err != nil || len(l.queue) == 0 {
		return err
	}
	if err := l.talk(ctx, l.send); err != nil {
		return err
	}
	return l.await(ctx)
}

// send sends the queue, and does not wait.
func (l *sinkLink) send() error {
	if len(l.queue) == 0 {
		return nil
	}
	defer l.reset()
	l.unread = append(l.unread, l.queue...)
	return l.conn.Send(mysql.COM_QUERY, l.packet[:len(l.packet)-1])
}

// execute sends the queue and an execution. It runs even if they fail, so the transaction must then be undone.
func (l *sinkLink) execute(ctx context.Context, execution []byte, q queued) error {
	// An error can end the transaction, and the executions behind it must not then commit by themselves.
	if !l.manual {
		l.Command("SET autocommit = 0")
	}
	if !l.manual || len(l.unread)+len(l.queue) >= mostUnread {
		if err := l.Flush(ctx); err != nil {
			return err
		}
		l.manual = true
	}
	return l.talk(ctx, func() error {
		if err := l.send(); err != nil {
			return err
		}
		l.unread = append(l.unread, q)
		return l.conn.Send(mysql.COM_STMT_EXECUTE, execution)
	})
}

// await reads every answer that is due, and returns the gravest error among them.
func (l *sinkLink) await(ctx context.Context) error {
	unread := l.unread
	if l.unread = unread[:0]; len(unread) == 0 {
		return nil
	}
	return l.talk(ctx, func() error {
		var first, last error
		var failed queued
		for _, q := range unread {
			if last != nil && q.follows {
				continue
			}
			var ok []byte
			switch ok, last = l.conn.Packet(); {
			case last == nil:
				in := wire.Cursor{Rest: ok[1:]}
				in.Packed() // rows affected
				in.Packed() // last id
				l.open = uint16(in.Uint(2))&mysql.SERVER_STATUS_IN_TRANS != 0
			case refusals[errorCode(last)] == "":
				return l.failure(last, q) // which ends the connection
			case first == nil:
				first, failed = last, q
			}
		}
		if first != nil {
			return l.failure(first, failed)
		}
		return nil
	})
}

// talk uses the connection, which outlives only errors that are about rows.
func (l *sinkLink) talk(ctx context.Context, exchange func() error) error {
	if l.broken != nil {
		return l.broken
	}
	stop := l.conn.Watch(ctx)
	err := exchange()
	if !stop() {
		err = ctx.Err() // its cause may be about another writer's rows
	} else if sqlsink.AboutRows(err) {
		return err
	}
	l.broken = err
	return err
}

func (l *sinkLink) failure(err error, q queued) error {
	l.open = true
	switch code := errorCode(err); {
	case q.fence && code == mysql.ER_WRONG_VALUE_FOR_VAR:
		return connect.ErrFenced
	case q.inserts && code == mysql.ER_DUP_ENTRY:
		err = fmt.Errorf("%s: %w", q.id, connect.ErrDuplicate)
	case refusals[code] == "":
		return l.owner.classify(err, q.id)
	}
	// The packet may have stopped in lax mode.
	if err := l.conn.Exec(strictMode); err != nil {
		return err
	}
	return l.owner.classify(err, q.id)
}

// ask sends what is queued, and then a statement whose answer is needed.
func (l *sinkLink) ask(ctx context.Context, id change.TableID, sql string) (rows [][]string, err error) {
	if err := l.Flush(ctx); err != nil {
		return nil, err
	}
	err = l.talk(ctx, func() error {
		rows, err = l.conn.Query(sql)
		return l.owner.classify(err, id)
	})
	return rows, err
}

func (l *sinkLink) reset() {
	l.packet, l.queue = l.packet[:0], l.queue[:0]
}

func (l *sinkLink) Release() {
	l.reset()
	if cap(l.packet) > 8<<20 { // one giant row must not pin its memory
		l.packet, l.statement, l.row = nil, nil, nil
	}
	fails := func(statement string) bool { return execWithin(l.conn, sqlsink.Grace, statement) != nil }
	// Alter counts on autocommit, and turning that on commits what is open.
	if l.broken != nil || l.open && fails("ROLLBACK") || l.manual && fails("SET autocommit = 1") {
		l.Close()
		return
	}
	l.open, l.manual = false, false
	l.owner.idle.Put(l)
}

func (l *sinkLink) Close() { l.conn.Close() }
