package iceberg

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go/table"
	"github.com/cespare/xxhash/v2"

	"cdc/connectors/lake"
)

const (
	// A data file is rewritten once this share of its rows is deleted.
	rottenShare = 0.3
	// A partition's small files are merged once there are minSmallFiles. Under tinyFile, their sizes need not be alike.
	minSmallFiles = 4
	tinyFile      = 1 << 20
	// compactionBytes bounds the data that one compaction reads.
	compactionBytes = 512 << 20

	propertyKeepCount = "history.expire.min-snapshots-to-keep"
	propertyKeepAge   = "history.expire.max-snapshot-age-ms"
)

// maintain looks after the tables whose turn it is. The commit stands whatever happens, so a failure is only logged.
func (o *owner) maintain(ctx context.Context, committed []*work) {
	every := uint64(o.options.Int(keyCompactEach))
	due := slices.DeleteFunc(committed, func(w *work) bool {
		return w.Number == 1 || (uint64(w.Number)+xxhash.Sum64String(w.Table.String())%every)%every != 0 // not all tables at once
	})
	limit := int(o.options.Int(keyCompactors))
	_ = inParallel(ctx, cmp.Or(max(limit, 0), 2), due, func(_ context.Context, w *work) error {
		if t := o.table(w.Table); t.version != nil {
			if err := orStalled(ctx, o.tidy(ctx, t)); err != nil && !errors.Is(err, context.Canceled) {
				t.swept, t.version = false, nil
				o.log.Warn("a table's upkeep failed, and will be tried again", "table", w.Table.String(), "error", err)
			}
		}
		return nil
	})
}

func (o *owner) tidy(ctx context.Context, t *managed) error {
	if o.options.Bool(keyCompact) {
		if err := t.look(ctx); err != nil {
			return err
		}
		if err := o.compact(ctx, t, worthRewriting(t.view, o.newStage(t, t.version).fileSize()), false); err != nil {
			return err
		}
	}
	if err := o.expireOld(ctx, t); err != nil || t.swept {
		return err
	}
	return o.sweep(ctx, t)
}

// worthRewriting picks the files with many deleted rows, and small ones of like size, so that a row is rewritten only a few times.
func worthRewriting(w *view, target int64) (chosen []*file) {
	small := map[string][]*file{}
	for _, f := range w.files() {
		if float64(f.liveRows()) <= float64(f.rows)*(1-rottenShare) {
			chosen = append(chosen, f)
		} else if f.size < target/2 {
			small[f.part.key] = append(small[f.part.key], f)
		}
	}
	for _, files := range small {
		slices.SortFunc(files, func(a, b *file) int { return cmp.Compare(a.size, b.size) })
		n, sum := 0, int64(0)
		for i, f := range files {
			if f.size <= max(sum, tinyFile) {
				n = i + 1
			}
			sum += f.size
		}
		if n >= minSmallFiles {
			chosen = append(chosen, files[:n]...)
		}
	}
	slices.SortStableFunc(chosen, func(a, b *file) int { return cmp.Compare(a.liveRows(), b.liveRows()) })
	var read int64
	for i, f := range chosen {
		if read >= compactionBytes {
			return chosen[:i]
		}
		read += min(f.liveRows(), 1) * f.size
	}
	return chosen
}

// compact rewrites some data files, and leaves each of the others with at most one delete file, of positions.
func (o *owner) compact(ctx context.Context, t *managed, files []*file, traceless bool) error {
	w, st := t.view, o.newStage(t, t.version)
	staying := w.byPath()
	for _, f := range files {
		delete(staying, f.path)
	}
	e := &edit{operation: table.OpReplace, removed: slices.Clone(files), traceless: traceless}
	var kept []*file
	for _, d := range w.deletes {
		if f := staying[d.only]; f != nil && d.rows == f.rows-f.liveRows() && strings.HasPrefix(baseName(d.path), o.filePrefix(st.base)) { // ours repeat no row
			delete(staying, d.only)
			kept = append(kept, d)
		} else {
			e.removed = append(e.removed, d)
		}
	}
	if len(e.removed) == 0 && !traceless {
		return nil
	}
	columns := describe(t.id, st.schema)
	err := st.rewrite(ctx, st.base, files, columns, columns, nil)
	for f := range maps.Values(staying) {
		if err == nil && !f.dead.IsEmpty() {
			err = st.writeDeletes(ctx, doomed{f: &f.dead})
		}
	}
	if err := o.commitStage(ctx, st, e, err); err != nil {
		return err
	}
	for _, f := range files {
		delete(w.data, f.n)
	}
	w.snapshot, w.deletes = st.id, kept
	st.enter(w)
	return nil
}

// commitStage commits a stage's files outside the ledger, or discards them if staging has failed.
func (o *owner) commitStage(ctx context.Context, st *stage, e *edit, failure error) error {
	err := failure
	if err == nil {
		e.addition, err = st.seal(ctx)
	}
	if err == nil {
		err = o.fence(ctx)
	}
	if err != nil {
		st.discard(ctx)
		return err
	}
	next, err := st.commit(ctx, e)
	if err == nil {
		st.table.version = next
	}
	return err
}

// expireOld drops old snapshots, but only where the pipeline or the table asks for it.
func (o *owner) expireOld(ctx context.Context, t *managed) error {
	props := t.version.meta.Properties()
	count, age := o.options.Int(keyKeep), time.Duration(0)
	if count == 0 {
		if props[propertyKeepCount] == "" && props[propertyKeepAge] == "" {
			return nil
		}
		count = props.GetInt64(propertyKeepCount, 1)
		age = time.Duration(min(props.GetInt64(propertyKeepAge, (5*24*time.Hour).Milliseconds()), 1<<42)) * time.Millisecond
	}
	// Finding the files to remove reads every manifest, so it waits until that is worth it.
	if old := expirable(t.version.meta, count, age); int64(len(old)) > count/4 && props.GetBool("gc.enabled", true) {
		return o.expire(ctx, t, old)
	}
	return nil
}

// expirable lists the snapshots before the main branch's newest count and those within age, that no tag or other branch needs.
func expirable(meta table.Metadata, count int64, age time.Duration) (ids []int64) {
	all := map[int64]*table.Snapshot{}
	for _, s := range meta.Snapshots() {
		all[s.SnapshotID] = &s
	}
	needed, oldest := map[int64]bool{}, int64(0)
	for name, ref := range meta.Refs() {
		n := int64(0)
		for s := all[ref.SnapshotID]; s != nil; s = all[orZero(s.ParentSnapshotID)] {
			if name == table.MainBranch {
				if n >= max(count, 1) && (age == 0 || time.Since(time.UnixMilli(s.TimestampMs)) > age) {
					break
				}
				oldest = s.SequenceNumber
			}
			if needed[s.SnapshotID], n = true, n+1; ref.SnapshotRefType == table.TagRef {
				break
			}
		}
	}
	for id, s := range all {
		if !needed[id] && s.SequenceNumber < oldest {
			ids = append(ids, id)
		}
	}
	return ids
}

// expire removes snapshots, and then the files that only they had.
func (o *owner) expire(ctx context.Context, t *managed, ids []int64, updates ...table.Update) error {
	if len(ids) == 0 {
		return nil
	}
	old := t.version
	for _, id := range ids { // older REST servers take one at a time
		updates = append(updates, table.NewRemoveSnapshotsUpdate([]int64{id}, false))
	}
	if err := o.apply(ctx, t, updates...); err != nil {
		return err
	}
	return table.NewRemoveSnapshotsUpdate(ids, true).PostCommit(ctx, old.library(), t.version.library())
}

func (v *version) library() *table.Table {
	return table.New(identifier(v.id), v.meta, v.location, ioOf(v.store), nil)
}

// sweep removes the pipeline's files that no snapshot names, as a crash leaves them. Nothing may be staged.
func (o *owner) sweep(ctx context.Context, t *managed) error {
	ours, err := o.filesOf(ctx, t.version)
	if err != nil {
		return err
	}
	// If this is still the owner, none of those files is one that a successor has staged.
	if err := o.fence(ctx); err != nil {
		return err
	}
	if err := o.reload(ctx, t); err != nil {
		return err
	}
	named, err := t.version.referenced(ctx)
	if err != nil {
		return err
	}
	names := map[string]bool{} // another writer may spell a folder differently
	for path := range named {
		names[baseName(path)] = true
	}
	err = t.version.store.Remove(ctx, slices.DeleteFunc(ours, func(path string) bool { return names[baseName(path)] })...)
	t.swept = err == nil
	return err
}

func baseName(path string) string { return path[strings.LastIndexByte(path, '/')+1:] }

// filesOf lists what the pipeline has written for a table.
func (o *owner) filesOf(ctx context.Context, v *version) (paths []string, _ error) {
	for _, folder := range []string{dataFolder(v), metadataFolder(v)} {
		objects, err := v.store.List(ctx, folder)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for _, object := range objects {
			if strings.HasPrefix(object.Name, o.filePrefix(v)) {
				paths = append(paths, lake.Join(folder, object.Name))
			}
		}
	}
	return paths, nil
}

// referenced returns the manifest lists, manifests and live files of every snapshot.
func (v *version) referenced(ctx context.Context) (map[string]bool, error) {
	paths, files := map[string]bool{}, fileIO{ctx, v.store}
	for _, s := range v.meta.Snapshots() {
		paths[s.ManifestList] = true
		manifests, err := s.Manifests(files)
		if err != nil {
			return nil, err
		}
		for _, m := range manifests {
			if paths[m.FilePath()] {
				continue
			}
			paths[m.FilePath()] = true
			for e, err := range m.Entries(files, true) {
				if err != nil {
					return nil, err
				}
				paths[e.DataFile().FilePath()] = true
			}
		}
	}
	return paths, nil
}
