package iceberg

import (
	"testing"

	"cdc/connectors/conformance/sinktest"
)

func TestSink(t *testing.T) {
	sinktest.Run(t, Sink, func(t *testing.T) sinktest.Place {
		return sinktest.Place{Options: map[string]string{keyWarehouse: t.TempDir(), keyCompactEach: "3"}, Sever: sinktest.SeverLease}
	})
}

func TestAPausedRunnerChangesNothing(t *testing.T) {
	sinktest.Pauses(t, Sink, func(t *testing.T) map[string]string { return map[string]string{keyWarehouse: t.TempDir()} }, false)
}
