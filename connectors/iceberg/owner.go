package iceberg

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"github.com/apache/iceberg-go/table"

	"cdc/connectors/lake"
	"cdc/connectors/ledger"
	"cdc/pipeline/change"
	"cdc/pipeline/connect"
)

// attempts is how often a change to a table is tried while others keep committing to it.
const attempts = 10

type owner struct {
	*sink
	*ledger.Tenure
	pipeline string
	// mark is in the name of each file that the pipeline writes, and in its table properties.
	mark string
	seed uint64
	// running is the step that is being announced, if any.
	running func()

	mu     sync.Mutex
	tables map[change.TableID]*managed
}

// managed is what an owner remembers of a table between commits. One goroutine uses it at a time.
type managed struct {
	id      change.TableID
	version *version
	numbers numbering
	// view runs ahead of the table while a commit is under way. It is read again, and the
	// indexes built again, whenever it turns out not to be of the table's snapshot.
	view    *view
	indexes map[string]*index
	swept   bool
}

func (s *sink) Own(ctx context.Context, pipeline string) (connect.Owner, error) {
	o := &owner{
		sink: s, pipeline: pipeline, mark: fmt.Sprintf("%.8x", sha256.Sum256([]byte(pipeline))),
		seed: newSeed(), tables: map[change.TableID]*managed{},
	}
	var err error
	if o.Tenure, err = s.Ledger.Own(ctx, pipeline, o.finish); err != nil {
		return nil, err
	}
	return o, nil
}

func (o *owner) Close() {
	o.Tenure.Close()
	for _, t := range o.tables {
		t.forget()
	}
}

// fence returns ErrFenced if another runner has taken over.
func (o *owner) fence(ctx context.Context) error { return o.Tenure.Check(ctx) }

// announced runs a step on a table while the ledger says so. Each change that the step makes checks the epoch
// after it has loaded the table, and needs the table's snapshot to be the same. A successor therefore adds one.
func (o *owner) announced(ctx context.Context, id change.TableID, step func() error) error {
	encoded, err := json.Marshal(decision{Altering: &id})
	if err != nil {
		return err
	}
	var failure error
	o.running = func() { failure = step() }
	defer func() { o.running = nil }()
	if err := o.Commit(ctx, nil, encoded); err != nil && (failure == nil || errors.Is(err, connect.ErrFenced)) {
		return err
	}
	return failure
}

// outdate adds an empty snapshot to the table that has a step's rows.
func (o *owner) outdate(ctx context.Context, id change.TableID) error {
	v, err := o.find(ctx, id)
	if v == nil || err != nil {
		return err
	}
	t := o.table(v.id)
	t.version, v.tag = v, ""
	defer func() { t.version = nil }()
	return o.retry(ctx, t, func() error {
		st := o.newStage(t, t.version)
		_, err := st.commit(ctx, &edit{addition: addition{Snapshot: st.id}, operation: table.OpAppend})
		return err
	})
}

// filePrefix names the table too, since tables may share a folder.
func (o *owner) filePrefix(v *version) string {
	return fmt.Sprintf("cdc-%s-%.8s-", o.mark, v.meta.TableUUID().String()[24:])
}

func (o *owner) newPath(v *version, folder func(*version) string, extension string) string {
	return lake.Join(folder(v), o.filePrefix(v)+rand.Text()+"."+extension)
}

func (o *owner) table(id change.TableID) *managed {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.tables[id] == nil {
		o.tables[id] = &managed{id: id}
	}
	return o.tables[id]
}

// reload asks the catalog for a table that must exist.
func (o *owner) reload(ctx context.Context, t *managed) (err error) {
	if t.version, err = o.load(ctx, t.id); err != nil {
		t.version = nil
	} else if t.version == nil {
		err = vanished(t.id)
	}
	return err
}

// retry calls try until it succeeds, or fails while nothing else has changed the table. A catalog's errors
// do not tell a lost race from a lost reply, so try must inspect the table before it acts.
func (o *owner) retry(ctx context.Context, t *managed, try func() error) error {
	for n := 1; ; n++ {
		before := t.version.location
		err := try()
		if err == nil || n == attempts || o.reload(ctx, t) != nil || t.version.location == before {
			return err
		}
	}
}

// look brings the view up to the table's version.
func (t *managed) look(ctx context.Context) (err error) {
	if t.view != nil && t.view.snapshot == t.version.snapshotID() {
		return nil
	}
	t.forget()
	if t.view, err = readView(ctx, t.version, &t.numbers); err != nil {
		t.view = nil
	}
	return err
}

func (t *managed) forget() {
	for _, x := range t.indexes {
		x.close()
	}
	t.view, t.indexes = nil, map[string]*index{}
}

// index returns one that covers the view.
func (t *managed) index(ctx context.Context, h *hasher) (*index, error) {
	x := t.indexes[h.signature()]
	if x == nil {
		x = newIndex(t.view)
		t.indexes[h.signature()] = x
	}
	return x, x.cover(ctx, t.version.store, t.view, h)
}
