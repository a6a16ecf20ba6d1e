package plan

import (
	"testing"

	"cdc/pipeline/change"
)

const masksName = "transform: [{source-table: db.t, projection: 'id, MD5(name) AS name'}]"

func TestHistorySinkRepeatsOnlyRowsThatNoTransformTouches(t *testing.T) {
	for text, want := range map[string]bool{"": true, masksName: false} {
		r := newRig(t, table("db.t id* int, name text"))
		r.kind.History = true
		if _, err := r.load(text); err != nil {
			t.Fatal(err)
		}
		o, err := r.apply(change.Truncate, table("db.t id* int, name text"), change.Notice{}, true)
		if err != nil || len(o.Steps) != 1 || o.Steps[0].Whole != want {
			t.Errorf("%q: got %+v, %v", text, o.Steps, err)
		}
	}
}

func TestHistorySinkWithoutAKeyTakesNoNewMask(t *testing.T) {
	r := newRig(t, table("db.t id int, name text"))
	r.kind.History = true
	r.starts("", "create db.t(id INT, name STRING); load db.t")
	r.starts(masksName, "refused: transform")
	r.starts("transform: [{source-table: db.t, projection: id}]", "refused: transform")
	for _, text := range []string{
		"transform: [{source-table: db.t, projection: '*, id + 1 AS n'}]", masksName + "\nroute: [{source-table: db.t, sink-table: db.u}]",
	} {
		if _, err := r.load(text); err != nil {
			t.Errorf("%s: %v", text, err)
		}
	}
}
