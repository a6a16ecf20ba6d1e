package lake

import (
	"cdc/pipeline/change"
	"cdc/pipeline/connect"
)

// Typed gives the columns that a step names the pipeline's types, in a table as the lake describes it. It returns that table.
func Typed(described *change.Table, step connect.Step) *change.Table {
	for i, c := range described.Columns {
		if at := step.Table.Index(c.Name); at >= 0 && (c.Name == step.Column || c.Name == step.From) {
			described.Columns[i].Type = step.Table.Columns[at].Type
		}
	}
	for _, e := range step.Scope {
		if at := described.Index(e.Column.Name); at >= 0 {
			described.Columns[at].Type = e.Column.Type
		}
	}
	return described
}
