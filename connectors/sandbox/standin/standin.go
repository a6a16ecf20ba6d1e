// Package standin gives a rehearsal its throw-away sources and sinks, and writes to those sources.
// Each type of connector that has a stand-in is one file here and one line of kinds.
package standin

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"cdc/connectors/common"
	"cdc/connectors/sandbox"
	"cdc/pipeline/connect"
	"cdc/pipeline/ops"
	"cdc/pipeline/spec"
)

// kind says how to stand in for one type of connector. A role that it cannot play is nil.
type kind struct {
	// keeps lists the options that carry over from the file, besides the shared ones; one that ends in
	// a dot is a prefix. All others are left behind, so that no address or credential can slip through.
	keeps []string
	// names lists further options that carry over, and for which any name will do if their variable is not set.
	names []string
	// source starts a source with the seed's data or, if that is empty, the tables of s.real.
	source func(ctx context.Context, s *site, seed string) (ops.Workload, error)
	sink   func(ctx context.Context, s *site) error
}

var kinds = map[string]kind{"iceberg": icebergKind, "kafka": kafkaKind, "elasticsearch": elasticsearchKind, "mongodb": mongodbKind, "mysql": mysqlKind, "paimon": paimonKind, "postgres": postgresKind, "sqlite": sqliteKind}

const (
	// spareSink stands in for the sinks that have no kind.
	spareSink = "sqlite"
	anyName   = "sandbox"
	keyMode   = "scan.startup.mode"
)

var shared = []string{
	common.Tables.Key, common.TablesExclude.Key, common.ChunkSize.Key, common.Parallelism.Key,
	common.SchemaChange.Key, common.Metadata.Key, common.TableIdentifier.Key,
}

// Keeps reports whether a stand-in for a type of connector needs the file's value of an option.
func Keeps(typ, key string) bool {
	return slices.ContainsFunc(slices.Concat(shared, kinds[typ].keeps), func(kept string) bool {
		return key == kept || strings.HasSuffix(kept, ".") && strings.HasPrefix(key, kept)
	})
}

// Sandbox is the ops.Sandbox of the built-in connectors.
type Sandbox struct {
	Registry connect.Registry
	// Start starts a server.
	Start func(context.Context, sandbox.Spec) (*sandbox.Server, error)
	// Images replaces the official images, by type of connector.
	Images map[string]string
	// Random seeds the workload.
	Random uint64
	Log    *slog.Logger
}

// site is a stand-in that is being set up.
type site struct {
	*Sandbox
	ops.StandIn
	pipeline *spec.Pipeline
	// real is the file's own block, which may only be read.
	real connect.Config
	// options are those of the stand-in's block.
	options map[string]string
	undo    []func()
	// served says that it has started a server.
	served bool
}

func (b *Sandbox) newSite(p *spec.Pipeline, section *spec.Section, typ string) *site {
	s := &site{Sandbox: b, pipeline: p, real: connect.Config{Pipeline: p.Name, Options: section.Values, Zone: p.Zone, Log: b.Log}}
	s.Block.Type, s.options = typ, section.Values.Prefixed("")
	names := kinds[typ].names
	maps.DeleteFunc(s.options, func(key, _ string) bool { return !Keeps(typ, key) && !slices.Contains(names, key) })
	for _, key := range names {
		if e := section.Entry(key); e != nil && !e.Usable {
			s.options[key] = anyName
		}
	}
	s.Stop = s.stop
	return s
}

func (s *site) stop() {
	for _, undo := range slices.Backward(s.undo) {
		undo()
	}
	s.undo = nil
}

// Source implements ops.Sandbox.
func (b *Sandbox) Source(ctx context.Context, f *spec.File, seed string) (ops.StandIn, ops.Workload, error) {
	typ := f.Pipeline.Source.Type
	connector, _ := b.Registry.Source(typ)
	if connector.Open == nil || kinds[typ].source == nil {
		return ops.StandIn{}, nil, fmt.Errorf("there is no sandbox for the %s source\nhelp: rehearse with a source of type %s", typ, spec.Either(sourceTypes()))
	}
	s := b.newSite(f.Pipeline, f.Source, typ)
	switch mode := s.real.Options.String(keyMode); {
	case mode == "snapshot":
		s.options[keyMode] = mode
	case mode != "initial" && mode != "" && !connector.LogOnly && !Keeps(typ, keyMode):
		s.Notes = append(s.Notes, fmt.Sprintf("%s %s means a place in the real source's log, so the sandbox copies the tables instead", keyMode, mode))
	}
	workload, err := kinds[typ].source(ctx, s, seed)
	standIn, err := s.finish(typ, connector.Options, err)
	return standIn, workload, err
}

func sourceTypes() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(kinds)), func(typ string) bool { return kinds[typ].source == nil })
}

// Sink implements ops.Sandbox.
func (b *Sandbox) Sink(ctx context.Context, f *spec.File) (ops.StandIn, error) {
	typ, why := f.Pipeline.Sink.Type, ""
	switch connector, _ := b.Registry.Sink(typ); {
	case connector.Open == nil:
		why = "cdc does not run it"
	case connector.Forgetful:
		why = "it keeps no rows to compare"
	case kinds[typ].sink == nil:
		why = "it has no server to start"
	}
	var notes []string
	if why != "" {
		notes = []string{fmt.Sprintf("SQLite replaces the %s sink, since %s: its own types, names and limits are not rehearsed", typ, why)}
		typ = spareSink
	}
	s := b.newSite(f.Pipeline, f.Sink, typ)
	s.Notes = notes
	connector, _ := b.Registry.Sink(typ)
	return s.finish(f.Pipeline.Sink.Type, connector.Options, kinds[typ].sink(ctx, s))
}

// finish ends the set-up of the stand-in for the file's type typ.
func (s *site) finish(typ string, table spec.Options, err error) (ops.StandIn, error) {
	if err == nil && s.Images[typ] != "" && !s.served {
		err = fmt.Errorf("--image names %s, for which the sandbox starts no server\nhelp: leave that image out", typ)
	}
	if err == nil {
		s.Block.Options, err = table.Values(s.options)
	}
	if err != nil {
		s.Stop()
		return ops.StandIn{}, err
	}
	return s.StandIn, nil
}

// start starts a server that lasts as long as the stand-in.
func (s *site) start(ctx context.Context, what sandbox.Spec) (*sandbox.Server, error) {
	what.Image = s.Images[s.Block.Type]
	server, err := s.Start(ctx, what)
	if err != nil {
		return nil, err
	}
	s.undo, s.served = append(s.undo, server.Stop), true
	if s.Place = fmt.Sprintf("%s at %s, from %s", server.Kind, server.Addr(), server.Bin); server.Bin == "" {
		s.Place = fmt.Sprintf("%s at %s, in a container", server.Kind, server.Addr())
	}
	return server, nil
}

// newFolder makes a folder that lasts as long as the stand-in.
func (s *site) newFolder() (string, error) {
	dir, err := os.MkdirTemp("", "cdc-"+s.Block.Type+"-")
	if err == nil {
		s.undo = append(s.undo, func() { _ = os.RemoveAll(dir) })
	}
	return dir, err
}

// logIn sets the options of common.Server.
func (s *site) logIn(server *sandbox.Server) {
	maps.Copy(s.options, map[string]string{
		"hostname": server.Host, "port": strconv.Itoa(server.Port), "username": server.User, "password": server.Password,
	})
}

// outlined checks the outline of the real source.
func outlined(script string, err error) error {
	if err == nil && script == "" {
		err = errors.New("no table that the account can see matches tables")
	}
	if err != nil {
		return fmt.Errorf("reading the real source's schema: %w\nhelp: with --seed FILE.sql the sandbox needs no real server", err)
	}
	return nil
}

// Edited returns a stand-in's block with the options that carry over from an edited file.
func Edited(standIn spec.Block, edited spec.Values) (spec.Block, error) {
	options, kept := standIn.Options.Prefixed(""), edited.Prefixed("")
	maps.DeleteFunc(options, func(key, _ string) bool { return Keeps(standIn.Type, key) })
	maps.DeleteFunc(kept, func(key, _ string) bool { return !Keeps(standIn.Type, key) })
	maps.Copy(options, kept)
	var err error
	standIn.Options, err = standIn.Options.Table().Values(options)
	return standIn, err
}
