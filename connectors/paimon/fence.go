package paimon

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"cdc/connectors/lake"
)

// A runner may be paused anywhere, and wake when another has long taken over. Two rules make what it then does harmless.
// The ledger decides each change, so a successor has made the same one, and the number is taken or the file gone.
// And a table that is created again goes on from the numbers of the one that was dropped, so no name means two files.

// decide makes a change by way of the ledger.
func (o *owner) decide(ctx context.Context, properties map[string]string, s staged) error {
	data, err := json.Marshal(work{Properties: properties, Tables: []staged{s}})
	if err != nil {
		return err
	}
	return o.Commit(ctx, nil, data)
}

// addSnapshot commits a step's delta, if it has one.
func (o *owner) addSnapshot(ctx context.Context, t *table, d *delta) error {
	if d == nil {
		return nil
	}
	properties := map[string]string{}
	if t.head.CommitUser == o.user {
		maps.Copy(properties, t.head.Properties) // the position has not moved
	}
	return o.decide(ctx, properties, staged{Table: t.id, Delta: d})
}

func (o *owner) addSchema(ctx context.Context, p place, d definition) error {
	if err := o.decide(ctx, nil, staged{Table: p.id, Schema: &d}); err != nil {
		return err
	}
	stored, err := readJSON[definition](ctx, p, p.numbered("schema", d.ID))
	if err != nil {
		return cmp.Or(o.Check(ctx), err)
	}
	if stored.TimeMillis != d.TimeMillis {
		return fmt.Errorf("another program has altered Paimon table %s at the same time", p.id)
	}
	return nil
}

// graves is where the last numbers of the tables that were dropped from a place are kept, as empty files.
func (s *sink) graves(p place) place {
	p.url = lake.Join(s.warehouse, booksFolder, "dropped", p.id.Schema, p.id.Name)
	return p
}

// lastDropped returns the highest number of a schema or snapshot that has been dropped from a place, or -1.
func (s *sink) lastDropped(ctx context.Context, p place, kind string) (int64, error) {
	numbers, err := s.graves(p).numbers(ctx, kind)
	return slices.Max(append(numbers, -1)), err
}

// bury removes schemas and snapshots. The newest schema goes after the others and before the snapshots, so the table is whole until it is gone.
func (s *sink) bury(ctx context.Context, p place, numbers map[string][]int64) error {
	var urls []string
	for _, kind := range []string{"schema", "snapshot"} {
		if len(numbers[kind]) == 0 {
			continue
		}
		if err := p.Put(ctx, s.graves(p).numbered(kind, slices.Max(numbers[kind])), nil); err != nil {
			return err
		}
		for _, n := range numbers[kind] {
			urls = append(urls, p.numbered(kind, n))
		}
	}
	return p.Remove(ctx, urls...)
}

// publishSchema adds a schema unless its number is taken. One whose number was free only because its table has been dropped is taken back.
func (s *sink) publishSchema(ctx context.Context, p place, d definition) error {
	if err := p.publish(ctx, "schema", d.ID, d); errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	dropped, err := s.lastDropped(ctx, p, "schema")
	if err != nil || d.ID > dropped {
		return err
	}
	// Another engine starts a table at 0 whatever was there before.
	if _, err := p.Get(ctx, p.numbered("schema", d.ID-1)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return p.Remove(ctx, p.numbered("schema", d.ID))
}
