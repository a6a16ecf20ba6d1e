package connect

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"cdc/pipeline/change"
)

// Sink DDL commits at the last boundary it has seen, so that must be the one just before its transaction.
func TestSchemaChangeStartsABatch(t *testing.T) {
	feed, table := NewFeed(t.Context()), new(change.Table)
	for _, tx := range []struct {
		op       change.Op
		position string
	}{{change.Insert, "1"}, {change.Insert, "2"}, {change.Schema, "3"}} {
		if _, err := feed.Add(change.Event{Op: tx.op, Table: table}); err != nil {
			t.Fatal(err)
		}
		if err := feed.Commit([]byte(tx.position), time.Time{}); err != nil {
			t.Fatal(err)
		}
	}
	var ends change.Position
	for range feed.Mark() {
		ends += (<-feed.Batches()).End
	}
	if ends != "123" {
		t.Fatalf("the batches up to the mark end at %q, want one for each of 1, 2 and 3", ends)
	}
}

// Postgres shows a schema change only at the table's next row, which need not be the first of its transaction.
func TestSchemaChangeInsideATransactionFollowsABoundary(t *testing.T) {
	for name, test := range map[string]struct {
		size int
		want []string
	}{
		"small": {1, []string{"a @1", "b @2", "c schema d @3"}},
		"huge":  {hugeBatch, []string{"a @1", "b @2", "c @", "schema d @3"}},
	} {
		t.Run(name, func(t *testing.T) {
			feed, table := NewFeed(t.Context()), &change.Table{Columns: make([]change.Column, 1)}
			for i, tx := range [][]string{{"a"}, {"b"}, {strings.Repeat("c", test.size), "", "d"}} {
				for _, value := range tx {
					e := change.Event{Op: change.Insert, Table: table}
					if value == "" {
						e.Op = change.Schema
					}
					dst, err := feed.Add(e)
					if err != nil {
						t.Fatal(err)
					}
					if value != "" {
						dst.AppendBytes([]byte(value))
					}
				}
				if err := feed.Commit(fmt.Append(nil, i+1), time.Time{}); err != nil {
					t.Fatal(err)
				}
			}
			var got []string
			for range len(feed.Batches()) {
				got = append(got, spell(<-feed.Batches()))
			}
			if !slices.Equal(got, test.want) {
				t.Errorf("got the batches %q, want %q", got, test.want)
			}
		})
	}
}

// spell gives the first letter of each row, and the batch's end.
func spell(b *change.Batch) (text string) {
	for i, e := range b.Events {
		if _, row := b.Rows(&b.Events[i]); row.Len() > 0 {
			text += string(row.At(0).B[:1]) + " "
		} else {
			text += e.Op.String() + " "
		}
	}
	return text + "@" + string(b.End)
}
