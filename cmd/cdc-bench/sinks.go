package main

import (
	"fmt"
	"os"
	"path/filepath"
)

// These workloads write Postgres into each further sink.

func toMySQL(b *bench) { b.into("MySQL", 1_000_000, b.open(b.mysql(1), "").sinkBlock()) }

func toSQLite(b *bench) {
	b.into("SQLite", 1_000_000, fmt.Sprintf("  type: sqlite\n  path: %q\n", filepath.Join(b.scratch(), "sink.db")))
}

func toPaimon(b *bench) {
	b.into("Paimon", 3_000_000, fmt.Sprintf("  type: paimon\n  catalog.properties.metastore: filesystem\n  catalog.properties.warehouse: %q\n", b.scratch()))
}

func toOpenSearch(b *bench) {
	b.into("OpenSearch", 200_000, "  type: elasticsearch\n  hosts: http://"+b.server("opensearch").Addr()+"\n")
}

func (b *bench) into(name string, rows int, sink string) {
	rows = b.size(rows)
	source := b.postgresOrders(rows)
	b.alone("Postgres to "+name, rows, b.pipelineInto(source, sink, ""), source.changeOrders)
}

// alone times a pipeline that has no peer: a copy, a backlog of half as many changes, and the diff, which checks them.
func (b *bench) alone(title string, rows int, file string, change func(rows, transactions int) int) {
	transactions := max(1, rows/200)
	copied := b.catchUp(file)
	change(rows, transactions)
	changed, checked := b.catchUp(file), b.mustReconcile(file)
	report(title+", copy of "+amount(rows)+" rows", "cdc", rows, copied, "")
	report(title+", catch-up on "+amount(100*transactions)+" changes", "cdc", 100*transactions, changed, "")
	report(title+", reconcile", "cdc", rows+40*transactions, checked, "")
}

// scratch returns a folder that goes with the workload.
func (b *bench) scratch() string {
	dir, err := os.MkdirTemp(b.dir, "")
	b.check(err)
	b.onEnd(func() { _ = os.RemoveAll(dir) })
	return dir
}
