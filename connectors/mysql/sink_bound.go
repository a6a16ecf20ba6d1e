package mysql

import (
	"context"
	"encoding/binary"
	"math"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"cdc/connectors/mysql/ddl"
	"cdc/pipeline/change"
)

const (
	// A prepared statement takes boundRows rows, or as many as make boundValues values. More fall out of the server's cache.
	boundRows, boundValues = 100, 2000
	// boundSize is the most bytes of one execution. Longer rows go as text, since parsing is not what they cost.
	boundSize = 1 << 20
	// mostPrepared bounds the server's memory for one connection's statements.
	mostPrepared = 32
)

// bindable lists the types whose parameters every server takes just as it takes literals.
var bindable = strings.Fields(`tinyint smallint mediumint int bigint float double decimal date time datetime timestamp
	char varchar tinytext text mediumtext longtext enum set json binary varbinary tinyblob blob mediumblob longblob`)

// boundForm is an insert or upsert of a fixed number of rows as a prepared statement, which saves the server its parsing.
type boundForm struct {
	sql  string
	rows int
	// head is an execution from after the statement's id to before its values, with no NULL marked.
	head []byte
}

// nullsAt is where an execution's bitmap of NULLs starts.
const nullsAt = 9

// newBoundForm returns nil if some column has to go as text.
func newBoundForm(s *sinkStatement) *boundForm {
	var types []byte
	for _, c := range s.columns {
		kind, flag := c.parameter()
		if kind == mysql.MYSQL_TYPE_NULL {
			return nil
		}
		types = append(types, kind, flag)
	}
	n := max(1, min(boundRows, boundValues/len(s.columns)))
	row := ",(" + strings.Repeat(",?", len(s.columns))[1:] + ")"
	const noCursorOnce, typesFollow = "\x00\x01\x00\x00\x00", 1
	return &boundForm{
		sql: s.head + strings.Repeat(row, n)[1:] + s.tail, rows: n,
		head: slices.Concat([]byte(noCursorOnce), make([]byte, (n*len(s.columns)+7)/8), []byte{typesFollow}, slices.Repeat(types, n)),
	}
}

// parameter returns the type that the column's values are bound as, or that of NULL if they are not.
func (c *sinkColumn) parameter() (kind, flag byte) {
	switch from, to := c.Type.Kind, c.holds.Kind; {
	case !slices.Contains(bindable, ddl.Base(c.holds)):
	case from == change.UBigInt && to.Integer():
		return mysql.MYSQL_TYPE_LONGLONG, mysql.PARAM_UNSIGNED
	case from <= change.BigInt && to <= change.UBigInt:
		return mysql.MYSQL_TYPE_LONGLONG, 0
	case from.Temporal() && to.Temporal(), from == change.String && to == from, from == change.JSON && to == from:
		return mysql.MYSQL_TYPE_VAR_STRING, 0
	case from != to:
	case from == change.Float || from == change.Double:
		return mysql.MYSQL_TYPE_DOUBLE, 0
	case from == change.Decimal:
		return mysql.MYSQL_TYPE_NEWDECIMAL, 0
	case from == change.Bytes:
		return mysql.MYSQL_TYPE_BLOB, 0
	}
	return mysql.MYSQL_TYPE_NULL, 0
}

// appendParameter appends a present value, or reports that only a literal can say it or refuse it.
func (c *sinkColumn) appendParameter(dst []byte, r *change.Row) (_ []byte, ok bool) {
	tag, text, n, _, _ := r.Parts(c.index)
	var err error
	start := len(dst)
	switch kind := c.Type.Kind; {
	case kind <= change.UBigInt:
		return binary.LittleEndian.AppendUint64(dst, uint64(n)), true
	case kind == change.Float || kind == change.Double:
		f := math.Float64frombits(uint64(n))
		return binary.LittleEndian.AppendUint64(dst, uint64(n)), !math.IsNaN(f) && !math.IsInf(f, 0)
	case kind == change.Decimal:
		dst, err = c.appendDecimal(append(dst, 0), text)
	case kind.Temporal() && tag == change.Inline:
		dst, err = c.appendMoment(append(dst, 0), r.At(c.index))
	case kind.Temporal(), len(text) > boundSize, c.checkString(text) != nil, kind == change.JSON && hasFragileNumber(text):
		return dst, false
	default:
		return append(mysql.AppendLengthEncodedInteger(dst, uint64(len(text))), text...), true
	}
	const mostInOneByte = 250
	size := len(dst) - start - 1
	dst[start] = byte(size)
	return dst, err == nil && size <= mostInOneByte
}

// bindRow adds row n of an execution, unless it has to go as text.
func (s *sinkStatement) bindRow(execution []byte, n int, r change.Row, room int) (_ []byte, ok bool) {
	start, ok := len(execution), r.Whole() && !s.hasBlankEnum(r)
	for _, c := range s.columns {
		if ok && r.Tag(c.index) != change.Null {
			execution, ok = c.appendParameter(execution, &r)
			ok = ok && len(execution)-start <= room
		}
	}
	if !ok {
		return execution[:start], false
	}
	for i, c := range s.columns {
		if at := n*len(s.columns) + i; r.Tag(c.index) == change.Null {
			execution[nullsAt+at/8] |= 1 << (at % 8)
		}
	}
	return execution, true
}

// addBound is add by a prepared statement, for as many rows as it will take.
func (l *sinkLink) addBound(ctx context.Context, s *sinkStatement, rows []change.Row) error {
	form := s.bound
	if form == nil || len(rows) < 2*form.rows {
		return l.add(ctx, s, rows)
	}
	id, err := l.prepare(ctx, s)
	if err != nil {
		return err
	}
	if id == 0 {
		return l.add(ctx, s, rows)
	}
	room, n := min(boundSize, l.limit/2)/form.rows, 0
	l.rows = l.rows[:0] // those left for text, and then those of the execution being filled
	for _, r := range rows {
		if n == 0 {
			l.statement = append(binary.LittleEndian.AppendUint32(l.statement[:0], id), form.head...)
		}
		var ok bool
		l.rows = append(l.rows, r)
		if l.statement, ok = s.bindRow(l.statement, n, r, room); !ok {
			last := len(l.rows) - 1
			l.rows[last], l.rows[last-n] = l.rows[last-n], r
		} else if n++; n == form.rows {
			if err := l.execute(ctx, l.statement, s.queued); err != nil {
				return err
			}
			l.rows, n = l.rows[:len(l.rows)-n], 0
		}
	}
	return l.add(ctx, s, l.rows)
}

// prepare returns the statement's id on this connection, or 0 if the server has no room for it.
func (l *sinkLink) prepare(ctx context.Context, s *sinkStatement) (id uint32, err error) {
	if id, ok := l.prepared[s]; ok {
		return id, nil
	}
	if err := l.await(ctx); err != nil {
		return 0, err
	}
	err = l.talk(ctx, func() error {
		if len(l.prepared) == mostPrepared {
			for _, old := range l.prepared {
				if err := l.conn.Send(mysql.COM_STMT_CLOSE, binary.LittleEndian.AppendUint32(nil, old)); err != nil {
					return err
				}
			}
			clear(l.prepared)
		}
		if id, err = l.conn.Prepare(s.bound.sql); err != nil && errorCode(err) != mysql.ER_MAX_PREPARED_STMT_COUNT_REACHED {
			return l.owner.classify(err, s.id)
		}
		l.prepared[s] = id
		return nil
	})
	return id, err
}
