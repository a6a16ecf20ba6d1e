//go:build full

package elasticsearch

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"cdc/connectors/conformance/sinktest"
	"cdc/pipeline/change"
	"cdc/pipeline/connect"
)

// overtake has r's owner do late. Its first request with the text waits while a successor takes over and does meanwhile.
func (r *rig) overtake(text string, late func(*rig) error, meanwhile func()) {
	r.Helper()
	var taken atomic.Bool
	held, released, ended := make(chan error, 2), make(chan struct{}), make(chan error, 1)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: address(r.T)})
	slow := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		if request.Body = io.NopCloser(bytes.NewReader(body)); bytes.Contains(body, []byte(text)) && !taken.Swap(true) {
			held <- nil
			<-released
		}
		proxy.ServeHTTP(w, request)
	}))
	r.Cleanup(slow.Close)
	direct := r.sink
	r.owner.Close()
	r.own(mustOpen(r.T, map[string]string{keyHosts: slow.URL}), r.Name())
	old := *r
	go func() {
		err := late(&old)
		held <- errors.Join(errors.New("no such request came"), err)
		ended <- err
	}()
	func() {
		defer close(released)
		must(r.T, <-held)
		sinktest.SeverLease(r.T, r.Name())
		r.own(direct, r.Name())
		meanwhile()
	}()
	if err := <-ended; !errors.Is(err, connect.ErrFenced) {
		r.Errorf("the old owner got %v", err)
	}
}

func (r *rig) commit(writes ...connect.Write) error {
	x, err := r.Begin(r.Context())
	for i := 0; i < len(writes) && err == nil; i++ {
		writes[i].Table = r.table
		err = x.Write(r.Context(), writes[i:i+1])
	}
	if err != nil {
		return err
	}
	return x.Commit(r.Context(), nil)
}

func (r *rig) documents() string {
	r.request(http.MethodPost, r.path+"/_refresh", "")
	return r.request(http.MethodGet, r.path+"/_search?filter_path=hits.hits._source,hits.total.value", "")
}

func TestALateWriteBringsBackNoRow(t *testing.T) {
	for name, key := range map[string][]int{"keyed": {0}, "keyless": nil} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.table.Key, r.table.ID.Schema, r.path = key, "tlate"+name, "/tlate"+name+".notes"
			r.request(http.MethodPut, r.path, `{"settings":{"gc_deletes":"0s"}}`)
			r.step(connect.Step{Kind: connect.CreateTable})
			rows := []change.Row{note(1, "stale")}
			r.overtake("stale", func(old *rig) error { return old.commit(connect.Write{Inserts: rows}) }, func() {
				must(t, r.commit(connect.Write{Inserts: rows}, connect.Write{Deletes: rows}))
				r.request(http.MethodPost, r.path+"/_flush", "")
				r.documents()
			})
			r.expectIn(r.documents(), `"value":0`)
		})
	}
}

func TestALateStepChangesNothing(t *testing.T) {
	extra, last := change.Column{Name: "extra", Type: change.Type{Kind: change.Int}}, change.Column{Name: "last", Type: change.Type{Kind: change.Int}}
	for text, step := range map[string]connect.Step{
		"extra":        {Kind: connect.AddColumn, Column: "extra", Table: notes(extra)},
		"remove_index": {Kind: connect.DropTable, Table: notes()},
	} {
		t.Run(string(step.Kind), func(t *testing.T) {
			r := newRig(t)
			r.table.ID.Schema, r.path = "t"+string(step.Kind), "/t"+string(step.Kind)+".notes"
			r.step(connect.Step{Kind: connect.CreateTable})
			step.Table.ID = r.table.ID
			do := func(r *rig) error { return r.Alter(t.Context(), []connect.Step{step}) }
			r.overtake(text, do, func() {
				must(t, do(r))
				r.step(connect.Step{Kind: connect.CreateTable})
				r.table = notes(last)
				r.table.ID = step.Table.ID
				r.step(connect.Step{Kind: connect.AddColumn, Column: "last"})
			})
			if ix, err := r.sink.existing(t.Context(), r.table.ID); err != nil || ix.table.Index("last") < 0 {
				t.Errorf("the index is %+v: %v", ix, err)
			}
		})
	}
}

func TestPipelinesThatShareAnIndexDoNotShutEachOtherOut(t *testing.T) {
	r := newRig(t)
	r.step(connect.Step{Kind: connect.CreateTable})
	other := *r
	other.own(r.sink, t.Name()+" (repair)")
	must(t, other.upsert(note(1, "theirs")))
	must(t, r.upsert(note(2, "ours")))
	r.expectIn(r.documents(), `"value":2`)
}

func TestATransactionListsEachTableOnce(t *testing.T) {
	r := newRig(t)
	r.table.Key = nil
	r.step(connect.Step{Kind: connect.CreateTable})
	x, err := r.Begin(t.Context())
	must(t, err)
	for range 3 {
		must(t, x.Write(t.Context(), []connect.Write{{Table: r.table, Inserts: []change.Row{note(1, ""), note(1, "")}}}))
	}
	records, err := r.sink.Ledger.Records(t.Context(), t.Name(), openKey)
	if must(t, err); strings.Count(string(records[openKey]), "prefix") != 1 {
		t.Errorf("the checkpoint lists %s", records[openKey])
	}
	r.expectIn(r.documents(), `"value":6`)
	must(t, r.commit())
	r.expectIn(r.documents(), `"value":0`)
}

func TestADeleteTakesTheRowThatIsSpelledAsItIs(t *testing.T) {
	r := newRig(t)
	r.table.Key, r.table.Columns[1].Type = nil, change.Type{Kind: change.Decimal}
	r.step(connect.Step{Kind: connect.CreateTable})
	must(t, r.commit(connect.Write{Inserts: []change.Row{note(1, "1.5"), note(1, "1.50"), note(2, "2.5")}}))
	must(t, r.commit(connect.Write{Deletes: []change.Row{note(1, "1.50"), note(2, "2.50")}}))
	r.expectIn(r.documents(), `"hits":[{"_source":{"id":1,"note":"1.5"}}]`)
}
