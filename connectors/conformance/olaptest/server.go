// Package olaptest gives tests a Doris or a StarRocks: a real one if the environment names it, and
// otherwise a stand-in that speaks HTTP and the MySQL protocol. The stand-in follows the servers'
// documentation and source, shares no code with the sinks, and takes the less convenient choice
// wherever a server has one.
package olaptest

import (
	"context"
	"database/sql"
	"encoding/pem"
	"errors"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/server"
	driver "github.com/go-sql-driver/mysql"
)

// The kinds of server, named as their sinks are.
const (
	Doris     = "doris"
	StarRocks = "starrocks"
)

// Kinds lists them.
var Kinds = []string{Doris, StarRocks}

const user, password = "writer", "s3cret-of-the-sink"

// Cluster is a server to test against.
type Cluster struct {
	options map[string]string
	// DB is an administrator's connection.
	DB *sql.DB
	// StandIn is nil for a real server.
	*StandIn
}

// Options returns a sink's block, without its type.
func (c *Cluster) Options() map[string]string { return maps.Clone(c.options) }

// Open returns the server in CDC_TEST_DORIS or CDC_TEST_STARROCKS, which
// looks like mysql://root:password@host:9030?http=host:8030, or else a stand-in.
func Open(t testing.TB, kind string) *Cluster {
	address := os.Getenv("CDC_TEST_" + strings.ToUpper(kind))
	if address == "" {
		return Start(t, kind)
	}
	u, err := url.Parse(address)
	if err != nil || !u.Query().Has("http") {
		t.Fatalf("CDC_TEST_%s must look like mysql://root:password@host:9030?http=host:8030", strings.ToUpper(kind))
	}
	secret, _ := u.User.Password()
	c := connect(t, kind, u.Host, u.Query().Get("http"), u.User.Username(), secret)
	c.options["table.create.properties.replication_num"] = "1"
	return c
}

func connect(t testing.TB, kind, query, web, user, password string) *Cluster {
	config := driver.NewConfig()
	config.Net, config.Addr, config.User, config.Passwd, config.Logger = "tcp", query, user, password, &driver.NopLogger{}
	connector, err := driver.NewConnector(config)
	if err != nil {
		t.Fatal(err)
	}
	c := &Cluster{DB: sql.OpenDB(connector), options: map[string]string{"jdbc-url": "jdbc:mysql://" + query, "username": user, "password": password}}
	c.options[map[string]string{Doris: "fenodes", StarRocks: "load-url"}[kind]] = web
	t.Cleanup(func() { c.DB.Close() })
	return c
}

// Query returns every row of a query as the server prints it; nil is NULL.
func Query(ctx context.Context, db *sql.DB, query string) (all [][]*string, err error) {
	rows, err := db.QueryContext(ctx, query)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	names, err := rows.Columns()
	for err == nil && rows.Next() {
		cells, targets := make([]*string, len(names)), make([]any, len(names))
		for i := range cells {
			targets[i] = &cells[i]
		}
		err, all = rows.Scan(targets...), append(all, cells)
	}
	return all, errors.Join(err, rows.Err())
}

// Stopped returns the address of a node that has been shut down.
func Stopped() string {
	node := httptest.NewServer(nil)
	node.Close()
	return node.Listener.Addr().String()
}

// StandIn is a cluster of one frontend and one backend, in memory.
type StandIn struct {
	doris bool
	// Backend is the backend's HTTP address.
	Backend string
	// CA is the file of the certificate of a stand-in that has TLS.
	CA string

	mu        sync.Mutex
	databases map[string]*database
	ahead     time.Duration // of the clock
	lastTxn   int64
	// sessions are the open connections to the query port, by number.
	sessions    map[int]net.Conn
	lastSession int
	// publishing is committed and not yet visible.
	publishing []*txn
	faults     Faults
}

// Faults are what goes wrong in a stand-in.
type Faults struct {
	// Hook is called before and after each request about a load, and may block. If it
	// returns true the connection is cut there.
	Hook func(Call) (cut bool)
	// Statement is called before each statement is read from its connection, and may block.
	Statement func(string)
	// Filter, Unselect and CancelAlters make loads of tables other than the ledger lose a row,
	// with and without failing, and schema changes end as cancelled.
	Filter, Unselect, CancelAlters bool
	// SlowPublish makes commits answer before their rows are visible.
	SlowPublish bool
	// Replicas is the most that a table may have, if it is not zero.
	Replicas int
	// Version replaces the server's own.
	Version string
	// Decoupled makes Doris keep compute and storage apart.
	Decoupled bool
	// Redirect replaces the backend's scheme and address in a frontend's redirect.
	Redirect string
}

// Call is a request about a load.
type Call struct {
	// Op is "load" (in one phase), "prepare", "commit" or "abort"; in StarRocks also "begin" and "write".
	Op, Table string
	Body      []byte
	// Done says that the server has acted, and not yet answered.
	Done bool
}

// Start starts a stand-in, whatever the environment says.
func Start(t testing.TB, kind string) *Cluster { return start(t, kind, (*httptest.Server).Start) }

// StartTLS starts a stand-in that serves HTTPS, and offers TLS on its query port.
func StartTLS(t testing.TB, kind string) *Cluster { return start(t, kind, (*httptest.Server).StartTLS) }

func start(t testing.TB, kind string, listen func(*httptest.Server)) *Cluster {
	s := &StandIn{doris: kind == Doris, databases: map[string]*database{}, sessions: map[int]net.Conn{}}
	backend, frontend := httptest.NewUnstartedServer(http.HandlerFunc(s.backend)), httptest.NewUnstartedServer(http.HandlerFunc(s.frontend))
	s.Backend = backend.Listener.Addr().String()
	listen(backend)
	listen(frontend)
	if frontend.TLS != nil {
		s.CA = filepath.Join(t.TempDir(), "ca.pem")
		if err := os.WriteFile(s.CA, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: frontend.Certificate().Raw}), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	protocol := server.NewServer("5.7.99", mysql.DEFAULT_COLLATION_ID, mysql.AUTH_NATIVE_PASSWORD, nil, frontend.TLS)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close(); frontend.Close(); backend.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go s.serve(protocol, conn)
		}
	}()
	c := connect(t, kind, listener.Addr().String(), strings.TrimPrefix(frontend.URL, "http://"), user, password)
	c.StandIn = s
	return c
}

func (s *StandIn) serve(protocol *server.Server, raw net.Conn) {
	defer raw.Close()
	accounts := server.NewInMemoryAuthenticationHandler(mysql.AUTH_NATIVE_PASSWORD)
	if accounts.AddUser(user, password) != nil {
		return
	}
	s.mu.Lock()
	s.lastSession++
	own := &session{StandIn: s, id: s.lastSession}
	s.sessions[own.id] = raw
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.sessions, own.id)
	}()
	conn, err := protocol.NewCustomizedConn(raw, accounts, own)
	for err == nil && !conn.Closed() {
		err = conn.HandleCommand()
	}
}

type session struct {
	server.EmptyHandler
	*StandIn
	id           int
	unicodeNames bool
}

func (s *session) UseDB(string) error { return nil }

func (s *session) HandleQuery(query string) (*mysql.Result, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if hook := s.faults.Statement; hook != nil {
		s.mu.Unlock()
		hook(query)
		s.mu.Lock()
	}
	if s.sessions[s.id] == nil {
		return nil, net.ErrClosed
	}
	if query == "SHOW PROCESSLIST" {
		return s.processList()
	}
	var found *result
	if err := catch(func() { found = s.statement(newParser(query)) }); err != nil {
		return nil, mysql.NewError(mysql.ER_UNKNOWN_ERROR, "errCode = 2, detailMessage = "+err.Error())
	}
	if found == nil {
		return nil, nil
	}
	set := &mysql.Resultset{}
	for range found.width {
		set.Fields = append(set.Fields, &mysql.Field{Name: []byte("c"), Type: mysql.MYSQL_TYPE_VAR_STRING, Charset: 33})
	}
	for _, r := range found.rows {
		var data []byte
		for _, cell := range r {
			if cell == nil {
				data = append(data, 0xfb)
			} else {
				data = append(data, mysql.PutLengthEncodedString([]byte(*cell))...)
			}
		}
		set.RowDatas = append(set.RowDatas, data)
	}
	return mysql.NewResult(set), nil
}

func (s *session) processList() (*mysql.Result, error) {
	var rows [][]any
	for id, conn := range s.sessions {
		rows = append(rows, []any{id, user, conn.RemoteAddr().String()})
	}
	set, err := mysql.BuildSimpleTextResultset([]string{"Id", "User", "Host"}, rows)
	return mysql.NewResult(set), err
}

// Break sets the faults.
func (s *StandIn) Break(f Faults) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults = f
}

func (s *StandIn) now() time.Time { return time.Now().Add(s.ahead).UTC() }

// Sleep lets days pass: every open transaction times out, and every label is forgotten.
func (s *StandIn) Sleep() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.publish()
	s.ahead += 4 * 24 * time.Hour
	for _, d := range s.databases {
		clear(d.labels)
	}
}

// Expire times out every open transaction, and keeps its label.
func (s *StandIn) Expire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, x := range s.open(nil) {
		x.state = aborted
	}
}

// Unfinished counts the transactions that are neither committed nor aborted.
func (s *StandIn) Unfinished() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.open(nil))
}

// Versions counts the transactions that have written to a table.
func (s *StandIn) Versions(schema, name string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.table(schema, name).versions
}

// refusal is what a server answers with an error. It travels as a panic, up to catch.
type refusal string

func catch(f func()) (err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case refusal:
			err = errors.New(string(r))
		default:
			panic(r)
		}
	}()
	f()
	return nil
}
