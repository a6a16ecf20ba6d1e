package streamload

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/go-sql-driver/mysql"

	"cdc/connectors/common"
	"cdc/pipeline/connect"
	"cdc/pipeline/spec"
)

const (
	queryPort    = "9030"
	erAccessDeny = 1045
)

var (
	jdbcURL    = regexp.MustCompile(`^jdbc:(?:mysql|starrocks):(?:loadbalance:)?//([^/?@]+)(?:/[^?]*)?(?:\?(.*))?$`)
	safetyWord = regexp.MustCompile(`(?i)ssl|tls|cert|store|auth|password|^user$`)
)

// The values of sslMode.
const (
	tlsDisabled  = "DISABLED"
	tlsPreferred = "PREFERRED"
	tlsRequired  = "REQUIRED"
	tlsVerified  = "VERIFY_IDENTITY"
)

// parseJDBC returns the frontends' addresses, and the TLS mode if the text asks for one.
func parseJDBC(text string) (addresses []string, mode string, err error) {
	m := jdbcURL.FindStringSubmatch(text)
	if m == nil {
		return nil, "", errors.New("must look like jdbc:mysql://host:9030")
	}
	for _, address := range spec.SplitList(m[1], ",") {
		if _, _, err := net.SplitHostPort(address); err != nil {
			address += ":" + queryPort
		}
		addresses = append(addresses, address)
	}
	query, err := url.ParseQuery(m[2])
	if err != nil || len(addresses) == 0 {
		return nil, "", errors.New("must look like jdbc:mysql://host:9030?name=value")
	}
	switch is := func(name, value string) bool { return strings.EqualFold(query.Get(name), value) }; {
	case query.Has("sslMode"):
		mode = strings.ToUpper(query.Get("sslMode"))
	case is("useSSL", "false"):
		mode = tlsDisabled
	case is("verifyServerCertificate", "true"):
		mode = tlsVerified
	case is("useSSL", "true") || is("requireSSL", "true"):
		mode = tlsRequired
	}
	if !slices.Contains([]string{"", tlsDisabled, tlsPreferred, tlsRequired, tlsVerified}, mode) {
		return nil, "", errors.New("may have only DISABLED, PREFERRED, REQUIRED or VERIFY_IDENTITY for sslMode")
	}
	query.Del("sslMode")
	for _, flag := range []string{"useSSL", "verifyServerCertificate", "requireSSL"} {
		if !slices.Contains([]string{"", "true", "false"}, strings.ToLower(query.Get(flag))) {
			return nil, "", fmt.Errorf("may have only true or false for %s", flag)
		}
		query.Del(flag)
	}
	for name := range query {
		if safetyWord.MatchString(name) {
			return nil, "", fmt.Errorf("has the parameter %q, which is about security and which cdc would not apply", name)
		}
	}
	return addresses, mode, nil
}

// CheckURL is the Option.Check of jdbc-url.
func CheckURL(text string) error {
	_, _, err := parseJDBC(text)
	return err
}

// defaultTLS protects the query port as well as the file protects the rest: the same password and rows pass through it.
func (s *sink) defaultTLS(options spec.Values) string {
	if options.Has(common.CA.Key) || options.Has(common.Cert.Key) || slices.ContainsFunc(s.client.frontends, func(u *url.URL) bool { return u.Scheme == "https" }) {
		return tlsVerified
	}
	return tlsPreferred
}

// openSQL connects to the first frontend that answers.
func (s *sink) openSQL(ctx context.Context, options spec.Values) (*sql.DB, error) {
	hosts := join(s.client.frontends, ",", func(u *url.URL) string { return net.JoinHostPort(u.Hostname(), queryPort) })
	addresses, mode, err := parseJDBC(cmp.Or(options.String(keyURL), "jdbc:mysql://"+hosts))
	if err != nil {
		return nil, badOption(keyURL, err.Error())
	}
	mode = cmp.Or(mode, s.defaultTLS(options))
	var failures []error
	for _, address := range addresses {
		c := mysql.NewConfig()
		c.Net, c.Addr, c.User, c.Passwd = "tcp", address, s.client.user, s.client.password
		c.Timeout, c.Logger = s.Connect, &mysql.NopLogger{}
		if mode != tlsDisabled {
			c.TLS = s.client.transport.TLSClientConfig.Clone()
			c.TLS.InsecureSkipVerify, c.AllowFallbackToPlaintext = mode != tlsVerified, mode == tlsPreferred
		}
		// Literals rely on backslash escapes, and a scan of a large table outlasts the default timeout.
		c.Params = map[string]string{"sql_mode": "''", "query_timeout": "259200", "sql_select_limit": "9223372036854775807"}
		maps.Copy(c.Params, s.Session)
		connector, err := mysql.NewConnector(c)
		if err != nil {
			return nil, badOption(keyURL, err.Error())
		}
		db := sql.OpenDB(connector)
		greeting, cancel := context.WithTimeout(ctx, s.Connect)
		err = db.PingContext(greeting)
		if cancel(); err == nil {
			return db, nil
		}
		db.Close()
		if refusal := (*mysql.MySQLError)(nil); errors.As(err, &refusal) && refusal.Number == erAccessDeny {
			return nil, &connect.Problem{Rule: "login", Option: "password", Message: s.Title + " refuses the login: " + refusal.Message}
		}
		if unverified(err) || errors.Is(err, mysql.ErrNoTLS) {
			fix := "turn TLS on for the query port, or add ?sslMode=DISABLED to " + keyURL
			if unverified(err) {
				fix = nameAuthority
			}
			return nil, &connect.Problem{Rule: "tls", Option: keyURL, Message: fmt.Sprintf("%s at %s: %v", s.Title, address, err), Fix: fix}
		}
		failures = append(failures, fmt.Errorf("the query port of %s at %s (%s names it): %w", s.Title, address, keyURL, err))
	}
	return nil, errors.Join(failures...)
}

func (s *sink) exec(ctx context.Context, statement string) error {
	_, err := s.db.ExecContext(ctx, statement)
	return explain(err)
}

// explain goes by the text, since the servers give most errors one number.
func explain(err error) error {
	var refusal *mysql.MySQLError
	if !errors.As(err, &refusal) {
		return err
	}
	switch text := strings.ToLower(refusal.Message); {
	case denial.MatchString(text):
		return denied(refusal.Message)
	case strings.Contains(text, "replication num"):
		return &connect.Problem{Rule: "replication", Message: refusal.Message, Fix: "set " + keyCreate + "replication_num to no more than the number of backends"}
	default:
		return err
	}
}

// query calls each with every row, in which NULL is nil.
func (s *sink) query(ctx context.Context, query string, each func([]sql.RawBytes) error) error {
	conn, err := s.db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	// A follower may not have heard of a load that the leader has made visible.
	if _, err := conn.ExecContext(ctx, "SYNC"); err != nil {
		return explain(err)
	}
	return queryOn(ctx, conn, query, func(_ []string, row []sql.RawBytes) error { return each(row) })
}

func queryOn(ctx context.Context, conn *sql.Conn, query string, each func(names []string, row []sql.RawBytes) error) error {
	rows, err := conn.QueryContext(ctx, query)
	if err != nil {
		return explain(err)
	}
	defer rows.Close()
	names, err := rows.Columns()
	if err != nil {
		return err
	}
	cells, targets := make([]sql.RawBytes, len(names)), make([]any, len(names))
	for i := range cells {
		targets[i] = &cells[i]
	}
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return err
		}
		if err := each(names, cells); err != nil {
			return err
		}
	}
	return explain(rows.Err())
}

// Any reports whether a query returns a row.
func (s *sink) Any(ctx context.Context, query string) (found bool, err error) {
	err = s.query(ctx, query, func([]sql.RawBytes) error { found = true; return nil })
	return found, err
}
