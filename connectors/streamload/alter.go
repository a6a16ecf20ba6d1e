package streamload

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"cdc/connectors/sqlsink"
	"cdc/pipeline/change"
	"cdc/pipeline/connect"
)

// The columns of SHOW ALTER TABLE COLUMN, which are the same in both servers.
const jobState, jobMessage = 9, 10

// altering runs steps. Its dialect is about the table that Columns last found.
type altering struct {
	dialect
	owner     *owner
	databases map[string]bool
	// session is opened for the first statement that a deposed owner must not run.
	session *sql.Conn
}

func (o *owner) Alter(ctx context.Context, steps []connect.Step) error {
	if err := o.settle(ctx); err != nil {
		return err
	}
	if err := o.Check(ctx); err != nil {
		return err
	}
	o.encoders.Forget(steps)
	a := &altering{dialect: dialect{sink: o.sink}, owner: o, databases: map[string]bool{}}
	err := sqlsink.Alter(ctx, a, a, steps)
	if a.session != nil {
		discard(a.session)
	}
	if err != nil && errors.Is(o.Check(ctx), connect.ErrFenced) {
		return connect.ErrFenced
	}
	return err
}

// Columns first waits for a change that an earlier run may have left going.
func (a *altering) Columns(ctx context.Context, id change.TableID) ([]string, error) {
	t, err := a.definition(ctx, id)
	if t == nil {
		return nil, err
	}
	if _, err := a.awaitJobs(ctx, id); err != nil {
		return nil, err
	}
	if a.table, err = a.definition(ctx, id); a.table == nil {
		return nil, err
	}
	var names []string
	for _, c := range a.table.columns {
		names = append(names, c.name)
	}
	return names, nil
}

// awaitJobs waits until the server is not changing a table, and returns why it last gave up on a change.
func (s *sink) awaitJobs(ctx context.Context, id change.TableID) (cancelled string, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, s.Settings.Alter, fmt.Errorf("the server is still changing the table after %s (table.schema-change.timeout)", s.Settings.Alter))
	defer cancel()
	query := fmt.Sprintf("SHOW ALTER TABLE COLUMN FROM %s WHERE TableName = %s ORDER BY CreateTime", quote(id.Schema), literal(id.Name))
	err = poll(ctx, func() (bool, error) {
		done := true
		err := s.query(ctx, query, func(row []sql.RawBytes) error {
			if len(row) <= jobMessage {
				return fmt.Errorf("SHOW ALTER TABLE has %d columns", len(row))
			}
			if state := string(row[jobState]); state == "CANCELLED" {
				cancelled = string(row[jobMessage])
			} else if state != "FINISHED" {
				done = false
			}
			return nil
		})
		return done, err
	})
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return cancelled, err
}

func (a *altering) Run(ctx context.Context, s connect.Step) error {
	id := s.Table.ID
	if s.Kind == connect.CreateTable && !a.databases[id.Schema] {
		if err := a.createDatabase(ctx, id.Schema); err != nil {
			return err
		}
		a.databases[id.Schema] = true
	}
	if s.Kind == connect.AlterColumn {
		want, err := a.wanted(s)
		if err != nil {
			return err
		}
		switch have := a.table.find(s.Column); {
		case holds(have.typ, want.typ):
			return a.fenced(ctx, dropTable(draft(id))) // a crash after the swap leaves it
		case !inPlace(have, want):
			return a.rebuild(ctx, s, want)
		}
	}
	statements, err := a.statements(s)
	if err != nil {
		return err
	}
	if s.Kind == connect.CreateTable { // harmless in a deposed owner, and there may be thousands
		return a.exec(ctx, statements[0])
	}
	if err := a.fenced(ctx, statements...); err != nil {
		return err
	}
	if s.Kind == connect.AddColumn || s.Kind == connect.DropColumn || s.Kind == connect.AlterColumn {
		return a.awaitColumn(ctx, s)
	}
	return nil
}

// fenced runs statements in the session. It also checks the epoch before each, for a successor that is on another frontend.
func (a *altering) fenced(ctx context.Context, statements ...string) (err error) {
	for _, statement := range statements {
		if a.session == nil {
			a.session, err = a.owner.openSession(ctx)
		} else {
			err = a.owner.Check(ctx)
		}
		if err != nil {
			return err
		}
		if _, err := a.session.ExecContext(ctx, statement); err != nil {
			return explain(err)
		}
	}
	return nil
}

// awaitColumn waits for a change that the server has only begun, and looks at what came of it.
func (a *altering) awaitColumn(ctx context.Context, s connect.Step) error {
	cancelled, err := a.awaitJobs(ctx, s.Table.ID)
	if err != nil {
		return err
	}
	t, err := a.definition(ctx, s.Table.ID)
	if t == nil {
		return err
	}
	have := t.find(s.Column)
	done := have == nil
	if s.Kind != connect.DropColumn {
		want, _ := a.wanted(s)
		done = have != nil && holds(have.typ, want.typ)
	}
	if !done {
		return fmt.Errorf("the server did not change the column %s: %s", s.Column, cancelled)
	}
	return nil
}
