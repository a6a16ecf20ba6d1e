package kafka

import (
	"encoding/json"
	"reflect"
	"testing"
)

// TestStoredForms pins what checkpoints hold. Released versions wrote these texts, so they must keep their meaning.
func TestStoredForms(t *testing.T) {
	const position = "a.b-c:12,0,40 d:7"
	want := offsets{"a.b-c": {12, 0, 40}, "d": {7}}
	if got, err := parseOffsets(position); err != nil || !reflect.DeepEqual(got, want) || want.position() != position {
		t.Errorf("%q reads as %v (%v), and is written %q", position, got, err, want.position())
	}
	const state = `{"topics":{"d":"00ff"},"tables":"shop.orders","reselected":true}`
	var got identity
	if err := json.Unmarshal([]byte(state), &got); err != nil || !reflect.DeepEqual(got, identity{map[string]string{"d": "00ff"}, "shop.orders", true}) {
		t.Errorf("%s reads as %+v (%v)", state, got, err)
	}
}
