// Package wire reads a MySQL connection's packets in place. go-mysql logs in and
// runs small queries; rows and binlog events come through here without a copy.
package wire

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"
)

const bufferSize = 128 << 10

// ErrMalformed says that a packet or event ends early or contradicts itself.
var ErrMalformed = errors.New("malformed data from the server")

// Login says how to reach a server.
type Login struct {
	Address, User, Password string
	TLS                     *tls.Config
	Timeout                 time.Duration
}

// Conn is one connection, used by one goroutine at a time.
type Conn struct {
	// Silence, if set, is how long Packet waits for the server.
	Silence time.Duration

	client *client.Conn
	socket net.Conn
	in     *bufio.Reader
	large  []byte
	out    []byte
	used   time.Time
}

// Dial connects and logs in.
func Dial(ctx context.Context, l Login) (*Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, l.Timeout)
	defer cancel()
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", l.Address)
	if err != nil {
		return nil, err
	}
	c := &Conn{socket: socket}
	stop := c.Watch(ctx)
	dialed := func(context.Context, string, string) (net.Conn, error) { return socket, nil }
	c.client, err = client.ConnectWithDialer(ctx, "tcp", l.Address, l.User, l.Password, "", dialed, func(cc *client.Conn) error {
		cc.SetTLSConfig(l.TLS)
		cc.UnsetCapability(mysql.CLIENT_QUERY_ATTRIBUTES) // so that Send takes a query as plain text
		return cc.SetCollation("utf8mb4_general_ci")
	})
	if !stop() {
		return nil, ctx.Err()
	}
	if err != nil {
		return nil, err
	}
	c.in = bufio.NewReaderSize(patient{c}, bufferSize)
	return c, nil
}

// patient counts Silence only while it is really waiting for the server.
type patient struct{ *Conn }

func (p patient) Read(b []byte) (int, error) {
	if p.Silence > 0 {
		if err := p.socket.SetReadDeadline(time.Now().Add(p.Silence)); err != nil {
			return 0, err
		}
	}
	return p.client.Read(b)
}

// Watch closes the connection when ctx ends. stop reports whether it is still open.
func (c *Conn) Watch(ctx context.Context) (stop func() bool) {
	return context.AfterFunc(ctx, func() { _ = c.socket.Close() })
}

// Close ends the connection, without a trace in the server's error log if it is idle.
func (c *Conn) Close() {
	_ = c.Send(mysql.COM_QUIT, nil)
	_ = c.socket.Close()
}

// Query runs a statement and returns its rows as text, with NULL as "".
func (c *Conn) Query(statement string) ([][]string, error) {
	c.used = time.Now()
	result, err := c.client.Execute(statement)
	if err != nil {
		return nil, err
	}
	defer result.Close()
	if result.Resultset == nil {
		return nil, nil
	}
	rows := make([][]string, len(result.RowDatas))
	for i, data := range result.RowDatas {
		for row := (Cursor{Rest: data}); len(row.Rest) > 0; {
			rows[i] = append(rows[i], string(row.Counted()))
		}
	}
	return rows, nil
}

// Exec runs statements in order.
func (c *Conn) Exec(statements ...string) error {
	for _, s := range statements {
		if _, err := c.Query(s); err != nil {
			return err
		}
	}
	return nil
}

// Send writes a command. Its answer is read with Packet.
func (c *Conn) Send(command byte, body []byte) error {
	packet := append(append(c.out[:0], 0, 0, 0, 0, command), body...)
	if cap(packet) <= 32*bufferSize {
		c.out = packet
	}
	c.client.ResetSequence()
	return c.client.WritePacket(packet)
}

// Prepare returns the id of a new prepared statement.
func (c *Conn) Prepare(query string) (uint32, error) {
	statement, err := c.client.Prepare(query)
	if err != nil {
		return 0, err
	}
	return statement.ID, nil
}

// Packet returns the next packet, which lasts until the next call. An error packet becomes an error.
func (c *Conn) Packet() ([]byte, error) {
	if cap(c.large) > 32*bufferSize {
		c.large = nil
	}
	c.large = c.large[:0]
	for {
		header, err := c.in.Peek(4)
		if err != nil {
			return nil, broken(err)
		}
		size := int(binary.LittleEndian.Uint32(header)) & mysql.MaxPayloadLen
		if size+4 <= bufferSize && len(c.large) == 0 {
			packet, err := c.in.Peek(size + 4)
			if err != nil {
				return nil, broken(err)
			}
			_, _ = c.in.Discard(size + 4) // it is in the buffer
			return c.checked(packet[4:])
		}
		_, _ = c.in.Discard(4)
		from := len(c.large)
		c.large = slices.Grow(c.large, size)[:from+size]
		if _, err := io.ReadFull(c.in, c.large[from:]); err != nil {
			return nil, broken(err)
		}
		if size < mysql.MaxPayloadLen {
			return c.checked(c.large)
		}
	}
}

func broken(err error) error { return fmt.Errorf("the connection to MySQL broke: %w", err) }

func (c *Conn) checked(packet []byte) ([]byte, error) {
	const errorHeader = 9
	switch {
	case len(packet) == 0, packet[0] == mysql.ERR_HEADER && len(packet) < errorHeader:
		return nil, ErrMalformed
	case packet[0] == mysql.ERR_HEADER:
		return nil, c.client.HandleErrorPacket(slices.Clone(packet))
	}
	return packet, nil
}

// Open reports whether an idle connection still answers. One used a moment ago is trusted.
func (c *Conn) Open() bool {
	const moment, patience = time.Second, 5 * time.Second
	if time.Since(c.used) < moment {
		return true
	}
	return c.socket.SetDeadline(time.Now().Add(patience)) == nil && c.client.Ping() == nil && c.socket.SetDeadline(time.Time{}) == nil
}
