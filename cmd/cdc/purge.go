package main

import (
	"context"

	"github.com/spf13/cobra"

	"cdc/pipeline/ops"
)

func (a *app) purgeCommand() *cobra.Command {
	all := []string{ops.KeptColumns, ops.KeptSetAside, ops.KeptDeadLetters}
	var kinds []string
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "purge FILE",
		Short: "Erase what the pipeline has kept on purpose",
		Long: `Purge shows, and then erases from the sink, the columns that the source has dropped, the tables of rows
that were set aside, and the dead letters. The pipeline must be stopped, except for --dry-run.`,
		Example: `  cdc purge orders.yaml --dry-run
  cdc purge orders.yaml --only set-aside --yes`,
		Args: operands,
		PreRunE: func(*cobra.Command, []string) error {
			if len(kinds) == 0 {
				return oneOf("only", "", all...)
			}
			for _, kind := range kinds {
				if err := oneOf("only", kind, all...); err != nil {
					return err
				}
			}
			return nil
		},
		RunE: a.operate(func(ctx context.Context, o *ops.Operator, _ []string) error { return a.purge(ctx, o, kinds, dryRun) }),
	}
	cmd.Flags().StringSliceVar(&kinds, "only", all, "the `kinds` to erase")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "show what would be erased, and stop")
	return cmd
}

func (a *app) purge(ctx context.Context, o *ops.Operator, kinds []string, dryRun bool) error {
	p, err := o.PlanPurge(ctx, kinds)
	if err != nil {
		return err
	}
	if len(p.Items) == 0 {
		a.resultf("there is nothing to purge")
		return nil
	}
	a.list("to erase from the sink:", p.Items)
	if dryRun {
		return nil
	}
	if err := o.RequireStopped(ctx); err != nil {
		return err
	}
	if err := a.confirm(ctx, "Erase these for good?"); err != nil {
		return err
	}
	if err := o.Purge(ctx, p); err != nil {
		return err
	}
	a.resultf("erased")
	return nil
}

// list prints items under a heading, if there are any.
func (a *app) list(heading string, items []string) {
	if len(items) > 0 {
		a.resultf("%s", heading)
	}
	for _, item := range items {
		a.resultf("  %s", item)
	}
}
