package bigquery

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	bq "google.golang.org/api/bigquery/v2"

	"cdc/connectors/sqlsink"
	"cdc/connectors/warehouse"
	"cdc/pipeline/change"
	"cdc/pipeline/connect"
)

const maxDescription = 16384

func (s *server) Run(ctx context.Context, step connect.Step, found *change.Table, fence *warehouse.Fence) error {
	if step.Kind == connect.DropTable && fence == nil {
		return s.drop(ctx, step.Table.ID)
	}
	var table *bq.Table
	if fence != nil {
		var err error
		if table, err = s.table(ctx, step.Table.ID); table == nil && step.Kind == connect.DropTable {
			return err
		} else if table == nil {
			return cmp.Or[error](err, sqlsink.Vanished(step.Table.ID))
		}
		// Whoever takes over after this check has to queue behind the same table's jobs.
		if err := fence.Check(ctx); err != nil {
			return err
		}
	}
	clustering, changed := reclustered(table, step)
	if changed {
		table.Clustering = nil
	}
	statements, err := render(step, found, table)
	if err != nil || len(statements) == 0 {
		return err
	}
	run := func() error { return s.Query(ctx, statements[0], nil) }
	switch step.Kind {
	case connect.CreateTable:
		return s.create(ctx, step.Table.ID.Schema, run)
	case connect.DropTable, connect.AddColumn:
		return s.inTurn(ctx, step.Table.ID, table, statements[0])
	case connect.Comment:
		return run()
	case connect.SetAside:
		return s.fresh(ctx, step.Table.ID, table, func() error { return s.create(ctx, step.Copy.Schema, run) })
	}
	if err := s.replaceable(ctx, step, table); err != nil {
		return err
	}
	replace := func() error {
		return s.fresh(ctx, step.Table.ID, table, func() error { return s.inTurn(ctx, found.ID, table, statements[0]) })
	}
	if !changed {
		return replace()
	}
	// A table can be replaced only by one that is clustered as it is.
	if err := s.cluster(ctx, found.ID, nil); err != nil {
		return err
	}
	if err := replace(); err != nil {
		return err
	}
	return s.cluster(ctx, found.ID, clustering)
}

// renew is the step that replaces a table by its copy.
const renew connect.StepKind = "renew"

// Unlock replaces a table that has been streamed changes, and for that reason refuses DML.
func (s *server) Unlock(ctx context.Context, id change.TableID, fence *warehouse.Fence) error {
	probe := "DELETE FROM " + dialect.Table(id) + " WHERE FALSE"
	if err := s.Query(ctx, probe, nil); !strings.HasPrefix(reason(err), "invalid") {
		return err
	}
	found, err := s.Define(ctx, id)
	if found == nil {
		return cmp.Or[error](err, sqlsink.Vanished(id))
	}
	if err := s.Run(ctx, connect.Step{Kind: renew, Table: found}, found, fence); unless(err, warehouse.ErrStale) != nil {
		return err
	}
	return s.Query(ctx, probe, nil)
}

func (s *server) cluster(ctx context.Context, id change.TableID, columns []string) error {
	patch := &bq.Table{NullFields: []string{"Clustering"}}
	if len(columns) > 0 {
		patch = &bq.Table{Clustering: &bq.Clustering{Fields: columns}}
	}
	_, err := call(ctx, s.api.Tables.Patch(s.project, id.Schema, id.Name, patch).Context(ctx).Do)
	return err
}

// fresh suspends a table's max_staleness, under which a query may leave out the latest changes.
func (s *server) fresh(ctx context.Context, id change.TableID, table *bq.Table, do func() error) error {
	if table.MaxStaleness == "" {
		return do()
	}
	set := func(interval string) error {
		return s.Query(ctx, "ALTER TABLE "+dialect.Table(id)+" SET OPTIONS (max_staleness = "+interval+")", nil)
	}
	if err := set("NULL"); err != nil {
		return err
	}
	err := do()
	return cmp.Or(err, set("INTERVAL "+warehouse.String(table.MaxStaleness)+" YEAR TO SECOND"))
}

// replaceable refuses to replace a table that would lose its protection or its layout by that.
func (s *server) replaceable(ctx context.Context, step connect.Step, t *bq.Table) error {
	policies, err := call(ctx, s.api.RowAccessPolicies.List(s.project, step.Table.ID.Schema, step.Table.ID.Name).Context(ctx).Do)
	if err != nil {
		return err
	}
	has := func(test func(*bq.TableFieldSchema) bool) bool { return slices.ContainsFunc(t.Schema.Fields, test) }
	var what string
	switch {
	case len(policies.RowAccessPolicies) > 0:
		what = "row access policies"
	case has(func(f *bq.TableFieldSchema) bool {
		return f.PolicyTags != nil && len(f.PolicyTags.Names) > 0 || len(f.DataPolicies) > 0
	}):
		what = "column policies"
	case has(func(f *bq.TableFieldSchema) bool { return f.Type == "RECORD" || f.DefaultValueExpression != "" }):
		what = "a nested column or a default"
	case t.TimePartitioning != nil || t.RangePartitioning != nil:
		what = "partitions"
	case len(t.ResourceTags) > 0:
		what = "tags"
	default:
		return nil
	}
	return &connect.Problem{
		Rule:    "sink-table-changed",
		Message: fmt.Sprintf("BigQuery needs %s replaced for this change, and it has %s, which would be lost", step.Table.ID, what),
		Fix:     "take them off for the time of the change, or route the pipeline to a new table",
	}
}

// render gives at most one statement. table, which may be nil, is found as the API has it.
func render(s connect.Step, found *change.Table, table *bq.Table) ([]string, error) {
	d := dialect.On(found)
	var statement string
	var err error
	switch s.Kind {
	case connect.CreateTable:
		statement, err = definition(s.Table, nil)
		statement = "CREATE TABLE IF NOT EXISTS " + statement
	case connect.DropTable, connect.AddColumn:
		statement, err = sqlsink.Render(d, s)
		statement = strings.Replace(statement, "` ADD COLUMN `", "` ADD COLUMN IF NOT EXISTS `", 1)
	case connect.Comment:
		statement = "ALTER TABLE " + d.Table(s.Table.ID) + " SET OPTIONS (" + description(s.Table.Comment) + ")"
	case connect.SetAside:
		statement, err = d.CopyAside(s)
	default:
		if statement, err = replacement(d, s, table); statement == "" {
			return nil, err
		}
	}
	return []string{statement}, err
}

func description(text string) string {
	return "description = " + warehouse.String(fmt.Sprintf("%.*s", maxDescription, text))
}

// definition gives a table's name, columns and options, with those that it had as old, if that is not nil.
func definition(t *change.Table, old *bq.Table) (string, error) {
	var parts, clustered, options []string
	for i, c := range t.Columns {
		declared, err := dialect.Declare(t, i)
		if err != nil {
			return "", err
		}
		if slices.Contains(t.Key, i) {
			declared += " NOT NULL"
		}
		if old != nil && c.Comment != "" {
			declared += " OPTIONS (" + description(c.Comment) + ")"
		}
		parts = append(parts, dialect.Quote(c.Name)+" "+declared)
	}
	column := func(i int) string { return dialect.Quote(t.Columns[i].Name) }
	if len(t.Key) > 0 {
		parts = append(parts, "PRIMARY KEY ("+sqlsink.Join(t.Key, ", ", column)+") NOT ENFORCED")
	}
	for _, k := range t.Key {
		if len(clustered) < maxClustered && t.Columns[k].Type.Kind != change.Bytes {
			clustered = append(clustered, column(k))
		}
	}
	if t.Comment != "" {
		options = append(options, description(t.Comment))
	}
	if old != nil {
		clustered, options = nil, append(options, kept(old)...)
	}
	if old != nil && old.Clustering != nil {
		for _, name := range old.Clustering.Fields {
			clustered = append(clustered, dialect.Quote(name))
		}
	}
	text := dialect.Table(t.ID) + " (" + strings.Join(parts, ", ") + ")"
	if len(clustered) > 0 {
		text += " CLUSTER BY " + strings.Join(clustered, ", ")
	}
	if len(options) > 0 {
		text += " OPTIONS (" + strings.Join(options, ", ") + ")"
	}
	return text, nil
}

func kept(old *bq.Table) (options []string) {
	if e := old.EncryptionConfiguration; e != nil && e.KmsKeyName != "" {
		options = append(options, "kms_key_name = "+warehouse.String(e.KmsKeyName))
	}
	var labels []string
	for _, key := range slices.Sorted(maps.Keys(old.Labels)) {
		labels = append(labels, "("+warehouse.String(key)+", "+warehouse.String(old.Labels[key])+")")
	}
	if len(labels) > 0 {
		options = append(options, "labels = ["+strings.Join(labels, ", ")+"]")
	}
	return options
}

// replacement does a step by making the table anew from itself, in one statement: a table that takes
// changes allows no UPDATE or DELETE, and no other name or type for a column while it is streamed to.
func replacement(d warehouse.Dialect, s connect.Step, old *bq.Table) (string, error) {
	scope, err := sqlsink.Where(d, s.Scope)
	if err != nil {
		return "", err
	}
	scope = cmp.Or(strings.TrimPrefix(scope, " WHERE "), "TRUE")
	t, values := d.Found.Clone(), make([]string, len(d.Found.Columns))
	for i, c := range t.Columns {
		if values[i] = d.Quote(c.Name); old != nil && i < len(old.Schema.Fields) {
			t.Columns[i].Comment, t.Comment = old.Schema.Fields[i].Description, old.Description
		}
	}
	at, where := warehouse.Find(t, s.Column), ""
	switch s.Kind {
	case connect.Clear:
		where = " WHERE (" + scope + ") IS NOT TRUE"
	case connect.FillColumn:
		var value string
		value, _, err = d.Fill(s)
		values[at] = "CASE WHEN " + scope + " THEN " + value + " ELSE " + values[at] + " END"
	case connect.RenameColumn:
		t.Columns[warehouse.Find(t, s.From)].Name = s.Column
	case connect.AlterColumn:
		i := s.Table.Index(s.Column)
		from, to := t.Columns[at].Type, d.Held(s.Table, i)
		if from.Equal(to) {
			return "", nil
		}
		t.Columns[at].Type, values[at] = to, d.Convert(values[at], from, to, s.Table.Columns[i].Type)
	case connect.DropColumn:
		if at >= 0 {
			key := t.KeyNames()
			t.Columns, values = slices.Delete(t.Columns, at, at+1), slices.Delete(values, at, at+1)
			for i, name := range key {
				t.Key[i] = t.Index(name)
			}
		}
	}
	for i, c := range t.Columns {
		values[i] += " AS " + d.Quote(c.Name)
	}
	shape, shapeErr := definition(t, old)
	return "CREATE OR REPLACE TABLE " + shape + " AS SELECT " + strings.Join(values, ", ") + " FROM " + d.Table(t.ID) + " AS " + warehouse.Alias + where, cmp.Or(err, shapeErr)
}

// reclustered gives a table's clustering columns after a step, if that renames or drops one of them.
func reclustered(t *bq.Table, s connect.Step) (columns []string, changed bool) {
	if t == nil || t.Clustering == nil {
		return nil, false
	}
	for _, name := range t.Clustering.Fields {
		switch {
		case s.Kind == connect.RenameColumn && strings.EqualFold(name, s.From):
			columns, changed = append(columns, s.Column), true
		case s.Kind == connect.DropColumn && strings.EqualFold(name, s.Column):
			changed = true
		default:
			columns = append(columns, name)
		}
	}
	return columns, changed
}
