package mongodb

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readconcern"

	"cdc/pipeline/change"
	"cdc/pipeline/connect"
	"cdc/pipeline/spec"
)

const (
	idColumn, documentColumn = "_id", "document"
	// wireVersion6 is that of MongoDB 6.0, whose streams first show the creation of a collection.
	wireVersion6 = 17
	// shortOplog is less than a pipeline may well be down for.
	shortOplog = 24 * time.Hour
)

type source struct {
	client  *mongo.Client
	options spec.Values
	selection
	// fed is the time of the last event that the log has begun to feed. No read is older.
	fed atomic.Uint64
}

func open(ctx context.Context, cfg connect.Config) (connect.Source, error) {
	s := &source{options: cfg.Options}
	var databasesErr, collectionsErr, err error
	s.databases, databasesErr = parseNames(cfg.Options.String(keyDatabase))
	s.collections, collectionsErr = parseNames(cfg.Options.String(keyCollection))
	if err = errors.Join(databasesErr, collectionsErr); err != nil {
		return nil, err
	}
	if s.client, err = dial(cfg.Options); err != nil {
		return nil, err
	}
	if _, err := s.hello(ctx); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *source) Close() {
	ctx, cancel := parting(context.Background())
	defer cancel()
	_ = s.client.Disconnect(ctx) // the server also notices
}

// primary is what the primary says of itself.
type primary struct {
	SetName        string
	Msg            string
	MaxWireVersion int
	LastWrite      struct{ OpTime, MajorityOpTime struct{ TS bson.Timestamp } }
}

// head is the time of the last write, and settled that of the last which a majority has.
func (p primary) head() moment    { return momentOf(p.LastWrite.OpTime.TS) }
func (p primary) settled() moment { return momentOf(p.LastWrite.MajorityOpTime.TS) }

func (s *source) hello(ctx context.Context) (p primary, _ error) {
	if err := s.client.Database("admin").RunCommand(ctx, bson.M{"hello": 1}).Decode(&p); err != nil {
		return p, s.explain(err)
	}
	unfit := &connect.Problem{Rule: "replica-set", Option: keyHosts}
	switch {
	case p.Msg == "isdbgrid":
		unfit.Message = "the server is the router of a sharded cluster, and cdc reads only replica sets"
	case p.SetName == "":
		unfit.Message, unfit.Fix = "the server is in no replica set, so it has no change stream", "start it with --replSet rs0 and run rs.initiate(); one member is enough"
	case p.MaxWireVersion < wireVersion6:
		unfit.Rule, unfit.Message, unfit.Fix = "server-version", "the server is older than MongoDB 6.0", "upgrade it"
	default:
		return p, nil
	}
	return p, unfit
}

func (s *source) Head(ctx context.Context) (change.Position, error) {
	p, err := s.hello(ctx)
	return p.head().position(), err
}

func (s *source) Reached(at, target change.Position) bool {
	a, atErr := parseMoment(at)
	b, targetErr := parseMoment(target)
	return atErr == nil && targetErr == nil && a >= b
}

// newTable describes a collection. Its UUID tells it from others that have had its name.
func newTable(id change.TableID, uuid []byte) *change.Table {
	return &change.Table{ID: id, Key: []int{0}, Detail: hex.EncodeToString(uuid), Columns: []change.Column{
		{ID: 1, Name: idColumn, Type: change.Type{Kind: change.String}, NotNull: true},
		{ID: 2, Name: documentColumn, Type: change.Type{Kind: change.JSON}},
	}}
}

// catalog is the selected collections.
type catalog struct {
	tables []*change.Table
	// series are the time series among them, which no change stream shows.
	series []change.TableID
	// imageless counts the tables whose documents are not kept as each change left them.
	imageless int
}

func (s *source) catalog(ctx context.Context) (c catalog, err error) {
	databases := s.databases.literals
	if !s.databases.listed() {
		if databases, err = s.client.ListDatabaseNames(ctx, bson.M{}, options.ListDatabases().SetAuthorizedDatabases(true)); err != nil {
			return c, s.explain(err)
		}
	}
	for _, database := range slices.Compact(slices.Sorted(slices.Values(databases))) {
		if !s.hasDatabase(database) {
			continue
		}
		found, err := s.client.Database(database).ListCollectionSpecifications(ctx, bson.M{})
		if err != nil {
			return c, s.explain(err)
		}
		slices.SortFunc(found, func(a, b mongo.CollectionSpecification) int { return strings.Compare(a.Name, b.Name) })
		for _, f := range found {
			switch id := (change.TableID{Schema: database, Name: f.Name}); {
			case !s.has(id):
			case f.Type == "timeseries":
				c.series = append(c.series, id)
			case f.Type == "collection":
				c.tables = append(c.tables, newTable(id, cmp.Or(f.UUID, new(bson.Binary)).Data))
				if kept, _ := f.Options.Lookup("changeStreamPreAndPostImages", "enabled").BooleanOK(); !kept {
					c.imageless++
				}
			}
		}
	}
	return c, nil
}

func (s *source) Tables(ctx context.Context) ([]*change.Table, error) {
	c, err := s.catalog(ctx)
	return c.tables, err
}

func (s *source) Check(ctx context.Context, state string) (problems []*connect.Problem, _ error) {
	var problem *connect.Problem
	if _, err := s.mode(); errors.As(err, &problem) {
		problems = append(problems, problem)
	}
	c, err := s.catalog(ctx)
	if err == nil {
		err = s.tryStream(ctx)
	}
	if errors.As(err, &problem) {
		return append(problems, problem), nil
	} else if err != nil {
		return nil, err
	}
	if len(c.tables) == 0 && state == "" {
		problems = append(problems, &connect.Problem{
			Rule: "no-tables", Option: keyCollection, Message: "no collection that the account can see matches database and collection",
			Fix: "check the names, in which case counts, or create the collection first; views and time series cannot be captured",
		})
	} else {
		problems = append(problems, s.unmatched(c)...)
	}
	for _, id := range c.series {
		problems = append(problems, &connect.Problem{
			Rule: "time-series", Option: keyCollection, Warning: true, Err: connect.ErrLeftOut,
			Message: fmt.Sprintf("%s is a time series, which no change stream shows, and is left out", id), Fix: "narrow collection so that it does not match",
		})
	}
	oldest, err := s.oldest(ctx)
	if window := time.Since(oldest.time()); oldest > 0 && window < shortOplog {
		problems = append(problems, &connect.Problem{
			Rule: "log-retention", Warning: true,
			Message: fmt.Sprintf("the oplog reaches back only %s, so a pipeline that is stopped for longer has to copy again", window.Round(time.Minute)),
			Fix:     "on each member: db.adminCommand({replSetResizeOplog: 1, minRetentionHours: 72})",
		})
	}
	return problems, err
}

// unmatched warns of each entry of database and collection that selects nothing. It may be misspelt, or yet to be created.
func (s *source) unmatched(c catalog) (problems []*connect.Problem) {
	ids := slices.Clone(c.series)
	for _, t := range c.tables {
		ids = append(ids, t.ID)
	}
	for _, key := range []string{keyDatabase, keyCollection} {
		for _, entry := range spec.SplitPatterns(s.options.String(key)) {
			one, _ := parseNames(entry) // it was read as a part of its list
			only := selection{collections: one}
			if key == keyDatabase {
				only = selection{databases: one}
			}
			if !slices.ContainsFunc(ids, only.has) {
				problems = append(problems, &connect.Problem{
					Rule: "no-tables", Option: key, Warning: true, Message: fmt.Sprintf("the entry %q of %s selects no collection that the account can see", entry, key),
					Fix: "check the name, in which case counts; a collection that is created later joins then, and a view never does",
				})
			}
		}
	}
	return problems
}

func (s *source) tryStream(ctx context.Context) error {
	st, err := s.openStream(ctx, watch{operations: renames})
	if err == nil {
		st.close(ctx)
	}
	return err
}

// oldest returns the time of the oplog's first entry, or 0 if it has dropped none yet or the account may not look.
func (s *source) oldest(ctx context.Context) (moment, error) {
	var first struct {
		TS bson.Timestamp
		O  struct{ Msg any }
	}
	oplog := s.client.Database("local").Collection("oplog.rs", options.Collection().SetReadConcern(readconcern.Local()))
	err := oplog.FindOne(ctx, bson.M{}, options.FindOne().SetProjection(bson.M{"ts": 1, "o.msg": 1})).Decode(&first)
	if hasCode(err, codeUnauthorized) || first.O.Msg == "initiating set" {
		return 0, nil
	}
	return momentOf(first.TS), err
}

func (s *source) Retention(ctx context.Context, at change.Position) (connect.Retention, error) {
	r := connect.Retention{Room: -1}
	oldest, err := s.oldest(ctx)
	if oldest > 0 {
		r.Keeps, r.Lost = time.Since(oldest.time()), at != "" && !s.Reached(at, oldest.position())
	}
	return r, err
}

// Retire has nothing to do: a change stream leaves nothing on the server.
func (s *source) Retire(context.Context, string, bool) ([]string, error) { return nil, nil }
