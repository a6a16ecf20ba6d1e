package sqlite

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"cdc/pipeline/connect"
)

func TestReplaceThroughUniqueIndexes(t *testing.T) {
	for name, schema := range map[string]string{
		"column":        "CREATE TABLE t (k INTEGER PRIMARY KEY, a TEXT UNIQUE, b INT)",
		"on conflict":   "CREATE TABLE t (k INTEGER PRIMARY KEY, a TEXT UNIQUE ON CONFLICT REPLACE, b INT UNIQUE ON CONFLICT REPLACE)",
		"collation":     "CREATE TABLE t (k INT PRIMARY KEY, a TEXT, b INT, UNIQUE (a COLLATE NOCASE, b))",
		"loose key":     "CREATE TABLE t (k INT, a TEXT COLLATE NOCASE PRIMARY KEY, b INT)",
		"loose index":   "CREATE TABLE t (k INT, a TEXT, b INT, PRIMARY KEY (a COLLATE NOCASE))",
		"strict index":  "CREATE TABLE t (k INT, a TEXT COLLATE NOCASE, b INT UNIQUE, PRIMARY KEY (a COLLATE BINARY))",
		"without rowid": "CREATE TABLE t (k INT UNIQUE, a TEXT, b INT, PRIMARY KEY (b DESC, a)) WITHOUT ROWID",
		"untyped key":   "CREATE TABLE t (k PRIMARY KEY, a, b)",
		"generated":     "CREATE TABLE t (k INTEGER PRIMARY KEY, a TEXT, b INT, g TEXT AS (lower(a)) UNIQUE)",
		"partial":       "CREATE TABLE t (k INTEGER PRIMARY KEY, a TEXT, b INT); CREATE UNIQUE INDEX i ON t (a) WHERE t.b IN (1, 2) -- why",
		"expression":    "CREATE TABLE t (k INTEGER PRIMARY KEY, a TEXT, b INT); CREATE UNIQUE INDEX \"i(\" ON t (lower([a] || ',)') DESC /* ( */, `b` % 2)",
		"keyless":       "CREATE TABLE t (k, a TEXT, b REAL)",
		"keyless index": "CREATE TABLE t (k, a TEXT UNIQUE, b INT)",
		"own trigger": `CREATE TABLE t (k, a TEXT, b INT);
			CREATE TRIGGER bump AFTER INSERT ON t BEGIN UPDATE t SET b = b + 1 WHERE rowid = NEW.rowid; END`,
	} {
		t.Run(name, func(t *testing.T) {
			a := newApp(t, schema)
			f := a.follower().start()
			r := rand.New(rand.NewPCG(1, 2))
			for round := range 40 {
				if round%10 == 5 {
					f.stop()
				}
				for range 1 + r.IntN(5) {
					k, text, b := any(r.IntN(6)), string("aAbBc"[r.IntN(5)]), r.IntN(4)
					if r.IntN(4) == 0 {
						k = float64(r.IntN(6))
					}
					switch how := []string{"REPLACE", "REPLACE", "IGNORE"}[r.IntN(3)]; r.IntN(7) {
					case 0:
						a.run("DELETE FROM t WHERE k = ?", k)
					case 1:
						a.run("UPDATE OR "+how+" t SET a = ? WHERE b = ?", text, b)
					case 2:
						a.run("UPDATE OR "+how+" t SET k = ?, b = ? WHERE a = ?", k, b, text)
					default:
						a.run("INSERT OR "+how+" INTO t (k, a, b) VALUES (?, ?, ?)", k, text, b)
					}
				}
				if f.log == nil {
					f.start()
				}
				if notices := f.equal(); notices != "" && name != "keyless index" {
					t.Fatalf("row changes led to %s", notices)
				}
			}
		})
	}
}

func TestRoundSendsEachKeyOnce(t *testing.T) {
	a := newApp(t, "CREATE TABLE t (k TEXT PRIMARY KEY, v); INSERT INTO t VALUES ('a', 1), ('b', 1), ('c', 1)")
	f := a.follower().start()
	a.script(`INSERT INTO t VALUES ('d', 1); UPDATE t SET v = 2 WHERE k = 'd'; REPLACE INTO t VALUES ('a', 2);
		UPDATE t SET k = 'e' WHERE k = 'b'; REPLACE INTO t (rowid, k) VALUES (3, 'f')`)
	f.equal()
	if got, want := strings.Join(f.events, ", "), "insert k=d, update k=a, delete k=b, update k=e, delete k=c, insert k=f"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestSchemaChanges(t *testing.T) {
	const schema = `CREATE TABLE t (id INTEGER PRIMARY KEY, a TEXT, b TEXT, c TEXT); CREATE UNIQUE INDEX i ON t (b);
		INSERT INTO t VALUES (1, 'a1', 'b1', 'c1'), (2, 'a2', 'b2', 'c2')`
	for _, c := range []struct{ ddl, want string }{
		{"ALTER TABLE t ADD d INT DEFAULT '007'", "schema t"},
		{"ALTER TABLE t ADD d DEFAULT '007'; ALTER TABLE t ADD e REAL DEFAULT (-1); ALTER TABLE t ADD f BLOB", "schema t"},
		{"ALTER TABLE t ADD d INT DEFAULT 5; UPDATE t SET d = 6 WHERE id = 1; CREATE INDEX j ON t (d)", "schema t"},
		{"ALTER TABLE t ADD d TEXT AS (a || b)", "schema t copy"},
		{"ALTER TABLE t RENAME c TO d", "schema t"},
		{"ALTER TABLE t RENAME id TO k; INSERT INTO t (k) VALUES (3)", "schema t"},
		{"ALTER TABLE t RENAME b TO d; REPLACE INTO t (id, d) VALUES (3, 'b1')", "schema t copy"},
		{"ALTER TABLE t DROP a", "schema t"},
		{"ALTER TABLE t DROP c; ALTER TABLE t ADD d TEXT", "schema t copy"},
		{"ALTER TABLE t DROP c; ALTER TABLE t ADD c TEXT", "stale t copy"},
		{"ALTER TABLE t RENAME a TO x; ALTER TABLE t RENAME c TO a; ALTER TABLE t RENAME x TO c", "schema t copy"},
		{"DROP INDEX i; ALTER TABLE t DROP b; INSERT INTO t (id) VALUES (3); UPDATE t SET a = 'x'", "schema t"},
		{"CREATE UNIQUE INDEX j ON t (a); REPLACE INTO t (id, a) VALUES (3, 'a1')", "stale t copy"},
		{"CREATE INDEX j ON t (a); CREATE VIEW v AS SELECT 1", ""},
		{"CREATE TABLE u (x); INSERT INTO u VALUES (1)", "schema u copy"},
		{"DELETE FROM t", ""},
		{"DROP TABLE t", "drop t"},
		{"ALTER TABLE t RENAME TO u; DELETE FROM u WHERE id = 1", "drop t, schema u copy"},
		{`UPDATE t SET a = 'x'; CREATE TABLE n (a TEXT, id INT, PRIMARY KEY (a, id)); INSERT INTO n SELECT a, id + 1 FROM t;
			DROP TABLE t; ALTER TABLE n RENAME TO t`, "schema t copy"},
	} {
		for _, stopped := range []bool{false, true} {
			t.Run(fmt.Sprint(c.ddl, stopped), func(t *testing.T) {
				a := newApp(t, schema)
				f := a.follower().start()
				if stopped {
					f.stop()
				}
				if a.script(c.ddl); stopped {
					f.start()
				}
				if got := f.equal(); got != c.want {
					t.Errorf("got %q, want %q", got, c.want)
				}
				for name, table := range f.tables {
					a.run("DELETE FROM " + quote(name) + " WHERE " + quote(table.Columns[0].Name) + " NOT NULL")
				}
				if got := f.equal(); got != "" {
					t.Errorf("then got %q", got)
				}
			})
		}
	}
}

func TestRenameKeepsColumnID(t *testing.T) {
	a := newApp(t, "CREATE TABLE t (id INTEGER PRIMARY KEY, a, b)")
	f := a.follower().start()
	for _, ddl := range []string{"RENAME a TO x", "DROP b", "ADD b"} {
		a.run("ALTER TABLE t " + ddl)
		f.equal()
	}
	if c := f.tables["t"].Columns; c[1].ID != 2 || c[2].ID != 4 {
		t.Errorf("columns %+v", c)
	}
}

func TestKeylessTableSurvivesMigrationAndVacuum(t *testing.T) {
	a := newApp(t, "CREATE TABLE t (a, b); INSERT INTO t VALUES (0, 0), (1, 1), (1, 1), (2, 2)")
	f := a.follower().start()
	a.run("DELETE FROM t WHERE rowid <= 2")
	a.run("VACUUM")
	a.run("UPDATE t SET b = 1.0 WHERE a = 1")
	if got := f.equal(); got != "" {
		t.Errorf("VACUUM led to %s", got)
	}
	f.stop()
	a.script("ALTER TABLE t DROP b; INSERT INTO t VALUES (3); UPDATE t SET a = 4 WHERE a = 2; DELETE FROM t WHERE a = 1")
	f.start().equal()
}

func TestValueOfAnotherStorageClass(t *testing.T) {
	a := newApp(t, "CREATE TABLE t (id TEXT PRIMARY KEY, n INTEGER)")
	f := a.follower().start()
	for _, bad := range []struct{ row, says string }{
		{"'k', 'secret'", "row id=k of table main.t, column n holds text"},
		{"NULL, 1", "column id holds NULL"},
		{"CAST(x'ff' AS TEXT), 1", "not UTF-8"},
	} {
		a.run("INSERT INTO t VALUES (" + bad.row + ")")
		var p *connect.Problem
		if err := f.catchUp(); !errors.As(err, &p) || !strings.Contains(p.Message, bad.says) || strings.Contains(p.Error(), "secret") {
			t.Fatalf("%s: got %v", bad.row, err)
		}
		f.stop()
		a.run("DELETE FROM t")
		f.start().equal()
	}
	a.run("INSERT INTO t VALUES ('k', 'text'), ('l', 1.5)")
	a.follower(optionMixed, "T.n").start().equal()
}

func TestPipelinesShareAFileAndRetire(t *testing.T) {
	a := newApp(t, "CREATE TABLE t (id INTEGER PRIMARY KEY); CREATE TABLE u (id INTEGER PRIMARY KEY)")
	one, two := a.follower().start(), a.follower("tables", "main.t").start()
	two.stop()
	a.run("INSERT INTO t VALUES (1), (2), (3)")
	if got := one.equal(); got != "" {
		t.Errorf("another pipeline's triggers led to %s", got)
	}
	one.stop()
	if n := a.texts("SELECT count(*) FROM " + logID(one.resume.State).table()); n[0] != "1" {
		t.Errorf("%s entries are left in a confirmed log", n[0])
	}
	if r, err := two.source.Retention(t.Context(), two.resume.Position); err != nil || r.Lost || r.Behind == 0 {
		t.Errorf("retention %+v, %v", r, err)
	}
	before := a.leftovers()
	if shown, err := one.source.Retire(t.Context(), one.resume.State, false); err != nil || len(shown) != 7 || !slices.Equal(before, a.leftovers()) {
		t.Errorf("a dry run shows %q, %v", shown, err)
	}
	_, err := one.source.Retire(t.Context(), one.resume.State, true)
	must(t, err)
	if got := two.start().equal(); got != "" {
		t.Errorf("retiring another pipeline led to %s", got)
	}
	two.stop()
	_, err = two.source.Retire(t.Context(), two.resume.State, true)
	if left := a.leftovers(); err != nil || len(left) > 0 {
		t.Errorf("left %q, %v", left, err)
	}
}

func TestTemporaryLogLeavesNothing(t *testing.T) {
	a := newApp(t, "CREATE TABLE t (id INTEGER PRIMARY KEY)")
	killed := a.follower()
	killed.resume = connect.Resume{Temporary: true}
	killed.start().cancel()
	<-killed.failed
	dead, _ := killed.log.(*log)
	dead.lock.release()
	must(t, dead.conn.Close())
	killed.log = nil

	f := a.follower("scan.startup.mode", "snapshot").start()
	a.run("INSERT INTO t VALUES (1)")
	f.equal()
	f.stop()
	a.run("INSERT INTO t VALUES (2)")
	f.start().equal()
	f.stop()
	if left := a.leftovers(); len(left) > 0 {
		t.Errorf("left %q", left)
	}
}

func TestRestoredFileIsALostPosition(t *testing.T) {
	a := newApp(t, "CREATE TABLE t (id INTEGER PRIMARY KEY)")
	f := a.follower().start()
	backup := &app{T: t, path: a.path + ".bak"}
	a.run("VACUUM INTO ?", backup.path)
	a.run("INSERT INTO t VALUES (1)")
	f.equal()
	f.stop()

	var err error
	backup.conn, err = (&file{path: backup.path}).open(0)
	must(t, err)
	defer backup.conn.Close()
	backup.run("INSERT INTO t VALUES (2), (3)")
	g := backup.follower()
	g.resume.Position, g.resume.State = f.resume.Position, f.resume.State
	if err := g.tryStart(); !errors.Is(err, connect.ErrPositionLost) {
		t.Fatalf("got %v", err)
	}
	g.resume.Afresh = true
	g.start().equal()

	f.start()
	must(t, os.Rename(backup.path, a.path))
	for {
		select {
		case b := <-f.feed.Batches():
			f.feed.Done(b)
		case err := <-f.failed:
			if !errors.Is(err, connect.ErrPositionLost) {
				t.Fatalf("a file swapped while running gave %v", err)
			}
			return
		}
	}
}

func TestSyncWaitsForTheFeed(t *testing.T) {
	a := newApp(t, "CREATE TABLE t (id INTEGER PRIMARY KEY)")
	f := a.follower().start()
	a.run("INSERT INTO t VALUES (1)")
	must(t, f.log.Sync(t.Context()))
	events := 0
	for range f.feed.Mark() {
		b := <-f.feed.Batches()
		events += len(b.Events)
		f.feed.Done(b)
	}
	if events != 1 {
		t.Errorf("%d events were fed", events)
	}
}

func TestBadPaths(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(dir+"/notes.txt", []byte(strings.Repeat("not a database\n", 50)), 0o600))
	for _, path := range []string{dir + "/missing.db", dir + "/notes.txt", dir, ":memory:"} {
		_, err := Source.Open(t.Context(), config(t, Source.Options, map[string]string{"path": path, "tables": "main.t"}))
		if p := (*connect.Problem)(nil); !errors.As(err, &p) || p.Option != "path" {
			t.Errorf("%s: got %v", path, err)
		}
	}
	if files, _ := os.ReadDir(dir); len(files) != 1 {
		t.Errorf("opening left %v", files)
	}
}

func TestFollowsAWriterThatNeverPauses(t *testing.T) {
	for _, mode := range []string{"WAL", "DELETE"} {
		t.Run(mode, func(t *testing.T) {
			a := newApp(t, "CREATE TABLE t (k INTEGER PRIMARY KEY, v UNIQUE); CREATE TABLE twins (v)")
			a.run("PRAGMA journal_mode = " + mode)
			f := a.follower().start()
			done := make(chan error, 1)
			go func() {
				var err error
				r := rand.New(rand.NewPCG(3, 4))
				for i := 0; i < 1500 && err == nil; i++ {
					err = execAll(a.conn, []string{
						fmt.Sprintf("REPLACE INTO t (k, v) VALUES (%d, %d)", r.IntN(50), r.IntN(50)),
						fmt.Sprintf("INSERT INTO twins VALUES (%d)", r.IntN(9)),
						fmt.Sprintf("DELETE FROM twins WHERE v = %d", r.IntN(90)),
					})
					if i%500 == 250 && err == nil {
						err = exec(a.conn, fmt.Sprintf("ALTER TABLE t ADD c%d DEFAULT %[1]d", i))
					}
				}
				done <- err
			}()
			for len(done) == 0 {
				must(t, f.catchUp())
				f.stop()
				f.start()
			}
			must(t, <-done)
			f.equal()
		})
	}
}

func TestMisspeltEntryOfTables(t *testing.T) {
	a := newApp(t, "CREATE TABLE t (id INTEGER PRIMARY KEY)")
	a.run("PRAGMA journal_mode = WAL")
	s, err := Source.Open(t.Context(), config(t, Source.Options, map[string]string{"path": a.path, "tables": "main.T, main.odrers"}))
	must(t, err)
	defer s.Close()
	found, err := s.Check(t.Context(), "")
	must(t, err)
	if len(found) != 1 || !found[0].Warning || !strings.Contains(found[0].Message, `"main.odrers"`) {
		t.Errorf("got %v", found)
	}
}
