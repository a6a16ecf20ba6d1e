package conformance

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"

	"cdc/connectors/conformance/olaptest"
	"cdc/connectors/conformance/oracle"
	"cdc/connectors/sandbox"
	"cdc/connectors/sandbox/sandboxtest"
)

// TestTutorialDoris runs the tutorial's Doris files with only their addresses and logins changed. Under
// writes, it kills the runner before and after each request of a commit, and then lets loads expire.
func TestTutorialDoris(t *testing.T) {
	if !chosen("mysql", olaptest.Doris) {
		t.Skip("CDC_TEST_ONLY names another connector")
	}
	t.Parallel()
	server := sandboxtest.New(t, sandbox.Spec{Kind: "mysql"}) // the files name their database and server ids
	targets := map[string]string{
		"01": "orders.orders", "06": "orders.orders", "12": "analytics.orders_unified", "17": "orders.orders",
		"19": "orders.orders", "21": "orders_analytics.orders_unified", "24": "orders_realtime.orders",
	}
	for i, number := range sortedKeys(targets) {
		t.Run(number, func(t *testing.T) {
			d := newDorisTutorial(t, server, number, targets[number])
			d.catchUp()
			w := d.write(d.orders)
			for j, step := range commitSteps {
				if full || j == i || j == len(targets) && i == 0 { // a quick run shares the steps among the files
					d.crash(w, step)
					[]func(){func() {}, d.cluster.Expire, d.cluster.Sleep}[(i+j)%3]()
					d.start("--until-caught-up").expectExit(0)
				}
			}
			w.stop()
			if number == "17" {
				d.exec("ALTER TABLE orders ADD COLUMN coupon VARCHAR(9) DEFAULT 'none'", "UPDATE orders SET coupon = 'SPRING' WHERE id < 5")
			}
			d.catchUp()
			d.command("reconcile").expectExit(0)
		})
	}
}

// commitStep is a moment of a commit: what the request is about, and whether the server has acted on it.
type commitStep struct {
	request string
	done    bool
}

var commitSteps = []commitStep{
	{"note", false}, {"note", true}, {"prepare", false}, {"prepare", true}, {"commit", false}, {"commit", true}, {"records", false}, {"records", true},
}

type dorisTutorial struct {
	*pipeline
	cluster olap
	target  string
	// sources are the tables that feed the target.
	sources []string
}

func newDorisTutorial(t *testing.T, server *sandbox.Server, number, target string) *dorisTutorial {
	file := parseBlocks(t, tutorialFile(t, number))
	sandboxtest.Exec(t, server, "", "DROP DATABASE IF EXISTS orders", "CREATE DATABASE orders")
	d := &dorisTutorial{cluster: olap{olaptest.Start(t, olaptest.Doris), t}, target: target, sources: []string{"orders"}}
	maps.Copy(file.Source, serverBlock("mysql", sandboxtest.SourceUser(t, server, "orders")))
	maps.Copy(file.Sink, d.cluster.block(olaptest.Doris))
	d.pipeline = &pipeline{
		t: t, settings: file.Pipeline, transforms: file.Transform, sink: &sink{block: file.Sink, routes: file.Route},
		source: &source{block: file.Source, db: openUnpooled(t, server, "orders"), dialect: oracle.MySQL, schema: "orders"},
	}
	if file.Route != nil {
		d.sources = []string{"orders_live", "orders_archive"}
	}
	for _, table := range d.sources {
		d.exec("CREATE TABLE "+table+" (id BIGINT PRIMARY KEY, customer_id INT, product_id INT, quantity INT, price DECIMAL(10,2), status VARCHAR(9), "+stamps+")",
			insert(table+" (id, quantity, price, status)", 300, func(i int) string { return fmt.Sprintf("%d, 0, %[1]d.25, 'NEW'", i) }))
	}
	return d
}

func (d *dorisTutorial) orders(random *rand.Rand) []string {
	table := d.sources[random.IntN(len(d.sources))]
	return []string{
		fmt.Sprintf("UPDATE %s SET quantity = quantity + 1, status = '%s', updated_at = NOW() WHERE id = %d", table, []string{"PAID", "DELETED"}[random.IntN(2)], random.IntN(300)),
		fmt.Sprintf("DELETE FROM %s WHERE id = %d", table, random.IntN(600)),
		fmt.Sprintf("INSERT IGNORE INTO %s (id, quantity, status) VALUES (%d, 0, 'NEW')", table, random.IntN(600)),
	}
}

// crash kills a runner at a step of its first commit that has rows.
func (d *dorisTutorial) crash(w *workload, step commitStep) {
	await(d.t, "there are changes", w.passes(10))
	var loaded, reached atomic.Bool
	killed := make(chan struct{})
	defer close(killed)
	d.cluster.Break(olaptest.Faults{Hook: func(c olaptest.Call) bool {
		request := c.Op
		switch {
		case c.Op == "prepare":
			loaded.Store(true)
		case c.Op == "load" && loaded.Load():
			request = "records"
		case strings.Contains(string(c.Body), "~under-way"):
			request = "note"
		}
		if (commitStep{request, c.Done}) != step || reached.Swap(true) {
			return false
		}
		<-killed
		return true
	}})
	r := d.start("--until-caught-up")
	r.until(fmt.Sprint("the step ", step), func() error { return map[bool]error{false: errNotYet}[reached.Load()] })
	r.kill()
	d.cluster.Break(olaptest.Faults{})
}

// catchUp compares the target with the rows that the file is to put there.
func (d *dorisTutorial) catchUp() {
	d.t.Helper()
	d.start("--until-caught-up").expectExit(0)
	query := "SELECT * FROM orders"
	if len(d.sources) > 1 {
		query = "SELECT *, coalesce(updated_at, created_at) AS event_time FROM (SELECT * FROM orders_live UNION ALL SELECT * FROM orders_archive) o WHERE status <> 'DELETED'"
	}
	d.exec("CREATE DATABASE IF NOT EXISTS expected", "DROP TABLE IF EXISTS expected.target", "CREATE TABLE expected.target AS "+query)
	want, err := oracle.MySQL.Read(d.t.Context(), d.source.db, "expected", "target")
	check(d.t, err)
	database, name, _ := strings.Cut(d.target, ".")
	got, err := d.cluster.read(database, name)
	check(d.t, err)
	check(d.t, oracle.Diff(want, got))
	if n := d.cluster.Unfinished(); n > 0 {
		d.t.Fatalf("%d transactions are left open", n)
	}
}
