package elasticsearch

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"strconv"
	"strings"

	"cdc/pipeline/change"
	"cdc/pipeline/connect"
)

// copyInfix comes between a name and the number of a copy. It tells ours from an index such as orders~backup.
const copyInfix = string(mark) + "cdc-"

// ownSettings start the names of the settings that belong to one index, and cannot be given to its copy.
var ownSettings = []string{"uuid", "version.", "creation_date", "provided_name", "history.", "resize.", "blocks.", "routing.allocation.initial_recovery", "verified_", "remote_store."}

func (o *owner) setAside(ctx context.Context, step connect.Step) error {
	if done, err := o.sink.lookUp(ctx, step.Copy); done != nil || err != nil {
		return err
	}
	ix, err := o.entered(ctx, step.Table.ID)
	if err != nil {
		return err
	}
	if holds, err := o.sink.holds(ctx, ix, step.Scope); err != nil || !holds {
		return err
	}
	name, _ := indexName(step.Copy) // lookUp has checked it
	return o.rebuild(ctx, ix, name, step.Scope, func(*hit) error { return nil })
}

// nameCopy returns the name for a new copy of ix, and deletes the unfinished ones. The last act of a
// rebuild or a drop names its copy, so that of a deposed owner fails from here on.
func (o *owner) nameCopy(ctx context.Context, ix *index, name string) (string, error) {
	var found map[string]design
	if err := o.sink.call(ctx, http.MethodGet, pathOf(name+copyInfix)+"*/_alias", nil, &found); err != nil {
		return "", err
	}
	version, err := o.nextVersion(ctx) // it also shows that no leftover is a successor's
	if err != nil {
		return "", err
	}
	for leftover, definition := range found {
		// The pattern also finds an index by its door.
		if _, live := definition.Aliases[name]; !live && strings.HasPrefix(leftover, name+copyInfix) {
			// The spare door is there to fail the request if the leftover has just taken the place of ix.
			if err := o.sink.atOnce(ctx, addAlias(ix.actual, o.newDoor(ix.name), nil), removeIndex(leftover)); err != nil {
				return "", err
			}
		}
	}
	return name + copyInfix + strconv.FormatInt(version, 36), nil
}

// drop deletes an index together with an empty copy, so that a late request spares a new index of the same name.
func (o *owner) drop(ctx context.Context, id change.TableID) error {
	ix, err := o.sink.lookUp(ctx, id)
	if ix == nil {
		return err
	}
	if err := o.enter(ctx, ix); err != nil {
		return err
	}
	empty, err := o.nameCopy(ctx, ix, ix.name)
	if err != nil {
		return err
	}
	if err := o.sink.createIndex(ctx, empty, object{}); err != nil {
		return err
	}
	if err := o.Check(ctx); err != nil {
		return err
	}
	return o.shutOut(ctx, o.sink.atOnce(ctx, removeIndex(empty), removeIndex(ix.actual)))
}

// rebuild copies documents to a new index that is laid out as ix now says, since a field's mapping cannot
// change. Then, in one step, name becomes an alias of the copy and, if it was the name of ix, that is deleted.
func (o *owner) rebuild(ctx context.Context, ix *index, name string, scope []connect.Equal, edit func(*hit) error) error {
	s := o.sink
	old, err := s.designOf(ctx, ix)
	if err != nil {
		return err
	}
	fresh, err := o.nameCopy(ctx, ix, name)
	if err != nil {
		return err
	}
	for _, own := range ownSettings {
		maps.DeleteFunc(old.Settings, func(key string, _ any) bool { return strings.HasPrefix(key, "index."+own) })
	}
	if err := ix.layOut(); err != nil {
		return err
	}
	if err := s.createIndex(ctx, fresh, object{"settings": old.Settings, "mappings": ix.mapping}); err != nil {
		return err
	}
	door := o.newDoor(name)
	if err := s.atOnce(ctx, addAlias(fresh, door, old.Aliases[name])); err != nil {
		return err
	}
	o.doors.Store(fresh, door)
	if err := o.copyDocuments(ctx, ix, door, scope, edit); err != nil {
		return err
	}
	if err := s.refresh(ctx, fresh); err != nil {
		return err
	}
	if err := o.Check(ctx); err != nil {
		return err
	}
	aliases := map[string]object{name: {}}
	var actions []object
	if name == ix.name {
		maps.Copy(aliases, old.Aliases)
		actions = append(actions, removeIndex(ix.actual))
	}
	for alias, definition := range aliases {
		if !strings.Contains(alias, doorInfix) {
			actions = append(actions, addAlias(fresh, alias, definition))
		}
	}
	return o.shutOut(ctx, s.atOnce(ctx, actions...))
}

// copyDocuments writes those of a scope, edited, through a door that may be their own index's.
func (o *owner) copyDocuments(ctx context.Context, from *index, to string, scope []connect.Equal, edit func(*hit) error) error {
	return o.write(ctx, func(out *bulk) error {
		return o.sink.scan(ctx, from, search{scope: scope}, func(h *hit) error {
			if err := edit(h); err != nil {
				return err
			}
			source, err := json.Marshal(h.Source)
			if err != nil {
				return err
			}
			return out.add(to, []byte(h.ID), source)
		})
	})
}
