package postgres

import (
	"bufio"
	"context"
	"net"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

const (
	readPause = 20 * time.Millisecond
	// Pausing pays only if the socket fills, and so small a window would throttle a real link.
	loopbackWindow = 64 << 10
)

// pacedConn is the socket of a replication connection. The server sends each change
// by itself, and a reader that is woken for each one slows both down. So while the
// stream is behind, a loopback socket is left to fill, and then drained in large pieces. It lies below TLS,
// which asks for one small record at a time.
type pacedConn struct {
	net.Conn
	in    *bufio.Reader
	local bool
	paced bool
	// drained says that the last read found little, so that nothing waits at the server.
	drained bool
}

func dialPaced(dial pgconn.DialFunc) pgconn.DialFunc {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		c := &pacedConn{Conn: conn, in: bufio.NewReaderSize(conn, wireBuffer)}
		tcp, isTCP := conn.(*net.TCPConn)
		if peer, ok := conn.RemoteAddr().(*net.TCPAddr); ok && isTCP && peer.IP.IsLoopback() {
			c.local = tcp.SetReadBuffer(loopbackWindow) == nil
		}
		return c, nil
	}
}

func (c *pacedConn) Read(p []byte) (int, error) {
	if c.in.Buffered() > 0 {
		return c.in.Read(p)
	}
	if c.local && c.paced && c.drained {
		time.Sleep(readPause)
	}
	n, err := c.in.Read(p)
	c.drained = n+c.in.Buffered() < loopbackWindow/2
	return n, err
}
