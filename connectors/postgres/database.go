// Package postgres reads from and writes to PostgreSQL 12 and later.
package postgres

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgconn/ctxwatch"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/semaphore"

	"cdc/pipeline/change"
	"cdc/pipeline/connect"
	"cdc/pipeline/spec"
)

const (
	dialect  = "postgres"
	poolSize = 32
	// spare connections are kept from table reads, so that those cannot starve the log.
	spare = 2
	// cleanupTime bounds work that must be tried even though its context has ended.
	cleanupTime = 10 * time.Second
)

// pinSettings makes a session print values the same way whatever the database and
// role set. Extensions' schemas stay on the path so that their types compare by
// their own operators. It is one statement because older walsenders take no more.
const pinSettings = `SELECT set_config(name, setting, false) FROM (VALUES
  ('DateStyle', 'ISO, YMD'), ('IntervalStyle', 'postgres'), ('TimeZone', 'UTC'), ('bytea_output', 'hex'), ('extra_float_digits', '3'),
  ('lc_monetary', 'C'), ('xmloption', 'content'), ('standard_conforming_strings', 'on'), ('array_nulls', 'on'),
  ('quote_all_identifiers', 'off'), ('row_security', 'off'), ('jit', 'off'), ('default_transaction_isolation', 'read committed'),
  ('statement_timeout', '0'), ('lock_timeout', '0'), ('transaction_timeout', '0'),
  ('idle_session_timeout', '0'), ('idle_in_transaction_session_timeout', '0'),
  ('search_path', (SELECT concat_ws(',', 'pg_catalog', string_agg(DISTINCT extnamespace::regnamespace::text, ',')) FROM pg_extension))
) pinned(name, setting) WHERE current_setting(name, true) IS NOT NULL`

// database is a pool of connections to one database.
type database struct {
	pool    *pgxpool.Pool
	config  *pgx.ConnConfig
	version int // as in server_version_num
	reads   *semaphore.Weighted
}

// openDatabase connects with a block's hostname, port, username, password and connectionOptions.
func openDatabase(ctx context.Context, cfg connect.Config, name string) (*database, error) {
	config, err := poolConfig(cfg, name)
	if err != nil {
		return nil, err
	}
	d := &database{config: config.ConnConfig, reads: semaphore.NewWeighted(int64(config.MaxConns - spare))}
	config.BeforeConnect = func(_ context.Context, c *pgx.ConnConfig) error {
		// By itself the library takes a chunk's rows 8 KiB at a time.
		c.BuildFrontend = func(r io.Reader, w io.Writer) *pgproto3.Frontend {
			return pgproto3.NewFrontend(bufio.NewReaderSize(r, wireBuffer), w)
		}
		return nil
	}
	if d.pool, err = pgxpool.NewWithConfig(context.WithoutCancel(ctx), config); err != nil {
		return nil, err
	}
	if err := d.greet(ctx); err != nil {
		d.pool.Close()
		return nil, d.explain(err)
	}
	return d, nil
}

func poolConfig(cfg connect.Config, name string) (*pgxpool.Config, error) {
	o := cfg.Options
	// Every setting that a PG* variable or a file in the home folder could supply is given here.
	settings := map[string]string{
		"host": o.String("hostname"), "port": strconv.FormatInt(o.Int("port"), 10), "dbname": name, "user": o.String("username"),
		"passfile": "", "connect_timeout": "0", "sslsni": "1", "sslcertmode": "allow", "sslnegotiation": "postgres",
		"target_session_attrs": "any", "min_protocol_version": "3.0", "max_protocol_version": "3.0", "require_auth": "",
		"sslmode": sslMode(o), "sslrootcert": o.String(keySSLRoot), "sslcert": o.String(keySSLCert),
		"sslkey": o.String(keySSLKey), "sslpassword": o.String(keySSLPassword), "channel_binding": o.String(keyChannelBinding),
	}
	var text strings.Builder
	for key, value := range settings {
		fmt.Fprintf(&text, "%s='%s' ", key, strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(value))
	}
	config, err := pgxpool.ParseConfig(text.String())
	if err != nil {
		// The error itself quotes the settings, of which one is a secret.
		cause := "the hostname or port is not valid"
		if inner := errors.Unwrap(err); inner != nil {
			cause = inner.Error()
		}
		return nil, &connect.Problem{
			Rule: "connection", Message: "cannot set up the Postgres connection: " + cause,
			Fix: "check hostname, port and the files that the ssl options name, and unset PGSERVICE",
		}
	}
	config.MaxConns = int32(min(cmp.Or(o.Int("connection.pool.size"), poolSize), math.MaxInt16)) + spare
	c := config.ConnConfig
	c.Password, c.ConnectTimeout = o.String("password"), o.Duration("connect.timeout")
	c.RuntimeParams = map[string]string{"application_name": "cdc " + cfg.Pipeline, "client_encoding": "UTF8"}
	c.AfterConnect = func(ctx context.Context, conn *pgconn.PgConn) error { return conn.Exec(ctx, pinSettings).Close() }
	// Without a cancel request, an abandoned statement would go on holding its locks.
	c.BuildContextWatcherHandler = func(conn *pgconn.PgConn) ctxwatch.Handler {
		return &pgconn.CancelRequestContextWatcherHandler{Conn: conn, DeadlineDelay: time.Second}
	}
	return config, nil
}

// sslMode is the mode asked for or, failing that, the strictest that the other options imply.
func sslMode(o spec.Values) string {
	switch {
	case o.Has(keySSLMode):
		return o.String(keySSLMode)
	case o.Has(keySSLRoot) || o.Bool(keySSL):
		return "verify-full"
	default:
		return "prefer"
	}
}

var errPooler = errors.New("transaction pooler")

// greet learns the version and makes sure that a connection is a session of its own.
func (d *database) greet(ctx context.Context) error {
	conn, err := d.pool.Acquire(ctx)
	if err != nil {
		return err
	}
	defer conn.Release()
	var pid uint32
	err = conn.QueryRow(ctx, "SELECT current_setting('server_version_num')::int, pg_backend_pid()", pgx.QueryExecModeSimpleProtocol).Scan(&d.version, &pid)
	switch {
	case err != nil:
		return err
	case d.version < 120000:
		return &connect.Problem{
			Rule: "server-version", Message: fmt.Sprintf("%s runs Postgres %d, and cdc needs 12 or later", d.address(), d.version/10000),
			Fix: "upgrade the server",
		}
	case pid == conn.Conn().PgConn().PID():
		return nil
	}
	// Some proxy is in between. If it pools transactions, a second client takes this session or displaces it.
	other, err := d.pool.Begin(ctx)
	if err != nil {
		return err
	}
	defer rollback(ctx, other)
	for _, probe := range []struct {
		on   querier
		same bool
	}{{other, false}, {conn, true}} {
		var now uint32
		if err := probe.on.QueryRow(ctx, "SELECT pg_backend_pid()", pgx.QueryExecModeSimpleProtocol).Scan(&now); err != nil {
			return err
		}
		if (now == pid) != probe.same {
			return errPooler
		}
	}
	return nil
}

// dial opens a connection outside the pool.
func (d *database) dial(ctx context.Context) (*pgx.Conn, error) {
	conn, err := pgx.ConnectConfig(ctx, d.config)
	return conn, d.explain(err)
}

func (d *database) address() string {
	return net.JoinHostPort(d.config.Host, strconv.Itoa(int(d.config.Port)))
}

// explain turns a failure to connect into a Problem if a person has to act, and
// into a short text if not. It returns any other error, or nil, as it is.
func (d *database) explain(err error) error {
	problem := func(rule, option, what, fix string) error {
		return &connect.Problem{Rule: rule, Option: option, Message: "Postgres at " + d.address() + " " + what, Fix: fix, Err: err}
	}
	if errors.Is(err, errPooler) {
		return problem("transaction-pooler", "port", "is behind a transaction pooler, which cannot keep the session that cdc needs",
			"set hostname and port to those of the server itself")
	}
	if _, ok := errors.AsType[*pgconn.ConnectError](err); !ok {
		return err
	}
	user, name := quote(d.config.User), quote(d.config.Database)
	if server, ok := errors.AsType[*pgconn.PgError](err); ok {
		switch {
		case server.Code == "28P01" || strings.Contains(server.Message, "authentication failed"):
			return problem("login", "password", "refused the password of user "+user, "correct username and password in the pipeline file")
		case server.Code == "28000":
			return problem("login", "username", "refused the login: "+server.Message,
				"check username, and that pg_hba.conf lets it reach database "+name+" from this host")
		case server.Code == "3D000":
			err = errors.Join(err, connect.ErrAbsent)
			return problem("database", "", "has no database "+name, "correct the name, or run: CREATE DATABASE "+name+";")
		case server.Code == codeDenied:
			return problem("grants", "username", "refused the login: "+server.Message, "GRANT CONNECT ON DATABASE "+name+" TO "+user+";")
		}
		return fmt.Errorf("cannot connect to Postgres at %s: %w", d.address(), server)
	}
	if cause := certificateError(err); cause != nil {
		return problem("tls", keySSLRoot, "has a certificate that cannot be trusted: "+cause.Error(),
			"set "+keySSLRoot+" to the certificate of its authority, and hostname to a name in the server's certificate")
	}
	if network, ok := errors.AsType[net.Error](err); ok {
		return fmt.Errorf("cannot reach Postgres at %s: %w\nhelp: check hostname and port, and that the server is running", d.address(), network)
	}
	if strings.Contains(err.Error(), "server refused TLS") && len(d.config.Fallbacks) == 0 {
		return problem("tls", keySSLMode, "does not offer TLS, which the pipeline file demands", "set ssl = on at the server, or lower "+keySSLMode)
	}
	return err
}

func certificateError(err error) error {
	if e, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return e.Err
	}
	if e, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		return e
	}
	if e, ok := errors.AsType[x509.CertificateInvalidError](err); ok {
		return e
	}
	return nil
}

// querier is a pool, a connection or a transaction.
type querier interface {
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
}

// rollback ends a transaction, if it is still open. If that fails, pgx closes the connection.
func rollback(ctx context.Context, tx pgx.Tx) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTime)
	defer cancel()
	_ = tx.Rollback(ctx)
}

// The SQLSTATE codes that are acted on.
const (
	codeDenied   = "42501"
	codeNoTable  = "42P01"
	codeNoSchema = "3F000"
	codeNoObject = "42704"
	codeExists   = "42710"
	codeInUse    = "55006"
	codeLocked   = "55P03"
)

// sqlState returns the code of a server's error, or "".
func sqlState(err error) string {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		return e.Code
	}
	return ""
}

// quote makes an identifier, qualified if there are several parts.
func quote(parts ...string) string { return pgx.Identifier(parts).Sanitize() }

// quoteTable names a table; one without a schema is in public.
func quoteTable(id change.TableID) string {
	if id.Schema == "" {
		id.Schema = "public"
	}
	return quote(id.Schema, id.Name)
}

// literal makes a string constant, for statements that take no parameters.
func literal(s string) string { return "'" + strings.ReplaceAll(s, "'", "''") + "'" }
