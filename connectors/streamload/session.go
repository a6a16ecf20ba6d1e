package streamload

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	"cdc/pipeline/connect"
)

// No statement can be made to depend on the epoch. So steps go over one connection, which
// the ledger names beforehand, and the next owner has the server close it.

// sessionKey is the record of that connection. The engine does not see it.
const sessionKey = "~session"

// process is a connection, as SHOW PROCESSLIST has it. Numbers are used again, and by each frontend.
type process struct {
	ID       uint64 `json:"id"`
	Client   string `json:"client"`
	Frontend string `json:"frontend,omitempty"`
}

// processes returns the connection itself, and all that the account has to the same frontend.
func processes(ctx context.Context, conn *sql.Conn) (own process, all []process, _ error) {
	var id uint64
	if err := conn.QueryRowContext(ctx, "SELECT CONNECTION_ID()").Scan(&id); err != nil {
		return own, nil, explain(err)
	}
	err := queryOn(ctx, conn, "SHOW PROCESSLIST", func(names []string, row []sql.RawBytes) (err error) {
		cell := func(name string) string {
			if i := slices.Index(names, name); i >= 0 {
				return string(row[i])
			}
			return ""
		}
		p := process{Client: cell("Host"), Frontend: cell("FE")} // Doris may list those of every frontend
		p.ID, err = strconv.ParseUint(cell("Id"), 10, 64)
		if all = append(all, p); p.ID == id && (own == process{} || cell("CurrentConnected") == "Yes") {
			own = p
		}
		return err
	})
	return own, slices.DeleteFunc(all, func(p process) bool { return p.Frontend != own.Frontend }), err
}

// openSession returns a connection that any successor will close.
func (o *owner) openSession(ctx context.Context) (*sql.Conn, error) {
	conn, err := o.sink.db.Conn(ctx)
	if err != nil {
		return nil, err
	}
	own, _, err := processes(ctx, conn)
	if err == nil {
		record, _ := json.Marshal(own) // of a number and strings
		err = o.Commit(ctx, []connect.Record{{Key: sessionKey, Value: record}}, nil)
	}
	if err != nil {
		discard(conn)
		return nil, err
	}
	return conn, nil
}

// discard keeps a connection that the ledger may name from going back to the pool.
func discard(conn *sql.Conn) { _ = conn.Raw(func(any) error { return driver.ErrBadConn }) }

// endSession closes the connection of an earlier owner's last steps, if it is still open.
func (o *owner) endSession(ctx context.Context) error {
	records, err := o.sink.Ledger.Records(ctx, o.pipeline, sessionKey)
	if err != nil || records[sessionKey] == nil {
		return err
	}
	if err := o.Check(ctx); err != nil { // or it may be a successor's
		return err
	}
	var last process
	if err := json.Unmarshal(records[sessionKey], &last); err != nil {
		return fmt.Errorf("reading which connection last changed a table: %w", err)
	}
	conn, err := o.sink.db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	_, open, err := processes(ctx, conn)
	if err != nil || !slices.Contains(open, last) {
		return err
	}
	if _, err := conn.ExecContext(ctx, fmt.Sprint("KILL CONNECTION ", last.ID)); err != nil {
		return fmt.Errorf("closing the last runner's connection: %w", explain(err))
	}
	return nil
}
