package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// retryFor is how long a request is repeated while partitions have no leader.
	retryFor  = 30 * time.Second
	pollPause = 15 * time.Millisecond
	// settleTime is how long a reader that need not see them waits for open transactions to end.
	settleTime = 3 * time.Second
	fetchBytes = 4 << 20
)

// cluster is a client with the requests that reading up to a known end needs. A
// consumer would not do: it cannot tell that only aborted or compacted records are left.
type cluster struct{ *kgo.Client }

type partition struct {
	topic         string
	id            [16]byte
	index, leader int32
}

func dial(ctx context.Context, opts []kgo.Opt) (cluster, error) {
	client, err := kgo.NewClient(opts...)
	if err != nil {
		return cluster{}, badOption(optionServers, "write host:port,host:port", "%v", err)
	}
	if err := client.Ping(ctx); err != nil {
		client.Close()
		return cluster{}, explain(fmt.Errorf("no broker answers (check %s and %s): %w", optionServers, optionProtocol, err))
	}
	return cluster{client}, nil
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// retry repeats a request for as long as the broker says that it may work later.
func retry(ctx context.Context, request func() error) error {
	for began, failures := time.Now(), 0; ; failures++ {
		if err := request(); !kerr.IsRetriable(err) || time.Since(began) > retryFor {
			return explain(err)
		}
		if err := pause(ctx, backoff(min(failures, 4))); err != nil {
			return err
		}
	}
}

// partitions returns a topic's partitions in order, or none if it does not exist.
func (c cluster) partitions(ctx context.Context, topic string) (parts []partition, err error) {
	err = retry(ctx, func() error {
		req := kmsg.NewPtrMetadataRequest()
		req.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
		resp, err := req.RequestWith(ctx, c)
		if err != nil {
			return err
		}
		for _, t := range resp.Topics {
			if err := kerr.ErrorForCode(t.ErrorCode); err != nil && !errors.Is(err, kerr.UnknownTopicOrPartition) {
				return fmt.Errorf("topic %s: %w", topic, err)
			}
			parts = make([]partition, len(t.Partitions))
			for _, p := range t.Partitions {
				if p.Leader < 0 || int(p.Partition) >= len(parts) {
					return fmt.Errorf("topic %s: %w", topic, kerr.LeaderNotAvailable)
				}
				parts[p.Partition] = partition{topic, t.TopicID, p.Partition, p.Leader}
			}
		}
		return nil
	})
	return parts, err
}

// ensure creates a topic unless it exists. Partitions of -1 are the broker's default.
func (c cluster) ensure(ctx context.Context, topic string, partitions int32, configs map[string]*string) error {
	return retry(ctx, func() error {
		for asked := false; ; asked = true {
			if parts, err := c.partitions(ctx, topic); err != nil || len(parts) > 0 {
				return err
			}
			if asked {
				return fmt.Errorf("topic %s: %w", topic, kerr.UnknownTopicOrPartition)
			}
			_, err := kadm.NewClient(c.Client).CreateTopic(ctx, partitions, -1, configs, topic)
			if err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
				return fmt.Errorf("creating topic %s: %w", topic, err)
			}
		}
	})
}

// fetched is a run of committed records, with the partition's offsets at the time.
type fetched struct {
	kgo.FetchPartition
	next int64
}

var decompressor = kgo.DefaultDecompressor()

func (c cluster) fetch(ctx context.Context, p *partition, offset int64, size int) (got fetched, err error) {
	err = retry(ctx, func() error {
		want := kmsg.NewFetchRequestTopicPartition()
		want.Partition, want.FetchOffset, want.PartitionMaxBytes = p.index, offset, int32(size)
		req := kmsg.NewPtrFetchRequest()
		req.MaxBytes, req.IsolationLevel, req.SessionEpoch = int32(size), 1, -1
		req.Topics = []kmsg.FetchRequestTopic{{Topic: p.topic, TopicID: p.id, Partitions: []kmsg.FetchRequestTopicPartition{want}}}
		answer, err := c.Broker(int(p.leader)).RetriableRequest(ctx, req)
		if err != nil {
			return err
		}
		resp := answer.(*kmsg.FetchResponse)
		if len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != 1 {
			return errors.Join(errors.New("the broker left out the partition"), kerr.ErrorForCode(resp.ErrorCode))
		}
		opts := kgo.ProcessFetchPartitionOpts{Offset: offset, IsolationLevel: kgo.ReadCommitted(), Topic: p.topic, Partition: p.index}
		got.FetchPartition, got.next = kgo.ProcessFetchPartition(opts, &resp.Topics[0].Partitions[0], decompressor, nil)
		if kerr.IsRetriable(got.Err) {
			if parts, err := c.partitions(ctx, p.topic); err == nil && int(p.index) < len(parts) {
				p.leader = parts[p.index].leader
			}
		}
		return got.Err
	})
	if err != nil {
		err = fmt.Errorf("reading partition %d of topic %s: %w", p.index, p.topic, err)
	}
	return got, err
}

// earliest returns the first offset that a partition still has.
func (c cluster) earliest(ctx context.Context, p partition) (int64, error) {
	listed, err := kadm.NewClient(c.Client).ListStartOffsets(ctx, p.topic)
	if err != nil {
		return 0, err
	}
	start, _ := listed.Lookup(p.topic, p.index)
	return start.Offset, start.Err
}

// scan gives take each committed record from *offset to the end, and moves *offset
// along. It stops between transactions. One that is open hides all that follows its
// first record, so scan waits for it: to its end if exact is set, or else for a moment.
func (c cluster) scan(ctx context.Context, p partition, offset *int64, exact bool, take func(*kgo.Record) error) error {
	written, end := int64(-1), int64(-1)
	for began := time.Now(); end < 0 || *offset < end; {
		got, err := c.fetch(ctx, &p, *offset, fetchBytes)
		if errors.Is(err, kerr.OffsetOutOfRange) {
			if start, listErr := c.earliest(ctx, p); listErr == nil && start > *offset {
				*offset = start
				continue
			}
		}
		if err != nil {
			return err
		}
		if written < 0 {
			written = got.HighWatermark
		}
		if end < 0 && (got.LastStableOffset >= written || !exact && time.Since(began) > settleTime) {
			end = got.LastStableOffset
		}
		if end >= 0 {
			got.next = min(got.next, end)
		}
		for _, r := range got.Records {
			if r.Offset < got.next {
				if err := take(r); err != nil {
					return err
				}
			}
		}
		if got.next <= *offset && (end < 0 || *offset < end) {
			if err := pause(ctx, pollPause); err != nil {
				return err
			}
		}
		*offset = max(*offset, got.next)
	}
	return nil
}
