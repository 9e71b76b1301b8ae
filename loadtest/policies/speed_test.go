//go:build bench && linux

package policies

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"gpubooster/internal/peertest"
)

// TestSpeedCompare reads, analyzes and writes a run with 200 requests in flight,
// in sessions of four turns with a shared first block.
func TestSpeedCompare(t *testing.T) {
	for _, n := range []int{100_000, 1_000_000} {
		dir := folder{"p/run_window.json": window}.save(t)
		file, err := os.Create(filepath.Join(dir, "p/metrics.jsonl"))
		if err != nil {
			t.Fatal(err)
		}
		text, random := bufio.NewWriter(file), rand.New(rand.NewPCG(1, 1))
		for i := range n {
			session, turn, at, ttft := i/4, i%4, 1.7e9+float64(i)/20+random.Float64(), random.ExpFloat64()/4
			ids := []byte("0")
			for block := range turn + 1 {
				ids = fmt.Appendf(ids, ",%d", 1+4*session+block)
			}
			fmt.Fprintf(text, `{"request_id":"%d/%d","session_id":"%[1]d","endpoint_url":"http://127.0.0.1:%[3]d","t_dispatch_unix":%.6f,"t_first_token_unix":%.6f,`+
				`"t_finish_unix":%.6f,"ttft_s":%.9f,"latency_s":%.9f,"tpot_s":%.9f,"input_length":%d,"cached_tokens":%d,"trace_hash_ids":[%s],"error":null}`+"\n",
				session, turn, 8000+session%4, at, at+ttft, at+ttft+10, ttft, ttft+10, random.Float64()/20, 512*(turn+2), 512*(turn+1), ids)
		}
		if err := text.Flush(); err != nil || file.Close() != nil {
			t.Fatal(err)
		}
		start := time.Now()
		c, err := Compare(t.Context(), dir, options(dir))
		if err != nil || c.Rows[0].OK != n {
			t.Fatal(c, err)
		}
		peak := peertest.Mebibytes(os.Getpid(), "VmHWM")
		t.Logf("%d records: %v, peak %.0f MiB", n, time.Since(start).Round(time.Millisecond), peak)
		if peak*(1<<20) > 100e6 {
			t.Error("that is over 100 MB")
		}
	}
}
