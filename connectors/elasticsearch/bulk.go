package elasticsearch

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"cdc/connectors/common"
	"cdc/pipeline/connect"
)

// bulk sends actions in requests that run side by side, so no two may be for one document.
type bulk struct {
	*sink
	ctx context.Context //nolint:containedctx // it lives for one call of inBulk
	// failed is closed at the first error. Requests under way are left to end, or they could land later.
	failed <-chan struct{}
	group  *errgroup.Group
	// version is the external version of every action, or 0 for none.
	version         int64
	actions, bytes  int
	largestDocument int
	batch           batch
}

// batch is the body of a request, with where each action ends.
type batch struct {
	body []byte
	ends []int
}

// inBulk returns once the server has stored, or refused, every action that fill adds.
func (s *sink) inBulk(ctx context.Context, version int64, fill func(*bulk) error) error {
	group, failing := errgroup.WithContext(ctx)
	group.SetLimit(int(s.options.Int(keyInFlight)))
	b := &bulk{
		sink: s, ctx: ctx, failed: failing.Done(), group: group, version: version,
		actions: int(s.options.Int(keyBatch)), bytes: int(s.options.Int(keyBatchBytes)), largestDocument: int(s.options.Int(keyRecordBytes)),
	}
	err := fill(b)
	if err == nil {
		err = b.flush()
	}
	return cmp.Or(group.Wait(), err)
}

// add indexes a document through a door, or deletes it if source is nil. A delete must
// name the index itself, since the server would create an index for a door that is gone.
func (b *bulk) add(index string, id, source []byte) error {
	if len(source) > b.largestDocument {
		return &connect.Rejected{Reason: fmt.Sprintf("its document has %d bytes, and %s is %d", len(source), keyRecordBytes, b.largestDocument)}
	}
	action := `{"index":{"_index":"`
	if source == nil {
		action = `{"delete":{"_index":"`
	}
	// An index's name holds nothing that needs an escape.
	body := common.AppendJSONString(append(append(append(b.batch.body, action...), index...), `","_id":`...), id)
	if b.version > 0 { // an equal version is the same action, sent again
		body = strconv.AppendInt(append(body, `,"version_type":"external_gte","version":`...), b.version, 10)
	}
	if body = append(body, "}}\n"...); source != nil {
		body = append(append(body, source...), '\n')
	}
	b.batch = batch{body, append(b.batch.ends, len(body))}
	if len(b.batch.ends) < b.actions && len(body) < b.bytes {
		return nil
	}
	return b.flush()
}

func (b *bulk) flush() error {
	select {
	case <-b.failed:
		return cmp.Or(context.Cause(b.ctx), context.Canceled) // inBulk returns the request's own error
	default:
	}
	if full := b.batch; len(full.ends) > 0 {
		b.batch = batch{make([]byte, 0, len(full.body)), make([]int, 0, len(full.ends))}
		b.group.Go(func() error { return b.deliver(full) })
	}
	return nil
}

type outcome struct {
	Status int
	Error  *refusal
}

// deliver sends a batch, and then those of its actions that the server was too busy for.
func (b *bulk) deliver(left batch) error {
	for pauses := new(backoff); ; {
		var reply struct {
			Items []struct{ Index, Delete outcome }
		}
		if err := b.send(b.ctx, http.MethodPost, "/_bulk?require_alias=true&filter_path=items.*.status,items.*.error", left.body, &reply); err != nil {
			return err
		}
		if len(reply.Items) != len(left.ends) {
			return fmt.Errorf("the server answered for %d of %d bulk actions", len(reply.Items), len(left.ends))
		}
		var again batch
		var busy error
		start := 0
		for i, item := range reply.Items {
			switch r := failureOf(item.Index, item.Delete); {
			case r == nil:
			case r.busy():
				again.body = append(again.body, left.body[start:left.ends[i]]...)
				again.ends, busy = append(again.ends, len(again.body)), r
			default:
				return itemError(r)
			}
			start = left.ends[i]
		}
		if left = again; busy == nil {
			return nil
		}
		if err := pauses.wait(b.ctx, busy); err != nil {
			return err
		}
	}
}

func failureOf(indexed, deleted outcome) *refusal {
	o := cmp.Or(indexed, deleted)
	// A shard that cannot be found is a 404 too, and still has the document.
	absent := deleted.Status == http.StatusNotFound && (o.Error == nil || o.Error.Type == noIndex)
	if o.Status == http.StatusOK || o.Status == http.StatusCreated || absent {
		return nil
	}
	r := cmp.Or(o.Error, new(refusal))
	r.status = o.Status
	return r
}

var namedField = regexp.MustCompile(`field[ =][\["]([^\]"]+)`)

// itemError leaves out the server's reason for refusing a document, which quotes its values.
// A 400 about the index, such as a missing ingest pipeline, must not turn every row into a dead letter.
func itemError(r *refusal) error {
	field := namedField.FindStringSubmatch(r.Reason)
	if r.status != http.StatusBadRequest || field == nil && !strings.HasSuffix(r.Type, "_parsing_exception") && r.Type != "strict_dynamic_mapping_exception" {
		return r.explained()
	}
	rejected := &connect.Rejected{Reason: "the index's mapping does not take it (" + r.Type + ")"}
	if field != nil {
		rejected.Column = field[1]
	}
	return rejected
}
