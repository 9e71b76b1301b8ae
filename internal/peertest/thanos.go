//go:build peers || bench

package peertest

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"testing"
)

// Thanos serves two folders of blocks from a pair of Prometheus servers, through
// their sidecars, a querier that merges the pair, and a query frontend that aligns,
// splits and caches. It returns the frontend's base URL.
func Thanos(tb testing.TB, a, b string) string {
	tb.Helper()
	component := func(name string, args ...string) string {
		address := FreeAddress(tb).String()
		start(tb, "bin/thanos", answers("http://"+address+"/-/ready"), append([]string{name, "--http-address=" + address}, args...)...)
		return "http://" + address
	}
	args := []string{"--grpc-address=" + FreeAddress(tb).String(), "--query.replica-label=prometheus_replica"}
	for replica, blocks := range map[string]string{"a": a, "b": b} {
		config := filepath.Join(tb.TempDir(), "prometheus.yml")
		if err := os.WriteFile(config, []byte("global: {external_labels: {prometheus_replica: "+replica+"}}"), 0o600); err != nil {
			tb.Fatal(err)
		}
		endpoint := FreeAddress(tb).String()
		component("sidecar", "--grpc-address="+endpoint, "--prometheus.url="+startPrometheus(tb, "bin/prometheus", blocks, config))
		args = append(args, "--endpoint="+endpoint)
	}
	querier := component("query", args...)
	if err := poll(tb.Context(), func(ctx context.Context) error {
		stores, err := request(ctx, http.MethodGet, querier+"/api/v1/stores", nil)
		if err == nil && bytes.Count(stores, []byte(`"prometheus_replica"`)) < 2 {
			return errors.New(string(stores))
		}
		return err
	}); err != nil {
		tb.Fatalf("the querier lacks a sidecar: %v", err)
	}
	return component("query-frontend", "--query-frontend.downstream-url="+querier,
		"--query-range.response-cache-config={type: IN-MEMORY, config: {max_size: 64MB}}")
}
