package conformance

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"cdc/connectors/conformance/oracle"
)

var (
	firstSeed = flag.Int("seed", 0, "the first seed of TestRandomChanges")
	seedCount = flag.Int("seeds", 0, "how many seeds TestRandomChanges plays; by default 4, or 54 in a full run")
)

const randomSteps = 120

// TestRandomChanges plays random DML and DDL while the runner is stopped, killed and started, and its file edited, at random.
// A seed fixes the statements and the setting, but not how far the runner has come at each.
func TestRandomChanges(t *testing.T) {
	t.Parallel()
	count := *seedCount
	if count == 0 {
		count = map[bool]int{false: 4, true: 54}[full]
	}
	kinds := []string{"mysql", "postgres", "sqlite"}
	play := func(seed int, to string) {
		from, behavior := kinds[seed%3], []string{"lenient", "evolve"}[seed%2]
		if !chosen(from, to) {
			return
		}
		t.Run(fmt.Sprintf("%d-%s-%s-%s", seed, from, to, behavior), func(t *testing.T) {
			t.Parallel()
			p := between(t, from, to)
			p.settings["schema.change.behavior"] = behavior
			playRandom(p, rand.New(rand.NewPCG(uint64(seed), 3)))
		})
	}
	for seed := *firstSeed; seed < *firstSeed+count; seed++ {
		play(seed, kinds[(seed+seed/3+1)%3])
	}
	for _, to := range due(t, furtherSinks, "") {
		for i := range cmp.Or(*seedCount, 2) {
			play(*firstSeed+i, to)
		}
	}
}

func playRandom(p *pipeline, random *rand.Rand) {
	a := newApplication(p, random)
	edits := [][]block{nil, {{"source-table": `\.*.\.*`, "projection": `*, part * 2 AS twice`, "filter": "part <> 0"}}}
	p.transforms = choose(a, edits)
	if random.IntN(2) == 0 { // copies then last long enough to meet DDL
		p.source.block["scan.incremental.snapshot.chunk.size"], p.source.block["scan.rate-limit"] = 7, 300
	}
	p.t.Cleanup(func() {
		if p.t.Failed() {
			p.t.Logf("transforms %v, history:\n%s", p.transforms, strings.Join(a.history, "\n"))
		}
	})
	r := p.start()
	r.until("the copy has begun", p.holds(a.tables[0].name, 0))
	for range randomSteps {
		a.step()
		time.Sleep(time.Duration(random.IntN(30)) * time.Millisecond)
		switch turn := random.IntN(40); {
		case r != nil && turn == 0:
			a.history = append(a.history, "-- kill")
			r.kill()
			r = nil
		case r != nil && turn == 1:
			a.history = append(a.history, "-- stop")
			r.until("it runs", r.says("running"))
			r.interrupt()
			r = nil
		case r == nil && turn < 5:
			a.history = append(a.history, "-- start")
			r = p.start()
		case r == nil && turn == 6:
			p.transforms = choose(a, edits)
			a.history = append(a.history, fmt.Sprint("-- edit ", p.transforms))
		case r == nil && turn == 5:
			a.history = append(a.history, "-- catch up")
			p.start("--until-caught-up").expectExit(0)
			check(p.t, p.diffRandom())
		}
	}
	if r != nil {
		r.kill()
	}
	a.history = append(a.history, "-- catch up")
	p.start("--until-caught-up").expectExit(0)
	check(p.t, p.diffRandom())
}

// says succeeds once the runner has printed some text.
func (r *runner) says(text string) func() error {
	return func() error {
		if !strings.Contains(r.output(), text) {
			return fmt.Errorf("cdc has not said %q", text)
		}
		return nil
	}
}

// diffRandom is diff, with playRandom's transform applied to the source's rows.
func (p *pipeline) diffRandom() error {
	if p.transforms == nil {
		return p.diff()
	}
	return p.diffAfter(func(want *oracle.Table) {
		part := columnIndex(want, "part")
		want.Rows = slices.DeleteFunc(want.Rows, func(row []*string) bool { return *row[part] == "0" })
		want.Columns = append(want.Columns, oracle.Column{Name: "twice", Class: oracle.Number})
		for i, row := range want.Rows {
			want.Rows[i] = append(row, new(map[string]string{"1": "2", "2": "4"}[*row[part]]))
		}
	})
}

func columnIndex(t *oracle.Table, name string) int {
	return slices.IndexFunc(t.Columns, func(c oracle.Column) bool { return c.Name == name })
}
