package plan

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"cdc/pipeline/change"
	"cdc/pipeline/connect"
	"cdc/pipeline/spec"
)

// member is a mapping as one sink table sees it.
type member struct {
	*mapping
	// names and key are the sink's names for its columns and its key.
	names, key []string
	// old is its feed so far, and at its place among the feeds.
	old *Feed
	at  int
	// changed says that the mapping is new, so its columns have to be followed.
	changed bool
	// empty says that the table holds no row of its.
	empty bool
}

func (m *member) column(name string) *output { return &m.columns[slices.Index(m.names, name)] }

// rebuild is the error by which a draft gives up altering a table in place. It says why.
type rebuild string

func (r rebuild) Error() string { return string(r) }

// place fits a sink table to mappings that are new or have changed.
func (r *revision) place(id change.TableID, changed []*mapping) error {
	if err := r.claim(id, changed[0].source.ID); err != nil {
		return err
	}
	old := r.record(id)
	if old == nil || old.Dropped {
		return r.create(id, old, changed)
	}
	d := r.newDraft(id, old.clone())
	members := d.members(changed)
	if err := d.checkRetraction(members); err != nil {
		return err
	}
	err := d.update(members)
	if why := rebuild(""); errors.As(err, &why) {
		return r.rebuild(old, members, why)
	}
	if err != nil {
		return err
	}
	return d.finish(members, old)
}

// members lists the live feeds, and after them the sources that join.
func (d *draft) members(changed []*mapping) []*member {
	waiting := make(map[change.TableID]*mapping, len(changed))
	for _, m := range changed {
		waiting[m.source.ID] = m
	}
	all := make([]member, 0, len(d.sink.Feeds)+len(changed))
	for i, f := range d.sink.Feeds {
		if m := waiting[f.Source]; m != nil {
			all = append(all, member{mapping: m, old: f, at: i, changed: true})
			delete(waiting, f.Source)
		} else if f.Away == "" {
			m = d.mappingOf(f.Source)
			all = append(all, member{mapping: m, old: f, at: i})
		}
	}
	for _, m := range changed {
		if waiting[m.source.ID] != nil {
			all = append(all, member{mapping: m, at: -1, changed: true, empty: true})
		}
	}
	members := make([]*member, len(all))
	for i := range all {
		members[i] = &all[i]
	}
	return members
}

// update alters a table in place.
func (d *draft) update(members []*member) (err error) {
	if !d.sink.Merged && len(d.sink.Feeds) == 1 && members[0].old == nil {
		// The rows are those of a source that is gone, and the keys of the next would overwrite them.
		gone := *d.sink.Feeds[0]
		if !d.sink.Adopted {
			return rebuild(fmt.Sprintf("it held the rows of %s", gone.Source))
		}
		d.startOver(&gone, keep, "another table has taken its place")
		d.sink.Feeds = nil
	}
	d.sink.Merged = d.sink.Merged || len(members) > 1
	for _, m := range members {
		if m.old != nil && m.old.Away == SourceDropped {
			if err := d.recreated(m); err != nil {
				return err
			}
		}
		if err := d.name(m); err != nil {
			return err
		}
	}
	if d.key, err = d.sinkKey(members); err != nil {
		return err
	}
	if has := d.sink.Table.KeyNames(); !d.sameNames(d.key.names, has) {
		return d.keyChanged(members, has)
	}
	if d.key.tagged() && !d.wasTagged {
		return rebuild("it has gained a second source")
	}
	return d.followAll(members)
}

func (d *draft) keyChanged(members []*member, has []string) error {
	what := fmt.Sprintf("its key changes from %s to %s", listed(has), listed(d.key.names))
	altered := slices.IndexFunc(members, func(m *member) bool { return m.changed && d.altered(m) })
	if altered >= 0 && d.policy.For(spec.CreateTable) == spec.Exception {
		return problem("schema-change", "set schema.change.behavior to lenient or evolve, and run again",
			"%s: %s, and the pipeline is set to stop on schema changes", members[altered].source.ID, what)
	}
	return rebuild(what)
}

// altered reports whether what differs about a member is the work of DDL, not of an edit to the file.
func (d *draft) altered(m *member) bool { return d.notice != nil && m.old != nil && m.old.Away == "" }

// recreated deals with the rows of a source that was dropped and has been created again.
func (d *draft) recreated(m *member) error {
	const what = "it was created again"
	how := d.policy.on(spec.TruncateTable)
	if how != skip && !d.sink.Merged && !d.sink.Adopted && !d.sameLayout(m) {
		return rebuild(what + " with other columns")
	}
	old := *m.old
	d.startOver(&old, how, what)
	m.old, m.empty = &old, how != skip
	return nil
}

// sameLayout reports whether the table is just what a member would create.
func (d *draft) sameLayout(m *member) bool {
	return slices.EqualFunc(d.sink.Table.Columns, m.columns, func(c change.Column, o output) bool {
		return c.Name == o.Name && c.Type.Equal(o.Type)
	}) && slices.Equal(d.sink.Table.Key, m.mapping.key)
}

func (d *draft) followAll(members []*member) error {
	for _, m := range members {
		if !m.changed {
			continue
		}
		if err := d.follow(m); err != nil {
			return err
		}
	}
	d.clearHidden()
	if len(members) > 1 || d.sink.Merged || d.sink.Adopted {
		return nil
	}
	return d.followTable(members[0])
}

// followTable follows what belongs to a lone source's table as a whole.
func (d *draft) followTable(m *member) error {
	t := d.sink.Table
	if d.notice == nil && (!slices.Equal(t.PartitionKeys, m.PartitionKeys) || !maps.Equal(t.Options, m.TableOptions)) {
		d.tell(d.id, "its partition-keys or table-options differ from those it was created with", "they take effect when it is next created")
	}
	if t.Comment == m.source.Comment {
		return nil
	}
	switch how := d.policy.on(spec.AlterComment); {
	case how == stop && d.altered(m):
		return stopped(spec.AlterComment, m.source.ID, "its comment changed")
	case how == keep || how == mirror:
		d.edit().Comment = m.source.Comment
		d.step(connect.Step{Kind: connect.Comment})
	}
	return nil
}

// finish checks a draft against the sink, gives its members their targets, and publishes it.
func (d *draft) finish(members []*member, old *SinkTable) error {
	reshaped := old == nil || old.Table != d.sink.Table || old.Merged != d.sink.Merged
	if reshaped {
		if err := d.checkTypes(members[0].source.ID); err != nil {
			return err
		}
	}
	for _, m := range members {
		if !m.changed && !reshaped && slices.EqualFunc(m.old.Scope, d.key.scope, func(e connect.Equal, name string) bool { return e.Column.Name == name }) {
			continue
		}
		scope, err := d.scopeOf(m)
		if err != nil {
			return err
		}
		feed := d.sink.Feeds[m.at]
		if !reflect.DeepEqual(feed.Scope, scope) {
			scoped := *feed
			scoped.Scope = scope
			feed, d.sink.Feeds[m.at] = &scoped, &scoped
		}
		if err := d.bind(m.mapping, feed); err != nil {
			return err
		}
	}
	d.publish()
	return nil
}

func (d *draft) checkTypes(source change.TableID) error {
	if d.kind.Declare == nil {
		return nil
	}
	for i, c := range d.sink.Table.Columns {
		if d.sink.Adopted && !d.sink.writes(c.Name) {
			continue
		}
		if _, err := d.kind.Declare(d.sink.Table, i); err != nil {
			fix := "cast or rename the column in a projection, or leave it out"
			if p := (*connect.Problem)(nil); errors.As(err, &p) {
				fix, err = cmp.Or(p.Fix, fix), errors.New(p.Message)
			}
			return problem("sink-type", fix, "the %s sink cannot hold column %q (%s) of %s: %v", d.kind.Type, c.Name, typeName(c.Type), source, err)
		}
	}
	return nil
}
