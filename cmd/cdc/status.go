package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"cdc/pipeline/engine"
	"cdc/pipeline/ops"
	"cdc/pipeline/stats"
)

type statusOptions struct {
	format, watch   string
	maxLag, timeout time.Duration
}

func (a *app) statusCommand() *cobra.Command {
	var o statusOptions
	cmd := &cobra.Command{
		Use:   "status FILE...",
		Short: "Say how pipelines stand, running or not",
		Long: `Status reads each pipeline's checkpoint and asks its source how far behind that is.
It exits 1 if one is unhealthy: not running, failing, lagging, about to lose its log,
out of reach, or with parked tables or dead letters.`,
		Example: `  cdc status pipelines/*.yaml
  cdc status orders.yaml --format json --max-lag 10s
  cdc status --watch localhost:9249`,
		RunE: func(cmd *cobra.Command, args []string) error { return a.status(cmd.Context(), args, o) },
	}
	flags := cmd.Flags()
	flags.StringVar(&o.format, "format", "text", "text or json")
	flags.DurationVar(&o.maxLag, "max-lag", time.Minute, "the most lag that is healthy")
	flags.DurationVar(&o.timeout, "timeout", 30*time.Second, "how long to wait for a pipeline's servers")
	flags.StringVar(&o.watch, "watch", "", "show the dashboard of the runner that serves --metrics at this `address`")
	for _, other := range []string{"format", "max-lag", "timeout"} {
		cmd.MarkFlagsMutuallyExclusive("watch", other)
	}
	return cmd
}

func (a *app) status(ctx context.Context, paths []string, o statusOptions) error {
	if (len(paths) == 0) == (o.watch == "") {
		return usagef("name either pipeline files or an address to --watch")
	}
	if o.watch != "" {
		return a.watch(ctx, o.watch)
	}
	if err := oneOf("format", o.format, "text", "json"); err != nil {
		return err
	}
	if o.maxLag < 0 || o.timeout <= 0 {
		return usagef("--timeout must be positive, and --max-lag cannot be negative")
	}
	all, loaded := a.survey(ctx, paths, o)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	for i, s := range all {
		s.File = paths[i]
		for j, problem := range s.Problems {
			s.Problems[j] = a.redact(strings.ReplaceAll(problem, context.DeadlineExceeded.Error(), "no answer within --timeout"))
		}
		if s.LastError != nil {
			s.LastError.Message = a.redact(s.LastError.Message)
		}
		if o.format == "text" {
			a.printStatus(s)
		}
	}
	if o.format == "json" {
		encoder := json.NewEncoder(printableJSON{a.out})
		encoder.SetIndent("", "  ")
		if err := encoder.Encode(all); err != nil {
			return err
		}
	}
	switch {
	case !loaded:
		return errReported
	case slices.ContainsFunc(all, func(s *ops.Status) bool { return !s.Healthy }):
		return errFindings
	}
	return nil
}

// survey asks all the pipelines at once, so that one which hangs delays no other. It reports whether every file could be used.
func (a *app) survey(ctx context.Context, paths []string, o statusOptions) (all []*ops.Status, loaded bool) {
	all = make([]*ops.Status, len(paths))
	configs := map[int]engine.Config{}
	for i, path := range paths {
		file, err := a.load(path)
		var cfg engine.Config
		if err == nil {
			cfg, err = a.engineConfig(file)
		}
		switch {
		case err == nil:
			configs[i] = cfg
		case errors.Is(err, errReported):
			all[i] = ops.UnknownStatus("", errors.New("the file has errors"))
		default:
			all[i] = ops.UnknownStatus("", err)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, o.timeout)
	defer cancel()
	var group sync.WaitGroup
	for i, cfg := range configs {
		group.Go(func() {
			operator, err := ops.Operate(ctx, cfg)
			if err != nil {
				all[i] = ops.UnknownStatus(cfg.Pipeline.Name, err)
				return
			}
			defer operator.Close()
			all[i] = operator.Status(ctx, o.maxLag)
			if err := operator.RequireOurs(ctx); err != nil {
				all[i] = ops.UnknownStatus(cfg.Pipeline.Name, err)
			}
		})
	}
	group.Wait()
	return all, len(configs) == len(paths)
}

func (a *app) printStatus(s *ops.Status) {
	line := func(label, format string, args ...any) {
		a.resultf("  %-13s %s", label, strings.ReplaceAll(fmt.Sprintf(format, args...), "\n", "\n"+strings.Repeat(" ", 16)))
	}
	health := "healthy"
	if !s.Healthy {
		health = "UNHEALTHY"
	}
	a.resultf("%s: %s, %s", s.File, s.State, health)
	if s.Pipeline != "" {
		line("pipeline", "%s", s.Pipeline)
	}
	switch owner := s.Owner; {
	case s.State == ops.StateUnknown:
	case owner == nil:
		line("owner", "none")
	case owner.PID == 0:
		line("owner", "a runner that is starting")
	default:
		line("owner", "process %d on %s, for %s (epoch %d)", owner.PID, owner.Host, stats.Span(time.Since(owner.Since)), owner.Epoch)
	}
	if s.Position != "" {
		line("position", "%s, stored %s ago", s.Position, stats.Span(time.Since(s.CommittedAt)))
		line("lag", "%s", lagText(s.Lag))
	}
	const mostCopies = 10
	for _, b := range s.Backfill[:min(len(s.Backfill), mostCopies)] {
		line("backfill", "%s: %s of about %s rows", b.Table, stats.Count(b.Rows), stats.Count(max(b.Estimate, b.Rows)))
	}
	if more := len(s.Backfill) - mostCopies; more > 0 {
		line("backfill", "and %s", counted(more, "more table"))
	}
	if s.Retention != nil {
		line("retention", "%s", retentionText(s.Retention))
	}
	if len(s.Parked) > 0 {
		line("parked", "%s", strings.Join(s.Parked, ", "))
	}
	if s.DeadLetters > 0 {
		line("dead letters", "%s", stats.Count(s.DeadLetters))
	}
	if s.LastError != nil {
		line("last error", "%s ago: %s", stats.Span(time.Since(s.LastError.At)), s.LastError.Message)
	}
	for _, problem := range s.Problems {
		line("problem", "%s", problem)
	}
}

func lagText(lag *ops.Lag) string {
	switch {
	case lag == nil:
		return "unknown"
	case lag.AtMost:
		return "up to " + stats.Span(ops.Seconds(lag.Seconds))
	}
	return stats.Span(ops.Seconds(lag.Seconds))
}

func retentionText(r *ops.Retention) string {
	if r.Lost {
		return "the position is lost"
	}
	text := stats.Bytes(r.Behind) + " behind"
	if r.Held > 0 {
		text += ", " + stats.Bytes(r.Held) + " held for this pipeline"
	}
	if r.Room >= 0 {
		text += ", room for " + stats.Bytes(r.Room) + " more"
	}
	if r.KeepsSeconds > 0 {
		text += ", kept for " + stats.Span(ops.Seconds(r.KeepsSeconds))
	}
	return text
}
