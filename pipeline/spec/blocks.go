package spec

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"cdc/pipeline/change"
)

// The keys that hold lists.
const (
	KeyInclude   = "include.schema.changes"
	KeyExclude   = "exclude.schema.changes"
	KeyFunctions = "user-defined-function"
	KeyModels    = "model"
)

// The option tables of the parts of a file that belong to no connector.
var (
	BlockOptions = Options{
		{Key: "type", Type: String, Required: true, Help: "The connector."},
		{Key: "name", Type: String, Help: "A label for people."},
	}
	TransformOptions = Options{
		{Key: "source-table", Type: Tables, Required: true, Help: "The source tables that the rule applies to. A table takes the first rule that matches it."},
		{Key: "projection", Type: String, Help: `The columns to write: names, \* and expressions with AS.`},
		{Key: "filter", Type: String, Help: "The condition that a row must meet."},
		{Key: "primary-keys", Type: String, Help: "Comma-separated columns that replace the source's key."},
		{Key: "partition-keys", Type: String, Help: "Comma-separated columns to partition a created Iceberg or Paimon table by."},
		{Key: "table-options", Type: String, Help: "key=value pairs for a created Iceberg or Paimon table."},
		{Key: "table-options.delimiter", Type: String, Default: ",", Help: "What separates the pairs of table-options."},
		{Key: "converter-after-transform", Type: String, Choices: []string{"SOFT_DELETE"}, Help: "SOFT_DELETE writes a deleted row instead of removing it."},
		{Key: "description", Type: String, Help: "Free text."},
	}
	RouteOptions = Options{
		{Key: "source-table", Type: String, Required: true, Check: checkPattern, Help: "Pattern over the whole source id, with regard to case."},
		{Key: "sink-table", Type: String, Required: true, Help: "The target. $1 and ${name} stand for groups of source-table."},
		{Key: "replace-symbol", Type: String, Help: "Text in sink-table that stands for the source table's name."},
		{Key: "description", Type: String, Help: "Free text."},
	}
	FunctionOptions = Options{
		{Key: "name", Type: String, Required: true, Help: "The function's name in expressions."},
		{Key: "classpath", Type: String, Help: "Its JVM class."},
		{Key: "python-code", Type: String, Ours: true, Help: "Its Python source."},
		{Key: "python-executable", Type: String, Ours: true, Help: "The Python interpreter."},
	}
	ModelOptions = Options{
		{Key: "model-name", Type: String, Required: true, Help: "The model's name in expressions."},
		{Key: "class-name", Type: String, Required: true, Help: "Its JVM class."},
		{Key: "openai.", Type: String, Help: "Settings of the model's client."},
	}
	// TypedModelOptions is the form of a model that Flink CDC takes after 3.6.
	TypedModelOptions = Options{
		{Key: "name", Type: String, Required: true, Ours: true, Help: "The model's name in expressions."},
		{Key: "type", Type: String, Required: true, Ours: true, Help: "Its provider."},
	}
)

// SchemaTags returns the words that the include and exclude lists take.
func SchemaTags() []string {
	var tags []string
	for _, e := range slices.Concat(families["all"], slices.Sorted(maps.Keys(families))) {
		tags = append(tags, string(e))
	}
	return tags
}

func checkPattern(text string) error {
	_, err := ParsePattern(text)
	return err
}

// connector reads the source or the sink.
func (p *parser) connector(kv pair, tables map[string]Options) (*Section, Block) {
	pairs, ok := p.mapping(kv)
	if !ok {
		return &Section{Span: kv.span}, Block{}
	}
	f := form{title: "the " + kv.key, table: BlockOptions}
	if kv.key == "sink" {
		f.others = []string{KeyInclude, KeyExclude}
		changes := &p.file.Pipeline.SchemaChanges
		changes.Include, changes.Exclude = p.schemaTags(&pairs, KeyInclude), p.schemaTags(&pairs, KeyExclude)
	}
	typ := p.connectorType(kv.key, pairs, tables)
	if typ != "" {
		f.title, f.table, f.unknown = "the "+typ+" "+kv.key, slices.Concat(BlockOptions, tables[typ]), Error
	}
	s := p.section(f, kv.span, pairs)
	// What is left is the connector's own.
	s.Values.table = tables[typ]
	delete(s.Values.set, "type")
	delete(s.Values.set, "name")
	return s, Block{Type: typ, Options: s.Values}
}

// connectorType returns "" if the type is missing or unknown.
func (p *parser) connectorType(role string, pairs []pair, tables map[string]Options) string {
	i := slices.IndexFunc(pairs, func(kv pair) bool { return kv.key == "type" && kv.value.Kind == yaml.ScalarNode })
	if i < 0 {
		return ""
	}
	e := &Entry{Key: "type", KeySpan: pairs[i].span}
	if !p.single(e, pairs[i].value) || !p.expand(e, nil) || e.Value == "" {
		return ""
	}
	typ := strings.ToLower(strings.TrimSpace(e.Value))
	if _, ok := tables[typ]; ok {
		return typ
	}
	types := slices.Sorted(maps.Keys(tables))
	x := p.fail(RuleUnknownConnector, e.Span, fmt.Sprintf("there is no %s of type %s", role, quoteKey(e.Value)), "use "+Either(types))
	if near, sure := suggest(typ, types); near != "" {
		x.Help = fmt.Sprintf("did you mean %q?", near)
		if sure && len(e.Variables) == 0 {
			x.Fix = &Edit{e.Span, near}
		}
	}
	return ""
}

func (p *parser) schemaTags(pairs *[]pair, key string) []SchemaEvent {
	kv, ok := take(pairs, key)
	if !ok || isNull(kv.value) {
		return nil
	}
	if kv.value.Kind != yaml.SequenceNode {
		p.fail(RuleShape, kv.span, key+" must be a list", "put it in brackets, as in [drop.column, truncate.table]")
		return nil
	}
	events := []SchemaEvent{}
	option := Option{Key: key, Type: String, Choices: SchemaTags(), Required: true}
	for _, item := range kv.value.Content {
		e := &Entry{Key: key, Option: option, KeySpan: kv.span, Span: kv.span}
		if p.budget >= 0 {
			p.value(&Section{Values: Values{set: map[string]string{}}}, e, p.follow(item))
		}
		if e.Usable {
			events = append(events, SchemaEvent(e.Value))
		}
	}
	return events
}

// settings reads the pipeline block. It comes first, since it makes the Pipeline.
func (p *parser) settings(kv pair) {
	pairs, _ := p.mapping(kv)
	functions, hasFunctions := take(&pairs, KeyFunctions)
	models, hasModels := take(&pairs, KeyModels)
	// Flink CDC passes over unknown keys here, so files that run there may have some.
	f := form{title: "the pipeline block", table: Settings, others: []string{KeyFunctions, KeyModels}, unknown: Warning}
	p.file.Settings = p.section(f, kv.span, pairs)
	p.file.Pipeline = NewPipeline(p.file.Settings.Values)
	if hasFunctions {
		p.items(functions, p.function)
	}
	if hasModels && models.value.Kind == yaml.MappingNode { // Flink CDC takes one model without its dash
		p.model(models.span, p.pairs(models.value))
	} else if hasModels {
		p.items(models, p.model)
	}
}

func (p *parser) function(at Span, pairs []pair) {
	take(&pairs, "options")
	take(&pairs, "python-files")
	f := form{title: "a user-defined function", table: FunctionOptions, others: []string{"options", "python-files"}, unknown: Error}
	if !slices.ContainsFunc(pairs, func(kv pair) bool { return strings.HasPrefix(kv.key, "python-") }) {
		f.table = f.table.With(Option{Key: "classpath", Type: String, Required: true})
	}
	p.addFunction(p.section(f, at, pairs), "name")
}

func (p *parser) model(at Span, pairs []pair) {
	if slices.ContainsFunc(pairs, func(kv pair) bool { return kv.key == "name" || kv.key == "type" }) {
		take(&pairs, "options")
		p.addFunction(p.section(form{title: "a model", table: TypedModelOptions}, at, pairs), "name")
		return
	}
	p.addFunction(p.section(form{title: "a model", table: ModelOptions}, at, pairs), "model-name")
}

func (p *parser) addFunction(s *Section, nameKey string) {
	p.file.Functions = append(p.file.Functions, s)
	p.file.Pipeline.Functions = append(p.file.Pipeline.Functions, s.Values.String(nameKey))
}

func (p *parser) transform(at Span, pairs []pair) {
	s := p.section(form{title: "a transform", table: TransformOptions, unknown: Error}, at, pairs)
	v := s.Values
	options, err := tableOptions(v.String("table-options"), v.String("table-options.delimiter"))
	if err != nil {
		p.fail(RuleInvalidValue, s.At("table-options"), "table-options "+err.Error(), "if a value holds a comma, set table-options.delimiter to something else")
	}
	p.file.Transforms = append(p.file.Transforms, s)
	p.file.Pipeline.Transforms = append(p.file.Pipeline.Transforms, Transform{
		SourceTable:   v.Selector("source-table"),
		Projection:    unlessBlank(v.String("projection")),
		Filter:        unlessBlank(v.String("filter")),
		PrimaryKeys:   columnList(v.List("primary-keys")),
		PartitionKeys: columnList(splitOutside(v.String("partition-keys"), ',')),
		TableOptions:  options,
		SoftDelete:    v.Has("converter-after-transform"),
	})
}

func unlessBlank(text string) string {
	if strings.TrimSpace(text) == "" {
		return ""
	}
	return text
}

func columnList(items []string) []string {
	var names []string
	for _, item := range items {
		if name := strings.Trim(item, "`"); name != "" {
			names = append(names, name)
		}
	}
	return names
}

func tableOptions(text, delimiter string) (map[string]string, error) {
	if strings.TrimSpace(text) == "" {
		return nil, nil
	}
	options := map[string]string{}
	for _, item := range SplitList(text, delimiter) {
		key, value, ok := strings.Cut(item, "=")
		if !ok || strings.TrimSpace(key) == "" {
			return nil, errors.New("must be a list of key=value pairs")
		}
		options[strings.TrimSpace(key)] = strings.TrimSpace(value)
	}
	return options, nil
}

func (p *parser) route(at Span, pairs []pair) {
	// sink-table may name groups of source-table, so that is read first.
	if kv, ok := take(&pairs, "source-table"); ok {
		pairs = slices.Insert(pairs, 0, kv)
	}
	s := p.section(form{title: "a route", table: RouteOptions, unknown: Error}, at, pairs)
	v := s.Values
	r := Route{SinkTable: strings.TrimSpace(v.String("sink-table")), ReplaceSymbol: v.String("replace-symbol"), Description: v.String("description")}
	r.SourceTable, _ = ParsePattern(v.String("source-table"))
	if err := r.check(); err != nil {
		p.fail(RuleInvalidValue, s.At("sink-table"), "sink-table "+err.Error(), "name the target as db.table; $1 stands for the first bracketed group of source-table")
	}
	p.file.Routes = append(p.file.Routes, s)
	p.file.Pipeline.Routes = append(p.file.Pipeline.Routes, r)
}

// check finds what would be wrong with the target whichever table matched.
func (r Route) check() error {
	if r.SourceTable == nil || r.SinkTable == "" {
		return nil
	}
	if r.ReplaceSymbol != "" {
		return checkTableID(strings.ReplaceAll(r.SinkTable, r.ReplaceSymbol, "t"))
	}
	if _, err := r.SourceTable.Expand(change.TableID{}, r.SinkTable); err != nil {
		return err
	}
	return checkTableID(groupReference.ReplaceAllString(r.SinkTable, "t"))
}
