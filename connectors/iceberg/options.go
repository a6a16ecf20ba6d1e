// Package iceberg is the sink for Apache Iceberg tables of format version 2.
//
// A transaction stages Parquet files and manifests. The ledger's commit decides it, and
// finishing it then adds one snapshot to each table, at most once however often it is repeated.
package iceberg

import (
	"errors"
	"fmt"
	"strings"
	"unicode"

	"github.com/apache/iceberg-go/table"

	"cdc/connectors/common"
	"cdc/pipeline/change"
	"cdc/pipeline/connect"
	"cdc/pipeline/spec"
)

const (
	catalogPrefix = "catalog.properties."
	tablePrefix   = "table.properties."

	keyType        = catalogPrefix + "type"
	keyImpl        = catalogPrefix + "catalog-impl"
	keyURI         = catalogPrefix + "uri"
	keyWarehouse   = catalogPrefix + "warehouse"
	keyCatalogName = catalogPrefix + "name"
	keyCheckpoints = "sink.checkpoint.location"
	keyDeleteMode  = "sink.delete.mode"
	keyPartitions  = connect.PartitionOption
	keyKeep        = "sink.commit.max-committed-checkpoint-count"
	keyCompact     = "sink.compaction.enabled"
	keyCompactEach = "sink.compaction.commit.interval"
	keyCompactors  = "sink.compaction.commit.parallelism"
	keyJobPrefix   = "job.id.prefix"
)

var codecs = []string{"zstd", "snappy", "gzip", "uncompressed"}

// Sink writes Parquet files and commits them as snapshots.
var Sink = connect.SinkKind{
	Type:      "iceberg",
	Abilities: connect.Abilities{Interval: true, Unindexed: true},
	Options: spec.Options{
		{Key: keyType, Aliases: []string{"catalog.type"}, Type: spec.String, Choices: []string{"hadoop", "rest", "hive", "glue", "jdbc"},
			Help: "The kind of catalog. By default it is hive if there is a uri, and otherwise hadoop, which needs only a folder."},
		{Key: keyImpl, Type: spec.String, Check: checkImpl, Help: "The kind of catalog, as the name of Iceberg's Java class."},
		{Key: keyURI, Aliases: []string{"catalog.uri"}, Type: spec.String, Help: "The catalog's address."},
		{Key: keyWarehouse, Aliases: []string{"warehouse"}, Type: spec.String, Help: "The warehouse's root: a folder or an s3:// URL."},
		{Key: keyCatalogName, Type: spec.String, Default: "default", Help: "The name under which a jdbc catalog lists its tables."},
		{Key: catalogPrefix + "io-impl", Type: spec.String, NoEffect: "a location's scheme chooses its storage"},
		{Key: catalogPrefix + "s3.endpoint", Type: spec.String, Help: "The address of an S3 service other than Amazon's."},
		{Key: catalogPrefix + "s3.path-style-access", Type: spec.Bool, Default: "false", Help: "Whether the bucket goes in the path, not the host name."},
		{Key: catalogPrefix + "s3.access-key-id", Type: spec.String, Help: "The S3 access key. By default the AWS SDK looks for credentials."},
		{Key: catalogPrefix + "s3.secret-access-key", Type: spec.String, Secret: true, Help: "The S3 secret key."},
		{Key: catalogPrefix + "client.region", Type: spec.String, Help: "The region of S3 and Glue."},
		{Key: catalogPrefix + "glue.skip-archive", Type: spec.Bool, Default: "true", Help: "Whether Glue drops old table versions."},
		{Key: catalogPrefix + "glue.skip-name-validation", Type: spec.Bool, NoEffect: "Glue itself judges names"},
		{Key: catalogPrefix, Type: spec.String, Help: "Given to the catalog."},
		{Key: keyCheckpoints, Type: spec.String, Ours: true, Help: "The folder of the checkpoint, outside every table. By default it is _cdc in the warehouse."},
		common.TableIdentifier,
		{Key: keyPartitions, Type: spec.String, Check: checkPartitionKey,
			Help: "Partitions by sink table, as db.t1:a,day(b);db.t2:bucket[8](c). It overrides partition-keys."},
		{Key: tablePrefix, Type: spec.String, Help: "Set on created tables."},
		{Key: tablePrefix + "write.", Aliases: []string{"sink.write."}, Type: spec.String, Help: "How the files of created tables are written."},
		{Key: tablePrefix + "write.format.default", Type: spec.String, Default: "parquet", Choices: []string{"parquet"}, Help: "The format of data files."},
		{Key: tablePrefix + "format-version", Type: spec.String, Default: "2", Choices: []string{"2"}, Help: "The version of Iceberg's format."},
		{Key: tablePrefix + table.ParquetCompressionKey, Type: spec.String, Default: "zstd", Choices: codecs, Help: "How data files are compressed."},
		{Key: tablePrefix + table.ParquetRowGroupSizeBytesKey, Type: spec.Int, Min: 1 << 10, Help: "Bytes in a row group, which is held in memory; 16 MiB by default."},
		{Key: tablePrefix + table.WriteTargetFileSizeBytesKey, Type: spec.Int, Min: 1 << 10, Help: "Bytes at which a data file ends; 128 MiB by default."},
		{Key: keyDeleteMode, Type: spec.String, Default: "position", Choices: []string{"position", "equality"}, Ours: true,
			Help: "How replaced rows are marked. Equality deletes need no key index, but PyIceberg and Snowflake cannot read them."},
		{Key: "sink.upsert.enabled", Type: spec.Bool, Default: "true", Ours: true, Check: checkUpsert, Help: "Rows are always replaced by key."},
		{Key: "sink.upsert.equality-column-names", Type: spec.String, Ours: true, Help: "Comma-separated columns that replace the key."},
		{Key: keyKeep, Type: spec.Int, Min: 1, Ours: true, Help: "Snapshots to keep. By default a table's history.expire properties decide."},
		{Key: keyCompact, Type: spec.Bool, Default: "true", Help: "Whether small files and deleted rows are compacted. Flink CDC's default is false."},
		{Key: keyCompactEach, Type: spec.Int, Default: "10", Min: 1, Help: "A table's commits between compactions."},
		{Key: keyCompactors, Type: spec.Int, Default: "-1", Min: -1, Max: 64, Help: "Tables that are compacted at once; below 1 it is two."},
		{Key: keyJobPrefix, Type: spec.String, Default: "cdc", Help: "The start of the job id in snapshots."},
		{Key: "hadoop.conf.", Type: spec.String, Ours: true, Refused: "storage is reached without Hadoop; use the catalog.properties.s3 options"},
	},
	Open:       open,
	Name:       name,
	Declare:    declare,
	Statements: statements,
}

func checkUpsert(value string) error {
	if value != "true" {
		return errors.New("must be true: a table that only appends would not equal its source")
	}
	return nil
}

var catalogClasses = map[string]string{
	"org.apache.iceberg.hadoop.HadoopCatalog": "hadoop", "org.apache.iceberg.rest.RESTCatalog": "rest", "org.apache.iceberg.hive.HiveCatalog": "hive",
	"org.apache.iceberg.aws.glue.GlueCatalog": "glue", "org.apache.iceberg.jdbc.JdbcCatalog": "jdbc",
}

func checkImpl(class string) error {
	if catalogClasses[class] == "" {
		return errors.New("must be Iceberg's own HadoopCatalog, RESTCatalog, HiveCatalog, GlueCatalog or JdbcCatalog")
	}
	return nil
}

// identifier gives a table's namespace and name.
func identifier(id change.TableID) table.Identifier {
	if parts := id.Parts(); len(parts) > 1 {
		return parts
	}
	return table.Identifier{"default", id.Name}
}

// name refuses what cannot be a part of a path or a URL, as every catalog makes a location of it.
func name(id change.TableID) (string, error) {
	parts := identifier(id)
	for _, part := range parts {
		if strings.Trim(part, ". ") == "" || strings.ContainsAny(part, `/\%?#`) || strings.ContainsFunc(part, unicode.IsControl) {
			return "", fmt.Errorf(`%q would be part of a path, so it cannot be empty, be only dots, or hold a control character or one of / \ %% ? #`, part)
		}
	}
	if parts[0] == checkpointFolder {
		return "", fmt.Errorf("the namespace %s is where checkpoints are kept", checkpointFolder)
	}
	return strings.Join(parts, "."), nil
}

func quote(parts ...string) string {
	quoted := make([]string, len(parts))
	for i, part := range parts {
		quoted[i] = "`" + strings.ReplaceAll(part, "`", "``") + "`"
	}
	return strings.Join(quoted, ".")
}

// statements spells a step in Spark's SQL.
func statements(step connect.Step) []string {
	t := step.Table
	target, column := quote(identifier(t.ID)...), quote(step.Column)
	alter := "ALTER TABLE " + target
	var where string
	for i, e := range step.Scope {
		where += fmt.Sprintf(" %s %s = %q", [...]string{"WHERE", "AND"}[min(i, 1)], quote(e.Column.Name), change.Format(e.Column.Type, e.Value))
	}
	var text string
	switch step.Kind {
	case connect.CreateTable:
		columns := make([]string, len(t.Columns))
		for i, c := range t.Columns {
			columns[i] = quote(c.Name) + " " + spell(typeOf(c.Type, nil))
		}
		text = fmt.Sprintf("CREATE TABLE %s (%s)", target, strings.Join(columns, ", "))
	case connect.DropTable:
		text = "DROP TABLE " + target
	case connect.AddColumn:
		text = alter + " ADD COLUMN " + column + " " + spell(typeOf(t.Columns[t.Index(step.Column)].Type, nil))
	case connect.AlterColumn:
		text = alter + " ALTER COLUMN " + column + " TYPE " + spell(typeOf(t.Columns[t.Index(step.Column)].Type, nil))
	case connect.DropColumn:
		text = alter + " DROP COLUMN " + column
	case connect.RenameColumn:
		text = alter + " RENAME COLUMN " + quote(step.From) + " TO " + column
	case connect.FillColumn:
		value := quote(step.From)
		if step.From == "" {
			value = change.Format(t.Columns[t.Index(step.Column)].Type, step.Value)
		}
		text = "UPDATE " + target + " SET " + column + " = " + value + where
	case connect.SetAside:
		text = alter + " CREATE TAG " + quote(step.Copy.Name) + where
	case connect.Clear:
		text = "DELETE FROM " + target + where
	case connect.Comment:
		text = fmt.Sprintf("COMMENT ON TABLE %s IS %q", target, t.Comment)
	}
	return []string{text}
}
