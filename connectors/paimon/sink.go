package paimon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"sync"

	"cdc/connectors/lake"
	"cdc/connectors/ledger"
	"cdc/pipeline/change"
	"cdc/pipeline/connect"
	"cdc/pipeline/spec"
)

// booksFolder holds the checkpoints. Without the suffix .db, Paimon does not take it for a database.
const booksFolder = "_cdc"

type sink struct {
	*ledger.Ledger
	lake.Scan
	storage   *lake.Storage
	warehouse string
	pipeline  string
	options   spec.Values
	log       *slog.Logger
	// seen has the last state read of each table, by its URL.
	seen sync.Map
}

func open(_ context.Context, cfg connect.Config) (connect.Sink, error) {
	if kind := cfg.Options.String(optionMetastore); !strings.EqualFold(kind, "filesystem") {
		return nil, &connect.Problem{
			Rule: "paimon-catalog", Option: optionMetastore, Message: fmt.Sprintf("cdc writes to a filesystem catalog, not to a %q one", kind),
			Fix: "set " + optionMetastore + " to filesystem, or run the file on Flink with `cdc flink export`",
		}
	}
	for key := range cfg.Options.Prefixed(catalogPrefix) {
		if unheeded.MatchString(key) {
			return nil, &connect.Problem{
				Rule: "paimon-catalog", Option: catalogPrefix + key, Message: fmt.Sprintf("cdc cannot honour %q", catalogPrefix+key),
				Fix: "take it out; set encryption on the bucket, and roles and proxies in the environment or an AWS profile",
			}
		}
	}
	s3 := s3Config(cfg.Options)
	if err := s3.CheckKeys("paimon-catalog", optionAccessKey, optionSecretKey); err != nil {
		return nil, err
	}
	s := &sink{storage: lake.NewStorage(s3), warehouse: cfg.Options.String(optionWarehouse), pipeline: cfg.Pipeline, options: cfg.Options, log: cfg.Log}
	if err := lake.CheckURL(s.warehouse); err != nil {
		return nil, &connect.Problem{Rule: "paimon-catalog", Option: optionWarehouse, Message: optionWarehouse + " " + err.Error()}
	}
	s.Ledger, s.Scan = s.storage.Ledger(lake.Join(s.warehouse, booksFolder)), s.scan
	return s, nil
}

func (s *sink) Close() {}

func (s *sink) Check(ctx context.Context) (problems []*connect.Problem, err error) {
	if _, err := readSettings(s.tableOptions()); err != nil {
		problems = append(problems, &connect.Problem{
			Rule: "paimon-table", Message: "cdc could not keep a table that it created: " + err.Error(), Fix: "take the option out of " + optionTable,
		})
	}
	_, err = s.Owned(ctx, s.pipeline)
	if problem, ok := errors.AsType[*connect.Problem](err); ok {
		return append(problems, problem), nil
	}
	return problems, err
}

func (s *sink) tableOptions() map[string]string {
	options := map[string]string{}
	maps.Copy(options, s.options.Prefixed(optionDefaults))
	maps.Copy(options, s.options.Prefixed(optionTable))
	return options
}

func (s *sink) place(id change.TableID) (place, error) {
	if _, err := tableName(id); err != nil {
		return place{}, place{id: id}.unusable(err)
	}
	return place{s.storage, id, lake.Join(s.warehouse, id.Schema+".db", id.Name)}, nil
}

// load returns a table as it is now, or errNoTable.
func (s *sink) load(ctx context.Context, id change.TableID) (*table, error) {
	p, err := s.place(id)
	if err != nil {
		return nil, err
	}
	seen, _ := s.seen.Load(p.url)
	known, _ := seen.(*table)
	return s.remember(p.load(ctx, known))
}

func (s *sink) remember(t *table, err error) (*table, error) {
	if err != nil {
		return nil, err
	}
	s.seen.Store(t.url, t)
	return t, nil
}

func (s *sink) Describe(ctx context.Context, ids []change.TableID) (map[change.TableID]*change.Table, error) {
	found := map[change.TableID]*change.Table{}
	for _, id := range ids {
		if t, err := s.load(ctx, id); err == nil {
			found[id] = t.describe(id)
		} else if !errors.Is(err, errNoTable) {
			return nil, err
		}
	}
	return found, nil
}

func (s *sink) Empty(ctx context.Context, id change.TableID) (bool, error) {
	t, err := s.load(ctx, id)
	if err != nil {
		return false, err
	}
	if err = t.scan(ctx, []int{0}, nil, func(change.Row) error { return errFound }); errors.Is(err, errFound) {
		return false, nil
	}
	return true, err
}

func (s *sink) scan(ctx context.Context, shape *change.Table, skip lake.Skip, yield func(*change.Rows) error) error {
	t, err := s.load(ctx, shape.ID)
	if errors.Is(err, errNoTable) {
		return connect.ErrSchemaMoved
	} else if err != nil {
		return err
	}
	return t.read(ctx, shape, skip, yield)
}

// read is a lake.Scan: it gives columns by name, in the types of shape.
func (t *table) read(ctx context.Context, shape *change.Table, skip lake.Skip, yield func(*change.Rows) error) (err error) {
	columns, converts := make([]int, len(shape.Columns)), make([]lake.Convert, len(shape.Columns))
	for i, c := range shape.Columns {
		if columns[i] = t.index(c.Name); columns[i] < 0 {
			return connect.ErrSchemaMoved
		}
		if converts[i], err = lake.Converter(t.columns[columns[i]].Type, c.Type); err != nil {
			return t.unusable(fmt.Errorf("column %q: %w", c.Name, err))
		}
	}
	stored := func(bounds func(int) (lo, hi change.Value, ok bool)) bool {
		return skip != nil && skip(func(i int) (lo, hi change.Value, ok bool) {
			lo, hi, ok = bounds(i)
			return lo, hi, ok && converts[i] == nil
		})
	}
	rows := change.Rows{Width: len(columns)}
	err = t.scan(ctx, columns, stored, func(row change.Row) error {
		for i, convert := range converts {
			v, err := convert.Apply(row.At(i))
			if err != nil {
				return t.unusable(fmt.Errorf("column %q: %w", shape.Columns[i].Name, err))
			}
			rows.Append(v)
		}
		if rows.Size() < connect.ReadStep {
			return nil
		}
		defer rows.Reset()
		return yield(&rows)
	})
	if err != nil {
		return err
	}
	return yield(&rows)
}
