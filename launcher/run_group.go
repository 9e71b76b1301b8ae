package launcher

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"gpubooster/launcher/plan"
)

const replicaTimeout = 5 * time.Second

// A replicaGroup answers a launcher's routes for several replicas.
type replicaGroup struct {
	plans       []*plan.Plan
	supervision *SupervisionFlags
	// wasReady is set once all replicas have been ready at the same time.
	wasReady atomic.Bool
}

func (g *replicaGroup) handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /-/healthy", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "Healthy.") })
	mux.HandleFunc("GET /-/ready", func(w http.ResponseWriter, r *http.Request) {
		states, ready := g.states(r.Context())
		if !ready {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		fmt.Fprint(w, states)
	})
	mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, r *http.Request) {
		var pages prometheus.Gatherers
		for _, p := range g.plans {
			pages = append(pages, prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) { return g.metrics(r.Context(), p) }))
		}
		promhttp.HandlerFor(pages, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError, DisableCompression: true}).ServeHTTP(w, r)
	})
	return mux
}

func (g *replicaGroup) isReady(ctx context.Context) bool {
	_, ready := g.states(ctx)
	return ready
}

// states returns a line for each replica. The group is ready once all of them have
// been, and from then on while any is, so that one restart does not take out the rest.
func (g *replicaGroup) states(ctx context.Context) (lines string, ready bool) {
	count := 0
	for _, p := range g.plans {
		state, status := g.get(ctx, p, "/-/ready")
		switch status {
		case http.StatusOK:
			count++
		case 0:
			state = "no launcher\n"
		}
		lines += p.Engine.URL + " " + state
	}
	if count == len(g.plans) {
		g.wasReady.Store(true)
	}
	return lines, count > 0 && g.wasReady.Load()
}

func (g *replicaGroup) metrics(ctx context.Context, p *plan.Plan) ([]*dto.MetricFamily, error) {
	page, _ := g.get(ctx, p, "/metrics")
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(page))
	return slices.Collect(maps.Values(families)), err
}

// get asks a replica's own launcher. The status is 0 if there is none that answers.
func (g *replicaGroup) get(ctx context.Context, p *plan.Plan, path string) (body string, status int) {
	ctx, cancel := context.WithTimeout(ctx, replicaTimeout)
	defer cancel()
	owner, found, _ := g.supervision.FindOwner(ctx, ClaimName([]*plan.Plan{p}))
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, owner.URL+path, nil)
	if !found || err != nil {
		return "", 0
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return "", 0
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	if err != nil {
		return "", 0
	}
	return string(text), resp.StatusCode
}
