package bigquery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/oauth2"
	bq "google.golang.org/api/bigquery/v2"
	"google.golang.org/api/googleapi"
	"google.golang.org/grpc"

	"cdc/connectors/ledger"
	"cdc/connectors/sqlsink"
	"cdc/connectors/warehouse"
	"cdc/pipeline/change"
	"cdc/pipeline/connect"
)

type server struct {
	project, dataset, location string

	api    *bq.Service
	conn   *grpc.ClientConn
	tokens oauth2.TokenSource
	log    *slog.Logger
	// merged has the ids of the tables that are merged into. They stay so, since each return from streaming costs a copy.
	merged sync.Map
	// checked is when the last good check of the lease began, by the wall clock, which also runs while a machine sleeps.
	checked atomic.Int64
}

func (s *server) Close() { _ = s.conn.Close() }

// Sweep has nothing to do, since all that is staged is in the control dataset.
func (s *server) Sweep(context.Context, string, string) error { return nil }

// tries, with the waits of pause, outlast a rate limit's ten seconds.
const tries = 8

// pause waits before another try, from a quarter of a second up to about eight.
func pause(ctx context.Context, try int) error {
	wait := 250 * time.Millisecond << min(try, 5)
	select {
	case <-time.After(wait + rand.N(wait/4)): //nolint:gosec // jitter
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// call repeats a request through rate limits and passing faults, and classifies its last error.
func call[T any](ctx context.Context, request func(...googleapi.CallOption) (T, error)) (T, error) {
	for try := 0; ; try++ {
		result, err := request()
		if err == nil || try == tries-1 || !passing(err, try) || pause(ctx, try) != nil {
			return result, classify(err)
		}
	}
}

func reason(err error) string {
	if e, ok := errors.AsType[*googleapi.Error](err); ok && len(e.Errors) > 0 {
		return e.Errors[0].Reason
	}
	return ""
}

// passing gives a failure without any answer few tries, as the address may well be wrong.
func passing(err error, try int) bool {
	if e, ok := errors.AsType[*googleapi.Error](err); ok {
		return e.Code >= http.StatusInternalServerError || e.Code == http.StatusTooManyRequests || jobMayPass(err)
	}
	_, unanswered := errors.AsType[*url.Error](err)
	_, refused := errors.AsType[*oauth2.RetrieveError](err)
	return unanswered && !refused && try < 2
}

// jobMayPass reports whether a job has failed in such a way that a new one may not.
func jobMayPass(err error) bool {
	return slices.Contains([]string{"rateLimitExceeded", "jobRateLimitExceeded", "jobBackendError", "jobInternalError"}, reason(err))
}

const grants = "give the account roles/bigquery.dataEditor and roles/bigquery.jobUser on the project, and roles/bigquery.dataOwner on each dataset that it did not create"

func classify(err error) error {
	if e, ok := errors.AsType[*oauth2.RetrieveError](err); ok && e.Response.StatusCode < http.StatusInternalServerError {
		return &connect.Problem{Rule: "login", Option: keyCredentials, Err: err, Message: "Google refuses the credentials: " + e.Response.Status, Fix: "use a current key of an account that is enabled"}
	}
	e, ok := errors.AsType[*googleapi.Error](err)
	switch {
	case !ok:
		return err
	case e.Code == http.StatusNotFound || reason(err) == "notFound":
		return fmt.Errorf("%s (%w)", e.Message, warehouse.ErrMissing)
	case e.Code == http.StatusConflict:
		return fmt.Errorf("%s (%w)", e.Message, ledger.ErrTaken)
	case e.Code == http.StatusUnauthorized:
		return &connect.Problem{Rule: "login", Option: keyCredentials, Err: err, Message: "BigQuery says: " + e.Message}
	case slices.Contains([]string{"accessDenied", "billingNotEnabled", "accessNotConfigured"}, reason(err)):
		return &connect.Problem{Rule: "grants", Option: "project", Err: err, Message: "BigQuery says: " + e.Message, Fix: grants}
	}
	return err
}

// unless drops an error of one kind.
func unless(err, kind error) error {
	if errors.Is(err, kind) {
		return nil
	}
	return err
}

// table returns nil if there is none.
func (s *server) table(ctx context.Context, id change.TableID) (*bq.Table, error) {
	t, err := call(ctx, s.api.Tables.Get(s.project, id.Schema, id.Name).Context(ctx).Do)
	return t, unless(err, warehouse.ErrMissing)
}

// findDataset returns nil if there is none.
func (s *server) findDataset(ctx context.Context, name string) (*bq.Dataset, error) {
	if name == "" {
		return nil, nil
	}
	d, err := call(ctx, s.api.Datasets.Get(s.project, name).Context(ctx).Do)
	return d, unless(err, warehouse.ErrMissing)
}

// home is the location of new datasets. A statement cannot name tables of two locations.
func (s *server) home(ctx context.Context) (string, error) {
	location := s.location
	for _, name := range []string{s.dataset, sqlsink.ControlSchema} {
		d, err := s.findDataset(ctx, name)
		if err != nil {
			return "", err
		}
		if d != nil {
			location = cmp.Or(location, d.Location)
		}
	}
	return cmp.Or(location, "US"), nil
}

// create does something in a dataset and, if that is missing, creates it first.
func (s *server) create(ctx context.Context, dataset string, do func() error) error {
	if err := do(); !errors.Is(err, warehouse.ErrMissing) {
		return err
	}
	location, err := s.home(ctx)
	if err != nil {
		return err
	}
	d := &bq.Dataset{DatasetReference: &bq.DatasetReference{ProjectId: s.project, DatasetId: dataset}, Location: location}
	if _, err := call(ctx, s.api.Datasets.Insert(s.project, d).Context(ctx).Do); unless(err, ledger.ErrTaken) != nil {
		return err
	}
	return do()
}

func (s *server) Check(ctx context.Context) (problems []*connect.Problem, err error) {
	probe := &bq.QueryRequest{Query: "SELECT 1", UseLegacySql: new(false), DryRun: true, Location: s.location}
	if _, err := call(ctx, s.api.Jobs.Query(s.project, probe).Context(ctx).Do); err != nil {
		if p, ok := errors.AsType[*connect.Problem](err); ok {
			return []*connect.Problem{p}, nil
		}
		return nil, err
	}
	home, err := s.home(ctx)
	if err != nil {
		return nil, err
	}
	for _, name := range []string{s.dataset, sqlsink.ControlSchema} {
		d, err := s.findDataset(ctx, name)
		if err != nil {
			return nil, err
		}
		if d != nil && d.DefaultTableExpirationMs > 0 {
			problems = append(problems, &connect.Problem{
				Rule: "dataset-expiration", Message: fmt.Sprintf("BigQuery deletes the tables of dataset %s %s after they are created", name, time.Duration(d.DefaultTableExpirationMs)*time.Millisecond),
				Fix: "ALTER SCHEMA " + dialect.Quote(name) + " SET OPTIONS (default_table_expiration_days = NULL);",
			})
		}
		if d != nil && !strings.EqualFold(d.Location, home) {
			p := apart("dataset "+name, d.Location, home)
			p.Warning = true
			problems = append(problems, p)
		}
	}
	return problems, nil
}

func apart(what, location, other string) *connect.Problem {
	return &connect.Problem{
		Rule: "dataset-location", Option: "location",
		Message: fmt.Sprintf("%s is in %s and not in %s, but a table without a key, or with columns that the pipeline does not write, must be where dataset _cdc is", what, location, other),
		Fix:     "keep a project's pipelines in one location, or give the table a key and only the pipeline's columns",
	}
}

func (s *server) Define(ctx context.Context, id change.TableID) (*change.Table, error) {
	found, err := s.table(ctx, id)
	if found == nil {
		return nil, err
	}
	if found.Type != "TABLE" || found.Schema == nil {
		return nil, sqlsink.Reshaped(id, "it is no plain table with columns")
	}
	t := &change.Table{ID: id}
	for _, f := range found.Schema.Fields {
		t.Columns = append(t.Columns, change.Column{Name: f.Name, Type: described(f), NotNull: f.Mode == "REQUIRED"})
	}
	if c := found.TableConstraints; c != nil && c.PrimaryKey != nil {
		for _, name := range c.PrimaryKey.Columns {
			t.Key = append(t.Key, warehouse.Find(t, name))
		}
	}
	return t, nil
}

func (s *server) CreateView(ctx context.Context, name, query string) error {
	view := &bq.Table{
		TableReference: &bq.TableReference{ProjectId: s.project, DatasetId: sqlsink.ControlSchema, TableId: name},
		View:           &bq.ViewDefinition{Query: query, ForceSendFields: []string{"UseLegacySql"}},
	}
	return s.create(ctx, sqlsink.ControlSchema, func() error {
		_, err := call(ctx, s.api.Tables.Insert(s.project, sqlsink.ControlSchema, view).Context(ctx).Do)
		return err
	})
}

func (s *server) View(ctx context.Context, name string) (string, error) {
	t, err := s.table(ctx, warehouse.Control(name))
	if t == nil || t.View == nil {
		return "", cmp.Or(err, warehouse.ErrMissing)
	}
	return t.View.Query, nil
}

func (s *server) DropView(ctx context.Context, name string) error {
	return s.drop(ctx, warehouse.Control(name))
}

func (s *server) drop(ctx context.Context, id change.TableID) error {
	_, err := call(ctx, func(...googleapi.CallOption) (struct{}, error) {
		return struct{}{}, s.api.Tables.Delete(s.project, id.Schema, id.Name).Context(ctx).Do()
	})
	return unless(err, warehouse.ErrMissing)
}

func (s *server) Objects(ctx context.Context, prefix string) (names []string, _ error) {
	for token := ""; ; {
		page, err := call(ctx, s.api.Tables.List(s.project, sqlsink.ControlSchema).MaxResults(1000).PageToken(token).Context(ctx).Do)
		if err != nil {
			return nil, unless(err, warehouse.ErrMissing)
		}
		for _, t := range page.Tables {
			if strings.HasPrefix(t.TableReference.TableId, prefix) {
				names = append(names, t.TableReference.TableId)
			}
		}
		if token = page.NextPageToken; token == "" {
			return names, nil
		}
	}
}
