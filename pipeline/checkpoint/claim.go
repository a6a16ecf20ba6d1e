package checkpoint

import (
	"context"
	"fmt"

	"cdc/pipeline/change"
	"cdc/pipeline/connect"
)

// Claims are records of a pipeline that no file can name, so that all pipelines see them.
const (
	everyone    = "\x01claims"
	claimPrefix = "claim/"
)

// Claim makes a pipeline the one owner of some sink tables. With adopt it takes
// them from a pipeline that is not running.
func Claim(ctx context.Context, sink connect.Sink, kind connect.SinkKind, pipeline string, ids []change.TableID, adopt bool) error {
	for len(ids) > 0 {
		held, err := sink.Records(ctx, everyone, claimPrefix)
		if err != nil {
			return err
		}
		var changes []connect.Record
		others := map[string]*claimant{}
		for _, id := range ids {
			key, err := claimKey(kind, id)
			if err != nil {
				return err
			}
			switch other, claimed := held[key]; {
			case !claimed:
				changes = append(changes, connect.Record{Key: key, Value: []byte(pipeline)})
			case string(other) != pipeline:
				if others[string(other)] == nil {
					if others[string(other)], err = loadClaimant(ctx, sink, kind, string(other)); err != nil {
						return err
					}
				}
				if c := others[string(other)]; c.running || c.writes[key] && !adopt {
					return &connect.Problem{
						Rule:    "table-owned",
						Message: fmt.Sprintf("sink table %s belongs to pipeline %q", id, other),
						Fix:     "route this pipeline to another table, or stop that one and run this one with --adopt",
					}
				}
				changes = append(changes, connect.Record{Key: key})
			}
		}
		if len(changes) == 0 {
			break
		}
		// Post adds only absent keys, so of two racing pipelines the next look shows the winner.
		if err := sink.Post(ctx, everyone, changes); err != nil {
			return err
		}
	}
	return nil
}

// Release gives up every claim of a pipeline.
func Release(ctx context.Context, sink connect.Sink, pipeline string) error {
	held, err := sink.Records(ctx, everyone, claimPrefix)
	if err != nil {
		return err
	}
	var gone []connect.Record
	for key, owner := range held {
		if string(owner) == pipeline {
			gone = append(gone, connect.Record{Key: key})
		}
	}
	return sink.Post(ctx, everyone, gone)
}

func claimKey(kind connect.SinkKind, id change.TableID) (string, error) {
	name, err := kind.Name(id)
	return TableKey(claimPrefix, change.TableID{Name: name}), err
}

// claimant is another pipeline that holds claims.
type claimant struct {
	running bool
	// writes has its tables by claim key, since it may know a table by another id that gives the same name.
	writes map[string]bool
}

func loadClaimant(ctx context.Context, sink connect.Sink, kind connect.SinkKind, pipeline string) (*claimant, error) {
	running, err := sink.Owned(ctx, pipeline)
	if err != nil {
		return nil, err
	}
	state, err := LoadPart(ctx, sink, pipeline, SinkPrefix)
	if err != nil {
		return nil, err
	}
	c := &claimant{running: running, writes: map[string]bool{}}
	for _, layout := range state.Sinks {
		key, err := claimKey(kind, layout.Table.ID)
		if err != nil {
			return nil, err
		}
		c.writes[key] = true
	}
	return c, nil
}
