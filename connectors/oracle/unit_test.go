package oracle

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"cdc/connectors/oracle/redo"
	"cdc/pipeline/change"
	"cdc/pipeline/connect"
)

func TestValuesThatTheStandInCannotMake(t *testing.T) {
	for _, test := range []struct{ typ, text, want string }{
		{"DATE", " 1500-02-29 10:00:00", "1500-02-29 10:00:00"},
		{"DATE", " 0000-01-01 00:00:00", "0000-01-01 00:00:00"},
		{"TIMESTAMP(0)", "2020-02-01 00:00:00.", "2020-02-01 00:00:00"},
		{"TIMESTAMP(6) WITH LOCAL TIME ZONE", "2020-02-01 05:30:00.5 +05:30", "2020-02-01 00:00:00.5Z"},
		{"DATE", "01-FEB-20", ""},
		{"NUMBER", "~", ""},
		{"NUMBER", "1E999999", ""},
		{"VARCHAR2", "\xff", ""},
	} {
		var b change.Buffer
		c, got := codecs([]change.Column{{Type: typeOf(declared{name: test.typ})}})[0], ""
		if c.appendText(&b, []byte(test.text)) {
			got = change.Format(c.Type, b.Row(0, 1).At(0))
		}
		if got != test.want {
			t.Errorf("%s %q: got %q, want %q", test.typ, test.text, got, test.want)
		}
	}
}

func TestNumbersThatRedoMayHaveRounded(t *testing.T) {
	for scale, want := range map[int]bool{38: true, 45: false} {
		text := map[int]string{38: "-." + strings.Repeat("1", 38), 45: "1." + strings.Repeat("1", 34) + "E-08"}[scale]
		def := &change.Table{Columns: []change.Column{{Type: typeOf(declared{name: "NUMBER", precision: 38, scale: scale, scaled: true})}}}
		if got := newTable(def).appendField(new(change.Buffer), 0, &redo.Field{Form: redo.Text, Data: []byte(text)}); got != want {
			t.Errorf("scale %d: trusted is %v", scale, got)
		}
	}
}

func TestThreadsAreCheckedOneByOne(t *testing.T) {
	files := []logFile{
		{thread: 1, sequence: 7, first: 90, next: 120}, {thread: 1, sequence: 8, first: 120, next: 999},
		{thread: 2, sequence: 3, first: 110, next: 999},
	}
	for _, test := range []struct {
		thread
		lost bool
	}{
		{thread{number: 1, sequence: 8, open: true, written: 130}, false},
		{thread{number: 1, sequence: 9, open: true, written: 130}, true},
		{thread{number: 2, sequence: 3, open: true, written: 130}, true},
		{thread{number: 2, sequence: 3, open: true, written: 130, enabled: 110}, false},
		{thread{number: 3, sequence: 5, written: 100}, false},
		{thread{number: 3, sequence: 5, written: 101}, true},
	} {
		if err := test.checkUnbroken(files, 100); errors.Is(err, connect.ErrPositionLost) != test.lost {
			t.Errorf("%+v: %v", test.thread, err)
		}
	}
}

// A block of inserted rows may be undone in any order, also when it is on disk.
func TestUndoOutOfOrder(t *testing.T) {
	tx := &transaction{tables: make([]touched, 1)}
	defer tx.spool.Close()
	of := func(op byte, n int) record {
		return record{op: op, rowID: [rowIDSize]byte(fmt.Appendf(nil, "%018d", n)), sql: fmt.Appendf(nil, "%-*d", spoolMemory/4, n)}
	}
	var err error
	for n := range 10 {
		err = errors.Join(err, tx.add(of(opInsert, n), 1))
	}
	if tx.spool.Size() == int64(len(tx.spool.Tail)) {
		t.Fatal("nothing was spilled")
	}
	for _, n := range []int{1, 5, 6, 7, 8, 9} {
		err = errors.Join(err, tx.undo(of(opDelete, n), true))
	}
	var left []string
	err = errors.Join(err, tx.add(of(opInsert, 10), 2), tx.spool.each(func(r *record) error {
		left = append(left, strings.TrimSpace(string(r.sql)))
		return nil
	}))
	if err != nil || fmt.Sprint(left) != "[0 2 3 4 10]" || tx.tables[0].unsure {
		t.Fatal(left, err)
	}
	if err := tx.undo(of(opUpdate, 10), true); err != nil || !tx.tables[0].unsure {
		t.Error("an undo that matches nothing was passed over", err)
	}
}
