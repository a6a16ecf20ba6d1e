package connect

import "cdc/pipeline/change"

// StepKind is what a Step does.
type StepKind string

// The steps. Sinks copy no default, index or constraint but the primary key,
// and only key columns are NOT NULL: old rows and replays must always fit.
const (
	// CreateTable creates Table, and its schema or database. A table that exists is left as it is.
	CreateTable StepKind = "create-table"
	// DropTable drops Table.
	DropTable StepKind = "drop-table"
	// AddColumn adds Column of Table, last.
	AddColumn StepKind = "add-column"
	// DropColumn drops Column, which Table no longer has.
	DropColumn StepKind = "drop-column"
	// RenameColumn renames From to Column, unless Column exists.
	RenameColumn StepKind = "rename-column"
	// AlterColumn gives Column the type it has in Table, which holds every value of the type Was.
	AlterColumn StepKind = "alter-column"
	// FillColumn sets Column, in the rows of Scope, to the column From or else to Value.
	FillColumn StepKind = "fill-column"
	// SetAside copies the rows of Scope into the new table Copy, unless there are
	// none or Copy exists. Copy appears whole or not at all.
	SetAside StepKind = "set-aside"
	// Clear deletes the rows of Scope.
	Clear StepKind = "clear"
	// Comment sets the comment of Table.
	Comment StepKind = "comment"
)

// Step is one change to a sink table. Steps are stored in the checkpoint before they run.
type Step struct {
	Kind StepKind `json:"kind"`
	// Table is the whole sink table once the step is done.
	Table  *change.Table  `json:"table"`
	Column string         `json:"column,omitempty"`
	From   string         `json:"from,omitempty"`
	Was    change.Type    `json:"was,omitzero"`
	Value  change.Value   `json:"value,omitzero"`
	Copy   change.TableID `json:"copy,omitzero"`
	// Scope is empty for every row.
	Scope []Equal `json:"scope,omitempty"`
	// Erase says that what the step removes must also leave the table's history, if the sink keeps one.
	Erase bool `json:"erase,omitempty"`
	// Whole says that no transform applies to the rows that the step removes. Otherwise they may
	// hold what one has hidden since, and a History sink's deletes name them by their key alone.
	Whole bool `json:"whole,omitempty"`
}
