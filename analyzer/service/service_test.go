package service

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	"github.com/prometheus/common/promslog"

	"gpubooster/analyzer"
	"gpubooster/analyzer/diagnose"
	"gpubooster/internal/report"
	"gpubooster/internal/slo"
)

// A fake takes a second, or an hour if it hangs, on the bubble's clock.
type fake struct {
	Analyzer
	calls, running atomic.Int64
	overlapped     atomic.Bool
	down, hangs    atomic.Bool
}

func (f *fake) Report(ctx context.Context, q analyzer.Query) (*analyzer.Result, error) {
	span := q.Span
	f.calls.Add(1)
	if f.running.Add(1) > 1 {
		f.overlapped.Store(true)
	}
	defer f.running.Add(-1)
	if time.Sleep(time.Second); f.hangs.Load() {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	if f.down.Load() {
		return nil, errors.New("connection refused")
	}
	scope := analyzer.Scope{Score: new(50.0), Coverage: 1, Objectives: []analyzer.Outcome{{Objective: slo.Defaults()[0], Verdict: slo.Missed}}}
	return &analyzer.Result{
		Range: analyzer.Range{Start: span.From.Time(), End: span.To.Time()}, Scope: scope,
		Models:   []analyzer.Model{{Name: `a|b"c`, Scope: scope}},
		Findings: []diagnose.Finding{{ID: "kv", Kind: diagnose.Fault, Model: `a|b"c`}},
	}, nil
}

func get(s *Service, path string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	s.ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil))
	return w
}

func want(t *testing.T, w *httptest.ResponseRecorder, status int, text string) {
	t.Helper()
	if w.Code != status || !strings.Contains(w.Body.String(), text) {
		t.Errorf("got %d, want %d with %q:\n%.2000s", w.Code, status, text, w.Body)
	}
}

func TestRequestsShareWorkAndCannotFlood(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			f       fake
			clients sync.WaitGroup
			refused atomic.Int64
		)
		s := New(t.Context(), &f, Options{Range: day})
		for i := range 100 {
			clients.Go(func() { want(t, get(s, []string{"/", "/?range=1d", "/api/v1/report"}[i%3]), http.StatusOK, "50") })
		}
		if clients.Wait(); f.calls.Load() != 1 {
			t.Errorf("%d analyses for one report", f.calls.Load())
		}
		for i := range 100 {
			clients.Go(func() {
				if get(s, fmt.Sprintf("/?range=%dm", i+1)).Code == http.StatusTooManyRequests {
					refused.Add(1)
				}
			})
		}
		if clients.Wait(); refused.Load() != 100-mostWaiting || f.overlapped.Load() {
			t.Errorf("%d refused; analyses overlapped: %t", refused.Load(), f.overlapped.Load())
		}
		for i := range 50 {
			want(t, get(s, fmt.Sprintf("/?range=%dh", i+1)), http.StatusOK, "")
		}
		if len(s.store.entries) > mostKept {
			t.Errorf("%d reports are kept", len(s.store.entries))
		}
		want(t, get(s, "/?range=<b>"), http.StatusBadRequest, "&lt;b&gt;")
		want(t, get(s, "/api/v1/report?range=1000d"), http.StatusBadRequest, "400d")
	})
}

func TestTheLastReportOutlastsPrometheus(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var f fake
		s := New(t.Context(), &f, Options{Range: day})
		get(s, "/")
		page := get(s, "/metrics")
		want(t, page, http.StatusOK, `booster_report_finding{id="kv",kind="fault",model_name="a|b\"c"} 1`)
		want(t, page, http.StatusOK, "booster_report_fleet_score_ratio 0.5")
		if problems, err := promlint.New(page.Body).Lint(); err != nil || len(problems) > 0 {
			t.Error(problems, err)
		}

		f.down.Store(true)
		time.Sleep(time.Hour)
		want(t, get(s, "/"), http.StatusOK, "1h old: connection refused")
		want(t, get(s, "/api/v1/report"), http.StatusOK, `"age_seconds":3601,"error":"connection refused"`)
		want(t, get(s, "/?range=1h"), http.StatusServiceUnavailable, "connection refused")
		if page := get(s, "/metrics").Body.String(); f.calls.Load() != 3 || strings.Contains(page, "score") || !strings.Contains(page, "booster_report_success 0") {
			t.Errorf("after %d analyses:\n%s", f.calls.Load(), page)
		}

		f.hangs.Store(true)
		time.Sleep(time.Minute)
		start := time.Now()
		if want(t, get(s, "/"), http.StatusOK, " old: "); time.Since(start) != patience {
			t.Errorf("waited %v for a Prometheus that hangs", time.Since(start))
		}
	})
}

func TestSlackIsPostedOnScheduleEvenWithoutAReport(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			f     fake
			posts []string
		)
		opts := Options{Range: day, Logger: promslog.NewNopLogger(), Post: func(_ context.Context, d report.Document) error {
			posts = append(posts, time.Now().Format("Mon 2 15:04 ")+d.Headline.Text[:5])
			f.down.Store(false)
			return errors.New("channel_not_found")
		}}
		if err := opts.Schedule.UnmarshalText([]byte("tue 9:30")); err != nil || new(Schedule).UnmarshalText([]byte("daily 09:00")) == nil {
			t.Fatal(err)
		}
		f.down.Store(true)
		ctx, stop := context.WithTimeout(t.Context(), 14*day)
		defer stop()
		s := New(t.Context(), &f, opts)
		if s.postOnSchedule(ctx); !slices.Equal(posts, []string{"Tue 4 09:30 There", "Tue 11 09:30 Score"}) {
			t.Error(posts)
		}
		want(t, get(s, "/metrics"), http.StatusOK, `booster_report_slack_posts_total{result="failed"} 2`)
		time.Sleep(time.Minute) // That scrape began an analysis.
	})
}
