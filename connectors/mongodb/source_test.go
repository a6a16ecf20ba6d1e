package mongodb

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"cdc/connectors/sandbox"
	"cdc/connectors/sandbox/sandboxtest"
	"cdc/pipeline/change"
	"cdc/pipeline/connect"
)

func TestRangesCoverEveryTypeOfID(t *testing.T) {
	r := newRig(t)
	must(t, r.open(nil))
	r.do(`{"create": "plain"}`, `{"create": "collated", "collation": {"locale": "fr", "caseFirst": "lower", "numericOrdering": false}}`,
		`{"create": "clustered", "clusteredIndex": {"key": {"_id": 1}, "unique": true}}`)
	for _, name := range []string{"plain", "collated", "clustered"} {
		var documents []bson.M
		for _, id := range ids() {
			documents = append(documents, bson.M{"_id": id})
		}
		_, err := r.db.Collection(name).InsertMany(t.Context(), documents)
		must(t, err)
		all := r.keys(connect.Query{Table: r.table(name)})
		if listed := r.keys(connect.Query{Table: r.table(name).KeyTable(), Keys: append(all, change.NewRow(change.StringValue("{absent")))}); len(all) != len(documents) || len(listed) != len(all) {
			t.Fatalf("%s: of %d documents, %d are read and %d found by their keys", name, len(documents), len(all), len(listed))
		}
		for _, key := range []string{`{"$regularExpression":{"pattern":".","options":""}}`, `{"$gt":1}`, `{"$undefined":true}`} {
			if found := r.keys(connect.Query{Table: r.table(name), Keys: []change.Row{change.NewRow(change.StringValue(key))}}); found != nil {
				t.Errorf("%s: the key %s finds %d documents", name, key, len(found))
			}
		}
		for _, size := range []int{1, 5} {
			var pieces []change.Row
			for q := (connect.Query{Table: r.table(name)}); len(pieces) <= len(all); {
				q.Range.UpTo, err = r.source.Split(t.Context(), q, size)
				must(t, err)
				piece := r.keys(q)
				if pieces = append(pieces, piece...); len(piece) != size && (q.Range.UpTo.Len() > 0 || len(piece) > size+1) {
					t.Fatalf("%s: a range for %d has %d, after %d", name, size, len(piece), len(pieces)-len(piece))
				}
				if q.Range = (connect.Range{After: q.Range.UpTo}); q.Range.After.Len() == 0 {
					break
				}
			}
			if !reflect.DeepEqual(pieces, all) {
				t.Errorf("%s: ranges of %d have %d documents, which are not the %d of the whole", name, size, len(pieces), len(all))
			}
		}
	}
	if err := r.source.Read(t.Context(), connect.Query{Table: r.table("absent")}, new(change.Rows), nil); !errors.Is(err, connect.ErrSchemaMoved) {
		t.Errorf("reading a collection that is gone: %v", err)
	}
}

const twoUpdates = `{"update": "a", "updates": [{"q": {"_id": 1}, "u": {"$inc": {"n": 1}}}, {"q": {"_id": 1}, "u": {"$inc": {"n": 1}}}]}`

func TestChanges(t *testing.T) {
	r := newRig(t)
	r.do(`{"create": "a"}`, `{"insert": "a", "documents": [{"_id": 0}]}`)
	must(t, r.open(block{keyCollection: r.db.Name() + ".a"}))
	r.expect()
	r.do(`{"insert": "a", "documents": [{"_id": 1}, {"_id": "x"}]}`, `{"insert": "other", "documents": [{}]}`, twoUpdates,
		`{"update": "a", "updates": [{"q": {"_id": "x"}, "u": {"m": 1.0}}, {"q": {"_id": 0}, "u": {"$set": {"n": 1}}}]}`,
		`{"delete": "a", "deletes": [{"q": {"_id": 0}, "limit": 1}]}`)
	r.expect(`insert a 1 {"_id":1}`, `insert a x {"_id":"x"}`, `update a 1 {"_id":1,"n":2}`, `update a 1 {"_id":1,"n":2}`,
		`update a x {"_id":"x","m":1.0}`, `delete a 0 (not logged)`)

	// With images each update shows its own result. One from before they were kept is left for the engine to read.
	r.do(`{"update": "a", "updates": [{"q": {"_id": 1}, "u": {"$inc": {"n": 1}}}]}`, `{"collMod": "a", "changeStreamPreAndPostImages": {"enabled": true}}`, twoUpdates)
	r.expect(`update a 1 (not logged)`, `update a 1 {"_id":1,"n":4}`, `update a 1 {"_id":1,"n":5}`)

	quiet := r.resume.Position
	r.run(r.db.Client().Database("elsewhere"), `{"insert": "a", "documents": [{}]}`)
	if r.expect(); r.source.Reached(quiet, r.resume.Position) {
		t.Errorf("the position stays at %s while the collection is quiet", quiet)
	}
}

func TestTheLargestDocumentIsUpdated(t *testing.T) {
	r := newRig(t)
	r.do(`{"insert": "a", "documents": [{"_id": 1}]}`)
	must(t, r.open(nil))
	r.expect()
	_, err := r.db.Collection("a").UpdateByID(t.Context(), 1, bson.M{"$set": bson.M{"v": strings.Repeat("x", 16<<20-22)}})
	must(t, err)
	r.expect(`update a 1 {"_id":1,"v":"` + strings.Repeat("x", 46))

	_, err = r.db.Collection("a").InsertOne(t.Context(), bson.M{"_id": strings.Repeat("k", 5<<20)})
	must(t, err)
	_, err = r.follow()
	expectProblem(t, err, "document")
}

func TestDocumentsLeaveACappedCollection(t *testing.T) {
	r := newRig(t)
	r.do(`{"create": "a", "capped": true, "size": 4096, "max": 1}`, `{"insert": "a", "documents": [{"_id": 1}]}`)
	must(t, r.open(nil))
	r.expect()
	r.do(`{"insert": "a", "documents": [{"_id": 2}]}`)
	r.expect(`insert a 2 {"_id":2}`, `delete a 1 (not logged)`)
}

func TestAPatternMayHoldAComma(t *testing.T) {
	n, err := parseNames(`orders, events_\d{1,3}`)
	if must(t, err); !n.match("orders") || !n.match("events_12") || n.match("events_1234") {
		t.Errorf("it is read as %v", n)
	}
}

func TestATransactionIsNotSplit(t *testing.T) {
	r := newRig(t)
	r.do(`{"create": "a"}`)
	must(t, r.open(block{keyBatch: "3"}))
	r.expect()
	session, err := r.db.Client().StartSession()
	must(t, err)
	defer session.EndSession(t.Context())
	_, err = session.WithTransaction(t.Context(), func(ctx context.Context) (any, error) {
		return r.db.Collection("a").InsertMany(ctx, slices.Repeat([]bson.M{{}}, 30))
	})
	must(t, err)
	if lines, err := r.follow(); err != nil || len(lines) != 30 {
		t.Fatalf("the log reached the head after %d of 30 inserts: %v", len(lines), err)
	}
	r.expect()
}

func TestCollectionsComeAndGo(t *testing.T) {
	for name, database := range map[string]string{"one database": "%s", "the whole set": "%s|none"} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.do(`{"create": "a"}`, `{"create": "b"}`, `{"create": "c"}`, `{"create": "hidden"}`)
			must(t, r.open(block{keyDatabase: fmt.Sprintf(database, r.db.Name()), keyCollection: "[a-z]"}))
			r.expect()
			r.do(`{"create": "d"}`, `{"create": "v", "viewOn": "a"}`, `{"create": "s", "timeseries": {"timeField": "t"}}`, `{"drop": "a"}`, `{"insert": "a", "documents": [{"_id": 1}]}`)
			r.admin(`{"renameCollection": "DB.b", "to": "DB.away"}`, `{"renameCollection": "DB.hidden", "to": "DB.e"}`)
			r.do(`{"aggregate": "a", "pipeline": [{"$out": "c"}], "cursor": {}}`)
			if got := r.findings(); !slices.Equal(got, []string{"time-series"}) {
				t.Errorf("the preflight finds %v", got)
			}
			r.expect("schema d", "schema e", "drop a", "schema a", `insert a 1 {"_id":1}`, "drop b", "schema e again", "schema c again")
			r.expect()

			r.do(`{"drop": "c"}`, `{"drop": "d"}`, `{"drop": "e"}`, `{"dropDatabase": 1}`)
			r.expect("drop c", "drop d", "drop e", "drop a")
			r.do(`{"insert": "f", "documents": [{"_id": 1}]}`)
			r.expect("schema f", `insert f 1 {"_id":1}`)
		})
	}
}

func TestStartupModes(t *testing.T) {
	r := newRig(t)
	r.do(`{"create": "a"}`)
	since := fmt.Sprint(time.Now().UnixMilli())
	r.do(`{"insert": "a", "documents": [{"_id": 1}]}`)
	must(t, r.open(block{keyCopy: "false"}))
	log, started, err := r.source.Start(t.Context(), r.resume)
	must(t, err)
	if log.Close(); !started.SkipCopy {
		t.Error("copy.existing: false copies")
	}
	must(t, r.open(block{"startup.mode": "timestamp", keyTimestamp: since}))
	r.expect(`insert a 1 {"_id":1}`)
	for _, options := range []block{{keyMode: "timestamp"}, {keyMode: "initial", keyCopy: "false"}, {keyMode: "timestamp", keyTimestamp: since + "0"}} {
		must(t, r.open(options))
		_, _, err := r.source.Start(t.Context(), connect.Resume{})
		expectProblem(t, err, "start-position")
	}
	must(t, r.open(block{keyCollection: "A"}))
	if got := r.findings(); !slices.Equal(got, []string{"no-tables"}) {
		t.Errorf("the preflight finds %v", got)
	}
}

func TestEachEntryThatSelectsNothingIsNamed(t *testing.T) {
	r := newRig(t)
	r.do(`{"create": "orders"}`, `{"create": "events_1"}`, `{"create": "users"}`)
	must(t, r.open(block{keyDatabase: r.db.Name() + ",shpo", keyCollection: "orders,usres,events_.*,logs_.*," + r.db.Name() + ".users"}))
	problems, err := r.source.Check(t.Context(), "")
	must(t, err)
	var got []string
	for _, p := range problems {
		if p.Rule == "no-tables" && p.Warning {
			got = append(got, p.Option+" "+strings.Split(p.Message, `"`)[1])
		}
	}
	if want := []string{"database shpo", "collection usres", "collection logs_.*"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAnotherHistoryIsRefused(t *testing.T) {
	r := newRig(t)
	r.do(`{"create": "a"}`)
	must(t, r.open(nil))
	r.expect()
	for want, edit := range map[string]func(*connect.Resume){
		"ahead of the oplog":    func(from *connect.Resume) { from.Position = "4000000000:1" },
		`replica set "another"`: func(from *connect.Resume) { from.State = "another" },
		"not the collection":    func(from *connect.Resume) { from.Tables = []*change.Table{r.table("a")} },
	} {
		from := r.resume
		edit(&from)
		if _, _, err := r.source.Start(t.Context(), from); !errors.Is(err, connect.ErrPositionLost) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestLoginsAndTLS(t *testing.T) {
	keyFile := filepath.Join(t.TempDir(), "key")
	must(t, os.WriteFile(keyFile, []byte("sharedbymembers"), 0o600))
	r := rigOn(t, sandboxtest.New(t, sandbox.Spec{Kind: "mongodb", TLS: true, Flags: []string{"--keyFile=" + keyFile}}))
	r.admin(`{"createUser": "root", "pwd": "root", "roles": ["root"]}`)
	must(t, r.open(block{keyUser: "root", keyPassword: "root"}))
	r.db = r.source.client.Database(r.db.Name())
	const password = "hush:/?#@%+ é"
	r.do(`{"create": "a"}`, `{"createUser": "c@c", "pwd": "`+password+`", "roles": ["read"]}`)

	options := block{keyUser: "c@c", keyPassword: password, keyConnection: "authSource=" + r.db.Name(), "ssl.ca": r.server.CAFile}
	must(t, r.open(options))
	if got := r.findings(); got != nil {
		t.Errorf("the preflight finds %v", got)
	}
	r.expect()
	r.do(`{"insert": "a", "documents": [{"_id": 1}]}`)
	if r.expect(`insert a 1 {"_id":1}`); len(r.keys(connect.Query{Table: r.table("a")})) != 1 {
		t.Error("the document is not read")
	}
	options[keyDatabase] = r.db.Name() + ",second"
	must(t, r.open(options))
	if got := r.findings(); !slices.Equal(got, []string{"grants"}) {
		t.Errorf("the preflight finds %v", got)
	}
	options[keyPassword] += "!"
	err := r.open(options)
	if expectProblem(t, err, "login"); strings.Contains(err.Error(), "hush") {
		t.Error(err)
	}
	must(t, r.open(block{keyConnection: "tls=true&tlsCAFile=" + r.server.CAFile}))
	expectProblem(t, r.open(block{keyConnection: "tls=true&serverSelectionTimeoutMS=3000"}), "tls")
	for _, bad := range []block{{keyConnection: "tsl=true"}, {keyConnection: "tlsCertificateKeyFilePassword=hush"}, {keyHosts: "me:hush@" + r.server.Addr()}} {
		if err := r.open(bad); err == nil || strings.Contains(err.Error(), "hush") {
			t.Errorf("%v got %v", bad, err)
		}
	}
}
