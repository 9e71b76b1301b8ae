//go:build peers

package dashboards_test

import (
	"testing"

	"gpubooster/internal/peertest"
)

func TestPeerPrometheusAnswersEveryPanel(t *testing.T) {
	f := newFleet(t)
	t.Run("3.16", func(t *testing.T) { f.check(t, peertest.Prometheus3(t, f.blocks)) })
	t.Run("2.42", func(t *testing.T) { f.check(t, peertest.Prometheus2(t, f.blocks)) })
}
