package measure

import (
	"testing"

	"gpubooster/internal/catalog"
	"gpubooster/internal/tally"
)

func TestFailuresThatMissTheTapAreTrafficToo(t *testing.T) {
	for seen, want := range map[float64]float64{0: 0.5, 100: 1} {
		tap := tapOf(&tally.Tally{Counters: map[*catalog.Signal]float64{
			catalog.Requests: 100, catalog.HTTPErrors: 100, catalog.TapServed: 100, catalog.TapErrors: seen,
		}}, catalog.TapCoverage)
		if tap.Share != want || tap.Errors != (want == 1) {
			t.Errorf("a tap that saw %g of 100 5xx replies is %+v", seen, tap)
		}
	}
}

func TestEachChoiceIsARequestToTheEngine(t *testing.T) {
	tap := tapOf(&tally.Tally{Counters: map[*catalog.Signal]float64{
		catalog.Requests: 46, catalog.TapServed: 23, catalog.TapExtraChoices: 23,
	}}, catalog.TapCoverage)
	if tap.Share != 1 || !tap.Errors {
		t.Errorf("a tap that saw every request is %+v", tap)
	}
}
