package main

import (
	"database/sql"
	"fmt"
	"os"
	"path/filepath"

	"cdc/connectors/sandbox"
	"cdc/connectors/sandbox/sandboxtest"
)

// database is one database of a server that the workload has started.
type database struct {
	*sandbox.Server
	bench *bench
	name  string
	db    *sql.DB
}

// Every server syncs each commit and has 1 GiB of buffers.
func (b *bench) postgres() *sandbox.Server { return b.postgresWith(false) }

func (b *bench) postgresWith(tls bool) *sandbox.Server {
	return b.start(sandbox.Spec{Kind: "postgres", TLS: tls, Flags: []string{
		"--shared_buffers=1GB", "--max_wal_size=16GB", "--checkpoint_timeout=1h", "--autovacuum=off", "--wal_retrieve_retry_interval=10ms",
		"--default_toast_compression=lz4", // cdc would choose it for itself, and its peers would not
	}})
}

func (b *bench) mysql(id int) *sandbox.Server {
	return b.server("mysql", "--innodb-buffer-pool-size=1G", "--innodb-redo-log-capacity=2G", fmt.Sprint("--server-id=", id))
}

func (b *bench) server(kind string, flags ...string) *sandbox.Server {
	return b.start(sandbox.Spec{Kind: kind, Flags: flags})
}

func (b *bench) start(spec sandbox.Spec) *sandbox.Server {
	spec.Durable = true
	spec, err := sandboxtest.Install(b.ctx, spec)
	b.check(err)
	s, err := sandbox.Start(b.ctx, spec)
	b.check(err)
	b.onEnd(s.Stop)
	return s
}

func (b *bench) open(s *sandbox.Server, name string) *database {
	db, err := s.DB(name)
	b.check(err)
	b.onEnd(func() { _ = db.Close() })
	return &database{Server: s, bench: b, name: name, db: db}
}

func (b *bench) create(s *sandbox.Server) *database {
	name := b.name()
	b.open(s, "").exec("CREATE DATABASE " + name)
	return b.open(s, name)
}

func (d *database) exec(statements ...string) {
	for _, s := range statements {
		if _, err := d.db.ExecContext(d.bench.ctx, s); err != nil {
			d.bench.failf("%.100s: %w", s, err)
		}
	}
}

// ask returns a query's one value, or "" if it fails, as it does until a table has been created.
func (d *database) ask(query string) string {
	var text sql.NullString
	_ = d.db.QueryRowContext(d.bench.ctx, query).Scan(&text)
	return text.String
}

// drop removes a Postgres database, and writes out what is dirty so that the next run does not pay for it.
func (d *database) drop() {
	d.bench.check(d.db.Close())
	d.bench.open(d.Server, "").exec("DROP DATABASE "+d.name+" WITH (FORCE)", "CHECKPOINT")
}

func (d *database) url() string {
	scheme := map[string]string{"postgres": "postgresql", "mysql": "mysql"}[d.Kind]
	return fmt.Sprintf("%s://%s:%s@%s/%s", scheme, d.User, d.Password, d.Addr(), d.name)
}

// digest sums a hash of every row inside the server, so it shares no code with cdc.
func (d *database) digest(table string) string {
	query := "SELECT count(*) || '/' || sum(hash_record_extended(t, 0)) FROM " + table + " t"
	if d.Kind == "mysql" {
		query = "SELECT CONCAT(COUNT(*), '/', SUM(CRC32(CONCAT_WS('|', " + orderColumns + ")))) FROM " + table
	}
	digest := d.ask(query)
	if digest == "" {
		d.bench.failf("%s is missing or empty", table)
	}
	return digest
}

func (d *database) mustHave(table, digest string) {
	if got := d.digest(table); got != digest {
		d.bench.failf("the sink's %s differs from the source's: %s, want %s", table, got, digest)
	}
}

// pipeline writes a file that replicates all of from, with default settings, and returns its path.
func (b *bench) pipeline(from, to *database, more string) string {
	return b.pipelineInto(from, to.sinkBlock(), more)
}

func (d *database) sinkBlock() string {
	if d.Kind == "postgres" {
		return d.block() + "  database: " + d.name + "\n"
	}
	return d.block()
}

func (d *database) block() string {
	return fmt.Sprintf("  type: %s\n  hostname: %s\n  port: %d\n  username: %s\n  password: %q\n", d.Kind, d.Host, d.Port, d.User, d.Password)
}

// pipelineInto is pipeline with the lines of any sink.
func (b *bench) pipelineInto(from *database, sink, more string) string {
	name := b.name()
	return b.pipelineFile(name, from.sourceBlock(name), sink, more)
}

func (d *database) sourceBlock(pipeline string) string {
	if d.Kind == "postgres" {
		return d.block() + "  tables: " + d.name + ".public.\\.*\n  slot.name: " + pipeline + "\n"
	}
	return d.block() + "  tables: " + d.name + ".\\.*\n"
}

func (b *bench) pipelineFile(name, source, sink, more string) string {
	path := filepath.Join(b.dir, name+".yaml")
	b.check(os.WriteFile(path, []byte("source:\n"+source+"sink:\n"+sink+"pipeline:\n  name: "+name+"\n"+more), 0o600))
	return path
}

// catchUp measures cdc from the start of its process until the sink holds everything.
func (b *bench) catchUp(file string) cost {
	return b.run(0, b.command(b.cdc, "run", "--until-caught-up", file))
}
