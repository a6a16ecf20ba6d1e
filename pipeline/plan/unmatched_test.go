package plan

import (
	"errors"
	"testing"

	"cdc/pipeline/change"
	"cdc/pipeline/connect"
)

func TestAMaskThatMissesItsTable(t *testing.T) {
	const mask = ", projection: '*, md5(email) AS email'}"
	sources := []*change.Table{table("db.customers id* int, email text"), table("db.events_1 id* int, email text")}
	for rules, want := range map[string]string{
		"{source-table: db.customers" + mask:                                      "",
		"{source-table: db.customer" + mask:                                       "mask-missed",
		"{source-table: dbb.customers" + mask:                                     "mask-missed",
		"{source-table: db.customer" + mask + ", {source-table: 'db.\\.*'}":       "mask-missed",
		"{source-table: db.customer" + mask + ", {source-table: 'db.\\.*'" + mask: "note",
		"{source-table: customers" + mask:                                         "mask-missed",
		"{source-table: 'db.events_1, db.custmers'" + mask:                        "mask-missed",
		"{source-table: db.customer, projection: id}":                             "mask-missed",
		"{source-table: db.customer" + mask + ", {source-table: db.customers}":    "note",
		"{source-table: db.customer, projection: '*, 1 AS one'}":                  "note",
		"{source-table: db.customer, projection: 'id, other'}":                    "note",
		"{source-table: db.events_2" + mask:                                       "note",
		"{source-table: crm.customers" + mask:                                     "note",
	} {
		p, err := New(parseFile(t, "transform: ["+rules+"]"), testSink, nil)
		if err != nil {
			t.Fatal(err)
		}
		outcome, err := p.Load(sources, nil, noon)
		got := ""
		if problem, ok := errors.AsType[*connect.Problem](err); ok {
			got = problem.Rule
		} else if len(outcome.Notes) == 1 {
			got = "note"
		}
		if got != want {
			t.Errorf("%s: got %q (%v, %v), want %q", rules, got, outcome.Notes, err, want)
		}
	}
}
