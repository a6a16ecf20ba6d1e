package kafka

import (
	"context"
	"errors"
	"math"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
	"zombiezen.com/go/sqlite"
	"zombiezen.com/go/sqlite/sqlitex"

	"cdc/pipeline/change"
)

// A key's records move to another partition when partitions are added. Then their times give the order.
const (
	createRows = `PRAGMA journal_mode = OFF; PRAGMA cache_size = -32768;
		CREATE TABLE rows (tab INT, key BLOB, copies INT, part INT, at INT, envelope INT, row BLOB, PRIMARY KEY (tab, key)) WITHOUT ROWID`
	putKeyed = `INSERT INTO rows VALUES (?1, ?2, max(?3, 0), ?4, ?5, ?6, ?7) ON CONFLICT DO UPDATE
		SET copies = max(?3, 0), part = ?4, at = ?5, envelope = ?6, row = ?7 WHERE part = ?4 OR at <= ?5`
	putKeyless = `INSERT INTO rows VALUES (?1, ?2, max(?3, 0), ?4, ?5, ?6, ?7) ON CONFLICT DO UPDATE SET copies = max(copies + ?3, 0)`
	selectRow  = `SELECT row FROM rows WHERE tab = ?1 AND key = ?2 AND copies > 0`
)

// store holds the last row of each key as a JSON object, in a temporary database that spills to disk.
type store struct {
	// current brings a table up to date, with mu held. For exact, see cluster.scan.
	current func(ctx context.Context, id change.TableID, exact bool) (*folded, error)
	// strict fails a read at a value that does not fit its column. A sink's is marked, so that it is compared and repaired.
	strict         bool
	binaryDecimals bool

	mu     sync.Mutex
	db     *sqlite.Conn
	tables int64
	buffer change.Buffer
	key    []byte
}

// folded is one table of a store.
type folded struct {
	number int64
	// identity has the columns that tell rows apart.
	identity *change.Table
	decoder  *rowDecoder
}

func identityOf(t *change.Table) *change.Table {
	if len(t.Key) == 0 {
		return t
	}
	return t.KeyTable()
}

func (f *store) newTable(t *change.Table) *folded {
	f.tables++
	identity := identityOf(t)
	return &folded{f.tables, identity, newRowDecoder(identity.Columns, identity.Key)}
}

func (f *store) close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.db != nil {
		_ = f.db.Close()
	}
}

func (f *store) open() (err error) {
	if f.db != nil {
		return nil
	}
	if f.db, err = sqlite.OpenConn("", sqlite.OpenReadWrite|sqlite.OpenCreate); err != nil {
		return err
	}
	for statement := range strings.SplitSeq(createRows, ";") {
		err = errors.Join(err, sqlitex.ExecuteTransient(f.db, strings.TrimSpace(statement), nil))
	}
	return err
}

// update makes writes in one transaction, for speed. An error does not take them back.
func (f *store) update(write func() error) error {
	if err := f.open(); err != nil {
		return err
	}
	if err := sqlitex.Execute(f.db, "BEGIN", nil); err != nil {
		return err
	}
	return errors.Join(write(), sqlitex.Execute(f.db, "COMMIT", nil))
}

func (f *store) styleOf(envelope bool) *style {
	return &style{debezium: envelope, binaryDecimals: envelope && f.binaryDecimals}
}

func (f *store) truncate(t *folded) error {
	return sqlitex.Execute(f.db, "DELETE FROM rows WHERE tab = ?", &sqlitex.ExecOptions{Args: []any{t.number}})
}

// put adds a row, or with negative copies takes it away.
func (f *store) put(t *folded, key change.Row, r *kgo.Record, envelope bool, object raw, copies int64) error {
	f.key = t.appendKey(f.key[:0], key)
	query := putKeyed
	if len(t.identity.Key) == 0 {
		query = putKeyless
	}
	put := f.db.Prep(query)
	put.BindInt64(1, t.number)
	put.BindBytes(2, f.key)
	put.BindInt64(3, copies)
	put.BindInt64(4, int64(r.Partition))
	put.BindInt64(5, r.Timestamp.UnixMilli())
	put.BindBool(6, envelope)
	put.BindBytes(7, object)
	_, err := put.Step()
	return err
}

// get returns the row of a key, or nothing.
func (f *store) get(t *folded, key change.Row) (object raw, err error) {
	err = sqlitex.Execute(f.db, selectRow, &sqlitex.ExecOptions{Args: []any{t.number, t.appendKey(nil, key)}, ResultFunc: func(row *sqlite.Stmt) error {
		object = make(raw, row.ColumnLen(0))
		row.ColumnBytes(0, object)
		return nil
	}})
	return object, err
}

// appendKey appends bytes that sort integers and times in their order. They start with a tag, which is never 0xff.
func (t *folded) appendKey(dst []byte, key change.Row) []byte {
	for i := range key.Len() {
		v := key.At(i)
		if len(t.identity.Key) > 0 {
			v = change.Normal(t.identity.Columns[i].Type.Kind, v)
		}
		v.N ^= math.MinInt64
		dst = change.AppendExact(dst, v)
	}
	return dst
}
