package main

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

const orderColumns = "id, customer, quantity, amount, status, email, note, created, updated, paid"

// createOrders makes the table of most workloads: about 210 bytes a row as text.
func (d *database) createOrders() {
	stamp := map[string]string{"postgres": "timestamp(6)", "mysql": "datetime(6)", "sqlite": "text"}[d.Kind]
	d.exec(fmt.Sprintf(`CREATE TABLE orders (id bigint PRIMARY KEY, customer int, quantity int, amount decimal(12,2),
		status varchar(16), email varchar(80), note varchar(200), created %[1]s, updated %[1]s, paid boolean)`, stamp))
}

// fillOrders inserts rows 1 to n in one transaction.
func (d *database) fillOrders(n int) {
	numbers := fmt.Sprintf("(SELECT generate_series(1, %d::bigint) AS i) s", n)
	at := "timestamp '2026-01-01' + i * interval '1.000001 second'"
	prefix, note := "", "repeat(md5(concat(i, '')), 3)"
	recursive := fmt.Sprintf("(WITH RECURSIVE r(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM r WHERE i < %d) SELECT i FROM r) s", n)
	switch d.Kind {
	case "mysql":
		prefix = fmt.Sprintf("SET cte_max_recursion_depth = %d; ", n)
		numbers, at = recursive, "timestamp '2026-01-01 00:00:00' + INTERVAL i * 1000001 MICROSECOND"
	case "sqlite":
		numbers, at, note = recursive, "datetime(1767225600 + i, 'unixepoch')", "printf('%096x', i * 7919)"
	}
	d.exec(prefix + fmt.Sprintf(`INSERT INTO orders SELECT i, i * 7919 %% 1000003, i %% 20, i * 31 %% 1000000 / 100.0,
		CASE i %% 3 WHEN 0 THEN 'new' WHEN 1 THEN 'shipped' ELSE 'delivered' END, concat('customer', i, '@example.test'),
		%[3]s, %[2]s, %[2]s, i %% 2 = 0 FROM %[1]s`, numbers, at, note))
}

// changeOrders makes transactions of 100 changes to a table of the given rows: half
// inserts, 40 updates and 10 deletes, on random keys. It returns the last id it inserted.
func (d *database) changeOrders(rows, transactions int) int {
	keys := newKeyPool(rows, rand.New(rand.NewPCG(1, 1)))
	list := func(ids []int) string { return strings.ReplaceAll(strings.Trim(fmt.Sprint(ids), "[]"), " ", ",") }
	for range transactions {
		deleted, updated, from := keys.next()
		values := make([]string, newKeys)
		for i := range values {
			values[i] = fmt.Sprintf("(%[1]d, %d, %d, %.2f, 'new', 'customer%[1]d@example.test', '%096[5]x', '2026-06-01 12:00:00.5', '2026-06-01 12:00:00.5', false)",
				from+i, keys.random.IntN(1e6), keys.random.IntN(20), keys.random.Float64()*1e4, keys.random.Uint64())
		}
		d.exec(fmt.Sprintf(`BEGIN; DELETE FROM orders WHERE id IN (%s);
			UPDATE orders SET status = 'shipped', quantity = quantity + 1, paid = true WHERE id IN (%s);
			INSERT INTO orders VALUES %s; COMMIT`, list(deleted), list(updated), strings.Join(values, ",")))
	}
	return keys.last
}

const newKeys = 50

// keyPool picks the rows that transactions change.
type keyPool struct {
	random *rand.Rand
	live   []int
	last   int
}

func newKeyPool(rows int, random *rand.Rand) *keyPool {
	p := &keyPool{random: random}
	p.add(rows)
	return p
}

func (p *keyPool) add(n int) {
	for range n {
		p.last++
		p.live = append(p.live, p.last)
	}
}

func (p *keyPool) take(n int) (ids []int) {
	for range n {
		i, end := p.random.IntN(len(p.live)), len(p.live)-1
		ids, p.live[i], p.live = append(ids, p.live[i]), p.live[end], p.live[:end]
	}
	return ids
}

// next returns the rows of one transaction: 10 to delete, 40 to update, and the first of the newKeys to insert.
func (p *keyPool) next() (deleted, updated []int, from int) {
	deleted, updated, from = p.take(10), p.take(40), p.last+1
	p.live = append(p.live, updated...)
	p.add(newKeys)
	return deleted, updated, from
}

// postgresOrders returns a new database with a table of n orders, at rest.
func (b *bench) postgresOrders(n int) *database {
	source := b.create(b.postgres())
	source.createOrders()
	source.fillOrders(n)
	source.exec("VACUUM ANALYZE orders", "CHECKPOINT")
	return source
}

// mysqlOrders is postgresOrders for MySQL.
func (b *bench) mysqlOrders(n int) *database {
	source := b.create(b.mysql(1))
	source.createOrders()
	source.fillOrders(n)
	source.writeOut()
	return source
}

func (d *database) hasOrder(id int) func() bool {
	return func() bool { return d.ask(fmt.Sprint("SELECT id FROM orders WHERE id = ", id)) != "" }
}

// amount prints a count of rows for a workload's name.
func amount(n int) string {
	if n >= 1e6 {
		return fmt.Sprintf("%gM", float64(n)/1e6)
	}
	return fmt.Sprintf("%gk", float64(n)/1e3)
}
