package bigquery

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	bq "google.golang.org/api/bigquery/v2"
	"google.golang.org/api/option"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"

	"cdc/connectors/conformance/sinktest"
	"cdc/connectors/warehouse"
	"cdc/pipeline/change"
	"cdc/pipeline/connect"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func encoderOf(t testing.TB, table *change.Table) *encoder {
	layout, err := dialect.Lay(table, dialect.Before(connect.Step{Table: table}))
	must(t, err)
	return newEncoder(warehouse.Target{Layout: layout, Era: 255}, false)
}

var prices = &change.Table{ID: change.TableID{Schema: "shop", Name: "prices"}, Key: []int{0}, Columns: []change.Column{
	{Name: "id", Type: change.Type{Kind: change.Int}},
	{Name: "list price", Type: change.Type{Kind: change.Decimal, Precision: 6, Scale: 2}},
	{Name: "at", Type: change.Type{Kind: change.TimestampLTZ, Precision: 6}},
}}

func TestRowsAreMessagesOfTheirDescriptor(t *testing.T) {
	e := encoderOf(t, prices)
	file, err := protodesc.NewFile(&descriptorpb.FileDescriptorProto{Name: new("row"), MessageType: []*descriptorpb.DescriptorProto{e.message}}, nil)
	must(t, err)
	row := change.NewRow(change.IntValue(-1), change.StringValue("1.50"), change.Value{Tag: change.Inline, N: -1, Nanos: 1000})
	for op, want := range map[int64]string{
		warehouse.Put:    `{"id":"-1","_cdc_field_2":"1.5","at":"-999999","_CHANGE_TYPE":"UPSERT","_CHANGE_SEQUENCE_NUMBER":"ff/10"}`,
		warehouse.Remove: `{"id":"-1","_CHANGE_TYPE":"DELETE","_CHANGE_SEQUENCE_NUMBER":"ff/10"}`,
	} {
		message := dynamicpb.NewMessage(file.Messages().Get(0))
		must(t, proto.Unmarshal(e.appendRow(nil, &row, op, 16), message))
		if got := strings.ReplaceAll(protojson.MarshalOptions{UseProtoNames: true}.Format(message), " ", ""); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestNamesAndValuesStayInTheirQuotes(t *testing.T) {
	table := &change.Table{ID: change.TableID{Schema: "shop", Name: "a`; --\\"}, Columns: []change.Column{{Name: "it's", Type: warehouse.Text}}}
	got := Sink.Statements(connect.Step{
		Kind: connect.SetAside, Table: table, Copy: prices.ID, Scope: []connect.Equal{{Column: table.Columns[0], Value: change.StringValue("\\'\n")}},
	})
	if want := "CREATE TABLE `shop`.`prices` AS SELECT * FROM `shop`.`a\\`; --\\\\` AS _cdc_t WHERE `it\\'s` = '\\\\\\'\\x0a'"; got[0] != want {
		t.Errorf("got  %s\nwant %s", got[0], want)
	}
	if _, err := name(table.ID); err == nil {
		t.Error("a name that BigQuery does not allow is taken")
	}
}

var (
	owning  = &warehouse.Fence{Check: func(context.Context) error { return nil }}
	deposed = &warehouse.Fence{Check: func(context.Context) error { return connect.ErrFenced }}
)

// scripted is a server for the table prices that notes its statements. The first job of a line is someone else's.
// In table, NOW is the number of statements so far.
func scripted(t *testing.T, table, policies string) (*server, *[]string) {
	var statements []string
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request struct {
			bq.Job
			Query      string
			Clustering struct{ Fields []string }
		}
		_ = json.NewDecoder(r.Body).Decode(&request) // a GET has none
		switch path := r.URL.Path; {
		case r.Method == http.MethodPatch:
			statements = append(statements, fmt.Sprint("cluster by ", request.Clustering.Fields))
			fmt.Fprint(w, "{}")
		case strings.HasSuffix(path, "/prices"):
			fmt.Fprintf(w, `{"schema": {"fields": [{"description": "whose"}]}, %s}`, strings.ReplaceAll(table, "NOW", fmt.Sprint(len(statements))))
		case strings.HasSuffix(path, "/rowAccessPolicies"):
			fmt.Fprintf(w, `{"rowAccessPolicies": [%s]}`, policies)
		case request.JobReference != nil && strings.HasSuffix(request.JobReference.JobId, "_0"):
			w.WriteHeader(http.StatusConflict)
		case request.JobReference != nil:
			statements = append(statements, request.Configuration.Query.Query)
			fmt.Fprint(w, "{}")
		default:
			statements = append(statements, cmp.Or(request.Query, "wait"+path[len(path)-2:]))
			fmt.Fprint(w, `{"jobComplete": true, "status": {"state": "DONE"}}`)
		}
	}))
	t.Cleanup(api.Close)
	service, err := bq.NewService(t.Context(), option.WithHTTPClient(api.Client()), option.WithEndpoint(api.URL))
	must(t, err)
	return &server{project: "p", api: service}, &statements
}

func TestAReplacedTableIsFreshAndKeepsItsSettings(t *testing.T) {
	s, got := scripted(t, `"maxStaleness": "0-0 0 0:10:0", "labels": {"a": "b"}, "clustering": {"fields": ["at", "id"]}`, "")
	step := connect.Step{Kind: connect.DropColumn, Table: prices, Column: "at"}
	must(t, s.Run(t.Context(), step, dialect.Before(step), owning))
	if want := []string{
		"cluster by []", "ALTER TABLE `shop`.`prices` SET OPTIONS (max_staleness = NULL)", "wait_0",
		"CREATE OR REPLACE TABLE `shop`.`prices` (`id` INT64 NOT NULL OPTIONS (description = 'whose'), `list price` NUMERIC(6, 2), PRIMARY KEY (`id`) NOT ENFORCED)" +
			" OPTIONS (labels = [('a', 'b')]) AS SELECT `id` AS `id`, `list price` AS `list price` FROM `shop`.`prices` AS _cdc_t", "wait_1",
		"ALTER TABLE `shop`.`prices` SET OPTIONS (max_staleness = INTERVAL '0-0 0 0:10:0' YEAR TO SECOND)", "cluster by [id]",
	}; !slices.Equal(*got, want) {
		t.Errorf("got  %q\nwant %q", *got, want)
	}
}

func TestADeposedOwnerChangesNoTable(t *testing.T) {
	for _, kind := range []connect.StepKind{connect.Clear, connect.DropTable, connect.AddColumn} {
		step := connect.Step{Kind: kind, Table: prices, Column: "at"}
		s, got := scripted(t, `"creationTime": "NOW"`, "")
		if err := s.Run(t.Context(), step, dialect.Before(step), deposed); !errors.Is(err, connect.ErrFenced) {
			t.Errorf("an owner that was deposed before %s gets %v", kind, err)
		}
		if err := s.Run(t.Context(), step, dialect.Before(step), owning); !errors.Is(err, warehouse.ErrStale) {
			t.Errorf("an owner whose successor has done %s gets %v", kind, err)
		}
		if !slices.Equal(*got, []string{"wait_0"}) {
			t.Errorf("they ran %q", *got)
		}
	}
}

func TestAnOwnerThatWakesInACommitStreamsNoMore(t *testing.T) {
	s, e := new(server), encoderOf(t, prices)
	s.checked.Store(time.Now().Add(-time.Minute).UnixNano())
	l := &load{server: s, Target: warehouse.Target{Layout: e.Layout, Fence: deposed}, encoder: e, ends: []int64{0, 0}}
	var err error
	l.spool, err = warehouse.Spool()
	must(t, err)
	defer l.Close()
	if err := l.append(t.Context(), nil, "", 0, false); !errors.Is(err, connect.ErrFenced) {
		t.Errorf("its next request gets %v", err)
	}
	if err := l.retry(t.Context(), status.Error(codes.NotFound, "gone"), true, time.Now(), 0); !errors.Is(err, connect.ErrFenced) {
		t.Errorf("a further try gets %v", err)
	}
}

func TestAnotherKeyIsRefused(t *testing.T) {
	found := dialect.Before(connect.Step{Table: prices})
	found.Key = []int{1}
	layout, err := dialect.Lay(prices, found)
	must(t, err)
	if _, err := new(server).Load(warehouse.Target{Layout: layout}); err == nil {
		t.Error("changes would be applied by another column")
	}
}

func TestAProtectedTableIsNotReplaced(t *testing.T) {
	for table, policies := range map[string]string{
		`"type": "TABLE"`: "{}", `"timePartitioning": {}`: "", `"schema": {"fields": [{"policyTags": {"names": ["pii"]}}]}`: "",
	} {
		s, got := scripted(t, table, policies)
		step := connect.Step{Kind: connect.Clear, Table: prices}
		if _, ok := errors.AsType[*connect.Problem](s.Run(t.Context(), step, dialect.Before(step), owning)); !ok || len(*got) > 0 {
			t.Errorf("with %s it ran %q", table, *got)
		}
	}
}

func TestCredentialsGoNowhereWithoutTLS(t *testing.T) {
	if checkEndpoint("http://a.example") == nil {
		t.Error("another host is reached without TLS")
	}
	options, err := Sink.Options.Values(map[string]string{"project": "p", keyEndpoint: "http://127.0.0.1:1", keyStorage: "http://127.0.0.1:1"})
	must(t, err)
	if _, err := tokens(t.Context(), options); err == nil || !strings.Contains(err.Error(), "without TLS") {
		t.Errorf("default credentials were looked for: %v", err)
	}
}

func BenchmarkEncode(b *testing.B) {
	table, rows := sinktest.Orders(50_000)
	e := encoderOf(b, table)
	var message []byte
	b.ReportAllocs()
	for b.Loop() {
		must(b, e.Check(&connect.Write{Upserts: rows}))
		for i := range rows {
			message = e.appendRow(message[:0], &rows[i], warehouse.Put, int64(i))
		}
	}
	b.ReportMetric(float64(b.N*len(rows))/b.Elapsed().Seconds(), "rows/s")
}
