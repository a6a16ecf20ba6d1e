package paimon

import (
	"encoding/json"
	"reflect"
	"testing"

	"cdc/pipeline/change"
)

// TestStoredForms pins what the ledger holds of a commit that a crash left unfinished. Released versions wrote these texts, so they must keep their meaning.
func TestStoredForms(t *testing.T) {
	const text = `{"properties":{"cdc.position":"0/1A"},"tables":[
		{"table":{"schema":"shop","name":"orders"},"delta":{"kind":"APPEND","after":4,"list":"manifest-list-0","index":"index-manifest-0"}},
		{"table":{"schema":"shop","name":"orders"},"schema":{"version":3,"id":2,"fields":[{"id":0,"name":"n","type":"INT"}],"timeMillis":5}},
		{"table":{"schema":"shop","name":"orders"},"drop":{"schema":[0,1],"snapshot":[4]}}]}`
	id := change.TableID{Schema: "shop", Name: "orders"}
	want := work{Properties: map[string]string{propertyPosition: "0/1A"}, Tables: []staged{
		{Table: id, Delta: &delta{Kind: commitAppend, After: 4, List: "manifest-list-0", Index: "index-manifest-0"}},
		{Table: id, Schema: &definition{Version: 3, ID: 2, Fields: []field{{Name: "n", Type: dataType{Name: "INT"}}}, TimeMillis: 5}},
		{Table: id, Drop: map[string][]int64{"schema": {0, 1}, "snapshot": {4}}},
	}}
	var got work
	if err := json.Unmarshal([]byte(text), &got); err != nil || !reflect.DeepEqual(got, want) {
		read, _ := json.Marshal(got)
		t.Errorf("it reads as %s (%v)", read, err)
	}
}
