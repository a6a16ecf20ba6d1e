package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/charmbracelet/x/ansi"
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"cdc/lint"
	"cdc/pipeline/spec"
)

type lintOptions struct {
	connect, fix, printSchema, listRules bool
	explain                              string
}

func (a *app) lintCommand() *cobra.Command {
	var o lintOptions
	cmd := &cobra.Command{
		Use:   "lint FILE...",
		Short: "Check pipeline files",
		Long: `Check pipeline files, and with --connect the servers that they name. A FILE of - is standard input.

Only errors make it exit 1. A comment "# cdc:ignore RULE" silences a warning or a note on its line or the next.`,
		Example: `  cdc lint orders.yaml
  cdc lint --connect orders.yaml
  cdc lint --target flink --format github pipelines/*.yaml
  cdc lint --explain merged-keys`,
		RunE: func(cmd *cobra.Command, paths []string) error {
			if err := alone(cmd, paths, "print-schema", "list-rules", "explain"); err != nil {
				return err
			}
			switch {
			case o.printSchema:
				return lint.WriteSchema(a.out, a.registry)
			case o.listRules:
				return listRules(a.out)
			case cmd.Flags().Changed("explain"):
				return explainRule(a.out, o.explain)
			case len(paths) == 0:
				return usagef("name a pipeline file to check")
			}
			return a.lint(cmd, o, paths)
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&o.connect, "connect", false, "also ask the real servers, changing nothing")
	flags.BoolVar(&o.fix, "fix", false, "apply the safe fixes to the files")
	flags.String("target", string(lint.Local), "what will run the pipeline: local or flink")
	flags.String("format", "text", "text, json, sarif or github")
	flags.StringSlice("ignore", nil, "`rules` whose warnings and notes to leave out")
	flags.StringVar(&o.explain, "explain", "", "describe a `rule`")
	flags.BoolVar(&o.listRules, "list-rules", false, "list the rules")
	flags.BoolVar(&o.printSchema, "print-schema", false, "print the JSON Schema of a pipeline file")
	for _, name := range []string{"target", "format"} {
		_ = a.settings.BindPFlag("lint."+name, flags.Lookup(name)) // it fails only for a nil flag
	}
	return cmd
}

func (a *app) lint(cmd *cobra.Command, o lintOptions, paths []string) error {
	target, format := a.settings.GetString("lint.target"), a.settings.GetString("lint.format")
	if err := errors.Join(oneOf("target", target, string(lint.Local), string(lint.Flink)), oneOf("format", format, "text", "json", "sarif", "github")); err != nil {
		return err
	}
	if o.fix && slices.Contains(paths, "-") {
		return usagef("--fix needs a file to write to, not standard input")
	}
	ignore, _ := cmd.Flags().GetStringSlice("ignore")
	ignore = append(ignore, a.ignoredRules()...)
	for _, name := range ignore {
		if lint.FindRule(name) == nil {
			return fmt.Errorf("there is no rule %q to ignore\nhelp: %s", name, lint.NearestRule(name))
		}
	}
	linter := lint.New(a.registry, lint.Config{Target: lint.Target(target), Ignore: ignore, AllowUnset: !o.connect})

	results, err := a.lintFiles(cmd.Context(), linter, paths, o.fix)
	if err != nil {
		return err
	}
	files, unread := a.saveFixes(results)
	a.files = files
	linter.CheckTogether(files)
	if o.connect {
		for _, f := range files {
			if err := linter.Connect(cmd.Context(), f, a.logger(a.err)); err != nil {
				return err
			}
		}
	}
	if err := errors.Join(a.writeFindings(format, files), unread); err != nil {
		return err
	}
	if slices.ContainsFunc(files, (*spec.File).Failed) {
		return errFindings
	}
	return nil
}

// ignoredRules is the setting lint.ignore, which a variable gives as one text.
func (a *app) ignoredRules() []string {
	return spec.SplitList(strings.Join(a.settings.GetStringSlice("lint.ignore"), ","), ",")
}

// linted is the outcome for one path: a file or an error, and the text after any fixes.
type linted struct {
	file    *spec.File
	err     error
	content []byte
	fixes   int
}

// lintFiles checks each path once. It writes nothing, so it can be abandoned when ctx ends.
func (a *app) lintFiles(ctx context.Context, linter *lint.Linter, paths []string, fix bool) ([]linted, error) {
	seen := map[string]bool{}
	paths = slices.DeleteFunc(paths, func(path string) bool {
		again := seen[filepath.Clean(path)]
		seen[filepath.Clean(path)] = true
		return again
	})
	results, done := make([]linted, len(paths)), make(chan error, 1)
	go func() {
		var group errgroup.Group
		group.SetLimit(runtime.GOMAXPROCS(0))
		for i, path := range paths {
			group.Go(func() error {
				results[i] = a.lintFile(linter, path, fix)
				return nil
			})
		}
		done <- group.Wait()
	}()
	select {
	case err := <-done:
		return results, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (a *app) lintFile(linter *lint.Linter, path string, fix bool) (r linted) {
	if r.content, r.err = a.readPipeline(path); r.err != nil {
		return r
	}
	if fix {
		r.content, r.fixes = linter.Fix(path, r.content)
	}
	r.file = linter.Check(path, r.content)
	return r
}

// saveFixes writes the fixed files in place, so that links, owner and mode stay.
// It returns the files that went well, and the errors of the others.
func (a *app) saveFixes(results []linted) (files []*spec.File, err error) {
	for _, r := range results {
		if r.fixes > 0 {
			if r.err = os.WriteFile(r.file.Name, r.content, 0o600); r.err == nil {
				a.sayf("%s: fixed %s", lint.Printable(r.file.Name), counted(r.fixes, "finding"))
			}
		}
		if err = errors.Join(err, r.err); r.err == nil {
			files = append(files, r.file)
		}
	}
	return files, err
}

func (a *app) writeFindings(format string, files []*spec.File) error {
	switch format {
	case "json":
		return lint.WriteJSON(printableJSON{a.out}, files)
	case "sarif":
		return lint.WriteSARIF(printableJSON{a.out}, files)
	case "github":
		return lint.WriteGitHub(a.out, files)
	}
	err := lint.WriteText(a.out, files, a.color(a.out))
	if len(files) > 0 {
		a.sayf("%s", findingCounts(files))
	}
	return err
}

func findingCounts(files []*spec.File) string {
	counts, fixable := map[spec.Severity]int{}, 0
	for _, f := range files {
		for _, x := range f.Findings {
			counts[x.Severity]++
			if x.Fix != nil {
				fixable++
			}
		}
	}
	line := fmt.Sprintf("%s checked: %s, %s, %s", counted(len(files), "file"),
		counted(counts[spec.Error], "error"), counted(counts[spec.Warning], "warning"), counted(counts[spec.Note], "note"))
	if fixable > 0 {
		line += fmt.Sprintf("; --fix mends %d", fixable)
	}
	return line
}

func listRules(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, r := range slices.Concat(lint.Rules(), lint.Checks()) {
		fmt.Fprintf(table, "%s\t%s\t%s\n", r.Name, r.Severity, r.Summary)
	}
	return table.Flush()
}

func explainRule(w io.Writer, name string) error {
	r := lint.FindRule(name)
	if r == nil {
		return fmt.Errorf("there is no rule %q\nhelp: %s", name, lint.NearestRule(name))
	}
	const width = 80
	_, err := fmt.Fprintf(w, "%s (%s)\n\n%s\n\n%s\n", r.Name, r.Severity, r.Summary, ansi.Wordwrap(r.Why, width, ""))
	return err
}
