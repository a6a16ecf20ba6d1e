package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"cdc/pipeline/engine"
	"cdc/pipeline/ops"
	"cdc/pipeline/spec"
)

type runOptions struct {
	untilCaughtUp, adopt, standby, resnapshot bool
	savepoint                                 string
	skip                                      string
	metrics                                   string
}

func (a *app) runCommand() *cobra.Command {
	var o runOptions
	cmd := &cobra.Command{
		Use:   "run FILE",
		Short: "Run a pipeline without a dashboard",
		Long: `Run copies the tables, follows the source's log and keeps the sink equal to the source.
It resumes from the checkpoint in the sink. SIGINT or SIGTERM commits what has arrived and stops.`,
		Example: `  cdc run orders.yaml
  cdc run orders.yaml --until-caught-up`,
		Args: operands,
		RunE: func(cmd *cobra.Command, args []string) error { return a.run(cmd.Context(), args[0], o) },
	}
	flags := cmd.Flags()
	flags.BoolVar(&o.untilCaughtUp, "until-caught-up", false, "exit once the sink holds all that the source had committed at the start")
	flags.BoolVar(&o.adopt, "adopt", false, "take over sink tables that hold rows, or a slot, that this pipeline does not own")
	flags.BoolVar(&o.standby, "standby", false, "wait, and take over when the pipeline's owner dies")
	flags.BoolVar(&o.resnapshot, "resnapshot", false, "give up the stored position and copy every table over the sink's rows")
	flags.StringVar(&o.skip, "skip-table", "", "park the `tables` that match, until they are backfilled")
	flags.StringVar(&o.metrics, "metrics", "", "serve Prometheus metrics, health and the dashboard's data at this `host:port`")
	flags.StringVarP(&o.savepoint, "from-savepoint", "s", "", "resume from the savepoint in this `file`, not from the sink's checkpoint")
	cmd.MarkFlagsMutuallyExclusive("from-savepoint", "resnapshot")
	return cmd
}

func (a *app) run(ctx context.Context, path string, o runOptions) error {
	file, err := a.load(path)
	if err != nil {
		return err
	}
	cfg, err := a.engineConfig(file)
	if err != nil {
		return err
	}
	advise(cfg.Log, file)
	cfg.UntilCaughtUp, cfg.Adopt, cfg.Standby, cfg.Resnapshot = o.untilCaughtUp, o.adopt, o.standby, o.resnapshot
	if o.skip != "" {
		if cfg.Skip, err = ops.MatchTables(o.skip); err != nil {
			return usagef("--skip-table: %v", err)
		}
	}
	if o.savepoint != "" {
		if cfg.Savepoint, err = ops.ReadSavepoint(o.savepoint); err != nil {
			return err
		}
	}
	e := engine.New(cfg)
	if o.metrics != "" {
		stop, err := a.serveMetrics(ctx, o.metrics, e.Snapshot)
		if err != nil {
			return err
		}
		defer stop()
	}
	return a.runHeadless(ctx, e)
}

// engineConfig finds a file's connectors, and refuses what only Flink can run.
func (a *app) engineConfig(file *spec.File) (engine.Config, error) {
	p := file.Pipeline
	cfg := engine.Config{Pipeline: p, Log: a.logger(a.err)}
	cfg.Source, _ = a.registry.Source(p.Source.Type)
	cfg.Sink, _ = a.registry.Sink(p.Sink.Type)
	const help = "\nhelp: run it on Flink CDC, or choose another type; cdc lint checks either"
	switch {
	case cfg.Source.Open == nil:
		return cfg, fmt.Errorf("cdc does not run the %s source itself"+help, p.Source.Type)
	case cfg.Sink.Open == nil:
		return cfg, fmt.Errorf("cdc does not run the %s sink itself"+help, p.Sink.Type)
	}
	return cfg, nil
}
