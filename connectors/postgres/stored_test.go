package postgres

import (
	"testing"

	"cdc/pipeline/change"
)

// TestStoredForms pins what checkpoints hold. Released versions wrote these texts, so they must keep their meaning.
func TestStoredForms(t *testing.T) {
	const position = "1A/16B3748@2"
	if at, timeline := parsePosition(position); at != 0x1A_016B3748 || timeline != 2 || string(appendPosition(nil, at, timeline)) != position {
		t.Errorf("%q reads as %s on timeline %d, and is written %q", position, at, timeline, appendPosition(nil, at, timeline))
	}
	const state = `{"system":"7301","database":"shop","slot":"s","publication":"p"}`
	if got := parseClaim(state); got != (claim{System: "7301", Database: "shop", Slot: "s", Publication: "p"}) {
		t.Errorf("%s reads as %+v", state, got)
	}
	const stored = `{"oid":16384,"file":16390,"width":3,` +
		`"columns":[{"id":1,"name":"a","type":{"oid":16400,"mod":-1},"base":{"oid":1043,"mod":24},"version":"750","generated":"s"}],` +
		`"partitioned":true,"parts":{"16401":{"file":16402,"link":"751"}},"entry":16410,"doubt":true}`
	if got := toJSON(detailOf(&change.Table{Detail: stored})); got != stored {
		t.Errorf("the detail %s comes back as %s", stored, got)
	}
}
