package kafka

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"cdc/pipeline/change"
	"cdc/pipeline/connect"
	"cdc/pipeline/spec"
)

const (
	optionTables    = "tables"
	optionStartup   = "scan.startup.mode"
	optionTimestamp = "scan.startup.timestamp-millis"
	optionGroup     = "properties.group.id"
	// sampleRecords is how many records of each partition are looked at for a first idea of the tables.
	sampleRecords = 10000
)

// Source reads row changes from topics.
var Source = connect.SourceKind{
	Type: "kafka",
	Options: clientOptions.With(spec.Options{
		{Key: optionTopic, Type: spec.String, Required: true, Help: "The topics to read, separated by semicolons or commas."},
		{Key: optionTables, Type: spec.Tables, Help: "The tables to take from them. The default is all."},
		choice(optionStartup, "Where a pipeline without a checkpoint starts.", "earliest-offset", "latest-offset", "group-offsets", "timestamp"),
		{Key: optionTimestamp, Type: spec.Int, Help: "The start of mode timestamp."},
		text(optionGroup, "The consumer group whose offsets mode group-offsets starts from. They are never changed."),
		{Key: optionControl, Type: spec.String, Default: "_cdc", Check: checkTopic, Help: "As in the cdc pipeline that writes the topics, if one does."},
		choice(optionValueFormat, "The format of record values. Either kind of JSON is recognised under the other's name.", debeziumJSON, canalJSON, debeziumAvro),
		{Key: optionKeyFormat, Type: spec.String, Choices: []string{"json", "csv", "avro-confluent"}, NoEffect: "a key's format is recognised"},
		{Key: optionWithSchema, Type: spec.Bool, NoEffect: "a value's schema is used if it has one"},
		{Key: "properties.isolation.level", Type: spec.String, NoEffect: "only committed records are read"},
	}...).With(registryOptions...),
	LogOnly: true,
	Starter: connect.Starter{Address: optionServers},
	Open:    openSource,
}

type source struct {
	cluster cluster
	admin   *kadm.Client
	options spec.Values
	log     *slog.Logger
	topics  []string
	// registry is nil unless the records are Avro.
	registry *registry
	replay   *replay
}

func openSource(ctx context.Context, cfg connect.Config) (connect.Source, error) {
	o := cfg.Options
	for mode, key := range map[string]string{"timestamp": optionTimestamp, "group-offsets": optionGroup} {
		if o.String(optionStartup) == mode && !o.Has(key) {
			return nil, badOption(optionStartup, "add "+key, "mode %s needs %s", mode, key)
		}
	}
	s := &source{options: o, log: cfg.Log, topics: splitList(o.String(optionTopic))}
	if len(s.topics) == 0 {
		return nil, badOption(optionTopic, "", "%s names no topic", optionTopic)
	}
	opts, err := connection(o)
	if err != nil {
		return nil, err
	}
	if s.registry, err = newRegistry(o); err != nil {
		return nil, err
	}
	s.replay = s.newReplay(nil)
	if s.cluster, err = dial(ctx, append(opts, kgo.MetadataMinAge(time.Second))); err != nil {
		return nil, err
	}
	s.admin = kadm.NewClient(s.cluster.Client)
	return s, nil
}

func (s *source) Close() {
	s.replay.close()
	s.cluster.Close()
}

func (*source) Retire(context.Context, string, bool) ([]string, error) { return nil, nil }

// layout returns the partitions of every topic.
func (s *source) layout(ctx context.Context) (map[string][]partition, error) {
	all := map[string][]partition{}
	for _, topic := range s.topics {
		parts, err := s.cluster.partitions(ctx, topic)
		if err != nil {
			return nil, err
		}
		if all[topic] = parts; len(parts) == 0 {
			return nil, badOption(optionTopic, "check the name, or start what writes it first", "there is no topic %q", topic)
		}
	}
	return all, nil
}

func positionLost(format string, args ...any) *connect.Problem {
	return &connect.Problem{
		Rule: "position-lost", Message: fmt.Sprintf(format, args...), Err: connect.ErrPositionLost,
		Fix: "backfill the pipeline that writes the topic, then run this one with --resnapshot",
	}
}

// identity is the state that a pipeline remembers of its source.
type identity struct {
	// Topics gives each topic's id.
	Topics map[string]string `json:"topics"`
	// Tables is the option of that name. Reselected says that it has had another value, under which records were passed over.
	Tables     string `json:"tables,omitempty"`
	Reselected bool   `json:"reselected,omitempty"`
}

// identify returns the state to remember. The topics must be those of the old state.
func (s *source) identify(ctx context.Context, state string) (identity, error) {
	var known identity
	_ = json.Unmarshal([]byte(state), &known) // another source's state is given only to be replaced
	now := identity{Topics: map[string]string{}, Tables: s.options.String(optionTables)}
	now.Reselected = known.Reselected || known.Tables != "" && known.Tables != now.Tables
	all, err := s.layout(ctx)
	for topic, parts := range all {
		id := fmt.Sprintf("%x", parts[0].id)
		if now.Topics[topic] = id; known.Topics[topic] != "" && known.Topics[topic] != id {
			return now, positionLost("topic %s was created again, or is on another cluster", topic)
		}
	}
	return now, err
}

func (s *source) Check(ctx context.Context, state string) ([]*connect.Problem, error) {
	_, err := s.identify(ctx, state)
	if err == nil && s.registry != nil {
		err = s.registry.check(ctx)
	}
	var problems []*connect.Problem
	if mode := s.options.String(optionStartup); s.options.Has(optionGroup) && mode != "group-offsets" {
		problems = append(problems, noEffect(optionGroup, "no offsets are committed, and the startup mode is "+mode))
	}
	if problem, ok := errors.AsType[*connect.Problem](err); ok {
		return append(problems, problem), nil
	}
	return problems, err
}

func (s *source) list(ctx context.Context, ask func(context.Context, ...string) (kadm.ListedOffsets, error)) (o offsets, err error) {
	err = retry(ctx, func() error {
		o, err = listed(ask(ctx, s.topics...))
		return err
	})
	return o, err
}

func (s *source) Head(ctx context.Context) (change.Position, error) {
	ends, err := s.list(ctx, s.admin.ListCommittedOffsets)
	return ends.position(), err
}

func (*source) Reached(at, target change.Position) bool {
	from, errFrom := parseOffsets(at)
	to, errTo := parseOffsets(target)
	return errFrom == nil && errTo == nil && from.reached(to)
}

func (s *source) Retention(ctx context.Context, at change.Position) (connect.Retention, error) {
	stored, err := parseOffsets(at)
	if err != nil {
		return connect.Retention{}, err
	}
	starts, err := s.list(ctx, s.admin.ListStartOffsets)
	return connect.Retention{Room: -1, Lost: err == nil && at != "" && !stored.reached(starts)}, err
}

// Tables goes by the oldest records. Tables and columns that only later ones have join when those are read.
func (s *source) Tables(ctx context.Context) ([]*change.Table, error) {
	all, err := s.layout(ctx)
	if err != nil {
		return nil, err
	}
	tables := s.newTables(nil)
	for _, topic := range s.topics {
		for _, p := range all[topic] {
			seen := 0
			err := s.cluster.scan(ctx, p, new(int64), false, func(r *kgo.Record) error {
				// A record that cannot be read stops the log, if the log comes to it.
				_, err := tables.read(ctx, r)
				if problem, ok := errors.AsType[*connect.Problem](err); err != nil && (!ok || problem.Rule != ruleRecord) {
					return err
				}
				if seen++; seen == sampleRecords {
					return errEnough
				}
				return nil
			})
			if err != nil && !errors.Is(err, errEnough) {
				return nil, err
			}
		}
	}
	return tables.settle(), nil
}

func (s *source) Start(ctx context.Context, r connect.Resume) (connect.Log, connect.Started, error) {
	started := connect.Started{SkipCopy: true}
	old := r.State
	if r.Afresh {
		old = ""
	}
	who, err := s.identify(ctx, old)
	if state, _ := json.Marshal(who); err == nil && string(state) != r.State && r.Remember != nil { // plain strings cannot fail
		err = r.Remember(ctx, string(state))
	}
	if err != nil {
		return nil, started, err
	}
	next, err := s.startOffsets(ctx, r)
	if err != nil {
		return nil, started, err
	}
	started.Position = next.position()
	started.Tables = slices.DeleteFunc(slices.Clone(r.Tables), func(t *change.Table) bool { return !s.selects(t.ID) })
	if r.Position == "" {
		if started.Tables, err = s.Tables(ctx); err != nil {
			return nil, started, err
		}
	}
	s.replay.seed(started.Tables)
	l := &topicLog{source: s, next: next, tables: s.newTables(started.Tables), reselected: who.Reselected}
	l.fed.Store(&started.Position)
	return l, started, nil
}

func (s *source) selects(id change.TableID) bool {
	return !s.options.Has(optionTables) || s.options.Selector(optionTables).Match(id)
}

func (s *source) startOffsets(ctx context.Context, r connect.Resume) (offsets, error) {
	next, err := s.list(ctx, s.admin.ListStartOffsets)
	if err != nil || r.Afresh {
		return next, err
	}
	if r.Position != "" {
		stored, err := parseOffsets(r.Position)
		maps.DeleteFunc(stored, func(topic string, _ []int64) bool { return next[topic] == nil })
		maps.Copy(next, stored) // the first fetch finds out if they have expired
		return next, err
	}
	switch s.options.String(optionStartup) {
	case "latest-offset":
		return s.list(ctx, s.admin.ListCommittedOffsets)
	case "timestamp":
		return s.list(ctx, func(ctx context.Context, topics ...string) (kadm.ListedOffsets, error) {
			return s.admin.ListOffsetsAfterMilli(ctx, s.options.Int(optionTimestamp), topics...)
		})
	case "group-offsets":
		group, err := s.admin.FetchOffsets(ctx, s.options.String(optionGroup))
		for topic, starts := range next {
			for i := range starts {
				if committed, ok := group.Lookup(topic, int32(i)); ok && committed.At >= 0 {
					starts[i] = committed.At
				}
			}
		}
		return next, errors.Join(err, group.Error())
	}
	return next, nil
}
