package embeddedtest

import (
	"testing"
	"time"

	"github.com/prometheus/client_golang/api"
	v1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"
)

// Query returns the instant vector that a PromQL expression has at the given
// time on the server at url.
func Query(tb testing.TB, url, query string, at time.Time) model.Vector {
	tb.Helper()
	client, err := api.NewClient(api.Config{Address: url})
	if err != nil {
		tb.Fatal(err)
	}
	result, _, _, err := v1.NewAPI(client).Query(tb.Context(), query, at)
	if err != nil {
		tb.Fatalf("%s: %v", query, err)
	}
	vector, ok := result.(model.Vector)
	if !ok {
		tb.Fatalf("%s is a %s, not a vector", query, result.Type())
	}
	return vector
}

// Await returns the first answer to query that is not empty, or fails the test
// after a minute without one.
func Await(tb testing.TB, url, query string) model.Vector {
	tb.Helper()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if vector := Query(tb, url, query, time.Now()); len(vector) > 0 {
			return vector
		}
	}
	tb.Fatalf("%s stayed empty", query)
	return nil
}
