package iceberg

import (
	"encoding/json"
	"reflect"
	"testing"

	"github.com/apache/iceberg-go"

	"cdc/connectors/lake"
	"cdc/pipeline/change"
)

// TestStoredForms pins what the ledger holds of a commit that a crash left unfinished. Released versions wrote these texts, so they must keep their meaning.
func TestStoredForms(t *testing.T) {
	const commit = `{"position":"0/1A","tables":[{"snapshot":9007199254740993,
		"manifests":[{"path":"m.avro","size":70,"spec":1,"content":1,"files":2,"rows":5,
			"partitions":[{"ContainsNull":true,"ContainsNaN":false,"LowerBound":"YQ==","UpperBound":"eg=="}]}],
		"counts":{"position-deletes":5},"table":{"schema":"shop","name":"orders"},"uuid":"u","base":8,"number":3,
		"victims":[{"path":"v.bin","seed":18446744073709551615,"files":{"4":"d.parquet"},
			"fields":[{"ID":1,"Name":"at","Type":{"kind":"TIMESTAMP"},"Required":true,"Form":1,"Fields":null}]}]}]}`
	id := change.TableID{Schema: "shop", Name: "orders"}
	bounds := iceberg.FieldSummary{ContainsNull: true, ContainsNaN: new(false), LowerBound: new([]byte("a")), UpperBound: new([]byte("z"))}
	added := addition{Snapshot: 1<<53 + 1, Counts: counts{"position-deletes": 5}, Manifests: []manifest{
		{Path: "m.avro", Size: 70, Spec: 1, Content: iceberg.ManifestContentDeletes, Files: 2, Rows: 5, Partitions: []iceberg.FieldSummary{bounds}},
	}}
	key := lake.Field{ID: 1, Name: "at", Type: change.Type{Kind: change.Timestamp}, Required: true, Form: lake.Millis}
	for text, want := range map[string]decision{
		commit: {Position: "0/1A", Tables: []*work{{addition: added, Table: id, UUID: "u", Base: 8, Number: 3, Victims: []victims{
			{Path: "v.bin", Seed: 1<<64 - 1, Fields: []lake.Field{key}, Files: map[uint32]string{4: "d.parquet"}},
		}}}},
		`{"tables":null,"altering":{"schema":"shop","name":"orders"}}`: {Altering: &id},
	} {
		var got decision
		if err := json.Unmarshal([]byte(text), &got); err != nil || !reflect.DeepEqual(got, want) {
			read, _ := json.Marshal(got)
			t.Errorf("%s reads as %s (%v)", text, read, err)
		}
	}
}
