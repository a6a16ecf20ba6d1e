package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"cdc/pipeline/flink"
	"cdc/pipeline/ops"
)

func (a *app) flinkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "flink",
		Short: "Take a pipeline to an Apache Flink cluster, and watch it there",
		Long: `These commands translate a pipeline for Flink CDC 3.6, submit it, and operate any Flink job through the
cluster's REST API. They work with Flink 1.20 and 2.x.`,
		Example: `  cdc flink export orders.yaml > flink.yaml
  cdc flink submit orders.yaml --url localhost:8081 --resume
  cdc flink top localhost:8081`,
	}
	asGroup(cmd)
	cmd.AddCommand(a.flinkExportCommand(), a.flinkSubmitCommand(), a.flinkTopCommand(), a.flinkRecallCommand(),
		a.flinkTriggerCommand("savepoint", "Take a savepoint of a Flink job, and print its path", (*flink.Client).Savepoint),
		a.flinkTriggerCommand("stop", "Stop a Flink job with a savepoint, and print its path", (*flink.Client).Stop))
	return cmd
}

// onFlinkJob makes a command whose argument is a cluster's address run on one of its jobs.
func onFlinkJob(cmd *cobra.Command, do func(context.Context, *flink.Client, flink.JobInfo) error) *cobra.Command {
	name := cmd.Flags().String("job", "", "the job's id or `name`, if the cluster has several and URL names none")
	cmd.Args = operands
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		client, err := flink.NewClient(args[0])
		if err != nil {
			return usageError{err}
		}
		job, err := client.Find(cmd.Context(), *name)
		if err != nil {
			return err
		}
		return do(cmd.Context(), client, job)
	}
	return cmd
}

func (a *app) flinkTriggerCommand(verb, short string, trigger func(*flink.Client, context.Context, string, string) (string, error)) *cobra.Command {
	cmd := &cobra.Command{
		Use: verb + " URL", Short: short,
		Example: "  cdc flink " + verb + " http://localhost:8081 --job orders --dir s3://lake/savepoints",
	}
	dir := cmd.Flags().String("dir", "", "the `folder` to write to, as the cluster names it (default: the cluster's setting)")
	return onFlinkJob(cmd, func(ctx context.Context, client *flink.Client, job flink.JobInfo) error {
		if job.State != "RUNNING" {
			return fmt.Errorf("job %q is %s, and only a running job can take a savepoint", job.Name, job.State)
		}
		path, err := trigger(client, ctx, job.ID, *dir)
		if err == nil {
			a.resultf("%s", path)
		}
		return err
	})
}

func (a *app) flinkRecallCommand() *cobra.Command {
	var neverRan bool
	cmd := &cobra.Command{
		Use:   "recall FILE",
		Short: "Take back a pipeline that was handed over to Flink",
		Long: `Recall undoes --resume, so that cdc runs the pipeline again. Stop the Flink job first.
The next run copies every table over what Flink wrote, unless --never-ran says that it wrote nothing.
Give that run --resnapshot, or it also replays the log from the hand-over.`,
		Example: `  cdc flink stop http://localhost:8081 --job orders
  cdc flink recall orders.yaml
  cdc run orders.yaml --resnapshot`,
		Args: operands,
		RunE: a.operate(func(ctx context.Context, o *ops.Operator, _ []string) error {
			state, err := o.Checkpoint(ctx)
			if err != nil {
				return err
			}
			if state.Handover == nil {
				a.resultf("there is nothing to recall: the pipeline has not been handed over")
				return nil
			}
			if err := a.confirm(ctx, "cdc cannot see Flink's job, and the two must not write together. Is it stopped?"); err != nil {
				return err
			}
			if err := o.Recall(ctx, !neverRan); err != nil {
				return err
			}
			if neverRan {
				a.resultf("recalled; start it with cdc run")
			} else {
				a.resultf("recalled; start it with cdc run --resnapshot, which does not replay the changes that Flink has written")
			}
			return nil
		}),
	}
	cmd.Flags().BoolVar(&neverRan, "never-ran", false, "the Flink job never started, so go on from the checkpoint with no copy")
	return cmd
}
