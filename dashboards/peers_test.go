//go:build peers

package dashboards_test

import (
	"testing"

	"gpubooster/internal/peertest"
)

func TestPeerStoresAnswerEveryPanel(t *testing.T) {
	f := newFleet(t)
	for _, store := range peertest.Stores() {
		t.Run(store.Name, func(t *testing.T) { f.check(t, store.Start(t, f.blocks)) })
	}
}
