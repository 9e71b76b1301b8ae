package enginepage_test

import (
	"fmt"
	"strings"
	"testing"

	"gpubooster/internal/enginepage"
)

func TestParseLeavesOtherSeriesAlone(t *testing.T) {
	const engine = "# TYPE vllm:num_requests_running gauge\r\nvllm:num_requests_running 1\r\n"
	page, err := enginepage.Parse(strings.NewReader("# TYPE other gauge\n# TYPE other gauge\nother{a=b} None\n" + engine))
	if err != nil || !page.IsEngine() {
		t.Errorf("got %v, and an engine: %t", err, page.IsEngine())
	}
}

func TestParseRefuses(t *testing.T) {
	for want, text := range map[string]string{
		"line 3":     "# A comment\nother 1\nvllm:num_requests_running None\n",
		"over 4 MiB": strings.Repeat("vllm:num_requests_running 1\n", 200_000),
	} {
		if _, err := enginepage.Parse(strings.NewReader(text)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
