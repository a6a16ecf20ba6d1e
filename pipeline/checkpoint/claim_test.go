package checkpoint

import (
	"context"
	"errors"
	"maps"
	"strings"
	"testing"

	"cdc/pipeline/change"
	"cdc/pipeline/connect"
	"cdc/pipeline/plan"
)

// stoppedSink has the records of pipelines, none of which runs.
type stoppedSink struct {
	connect.Sink
	records map[string]map[string][]byte
}

func (stoppedSink) Owned(context.Context, string) (bool, error) { return false, nil }

func (s stoppedSink) Records(_ context.Context, pipeline, prefix string) (map[string][]byte, error) {
	found := maps.Clone(s.records[pipeline])
	maps.DeleteFunc(found, func(key string, _ []byte) bool { return !strings.HasPrefix(key, prefix) })
	return found, nil
}

func (s stoppedSink) Post(_ context.Context, pipeline string, records []connect.Record) error {
	for _, r := range records {
		if s.records[pipeline][r.Key] = r.Value; r.Value == nil {
			delete(s.records[pipeline], r.Key)
		}
	}
	return nil
}

func TestClaimHoldsAgainstAnotherIDOfTheSameName(t *testing.T) {
	kind := connect.SinkKind{Name: func(id change.TableID) (string, error) { return id.Schema + "_" + id.Name, nil }}
	first, second := change.TableID{Schema: "a", Name: "b_c"}, change.TableID{Schema: "a_b", Name: "c"}
	layout := Put(TableKey(SinkPrefix, first), plan.SinkTable{Table: &change.Table{ID: first}})
	sink := stoppedSink{records: map[string]map[string][]byte{everyone: {}, "first": {layout.Key: layout.Value}}}
	if err := Claim(t.Context(), sink, kind, "first", []change.TableID{first}, false); err != nil {
		t.Fatal(err)
	}
	err := Claim(t.Context(), sink, kind, "second", []change.TableID{second}, false)
	if problem, ok := errors.AsType[*connect.Problem](err); !ok || problem.Rule != "table-owned" {
		t.Errorf("a second pipeline's claim gave %v, want a refusal", err)
	}
	if err := Claim(t.Context(), sink, kind, "second", []change.TableID{second}, true); err != nil {
		t.Errorf("with adopt: %v", err)
	}
}
