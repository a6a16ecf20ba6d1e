package kafka

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"cdc/pipeline/change"
	"cdc/pipeline/connect"
	"cdc/pipeline/expr"
	"cdc/pipeline/spec"
)

// Sink writes a record for each row change.
var Sink = connect.SinkKind{
	Type:       "kafka",
	Options:    sinkOptions,
	Starter:    connect.Starter{Address: optionServers},
	Flink:      onFlink,
	Abilities:  connect.Abilities{History: true},
	Open:       openSink,
	Name:       func(id change.TableID) (string, error) { return id.String(), nil },
	Declare:    func(t *change.Table, column int) (string, error) { return expr.TypeName(t.Columns[column].Type), nil },
	Statements: func(connect.Step) []string { return nil },
}

// catalog keeps each table's definition, under a name that no pipeline can have.
const catalog = "\x01tables"

type sink struct {
	cluster     cluster
	connection  []kgo.Opt
	options     spec.Values
	log         *slog.Logger
	pipeline    string
	format      *format
	mapping     []topicRule
	exactlyOnce bool
	// settled says that this sink owns its pipeline and has no transaction open.
	settled atomic.Bool

	mu       sync.Mutex
	journals map[partition]*journal
	folds    *folds
	// assumed holds definitions, by catalog key, that stand in for the stored ones.
	assumed sync.Map
}

func openSink(ctx context.Context, cfg connect.Config) (connect.Sink, error) {
	o := cfg.Options
	s := &sink{options: o, log: cfg.Log, pipeline: cfg.Pipeline, journals: map[partition]*journal{}, exactlyOnce: !cfg.AtLeastOnce}
	if o.Has(optionGuarantee) {
		s.exactlyOnce = o.String(optionGuarantee) == exactlyOnce
	}
	s.folds = newFolds(s)
	var err error
	if s.format, err = newFormat(cfg); err != nil {
		return nil, err
	}
	if s.mapping, err = parseMapping(o.String(optionMapping)); err != nil {
		return nil, err
	}
	if s.connection, err = connection(o); err != nil {
		return nil, err
	}
	s.cluster, err = dial(ctx, slices.Concat(s.connection, []kgo.Opt{
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0), kgo.AllowIdempotentProduceCancellation(),
	}))
	if err != nil {
		return nil, err
	}
	return s, nil
}

func (s *sink) Close() {
	s.folds.close()
	s.cluster.Close()
}

// topicOf returns a table's topic, and whether other tables may share it.
func (s *sink) topicOf(id change.TableID) (topic string, shared bool) {
	if s.options.Has(optionTopic) {
		return s.options.String(optionTopic), true
	}
	for _, rule := range s.mapping {
		if rule.tables.Match(id) {
			return rule.topic, true
		}
	}
	return id.String(), false
}

var unsafeInTopic = regexp.MustCompile(`[^a-z0-9]+`)

// controlTopic names a pipeline's own topic. The topic option is part of what the sink is, so it counts too.
func (s *sink) controlTopic(pipeline string) string {
	return controlTopic(s.options.String(optionControl), s.options.String(optionTopic), pipeline)
}

func controlTopic(prefix, topic, pipeline string) string {
	slug := strings.Trim(unsafeInTopic.ReplaceAllString(strings.ToLower(pipeline), "-"), "-")
	sum := sha256.Sum256([]byte(topic + " " + pipeline))
	return fmt.Sprintf("%s-%.60s-%x", prefix, slug, sum[:6])
}

func (s *sink) journal(pipeline string, index int32) *journal {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := partition{topic: s.controlTopic(pipeline), index: index}
	if s.journals[p] == nil {
		s.journals[p] = &journal{cluster: s.cluster, topic: p.topic, partition: index, pieces: map[string]int{}}
	}
	return s.journals[p]
}

func (s *sink) Records(ctx context.Context, pipeline, prefix string) (map[string][]byte, error) {
	entries, err := s.journal(pipeline, recordPartition).read(ctx, prefix)
	records := make(map[string][]byte, len(entries))
	for key, e := range entries {
		records[key] = e.value
	}
	return records, err
}

func (s *sink) Post(ctx context.Context, pipeline string, records []connect.Record) error {
	return s.journal(pipeline, recordPartition).post(ctx, records)
}

func (s *sink) Owned(ctx context.Context, pipeline string) (bool, error) {
	top, _, err := leases(ctx, s.journal(pipeline, leasePartition))
	living, _ := top.Living(leaseTime)
	return living, err
}

// catalogPrefix starts the keys of a topic's tables.
func catalogPrefix(topic string) string { return topic + "/" }

func (s *sink) catalogKey(id change.TableID) string {
	topic, _ := s.topicOf(id)
	return fmt.Sprintf("%s%+q", catalogPrefix(topic), id.Parts())
}

func decodeTable(stored []byte) (*change.Table, error) {
	t := new(change.Table)
	if err := json.Unmarshal(stored, t); err != nil {
		return nil, fmt.Errorf("a stored table definition: %w", err)
	}
	return t, nil
}

// Assume implements connect.Schemaless.
func (s *sink) Assume(tables []*change.Table) {
	for _, t := range tables {
		definition, _ := json.Marshal(t) // plain data
		s.assumed.Store(s.catalogKey(t.ID), definition)
	}
}

// definitions returns those of the tables whose catalog keys start with prefix.
func (s *sink) definitions(ctx context.Context, prefix string) (map[string][]byte, error) {
	stored, err := s.Records(ctx, catalog, prefix)
	all := map[string][]byte{}
	maps.Copy(all, stored)
	for key, definition := range s.assumed.Range {
		if key := key.(string); strings.HasPrefix(key, prefix) {
			all[key] = definition.([]byte)
		}
	}
	return all, err
}

// Describe knows the tables that cdc has written, since records do not say what their columns are.
func (s *sink) Describe(ctx context.Context, ids []change.TableID) (map[change.TableID]*change.Table, error) {
	stored, err := s.definitions(ctx, "")
	found := map[change.TableID]*change.Table{}
	for _, id := range ids {
		if definition := stored[s.catalogKey(id)]; definition != nil && err == nil {
			found[id], err = decodeTable(definition)
		}
	}
	return found, err
}

func (s *sink) Check(ctx context.Context) ([]*connect.Problem, error) {
	admin := kadm.NewClient(s.cluster.Client)
	brokers, err := admin.ListBrokers(ctx)
	if err != nil || len(brokers) == 0 {
		return nil, explain(err)
	}
	problems := overridden(s.options)
	// Reading settings takes a grant that writing does not, so what is withheld goes unchecked.
	broker, _ := admin.DescribeBrokerConfigs(ctx, brokers[0].NodeID)
	if most, err := strconv.ParseInt(setting(broker, "transaction.max.timeout.ms"), 10, 64); err == nil && most < s.options.Int(optionTimeout) {
		problems = append(problems, &connect.Problem{
			Rule: "kafka-transaction-timeout", Option: optionTimeout, Fix: fmt.Sprintf("set %s: %d", optionTimeout, most),
			Message: fmt.Sprintf("the brokers allow transactions of %d ms, and the sink asks for %d", most, s.options.Int(optionTimeout)),
		})
	}
	if n, err := strconv.Atoi(setting(broker, "transaction.state.log.replication.factor")); err == nil && n > len(brokers) {
		problems = append(problems, &connect.Problem{
			Rule: "kafka-transaction-log", Warning: true,
			Message: fmt.Sprintf("transaction.state.log.replication.factor is %d, and with %d brokers up Kafka cannot create its transaction log", n, len(brokers)),
			Fix:     "on a single broker, set it and transaction.state.log.min.isr to 1",
		})
	}
	topic := s.controlTopic(s.pipeline)
	control, _ := admin.DescribeTopicConfigs(ctx, topic)
	if policy := setting(control, "cleanup.policy"); strings.Contains(policy, "delete") {
		problems = append(problems, &connect.Problem{
			Rule: "kafka-control-topic", Message: fmt.Sprintf("control topic %s has cleanup.policy=%s, so the checkpoint would expire", topic, policy),
			Fix: "kafka-configs.sh --alter --add-config cleanup.policy=compact --topic " + topic,
		})
	}
	return problems, nil
}

func setting(resources kadm.ResourceConfigs, key string) string {
	for _, r := range resources {
		for _, c := range r.Configs {
			if c.Key == key {
				return c.MaybeValue()
			}
		}
	}
	return ""
}
