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
	copies, sling := r.copy(0), r.sling()
	r.compareCopy(rows, r.dump(), copies.best[1], copies.best[0])
	r.compareCopy(rows, sling, fastest(2, func() cost {
		sink := r.sink()
		defer sink.drop()
		return sink.judge(copies.digest, func() cost { return sling.run(r.source, sink) })
	})[0], copies.best[0])
}

func postgresCatchUp(b *bench) {
	rows, transactions := b.size(1_000_000), b.size(10_000)
	r := b.race("", b.postgresOrders(rows), false)
	r.catchUp(r.copy(r.turns), 100*transactions, func() string { return fmt.Sprint("id = ", r.source.changeOrders(rows, transactions)) })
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

// copies is the outcome of a race to copy the table. Its pairs have cdc first, and then pg_dump.
type copies struct {
	digest string
	best   []cost
	kept   [2][]*database
	files  map[*database]string
}

// copy gives each side a turn whose sink is removed, which leaves the next one warm memory and log files. Then
// come as many turns as sinks are to be kept, and at least one.
func (r race) copy(keep int) copies {
	c := copies{digest: r.source.digest("orders"), files: map[*database]string{}}
	side := func(i int, run func(sink *database) cost) func() cost {
		turn := 0
		return func() cost {
			sink := r.sink()
			spent := sink.judge(c.digest, func() cost { return run(sink) })
			if turn++; turn == 1 || keep == 0 {
				sink.drop()
			} else {
				c.kept[i] = append(c.kept[i], sink)
			}
			return spent
		}
	}
	c.best = fastest(1+max(keep, 1), side(0, func(sink *database) cost {
		c.files[sink] = r.pipeline(r.toSource(r.source), r.toSink(sink), "")
		return r.bench.catchUp(c.files[sink])
	}), side(1, func(sink *database) cost { return r.dump().run(r.toSource(r.source), r.toSink(sink)) }))
	return c
}

func (r race) compareCopy(rows int, peer copier, theirs, ours cost) {
	compare(r.title+"copy of "+amount(rows)+" rows", rows, peer.name, theirs, ours)
}

// subscribe starts Postgres's own logical replication of a table that the sink has as it is now.
func subscribe(source, sink *database, table string, enabled bool) {
	source.exec("CREATE PUBLICATION " + sink.name + " FOR TABLE " + table)
	sink.exec(fmt.Sprintf("CREATE SUBSCRIPTION %s CONNECTION '%s' PUBLICATION %[1]s WITH (binary = true, copy_data = false, enabled = %[3]t)",
		sink.name, source.url(), enabled))
}

// catchUp times a backlog, on a kept copy for each turn. change makes it, and returns a condition that only its last row meets.
func (r race) catchUp(c copies, changes int, change func() string) {
	for _, sink := range c.kept[1] {
		// A subscriber has one link, so that crosses whichever distance there is.
		subscribe(r.toSink(r.toSource(r.source)), sink, "orders", false)
	}
	last := change()
	r.source.exec("CHECKPOINT")
	want := r.source.digest("orders")
	side := func(sinks []*database, run func(sink *database) cost) func() cost {
		return func() cost {
			sink := sinks[0]
			sinks = sinks[1:]
			defer sink.drop()
			return sink.judge(want, func() cost { return run(sink) })
		}
	}
	best := fastest(r.turns, side(c.kept[0], func(sink *database) cost { return r.bench.catchUp(c.files[sink]) }), side(c.kept[1], func(sink *database) cost {
		alter := "ALTER SUBSCRIPTION " + sink.name
		defer sink.exec(alter+" DISABLE", "DROP SUBSCRIPTION "+sink.name)
		return r.timed(func() {
			sink.exec(alter + " ENABLE")
			r.until("the subscription has caught up", func() bool { return sink.ask("SELECT 1 FROM orders WHERE "+last) != "" })
		})
	}))
	compare(r.title+"catch-up on "+amount(changes)+" changes", changes, "logical replication", best[1], best[0])
}

// judge runs a contender on a Postgres sink with nothing dirty, and checks its orders.
func (d *database) judge(digest string, run func() cost) cost {
	d.exec("CHECKPOINT")
	spent := run()
	d.mustHave("orders", digest)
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
