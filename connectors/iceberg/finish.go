package iceberg

import (
	"bufio"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strconv"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"cdc/pipeline/change"
	"cdc/pipeline/connect"
)

// decision is a commit as the ledger keeps it until every table has it.
type decision struct {
	Position change.Position `json:"position,omitempty"`
	Tables   []*work         `json:"tables"`
	// Altering is set, alone, while a step runs on that table.
	Altering *change.TableID `json:"altering,omitempty"`
}

// work is one table's part of a commit.
type work struct {
	addition
	Table change.TableID `json:"table"`
	UUID  string         `json:"uuid"`
	// Base is the snapshot that the deletes were worked out against.
	Base int64 `json:"base"`
	// Number counts the pipeline's commits to the table. A property holds that of the last, so it outlives snapshots.
	Number  int64     `json:"number"`
	Victims []victims `json:"victims,omitempty"`
}

func (o *owner) property(name string) string { return "cdc." + o.mark + "." + name }

func (o *owner) commits(v *version) int64 {
	return v.meta.Properties().GetInt64(o.property("commit"), 0)
}

// finish makes a decided commit visible.
func (o *owner) finish(ctx context.Context, encoded []byte) error {
	var d decision
	if err := json.Unmarshal(encoded, &d); err != nil {
		return &connect.Problem{Rule: "checkpoint-damaged", Message: "the checkpoint's last commit cannot be read: " + err.Error(), Fix: "run the cdc that wrote it"}
	}
	switch {
	case d.Altering != nil && o.running != nil:
		o.running()
		return nil
	case d.Altering != nil:
		return o.outdate(ctx, *d.Altering)
	}
	return inParallel(ctx, tablesAtOnce, d.Tables, func(ctx context.Context, w *work) (err error) {
		t := o.table(w.Table)
		inherited := t.version == nil
		if inherited {
			if t.version, err = o.load(ctx, w.Table); err != nil {
				return err
			}
		}
		if t.version == nil || t.version.meta.TableUUID().String() != w.UUID {
			o.log.Warn("a sink table was dropped before its last rows were committed", "table", w.Table.String())
			return nil
		}
		if inherited && o.commits(t.version) < w.Number {
			if err := w.stillThere(ctx, t.version); err != nil {
				return err
			}
		}
		if err := o.retry(ctx, t, func() error { return o.publish(ctx, t, w, d.Position) }); err != nil {
			return err
		}
		if s := t.version.meta.SnapshotByID(w.Snapshot); s == nil || orZero(s.ParentSnapshotID) != w.Base {
			t.forget()
		}
		for _, v := range w.Victims {
			_ = t.version.store.Remove(ctx, v.Path) // or a later sweep does
		}
		return nil
	})
}

// stillThere makes sure that nothing took the staged files for orphans while the pipeline was stopped.
func (w *work) stillThere(ctx context.Context, v *version) error {
	check := func() error {
		for _, m := range w.files(0) {
			for e, err := range m.Entries(fileIO{ctx, v.store}, true) {
				if err != nil {
					return err
				}
				f, err := v.store.Open(ctx, e.DataFile().FilePath())
				if err != nil {
					return err
				}
				f.Close()
			}
		}
		return nil
	}
	err := check()
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return &connect.Problem{
		Rule: "sink-table-changed", Message: fmt.Sprintf("files of the last commit to %s were removed before it was complete: %v", w.Table, err),
		Fix: "drop the table and have `cdc backfill` create it again",
	}
}

// publish adds a work's snapshot to its table, unless that has been done.
func (o *owner) publish(ctx context.Context, t *managed, w *work, position change.Position) error {
	v := t.version
	if o.commits(v) >= w.Number {
		if folders, ok := o.catalog.(*folderCatalog); ok {
			_, err := folders.hint(ctx, identifier(v.id)) // the commit may have been cut short
			return err
		}
		return nil
	}
	if v.meta.TableUUID().String() != w.UUID {
		return fmt.Errorf("sink table %s was replaced while it was being written", v.id)
	}
	st := o.newStage(t, v)
	st.id = w.Snapshot
	e := &edit{addition: w.addition, operation: table.OpOverwrite}
	if v.snapshotID() != w.Base && len(w.Victims) > 0 {
		more, err := st.relocate(ctx, w)
		if err != nil {
			return err
		}
		e.Manifests, e.Counts = slices.Concat(e.Manifests, more.Manifests), maps.Clone(e.Counts)
		for name, n := range more.Counts {
			e.Counts[name] += n
		}
	}
	if e.Counts["delete-files"] == 0 {
		e.operation = table.OpAppend
	} else if e.Counts["data-files"] == 0 {
		e.operation = table.OpDelete
	}
	number := strconv.FormatInt(w.Number, 10)
	e.summary = iceberg.Properties{"cdc.job-id": o.options.String(keyJobPrefix) + "-" + o.pipeline, "cdc.commit": number}
	props := iceberg.Properties{o.property("commit"): number}
	if position != "" {
		e.summary["cdc.position"], props[o.property("position")] = string(position), string(position)
	}
	e.before = []table.Update{table.NewSetPropertiesUpdate(props)}
	next, err := st.commit(ctx, e)
	if err == nil {
		t.version = next
	}
	return err
}

// relocate stages deletes for the rows that a work deletes and that have since moved to other files.
func (st *stage) relocate(ctx context.Context, w *work) (addition, error) {
	// The work's equality deletes, if any, are left out with sequence number 0: they need no help.
	deletes := slices.DeleteFunc(w.files(0), func(m iceberg.ManifestFile) bool { return m.ManifestContent() == iceberg.ManifestContentData })
	now, err := readView(ctx, st.base, &st.table.numbers, deletes...)
	if err != nil {
		return addition{}, err
	}
	moved := doomed{}
	for _, v := range w.Victims {
		if err := v.find(ctx, st.base, now, moved); err != nil {
			return addition{}, err
		}
	}
	if err := st.writeDeletes(ctx, moved); err != nil {
		return addition{}, err
	}
	return st.seal(ctx)
}

// find dooms one row for each victim whose file is gone.
func (v *victims) find(ctx context.Context, base *version, now *view, moved doomed) error {
	present := now.byPath()
	if !slices.ContainsFunc(slices.Collect(maps.Values(v.Files)), func(path string) bool { return present[path] == nil }) {
		return nil
	}
	x := newIndex(now)
	defer x.close()
	if err := x.cover(ctx, base.store, now, newHasher(v.Seed, v.Fields)); err != nil {
		return err
	}
	list, err := base.store.Open(ctx, v.Path)
	if err != nil {
		return err
	}
	defer list.Close()
	in, known, le := bufio.NewReaderSize(io.NewSectionReader(list, 0, 1<<62), 1<<20), over(x.runs), binary.LittleEndian
	var record [victimSize]byte
	var places []place
	var last *digest
	for {
		if _, err := io.ReadFull(in, record[:]); errors.Is(err, io.EOF) {
			return known.err()
		} else if err != nil {
			return err
		}
		if present[v.Files[le.Uint32(record[16:])]] != nil {
			continue
		}
		if key := (digest{le.Uint64(record[:]), le.Uint64(record[8:])}); last == nil || key != *last {
			places, last = known.find(places[:0], key), &key
		}
		if n := len(places); n > 0 {
			f, row := now.data[places[n-1].file()], places[n-1].row()
			moved.add(f, row)
			f.dead.Add(row)
			places = places[:n-1]
		}
	}
}
