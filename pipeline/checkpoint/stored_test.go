package checkpoint

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"reflect"
	"testing"
	"time"

	"cdc/pipeline/change"
	"cdc/pipeline/connect"
	"cdc/pipeline/plan"
)

var store = flag.Bool("store", false, "have TestStoredRecords first write the fixture of the present format, which must not exist")

// midCopy is what the fixture of a format means. It uses every field, so that none can be renamed unseen.
func midCopy(format int) *State {
	at := time.Date(2026, time.March, 4, 5, 6, 7, 8, time.UTC)
	id, out := change.TableID{Namespace: "shop", Schema: "public", Name: "orders"}, change.TableID{Schema: "out", Name: "orders"}
	key := []change.Value{change.IntValue(-7), change.StringValue("é"), {Tag: change.Inline, N: 1700000000, Nanos: 5, Offset: -210}, {}}
	var keys []byte
	for _, v := range key {
		keys = change.AppendExact(keys, v)
	}
	everything := change.Type{
		Kind: change.Struct, Length: 1, Fixed: true, Precision: 2, Scale: 3, Span: true, Flag: true, Labels: []string{"new"},
		Native: change.Native{Dialect: "postgres", Name: "thing", Detail: "private"},
	}
	for kind := change.Boolean; kind <= change.Variant; kind++ {
		everything.Fields = append(everything.Fields, change.Field{Name: fmt.Sprint("f", int(kind)), Type: change.Type{Kind: kind}})
	}
	column := change.Column{ID: 1, Name: "id", Type: change.Type{Kind: change.BigInt}, NotNull: true, Comment: "the key", Default: "0"}
	table := &change.Table{ID: out, Columns: []change.Column{column}}
	scope := []connect.Equal{{Column: column, Value: key[0]}}
	intent := []connect.Step{{Kind: connect.FillColumn, Table: table, Column: "id", From: "old", Was: column.Type, Value: key[1], Copy: id, Scope: scope, Erase: true, Whole: true}}
	for _, kind := range []connect.StepKind{
		connect.CreateTable, connect.DropTable, connect.AddColumn, connect.DropColumn, connect.RenameColumn,
		connect.AlterColumn, connect.SetAside, connect.Clear, connect.Comment,
	} {
		intent = append(intent, connect.Step{Kind: kind})
	}
	return &State{
		Head:     Head{Format: format, Epoch: 3, Position: "0/16B3748@1", SourceTime: at, At: at, Busy: 1, Torn: []change.TableID{id}, StandIn: true},
		Source:   Source{Format: format, Type: "postgres", State: "private"},
		Failure:  &Failure{At: at, Message: "the link was lost", Fatal: true},
		Runner:   &Runner{Host: "example", PID: 1, Since: at},
		Handover: &Handover{At: at},
		Intent:   intent,
		Schemas: []*change.Table{{
			ID: id, Columns: []change.Column{column, {Name: "thing", Type: everything}}, Key: []int{0}, FullBefore: true,
			Comment: "sold", PartitionKeys: []string{"id"}, Options: map[string]string{"bucket": "2"}, Detail: "private",
		}},
		Progress: map[change.TableID]*Progress{id: {
			Table: id, Until: "0/16B4000@1", Parked: true, Requests: []string{RequestPrefix + "A"},
			Copy: &Copy{After: key, Rows: 8096, Estimate: 20000, Read: true, Over: true, Again: true},
		}},
		Sinks: []*plan.SinkTable{{
			Table: table, Kept: []string{"gone"}, SetAside: []change.TableID{id}, Merged: true, Adopted: true, Dropped: true, MovedFrom: id, LastColumn: 4,
			Feeds: []*plan.Feed{{Source: id, Away: plan.NotSelected}, {
				Source: id, Away: plan.SourceDropped, Scope: scope, Filter: "f", SoftDelete: true, KeepsRows: true,
				Columns: []plan.Fed{{Name: "id", Output: "o", From: "old", ID: 1, Expr: "e", Type: "t", State: plan.Left}, {State: plan.Skipped}, {State: plan.Nulled}},
			}},
		}},
		Queues: map[string]*Queue{QueuePrefix + "1": {
			Table: id, Keys: keys, Match: []int{0}, Wait: true,
			Then: []change.Reference{{Child: id, Columns: []string{"parent"}, ParentColumns: []string{"id"}, Then: []change.Reference{{Child: out}}}},
		}},
		Requests: map[string]*Request{RequestPrefix + "A": {Table: id, Keys: keys, KeyTypes: []change.Type{column.Type}, At: at, Refused: "no"}},
	}
}

func recordsOf(s *State) map[string]any {
	id := s.Schemas[0].ID
	return map[string]any{
		HeadKey: s.Head, SourceKey: s.Source, FailureKey: s.Failure, RunnerKey: s.Runner, HandoverKey: s.Handover, IntentKey: s.Intent,
		TableKey(SchemaPrefix, id): s.Schemas[0], TableKey(ProgressPrefix, id): s.Progress[id], TableKey(SinkPrefix, s.Sinks[0].Table.ID): s.Sinks[0],
		QueuePrefix + "1": s.Queues[QueuePrefix+"1"], RequestPrefix + "A": s.Requests[RequestPrefix+"A"],
	}
}

func storedPath(format int) string {
	return fmt.Sprintf("../../testdata/stored/%d/records.json", format)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// TestStoredRecords reads what earlier versions of cdc wrote. If it fails, mend cdc and not the fixture.
func TestStoredRecords(t *testing.T) {
	if *store {
		file, err := os.OpenFile(storedPath(Format), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
		check(t, err)
		encoder := json.NewEncoder(file)
		encoder.SetIndent("", " ")
		check(t, errors.Join(encoder.Encode(recordsOf(midCopy(Format))), file.Close()))
	}
	for format := 1; format <= Format; format++ {
		text, err := os.ReadFile(storedPath(format))
		check(t, err)
		var stored map[string]json.RawMessage
		check(t, json.Unmarshal(text, &stored))
		want, records := midCopy(format), map[string][]byte{}
		for key := range recordsOf(want) {
			if records[key] = stored[key]; stored[key] == nil {
				t.Fatalf("format %d has no record with the key %s", format, key)
			}
		}
		state, err := Decode(records)
		check(t, err)
		got := recordsOf(state)
		for key, value := range recordsOf(want) {
			if !reflect.DeepEqual(got[key], value) {
				t.Errorf("format %d: %s reads as\n%s, want\n%s", format, key, Put(key, got[key]).Value, Put(key, value).Value)
			}
		}
	}
}
