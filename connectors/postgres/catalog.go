package postgres

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"cdc/pipeline/change"
)

// relation is a table as the catalog has it.
type relation struct {
	OID          uint32
	Schema, Name string
	Partitioned  bool
	Unlogged     bool
	Comment      string
	File         uint32
	// Width is the highest column number ever given out.
	Width   int
	Columns []attribute
	// Primary lists the primary key's columns.
	Primary []string
	identity
	Parts []partition
	// Stamp changes when the columns do.
	Stamp string
	// Readable, Owned and Hidden describe our role: it may select, may publish, is under row security.
	Readable, Owned, Hidden bool

	types typeSet
	// Loose says that some column's collation takes different texts for one.
	Loose bool
	// Indexed says that it, or a partition, may have an index other than its primary key.
	Indexed bool
}

// identity is how the log names a table's rows.
type identity struct {
	Full bool
	// Key is the identity index or, under Full, a primary key that is checked row by row.
	Key []string
}

// attribute is a column as the catalog has it. Table.Detail keeps the fields up to Generated.
type attribute struct {
	ID   int     `json:"id"`
	Name string  `json:"name"`
	Type typeRef `json:"type"`
	// Base is the type below a domain.
	Base typeRef `json:"base,omitzero"`
	// Version is the transaction that last altered the column.
	Version   string `json:"version,omitempty"`
	Generated string `json:"generated,omitempty"` // "s" if stored, "v" if virtual

	NotNull bool   `json:"notNull,omitempty"`
	Comment string `json:"comment,omitempty"`
	Default string `json:"default,omitempty"`
	// Missing is the value in rows that are older than the column.
	Missing *string `json:"missing,omitempty"`
}

// partition is a table below a partitioned one, at any depth.
type partition struct {
	OID          uint32
	Schema, Name string
	File         uint32 // 0 if it is partitioned itself
	Unlogged     bool
	Foreign      bool
	// Born says that it was created as a partition, so it brought no rows along.
	Born bool
	// Link is the transaction that attached it.
	Link string
	identity
}

const (
	// stampOf is the Stamp of the table c.
	stampOf = `(SELECT c.oid || ':' || coalesce(string_agg(concat_ws(' ', attnum, quote_ident(attname), atttypid, atttypmod), ',' ORDER BY attnum), '') ||
    CASE WHEN max(atttypid::int8) >= 16384 THEN ` + enumStamp + ` ELSE '' END
  FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped)`
	// enumStamp changes when any enum does.
	enumStamp = `(SELECT concat_ws('/', count(*), sum(xmin::text::int8)) FROM pg_enum)`

	keyColumns = `SELECT json_agg(attname ORDER BY k.n) FROM pg_index i, unnest(i.indkey) WITH ORDINALITY k(attnum, n), pg_attribute a
  WHERE i.indrelid = c.oid AND k.n <= i.indnkeyatts AND a.attrelid = c.oid AND a.attnum = k.attnum`
	identityOf = `'full', c.relreplident = 'f', 'key', (` + keyColumns + ` AND i.indimmediate AND i.indisvalid
  AND CASE c.relreplident WHEN 'i' THEN i.indisreplident WHEN 'n' THEN false ELSE i.indisprimary END)`

	// ATTACH PARTITION rewrites every column's catalog row, so one that is as old
	// as the table's row type shows that the table was created in place.
	relationsQuery = `WITH RECURSIVE tree(root, oid, link) AS (
  SELECT inhparent, inhrelid, i.xmin::text FROM pg_inherits i JOIN pg_class p ON p.oid = inhparent AND p.relkind = 'p' WHERE inhparent = ANY($1)
  UNION ALL SELECT root, inhrelid, i.xmin::text FROM tree JOIN pg_inherits i ON inhparent = tree.oid)
SELECT json_build_object('oid', c.oid::int8, 'schema', n.nspname, 'name', c.relname, 'partitioned', c.relkind = 'p',
  'unlogged', c.relpersistence <> 'p', 'file', c.relfilenode::int8, 'width', c.relnatts, 'stamp', ` + stampOf + `,
  'comment', (SELECT description FROM pg_description WHERE objoid = c.oid AND classoid = 'pg_class'::regclass AND objsubid = 0),
  'readable', has_table_privilege(c.oid, 'SELECT') AND has_schema_privilege(n.oid, 'USAGE'),
  'owned', pg_has_role(c.relowner, 'USAGE'), 'hidden', row_security_active(c.oid),
  'loose', EXISTS (SELECT FROM pg_attribute JOIN pg_collation k ON k.oid = attcollation WHERE attrelid = c.oid AND NOT collisdeterministic),
  'indexed', c.relkind = 'p' OR EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND NOT indisprimary),
  'primary', (` + keyColumns + ` AND i.indisprimary), ` + identityOf + `,
  'columns', (SELECT json_agg(json_build_object('id', attnum, 'name', attname, 'version', a.xmin::text, 'notNull', attnotnull,
      'type', json_build_object('oid', atttypid::int8, 'mod', atttypmod), 'generated', attgenerated::text,
      'comment', (SELECT description FROM pg_description WHERE objoid = c.oid AND classoid = 'pg_class'::regclass AND objsubid = attnum),
      'default', CASE WHEN atthasdef AND attgenerated = '' THEN
        (SELECT pg_get_expr(adbin, 0) FROM pg_attrdef WHERE adrelid = c.oid AND adnum = attnum) END,
      'missing', CASE WHEN c.relkind = 'p' THEN (SELECT array_to_string(l.attmissingval, '') FROM tree JOIN pg_attribute l ON l.attrelid = tree.oid
          WHERE root = c.oid AND l.attname = a.attname AND l.atthasmissing LIMIT 1)
        WHEN atthasmissing THEN array_to_string(attmissingval, '') END) ORDER BY attnum)
    FROM pg_attribute a WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped),
  'parts', CASE WHEN c.relkind = 'p' THEN (SELECT json_agg(part ORDER BY tree.oid) FROM tree, LATERAL (
    SELECT json_build_object('oid', c.oid::int8, 'name', c.relname, 'schema', (SELECT nspname FROM pg_namespace WHERE oid = c.relnamespace),
      'file', c.relfilenode::int8, 'unlogged', c.relpersistence <> 'p', 'foreign', c.relkind = 'f', 'link', link, ` + identityOf + `,
      'born', c.relfilenode IN (0, c.oid) AND EXISTS (SELECT FROM pg_attribute a JOIN pg_type t ON t.oid = c.reltype
        WHERE attrelid = c.oid AND attnum > 0 AND a.xmin = t.xmin AND a.cmin = t.cmin)) part
    FROM pg_class c WHERE c.oid = tree.oid) p WHERE root = c.oid) END)
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = ANY($1) AND c.relkind IN ('r', 'p') ORDER BY n.nspname, c.relname`
)

// inCatalog runs f in one snapshot, with type names printed in full.
func (d *database) inCatalog(ctx context.Context, f func(querier) error) error {
	tx, err := d.pool.BeginTx(ctx, pgx.TxOptions{BeginQuery: "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL search_path = pg_catalog"})
	if err != nil {
		return d.explain(err)
	}
	defer rollback(ctx, tx)
	return f(tx)
}

// relations reads those of the named tables that exist.
func (d *database) relations(ctx context.Context, ids []change.TableID) (map[change.TableID]*relation, error) {
	found := map[change.TableID]*relation{}
	err := d.inCatalog(ctx, func(q querier) error {
		schemas, names := make([]string, len(ids)), make([]string, len(ids))
		for i, id := range ids {
			schemas[i], names[i] = id.Schema, id.Name
		}
		oids, err := collect(ctx, q, pgx.RowTo[uint32], `SELECT coalesce(c.oid, 0) FROM unnest($1::name[], $2::name[]) WITH ORDINALITY w(schema, name, i)
LEFT JOIN pg_namespace n ON n.nspname = coalesce(nullif(w.schema, ''), 'public')
LEFT JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = w.name ORDER BY i`, schemas, names)
		if err != nil {
			return err
		}
		list, err := loadRelations(ctx, q, oids)
		byOID := make(map[uint32]*relation, len(list))
		for _, r := range list {
			byOID[r.OID] = r
		}
		for i, oid := range oids {
			if r := byOID[oid]; r != nil {
				found[ids[i]] = r
			}
		}
		return err
	})
	return found, err
}

// loadRelations reads tables with their types. q is from inCatalog.
func loadRelations(ctx context.Context, q querier, oids []uint32) ([]*relation, error) {
	if len(oids) == 0 {
		return nil, nil
	}
	list, err := collect(ctx, q, pgx.RowTo[*relation], relationsQuery, oids)
	if err != nil {
		return nil, err
	}
	var refs []typeRef
	for _, r := range list {
		for _, a := range r.Columns {
			refs = append(refs, a.Type)
		}
	}
	types, err := loadTypes(ctx, q, refs)
	for _, r := range list {
		r.types = types
	}
	return list, err
}

// collect runs a query and gathers its rows.
func collect[T any](ctx context.Context, q querier, row pgx.RowToFunc[T], sql string, args ...any) ([]T, error) {
	rows, err := q.Query(ctx, sql, args...)
	if err != nil {
		return nil, err
	}
	return pgx.CollectRows(rows, row)
}

func (r *relation) quoted() string { return quote(r.Schema, r.Name) }

// only names the rows that are the table's own: its partitions', but not its heirs'.
func (r *relation) only() string {
	if r.Partitioned {
		return r.quoted()
	}
	return "ONLY " + r.quoted()
}

func (r *relation) column(name string) (attribute, bool) {
	i := slices.IndexFunc(r.Columns, func(a attribute) bool { return a.Name == name })
	if i < 0 {
		return attribute{}, false
	}
	return r.Columns[i], true
}

// table gives the pipeline's view of the relation, keyed by the named columns.
func (r *relation) table(id change.TableID, key []string) *change.Table {
	t := &change.Table{ID: id, Comment: r.Comment}
	for _, a := range r.Columns {
		t.Columns = append(t.Columns, change.Column{
			ID: a.ID, Name: a.Name, Type: r.types.describe(a.Type), NotNull: a.NotNull, Comment: a.Comment, Default: a.Default,
		})
	}
	for _, name := range key {
		t.Key = append(t.Key, t.Index(name))
	}
	return t
}
