// Package paimon writes and reads Apache Paimon tables in a filesystem catalog, on a disk or in S3.
package paimon

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"cdc/connectors/common"
	"cdc/connectors/lake"
	"cdc/pipeline/connect"
	"cdc/pipeline/spec"
)

const (
	catalogPrefix   = "catalog.properties."
	optionMetastore = catalogPrefix + "metastore"
	optionWarehouse = catalogPrefix + "warehouse"
	optionDefaults  = catalogPrefix + "table-default."
	optionEndpoint  = catalogPrefix + "s3.endpoint"
	optionRegion    = catalogPrefix + "s3.endpoint.region"
	optionAccessKey = catalogPrefix + "s3.access-key"
	optionSecretKey = catalogPrefix + "s3.secret-key"
	optionToken     = catalogPrefix + "s3.session.token"
	optionPathStyle = catalogPrefix + "s3.path.style.access"
	optionUser      = "commit.user-prefix"
	optionPartition = connect.PartitionOption
	optionTable     = "table.properties."
)

// Sink writes a primary-key table for each table with a key, and an append table for each without.
var Sink = connect.SinkKind{
	Type:      "paimon",
	Abilities: connect.Abilities{Interval: true, Unindexed: true, KeysPartitions: true},
	Options: spec.Options{
		{Key: optionMetastore, Type: spec.String, Required: true, Help: "The kind of catalog. cdc runs filesystem; hive and the others need Flink."},
		{Key: optionWarehouse, Type: spec.String, Help: "The warehouse's root: a local path or an s3:// URL."},
		{Key: catalogPrefix + "uri", Type: spec.String, NoEffect: "a filesystem catalog has no metastore"},
		s3Option(spec.Option{Key: optionEndpoint, Type: spec.String, Help: "The address of an S3 server other than AWS."}),
		s3Option(spec.Option{Key: optionRegion, Type: spec.String, Help: "The bucket's region."}, "region"),
		s3Option(spec.Option{Key: optionAccessKey, Type: spec.String, Help: "The access key. Without one, keys are looked for as the AWS tools do."}, "access.key"),
		s3Option(spec.Option{Key: optionSecretKey, Type: spec.String, Secret: true, Help: "The secret key."}, "secret.key"),
		s3Option(spec.Option{Key: optionToken, Type: spec.String, Secret: true, Help: "The session token of temporary keys."}),
		s3Option(spec.Option{Key: optionPathStyle, Type: spec.Bool, Default: "false", Help: "Whether the bucket goes in the path, and not in the host name."}, "path-style-access"),
		{Key: optionDefaults, Type: spec.String, Help: "Set on created tables, unless table.properties. says otherwise."},
		{Key: catalogPrefix, Type: spec.String, NoEffect: "the warehouse is reached without Paimon's Java catalog"},
		{Key: optionUser, Former: []string{"commit.user"}, Type: spec.String, Default: "admin", Help: "The start of the committer's name."},
		common.TableIdentifier,
		{Key: optionPartition, Type: spec.String, Check: checkPartitions, Help: "Partition columns by sink table, as db.t1:a,b;db.t2:c. It overrides partition-keys."},
		{Key: optionTable, Type: spec.String, Help: "Set on created tables."},
	},
	Open:       open,
	Name:       tableName,
	Declare:    declare,
	Statements: statements,
}

// s3Option adds the other spellings that Paimon takes: under each of its prefixes, the key's own name and the others.
func s3Option(o spec.Option, others ...string) spec.Option {
	for _, name := range append(others, strings.TrimPrefix(o.Key, catalogPrefix+"s3.")) {
		for _, prefix := range []string{"s3.", "s3a.", "fs.s3a."} {
			if key := catalogPrefix + prefix + name; key != o.Key {
				o.Former = append(o.Former, key)
			}
		}
	}
	return o
}

// unheeded matches the settings of Hadoop's S3 client that it would be unsafe to pass over.
var unheeded = regexp.MustCompile(`^(fs\.)?s3a?\..*(encryption|role|credential|proxy|bucket\.)`)

func s3Config(options spec.Values) lake.S3 {
	return lake.S3{
		Endpoint: options.String(optionEndpoint), Region: options.String(optionRegion), PathStyle: options.Bool(optionPathStyle),
		AccessKey: options.String(optionAccessKey), SecretKey: options.String(optionSecretKey), SessionToken: options.String(optionToken),
	}
}

func checkPartitions(text string) error {
	_, err := connect.Partitions(text)
	return err
}

// demands are the table options that ask more of a writer than this one does, each with the only value it takes.
var demands = map[string]string{
	"merge-engine": "deduplicate", "changelog-producer": "none", "deletion-vectors.enabled": "false",
	"sequence.field": "", "rowkind.field": "", "ignore-delete": "false", "deduplicate.ignore-delete": "false",
	"first-row.ignore-delete": "false", "partial-update.ignore-delete": "false", "upsert-key": "", "primary-key": "", "partition": "",
	"file.format": "parquet", "file.format.per.level": "", "manifest.format": "avro", "bucket-function.type": "default",
	"data-file.external-paths": "", "data-file.path-directory": "", "index-file-in-data-file-dir": "false",
	"row-tracking.enabled": "false", "data-evolution.enabled": "false", "metadata.iceberg.storage": "disabled",
	"record-level.expire-time": "", "partition.expiration-time": "", "tag.automatic-creation": "none",
	"changelog.time-retained": "", "changelog.num-retained.min": "", "changelog.num-retained.max": "",
	"branch": "main", "type": "table",
}

// settings are the table options that are honoured.
type settings struct {
	buckets              int // dynamic for none
	bucketRows           int
	codec                string
	fileSize             int
	trigger, topLevel    int
	writeOnly            bool
	keepFor              time.Duration
	keepLeast, keepMost  int
	defaultPartition     string
	legacyPartitionNames bool
}

// dynamic is the number of buckets of a table that has an index for them, or no key.
const dynamic = -1

func readSettings(options map[string]string) (s settings, err error) {
	for _, key := range slices.Sorted(maps.Keys(options)) {
		if only, demanding := demands[key]; demanding && !strings.EqualFold(options[key], only) {
			return s, fmt.Errorf("its option %s is %q, which cdc cannot honour", key, options[key])
		}
	}
	read := func(key, fallback string, least int, parse func(string) (int, error)) int {
		text, set := options[key]
		if !set {
			text = fallback
		}
		n, bad := parse(strings.ToLower(strings.TrimSpace(text)))
		if bad != nil || n < least {
			err = fmt.Errorf("its option %s cannot be %q", key, text)
		}
		return n
	}
	s = settings{
		buckets:              read("bucket", "-1", dynamic, strconv.Atoi),
		bucketRows:           read("dynamic-bucket.target-row-num", "2000000", 1, strconv.Atoi),
		fileSize:             read("target-file-size", "128mb", 1, inUnits(sizeUnits)),
		trigger:              read("num-sorted-run.compaction-trigger", "5", 1, strconv.Atoi),
		keepFor:              time.Duration(read("snapshot.time-retained", "1h", 0, inUnits(timeUnits))) * time.Millisecond,
		keepLeast:            read("snapshot.num-retained.min", "10", 1, strconv.Atoi),
		keepMost:             read("snapshot.num-retained.max", "2147483647", 1, strconv.Atoi),
		codec:                options["file.compression"],
		writeOnly:            strings.EqualFold(options["write-only"], "true"),
		legacyPartitionNames: !strings.EqualFold(options["partition.legacy-name"], "false"),
		defaultPartition:     cmp.Or(options["partition.default-name"], "__DEFAULT_PARTITION__"),
	}
	s.topLevel = read("num-levels", strconv.Itoa(s.trigger+1), 2, strconv.Atoi) - 1
	switch {
	case err != nil:
		return s, err
	case s.buckets == 0:
		return s, errors.New("its option bucket cannot be 0")
	case s.keepLeast > s.keepMost:
		return s, errors.New("its option snapshot.num-retained.max is less than snapshot.num-retained.min, which is 10 by default")
	}
	_, err = lake.NewWriter(nil, nil, lake.WriterOptions{Codec: s.codec})
	return s, err
}

var (
	sizeUnits = map[string]int{" b bytes": 1, "k kb kibibytes": 1 << 10, "m mb mebibytes": 1 << 20, "g gb gibibytes": 1 << 30}
	timeUnits = map[string]int{
		" ms milli millis millisecond milliseconds": 1, "s sec secs second seconds": 1e3, "m min minute minutes": 60e3, "h hour hours": 3600e3, "d day days": 86400e3,
	}
)

// inUnits parses a number and a unit. The keys of units list spellings, with a leading space for none.
func inUnits(units map[string]int) func(string) (int, error) {
	return func(text string) (int, error) {
		unit := strings.TrimLeft(text, "0123456789")
		for spellings, size := range units {
			if slices.Contains(strings.Split(spellings, " "), strings.TrimSpace(unit)) {
				n, err := strconv.Atoi(strings.TrimSuffix(text, unit))
				return n * size, err
			}
		}
		return 0, strconv.ErrSyntax
	}
}
