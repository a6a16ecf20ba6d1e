package postgres

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgproto3"

	"cdc/connectors/sqlsink"
	"cdc/pipeline/change"
	"cdc/pipeline/connect"
)

const (
	// copyRows is how many inserts are worth the setting up of a COPY.
	copyRows = 400
	// statementSize is about how many bytes of rows one statement carries.
	statementSize = 256 << 10
	// mostPrepared bounds the server's memory for one connection's plans.
	mostPrepared = 4096

	codeFenced    = "22012"
	codeDuplicate = "23505"
)

var allBinary = []int16{pgx.BinaryFormatCode}

// sinkLink is the sqlsink.Link of one connection. Rows travel as one binary array per column.
type sinkLink struct {
	owner    *sinkOwner
	conn     *pgx.Conn
	pipe     pipe
	prepared map[string]string // statement names by their SQL
	named    int

	queue  []queued // since the last Flush
	data   []byte   // the rows of one message
	params [][]byte // views of data, or of what it was before it grew
	sorter sqlsink.Sorter
	tables []*sinkTable
	rows   []change.Row
}

type queued struct {
	*sinkStatement
	// fresh says that the statement is prepared in the same round trip.
	fresh bool
}

func (l *sinkLink) Command(sql string) {
	l.execute(&sinkStatement{sql: sql, id: sqlsink.RecordTable.ID}, nil)
}

func (l *sinkLink) execute(s *sinkStatement, params [][]byte) {
	name, known := l.prepared[s.sql]
	if !known {
		l.named++
		name = "s" + strconv.Itoa(l.named)
		l.prepared[s.sql] = name
		l.pipe.add(&pgproto3.Parse{Name: name, Query: s.sql})
	}
	l.pipe.add(&pgproto3.Bind{PreparedStatement: name, ParameterFormatCodes: allBinary, Parameters: params}, &pgproto3.Execute{})
	l.queue = append(l.queue, queued{s, !known})
}

func (l *sinkLink) Fence() { l.Command(l.owner.fence) }

func (l *sinkLink) Explain(ctx context.Context, err error) error { return l.owner.explain(ctx, err) }

func (l *sinkLink) Queue(ctx context.Context, writes []connect.Write) (err error) {
	if l.tables, err = l.owner.tables.Resolve(ctx, l.tables[:0], writes); err != nil {
		return err
	}
	for i, t := range l.tables {
		if err := l.write(ctx, t, &writes[i]); err != nil {
			return err
		}
	}
	return nil
}

func (l *sinkLink) write(ctx context.Context, t *sinkTable, w *connect.Write) error {
	if err := l.remove(ctx, t, w); err != nil {
		return err
	}
	if t.strainsIndex(w.Inserts) || t.strainsIndex(w.Upserts) || t.strainsIndex(w.Updates) || t.to.Indexed && len(w.Updates) > 0 {
		// An entry may fit only as pglz compresses it. That of a partial update has values that are not in hand.
		l.Command("SELECT set_config(name, reset_val, true) FROM pg_settings WHERE name = 'default_toast_compression'")
	}
	for _, g := range sqlsink.GroupUpdates(w.Table, w.Updates) {
		if err := l.add(ctx, t.update(g.Set), l.sorter.Sort(w.Table, g.Rows)); err != nil {
			return err
		}
	}
	if err := l.add(ctx, t.upsert, l.sorter.Sort(w.Table, w.Upserts)); err != nil {
		return err
	}
	inserts := w.Inserts
	if len(inserts) < copyRows {
		return l.add(ctx, t.insert, inserts)
	}
	// Text keys of a chunk come in a collation's order, which is likelier to be the index's than ours is.
	if key := w.Table.Key; len(key) > 0 && t.columns[key[0]].inline() {
		inserts = l.sorter.Sort(w.Table, inserts)
	}
	return l.copyIn(ctx, t, inserts)
}

func (l *sinkLink) remove(ctx context.Context, t *sinkTable, w *connect.Write) error {
	// A row that the table could not hold is not in it.
	l.rows = slices.DeleteFunc(append(l.rows[:0], w.Deletes...), func(r change.Row) bool {
		_, err := checkRow(t.remove.columns, r)
		return err != nil
	})
	switch {
	case len(l.rows) == 0:
		return nil
	case len(w.Table.Key) > 0:
		return l.add(ctx, t.remove, l.sorter.Sort(w.Table, l.rows))
	}
	// Without a key, one statement scans the table once for all the rows.
	l.Command("SELECT set_config('enable_seqscan', 'on', true), set_config('enable_hashjoin', 'on', true), set_config('enable_nestloop', 'off', true)")
	l.bind(t.remove, l.rows)
	l.Command("SELECT set_config('enable_seqscan', 'off', true), set_config('enable_hashjoin', 'off', true), set_config('enable_nestloop', 'on', true)")
	return nil
}

// add queues a statement as often as the size of the rows needs.
func (l *sinkLink) add(ctx context.Context, s *sinkStatement, rows []change.Row) error {
	for len(rows) > 0 {
		n := 0
		for size := 0; n < len(rows) && size < statementSize; n++ {
			more, err := checkRow(s.columns, rows[n])
			if err != nil {
				return err
			}
			size += more
		}
		l.bind(s, rows[:n])
		if err := l.send(ctx); err != nil {
			return err
		}
		rows = rows[n:]
	}
	return nil
}

func (l *sinkLink) bind(s *sinkStatement, rows []change.Row) {
	data := l.data[:0]
	for _, c := range s.columns {
		start := len(data)
		for _, word := range [...]uint32{1, 1, c.wire, uint32(len(rows)), 1} { // dimensions, may hold NULL, type, length, first index
			data = binary.BigEndian.AppendUint32(data, word)
		}
		for i := range rows {
			data = c.appendField(data, &rows[i])
		}
		l.params = append(l.params, data[start:])
	}
	l.execute(s, l.params)
	clear(l.params)
	l.data, l.params = data, l.params[:0]
}

// copyIn queues a COPY. It ends it before a row that does not fit, which leaves the connection usable.
func (l *sinkLink) copyIn(ctx context.Context, t *sinkTable, rows []change.Row) (rejected error) {
	l.execute(t.copy, nil)
	l.data = append(l.data[:0], t.copyHeader...)
	for i := range rows {
		if _, rejected = checkRow(t.columns, rows[i]); rejected != nil {
			break
		}
		if l.data = t.appendCopied(l.data, &rows[i]); len(l.data) >= sendSize {
			l.pipe.add(&pgproto3.CopyData{Data: l.data})
			l.data = l.data[:0]
			if err := l.send(ctx); err != nil {
				return err
			}
		}
	}
	l.pipe.add(&pgproto3.CopyData{Data: append(l.data, t.copyTrailer...)}, &pgproto3.CopyDone{})
	return rejected
}

// send passes on what is queued, if that is enough. It waits only to learn why the server has stopped taking it.
func (l *sinkLink) send(ctx context.Context) error {
	if len(l.pipe.out) < sendSize || l.pipe.send(ctx) {
		return nil
	}
	return l.Flush(ctx)
}

func (l *sinkLink) Flush(ctx context.Context) error {
	if len(l.queue) == 0 {
		return nil
	}
	o := l.pipe.finish(ctx)
	defer l.reset(o.done)
	if o.err == nil {
		return nil
	}
	return l.classify(o.err, l.queue[min(o.done, len(l.queue)-1)].sinkStatement)
}

func (l *sinkLink) classify(err error, s *sinkStatement) error {
	switch code := sqlState(err); {
	case s.sql == l.owner.fence && code == codeFenced:
		return connect.ErrFenced
	case s.inserts && code == codeDuplicate:
		return fmt.Errorf("%s: %w", s.id, connect.ErrDuplicate)
	default:
		return l.owner.classify(err, s.id)
	}
}

// reset empties the queue, of which the first few have run.
func (l *sinkLink) reset(done int) {
	for _, q := range l.queue[done:] {
		if q.fresh {
			delete(l.prepared, q.sql)
		}
	}
	clear(l.queue)
	if l.queue = l.queue[:0]; cap(l.data) > 32*statementSize { // one giant row must not pin its memory
		l.data = nil
	}
}

func (l *sinkLink) Release() {
	l.pipe.drop()
	l.reset(0)
	usable := func() bool { return l.pipe.broken == nil && !l.conn.IsClosed() }
	if usable() && l.conn.PgConn().TxStatus() != 'I' {
		ctx, cancel := context.WithTimeout(context.Background(), sqlsink.Grace)
		defer cancel()
		_, _ = l.conn.Exec(ctx, "ROLLBACK") // judged by the status below
	}
	if !usable() || l.conn.PgConn().TxStatus() != 'I' || l.named > mostPrepared {
		l.Close()
		return
	}
	l.owner.idle.Put(l)
}

func (l *sinkLink) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), sqlsink.Grace)
	defer cancel()
	_ = l.conn.Close(ctx)
}
