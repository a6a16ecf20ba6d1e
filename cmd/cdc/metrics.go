package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"time"

	"cdc/pipeline/stats"
	"cdc/pipeline/stats/metrics"
	"cdc/tui/dashboard"
)

const metricsTimeout = 5 * time.Second

// serveMetrics serves a pipeline's measurements until stop is called.
func (a *app) serveMetrics(ctx context.Context, address string, snapshot func() stats.Snapshot) (stop func(), err error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("--metrics: %w\nhelp: give a free HOST:PORT, such as 127.0.0.1:9249", err)
	}
	server := &http.Server{
		Handler:           metrics.Handler(func() stats.Snapshot { return a.redacted(snapshot()) }),
		ReadHeaderTimeout: metricsTimeout, WriteTimeout: time.Minute, IdleTimeout: 5 * time.Minute,
	}
	log := a.logger(a.err)
	log.Info("serving metrics", "address", listener.Addr().String())
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			log.Error("the metrics server has stopped", "error", err)
		}
	}()
	return func() { _ = server.Close() }, nil
}

// redacted masks secrets in the parts of a snapshot that quote errors.
func (a *app) redacted(s stats.Snapshot) stats.Snapshot {
	s.LastError, s.Notes = a.redact(s.LastError), slices.Clone(s.Notes)
	for i, n := range s.Notes {
		s.Notes[i].What, s.Notes[i].Done = a.redact(n.What), a.redact(n.Done)
	}
	return s
}

// watch shows the dashboard of a runner that serves --metrics at address, or lines of progress with no terminal.
func (a *app) watch(ctx context.Context, address string) error {
	fetch := func() (stats.Snapshot, error) {
		ctx, cancel := context.WithTimeout(ctx, metricsTimeout)
		defer cancel()
		return metrics.Fetch(ctx, address)
	}
	if _, err := fetch(); err != nil {
		return fmt.Errorf("%w\nhelp: --watch takes the address given to cdc run --metrics", err)
	}
	if a.interactive() {
		return show(ctx, a.screen(dashboard.Config{Label: "read-only", Snapshot: fetch}))
	}
	var window stats.Window
	for {
		s, err := fetch()
		if ctx.Err() != nil {
			return nil
		}
		if err != nil {
			return err
		}
		if _, err := fmt.Fprintln(a.out, progress(window.Add(s))); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(copyProgress):
		}
	}
}
