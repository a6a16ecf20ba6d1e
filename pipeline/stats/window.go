package stats

import (
	"math"
	"time"
)

const (
	// span is how far back rates look: long enough to be steady, short enough to name a new cause within three seconds.
	span = 1900 * time.Millisecond
	// etaMemory is how long a copy's past speed weighs on its ETA.
	etaMemory = 10 * time.Second
)

// Load is how a subtask spent a stretch of time. The three shares sum to 1.
type Load struct {
	Busy, Backpressured, Idle float64
	// Rows is rows a second.
	Rows float64
}

// Split deals out whole parts, such as percents or the cells of a bar, by the shares. They sum to whole.
func (l Load) Split(whole int) (busy, backpressured, idle int) {
	busy = int(math.Round(l.Busy * float64(whole)))
	taken := min(int(math.Round((l.Busy+l.Backpressured)*float64(whole))), whole)
	return busy, taken - busy, whole - taken
}

// OperatorLoad has the shares of an operator's least idle subtask, as that one sets its pace, and the rows of all.
type OperatorLoad struct {
	Load
	Subtasks []Load
}

// Progress is how far the tables that are being copied together have come.
type Progress struct {
	// Left of Tables are unfinished. It is zero when nothing is being copied.
	Tables, Left     int
	Copied, Expected int64
	// Rate is rows a second. ETA is zero if there is no telling.
	Rate float64
	ETA  time.Duration
}

// Reading is a snapshot with the rates that led up to it.
type Reading struct {
	Snapshot
	// Over is the time that the rates cover.
	Over time.Duration
	// Loads match Operators, index for index.
	Loads []OperatorLoad
	// Changes and Copies are the rows a second from the log and from table reads.
	Changes, Copies float64
	CommitRate      float64
	Progress        Progress

	earlier []Table
}

// Window turns a series of snapshots into readings. The zero value is ready; it is for one goroutine.
type Window struct {
	samples []Snapshot
	copying map[string]bool // every table seen copying since a time when none was
	rate    float64
}

// Add takes the latest snapshot. The first reading covers all the time since the pipeline started.
func (w *Window) Add(s Snapshot) Reading {
	if len(w.samples) == 0 || !w.samples[0].Started.Equal(s.Started) {
		*w = Window{samples: []Snapshot{{At: s.Started, Started: s.Started}}}
	}
	for len(w.samples) > 1 && s.At.Sub(w.samples[1].At) >= span {
		w.samples = w.samples[1:]
	}
	r := between(w.samples[0], s)
	r.Progress = w.progress(&r, s.At.Sub(w.samples[len(w.samples)-1].At))
	w.samples = append(w.samples, s)
	return r
}

func between(earlier, now Snapshot) Reading {
	r := Reading{Snapshot: now, Over: now.At.Sub(earlier.At), earlier: earlier.Tables}
	r.CommitRate = r.perSecond(now.Commits - earlier.Commits)
	for i, op := range now.Operators {
		load := r.operatorLoad(at(earlier.Operators, i), op)
		r.Loads = append(r.Loads, load)
		switch op.Role {
		case Source:
			r.Changes += load.Rows
		case Copy:
			r.Copies += load.Rows
		}
	}
	return r
}

// at returns list[i], or the zero value past the end.
func at[T any](list []T, i int) (item T) {
	if i < len(list) {
		return list[i]
	}
	return item
}

func (r *Reading) perSecond(n int64) float64 {
	if n <= 0 || r.Over <= 0 {
		return 0
	}
	return float64(n) / r.Over.Seconds()
}

func (r *Reading) operatorLoad(earlier, now Operator) OperatorLoad {
	op := OperatorLoad{Load: Load{Idle: 1}}
	rows := 0.0
	for i, s := range now.Subtasks {
		was := at(earlier.Subtasks, i)
		busy, blocked, idle := max(s.Busy-was.Busy, 0), max(s.Backpressured-was.Backpressured, 0), max(s.Idle-was.Idle, 0)
		l := Load{Idle: 1, Rows: r.perSecond(s.Rows - was.Rows)}
		if total := float64(busy + blocked + idle); total > 0 {
			l.Busy, l.Backpressured, l.Idle = float64(busy)/total, float64(blocked)/total, float64(idle)/total
		}
		if l.Idle < op.Idle || l.Idle == op.Idle && l.Busy > op.Busy {
			op.Load = l
		}
		op.Subtasks, rows = append(op.Subtasks, l), rows+l.Rows
	}
	op.Rows = rows
	return op
}

func (w *Window) progress(r *Reading, since time.Duration) (p Progress) {
	if p.Left = r.Copying(); p.Left == 0 {
		w.copying, w.rate = nil, 0
		return p
	}
	if w.copying == nil {
		w.copying = map[string]bool{}
	}
	unsized := 0
	for _, t := range r.Tables {
		if t.Copying() {
			if t.Estimate == 0 && t.Copied == 0 {
				unsized++
			}
			w.copying[t.Name] = true
			p.Expected += max(t.Estimate-t.Copied, 0)
		}
		if w.copying[t.Name] {
			p.Tables, p.Copied, p.Expected = p.Tables+1, p.Copied+t.Copied, p.Expected+t.Copied
		}
	}
	// A table that has no estimate yet is taken to be like the others.
	if sized := p.Tables - unsized; sized > 0 {
		p.Expected += p.Expected / int64(sized) * int64(unsized)
	}
	if w.rate == 0 {
		w.rate = r.Copies
	}
	w.rate += (r.Copies - w.rate) * min(1, float64(since)/float64(etaMemory))
	p.Rate = w.rate
	if p.Rate >= 1 && p.Expected > p.Copied {
		p.ETA = time.Duration(math.Ceil(float64(p.Expected-p.Copied)/p.Rate)) * time.Second
	}
	return p
}

// TableRates returns the changes a second of each of Tables, which are in order of name.
func (r *Reading) TableRates() []float64 {
	rates, earlier := make([]float64, len(r.Tables)), r.earlier
	for i, t := range r.Tables {
		for len(earlier) > 0 && earlier[0].Name < t.Name {
			earlier = earlier[1:]
		}
		changes := t.Changes()
		if was := at(earlier, 0); was.Name == t.Name {
			changes -= was.Changes()
		}
		rates[i] = r.perSecond(changes)
	}
	return rates
}
