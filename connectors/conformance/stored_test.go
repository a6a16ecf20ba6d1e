package conformance

import (
	"encoding/base64"
	"encoding/hex"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	"cdc/pipeline/checkpoint"
)

var store = flag.Bool("store", false, "have TestStoredState first write the fixtures of the present format, which must not exist")

// A fixture is a folder storedRoot/FORMAT/SINK with these two files and the sink's dump.
const (
	storedRoot      = root + "/testdata/stored"
	storedSource    = "source.db"
	storedSavepoint = "savepoint.json"
)

// storedVisits is how many rows the table without a key has once resume has changed it.
const storedVisits = 8

// TestStoredState goes on with pipelines that earlier versions of cdc left. If it fails, mend cdc and not the fixture.
func TestStoredState(t *testing.T) {
	t.Parallel()
	for _, kind := range sortedKeys(shelves) {
		if !chosen(kind, kind) || kind == "elasticsearch" && !full && only == "" {
			continue
		}
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s := shelves[kind](t)
			folder := func(format int) string { return filepath.Join(storedRoot, strconv.Itoa(format), kind) }
			if *store {
				s.store(t, folder(checkpoint.Format))
			}
			for format := 1; format <= checkpoint.Format; format++ {
				dir, err := filepath.Abs(folder(format))
				check(t, err)
				if _, err := os.Stat(dir); err != nil && format < checkpoint.Format {
					continue // the sink is younger
				}
				t.Run(fmt.Sprint(format, "/checkpoint"), func(t *testing.T) { s.resume(t, dir, 0) })
				t.Run(fmt.Sprint(format, "/savepoint"), func(t *testing.T) {
					s.resume(t, dir, storedVisits, "--from-savepoint", filepath.Join(dir, storedSavepoint))
				})
			}
		})
	}
}

// storedPipeline is the file that every fixture was written with. Its transform has a copy follow a change of fingerprints.
func storedPipeline(t *testing.T, to *sink) *pipeline {
	p := newPipeline(t, sqliteSource(t), to)
	p.settings["name"] = "stored"
	p.transforms = []block{{"source-table": "main.accounts", "projection": `\*, balance * 2 AS doubled`, "filter": "balance >= 0"}}
	return p
}

// resume restores a fixture and changes the source. The run must apply each change once, and copy just so many rows.
func (s shelf) resume(t *testing.T, dir string, copied int, flags ...string) {
	dump, err := os.ReadFile(filepath.Join(dir, s.file))
	check(t, err)
	p := storedPipeline(t, s.load(t, dump))
	copyFile(t, filepath.Join(dir, storedSource), p.source.block["path"].(string))
	p.exec("INSERT INTO accounts VALUES (7, 70, 'resumed', 'south')", "UPDATE accounts SET id = 40 WHERE id = 4",
		"DELETE FROM goods WHERE code = 'b'", "UPDATE goods SET weight = 0.25 WHERE code = 'é'",
		"INSERT INTO visits VALUES (1, NULL), (4, 'resumed')", fmt.Sprintf(p.source.deleteOne, "visits", "page = 2"))
	p.start(append(flags, "--until-caught-up")...).expectExit(0, fmt.Sprintf(": %d rows copied", copied))
	if p.sink.read != nil {
		check(t, p.diff())
	}
	// The old tables must take DDL, too.
	p.exec("ALTER TABLE goods ADD COLUMN shelf BIGINT", "UPDATE goods SET shelf = 3 WHERE code = 'a'")
	p.start("--until-caught-up").expectExit(0)
	if p.sink.read != nil {
		check(t, p.diff())
	}
	p.expectEqual()
}

// store writes a fixture: a pipeline that has copied, followed the log and DDL, and has changes waiting.
func (s shelf) store(t *testing.T, dir string) {
	if _, err := os.Stat(dir); err == nil {
		t.Fatalf("%s exists, and a fixture is never written again", dir)
	}
	p := storedPipeline(t, s.load(t, nil))
	path, work := p.source.block["path"].(string), t.TempDir()
	_, err := openSQLite(t, path).ExecContext(t.Context(), "PRAGMA page_size = 512; PRAGMA journal_mode = wal") // a small file
	check(t, err)
	p.createAccounts(5)
	p.exec("CREATE TABLE goods (code VARCHAR(8) PRIMARY KEY, weight DOUBLE, photo BLOB, dropped TEXT)",
		"INSERT INTO goods VALUES ('a', 1.5, X'00ff', 'kept'), ('b', NULL, NULL, NULL), ('é', -2, X'27', 'it''s')",
		"CREATE TABLE visits (page BIGINT, note VARCHAR(40))",
		"INSERT INTO visits VALUES (1, NULL), (1, NULL), (2, 'seen'), (2, 'seen'), (3, NULL)")
	p.catchUp()
	for _, statements := range [][]string{
		{"ALTER TABLE accounts ADD COLUMN region VARCHAR(10)"},
		{"ALTER TABLE goods DROP COLUMN dropped"},
		{
			"UPDATE accounts SET balance = 1, region = 'north' WHERE id = 1", "DELETE FROM accounts WHERE id = 2",
			"INSERT INTO visits VALUES (2, 'seen'), (5, 'logged')", "DELETE FROM visits WHERE page = 3",
		},
	} {
		p.exec(statements...)
		p.catchUp()
	}
	p.command("savepoint", filepath.Join(work, storedSavepoint)).expectExit(0)
	p.exec("UPDATE accounts SET note = 'waiting' WHERE id = 3", "INSERT INTO visits VALUES (6, 'waiting')", "PRAGMA wal_checkpoint(TRUNCATE)")
	copyFile(t, path, filepath.Join(work, storedSource))
	check(t, os.WriteFile(filepath.Join(work, s.file), s.dump(t), 0o600))
	check(t, os.CopyFS(dir, os.DirFS(work)))
}

func copyFile(t *testing.T, from, to string) {
	content, err := os.ReadFile(from)
	check(t, err)
	check(t, os.WriteFile(to, content, 0o600))
}

// withoutHost replaces the record "runner", which names this machine, in each of the spellings that sinks give it.
func withoutHost(dump []byte) []byte {
	const runner = `{"host":"example","pid":1,"since":"2000-01-01T00:00:00Z"}`
	quote := func(b []byte) string { text := strconv.Quote(string(b)); return text[1 : len(text)-1] }
	for _, spelling := range []struct {
		spell func([]byte) string
		rest  string
	}{
		{func(b []byte) string { return string(b) }, `[^}]*\}`},
		{quote, `[^}]*\}`},
		{hex.EncodeToString, `(..)*?7d`},
		{base64.StdEncoding.EncodeToString, `[\w+/=]*`},
	} {
		start := regexp.QuoteMeta(spelling.spell([]byte(runner[:len(`{"host":"`)])))
		dump = regexp.MustCompile("(?i)"+start+spelling.rest).ReplaceAllLiteral(dump, []byte(spelling.spell([]byte(runner))))
	}
	return dump
}
