package elasticsearch

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"maps"
	"net/http"
	"strings"

	"cdc/pipeline/change"
)

// A version keeps a late write out only while the server remembers the delete that it would undo, and
// a mapping has no version. So an owner writes both through an alias of its own, its door, and removes
// the pipeline's other doors before it first changes an index. What came in before that is as if left by a crash.
// Those of other pipelines stay, since they may share a dead-letter table, and a repair works beside the runner.

// doorInfix starts as copyInfix does, so that one pattern of privileges covers both.
const doorInfix = copyInfix + "w"

// doorMark is in the name of each door of the pipeline.
func (o *owner) doorMark() string {
	return fmt.Sprintf("%s%.4x", doorInfix, sha256.Sum256([]byte(o.pipeline)))
}

func (o *owner) newDoor(name string) string {
	return name + o.doorMark() + strings.ToLower(rand.Text()[:10])
}

// entered returns the index of a table that the pipeline has created, with its door.
func (o *owner) entered(ctx context.Context, id change.TableID) (*index, error) {
	ix, err := o.sink.existing(ctx, id)
	if err != nil {
		return nil, err
	}
	return ix, o.enter(ctx, ix)
}

// enter sets ix.door.
func (o *owner) enter(ctx context.Context, ix *index) error {
	if door, ok := o.doors.Load(ix.actual); ok {
		ix.door = door.(string)
		return nil
	}
	d, err := o.sink.designOf(ctx, ix)
	if err != nil {
		return err
	}
	if err := o.Check(ctx); err != nil { // so none of these doors is a successor's
		return err
	}
	door := o.newDoor(ix.name)
	actions := []object{addAlias(ix.actual, door, d.Aliases[ix.name])} // routed as the name is
	for alias := range d.Aliases {
		if strings.Contains(alias, o.doorMark()) {
			actions = append(actions, object{"remove": object{"index": ix.actual, "alias": alias}})
		}
	}
	if err := o.sink.atOnce(ctx, actions...); err != nil {
		return err
	}
	if err := o.Check(ctx); err != nil { // so any successor will find this one
		return err
	}
	ix.door = door
	o.doors.Store(ix.actual, door)
	return nil
}

// shutOut looks whether a failure came of a takeover. If not, someone may have removed a door, so all are made anew.
func (o *owner) shutOut(ctx context.Context, err error) error {
	if !refusedAs(err, noIndex) {
		return err
	}
	if fenced := o.Check(ctx); fenced != nil {
		return fenced
	}
	o.doors.Clear()
	return err
}

func addAlias(index, alias string, definition object) object {
	action := object{"index": index, "alias": alias}
	maps.Copy(action, definition)
	return object{"add": action}
}

func removeIndex(index string) object { return object{"remove_index": object{"index": index}} }

// atOnce does all of the actions or, if an index that they name is gone, none.
func (s *sink) atOnce(ctx context.Context, actions ...object) error {
	return s.call(ctx, http.MethodPost, "/_aliases", object{"actions": actions}, nil)
}
