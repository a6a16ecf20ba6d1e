package common

import (
	"fmt"
	"slices"

	"cdc/pipeline/change"
	"cdc/pipeline/connect"
	"cdc/pipeline/spec"
)

// Unmatched warns of each entry of tables that names none of the selected ones. Beside
// an entry that does, a misspelt one would leave its table out unnoticed, also by reconcile.
func Unmatched(tables *spec.Selector, selected []change.TableID, names func(entry *spec.Selector, id change.TableID) bool) (warnings []*connect.Problem) {
	for _, entry := range tables.Split() {
		if len(selected) > 0 && !slices.ContainsFunc(selected, func(id change.TableID) bool { return names(entry, id) }) {
			warnings = append(warnings, &connect.Problem{
				Rule: "no-tables", Option: Tables.Key, Warning: true, Message: fmt.Sprintf("the entry %q of tables selects no table that the account can see", entry),
				Fix: "check the name; a table that is created later joins then, and a view never does",
			})
		}
	}
	return warnings
}
