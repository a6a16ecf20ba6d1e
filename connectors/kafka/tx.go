package kafka

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"cdc/pipeline/connect"
)

const (
	// batchOverhead is more than a batch adds to a record's key, value and headers.
	batchOverhead = 1024
	abortTime     = 10 * time.Second
)

type tx struct {
	*owner
	ctx     context.Context //nolint:containedctx // records outlive the Write that sent them
	began   time.Time
	writes  int
	over    bool
	failure atomic.Pointer[error]
}

func (o *owner) Begin(ctx context.Context) (connect.Tx, error) {
	if o.broken != nil {
		return nil, o.broken
	}
	t := &tx{owner: o, ctx: ctx, began: time.Now()}
	if err := o.producer.BeginTransaction(); err != nil {
		return nil, t.fail(err)
	}
	o.settled.Store(false)
	return t, nil
}

// fail works out why the producer failed. Kafka says "fenced" for a timeout too, so the lease decides.
func (t *tx) fail(err error) error {
	ctx, cancel := context.WithTimeout(t.ctx, abortTime)
	defer cancel()
	switch {
	case errors.Is(t.tenancy.check(ctx), connect.ErrFenced):
		err = connect.ErrFenced
	case t.exactlyOnce && t.writes > 1 && time.Since(t.began) > t.timeout():
		err = &connect.Problem{
			Rule: "kafka-transaction-timeout", Option: optionTimeout, Err: err,
			Message: fmt.Sprintf("a source transaction took longer to write than the %s that a Kafka transaction may stay open, so none of it was published", t.timeout()),
			Fix:     "raise " + optionTimeout + " and the brokers' transaction.max.timeout.ms, or pass it with " + optionGuarantee + ": at-least-once",
		}
	}
	t.broken = explain(err)
	return t.broken
}

func (t *tx) failed() error {
	if err := t.failure.Load(); err != nil {
		return t.fail(*err)
	}
	return nil
}

func (t *tx) Write(ctx context.Context, writes []connect.Write) error {
	t.writes++
	// A full buffer blocks Produce, and records that are in flight cannot be called back.
	defer context.AfterFunc(ctx, t.rows.Close)()
	if err := t.tenancy.held(ctx); err != nil {
		return err
	}
	for _, w := range writes {
		if err := t.encode(w, t.send); err != nil {
			return err
		}
	}
	return t.failed()
}

func (t *tx) Try(ctx context.Context, w connect.Write) error {
	if err := t.encode(w, func(*encoder, []byte, []byte) {}); err != nil {
		return err
	}
	return t.Write(ctx, []connect.Write{w})
}

func (t *tx) encode(w connect.Write, emit func(e *encoder, key, value []byte)) error {
	e := t.encoders[w.Table]
	if e == nil {
		topic, shared := t.topicOf(w.Table.ID)
		e = t.format.encoder(w.Table, topic, shared)
		t.encoders[w.Table] = e
	}
	e.now = time.Now()
	for i := range w.Events {
		if err := e.encode(&w.Events[i], emit); err != nil {
			return err
		}
	}
	return nil
}

func (t *tx) send(e *encoder, key, value []byte) {
	s := t.slabs.withRoom(t, len(key)+len(value))
	s.records = append(s.records, kgo.Record{Topic: e.topic, Headers: e.headers, Key: s.keep(key), Value: s.keep(value), Timestamp: e.now})
	s.pending.Add(1)
	t.rows.Produce(t.ctx, &s.records[len(s.records)-1], s.promise)
}

func (t *tx) answered(r *kgo.Record, err error) {
	if err != nil && t.failure.Load() == nil {
		failure := fmt.Errorf("writing to topic %s: %w", r.Topic, err)
		t.failure.CompareAndSwap(nil, &failure)
	}
}

func (t *tx) flush(ctx context.Context, client *kgo.Client) error {
	if err := client.Flush(ctx); err != nil {
		return t.fail(err)
	}
	return t.failed()
}

// Commit leaves an unknown outcome to the next owner, whose producer settles it before the checkpoint is read.
func (t *tx) Commit(ctx context.Context, records []connect.Record) error {
	defer t.Rollback()
	if !t.exactlyOnce {
		if err := t.flush(ctx, t.rows); err != nil {
			return err
		}
	}
	for _, r := range t.records.encode(records) {
		t.producer.Produce(ctx, r, t.answered)
	}
	if err := t.flush(ctx, t.producer); err != nil {
		return err
	}
	t.over = true
	// The client sends to a new topic before it has noted the topic's partitions, and if it finds none in
	// use it aborts and reports success. This call does nothing to a producer but wait until they are noted.
	t.producer.PurgeTopicsFromConsuming(t.records.topic)
	if err := t.producer.EndTransaction(ctx, kgo.TryCommit); err != nil {
		return t.fail(fmt.Errorf("committing a transaction: %w", err))
	}
	t.settled.Store(true)
	return nil
}

func (t *tx) Rollback() {
	if t.over {
		return
	}
	t.over = true
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.ctx), abortTime)
	defer cancel()
	err := t.producer.AbortBufferedRecords(ctx)
	if err == nil {
		err = t.producer.EndTransaction(ctx, kgo.TryAbort)
	}
	if err != nil && t.broken == nil {
		_ = t.fail(fmt.Errorf("aborting a transaction: %w", err)) // the next Begin returns it
	}
	t.settled.Store(err == nil)
}
