package main

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"
)

// shape is a Postgres table, the changes to it, and the way to it. In its SQL, # stands for a row's number.
type shape struct {
	name, title   string
	rows, changes int
	// key declares the key's columns, whose names and values follow. The default is a bigint.
	key, keyNames, keyValues string
	// columns and values are the rest. Updates raise the column n.
	columns, values string
	// single makes each change a transaction, where there are otherwise 100 in one.
	single bool
	// hot, if set, is how many rows take all the changes.
	hot                int
	tls                bool
	farSource, farSink bool
}

const (
	addedRoundTrip = 20 * time.Millisecond
	usualColumns   = "status text, email text, note text, amount numeric(12,2), created timestamp"
	usualValues    = "'new', 'customer' || # || '@example.test', repeat(md5(#::text), 3), # % 100000 / 100.0, timestamp '2026-01-01' + # * interval '1.000001 s'"
)

var shapes = []shape{
	{name: "narrow", title: "narrow rows", rows: 3_000_000, changes: 500_000, columns: "m int", values: "# % 1000"},
	wide(),
	{name: "json", title: "100 KB JSON values", rows: 2000, changes: 2000, columns: "body jsonb",
		values: "(SELECT jsonb_object_agg('field' || f, md5((f + #)::text)) FROM generate_series(1, 2100) f)"},
	{name: "uuid", title: "UUID keys", key: "id uuid", keyValues: "md5(#::text)::uuid"},
	{name: "composite", title: "composite keys", key: "tenant text, id bigint", keyNames: "tenant, id", keyValues: "'tenant' || (# % 97)::text, #::bigint"},
	{name: "hot", title: "100 hot keys", hot: 100},
	{name: "single", title: "single-row transactions", changes: 200_000, single: true},
	{name: "tls", title: "TLS", tls: true},
	{name: "far-source", title: "source 20 ms away", farSource: true},
	{name: "far-sink", title: "sink 20 ms away", farSink: true},
}

func wide() shape {
	var columns, values []string
	for i := range 98 {
		kind := [][2]string{{"int", "# %% %d"}, {"text", "left(md5(#::text), %d %% 20)"}, {"numeric(12,2)", "# / %d.0"}, {"timestamp", "timestamp '2026-01-01' + # * interval '%d s'"}}[i%4]
		columns, values = append(columns, fmt.Sprint("c", i, " ", kind[0])), append(values, fmt.Sprintf(kind[1], i+7))
	}
	return shape{name: "wide", title: "100 columns", rows: 200_000, changes: 100_000, columns: strings.Join(columns, ", "), values: strings.Join(values, ", ")}
}

func shapeWorkloads() (all []workload) {
	for _, s := range shapes {
		all = append(all, workload{"shape-" + s.name, s.run})
	}
	return all
}

func (s shape) run(b *bench) {
	s.rows, s.changes = max(200, b.size(cmp.Or(s.rows, 1_000_000))), b.size(cmp.Or(s.changes, 400_000))
	s.key, s.keyNames, s.keyValues = cmp.Or(s.key, "id bigint"), cmp.Or(s.keyNames, "id"), cmp.Or(s.keyValues, "#::bigint")
	s.columns, s.values = cmp.Or(s.columns, usualColumns), cmp.Or(s.values, usualValues)
	source := b.create(b.postgresWith(s.tls))
	source.exec(fmt.Sprintf("CREATE TABLE orders (%s, n int, %s, PRIMARY KEY (%s))", s.key, s.columns, s.keyNames),
		s.insert(1, s.rows), "VACUUM ANALYZE orders", "CHECKPOINT")
	r := b.race(s.title+", ", source, s.tls)
	if s.farSource {
		r.toSource = b.distant
	}
	if s.farSink {
		r.toSink = b.distant
	}
	copies := r.copy(r.turns)
	if s.hot == 0 && !s.single { // they differ only in their changes
		r.compareCopy(s.rows, r.dump(), copies.best[1], copies.best[0])
	}
	r.catchUp(copies, s.changes, func() string { return s.change(source) })
}

func (s shape) insert(from, to int) string {
	return fmt.Sprintf("INSERT INTO orders SELECT %s FROM generate_series(%d, %d) i;", strings.ReplaceAll(s.keyValues+", 0, "+s.values, "#", "i"), from, to)
}

func (s shape) where(numbers ...int) string {
	keys := make([]string, len(numbers))
	for i, n := range numbers {
		keys[i] = "(" + strings.ReplaceAll(s.keyValues, "#", fmt.Sprint(n)) + ")"
	}
	return "(" + s.keyNames + ") IN (" + strings.Join(keys, ",") + ")"
}

// change makes the backlog as changeOrders does, and returns the condition of its last row.
func (s shape) change(d *database) string {
	keys := newKeyPool(s.rows, rand.New(rand.NewPCG(1, 1)))
	update := func(numbers ...int) string { return "UPDATE orders SET n = n + 1 WHERE " + s.where(numbers...) + ";" }
	for range max(1, s.changes/100) {
		sql := "BEGIN; SET LOCAL synchronous_commit = off;"
		switch {
		case s.hot > 0:
			sql += update(keys.random.Perm(s.hot + 1)...)
		case s.single:
			deleted, updated, from := keys.next()
			apart := "COMMIT; BEGIN; SET LOCAL synchronous_commit = off;"
			for i := range newKeys {
				if sql += s.insert(from+i, from+i) + apart; i < len(updated) {
					sql += update(updated[i]) + apart
				}
				if i < len(deleted) {
					sql += "DELETE FROM orders WHERE " + s.where(deleted[i]) + ";" + apart
				}
			}
		default:
			deleted, updated, from := keys.next()
			sql += "DELETE FROM orders WHERE " + s.where(deleted...) + ";" + update(updated...) + s.insert(from, from+newKeys-1)
		}
		d.exec(sql + "COMMIT")
	}
	d.exec(s.insert(keys.last+1, keys.last+1))
	return s.where(keys.last + 1)
}
