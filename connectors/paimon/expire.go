package paimon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"cdc/connectors/lake"
	"cdc/pipeline/connect"
)

const (
	// expiryBatch is how many snapshots must be due by age before they are worth a pass over the manifests.
	expiryBatch = 8
	// orphanAge is when a file that no snapshot lists can no longer be one about to be committed.
	orphanAge = 24 * time.Hour
)

// uses is a set of URLs.
type uses map[string]bool

// mark adds the files of snapshots. Of one that builds on the one before, only the delta is read.
func (t *table) mark(ctx context.Context, used uses, chain ...snapshot) error {
	var last []manifest
	for _, s := range chain {
		base, err := readAvro[manifest](ctx, t.place, s.Base)
		delta, deltaErr := readAvro[manifest](ctx, t.place, s.Delta)
		index, indexErr := t.readIndexManifest(ctx, s.Index)
		if err = errors.Join(err, deltaErr, indexErr); err != nil {
			return err
		}
		all, fresh := slices.Concat(base, delta), delta
		if !slices.EqualFunc(base, last, func(a, b manifest) bool { return a.Name == b.Name }) {
			fresh = all
		}
		last = all
		entries, err := t.readEntries(ctx, fresh)
		if err != nil {
			return err
		}
		for _, e := range applied(entries) {
			for _, name := range append([]string{e.File.Name}, e.File.ExtraFiles...) {
				url, err := t.fileURL(e.bucket(), path.Base(name))
				if used[url] = true; err != nil {
					return err
				}
			}
		}
		for _, m := range append(all, manifest{Name: s.Base}, manifest{Name: s.Delta}, manifest{Name: s.Index}) {
			if m.Name != "" {
				used[t.at("manifest", path.Base(m.Name))] = true
			}
		}
		for _, f := range index {
			used[t.at("index", path.Base(f.Name))] = true
		}
	}
	return nil
}

// pins are what others have asked to keep.
type pins struct {
	// tagged are the snapshots of tags and branches.
	tagged []snapshot
	// unread is the first snapshot that a streaming consumer has still to read.
	unread int64
}

func (t *table) readPins(ctx context.Context) (pins, error) {
	p := pins{unread: math.MaxInt64}
	for _, folder := range []string{"tag", "branch", "consumer"} {
		found, err := t.List(ctx, t.at(folder))
		if err != nil {
			return p, err
		}
		for _, o := range found {
			kind, _, _ := strings.Cut(path.Base(o.Name), "-")
			if kind != "tag" && kind != "snapshot" && kind != "consumer" {
				continue
			}
			pin, err := readJSON[struct {
				snapshot
				Next int64 `json:"nextSnapshot"`
			}](ctx, t.place, t.at(folder, o.Name))
			switch {
			case err != nil:
				return p, err
			case kind != "consumer":
				p.tagged = append(p.tagged, pin.snapshot)
			case folder == kind:
				p.unread = min(p.unread, pin.Next)
			}
		}
	}
	return p, nil
}

func (t *table) readSnapshots(ctx context.Context, numbers []int64) (chain []snapshot, err error) {
	for _, n := range numbers {
		s, err := readJSON[snapshot](ctx, t.place, t.numbered("snapshot", n))
		if err != nil {
			return nil, err
		}
		chain = append(chain, s)
	}
	return chain, nil
}

// needed returns the files of some snapshots and of all tags.
func (t *table) needed(ctx context.Context, p pins, chain ...snapshot) (uses, error) {
	used := uses{}
	err := t.mark(ctx, used, chain...)
	for _, s := range p.tagged {
		err = errors.Join(err, t.mark(ctx, used, s))
	}
	return used, err
}

// due returns how many of the snapshots the table's options let go. One stays for keepFor after it is replaced.
func (t *table) due(ctx context.Context, numbers []int64) (int, error) {
	must, may := max(0, len(numbers)-t.keepMost), max(0, len(numbers)-t.keepLeast)
	for n := must; n < may; n++ {
		next, err := readJSON[snapshot](ctx, t.place, t.numbered("snapshot", numbers[n+1]))
		if err != nil {
			return 0, err
		}
		if time.Since(time.UnixMilli(next.TimeMillis)) < t.keepFor {
			may = n
		}
	}
	if must == 0 && may < expiryBatch {
		return 0, nil
	}
	return may, nil
}

func (t *table) expireDue(ctx context.Context) error {
	numbers, err := t.numbers(ctx, "snapshot")
	if err != nil {
		return err
	}
	n, err := t.due(ctx, numbers)
	if err != nil || n == 0 {
		return err
	}
	p, err := t.readPins(ctx)
	if err != nil {
		return err
	}
	unread, _ := slices.BinarySearch(numbers, p.unread)
	return t.expire(ctx, numbers[:min(n, unread)+1], p)
}

// expire removes all but the last of these snapshots, and the files that only they use.
func (t *table) expire(ctx context.Context, numbers []int64, p pins) error {
	chain, err := t.readSnapshots(ctx, numbers)
	if err != nil || len(chain) < 2 {
		return err
	}
	expired, earliest := chain[:len(chain)-1], chain[len(chain)-1]
	needed, err := t.needed(ctx, p, earliest)
	if err != nil {
		return err
	}
	garbage := uses{}
	// Paimon's own expiry takes a snapshot's file last, so one that was cut short leaves snapshots without manifests.
	for i := range expired {
		if err = t.mark(ctx, garbage, expired[i:]...); err == nil {
			break
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	// Snapshots go first, so that a crash leaves files to sweep and never a snapshot that cannot be read.
	var urls []string
	for _, s := range expired {
		urls = append(urls, t.numbered("snapshot", s.ID))
	}
	for url := range garbage {
		if !needed[url] {
			urls = append(urls, url)
		}
	}
	if err := t.Remove(ctx, urls...); err != nil {
		return err
	}
	return t.Put(ctx, t.at("snapshot", "EARLIEST"), fmt.Append(nil, earliest.ID))
}

// sweep removes those of the candidates that no snapshot or tag uses.
func (o *owner) sweep(ctx context.Context, t *table, candidate func(lake.Object) bool) error {
	found, err := t.List(ctx, t.url)
	found = slices.DeleteFunc(found, func(f lake.Object) bool { return !candidate(f) })
	if err != nil || len(found) == 0 {
		return err
	}
	// If this is still the owner, none of those files is one that a successor has staged.
	if err := o.Check(ctx); err != nil {
		return err
	}
	p, err := t.readPins(ctx)
	numbers, listErr := t.numbers(ctx, "snapshot")
	chain, readErr := t.readSnapshots(ctx, numbers)
	if err = errors.Join(err, listErr, readErr); err != nil {
		return err
	}
	needed, err := t.needed(ctx, p, chain...)
	for _, f := range found {
		if url := t.at(f.Name); err == nil && !needed[url] {
			err = t.Remove(ctx, url)
		}
	}
	return err
}

func isUpload(name string) bool { return name[0] == '.' && strings.HasSuffix(name, ".tmp") }

// orphaned picks what a crash of cdc may have left.
func orphaned(o lake.Object) bool {
	name := path.Base(o.Name)
	return (ourFile.MatchString(name) || isUpload(name)) && time.Since(o.Modified) > orphanAge
}

// holdsValues picks what may say something of a row: also bounds, the hashes of keys and the results of ANALYZE.
func holdsValues(o lake.Object) bool {
	kind, _, _ := strings.Cut(path.Base(o.Name), "-")
	return slices.Contains([]string{"data", "changelog", "manifest", "index"}, kind) || strings.HasPrefix(o.Name, "statistics/") || isUpload(path.Base(o.Name))
}

var ourFile = regexp.MustCompile(`^(data|manifest|manifest-list|index|index-manifest)` + ourMark)

// forget leaves the table with no trace of what its head does not hold. Manifests count, since they hold bounds.
func (o *owner) forget(ctx context.Context, t *table) error {
	p, err := t.readPins(ctx)
	if err = cmp.Or(err, o.Check(ctx)); err != nil || t.head.ID == 0 {
		return err
	}
	if len(p.tagged) > 0 {
		return &connect.Problem{
			Rule: "paimon-table", Message: fmt.Sprintf("tags or branches of Paimon table %s keep what is to be purged", t.id), Fix: "delete them, and run the pipeline again",
		}
	}
	d, err := t.stage(ctx, commitCompact, nil)
	if d.tidy = true; err != nil {
		return err
	}
	if t, err = t.extend(ctx, d, committer{user: o.user}); err != nil {
		return err
	}
	numbers, err := t.numbers(ctx, "snapshot")
	if err == nil {
		err = t.expire(ctx, slices.DeleteFunc(numbers, func(n int64) bool { return n > t.head.ID }), p)
	}
	if err == nil {
		err = o.sweep(ctx, t, holdsValues)
	}
	if err != nil {
		return err
	}
	return t.Prune(ctx, t.url) // a partition's folder is named after its values
}
