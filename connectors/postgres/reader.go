package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5/pgconn"

	"cdc/pipeline/change"
	"cdc/pipeline/connect"
)

// reader is the connect.Reader of both the source and the sink. It converts
// from the types that a table has on the server to the kinds that a query names.
type reader struct {
	db *database
	// exact demands, as a source does, that a table be just as the query describes it.
	exact bool
	// known maps a change.TableID to the *relation last seen. Each read checks it under its lock.
	known sync.Map
}

const (
	beginRead  = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
	stampQuery = "SELECT " + stampOf + " FROM (SELECT $1::regclass::oid) c(oid)"
	useIndex   = "SELECT set_config('enable_seqscan', 'off', true), set_config('enable_sort', 'off', true)"
)

var errOutdated = fmt.Errorf("the table was altered during the read: %w", connect.ErrSchemaMoved)

// Split implements connect.Reader.
func (r *reader) Split(ctx context.Context, q connect.Query, n int) (change.Row, error) {
	q.Ordered, q.Keys = true, nil
	var rows change.Rows
	err := r.withRelation(ctx, q.Table, func(from *relation) error {
		s, err := newSelection(from, q, q.Table.KeyTable())
		if err != nil {
			return err
		}
		s.sql += fmt.Sprintf(" OFFSET %d LIMIT 2", max(n, 1)-1)
		return r.run(ctx, s, &rows, nil)
	})
	if err != nil || rows.Len() < 2 {
		return change.Row{}, err
	}
	return rows.At(0), nil
}

// Read implements connect.Reader.
func (r *reader) Read(ctx context.Context, q connect.Query, dst *change.Rows, step func() error) error {
	return r.withRelation(ctx, q.Table, func(from *relation) error {
		s, err := newSelection(from, q, q.Table)
		if err != nil {
			return err
		}
		if err = r.run(ctx, s, dst, step); len(q.Keys) == 0 || !errors.Is(err, errBadValue) {
			return err
		}
		if q.Keys, err = r.fitting(ctx, from, matched(q), q.Keys); err != nil || len(q.Keys) == 0 {
			return err
		}
		if s, err = newSelection(from, q, q.Table); err != nil {
			return err
		}
		return r.run(ctx, s, dst, step)
	})
}

// errBadValue replaces the server's own message, which would quote the value.
var errBadValue = errors.New("a key or bound does not fit the type of its column")

func badValue(err error) bool { return strings.HasPrefix(sqlState(err), "22") }

// fitting returns the keys that the columns could hold. Only the server knows, so it is asked by halves.
func (r *reader) fitting(ctx context.Context, from *relation, columns []change.Column, keys []change.Row) ([]change.Row, error) {
	s := &selection{from: from}
	sql := s.keyList(columns, keys)
	conn, err := r.db.pool.Acquire(ctx)
	if err != nil {
		return nil, r.db.explain(err)
	}
	_, err = conn.Conn().PgConn().ExecParams(ctx, sql, s.params, nil, nil, nil).Close()
	conn.Release()
	switch {
	case !badValue(err):
		return keys, err
	case len(keys) == 1:
		return nil, nil
	}
	left, err := r.fitting(ctx, from, columns, keys[:len(keys)/2])
	if err != nil {
		return nil, err
	}
	right, err := r.fitting(ctx, from, columns, keys[len(keys)/2:])
	return slices.Concat(left, right), err
}

// withRelation calls f with the table as last seen and, if that proves out of date, as it is now.
func (r *reader) withRelation(ctx context.Context, t *change.Table, f func(*relation) error) error {
	if cached, ok := r.known.Load(t.ID); ok {
		if from, ok := cached.(*relation); ok && r.fits(from, t) {
			if err := f(from); !errors.Is(err, errOutdated) {
				return err
			}
		}
	}
	for attempt := 0; ; attempt++ {
		found, err := r.db.relations(ctx, []change.TableID{t.ID})
		if err != nil {
			return err
		}
		from := found[t.ID]
		if from == nil || !r.fits(from, t) {
			return fmt.Errorf("%s: %w", t.ID, connect.ErrSchemaMoved)
		}
		r.known.Store(t.ID, from)
		if err := f(from); !errors.Is(err, errOutdated) || attempt == 2 {
			return err
		}
	}
}

func (r *reader) fits(from *relation, t *change.Table) bool {
	if r.exact {
		if d := detailOf(t); d.OID != 0 && (d.OID != from.OID || !slices.EqualFunc(d.Columns, from.Columns, sameColumn)) {
			return false
		}
	}
	return !slices.ContainsFunc(t.Columns, func(c change.Column) bool {
		a, ok := from.column(c.Name)
		return !ok || r.exact && !c.Type.Equal(from.types.describe(a.Type))
	})
}

// lockAndCheck queues the start of a read. The lock comes before the snapshot,
// because a snapshot that is older than a rewrite sees an empty table.
func lockAndCheck(from *relation) *pgconn.Batch {
	batch := new(pgconn.Batch)
	batch.ExecParams(beginRead, nil, nil, nil, nil)
	batch.ExecParams("LOCK TABLE "+from.only()+" IN ACCESS SHARE MODE", nil, nil, nil, nil)
	batch.ExecParams(stampQuery, [][]byte{[]byte(from.quoted())}, nil, nil, nil)
	return batch
}

// checked takes the results of lockAndCheck.
func checked(results *pgconn.MultiResultReader, from *relation) error {
	var last *pgconn.Result
	for range 3 {
		if !results.NextResult() {
			return readError(from, results.Close())
		}
		if last = results.ResultReader().Read(); last.Err != nil {
			return readError(from, last.Err)
		}
	}
	if string(last.Rows[0][0]) != from.Stamp {
		return errOutdated
	}
	return nil
}

func readError(from *relation, err error) error {
	switch code := sqlState(err); {
	case err == nil:
		return nil
	case code == codeNoTable || code == codeNoSchema:
		return errOutdated
	case code == codeDenied:
		return &connect.Problem{
			Rule: "grants", Option: "username", Message: fmt.Sprintf("cannot read every row of %s: %v", from.quoted(), err), Err: err,
			Fix: "grant the user SELECT on the table and USAGE on its schema, and BYPASSRLS if it has row security",
		}
	default:
		return fmt.Errorf("reading %s: %w", from.quoted(), err)
	}
}

// run reads a selection in one round trip.
func (r *reader) run(ctx context.Context, s *selection, dst *change.Rows, step func() error) error {
	if err := r.db.reads.Acquire(ctx, 1); err != nil {
		return err
	}
	defer r.db.reads.Release(1)
	conn, err := r.db.pool.Acquire(ctx)
	if err != nil {
		return r.db.explain(err)
	}
	defer conn.Release() // which closes a connection left in the middle of a read
	batch := lockAndCheck(s.from)
	if s.byIndex {
		batch.ExecParams(useIndex, nil, nil, nil, nil)
	}
	batch.ExecParams(s.sql, s.params, nil, nil, s.formats)
	batch.ExecParams("COMMIT", nil, nil, nil, nil)
	results := conn.Conn().PgConn().ExecBatch(ctx, batch)
	if err = checked(results, s.from); err == nil {
		if s.byIndex && results.NextResult() {
			_, _ = results.ResultReader().Close() // an error stays with the results
		}
		err = s.scan(results, dst, step)
	}
	return abandon(ctx, conn.Conn().PgConn(), results, err)
}

// abandon ends a read that failed with err, if it did, without waiting for the rest of its rows.
func abandon(ctx context.Context, conn *pgconn.PgConn, results *pgconn.MultiResultReader, err error) error {
	if err == nil {
		return nil
	}
	_ = conn.Conn().Close()
	_, _ = results.Close(), conn.Close(ctx)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// scan decodes the next result and closes the rest.
func (s *selection) scan(results *pgconn.MultiResultReader, dst *change.Rows, step func() error) error {
	dst.Width = len(s.columns)
	empty, next := true, dst.Size()+connect.ReadStep
	for more := results.NextResult(); more && results.ResultReader().NextRow(); empty = false {
		for i, value := range results.ResultReader().Values() {
			if value == nil {
				dst.AppendTag(change.Null)
			} else if !s.decoders[i](&dst.Buffer, value) {
				c := s.columns[i]
				return &connect.Problem{
					Rule: "column-type", Fix: "give the column the type that the pipeline expects",
					Message: fmt.Sprintf("column %s of %s is %s and holds a value that is no %s", quote(c.Name), s.from.quoted(), s.base(c).Name, c.Type.Kind),
				}
			}
		}
		if step != nil && dst.Size() >= next {
			if err := step(); err != nil {
				return err
			}
			next = dst.Size() + connect.ReadStep
		}
	}
	err := results.Close()
	if empty && len(s.params) > 0 && badValue(err) {
		err = errBadValue
	}
	return readError(s.from, err)
}
