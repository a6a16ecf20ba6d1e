// Command cdc-bench measures cdc beside its peers, on servers that it starts itself.
// docs/performance.md has the method and the current figures.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"syscall"
)

// workload is one comparison. It checks the sink before it reports anything.
type workload struct {
	name string
	run  func(*bench)
}

var workloads = []workload{
	{"postgres-copy", postgresCopy},
	{"postgres-catch-up", postgresCatchUp},
	{"postgres-latency", postgresLatency},
	{"mysql-copy", mysqlCopy},
	{"mysql-catch-up", mysqlCatchUp},
	{"mysql-single-rows", mysqlSingleRows},
	{"mysql-kafka", toKafka("mysql")},
	{"mysql-kafka-flink", againstFlinkCDC},
	{"postgres-kafka", toKafka("postgres")},
	{"postgres-iceberg", toIceberg},
	{"iceberg-tables", icebergTables},
	{"postgres-mysql", toMySQL},
	{"postgres-sqlite", toSQLite},
	{"postgres-paimon", toPaimon},
	{"postgres-opensearch", toOpenSearch},
	{"mysql-postgres", fromMySQL},
	{"sqlite-postgres", fromSQLite},
	{"mongodb-postgres", fromMongoDB},
	{"kafka-postgres", fromKafka},
	{"commands", commands},
	{"mending", mending},
	{"huge-transaction", hugeTransaction},
	{"mask", mask},
	{"projection", projection},
	{"many-tables", manyTables},
	{"dashboard", dashboard},
	{"reconcile", reconcile},
}

func main() {
	only := flag.String("only", "", "run the workloads whose names match this `regexp`")
	scale := flag.Float64("scale", 1, "multiply every size by this")
	// Whoever goes first pays for fresh memory and log files.
	turns := flag.Uint("turns", 2, "how often cdc and a database's own replication each catch up; the best counts")
	binary := flag.String("cdc", "", "the cdc `program` to measure (default: built from this checkout)")
	flag.Parse()
	wanted, err := regexp.Compile(*only)
	if err != nil {
		fmt.Fprintln(os.Stderr, "-only:", err)
		os.Exit(2)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	fmt.Printf("%d cores, %s/%s, %s, scale %g\n\n", runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, runtime.Version(), *scale)
	printHeader()
	all := &bench{ctx: ctx, scale: *scale, turns: max(1, int(*turns)), cdc: *binary}
	failed := !all.try("set-up", (*bench).prepare)
	for _, w := range append(workloads, shapeWorkloads()...) {
		if all.cdc != "" && wanted.MatchString(w.name) && ctx.Err() == nil {
			failed = !all.child().complete(w) || failed
		}
	}
	all.cleanUp()
	stop()
	if failed {
		os.Exit(1)
	}
}
