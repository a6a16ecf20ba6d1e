package kafka

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"strings"

	"github.com/cespare/xxhash/v2"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"cdc/pipeline/change"
)

// mostMarkers is how many offsets may lie between a delete and its tombstone, where a transaction ends between them.
const mostMarkers = 4

// deletion is what a record deleted, if anything.
type deletion struct {
	isDelete bool
	key      uint64 // a hash
}

func deletionOf(r *kgo.Record, isDelete bool) deletion {
	if !isDelete {
		return deletion{}
	}
	return deletion{true, xxhash.Sum64(r.Key)}
}

func laneOf(r *kgo.Record) partition { return partition{topic: r.Topic, index: r.Partition} }

// note remembers a partition's last record.
func (ts *tables) note(r *kgo.Record, isDelete bool) { ts.last[laneOf(r)] = deletionOf(r, isDelete) }

// lookBack fetches the record before the first that was read of a partition. An earlier run may have stopped between the two.
func (ts *tables) lookBack(ctx context.Context, r *kgo.Record) (deletion, error) {
	parts, err := ts.source.cluster.partitions(ctx, r.Topic)
	if err != nil || int(r.Partition) >= len(parts) {
		return deletion{}, err
	}
	for offset := r.Offset - 1; offset >= max(0, r.Offset-1-mostMarkers); offset-- {
		got, err := ts.source.cluster.fetch(ctx, &parts[r.Partition], offset, leastFetchBytes)
		switch {
		case errors.Is(err, kerr.OffsetOutOfRange):
			return deletion{}, nil
		case err != nil:
			return deletion{}, err
		case len(got.Records) == 0 || got.Records[0].Offset != offset:
			continue
		case !bytes.Equal(got.Records[0].Key, r.Key):
			return deletion{}, nil
		}
		_, value, _, err := ts.asJSON(ctx, got.Records[0])
		m, _ := parseMessage(value) // what is no change is no delete
		return deletionOf(r, m.op == change.Delete), err
	}
	return deletion{}, nil
}

// readTombstone is read for a record without a value. Once a topic is compacted, that is all that is left of a delete.
func (ts *tables) readTombstone(ctx context.Context, r *kgo.Record) (_ *table, err error) {
	before, seen := ts.last[laneOf(r)]
	if !seen {
		if before, err = ts.lookBack(ctx, r); err != nil {
			return nil, err
		}
	}
	if ts.note(r, false); before == deletionOf(r, true) {
		return nil, nil
	}
	key, _, _, err := ts.asJSON(ctx, r)
	if err != nil || !json.Valid(key) {
		return nil, err
	}
	fields := withoutSchema(key)
	t := ts.tableOfKey(fields, r.Topic)
	if t == nil {
		return nil, nil
	}
	t.message = message{id: t.def.ID, op: change.Delete, before: fields, envelope: true}
	if !t.message.keyedAs(key, t.def) { // it is from before the table had this key
		return nil, nil
	}
	if err := t.decodeRows(); err != nil {
		return nil, unreadable(r, err)
	}
	return t, nil
}

// tableOfKey finds the table that a key names, or else the one after which Debezium named the topic.
func (ts *tables) tableOfKey(key raw, topic string) *table {
	name := topic
	for field, value := range key.members {
		if string(field) == "TableId" || string(field) == tableField {
			name = string(unquote(value))
		}
	}
	for id, t := range ts.known {
		if len(t.def.Key) > 0 && (name == id.String() || id.Schema != "" && strings.HasSuffix(name, "."+id.String())) {
			return t
		}
	}
	return nil
}
