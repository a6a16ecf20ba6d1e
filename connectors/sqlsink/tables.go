package sqlsink

import (
	"context"
	"maps"
	"sync"

	"cdc/pipeline/change"
	"cdc/pipeline/connect"
)

// Tables caches, for an owner, each table's definition D on the server and the
// statements T that write one schema into it. It is safe for concurrent use.
type Tables[D, T any] struct {
	load  func(context.Context, []change.TableID) (map[change.TableID]*D, error)
	build func(*change.Table, *D) (*T, error)

	mu          sync.Mutex
	definitions map[change.TableID]*D
	made        map[*change.Table]*T
}

// NewTables returns an empty cache. load returns those of the tables that exist.
func NewTables[D, T any](
	load func(context.Context, []change.TableID) (map[change.TableID]*D, error), build func(*change.Table, *D) (*T, error),
) *Tables[D, T] {
	return &Tables[D, T]{load: load, build: build, definitions: map[change.TableID]*D{}, made: map[*change.Table]*T{}}
}

// Forget drops what steps are about to change, and returns their tables.
func (c *Tables[D, T]) Forget(steps []connect.Step) []change.TableID {
	c.mu.Lock()
	defer c.mu.Unlock()
	ids := make([]change.TableID, len(steps))
	for i, s := range steps {
		ids[i] = s.Table.ID
		delete(c.definitions, s.Table.ID)
	}
	maps.DeleteFunc(c.made, func(t *change.Table, _ *T) bool { return c.definitions[t.ID] == nil })
	return ids
}

// Learn reads definitions from the server, all at once.
func (c *Tables[D, T]) Learn(ctx context.Context, ids []change.TableID) error {
	if len(ids) == 0 {
		return nil
	}
	found, err := c.load(ctx, ids)
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.Copy(c.definitions, found)
	return err
}

// Made returns the statements for a table that has been written, or nil.
func (c *Tables[D, T]) Made(t *change.Table) *T {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.made[t]
}

// Resolve appends the statements for the table of each write.
func (c *Tables[D, T]) Resolve(ctx context.Context, dst []*T, writes []connect.Write) ([]*T, error) {
	var unknown []change.TableID
	c.mu.Lock()
	for i := range writes {
		if t := writes[i].Table; c.made[t] == nil && c.definitions[t.ID] == nil {
			unknown = append(unknown, t.ID)
		}
	}
	c.mu.Unlock()
	if err := c.Learn(ctx, unknown); err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for i := range writes {
		t := writes[i].Table
		if c.made[t] == nil {
			if c.definitions[t.ID] == nil {
				return nil, Vanished(t.ID)
			}
			made, err := c.build(t, c.definitions[t.ID])
			if err != nil {
				return nil, err
			}
			c.made[t] = made
		}
		dst = append(dst, c.made[t])
	}
	return dst, nil
}
