package plan

import (
	"maps"
	"slices"

	"cdc/pipeline/change"
	"cdc/pipeline/connect"
)

// checkPartitioned finds the tables that the sink's partition option names in vain. Partitions are
// settled when a table is created, so that is refused while it may be the one that was meant.
func (r *revision) checkPartitioned(sources []*change.Table) error {
	named, _ := connect.Partitions(r.file.Sink.Options.String(connect.PartitionOption)) // it was checked with the file
	if len(named) == 0 {
		return nil
	}
	unlisted := slices.IndexFunc(r.out.Steps, func(s connect.Step) bool {
		return s.Kind == connect.CreateTable && named[s.Table.ID.String()] == nil
	})
	written := sortedIDs(r.sinks)
	for _, source := range r.known(sources) {
		routed, _ := r.route(source) // a bad route is reported when its table is placed
		written = append(written, routed...)
	}
	for _, id := range written {
		delete(named, id.String())
	}
	for _, id := range slices.Sorted(maps.Keys(named)) {
		if unlisted >= 0 {
			p := problem("partition-table", "spell the sink table's id exactly, as `cdc plan` shows it; for a table that is yet to come, use a transform's partition-keys",
				"%s names %q, which is not one of the pipeline's sink tables, such as %s", connect.PartitionOption, id, r.out.Steps[unlisted].Table.ID)
			p.Option = connect.PartitionOption
			return p
		}
		r.out.Notes = append(r.out.Notes, Note{id, connect.PartitionOption + " names it, but nothing goes to a sink table of that id", "the entry waits for one"})
	}
	return nil
}
