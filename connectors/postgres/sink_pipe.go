package postgres

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
)

const (
	// sendSize is how many bytes are worth a write to the socket.
	sendSize = 64 << 10
	// cancelTime is how long a request to cancel may take.
	cancelTime = time.Second
)

var errPipeCut = errors.New("the connection to the sink was given up")

// pipe sends messages of the extended protocol without waiting for their answers, so the server
// works while more are made, and distance costs one round trip. The library's pipeline takes no COPY.
type pipe struct {
	conn *pgconn.PgConn
	out  []byte
	// answer is set from the first send until finish. Its goroutine has the reading side of conn.
	answer chan outcome
	// refused says that a statement has failed, and the server skips all until finish.
	refused atomic.Bool
	// broken is the error that ended the connection's use.
	broken error
}

// outcome is how many statements succeeded, and why the next did not.
type outcome struct {
	done int
	err  error
	// lost is why the answers broke off.
	lost error
}

func (p *pipe) add(messages ...pgproto3.FrontendMessage) {
	for _, m := range messages {
		var err error
		if p.out, err = m.Encode(p.out); err != nil {
			p.broken = err
		}
	}
}

// send writes out what was added, and reports whether it is worth going on.
func (p *pipe) send(ctx context.Context) bool {
	p.watched(ctx, p.write)
	return p.broken == nil && !p.refused.Load()
}

// finish sends the rest and waits for every answer.
func (p *pipe) finish(ctx context.Context) (o outcome) {
	p.add(&pgproto3.Sync{})
	p.watched(ctx, func() {
		if p.write(); p.broken == nil {
			o = p.await()
		}
	})
	p.drop()
	o.err = cmp.Or(p.broken, o.err)
	return o
}

// drop forgets what was not sent. If anything sent is unanswered, the connection is given up.
func (p *pipe) drop() {
	if p.answer != nil {
		p.broken = cmp.Or(p.broken, errPipeCut)
		p.cut()
		p.await()
	}
	if p.out = p.out[:0]; cap(p.out) > 32*statementSize { // one giant row must not pin its memory
		p.out = nil
	}
}

// watched runs f, which ctx interrupts. The cause of that is left out, since it may be about another writer's rows.
func (p *pipe) watched(ctx context.Context, f func()) {
	if p.broken = cmp.Or(p.broken, ctx.Err()); p.broken != nil {
		return
	}
	stop := context.AfterFunc(ctx, p.cut)
	if f(); !stop() {
		p.broken = ctx.Err()
	}
}

// cut ends the connection. Without the request to cancel, a statement that waits would go on holding its locks.
func (p *pipe) cut() {
	ctx, cancel := context.WithTimeout(context.Background(), cancelTime)
	defer cancel()
	_ = p.conn.CancelRequest(ctx)
	_ = p.conn.Conn().Close()
}

func (p *pipe) write() {
	if p.answer == nil {
		p.answer = make(chan outcome, 1)
		go p.read(p.answer)
	}
	_, p.broken = p.conn.Conn().Write(p.out)
	p.out = p.out[:0]
}

func (p *pipe) await() outcome {
	o := <-p.answer
	p.answer = nil
	p.refused.Store(false)
	if p.broken == nil || sqlState(o.lost) != "" { // a server's last words say more than a failed write
		p.broken = o.lost
	}
	return o
}

// read runs beside the writes, which could otherwise wait for a server that waits to be heard.
func (p *pipe) read(answer chan<- outcome) {
	var o outcome
	defer func() { answer <- o }()
	for {
		message, err := p.conn.ReceiveMessage(context.Background())
		if err != nil {
			o.lost = err
			p.refused.Store(true)
			_ = p.conn.Conn().Close()
			return
		}
		switch m := message.(type) {
		case *pgproto3.CommandComplete:
			o.done++
		case *pgproto3.ErrorResponse:
			o.err = pgconn.ErrorResponseToPgError(m)
			p.refused.Store(true)
		case *pgproto3.ReadyForQuery:
			return
		}
	}
}
