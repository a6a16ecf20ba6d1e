package conformance

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"cdc/connectors/conformance/oracle"
	"cdc/connectors/sandbox"
	"cdc/connectors/sandbox/sandboxtest"
)

const damagedBySQL = "it damages the sink with SQL; see TestElasticsearchIsRepaired"

func init() {
	furtherSinks["elasticsearch"] = further[sink]{open: elasticsearchSink, unfit: map[string]string{
		"TestReconcileMutations": damagedBySQL, "TestRepairSurvives": damagedBySQL,
	}}
}

// searchServer is OpenSearch, as a user's program sees it.
type searchServer struct{ url string }

var openSearchAddress = func(t *testing.T) string { return sandboxtest.Shared(t, sandbox.Spec{Kind: "opensearch"}).Addr() }

func elasticsearchSink(t *testing.T) *sink {
	server, prefix := searchServer{"http://" + openSearchAddress(t)}, sandboxtest.Name("out")
	t.Cleanup(func() { check(t, server.call(http.MethodDelete, "/"+prefix+".*", "", nil)) }) // indices slow a node down
	return server.sink(prefix)
}

func (s searchServer) sink(prefix string) *sink {
	return &sink{
		block: block{"type": "elasticsearch", "hosts": s.url, "index": prefix + `.\.*`},
		read:  func(_, name string) (*oracle.Table, error) { return s.read(prefix + "." + strings.ToLower(name)) },

		piecemeal: true,
	}
}

func (s searchServer) call(method, path, body string, into any) error {
	request, err := http.NewRequest(method, s.url+path, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if reply.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("%s %s: %s", method, path, reply.Status)
	}
	decoder := json.NewDecoder(reply.Body)
	decoder.UseNumber()
	return decoder.Decode(&into)
}

// read returns an index's documents, with a column for each mapped field.
func (s searchServer) read(index string) (*oracle.Table, error) {
	path := "/" + url.PathEscape(index)
	var indices map[string]struct {
		Mappings struct {
			Properties map[string]struct{ Type string }
		}
	}
	if err := s.call(http.MethodGet, path+"/_mapping", "", &indices); err != nil {
		return nil, err
	}
	table := new(oracle.Table)
	for _, definition := range indices {
		for name, field := range definition.Mappings.Properties {
			column := oracle.Column{Name: name, Type: "opensearch"}
			if field.Type == "binary" {
				column.Class = oracle.Bytes
			}
			table.Columns = append(table.Columns, column)
		}
	}
	err := s.call(http.MethodPost, path+"/_refresh", "", nil)
	for path, body := path+"/_search?scroll=1m", `{"size":5000,"sort":"_doc"}`; err == nil; {
		var page struct {
			Scroll string `json:"_scroll_id"`
			Hits   struct {
				Hits []struct {
					Source map[string]any `json:"_source"`
				}
			}
		}
		err = s.call(http.MethodPost, path, body, &page)
		for _, hit := range page.Hits.Hits {
			row := make([]*string, len(table.Columns))
			for i, column := range table.Columns {
				row[i] = searchValue(column, hit.Source[column.Name])
			}
			table.Rows = append(table.Rows, row)
		}
		if err == nil && len(page.Hits.Hits) < 5000 {
			return table, s.call(http.MethodDelete, "/_search/scroll/"+page.Scroll, "", nil)
		}
		path, body = "/_search/scroll?scroll=1m", `{"scroll_id":"`+page.Scroll+`"}`
	}
	return nil, err
}

func searchValue(column oracle.Column, value any) *string {
	switch v := value.(type) {
	case nil:
		return nil
	case bool:
		return new(map[bool]string{false: "0", true: "1"}[v])
	case string:
		if bytes, err := base64.StdEncoding.DecodeString(v); err == nil && column.Class == oracle.Bytes {
			return new(string(bytes))
		}
	}
	return new(fmt.Sprint(value))
}

func TestElasticsearchIsRepaired(t *testing.T) {
	if !slices.Contains(due(t, furtherSinks, ""), "elasticsearch") {
		t.Skip("it runs with the tag full, or with CDC_TEST_ONLY=elasticsearch")
	}
	t.Parallel()
	p := between(t, "postgres", "elasticsearch")
	p.createAccounts(20)
	p.exec(append(p.keyless("twins", "n BIGINT"), "INSERT INTO twins VALUES (1), (1)")...)
	p.catchUp()
	server, prefix := searchServer{p.sink.block["hosts"].(string)}, "/"+strings.TrimSuffix(p.sink.block["index"].(string), `\.*`)
	for range 3 { // so that its version passes the pipeline's next
		check(t, server.call(http.MethodPost, prefix+"accounts/_update/1", `{"doc":{"balance":"7","note":"wrong"},"detect_noop":false}`, nil))
	}
	check(t, server.call(http.MethodDelete, prefix+"accounts/_doc/2", "", nil))
	check(t, server.call(http.MethodPut, prefix+"accounts/_doc/99", `{"id":99}`, nil))
	check(t, server.call(http.MethodPost, prefix+"twins/_doc", `{"n":1}`, nil))
	want := []string{"changed id=1 [balance note]", "extra id=99 []", "extra n=1 []", "missing id=2 []"}
	if got := p.reconcile().found(); !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
	p.expectEqual("--repair", "--yes")
	check(t, p.diff())

	check(t, server.call(http.MethodPut, prefix+"accounts/_doc/stray", `{"id":3}`, nil))
	p.command("reconcile").expectExit(exitFailed, "DELETE "+prefix+"accounts/_doc/stray")
}
