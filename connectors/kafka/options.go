// Package kafka writes row changes to Kafka topics as JSON records, and reads them.
package kafka

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"cdc/pipeline/connect"
	"cdc/pipeline/spec"
)

const (
	optionServers      = "properties.bootstrap.servers"
	optionClientID     = "properties.client.id"
	optionProtocol     = "properties.security.protocol"
	optionMechanism    = "properties.sasl.mechanism"
	optionJAAS         = "properties.sasl.jaas.config"
	optionTrustFile    = "properties.ssl.truststore.location"
	optionTrustPEM     = "properties.ssl.truststore.certificates"
	optionKeyFile      = "properties.ssl.keystore.location"
	optionKeyPEM       = "properties.ssl.keystore.key"
	optionChainPEM     = "properties.ssl.keystore.certificate.chain"
	optionIdentify     = "properties.ssl.endpoint.identification.algorithm"
	optionCompression  = "properties.compression.type"
	optionRequestSize  = "properties.max.request.size"
	optionTimeout      = "properties.transaction.timeout.ms"
	optionTopic        = "topic"
	optionMapping      = "sink.tableId-to-topic.mapping"
	optionPartitions   = "sink.topic.partitions"
	optionStrategy     = "partition.strategy"
	optionGuarantee    = "sink.delivery-guarantee"
	optionIDPrefix     = "sink.transactional-id-prefix"
	optionControl      = "sink.control-topic-prefix"
	optionTableHeaders = "sink.add-tableId-to-header-enabled"
	optionHeaders      = "sink.custom-header"
	optionValueFormat  = "value.format"
	optionKeyFormat    = "key.format"
	optionWithSchema   = "debezium-json.include-schema.enabled"
	optionEnvelope     = "debezium-json.envelope"
	optionDecimals     = "debezium-json.decimal.handling.mode"
	optionTombstones   = "sink.tombstones"

	// These follow the name of a format.
	optionStandard    = ".timestamp-format.standard"
	optionSkipNulls   = ".encode.ignore-null-fields"
	optionNullKeyMode = ".map-null-key.mode"
	optionNullKey     = ".map-null-key.literal"

	debeziumJSON = "debezium-json"
	canalJSON    = "canal-json"
	exactlyOnce  = "exactly-once"
)

func text(key, help string) spec.Option { return spec.Option{Key: key, Type: spec.String, Help: help} }

// choice takes the first of its choices for the default.
func choice(key, help string, choices ...string) spec.Option {
	return spec.Option{Key: key, Type: spec.String, Default: choices[0], Choices: choices, Help: help}
}

// clientOptions are the rows that reach a cluster.
var clientOptions = spec.Options{
	{Key: optionServers, Type: spec.String, Required: true, Help: "Comma-separated brokers."},
	{Key: optionClientID, Type: spec.String, Default: "cdc", Help: "The name that brokers log and apply quotas to."},
	choice(optionProtocol, "Whether to use TLS, SASL or both.", "PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"),
	text(optionMechanism, "PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512."),
	{Key: optionJAAS, Type: spec.String, Secret: true, Help: `A login module with username="..." password="...";`},
	text(optionTrustFile, "A PEM file of the authorities to trust. The default is the system's."),
	text(optionTrustPEM, "The same, as PEM text."),
	text(optionKeyFile, "A PEM file with the client's certificate and unencrypted key."),
	text(optionChainPEM, "The client's certificate, as PEM text."),
	{Key: optionKeyPEM, Type: spec.String, Secret: true, Help: "The client's key, as PEM text."},
	{Key: optionIdentify, Type: spec.String, Default: "https", Help: "Empty accepts a trusted certificate for any host name."},
	{Key: "properties.ssl.truststore.type", Type: spec.String, NoEffect: "stores are read as PEM, and any other is refused"},
	{Key: "properties.ssl.keystore.type", Type: spec.String, NoEffect: "stores are read as PEM, and any other is refused"},
	{Key: "properties.", Type: spec.String, NoEffect: "it tunes the Java client"},
}

var sinkOptions = clientOptions.With(spec.Options{
	{Key: optionTopic, Type: spec.String, Check: checkTopic, Help: "The one topic for all tables. The default is each table's routed id."},
	{Key: optionMapping, Type: spec.String, Check: checked(parseMapping), Help: "Topics by table, as selector:topic;selector:topic."},
	{Key: optionPartitions, Type: spec.Int, Min: 1, Max: 100000, Ours: true, Help: "The partitions of a topic that the sink creates. The default is the broker's."},
	choice(optionStrategy, "How records are spread over partitions.", "hash-by-key", "all-to-zero"),
	{
		Key: optionGuarantee, Type: spec.String, Choices: []string{exactlyOnce, "at-least-once", "none"},
		Help: "exactly-once writes in Kafka transactions. The default follows execution.checkpointing.mode.",
	},
	{Key: optionIDPrefix, Type: spec.String, Ours: true, Help: "The start of the transactional id."},
	{Key: optionControl, Type: spec.String, Default: "_cdc", Check: checkTopic, Ours: true, Help: "The start of the names of the topics that hold checkpoints."},
	{Key: optionTimeout, Type: spec.Int, Default: "900000", Min: 1, Max: 1<<31 - 1, Help: "How long the broker lets a transaction stay open."},
	{Key: optionRequestSize, Type: spec.Int, Default: "1048576", Min: 1 << 16, Max: 1 << 29, Help: "The bytes of the largest batch, and so of the largest record."},
	choice(optionCompression, "How batches are compressed.", "snappy", "none", "gzip", "lz4", "zstd"),
	{Key: "properties.acks", Type: spec.String, NoEffect: "every write waits for all in-sync replicas"},
	{Key: "properties.enable.idempotence", Type: spec.Bool, NoEffect: "the producer is always idempotent"},
	{Key: optionTableHeaders, Type: spec.Bool, Default: "false", Help: "Whether headers name the table."},
	{Key: optionHeaders, Type: spec.String, Check: checked(parsePairs), Help: "Headers for every record, as k:v;k:v."},
	choice(optionValueFormat, "The format of record values.", debeziumJSON, canalJSON),
	choice(optionKeyFormat, "The format of record keys.", "json", "csv"),
	{Key: optionWithSchema, Type: spec.Bool, Default: "false", Help: "Whether each value carries its schema."},
	{
		Key: optionEnvelope, Type: spec.String, Default: "flink", Choices: []string{"flink", "debezium"}, Ours: true,
		Help: "debezium writes Debezium's own keys, envelope and value encodings.",
	},
	{
		Key: optionDecimals, Type: spec.String, Default: "precise", Choices: []string{"precise", "string"}, Ours: true,
		Help: "How the debezium envelope holds a decimal: as base64 of the unscaled number, or as text.",
	},
	{Key: optionTombstones, Type: spec.Bool, Ours: true, Help: "Whether a record without a value follows each delete. The default is true in the debezium envelope."},
	{Key: "csv.", Type: spec.String, NoEffect: "keys are separated by commas and quoted with double quotes"},
}...).With(formatOptions("json", debeziumJSON, canalJSON)...)

func formatOptions(formats ...string) (rows spec.Options) {
	for _, f := range formats {
		rows = append(rows,
			choice(f+optionStandard, "ISO-8601 puts a T between date and time.", "SQL", "ISO-8601"),
			spec.Option{Key: f + optionSkipNulls, Type: spec.Bool, Default: "false", Help: "Whether NULL columns are left out."},
			choice(f+optionNullKeyMode, "What becomes of a map entry whose key is NULL.", "FAIL", "DROP", "LITERAL"),
			spec.Option{Key: f + optionNullKey, Type: spec.String, Default: "null", Help: "The key that mode LITERAL writes."},
			spec.Option{Key: f + ".encode.decimal-as-plain-number", Type: spec.Bool, NoEffect: "decimals never have an exponent"},
			spec.Option{Key: f + ".", Type: spec.String, NoEffect: "it does not concern writing"},
		)
	}
	return rows
}

func noEffect(key, why string) *connect.Problem {
	return &connect.Problem{Rule: "no-effect", Option: key, Warning: true, Message: key + " has no effect, since " + why, Fix: "remove it"}
}

// overridden finds the options of a sink that others leave without effect.
func overridden(o spec.Values) (found []*connect.Problem) {
	check := func(key string, idle bool, why string) {
		if o.Has(key) && idle {
			found = append(found, noEffect(key, why))
		}
	}
	format := o.String(optionValueFormat)
	check(optionMapping, o.Has(optionTopic), "every table goes to "+optionTopic)
	check(optionWithSchema, format == canalJSON && o.Bool(optionWithSchema), "values are "+format)
	check("json"+optionSkipNulls, true, "it concerns keys, which hold no NULL")
	check(debeziumJSON+optionStandard, format == debeziumJSON && o.String(optionEnvelope) == "debezium", "the debezium envelope has its own encodings")
	for _, other := range []string{debeziumJSON, canalJSON} {
		for _, suffix := range []string{optionStandard, optionSkipNulls, optionNullKeyMode, optionNullKey} {
			check(other+suffix, other != format, "values are "+format)
		}
	}
	return found
}

func checked[T any](parse func(string) (T, error)) func(string) error {
	return func(value string) error {
		_, err := parse(value)
		return err
	}
}

var topicName = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)

func checkTopic(name string) error {
	if !topicName.MatchString(name) || name == "." || name == ".." {
		return errors.New("a topic's name is up to 249 ASCII letters, digits, dots, hyphens and underscores")
	}
	return nil
}

// parsePairs reads a:b;c:d.
func parsePairs(list string) (pairs [][2]string, err error) {
	for entry := range strings.SplitSeq(list, ";") {
		if strings.TrimSpace(entry) == "" {
			continue
		}
		left, right, ok := strings.Cut(entry, ":")
		if !ok {
			return nil, errors.New("each entry between semicolons needs a colon")
		}
		pairs = append(pairs, [2]string{strings.TrimSpace(left), strings.TrimSpace(right)})
	}
	return pairs, nil
}

type topicRule struct {
	tables *spec.Selector
	topic  string
}

func parseMapping(list string) ([]topicRule, error) {
	pairs, err := parsePairs(list)
	rules := make([]topicRule, len(pairs))
	for i, pair := range pairs {
		tables, err := spec.ParseSelector(pair[0])
		if err = errors.Join(err, checkTopic(pair[1])); err != nil {
			return nil, fmt.Errorf("entry %d: %w", i+1, err)
		}
		rules[i] = topicRule{tables, pair[1]}
	}
	return rules, err
}
