package preflight

import (
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gpubooster/internal/config"
	"gpubooster/launcher/plan"
)

var installed = plan.Release{
	Path: "/env/bin/vllm", Python: "/env/bin/python", Version: "0.10.2", LMCacheVersion: "0.3.6",
	Options: strings.Fields(`--host --port --tensor-parallel-size --pipeline-parallel-size --gpu-memory-utilization --max-model-len --kv-cache-dtype
		--max-num-batched-tokens --max-num-seqs --enable-chunked-prefill --enable-prefix-caching --kv-transfer-config`),
}

func planned(t *testing.T, e config.Engine, release plan.Release, environ ...string) *plan.Plan {
	t.Helper()
	s, err := plan.NewSettings(config.Default(), e, append(environ, "HF_HOME="+t.TempDir(), "HF_HUB_OFFLINE=1"))
	if err != nil {
		t.Fatal(err)
	}
	s.ReadModel(t.Context())
	p, err := s.Build(release)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

var inProcess = config.LMCache{Mode: config.CacheInProcess}

// configured returns a model's folder that holds only its config.json.
func configured(t *testing.T, text string) string {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "config.json"), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return dir
}

func elsewhere(t *testing.T, gpuType string) Host {
	t.Helper()
	gpus, err := Imagine(gpuType, 8)
	if err != nil {
		t.Fatal(err)
	}
	return Host{Elsewhere: true, GPUs: gpus}
}

func expect(t *testing.T, r Report, name string, status Status, parts ...string) {
	t.Helper()
	if !slices.ContainsFunc(r, func(c Check) bool {
		return c.Name == name && c.Status == status && !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(c.Detail, part) })
	}) {
		t.Errorf("want %s %s with %q in %q", name, status, parts, r)
	}
}

func TestProfilesFitTheirHostsWithALargerCPUTier(t *testing.T) {
	for profile, gpuType := range map[string]string{"deepseek-r1-8xh100": "h100", "deepseek-r1-8xh200": "H200"} {
		r := Run(planned(t, config.Engine{Profile: profile}, plan.Release{}), elsewhere(t, gpuType))
		if expect(t, r, "fit", Passed, "32768 tokens 2.1 GiB"); slices.ContainsFunc(r, func(c Check) bool { return c.Status == Warned }) || r.Failed() {
			t.Errorf("%s: %q", profile, r)
		}
	}
}

func TestR1InFP8DoesNotFitEightH100(t *testing.T) {
	r := Run(planned(t, config.Engine{Profile: "deepseek-r1-8xh200"}, installed), elsewhere(t, "h100"))
	expect(t, r, "fit", Failed, "does not fit on 8 x H100", "78.3 GiB", "75.7 GiB",
		"DeepSeek-R1-AWQ on 8 x H100 (--profile deepseek-r1-8xh100)", "16 x H100 with --tensor-parallel-size 16", "or 8 x H200")
	if !r.Failed() {
		t.Error("the report does not fail")
	}
}

// llama70B has 140 GB of weights, and 320 KiB of KV cache for each token.
func llama70B(t *testing.T) string {
	dir := t.TempDir()
	if err := errors.Join(
		os.WriteFile(filepath.Join(dir, "config.json"), []byte(`{"num_hidden_layers": 80, "num_attention_heads": 64,
			"num_key_value_heads": 8, "hidden_size": 8192, "max_position_embeddings": 131072}`), 0o600),
		os.WriteFile(filepath.Join(dir, "model.safetensors.index.json"), []byte(`{"metadata": {"total_size": 140e9}, "weight_map": {"w": "absent"}}`), 0o600),
	); err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestFitOfALocalModel(t *testing.T) {
	run := func(args ...string) Report {
		return Run(planned(t, config.Engine{Model: llama70B(t), Args: args, LMCache: inProcess}, installed), elsewhere(t, "h100"))
	}
	expect(t, run("-tp=2"), "fit", Failed, "65.2 GiB", "131072 tokens 20 GiB", "--max-model-len 32768", "4 x H100")
	expect(t, run("-tp=2", "--max-model-len=32768"), "fit", Passed)
	expect(t, run("-tp=2", "--max-model-len=32K", "--kv-cache-memory-bytes=4G"), "fit", Failed, "takes 5 GiB", "gives 4 GiB")
	expect(t, run("-tp=2", "--max-model-len=32K", "--kv-cache-memory-bytes=20G"), "fit", Failed, "the KV cache 20 GiB")
	expect(t, run("-tp=2", "--max-model-len=40K"), "fit", Warned, "too little")
	expect(t, run("-tp=2", "--max-model-len=32K", "--kv-cache-dtype=fp8"), "fit", Passed, "2.5 GiB")
	expect(t, run("-tp=2", "-pp=2"), "CPU tier", Warned, "5 GiB for each GPU")
	expect(t, run("-tp=6"), "tensor parallel", Failed, "64 attention heads", "1, 2, 4, 8")
	expect(t, run("-tp=16"), "GPUs", Failed, "needs 16, and the host has 8")
	expect(t, run("-q=fp8"), "fit", Unchecked)
}

func TestFitBeforeADownload(t *testing.T) {
	// 14.9 GiB of attention and embeddings, 423 GiB of experts, and 7.3 GiB of KV cache for the longest sequence.
	const experts = `{"model_type": "qwen3_moe", "head_dim": 128, "hidden_size": 4096, "max_position_embeddings": 40960, "moe_intermediate_size": 1536,
		"num_attention_heads": 64, "num_experts": 128, "num_hidden_layers": 94, "num_key_value_heads": 4, "vocab_size": 151936}`
	run := func(text, gpuType string, args ...string) Report {
		return Run(planned(t, config.Engine{Model: configured(t, text), Args: args}, plan.Release{}), elsewhere(t, gpuType))
	}
	expect(t, run(experts, "L4"), "fit", Failed, "by config.json, weights take 437.9 GiB")
	expect(t, run(experts, "H100", "-dp=8", "-ep"), "fit", Failed, "67.8 GiB", "7.3 GiB", "73.3 GiB")
	expect(t, run(experts, "H100", "-tp=4", "-pp=2"), "fit", Passed, "54.7 GiB")
	expect(t, run(experts, "H200", "-tp=8", "--max-model-len=128K"), "context", Failed, "131072", "40960")
	expect(t, run(experts, "H200", "-tp=8", "--max-model-len=128K", `--hf-overrides={"rope_parameters":{}}`), "context", Unchecked)

	unknown := strings.Replace(experts, "qwen3_moe", "qwen9", 1)
	if r := run(unknown, "L4", "-tp=3"); r.Failed() {
		t.Errorf("an unknown layout blocks: %q", r)
	}
}

func TestInProcessConnectorIsRefusedWhereItIsWrong(t *testing.T) {
	plain := configured(t, `{"num_hidden_layers": 2, "num_attention_heads": 2, "head_dim": 8}`)
	hybrid := configured(t, `{"num_hidden_layers": 2, "num_attention_heads": 2, "head_dim": 8, "sliding_window": 128}`)
	check := func(version string, e config.Engine) Report {
		return checkConnector(planned(t, e, plan.Release{Version: version}))
	}
	theirs := []string{`--kv-transfer-config={"kv_connector":"LMCacheConnectorV1Dynamic"}`}
	expect(t, check("0.26.0", config.Engine{Model: plain, LMCache: inProcess}), "LMCache", Failed, "changes the model's answers", "--lmcache server")
	expect(t, check("0.33.0+cu130", config.Engine{Model: plain, Args: theirs}), "LMCache", Failed, "changes the model's answers")
	expect(t, check("0.25.1", config.Engine{Model: hybrid, LMCache: inProcess}), "LMCache", Failed, "sliding-window")
	expect(t, check("", config.Engine{Model: plain, LMCache: inProcess}), "LMCache", Warned, "release is unknown")
	if r := append(check("0.25.1", config.Engine{Model: plain, LMCache: inProcess}), check("0.33.0", config.Engine{Model: hybrid})...); r != nil {
		t.Errorf("%q", r)
	}
}

func TestHostMemoryIsSummedOverRanks(t *testing.T) {
	p := planned(t, config.Engine{Model: "org/name", TensorParallelSize: 2, Replicas: 2, LMCache: inProcess}, installed, "LMCACHE_MAX_LOCAL_CPU_SIZE=200")
	run := func(p *plan.Plan, memory, available, limit int64) Report {
		return Run(p, Host{Elsewhere: true, MemoryBytes: memory * gib, AvailableBytes: available * gib, LimitBytes: limit * gib})
	}
	expect(t, run(p, 768, 700, 0), "host memory", Failed, "4 x 200 GiB = 800 GiB", "host has 768 GiB", "below 192 GiB")
	expect(t, run(p, 2048, 2000, 512), "host memory", Failed, "container's limit is 512 GiB")
	expect(t, run(p, 1024, 700, 0), "host memory", Warned, "700 GiB is available")
	expect(t, run(p, 1024, 1000, 0), "host memory", Passed)
	expect(t, run(planned(t, config.Engine{Profile: "deepseek-r1-8xh200", LMCache: inProcess}, installed), 512, 500, 0), "host memory", Warned, "first rank")
	offloading := planned(t, config.Engine{Model: "m", Args: []string{"--kv-offloading-size=300", "-dp=2"}}, installed)
	expect(t, run(offloading, 512, 500, 0), "host memory", Failed, "2 x 300 GiB", "--kv-offloading-size")
}

func TestSoftware(t *testing.T) {
	run := func(e config.Engine, release plan.Release) Report {
		e.Model = "org/name"
		return checkSoftware(planned(t, e, release), Host{})
	}
	expect(t, run(config.Engine{LMCache: inProcess}, plan.Release{Err: errors.New("not found")}), "vLLM", Failed, "pip install vllm lmcache")
	bare := installed
	bare.LMCacheVersion = ""
	expect(t, run(config.Engine{LMCache: inProcess}, bare), "LMCache", Failed, "/env/bin/python -m pip install")
	tooNew := installed
	tooNew.Version, tooNew.LMCacheVersion = "0.36.0", "0.5.7.post1"
	expect(t, run(config.Engine{LMCache: config.LMCache{Mode: config.CacheServer}}, tooNew), "LMCache", Failed, "does not work with")
	expect(t, run(config.Engine{LMCache: config.LMCache{Mode: config.CacheServer}}, installed), "LMCache", Failed, "0.10.2 cannot")
	expect(t, run(config.Engine{Args: []string{"--max-modell-len=1"}}, installed), "flags", Failed, `did you mean "--max-model-len"?`)
	expect(t, run(config.Engine{Args: []string{"-O3", "--kv-transfer-config.kv_role=kv_both"}}, installed), "flags", Passed)
}

func TestWhatIsUnknownDoesNotBlock(t *testing.T) {
	p := planned(t, config.Engine{Model: "org/name", LMCache: inProcess}, plan.Release{Path: "/bin/wrapper", Err: errors.New("no answer")})
	p.Engine.URL = "http://127.0.0.1:0"
	r := Run(p, Host{GPUErr: errors.New("no nvidia-smi")})
	for _, name := range []string{"flags", "LMCache", "GPUs", "model", "host memory"} {
		expect(t, r, name, Unchecked)
	}
	if r.Failed() {
		t.Errorf("%q", r)
	}
	p.Checkpoint.Source = filepath.Join(t.TempDir(), "absent")
	expect(t, Run(p, Host{}), "model", Failed, "no such file")
}

func TestPort(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	url := "http://" + listener.Addr().String()
	expect(t, Port(url), "port", Failed, "in use")
	if err := listener.Close(); err != nil {
		t.Fatal(err)
	}
	expect(t, Port(url), "port", Passed)
}

func TestGPUsAsNvidiaSMIListsThem(t *testing.T) {
	const uuid = "GPU-0a1b2c3d-0000-1111-2222-33334444555"
	run := func(script, visible string) Report {
		dir := t.TempDir()
		t.Setenv("PATH", dir)
		if err := os.WriteFile(filepath.Join(dir, "nvidia-smi"), []byte("#!/bin/sh\n"+script), 0o700); err != nil {
			t.Fatal(err)
		}
		_, r := checkGPUs(planned(t, config.Engine{Model: "m"}, installed, "CUDA_VISIBLE_DEVICES="+visible), ThisHost(t.Context()))
		return r
	}
	const three = `echo "0, ` + uuid + `0, NVIDIA H100 80GB HBM3, 81559, 61263
WARNING: infoROM is corrupted at gpu 0000:00:09.0
1, ` + uuid + `1, NVIDIA H100 80GB HBM3, 81559, 81081
2, ` + uuid + `2, NVIDIA GB10, [N/A], [N/A]"`
	expect(t, run(three, "0"), "GPUs", Failed, "GPU 0 has 59.8 GiB free", "73.3 GiB")
	expect(t, run(three, uuid+"1,0"), "GPUs", Passed, "1 x NVIDIA H100")
	expect(t, run(three, "2"), "GPUs", Unchecked, "memory of GPU 2")
	expect(t, run(three, "3"), "GPUs", Failed, "not on this host")
	expect(t, run(three, ""), "GPUs", Failed, "names 0")
	expect(t, run("echo No devices were found; exit 6", "0"), "GPUs", Failed, "finds none")
	expect(t, run("echo Driver/library version mismatch; exit 18", "0"), "GPUs", Unchecked, "version mismatch")
}
