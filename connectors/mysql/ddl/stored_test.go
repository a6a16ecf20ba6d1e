package ddl

import (
	"testing"

	"cdc/pipeline/change"
)

// TestStoredForms pins what checkpoints hold. Released versions wrote these texts, so they must keep their meaning.
func TestStoredForms(t *testing.T) {
	const detail = `{"collation":"latin1_bin","engine":"innodb","lastId":4,"generated":[3],"counter":1,` +
		`"unique":[{"name":"u","columns":["a"],"weak":true,"hash":true}],` +
		`"foreign":[{"name":"f","columns":["a"],"parent":{"schema":"s","name":"p"},"parentColumns":["id"],"onDelete":"CASCADE","onUpdate":"SET NULL"}],` +
		`"versioned":true,"lost":true}`
	table, err := FromSchema(&change.Table{Detail: detail})
	if err != nil {
		t.Fatal(err)
	}
	if got := table.Schema().Detail; got != detail {
		t.Errorf("the detail %s comes back as %s", detail, got)
	}
}
