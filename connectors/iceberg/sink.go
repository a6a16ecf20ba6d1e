package iceberg

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"
	"golang.org/x/sync/errgroup"

	"cdc/connectors/lake"
	"cdc/connectors/ledger"
	"cdc/pipeline/change"
	"cdc/pipeline/connect"
	"cdc/pipeline/spec"
)

const (
	checkpointFolder = "_cdc"
	// tablesAtOnce is how many tables are loaded or committed side by side.
	tablesAtOnce = 4
	// propertyID holds the id that a table was created for.
	propertyID = "cdc.table"
)

type sink struct {
	*ledger.Ledger
	lake.Scan
	options spec.Values
	log     *slog.Logger
	store   *lake.Storage
	catalog tableCatalog
	// home is the checkpoint's folder.
	home string
}

func open(ctx context.Context, cfg connect.Config) (connect.Sink, error) {
	registerStorage()
	props := iceberg.Properties(cfg.Options.Prefixed(catalogPrefix))
	if err := s3Config(props).CheckKeys("iceberg-option", catalogPrefix+"s3.access-key-id", catalogPrefix+"s3.secret-access-key"); err != nil {
		return nil, err
	}
	s := &sink{options: cfg.Options, log: cfg.Log, store: storageFor(props)}
	err := s.locate(props)
	if err != nil {
		return nil, err
	}
	if s.catalog, err = s.openCatalog(ctx, props); err != nil {
		return nil, err
	}
	s.Ledger, s.Scan = s.store.Ledger(lake.Join(s.home, "pipelines")), s.scan
	return s, nil
}

// locate settles where the warehouse and the checkpoint are. A REST catalog's warehouse may be only a name.
func (s *sink) locate(props iceberg.Properties) (err error) {
	warehouse := props["warehouse"]
	if catalogType(s.options) == "rest" {
		if !filepath.IsAbs(warehouse) && (!strings.Contains(warehouse, ":/") || lake.CheckURL(warehouse) != nil) {
			warehouse = ""
		}
	} else if warehouse != "" {
		if warehouse, err = absolute(keyWarehouse, warehouse); err != nil {
			return err
		}
		props["warehouse"] = warehouse
	}
	switch {
	case s.options.Has(keyCheckpoints):
		s.home, err = absolute(keyCheckpoints, s.options.String(keyCheckpoints))
	case warehouse == "":
		err = badOption(keyWarehouse, "the checkpoint needs a place: set %s to a folder or an s3:// URL, or set %s", keyWarehouse, keyCheckpoints)
	default:
		s.home = lake.Join(warehouse, checkpointFolder)
	}
	return err
}

// absolute makes a URL of a location, since tables name their files in full.
func absolute(key, location string) (string, error) {
	if err := lake.CheckURL(location); err != nil {
		return "", badOption(key, "%s: %v", key, err)
	}
	if strings.Contains(location, ":/") {
		return strings.TrimRight(location, "/"), nil
	}
	path, err := filepath.Abs(location)
	return "file://" + filepath.ToSlash(path), err
}

func (s *sink) Close() {
	if c, ok := s.catalog.(io.Closer); ok {
		c.Close()
	}
}

func (s *sink) Check(ctx context.Context) (problems []*connect.Problem, _ error) {
	if _, err := s.catalog.CheckNamespaceExists(ctx, table.Identifier{"default"}); err != nil {
		return nil, fmt.Errorf("asking the catalog: %w", err)
	}
	if _, err := s.store.List(ctx, lake.Join(s.home, "tags")); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("reading the checkpoint's folder: %w", err)
	}
	if s.options.String(keyDeleteMode) == "equality" {
		problems = append(problems, &connect.Problem{
			Rule: "equality-deletes", Option: keyDeleteMode, Warning: true,
			Message: "PyIceberg, Snowflake and Databricks cannot read a table that has equality deletes",
			Fix:     "remove " + keyDeleteMode + " unless every reader applies them, as Spark and Trino do",
		})
	}
	return problems, nil
}

// version is a table as the catalog had it at one moment.
type version struct {
	id       change.TableID
	meta     table.Metadata
	location string // of the metadata file
	store    *lake.Storage
	// tag, if set, names the set-aside rows that stand in for the table's own.
	tag string
}

func (v *version) snapshot() *table.Snapshot {
	if v.tag != "" {
		return v.meta.SnapshotByName(v.tag)
	}
	return v.meta.CurrentSnapshot()
}

// snapshotID is 0 for a table that has none.
func (v *version) snapshotID() int64 {
	if s := v.snapshot(); s != nil {
		return s.SnapshotID
	}
	return 0
}

func (v *version) schema() *iceberg.Schema {
	if v.tag != "" {
		id := v.snapshot().SchemaID
		for _, schema := range v.meta.Schemas() {
			if id != nil && schema.ID == *id {
				return schema
			}
		}
	}
	return v.meta.CurrentSchema()
}

// load returns nil for a table that does not exist.
func (s *sink) load(ctx context.Context, id change.TableID) (*version, error) {
	t, err := s.catalog.LoadTable(ctx, identifier(id))
	if errors.Is(err, catalog.ErrNoSuchTable) || errors.Is(err, catalog.ErrNoSuchNamespace) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("loading %s: %w", id, err)
	}
	v := &version{id: id, meta: t.Metadata(), location: t.MetadataLocation(), store: s.store}
	files, err := t.FS(ctx)
	if err != nil {
		return nil, fmt.Errorf("loading %s: %w", id, err)
	}
	if ours, ok := files.(fileIO); ok {
		v.store = ours.store // with any keys that the catalog has vended
	}
	return v, v.usable()
}

func (v *version) usable() error {
	refuse := func(rule, why, fix string) error {
		return &connect.Problem{Rule: rule, Message: fmt.Sprintf("sink table %s %s", v.id, why), Fix: fix}
	}
	props := v.meta.Properties()
	switch made := props[propertyID]; {
	case v.meta.Version() != 2:
		return refuse("adopted-table", fmt.Sprintf("is in format version %d, and cdc writes version 2", v.meta.Version()),
			"set its format-version to 2 if it is 1, or route the pipeline to a new table")
	case props[table.DefaultNameMappingKey] != "":
		return refuse("adopted-table", "has a name mapping, so its files may lack the field ids by which cdc reads them",
			"rewrite its data files and unset "+table.DefaultNameMappingKey+", or route the pipeline to a new table")
	case !slices.Contains(codecs, strings.ToLower(props.Get(table.ParquetCompressionKey, codecs[0]))):
		return refuse("adopted-table", fmt.Sprintf("asks for %q compression, which cdc does not write", props[table.ParquetCompressionKey]),
			"set its "+table.ParquetCompressionKey+" to one of "+strings.Join(codecs, ", "))
	case made != v.id.String() && strings.EqualFold(made, v.id.String()):
		return refuse("name-clash", "is the same as "+made+" to this catalog, which ignores case", "route one of them to another name")
	}
	return nil
}

// tagNote is the file that names the table of which a set-aside copy is a tag.
func (s *sink) tagNote(aside change.TableID) string {
	return lake.Join(s.home, "tags", fmt.Sprintf("%.16x.json", sha256.Sum256(fmt.Appendf(nil, "%q", aside.Parts()))))
}

// find is load, but also knows the set-aside copies that are tags.
func (s *sink) find(ctx context.Context, id change.TableID) (*version, error) {
	if v, err := s.load(ctx, id); v != nil || err != nil {
		return v, err
	}
	note, err := s.store.Get(ctx, s.tagNote(id))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var origin change.TableID
	if err := json.Unmarshal(note, &origin); err != nil {
		return nil, fmt.Errorf("%s: %w", s.tagNote(id), err)
	}
	v, err := s.load(ctx, origin)
	if err != nil || v == nil || v.meta.SnapshotByName(id.Name) == nil {
		return nil, err
	}
	v.tag = id.Name
	return v, nil
}

// inParallel calls do for each item, and stops at the first error.
func inParallel[T any](ctx context.Context, limit int, items []T, do func(context.Context, T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(limit)
	for _, item := range items {
		group.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return do(ctx, item)
		})
	}
	return group.Wait()
}

func (s *sink) Describe(ctx context.Context, ids []change.TableID) (map[change.TableID]*change.Table, error) {
	found := map[change.TableID]*change.Table{}
	var mu sync.Mutex
	return found, inParallel(ctx, tablesAtOnce, ids, func(ctx context.Context, id change.TableID) error {
		v, err := s.find(ctx, id)
		if err != nil || v == nil {
			return err
		}
		t := describe(id, v.schema())
		t.Comment = v.meta.Properties()["comment"]
		mu.Lock()
		defer mu.Unlock()
		found[id] = t
		return nil
	})
}

func (s *sink) viewOf(ctx context.Context, id change.TableID) (*version, *view, error) {
	v, err := s.find(ctx, id)
	if err != nil {
		return nil, nil, err
	}
	if v == nil {
		return nil, nil, vanished(id)
	}
	w, err := readView(ctx, v, new(numbering))
	return v, w, err
}

func vanished(id change.TableID) error {
	return &connect.Problem{
		Rule: "sink-table-missing", Message: fmt.Sprintf("sink table %s is gone", id),
		Fix: "have `cdc backfill` create it again", Err: connect.ErrSchemaMoved,
	}
}

func (s *sink) Empty(ctx context.Context, id change.TableID) (bool, error) {
	_, w, err := s.viewOf(ctx, id)
	return err == nil && w.rows() == 0, err
}

func (s *sink) scan(ctx context.Context, t *change.Table, skip lake.Skip, yield func(*change.Rows) error) error {
	v, w, err := s.viewOf(ctx, t.ID)
	if err != nil {
		return err
	}
	fields, err := bind(v.schema(), t)
	if err != nil {
		return err
	}
	var live change.Rows
	return readFiles(ctx, v.store, w.files(), fields, skip, func(f *file, first uint32, rows *change.Rows) error {
		if f.dead.IsEmpty() {
			return yield(rows)
		}
		live.Reset()
		live.Width = rows.Width
		for _, row := range f.live(first, rows) {
			live.AppendRow(row)
		}
		return yield(&live)
	})
}
