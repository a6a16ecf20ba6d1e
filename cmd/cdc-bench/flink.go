package main

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"cdc/connectors/sandbox/sandboxtest"
)

// againstFlinkCDC runs one file in cdc, and exported in Flink CDC. Flink's figures are its TaskManager's alone, and
// start once the job is submitted.
func againstFlinkCDC(b *bench) {
	const peer = "Flink CDC 3.6"
	home := os.Getenv(sandboxtest.FlinkCDCVariable)
	drivers, _ := filepath.Glob(filepath.Join(home, "lib", "mysql-connector-*.jar")) // the pattern is well formed
	if home == "" || len(drivers) == 0 {
		fmt.Fprintf(os.Stderr, "%s is left out: %s names no installation with MySQL's driver\n", peer, sandboxtest.FlinkCDCVariable)
		return
	}
	rows, transactions := b.size(3_000_000), b.size(10_000)
	source := b.mysqlOrders(rows)
	broker := b.server("kafka").Addr()
	// At least once, so that no record waits for a checkpoint and no transaction marker is counted.
	into := func(t *topic) string {
		// Flink CDC pauses at each chunk, so with its default of 8,096 rows it leaves the machine idle.
		name, chunks := b.name(), "  scan.incremental.snapshot.chunk.size: 100000\n"
		sink := fmt.Sprintf("  type: kafka\n  properties.bootstrap.servers: %s\n  topic: %s\n  sink.delivery-guarantee: at-least-once\n"+
			"  properties.compression.type: snappy\n  properties.batch.size: 1000000\n  properties.linger.ms: 50\n", broker, t.name)
		// Flink CDC turns from the copy to the log after a checkpoint.
		return b.pipelineFile(name, source.sourceBlock(name)+chunks, sink, "  parallelism: 2\n  execution.checkpointing.interval: 2s\n")
	}
	ours, theirs := b.topic(broker, b.name()), b.topic(broker, b.name())
	file := into(ours)

	cluster, err := sandboxtest.StartFlink(b.ctx, "1.20.1", 2, "env.java.opts.taskmanager: -XX:TieredStopAtLevel=4", "heartbeat.timeout: 3600000")
	b.check(err)
	b.onEnd(cluster.Stop)
	worker, log := cluster.Processes[1], filepath.Join(cluster.Dir, "log")
	submit := b.command(b.cdc, "flink", "submit", into(theirs), "--flink-cdc-home", home, "--url", cluster.URL(), "--", "--jar", drivers[0])
	submit.Env = append(os.Environ(), "FLINK_HOME="+cluster.Home)
	b.run(0, submit)
	copied := b.publishing(worker, log, theirs, rows, func() {})
	b.sleep(10 * time.Second) // for its log reader to connect
	signal := func(s syscall.Signal) {
		for _, p := range cluster.Processes {
			b.check(p.Process.Signal(s))
		}
	}
	signal(syscall.SIGSTOP)
	compareCosts(peer, "MySQL to Kafka, copy of "+amount(rows)+" rows", rows, copied, b.catchUp(file))

	source.changeOrders(rows, transactions)
	c := b.catchUp(file)
	caughtUp := b.publishing(worker, log, theirs, rows+100*transactions, func() { signal(syscall.SIGCONT) })
	want := source.ask("SELECT concat(count(*), '/', sum(id * (quantity + 1))) FROM orders")
	if ours, theirs := ours.fold(), theirs.fold(); ours.sums != want || theirs.sums != want {
		b.failf("the source has %s, cdc's topic %s and Flink CDC's %s", want, ours.sums, theirs.sums)
	}
	compareCosts(peer, "MySQL to Kafka, catch-up on "+amount(100*transactions)+" changes", 100*transactions, caughtUp, c)
}
