package engine

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"golang.org/x/time/rate"

	"cdc/pipeline/change"
	"cdc/pipeline/checkpoint"
	"cdc/pipeline/connect"
	"cdc/pipeline/stats"
)

const retentionPoll = 10 * time.Second

// attempt connects, takes the pipeline over and runs it until a stop or a fault.
func (e *Engine) attempt(stop context.Context) (err error) {
	r := e.newRun(stop)
	defer func() { r.close(err) }()

	// Until the merge runs there is nothing to commit, so a stop ends everything at once.
	cut := context.AfterFunc(stop, func() { r.fail(ErrInterrupted) })
	err = r.start()
	cut()
	if err != nil {
		return err
	}
	defer context.AfterFunc(stop, func() {
		_ = sleep(r.ctx, stopGrace)
		r.fail(ErrInterrupted)
	})()

	r.spawn(r.follow)
	r.every(requestPoll, r.pollRequests)
	r.every(retentionPoll, r.pollRetention)
	if r.careful.Load() {
		r.spawn(r.relax)
	}
	if err := r.loop(stop); !errors.Is(err, context.Canceled) || r.ctx.Err() == nil {
		return err
	}
	// The merge was in a call to a server when another goroutine failed, and only that failure says what to do next.
	return context.Cause(r.ctx)
}

func (e *Engine) newRun(stop context.Context) *run {
	r := &run{
		Engine: e, calls: make(chan func() error, 64), units: make(chan *unit, 2),
		tables: map[change.TableID]*table{}, byDef: map[*change.Table]*table{},
		records: map[string][]byte{}, dirty: map[*table]bool{}, asked: map[string]bool{},
		layouts: map[change.TableID]bool{}, letters: lettersFlow(e.cfg.Pipeline.DeadLetter),
		unit: new(unit), stretch: 1,
		readers: append([]*stats.Meter(nil), e.monitor.readers...),
		loaders: append([]*stats.Meter(nil), e.monitor.loaders...),
	}
	r.ctx, r.fail = context.WithCancelCause(context.WithoutCancel(stop))
	r.feed = connect.NewFeed(r.ctx)
	r.buffers = make(chan *change.Rows, 2*len(r.readers))
	for range cap(r.buffers) {
		r.buffers <- new(change.Rows)
	}
	if options := e.cfg.Pipeline.Source.Options; options.Has(keyRateLimit) && options.Int(keyRateLimit) > 0 {
		limit := int(min(options.Int(keyRateLimit), math.MaxInt32))
		r.limiter = rate.NewLimiter(rate.Limit(limit), max(limit/10, 1))
	}
	return r
}

func (r *run) start() error {
	if err := r.connect(); err != nil {
		return err
	}
	if err := r.preflight(); err != nil {
		return err
	}
	name := r.cfg.Pipeline.Name
	owner, err := r.sink.Own(r.ctx, name)
	if err != nil {
		return err
	}
	r.owner, r.taken = owner, owner.Epoch()
	// The checkpoint is read only now that the old owner can no longer change it.
	state, err := checkpoint.Load(r.ctx, r.sink, name)
	if err != nil {
		return err
	}
	if err := state.RequireHere(name); err != nil {
		r.owner = nil // so that the refusal is not stored as the pipeline's failure
		owner.Close()
		return err
	}
	if err := r.alter(state.Intent); err != nil {
		return err
	}
	r.spawn(r.writeUnits)
	started, err := r.openLog(state)
	if err != nil {
		return err
	}
	if err := r.resume(state, started); err != nil {
		r.aborted = started.Created && state.Head.Position == "" && fatal(err) && !errors.Is(err, connect.ErrFenced)
		return err
	}

	if r.epoch == 0 && (r.cfg.UntilCaughtUp || started.Bounded || r.cfg.Pipeline.Batch) {
		r.goals = append(r.goals, &goal{final: true})
	}
	for _, p := range r.warnings {
		r.cfg.Log.Warn(p.Message, "rule", p.Rule, "help", p.Fix)
	}
	r.epoch = owner.Epoch()
	r.monitor.running(r.epoch, r.feed)
	r.cfg.Log.Info("running", "pipeline", name, "tables", len(r.tables), "position", string(r.position), "epoch", r.epoch)
	return nil
}

func (r *run) connect() error {
	p := r.cfg.Pipeline
	config := connect.Config{Pipeline: p.Name, Zone: p.Zone, Log: r.cfg.Log, Options: p.Sink.Options, AtLeastOnce: p.Checkpoint.AtLeastOnce}
	sink, err := r.cfg.Sink.Open(r.ctx, config)
	if err != nil {
		return fmt.Errorf("sink: %w", err)
	}
	r.sink = sink
	// A standby leaves the source alone, and a second runner is told the real reason.
	if r.cfg.Standby {
		if owned, err := sink.Owned(r.ctx, p.Name); owned || err != nil {
			return errors.Join(err, pick(owned, connect.ErrOwned, nil))
		}
	}
	config.Options = p.Source.Options
	source, err := r.cfg.Source.Open(r.ctx, config)
	if err != nil {
		return fmt.Errorf("source: %w", err)
	}
	r.source = source
	return nil
}

func (r *run) openLog(state *checkpoint.State) (connect.Started, error) {
	from := state
	if r.epoch == 0 && r.cfg.Savepoint != nil {
		from = r.cfg.Savepoint
	}
	resume := connect.Resume{
		Position: from.Head.Position, Tables: from.Schemas, State: from.Source.State,
		Remember: r.remember, Adopt: r.cfg.Adopt, Temporary: r.temporary(),
	}
	if r.afresh() {
		resume.Position, resume.Tables, resume.Afresh = "", nil, true
	}
	if from != state && from.Source != state.Source {
		r.put(checkpoint.SourceKey, from.Source)
	}
	log, started, err := r.source.Start(r.ctx, resume)
	if lost := new(connect.Problem); from != state && errors.Is(err, connect.ErrPositionLost) && errors.As(err, &lost) {
		return started, &connect.Problem{
			Rule: "savepoint", Err: err,
			Message: fmt.Sprintf("the source's log no longer reaches back to the savepoint (%s): %s", from.Head.Position, lost.Message),
			Fix:     "leave out --from-savepoint to go on from the sink's own checkpoint, or copy the tables again with --resnapshot",
		}
	}
	if err != nil {
		return started, fmt.Errorf("source: %w", err)
	}
	r.log, r.position = log, started.Position
	return started, nil
}

func (r *run) temporary() bool { return r.cfg.Sample > 0 || r.cfg.Sink.Forgetful }

// afresh reports whether this attempt gives up the stored position. A temporary log never resumes.
func (r *run) afresh() bool {
	return r.epoch == 0 && r.cfg.Resnapshot || r.epoch > 0 && r.cfg.Sample > 0
}

func (r *run) remember(ctx context.Context, state string) error {
	source := checkpoint.Source{Format: checkpoint.Format, Type: r.cfg.Source.Type, State: state}
	delete(r.records, checkpoint.SourceKey) // a savepoint's, which this replaces
	return r.commitRecords(ctx, checkpoint.Put(checkpoint.SourceKey, source))
}

func (r *run) pollRetention() error {
	// It is only for show, so a failure is left for the log to notice.
	if ret, err := r.source.Retention(r.ctx, r.monitor.position()); err == nil {
		r.monitor.setRetention(stats.Retention(ret))
	}
	return nil
}

func (r *run) close(cause error) {
	r.fail(ErrInterrupted)
	r.group.Wait()
	for _, t := range r.tables {
		t.dropSpool()
	}
	r.keepGoals()
	if r.log != nil {
		r.log.Close()
	}
	if r.owner != nil {
		if r.aborted {
			r.takeBackStart()
		}
		r.reportFailure(cause)
		r.owner.Close()
	}
	if r.source != nil {
		r.source.Close()
	}
	if r.sink != nil {
		r.sink.Close()
	}
}

// takeBackStart removes what a first start made on the source before the sink
// refused it. A slot that no pipeline will read would hold the log for ever.
func (r *run) takeBackStart() {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.ctx), stopGrace)
	defer cancel()
	state, err := checkpoint.LoadPart(ctx, r.sink, r.cfg.Pipeline.Name, checkpoint.SourceKey)
	if err == nil {
		_, err = r.source.Retire(ctx, state.Source.State, true)
	}
	if err == nil {
		err = r.owner.Forget(ctx)
	}
	if err != nil {
		r.cfg.Log.Warn("could not take back the failed start; cdc retire does", "error", err)
	}
}

// reportFailure leaves the error for `cdc status`, if the sink can still be reached.
func (r *run) reportFailure(cause error) {
	if cause == nil || errors.Is(cause, ErrInterrupted) || errors.Is(cause, connect.ErrFenced) || errors.Is(cause, errReplan) ||
		refused(cause) && !r.careful.Load() {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.ctx), 2*time.Second)
	defer cancel()
	failure := checkpoint.Failure{At: time.Now().UTC(), Message: cause.Error(), Fatal: r.epoch == 0 || fatal(cause)}
	for _, record := range []connect.Record{{Key: checkpoint.FailureKey}, checkpoint.Put(checkpoint.FailureKey, failure)} {
		if r.sink.Post(ctx, r.cfg.Pipeline.Name, []connect.Record{record}) != nil {
			return
		}
	}
}
