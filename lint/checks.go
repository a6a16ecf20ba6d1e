package lint

import "cdc/pipeline/spec"

// Checks returns the rules that connectors and the planner apply to real servers.
func Checks() []*Rule {
	const why = "It is reported with --connect, and by cdc run. The finding names the server or the table, and gives the statement or the edit that mends it."
	fails := func(name, summary string) *Rule { return &Rule{name, spec.Error, summary, why} }
	warns := func(name, summary string) *Rule { return &Rule{name, spec.Warning, summary, why} }
	return []*Rule{
		fails("connection", "The options do not make a connection."),
		fails("login", "The server refuses the user name or the password."),
		fails("tls", "TLS cannot be set up as asked, or the certificate does not verify."),
		fails("database", "The database is not there, or tables names more than one."),
		fails("grants", "The account lacks a privilege."),
		fails("server-version", "The server is too old."),
		fails("transaction-pooler", "A pooler in transaction mode cannot keep the session that cdc needs."),
		fails("position-lost", "The source's log does not continue from the checkpoint."),

		fails("log-bin", "MySQL writes no binlog."),
		fails("binlog-format", "The binlog holds statements in place of rows."),
		fails("binlog-filter", "The server leaves a selected database out of its binlog."),
		fails("replica-updates", "The source is a replica that does not log what it replicates."),
		fails("server-id", "The server-id is the server's own, or another reader's."),
		fails("start-position", "The binlog does not have the position to start from."),
		fails("system-versioning", "A table is system-versioned, so its binlog holds history in place of changes."),
		fails("table-definition", "A table's definition cannot be read."),
		warns("binlog-row-image", "The binlog lacks whole rows, so changed rows are read back."),
		warns("cascading-foreign-key", "A foreign key changes rows without logging them."),
		warns("locking-reads", "A copy has to share-lock each chunk briefly."),
		warns("log-retention", "The binlog is kept so briefly that a stopped pipeline may have to copy again."),
		warns("storage-engine", "A table has neither a key nor snapshots, so it is copied only while nothing writes to it."),

		fails("wal-level", "wal_level is not logical."),
		fails("wal-senders", "max_wal_senders allows no replication."),
		fails("standby", "The source is a standby."),
		fails("free-slots", "Every replication slot is taken."),
		fails("slot-owner", "The slot exists, and this pipeline's checkpoint does not own it."),
		fails("publication", "The publication is missing and cannot be created, or leaves changes out."),
		fails("replica-identity", "A table's replica identity does not tell which row has changed."),
		fails("row-security", "Row security hides rows from the account."),
		fails("unlogged-table", "A table is unlogged, so its changes are not in the log."),
		fails("foreign-partition", "A partition is a foreign table, whose changes are not logged."),
		fails("no-columns", "A table has no columns."),
		warns("generated-column", "A generated column is left out, since the log lacks it."),
		warns("leaked-slot", "A slot that nothing reads holds back WAL."),
		warns("wal-retention", "A stopped pipeline can fill the server's disk with WAL."),

		fails("replica-set", "The MongoDB server is not a member of a replica set."),
		fails("document", "A MongoDB document or event cannot be read."),
		warns("time-series", "A time series is not in the change stream, and is left out."),

		fails("archive-log", "The Oracle database does not archive its redo."),
		fails("supplemental-logging", "Oracle's redo does not tell which row has changed."),
		fails("column-type", "A column has a type that the source cannot capture."),
		warns("copied-on-change", "LogMiner cannot explain a table's changes, so each has the table copied again."),

		fails("sqlite-file", "The SQLite file cannot be used."),
		warns("journal-mode", "The SQLite file is not in WAL mode, so its writers wait while it is read."),
		warns("unknown-column", "An option names a column that no selected table has."),
		warns("virtual-table", "A virtual table takes no triggers, and is left out."),

		fails("load-header", "A Stream Load header is not valid, or would lose or alter rows."),
		fails("replication", "Doris or StarRocks has fewer backends than a table is to have replicas."),
		fails("two-phase-load", "Doris cannot precommit loads into the tables."),
		fails("rows-filtered", "Doris or StarRocks left rows out of a load."),
		warns("repeated-hour", "The pipeline's zone has an hour twice, whose instants a DATETIME cannot tell apart."),

		fails("warehouse", "The Snowflake session has no warehouse."),
		fails("dataset-expiration", "A BigQuery dataset deletes its tables after a time."),
		warns("dataset-location", "BigQuery datasets are in different locations, so a table whose rows are staged cannot be written."),

		fails("kafka-option", "A Kafka option cannot be used as it is set."),
		fails("kafka-tls", "The broker's certificate does not verify."),
		fails("kafka-refused", "The broker refuses the login or a request."),
		fails("kafka-record", "A record of the topic cannot be read as a change."),
		fails("kafka-registry", "The schema registry refuses a request, or lacks a schema."),
		fails("kafka-control-topic", "The topic that holds the checkpoint is not set up to keep it."),
		warns("kafka-transaction-log", "The brokers' settings do not suit their transaction log."),

		fails("search-refused", "Elasticsearch or OpenSearch refuses a request."),
		warns("search-health", "The search cluster's health is red."),
		warns("search-version", "The option version is not that of the server."),

		fails("iceberg-option", "An Iceberg option is missing, or cannot be used as it is set."),
		warns("equality-deletes", "Some engines cannot read the Iceberg table's equality deletes."),

		fails("sink-read-only", "The sink takes no writes."),
		fails("sink-name", "The sink cannot have a table of that name."),
		fails("sink-type", "The sink cannot hold a column's type."),
		fails("paimon-catalog", "The Paimon catalog is not a filesystem one, or its warehouse is not on a disk or in S3."),
		fails("paimon-table", "A Paimon table has an option, a type or a layout that cdc cannot keep."),
		fails("storage-access", "The lake's folder or bucket cannot be read or written."),
		fails("sink-table-missing", "A sink table that the pipeline has written is gone."),
		fails("sink-table-changed", "A sink table was altered by something else."),
		fails("adopted-table", "A table that is already in the sink cannot take the rows."),
		fails("adopted-key", "A table that is already in the sink has another key."),
		fails("checkpoint-damaged", "The checkpoint in the sink cannot be read."),
		fails("checkpoint-format", "The checkpoint is in a format that this cdc does not read."),
		warns("sink-durability", "The sink can lose committed rows in a crash."),
		warns("sink-encoding", "The sink's encoding cannot hold all text."),
		warns("sink-name-case", "The sink ignores case in table names."),

		fails("transform", "A transform does not fit a table's columns."),
		fails("route", "A route gives no valid table id."),
		fails("feed-loop", "The pipeline would capture a table that it writes."),
		fails("name-clash", "Two names would be the same in the sink."),
		fails("incompatible-type", "A column has types that no one sink column holds."),
		fails("key-dropped", "The projection leaves out a column of the table's key."),
		fails("primary-keys", "primary-keys names a column that the output lacks."),
		fails("partition-keys", "partition-keys names a column that the output lacks."),
		fails("partition-table", "partition.key names a table that the pipeline does not write."),
		fails("null-key", "A column of the sink's key is NULL."),
		fails("merge-keys", "Tables that share a sink table have different keys."),
		fails("volatile-key", "The sink's key depends on more than the row."),
		fails("volatile-column", "A column that depends on more than the row keeps that row from being found again."),
		fails("soft-delete-key", "SOFT_DELETE is asked of a table without a key."),
		fails("old-row-needed", "The pipeline needs old values that the source does not log."),
		fails("mask-missed", "A transform that masks or hides columns misspells its table, which would go through as it is."),
		fails("mask-renamed", "A rename would let a masked column through unmasked."),
	}
}
