package paimon

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cdc/pipeline/change"
	"cdc/pipeline/connect"
)

// foreign commits entries as another engine's compaction.
func (r *rig) foreign(t *table, entries []*entry) (*table, error) {
	d, err := t.stage(r.Context(), commitCompact, entries)
	r.must(err)
	return t.extend(r.Context(), d, committer{user: "another"})
}

func TestTwoCompactionsCannotBothMoveAFile(t *testing.T) {
	r := newRig(t, onDisk(t))
	m := newModel(r.create(layouts()[0]))
	r.commit(m.some(1))
	files := r.table(m.Table).head.files
	moved := *files[0]
	moved.File.Level = 3
	entries := append(removals(files[:1]), &moved)
	after, err := r.foreign(r.table(m.Table), entries)
	r.must(err)
	if _, err := r.foreign(after, entries); !errors.Is(err, errConflict) {
		t.Errorf("the second: %v", err)
	}
}

func TestACommitThatOnlyATagRemembersIsNotRepeated(t *testing.T) {
	r := newRig(t, onDisk(t))
	table, one := r.create(shape("bag", 0, integer)), []change.Row{row(num(1))}
	work := r.stage(connect.Write{Table: table, Inserts: one})
	r.must(r.owner.finish(t.Context(), work))
	was := r.table(table)
	tag, err := was.Get(t.Context(), was.numbered("snapshot", 1))
	r.must(errors.Join(err, was.Put(t.Context(), was.at("tag", "tag-daily"), tag)))
	copies, err := was.rewrite(t.Context(), was.head.files, 0, nil)
	r.must(err)
	now, err := r.foreign(was, slices.Concat(removals(was.head.files), copies))
	r.must(err)
	r.must(now.expire(t.Context(), []int64{1, 2}, pins{tagged: []snapshot{was.head.snapshot}}))
	r.must(r.owner.finish(t.Context(), work))
	r.expect(table, one...)
}

func TestExpiryGoesOnWhereAnotherWasCutShort(t *testing.T) {
	r := newRig(t, onDisk(t))
	m := newModel(r.create(layouts()[0]))
	r.commit(m.some(1))
	first := r.table(m.Table)
	r.commit(m.some(1))
	r.must(first.Remove(t.Context(), first.at("manifest", first.head.Delta)))
	for range 4 {
		r.commit(m.some(1))
	}
	if numbers, _ := first.numbers(t.Context(), "snapshot"); len(numbers) > first.keepMost {
		t.Errorf("the snapshots are %v", numbers)
	}
	r.expect(m.Table, m.rows()...)
}

// A deposed owner may take the number of an expired snapshot, and die before it gives it back.
func TestASweepIsNotMisledByAStraySnapshot(t *testing.T) {
	r := newRig(t, onDisk(t))
	table, rows := r.create(shape("bag", 0, integer)), []change.Row{row(num(1)), row(num(2))}
	empty := r.table(table)
	r.commit(connect.Write{Table: table, Inserts: rows[:1]})
	r.commit(connect.Write{Table: table, Inserts: rows[1:]})
	r.must(r.table(table).expire(t.Context(), []int64{1, 2}, pins{}))
	_, err := r.foreign(empty, nil)
	r.must(err)
	r.must(r.owner.sweep(t.Context(), r.table(table), holdsValues))
	r.expect(table, rows...)
}

func TestErasedRowsLeaveNoFolderHashOrStatistics(t *testing.T) {
	r := newRig(t, onDisk(t))
	table := r.create(layouts()[2])
	kept := row(num(1), text("public"), null)
	r.commit(connect.Write{Table: table, Inserts: []change.Row{kept, row(num(2), text("secret"), null)}})
	folder := r.table(table).url
	r.must(r.sink.storage.Put(t.Context(), filepath.Join(folder, "statistics", "stat-secret"), nil))
	left := func(part string, want int) {
		t.Helper()
		var found []string
		r.must(filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && strings.Contains(entry.Name(), part) {
				found = append(found, path)
			}
			return err
		}))
		if len(found) != want {
			t.Errorf("%q are left", found)
		}
	}
	r.alter(connect.Step{Kind: connect.Clear, Table: table, Scope: []connect.Equal{{Column: table.Columns[1], Value: text("secret")}}, Erase: true})
	r.expect(table, kept)
	r.tidy(table)
	left("secret", 0)
	left("index"+ourMark, 1)
	r.alter(connect.Step{Kind: connect.Clear, Table: table, Erase: true})
	left("index"+ourMark, 0)
	r.commit(connect.Write{Table: table, Inserts: []change.Row{kept}})
	r.expect(table, kept)
	r.alter(connect.Step{Kind: connect.DropTable, Table: table})
	if entries, err := os.ReadDir(folder); len(entries) > 0 || err != nil {
		t.Errorf("a dropped table has %v, %v", entries, err)
	}
}
