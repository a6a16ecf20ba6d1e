package main

import (
	"context"
	"crypto/md5"
	"database/sql"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	_ "modernc.org/sqlite" // the driver

	"cdc/connectors/sandbox"
)

// These workloads write each further source into Postgres.

func fromMySQL(b *bench) {
	rows := b.size(1_000_000)
	source := b.mysqlOrders(rows)
	b.alone("MySQL to Postgres", rows, b.pipeline(source, b.create(b.postgres()), ""), source.changeOrders)
}

func fromSQLite(b *bench) {
	rows, path := b.size(1_000_000), filepath.Join(b.scratch(), "source.db")
	db, err := sql.Open("sqlite", path+"?_pragma=journal_mode(wal)&_pragma=synchronous(normal)")
	b.check(err)
	b.onEnd(func() { _ = db.Close() })
	source := &database{Server: &sandbox.Server{Kind: "sqlite"}, bench: b, db: db}
	source.createOrders()
	source.fillOrders(rows)
	b.alone("SQLite to Postgres", rows, b.intoPostgres(fmt.Sprintf("  type: sqlite\n  path: %q\n  tables: main.orders\n", path)), source.changeOrders)
}

// fromKafka reads a topic that another pipeline writes.
func fromKafka(b *bench) {
	rows := b.size(1_000_000)
	origin, broker := b.postgresOrders(rows), b.server("kafka").Addr()
	topic := b.topic(broker, b.name()).name
	address := fmt.Sprintf("  type: kafka\n  properties.bootstrap.servers: %s\n  topic: %s\n", broker, topic)
	feed := b.pipelineInto(origin, address, "")
	b.catchUp(feed)
	b.alone("Kafka to Postgres", rows, b.intoPostgres(address), func(rows, transactions int) int {
		defer b.catchUp(feed)
		return origin.changeOrders(rows, transactions)
	})
	b.mustReconcile(feed)
}

func fromMongoDB(b *bench) {
	rows, server := b.size(1_000_000), b.server("mongodb")
	client, err := server.Mongo()
	b.check(err)
	b.onEnd(func() { _ = client.Disconnect(context.WithoutCancel(b.ctx)) })
	orders := client.Database("shop").Collection("orders")
	insert := func(from, to int) {
		var documents []bson.D
		for id := from; id <= to; id++ {
			documents = append(documents, orderDocument(id))
		}
		_, err := orders.InsertMany(b.ctx, documents)
		b.check(err)
	}
	const batch = 10_000
	for from := 1; from <= rows; from += batch {
		insert(from, min(rows, from+batch-1))
	}
	file := b.intoPostgres("  type: mongodb\n  hosts: " + server.Addr() + "\n  database: shop\n  collection: orders\n")
	b.alone("MongoDB to Postgres", rows, file, func(rows, batches int) int {
		keys := newKeyPool(rows, rand.New(rand.NewPCG(1, 1)))
		among := func(ids []int) bson.M { return bson.M{"_id": bson.M{"$in": ids}} }
		for range batches {
			deleted, updated, from := keys.next()
			_, err := orders.BulkWrite(b.ctx, []mongo.WriteModel{
				mongo.NewDeleteManyModel().SetFilter(among(deleted)),
				mongo.NewUpdateManyModel().SetFilter(among(updated)).SetUpdate(bson.M{"$set": bson.M{"status": "shipped"}, "$inc": bson.M{"quantity": 1}}),
			})
			b.check(err)
			insert(from, from+newKeys-1)
		}
		return keys.last
	})
}

func orderDocument(id int) bson.D {
	at := time.Date(2026, 1, 1, 0, 0, id, 0, time.UTC)
	values := []any{id, id * 7919 % 1000003, id % 20, float64(id*31%1000000) / 100, "new", fmt.Sprint("customer", id, "@example.test"),
		strings.Repeat(fmt.Sprintf("%x", md5.Sum(fmt.Append(nil, id))), 3), at, at, id%2 == 0}
	document := make(bson.D, len(values))
	for i, name := range strings.Split("_"+orderColumns, ", ") {
		document[i] = bson.E{Key: name, Value: values[i]}
	}
	return document
}

func (b *bench) intoPostgres(source string) string {
	return b.pipelineFile(b.name(), source, b.create(b.postgres()).sinkBlock(), "")
}
