package iceberg

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"cdc/connectors/lake"
	"cdc/pipeline/change"
	"cdc/pipeline/connect"
)

// Each batch of keys takes a minute on a simulated clock, and the call is allowed two.
func TestReadingATableExtendsTheDeadline(t *testing.T) {
	r := onDisk(t, tablePrefix+table.ParquetCompressionKey, "uncompressed") // the shared decoder cannot enter a simulation
	notes := r.notes("notes", 1)
	r.write(connect.Write{Table: notes, Inserts: numbered(0, 10*readRows, "a")})
	v, w := r.view(notes)
	fields, err := bind(v.schema(), notes.KeyTable())
	r.must(err)
	for pause, want := range map[time.Duration]error{time.Minute: nil, 3 * time.Minute: context.DeadlineExceeded} {
		synctest.Test(t, func(t *testing.T) {
			begun, _ := r.owner.Begin(t.Context())
			defer begun.Rollback()
			call, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
			defer cancel()
			err := begun.(*tx).watched(call, func(ctx context.Context) error {
				return readFiles(ctx, v.store, w.files(), fields, nil, func(*file, uint32, *change.Rows) error {
					time.Sleep(pause)
					return nil
				})
			})
			if !errors.Is(err, want) {
				t.Errorf("with pauses of %s: got %v, want %v", pause, err, want)
			}
		})
	}
}

// expired has a deadline far ahead, and says that it has passed once its parent ends.
type expired struct{ context.Context } //nolint:containedctx // it is one

func (expired) Deadline() (time.Time, bool) { return time.Now().Add(time.Hour), true }

func (e expired) Err() error {
	if e.Context.Err() != nil {
		return context.DeadlineExceeded
	}
	return nil
}

func TestACommitThatMovesOutlivesItsDeadline(t *testing.T) {
	r := onDisk(t)
	notes := r.notes("notes", 1)
	r.write(connect.Write{Table: notes, Inserts: numbered(0, 9, "a")})
	r.restart()
	tx, err := r.owner.Begin(t.Context())
	r.must(err)
	r.must(tx.Write(t.Context(), []connect.Write{{Table: notes, Deletes: numbered(0, 5, "")}}))
	call, expire := context.WithCancel(t.Context())
	defer expire()
	r.onLoad = func() error { expire(); return nil }
	r.must(tx.Commit(expired{call}, nil))
	r.expect(notes, numbered(5, 9, "a")...)
}

func TestAnUploadThatHangsEndsTheCommit(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		_, _ = io.Copy(io.Discard, request.Body)
		<-request.Context().Done()
	}))
	defer server.Close()
	r := onDisk(t,
		catalogPrefix+"s3.endpoint", server.URL, catalogPrefix+"s3.path-style-access", "true", catalogPrefix+"client.region", "us-east-1",
		catalogPrefix+"s3.access-key-id", "key", catalogPrefix+"s3.secret-access-key", "secret", tablePrefix+table.WriteDataPathKey, "s3://silent/data",
	)
	notes := r.notes("notes", 1)
	tx, err := r.owner.Begin(t.Context())
	r.must(err)
	r.must(tx.Write(t.Context(), []connect.Write{{Table: notes, Inserts: numbered(0, 3, "a")}}))
	call, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	if err := tx.Commit(call, nil); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
	r.expect(notes)
}

func TestASleepingWriterCannotBringBackAnOldVersion(t *testing.T) {
	r := onDisk(t, tablePrefix+table.MetadataPreviousVersionsMaxKey, "1")
	notes := r.notes("notes", 1)
	first, _ := r.view(notes)
	const newest = 6
	for i := range newest - 1 {
		r.alter(connect.Step{Kind: connect.Comment, Table: &change.Table{ID: notes.ID, Comment: strconv.Itoa(i)}})
	}
	folders, id := r.sink.catalog.(hooked).tableCatalog.(*folderCatalog), identifier(notes.ID)
	_, failure := folders.publish(t.Context(), id, 2, first.meta)
	hint, err := folders.store.Get(t.Context(), lake.Join(folders.folder(id), versionHint))
	r.must(err)
	if failure == nil || string(hint) != strconv.Itoa(newest) {
		t.Errorf("the hint is %s, and the writer got %v", hint, failure)
	}
}

func TestACreatedTableThatCannotBeLoadedIsAnError(t *testing.T) {
	r := onDisk(t)
	def := r.notes("notes", 1).Clone()
	def.ID.Name = "other"
	r.onLoad = func() error {
		r.onLoad = func() error { return errCut }
		return nil
	}
	if err := r.owner.Alter(t.Context(), []connect.Step{{Kind: connect.CreateTable, Table: def}}); !errors.Is(err, errCut) {
		t.Errorf("got %v", err)
	}
}

// cutAfterDrop loses the link as soon as a table is dropped.
type cutAfterDrop struct{ tableCatalog }

func (c cutAfterDrop) DropTable(ctx context.Context, id table.Identifier) error {
	return errors.Join(c.tableCatalog.DropTable(ctx, id), errCut)
}

func TestAPurgeThatIsCutShortLeavesNoRows(t *testing.T) {
	r := onDisk(t, tablePrefix+table.ParquetCompressionKey, "uncompressed")
	notes := r.notes("notes", 1)
	r.write(connect.Write{Table: notes, Inserts: numbered(0, 3, "hush")})
	before, purge, whole := r.holding("hush"), connect.Step{Kind: connect.DropTable, Table: notes, Erase: true}, r.sink.catalog
	r.sink.catalog = cutAfterDrop{whole}
	err := r.owner.Alter(t.Context(), []connect.Step{purge})
	r.sink.catalog = whole
	if r.alter(purge); !errors.Is(err, errCut) || len(before) == 0 || len(r.holding("hush")) > 0 {
		t.Errorf("the rows were in %v, and are in %v: %v", before, r.holding("hush"), err)
	}
}

func (r *rig) expectProblem(err error, text string) {
	r.Helper()
	if problem, ok := errors.AsType[*connect.Problem](err); !ok || !strings.Contains(problem.Message, text) {
		r.Errorf("got %v, want a problem with %q", err, text)
	}
}

func TestAPurgeThatMayRemoveNoFilesIsRefused(t *testing.T) {
	r := onDisk(t, tablePrefix+"gc.enabled", "false")
	notes := r.notes("notes", 1)
	r.write(connect.Write{Table: notes, Inserts: numbered(0, 3, "a")})
	r.expectProblem(r.owner.Alter(t.Context(), []connect.Step{{Kind: connect.DropTable, Table: notes, Erase: true}}), "gc.enabled")
	r.expect(notes, numbered(0, 3, "a")...)
}

func TestATableWithAnotherCodecIsRefused(t *testing.T) {
	r := onDisk(t)
	notes := r.notes("notes", 1)
	v, _ := r.view(notes)
	_, err := r.sink.update(t.Context(), v, table.NewSetPropertiesUpdate(iceberg.Properties{table.ParquetCompressionKey: "brotli"}))
	r.must(err)
	_, err = r.sink.Describe(t.Context(), []change.TableID{notes.ID})
	r.expectProblem(err, "brotli")
}
