package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestNothingIsFittedToAPartOfTheMetrics(t *testing.T) {
	t.Parallel()
	for warning, refused := range map[string]bool{"store x is down": true, "PromQL info: a remark": false} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			const series = `{"__name__":"vllm:generation_tokens_total","job":"j","instance":"i"}`
			data := `{"resultType":"vector","result":[]}`
			if strings.HasSuffix(r.URL.Path, "/series") {
				data = "[" + series + "]"
			} else if strings.HasSuffix(r.URL.Path, "/values") {
				data = `["vllm:generation_tokens_total"]`
			}
			fmt.Fprintf(w, `{"status":"success","warnings":[%q],"data":%s}`, warning, data)
		}))
		_, _, err := (&sourceFlags{PrometheusURL: server.URL}).writer(t.Context(), rangeFlags{Range: "1h"})
		if server.Close(); (err != nil) != refused || refused && !strings.Contains(err.Error(), warning) {
			t.Errorf("after %q: %v", warning, err)
		}
	}
}
