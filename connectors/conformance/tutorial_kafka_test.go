//go:build full

package conformance

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"

	"cdc/connectors/conformance/oracle"
	"cdc/connectors/sandbox"
	"cdc/connectors/sandbox/sandboxtest"
)

// asWritten returns a file of the tutorial as a pipeline, with only the given options changed.
func asWritten(t *testing.T, number string, from source, to sink) *pipeline {
	file := parseBlocks(t, tutorialFile(t, number))
	maps.Copy(file.Source, from.block)
	maps.Copy(file.Sink, to.block)
	from.block, to.block = file.Source, file.Sink
	return &pipeline{t: t, source: &from, sink: &to, settings: file.Pipeline, transforms: file.Transform}
}

// tutorialProducer returns a file that goes from a MySQL database, on a server of its own, to a topic.
func tutorialProducer(t *testing.T, number, database, topic string) *pipeline {
	t.Parallel()
	server := sandboxtest.New(t, sandbox.Spec{Kind: "mysql"})
	sandboxtest.Exec(t, server, "", "CREATE DATABASE "+database)
	from := source{
		block: serverBlock("mysql", sandboxtest.SourceUser(t, server, database)), db: openUnpooled(t, server, database),
		dialect: oracle.MySQL, schema: database,
	}
	to, _ := topicSink(t, kafkaCluster(t), topic)
	return asWritten(t, number, from, *to)
}

// surviveKills kills pipelines again and again under a workload, then has each catch up, in order, and reconcile clean.
func surviveKills(w *workload, all ...*pipeline) {
	for range 3 {
		var runners []*runner
		for _, p := range all {
			runners = append(runners, p.start())
		}
		for _, r := range runners {
			r.until("it runs", func() error {
				if !strings.Contains(r.output(), " running ") {
					return errNotYet
				}
				return nil
			})
			r.until("changes flow", w.passes(60))
			r.kill()
		}
	}
	w.stop()
	for _, p := range all {
		p.start("--until-caught-up").expectExit(0)
		p.command("reconcile").expectExit(0)
	}
}

func TestTutorialFansOutThroughKafka(t *testing.T) {
	const rows = 500
	producer := tutorialProducer(t, "03", "orders", "cdc.orders")
	order := func(id int) string { return fmt.Sprintf("%d, %d, 10.50, 'NEW', '%s'", id, id%7, created) }
	producer.exec("CREATE TABLE orders (id BIGINT PRIMARY KEY, customer_id INT, price DECIMAL(10,2), status VARCHAR(9), created_at DATETIME)",
		insert("orders", rows, order))
	producer.catchUp()

	topic := *producer.source
	topic.block = block{"properties.bootstrap.servers": producer.sink.block["properties.bootstrap.servers"]}
	search := searchServer{"http://" + openSearchAddress(t)}
	all := []*pipeline{producer, asWritten(t, "05", topic, sink{
		block: block{"hosts": search.url},
		read:  func(_, _ string) (*oracle.Table, error) { return search.read("orders-search") },
	})}
	lake := newLakehouse(t)
	all = append(all, asWritten(t, "04", topic, sink{
		block: lake.address(block{}, "orders"),
		read: func(_, _ string) (*oracle.Table, error) {
			return lake.pyiceberg(t, lake.metadataOf(t, "orders", "orders"))
		},
	}))

	next := rows
	surviveKills(producer.write(func(random *rand.Rand) []string {
		next++
		return []string{
			"INSERT INTO orders VALUES (" + order(next) + ")",
			fmt.Sprint("UPDATE orders SET price = price + 0.01, status = 'PAID' WHERE id = ", random.IntN(next)),
			fmt.Sprint("DELETE FROM orders WHERE id = ", random.IntN(next)),
		}
	}), all...)
	for _, p := range all {
		check(t, p.diff())
	}
}

func TestTutorialPublishesUsers(t *testing.T) {
	const rows = 300
	p := tutorialProducer(t, "16", "users", "cdc.users")
	p.exec("CREATE TABLE users (id BIGINT PRIMARY KEY, email VARCHAR(40), name VARCHAR(40), is_test BOOLEAN, "+stamps+")",
		insert("users", rows, func(id int) string {
			return fmt.Sprintf("%d, '%[1]d@example.com', 'Ann', %[1]d %% 5 = 0, DEFAULT, NULL", id)
		}))
	surviveKills(p.write(func(random *rand.Rand) []string {
		return []string{
			fmt.Sprint("UPDATE users SET is_test = NOT is_test WHERE id = ", random.IntN(rows)),
			fmt.Sprintf("UPDATE users SET email = '%d@example.org', updated_at = now() WHERE id = %d", random.Int32(), random.IntN(rows)),
		}
	}), p)
	p.exec("CREATE TABLE wanted AS SELECT id, email, name, created_at, updated_at, md5(email) AS email_hash FROM users WHERE NOT is_test")
	want, err := oracle.MySQL.Read(t.Context(), p.source.db, "users", "wanted")
	check(t, err)
	got, err := p.sink.read("users", "users")
	check(t, err)
	check(t, oracle.Diff(want, got))
}
