package mysql

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/go-mysql-org/go-mysql/mysql"

	"cdc/connectors/mysql/ddl"
	"cdc/connectors/mysql/wire"
	"cdc/connectors/sqlsink"
	"cdc/pipeline/connect"
)

const (
	// The server drops the lock's connection after ownerSilence seconds, which is how a dead host lets go.
	ownerSilence = 30
	ownerPulse   = 5 * time.Second

	// Strict mode makes errors of the warnings that would alter a value. Zero and impossible dates stay.
	laxMode    = "SET sql_mode = 'ALLOW_INVALID_DATES,NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION'"
	strictMode = "SET sql_mode = 'STRICT_ALL_TABLES,ALLOW_INVALID_DATES,NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION'"
)

// ownerLock is held by a pipeline's owner, on a connection that does nothing else.
func ownerLock(pipeline string) string {
	return fmt.Sprintf("'cdc:%016x'", xxhash.Sum64String(pipeline))
}

// writerLock is held by one connection that writes for a pipeline, so that a successor can find it.
func writerLock(pipeline, connection string) string {
	return "CONCAT(" + ownerLock(pipeline) + ", ':', " + connection + ")"
}

type sinkOwner struct {
	*sink
	pipeline string
	epoch    int64
	// mine selects the pipeline's row while it has this owner's token, which is random since Forget lets epochs repeat.
	mine    string
	release func()
	idle    sqlsink.Idle[*sinkLink]
	tables  *sqlsink.Tables[ddl.Table, sinkTable]
}

func (s *sink) Owned(ctx context.Context, pipeline string) (bool, error) {
	rows, err := s.query(ctx, "SELECT IS_USED_LOCK("+ownerLock(pipeline)+")")
	return err == nil && rows[0][0] != "", err
}

func (s *sink) Own(ctx context.Context, pipeline string) (connect.Owner, error) {
	release, err := s.hold(ctx, pipeline)
	if err != nil {
		return nil, err
	}
	o := &sinkOwner{sink: s, pipeline: pipeline, release: release, tables: sqlsink.NewTables(s.load, newSinkTable)}
	if err := s.use(ctx, sqlsink.RecordTable.ID, func(c *wire.Conn) error { return o.takeOver(ctx, c) }); err != nil {
		release()
		return nil, err
	}
	return o, nil
}

// hold takes the pipeline's lock and keeps its connection alive until release.
func (s *sink) hold(ctx context.Context, pipeline string) (release func(), err error) {
	c, err := s.dial(ctx)
	if err != nil {
		return nil, err
	}
	defer c.Watch(ctx)()
	rows, err := c.Query(fmt.Sprintf("SELECT GET_LOCK(%s, %d)", ownerLock(pipeline), sqlsink.Grace/time.Second))
	if err == nil && rows[0][0] != "1" {
		err = connect.ErrOwned
	}
	if err == nil {
		err = c.Exec(fmt.Sprint("SET wait_timeout = ", ownerSilence))
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	held, stop := context.WithCancel(context.WithoutCancel(ctx))
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer c.Close()
		// If the connection breaks the lock is lost, and the epoch alone keeps the sink safe.
		for pulse := time.Tick(ownerPulse); ; {
			select {
			case <-held.Done():
				_ = execWithin(c, sqlsink.Grace, "DO RELEASE_LOCK("+ownerLock(pipeline)+")") // so that it is free on return, not just soon
				return
			case <-pulse:
				if execWithin(c, ownerSilence*time.Second, "DO 0") != nil {
					return
				}
			}
		}
	}()
	return func() { stop(); <-done }, nil
}

func execWithin(c *wire.Conn, limit time.Duration, statement string) error {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	defer c.Watch(ctx)()
	return c.Exec(statement)
}

// takeOver raises the epoch. Old writers are ended before, since one may hold the
// epoch's row, and after, since one may have connected meanwhile. Later ones see the new epoch.
func (o *sinkOwner) takeOver(ctx context.Context, c *wire.Conn) error {
	if err := prepareControl(c); err != nil {
		return err
	}
	if err := o.endWriters(ctx, c); err != nil {
		return err
	}
	token := rand.Int64() //nolint:gosec // it tells owners apart and is no secret
	o.mine = fmt.Sprintf(" FROM _cdc.owners WHERE pipeline = %s AND token = %d", binaryLiteral(o.pipeline), token)
	err := c.Exec(fmt.Sprintf("INSERT INTO _cdc.owners VALUES (%s, 1, %d) ON DUPLICATE KEY UPDATE epoch = epoch + 1, token = %[2]d", binaryLiteral(o.pipeline), token))
	if err != nil {
		return err
	}
	rows, err := c.Query("SELECT epoch" + o.mine)
	if err != nil {
		return err
	}
	if len(rows) == 0 {
		return connect.ErrOwned
	}
	o.epoch = number(rows[0][0])
	return o.endWriters(ctx, c)
}

// endWriters returns once no earlier owner's connection is left, since no epoch can stop DDL that is under way.
func (o *sinkOwner) endWriters(ctx context.Context, c *wire.Conn) error {
	for pause, told := time.Millisecond, false; ; pause = min(2*pause, 200*time.Millisecond) {
		writers, err := c.Query("SELECT ID FROM information_schema.PROCESSLIST WHERE IS_USED_LOCK(" + writerLock(o.pipeline, "ID") + ") = ID")
		if err != nil || len(writers) == 0 {
			return err
		}
		for _, id := range writers {
			// One of another account cannot be ended, but it goes when its runner does.
			if err := c.Exec("KILL " + id[0]); err != nil && errorCode(err) != mysql.ER_NO_SUCH_THREAD && errorCode(err) != mysql.ER_KILL_DENIED_ERROR {
				return err
			}
		}
		if pause > 150*time.Millisecond && !told {
			o.log.Info("waiting for the sink to undo the last runner's open transaction", "connection", writers[0][0])
			told = true
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (o *sinkOwner) Epoch() int64 { return o.epoch }

func (o *sinkOwner) Begin(ctx context.Context) (connect.Tx, error) {
	link, err := o.link(ctx)
	if err != nil {
		return nil, err
	}
	return sqlsink.Begin(link, o.pipeline), nil
}

func (o *sinkOwner) link(ctx context.Context) (*sinkLink, error) {
	if link, ok := o.idle.Take(); ok {
		return link, nil
	}
	c, err := o.dial(ctx)
	if err != nil {
		return nil, err
	}
	link := &sinkLink{owner: o, conn: c, prepared: map[*sinkStatement]uint32{}, limit: int(number(o.settings["max_allowed_packet"])) - packetSpare}
	stop := c.Watch(ctx)
	if err = c.Send(mysql.COM_SET_OPTION, []byte{mysql.MYSQL_OPTION_MULTI_STATEMENTS_ON, 0}); err == nil {
		_, err = c.Packet()
	}
	stop()
	if err == nil {
		link.Command(strictMode + ", sql_safe_updates = 0, wait_timeout = 2147483")
		link.Command("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")
		link.Command("DO GET_LOCK(" + writerLock(o.pipeline, "CONNECTION_ID()") + ", 0)")
		link.Fence()
		err = link.Flush(ctx)
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return link, nil
}

// takenOver reports a takeover as such, although it first shows as a lost connection.
func (o *sinkOwner) takenOver(ctx context.Context, err error) error {
	if err == nil || errors.Is(err, connect.ErrFenced) {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, sqlsink.Grace)
	defer cancel()
	if rows, check := o.query(ctx, "SELECT 1"+o.mine); check == nil && len(rows) == 0 {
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
	link.Command("BEGIN")
	link.Fence()
	link.Command("DELETE FROM _cdc.records WHERE pipeline = " + binaryLiteral(o.pipeline))
	link.Command("DELETE" + o.mine)
	link.Command("COMMIT")
	return o.takenOver(ctx, link.Flush(ctx))
}

func (o *sinkOwner) Close() {
	o.idle.Close()
	o.release()
}
