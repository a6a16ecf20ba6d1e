package plan

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"cdc/pipeline/change"
	"cdc/pipeline/spec"
)

// route returns the sink tables of a source table.
func (p *Plan) route(source change.TableID) ([]change.TableID, error) {
	var ids []change.TableID
	for _, r := range p.file.Routes {
		if !r.SourceTable.Match(source) {
			continue
		}
		id, err := routeTarget(r, source)
		if err != nil {
			return nil, problem("route", "correct the route's sink-table", "the route of %s to %q: %v", source, r.SinkTable, err)
		}
		if id = p.qualify(id, source); !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
		if p.file.FirstMatch {
			break
		}
	}
	if ids != nil {
		return ids, nil
	}
	text := p.file.Sink.Options.String("table.identifier")
	if text == "" && p.schemaOption() != "" {
		return []change.TableID{{Schema: p.schemaOption(), Name: source.Name}}, nil
	}
	if text == "" {
		return []change.TableID{source}, nil
	}
	id, err := defaultTarget(text, source)
	if err != nil {
		return nil, problem("route", `write db.table, or db.\.* to keep each table's name`, "table.identifier %q: %v", text, err)
	}
	return []change.TableID{p.qualify(id, source)}, nil
}

func routeTarget(r spec.Route, source change.TableID) (change.TableID, error) {
	if r.ReplaceSymbol == "" {
		text, err := r.SourceTable.Expand(source, r.SinkTable)
		if err != nil {
			return change.TableID{}, err
		}
		return spec.ParseTableID(text)
	}
	return withName(strings.ReplaceAll(r.SinkTable, r.ReplaceSymbol, nameMark), source)
}

func defaultTarget(text string, source change.TableID) (change.TableID, error) {
	for _, wildcard := range []string{`.\.*`, `.\.+`, `.*`} {
		if database, ok := strings.CutSuffix(text, wildcard); ok {
			return withName(database+"."+nameMark, source)
		}
	}
	return spec.ParseTableID(text)
}

// nameMark stands for a table's name while an id is split, since the name may hold a dot.
const nameMark = "\x00"

func withName(text string, source change.TableID) (change.TableID, error) {
	id, err := spec.ParseTableID(text)
	for _, part := range []*string{&id.Namespace, &id.Schema, &id.Name} {
		*part = strings.ReplaceAll(*part, nameMark, source.Name)
	}
	return id, err
}

// qualify gives a bare name the sink's schema or else the source's, if the sink needs one.
func (p *Plan) qualify(id, source change.TableID) change.TableID {
	if id.Schema != "" {
		return id
	}
	if _, err := p.sinkName(id); err != nil {
		id.Schema = cmp.Or(p.schemaOption(), source.Schema)
	}
	return id
}

func (p *Plan) schemaOption() string {
	if p.kind.SchemaOption == "" {
		return ""
	}
	return p.file.Sink.Options.String(p.kind.SchemaOption)
}

func (p *Plan) sinkName(id change.TableID) (string, error) {
	if p.kind.Name == nil {
		return id.String(), nil
	}
	return p.kind.Name(id)
}

// address spells alike the usual names of one file, and of this machine.
func address(o spec.Values) [3]string {
	host := strings.ToLower(o.String("hostname"))
	if host == "127.0.0.1" || host == "::1" {
		host = "localhost"
	}
	path, _ := filepath.Abs(o.String("path")) // without a working folder, neither file could be opened
	return [3]string{host, o.String("port"), path}
}

// feedLoop returns a test for sink tables that the source would capture. It goes
// by the addresses in the file, so it misses one server under two host names.
func feedLoop(file *spec.Pipeline) func(change.TableID) bool {
	source, sink := file.Source.Options, file.Sink.Options
	same := file.Source.Type == file.Sink.Type && (sink.Has("hostname") || sink.Has("path"))
	same = same && address(source) == address(sink)
	tables, excluded := source.Selector("tables"), source.Selector("tables.exclude")
	if !same || tables == nil {
		return func(change.TableID) bool { return false }
	}
	database := sink.String("database")
	if named := source.String("database-name"); named != "" {
		tables = tables.Within(named, source.String("schema-name"))
	}
	return func(id change.TableID) bool {
		id.Namespace = database
		if sink.Has("path") { // a file has no databases: it joins the parts into one name
			id = change.TableID{Schema: "main", Name: strings.Join(id.Parts(), "_")}
		}
		return tables.Match(id) && !excluded.Match(id)
	}
}
