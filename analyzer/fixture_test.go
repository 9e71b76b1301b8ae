package analyzer

import (
	"errors"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql/parser"

	"gpubooster/internal/config"
	"gpubooster/internal/embedded"
	"gpubooster/internal/embedded/embeddedtest"
	"gpubooster/internal/slo"
	"gpubooster/internal/timespan"
)

// epoch is minute 0 of every fixture. It is on no round time.
var epoch = time.Date(2026, 3, 1, 10, 3, 7, 0, time.UTC)

func minute(m float64) time.Time { return epoch.Add(time.Duration(m * float64(time.Minute))) }

// A line is one series, scraped every 15 s from minute from to minute to.
type line struct {
	// series is in PromQL's notation. It gets job="e" and instance="a" unless
	// it has its own.
	series   string
	from, to float64
	value    func(minute float64) float64
}

func constant(v float64) func(float64) float64 { return func(float64) float64 { return v } }

// rising grows by perMinute from zero at minute since.
func rising(perMinute, since float64) func(float64) float64 {
	return func(m float64) float64 { return perMinute * (m - since) }
}

func parseSeries(tb testing.TB, text string) labels.Labels {
	tb.Helper()
	parsed, err := parser.NewParser(parser.Options{}).ParseMetric(text)
	if err != nil {
		tb.Fatal(err)
	}
	b := labels.NewBuilder(labels.FromStrings("job", "e", "instance", "a"))
	parsed.Range(func(l labels.Label) { b.Set(l.Name, l.Value) })
	return b.Labels()
}

func serveLines(tb testing.TB, lines ...line) string {
	tb.Helper()
	return embeddedtest.Serve(tb, func(h *embedded.History) (err error) {
		for _, l := range lines {
			series := parseSeries(tb, l.series)
			for m := l.from; m <= l.to; m += 0.25 {
				err = errors.Join(err, h.Sample(series, minute(m), l.value(m)))
			}
		}
		return err
	})
}

// buckets returns the lines of a histogram whose cumulative buckets grow by the
// given amounts each minute. series has a %s where the le label goes.
func buckets(series string, from, to, since float64, perMinute map[string]float64) (lines []line) {
	for le, rate := range perMinute {
		lines = append(lines, line{strings.Replace(series, "%s", `le="`+le+`"`, 1), from, to, rising(rate, since)})
	}
	return lines
}

func withPreset(c *config.Config) { c.Objectives = append(slo.Defaults(), slo.Saturated()...) }

// analyzeMinutes analyzes the first minutes of the history at url.
func analyzeMinutes(tb testing.TB, url string, length float64, change ...func(*config.Config)) *Result {
	tb.Helper()
	cfg := config.Default()
	cfg.Prometheus.URL = url
	for _, c := range change {
		c(cfg)
	}
	a, err := New(cfg)
	if err != nil {
		tb.Fatal(err)
	}
	at := func(m float64) model.Time { return model.TimeFromUnixNano(minute(m).UnixNano()) }
	r, err := a.Analyze(tb.Context(), timespan.Span{From: at(0), To: at(length)})
	if err != nil {
		tb.Fatal(err)
	}
	return r
}

// wantFigures checks figures to within a relative tolerance.
func (s *Scope) wantFigures(tb testing.TB, tolerance float64, want map[string]float64) {
	tb.Helper()
	for name, v := range want {
		got, ok := s.Figures[name]
		if !ok {
			tb.Errorf("%s is missing (%s), want %g", name, s.Missing[name], v)
		} else if math.Abs(got.Value-v) > (tolerance+1e-9)*v {
			tb.Errorf("%s = %g, want %g", name, got.Value, v)
		}
	}
}

func (s *Scope) wantVerdict(tb testing.TB, name string, want slo.Verdict) Outcome {
	tb.Helper()
	for _, o := range s.Objectives {
		if o.Name() == name {
			if o.Verdict != want {
				tb.Errorf("%s is %s (%v, %q), want %s", name, o.Verdict, o.Value, o.Reason, want)
			}
			return o
		}
	}
	tb.Fatalf("no objective %s", name)
	return Outcome{}
}
