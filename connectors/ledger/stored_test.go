package ledger

import (
	"encoding/json"
	"reflect"
	"testing"
)

// TestStoredForms pins the entries of a commit with staged rows. Released versions wrote these texts, so they must keep their meaning.
func TestStoredForms(t *testing.T) {
	for text, want := range map[string]entry{
		`{"id":"B","after":"A","staged":{"id":"S","records":{"gone":null,"head":"e30="},"work":"W10="}}`: {
			ID: "B", After: "A", Staged: &staged{ID: "S", Records: map[string][]byte{"gone": nil, "head": []byte("{}")}, Work: []byte("[]")},
		},
		`{"id":"C","after":"B","finished":true}`: {ID: "C", After: "B", Finished: true},
	} {
		var got entry
		if err := json.Unmarshal([]byte(text), &got); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s reads as %+v (%v)", text, got, err)
		}
	}
}
