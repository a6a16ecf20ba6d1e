package engine

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"cdc/pipeline/connect"
)

func TestACrashInASharedTransactionRepeatsNoCopiedRow(t *testing.T) {
	const rows = 120_000 // several units
	brokers, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "out"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(brokers.Close)
	r := newRig(t, items(rows)...)
	r.sinkBlock = "sink:\n  type: kafka\n  topic: out\n  properties.bootstrap.servers: " + brokers.ListenAddrs()[0] + "\n"
	var written atomic.Int64
	r.onWrite = func(writes []connect.Write) error {
		n := int64(writes[0].Len())
		now := written.Add(n)
		return pick(now >= rows*2/3 && now-n < rows*2/3, errCrash, nil)
	}
	// The second chunk overtakes the first. Were it written first, no checkpoint would tell of it.
	var reads atomic.Int64
	r.onRead = func(q connect.Query) {
		if reads.Add(1); q.Range.After.Len() == 0 {
			for reads.Load() < 2 && t.Context().Err() == nil {
				time.Sleep(time.Millisecond)
			}
			time.Sleep(100 * time.Millisecond)
		}
	}
	r.start()
	r.catchUp()
	r.exec("INSERT INTO items VALUES (0, 'last', 'last')")
	r.catchUp()

	consumer, err := kgo.NewClient(kgo.SeedBrokers(brokers.ListenAddrs()...), kgo.ConsumeTopics("out"), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	r.check(err)
	defer consumer.Close()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	seen, records := map[string]bool{}, 0
	for !seen[`{"TableId":"public.items","id":0}`] {
		fetches := consumer.PollFetches(ctx)
		r.check(fetches.Err())
		for record := range fetches.RecordsAll() {
			if records == 0 && string(record.Key) != `{"TableId":"public.items","id":1}` {
				t.Errorf("the topic starts with %s", record.Key)
			}
			seen[string(record.Key)], records = true, records+1
		}
	}
	if len(seen) != rows+1 || records != rows+1 {
		t.Errorf("%d records of %d keys, want %d", records, len(seen), rows+1)
	}
}
