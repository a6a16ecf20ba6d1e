package sqlite

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"zombiezen.com/go/sqlite"

	"cdc/connectors/common"
	"cdc/pipeline/change"
	"cdc/pipeline/connect"
	"cdc/pipeline/spec"
)

const (
	optionPath  = "path"
	optionMixed = "mixed.columns"

	snapshotMode = "snapshot"
	latestMode   = "latest-offset"
)

var startupMode = common.StartupMode(snapshotMode, latestMode)

// Source follows the tables of a SQLite file through triggers.
var Source = connect.SourceKind{
	Type:    dialect,
	Starter: connect.Starter{Qualifiers: []string{"main"}},
	Options: spec.Options{
		{Key: optionPath, Type: spec.String, Required: true, Ours: true, Help: "The database file. Running the pipeline adds triggers and a log table to it."},
		common.Tables, common.TablesExclude, startupMode,
		{Key: optionMixed, Type: spec.String, Ours: true, Help: "Comma-separated TABLE.COLUMN names that hold values of other storage classes than they declare. They travel as text."},
		common.ChunkSize, common.Parallelism, common.RateLimit, common.SchemaChange, common.Metadata,
	},
	Open: openSource,
}

type source struct {
	*file
	log             *slog.Logger
	tables, exclude *spec.Selector
	mixed           []string
	mode            string
}

func openSource(ctx context.Context, cfg connect.Config) (connect.Source, error) {
	f, err := newFile(cfg.Options.String(optionPath))
	if err != nil {
		return nil, err
	}
	if f.missing() {
		return nil, pathProblem("there is no SQLite file "+f.path, "correct path; a relative one starts at the current folder", connect.ErrAbsent)
	}
	s := &source{
		file: f, log: cmp.Or(cfg.Log, slog.New(slog.DiscardHandler)), mode: cfg.Options.String(startupMode.Key),
		tables: cfg.Options.Selector(common.Tables.Key), exclude: cfg.Options.Selector(common.TablesExclude.Key),
		mixed: spec.SplitList(fold(cfg.Options.String(optionMixed)), ","),
	}
	if err := s.use(ctx, func(c *sqlite.Conn) error { return exec(c, "PRAGMA schema_version") }); err != nil {
		f.Close()
		return nil, err
	}
	return s, nil
}

func sourceID(name string) change.TableID { return change.TableID{Schema: "main", Name: name} }

// selected returns the names of the selected objects of one type: "table" or "virtual".
func (s *source) selected(c *sqlite.Conn, typ string) ([]string, error) {
	names, err := texts(c, "SELECT name FROM pragma_table_list WHERE schema = 'main' AND type = ? ORDER BY name", typ)
	return slices.DeleteFunc(names, func(name string) bool { return !s.selects(name) }), err
}

func (s *source) selects(name string) bool {
	return !reserved(name) && s.tables.Match(sourceID(name)) && !s.exclude.Match(sourceID(name))
}

func (s *source) define(c *sqlite.Conn, name string) (*definition, error) {
	d, err := define(c, sourceID(name), name)
	if d == nil {
		return nil, err
	}
	d.FullBefore = len(d.Key) == 0
	for i, col := range d.Columns {
		if slices.Contains(s.mixed, fold(name+"."+col.Name)) {
			d.Columns[i].Type = native(change.String, mixed)
		}
	}
	return d, err
}

func (s *source) catalog(c *sqlite.Conn) ([]*definition, error) {
	names, err := s.selected(c, "table")
	all := make([]*definition, len(names))
	for i := 0; err == nil && i < len(names); i++ {
		all[i], err = s.define(c, names[i])
	}
	return all, err
}

func (s *source) Tables(ctx context.Context) (tables []*change.Table, err error) {
	err = s.view(ctx, func(c *sqlite.Conn) error {
		all, err := s.catalog(c)
		if err == nil {
			tables = tablesOf(all)
		}
		return err
	})
	return tables, err
}

func tablesOf(all []*definition) []*change.Table {
	tables := make([]*change.Table, len(all))
	for i, d := range all {
		tables[i] = d.Table
	}
	return tables
}

func (s *source) Check(ctx context.Context, _ string) ([]*connect.Problem, error) {
	var found []*connect.Problem
	warn := func(rule, option, message, fix string) {
		found = append(found, &connect.Problem{Rule: rule, Option: option, Message: message, Fix: fix, Warning: true})
	}
	err := s.view(ctx, func(c *sqlite.Conn) error {
		all, err := s.catalog(c)
		if err != nil {
			return err
		}
		var ids []change.TableID
		for _, d := range all {
			ids = append(ids, d.ID)
		}
		found = common.Unmatched(s.tables, ids, (*spec.Selector).Match)
		for _, name := range s.mixed {
			if !slices.ContainsFunc(all, func(d *definition) bool {
				column, ok := strings.CutPrefix(name, fold(d.ID.Name)+".")
				return ok && d.find(column) >= 0
			}) {
				warn("unknown-column", optionMixed, "no selected table has the column "+name, "write it as TABLE.COLUMN")
			}
		}
		virtual, err := s.selected(c, "virtual")
		if err != nil {
			return err
		}
		for _, name := range virtual {
			warn("virtual-table", common.Tables.Key, fmt.Sprintf("virtual table %s takes no triggers and is left out", name), "name it under tables.exclude")
		}
		mode, err := texts(c, "PRAGMA journal_mode")
		if err == nil && mode[0] != "wal" {
			warn("journal-mode", optionPath, s.path+" is not in WAL mode, so its writers have to wait while it is read", "PRAGMA journal_mode = WAL")
		}
		return err
	})
	return findings(found, err)
}

// current checks, on c's snapshot, that a table is still as the caller knows it.
func (s *source) current(c *sqlite.Conn, t *change.Table) error {
	d, err := s.define(c, t.ID.Name)
	if err == nil && (d == nil || !d.SameShape(t)) {
		return connect.ErrSchemaMoved
	}
	return err
}

func (s *source) Split(ctx context.Context, q connect.Query, n int) (key change.Row, err error) {
	err = s.use(ctx, func(c *sqlite.Conn) error {
		if key, err = split(c, q.Table.ID.Name, q, n); refused(err) {
			return cmp.Or(s.current(c, q.Table), err)
		}
		return err
	})
	return key, err
}

func (s *source) Read(ctx context.Context, q connect.Query, dst *change.Rows, step func() error) error {
	return s.view(ctx, func(c *sqlite.Conn) error {
		if err := s.current(c, q.Table); err != nil {
			return err
		}
		return read(c, q.Table.ID.Name, q, dst, step)
	})
}

// Estimate extrapolates from how densely the first rows use their row ids.
func (s *source) Estimate(ctx context.Context, t *change.Table) (n int64, err error) {
	const sample = 10_000
	err = s.view(ctx, func(c *sqlite.Conn) error {
		d, err := s.define(c, t.ID.Name)
		if d == nil {
			return cmp.Or(err, connect.ErrSchemaMoved)
		}
		query := "SELECT count(*) FROM " + quote(t.ID.Name)
		if d.rowid != "" {
			query = fmt.Sprintf("SELECT count(*) * (((SELECT max(%[1]s) FROM %[2]s) + 1.0 - min(id)) / (max(id) + 1.0 - min(id))) "+
				"FROM (SELECT %[1]s AS id FROM %[2]s ORDER BY 1 LIMIT %[3]d)", d.rowid, quote(t.ID.Name), sample)
		}
		n, err = number(c, query)
		return err
	})
	return n, err
}
