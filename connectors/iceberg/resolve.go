package iceberg

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"

	"cdc/connectors/lake"
)

// resolver works out which rows a transaction's changes to a table delete.
type resolver struct {
	*pending
	view   *view
	doomed doomed
	// staged gives the inlet of each staged file.
	staged map[uint32]*inlet
}

// prepare completes a table's files, and describes them in p.work unless nothing changes.
func (p *pending) prepare(ctx context.Context, l *loader) error {
	t := p.table
	if err := p.owner.reload(ctx, t); err != nil {
		return err
	}
	if err := p.rebase(t.version); err != nil {
		return err
	}
	r := &resolver{pending: p, view: &view{data: map[uint32]*file{}}, doomed: doomed{}, staged: map[uint32]*inlet{}}
	for _, in := range p.inlets {
		if err := l.finish(in.shape); err != nil {
			return err
		}
		for _, f := range in.files {
			r.staged[f.n] = in
		}
	}
	if p.removals != nil {
		if err := l.finish(p.removals); err != nil {
			return err
		}
	}
	// Equality deletes are left out for a table that was empty. If it has rows after all, they are found by position.
	if !p.equality || p.removals == nil && p.base.snapshot() != nil {
		if err := t.look(ctx); err != nil {
			return err
		}
		r.view = t.view
		r.view.snapshot = p.id
	}
	w := &work{Table: t.id, UUID: p.base.meta.TableUUID().String(), Base: p.base.snapshotID(), Number: p.owner.commits(p.base) + 1}
	if err := r.resolveAll(ctx, w); err != nil {
		return err
	}
	if len(p.added) == 0 {
		r.view.snapshot = w.Base
		return nil
	}
	p.enter(r.view)
	var err error
	w.addition, err = p.seal(ctx)
	p.work = w
	return err
}

// rebase moves the stage to the table's newest version, if its files still fit that.
func (p *pending) rebase(v *version) error {
	if v.meta.TableUUID() != p.base.meta.TableUUID() {
		return fmt.Errorf("sink table %s was replaced while it was being written", v.id)
	}
	if v.schema().ID != p.schema.ID {
		return fmt.Errorf("sink table %s was altered while it was being written", v.id)
	}
	p.base = v
	return nil
}

func (r *resolver) resolveAll(ctx context.Context, w *work) error {
	for _, j := range r.journals {
		if err := r.resolve(ctx, j, w); err != nil {
			return err
		}
	}
	for _, in := range r.inlets {
		if err := r.inherit(ctx, in); err != nil {
			return err
		}
	}
	return r.writeDeletes(ctx, r.doomed)
}

// resolve plays a journal against the view, in key order, so that the index is read once and forwards.
func (r *resolver) resolve(ctx context.Context, j *journal, w *work) (err error) {
	appends := j.keyless && !j.deletes
	var x *index
	var known cursors
	if r.view == r.table.view && !appends {
		if x, err = r.table.index(ctx, j.hasher); err != nil {
			return err
		}
		known = over(x.runs)
	}
	for _, in := range r.inlets {
		for i := 0; in.journal == j && i < len(in.files); i++ {
			if r.view.data[in.files[i].n] = in.files[i]; x != nil {
				x.covered[in.files[i].n] = true
			}
		}
	}
	if appends {
		return nil
	}
	victims := &victimWriter{stage: r.stage, victims: victims{Seed: j.hasher.seed, Fields: j.hasher.fields, Files: map[uint32]string{}}}
	defer victims.abort()
	fresh := new(run)
	var live []place
	err = j.eachKey(ctx, func(changes []entry) (err error) {
		key := changes[0].key
		live = slices.DeleteFunc(known.find(live[:0], key), func(at place) bool { return !r.view.alive(at) })
		live, err = r.play(ctx, j, changes, live, victims)
		for _, at := range live {
			if in := r.staged[at.file()]; err == nil && x != nil && in != nil && in.journal == j {
				err = fresh.add(entry{key: key, at: at})
			}
		}
		return err
	})
	for f, rows := range r.doomed {
		f.dead.Or(rows)
	}
	if err = cmp.Or(err, known.err()); err != nil || x == nil {
		fresh.close()
		return err
	}
	return cmp.Or(x.push(ctx, fresh), victims.close(w))
}

// play applies the changes of one key to the places of its rows, and returns those that are left.
func (r *resolver) play(ctx context.Context, j *journal, changes []entry, live []place, victims *victimWriter) ([]place, error) {
	var origin place
	for _, c := range changes {
		stay := 0
		if j.keyless {
			if stay = len(live); c.at == 0 {
				stay = max(stay-1, 0)
			}
		}
		in, previous := r.staged[c.at.file()], place(0)
		for _, previous = range live[stay:] {
			f := r.view.data[previous.file()]
			if r.doomed.add(f, previous.row()); r.staged[f.n] != nil {
				continue
			}
			if err := victims.add(ctx, c.key, f); err != nil {
				return nil, err
			}
		}
		// A staged row that lacks the same columns only passes on where it got them.
		if previous == 0 || !in.sparesAs(r.staged[previous.file()]) {
			origin = previous
		}
		if live = live[:stay]; c.at == 0 {
			continue
		}
		if live = append(live, c.at); len(in.spared) > 0 && origin != 0 {
			in.heirs.add(entry{key: digest{hi: uint64(c.at)}, at: origin})
			if err := in.heirs.spillIfFull(ctx); err != nil {
				return nil, err
			}
		}
	}
	return live, nil
}

func (in *inlet) sparesAs(other *inlet) bool {
	return in != nil && other != nil && slices.EqualFunc(in.spared, other.spared, func(a, b iceberg.NestedField) bool { return a.ID == b.ID })
}

// victimSize is the bytes of a key's digest and the number of its row's file.
const victimSize = 20

// victims lists the keys of the old rows that a commit deletes. If something else
// rewrites their files before the commit is visible, they are found again by key.
type victims struct {
	Path   string            `json:"path"`
	Seed   uint64            `json:"seed"`
	Fields []lake.Field      `json:"fields"`
	Files  map[uint32]string `json:"files"`
}

type victimWriter struct {
	victims
	stage  *stage
	upload lake.Upload
	out    *bufio.Writer
	record [victimSize]byte
}

func (w *victimWriter) add(ctx context.Context, key digest, f *file) (err error) {
	if w.out == nil {
		w.Path = w.stage.owner.newPath(w.stage.base, metadataFolder, "keys")
		if w.upload, err = w.stage.base.store.Create(ctx, w.Path); err != nil {
			return err
		}
		w.out = bufio.NewWriterSize(w.upload, 64<<10)
	}
	w.Files[f.n] = f.path
	le := binary.LittleEndian
	_, err = w.out.Write(le.AppendUint32(le.AppendUint64(le.AppendUint64(w.record[:0], key.hi), key.lo), f.n))
	return err
}

func (w *victimWriter) close(into *work) error {
	if w.out == nil {
		return nil
	}
	if err := w.out.Flush(); err != nil {
		return err
	}
	w.out, into.Victims = nil, append(into.Victims, w.victims)
	return w.upload.Commit()
}

func (w *victimWriter) abort() {
	if w.out != nil {
		w.upload.Abort()
	}
}
