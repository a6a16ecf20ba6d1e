package lint_test

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"flag"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
	_ "modernc.org/sqlite"

	"cdc/connectors"
	"cdc/connectors/common"
	"cdc/lint"
	"cdc/pipeline/connect"
	"cdc/pipeline/expr"
	"cdc/pipeline/spec"
)

var update = flag.Bool("update", false, "rewrite the fixtures' output and the reference pages")

func noEnv(string) (string, bool) { return "", false }

func offline(target lint.Target) *lint.Linter {
	return lint.New(connectors.Registry(), lint.Config{Target: target, AllowUnset: true, Env: noEnv})
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func render(files ...*spec.File) string {
	var b strings.Builder
	_ = lint.WriteText(&b, files, false)
	return b.String()
}

// inShop moves the test to a folder that holds shop.db.
func inShop(t *testing.T) {
	t.Chdir(t.TempDir())
	db := must(sql.Open("sqlite", "shop.db"))
	defer db.Close()
	must(db.Exec("CREATE TABLE users (id INTEGER PRIMARY KEY, name TEXT, email TEXT)"))
}

// Each rule has a fixture: a word that says how to lint, the files, and what the rule prints about them.
func TestRules(t *testing.T) {
	for _, r := range lint.Rules() {
		path := must(filepath.Abs(filepath.Join("testdata", "rules", r.Name+".txtar")))
		t.Run(r.Name, func(t *testing.T) {
			fixture := must(txtar.ParseFile(path))
			last := len(fixture.Files) - 1
			files := lintFixture(t, strings.TrimSpace(string(fixture.Comment)), fixture.Files[:last])
			for _, f := range files {
				f.Findings = slices.DeleteFunc(f.Findings, func(x spec.Finding) bool { return x.Rule != r.Name })
			}
			got, want := render(files...), &fixture.Files[last].Data
			if *update {
				*want = []byte(got)
				_ = os.WriteFile(path, txtar.Format(fixture), 0o644)
			}
			if got == "" || got != string(*want) {
				t.Errorf("got:\n%s\nwant:\n%s", got, *want)
			}
		})
	}
}

func lintFixture(t *testing.T, mode string, sources []txtar.File) []*spec.File {
	config := lint.Config{AllowUnset: mode != "running", Env: noEnv}
	if mode == "flink" {
		config.Target = lint.Flink
	}
	registry := connectors.Registry()
	registry.Sources = append(registry.Sources, connect.SourceKind{
		Type: "careless", Options: common.Server(1),
		Open: func(_ context.Context, c connect.Config) (connect.Source, error) {
			return nil, errors.New("no answer for password " + c.Options.String("password"))
		},
	})
	linter := lint.New(registry, config)
	var files []*spec.File
	for _, source := range sources {
		if mode == "padded" {
			source.Data = append(source.Data, bytes.Repeat([]byte("\n"), spec.MaxSize)...)
		}
		f := linter.Check(source.Name, source.Data)
		if mode == "connect" {
			inShop(t)
			must(0, linter.Connect(t.Context(), f, slog.New(slog.DiscardHandler)))
		}
		files = append(files, f)
	}
	linter.CheckTogether(files)
	return files
}

func TestReferenceIsCurrent(t *testing.T) {
	var schema strings.Builder
	must(0, lint.WriteSchema(&schema, connectors.Registry()))
	for name, want := range map[string]string{
		"options.md": lint.OptionsPage(connectors.Registry()), "rules.md": lint.RulesPage(),
		"functions.md": expr.Reference(), "pipeline.schema.json": schema.String(),
	} {
		path := filepath.Join("..", "docs", "reference", name)
		if *update {
			must(0, os.WriteFile(path, []byte(want), 0o644))
		}
		if got, _ := os.ReadFile(path); string(got) != want {
			t.Errorf("docs/reference/%s is stale; run: go test ./lint -run Reference -update", name)
		}
	}
}

func TestOptionTablesAreSound(t *testing.T) {
	parser := connectors.Registry().Parser()
	for role, tables := range map[string]map[string]spec.Options{"source": parser.Sources, "sink": parser.Sinks, "block": {"pipeline": spec.Settings}} {
		for typ, table := range tables {
			seen := map[string]bool{}
			for _, o := range table {
				for _, key := range o.Spellings() {
					if seen[key] {
						t.Errorf("%s %s declares %s twice", typ, role, key)
					}
					seen[key] = true
				}
				if o.Help+o.NoEffect+o.Refused == "" {
					t.Errorf("%s %s does not explain %s", typ, role, o.Key)
				}
				if _, err := (spec.Options{o}).Values(map[string]string{o.Key: o.Default}); o.Default != "" && err != nil {
					t.Errorf("%s %s has a bad default: %v", typ, role, err)
				}
			}
		}
	}
}

func TestEveryNameIsOneRule(t *testing.T) {
	for _, r := range slices.Concat(lint.Rules(), lint.Checks()) {
		if found := lint.FindRule(r.Name); found == nil || *found != *r {
			t.Errorf("%s is explained as %v", r.Name, found)
		}
	}
}

func TestModelWithNameAndType(t *testing.T) {
	text := "source: {type: values}\nsink: {type: values}\npipeline:\n  model:\n    name: chat\n    type: dummy\n    options: {retries: 3}\n"
	if f := offline(lint.Local).Check("p.yaml", []byte(text)); f.Failed() || !slices.Equal(f.Pipeline.Functions, []string{"chat"}) {
		t.Error(f.Pipeline.Functions, render(f))
	}
}

func TestPasswordInAddressWithoutScheme(t *testing.T) {
	f := offline(lint.Local).Check("p.yaml", []byte("source:\n  type: mysql\n  port: app:hunter2@tcp(db:3306)/shop\n"))
	if got := render(f); !strings.Contains(got, "app:****@tcp") || strings.Contains(got, "hunter2") {
		t.Error(got)
	}
}

func TestTableOptionsCountInTheLakes(t *testing.T) {
	for sink, idle := range map[string]bool{
		"{type: iceberg, catalog.properties.type: hadoop, catalog.properties.warehouse: /lake}": false,
		"{type: paimon, catalog.properties.warehouse: /lake}":                                   false,
		"{type: sqlite, path: sink.db}":                                                         true,
	} {
		text := "source: {type: sqlite, path: a.db, tables: main.a}\ntransform: [{source-table: main.a, table-options: owner=us}]\nsink: " + sink
		if got := render(offline(lint.Local).Check("a.yaml", []byte(text))); strings.Contains(got, "table-options has no effect") != idle {
			t.Errorf("%s: %s", sink, got)
		}
	}
}
