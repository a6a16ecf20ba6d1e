package oracle

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"

	"cdc/pipeline/change"
	"cdc/pipeline/connect"
	"cdc/pipeline/spec"
)

const rootContainer = "CDB$ROOT"

type source struct {
	pool
	options          spec.Values
	include, exclude *spec.Selector
	// readers bounds the sessions that read tables.
	readers chan struct{}
	// database and incarnation tell this log from others. container is empty outside a container database.
	database, container string
	incarnation         uint64
	// log is the one last started.
	log atomic.Pointer[log]
}

func openSource(ctx context.Context, cfg connect.Config) (connect.Source, error) {
	o := cfg.Options
	config, err := driverConfig(o)
	if err != nil {
		return nil, err
	}
	s := &source{options: o, readers: make(chan struct{}, o.Int("connection.pool.size"))}
	s.include, s.exclude = inSchema(o, o.Selector("tables")), inSchema(o, o.Selector("tables.exclude"))
	s.config, s.timeout = config, o.Duration("connect.timeout")
	pdb := identifier(o.String(keyPDB))
	s.containers[forTables], s.containers[forLOBs] = pdb, pdb
	if err := s.identify(ctx); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func inSchema(o spec.Values, tables *spec.Selector) *spec.Selector {
	if o.Has(keySchema) {
		return tables.Within(o.String(keySchema))
	}
	return tables
}

func (s *source) identify(ctx context.Context) error {
	rows, err := s.query(ctx, forTables, "SELECT DBID, RESETLOGS_CHANGE#, CDB, SYS_CONTEXT('USERENV', 'CON_NAME') FROM V$DATABASE")
	if is(err, errNoColumn) {
		return &connect.Problem{Rule: "server-version", Message: "the server is older than Oracle 12c"}
	} else if err != nil {
		return err
	}
	r := rows[0]
	s.database, s.incarnation = "database "+r.text(0), r.uint(1)
	if r.text(2) != "YES" {
		return nil
	}
	s.container, s.containers[forLog] = r.text(3), rootContainer
	if s.database += ", container " + s.container; s.container != rootContainer {
		return s.identifyContainer(ctx)
	}
	return &connect.Problem{
		Rule: "database", Option: "database", Message: "the service is the root of a container database, which has no tables to capture",
		Fix: "name the pluggable database's service in database, or the pluggable database in " + keyPDB,
	}
}

// identifyContainer tells a pluggable database from a clone of its name, and from itself before
// a flashback or recovery. Neither shows in V$DATABASE, nor as changes in the log.
func (s *source) identifyContainer(ctx context.Context) error {
	for _, mark := range []struct{ word, query string }{
		{" with id ", "SELECT CON_UID FROM V$CONTAINERS"},
		{" reset at ", "SELECT END_RESETLOGS_SCN FROM V$PDB_INCARNATION WHERE STATUS = 'CURRENT'"},
	} {
		rows, err := s.query(ctx, forTables, mark.query)
		if err != nil {
			return err
		}
		for _, r := range rows {
			s.database += mark.word + r.text(0)
		}
	}
	return nil
}

func (s *source) selects(id change.TableID) bool {
	return names(s.include, id) && !names(s.exclude, id) && !strings.HasPrefix(id.Name, "BIN$")
}

// names also tries a name in lower case if the catalog has it in upper case, as it does an unquoted one.
func names(tables *spec.Selector, id change.TableID) bool {
	spellings := func(name string) []string {
		if name == strings.ToUpper(name) {
			return []string{name, strings.ToLower(name)}
		}
		return []string{name}
	}
	for _, schema := range spellings(id.Schema) {
		for _, name := range spellings(id.Name) {
			if tables.Match(change.TableID{Schema: schema, Name: name}) {
				return true
			}
		}
	}
	return false
}

var plainPart = regexp.MustCompile(`^\w+$`)

// narrow returns a condition that spares the server rows whose owner (part 0) or name (part 1) is not selected.
func (s *source) narrow(column string, part int, args *binds) string {
	const mostInList = 1000
	var names []string
	for _, parts := range s.include.Entries() {
		if len(parts) != 2 || !plainPart.MatchString(parts[part]) {
			return ""
		}
		names = append(names, parts[part], strings.ToUpper(parts[part]))
	}
	slices.Sort(names)
	if names = slices.Compact(names); len(names) > mostInList {
		return ""
	}
	for i, name := range names {
		names[i] = args.add(name)
	}
	return " AND " + column + " IN (" + strings.Join(names, ", ") + ")"
}

// Tables implements connect.Source.
func (s *source) Tables(ctx context.Context) (tables []*change.Table, err error) {
	err = s.with(ctx, forTables, func(c *session) error {
		entries, err := s.catalog(c)
		tables = schemas(entries)
		return err
	})
	return tables, err
}

// Estimate implements connect.Estimator.
func (s *source) Estimate(ctx context.Context, t *change.Table) (int64, error) {
	rows, err := s.query(ctx, forTables, "SELECT NUM_ROWS FROM DBA_TABLES WHERE OWNER = :1 AND TABLE_NAME = :2", t.ID.Schema, t.ID.Name)
	if len(rows) == 0 {
		return 0, err
	}
	return int64(rows[0].int(0)), nil
}

func (c *session) scn() (uint64, error) {
	rows, err := c.query("SELECT CURRENT_SCN FROM V$DATABASE")
	if err != nil {
		return 0, err
	}
	return rows[0].uint(0), nil
}

func (s *source) scn(ctx context.Context) (scn uint64, err error) {
	err = s.with(ctx, forTables, func(c *session) error {
		scn, err = c.scn()
		return err
	})
	return scn, err
}

// Head implements connect.Source.
func (s *source) Head(ctx context.Context) (change.Position, error) {
	scn, err := s.scn(ctx)
	return headAt(scn), err
}

// Reached implements connect.Source.
func (s *source) Reached(at, target change.Position) bool {
	from, err1 := parsePosition(at)
	to, err2 := parsePosition(target)
	return err1 == nil && err2 == nil && from.scn >= to.scn
}

// Retention implements connect.Source.
func (s *source) Retention(ctx context.Context, at change.Position) (connect.Retention, error) {
	r := connect.Retention{Room: -1}
	if at == "" {
		return r, nil
	}
	p, err := parsePosition(at)
	if err != nil {
		return r, err
	}
	files, err := s.filesAfter(ctx, p.from)
	if r.Lost = errors.Is(err, connect.ErrPositionLost); r.Lost {
		return r, nil
	}
	for _, f := range files {
		if f.first > p.done {
			r.Behind += f.size
		}
	}
	return r, err
}

// Retire implements connect.Source. A pipeline creates nothing on an Oracle source.
func (s *source) Retire(context.Context, string, bool) ([]string, error) { return nil, nil }

// Close implements connect.Source.
func (s *source) Close() { s.close() }

func (s *source) state() string { return fmt.Sprintf("%s, incarnation %d", s.database, s.incarnation) }

// Start implements connect.Source.
func (s *source) Start(ctx context.Context, r connect.Resume) (connect.Log, connect.Started, error) {
	mode := strings.ToLower(s.options.String("scan.startup.mode"))
	started := connect.Started{Bounded: mode == "snapshot"}
	if r.State != "" && r.State != s.state() && !r.Afresh {
		return nil, started, positionLost("the checkpoint is of %s, but the source is %s", r.State, s.state())
	}
	head, err := s.now(ctx)
	if err != nil {
		return nil, started, err
	}
	tables, err := s.Tables(ctx)
	if err != nil {
		return nil, started, err
	}
	at := head
	if r.Position == "" || r.Afresh {
		started.Tables, started.SkipCopy = tables, mode == "latest-offset" && !r.Afresh
	} else {
		if at, err = parsePosition(r.Position); err != nil {
			return nil, started, err
		}
		if at.scn > head.scn {
			return nil, started, positionLost("the checkpoint is at SCN %d, but the database has only come to %d", at.scn, head.scn)
		}
		started.Tables = slices.DeleteFunc(slices.Clone(r.Tables), func(t *change.Table) bool { return !s.selects(t.ID) })
		if hasNew(tables, started.Tables) {
			at.from = min(at.from, head.from) // an open transaction may have changed a table that joins now
		}
	}
	if _, err := s.filesAfter(ctx, at.from); err != nil {
		if lost, ok := errors.AsType[*connect.Problem](err); ok && at == head && errors.Is(err, connect.ErrPositionLost) {
			lost.Fix = fmt.Sprintf("end the transactions that have been open since about SCN %d (see GV$TRANSACTION), or restore the archived logs", at.from+1)
		}
		return nil, started, err
	}
	if r.State != s.state() && r.Remember != nil {
		if err := r.Remember(ctx, s.state()); err != nil {
			return nil, started, err
		}
	}
	l, err := newLog(s, at, started.Tables)
	if err != nil {
		return nil, started, err
	}
	s.log.Store(l)
	started.Position = change.Position(at.append(nil))
	return l, started, nil
}

func hasNew(tables, known []*change.Table) bool {
	ids := make(map[change.TableID]bool, len(known))
	for _, t := range known {
		ids[t.ID] = true
	}
	return slices.ContainsFunc(tables, func(t *change.Table) bool { return !ids[t.ID] })
}

// now returns the position of a log that starts now. A transaction that is open at the second SCN
// either began after the first, or is listed between the two.
func (s *source) now(ctx context.Context) (p position, err error) {
	var first uint64
	err = s.with(ctx, forTables, func(c *session) error {
		if first, err = c.scn(); err != nil {
			return err
		}
		p.from = first
		open, err := c.query("SELECT START_SCN FROM GV$TRANSACTION WHERE START_SCN > 0")
		if err != nil {
			return err
		}
		for _, r := range open {
			p.from = min(p.from, r.uint(0))
		}
		p.from--
		p.scn, err = c.scn()
		return err
	})
	if err != nil {
		return p, err
	}
	files, err := s.filesAfter(ctx, first-1)
	p.done, p.from = p.scn, min(p.from, beforeLogsOf(first, files))
	return p, err
}
