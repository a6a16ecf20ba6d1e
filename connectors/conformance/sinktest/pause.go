package sinktest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"testing"

	"cdc/pipeline/change"
	"cdc/pipeline/connect"
)

// pausing is a context that runs a function at one of the calls of Err, which storage on a disk makes before each request.
type pausing struct {
	context.Context //nolint:containedctx // it is one
	left            atomic.Int64
	pause           func()
}

func (p *pausing) Err() error {
	if p.left.Add(-1) == 0 {
		p.pause()
	}
	return p.Context.Err()
}

// Pauses stops a runner at each request of a schema step in turn, lets another take over, and wakes it.
// It must then change nothing. The sink keeps files on a disk; drops chooses the trials in which its table is dropped.
func Pauses(t *testing.T, kind connect.SinkKind, options func(*testing.T) map[string]string, drops bool) {
	integer := change.Type{Kind: change.Int}
	table := &change.Table{ID: change.TableID{Schema: "db", Name: "t"}, Key: []int{0}, Columns: []change.Column{{Name: "id", Type: integer}, {Name: "v", Type: integer}}}
	try := func(step connect.Step, again bool) {
		t.Run(fmt.Sprint(step.Kind, map[bool]string{true: " and a new table"}[again]), func(t *testing.T) {
			t.Parallel()
			at := int64(1)
			for (&pauseTrial{T: t, kind: kind, options: options(t), pipeline: rand.Text(), table: table}).run(step, at, again) {
				at++
			}
			if at < 5 {
				t.Errorf("the step paused only %d times", at-1)
			}
		})
	}
	clearing, dropping := connect.Step{Kind: connect.Clear, Table: table}, connect.Step{Kind: connect.DropTable, Table: table}
	narrowing := connect.Step{Kind: connect.DropColumn, Table: table.KeyTable(), Column: "v"}
	try(clearing, drops)
	try(narrowing, drops)
	if drops {
		try(dropping, false)
		try(dropping, true)
	}
}

type pauseTrial struct {
	*testing.T
	kind     connect.SinkKind
	options  map[string]string
	pipeline string
	table    *change.Table
}

func (p *pauseTrial) must(err error) {
	p.Helper()
	if err != nil {
		p.Fatal(err)
	}
}

func (p *pauseTrial) own() (connect.Sink, connect.Owner) {
	values, err := p.kind.Options.Values(p.options)
	p.must(err)
	sink, err := p.kind.Open(p.Context(), connect.Config{Pipeline: p.pipeline, Options: values, Log: slog.New(slog.DiscardHandler)})
	p.must(err)
	owner, err := sink.Own(p.Context(), p.pipeline)
	p.must(err)
	return sink, owner
}

// fill creates the table anew, with one row.
func (p *pauseTrial) fill(owner connect.Owner, id int64) {
	p.must(owner.Alter(p.Context(), []connect.Step{{Kind: connect.CreateTable, Table: p.table}}))
	tx, err := owner.Begin(p.Context())
	p.must(err)
	p.must(tx.Write(p.Context(), []connect.Write{{Table: p.table, Inserts: []change.Row{change.NewRow(change.IntValue(id), change.IntValue(id))}}}))
	p.must(tx.Commit(p.Context(), nil))
}

// state lists the table's columns and values.
func (p *pauseTrial) state(sink connect.Sink) (all []string) {
	found, err := sink.Describe(p.Context(), []change.TableID{p.table.ID})
	p.must(err)
	for _, t := range found {
		var rows change.Rows
		p.must(sink.Read(p.Context(), connect.Query{Table: t}, &rows, nil))
		for i, c := range t.Columns {
			all = append(all, c.Name)
			for n := range rows.Len() {
				all = append(all, change.Format(c.Type, rows.At(n).At(i)))
			}
		}
	}
	return all
}

// run reports whether the step made enough requests to be paused. again has the successor drop the table and create it again.
func (p *pauseTrial) run(step connect.Step, at int64, again bool) bool {
	sink, old := p.own()
	defer sink.Close()
	defer old.Close()
	p.fill(old, 1)
	paused, woken, ended := make(chan bool), make(chan bool), make(chan error, 1)
	ctx := &pausing{Context: p.Context(), pause: func() { close(paused); <-woken }}
	ctx.left.Store(at)
	go func() { ended <- old.Alter(ctx, []connect.Step{step}) }()
	select {
	case err := <-ended:
		ctx.left.Store(0)
		p.must(err)
		return false
	case <-paused:
	}
	var want []string
	func() {
		defer close(woken)
		SeverLease(p.T, p.pipeline)
		successor, owner := p.own()
		defer successor.Close()
		defer owner.Close()
		if again {
			p.must(owner.Alter(p.Context(), []connect.Step{{Kind: connect.DropTable, Table: p.table}}))
			p.fill(owner, 2)
		}
		want = p.state(successor)
	}()
	if err := <-ended; err != nil && !errors.Is(err, connect.ErrFenced) {
		p.Errorf("paused at request %d, the step ends with %v", at, err)
	}
	if got := p.state(sink); !slices.Equal(got, want) {
		p.Errorf("paused at request %d, the step turns %q into %q", at, want, got)
	}
	return true
}
