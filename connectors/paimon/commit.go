package paimon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"cdc/pipeline/connect"
)

// The kinds of commit. Streaming readers follow only the first.
const (
	commitAppend    = "APPEND"
	commitCompact   = "COMPACT"
	commitOverwrite = "OVERWRITE"
)

const (
	snapshotVersion = 3
	// manifestLimit is how many manifests a snapshot may list before they are merged.
	manifestLimit = 30
)

// The properties of a snapshot.
const (
	propertyPipeline = "cdc.pipeline"
	propertyEpoch    = "cdc.epoch"
	propertyPosition = "cdc.position"
	// propertyCommit is the List of the last transaction's delta.
	propertyCommit = "cdc.commit"
)

// delta is a change to a table whose files are written, and that no snapshot lists yet.
type delta struct {
	Kind string `json:"kind"`
	// After is the snapshot that it was made from.
	After int64 `json:"after"`
	// List is its manifest list.
	List string `json:"list"`
	// Index replaces the index manifest, if it is set.
	Index string `json:"index,omitempty"`

	manifests []manifest
	entries   []*entry
	// tidy asks for manifests that say nothing of files that have gone.
	tidy bool
}

var (
	errConflict = errors.New("another writer has changed the same files")
	// errOvertaken leaves open whether the snapshot came too late, or counted and has expired since.
	errOvertaken = fmt.Errorf("later snapshots have come and expired: %w", fs.ErrExist)
)

func (t *table) stage(ctx context.Context, kind string, entries []*entry) (d *delta, err error) {
	d = &delta{Kind: kind, After: t.head.ID, entries: entries}
	if d.manifests, err = t.writeManifest(ctx, entries); err == nil {
		d.List, _, err = writeAvro(ctx, t.place, "manifest-list", manifestSchema, d.manifests)
	}
	return d, err
}

// committer is who makes a snapshot.
type committer struct {
	user       string
	properties map[string]string
}

// extend makes d the snapshot after the head, or returns fs.ErrExist if there is one.
func (t table) extend(ctx context.Context, d *delta, by committer) (_ *table, err error) {
	head := t.head
	if !head.admits(d.entries) {
		return nil, errConflict
	}
	files := applied(slices.Concat(head.files, d.entries))
	s := snapshot{
		Version: snapshotVersion, ID: head.ID + 1, SchemaID: t.ID, Delta: d.List, Index: cmp.Or(d.Index, head.Index), Watermark: head.Watermark,
		CommitUser: by.user, CommitIdentifier: d.After + 1, CommitKind: d.Kind, TimeMillis: time.Now().UnixMilli(), Properties: by.properties,
	}
	if s.Properties == nil && head.CommitUser == by.user {
		s.Properties = head.Properties // the position has not moved
	}
	for _, e := range d.entries {
		s.DeltaRecords += int64(1-2*e.Kind) * e.File.Rows
	}
	for _, e := range files {
		s.TotalRecords += e.File.Rows
	}
	base := head.manifests
	if len(base) >= manifestLimit || d.tidy {
		if base, err = t.writeManifest(ctx, head.files); err != nil {
			return nil, err
		}
	}
	if s.Base, _, err = writeAvro(ctx, t.place, "manifest-list", manifestSchema, base); err != nil {
		return nil, err
	}
	if err := t.publish(ctx, "snapshot", s.ID, s); err != nil {
		if errors.Is(err, fs.ErrExist) {
			_ = t.Remove(ctx, t.at("manifest", s.Base)) // or it is swept later
		}
		return nil, err
	}
	if err := t.confirm(ctx, s.ID); err != nil {
		return nil, err
	}
	t.head = &version{s, slices.Concat(base, d.manifests), files}
	return &t, nil
}

// admits reports whether entries remove only files that are live and add only others. Paimon cannot read a table that breaks this.
func (v *version) admits(entries []*entry) bool {
	live := map[identity]bool{}
	for _, e := range slices.Concat(v.files, entries) {
		if live[e.identity()] == (e.Kind == added) {
			return false
		}
		live[e.identity()] = e.Kind == added
	}
	return true
}

// confirm points readers at a new snapshot. If a writer slept until later ones had come and
// expired, the number was free for that reason only, and the snapshot is taken back.
func (t *table) confirm(ctx context.Context, id int64) error {
	numbers, err := t.numbers(ctx, "snapshot")
	switch next, _ := slices.BinarySearch(numbers, id+1); {
	case err != nil:
		return err
	case next == len(numbers):
		return t.hint(ctx, id)
	case numbers[next] > id+1:
		return cmp.Or(t.Remove(ctx, t.numbered("snapshot", id)), errOvertaken)
	default:
		return nil
	}
}

// hint names the latest snapshot for readers, and again if the name was out of date by the time it was written.
func (t *table) hint(ctx context.Context, id int64) error {
	if err := t.Put(ctx, t.at("snapshot", "LATEST"), fmt.Append(nil, id)); err != nil {
		return err
	}
	numbers, err := t.numbers(ctx, "snapshot")
	if err != nil || len(numbers) == 0 || slices.Max(numbers) == id {
		return err
	}
	return t.hint(ctx, slices.Max(numbers))
}

// holds reports whether a delta of a transaction has been committed.
func (t *table) holds(ctx context.Context, d *delta, user string) (bool, error) {
	shows := func(s snapshot) bool {
		later := s.CommitUser == user && s.CommitIdentifier > d.After+1 && s.CommitKind != commitCompact // it waited for this one
		return later || s.Properties[propertyCommit] == d.List
	}
	id := t.head.ID
	for ; id > d.After; id-- {
		s, err := readJSON[snapshot](ctx, t.place, t.numbered("snapshot", id))
		if errors.Is(err, fs.ErrNotExist) {
			break
		}
		if err != nil || shows(s) {
			return err == nil, err
		}
	}
	if id > d.After { // a tag keeps the files of a snapshot that has expired
		if p, err := t.readPins(ctx); err != nil || slices.ContainsFunc(p.tagged, shows) {
			return err == nil, err
		}
	}
	var err error
	if d.manifests, err = readAvro[manifest](ctx, t.place, d.List); err == nil {
		d.entries, err = t.readEntries(ctx, d.manifests)
	}
	switch {
	case !errors.Is(err, fs.ErrNotExist):
		return false, err
	case id > d.After:
		return true, nil // it has expired with its snapshot
	default:
		return false, t.unfinishable()
	}
}

func (t *table) unfinishable() error {
	return &connect.Problem{
		Rule: "paimon-table", Message: fmt.Sprintf("another program has removed files that an unfinished commit to Paimon table %s needs", t.id),
		Fix: "drop the table, and have `cdc backfill FILE TABLE` create and fill it again",
	}
}

// redo restates a delta whose files someone has compacted, which changed no row: the
// table must become what it was, with the delta. Files that had gone come back as copies,
// because whoever expires the compaction deletes them.
func (t *table) redo(ctx context.Context, d *delta) (*delta, error) {
	s, err := readJSON[snapshot](ctx, t.place, t.numbered("snapshot", d.After))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, t.unfinishable()
	} else if err != nil {
		return nil, err
	}
	was, err := t.readVersion(ctx, s)
	if err != nil {
		return nil, err
	}
	wanted := applied(slices.Concat(was.files, d.entries))
	entries := removals(applied(slices.Concat(t.head.files, removals(wanted))))
	for _, e := range applied(slices.Concat(wanted, removals(t.head.files))) {
		copies, err := t.rewrite(ctx, []*entry{e}, 0, nil)
		if err != nil {
			return nil, err
		}
		entries = append(entries, copies...)
	}
	again, err := t.stage(ctx, commitOverwrite, entries)
	again.After = d.After
	return again, err
}
