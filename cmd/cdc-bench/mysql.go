package main

import (
	"fmt"
	"path/filepath"
	"strings"
)

// replicaTunings all sync every commit and write a binlog, as the sink of cdc does.
var replicaTunings = []struct{ name, settings string }{
	{"default replica", ""},
	{"replica, 16 workers", "replica_parallel_workers = 16"},
	{"replica, 16 workers, any commit order", "replica_parallel_workers = 16, replica_preserve_commit_order = 0, innodb_log_writer_threads = 0"},
	{"replica, 1 worker", "replica_parallel_workers = 1, innodb_log_writer_threads = 0"},
}

// mysqlCopy gives each turn a new server.
func mysqlCopy(b *bench) {
	rows := b.size(2_000_000)
	source := b.mysqlOrders(rows)
	want := source.digest("orders")
	with := func(run func(sink *database) cost) func() cost {
		return func() cost {
			server := b.mysql(2)
			defer server.Stop()
			b.open(server, "").exec("CREATE DATABASE " + source.name)
			sink := b.open(server, source.name)
			defer sink.mustHave("orders", want)
			return run(sink)
		}
	}
	best := fastest(2, with(func(sink *database) cost { return b.catchUp(b.pipeline(source, sink, "")) }), with(func(sink *database) cost {
		const login = `--no-defaults -h "$1" -u "$2" --ssl-mode=DISABLED --get-server-public-key`
		return b.run(0, b.command("bash", "-o", "pipefail", "-c",
			`MYSQL_PWD=$3 "$0dump" `+login+` -P "$4" --single-transaction "$7" orders | MYSQL_PWD=$5 "$0" `+login+` -P "$6" "$7"`,
			filepath.Join(source.Bin, "mysql"), source.Host, source.User, source.Password, fmt.Sprint(source.Port), sink.Password, fmt.Sprint(sink.Port), source.name))
	}))
	compare("MySQL to MySQL, copy of "+amount(rows)+" rows", rows, `mysqldump \| mysql`, best[1], best[0])
}

func mysqlCatchUp(b *bench) {
	rows, transactions := b.size(1_000_000), b.size(5_000)
	raceReplicas(b, "", rows, 100*transactions, func(source *database) int { return source.changeOrders(rows, transactions) })
}

func mysqlSingleRows(b *bench) {
	rows, changes := b.size(100_000), b.size(20_000)
	raceReplicas(b, "single-row transactions, ", rows, changes, func(source *database) int {
		source.exec("SET GLOBAL sync_binlog = 0, GLOBAL innodb_flush_log_at_trx_commit = 0") // only to make the backlog sooner
		for i := range changes - 1 {
			source.exec(fmt.Sprint("UPDATE orders SET quantity = quantity + 1 WHERE id = ", i*7919%rows+1))
		}
		source.exec(fmt.Sprintf("INSERT INTO orders (id) VALUES (%d)", rows+1))
		return rows + 1
	})
}

// raceReplicas times a backlog on each tuning of a replica, one at a time. change makes it, and returns its last new id.
func raceReplicas(b *bench, title string, rows, changes int, change func(*database) int) {
	source := b.mysqlOrders(rows)
	var first, size, encrypted, want string
	b.check(source.db.QueryRowContext(b.ctx, "SHOW BINARY LOGS").Scan(&first, &size, &encrypted))
	last, servers := 0, 1
	// contender gives each round a server of its own. begin makes the first copy there, and returns how to catch up.
	contender := func(begin func(server, sink *database) func() cost) func() cost {
		return inAdvance(b.turns, func() func() cost {
			servers++
			server := b.open(b.mysql(servers), "")
			sink := b.open(server.Server, source.name)
			catchUp := begin(server, sink)
			sink.writeOut()
			return func() cost {
				defer server.Stop()
				defer server.db.Close()
				defer sink.db.Close()
				defer sink.mustHave("orders", want)
				return catchUp()
			}
		})
	}
	contenders := []func() cost{contender(func(_, sink *database) func() cost {
		file := b.pipeline(source, sink, "")
		b.catchUp(file)
		return func() cost { return b.catchUp(file) }
	})}
	for _, tuning := range replicaTunings {
		contenders = append(contenders, contender(func(server, sink *database) func() cost {
			if tuning.settings != "" {
				server.exec("SET GLOBAL " + strings.ReplaceAll(tuning.settings, ", ", ", GLOBAL "))
			}
			server.exec(fmt.Sprintf(`CHANGE REPLICATION SOURCE TO SOURCE_HOST = '%s', SOURCE_PORT = %d, SOURCE_USER = '%s',
				SOURCE_PASSWORD = '%s', SOURCE_LOG_FILE = '%s', SOURCE_LOG_POS = 4, GET_SOURCE_PUBLIC_KEY = 1`,
				source.Host, source.Port, source.User, source.Password, first))
			replicate := func(upTo int) {
				server.exec("START REPLICA")
				b.until("the replica has caught up", sink.hasOrder(upTo))
				server.exec("STOP REPLICA") // waits for workers that commit out of order
			}
			replicate(rows)
			return func() cost { return b.timed(func() { replicate(last) }) }
		}))
	}
	last = change(source)
	want = source.digest("orders")
	source.writeOut()

	title = "MySQL to MySQL, " + title + "catch-up on " + amount(changes) + " changes"
	best := fastest(b.turns, contenders...)
	ours, replicas := best[0], best[1:]
	tuned := replicas[0].wall
	for i, c := range replicas {
		report(title, replicaTunings[i].name, changes, c, "")
		tuned = min(tuned, c.wall)
	}
	report(title, "cdc", changes, ours, fmt.Sprintf("**%.2fx** the default, **%.2fx** the best",
		replicas[0].wall.Seconds()/ours.wall.Seconds(), tuned.Seconds()/ours.wall.Seconds()))
}

// writeOut flushes the dirty pages of orders, which the server would otherwise write during someone else's turn.
func (d *database) writeOut() { d.exec("FLUSH TABLES orders FOR EXPORT; UNLOCK TABLES") }
