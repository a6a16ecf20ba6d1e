package engine

import (
	"cmp"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"cdc/pipeline/change"
	"cdc/pipeline/connect"
	"cdc/pipeline/stats"
)

const (
	// A live log reports its position every few seconds, so one silent for longer counts as lagging.
	silence = 15 * time.Second
	// recent is how long the last commit's delay stands for the lag.
	recent          = 2 * time.Second
	keptCheckpoints = 50
	keptNotes       = 200
)

// monitor collects measurements across attempts. It is safe for concurrent use.
type monitor struct {
	source, merge, writer *stats.Meter
	readers, loaders      []*stats.Meter
	tail                  tail
	deadLetters           atomic.Int64
	names                 [2]string // of source and sink

	mu      sync.Mutex
	now     stats.Snapshot
	tables  map[change.TableID]*tableStats
	feed    *connect.Feed
	heardAt time.Time
	// The source time, in microseconds, of the oldest change in the unit being filled, and in the open transaction.
	filling, writing int64
	next             int64 // likewise, in the head start
	fill             float64
	rows             int // in the open transaction
	queued, flying   int // changes in the unit being filled, and in the one being written
	delay            time.Duration
	delayAt          time.Time
}

type tableStats struct {
	ops              [3]atomic.Int64
	copied, estimate atomic.Int64
	state            atomic.Value // stats.TableState
	sinks            atomic.Value // []string
	// Only the merge touches these: the table's samples in one round of the tail.
	round   int64
	sampled int
}

func newMonitor(cfg Config) *monitor {
	m := &monitor{
		source: stats.NewMeter(), merge: stats.NewMeter(), writer: stats.NewMeter(),
		names:  [2]string{cfg.Source.Type, cfg.Sink.Type},
		now:    stats.Snapshot{Pipeline: cfg.Pipeline.Name, Started: time.Now(), Phase: stats.Starting},
		tables: map[change.TableID]*tableStats{},
	}
	for range parallelism(cfg) {
		m.readers = append(m.readers, stats.NewMeter())
		if cfg.Sink.Parallel {
			m.loaders = append(m.loaders, stats.NewMeter())
		}
	}
	return m
}

// parallelism is how many chunks are read, and loaded, at once.
func parallelism(cfg Config) int {
	p, most := cfg.Pipeline, 32 // each takes a connection to both servers and two chunks of memory
	if pool := p.Source.Options.Int("connection.pool.size"); pool > 0 {
		most = min(most, int(pool))
	}
	switch {
	case p.Source.Options.Has("parallelism"):
		return min(int(p.Source.Options.Int("parallelism")), most)
	case p.Settings.Has("parallelism"):
		return min(p.Parallelism, most)
	}
	return min(max(runtime.GOMAXPROCS(0), 2), 4, most)
}

func (m *monitor) update(f func(*stats.Snapshot)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	f(&m.now)
}

func (m *monitor) setPhase(p stats.Phase) { m.update(func(s *stats.Snapshot) { s.Phase = p }) }

func (m *monitor) setRetention(r stats.Retention) {
	m.update(func(s *stats.Snapshot) { s.Retention = &r })
}

func (m *monitor) running(epoch int64, feed *connect.Feed) {
	m.update(func(s *stats.Snapshot) {
		s.Phase, s.Epoch, m.feed, m.heardAt = stats.Streaming, epoch, feed, time.Now()
		m.flying, m.next = 0, 0
	})
}

func (m *monitor) restarting(err error) {
	m.update(func(s *stats.Snapshot) {
		s.Phase, s.Restarts, s.LastError = stats.Restarting, s.Restarts+1, err.Error()
	})
}

func (m *monitor) ended(err error) {
	m.update(func(s *stats.Snapshot) {
		if s.Phase = stats.Stopped; err != nil {
			s.Phase, s.LastError = stats.Failed, err.Error()
		}
	})
}

func (m *monitor) position() (p change.Position) {
	m.update(func(s *stats.Snapshot) { p = change.Position(s.Position) })
	return p
}

func (m *monitor) note(table, what, done string) {
	m.update(func(s *stats.Snapshot) {
		s.Notes = keepLast(s.Notes, stats.Note{At: time.Now(), Table: table, What: what, Done: done}, keptNotes)
	})
}

func keepLast[T any](list []T, item T, n int) []T { return append(list[max(0, len(list)-n+1):], item) }

func (m *monitor) heard(b *change.Batch) {
	m.source.Count(len(b.Events))
	m.merge.Count(len(b.Events))
	m.update(func(*stats.Snapshot) {
		if m.heardAt = time.Now(); m.filling == 0 && len(b.Events) > 0 {
			m.filling = b.Events[0].Time
		}
	})
}

func (m *monitor) pending(u *unit) {
	m.update(func(*stats.Snapshot) {
		m.filling, m.fill, m.queued = u.oldest, min(1, float64(u.size())/unitLimit), u.changes
	})
}

func (m *monitor) handed(u *unit) {
	m.update(func(*stats.Snapshot) {
		m.filling, m.fill, m.writing = 0, 0, cmp.Or(m.writing, u.oldest, m.filling)
		m.queued, m.flying = 0, m.flying+u.changes
		if u.ahead != nil {
			m.next = u.oldest
		}
	})
}

func (m *monitor) failedCommit(counts bool) {
	m.update(func(s *stats.Snapshot) { s.FailedCommits += pick[int64](counts, 1, 0) })
}

func (m *monitor) wrote(u *unit, began time.Time, hot *stats.HotKey) {
	m.update(func(s *stats.Snapshot) {
		s.HotKey, m.rows, m.flying = hot, m.rows+u.changes, m.flying-u.changes
		if !u.commit {
			return
		}
		s.Commits++
		c := stats.Checkpoint{ID: s.Commits, At: time.Now(), Took: time.Since(began), Rows: m.rows, Position: string(u.position)}
		for _, record := range u.records {
			c.Bytes += len(record.Key) + len(record.Value)
		}
		s.Position, s.Checkpoints = c.Position, keepLast(s.Checkpoints, c, keptCheckpoints)
		if m.writing != 0 {
			m.delay, m.delayAt = time.Since(time.UnixMicro(m.writing)), c.At
		}
		m.writing, m.next, m.rows = m.next, 0, 0
	})
}

func (m *monitor) table(id change.TableID) (t *tableStats) {
	m.update(func(*stats.Snapshot) {
		if t = m.tables[id]; t == nil {
			t = new(tableStats)
			t.sinks.Store([]string(nil))
			m.tables[id] = t
		}
		t.state.Store(stats.TableStreaming)
	})
	return t
}

func (m *monitor) dropTable(id change.TableID) {
	m.update(func(*stats.Snapshot) { delete(m.tables, id) })
}

func (s *tableStats) setState(t *table) {
	switch {
	case t.parked:
		s.state.Store(stats.TableParked)
	case t.copy == nil:
		s.state.Store(stats.TableStreaming)
	case t.copy.Read:
		s.state.Store(stats.TableSweeping)
	default:
		s.state.Store(stats.TableCopying)
	}
}

func (s *tableStats) setSinks(flows []*flow) {
	names := make([]string, len(flows))
	for i, f := range flows {
		names[i] = f.Table.ID.String()
	}
	s.sinks.Store(names)
}

func (m *monitor) snapshot(paused bool) stats.Snapshot {
	m.mu.Lock()
	s := m.now
	s.At, s.DeadLetters, s.Silent = time.Now(), m.deadLetters.Load(), m.silent()
	s.Lag, s.Pending = max(m.lag(), s.Silent), m.queued+m.flying+m.rows
	s.Checkpoints, s.Notes = slices.Clone(s.Checkpoints), slices.Clone(s.Notes)
	s.Tables = make([]stats.Table, 0, len(m.tables))
	for id, t := range m.tables {
		state, _ := t.state.Load().(stats.TableState)
		sinks, _ := t.sinks.Load().([]string)
		s.Tables = append(s.Tables, stats.Table{
			Name: id.String(), Sinks: sinks, State: state, Copied: t.copied.Load(), Estimate: t.estimate.Load(),
			Inserts: t.ops[0].Load(), Updates: t.ops[1].Load(), Deletes: t.ops[2].Load(),
		})
	}
	queue, fill := 0.0, m.fill
	if m.feed != nil {
		queue = m.feed.Fill()
	}
	if queue > 0 && s.Phase == stats.Streaming {
		s.Silent = 0 // the source has spoken; it is the merge that is not listening
		if paused {
			s.Lag = max(s.Lag, time.Since(m.heardAt))
		}
	}
	m.mu.Unlock()

	slices.SortFunc(s.Tables, func(a, b stats.Table) int { return cmp.Compare(a.Name, b.Name) })
	switch copying := s.Copying(); {
	case s.Phase != stats.Streaming:
	case paused:
		s.Phase = stats.Paused
	case copying > 0:
		s.Phase = stats.Copying
	}
	s.Operators = []stats.Operator{
		{Name: m.names[0] + " log", Role: stats.Source, Subtasks: readMeters(m.source), Queue: queue},
		{Name: m.names[0] + " copy", Role: stats.Copy, Subtasks: readMeters(m.readers...)},
		{Name: "transform", Role: stats.Transform, Inputs: []int{0, 1}, Subtasks: readMeters(m.merge), Queue: fill},
		{Name: m.names[1] + " sink", Role: stats.Sink, Inputs: []int{2}, Subtasks: m.sinkSubtasks()},
	}
	return s
}

func (m *monitor) lag() time.Duration {
	var lag time.Duration
	if oldest := cmp.Or(m.writing, m.filling); oldest != 0 {
		lag = time.Since(time.UnixMicro(oldest))
	}
	if time.Since(m.delayAt) < recent {
		lag = max(lag, m.delay)
	}
	return max(lag, 0) // the two clocks may differ
}

func (m *monitor) silent() time.Duration {
	if quiet := time.Since(m.heardAt); !m.heardAt.IsZero() && (quiet > silence || m.now.Phase == stats.Restarting) {
		return quiet
	}
	return 0
}

func (m *monitor) sinkSubtasks() []stats.Subtask {
	subtasks := append(readMeters(m.writer), readMeters(m.loaders...)...)
	for i := range subtasks {
		subtasks[i].Name = pick(i == 0, "log writer", "loader "+strconv.Itoa(i))
	}
	return subtasks
}

func readMeters(meters ...*stats.Meter) []stats.Subtask {
	subtasks := make([]stats.Subtask, len(meters))
	for i, m := range meters {
		subtasks[i] = m.Read()
	}
	return subtasks
}
