package plan

import (
	"cmp"
	"fmt"
	"time"

	"cdc/pipeline/change"
	"cdc/pipeline/connect"
	"cdc/pipeline/spec"
)

// Apply follows a Schema, Truncate or Drop event. existing is the sink's description
// of SinkIDs(e.Table), and is needed only for a table that has no targets yet.
// settled says that the sink holds the table's rows exactly as they were just before
// the event, so that columns can be filled in place. On error the plan is unchanged.
func (p *Plan) Apply(e *change.Event, existing map[change.TableID]*change.Table, settled bool) (Outcome, error) {
	r := p.revise(existing, time.UnixMicro(e.Time))
	r.notice, r.settled = cmp.Or(e.Notice, &change.Notice{}), settled
	var err error
	switch e.Op {
	case change.Schema:
		err = r.schema(e.Table)
	case change.Truncate:
		err = r.eachFeed(e.Table.ID, (*draft).truncate)
	case change.Drop:
		r.newSources[e.Table.ID] = nil
		err = r.eachFeed(e.Table.ID, (*draft).drop)
	default:
		err = fmt.Errorf("%s is not a schema change", e.Op)
	}
	if err != nil {
		return Outcome{}, err
	}
	return r.commit(), nil
}

func (r *revision) schema(t *change.Table) error {
	m, err := r.admit(t)
	if m == nil {
		return err
	}
	if was := r.sources[t.ID]; was != nil {
		m.sinks = was.sinks // its targets stand in this order
	}
	for _, id := range m.sinks {
		if !r.record(id).Live() {
			if err := r.inspect(id, []*mapping{m}); err != nil {
				return err
			}
		}
		if err := r.place(id, []*mapping{m}); err != nil {
			return err
		}
	}
	return nil
}

// eachFeed edits every feed of a source that has not been dropped.
func (r *revision) eachFeed(source change.TableID, edit func(*draft, *Feed) error) error {
	ids, err := r.route(source)
	if err != nil {
		return err
	}
	for _, id := range ids {
		s := r.record(id)
		i := s.feedIndex(source)
		if i < 0 || s.Feeds[i].Away == SourceDropped {
			continue
		}
		d := r.newDraft(id, s.clone())
		feed := *s.Feeds[i]
		d.sink.Feeds[i] = &feed
		if err := edit(d, &feed); err != nil {
			return err
		}
		d.publish()
		if m := r.mappingOf(source); m != nil && feed.KeepsRows != s.Feeds[i].KeepsRows {
			if err := d.bind(m, &feed); err != nil {
				return err
			}
		}
	}
	return nil
}

func (d *draft) truncate(f *Feed) error {
	const what = "it was truncated"
	how := d.policy.on(spec.TruncateTable)
	if how == stop {
		return stopped(spec.TruncateTable, f.Source, what)
	}
	d.startOver(f, how, what)
	return nil
}

// startOver deals with the old rows of a table that has lost them at the source.
func (d *draft) startOver(f *Feed, how action, what string) {
	if f.KeepsRows = how == skip; how == skip {
		d.tell(f.Source, what, "its old rows are kept in "+d.id.String())
		return
	}
	done := "its rows were deleted from " + d.id.String()
	if how != mirror && !d.kind.History {
		done = "its old rows were set aside in " + d.setAside(f.Scope).String()
	}
	d.step(connect.Step{Kind: connect.Clear, Scope: f.Scope, Whole: d.repeatsWhole(f)})
	d.tell(f.Source, what, done)
}

func (d *draft) drop(f *Feed) error {
	const what = "it was dropped or renamed"
	switch how := d.policy.on(spec.DropTable); {
	case how == stop:
		return stopped(spec.DropTable, f.Source, what)
	case how != mirror:
		f.Away = SourceDropped
		d.tell(f.Source, what, "its rows stay in "+d.id.String())
	case d.sink.Merged || d.sink.Adopted:
		d.startOver(f, mirror, what)
		d.removeFeed(f.Source)
	default:
		d.step(connect.Step{Kind: connect.DropTable, Whole: d.repeatsWhole(f)})
		d.tell(f.Source, what, d.id.String()+" was dropped")
		d.sink = d.sink.dropped()
	}
	return nil
}
