package tune

import (
	"strings"
	"testing"

	"gpubooster/internal/engine"
)

func TestACommandKeepsAllButTheChangedFlags(t *testing.T) {
	for _, c := range []struct{ command, change, want string }{
		{"vllm serve m --max_num_seqs=4 --port 1", "--max-num-seqs=8", "vllm serve m --port 1 --max-num-seqs 8"},
		{"vllm serve m -tp 2", "--tensor-parallel-size=4", "vllm serve m --tensor-parallel-size 4"},
		{"vllm serve m --no-enable-prefix-caching", "--enable-prefix-caching", "vllm serve m --enable-prefix-caching"},
		{"llama-server -n 5 --ctx_size=9 --parallel 1", "--parallel=4", "llama-server -n 5 --ctx_size=9 --parallel 4"},
		{"llama-server --parallel=4 -m x", "--parallel=4", "llama-server --parallel=4 -m x"},
	} {
		changes, err := engine.ParseChanges([]string{c.change})
		if got := strings.Join(withChanges(strings.Fields(c.command), changes), " "); err != nil || got != c.want {
			t.Errorf("%s with %s is %q, %v", c.command, c.change, got, err)
		}
	}
}
