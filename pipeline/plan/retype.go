package plan

import (
	"fmt"

	"cdc/pipeline/change"
	"cdc/pipeline/spec"
)

// retype follows a change in the type of a column. fitted is the fingerprint of its type before.
func (f *follower) retype(o *output, fed *Fed, fitted string) error {
	held := f.typeOf(fed.Name)
	what := fmt.Sprintf("column %q changed its type to %s", fed.Name, typeName(o.Type))
	how := f.on(spec.AlterColumnType)
	if how == stop {
		return stopped(spec.AlterColumnType, f.m.source.ID, what)
	}
	if f.unholdable(spec.AlterColumnType, fed.Name, o.Type) {
		how = skip
	}
	old := f.m.old
	proven := f.ddl && f.settled && !f.notice.Recopy && !f.sink.Merged && !old.SoftDelete && !old.KeepsRows
	err := f.fit(o, fed, how, proven)
	if err != nil && f.ddl && f.notice.Guessed && how == keep && !f.sink.Merged && !f.sink.Adopted {
		// Nothing is lost by taking it for a new column of the old name.
		_, err = f.makeRoom(o, fed, nil, how)
		f.stale = true
	}
	if err != nil {
		return err
	}
	if how == skip {
		fed.Type = fitted // so that another behaviour can still catch up with it
	}
	if now := f.typeOf(fed.Name); now.Equal(held) {
		f.say(what, fmt.Sprintf("it stays %s in %s", typeName(held), f.id))
	} else {
		f.say(what, fmt.Sprintf("it is now %s in %s", typeName(now), f.id))
	}
	return nil
}

// fit makes an existing sink column able to hold an output. For proven, see widen.
func (f *follower) fit(o *output, fed *Fed, how action, proven bool) error {
	name, held := fed.Name, f.typeOf(fed.Name)
	if held.Equal(o.Type) || how == skip && f.m.old != nil {
		return nil
	}
	wide, ok := f.widen(name, held, o.Type, proven)
	if ok && !wide.Equal(held) && !wide.Equal(o.Type) {
		_, err := f.declare(name, wide)
		ok = err == nil
	}
	switch {
	case f.kind.History && !f.sink.Merged:
		if f.ddl && held.Kind != o.Type.Kind && (!held.Kind.Integer() || !o.Type.Kind.Integer()) {
			f.retract(f.m, name, fmt.Sprintf("the values of column %q are spelled otherwise", name))
		}
		f.alterColumn(name, o.Type)
	case ok && (how != mirror || f.sink.Merged || f.sink.Adopted || wide.Equal(o.Type)):
		f.alterColumn(name, wide)
	case f.sink.Merged && generic(held).Equal(textType):
		f.alterColumn(name, textType)
	case how == keep && !f.sink.Merged && f.m.old != nil && f.m.old.Away == NotSelected:
		// It was parked or left out, and is copied again in any case.
		return rebuild(fmt.Sprintf("column %q changed from %s to %s", name, typeName(held), typeName(o.Type)))
	case how != mirror:
		return problem("incompatible-type",
			fmt.Sprintf("cast the column in a projection, or leave it out; or set %s to evolve, which replaces the column and copies the table again; "+
				"or run with --skip-table %s, and later have `cdc backfill` set the old rows aside and copy it anew", spec.BehaviorKey(spec.AlterColumnType), f.m.source.ID),
			"column %q of %s is %s, but %s holds it as %s, and no type holds both exactly", name, f.m.source.ID, typeName(o.Type), f.id, typeName(held))
	case f.inKey(name):
		return rebuild(fmt.Sprintf("key column %q changes from %s to %s", name, typeName(held), typeName(o.Type)))
	case f.sink.Merged:
		f.mergeAsText(name)
	default:
		f.replaceColumn(definition(o, fed))
		f.stale = true
	}
	return nil
}

// mergeAsText falls back on text for a column whose shards have no type in common.
func (f *follower) mergeAsText(name string) {
	if f.creating || f.kind.History {
		f.alterColumn(name, textType)
		return
	}
	// The server's own cast might spell the old values otherwise than the pipeline spells new ones.
	f.replaceColumn(change.Column{Name: name, Type: textType})
	f.stale = true
	f.copyAll()
}
