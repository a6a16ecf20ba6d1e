package postgres

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"cdc/connectors/sqlsink"
	"cdc/pipeline/change"
	"cdc/pipeline/connect"
)

const (
	// copyRows is how many inserts are worth the extra round trip of a COPY.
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
	prepared map[string]string // statement names by their SQL
	named    int

	queue  []queued
	data   []byte   // of the queued parameters
	params [][]byte // views of data, or of what it was before it grew
	sorter sqlsink.Sorter
	tables []*sinkTable
	rows   []change.Row
}

type queued struct {
	*sinkStatement
	params [][]byte
	// fresh says that the statement is prepared in the same round trip.
	fresh bool
}

func (l *sinkLink) Command(sql string) {
	l.queue = append(l.queue, queued{sinkStatement: &sinkStatement{sql: sql, id: sqlsink.RecordTable.ID}})
}

func (l *sinkLink) Fence() { l.Command(l.owner.fence) }

func (l *sinkLink) Queued() int { return len(l.data) }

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
		if rows = rows[n:]; sqlsink.Full(l) {
			if err := l.Flush(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *sinkLink) bind(s *sinkStatement, rows []change.Row) {
	first := len(l.params)
	for _, c := range s.columns {
		start := len(l.data)
		for _, word := range [...]uint32{1, 1, c.wire, uint32(len(rows)), 1} { // dimensions, may hold NULL, type, length, first index
			l.data = binary.BigEndian.AppendUint32(l.data, word)
		}
		data := l.data
		for i := range rows {
			data = c.appendField(data, &rows[i])
		}
		l.data = data
		l.params = append(l.params, l.data[start:])
	}
	l.queue = append(l.queue, queued{sinkStatement: s, params: l.params[first:]})
}

func (l *sinkLink) Flush(ctx context.Context) error {
	if len(l.queue) == 0 {
		return nil
	}
	defer l.reset()
	p := l.conn.PgConn().StartPipeline(ctx)
	for i := range l.queue {
		q := &l.queue[i]
		name, known := l.prepared[q.sql]
		if !known {
			l.named++
			name = "s" + strconv.Itoa(l.named)
			l.prepared[q.sql], q.fresh = name, true
			p.SendPrepare(name, q.sql, nil)
		}
		p.SendQueryPrepared(name, q.params, allBinary, nil)
	}
	err, done := p.Sync(), 0
	for err == nil && done < len(l.queue) {
		var result any
		result, err = p.GetResults()
		if rows, ok := result.(*pgconn.ResultReader); ok && err == nil {
			if _, err = rows.Close(); err == nil {
				done++
			}
		}
	}
	if closeErr := p.Close(); err == nil {
		return closeErr
	}
	for _, q := range l.queue[done:] {
		if q.fresh {
			delete(l.prepared, q.sql)
		}
	}
	return l.classify(err, l.queue[done].sinkStatement)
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

func (l *sinkLink) reset() {
	clear(l.params)
	clear(l.queue)
	l.queue, l.params, l.data = l.queue[:0], l.params[:0], l.data[:0]
	if cap(l.data) > 32*statementSize { // one giant row must not pin its memory
		l.data = nil
	}
}

// copyIn sends rows by COPY. Commands that wait, such as BEGIN, go in the same round trip.
func (l *sinkLink) copyIn(ctx context.Context, t *sinkTable, rows []change.Row) error {
	if len(l.params) > 0 {
		if err := l.Flush(ctx); err != nil {
			return err
		}
	}
	var sql strings.Builder
	for _, q := range l.queue {
		sql.WriteString(q.sql + "; ")
	}
	defer l.reset()
	stream := &copyStream{table: t, rows: rows, buffer: l.data}
	if t.binary {
		stream.buffer = append(stream.buffer, "PGCOPY\n\xff\r\n\x00\x00\x00\x00\x00\x00\x00\x00\x00"...)
	}
	_, err := l.conn.PgConn().CopyFrom(ctx, stream, sql.String()+t.copy)
	l.data = stream.buffer
	if stream.rejected != nil && sqlState(err) == "57014" { // the server's answer to giving up
		return stream.rejected
	}
	return l.classify(err, t.insert)
}

func (l *sinkLink) Release() {
	l.reset()
	if !l.conn.IsClosed() && l.conn.PgConn().TxStatus() != 'I' {
		ctx, cancel := context.WithTimeout(context.Background(), sqlsink.Grace)
		defer cancel()
		_, _ = l.conn.Exec(ctx, "ROLLBACK") // judged by the status below
	}
	if l.conn.IsClosed() || l.conn.PgConn().TxStatus() != 'I' || len(l.prepared) > mostPrepared {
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
