package streamload

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"time"

	"cdc/connectors/ledger"
	"cdc/pipeline/change"
	"cdc/pipeline/connect"
)

// Each renewal is a load, and so a version of the ledger's one tablet, which the server has to compact.
var ledgerOptions = ledger.Options{Renew: 30 * time.Second, Poll: 2 * time.Second}

type sink struct {
	*Flavor
	Settings
	*ledger.Ledger
	client *Client
	db     *sql.DB

	zone                *time.Location
	headers, properties map[string]string
	labelPrefix         string
	bufferBytes         int
}

func (f *Flavor) open(ctx context.Context, cfg connect.Config) (_ connect.Sink, err error) {
	o := cfg.Options
	s := &sink{
		Flavor: f, Settings: f.Read(o), zone: cfg.Zone,
		properties: o.Prefixed(keyCreate), labelPrefix: o.String(keyLabel), bufferBytes: int(o.Int(keyBuffer)),
	}
	if s.zone == time.Local { // what is stored must not depend on the machine
		s.zone = time.UTC
	}
	if s.headers, err = headersOf(o); err != nil {
		return nil, err
	}
	if s.client, err = s.newClient(o); err != nil {
		return nil, err
	}
	if s.db, err = s.openSQL(ctx, o); err != nil {
		return nil, err
	}
	s.Ledger = ledger.New(&store{sink: s}, ledgerOptions)
	return s, nil
}

func (s *sink) Close() { s.db.Close() }

var versionPattern = regexp.MustCompile(`(\d+)\.(\d+)\.(\d+)`)

func (s *sink) Check(ctx context.Context) ([]*connect.Problem, error) {
	var problems []*connect.Problem
	err := s.query(ctx, s.Version, func(row []sql.RawBytes) error {
		m := versionPattern.FindStringSubmatch(string(row[0]))
		var version [3]int
		for i := 1; i < len(m); i++ {
			version[i-1], _ = strconv.Atoi(m[i])
		}
		if version != [3]int{} && slices.Compare(version[:], s.Oldest[:]) < 0 { // a build from source is 0.0.0
			problems = append(problems, &connect.Problem{
				Rule: "server-version", Message: fmt.Sprintf("%s is %s, and cdc needs %d.%d.%d or later", s.Title, m[0], s.Oldest[0], s.Oldest[1], s.Oldest[2]),
			})
		}
		if s.Lacks == nil {
			return nil
		}
		if p := s.Lacks(string(row[0]), s.properties); p != nil {
			problems = append(problems, p)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if _, err := s.client.Do(ctx, Request{Method: http.MethodGet, Path: "/api/health"}); err != nil {
		p := &connect.Problem{Rule: "connection", Option: s.FrontendsKey, Message: err.Error(), Fix: "name the frontends' HTTP port, which is 8030 by default"}
		errors.As(err, &p)
		p.Warning = p.Rule == "connection" // it may be back by the first load
		problems = append(problems, p)
	}
	if _, end := time.Now().In(s.zone).ZoneBounds(); !end.IsZero() {
		problems = append(problems, &connect.Problem{
			Rule: "repeated-hour", Warning: true, Fix: "set local-time-zone to UTC or a fixed offset",
			Message: fmt.Sprintf("instants are stored as the wall clock of %s, so those of the hour that it has twice are refused", s.zone),
		})
	}
	return problems, nil
}

func (s *sink) Describe(ctx context.Context, ids []change.TableID) (map[change.TableID]*change.Table, error) {
	found, err := s.definitions(ctx, ids)
	described := map[change.TableID]*change.Table{}
	for id, t := range found {
		if t.numbered() {
			t.columns = t.columns[1:]
		}
		described[id] = t.nearest()
	}
	return described, err
}

func (s *sink) Empty(ctx context.Context, id change.TableID) (bool, error) {
	some, err := s.Any(ctx, "SELECT 1 FROM "+qualified(id)+" LIMIT 1")
	return !some, err
}

func (s *sink) Records(ctx context.Context, pipeline, prefix string) (map[string][]byte, error) {
	records, err := s.Ledger.Records(ctx, pipeline, prefix)
	delete(records, underWayKey)
	delete(records, sessionKey)
	return records, err
}
