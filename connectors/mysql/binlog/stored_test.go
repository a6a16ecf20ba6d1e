package binlog

import (
	"reflect"
	"testing"
)

// TestStoredForms pins what checkpoints hold. Released versions wrote these texts, so they must keep their meaning.
func TestStoredForms(t *testing.T) {
	const uuid = "3e11fa47-71ca-11e1-9e33-c80aa9429562"
	gtids := &GTIDSet{[]span{{source: uuid, first: 1, last: 5}, {source: uuid, first: 9, last: 9}, {source: uuid + ":tag", first: 1, last: 2}}}
	for text, want := range map[string]*Position{
		"binlog.000003:1234 server=1 born=1700000000": {File: "binlog.000003", Offset: 1234, Server: "1", Born: 1700000000},
		"binlog.000003:4 server=1 gtids=":             {File: "binlog.000003", Offset: 4, Server: "1", GTIDs: &GTIDSet{}},
		"log.000001:90 server=2 gtids=0-2-17":         {File: "log.000001", Offset: 90, Server: "2", GTIDs: &GTIDSet{[]span{{source: "0", last: 17, writer: 2}}}},

		":0 server=" + uuid + " gtids=" + uuid + ":1-5:9-9," + uuid + ":tag:1-2": {Server: uuid, GTIDs: gtids},
		"binlog.000004:500 server=1 xa-from binlog.000003:70 server=1": {
			File: "binlog.000004", Offset: 500, Server: "1", Prepared: &Position{File: "binlog.000003", Offset: 70, Server: "1"},
		},
	} {
		if got, err := ParsePosition(text); err != nil || !reflect.DeepEqual(got, want) || want.String() != text {
			t.Errorf("%q reads as %#v (%v), and is written %q", text, got, err, want)
		}
	}
}
