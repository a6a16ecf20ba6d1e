package main

import (
	"fmt"
	"path/filepath"
)

// commands times the commands that people wait for, on a pipeline of 100 small tables.
func commands(b *bench) {
	source, sink := b.postgresOrders(100), b.create(b.postgres())
	const wholeRows = " REPLICA IDENTITY FULL" // which Flink CDC needs
	source.exec("ALTER TABLE orders" + wholeRows)
	for i := 1; i < b.size(100); i++ {
		source.exec(fmt.Sprintf("CREATE TABLE t%[1]d (LIKE orders INCLUDING ALL); INSERT INTO t%[1]d SELECT * FROM orders; ALTER TABLE t%[1]d"+wholeRows, i))
	}
	file, dir := b.pipeline(source, sink, ""), b.scratch()
	report("cdc run, first start", "cdc", 0, b.catchUp(file), "")
	for _, c := range []struct {
		name string
		code int
		args []string
	}{
		{"version", 0, []string{"version"}},
		{"init", 0, []string{"init", filepath.Join(dir, "new.yaml"), "--source", source.url(), "--sink", sink.url()}},
		{"lint", 0, []string{"lint", file}},
		{"lint --connect", 0, []string{"lint", "--connect", file}},
		{"plan", 0, []string{"plan", file}},
		{"flink export", 0, []string{"flink", "export", b.pipelineInto(source, "  type: values\n", "")}},
		{"status", 1, []string{"status", file}},
		{"savepoint", 0, []string{"savepoint", file, filepath.Join(dir, "savepoint.json")}},
		{"backfill", 0, []string{"backfill", file, "orders"}},
		{"reconcile", 0, []string{"reconcile", file}},
		{"purge", 0, []string{"purge", "--yes", file}},
		{"retire", 0, []string{"retire", "--yes", file}},
	} {
		report("cdc "+c.name, "cdc", 0, b.run(c.code, b.command(b.cdc, c.args...)), "")
	}
}

// mending times the commands that write over a large table in which one row in a hundred is wrong.
func mending(b *bench) {
	rows := b.size(1_000_000)
	source, sink := b.postgresOrders(rows), b.create(b.postgres())
	file, want := b.pipeline(source, sink, ""), source.digest("orders")
	b.catchUp(file)
	for _, c := range [][]string{{"reconcile", file, "--repair", "--yes"}, {"backfill", file, "orders"}} {
		sink.exec("UPDATE orders SET quantity = -1 WHERE id % 200 = 0", "DELETE FROM orders WHERE id % 200 = 1", "CHECKPOINT")
		spent := b.run(0, b.command(b.cdc, c...))
		sink.mustHave("orders", want)
		report("Mending 1% of "+amount(rows)+" rows by cdc "+c[0], "cdc", rows, spent, "")
	}
}
