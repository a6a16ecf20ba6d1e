package main

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"cdc/pipeline/flink"
	"cdc/pipeline/stats"
	"cdc/tui/dashboard"
	"cdc/tui/theme"
)

const (
	topInterval = time.Second
	// The cluster fetches metrics only once it is asked for them, so a single reading waits for that, up to topPatience.
	topSettle, topPatience = 3, 15
	topWidth               = 120
)

func (a *app) flinkTopCommand() *cobra.Command {
	return onFlinkJob(&cobra.Command{
		Use:   "top URL",
		Short: "Show the dashboard of any Flink job",
		Long: `Top shows each operator's busy and backpressured time, skew and watermark, the checkpoints and restarts,
the bottleneck, and the common failures that metrics can show. With no terminal it prints one reading.`,
		Example: `  cdc flink top localhost:8081
  cdc flink top http://flink.internal:8081 --job orders`,
	}, func(ctx context.Context, client *flink.Client, job flink.JobInfo) error {
		watcher := client.Watch(job.ID)
		cfg := dashboard.Config{
			Label: "Flink at " + client.URL.Host, Flink: true, Interval: topInterval,
			Snapshot: func() (stats.Snapshot, error) { return watcher.Snapshot(ctx) },
		}
		if a.interactive() {
			return show(ctx, a.screen(cfg))
		}
		var snapshots []stats.Snapshot
		for tick := time.Tick(topInterval); len(snapshots) < topPatience; {
			s, err := cfg.Snapshot()
			if err != nil {
				return err
			}
			if snapshots = append(snapshots, s); s.Phase != stats.Streaming || watcher.Readings() >= topSettle {
				break
			}
			<-tick
		}
		cfg.Theme = theme.New(a.color(a.out))
		_, err := a.out.WriteString(strings.Join(dashboard.Still(cfg, topWidth, snapshots), "\n") + "\n")
		return err
	})
}
