package postgres

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"cdc/connectors/common"
	"cdc/pipeline/change"
	"cdc/pipeline/connect"
	"cdc/pipeline/spec"
)

// server is what the preflight asks about the server and our role.
type server struct {
	Provider           string
	WALLevel           string
	Standby            bool
	MaxSlots, Senders  int
	KeepSize           string // empty on Postgres 12
	Replicates, Create bool
}

const serverQuery = `SELECT CASE WHEN to_regproc('aurora_version') IS NOT NULL THEN 'aurora' WHEN to_regrole('rds_superuser') IS NOT NULL THEN 'rds'
    WHEN to_regrole('cloudsqlsuperuser') IS NOT NULL THEN 'cloudsql' ELSE '' END,
  current_setting('wal_level'), pg_is_in_recovery(), current_setting('max_replication_slots')::int, current_setting('max_wal_senders')::int,
  coalesce(current_setting('max_slot_wal_keep_size', true), ''),
  rolsuper OR rolreplication OR coalesce(pg_has_role(to_regrole('rds_replication')::oid, 'MEMBER'), false),
  has_database_privilege(current_database(), 'CREATE')
FROM pg_roles WHERE rolname = current_user`

// set says how to change a setting, in the provider's terms.
func (s server) set(name, value string, restart bool) string {
	if name == "wal_level" && s.Provider != "" {
		if name, value = "rds.logical_replication", "1"; s.Provider == "cloudsql" {
			name, value = "cloudsql.logical_decoding", "on"
		}
	}
	var fix string
	switch s.Provider {
	case "cloudsql":
		return "set the database flag " + name + " to " + value + " on the Cloud SQL instance"
	case "aurora":
		fix = "set " + name + " to " + value + " in the DB cluster parameter group"
	case "rds":
		fix = "set " + name + " to " + value + " in the DB parameter group"
	default:
		if fix = "ALTER SYSTEM SET " + name + " = " + value + ";"; !restart {
			return fix + " SELECT pg_reload_conf();"
		}
		return fix + " -- then restart the server"
	}
	if restart {
		fix += ", then reboot the writer"
	}
	return fix
}

// findings gathers the results of a preflight.
type findings []*connect.Problem

func (f *findings) add(rule, option, message, fix string) {
	*f = append(*f, &connect.Problem{Rule: rule, Option: option, Message: message, Fix: fix})
}

func (f *findings) warn(rule, option, message, fix string) {
	f.add(rule, option, message, fix)
	(*f)[len(*f)-1].Warning = true
}

// refusal joins the findings that are no warnings into one error, or is nil.
func (f findings) refusal() error {
	var all *connect.Problem
	for _, p := range f {
		switch {
		case p.Warning:
		case all == nil:
			all = new(*p)
		default:
			all.Message, all.Fix = all.Message+"\n"+p.Message, all.Fix+"\n"+p.Fix
		}
	}
	if all == nil {
		return nil
	}
	return all
}

// Check implements connect.Source.
func (s *source) Check(ctx context.Context, state string) ([]*connect.Problem, error) {
	var f findings
	srv, err := s.checkServer(ctx, &f)
	if err != nil || srv.Standby {
		return f, err
	}
	claimed := parseClaim(state).Slot == s.options.String(keySlot)
	if err := s.checkSlots(ctx, &f, srv, claimed); err != nil {
		return nil, err
	}
	v, err := s.publicationFor(ctx, s.bounded(), temporaryPrefix)
	if err != nil {
		return nil, err
	}
	s.checkTables(&f, srv, v, claimed && v.publication.OID != 0)
	return append(f, s.unmatched(v)...), nil
}

// unmatched goes by the listing, since an entry may name a partition of a selected table.
func (s *source) unmatched(v *catalogView) []*connect.Problem {
	database := s.db.config.Database
	var ids []change.TableID
	for _, t := range v.listing {
		if s.selects(t.Schema, t.Name) {
			ids = append(ids, change.TableID{Namespace: database, Schema: t.Schema, Name: t.Name})
		}
	}
	return common.Unmatched(s.include, ids, func(entry *spec.Selector, id change.TableID) bool {
		return entry.Within(database, s.options.String("schema-name")).Match(id)
	})
}

func (s *source) checkServer(ctx context.Context, f *findings) (server, error) {
	rows, err := collect(ctx, s.db.pool, pgx.RowToStructByPos[server], serverQuery)
	if err != nil {
		return server{}, s.db.explain(err)
	}
	srv, at, user := rows[0], s.db.address(), quote(s.db.config.User)
	if srv.Standby {
		f.add("standby", "hostname", at+" is a standby, and cdc reads from the primary", "set hostname to the primary")
	}
	if srv.WALLevel != "logical" {
		f.add("wal-level", "", "wal_level is "+srv.WALLevel+" at "+at+", and must be logical", srv.set("wal_level", "logical", true))
	}
	if srv.Senders == 0 {
		f.add("wal-senders", "", "max_wal_senders is 0 at "+at+", so nothing can replicate", srv.set("max_wal_senders", "10", true))
	}
	if !srv.Replicates {
		fix := "ALTER ROLE " + user + " REPLICATION;"
		if srv.Provider == "rds" || srv.Provider == "aurora" {
			fix = "GRANT rds_replication TO " + user + ";"
		}
		f.add("grants", "username", "user "+user+" may not replicate", fix)
	}
	return srv, nil
}

func (s *source) checkSlots(ctx context.Context, f *findings, srv server, claimed bool) error {
	slots, err := s.slots(ctx, "")
	if err != nil {
		return err
	}
	name, exists := s.options.String(keySlot), false
	for _, other := range slots {
		switch {
		case other.Name == name && !s.bounded():
			if exists = true; !claimed && !s.fromSlot() {
				*f = append(*f, foreignSlot(other))
			} else if claimed && other.Invalid != "" {
				*f = append(*f, invalidSlot(other))
			}
		case other.PID == 0 && other.Database != "":
			f.warn("leaked-slot", "", fmt.Sprintf("nothing is reading the slot %s, which holds back %d MiB of WAL", other.Name, other.Held>>20),
				"if it is abandoned, run: "+dropSlotSQL(other.Name))
		}
	}
	if !exists && len(slots) >= srv.MaxSlots {
		f.add("free-slots", keySlot, fmt.Sprintf("all %d replication slots of %s are taken", srv.MaxSlots, s.db.address()),
			srv.set("max_replication_slots", fmt.Sprint(srv.MaxSlots+10), true))
	}
	if srv.KeepSize == "-1" && !s.bounded() {
		f.warn("wal-retention", "", "max_slot_wal_keep_size is unlimited, so a stopped pipeline can fill the server's disk",
			srv.set("max_slot_wal_keep_size", "102400", false)+" -- in MB: choose what the disk can spare")
	}
	return nil
}

// checkTables judges the selected tables and their publication. For a pipeline
// that is under way, a new table that cannot join is only a warning.
func (s *source) checkTables(f *findings, srv server, v *catalogView, underWay bool) {
	p := v.publication
	if len(v.tables) == 0 && !underWay {
		f.add("no-tables", "tables", "no table of database "+quote(s.db.config.Database)+" matches "+s.include.String(),
			`correct tables; shop.public.\.* is every table of the schema public in the database shop`)
	}
	if problem := p.incomplete(); problem != nil {
		*f = append(*f, problem)
	}
	if p.OID == 0 && len(v.tables) > 0 {
		s.checkCreate(f, srv, v)
	}
	for _, r := range v.tables {
		problems := s.obstacles(r, p, s.options.String(keySlot))
		for _, problem := range problems {
			problem.Warning, problem.Err = underWay, connect.ErrLeftOut
		}
		*f = append(*f, problems...)
		for _, a := range r.Columns {
			if len(r.Key) == 0 && !p.logs(a) {
				f.warn("generated-column", "tables", "the generated column "+quote(a.Name)+" of "+r.quoted()+" is left out: the log lacks it, and there is no key to read it back by",
					"give the table a primary key")
			}
		}
	}
}

// obstacles lists what a person must do before the pipeline that reads slot can follow a table.
func (s *source) obstacles(r *relation, p *publication, slot string) findings {
	problems := s.unfit(r, p)
	if problem := p.withholds(r); problem != nil && p.OID != 0 && !mayAdd(r, p, slot) {
		problems = append(problems, problem)
	}
	return problems
}

func mayAdd(r *relation, p *publication, slot string) bool {
	return p.ownedBy(slot) && r.Owned && len(p.lacks(r)) > 0
}

func (s *source) checkCreate(f *findings, srv server, v *catalogView) {
	p, user := v.publication, quote(s.db.config.User)
	var why string
	switch i := slices.IndexFunc(v.tables, func(r *relation) bool { return !r.Owned }); {
	case s.options.String(keyAutocreate) == "disabled":
		why = keyAutocreate + " is disabled"
	case i >= 0:
		why = "user " + user + " cannot create it without owning " + v.tables[i].quoted()
	case !srv.Create:
		f.add("grants", "username", "user "+user+" may not create the publication "+quote(p.name),
			"GRANT CREATE ON DATABASE "+quote(s.db.config.Database)+" TO "+user+";")
		return
	default:
		return
	}
	wanted := *p
	wanted.name = s.publicationName()
	f.add("publication", keyPublication, "there is no publication "+quote(wanted.name)+" of the selected tables, and "+why,
		"as the tables' owner, run: "+wanted.createSQL(p.lacksAll(v.tables)))
}

// unfit lists what keeps a table from being captured, or would make publishing it break the application.
func (s *source) unfit(r *relation, p *publication) findings {
	var f findings
	name, user := r.quoted(), quote(s.db.config.User)
	if !r.Readable {
		f.add("grants", "username", "user "+user+" may not read "+name,
			"GRANT USAGE ON SCHEMA "+quote(r.Schema)+" TO "+user+"; GRANT SELECT ON "+name+" TO "+user+";")
	}
	if r.Hidden {
		f.add("row-security", "username", "row security hides rows of "+name+" from user "+user, "ALTER ROLE "+user+" BYPASSRLS;")
	}
	if len(r.Columns) == 0 {
		f.add("no-columns", "tables", name+" has no columns", "leave it out with tables.exclude")
	}
	stores := r.Parts
	if !r.Partitioned {
		stores = []partition{{Schema: r.Schema, Name: r.Name, File: 1, Unlogged: r.Unlogged, identity: r.identity}}
	}
	for _, part := range stores {
		f.checkStore(r, part)
	}
	for _, a := range r.Columns {
		// From Postgres 18, such a column in the identity makes the server reject updates.
		if !p.logs(a) && (slices.Contains(r.Key, a.Name) || r.Full && p.version >= 180000 && len(p.lacks(r)) > 0) {
			f.add("replica-identity", "tables", "the replica identity of "+name+" includes the generated column "+quote(a.Name)+", which the log lacks",
				"ALTER TABLE "+name+" REPLICA IDENTITY USING INDEX <a unique index without it>;")
		}
	}
	return f
}

// checkStore judges a table that holds rows of r: r itself, or a partition.
func (f *findings) checkStore(r *relation, part partition) {
	name := quote(part.Schema, part.Name)
	full := "ALTER TABLE " + name + " REPLICA IDENTITY FULL;"
	switch {
	case part.Foreign:
		f.add("foreign-partition", "tables", "the partition "+name+" is a foreign table, whose changes are not logged", "select the other partitions instead of "+r.quoted())
	case part.File == 0:
	case part.Unlogged:
		f.add("unlogged-table", "tables", name+" is unlogged, so its changes are not in the log", "ALTER TABLE "+name+" SET LOGGED;")
	case part.Full:
	case len(part.Key) == 0:
		f.add("replica-identity", "tables", name+" has no replica identity, so Postgres rejects every UPDATE and DELETE on it while it is published",
			full+" -- or give it a primary key that is not deferrable, with REPLICA IDENTITY DEFAULT")
	case !sameSet(part.Key, r.Key):
		f.add("replica-identity", "tables", "the partition "+name+" identifies rows by ("+strings.Join(part.Key, ", ")+"), unlike "+r.quoted(), full)
	}
}

func sameSet(a, b []string) bool {
	return len(a) == len(b) && !slices.ContainsFunc(a, func(name string) bool { return !slices.Contains(b, name) })
}
