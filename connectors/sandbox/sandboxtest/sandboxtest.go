// Package sandboxtest gives tests real servers, fetching their programs on first use.
//
// CDC_TEST_POSTGRES (default 18) and CDC_TEST_MYSQL (default 8.4; also 5.7, 8.0, 9 or mariadb) choose the version of
// every server whose Spec names none.
package sandboxtest

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"testing"

	"cdc/connectors/sandbox"
	"cdc/connectors/sandbox/container"
)

var (
	shared  sync.Map // name -> func() (*sandbox.Server, error)
	names   atomic.Int64
	hasMain bool
)

// Main runs the tests and stops the shared servers. Call it from TestMain.
func Main(m *testing.M) {
	hasMain = true
	m.Run() // TestMain exits with its result
	for _, get := range shared.Range {
		if s, err := get.(func() (*sandbox.Server, error))(); err == nil {
			s.Stop()
		}
	}
}

// Postgres returns the Postgres server that the tests of one binary share.
func Postgres(t testing.TB) *sandbox.Server {
	t.Helper()
	return Shared(t, sandbox.Spec{Kind: "postgres"})
}

// MySQL returns the MySQL server that the tests of one binary share.
func MySQL(t testing.TB) *sandbox.Server {
	t.Helper()
	return Shared(t, sandbox.Spec{Kind: "mysql"})
}

// Shared returns the one server that this test binary runs for spec.
func Shared(t testing.TB, spec sandbox.Spec) *sandbox.Server {
	t.Helper()
	if !hasMain {
		t.Fatal("a shared server needs: func TestMain(m *testing.M) { sandboxtest.Main(m) }")
	}
	get, _ := shared.LoadOrStore(fmt.Sprint(spec), sync.OnceValues(func() (*sandbox.Server, error) { return start(spec) }))
	s, err := get.(func() (*sandbox.Server, error))()
	must(t, err)
	return s
}

// New starts a server for one test and stops it when the test ends.
func New(t testing.TB, spec sandbox.Spec) *sandbox.Server {
	t.Helper()
	s, err := start(spec)
	must(t, err)
	t.Cleanup(s.Stop)
	return s
}

// start runs a server on the container engine that DOCKER_HOST names, if that has or can pull
// its image, and else from fetched programs. Servers that use the test's own files need programs.
func start(spec sandbox.Spec) (*sandbox.Server, error) {
	ctx := context.Background()
	image := withVersion(spec)
	if os.Getenv("DOCKER_HOST") != "" && (image.Kind == "postgres" || image.Kind == "mysql") && !spec.TLS && spec.Bin+spec.Template == "" {
		if s, err := container.FromImage(ctx, image); !errors.Is(err, container.ErrUnavailable) {
			return s, err
		}
	}
	spec, err := Install(ctx, spec)
	if err != nil {
		return nil, err
	}
	return sandbox.Start(ctx, spec)
}

func withVersion(spec sandbox.Spec) sandbox.Spec {
	switch spec.Kind {
	case "postgres":
		spec.Version = cmp.Or(spec.Version, os.Getenv("CDC_TEST_POSTGRES"), "18")
	case "mysql":
		spec.Version = cmp.Or(spec.Version, os.Getenv("CDC_TEST_MYSQL"), "8.4")
	case "mongodb":
		spec.Version = cmp.Or(spec.Version, os.Getenv("CDC_TEST_MONGODB"), "8.0")
	case "opensearch":
		spec.Version = cmp.Or(spec.Version, os.Getenv("CDC_TEST_OPENSEARCH"), "2.19")
	case "minio":
		spec.Version = cmp.Or(spec.Version, "2025.01.20")
	case "kafka":
		spec.Version = cmp.Or(spec.Version, os.Getenv("CDC_TEST_KAFKA"), "4.1.0")
	}
	if spec.Kind == "mariadb" || spec.Version == "mariadb" {
		spec.Kind, spec.Version = "mariadb", "debian"
	}
	return spec
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Name returns an identifier that no other call in this process returns, and that is no prefix of another.
func Name(prefix string) string { return fmt.Sprintf("%s%04d", prefix, names.Add(1)) }

// Database creates an empty database and returns its name. It lasts as long as the server.
func Database(t testing.TB, s *sandbox.Server) string {
	t.Helper()
	name := Name("db")
	Exec(t, s, "", "CREATE DATABASE "+name)
	return name
}

// Open returns a superuser pool that is closed when the test ends.
func Open(t testing.TB, s *sandbox.Server, database string) *sql.DB {
	t.Helper()
	db, err := s.DB(database)
	must(t, err)
	t.Cleanup(func() { db.Close() })
	return db
}

// Exec runs statements in order in one new superuser session.
func Exec(t testing.TB, s *sandbox.Server, database string, statements ...string) {
	t.Helper()
	db := Open(t, s, database)
	defer db.Close()
	db.SetMaxOpenConns(1)
	for _, statement := range statements {
		if _, err := db.ExecContext(context.Background(), statement); err != nil { // t.Context is over during cleanup
			t.Fatalf("%s: %v", statement, err)
		}
	}
}

// SourceUser creates a user with the least that a source needs and returns a copy of s that logs in as that user.
// On Postgres the user is no superuser and owns database, so create the tables through the copy.
func SourceUser(t testing.TB, s *sandbox.Server, database string) *sandbox.Server {
	t.Helper()
	user := *s
	user.User, user.Password = Name("reader"), Name("s3cret-")
	if s.Kind == "postgres" {
		Exec(t, s, database,
			fmt.Sprintf("CREATE ROLE %s LOGIN REPLICATION PASSWORD '%s'", user.User, user.Password),
			fmt.Sprintf("ALTER DATABASE %s OWNER TO %s", database, user.User))
	} else {
		Exec(t, s, "",
			fmt.Sprintf("CREATE USER %s IDENTIFIED BY '%s'", user.User, user.Password),
			"GRANT SELECT, RELOAD, SHOW DATABASES, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO "+user.User)
	}
	return &user
}
