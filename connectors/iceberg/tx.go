package iceberg

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"cdc/connectors/lake"
	"cdc/pipeline/change"
	"cdc/pipeline/connect"
)

const (
	// maxLoose is the most changes that a transaction holds in memory, over all its tables.
	maxLoose = 2 * looseEntries
	// discardTime is how long a rollback tries to remove its files.
	discardTime = 30 * time.Second
)

type tx struct {
	owner    *owner
	loader   loader
	watchdog *watchdog
	pending  []*pending
	byID     map[change.TableID]*pending
	inlets   map[*change.Table]*inlet
	order    uint64
	loose    int
	// over says that the staged files are no longer the transaction's to discard.
	over bool
}

// pending is a transaction's changes to one table.
type pending struct {
	*stage
	inlets   []*inlet
	journals []*journal
	// removals is the keys for equality deletes, if the table gets those.
	removals *shape
	// equality says that rows already in the table need not be found.
	equality bool
	work     *work
}

// inlet takes the rows of one change.Table.
type inlet struct {
	*shape
	pending *pending
	journal *journal
	key     []int
	// spared are the table's columns that the rows lack, and whose values a replaced row passes on.
	spared []iceberg.NestedField
	// heirs has an entry for each such row: its place as the key, and the place to take them from.
	heirs pile
}

// journal is the changes to a table, in order, of inlets that tell rows apart alike.
type journal struct {
	pile
	hasher *hasher
	// keyless rows are told apart by all their columns, and may have twins.
	keyless, deletes bool
}

func (o *owner) Begin(ctx context.Context) (connect.Tx, error) {
	ctx, dog := newWatchdog(ctx)
	return &tx{owner: o, loader: loader{ctx: ctx}, watchdog: dog, byID: map[change.TableID]*pending{}, inlets: map[*change.Table]*inlet{}}, nil
}

func (x *tx) pendingFor(ctx context.Context, id change.TableID) (*pending, error) {
	if p := x.byID[id]; p != nil {
		return p, nil
	}
	t := x.owner.table(id)
	if t.version == nil {
		if err := x.owner.reload(ctx, t); err != nil {
			return nil, err
		}
	}
	p := &pending{stage: x.owner.newStage(t, t.version), equality: x.owner.options.String(keyDeleteMode) == "equality"}
	x.byID[id], x.pending = p, append(x.pending, p)
	return p, nil
}

func (x *tx) inlet(ctx context.Context, t *change.Table) (*inlet, error) {
	if in := x.inlets[t]; in != nil {
		return in, nil
	}
	p, err := x.pendingFor(ctx, t.ID)
	if err != nil {
		return nil, err
	}
	fields, err := bind(p.schema, t)
	if err != nil {
		return nil, err
	}
	in := &inlet{pending: p, key: t.Key}
	for _, f := range p.schema.Fields() {
		switch {
		case t.Index(f.Name) >= 0:
		case f.Required:
			return nil, changed(t.ID, "requires column %q, which the pipeline does not write", f.Name)
		case len(t.Key) > 0:
			in.spared = append(in.spared, f)
		}
	}
	// A row gets its file before it inherits its spared columns, so it cannot be partitioned by them. Compaction does that.
	spec := p.base.meta.PartitionSpec()
	var known []iceberg.PartitionField
	for _, part := range spec.Fields() {
		if !slices.ContainsFunc(in.spared, func(f iceberg.NestedField) bool { return f.ID == part.SourceID() }) {
			known = append(known, part)
		}
	}
	if len(known) < spec.NumFields() {
		if spec, err = p.specOf(ctx, known...); err != nil {
			return nil, err
		}
	}
	if in.shape, err = p.newShape(iceberg.EntryContentData, spec, fields); err != nil {
		return nil, err
	}
	p.equality = p.equality && len(t.Key) > 0 && len(in.spared) == 0
	p.connect(in)
	x.inlets[t] = in
	return in, nil
}

// connect gives an inlet its journal.
func (p *pending) connect(in *inlet) {
	keyless, fields := len(in.key) == 0, in.fields
	if !keyless {
		fields = make([]lake.Field, len(in.key))
		for i, k := range in.key {
			fields[i] = in.fields[k]
		}
	}
	h := newHasher(p.owner.seed, fields)
	if keyless {
		in.key = h.all
	}
	i := slices.IndexFunc(p.journals, func(j *journal) bool { return j.hasher.signature() == h.signature() })
	if i < 0 {
		i, p.journals = len(p.journals), append(p.journals, &journal{hasher: h, keyless: keyless})
	}
	in.journal, p.inlets = p.journals[i], append(p.inlets, in)
}

func (x *tx) Write(ctx context.Context, writes []connect.Write) error {
	return x.watched(ctx, func(ctx context.Context) error { return x.writeAll(ctx, writes) })
}

func (x *tx) writeAll(ctx context.Context, writes []connect.Write) error {
	x.loader.turn++
	for _, w := range writes {
		if w.Len() == 0 {
			continue
		}
		in, err := x.inlet(ctx, w.Table)
		if err != nil {
			return err
		}
		if err := x.write(ctx, in, w); err != nil {
			return err
		}
	}
	return nil
}

func (x *tx) Try(ctx context.Context, w connect.Write) error {
	return x.watched(ctx, func(ctx context.Context) error { return x.try(ctx, w) })
}

func (x *tx) try(ctx context.Context, w connect.Write) error {
	in, err := x.inlet(ctx, w.Table)
	if err != nil {
		return err
	}
	if err := in.checker.Check(slices.Concat(w.Inserts, w.Upserts)); err != nil {
		return err
	}
	return x.write(ctx, in, w)
}

// write takes an insert for an upsert: a replay may bring one whose row is there, and only the commit could tell.
func (x *tx) write(ctx context.Context, in *inlet, w connect.Write) error {
	j := in.journal
	note := func(row change.Row, at place) {
		x.order++
		j.add(entry{key: j.hasher.of(row, in.key), order: x.order, at: at})
	}
	for _, row := range w.Deletes {
		j.deletes = true
		note(row, 0)
	}
	for _, rows := range [][]change.Row{w.Inserts, w.Upserts} {
		err := x.loader.put(in.shape, rows, func(rows []change.Row, first place) {
			for i, row := range rows {
				note(row, first+place(i))
			}
		})
		if err != nil {
			return err
		}
	}
	if in.pending.equality && in.pending.base.snapshot() != nil {
		if err := x.writeRemovals(ctx, in, w); err != nil {
			return err
		}
	}
	x.loose += w.Len()
	return x.spill(ctx)
}

// writeRemovals adds the keys of a write to the table's equality deletes.
func (x *tx) writeRemovals(ctx context.Context, in *inlet, w connect.Write) (err error) {
	p := in.pending
	if p.removals == nil {
		spec, err := p.specOf(ctx) // only the equality deletes of a spec without fields reach every partition
		if err != nil {
			return err
		}
		if p.removals, err = p.newShape(iceberg.EntryContentEqDeletes, spec, in.journal.hasher.fields); err != nil {
			return err
		}
	}
	var cells change.Buffer
	keys := make([]change.Row, 0, w.Len())
	for _, rows := range [][]change.Row{w.Deletes, w.Inserts, w.Upserts} {
		for _, row := range rows {
			keys = append(keys, cells.Pick(row, in.key))
		}
	}
	if p.removals.checker.Check(keys[:len(w.Deletes)]) != nil { // no row has a key that the table cannot hold
		keys = slices.DeleteFunc(keys, func(key change.Row) bool { return p.removals.checker.Check([]change.Row{key}) != nil })
	}
	return x.loader.put(p.removals, keys, nil)
}

// specOf returns the table's spec of just these fields, adding one if need be. The default spec stays as it is.
func (p *pending) specOf(ctx context.Context, fields ...iceberg.PartitionField) (spec iceberg.PartitionSpec, err error) {
	wanted := iceberg.NewPartitionSpec(fields...)
	find := func() bool {
		specs := p.table.version.meta.PartitionSpecs()
		i := slices.IndexFunc(specs, func(s iceberg.PartitionSpec) bool { return s.CompatibleWith(&wanted) })
		if i >= 0 {
			spec, p.base = specs[i], p.table.version
		}
		return i >= 0
	}
	err = p.owner.retry(ctx, p.table, func() error {
		if find() {
			return nil
		}
		v := p.table.version
		next := iceberg.NewPartitionSpecID(len(v.meta.PartitionSpecs()), fields...)
		if v, err = p.owner.update(ctx, v, table.NewAddPartitionSpecUpdate(&next, false)); err != nil {
			return err
		}
		if p.table.version = v; !find() {
			return fmt.Errorf("the catalog did not add a partition spec to %s", v.id)
		}
		return nil
	})
	return spec, err
}

// spill moves the largest journals to disk while too many changes are in memory.
func (x *tx) spill(ctx context.Context) error {
	for x.loose > maxLoose {
		var largest *journal
		for _, p := range x.pending {
			for _, j := range p.journals {
				if largest == nil || len(j.loose) > len(largest.loose) {
					largest = j
				}
			}
		}
		x.loose -= len(largest.loose)
		if err := largest.spill(ctx); err != nil {
			return err
		}
		largest.loose = nil
	}
	return nil
}

func (x *tx) Commit(ctx context.Context, records []connect.Record) error {
	defer x.Rollback()
	return x.watched(ctx, func(ctx context.Context) error { return x.commit(ctx, records) })
}

func (x *tx) commit(ctx context.Context, records []connect.Record) error {
	err := inParallel(ctx, tablesAtOnce, x.pending, func(ctx context.Context, p *pending) error { return p.prepare(ctx, &x.loader) })
	if err != nil {
		return err
	}
	d := decision{Position: lake.PositionIn(records)}
	for _, p := range x.pending {
		if p.work != nil {
			d.Tables = append(d.Tables, p.work)
		}
	}
	var encoded []byte
	if len(d.Tables) > 0 {
		if encoded, err = json.Marshal(d); err != nil {
			return err
		}
	}
	x.over = true
	if err := x.owner.Commit(ctx, records, encoded); err != nil {
		return err
	}
	x.owner.maintain(ctx, d.Tables)
	return nil
}

func (x *tx) Rollback() {
	defer x.watchdog.cancel(nil)
	x.watchdog.allow(discardTime)
	defer x.watchdog.allow(0)
	x.loader.close()
	for _, p := range x.pending {
		for _, in := range p.inlets {
			in.journal.close()
			in.heirs.close()
		}
		if !x.over {
			p.discard(x.loader.ctx)
		}
	}
	x.pending, x.loader = nil, loader{ctx: x.loader.ctx}
}
