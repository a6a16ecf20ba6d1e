package bigquery

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"
	bq "google.golang.org/api/bigquery/v2"
	"google.golang.org/api/googleapi"

	"cdc/connectors/ledger"
	"cdc/connectors/warehouse"
	"cdc/pipeline/change"
)

func (s *server) Query(ctx context.Context, statement string, row func([][]byte) error) error {
	request := &bq.QueryRequest{
		Query: statement, UseLegacySql: new(false), RequestId: uuid.NewString(),
		FormatOptions: &bq.DataFormatOptions{UseInt64Timestamp: true},
	}
	first, err := call(ctx, func(...googleapi.CallOption) (*bq.QueryResponse, error) {
		response, err := s.api.Jobs.Query(s.project, request).Context(ctx).Do()
		if jobMayPass(err) {
			request.RequestId = uuid.NewString() // or the answer would be the same failed job
		}
		return response, err
	})
	if err != nil {
		return err
	}
	page := &bq.GetQueryResultsResponse{JobComplete: first.JobComplete, Schema: first.Schema, Rows: first.Rows, PageToken: first.PageToken}
	for {
		if row != nil {
			if err := deliver(page, row); err != nil {
				return err
			}
		}
		if page.JobComplete && (page.PageToken == "" || row == nil) {
			return nil
		}
		if page, err = s.results(ctx, first.JobReference, page.PageToken); err != nil {
			return err
		}
	}
}

// results waits up to ten seconds for a job, and fails if that has.
func (s *server) results(ctx context.Context, job *bq.JobReference, token string) (*bq.GetQueryResultsResponse, error) {
	request := s.api.Jobs.GetQueryResults(job.ProjectId, job.JobId).Location(job.Location).FormatOptionsUseInt64Timestamp(true)
	if token != "" {
		request.PageToken(token)
	}
	return call(ctx, request.Context(ctx).Do)
}

func deliver(page *bq.GetQueryResultsResponse, row func([][]byte) error) error {
	var cells [][]byte
	text := []byte{}
	for _, r := range page.Rows {
		cells, text = cells[:0], text[:0]
		for i, cell := range r.F {
			value, present := cell.V.(string)
			if !present {
				cells = append(cells, nil)
				continue
			}
			start := len(text)
			var err error
			if text, err = appendCell(text, page.Schema.Fields[i].Type, value); err != nil {
				return fmt.Errorf("BigQuery gave a %s that cannot be read", page.Schema.Fields[i].Type)
			}
			cells = append(cells, text[start:])
		}
		if err := row(cells); err != nil {
			return err
		}
	}
	return nil
}

func appendCell(dst []byte, typ, value string) ([]byte, error) {
	switch typ {
	case "BYTES":
		return base64.StdEncoding.AppendDecode(dst, []byte(value))
	case "TIMESTAMP":
		micros, err := strconv.ParseInt(value, 10, 64)
		return time.UnixMicro(micros).UTC().AppendFormat(dst, warehouse.Stamp), err
	case "DATETIME":
		return append(dst, strings.Replace(value, "T", " ", 1)...), nil
	default:
		return append(dst, value...), nil
	}
}

// Apply is one script, so that it ends whatever becomes of this process. BigQuery rolls back a
// script that fails, and cancels one of two that delete from the same table.
func (s *server) Apply(ctx context.Context, _, claim string, statements []string) error {
	return s.Query(ctx, "BEGIN TRANSACTION;\n"+claim+";\nIF @@row_count > 0 THEN\n"+strings.Join(statements, ";\n")+";\nEND IF;\nCOMMIT TRANSACTION;", nil)
}

// inTurn changes a table once every earlier job for it has ended, unless one of them has replaced it.
// A dead or deposed owner's job must not replace or drop a table that its successor has written to.
func (s *server) inTurn(ctx context.Context, id change.TableID, table *bq.Table, statement string) error {
	line := fmt.Sprintf("cdc_%x_%d", sha256.Sum256([]byte(dialect.Table(id))), table.CreationTime)
	for n, failures := 0, 0; ; n++ {
		job := &bq.Job{
			JobReference:  &bq.JobReference{ProjectId: s.project, JobId: line + "_" + strconv.Itoa(n), Location: table.Location},
			Configuration: &bq.JobConfiguration{Query: &bq.JobConfigurationQuery{Query: statement, UseLegacySql: new(false)}},
		}
		_, err := call(ctx, s.api.Jobs.Insert(s.project, job).Context(ctx).Do)
		earlier := errors.Is(err, ledger.ErrTaken)
		if err != nil && !earlier {
			return err
		}
		failure, err := s.await(ctx, job.JobReference)
		switch {
		case err != nil:
			return err
		case earlier:
			if now, err := s.table(ctx, id); now == nil || now.CreationTime != table.CreationTime {
				return cmp.Or(err, warehouse.ErrStale)
			}
		case !jobMayPass(failure) || failures == tries:
			return classify(failure)
		default:
			if err := pause(ctx, failures); err != nil {
				return err
			}
			failures++
		}
	}
}

// await returns how a job ended.
func (s *server) await(ctx context.Context, ref *bq.JobReference) (failure, _ error) {
	for try := 0; ; try++ {
		job, err := call(ctx, s.api.Jobs.Get(ref.ProjectId, ref.JobId).Location(ref.Location).Fields("status").Context(ctx).Do)
		if err != nil {
			return nil, err
		}
		if e := job.Status.ErrorResult; job.Status.State == "DONE" && e != nil {
			return &googleapi.Error{Message: e.Message, Errors: []googleapi.ErrorItem{{Reason: e.Reason, Message: e.Message}}}, nil
		} else if job.Status.State == "DONE" {
			return nil, nil
		}
		if err := pause(ctx, min(try, 3)); err != nil {
			return nil, err
		}
	}
}
