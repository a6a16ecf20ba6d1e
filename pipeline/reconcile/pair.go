package reconcile

import (
	"bytes"
	"context"
	"slices"
	"sync"

	"cdc/pipeline/change"
	"cdc/pipeline/expr"
	"cdc/pipeline/plan"
)

const (
	// Suspects are checked again in batches of up to batchKeys keys and batchBytes.
	batchKeys  = 50_000
	batchBytes = 8 << 20
	// After maxConfirmed rows are shown to differ the verdict stands, and other suspects count as the scan found them.
	maxConfirmed = 50_000
	// lightBatch suspects take too little memory to hold up the next table's scan.
	lightBatch = 2000
)

// pair is a set of rows that the two sides should agree on: a table, or one shard's part of it.
type pair struct {
	*run
	result *Table
	// shape has the columns that both sides have, and the key that rows are matched by.
	shape   *change.Table
	ignored []bool
	inputs  [2][]*input
	where   *expr.Node
	// targets are the mappings whose masks a report has to respect.
	targets []*plan.Target
	// keeps says that rows which only the sink has are there on purpose.
	keeps bool
	// scopes, by scopeName, are those of a merged table's sources, if the pair is the rows in none of them and a repair may delete those.
	scopes map[string]bool
	// whole says that each input is read at once, not by ranges.
	whole bool
	// damage, if set, is a fault of the whole table that only a copy mends.
	damage string

	counts      Counts
	differences []Difference
	fix         Fix
	fixer       *finder
	// unchecked says that some suspects were counted without a second look.
	unchecked bool
}

// compare finds the pair's differences. It calls release once it holds little memory.
func (p *pair) compare(ctx context.Context, release func()) error {
	release = sync.OnceFunc(release)
	defer release()
	b := &balance{pair: p, ledger: newLedger(ledgerEntries)}
	defer b.ledger.close()
	if err := b.fill(ctx); err != nil {
		return err
	}
	p.counts.Rows += b.taken[atSource].Load()

	var batch []*suspect
	size, confirmed := 0, p.counts.Differing()
	err := b.ledger.drain(func(key []byte, sides [2]tally) error {
		switch {
		case p.keeps && sides[atSource].count == 0:
			p.counts.Kept += int64(sides[atSink].count)
		case p.mender == nil && p.counts.Differing()+p.counts.Unsettled-confirmed >= maxConfirmed:
			p.unchecked = true
			p.count(sides)
		default:
			batch, size = append(batch, &suspect{key: bytes.Clone(key), sides: sides}), size+len(key)
		}
		if len(batch) < batchKeys && size < batchBytes {
			return nil
		}
		full := batch
		batch, size = nil, 0
		return p.judge(ctx, full)
	})
	if err != nil {
		return err
	}
	if b.ledger.close(); len(batch) <= lightBatch {
		release()
	}
	return p.judge(ctx, batch)
}

// judge settles a batch of suspects and records those that are not equal.
func (p *pair) judge(ctx context.Context, batch []*suspect) error {
	if len(batch) == 0 {
		return nil
	}
	// In key order, samples read well and lookups touch few pages.
	slices.SortFunc(batch, func(a, b *suspect) int { return bytes.Compare(a.key, b.key) })
	if p.mender != nil {
		return p.mender(ctx, p, batch)
	}
	if err := p.settle(ctx, batch); err != nil {
		return err
	}
	batch = slices.DeleteFunc(batch, func(s *suspect) bool { return s.verdict == equal })
	for _, s := range batch {
		if s.verdict == different {
			p.count(s.sides)
			p.addFix(s)
		} else {
			p.counts.Unsettled++
		}
	}
	return p.describe(ctx, batch[:min(len(batch), max(0, p.Samples-len(p.differences)))])
}

func (p *pair) count(sides [2]tally) {
	switch surplus := int64(sides[atSink].count) - int64(sides[atSource].count); {
	case surplus < 0:
		p.counts.Missing -= surplus
	case surplus == 0:
		p.counts.Changed++
	case p.keepsSurplus(sides):
		p.counts.Kept += surplus
	default:
		p.counts.Extra += surplus
	}
}

// keepsSurplus reports whether the sink may have more rows under a key than the source. A live key never has two.
func (p *pair) keepsSurplus(sides [2]tally) bool {
	return p.keeps && (len(p.shape.Key) == 0 || sides[atSource].count == 0)
}

// publish adds what the pair found to its table.
func (p *pair) publish() {
	t := p.result
	t.add(p.counts)
	t.Differences = append(t.Differences, p.differences...)
	t.Differences = t.Differences[:min(len(t.Differences), p.Samples)]
	if p.unchecked {
		t.note("so many rows differ that not all were checked again; rows that were being written may be among the counts")
	}
	if p.scopes != nil {
		t.Strays += p.counts.Extra
	}
	if fix, ok := p.finishFix(); ok {
		t.Fixes = append(t.Fixes, fix)
	}
}
