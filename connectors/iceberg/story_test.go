package iceberg

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"cdc/pipeline/change"
	"cdc/pipeline/connect"
)

// stories are what every catalog is put through.
var stories = []struct {
	name string
	run  func(*rig)
}{
	{"LostReply", lostReply},
	{"CrashBetweenTables", crashBetweenTables},
	{"CompactionByAnother", compactionByAnother},
	{"SchemaChange", schemaChange},
	{"EqualityAcrossPartitions", equalityAcrossPartitions},
	{"UnwrittenPartitionColumn", unwrittenPartitionColumn},
}

func TestStories(t *testing.T) {
	for _, story := range stories {
		t.Run(story.name, func(t *testing.T) {
			t.Parallel()
			story.run(onDisk(t))
		})
	}
}

func lostReply(r *rig) {
	r.options[keyCompactEach] = "1000000000"
	r.restart()
	bag := r.notes("bag", 0)
	r.hook = func(_ string, commit func() error) error { return errors.Join(commit(), errCut) }
	r.write(connect.Write{Table: bag, Inserts: numbered(0, 3, "once")})
	r.write(connect.Write{Table: bag, Deletes: numbered(0, 1, "once")})
	r.expect(bag, numbered(1, 3, "once")...)
	v, _ := r.view(bag)
	if got := v.snapshot().Summary.Properties; got["cdc.commit"] != "2" || got["cdc.position"] != "binlog.7:4" || got["total-records"] != "3" {
		r.Errorf("the summary is %v", got)
	}
}

// One table has the commit and then loses the snapshot that says so. The other has its rows moved before it gets it.
func crashBetweenTables(r *rig) {
	first, second := r.notes("first", 0), r.notes("second", 0)
	twins := slices.Concat(numbered(0, 4, "a"), numbered(0, 4, "a"))
	r.write(connect.Write{Table: first, Inserts: twins}, connect.Write{Table: second, Inserts: twins})
	done := make(chan struct{})
	r.hook = func(name string, commit func() error) error {
		if name == "first" {
			defer close(done)
			return commit()
		}
		<-done
		return errCut
	}
	change := func(t *change.Table) connect.Write {
		return connect.Write{Table: t, Deletes: twins[:5], Inserts: numbered(9, 10, "b")}
	}
	if err := r.attempt(change(first), change(second)); !errors.Is(err, errCut) {
		r.Fatalf("got %v", err)
	}
	r.expect(second, twins...)
	r.outsider(first)
	r.outsider(second)
	r.restart()
	want := slices.Concat(twins[5:], numbered(9, 10, "b"))
	r.expect(first, want...)
	r.expect(second, want...)
}

func compactionByAnother(r *rig) {
	t := r.notes("notes", 1, "bucket[3](id)")
	r.write(connect.Write{Table: t, Inserts: numbered(0, 20, "a")})
	r.outsider(t)
	r.write(connect.Write{Table: t, Upserts: numbered(0, 10, "b")})
	r.hook = func(_ string, commit func() error) error {
		r.hook = nil
		r.outsider(t)
		return commit()
	}
	r.write(connect.Write{Table: t, Deletes: numbered(0, 5, ""), Upserts: numbered(8, 12, "c")})
	r.write(connect.Write{Table: t, Upserts: numbered(11, 15, "d")})
	r.expect(t, slices.Concat(numbered(5, 8, "b"), numbered(8, 11, "c"), numbered(11, 15, "d"), numbered(15, 20, "a"))...)
}

func schemaChange(r *rig) {
	t := r.notes("notes", 1, "truncate[1](note)")
	r.write(connect.Write{Table: t, Inserts: numbered(1, 2, "ab")})
	added := t.Clone()
	added.Columns = append(added.Columns, change.Column{Name: "size", Type: t.Columns[0].Type})
	wide := added.Clone()
	wide.Columns[0].Type.Kind, wide.Columns[2].Type = change.UBigInt, change.Type{Kind: change.Decimal, Precision: 12, Scale: 1}
	renamed := wide.Clone()
	renamed.Columns[2].Name = "amount"
	aside := renamed.Clone()
	aside.ID.Name += "_old"
	r.alter(
		connect.Step{Kind: connect.AddColumn, Table: added, Column: "size"}, connect.Step{Kind: connect.FillColumn, Table: added, Column: "size", Value: n(7)},
		connect.Step{Kind: connect.AlterColumn, Table: wide, Column: "id", Was: t.Columns[0].Type},
		connect.Step{Kind: connect.AlterColumn, Table: wide, Column: "size", Was: t.Columns[0].Type},
		connect.Step{Kind: connect.RenameColumn, Table: renamed, Column: "amount", From: "size"},
		connect.Step{Kind: connect.SetAside, Table: renamed, Copy: aside.ID}, connect.Step{Kind: connect.Clear, Table: renamed},
	)
	r.expect(renamed)
	r.expect(aside, row(n(1), s("ab"), s("7.0")))
	r.alter(connect.Step{Kind: connect.DropTable, Table: renamed})
	again := r.notes("notes", 1)
	r.expect(again)
	rest := &change.Table{ID: t.ID, Key: t.Key, Columns: []change.Column{t.Columns[0], {Name: "at", Type: change.Type{Kind: change.Date}}}}
	r.alter(connect.Step{Kind: connect.AddColumn, Table: rest, Column: "at"}, connect.Step{Kind: connect.DropColumn, Table: rest, Column: "note"})
	r.write(connect.Write{Table: rest, Inserts: []change.Row{row(n(1), n(2))}})
	r.expect(rest, row(n(1), n(2)))
	r.expect(aside, row(n(1), s("ab"), s("7.0")))
}

func equalityAcrossPartitions(r *rig) {
	r.options[keyDeleteMode], r.options[keyCompact] = "equality", "false"
	r.restart()
	t := r.notes("notes", 1, "note")
	r.write(connect.Write{Table: t, Inserts: numbered(0, 6, "a")})
	r.write(connect.Write{Table: t, Upserts: numbered(2, 5, "b")}, connect.Write{Table: t, Deletes: numbered(0, 3, "")})
	r.expect(t, slices.Concat(numbered(3, 5, "b"), numbered(5, 6, "a"))...)
	if _, w := r.view(t); !slices.ContainsFunc(w.deletes, func(f *file) bool { return len(f.matches) == 1 }) {
		r.Error("no equality delete was written")
	}
}

// Readers pass over files by their partitions, so no file may claim one that is not its rows'.
func unwrittenPartitionColumn(r *rig) {
	r.options[keyCompact] = "false"
	r.restart()
	t := r.notes("notes", 1, "note", "truncate[10](id)")
	partitions := func(want ...string) {
		r.Helper()
		var got []string
		_, w := r.view(t)
		for _, f := range w.files() {
			if f.liveRows() > 0 {
				got = append(got, fmt.Sprint(f.part.values))
			}
		}
		if slices.Sort(got); !slices.Equal(slices.Compact(got), want) {
			r.Errorf("the partitions are %q", got)
		}
	}
	r.write(connect.Write{Table: t, Inserts: numbered(0, 3, "a")})
	for range 2 {
		r.write(connect.Write{Table: t.KeyTable(), Deletes: []change.Row{row(n(1))}, Upserts: []change.Row{row(n(0)), row(n(11))}})
		r.restart()
	}
	want := []change.Row{row(n(0), s("a")), row(n(2), s("a")), row(n(11), change.Value{})}
	r.expect(t, want...)
	partitions("map[1000:a 1001:0]", "map[1001:0]", "map[1001:10]")
	if v, _ := r.view(t); len(v.meta.PartitionSpecs()) != 2 || v.meta.DefaultPartitionSpec() != 0 {
		r.Errorf("the specs are %v", v.meta.PartitionSpecs())
	}
	r.outsider(t)
	r.expect(t, want...)
	partitions("map[1000:<nil> 1001:10]", "map[1000:a 1001:0]")
}

// TestUpkeep plays random changes against a map, through restarts, while files and snapshots must stay few.
func TestUpkeep(t *testing.T) {
	for _, mode := range []string{"position", "equality"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			r := onDisk(t, keyDeleteMode, mode, keyCompactEach, "4", keyKeep, "5")
			notes, random, model := r.notes("notes", 1, "note"), rand.New(rand.NewPCG(3, 4)), map[int]change.Row{}
			for round := range 50 {
				w := connect.Write{Table: notes}
				for _, id := range random.Perm(3000)[:1+random.IntN(600)] {
					if model[id] = row(n(int64(id)), s(fmt.Sprint(random.IntN(2)))); random.IntN(4) > 0 {
						w.Upserts = append(w.Upserts, model[id])
					} else {
						w.Deletes = append(w.Deletes, model[id])
						delete(model, id)
					}
				}
				if r.write(w); round%17 == 16 {
					r.expect(notes, slices.Collect(maps.Values(model))...)
					r.restart()
				}
			}
			r.expect(notes, slices.Collect(maps.Values(model))...)
			v, w := r.view(notes)
			stored, err := r.owner.filesOf(t.Context(), v)
			r.must(err)
			named, err := v.referenced(t.Context())
			r.must(err)
			if len(w.data)+len(w.deletes) > 30 || len(v.meta.Snapshots()) > 12 || len(stored) != len(named) {
				t.Errorf("%d data files, %d delete files, %d snapshots; %d files stored and %d in use", len(w.data), len(w.deletes), len(v.meta.Snapshots()), len(stored), len(named))
			}
		})
	}
}

func TestManifestsAreMergedWithoutCompaction(t *testing.T) {
	t.Parallel()
	r := onDisk(t, keyCompact, "false")
	notes := r.notes("notes", 1)
	for i := range maxSmallManifests {
		r.write(connect.Write{Table: notes, Upserts: numbered(i, i+2, "x")})
	}
	r.expect(notes, numbered(0, maxSmallManifests+1, "x")...)
	v, w := r.view(notes)
	if manifests, err := v.manifests(t.Context()); err != nil || len(manifests) > maxSmallManifests+2 || len(w.data) != maxSmallManifests {
		t.Errorf("%d manifests and %d files: %v", len(manifests), len(w.data), err)
	}
}
