package oracle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"cdc/connectors/common"
	"cdc/pipeline/change"
	"cdc/pipeline/connect"
	"cdc/pipeline/spec"
)

// longestMined is the most bytes of a name in a table whose redo LogMiner explains.
const longestMined = 30

// Check implements connect.Source.
func (s *source) Check(ctx context.Context, _ string) (problems []*connect.Problem, err error) {
	err = s.with(ctx, forTables, func(c *session) error {
		rows, err := c.query("SELECT LOG_MODE, SUPPLEMENTAL_LOG_DATA_MIN, DATABASE_ROLE FROM V$DATABASE")
		if err != nil {
			return err
		}
		problems = checkDatabase(rows[0])
		entries, err := s.catalog(c)
		if err != nil {
			return err
		}
		var ids []change.TableID
		for _, e := range entries {
			problems, ids = append(problems, checkTable(e)...), append(ids, e.ID)
		}
		problems = append(problems, common.Unmatched(s.include, ids, func(entry *spec.Selector, id change.TableID) bool {
			return names(inSchema(s.options, entry), id)
		})...)
		denied, err := s.checkReads(c, entries)
		problems = append(problems, denied...)
		return err
	})
	if err == nil && !slices.ContainsFunc(problems, func(p *connect.Problem) bool { return p.Rule == "standby" }) {
		err = s.with(ctx, forLog, checkMining)
	}
	if p, ok := errors.AsType[*connect.Problem](err); ok {
		return append(problems, p), nil
	}
	return problems, err
}

func checkDatabase(r row) (problems []*connect.Problem) {
	if r.text(0) != "ARCHIVELOG" {
		problems = append(problems, &connect.Problem{
			Rule: "archive-log", Message: "the database is in " + r.text(0) + " mode, so its redo is overwritten whether or not it has been read",
			Fix: "SHUTDOWN IMMEDIATE; STARTUP MOUNT; ALTER DATABASE ARCHIVELOG; ALTER DATABASE OPEN;",
		})
	}
	if r.text(1) == "NO" {
		problems = append(problems, noMinimalLogging())
	}
	if r.text(2) != "PRIMARY" {
		problems = append(problems, &connect.Problem{Rule: "standby", Option: "hostname", Message: "the database is a " + strings.ToLower(r.text(2)), Fix: "connect to the primary"})
	}
	return problems
}

func noMinimalLogging() *connect.Problem {
	return &connect.Problem{Rule: "supplemental-logging", Message: "the database has no supplemental logging, without which LogMiner misses changes", Fix: minimalLogging}
}

func checkTable(e *entry) (problems []*connect.Problem) {
	add := func(rule string, warning bool, fix, format string, args ...any) {
		problems = append(problems, &connect.Problem{Rule: rule, Option: "tables", Warning: warning, Message: e.ID.String() + fmt.Sprintf(format, args...), Fix: fix})
	}
	alter := "ALTER TABLE " + quoteTable(e.ID)
	if p := unreadable(e.Table); p != nil {
		problems = append(problems, p)
	}
	if !e.logsAll && (!e.logsKey || len(e.Key) == 0) {
		add("supplemental-logging", false, alter+" ADD SUPPLEMENTAL LOG DATA (ALL) COLUMNS;", " has no supplemental logging that tells which row has changed")
	}
	if e.unlogged {
		problems = append(problems, unlogged(e.ID))
	}
	if len(e.virtual) > 0 {
		add("generated-column", true, "compute it in a transform", " has virtual columns, which are left out since the log lacks them: %s", strings.Join(e.virtual, ", "))
	}
	long := func(c change.Column) bool { return len(c.Name) > longestMined }
	if len(e.ID.Name) > longestMined || slices.ContainsFunc(e.Columns, long) {
		add("copied-on-change", true, "shorten the name", " has a name of more than %d bytes, for which LogMiner may give no redo; each change then copies the table again", longestMined)
	}
	if len(e.Key) == 0 && (e.Reread || hasLOB(e.Table)) {
		add("copied-on-change", true, "give it a primary key", " has large values and no key to read them back by, so a change copies the table again")
	}
	return problems
}

func unlogged(id change.TableID) *connect.Problem {
	return &connect.Problem{
		Rule: "unlogged-table", Option: "tables", Message: id.String() + " or a partition of it is NOLOGGING, so direct loads into it are not in the log",
		Fix: "ALTER TABLE " + quoteTable(id) + " LOGGING; or ALTER DATABASE FORCE LOGGING;",
	}
}

// unreadable returns the Problem of a table with a column whose type has no family.
func unreadable(t *change.Table) *connect.Problem {
	for _, c := range t.Columns {
		if _, ok := families[c.Type.Native.Detail]; !ok {
			return &connect.Problem{
				Rule: "column-type", Option: "tables", Message: fmt.Sprintf("column %s of %s has the type %s, which cannot be captured", c.Name, t.ID, c.Type.Native.Name),
				Fix: "leave the table out with tables.exclude",
			}
		}
	}
	return nil
}

func (s *source) checkReads(c *session, entries []*entry) (problems []*connect.Problem, err error) {
	scn, err := c.scn()
	if err != nil {
		return nil, err
	}
	for _, e := range entries {
		switch err := probe(c, e.ID, scn); {
		case is(err, errNoTable, errPrivilege):
			problems = append(problems, &connect.Problem{
				Rule: "grants", Option: "username", Message: fmt.Sprintf("%s cannot read %s as of an SCN: %s", s.config.UserID, e.ID, said(err)),
				Fix: "GRANT SELECT, FLASHBACK ON " + quoteTable(e.ID) + " TO " + account(s.config.UserID) + ";",
			})
		case err != nil && !is(err, errDefinitionChanged):
			return problems, err
		}
	}
	return problems, nil
}

// checkMining opens the current log, which takes every privilege that the log needs.
func checkMining(c *session) error {
	files, err := onlineFiles(c)
	if err != nil {
		return err
	}
	files = slices.DeleteFunc(files, func(f logFile) bool { return !f.current })
	if err = startMining(c, files[:min(len(files), 1)], 0, 0); err == nil {
		_, err = c.query("SELECT SCN FROM V$LOGMNR_CONTENTS WHERE ROWNUM = 1")
	}
	if err == nil {
		return c.exec(endMining)
	} else if overtaken(err) {
		return nil // a matter for Start, which tries again
	}
	return err
}
