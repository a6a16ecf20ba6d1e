package plan

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"cdc/pipeline/change"
	"cdc/pipeline/connect"
	"cdc/pipeline/expr"
	"cdc/pipeline/spec"
)

var noon = time.Date(2026, 3, 4, 12, 0, 0, 0, time.UTC)

// testSink joins the parts of an id as a file would, and has no decimal wider than 38 digits.
var testSink = connect.SinkKind{
	Type: "test",
	Name: func(id change.TableID) (string, error) {
		if id.Schema == "" {
			return "", errors.New("it needs a database")
		}
		return strings.Join(id.Parts(), "_"), nil
	},
	Declare: func(t *change.Table, i int) (string, error) {
		if t.Columns[i].Type.Precision > 38 {
			return "", errors.New("too many digits")
		}
		return typeName(t.Columns[i].Type), nil
	},
}

func options(keys ...string) (table spec.Options) {
	for _, key := range keys {
		table = append(table, spec.Option{Key: key, Type: spec.String})
	}
	return table
}

// parseFile reads a file's blocks, and supplies a source and a sink if it has none.
func parseFile(t testing.TB, text string) *spec.Pipeline {
	t.Helper()
	for _, block := range []string{"source", "sink"} {
		if !strings.Contains("\n"+text, "\n"+block+":") {
			text += "\n" + block + ": {type: test}"
		}
	}
	shared := options("hostname", "port", "path", "database")
	f := spec.Parser{
		Sources: map[string]spec.Options{"test": shared.With(options("tables", "tables.exclude", "metadata.list", "schema-change.enabled")...)},
		Sinks:   map[string]spec.Options{"test": shared.With(options("table.identifier", "partition.key", "sink.upsert.equality-column-names")...)},
	}.Parse("test.yaml", []byte(text))
	if err := f.Err(); err != nil {
		t.Fatal(err)
	}
	return f.Pipeline
}

func tableID(text string) change.TableID {
	id, err := spec.ParseTableID(text)
	if err != nil {
		panic(err)
	}
	return id
}

var typeWords = map[string]change.Kind{
	"bool": change.Boolean, "small": change.SmallInt, "int": change.Int, "big": change.BigInt, "ubig": change.UBigInt,
	"float": change.Float, "double": change.Double, "dec": change.Decimal, "text": change.String, "json": change.JSON,
	"date": change.Date, "stamp": change.Timestamp, "ltz": change.TimestampLTZ,
}

// parseType reads "int", "text:20" or "dec:8:2".
func parseType(text string) change.Type {
	parts := append(strings.Split(text, ":"), "", "")
	size, _ := strconv.Atoi(parts[1])
	scale, _ := strconv.Atoi(parts[2])
	if parts[0] == "text" {
		return change.Type{Kind: change.String, Length: size}
	}
	return change.Type{Kind: typeWords[parts[0]], Precision: size, Scale: scale}
}

// table reads "db.t id* int, name text:20 7": a star marks the key, and a last number the ID if not the position.
func table(text string) *change.Table {
	id, columns, _ := strings.Cut(text, " ")
	t := &change.Table{ID: tableID(id), FullBefore: true}
	for i, column := range strings.Split(columns, ",") {
		words := strings.Fields(column)
		c := change.Column{ID: i + 1, Type: parseType(words[1])}
		if c.Name, c.NotNull = strings.CutSuffix(words[0], "*"); c.NotNull {
			t.Key = append(t.Key, i)
		}
		if len(words) > 2 {
			c.ID, _ = strconv.Atoi(words[2])
		}
		t.Columns = append(t.Columns, c)
	}
	return t
}

func keyOnlyLog(t *change.Table) *change.Table {
	t.FullBefore = false
	return t
}

// row reads "1,text,NULL"; "~" is Unchanged and "?" Unknown. The empty text is no row.
func row(t *change.Table, text string) change.Row {
	if text == "" {
		return change.Row{}
	}
	var values []change.Value
	for i, cell := range strings.Split(text, ",") {
		if tag, ok := map[string]change.Tag{"NULL": change.Null, "~": change.Unchanged, "?": change.Unknown}[cell]; ok {
			values = append(values, change.Value{Tag: tag})
			continue
		}
		c, err := expr.NewConverter(textType, t.Columns[i].Type, nil)
		if err != nil {
			panic(err)
		}
		v, err := c.Convert(change.StringValue(cell))
		if err != nil {
			panic(err)
		}
		values = append(values, v.Clone())
	}
	return change.NewRow(values...)
}

func showRow(t *change.Table, r change.Row) string {
	cells := make([]string, r.Len())
	for i := range cells {
		cells[i] = change.Format(t.Columns[i].Type, r.At(i))
	}
	return strings.NewReplacer("(unchanged)", "~", "(not logged)", "?").Replace(strings.Join(cells, ","))
}

func showTable(t *change.Table) string {
	columns := make([]string, len(t.Columns))
	for i, c := range t.Columns {
		if slices.Contains(t.Key, i) {
			c.Name += "*"
		}
		columns[i] = c.Name + " " + typeName(c.Type)
	}
	return t.ID.String() + listed(columns)
}

func showStep(s connect.Step) string {
	text := string(s.Kind) + " " + s.Table.ID.String()
	switch s.Kind {
	case connect.CreateTable:
		text = "create " + showTable(s.Table)
	case connect.AddColumn, connect.AlterColumn:
		text = fmt.Sprint(s.Kind, " ", s.Column, " ", typeName(s.Table.Columns[s.Table.Index(s.Column)].Type))
	case connect.DropColumn, connect.RenameColumn:
		text = strings.Join(strings.Fields(fmt.Sprint(s.Kind, " ", s.From, " ", s.Column)), " ")
	case connect.FillColumn:
		text = "fill " + s.Column + " = " + change.Format(s.Table.Columns[s.Table.Index(s.Column)].Type, s.Value)
		if s.From != "" {
			text = "fill " + s.Column + " from " + s.From
		}
	case connect.SetAside:
		text = "set-aside " + s.Copy.Name
	}
	for _, e := range s.Scope {
		text += " where " + e.Column.Name + "=" + change.Format(e.Column.Type, e.Value)
	}
	return text
}

func showOutcome(o Outcome, err error) string {
	if p := (*connect.Problem)(nil); errors.As(err, &p) && p.Fix != "" {
		return "refused: " + p.Rule
	} else if err != nil {
		return "bare error: " + err.Error()
	}
	var parts []string
	for _, s := range o.Steps {
		parts = append(parts, showStep(s))
	}
	for _, id := range o.Copy {
		parts = append(parts, map[bool]string{true: "load ", false: "copy "}[slices.Contains(o.Fresh, id)]+id.String())
	}
	for _, id := range o.Adopt {
		parts = append(parts, "adopt "+id.String())
	}
	for _, id := range o.Moved {
		parts = append(parts, "moved "+id.String())
	}
	return strings.Join(parts, "; ")
}

// rig plays the engine and a sink: it stores records as JSON and runs steps on tables in memory.
type rig struct {
	testing.TB
	*Plan
	kind    connect.SinkKind
	text    string
	records map[change.TableID][]byte
	server  map[change.TableID]*memoryTable
	tables  map[change.TableID]*change.Table
	// prepare, if set, is called before the next Load.
	prepare func(*Plan)
}

func newRig(t testing.TB, tables ...*change.Table) *rig {
	r := &rig{TB: t, kind: testSink, records: map[change.TableID][]byte{}, server: map[change.TableID]*memoryTable{}}
	r.selects(tables...)
	return r
}

// started returns a rig that has loaded a file.
func started(t testing.TB, text string, tables ...*change.Table) *rig {
	t.Helper()
	r := newRig(t, tables...)
	if _, err := r.load(text); err != nil {
		t.Fatal(err)
	}
	return r
}

func (r *rig) selects(tables ...*change.Table) {
	r.tables = map[change.TableID]*change.Table{}
	for _, t := range tables {
		r.tables[t.ID] = t
	}
}

func (r *rig) describe(tables ...*change.Table) map[change.TableID]*change.Table {
	found := map[change.TableID]*change.Table{}
	for _, id := range r.SinkIDs(tables...) {
		if t := r.server[id]; t != nil {
			found[id] = t.Table
		}
	}
	return found
}

func (r *rig) load(text string) (Outcome, error) {
	r.Helper()
	var stored []*SinkTable
	for _, data := range r.records {
		stored = append(stored, new(SinkTable))
		if err := json.Unmarshal(data, stored[len(stored)-1]); err != nil {
			r.Fatal(err)
		}
	}
	var err error
	if r.Plan, err = New(parseFile(r, text), r.kind, stored); err != nil {
		return Outcome{}, err
	}
	if r.text = text; r.prepare != nil {
		r.prepare(r.Plan)
		r.prepare = nil
	}
	tables := slices.SortedFunc(maps.Values(r.tables), func(a, b *change.Table) int { return compareIDs(a.ID, b.ID) })
	return r.run(r.Load(tables, r.describe(tables...), noon))
}

func (r *rig) apply(op change.Op, t *change.Table, n change.Notice, settled bool) (Outcome, error) {
	r.Helper()
	before, _ := json.Marshal(r.Sinks())
	o, err := r.run(r.Apply(&change.Event{Op: op, Table: t, Time: noon.UnixMicro(), Notice: &n}, r.describe(t), settled))
	switch after, _ := json.Marshal(r.Sinks()); {
	case err != nil && string(before) != string(after):
		r.Errorf("a refused event changed the plan:\n%s\n%s", before, after)
	case err == nil && op == change.Drop:
		delete(r.tables, t.ID)
	case err == nil:
		r.tables[t.ID] = t
	}
	return o, err
}

func (r *rig) run(o Outcome, err error) (Outcome, error) {
	r.Helper()
	for _, s := range o.Steps {
		if err := runStep(r.server, s); err != nil && !r.kind.History {
			r.Fatalf("%s: %v, in %s", showStep(s), err, showOutcome(o, nil))
		}
	}
	for _, id := range o.Changed {
		r.records[id], _ = json.Marshal(r.Sink(id))
	}
	for _, id := range o.Removed {
		delete(r.records, id)
	}
	return o, err
}

func (r *rig) expect(got, want string) {
	r.Helper()
	if got != want {
		r.Errorf("\n got: %s\nwant: %s", got, want)
	}
}

func (r *rig) starts(text, want string) {
	r.Helper()
	r.expect(showOutcome(r.load(text)), want)
}

func (r *rig) gets(op change.Op, source, want string) {
	r.Helper()
	r.expect(showOutcome(r.apply(op, table(source), change.Notice{}, true)), want)
}

// restarts checks that starting again from the records has nothing to do.
func (r *rig) restarts() {
	r.Helper()
	before := maps.Clone(r.records)
	o, err := r.load(r.text)
	r.expect(showOutcome(o, err), "")
	for _, id := range slices.Concat(o.Changed, o.Removed) {
		r.Errorf("a restart changed a record:\n%s\n%s", before[id], r.records[id])
	}
}

func (r *rig) target(source string) *Target { return r.Targets(tableID(source))[0] }

// memoryTable is a sink table whose cells are text, by column name. An absent one is NULL.
type memoryTable struct {
	*change.Table
	rows []map[string]string
}

// cellText spells a value so that it reads the same under a wider type.
func cellText(t change.Type, v change.Value) string {
	if v.Tag == change.Null {
		return ""
	}
	return change.Format(t, change.Normal(t.Kind, v))
}

func inScope(row map[string]string, scope []connect.Equal) bool {
	return !slices.ContainsFunc(scope, func(e connect.Equal) bool { return row[e.Column.Name] != cellText(e.Column.Type, e.Value) })
}

// runStep does a step, and fails unless it was due and leaves the table as the step says.
func runStep(server map[change.TableID]*memoryTable, s connect.Step) error {
	t := server[s.Table.ID]
	if (t == nil) != (s.Kind == connect.CreateTable) {
		return errors.New("the table is missing, or there already")
	}
	if t == nil {
		server[s.Table.ID] = &memoryTable{Table: s.Table}
		return nil
	}
	var names []string
	for _, c := range t.Columns {
		names = append(names, c.Name)
	}
	at := t.Index(s.Column)
	if isNew := s.Kind == connect.AddColumn || s.Kind == connect.RenameColumn; s.Column != "" && (at < 0) != isNew || s.From != "" && t.Index(s.From) < 0 {
		return errors.New("a column is missing, or there already")
	}
	switch s.Kind {
	case connect.DropTable:
		delete(server, t.ID)
	case connect.AddColumn:
		names = append(names, s.Column)
	case connect.DropColumn:
		names = slices.Delete(names, at, at+1)
	case connect.RenameColumn:
		names[t.Index(s.From)] = s.Column
	case connect.SetAside:
		if server[s.Copy] != nil {
			return errors.New("the copy exists")
		}
		server[s.Copy] = &memoryTable{Table: t.Table}
	case connect.Clear:
		t.rows = slices.DeleteFunc(t.rows, func(row map[string]string) bool { return inScope(row, s.Scope) })
	}
	for _, row := range t.rows {
		switch {
		case s.Kind == connect.DropColumn:
			delete(row, s.Column)
		case s.Kind == connect.RenameColumn:
			row[s.Column], row[s.From] = row[s.From], ""
		case s.Kind == connect.FillColumn && inScope(row, s.Scope) && s.From != "":
			row[s.Column] = row[s.From]
		case s.Kind == connect.FillColumn && inScope(row, s.Scope):
			row[s.Column] = cellText(t.Columns[at].Type, s.Value)
		}
	}
	if !slices.EqualFunc(names, s.Table.Columns, func(name string, c change.Column) bool { return name == c.Name }) {
		return fmt.Errorf("the table has %v, but the step says %s", names, showTable(s.Table))
	}
	t.Table = s.Table
	return nil
}
