package elasticsearch

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	"cdc/pipeline/change"
	"cdc/pipeline/connect"
)

// longestKeyword is the length up to which text can also be matched whole, as in the server's own default mapping.
const longestKeyword = 256

// metaKey is where, in a mapping's _meta, the table's columns and key are kept.
const metaKey = "cdc"

// mappingOf returns the mapping of a type. A value such as NaN or a zero date stays in the document, unindexed.
func mappingOf(t *change.Type) object {
	lenient := func(typ string) object { return object{"type": typ, "ignore_malformed": true} }
	switch k := t.Kind; {
	case k == change.Boolean:
		return object{"type": "boolean"}
	case k == change.UBigInt:
		return object{"type": "unsigned_long"}
	case k.Integer(): // narrower types take no less room, and could not be widened in place
		return object{"type": "long"}
	case k == change.Float:
		return lenient("float")
	case k.Numeric():
		return lenient("double")
	case k == change.Bytes:
		return object{"type": "binary"}
	case k == change.Time:
		return object{"type": "keyword"}
	case k.Temporal():
		return lenient("date")
	case k == change.Array:
		return mappingOf(&t.Fields[0].Type)
	case k.Nested():
		properties := object{}
		for i, f := range t.Fields {
			if k == change.Map {
				f.Name = entryFields[i]
			}
			properties[fieldName(f.Name)] = mappingOf(&f.Type)
		}
		return object{"type": "object", "properties": properties}
	}
	return object{"type": "text", "fields": object{"keyword": object{"type": "keyword", "ignore_above": longestKeyword}}}
}

func declare(t *change.Table, column int) (string, error) {
	c := &t.Columns[column]
	for i, other := range t.Columns {
		if i != column && fieldName(other.Name) == fieldName(c.Name) {
			return "", fmt.Errorf("it and column %q would both be the field %q", other.Name, fieldName(c.Name))
		}
	}
	return mappingOf(&c.Type)["type"].(string), nil
}

// index is an index as the server has it now.
type index struct {
	// name may be an alias, and actual is then the index behind it.
	name, actual string
	// door is the alias through which an owner writes; see door.go.
	door string
	// table is nil for an index that cdc has not set up.
	table   *change.Table
	mapping object
}

// member returns the object under a key, which it adds if need be.
func member(o object, key string) object {
	inner, ok := o[key].(object)
	if !ok {
		inner = object{}
		o[key] = inner
	}
	return inner
}

func (ix *index) fields() object { return member(ix.mapping, "properties") }

// lookUp returns the index of a table, or nil.
func (s *sink) lookUp(ctx context.Context, id change.TableID) (*index, error) {
	name, err := indexName(id)
	if err != nil {
		return nil, err
	}
	var found map[string]struct{ Mappings object }
	if err := s.call(ctx, http.MethodGet, pathOf(name)+"/_mapping", nil, &found); refusedAs(err, noIndex) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if len(found) != 1 {
		return nil, &connect.Problem{
			Rule: "adopted-table", Message: fmt.Sprintf("%s stands for %d indices, and a row's document must have one place", name, len(found)),
			Fix: "route the table to a single index",
		}
	}
	ix := &index{name: name}
	for actual, definition := range found {
		ix.actual, ix.mapping = actual, definition.Mappings
	}
	if layout, ok := member(ix.mapping, "_meta")[metaKey].(string); ok {
		if err := json.Unmarshal([]byte(layout), &ix.table); err != nil || ix.table == nil {
			return nil, &connect.Problem{Rule: "sink-table-changed", Message: "the _meta of index " + name + " is damaged", Fix: "delete the index and run `cdc backfill`"}
		}
		ix.table.ID = id
	}
	return ix, nil
}

// design is what an index has besides its mapping.
type design struct {
	Aliases map[string]object
	// Settings are flat, and text.
	Settings object
}

func (s *sink) designOf(ctx context.Context, ix *index) (design, error) {
	var found map[string]design
	err := s.call(ctx, http.MethodGet, pathOf(ix.actual)+"?flat_settings=true", nil, &found)
	return found[ix.actual], err
}

// existing returns the index of a table that the pipeline has created.
func (s *sink) existing(ctx context.Context, id change.TableID) (*index, error) {
	ix, err := s.lookUp(ctx, id)
	if err == nil && (ix == nil || ix.table == nil) {
		return nil, &connect.Problem{
			Rule: "sink-table-missing", Err: connect.ErrSchemaMoved, Message: fmt.Sprintf("the index of %s has been deleted", id),
			Fix: "delete any index that has taken its name, and have `cdc backfill` create and fill it again",
		}
	}
	return ix, err
}

// layOut makes the mapping that of ix.table. Fields that are mapped already, as by a template, stay as they are.
func (ix *index) layOut() error {
	plain := change.Table{Key: ix.table.Key}
	for _, c := range ix.table.Columns {
		if name := fieldName(c.Name); ix.fields()[name] == nil {
			ix.fields()[name] = mappingOf(&c.Type)
		}
		c.Type.Native = change.Native{}
		plain.Columns = append(plain.Columns, change.Column{Name: c.Name, Type: c.Type})
	}
	if ix.mapping["dynamic"] == nil {
		ix.mapping["dynamic"] = false
	}
	layout, err := json.Marshal(plain)
	meta := member(ix.mapping, "_meta")
	if meta[metaKey] = string(layout); ix.table.Comment != "" {
		meta["comment"] = ix.table.Comment
	}
	return err
}

// keyIn returns where t has the columns that make up an id, or nil if it lacks any.
func (ix *index) keyIn(t *change.Table) []int {
	var key []int
	for _, name := range ix.table.KeyNames() {
		if key = append(key, t.Index(name)); key[len(key)-1] < 0 {
			return nil
		}
	}
	return key
}
