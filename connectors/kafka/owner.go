package kafka

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"cdc/pipeline/change"
	"cdc/pipeline/connect"
)

const (
	bufferedBytes = 12 << 20
	topicsAtOnce  = 16
)

var codecs = map[string]kgo.CompressionCodec{
	"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(),
	"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
}

type owner struct {
	*sink
	tenancy *tenancy
	records *journal
	// producer is transactional. rows is the same client, unless delivery is at least once.
	producer, rows *kgo.Client
	encoders       map[*change.Table]*encoder
	slabs          slabs
	// broken is set when the producer's state is in doubt. Only a new owner can settle it.
	broken error
}

func (s *sink) Own(ctx context.Context, pipeline string) (connect.Owner, error) {
	o := &owner{sink: s, records: s.journal(pipeline, recordPartition), encoders: map[*change.Table]*encoder{}}
	if err := o.records.ensure(ctx); err != nil {
		return nil, err
	}
	var err error
	if o.tenancy, err = acquire(ctx, s.journal(pipeline, leasePartition)); err != nil {
		return nil, err
	}
	if err := o.fence(ctx); err != nil {
		o.Close()
		return nil, err
	}
	return o, nil
}

// fence starts the producer, which ends whatever transaction an earlier owner left, one way or the other.
func (o *owner) fence(ctx context.Context) (err error) {
	size := o.options.Int(optionRequestSize)
	opts := slices.Concat(o.connection, []kgo.Opt{
		kgo.RecordPartitioner(partitioner{o.records.topic, o.options.String(optionStrategy) == "all-to-zero"}),
		kgo.ProducerBatchCompression(codecs[o.options.String(optionCompression)]),
		kgo.ProducerBatchMaxBytes(int32(size)), kgo.BrokerMaxWriteBytes(int32(max(2*size, 100<<20))),
		kgo.MaxBufferedBytes(int(max(bufferedBytes, size))), kgo.MaxBufferedRecords(1 << 16),
	})
	o.producer, err = kgo.NewClient(slices.Concat(opts, []kgo.Opt{
		kgo.TransactionalID(o.options.String(optionIDPrefix) + o.records.topic), kgo.TransactionTimeout(o.timeout()),
	})...)
	if o.rows = o.producer; err == nil && !o.exactlyOnce {
		o.rows, err = kgo.NewClient(opts...)
	}
	if err != nil {
		return err
	}
	err = retry(ctx, func() error {
		_, _, err := o.producer.ProducerID(ctx)
		return err
	})
	if err != nil {
		return fmt.Errorf("starting a transactional producer: %w", err)
	}
	o.records.exact.Store(true)
	o.settled.Store(true)
	// A runner that stalled since it won the lease has just fenced its successor, who will start again.
	return o.tenancy.check(ctx)
}

func (o *owner) timeout() time.Duration {
	return time.Duration(o.options.Int(optionTimeout)) * time.Millisecond
}

func (o *owner) Epoch() int64 { return o.tenancy.Epoch }

func (o *owner) Close() {
	o.settled.Store(false)
	o.records.exact.Store(false)
	if o.rows != nil && o.rows != o.producer {
		o.rows.Close()
	}
	if o.producer != nil {
		o.producer.Close()
	}
	o.tenancy.release()
}

// commit runs a transaction.
func (o *owner) commit(ctx context.Context, records []connect.Record, writes ...connect.Write) error {
	tx, err := o.Begin(ctx)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if err := tx.Write(ctx, writes); err != nil {
		return err
	}
	return tx.Commit(ctx, records)
}

func (o *owner) Forget(ctx context.Context) error {
	held, err := o.records.read(ctx, "")
	var gone []connect.Record
	for key := range held {
		gone = append(gone, connect.Record{Key: key})
	}
	if err = errors.Join(err, o.tenancy.check(ctx)); err != nil {
		return err
	}
	return o.commit(ctx, gone)
}

func (o *owner) Alter(ctx context.Context, steps []connect.Step) error {
	if err := o.tenancy.check(ctx); err != nil {
		return err
	}
	clear(o.encoders)
	tables := o.journal(catalog, recordPartition)
	var creating errgroup.Group
	creating.SetLimit(topicsAtOnce)
	creating.Go(func() error { return tables.ensure(ctx) })
	for _, step := range steps {
		if step.Kind == connect.CreateTable {
			creating.Go(func() error { return o.createTopic(ctx, step.Table.ID) })
		}
	}
	if err := creating.Wait(); err != nil {
		return err
	}
	var definitions []connect.Record
	for _, step := range steps {
		definition, err := json.Marshal(step.Table)
		switch {
		case err != nil:
		case step.Kind == connect.Clear:
			err = o.deleteRows(ctx, step)
		case step.Kind == connect.DropTable:
			definition, err = nil, o.deleteRows(ctx, step)
		}
		if err != nil {
			return err
		}
		definitions = append(definitions, connect.Record{Key: o.catalogKey(step.Table.ID), Value: definition})
	}
	return tables.write(ctx, definitions)
}

func (o *owner) createTopic(ctx context.Context, id change.TableID) error {
	topic, _ := o.topicOf(id)
	if err := checkTopic(topic); err != nil {
		return badOption(optionMapping, "route the table to another name, or give it a topic in "+optionMapping, "%q cannot be a topic: %v", topic, err)
	}
	partitions := int32(-1)
	if o.options.Has(optionPartitions) {
		partitions = int32(o.options.Int(optionPartitions))
	}
	return o.cluster.ensure(ctx, topic, partitions, nil)
}

// deleteRows writes a delete for each row that the topic holds. The formats have no
// truncate, and this way every consumer follows. After a crash it does the rest.
func (o *owner) deleteRows(ctx context.Context, step connect.Step) error {
	var rows change.Rows
	flush := func() error {
		defer rows.Reset()
		var keys change.Buffer
		w, now := connect.Write{Table: step.Table}, time.Now().UnixMicro()
		for i := range rows.Len() {
			row := rows.At(i)
			if !step.Whole {
				row = step.Table.Identifying(&keys, row)
			}
			w.Events = append(w.Events, connect.Change{Op: change.Delete, Before: row, Time: now})
		}
		return o.commit(ctx, nil, w)
	}
	err := o.folds.read(ctx, connect.Query{Table: step.Table, Scope: step.Scope}, true, &rows, func() error {
		if rows.Size() < 16*connect.ReadStep {
			return nil
		}
		return flush()
	})
	if err != nil && !errors.Is(err, connect.ErrSchemaMoved) {
		return err
	}
	return flush()
}

// partitioner hashes keys as the Java client does. Records without a key go to one partition, to stay in order.
type partitioner struct {
	control   string
	allToZero bool
}

func (p partitioner) ForTopic(topic string) kgo.TopicPartitioner {
	if topic == p.control || p.allToZero {
		return kgo.ManualPartitioner().ForTopic(topic)
	}
	return byKey{kgo.StickyKeyPartitioner(nil).ForTopic(topic)}
}

type byKey struct{ hash kgo.TopicPartitioner }

func (byKey) RequiresConsistency(*kgo.Record) bool { return true }

func (b byKey) Partition(r *kgo.Record, n int) int {
	if r.Key == nil {
		return 0
	}
	return b.hash.Partition(r, n)
}
