package oracle

import (
	"testing"

	"cdc/pipeline/change"
)

// TestStoredForms pins what checkpoints hold. Released versions wrote these texts, so they must keep their meaning.
func TestStoredForms(t *testing.T) {
	partway := position{scn: 900, from: 700}
	partway.passOne(800, slot{3, 17})
	partway.passOne(800, slot{4, 1})
	for text, want := range map[string]position{
		"scn 900 done 800 from 700":                 {scn: 900, done: 800, from: 700},
		"scn 900 done 800 from 700 only 3.17; 4.1;": partway,
	} {
		if got, err := parsePosition(change.Position(text)); err != nil || got != want || string(want.append(nil)) != text {
			t.Errorf("%q reads as %+v (%v), and is written %q", text, got, err, want.append(nil))
		}
	}
	if got := (&source{database: "SHOP", incarnation: 2}).state(); got != "SHOP, incarnation 2" {
		t.Errorf("the source's identity is written %q", got)
	}
	const stored = `{"object":73001,"lastColumn":4,"ignored":["A"],"defaulted":["B"],"reread":true}`
	if got := detailOf(&change.Table{Detail: stored}).String(); got != stored {
		t.Errorf("the detail %s comes back as %s", stored, got)
	}
}
