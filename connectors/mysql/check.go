package mysql

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"cdc/connectors/common"
	"cdc/connectors/mysql/binlog"
	"cdc/connectors/mysql/ddl"
	"cdc/connectors/mysql/wire"
	"cdc/pipeline/change"
	"cdc/pipeline/connect"
	"cdc/pipeline/spec"
)

// provider is who runs a server, which decides how a setting is changed.
type provider uint8

const (
	selfManaged provider = iota
	rds
	aurora
	cloudSQL
)

func (s *server) provider() provider {
	switch {
	case s.settings["aurora_version"] != "":
		return aurora
	case strings.Contains(s.settings["basedir"], "rdsdbbin"):
		return rds
	case strings.Contains(s.settings["version"], "-google"):
		return cloudSQL
	}
	return selfManaged
}

// setting says how to give a global variable a value.
func (s *server) setting(name, value string) string {
	switch p := s.provider(); {
	case p == aurora:
		return fmt.Sprintf("set %s to %s in the DB cluster parameter group, and reboot the writer", name, value)
	case p == rds:
		return fmt.Sprintf("set %s to %s in the DB parameter group", name, value)
	case p == cloudSQL:
		return fmt.Sprintf("add the database flag %s=%s to the Cloud SQL instance", name, strings.ToLower(value))
	case s.MariaDB || s.version < 80000:
		return fmt.Sprintf("SET GLOBAL %s = %s; and put the same in the server's configuration file", name, value)
	}
	return fmt.Sprintf("SET PERSIST %s = %s;", name, value)
}

func (s *server) binlogOff() *connect.Problem {
	fix := map[provider]string{
		selfManaged: "start the server with --log-bin --server-id=1 --binlog-format=ROW",
		rds:         "turn on automated backups: aws rds modify-db-instance --db-instance-identifier NAME --backup-retention-period 1 --apply-immediately",
		aurora:      s.setting("binlog_format", "ROW"),
		cloudSQL:    "turn on point-in-time recovery: gcloud sql instances patch NAME --enable-bin-log",
	}
	return &connect.Problem{Rule: "log-bin", Message: "MySQL at " + s.login.Address + " writes no binlog: log_bin is OFF", Fix: fix[s.provider()]}
}

func (s *server) retentionFix() string {
	switch p := s.provider(); {
	case p == rds, p == aurora:
		return "CALL mysql.rds_set_configuration('binlog retention hours', 168);"
	case p == cloudSQL:
		return "gcloud sql instances patch NAME --retained-transaction-log-days=7"
	case s.settings["binlog_expire_logs_seconds"] == "":
		return s.setting("expire_logs_days", "7")
	}
	return s.setting("binlog_expire_logs_seconds", "604800")
}

// preflight gathers findings.
type preflight struct {
	*source
	found []*connect.Problem
}

func (p *preflight) fail(rule, option, message, fix string) {
	p.found = append(p.found, &connect.Problem{Rule: rule, Option: option, Message: message, Fix: fix})
}

func (p *preflight) warn(rule, option, message, fix string) {
	p.fail(rule, option, message, fix)
	p.found[len(p.found)-1].Warning = true
}

// Check implements connect.Source.
func (s *source) Check(ctx context.Context, state string) ([]*connect.Problem, error) {
	p := &preflight{source: s}
	if s.settings["log_bin"] != "on" {
		return []*connect.Problem{s.binlogOff()}, nil
	}
	p.checkSettings(ctx)
	tables, err := s.selected(ctx)
	if err == nil && len(tables) == 0 && state == "" {
		p.fail("no-tables", "tables", "no table that the account can see matches tables",
			"check the pattern (db.\\.* is every table of db) and GRANT SELECT ON *.* TO "+literal(s.login.User)+";")
	}
	var ids []change.TableID
	for _, t := range tables {
		p.checkTable(t)
		ids = append(ids, t.ID)
	}
	p.found = append(p.found, common.Unmatched(s.include, ids, (*spec.Selector).Match)...)
	for _, err := range []error{err, p.checkAccess(ctx, tables), p.checkServerID(ctx, state)} {
		if problem, ok := errors.AsType[*connect.Problem](err); ok {
			p.found = append(p.found, problem)
		} else if err != nil {
			return nil, err
		}
	}
	return p.found, nil
}

func (p *preflight) checkSettings(ctx context.Context) {
	value := func(name string) string { return name + " is " + strings.ToUpper(p.settings[name]) }
	if p.version < 50700 {
		p.fail("server-version", "", "the server is MySQL "+p.settings["version"]+", and 5.7 or later is needed", "upgrade the server")
	}
	if p.settings["binlog_format"] != "row" {
		p.fail("binlog-format", "", value("binlog_format")+", and must be ROW for the binlog to hold rows", p.setting("binlog_format", "ROW"))
	}
	if image := p.settings["binlog_row_image"]; image == "minimal" || image == "noblob" {
		p.warn("binlog-row-image", "", value("binlog_row_image")+", so changed rows are read back and tables without a key are copied again at each change",
			p.setting("binlog_row_image", "FULL"))
	}
	if p.settings["binlog_row_value_options"] != "" {
		p.warn("binlog-row-image", "", value("binlog_row_value_options")+", so rows with edited JSON are read back", p.setting("binlog_row_value_options", "''"))
	}
	if keeps := p.keeps(ctx); keeps > 0 && keeps < 24*time.Hour {
		p.warn("log-retention", "", fmt.Sprintf("the server keeps its binlog for %s, so a pipeline stopped for longer must copy everything again", keeps), p.retentionFix())
	}
	if p.visibility == byRowLocks {
		fix := "turn on GTIDs (gtid_mode and enforce_gtid_consistency ON)"
		if p.version >= 80000 && p.settings["performance_schema"] == "on" {
			fix = "GRANT SELECT ON performance_schema.metadata_locks TO " + literal(p.login.User) + "; or " + fix
		}
		p.warn("locking-reads", "", "the server does not show when a commit becomes visible, so a copy briefly share-locks each chunk, which can delay writers", fix)
	}
}

func (p *preflight) checkTable(t *ddl.Table) {
	if t.Versioned {
		p.fail("system-versioning", "tables", fmt.Sprintf("%s is system-versioned, so its binlog holds history in place of changes", t.ID),
			"leave it out with tables.exclude")
	}
	if t.Engine != "innodb" && t.Key().Name == "" {
		p.warn("storage-engine", "tables", fmt.Sprintf("%s has no key and its engine has no snapshots, so it can be copied only while nothing writes to it", t.ID),
			"ALTER TABLE "+quoteTable(t.ID)+" ENGINE = InnoDB;")
	}
	if p.logsCascades() {
		return
	}
	for _, k := range t.Cascades() {
		p.warn("cascading-foreign-key", "tables",
			fmt.Sprintf("foreign key %s changes rows of %s without logging them, so they are read again when %s changes", k.Name, t.ID, k.Parent),
			"nothing is needed; to avoid the reads, change the child rows in the application")
	}
}

// checkAccess tries what a run does, since roles make SHOW GRANTS hard to judge.
func (p *preflight) checkAccess(ctx context.Context, tables []*ddl.Table) error {
	var end *binlog.Position
	err := p.with(ctx, func(c *wire.Conn) error {
		row, err := p.status(c)
		if err != nil {
			return err
		}
		end = &binlog.Position{File: row[0], Offset: binlog.FirstOffset, Server: p.name}
		p.checkFilters(tables, row[2], row[3])
		if err := p.checkRelay(c); err != nil {
			return err
		}
		for _, t := range tables {
			if err := c.Exec("SELECT * FROM " + quoteTable(t.ID) + " LIMIT 0"); err != nil && !isMissing(err) {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	c, _, err := p.openStream(ctx, binlog.Request{From: end, ReplicaID: ownReplicaID()})
	if err == nil {
		c.Close()
	}
	return err
}

func (p *preflight) checkFilters(tables []*ddl.Table, only, ignored string) {
	var seen []string
	for _, t := range tables {
		database := t.ID.Schema
		filtered := only != "" && !slices.Contains(strings.Split(only, ","), database) || only == "" && slices.Contains(strings.Split(ignored, ","), database)
		if filtered && !slices.Contains(seen, database) {
			seen = append(seen, database)
			p.fail("binlog-filter", "tables", "the server leaves the database "+database+" out of its binlog", "start the server without --binlog-do-db and --binlog-ignore-db")
		}
	}
}

func (p *preflight) checkRelay(c *wire.Conn) error {
	if p.settings["log_slave_updates"] != "off" && p.settings["log_replica_updates"] != "off" {
		return nil
	}
	statement := "SHOW SLAVE STATUS"
	if p.saysReplica() {
		statement = "SHOW REPLICA STATUS"
	}
	rows, err := c.Query(statement)
	if len(rows) > 0 {
		p.fail("replica-updates", "hostname", "the server is a replica that does not log what it replicates", "start it with --log-slave-updates, or read from its source")
	}
	if isDenied(err) { // MariaDB wants a privilege of its own
		return nil
	}
	return err
}

func (s *server) saysReplica() bool { return !s.MariaDB && s.version >= 80022 }

func (p *preflight) checkServerID(ctx context.Context, state string) error {
	if !p.options.Has(keyServerID) {
		return nil
	}
	const fix = "remove server-id, so that each run draws its own"
	id, err := firstServerID(p.options.String(keyServerID))
	if err != nil {
		return err
	}
	if int64(id) == number(p.settings["server_id"]) {
		p.fail("server-id", keyServerID, fmt.Sprintf("server-id %d is the server's own", id), fix)
	}
	statement := "SHOW SLAVE HOSTS"
	if p.saysReplica() {
		statement = "SHOW REPLICAS"
	}
	rows, err := p.query(ctx, statement)
	for _, row := range rows {
		// A pipeline that has run may be finding itself.
		if number(row[0]) == int64(id) && (row[1] != "cdc" || state == "") {
			p.warn("server-id", keyServerID, fmt.Sprintf("a reader with server-id %d is connected, and two with one id evict each other", id), fix)
		}
	}
	if isDenied(err) {
		return nil
	}
	return err
}
