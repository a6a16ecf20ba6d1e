package kafka

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	driver "zombiezen.com/go/sqlite"
	"zombiezen.com/go/sqlite/sqlitex"

	"cdc/connectors/sqlite"
	"cdc/pipeline/change"
	"cdc/pipeline/connect"
	"cdc/pipeline/reconcile"
)

// The topic is another engine's, so the repair writes to it directly.
func TestReconcileFindsAndMendsValuesThatDoNotFit(t *testing.T) {
	t.Parallel()
	path, address := filepath.Join(t.TempDir(), "source.db"), fake(t).ListenAddrs()[0]
	db, err := driver.OpenConn(path)
	must(t, err)
	defer db.Close()
	err = sqlitex.ExecuteScript(db, `CREATE TABLE a (id INTEGER PRIMARY KEY, n INTEGER); INSERT INTO a VALUES (1, NULL), (2, NULL), (3, 0);
		CREATE TABLE bag (n INTEGER); INSERT INTO bag VALUES (NULL), (NULL);`, nil)
	must(t, err)
	c := open(t, config(t, address, nil)).cluster
	must(t, c.ensure(t.Context(), "out", 1, nil))
	produce := func(table, key, row string) {
		value := fmt.Sprintf(`{"before":null,"after":%s,"op":"c","source":{"db":"main","table":%q}}`, row, table)
		must(t, c.ProduceSync(t.Context(), &kgo.Record{Topic: "out", Key: fmt.Appendf(nil, `{"TableId":"main.%s"%s}`, table, key), Value: []byte(value)}).FirstErr())
	}
	for i, value := range []string{"null", `"many"`, "0.5", "987654321"} {
		produce("a", fmt.Sprint(`,"id":`, i+1), fmt.Sprintf(`{"id":%d,"n":%s}`, i+1, value))
	}
	produce("bag", "", `{"n":null}`)
	produce("bag", "", `{"n":[1]}`)

	registry := connect.Registry{Sources: []connect.SourceKind{sqlite.Source}, Sinks: []connect.SinkKind{Sink}}
	file := registry.Parser().Parse("pipeline.yaml", fmt.Appendf(nil,
		"source: {type: sqlite, path: '%s', tables: 'main.a,main.bag'}\nsink: {type: kafka, %s: '%s', topic: out}", path, optionServers, address))
	must(t, file.Err())
	session, err := reconcile.Open(t.Context(), reconcile.Config{Pipeline: file.Pipeline, Source: sqlite.Source, Sink: Sink})
	must(t, err)
	defer session.Close()
	compare := func() (counts, shown string) {
		report, err := session.Compare(t.Context())
		must(t, err)
		for _, table := range report.Tables {
			counts += fmt.Sprint(table.Missing, table.Extra, table.Changed, ";")
			shown += fmt.Sprintf("%#v", table.Differences)
		}
		return counts, shown
	}
	if counts, shown := compare(); counts != "0 1 2;1 1 0;" || !strings.Contains(shown, "many") {
		t.Errorf("got %s %s", counts, shown)
	}
	must(t, session.Overwrite(t.Context()))
	if counts, shown := compare(); counts != "0 0 0;0 0 0;" {
		t.Errorf("after a repair: %s %s", counts, shown)
	}
	for _, r := range published(t, c, "out")[6:] {
		if strings.Contains(string(r.Value), "987654321") {
			t.Errorf("the repair repeats an old value: %s", r.Value)
		}
	}
}

func TestNestedValuesNeedTheirOwnBrackets(t *testing.T) {
	list := change.Type{Kind: change.Array, Fields: []change.Field{{Type: change.Type{Kind: change.Int}}}}
	for _, value := range []string{"7", "{}", `"[]"`} {
		if _, err := new(style).parseValue(&list, raw(value)); !errors.Is(err, errBrackets) || fits(&list, raw(value)) {
			t.Errorf("%s passes for an empty list", value)
		}
	}
}
