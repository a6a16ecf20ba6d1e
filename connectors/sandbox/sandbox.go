// Package sandbox starts throw-away database servers on loopback. Start runs the server's own programs; package
// container runs an image instead where it can. Each kind of server is described by one file of this package.
package sandbox

import (
	"context"
	"crypto/rand"
	"database/sql"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"
)

const (
	loopback     = "127.0.0.1"
	startTimeout = 5 * time.Minute // crash recovery on a busy machine is slow
	readyPoll    = 50 * time.Millisecond
)

// Spec says which server to start.
type Spec struct {
	Kind    string   // "postgres", "mysql", "mariadb", "mongodb", "kafka", "minio" or "opensearch"
	Version string   // picks the image; programs are whichever version Bin or PATH holds
	Flags   []string // the server's own arguments, which override the defaults: "--gtid-mode=ON", "--wal_level=replica"
	Durable bool     // have a SQL server sync commits to disk; without it Crash may lose some
	TLS     bool     // offer TLS, with a certificate for localhost and 127.0.0.1 signed by Server.CAFile

	Image    string // replaces the kind's official image
	Bin      string // the folder of the server's programs; PATH and the usual places when empty
	Dir      string // where its own folder goes; the temporary folder when empty
	Template string // a data folder made by MakeTemplate, copied to save initialising one
}

// kind describes one sort of server.
type kind struct {
	user    string // the superuser
	install string // how to get the programs
	program program
	image   func(Spec, *Server) Image
	// flags are the server's arguments wherever it runs. certs is the folder of its certificate and key.
	// A kind without them has no TLS.
	flags func(spec Spec, certs string) []string
	ready func(context.Context, *Server) error
	// driver and dsn are set for servers that speak SQL.
	driver string
	dsn    func(s *Server, database string) string
}

var kinds = map[string]kind{"postgres": postgres, "mysql": mysql, "mariadb": mariadb, "kafka": kafka, "minio": minio, "mongodb": mongodb, "opensearch": opensearch}

// A Runtime runs one server: as a child process or as a container.
type Runtime interface {
	// Up starts the server, keeping any data it has. The channel, which may be nil, is closed if it exits.
	Up(context.Context) (exited <-chan struct{}, err error)
	// Down ends the server, with no clean shutdown if crash is set. It does nothing to a server that is down.
	Down(ctx context.Context, crash bool) error
	// Log returns what the server has printed.
	Log() string
	// Remove ends the server and deletes its data.
	Remove()
}

// Server is a running throw-away server. Stop it when done.
type Server struct {
	Kind, Version  string
	Host           string
	Port           int
	User, Password string // the superuser
	Bin            string // the folder of the server's programs; empty for a container
	CAFile         string // the PEM file that verifies the server, if Spec.TLS was set

	kind    kind
	runtime Runtime
	stop    func()
}

// Start runs a server from its programs and returns once it takes connections.
func Start(ctx context.Context, spec Spec) (*Server, error) {
	return StartWith(ctx, spec, newProcess)
}

// StartWith is Start with another way to run the server.
func StartWith(ctx context.Context, spec Spec, create func(context.Context, Spec, *Server) (Runtime, error)) (*Server, error) {
	s, err := describe(spec)
	if err != nil {
		return nil, err
	}
	if s.Port, err = FreePort(); err != nil {
		return nil, err
	}
	if s.runtime, err = create(ctx, spec, s); err != nil {
		return nil, err
	}
	s.stop = sync.OnceFunc(s.runtime.Remove)
	if err := s.Up(ctx); err != nil {
		s.Stop()
		return nil, err
	}
	return s, nil
}

func describe(spec Spec) (*Server, error) {
	k, ok := kinds[spec.Kind]
	if !ok {
		return nil, fmt.Errorf("there is no sandbox for %q servers", spec.Kind)
	}
	if k.flags == nil {
		if spec.TLS {
			return nil, fmt.Errorf("a %s sandbox cannot offer TLS", spec.Kind)
		}
		k.flags = func(Spec, string) []string { return nil }
	}
	return &Server{Kind: spec.Kind, Version: spec.Version, Host: loopback, User: k.user, Password: rand.Text(), kind: k}, nil
}

// FreePort returns a loopback port that nothing listens on.
func FreePort() (int, error) {
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.ParseIP(loopback)})
	if err != nil {
		return 0, fmt.Errorf("find a free port: %w", err)
	}
	port := l.Addr().(*net.TCPAddr).Port
	return port, l.Close()
}

// Addr returns host:port.
func (s *Server) Addr() string { return net.JoinHostPort(s.Host, strconv.Itoa(s.Port)) }

// DSN returns the superuser's connection string for a database; "" names the server's default.
func (s *Server) DSN(database string) string { return s.kind.dsn(s, database) }

// DB opens a superuser pool, which the caller closes. One Exec may hold several statements.
func (s *Server) DB(database string) (*sql.DB, error) {
	return sql.Open(s.kind.driver, s.DSN(database))
}

// Log returns what the server has printed.
func (s *Server) Log() string { return s.runtime.Log() }

// Stop ends the server and removes everything it stored. Further calls do nothing.
func (s *Server) Stop() { s.stop() }

// Down shuts the server down cleanly until Up is called.
func (s *Server) Down(ctx context.Context) error { return s.runtime.Down(ctx, false) }

// Restart shuts the server down cleanly and starts it with the same data and port.
func (s *Server) Restart(ctx context.Context) error { return s.cycle(ctx, false) }

// Crash is Restart with no clean shutdown, so the server recovers from its log.
func (s *Server) Crash(ctx context.Context) error { return s.cycle(ctx, true) }

func (s *Server) cycle(ctx context.Context, crash bool) error {
	if err := s.runtime.Down(ctx, crash); err != nil {
		return err
	}
	return s.Up(ctx)
}

// Up starts a server that is down and waits until it takes connections.
func (s *Server) Up(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	exited, err := s.runtime.Up(ctx)
	if err != nil {
		return fmt.Errorf("start %s: %w", s.Kind, err)
	}
	for {
		err := s.kind.ready(ctx, s)
		if err == nil {
			return nil
		}
		select {
		case <-exited:
			return fmt.Errorf("%s exited while starting; its log ends:\n%s", s.Kind, tail(s.Log()))
		case <-ctx.Done():
			return fmt.Errorf("%s did not come up: %w; its log ends:\n%s", s.Kind, err, tail(s.Log()))
		case <-time.After(readyPoll):
		}
	}
}

func ping(ctx context.Context, s *Server) error {
	db, err := s.DB("")
	if err != nil {
		return err
	}
	defer db.Close()
	return db.PingContext(ctx)
}

// answersAt takes a server for ready once a GET of path succeeds.
func answersAt(path string) func(context.Context, *Server) error {
	return func(ctx context.Context, s *Server) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+s.Addr()+path, nil)
		if err != nil {
			return err
		}
		reply, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		defer reply.Body.Close()
		if reply.StatusCode != http.StatusOK {
			return fmt.Errorf("%s answers %s", path, reply.Status)
		}
		return nil
	}
}

func tail(log string) string { return log[max(0, len(log)-2000):] }
