package checkpoint

import (
	"context"

	"cdc/pipeline/change"
	"cdc/pipeline/connect"
)

// The positions of columns in the dead-letter table.
const (
	DeadID = iota
	DeadPipeline
	DeadTable
	DeadKey
	DeadReason
	DeadRow
)

// DeadLetters returns the schema of the table that keeps rejected rows. Its id
// is a hash of pipeline, table and key, so a replay adds nothing.
func DeadLetters(id change.TableID) *change.Table {
	text := change.Type{Kind: change.String}
	return &change.Table{ID: id, Key: []int{DeadID}, Columns: []change.Column{
		{Name: "id", Type: change.Type{Kind: change.String, Length: 32}, NotNull: true},
		{Name: "pipeline", Type: text},
		{Name: "sink_table", Type: text},
		{Name: "row_key", Type: text},
		{Name: "reason", Type: text},
		{Name: "row_data", Type: text},
		{Name: "rejected_at", Type: change.Type{Kind: change.TimestampLTZ, Precision: 6}},
	}}
}

// DeadLettersOf selects one pipeline's letters, since several may share the table.
func DeadLettersOf(pipeline string) []connect.Equal {
	return []connect.Equal{{Column: DeadLetters(change.TableID{}).Columns[DeadPipeline], Value: change.StringValue(pipeline)}}
}

// EachDeadLetter yields a pipeline's letters, up to the column DeadTable. A table that does not exist has none.
func EachDeadLetter(ctx context.Context, sink connect.Sink, id change.TableID, pipeline string, yield func(change.Row)) error {
	if found, err := sink.Describe(ctx, []change.TableID{id}); err != nil || found[id] == nil {
		return err
	}
	table := DeadLetters(id)
	table.Columns = table.Columns[:DeadTable+1]
	var page change.Rows
	step := func() error {
		for i := range page.Len() {
			yield(page.At(i))
		}
		page.Reset()
		return nil
	}
	if err := sink.Read(ctx, connect.Query{Table: table, Scope: DeadLettersOf(pipeline)}, &page, step); err != nil {
		return err
	}
	return step()
}
