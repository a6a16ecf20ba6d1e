package main

import (
	"encoding/json"
	"fmt"
	"hash/crc32"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/shirou/gopsutil/v4/process"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"cdc/connectors/sandbox/sandboxtest"
)

// debeziumTuning has larger batches at every stage, compression as cdc's, and no schema in each record.
var debeziumTuning = map[string]string{
	"max.batch.size": "8192", "max.queue.size": "32768", "poll.interval.ms": "10", "snapshot.fetch.size": "10000",
	"key.converter": jsonConverter, "key.converter.schemas.enable": "false",
	"value.converter": jsonConverter, "value.converter.schemas.enable": "false",
	"producer.override.batch.size": "1000000", "producer.override.linger.ms": "50", "producer.override.compression.type": "snappy",
	"producer.override.acks": "all", "producer.override.enable.idempotence": "true",
}

const (
	debezium      = "Debezium " + sandboxtest.DebeziumVersion
	jsonConverter = "org.apache.kafka.connect.json.JsonConverter"
)

// toKafka compares a copy and a backlog of changes with Debezium's. Both write Debezium's envelope to one broker.
func toKafka(kind string) func(*bench) {
	return func(b *bench) {
		rows, transactions := b.size(3_000_000), b.size(10_000)
		var source *database
		label, schema := "Postgres", "public"
		if kind == "postgres" {
			source = b.postgresOrders(rows)
		} else {
			source = b.mysqlOrders(rows)
			label, schema = "MySQL", source.name
		}
		broker := b.server("kafka").Addr()
		name := b.name()
		ours, theirs := b.topic(broker, b.name()), b.topic(broker, name+"."+schema+".orders")
		file := b.kafkaPipeline(source, broker, ours.name)
		dir := filepath.Join(b.dir, kind+"-connect")
		b.check(os.Mkdir(dir, 0o700))
		// The heap is Kafka Connect's default.
		worker, err := sandboxtest.StartDebezium(b.ctx, dir, broker, "-Xms256M", "-Xmx2G")
		b.check(err)
		b.onEnd(func() { _, _ = worker.Process.Kill(), worker.Wait() })
		config := sandboxtest.DebeziumConnector(name, source.Server, source.name)
		maps.Copy(config, debeziumTuning)

		peer := b.publishing(worker.Cmd, worker.LogFile, theirs, rows, func() { b.check(worker.Call(b.ctx, http.MethodPut, "/connectors/"+name+"/config", config)) })
		b.sleep(2 * time.Second) // for its log reader to connect
		// Stopped, it keeps its compiled code and its place, and takes no CPU from cdc.
		b.check(worker.Process.Signal(syscall.SIGSTOP))
		compareCosts(debezium, label+" to Kafka, copy of "+amount(rows)+" rows", rows, peer, b.catchUp(file))

		source.changeOrders(rows, transactions)
		c := b.catchUp(file)
		const tombstones = 10
		peer = b.publishing(worker.Cmd, worker.LogFile, theirs, rows+(100+tombstones)*transactions, func() { b.check(worker.Process.Signal(syscall.SIGCONT)) })
		want := source.ask("SELECT concat(count(*), '/', sum(id * (quantity + 1))) FROM orders")
		if ours, theirs := ours.fold(), theirs.fold(); ours != theirs || ours.sums != want {
			b.failf("the source has %s, cdc's topic %v and Debezium's %v", want, ours, theirs)
		}
		compareCosts(debezium, label+" to Kafka, catch-up on "+amount(100*transactions)+" changes", 100*transactions, peer, c)
	}
}

func compareCosts(peer, workload string, rows int, theirs, ours cost) {
	perRow := func(c cost) string {
		return fmt.Sprintf("%.1f µs of CPU a row", float64(c.own.Microseconds())/float64(rows))
	}
	report(workload, peer, rows, theirs, perRow(theirs))
	report(workload, "cdc", rows, ours, fmt.Sprintf("**%.2fx**; %s, 1/%.1f; 1/%.1f of the memory",
		theirs.wall.Seconds()/ours.wall.Seconds(), perRow(ours), theirs.own.Seconds()/ours.own.Seconds(), float64(theirs.peak)/float64(ours.peak)))
}

// publishing measures a worker that is already up, from start until its topic has that many records.
func (b *bench) publishing(worker *exec.Cmd, log string, t *topic, records int, start func()) (c cost) {
	var peak uint64
	own := b.cpuDuring(worker, func() {
		c = b.timed(func() {
			start()
			b.until("the peer has published (see "+log+")", func() bool {
				memory, err := (&process.Process{Pid: int32(worker.Process.Pid)}).MemoryInfoWithContext(b.ctx)
				b.check(err)
				peak = max(peak, memory.RSS)
				return t.end() >= int64(records)
			})
		})
	})
	c.own, c.peak = own, int64(peak)
	return c
}

func (b *bench) kafkaPipeline(from *database, broker, topic string) string {
	return b.pipelineInto(from, fmt.Sprintf("  type: kafka\n  properties.bootstrap.servers: %s\n  debezium-json.envelope: debezium\n  topic: %s\n", broker, topic), "")
}

type topic struct {
	bench  *bench
	client *kgo.Client
	name   string
}

func (b *bench) topic(broker, name string) *topic {
	client, err := kgo.NewClient(kgo.SeedBrokers(broker), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	b.check(err)
	b.onEnd(client.Close)
	_, err = kadm.NewClient(client).CreateTopic(b.ctx, 3, 1, nil, name)
	b.check(err)
	return &topic{b, client, name}
}

// end sums the partitions' end offsets. It leaves out those that have no leader yet.
func (t *topic) end() (sum int64) {
	ends, _ := kadm.NewClient(t.client).ListEndOffsets(t.bench.ctx, t.name)
	ends.Each(func(end kadm.ListedOffset) { sum += max(end.Offset, 0) })
	return sum
}

// content is what a consumer arrives at: sums that SQL can compute too, and a hash of the rows' text.
type content struct {
	sums string
	hash uint32
}

func (t *topic) fold() content {
	type row struct {
		weight int64
		hash   uint32
	}
	rows := map[int64]row{}
	t.client.AddConsumeTopics(t.name)
	for left := t.end(); left > 0; {
		fetches := t.client.PollFetches(t.bench.ctx)
		t.bench.check(fetches.Err())
		for r := range fetches.RecordsAll() {
			if left--; r.Attrs.IsControl() || r.Value == nil {
				continue
			}
			var key, after struct{ ID, Quantity int64 }
			var value struct{ After json.RawMessage }
			t.bench.check(json.Unmarshal(r.Key, &key))
			t.bench.check(json.Unmarshal(r.Value, &value))
			t.bench.check(json.Unmarshal(value.After, &after))
			if rows[key.ID] = (row{after.ID * (after.Quantity + 1), crc32.ChecksumIEEE(value.After)}); after.ID == 0 {
				delete(rows, key.ID)
			}
		}
	}
	var all row
	for _, r := range rows {
		all.weight, all.hash = all.weight+r.weight, all.hash+r.hash
	}
	return content{fmt.Sprint(len(rows), "/", all.weight), all.hash}
}
