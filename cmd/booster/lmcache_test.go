//go:build vllm && peers && linux

package main

import (
	"bytes"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"golang.org/x/sys/cpu"
	"golang.org/x/sys/unix"

	"gpubooster/internal/catalog"
	"gpubooster/internal/enginepage"
	"gpubooster/internal/openai"
	"gpubooster/internal/peertest"
	"gpubooster/launcher/verify"
	"gpubooster/loadtest"
)

var verifications = flag.Int("verifications", 2, "how often the sound cache is verified; the damaged one is, up to twice")

var cpuModel = flag.String("cpu-model", "EleutherAI/pythia-70m", "the model to serve; its attention heads must have 64 values")

// chunkTokens is half of the default, which halves the prompts that a CPU must compute for each verification.
const chunkTokens = 128

// TestLMCache serves a real model on vLLM's CPU backend, with a real "lmcache server" whose pool is a file in /dev/shm.
func TestLMCache(t *testing.T) {
	ports, pool := peertest.FreePorts(t, 2), fmt.Sprint("booster", os.Getpid())
	dtype, valueBytes := "bfloat16", 2
	if !cpu.X86.HasAVX512BF16 { // Such a CPU takes several times as long for bfloat16.
		dtype, valueBytes = "float32", 4
	}
	// Two threads that spin while they wait for each other are many times slower than one on a busy host.
	settings := filepath.Join(t.TempDir(), "booster.yaml")
	text := fmt.Sprintf(`engine:
  args: {dtype: %s, kv-cache-memory-bytes: %d, max-model-len: 1280, enforce-eager: true}
  env: {LMCACHE_MP_TRANSFER_MODE: engine_driven, VLLM_CPU_OMP_THREADS_BIND: nobind, OMP_NUM_THREADS: "1", HF_HUB_OFFLINE: "0", HF_HOME: %q}
  lmcache:
    cpu_size: 1GiB
    chunk_size: %d
    server_args: {port: %d, http-port: %d, supported-transfer-mode: engine_driven, shm-name: %s}
`, dtype, 25_000_000*valueBytes, filepath.Dir(peertest.Program(t, "vllm/cpu/vllm")), chunkTokens, ports, ports+1, pool)
	if err := os.WriteFile(settings, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	s := startReal(t, "vllm/cpu/vllm", "--config", settings, "--model", *cpuModel, "--stop-timeout=30s",
		"--vllm-arg=--chat-template={% for message in messages %}{{ message.content }}{% endfor %}")
	s.said(`leaves the model's answers unchanged`)
	s.pages = append(s.pages, s.said(`msg=Supervising .* metrics=(\S+)/metrics`)+"/lmcache/metrics")

	// Eight prefixes of 768 tokens are more than the engine's own cache holds.
	tester := s.tester(s.engine, func(o *loadtest.Options) {
		o.Workload.InputTokens, o.Workload.OutputTokens, o.Workload.SharedPrefix, o.Workload.Prefixes = 1000, 8, 0.8, 8
	})
	var clients peertest.Counts
	report := s.measure("vllm-0.33-lmcache", func() peertest.Counts {
		clients = countsOf(s.load(tester, 1, 32))
		return clients
	})
	gpu, tier := report.Figures["gpu_cached_tokens"].Value, report.Figures["external_cached_tokens"].Value
	if t.Logf("%g tokens from the GPU's cache and %g from LMCache", gpu, tier); gpu == 0 || tier == 0 || gpu+tier != float64(clients.CachedTokens) {
		t.Errorf("the replies count %d cached tokens", clients.CachedTokens)
	}
	s.checkRulesAndPanels("Hit ratio by tier", "LMCache tokens")

	for range *verifications {
		s.requireVerdict(catalog.CacheSound, func() {})
	}
	for range min(*verifications, 2) {
		s.requireVerdict(catalog.CacheCorrupt, func() { swapHeads(t, "/dev/shm/lmcache_l1_pool_"+pool, 64*valueBytes) })
	}
	s.stop()
}

// requireVerdict verifies the server, and calls meddle between the storing of the prompts and their restoring.
func (s *realStack) requireVerdict(want catalog.CacheVerdict, meddle func()) {
	engine, _ := url.Parse(s.engine)
	forward, meddleOnce := httputil.NewSingleHostReverseProxy(engine), sync.OnceFunc(meddle)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if isEvicting := bytes.Contains(body, []byte("max_offload_tokens")); isEvicting {
			meddleOnce()
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		forward.ServeHTTP(w, r)
	}))
	defer proxy.Close()
	page, _ := enginepage.ParseEndpoint(proxy.URL)
	check, err := verify.Prepare(s.t.Context(), verify.Options{Server: openai.NewServer(page, "", nil, nil), Page: page, ChunkTokens: chunkTokens})
	if err != nil {
		s.t.Fatal(err)
	}
	got := check.Run(s.t.Context())
	var shifts []float64
	for _, p := range got.Prompts {
		shifts = append(shifts, p.TierShift)
	}
	if got.Verdict != want {
		s.t.Fatalf("got %+v, want %s", got, want)
	}
	s.t.Logf("%s: %s; shifts from %.3f to %.3f, limit %.2f", got.Verdict, got.Reason, slices.Min(shifts), slices.Max(shifts), got.Limit)
}

// swapHeads damages the pool as a wrong layout would, and more mildly: in one page of
// every eight, neighbouring heads change places. Every number stays a plausible one.
func swapHeads(t *testing.T, path string, headBytes int) {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		t.Error(err)
		return
	}
	defer file.Close()
	pool, err := unix.Mmap(int(file.Fd()), 0, 1<<30, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		t.Error(err)
		return
	}
	const pageBytes = 4096
	for pages := range slices.Chunk(pool, 8*pageBytes) {
		for pair := range slices.Chunk(pages[:pageBytes], 2*headBytes) {
			first := slices.Clone(pair[:headBytes])
			copy(pair, pair[headBytes:])
			copy(pair[headBytes:], first)
		}
	}
	if err := unix.Munmap(pool); err != nil {
		t.Error(err)
	}
}
