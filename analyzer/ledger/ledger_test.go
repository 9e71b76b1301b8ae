package ledger_test

import (
	"encoding/csv"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/analyzer"
	"gpubooster/analyzer/ledger"
	"gpubooster/internal/config"
	"gpubooster/internal/fleettest"
	"gpubooster/internal/timespan"
)

const length = 12 * time.Hour

// addGPU adds a card that draws 500 W all the time, and that pods hold in turn while they are targets.
func addGPU(f *fleettest.Fleet, uuid string, holders ...fleettest.Pod) {
	card := model.LabelSet{model.JobLabel: "dcgm", model.InstanceLabel: "node:9400", "UUID": model.LabelValue(uuid), "gpu": model.LabelValue(uuid[len(uuid)-1:])}
	for name, value := range map[model.LabelValue]float64{"DCGM_FI_DEV_GPU_UTIL": 50, "DCGM_FI_DEV_POWER_USAGE": 500} {
		byHolder := map[int]*fleettest.Series{}
		for at := time.Duration(0); at <= length; at += fleettest.Interval {
			i := slices.IndexFunc(holders, func(p fleettest.Pod) bool { return p.From <= at && (p.To == 0 || at < p.To) })
			if byHolder[i] == nil {
				labels := card.Merge(model.LabelSet{model.MetricNameLabel: name})
				if i >= 0 {
					labels["exported_pod"], labels["exported_namespace"] = model.LabelValue(holders[i].Name), holders[i].Target()["namespace"]
				}
				byHolder[i] = &fleettest.Series{Labels: labels, Values: map[time.Duration]float64{}}
				f.Series = append(f.Series, byHolder[i])
			}
			byHolder[i].Values[at] = value
		}
	}
}

// fleet has five GPUs. Two namespaces share a pod's name, a second replica comes for four
// hours, staging is idle for half of the time, an embedder is down for an hour, and one GPU is nobody's.
func fleet(t *testing.T) *analyzer.Analyzer {
	busy, embedding := fleettest.Healthy(2), fleettest.Work{Rate: 10, Prompt: 200}
	team := func(name model.LabelValue) model.LabelSet { return model.LabelSet{"team": name} }
	pods := []fleettest.Pod{
		{Name: "chat-0", Model: "chat", Namespace: "prod", Address: "a:8000", Labels: team("web"), Work: fleettest.Always(busy)},
		{Name: "chat-1", Model: "chat", Namespace: "prod", Address: "b:8000", Labels: team("=batch"), From: 2*time.Hour + 7*time.Minute, To: 6*time.Hour + 7*time.Minute, Work: fleettest.Always(busy)},
		{Name: "chat-0", Model: "chat", Namespace: "staging", Address: "c:8000", Labels: team("web"), Work: fleettest.Between(0, 6*time.Hour, fleettest.Healthy(0), busy)},
		{Name: "embed-0", Model: "embed", Namespace: "prod", Address: "d:8000", Work: fleettest.Between(3*time.Hour, 4*time.Hour, fleettest.Work{IsDown: true}, embedding)},
	}
	f := fleettest.New(length)
	f.Add(pods...)
	for i, p := range pods {
		addGPU(f, "GPU-"+string(rune('0'+i)), p)
	}
	addGPU(f, "GPU-4")
	cfg := config.Default()
	cfg.Prometheus.URL, cfg.GPUs.HourlyPrice = f.Serve(t), 3
	a, err := analyzer.New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	return a
}

func wantNear(t *testing.T, what string, got *float64, want, tolerance float64) {
	t.Helper()
	if got == nil {
		t.Errorf("%s is absent, want %g", what, want)
	} else if math.Abs(*got-want) > tolerance*math.Abs(want) {
		t.Errorf("%s is %g, want %g", what, *got, want)
	}
}

func rowOf(t *testing.T, l *ledger.Ledger, use ledger.Use, words ...string) ledger.Row {
	t.Helper()
	i := slices.IndexFunc(l.Rows, func(r ledger.Row) bool {
		return r.Use == use && !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(r.Name, word) })
	})
	if i < 0 {
		t.Fatalf("no %s row of %q in %+v", use, words, l.Rows)
	}
	return l.Rows[i]
}

func TestLedger(t *testing.T) {
	a, start := fleet(t), model.TimeFromUnix(fleettest.Start.Unix())
	all := analyzer.Query{Span: timespan.Span{From: start, To: start.Add(length)}}
	ask := func(t *testing.T, by model.LabelName, period time.Duration) *ledger.Ledger {
		t.Helper()
		q := ledger.Question{Period: timespan.Span{From: start, To: start.Add(period)}, By: by, InputWeight: 0.25}
		l, err := a.Ledger(t.Context(), all, q)
		if err != nil {
			t.Fatal(err)
		}
		return l
	}
	t.Run("rows add up to the bill", func(t *testing.T) {
		for _, by := range []model.LabelName{"", "model", "team", "pod", "namespace"} {
			var hours, cost, joules, output float64
			for _, r := range ask(t, by, length).Rows {
				hours, cost, joules, output = hours+*r.GPUHours, cost+*r.Cost, joules+*r.Joules, output+r.OutputTokens
			}
			wantNear(t, "GPU-hours by "+string(by), &hours, 5*12, 0.001)
			wantNear(t, "the cost", &cost, 5*12*3, 0.001)
			wantNear(t, "the energy", &joules, 5*12*3600*500, 0.001)
			wantNear(t, "the output", &output, (12+4+6)*3600*200, 0.002)
		}
	})
	t.Run("each GPU goes to its holder", func(t *testing.T) {
		l := ask(t, "", length)
		wantNear(t, "prod", rowOf(t, l, ledger.Serving, "chat", "prod").GPUHours, 16, 0.003)
		wantNear(t, "idle staging", rowOf(t, l, ledger.Idle, "staging").GPUHours, 6, 0.02)
		wantNear(t, "unallocated", rowOf(t, l, ledger.Unallocated).GPUHours, 20, 0.003)
		batch := rowOf(t, ask(t, "team", length), ledger.Serving, "batch")
		wantNear(t, "the batch team", batch.GPUHours, 4, 0.01)
		wantNear(t, "its output", &batch.OutputTokens, 4*3600*200, 0.005)
	})
	t.Run("prices pay the bill", func(t *testing.T) {
		l := ask(t, "", length)
		staging, embed := rowOf(t, l, ledger.Serving, "staging"), rowOf(t, l, ledger.Serving, "embed")
		wantNear(t, "what staging's tokens pay", new((*staging.InputPrice*staging.InputTokens+*staging.OutputPrice*staging.OutputTokens)/1e6), 12*3, 0.001)
		wantNear(t, "the price of embedding", embed.InputPrice, 12*3/(11*3600*2000/1e6), 0.005)
		if embed.OutputPrice != nil {
			t.Error("embeddings have a price for output")
		}
	})
	t.Run("the budget is that of the whole period", func(t *testing.T) {
		// An hour's outage is half of what 2,000 hours allow, so the other half lasts 12 hours more.
		embed := rowOf(t, ask(t, "", 2000*time.Hour), ledger.Serving, "embed")
		wantNear(t, "the availability", &embed.Availability.Value, 11.0/12, 0.002)
		b := embed.Budgets[0]
		wantNear(t, b.Objective, &b.Left.Value, 0.5, 0.02)
		wantNear(t, "the hours that it lasts", new(b.RunsOut.Sub(fleettest.Start).Hours()), 24, 0.02)
		spent := rowOf(t, ask(t, "", length), ledger.Serving, "embed").Budgets[0]
		wantNear(t, "the hour in which it ran out", new(spent.RunsOut.Sub(fleettest.Start).Hours()), 3, 0.05)
	})
	t.Run("a name stays text in a spreadsheet", func(t *testing.T) {
		var text strings.Builder
		if err := ask(t, "team", length).WriteCSV(&text); err != nil {
			t.Fatal(err)
		}
		if records, err := csv.NewReader(strings.NewReader(text.String())).ReadAll(); err != nil || records[1][2] != "'=batch" {
			t.Errorf("got %v:\n%s", err, &text)
		}
	})
	t.Run("a label that nobody has is refused", func(t *testing.T) {
		q := ledger.Question{Period: timespan.Span{From: start, To: start.Add(length)}, By: "taem"}
		if _, err := a.Ledger(t.Context(), all, q); err == nil || !strings.Contains(err.Error(), "taem") {
			t.Errorf("got %v", err)
		}
	})
}

func TestAMonthFollowsItsZone(t *testing.T) {
	berlin, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		t.Skip(err)
	}
	if march, err := ledger.Month("2027-03", berlin); err != nil || march.Duration() != (31*24-1)*time.Hour {
		t.Errorf("got %v, %v", march, err)
	}
}
