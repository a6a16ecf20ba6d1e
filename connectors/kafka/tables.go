package kafka

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"cdc/pipeline/change"
	"cdc/pipeline/connect"
)

// tables works out the definitions of tables from their records. A table only gains columns.
type tables struct {
	source *source
	known  map[change.TableID]*table
	// key and value hold an Avro record as JSON.
	key, value []byte
	// last is of the last record that was read of each partition.
	last map[partition]deletion
}

type table struct {
	def *change.Table
	// announced is the definition that the engine has.
	announced *change.Table
	index     map[string]int
	// untyped are the fields that have been null so far.
	untyped []string
	// declared are the types that the last record's schema gave, and declaration its text.
	declared    map[string]fieldType
	declaration []byte
	// readers, by column, are for def and declared together. They are nil after either has changed.
	readers []columnReader
	// published is the definition that a cdc sink keeps for the topic, if any.
	published *change.Table

	// These are of the last record. rows has an old row before each new one if hasBefore is set.
	message   message
	rows      change.Rows
	hasBefore bool
	values    [2][]raw
	keyNames  [][]byte
}

func (s *source) newTables(defs []*change.Table) *tables {
	ts := &tables{source: s, known: map[change.TableID]*table{}, last: map[partition]deletion{}}
	for _, def := range defs {
		ts.adopt(def)
	}
	return ts
}

// adopt adds a table whose definition the engine has.
func (ts *tables) adopt(def *change.Table) {
	t := &table{announced: def}
	t.define(def)
	ts.known[def.ID] = t
}

func (t *table) define(def *change.Table) {
	t.def, t.index, t.readers = def, make(map[string]int, len(def.Columns)), nil
	for i, c := range def.Columns {
		t.index[c.Name] = i
	}
}

// settle returns the definitions. A field that has only been null becomes text, which can hold whatever comes.
func (ts *tables) settle() []*change.Table {
	for _, t := range ts.known {
		for _, name := range t.untyped {
			if _, ok := t.index[name]; !ok {
				t.setType(name, change.Type{Kind: change.String})
			}
		}
	}
	return ts.definitions()
}

func (ts *tables) definitions() (defs []*change.Table) {
	for _, t := range ts.known {
		if len(t.def.Columns) > 0 {
			defs = append(defs, t.def)
		}
	}
	slices.SortFunc(defs, func(a, b *change.Table) int { return strings.Compare(a.ID.String(), b.ID.String()) })
	return defs
}

const ruleRecord = "kafka-record"

func unreadable(r *kgo.Record, err error) error {
	return &connect.Problem{
		Rule: ruleRecord, Fix: "leave its table out with tables, or start a new pipeline after it with " + optionStartup,
		Message: fmt.Sprintf("the record at offset %d of partition %d of topic %s cannot be read: %v", r.Offset, r.Partition, r.Topic, err),
	}
}

// read decodes a record into its table, which it returns. It returns nil for a record that changes no selected row.
func (ts *tables) read(ctx context.Context, r *kgo.Record) (*table, error) {
	if r.Value == nil {
		return ts.readTombstone(ctx, r)
	}
	key, value, declaration, err := ts.asJSON(ctx, r)
	if err != nil {
		return nil, err
	}
	m, err := parseMessage(value)
	ts.note(r, m.op == change.Delete)
	if declaration != nil {
		m.schema = declaration
	}
	if m.id.Name == "" {
		m.id.Name = r.Topic
	}
	t := ts.known[m.id]
	switch {
	case m.passOver, t == nil && err == nil && (m.op == change.Truncate || !ts.source.selects(m.id)):
		return nil, nil
	case err != nil:
		return nil, unreadable(r, err)
	case t == nil:
		t = new(table)
		t.define(&change.Table{ID: m.id})
		ts.known[m.id] = t
	}
	if t.message = m; m.op == change.Truncate {
		return t, nil
	}
	if t.hasNewFields() && !m.envelope {
		if t.published, err = ts.source.published(ctx, r.Topic, m.id); err != nil {
			return nil, err
		}
	}
	if err := t.take(key); err != nil {
		return nil, unreadable(r, err)
	}
	return t, nil
}

// published returns the definition that a cdc sink has stored for a table of a topic, or nil.
func (s *source) published(ctx context.Context, topic string, id change.TableID) (*change.Table, error) {
	for _, scope := range []string{topic, ""} {
		j := &journal{cluster: s.cluster, topic: controlTopic(s.options.String(optionControl), scope, catalog), pieces: map[string]int{}}
		stored, err := j.read(ctx, catalogPrefix(topic))
		if err != nil && !errors.Is(err, kerr.TopicAuthorizationFailed) {
			return nil, err
		}
		for e := range maps.Values(stored) {
			if t, err := decodeTable(e.value); err != nil || t.ID.Schema == id.Schema && t.ID.Name == id.Name {
				return t, err
			}
		}
	}
	return nil, nil
}

func (t *table) hasNewFields() bool {
	row := t.message.after
	if row.null() {
		row = t.message.before
	}
	for name := range row.members {
		if _, ok := t.index[string(name)]; !ok && !slices.Contains(t.untyped, string(name)) {
			return true
		}
	}
	return false
}

func (t *table) setType(name string, typ change.Type) {
	def := t.def.Clone()
	if i, ok := t.index[name]; ok {
		def.Columns[i].Type = typ
	} else {
		def.Columns = append(def.Columns, change.Column{ID: len(def.Columns) + 1, Name: name, Type: typ})
	}
	t.define(def)
}

// take fits the definition to the message, and decodes its rows.
func (t *table) take(key []byte) error {
	m := &t.message
	if !bytes.Equal(t.declaration, m.schema) {
		t.declaration, t.declared, t.readers = bytes.Clone(m.schema), declaredTypes(m.schema), nil
	}
	was := t.def
	for before, after := range m.rows {
		t.observe(after)
		t.observe(before)
	}
	if err := t.checkKey(was, key); err != nil {
		t.define(was)
		return err
	}
	return t.decodeRows()
}

func (t *table) decodeRows() error {
	m := &t.message
	t.prepareReaders()
	t.rows.Reset()
	t.rows.Width, t.hasBefore = len(t.def.Columns), m.op == change.Update && !m.before.null()
	if m.op == change.Update && !t.hasBefore && len(t.def.Key) == 0 {
		return errors.New("it updates a table without a key, and lacks the old row")
	}
	for before, after := range m.rows {
		if err := t.decode(before, after); err != nil {
			return err
		}
	}
	return nil
}

// observe adds a row's new fields, and changes the types that do not hold its values.
func (t *table) observe(row raw) {
	for name, value := range row.members {
		i, known := t.index[string(name)]
		declared, isDeclared := t.declared[string(name)]
		switch {
		case isDeclared && !known:
			t.setType(string(name), declared.Type)
		case isDeclared:
			if t.readers != nil && t.readers[i].declared {
				continue
			}
			// One partition's old records may follow another's new ones, so a type never narrows.
			if wide := joined(t.def.Columns[i].Type, declared.Type); !wide.Equal(t.def.Columns[i].Type) {
				t.setType(string(name), wide)
			}
		case known:
			if typ := &t.def.Columns[i].Type; !value.null() && !fits(typ, value) {
				t.setType(string(name), widen(typ, value))
			}
		default:
			t.introduce(string(name), value)
		}
	}
}

func (t *table) introduce(name string, value raw) {
	if t.published != nil {
		if i := t.published.Index(name); i >= 0 {
			if typ := loosened(t.published.Columns[i].Type); value.null() || fits(&typ, value) {
				t.setType(name, typ)
				return
			}
		}
	}
	if !value.null() {
		t.setType(name, inferred(value))
	} else if !slices.Contains(t.untyped, name) {
		t.untyped = append(t.untyped, name)
	}
}

// findKey lists the key's columns, from the value if it names them and else from the record's key.
func (t *table) findKey(key []byte) error {
	t.keyNames = t.keyNames[:0]
	switch {
	case t.message.namesKey(key):
		t.keyNames = slices.AppendSeq(t.keyNames, t.message.keyFields(key, func(name string) bool { return t.def.Index(name) >= 0 }))
	case t.published != nil || len(t.def.Key) > 0:
		for _, name := range cmp.Or(t.published, t.def).KeyNames() {
			t.keyNames = append(t.keyNames, []byte(name))
		}
	case bytes.IndexByte(key, ',') >= 0 || !bytes.HasSuffix(key, []byte(t.def.ID.Name)):
		return errors.New("its key does not name its columns; write the topic with key.format: json")
	}
	return nil
}

// checkKey gives a new table its key, and refuses another: the sink's rows could not be keyed again.
func (t *table) checkKey(was *change.Table, key []byte) error {
	if err := t.findKey(key); err != nil {
		return err
	}
	if len(was.Columns) == 0 {
		def := t.def.Clone()
		for _, name := range t.keyNames {
			i, ok := t.index[string(name)]
			if !ok {
				return fmt.Errorf("its key has the field %q, which its row lacks", name)
			}
			def.Key, def.Columns[i].NotNull = append(def.Key, i), true
		}
		def.FullBefore = len(def.Key) == 0
		t.define(def)
	} else if !slices.EqualFunc(t.keyNames, was.Key, func(name []byte, k int) bool { return string(name) == was.Columns[k].Name }) {
		return fmt.Errorf("its key is %q, and that of earlier records of %s is %q", t.keyNames, was.ID, was.KeyNames())
	}
	return nil
}
