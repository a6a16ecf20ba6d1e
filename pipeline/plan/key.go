package plan

import (
	"fmt"
	"slices"
	"strings"

	"cdc/pipeline/change"
	"cdc/pipeline/connect"
)

// KeyOptions are the sink options that set the key of every table whose transform does not.
var KeyOptions = []string{"sink.upsert.equality-column-names", "sink.merge.equality-column-names"}

func (p *Plan) keyNames(r *rule) []string {
	names := r.PrimaryKeys
	for _, option := range KeyOptions {
		if len(names) == 0 {
			names = p.file.Sink.Options.List(option)
		}
	}
	return names
}

// chooseKey takes the columns named, or else follows the source's key through the projection.
func (m *mapping) chooseKey(names []string) error {
	for _, name := range names {
		i := m.output(name)
		if i < 0 {
			return problem("primary-keys", "name columns of the projection", "the key of %s names column %q, which its output does not have", m.source.ID, name)
		}
		if !slices.Contains(m.key, i) {
			m.key = append(m.key, i)
		}
	}
	if len(names) > 0 {
		return nil
	}
	for _, k := range m.source.Key {
		name := m.source.Columns[k].Name
		i := m.output(name)
		if i < 0 || !slices.Contains(m.columns[i].reads(), k) {
			i = slices.IndexFunc(m.columns, func(o output) bool { return o.from == k })
		}
		if i < 0 {
			return problem("key-dropped", "add the column to the projection, or set the transform's primary-keys",
				"the projection of %s leaves out its key column %q, so updates and deletes could not find their rows", m.source.ID, name)
		}
		m.key = append(m.key, i)
	}
	return nil
}

// keyPartitions appends the partition columns to a key, so that a row that changes partition is deleted from the old one.
func (m *mapping) keyPartitions() {
	for _, name := range m.PartitionKeys {
		if i := m.output(name); i >= 0 && len(m.key) > 0 && !slices.Contains(m.key, i) {
			m.key = append(m.key, i)
		}
	}
}

// keyed reports whether an output can be computed from the source's key alone.
func (m *mapping) keyed(o *output) bool {
	return !o.volatile() && !slices.ContainsFunc(o.reads(), func(i int) bool { return !slices.Contains(m.source.Key, i) })
}

// checkKey refuses a mapping under which an update or delete could not find the row it concerns.
func (p *Plan) checkKey(m *mapping) error {
	id := m.source.ID
	for _, k := range m.key {
		switch o := &m.columns[k]; {
		case o.volatile() && !p.kind.History:
			return problem("volatile-key", "choose primary-keys that depend on the row alone",
				"key column %q of %s differs from one event to the next, so updates and deletes could not find their rows", o.Name, id)
		case !o.volatile() && !m.keyed(o) && !m.source.FullBefore:
			return problem("old-row-needed",
				"make the source log whole old rows (Postgres: ALTER TABLE ... REPLICA IDENTITY FULL; MySQL: binlog_row_image=FULL), or take primary-keys from the source's key",
				"key column %q of %s needs more of an old row than the log gives, which is only %s", o.Name, id, listed(m.source.KeyNames()))
		}
	}
	if len(m.key) > 0 || p.kind.History {
		return nil
	}
	const fix = "set the transform's primary-keys"
	if o := find(m.columns, (*output).volatile); o != nil {
		return problem("volatile-column", fix+", or take the column out of the projection",
			"%s has no key, so rows are found by all their values, but column %q differs from one event to the next", id, o.Name)
	}
	if m.SoftDelete {
		return problem("soft-delete-key", fix, "%s has no key, so SOFT_DELETE would add a twin of each deleted row", id)
	}
	return nil
}

// checkNames refuses columns that the sink could not tell apart, and partition keys that name none.
func (p *Plan) checkNames(m *mapping) error {
	if p.kind.FoldsCase {
		seen := make(map[string]string, len(m.columns))
		for i := range m.columns {
			name := m.columns[i].Name
			if other, ok := seen[strings.ToLower(name)]; ok {
				return problem("name-clash", "rename one of them in a projection",
					"columns %q and %q of %s are one column to the %s sink", other, name, m.source.ID, p.kind.Type)
			}
			seen[strings.ToLower(name)] = name
		}
	}
	for _, item := range m.PartitionKeys {
		name := item
		if _, inner, ok := strings.Cut(item, "("); ok && m.output(item) < 0 { // such as day(created)
			name = strings.TrimSpace(strings.TrimSuffix(inner, ")"))
		}
		if m.output(name) < 0 {
			return problem("partition-keys", "name columns of the projection", "partition-keys of %s names column %q, which its output does not have", m.source.ID, name)
		}
	}
	return nil
}

// shardKey is the key of a sink table, and the part of it that tells sources apart.
type shardKey struct {
	names []string
	scope []string // empty unless the table is merged
}

func (k shardKey) tagged() bool { return len(k.scope) == 1 && k.scope[0] == SourceColumn }

// sinkKey works out the key that a table's members need.
func (d *draft) sinkKey(members []*member) (shardKey, error) {
	first := members[0]
	key := shardKey{names: first.key}
	for _, m := range members[1:] {
		if !d.sameNames(m.key, first.key) {
			return key, problem("merge-keys", "give them the same primary-keys in a transform, or route them apart",
				"%s and %s both go to %s, but their keys are %s and %s", first.source.ID, m.source.ID, d.id, listed(first.key), listed(m.key))
		}
	}
	if !d.sink.Merged {
		return key, nil
	}
	if !d.wasTagged {
		key.scope = slices.DeleteFunc(slices.Clone(key.names), func(name string) bool {
			return slices.ContainsFunc(members, func(m *member) bool { return !m.column(name).fixed })
		})
		if len(key.scope) > 0 && d.distinct(members, key.scope) {
			return key, nil
		}
	}
	key.scope = []string{SourceColumn}
	if len(key.names) > 0 {
		key.names = append(slices.Clone(key.names), SourceColumn)
	}
	return key, nil
}

// distinct reports whether no two sources, present or past, have the same constants.
func (d *draft) distinct(members []*member, scope []string) bool {
	seen := make(map[string]change.TableID, len(members))
	var text []byte
	claim := func(source change.TableID) bool {
		other, taken := seen[string(text)]
		seen[string(text)] = source
		return !taken || other == source
	}
	add := func(t change.Type, v change.Value) {
		text = fmt.Appendf(text, "%q", change.Format(t, change.Normal(t.Kind, v)))
	}
	for _, m := range members {
		text = text[:0]
		for _, name := range scope {
			add(m.column(name).Type, m.column(name).constant)
		}
		if !claim(m.source.ID) {
			return false
		}
	}
	for _, f := range d.sink.Feeds {
		if f.Away == "" {
			continue
		}
		text = text[:0]
		for _, name := range scope {
			i := slices.IndexFunc(f.Scope, func(e connect.Equal) bool { return e.Column.Name == name })
			if i < 0 {
				return false
			}
			add(f.Scope[i].Column.Type, f.Scope[i].Value)
		}
		if !claim(f.Source) {
			return false
		}
	}
	return true
}
