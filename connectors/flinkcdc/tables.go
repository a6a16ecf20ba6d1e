package flinkcdc

import (
	"cmp"
	"fmt"
	"strings"

	"cdc/pipeline/change"
	"cdc/pipeline/connect"
	"cdc/pipeline/spec"
)

func icebergTable(p *spec.Pipeline, t *change.Table, _ []change.TableID) (connect.FlinkTable, error) {
	o, parts := p.Sink.Options, t.ID.Parts()
	f := connect.FlinkTable{
		With: map[string]string{
			"connector": "iceberg", "catalog-name": o.String(catalog + "name"),
			"catalog-database": cmp.Or(strings.Join(parts[:len(parts)-1], "."), "default"), "catalog-table": t.ID.Name,
		},
		Inherit: map[string]string{}, Type: typeInIceberg,
	}
	// Flink SQL knows three kinds of catalog by name, and the others by class.
	switch kind := icebergCatalog(o); kind {
	case "glue":
		f.With["catalog-impl"] = "org.apache.iceberg.aws.glue.GlueCatalog"
	case "jdbc":
		f.With["catalog-impl"] = "org.apache.iceberg.jdbc.JdbcCatalog"
	case "hadoop", "hive", "rest":
		f.With["catalog-type"] = kind
	}
	for key := range o.Prefixed(catalog) {
		if key != "type" && key != "name" {
			f.Inherit[catalog+key] = key
		}
	}
	return f, nil
}

func typeInIceberg(t change.Type) change.Type {
	const microseconds = 6
	switch {
	case t.Kind == change.TinyInt, t.Kind == change.SmallInt:
		t.Kind = change.Int
	case t.Kind == change.TimestampTZ, t.Kind.Temporal() && (t.Span || t.Precision > microseconds):
		return change.Type{Kind: change.String}
	case t.Kind == change.Timestamp, t.Kind == change.TimestampLTZ:
		t.Precision = microseconds
	case t.Kind == change.Time:
		t.Precision = 0 // as Iceberg's connector declares it
	}
	t.Length = 0
	return t
}

func paimonTable(p *spec.Pipeline, t *change.Table, _ []change.TableID) (connect.FlinkTable, error) {
	properties := p.Sink.Options.Prefixed(catalog)
	if len(connect.PartitionKeys(p.Sink.Options, t)) > 0 {
		return connect.FlinkTable{}, fmt.Errorf("table %s is partitioned, and Paimon's connector takes no definition that differs from its own"+
			"\nhelp: in Flink SQL, CREATE CATALOG lake WITH ('type' = 'paimon', 'warehouse' = ...) has every table", t.ID)
	}
	f := connect.FlinkTable{Declared: true, Inherit: map[string]string{}, With: map[string]string{
		"connector": "paimon", "path": fmt.Sprintf("%s/%s.db/%s", strings.TrimRight(properties["warehouse"], "/"), t.ID.Schema, t.ID.Name),
	}}
	for key := range properties {
		if strings.HasPrefix(key, "s3.") {
			f.Inherit[catalog+key] = key
		}
	}
	return f, nil
}
