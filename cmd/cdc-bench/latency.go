package main

import (
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	tickRate    = 1000 // transactions a second
	tickWriters = 4
	ticksTable  = "CREATE TABLE ticks (id int PRIMARY KEY, note text)"
)

func postgresLatency(b *bench) {
	const workload = "Postgres to Postgres, commit to visible at 1,000 transactions/s"
	n := b.size(10 * tickRate)
	from, to := b.postgres(), b.postgres()

	source, sink := b.create(from), b.create(to)
	source.exec(ticksTable)
	sink.exec(ticksTable)
	subscribe(source, sink, "ticks", true)
	report(workload, "logical replication", 0, cost{}, b.latency(source, sink, n))
	sink.exec("DROP SUBSCRIPTION " + sink.name)

	source, sink = b.create(from), b.create(to)
	source.exec(ticksTable)
	result, c := b.liveLatency(source, sink, b.pipeline(source, sink, ""), n)
	report(workload, "cdc", 0, c, result)
}

// liveLatency measures a pipeline whose tables have been copied.
func (b *bench) liveLatency(source, sink *database, file string, n int) (result string, c cost) {
	b.catchUp(file)
	cmd := b.command(b.cdc, "run", file)
	defer b.background(cmd)()
	c.own = b.cpuDuring(cmd, func() { result = b.latency(source, sink, n) })
	return result, c
}

// latency commits n single-row transactions at a steady rate while it polls the
// sink, and gives the times from each commit's return to its row being seen.
func (b *bench) latency(source, sink *database, n int) string {
	source.exec("INSERT INTO ticks VALUES (-1, 'ready')")
	b.until("the pipeline is live", func() bool { return sink.ask("SELECT count(*) FROM ticks") == "1" })
	source.db.SetMaxIdleConns(tickWriters)

	committed, seen := make([]time.Time, n), make([]time.Time, n)
	writers, ctx := errgroup.WithContext(b.ctx)
	var next atomic.Int64
	began := time.Now()
	for range tickWriters {
		writers.Go(func() error {
			for id := next.Add(1) - 1; id < int64(n); id = next.Add(1) - 1 {
				time.Sleep(time.Until(began.Add(time.Duration(id) * time.Second / tickRate)))
				if _, err := source.db.ExecContext(ctx, "INSERT INTO ticks VALUES ($1, 'tick')", id); err != nil {
					return err
				}
				committed[id] = time.Now()
			}
			return nil
		})
	}
	for unseen := 0; unseen < n && ctx.Err() == nil; b.sleep(500 * time.Microsecond) {
		b.see(sink, unseen, seen)
		for unseen < n && !seen[unseen].IsZero() {
			unseen++
		}
	}
	b.check(writers.Wait())
	sink.mustHave("ticks", source.digest("ticks"))

	delays := make([]time.Duration, n)
	for i := range delays {
		delays[i] = seen[i].Sub(committed[i])
	}
	slices.Sort(delays)
	ms := func(q float64) float64 { return delays[int(q*float64(n))].Seconds() * 1000 }
	return fmt.Sprintf("p50 %.1f ms, p99 %.1f ms, at %.0f/s", ms(0.5), ms(0.99), float64(n)/committed[n-1].Sub(began).Seconds())
}

func (b *bench) see(sink *database, from int, seen []time.Time) {
	rows, err := sink.db.QueryContext(b.ctx, "SELECT id FROM ticks WHERE id >= $1 ORDER BY id LIMIT 1000", from)
	b.check(err)
	defer rows.Close()
	for rows.Next() {
		var id int
		b.check(rows.Scan(&id))
		if seen[id].IsZero() {
			seen[id] = time.Now()
		}
	}
	b.check(rows.Err())
}

// manyTables compares a start and a commit with 2,000 tables and with 20.
func manyTables(b *bench) {
	from, to := b.postgres(), b.postgres()
	for _, tables := range []int{20, max(20, b.size(2000))} {
		source, sink := b.create(from), b.create(to)
		source.exec(ticksTable)
		for i := 1; i < tables; i++ {
			source.exec(fmt.Sprintf("CREATE TABLE t%[1]d (id int PRIMARY KEY, note text); INSERT INTO t%[1]d SELECT generate_series(1, 10), 'row'", i))
		}
		file := b.pipeline(source, sink, "")
		report(fmt.Sprintf("%d tables, first start until caught up", tables), "cdc", 0, b.catchUp(file), "")
		for i := 1; i < tables; i++ {
			table := fmt.Sprint("t", i)
			sink.mustHave(table, source.digest(table))
		}
		report(fmt.Sprintf("%d tables, restart", tables), "cdc", 0, b.catchUp(file), "")
		result, c := b.liveLatency(source, sink, file, b.size(5*tickRate))
		report(fmt.Sprintf("%d tables, commit to visible", tables), "cdc", 0, c, result)
	}
}
