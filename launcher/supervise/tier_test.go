package supervise_test

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"gpubooster/internal/catalog"
	"gpubooster/internal/openai"
	"gpubooster/launcher/supervise"
	"gpubooster/launcher/verify"
)

// A tier takes a minute to verify.
type tier struct {
	remembered, verdict catalog.CacheVerdict
	cannotBeLeftOut     bool

	server  supervise.Service
	checks  int
	dropped bool
}

func (t *tier) install(o *supervise.Options) { o.Tier, o.MaxRestarts, t.server = t, 1, o.Server }

func (t *tier) Remembered() (verify.Result, bool) {
	return verify.Result{Verdict: t.remembered}, t.remembered != ""
}

func (t *tier) Verify(ctx context.Context, _ func(openai.Usage)) verify.Result {
	t.checks++
	select {
	case <-ctx.Done():
		return verify.Failed(ctx.Err())
	case <-time.After(time.Minute):
		return verify.Result{Verdict: t.verdict}
	}
}

func (t *tier) Without() (supervise.Service, error) {
	if t.dropped = true; t.cannotBeLeftOut {
		return supervise.Service{}, errors.New("it is one of several")
	}
	return t.server, nil
}

func TestATierIsVerifiedOnceBeforeReadiness(t *testing.T) {
	for name, c := range map[string]struct {
		tier           tier
		lives          []life
		want           catalog.CacheVerdict
		starts, checks int
	}{
		"sound, then a crash":       {tier{verdict: catalog.CacheSound}, []life{{crashAt: time.Hour}, {}}, catalog.CacheSound, 2, 1},
		"a crash during the check":  {tier{verdict: catalog.CacheSound}, []life{{crashAt: 45 * time.Second}, {}}, catalog.CacheSound, 2, 2},
		"not checked":               {tier{verdict: catalog.CacheNotChecked}, []life{{}}, catalog.CacheNotChecked, 1, 1},
		"corrupt, then one restart": {tier{verdict: catalog.CacheCorrupt}, []life{{}, {crashAt: time.Minute}, {}}, catalog.CacheCorrupt, 3, 1},
		"known to be sound":         {tier{remembered: catalog.CacheSound}, []life{{}}, catalog.CacheSound, 1, 0},
		"known to be corrupt":       {tier{remembered: catalog.CacheCorrupt}, []life{{}}, catalog.CacheCorrupt, 1, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			w := begin(t, c.tier.install, c.lives...)
			if pass(30 * time.Second); c.checks > 0 {
				w.wantState(t, http.StatusServiceUnavailable, "starting: verifying the second cache tier")
			}
			pass(2 * time.Hour)
			w.wantState(t, http.StatusOK, "ready")
			w.wantStarts(t, c.starts)
			w.wantSeries(t, `cache_verdict{engine="host:8000",model_name="m",verdict="`+string(c.want)+`"} 1`)
			if c.tier.checks != c.checks || c.tier.dropped != (c.want == catalog.CacheCorrupt) {
				t.Errorf("%s: got %+v", name, c.tier)
			}
		})
	}
}

func TestACorruptTierThatCannotBeLeftOutIsNeverServed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		corrupt := &tier{verdict: catalog.CacheCorrupt, cannotBeLeftOut: true}
		begin(t, corrupt.install, life{}).wantGiveUp(t, 1, "changes the model's answers", "one of several")
	})
}
