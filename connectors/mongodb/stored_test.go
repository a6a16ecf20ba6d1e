package mongodb

import (
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// TestStoredForms pins what checkpoints hold. Released versions wrote these texts, so they must keep their meaning.
func TestStoredForms(t *testing.T) {
	const position = "1700000000:42"
	want := momentOf(bson.Timestamp{T: 1700000000, I: 42})
	if got, err := parseMoment(position); err != nil || got != want || want.position() != position {
		t.Errorf("%q reads as %v (%v), and is written %q", position, got.timestamp(), err, want.position())
	}
}
