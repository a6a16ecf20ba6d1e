package paimon

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"

	"cdc/pipeline/change"
)

const (
	// patience is how long a commit waits for chores. Small tables are then tidy when a short run ends.
	patience = 2 * time.Second
	// backlogLimit is how many times the compaction trigger a bucket's runs may be before commits wait for as long as it takes.
	backlogLimit = 4
	choresAtOnce = 2
)

// chores compacts tables and expires their snapshots, beside the commits. The owner's goroutine calls its methods.
type chores struct {
	owner   *owner
	ctx     context.Context //nolint:containedctx // chores last as long as the ownership
	slots   chan struct{}
	started map[string]*chore
}

type chore struct {
	cancel context.CancelFunc
	done   chan struct{}
}

func newChores(ctx context.Context, o *owner) *chores {
	return &chores{owner: o, ctx: context.WithoutCancel(ctx), slots: make(chan struct{}, choresAtOnce), started: map[string]*chore{}}
}

// after tends the tables of a commit.
func (c *chores) after(ctx context.Context, tables []*table) {
	brief, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	tables = slices.DeleteFunc(tables, func(t *table) bool { return t.writeOnly })
	for _, t := range tables {
		c.start(t.id)
	}
	for _, t := range tables {
		wait := brief
		// A delete from a table without a key rewrites files, so none may be compacted meanwhile.
		if !t.keyed() || t.backlog() > backlogLimit*t.trigger {
			wait = ctx
		}
		select {
		case <-c.started[qualified(t.id)].done:
		case <-wait.Done():
		}
	}
}

func (c *chores) start(id change.TableID) {
	last := c.started[qualified(id)]
	if last != nil {
		select {
		case <-last.done:
		default:
			return
		}
	}
	ctx, cancel := context.WithCancel(c.ctx)
	next := &chore{cancel, make(chan struct{})}
	c.started[qualified(id)] = next
	go func() {
		defer close(next.done)
		defer cancel()
		select {
		case c.slots <- struct{}{}:
			defer func() { <-c.slots }()
		case <-ctx.Done():
			return
		}
		if err := c.owner.tend(ctx, id, last == nil); err != nil && ctx.Err() == nil {
			c.owner.sink.log.Warn("compaction or expiry failed, and is tried again after the next commit", "table", id.String(), "error", err)
		}
	}()
}

func (c *chore) stop() {
	if c != nil {
		c.cancel()
		<-c.done
	}
}

func (c *chores) close() {
	for _, running := range c.started {
		running.stop()
	}
}

func (o *owner) tend(ctx context.Context, id change.TableID, first bool) error {
	t, err := o.sink.load(ctx, id)
	if err != nil {
		return err
	}
	if err := errors.Join(o.compact(ctx, t), t.expireDue(ctx)); err != nil || !first {
		return err
	}
	return o.sweep(ctx, t, orphaned)
}

func (o *owner) compact(ctx context.Context, t *table) (err error) {
	c := &compaction{table: t}
	for _, files := range byBucket(t.head.files) {
		if err == nil {
			err = c.bucket(ctx, files)
		}
	}
	if err != nil || len(c.entries) == 0 {
		t.discard(ctx, c.written)
		return err
	}
	d, err := t.stage(ctx, commitCompact, c.entries)
	for err == nil {
		if t, err = o.sink.load(ctx, t.id); err == nil {
			err = o.Check(ctx)
		}
		if err != nil {
			break
		}
		if _, err = o.sink.remember(t.extend(ctx, d, committer{user: o.user})); errors.Is(err, fs.ErrExist) && !errors.Is(err, errOvertaken) {
			err = nil
		} else if !errors.Is(err, errConflict) {
			return err // the snapshot may be there even so
		}
	}
	c.discard(ctx, c.written)
	return err
}
