package streamload

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"

	"cdc/connectors/sqlsink"
	"cdc/pipeline/change"
	"cdc/pipeline/connect"
)

// additions find, in SHOW CREATE TABLE, what someone has given a table and its copy would lack.
var additions = []struct {
	what    string
	pattern *regexp.Regexp
}{
	{"partitions", regexp.MustCompile(`(?m)^(AUTO )?PARTITION BY `)},
	{"indexes", regexp.MustCompile(`(?m)^ +INDEX `)},
	{"defaults", regexp.MustCompile("(?m)^ +`[^`]+` [^\"'\n]* DEFAULT [^N]")},
}

func (a *altering) checkPlain(ctx context.Context, id change.TableID, want column) error {
	statement, err := a.showCreate(ctx, id)
	for _, added := range additions {
		if added.pattern.MatchString(statement) {
			return &connect.Problem{
				Rule:    "sink-table-changed",
				Message: fmt.Sprintf("%s needs %s replaced to make the column %s a %s, and it has %s, which would be lost", a.Title, id, want.name, want.declared, added.what),
				Fix:     "create a table like it with that type, copy the rows into it, swap the two, and run again",
			}
		}
	}
	return err
}

// rebuild copies the table into one whose column has the new type, and swaps the two. Reading
// the old column as the new type converts each value just as a write of it would be.
func (a *altering) rebuild(ctx context.Context, s connect.Step, want column) error {
	old := a.table
	if err := a.checkPlain(ctx, old.id, want); err != nil {
		return err
	}
	next := &table{id: draft(old.id), columns: slices.Clone(old.columns), comment: s.Table.Comment}
	c := next.find(s.Column)
	c.declared, c.typ = want.declared, want.typ
	shape := next.nearest()
	shape.Columns[shape.Index(c.name)].Type = s.Table.Columns[s.Table.Index(s.Column)].Type
	sc, err := a.newScan(old, shape.Columns)
	if err != nil {
		return err
	}
	if err := a.fenced(ctx, dropTable(next.id), a.createTable(next, a.Settings.Buckets, a.properties)); err != nil {
		return err
	}
	// The loads are those of a transaction, so that a deposed owner's cannot reach its successor's draft.
	t := a.owner.newTx()
	defer t.Rollback()
	made, err := a.definition(ctx, next.id)
	if made == nil {
		return cmp.Or[error](err, sqlsink.Vanished(next.id))
	}
	e, err := a.encoder(shape, made)
	if err != nil {
		return err
	}
	var one change.Rows
	err = sc.run(ctx, nil, "", &one, func() error {
		defer one.Reset()
		if err := t.write(ctx, e, connect.Write{Inserts: []change.Row{one.At(0)}}); err != nil {
			return err
		}
		return t.relieve(ctx)
	})
	if err == nil {
		err = t.Commit(ctx, nil)
	}
	if err != nil {
		return err
	}
	return a.fenced(ctx, a.swap(old.id), dropTable(next.id))
}
