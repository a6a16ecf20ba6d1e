package engine

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"cdc/pipeline/change"
	"cdc/pipeline/connect"
	"cdc/pipeline/plan"
	"cdc/pipeline/stats"
)

// stopGrace is how long a clean stop may wait for its last commit.
const stopGrace = 10 * time.Second

// run is one attempt at a pipeline, from a checkpoint to a stop or a fault.
// Only the merge goroutine touches its fields; the others use post.
type run struct {
	*Engine
	ctx      context.Context //nolint:containedctx // a run is the scope of its goroutines
	fail     context.CancelCauseFunc
	group    sync.WaitGroup
	calls    chan func() error
	source   connect.Source
	sink     connect.Sink
	owner    connect.Owner
	log      connect.Log
	feed     *connect.Feed
	plan     *plan.Plan
	letters  *flow
	unmended openLetters
	// troubled is set by the writers when a careful write is refused.
	troubled atomic.Bool

	tables map[change.TableID]*table
	byDef  map[*change.Table]*table
	busy   []*table // those with work left, oldest first, less those that wait
	line   []*table // those whose copies wait, or once waited, for a first reader
	waits  int      // how many wait
	flows  uint32   // how many have been made

	// The log.
	position   change.Position
	sourceTime time.Time
	logged     int64 // source time of the change being transformed; zero between changes
	inside     bool  // part of the transaction after position has been merged
	received   int64 // batches
	stretch    int64 // numbers the run of batches since the last boundary
	syncing    bool
	hurried    int64 // the mark of the last hurry

	// The commit.
	unit        *unit   // being filled
	flying      []*unit // with the writer, oldest first
	spares      []*unit
	units       chan *unit
	open        bool  // the writer has a transaction with rows in it
	waiting     bool  // a unit is due, and waits for loads
	force       bool  // commit as soon as possible
	commits     int64 // handed to the writer
	durable     int64 // of those, finished
	handedAt    time.Time
	committedAt time.Time
	stored      change.Position
	storedBatch int64 // received, at the last commit
	records     map[string][]byte
	dirty       map[*table]bool
	layouts     map[change.TableID]bool // sink tables whose record has changed
	steps       []connect.Step
	remap       bool // the plan has changed since the flows were made

	// The reads.
	buffers chan *change.Rows
	readers []*stats.Meter // idle ones
	loaders []*stats.Meter
	ready   []*read
	chunks  []*chunk // free ones
	heads   []head
	written *bloom
	limiter *rate.Limiter
	ticket  int64
	sweeps  int
	asked   map[string]bool // requests seen

	key, oldKey, queueKey []byte
	scratch               change.Buffer
	warnings              []*connect.Problem // kept until the start succeeds, so that a refusal stands alone
	finished              bool
	aborted               bool  // a first start was refused after it had changed the source
	queues                int64 // records written
}

// spawn runs f beside the merge. An error from it ends the run.
func (r *run) spawn(f func() error) {
	r.group.Go(func() {
		// As an error, a crash lets the caller give back the terminal and a temporary log.
		defer func() {
			if p := recover(); p != nil {
				r.fail(&connect.Problem{
					Rule: "panic", Message: fmt.Sprintf("panic: %v\n%s", p, debug.Stack()),
					Fix: "this is a fault in cdc, please report it; the next run resumes from the last checkpoint",
				})
			}
		}()
		if err := f(); err != nil {
			r.fail(err)
		}
	})
}

// post has the merge call f. f may run in the middle of a batch, so it should
// record what happened and leave the consequences to schedule.
func (r *run) post(f func() error) {
	select {
	case r.calls <- f:
	case <-r.ctx.Done():
	}
}

// every calls f now and then at each interval, until the run ends.
func (r *run) every(interval time.Duration, f func() error) {
	r.spawn(func() error {
		for {
			if err := f(); err != nil {
				return err
			}
			if err := sleep(r.ctx, interval); err != nil {
				return err
			}
		}
	})
}

// loop is the merge. It returns nil when the run has done what it was asked to.
func (r *run) loop(stop context.Context) error {
	meter := r.monitor.merge
	defer meter.Set(stats.Idle)
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	for {
		wait, err := r.schedule()
		if err != nil || r.finished {
			return err
		}
		timer.Reset(wait)
		batches, control := r.feed.Batches(), pick(r.inside, nil, r.control)
		switch {
		case r.full():
			batches = nil
			meter.Set(stats.Backpressured)
		case r.paused.Load() && !r.inside:
			batches = nil
			meter.Set(stats.Idle)
		case len(r.ready) > 0 && len(r.loaders) == 0 && len(batches) == 0, r.heldUp():
			meter.Set(stats.Backpressured)
		default:
			meter.Set(stats.Idle)
		}
		select {
		case b := <-batches:
			meter.Set(stats.Busy)
			err = r.merge(b)
			r.feed.Done(b)
		case f := <-r.calls:
			meter.Set(stats.Busy)
			err = f()
		case f := <-control:
			f(r)
		case <-timer.C:
		case <-r.wake:
		case <-stop.Done():
			return r.stop()
		case <-r.ctx.Done():
			return context.Cause(r.ctx)
		}
		if err != nil {
			return err
		}
	}
}

// heldUp reports whether changes have waited for the writer longer than they would for a commit.
func (r *run) heldUp() bool {
	return len(r.flying) > 0 && r.unit.changes > 0 && time.Since(r.handedAt) > maxLinger
}

// schedule does whatever can be done now, and returns how long nothing more can, unless something happens.
func (r *run) schedule() (time.Duration, error) {
	if !r.inside {
		if err := r.releaseReads(); err != nil {
			return 0, err
		}
		r.passHeads() // also those of the reads just released, which the next commit would else call unfinished
		if err := r.advanceTables(); err != nil {
			return 0, err
		}
		r.advanceGoals()
	}
	return r.maybeHand(), nil
}

// await lets the other goroutines report until done is true. It merges no log meanwhile.
func (r *run) await(done func() bool) error {
	defer r.monitor.merge.Set(r.monitor.merge.Set(stats.Backpressured))
	for !done() {
		select {
		case f := <-r.calls:
			if err := f(); err != nil {
				return err
			}
		case <-r.ctx.Done():
			return context.Cause(r.ctx)
		}
	}
	return nil
}

// stop commits what has arrived, unless that is part of a transaction.
func (r *run) stop() error {
	if !r.inside {
		if err := r.drain(true); err != nil {
			return err
		}
	}
	return ErrInterrupted
}

// follow runs the log into the feed.
func (r *run) follow() error {
	meter := r.monitor.source
	defer meter.Set(stats.Idle)
	r.feed.Decoding = func(on bool) { meter.Set(pick(on, stats.Busy, stats.Idle)) }
	r.feed.Blocked = func(on bool) { meter.Set(pick(on, stats.Backpressured, stats.Busy)) }
	err := r.log.Run(r.ctx, r.feed)
	if r.ctx.Err() != nil {
		return context.Cause(r.ctx)
	}
	if err == nil {
		err = errors.New("the log ended")
	}
	if !fatal(err) {
		return fmt.Errorf("reading the log: %w", err)
	}
	// What came before the event that cannot be understood still reaches the sink.
	r.feed.Abandon()
	mark := r.feed.Mark()
	r.post(func() error {
		r.goals = append(r.goals, &goal{stage: toMark, mark: mark, last: true, done: func() { r.fail(err) }})
		if r.inside {
			return err
		}
		return nil
	})
	_ = sleep(r.ctx, stopGrace)
	return err
}

func pick[T any](cond bool, yes, no T) T {
	if cond {
		return yes
	}
	return no
}
