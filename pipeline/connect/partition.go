package connect

import (
	"fmt"
	"strings"

	"cdc/pipeline/change"
	"cdc/pipeline/spec"
)

// PartitionOption is the sink option that partitions tables by their ids. It overrides a transform's partition-keys.
const PartitionOption = "partition.key"

// Partitions reads the text of PartitionOption: the items of each sink table.
func Partitions(text string) (map[string][]string, error) {
	tables := map[string][]string{}
	for _, part := range spec.SplitList(text, ";") {
		id, list, _ := strings.Cut(part, ":")
		id = strings.TrimSpace(id)
		items := spec.SplitList(list, ",")
		switch {
		case id == "" || len(items) == 0:
			return nil, fmt.Errorf("must be written db.table:column,column, not %q", part)
		case tables[id] != nil:
			return nil, fmt.Errorf("names table %q twice", id)
		}
		tables[id] = items
	}
	return tables, nil
}

// PartitionKeys returns what a sink with these options partitions a new table by.
func PartitionKeys(options spec.Values, t *change.Table) []string {
	tables, _ := Partitions(options.String(PartitionOption)) // it was checked with the file
	if items := tables[t.ID.String()]; items != nil {
		return items
	}
	return t.PartitionKeys
}
