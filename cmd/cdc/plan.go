package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"cdc/pipeline/ops"
)

func (a *app) planCommand() *cobra.Command {
	var ddl, format string
	var noSink bool
	cmd := &cobra.Command{
		Use:   "plan FILE",
		Short: "Show what a run would create and change at the sink",
		Long: `Shows where each source table goes, with its columns, types and key, the DDL that a run would
execute at the sink, and what it would copy. It changes nothing on either server.

With --ddl it says what each statement of a migration would do to the running pipeline.
It exits 1 if the pipeline would stop or not start, and 2 if a statement is not understood.`,
		Example: "  cdc plan orders.yaml\n  cdc plan orders.yaml --ddl migration.sql --no-sink",
		Args:    operands,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := oneOf("format", format, "text", "json"); err != nil {
				return err
			}
			f, err := a.load(args[0])
			if err != nil {
				return err
			}
			config := ops.PlanConfig{Pipeline: f.Pipeline, Registry: a.registry, Log: a.logger(a.err), NoSink: noSink}
			advise(config.Log, f)
			if cmd.Flags().Changed("ddl") {
				if config.Migration, err = a.readMigration(ddl); err != nil {
					return err
				}
			}
			report, err := ops.Plan(cmd.Context(), config)
			if err != nil {
				return err
			}
			return errors.Join(a.writePlan(report, format, ddl), planVerdict(report))
		},
	}
	cmd.Flags().StringVar(&ddl, "ddl", "", "preview the source migration in this SQL `file` (- is standard input)")
	cmd.Flags().StringVar(&format, "format", "text", "text or json")
	cmd.Flags().BoolVar(&noSink, "no-sink", false, "do not connect to the sink; take it for empty")
	return cmd
}

func (a *app) readMigration(path string) (*string, error) {
	read := os.ReadFile
	if path == "-" {
		read = func(string) ([]byte, error) { return io.ReadAll(a.in) }
	}
	content, err := read(path)
	return new(string(content)), err
}

func (a *app) writePlan(r *ops.PlanReport, format, ddl string) error {
	// Only sentences can quote a value of the file. Masking names too would garble a table called like a password.
	for i := range r.Problems {
		r.Problems[i].Message = a.redact(r.Problems[i].Message)
	}
	for _, s := range r.Migration {
		for i := range s.Notes {
			s.Notes[i] = a.redact(s.Notes[i])
		}
	}
	if format == "json" {
		out := json.NewEncoder(printableJSON{a.out})
		out.SetIndent("", "  ")
		out.SetEscapeHTML(false)
		return out.Encode(r)
	}
	_, err := io.WriteString(a.out, planText(r, ddl, a.color(a.out)))
	return err
}

func planVerdict(r *ops.PlanReport) error {
	if len(r.Problems) > 0 || r.Count(ops.Stops) > 0 {
		return errFindings
	}
	if n := r.Count(ops.NotUnderstood); n > 0 {
		return fmt.Errorf("%s not understood, so the pipeline may or may not stop\nhelp: try the migration on a copy of the source", counted(n, "statement"))
	}
	return nil
}
