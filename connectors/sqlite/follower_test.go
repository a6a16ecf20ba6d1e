package sqlite

import (
	"context"
	"errors"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"zombiezen.com/go/sqlite"
	"zombiezen.com/go/sqlite/sqlitex"

	"cdc/pipeline/change"
	"cdc/pipeline/connect"
	"cdc/pipeline/spec"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// app is the application that writes a source file.
type app struct {
	*testing.T
	path string
	conn *sqlite.Conn
}

func newApp(t *testing.T, schema string) *app {
	a := &app{T: t, path: filepath.Join(t.TempDir(), "app.db")}
	var err error
	a.conn, err = sqlite.OpenConn(a.path)
	must(t, err)
	t.Cleanup(func() { _ = a.conn.Close() })
	a.run("PRAGMA synchronous = OFF")
	a.script(schema)
	return a
}

func (a *app) run(query string, args ...any) {
	a.Helper()
	must(a.T, exec(a.conn, query, args...))
}

// script runs statements as one transaction.
func (a *app) script(queries string) {
	a.Helper()
	must(a.T, update(a.conn, func() error { return sqlitex.ExecuteScript(a.conn, queries, nil) }))
}

func (a *app) texts(query string) []string {
	a.Helper()
	list, err := texts(a.conn, query)
	must(a.T, err)
	return list
}

func (a *app) leftovers() []string {
	locks, _ := filepath.Glob(a.path + "-cdc-*")
	return append(locks, a.texts("SELECT name FROM sqlite_schema WHERE name GLOB '_cdc_*'")...)
}

func config(t *testing.T, table spec.Options, options map[string]string) connect.Config {
	values, err := table.Values(options)
	must(t, err)
	return connect.Config{Options: values}
}

// follower stands in for the engine: it keeps a copy of the tables from the log.
type follower struct {
	*testing.T
	source connect.Source
	resume connect.Resume
	log    connect.Log
	feed   *connect.Feed
	cancel func()
	failed chan error

	tables map[string]*change.Table
	// rows holds, by table and key, each twin's values by column ID.
	rows    map[string]map[string][]map[int]string
	floor   map[string]connect.Snapshot
	notices []string
	events  []string
}

func (a *app) follower(options ...string) *follower {
	set := map[string]string{"path": a.path, "tables": `main.\.*`}
	for i := 0; i < len(options); i += 2 {
		set[options[i]] = options[i+1]
	}
	s, err := Source.Open(a.Context(), config(a.T, Source.Options, set))
	must(a.T, err)
	f := &follower{
		T: a.T, source: s, tables: map[string]*change.Table{},
		rows: map[string]map[string][]map[int]string{}, floor: map[string]connect.Snapshot{},
	}
	f.resume.Remember = func(_ context.Context, state string) error { f.resume.State = state; return nil }
	a.Cleanup(func() { f.stop(); s.Close() })
	return f
}

func (f *follower) tryStart() error {
	f.resume.Tables = slices.Collect(maps.Values(f.tables))
	log, started, err := f.source.Start(f.Context(), f.resume)
	if err != nil {
		return err
	}
	f.log = log
	if f.resume.Position == "" || f.resume.Afresh {
		for _, t := range started.Tables {
			f.tables[t.ID.Name] = t
			f.copy(t)
		}
	}
	f.resume.Position, f.resume.Afresh = started.Position, false
	ctx, cancel := context.WithCancel(context.Background())
	feed, failed := connect.NewFeed(ctx), make(chan error, 1)
	f.feed, f.cancel, f.failed = feed, cancel, failed
	go func() { failed <- log.Run(ctx, feed); close(failed) }()
	return nil
}

func (f *follower) start() *follower {
	f.Helper()
	must(f.T, f.tryStart())
	return f
}

func (f *follower) stop() {
	if f.log != nil {
		f.cancel()
		<-f.failed
		f.log.Close()
		f.log = nil
	}
}

func cells(t *change.Table, r change.Row) map[int]string {
	row := map[int]string{}
	for i, c := range t.Columns {
		if r.Tag(i) != change.Null {
			row[c.ID] = change.Format(c.Type, r.At(i))
		}
	}
	return row
}

func (f *follower) read(t *change.Table) (map[string][]map[int]string, connect.Snapshot) {
	f.Helper()
	snapshot, err := f.log.Snapshot(f.Context(), t)
	if errors.Is(err, connect.ErrSchemaMoved) { // a later event has it copied again
		return nil, nil
	}
	must(f.T, err)
	defer snapshot.Close()
	var rows change.Rows
	must(f.T, snapshot.Read(f.Context(), &rows, nil))
	all := map[string][]map[int]string{}
	for i := range rows.Len() {
		key := string(t.AppendKey(nil, rows.At(i)))
		all[key] = append(all[key], cells(t, rows.At(i)))
	}
	return all, snapshot
}

func (f *follower) copy(t *change.Table) { f.rows[t.ID.Name], f.floor[t.ID.Name] = f.read(t) }

func (f *follower) apply(b *change.Batch, e *change.Event) {
	t, name := e.Table, e.Table.ID.Name
	rows := f.rows[name]
	if e.Notice != nil {
		note := e.Op.String() + " " + name
		switch {
		case e.Op == change.Drop:
			delete(f.tables, name)
		case e.Op == change.Stale || e.Notice.Recopy || f.tables[name] == nil || rows == nil:
			note += " copy"
			f.tables[name] = t
			f.copy(t)
		default:
			f.tables[name] = t
			for _, twins := range rows {
				maps.DeleteFunc(twins[0], func(id int, _ string) bool {
					return !slices.ContainsFunc(t.Columns, func(c change.Column) bool { return c.ID == id })
				})
				for _, c := range t.Columns {
					if v, ok := e.Notice.Fill[c.ID]; ok {
						twins[0][c.ID] = change.Format(c.Type, v)
					}
				}
			}
		}
		f.notices = append(f.notices, note)
		return
	}
	if rows == nil {
		return
	}
	if holds, _ := f.floor[name].Holds(e.Tx); holds && len(t.Key) == 0 {
		return
	}
	before, after := b.Rows(e)
	if before.Len() > 0 {
		key := string(t.AppendKey(nil, before))
		if len(t.Key) == 0 && len(rows[key]) == 0 {
			f.Fatalf("%s: a row was removed that was never added", name)
		}
		if rows[key] = rows[key][:max(len(rows[key])-1, 0)]; len(rows[key]) == 0 {
			delete(rows, key)
		}
		f.events = append(f.events, e.Op.String()+" "+t.FormatKey(before))
	}
	if after.Len() > 0 {
		key := string(t.AppendKey(nil, after))
		if len(t.Key) > 0 {
			delete(rows, key)
		}
		rows[key] = append(rows[key], cells(t, after))
		f.events = append(f.events, e.Op.String()+" "+t.FormatKey(after))
	}
}

// catchUp applies the log up to the source's head.
func (f *follower) catchUp() error {
	head, err := f.source.Head(f.Context())
	must(f.T, err)
	for f.notices, f.events = nil, nil; !f.source.Reached(f.resume.Position, head); {
		select {
		case err := <-f.failed:
			return err
		case b := <-f.feed.Batches():
			for i := range b.Events {
				f.apply(b, &b.Events[i])
			}
			end := b.End
			if f.feed.Done(b); end == "" {
				continue
			}
			f.resume.Position = end
			f.log.Confirm(end)
		}
	}
	return nil
}

// equal catches up and compares the copy with the source. It returns the schema events that it took.
func (f *follower) equal() string {
	f.Helper()
	must(f.T, f.catchUp())
	tables, err := f.source.Tables(f.Context())
	must(f.T, err)
	if len(tables) != len(f.tables) {
		f.Fatalf("the copy has %d tables, the source %d", len(f.tables), len(tables))
	}
	for _, now := range tables {
		t := f.tables[now.ID.Name]
		if !t.SameShape(now) {
			f.Fatalf("%s: the copy has columns %v, the source %v", t.ID, columnNames(t), columnNames(now))
		}
		if want, _ := f.read(t); !reflect.DeepEqual(want, f.rows[t.ID.Name]) {
			f.Fatalf("%s after %v:\ncopy   %v\nsource %v", t.ID, f.notices, slices.Collect(maps.Values(f.rows[t.ID.Name])), slices.Collect(maps.Values(want)))
		}
	}
	return strings.Join(f.notices, ", ")
}
