package service

import (
	"fmt"
	"testing"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/analyzer"
	"gpubooster/internal/config"
	"gpubooster/internal/fleettest"
)

// awkward is a model's name that would be markup, or further parameters, if it were not escaped.
const awkward = `</script><img src=x onerror="alert(1)">&start=1#a|b`

const (
	historyLength = 2 * time.Hour
	failingPod    = "chat-7d9f8b6c5d-x2k8p"
)

// troubledFleet returns two hours of so many deployments, and further time for tests on a clock that moves.
// One pod of chat restarts, and fails its requests from then on. The second deployment is down for ten
// minutes. The rest are well, and have so many replicas each.
func troubledFleet(deployments, replicas int, further time.Duration) *fleettest.Fleet {
	f, well := fleettest.New(historyLength+further), fleettest.Healthy(2)
	waves := func(at time.Duration) fleettest.Work { return fleettest.Healthy(2 + float64(at/(10*time.Minute)%3)/2) }
	failing := well
	failing.Rate, failing.Failures = 1, 1
	add := func(p fleettest.Pod) {
		f.Add(p)
		f.AddGPU(p, fmt.Sprint("GPU-", len(f.Series), "-", len(f.Series)%7), 70, 90)
	}
	add(fleettest.Pod{Name: "chat-7d9f8b6c5d-b4n7q", Model: "chat", Work: waves})
	add(fleettest.Pod{Name: "chat-7d9f8b6c5d-m9w2z", Model: "chat", Work: waves})
	add(fleettest.Pod{Name: failingPod, Model: "chat", Work: func(at time.Duration) fleettest.Work {
		if at >= 95*time.Minute {
			return failing
		}
		return fleettest.Between(80*time.Minute, 81*time.Minute, fleettest.Work{IsDown: true}, well)(at)
	}})
	if deployments > 1 {
		add(fleettest.Pod{Name: "odd-0", Model: awkward, Work: fleettest.Between(30*time.Minute, 40*time.Minute, fleettest.Work{IsDown: true}, well)})
	}
	for d := 2; d < deployments; d++ {
		for r := range replicas {
			add(fleettest.Pod{Name: fmt.Sprintf("llama%d-%d", d, r), Model: fmt.Sprint("meta-llama/Llama-3.1-", d/2, "B"), Namespace: []string{"prod", "staging"}[d%2], Work: waves})
		}
	}
	return f
}

func analyzerOf(tb testing.TB, prometheus string) *analyzer.Analyzer {
	tb.Helper()
	cfg := config.Default()
	cfg.Prometheus.URL = prometheus
	a, err := analyzer.New(cfg)
	if err != nil {
		tb.Fatal(err)
	}
	return a
}

// serviceAtEnd returns a service for which now is the end of a troubled fleet's two hours.
func serviceAtEnd(tb testing.TB, prometheus string) *Service {
	tb.Helper()
	end := model.TimeFromUnix(fleettest.Start.Add(historyLength).Unix())
	return New(tb.Context(), analyzerOf(tb, prometheus), Options{Range: historyLength, End: end})
}
