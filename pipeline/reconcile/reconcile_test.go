package reconcile_test

import (
	"bytes"
	"context"
	"encoding/xml"
	"fmt"
	"strings"
	"testing"
	"time"

	"cdc/pipeline/connect"
	"cdc/pipeline/reconcile"
	"cdc/pipeline/spec"
)

var people = "CREATE TABLE people (id INTEGER PRIMARY KEY, name TEXT, card TEXT); INSERT INTO people" + series(10, "i, 'n' || i, 'secret' || i")

func TestTransformsAndFanOut(t *testing.T) {
	f := newFixture(t, `
transform:
  - source-table: main.people
    projection: id, upper(name) AS name, md5(card) AS card, now() AS seen
    filter: id <> 5
route:
  - {source-table: main.people, sink-table: a.people}
  - {source-table: main.people, sink-table: b.people}`, people)
	f.catchUp()
	f.says(f.expect(), `"column": "seen"`, `"rows": 9`)
	f.exec(f.sink, "UPDATE a_people SET card = 'secret1' WHERE id = 1; INSERT INTO b_people (id) VALUES (5); DELETE FROM b_people WHERE id = 2")
	report := f.expect("a.people: changed id=1 in card", "b.people: extra id=5", "b.people: missing id=2")
	if strings.Contains(f.json(report), "secret") {
		t.Error("the report shows a masked value")
	}

	var out bytes.Buffer
	var suites struct {
		Failures []string `xml:"testsuite>testcase>failure"`
	}
	f.check(report.WriteJUnit(&out))
	if f.check(xml.Unmarshal(out.Bytes(), &suites)); len(suites.Failures) != 2 || suites.Failures[0] != "changed id=1 in card" {
		t.Errorf("JUnit: %s", &out)
	}

	f.Tables, _ = spec.ParseSelector("b.people")
	f.Where = "id > 2"
	if f.expect("b.people: extra id=5").Scope == report.Scope {
		t.Error("a narrower run has the same scope")
	}
	f.Where = "seen IS NULL"
	f.refuses("not compared")
	f.Where = "absent = 'x'"
	f.refuses("absent")
	f.Tables, _ = spec.ParseSelector("nothing")
	f.refuses("no table")
	f.Tables, f.Where = nil, ""
	f.repair()
	f.expect()
}

func TestMaskedKey(t *testing.T) {
	f := newFixture(t, "transform: [{source-table: main.cards, projection: 'upper(substr(card, 7, 1)) AS card, name'}]",
		"CREATE TABLE cards (card TEXT PRIMARY KEY, name TEXT); INSERT INTO cards VALUES ('secreta', 'x'), ('secretb', 'y')")
	f.catchUp()
	f.exec(f.sink, "UPDATE main_cards SET card = 'C' WHERE name = 'y'")
	if report := f.expect("main.cards: missing card=B", "main.cards: extra card=(hidden)"); strings.Contains(f.json(report), "secret") {
		t.Error("the report shows a masked key")
	}
	if plan := f.repair(); !strings.HasPrefix(plan, "copy main.cards") {
		t.Errorf("the plan is to %s", plan)
	}
	f.expect()
}

const (
	shards = `CREATE TABLE s1 (id INTEGER PRIMARY KEY, v TEXT); CREATE TABLE s2 (id INTEGER PRIMARY KEY, v TEXT);
		INSERT INTO s1 VALUES (1, 'a'), (2, 'b'); INSERT INTO s2 VALUES (2, 'c'), (3, 'd');`
	merge = `route: [{source-table: 'main.s[12]', sink-table: all.rows}]`
)

func TestMergedShards(t *testing.T) {
	f := newFixture(t, merge, shards)
	f.catchUp()
	f.expect()
	f.exec(f.sink, "UPDATE all_rows SET v = 'b' WHERE v = 'c'; UPDATE all_rows SET _cdc_source = 'main.s9' WHERE id = 1")
	f.expect("all.rows: changed id=2, _cdc_source=main.s2 in v", "all.rows: missing id=1, _cdc_source=main.s1", "all.rows: extra id=1, _cdc_source=main.s9")
	f.repair()
	f.expect()
}

const strayRows = "INSERT INTO all_rows (id, v, _cdc_source) VALUES (2, 'x', 'main.s8'), (2, 'y', 'main.s9');"

func TestStraysGoBesideARunningPipelineAndKeptRowsStay(t *testing.T) {
	f := newFixture(t, merge, shards)
	e := f.start()
	f.exec(f.source, "DROP TABLE s2")
	f.check(e.CatchUp(f.Context()))
	f.exec(f.sink, strayRows)
	if plan := f.repair(); !strings.HasPrefix(plan, "delete 2 of the rows of all.rows") {
		t.Errorf("the plan is to %s", plan)
	}
	if total := f.expect().Total(); total.Kept != 2 {
		t.Errorf("%d rows of the dropped shard are left, want 2", total.Kept)
	}
}

func TestKeptRowsAreNoStraysOnceAShardHasChangedTheScope(t *testing.T) {
	const file = `transform:
  - {source-table: main.s1, projection: '*, 0 AS region, 1 AS shard', primary-keys: 'region, shard, id'}
  - {source-table: main.s2, projection: '*, 0 AS region, 2 AS shard', primary-keys: 'region, shard, id'}
  - {source-table: main.s3, projection: '*, %s', primary-keys: 'region, shard, id'}
route: [{source-table: 'main.s[123]', sink-table: all.rows}]`
	for name, constants := range map[string]string{"fewer columns": "id AS region, 3 AS shard", "another type": "0 AS region, 2.5 AS shard"} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, fmt.Sprintf(file, constants), shards)
			f.catchUp()
			f.exec(f.source, "DROP TABLE s2")
			f.catchUp()
			f.exec(f.source, "CREATE TABLE s3 (id INTEGER PRIMARY KEY, v TEXT); INSERT INTO s3 VALUES (1, 'e')")
			f.catchUp()
			if plan := f.repair(); plan != "" {
				t.Errorf("the plan is to %s", plan)
			}
			if total := f.expect().Total(); total.Kept != 2 {
				t.Errorf("%d rows of the dropped shard are left, want 2", total.Kept)
			}
		})
	}
}

func TestATableThatIsNotComparedIsNoMisspelling(t *testing.T) {
	f := newFixture(t, "transform: [{source-table: main.users, projection: id}]",
		"CREATE TABLE users (id INTEGER PRIMARY KEY, v TEXT); CREATE TABLE user (id INTEGER PRIMARY KEY, v TEXT)")
	f.exec(f.sink, "CREATE TABLE main_user (id INTEGER PRIMARY KEY, v TEXT)")
	var err error
	f.Tables, err = spec.ParseSelector("main.user")
	f.check(err)
	f.expect()
}

func TestStraysOfATableWithoutKey(t *testing.T) {
	f := newFixture(t, merge, strings.ReplaceAll(shards, "PRIMARY KEY", ""))
	f.catchUp()
	f.exec(f.sink, strayRows+strayRows)
	f.repair()
	f.expect()
}

func TestStraysInASinkWithOneWriter(t *testing.T) {
	f := newFixture(t, merge, shards)
	f.catchUp()
	f.exec(f.sink, strayRows)
	f.Sink.Interval = true
	f.repair()
	if !f.expect().Checkpointed {
		t.Error("the repair took the checkpoint with it")
	}
	f.Sink.Interval = false
	f.start()
	f.exec(f.sink, strayRows)
	f.Sink.Interval = true
	if _, err := f.tryRepair(); err == nil || !strings.Contains(err.Error(), "stop it") {
		t.Errorf("got %v", err)
	}
}

// joining is a sink at which something happens once a repair has worked out the table's sources.
type joining struct {
	connect.Sink
	happen func()
}

func (s joining) Own(ctx context.Context, name string) (connect.Owner, error) {
	s.happen()
	return s.Sink.Own(ctx, name)
}

func TestAShardThatJoinsDuringARepairIsNoStray(t *testing.T) {
	f := newFixture(t, strings.Replace(merge, "[12]", "[123]", 1), shards)
	e := f.start()
	f.exec(f.sink, strayRows)
	open := f.Sink.Open
	f.Sink.Open = func(ctx context.Context, cfg connect.Config) (connect.Sink, error) {
		sink, err := open(ctx, cfg)
		return joining{sink, func() {
			f.exec(f.source, "CREATE TABLE s3 (id INTEGER PRIMARY KEY, v TEXT); INSERT INTO s3 VALUES (1, 'e')")
			f.check(e.CatchUp(ctx))
		}}, err
	}
	if _, err := f.tryRepair(); err == nil || !strings.Contains(err.Error(), "sources are changing") {
		t.Errorf("got %v", err)
	}
	f.Sink.Open = open
	f.repair()
	if total := f.expect().Total(); total.Rows != 5 {
		t.Errorf("%d rows, want 5", total.Rows)
	}
}

func TestScopeTellsAddressesApart(t *testing.T) {
	f := newFixture(t, "", shards)
	f.catchUp()
	path := f.Pipeline.Sink.Options.String("path")
	scope := func(uri string) string {
		values, err := f.Sink.Options.With(spec.Option{Key: "catalog.uri", Type: spec.String}).Values(map[string]string{"path": path, "catalog.uri": uri})
		f.check(err)
		f.Pipeline.Sink.Options = values
		return f.expect().Scope
	}
	first := scope("thrift://staging:9083")
	if first == scope("thrift://production:9083") {
		t.Error("clean runs on one server would open the gate of another")
	}
	if first != scope("thrift://me:secret@staging:9083?token=secret") {
		t.Error("the scope depends on a secret")
	}
}

func TestShardsThatAnotherEngineMerged(t *testing.T) {
	f := newFixture(t, merge, shards)
	f.Wait = 50 * time.Millisecond
	f.exec(f.sink, "CREATE TABLE all_rows (ID INTEGER PRIMARY KEY, V TEXT); INSERT INTO all_rows VALUES (1, 'a'), (2, 'b'), (3, 'x'), (4, 'e')")
	f.says(f.expect("all.rows: missing id=2 in v", "all.rows: changed id=3 in v", "all.rows: extra id=4"), "the source has 2 such rows and the sink 1")
	f.exec(f.source, "DELETE FROM s1 WHERE id = 2")
	f.repair()
	if f.expect().Checkpointed {
		t.Error("the repair left a checkpoint")
	}
}

func TestForeignTableWithoutKey(t *testing.T) {
	f := newFixture(t, "", "CREATE TABLE bag (n INTEGER); INSERT INTO bag VALUES (1), (1), (1), (2), (NULL);"+people)
	f.Wait = 50 * time.Millisecond
	f.exec(f.sink, "CREATE TABLE main_bag (n TEXT); INSERT INTO main_bag VALUES (1), (2), (2), (NULL), ('x');"+
		"CREATE TABLE main_people (id INTEGER, name TEXT, card TEXT); INSERT INTO main_people"+series(11, "min(i, 10), 'n' || min(i, 10), 'secret' || min(i, 10)"))
	f.expect("main.bag: missing n=1 (2 rows)", "main.bag: extra n=2", "main.bag: extra n='x'", "main.people: extra id=10")
	f.repair()
	f.expect()
}

func TestDirectRepairLeavesAnotherPipelineAlone(t *testing.T) {
	f := newFixture(t, "", people)
	f.catchUp()
	f.exec(f.sink, "DELETE FROM main_people WHERE id = 1")
	f.Pipeline.Name, f.Wait = "other", 50*time.Millisecond
	if _, err := f.tryRepair(); err == nil || !strings.Contains(err.Error(), "belongs to pipeline") {
		t.Errorf("got %v", err)
	}
	f.expect("main.people: missing id=1")
}

func TestKeptOnPurpose(t *testing.T) {
	f := newFixture(t, `
transform:
  - {source-table: main.people, projection: '*, __data_event_type__ AS op', converter-after-transform: SOFT_DELETE}`, people)
	f.catchUp()
	f.exec(f.source, "DELETE FROM people WHERE id = 1")
	f.catchUp()
	f.exec(f.source, "ALTER TABLE people DROP COLUMN card")
	f.catchUp()
	f.says(f.expect(), `"kept": 1`, "kept: no source column")
	f.exec(f.sink, "UPDATE main_people SET op = '+I' WHERE id = 1; UPDATE main_people SET op = '-D' WHERE id = 2")
	f.expect("main.people: extra id=1", "main.people: missing id=2")
}

func TestDeadLetters(t *testing.T) {
	f := newFixture(t, `
transform: [{source-table: main.people, projection: 'id, 10 / (id - 3) AS share'}]
pipeline: {dead-letter.table: cdc.dead}`, people)
	f.catchUp()
	f.says(f.expect("main.people: missing"), `"deadLetters": 1`, "id=3", `"rows": 10`)
}

func TestDamagedTables(t *testing.T) {
	f := newFixture(t, "", people+"CREATE TABLE one (id INTEGER PRIMARY KEY); INSERT INTO one VALUES (1)")
	f.catchUp()
	f.exec(f.sink, "DROP TABLE main_one; ALTER TABLE main_people DROP COLUMN card")
	f.expect("main.one: the sink has no such table", "main.one: missing id=1", `main.people: the sink table has no column "card"`)
	f.repair()
	f.expect()

	f.exec(f.source, "ALTER TABLE one ADD COLUMN more TEXT; INSERT INTO one VALUES (2, 'x')")
	f.says(f.expect(`main.one: the sink table has no column "more"`, "main.one: missing id=2"), "not running")
	f.start()
	f.exec(f.source, "ALTER TABLE one ADD COLUMN yet TEXT DEFAULT 'y'")
	f.expect()
}

func TestAgainstTable(t *testing.T) {
	f := newFixture(t, "", people)
	f.catchUp()
	f.exec(f.sink, "CREATE TABLE legacy (id TEXT PRIMARY KEY, name TEXT, own INTEGER); INSERT INTO legacy SELECT id, name, 0 FROM main_people")
	f.Against, f.Wait = "legacy", 50*time.Millisecond
	f.says(f.expect(), "only legacy has it", "only main.people has it")
	f.exec(f.sink, "UPDATE legacy SET name = 'N1' WHERE id = '1'; DELETE FROM legacy WHERE id = '2'")
	f.expect("legacy: changed id=1 in name", "legacy: missing id=2")
	f.Against = "main_people"
	f.refuses("own table")
	f.Against = "absent"
	f.refuses("no table")
}

// A low rate limit makes the ranges small. The keys are dense, then sparse, and reach both ends of their type.
func TestRanges(t *testing.T) {
	f := newFixture(t, "", "CREATE TABLE n (id INTEGER PRIMARY KEY); INSERT INTO n"+series(5000, "CASE WHEN i < 4500 THEN i ELSE i * i * i END")+
		"INSERT INTO n VALUES (9223372036854775807), (9223372036854775806), (9223372036854775000), (-9223372036854775808)")
	f.catchUp()
	f.RateLimit = 2000
	f.exec(f.sink, "DELETE FROM main_n WHERE id IN (2000, 9223372036854775807); INSERT INTO main_n VALUES (0)")
	f.says(f.expect("main.n: missing id=2000", "main.n: missing id=9223372036854775807", "main.n: extra id=0"), `"rows": 5004`)
}

func TestWhollyDifferent(t *testing.T) {
	const rows = 120_000
	f := newFixture(t, "", "CREATE TABLE n (id INTEGER PRIMARY KEY, v INTEGER); INSERT INTO n"+series(rows, "i, i"))
	f.catchUp()
	f.exec(f.sink, "UPDATE main_n SET v = 0")
	report, err := reconcile.Run(t.Context(), f.Config)
	if f.check(err); report.Total().Changed != rows || len(report.Tables[0].Differences) != reconcile.DefaultSamples {
		t.Errorf("got %+v", report.Total())
	}
	if plan := f.repair(); !strings.Contains(plan, "too many rows") {
		t.Errorf("the plan is to %s", plan)
	}
	f.expect()
}

func (f *fixture) heat() {
	f.repeat(func() error {
		_, err := f.source.Exec("UPDATE people SET name = hex(randomblob(8)) WHERE id = 1")
		return err
	})
}

func TestHotRow(t *testing.T) {
	f := newFixture(t, "", people)
	e := f.start()
	f.heat()
	for range 3 {
		f.expect()
	}
	e.Pause(true)
	f.check(e.Checkpoint(t.Context()))
	f.exec(f.source, "DELETE FROM people WHERE id = 1; INSERT INTO people VALUES (1, 'n', 'other')")
	f.Wait = 300 * time.Millisecond
	report, err := reconcile.Run(t.Context(), f.Config)
	if f.check(err); report.Equal || report.Total().Unsettled != 1 || report.Total().Differing() != 0 {
		t.Errorf("with the pipeline paused: %s", f.json(report))
	}
	f.says(report, "checkpoint has stayed")
}

// Another engine is played by a loop that copies the hot row: first faithfully, then with a fault.
func TestHotRowOfAnotherEngine(t *testing.T) {
	f := newFixture(t, "", people)
	f.exec(f.sink, strings.ReplaceAll(people, "people", "main_people"))
	f.heat()
	f.repeat(func() error {
		var name string
		if err := f.source.QueryRow("SELECT name FROM people WHERE id = 1").Scan(&name); err != nil {
			return err
		}
		time.Sleep(20 * time.Millisecond)
		_, err := f.sink.Exec("UPDATE main_people SET name = ? WHERE id = 1", name)
		return err
	})
	f.expect()
	f.exec(f.sink, "UPDATE main_people SET card = 'wrong' WHERE id = 1")
	f.Wait = 200 * time.Millisecond
	report, err := reconcile.Run(t.Context(), f.Config)
	if f.check(err); report.Equal {
		t.Error("a hot row with a wrong column passed")
	}
	f.says(report, "wrong")
}

// slowDDL is a sink whose schema changes take a while.
type slowDDL struct{ connect.Sink }

type slowOwner struct{ connect.Owner }

func (s slowDDL) Own(ctx context.Context, pipeline string) (connect.Owner, error) {
	owner, err := s.Sink.Own(ctx, pipeline)
	return slowOwner{owner}, err
}

func (o slowOwner) Alter(ctx context.Context, steps []connect.Step) error {
	time.Sleep(500 * time.Millisecond)
	return o.Owner.Alter(ctx, steps)
}

// The position is stored before the sink's DDL has run.
func TestWaitsForSinkDDL(t *testing.T) {
	f := newFixture(t, "", people)
	f.catchUp()
	open := f.Sink.Open
	f.Sink.Open = func(ctx context.Context, cfg connect.Config) (connect.Sink, error) {
		sink, err := open(ctx, cfg)
		return slowDDL{sink}, err
	}
	f.start()
	f.exec(f.source, "ALTER TABLE people ADD COLUMN more TEXT DEFAULT 'y'")
	f.expect()
}
