package warehouse

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"cdc/connectors/ledger"
	"cdc/connectors/sqlsink"
	"cdc/pipeline/change"
	"cdc/pipeline/connect"
)

// ErrMissing is the cause of a Server's error about a schema, table or view that is not there.
var ErrMissing = errors.New("it does not exist")

// ErrStale says that a step was not done, because another runner's statement has changed the table since it was inspected.
var ErrStale = errors.New("another runner has just replaced the table")

// Fence lets a Server keep a deposed owner from changing a table.
type Fence struct {
	Book string
	// Check returns connect.ErrFenced once another runner has taken over.
	Check func(ctx context.Context) error
	// Name is Check, and stores a session's id, or none, for the next owner's Sweep.
	Name func(ctx context.Context, session string) error
}

// Server is one warehouse. It is safe for concurrent use.
type Server interface {
	Views

	// Check is connect.Sink's.
	Check(ctx context.Context) ([]*connect.Problem, error)
	// Define returns a table with its held types, or nil if there is none. It needs no compute.
	Define(ctx context.Context, id change.TableID) (*change.Table, error)
	// Query runs a statement and calls row, if not nil, with each row of its result. NULL is
	// nil, bytes are raw, and the rest is text in the forms of AppendText.
	Query(ctx context.Context, statement string, row func(cells [][]byte) error) error
	// Run does a step on the table that was found. CreateTable and DropTable have none, and only a DropTable of a user's table has a fence.
	Run(ctx context.Context, s connect.Step, found *change.Table, fence *Fence) error
	// Unlock makes a table with a key take a MERGE, if it does not.
	Unlock(ctx context.Context, id change.TableID, fence *Fence) error
	// Load starts to collect a transaction's rows for a table. It makes no request.
	Load(t Target) (Load, error)
	// Apply runs claim and, if that changes a row, the statements, all in one transaction.
	Apply(ctx context.Context, book, claim string, statements []string) error
	// Sweep removes what earlier owners of a book have left, other than in the control schema. It ends the session, if one is named.
	Sweep(ctx context.Context, book, session string) error
	Close()
}

// Sink is the connect.Sink of a Server.
type Sink struct {
	*ledger.Ledger
	server  Server
	dialect Dialect
}

// NewSink returns the sink in a warehouse.
func NewSink(server Server, d Dialect) *Sink {
	return &Sink{Ledger: ledger.New(books{server}, ledger.Options{Renew: 15 * time.Second, Poll: 5 * time.Second}), server: server, dialect: d}
}

// Control returns the id of a table or view in the control schema.
func Control(name string) change.TableID {
	return change.TableID{Schema: sqlsink.ControlSchema, Name: name}
}

// Check implements connect.Sink.
func (s *Sink) Check(ctx context.Context) ([]*connect.Problem, error) { return s.server.Check(ctx) }

// Close implements connect.Sink.
func (s *Sink) Close() { s.server.Close() }

// Describe implements connect.Sink.
func (s *Sink) Describe(ctx context.Context, ids []change.TableID) (map[change.TableID]*change.Table, error) {
	found := make([]*change.Table, len(ids))
	err := each(ctx, len(ids), func(ctx context.Context, i int) (err error) {
		found[i], err = s.server.Define(ctx, ids[i])
		return err
	})
	tables := map[change.TableID]*change.Table{}
	for i, t := range found {
		if t != nil {
			tables[ids[i]] = t
		}
	}
	return tables, err
}

// Empty implements connect.Sink.
func (s *Sink) Empty(ctx context.Context, id change.TableID) (bool, error) {
	some, err := s.any(ctx, "SELECT 1 FROM "+s.dialect.Table(id)+" LIMIT 1")
	return !some, err
}

func (s *Sink) any(ctx context.Context, query string) (some bool, err error) {
	err = s.server.Query(ctx, query, func([][]byte) error { some = true; return nil })
	return some, err
}

// The records of the last owner's era, and of the session in which it is changing a table. The engine's own keys are printable.
const eraKey, sessionKey = "\x7fera", "\x7fsession"

// Records implements connect.Sink.
func (s *Sink) Records(ctx context.Context, pipeline, prefix string) (map[string][]byte, error) {
	records, err := s.Ledger.Records(ctx, pipeline, prefix)
	delete(records, eraKey)
	delete(records, sessionKey)
	return records, err
}

type owner struct {
	*ledger.Tenure
	*Sink
	book string
	// era and sequence order rows. An era is a time, not an epoch, since a table may pass to another pipeline.
	era, sequence int64
	hasTickets    bool
}

// Own implements connect.Sink.
func (s *Sink) Own(ctx context.Context, pipeline string) (connect.Owner, error) {
	o := &owner{Sink: s, book: ledger.Book(pipeline)}
	var err error
	if o.Tenure, err = s.Ledger.Own(ctx, pipeline, o.finish); err != nil {
		return nil, err
	}
	if err := o.begin(ctx, pipeline); err != nil {
		o.Close()
		return nil, err
	}
	return o, nil
}

// begin starts a new era, and removes what earlier ones staged but never committed.
func (o *owner) begin(ctx context.Context, pipeline string) error {
	records, err := o.Ledger.Records(ctx, pipeline, "")
	if err != nil {
		return err
	}
	last, _ := strconv.ParseInt(string(records[eraKey]), 10, 64) // a first owner finds none
	o.era = max(last+1, time.Now().UnixMicro())
	if err := o.Commit(ctx, []connect.Record{{Key: eraKey, Value: strconv.AppendInt(nil, o.era, 10)}}, nil); err != nil {
		return err
	}
	names, err := o.server.Objects(ctx, o.book+"_s")
	if err != nil {
		return err
	}
	names = slices.DeleteFunc(names, func(name string) bool { return name >= o.stagingName(0) })
	session := string(records[sessionKey])
	if err := errors.Join(o.drop(ctx, names...), o.server.Sweep(ctx, o.book, session)); err != nil || session == "" {
		return err
	}
	return o.name(ctx, "")
}

func (o *owner) name(ctx context.Context, session string) error {
	record := connect.Record{Key: sessionKey}
	if session != "" {
		record.Value = []byte(session)
	}
	return o.Commit(ctx, []connect.Record{record}, nil)
}

// stagingName sorts by era.
func (o *owner) stagingName(n int64) string { return fmt.Sprintf("%s_s%017d_%d", o.book, o.era, n) }

func (o *owner) drop(ctx context.Context, names ...string) error {
	return each(ctx, len(names), func(ctx context.Context, i int) error {
		return o.server.Run(ctx, connect.Step{Kind: connect.DropTable, Table: &change.Table{ID: Control(names[i])}}, nil, nil)
	})
}

func (o *owner) Close() { o.Tenure.Close() }

func (o *owner) Forget(ctx context.Context) error {
	if err := o.Tenure.Forget(ctx); err != nil {
		return err
	}
	return o.drop(ctx, o.tickets().ID.Name)
}

func (o *owner) Alter(ctx context.Context, steps []connect.Step) error {
	for {
		if err := o.Tenure.Check(ctx); err != nil {
			return err
		}
		a := &altering{Sink: o.Sink, steps: steps, fence: o.fence()}
		if err := sqlsink.Alter(ctx, a, a, steps); err == nil {
			return nil
		} else if !errors.Is(err, ErrStale) {
			return o.explain(ctx, err)
		}
	}
}

func (o *owner) fence() *Fence {
	if o.Tenure == nil { // it has only just taken over, and is finishing the last owner's commit
		return &Fence{Book: o.book, Check: func(context.Context) error { return nil }}
	}
	return &Fence{o.book, o.Tenure.Check, o.name}
}

// altering is the sqlsink.Server, and the dialect, of some steps.
type altering struct {
	*Sink
	steps []connect.Step
	fence *Fence
	// found is the table that was last inspected and exists.
	found *change.Table
}

func (a *altering) Quote(name string) string       { return a.dialect.Quote(name) }
func (a *altering) Table(id change.TableID) string { return a.dialect.Table(id) }

func (a *altering) Declare(t *change.Table, column int) (string, error) {
	return a.dialect.Declare(t, column)
}

func (a *altering) Literal(c change.Column, v change.Value) (string, error) {
	return a.dialect.On(a.found).Literal(c, v)
}

func (a *altering) Any(ctx context.Context, query string) (bool, error) { return a.any(ctx, query) }

// Columns lists each column in every case that the steps have it in, and a column
// that is half way through being replaced under its final name.
func (a *altering) Columns(ctx context.Context, id change.TableID) (names []string, err error) {
	found, err := a.server.Define(ctx, id)
	if found == nil {
		return nil, err
	}
	a.found = found
	for _, c := range found.Columns {
		names = append(names, c.Name)
	}
	for _, s := range a.steps {
		for _, name := range []string{s.Column, s.From} {
			if Find(found, name) >= 0 || s.Kind == connect.AlterColumn && Find(found, Successor) >= 0 {
				names = append(names, name)
			}
		}
	}
	return names, nil
}

// Successor is the column that takes the place of one whose type changes.
const Successor = "_cdc_successor"

func (a *altering) Run(ctx context.Context, s connect.Step) error {
	switch s.Kind {
	case connect.CreateTable:
		return a.server.Run(ctx, s, nil, nil)
	case connect.DropTable:
		return a.server.Run(ctx, s, nil, a.fence)
	default:
		return a.server.Run(ctx, s, a.found, a.fence)
	}
}

// CheckName refuses a table that has no schema, or is in one that is not for users' tables.
func CheckName(id change.TableID) error {
	switch strings.ToLower(id.Schema) {
	case "":
		return fmt.Errorf("the table %q needs a schema, as in schema.table", id.Name)
	case sqlsink.ControlSchema, "information_schema":
		return fmt.Errorf("the schema %q is reserved", id.Schema)
	}
	return nil
}

// CopyAside gives the statement of a SetAside step.
func (d Dialect) CopyAside(s connect.Step) (string, error) {
	where, err := sqlsink.Where(d, s.Scope)
	return "CREATE TABLE " + d.Table(s.Copy) + " AS SELECT * FROM " + d.Table(s.Table.ID) + " AS " + Alias + where, err
}

// Loopback reports whether a host is this machine, the only one that is reached without TLS.
func Loopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }
