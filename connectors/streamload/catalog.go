package streamload

import (
	"context"
	"database/sql"
	"slices"

	"cdc/connectors/sqlsink"
	"cdc/pipeline/change"
)

// definitions returns those of the tables that exist.
func (s *sink) definitions(ctx context.Context, ids []change.TableID) (map[change.TableID]*table, error) {
	const namesPerQuery = 500
	schemas := map[string][]change.TableID{}
	for _, id := range ids {
		schemas[id.Schema] = append(schemas[id.Schema], id)
	}
	found := map[change.TableID]*table{}
	for schema, ids := range schemas {
		for ids := range slices.Chunk(ids, namesPerQuery) {
			columns, names := map[string][]column{}, " IN ("+join(ids, ", ", func(id change.TableID) string { return literal(id.Name) })+")"
			if len(ids) == 1 { // only this form spares the server a look at every table
				names = " = " + literal(ids[0].Name)
			}
			err := s.query(ctx, "SELECT TABLE_NAME, COLUMN_NAME, COLUMN_TYPE, COLUMN_KEY, IS_NULLABLE, COLUMN_COMMENT FROM information_schema.`columns` WHERE TABLE_SCHEMA = "+
				literal(schema)+" AND TABLE_NAME"+names+" ORDER BY ORDINAL_POSITION", func(row []sql.RawBytes) error {
				c := s.column(string(row[1]), string(row[2]))
				c.key, c.notNull, c.comment = string(row[3]) == s.Mark, string(row[4]) == "NO", string(row[5])
				columns[string(row[0])] = append(columns[string(row[0])], c)
				return nil
			})
			if err != nil {
				return nil, err
			}
			for _, id := range ids {
				if columns[id.Name] != nil {
					found[id] = &table{id: id, columns: columns[id.Name]}
				}
			}
		}
	}
	return found, nil
}

// definition returns nil for a table that does not exist.
func (s *sink) definition(ctx context.Context, id change.TableID) (*table, error) {
	found, err := s.definitions(ctx, []change.TableID{id})
	return found[id], err
}

// targets is definitions for tables that are about to be loaded. It refuses one with a sequence
// column: a delete has no value for it, so the server would count the row as loaded and keep the old one.
func (s *sink) targets(ctx context.Context, ids []change.TableID) (map[change.TableID]*table, error) {
	found, err := s.definitions(ctx, ids)
	if err != nil || s.Sequenced == nil {
		return found, err
	}
	for id := range found {
		statement, err := s.showCreate(ctx, id)
		if err != nil {
			return nil, err
		}
		if s.Sequenced.MatchString(statement) {
			return nil, sqlsink.Reshaped(id, "it has a sequence column, for which the server would pass over deletes and some updates")
		}
	}
	return found, nil
}

func (s *sink) showCreate(ctx context.Context, id change.TableID) (statement string, err error) {
	err = s.query(ctx, "SHOW CREATE TABLE "+qualified(id), func(row []sql.RawBytes) error {
		statement = string(row[len(row)-1])
		return nil
	})
	return statement, err
}

// createDatabase looks first, since IF NOT EXISTS needs the right to create one.
func (s *sink) createDatabase(ctx context.Context, name string) error {
	if exists, err := s.Any(ctx, "SELECT 1 FROM information_schema.`schemata` WHERE SCHEMA_NAME = "+literal(name)); exists || err != nil {
		return err
	}
	return s.exec(ctx, "CREATE DATABASE IF NOT EXISTS "+quote(name))
}
