package main

import (
	"fmt"
	"path/filepath"
)

// race is a Postgres table named orders, and where it is to be replicated.
type race struct {
	*bench
	// title follows "Postgres to Postgres" in the report.
	title  string
	source *database
	sink   func() *database
	// toSource and toSink give a database as the tools reach it.
	toSource, toSink func(*database) *database
}

func (b *bench) race(title string, source *database, tls bool) race {
	server, direct := b.postgresWith(tls), func(d *database) *database { return d }
	return race{b, "Postgres to Postgres, " + title, source, func() *database { return b.create(server) }, direct, direct}
}

func postgresCopy(b *bench) {
	rows := b.size(10_000_000)
	r := b.race("", b.postgresOrders(rows), false)
	r.copy(rows, r.dump(), r.sling())
}

func postgresCatchUp(b *bench) {
	rows, transactions := b.size(1_000_000), b.size(10_000)
	r := b.race("", b.postgresOrders(rows), false)
	r.catchUp(100*transactions, func() string { return fmt.Sprint("id = ", r.source.changeOrders(rows, transactions)) })
}

// copier is a tool that copies the table.
type copier struct {
	name string
	run  func(from, to *database) cost
}

func (r race) dump() copier {
	return copier{`pg_dump \| psql`, func(from, to *database) cost {
		return r.run(0, r.command("bash", "-o", "pipefail", "-c", `"$0" -t orders "$1" | "$2" -q -v ON_ERROR_STOP=1 "$3"`,
			filepath.Join(from.Bin, "pg_dump"), from.url(), filepath.Join(from.Bin, "psql"), to.url()))
	}}
}

func (r race) copy(rows int, peers ...copier) {
	want := r.source.digest("orders")
	measure := func(c copier) cost {
		sink := r.sink()
		return sink.judge(want, func() cost { return c.run(r.toSource(r.source), r.toSink(sink)) })
	}
	ours := copier{run: func(from, to *database) cost { return r.bench.catchUp(r.pipeline(from, to, "")) }}
	best := fastest(r.turns, func() cost { return measure(ours) }, func() cost { return measure(peers[0]) })
	title := r.title + "copy of " + amount(rows) + " rows"
	compare(title, rows, peers[0].name, best[1], best[0])
	for _, peer := range peers[1:] {
		compare(title, rows, peer.name, measure(peer), best[0])
	}
}

// subscribe starts Postgres's own logical replication of a table, and waits for its copy.
func subscribe(source, sink *database, table string) {
	source.exec("CREATE PUBLICATION " + sink.name + " FOR TABLE " + table)
	sink.exec(fmt.Sprintf("CREATE SUBSCRIPTION %s CONNECTION '%s' PUBLICATION %[1]s WITH (binary = true)", sink.name, source.url()))
	sink.bench.until("the subscription has copied", func() bool { return sink.ask("SELECT srsubstate FROM pg_subscription_rel") == "r" })
}

// catchUp times a backlog. change makes it, and returns a condition that only its last row meets.
func (r race) catchUp(changes int, change func() string) {
	var last, want string
	// A sink is used up by a round, so each is made beforehand.
	ours := inAdvance(r.turns, func() func() cost {
		sink := r.sink()
		file := r.pipeline(r.toSource(r.source), r.toSink(sink), "")
		r.bench.catchUp(file)
		return func() cost { return sink.judge(want, func() cost { return r.bench.catchUp(file) }) }
	})
	theirs := inAdvance(r.turns, func() func() cost {
		sink := r.sink()
		r.run(0, r.command("bash", "-o", "pipefail", "-c", `"$0" -s -t orders "$1" | "$2" -q "$3"`,
			filepath.Join(sink.Bin, "pg_dump"), r.source.url(), filepath.Join(sink.Bin, "psql"), sink.url()))
		// A subscriber has one link, so that crosses whichever distance there is.
		subscribe(r.toSink(r.toSource(r.source)), sink, "orders")
		alter := "ALTER SUBSCRIPTION " + sink.name
		sink.exec(alter + " DISABLE")
		return func() cost {
			return sink.judge(want, func() cost {
				defer sink.exec(alter+" DISABLE", "DROP SUBSCRIPTION "+sink.name)
				return r.timed(func() {
					sink.exec(alter + " ENABLE")
					r.until("the subscription has caught up", func() bool { return sink.ask("SELECT 1 FROM orders WHERE "+last) != "" })
				})
			})
		}
	})
	r.until("the subscriptions stop", func() bool { return r.source.ask("SELECT count(*) FROM pg_replication_slots WHERE active") == "0" })
	last = change()
	r.source.exec("CHECKPOINT")
	want = r.source.digest("orders")
	best := fastest(r.turns, ours, theirs)
	compare(r.title+"catch-up on "+amount(changes)+" changes", changes, "logical replication", best[1], best[0])
}

// judge runs a contender on a Postgres sink with nothing dirty, checks its orders, and removes it.
func (d *database) judge(digest string, run func() cost) cost {
	d.exec("CHECKPOINT")
	spent := run()
	d.mustHave("orders", digest)
	d.drop()
	return spent
}

func hugeTransaction(b *bench) {
	rows := b.size(5_000_000)
	source, sink := b.create(b.postgres()), b.create(b.postgres())
	source.createOrders()
	file := b.pipeline(source, sink, "")
	b.catchUp(file)
	source.fillOrders(rows)
	c := b.catchUp(file)
	sink.mustHave("orders", source.digest("orders"))
	report("Postgres to Postgres, one transaction of "+amount(rows)+" rows", "cdc", rows, c, "")
}
