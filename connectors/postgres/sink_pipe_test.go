package postgres

import (
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"cdc/pipeline/change"
	"cdc/pipeline/connect"
)

const notes = "CREATE SCHEMA app; CREATE TABLE app.t (id int PRIMARY KEY, note text)"

// manyNotes returns more rows than the sockets between cdc and the server hold.
func manyNotes(from int) []change.Row {
	rows, note := make([]change.Row, 20_000), change.StringValue(strings.Repeat("n", 1000))
	for i := range rows {
		rows[i] = change.NewRow(change.IntValue(int64(from+i)), note)
	}
	return rows
}

func TestSinkHearsAServerWhileItWrites(t *testing.T) {
	s := newOwnedSink(t, notes, `CREATE FUNCTION app.tell() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE INFO '%', NEW.note; RETURN NEW; END$$;
CREATE TRIGGER tell BEFORE INSERT ON app.t FOR EACH ROW EXECUTE FUNCTION app.tell()`)
	s.must(s.write(connect.Write{Table: s.table("t"), Inserts: manyNotes(0), Upserts: manyNotes(20_000)}))
	if got := s.text("SELECT count(*) FROM app.t"); got != "40000" {
		t.Errorf("the table has %s rows", got)
	}
}

func TestSinkGoesOnAfterACopyFailsMidway(t *testing.T) {
	s := newOwnedSink(t, notes, "INSERT INTO app.t VALUES (3, 'old')")
	table, unfit := s.table("t"), manyNotes(100)
	unfit[10_000] = change.NewRow(change.IntValue(10_100), change.StringValue("\x00"))
	if err := s.write(connect.Write{Table: table, Inserts: unfit}); !errors.As(err, new(*connect.Rejected)) {
		t.Errorf("a write of a row that does not fit: %v", err)
	}
	tx, err := s.owner.Begin(t.Context())
	s.must(err)
	defer tx.Rollback()
	if err := tx.Try(t.Context(), connect.Write{Table: table, Inserts: manyNotes(0)}); !errors.Is(err, connect.ErrDuplicate) {
		t.Errorf("a try of a duplicate: %v", err)
	}
	if err := tx.Try(t.Context(), connect.Write{Table: table, Inserts: unfit}); !errors.As(err, new(*connect.Rejected)) {
		t.Errorf("a try of a row that does not fit: %v", err)
	}
	s.must(tx.Write(t.Context(), []connect.Write{{Table: table, Inserts: manyNotes(50_000)}}))
	s.must(tx.Commit(t.Context(), nil))
	if got := s.text("SELECT count(*) || ' ' || count(*) FILTER (WHERE id < 50000) FROM app.t"); got != "20001 1" {
		t.Errorf("all rows, and those that were not written last: %s", got)
	}
}

func TestSinkCancelsAWriteThatWaits(t *testing.T) {
	s := newOwnedSink(t, notes)
	w := []connect.Write{{Table: s.table("t"), Upserts: manyNotes(0)}}
	await := func(waiting string) {
		for s.text("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'") != waiting {
			time.Sleep(10 * time.Millisecond)
		}
	}
	holder, err := s.owner.Begin(t.Context())
	s.must(err)
	defer holder.Rollback()
	s.must(holder.Try(t.Context(), w[0]))

	waiter, err := s.owner.Begin(t.Context())
	s.must(err)
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- errors.Join(waiter.Write(ctx, w), waiter.Commit(ctx, nil)) }()
	await("1")
	cancel()
	if err := <-ended; !errors.Is(err, context.Canceled) {
		t.Errorf("the write ended with %v", err)
	}
	await("0")
	s.must(holder.Commit(t.Context(), nil))
}

func TestSinkCompressesQuicklyButFitsIndexEntries(t *testing.T) {
	s := newOwnedSink(t, "CREATE SCHEMA app; CREATE TABLE app.t (id text PRIMARY KEY, note text); CREATE TABLE app.u (note text UNIQUE)")
	table, random, key := s.table("t"), rand.New(rand.NewPCG(1, 1)), make([]byte, 6000)
	for i := range key {
		key[i] = "ACGT"[random.IntN(4)] // which pglz shrinks to fit an index entry, and lz4 does not
	}
	s.must(s.write(connect.Write{Table: s.table("u"), Inserts: []change.Row{change.NewRow(change.BytesValue(key))}}))
	for _, id := range []string{string(key), "short"} {
		row := change.NewRow(change.StringValue(id), change.StringValue(strings.Repeat("note", 5000)))
		s.must(s.write(connect.Write{Table: table, Inserts: []change.Row{row}}))
	}
	if s.text("SELECT count(*) FROM pg_settings WHERE name = 'default_toast_compression' AND 'lz4' = ANY (enumvals)") == "0" {
		t.Skip("this server has no lz4")
	}
	if got := s.text("SELECT pg_column_compression(note) FROM app.t WHERE id = 'short'"); got != "lz4" {
		t.Errorf("the value is compressed by %s", got)
	}
}
