package reconcile

import (
	"time"

	"cdc/pipeline/change"
)

// Report is the result of a run. Its JSON is what `cdc reconcile --format json` prints.
type Report struct {
	Equal    bool     `json:"equal"`
	Tables   []*Table `json:"tables"`
	Pipeline string   `json:"pipeline"`
	// Against is the table that stood in for the sink, if one did.
	Against string `json:"against,omitempty"`
	// Scope is the same for two runs that compared the same tables, servers and rows.
	Scope   string    `json:"scope"`
	Started time.Time `json:"started"`
	Seconds float64   `json:"seconds"`
	Notes   []string  `json:"notes,omitempty"`
	// Checkpointed says that cdc runs the pipeline, and not another engine.
	Checkpointed bool `json:"checkpointed"`
	// Repaired says that the run followed a repair.
	Repaired bool  `json:"repaired,omitempty"`
	Gate     *Gate `json:"gate,omitempty"`
}

// Counts are numbers of rows.
type Counts struct {
	// Rows is how many the sink should hold.
	Rows    int64 `json:"rows"`
	Missing int64 `json:"missing"`
	Extra   int64 `json:"extra"`
	Changed int64 `json:"changed"`
	// Unsettled rows were neither shown equal nor shown different.
	Unsettled int64 `json:"unsettled"`
	// Kept rows are in the sink on purpose, though the source has lost them.
	Kept int64 `json:"kept"`
	// Rechecked rows looked different at first and were read again.
	Rechecked int64 `json:"rechecked"`
}

// Differing returns the number of rows that were shown to differ.
func (c Counts) Differing() int64 { return c.Missing + c.Extra + c.Changed }

func (c *Counts) add(d Counts) {
	c.Rows += d.Rows
	c.Missing += d.Missing
	c.Extra += d.Extra
	c.Changed += d.Changed
	c.Unsettled += d.Unsettled
	c.Kept += d.Kept
	c.Rechecked += d.Rechecked
}

// Total sums the counts of all tables.
func (r *Report) Total() Counts {
	var total Counts
	for _, t := range r.Tables {
		total.add(t.Counts)
	}
	return total
}

// Table is the result for one sink table.
type Table struct {
	Table string `json:"table"`
	Counts
	Equal   bool     `json:"equal"`
	Sources []string `json:"sources"`
	// Faults are differences that are not of single rows, such as a missing column.
	Faults []string `json:"faults,omitempty"`
	// Notes give causes: why rows are kept, or may be missing.
	Notes       []string  `json:"notes,omitempty"`
	NotCompared []Skipped `json:"notCompared,omitempty"`
	DeadLetters int64     `json:"deadLetters,omitempty"`
	// Differences are the first few, up to Config.Samples.
	Differences []Difference `json:"differences,omitempty"`
	// Fixes say what to read again to make the table equal.
	Fixes []Fix `json:"-"`
	// Strays are the extra rows that Session.RemoveStrays would delete.
	Strays int64 `json:"-"`
}

// Skipped is a column that was not compared.
type Skipped struct {
	Column string `json:"column"`
	Reason string `json:"reason"`
}

// Kind is how a row differs.
type Kind string

// The kinds of difference.
const (
	Missing   Kind = "missing"
	Extra     Kind = "extra"
	Changed   Kind = "changed"
	Unsettled Kind = "unsettled"
)

// Difference is one row that differs. It holds only values that the pipeline sends to the sink.
type Difference struct {
	Kind Kind `json:"kind"`
	// Key reads as "id=7, region=north". For a table without one it is the whole row.
	Key string `json:"key"`
	// Count is set if more than one row with that key is missing or extra.
	Count int `json:"count,omitempty"`
	// Columns names those that differ, if both sides have the row.
	Columns []string `json:"columns,omitempty"`
	Cause   string   `json:"cause,omitempty"`
	Values  []Cell   `json:"values,omitempty"`
}

// Cell is one column of a Difference, as SQL literals. A side that lacks the row is empty.
type Cell struct {
	Column  string `json:"column"`
	Source  string `json:"source,omitempty"`
	Sink    string `json:"sink,omitempty"`
	Differs bool   `json:"differs,omitempty"`
}

// Fix is the rows of one source table that have to be read again.
type Fix struct {
	Source *change.Table
	// Keys holds Rows source keys, as checkpoint.AppendKey writes them.
	Keys []byte
	Rows int
	// Copy, if set, says why keys will not do and the whole table has to be copied.
	Copy string
}

// Progress is how far a run has come.
type Progress struct {
	Tables, Done int
	// Rows have been read from the source, of about Estimate if that is not zero.
	Rows, Estimate int64
	// Suspects are being checked again.
	Suspects int64
}
