package postgres

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/cespare/xxhash/v2"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"cdc/connectors/sqlsink"
	"cdc/pipeline/change"
	"cdc/pipeline/connect"
)

const (
	// deadHost has the server drop a connection about 25 seconds after its host goes silent.
	deadHost = "SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3; SET tcp_user_timeout = 25000; "
	// holders selects the sessions that hold the advisory lock $1.
	holders = ` FROM pg_locks WHERE locktype = 'advisory' AND granted AND objsubid = 1 AND (classid::int8 << 32 | objid::int8) = $1
  AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`
)

// ownerLock is held by a pipeline's owner, on a connection that does nothing else.
func ownerLock(pipeline string) int64 { return int64(xxhash.Sum64String("cdc owner "+pipeline) >> 1) }

// writerLock is shared by every connection that writes for a pipeline, so that a successor can find them.
func writerLock(pipeline string) int64 { return int64(xxhash.Sum64String("cdc writer "+pipeline) >> 1) }

type sinkOwner struct {
	*sink
	pipeline string
	epoch    int64
	// fence divides by zero once the epoch has moved. It goes by a random token, since Forget lets epochs repeat.
	fence  string
	lock   *pgx.Conn
	idle   sqlsink.Idle[*sinkLink]
	tables *sqlsink.Tables[relation, sinkTable]
}

func (s *sink) Owned(ctx context.Context, pipeline string) (bool, error) {
	var owned bool
	err := s.db.pool.QueryRow(ctx, "SELECT count(*) > 0"+holders, ownerLock(pipeline)).Scan(&owned)
	return owned, s.db.explain(err)
}

func (s *sink) Own(ctx context.Context, pipeline string) (connect.Owner, error) {
	lock, err := s.db.dial(ctx)
	if err != nil {
		return nil, err
	}
	o := &sinkOwner{sink: s, pipeline: pipeline, lock: lock, tables: sqlsink.NewTables(s.db.relations, s.newTable)}
	_, err = lock.Exec(ctx, fmt.Sprintf("%sSET lock_timeout = %d; SELECT pg_advisory_lock(%d)", deadHost, sqlsink.Grace.Milliseconds(), ownerLock(pipeline)))
	if sqlState(err) == codeLocked {
		err = connect.ErrOwned
	}
	if err == nil {
		err = o.takeOver(ctx)
	}
	if err != nil {
		o.Close()
		return nil, err
	}
	return o, nil
}

// takeOver raises the epoch. Old writers are ended before, since one may hold the
// epoch's row, and after, since one may have connected meanwhile. Later ones see the new epoch.
func (o *sinkOwner) takeOver(ctx context.Context) error {
	if err := o.prepareControl(ctx); err != nil {
		return err
	}
	token := rand.Int64() //nolint:gosec // it tells owners apart and is no secret
	o.fence = fmt.Sprintf("SELECT 1 / count(*) FROM (SELECT FROM _cdc.owners WHERE pipeline = %s AND token = %d FOR SHARE) mine", literal(o.pipeline), token)
	o.endWriters(ctx)
	batch := new(pgx.Batch)
	batch.Queue(durableSQL(true))
	batch.Queue(`INSERT INTO _cdc.owners AS o VALUES ($1, 1, $2) ON CONFLICT (pipeline) DO UPDATE SET epoch = o.epoch + 1, token = $2 RETURNING epoch`,
		o.pipeline, token).QueryRow(func(row pgx.Row) error { return row.Scan(&o.epoch) })
	if err := o.db.pool.SendBatch(ctx, batch).Close(); err != nil {
		return o.classify(err, sqlsink.RecordTable.ID)
	}
	o.endWriters(ctx)
	return nil
}

// endWriters only saves waiting: the epoch is what keeps an old owner from committing.
func (o *sinkOwner) endWriters(ctx context.Context) {
	if _, err := o.db.pool.Exec(ctx, "SELECT pg_terminate_backend(pid)"+holders, writerLock(o.pipeline)); err != nil {
		o.log.Warn("cannot end the last runner's connections to the sink, so writes may wait for its locks", "error", err)
	}
}

func (o *sinkOwner) Epoch() int64 { return o.epoch }

// ExactKeys implements connect.Exact.
func (o *sinkOwner) ExactKeys(table *change.Table) bool {
	t := o.tables.Made(table)
	return t != nil && !t.to.Loose && !slices.ContainsFunc(table.Key, func(i int) bool {
		c := t.columns[i]
		return !c.inline() && c.wire != pgtype.UUIDOID && c.base.OID != pgtype.TextOID && c.base.OID != pgtype.VarcharOID
	})
}

func (o *sinkOwner) Begin(ctx context.Context) (connect.Tx, error) {
	link, err := o.link(ctx)
	if err != nil {
		return nil, err
	}
	return sqlsink.Begin(link, o.pipeline), nil
}

// indexPlans keeps a cached plan on the primary key even if it was made while the table was empty.
const indexPlans = "SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off; "

// quickCompression spares large values the slow pglz, unless someone has chosen it.
const quickCompression = `SELECT set_config(name, 'lz4', false) FROM pg_settings
WHERE name = 'default_toast_compression' AND source = 'default' AND 'lz4' = ANY (enumvals); `

func (o *sinkOwner) link(ctx context.Context) (*sinkLink, error) {
	if link, ok := o.idle.Take(); ok {
		return link, nil
	}
	conn, err := o.db.dial(ctx)
	if err != nil {
		return nil, err
	}
	link := &sinkLink{owner: o, conn: conn, pipe: pipe{conn: conn.PgConn()}, prepared: map[string]string{}}
	_, err = conn.Exec(ctx, fmt.Sprintf("%s%s%sSET client_min_messages = error; %s; SELECT pg_advisory_lock_shared(%d); %s",
		deadHost, indexPlans, quickCompression, durableSQL(false), writerLock(o.pipeline), o.fence))
	if err != nil {
		link.Close()
		return nil, link.classify(err, &sinkStatement{sql: o.fence, id: sqlsink.RecordTable.ID})
	}
	return link, nil
}

// explain reports a takeover as such, although it first shows as a lost connection.
func (o *sinkOwner) explain(ctx context.Context, err error) error {
	if err == nil || errors.Is(err, connect.ErrFenced) {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, sqlsink.Grace)
	defer cancel()
	if _, check := o.db.pool.Exec(ctx, o.fence); sqlState(check) == codeFenced {
		return connect.ErrFenced
	}
	return err
}

func (o *sinkOwner) Forget(ctx context.Context) error {
	link, err := o.link(ctx)
	if err != nil {
		return err
	}
	defer link.Release()
	link.Fence()
	link.Command("DELETE FROM _cdc.records WHERE pipeline = " + literal(o.pipeline))
	link.Command("DELETE FROM _cdc.owners WHERE pipeline = " + literal(o.pipeline))
	return o.explain(ctx, link.Flush(ctx))
}

func (o *sinkOwner) Close() {
	o.idle.Close()
	ctx, cancel := context.WithTimeout(context.Background(), sqlsink.Grace)
	defer cancel()
	_, _ = o.lock.Exec(ctx, "SELECT pg_advisory_unlock_all()") // so that the lock is free on return, not just soon
	_ = o.lock.Close(ctx)
}
