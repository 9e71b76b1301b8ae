package plan

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"gpubooster/internal/config"
)

var (
	older = Release{Options: strings.Fields("--enable-prompt-tokens-details --enforce-eager --max-num-seqs --port --tensor-parallel-size")}
	newer = Release{Options: append(strings.Fields("--custom-histogram-buckets --shutdown-timeout"), older.Options...)}
)

func write(t *testing.T, path, text string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o700); err != nil {
		t.Fatal(err)
	}
	return path
}

// A request is what a user gives. The model is "m" unless one is named.
type request struct {
	file        string
	commandLine config.Engine
	environ     []string
	release     Release
	replica     int
}

func (r request) try(t *testing.T) (*Plan, error) {
	t.Helper()
	file, err := config.Load(write(t, filepath.Join(t.TempDir(), "booster.yaml"), r.file))
	if err != nil {
		t.Fatal(err)
	}
	if r.commandLine.Model+r.commandLine.Profile+file.Engine.Profile == "" {
		r.commandLine.Model = "m"
	}
	s, err := NewSettings(file, r.commandLine, append([]string{"HF_HUB_OFFLINE=1"}, r.environ...))
	if err != nil {
		return nil, err
	}
	s.ReadModel(t.Context())
	return s.ForReplica(r.replica).Build(r.release)
}

func (r request) build(t *testing.T) *Plan {
	t.Helper()
	p, err := r.try(t)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

const inProcess = "engine: {lmcache: {mode: in-process}}"

func passing(words ...string) config.Engine { return config.Engine{Args: words} }

// expect looks for each part in text, or for its absence if it starts with "!".
func expect(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if sought, absent := strings.CutPrefix(part, "!"); strings.Contains(text, sought) == absent {
			t.Errorf("want %q in:\n%s", part, text)
		}
	}
}

func TestProfiles(t *testing.T) {
	for _, c := range [][3]string{
		{"deepseek-r1-8xh100", "cognitivecomputations/DeepSeek-R1-AWQ", "384"},
		{"deepseek-r1-8xH200", "deepseek-ai/DeepSeek-R1", "640"},
	} {
		p := request{commandLine: config.Engine{Profile: c[0]}}.build(t)
		want := "CUDA_DEVICE_ORDER=PCI_BUS_ID PYTHONHASHSEED=0 VLLM_ENGINE_READY_TIMEOUT_S=3600 vllm serve " + c[1] +
			" --host 127.0.0.1 --port 8000 --tensor-parallel-size 8 --gpu-memory-utilization 0.95 --max-model-len 32768" +
			" --max-num-batched-tokens 8192 --max-num-seqs 256 --enable-chunked-prefill --enable-prefix-caching" +
			` --kv-transfer-config '{"kv_connector":"LMCacheMPConnector","kv_role":"kv_both","kv_connector_extra_config":{"lmcache.mp.port":5555}}'`
		expect(t, p.Cache.String(), "--chunk-size 256 --l1-size-gb "+c[2])
		if got := p.Engine.String(); got != want || len(p.Warnings) > 0 {
			t.Errorf("%q\n got %s\nwant %s", p.Warnings, got, want)
		}
	}
}

func TestLaterSettingsWinUnderAnySpelling(t *testing.T) {
	p := request{
		file:        "engine: {profile: deepseek-r1-8xh100, port: 9000, args: {tensor_parallel_size: 4, enable-prefix-caching: false, enforce-eager: false}}",
		commandLine: passing("-tp", "2", "--max-num-seq 64", "--max_model_len=8K", "--middleware", "a", "--middleware", "b", "--served-model-name", "x", "y"),
		release:     older,
	}.build(t)
	expect(t, p.Engine.String(), "--tensor-parallel-size 2", "!size 8", "!size 4", "--max-num-seqs 64", "!seqs 256", "--max-model-len 8K", "!32768",
		"--no-enable-prefix-caching", "! --enable-prefix-caching", "!eager", "--middleware a --middleware b")
	if p.Model != "x" || p.Engine.URL != "http://127.0.0.1:9000" || p.Settings.Context != 8192 || !slices.Equal(p.GPUs, []string{"0", "1"}) {
		t.Errorf("got %+v", p)
	}
}

func TestMeasurementFlagsFollowTheRelease(t *testing.T) {
	expect(t, request{}.build(t).String(), "!details")
	expect(t, request{release: older}.build(t).String(), "--enable-prompt-tokens-details", "!shutdown", "!buckets", "!kv_load_failure_policy")
	p := request{release: newer, file: "engine: {drain_timeout: 1m, lmcache: {mode: server}}\nmodels: {m: {objectives: {ttft_p99: 300ms}}}"}.build(t)
	expect(t, p.String(), "--shutdown-timeout 60", `"kv_load_failure_policy":"recompute"`,
		`{"time_to_first_token":[0.001,0.005,0.01,0.02,0.04,0.06,0.08,0.1,0.2,0.25,0.3,0.5,0.75,1,2.5,5,7.5,10,20,40,80,160,640,2560]}`)
	p = request{release: newer, commandLine: passing("--shutdown-timeout=5", "--no-enable-prompt-tokens-details")}.build(t)
	if expect(t, p.String(), "!details", "!timeout 30"); p.DrainTimeout != 5*time.Second {
		t.Errorf("drains for %s", p.DrainTimeout)
	}
}

func TestURLAndExposure(t *testing.T) {
	for words, want := range map[string]string{
		"--host 0.0.0.0": "http://127.0.0.1:8000 open", "--host ::": "http://[::1]:8000 open",
		"--host localhost": "http://localhost:8000", "--host 0.0.0.0 --api-key k --ssl-certfile c": "https://127.0.0.1:8000",
	} {
		p := request{commandLine: passing(strings.Fields(words)...)}.build(t)
		if got := p.Engine.URL + strings.Repeat(" open", len(p.Warnings)); got != want {
			t.Errorf("%s: got %s, want %s", words, got, want)
		}
	}
}

func TestVisibleDevices(t *testing.T) {
	const uuid = "GPU-0a1b2c3d-0000-1111-2222-333344445555"
	for list, want := range map[string][]string{"5, 3,1": {"5", "3"}, uuid + ",0": {uuid, "0"}, "MIG-1,MIG-2": nil, "1": nil, "": nil} {
		p := request{commandLine: passing("-tp=2"), environ: []string{"CUDA_VISIBLE_DEVICES=" + list}}.build(t)
		if !slices.Equal(p.GPUs, want) {
			t.Errorf("%q: got %q, want %q", list, p.GPUs, want)
		}
	}
}

func TestInProcessCacheGetsAFreshMetricsFolder(t *testing.T) {
	p := request{file: "engine: {lmcache: {mode: in-process}, env: {PROMETHEUS_MULTIPROC_DIR: /stale}}"}.build(t)
	if expect(t, p.String(), "!stale", "$(mktemp -d)"); p.MetricsDirVariable != "PROMETHEUS_MULTIPROC_DIR" {
		t.Errorf("the variable is %q", p.MetricsDirVariable)
	}
}

func TestLMCacheIsOffUnlessAskedFor(t *testing.T) {
	const theirs = "args: {kv-transfer-config: {kv_connector: %s}}"
	for settings, want := range map[string]config.CacheMode{
		"":                                      config.CacheOff,
		"lmcache: {cpu_size: 40GiB}":            config.CacheServer,
		"lmcache: {mode: off, cpu_size: 40GiB}": config.CacheOff,
		"profile: deepseek-r1-8xh200":           config.CacheServer,
		"lmcache: {mode: in-process}":           config.CacheInProcess,
		"lmcache: {mode: server}, args: {kv-offloading-size: 8}":                config.CacheOff,
		"lmcache: {mode: server}, " + fmt.Sprintf(theirs, "NixlConnector"):      config.CacheOff,
		"lmcache: {mode: server}, " + fmt.Sprintf(theirs, "LMCacheConnectorV1"): config.CacheInProcess,
	} {
		p := request{file: "engine: {" + settings + "}"}.build(t)
		if p.LMCache.Mode != want || (p.Cache != nil) != (want == config.CacheServer) {
			t.Errorf("%s: got %s, want %s", settings, p.LMCache.Mode, want)
		}
		if want == config.CacheOff {
			expect(t, p.String(), "!PROMETHEUS", "!LMC", "!SEED")
		}
	}
	expect(t, strings.Join(request{environ: []string{"LMCACHE_CHUNK_SIZE=512"}}.build(t).Warnings, "\n"), "LMCACHE_CHUNK_SIZE has no effect")
}

func TestCacheServerSuitsTheModelAndTheRelease(t *testing.T) {
	dir := t.TempDir()
	write(t, filepath.Join(dir, "config.json"), `{"num_hidden_layers": 4, "num_attention_heads": 4, "head_dim": 8, "full_attention_interval": 4}`)
	release := Release{LMCacheVersion: "0.5.6", Options: []string{"--enable-extensible-kv-cache", "--mamba-cache-mode"}}
	p := request{commandLine: config.Engine{Model: dir, LMCache: config.LMCache{Mode: config.CacheServer}}, release: release}.build(t)
	expect(t, p.String(), "--separate-object-groups", "--mamba-cache-mode align", "--enable-prefix-caching", "--gpu-memory-utilization 0.92")
	expect(t, strings.Join(p.Warnings, "\n"), "multiple of the attention block size")
	if plain := (request{release: release}).build(t); plain.MemoryShare() != 1 || (request{}).build(t).MemoryShare() != 0.92 {
		t.Errorf("an extensible KV cache takes %g", plain.MemoryShare())
	}
}

func TestEachReplicaHasItsOwnGPUsAndPorts(t *testing.T) {
	const file = "engine: {replicas: 2, tensor_parallel_size: 2, lmcache: {mode: server}}"
	for _, c := range []struct {
		request
		gpus, confinedBy string
	}{
		{request{}, "2 3", "CUDA_VISIBLE_DEVICES=2,3"},
		{request{environ: []string{"CUDA_VISIBLE_DEVICES=7,6,5,4"}}, "5 4", "CUDA_VISIBLE_DEVICES=5,4"},
		{request{commandLine: passing("--device-ids=1,3,5,7")}, "5 7", "--device-ids 5,7"},
		{request{commandLine: passing("--device-ids=3,2,1,0"), environ: []string{"CUDA_VISIBLE_DEVICES=4,5,6,7"}}, "5 4", "--device-ids 1,0"},
		{request{commandLine: passing("-pcp=2")}, "4 5 6 7", "CUDA_VISIBLE_DEVICES=4,5,6,7"},
	} {
		c.file, c.replica = file, 1
		p := c.build(t)
		expect(t, p.Engine.String(), c.confinedBy, "--port 8001", `"lmcache.mp.port":5556`)
		expect(t, p.Cache.String(), "--port 5556", "--http-port 9415")
		if got := strings.Join(p.GPUs, " "); got != c.gpus {
			t.Errorf("%s: got GPUs %s, want %s", c.confinedBy, got, c.gpus)
		}
	}
}

func TestOnlyHarmlessVariablesAreShown(t *testing.T) {
	p := request{file: `engine:
  env:
    SLACK_WEBHOOK_URL: https://hooks.example/T0/hunter2
    REDIS_PASS: 12345678
    DATABASE: host=db;password=hunter2b
    ANYTHING: hunter2c
    VLLM_USE_DEEP_GEMM: 1
    NCCL_DEBUG: INFO`, environ: []string{"HF_TOKEN=hunter2d", "PWD=/work", "CACHE=redis://me:hunter2e@cache"}}.build(t)
	expect(t, p.String(), "!hunter2", "!12345678", "ANYTHING='<hidden>'", "VLLM_USE_DEEP_GEMM=1", "NCCL_DEBUG=INFO")
	expect(t, strings.Join(p.Secrets, " ")+" ", "T0/hunter2 ", "12345678 ", "hunter2b ", "hunter2d ", " hunter2e ", "!/work")
}

func TestHubTokenLeavesTheCommandLine(t *testing.T) {
	p := request{file: "engine: {args: {hf-token: hunter2}}"}.build(t)
	if expect(t, strings.Join(p.Engine.Argv, " "), "!hunter2", "!hf-token"); !slices.Contains(p.Engine.Env, "HF_TOKEN=hunter2") {
		t.Errorf("the environment is %q", p.Engine.Env)
	}
}

func TestHashSeedIsSetUnlessGiven(t *testing.T) {
	const server = "engine: {lmcache: {mode: server}}"
	for given, want := range map[string]string{"": "0", "7": "7"} {
		p := request{file: server, environ: []string{"PYTHONHASHSEED=" + given}}.build(t)
		expect(t, p.Engine.String(), "PYTHONHASHSEED="+want)
		expect(t, p.Cache.String(), "PYTHONHASHSEED="+want)
	}
	expect(t, strings.Join(request{file: server, environ: []string{"PYTHONHASHSEED=random"}}.build(t).Warnings, "\n"), "never hits")
}

func TestCacheServer(t *testing.T) {
	p := request{file: "engine: {tensor_parallel_size: 4, lmcache: {mode: server, cpu_size: 10GiB, chunk_size: 128, server_args: {port: 6555, http-port: 8081}}}"}.build(t)
	expect(t, p.Cache.String(), "lmcache server", "--http-host 127.0.0.1", "--chunk-size 128", "--l1-size-gb 40", "--eviction-policy LRU", "--port 6555", "! 5555")
	expect(t, p.Engine.String(), `{"kv_connector":"LMCacheMPConnector","kv_role":"kv_both","kv_connector_extra_config":{"lmcache.mp.port":6555}}`)
	if got := p.Cache.URL + p.Cache.HealthPath; got != "http://127.0.0.1:8081/healthcheck" || p.LMCache.RankBytes != 10<<30 {
		t.Errorf("health at %s, %d bytes a rank", got, p.LMCache.RankBytes)
	}
}

func TestCacheSettingsReachTheChildOrAreFlagged(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "lm.yaml", "\ufeffchunk_size: 512\r\nmax_local_cpu_size: 200\r\nlocal_dsk: /x\r\ninternal_api_server_enabled: true\r\n")
	path, _ := filepath.Abs("lm.yaml")
	p := request{
		commandLine: config.Engine{Profile: "deepseek-r1-8xh200", LMCache: config.LMCache{Mode: config.CacheInProcess, ChunkSize: 128}},
		environ:     []string{"LMCACHE_CONFIG_FILE=lm.yaml", "LM_CACHE_LOCAL_CPU=True", "LMCACHE_CHUNKSIZE=1", "LMCACHE_LOG_LEVEL=DEBUG", "LMCACHE_CACHE_POLICY=LFU"},
	}.build(t)
	var text strings.Builder
	if err := p.Write(&text); err != nil || p.LMCache.RankBytes != 200<<30 {
		t.Errorf("%v, %d bytes a rank", err, p.LMCache.RankBytes)
	}
	expect(t, text.String(), "LMCACHE_CONFIG_FILE="+path, "!LMCACHE_MAX_LOCAL_CPU_SIZE", "LMCACHE_INTERNAL_API_SERVER_HOST=127.0.0.1",
		"max_local_cpu_size: 200 (from "+path, "chunk_size: 128 (from the command line)", "cache_policy: LFU (from LMCACHE_CACHE_POLICY)")
	expect(t, strings.Join(p.Warnings, "\n"), `did you mean "local_disk"?`, "LM_CACHE_LOCAL_CPU; did you mean LMCACHE_LOCAL_CPU?",
		"LMCACHE_CHUNKSIZE; did you mean LMCACHE_CHUNK_SIZE?", "chunk_size is set by both", "!LOG_LEVEL")
}

func TestSecretsReachOnlyTheChild(t *testing.T) {
	keyFile := write(t, filepath.Join(t.TempDir(), "key"), "\ufeffhunter2\r\n")
	for _, r := range []request{
		{commandLine: config.Engine{APIKeyFile: keyFile}},
		{file: inProcess, environ: []string{"VLLM_API_KEY=hunter2", "LMCACHE_REMOTE_URL=redis://me:hunter2@cache:6379", `LMCACHE_EXTRA_CONFIG={"aws_secret_access_key": "hunter2"}`}},
		{commandLine: passing("--api_key=hunter2"), file: "engine: {env: {HF_TOKEN: hunter2}, lmcache: {mode: server}}"},
		{commandLine: passing("--api-key", "hunter2", "hunter2b", "--hf-token=-hunter2", "--otlp-traces-endpoint=https://t/?token=hunter2")},
	} {
		p := r.build(t)
		var text strings.Builder
		data, err := json.Marshal(p.Engine.Masked())
		if err != nil || p.Write(&text) != nil || p.APIKey != "hunter2" || !slices.Contains(p.Engine.Env, "VLLM_API_KEY=hunter2") {
			t.Errorf("%v: %+v", err, p)
		}
		if expect(t, text.String()+string(data), "!hunter2", "<secret>"); slices.Contains(p.Engine.Argv, "hunter2") != slices.Contains(p.Engine.Argv, "hunter2b") {
			t.Errorf("a single key is on the command line: %q", p.Engine.Argv)
		}
	}
}

func TestAShellReadsThePrintedCommandBack(t *testing.T) {
	word := rapid.StringOfN(rapid.RuneFrom([]rune("ab -='\"\\$`*~;&\n{}é")), 0, 12, -1)
	var script strings.Builder
	var want []string
	for seed := range 200 {
		p := Process{Argv: append([]string{"printf", `%s\0`}, rapid.SliceOfN(word, 1, 4).Example(seed)...), Env: []string{"A=" + word.Example(seed)}}
		script.WriteString(p.String() + "\n")
		want = append(want, p.Argv[2:]...)
	}
	got, err := exec.Command("sh", "-c", script.String()).Output()
	if err != nil || string(got) != strings.Join(want, "\x00")+"\x00" {
		t.Errorf("%v:\n got %q\nwant %q", err, got, want)
	}
}

func TestBadSettingsNameTheFix(t *testing.T) {
	for want, r := range map[string]request{
		"the profiles are deepseek-r1-8xh100": {commandLine: config.Engine{Profile: "r1"}},
		"starts with a dash":                  {commandLine: config.Engine{Model: "--trust-remote-code"}},
		"must start with a flag":              {commandLine: passing("max-num-seqs=4")},
		"a number from 0.001 to 1":            {commandLine: passing("--gpu-memory-utilization=95")},
		`--max-num-seqs is "-1"`:              {commandLine: passing("--max-num-seqs", "-1")},
		`--tensor-parallel-size is ""`:        {commandLine: passing("-tp")},
		"from 1 to 65535":                     {commandLine: config.Engine{Port: 70000}},
		"below --max-num-seqs 256":            {commandLine: passing("--max-num-seqs=256", "--max-num-batched-tokens=128")},
		"TCP port":                            {commandLine: passing("--uds=s")},
		"write NAME: value":                   {file: "engine: {env: {A=b: }}"},
		"absent.yaml: no such file":           {file: inProcess, environ: []string{"LMCACHE_CONFIG_FILE=absent.yaml"}},
		"GiB without a unit":                  {file: inProcess, environ: []string{"LMCACHE_MAX_LOCAL_CPU_SIZE=40GB"}},
	} {
		if _, err := r.try(t); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestAsk(t *testing.T) {
	const help = `usage: vllm serve [model_tag] [options]
  --port PORT           Port number, --not-this (default: 8000)
  --tensor-parallel-size TENSOR_PARALLEL_SIZE, -tp TENSOR_PARALLEL_SIZE
                        Unlike
                        --nor-this it splits.
  --eager, --no-eager
`
	for _, c := range []struct{ version, fullHelp, calls string }{
		{"0.10.2", "--help", "--help\n"}, {"0.21.0+cu129", "--help=all", "--help=all\n"}, {"", "--help=all", "--help\n--help=all\n"},
	} {
		dir := t.TempDir()
		python := write(t, filepath.Join(dir, "python3"), `#!/bin/sh
[ "$1" = -c ] && exec printf 'vllm=%s\nlmcache=\n' "$VERSION"
echo "$3" >> "$1.calls"
[ "$3" = "$FULL" ] && exec echo "$HELP"
echo 'For the full list: vllm serve --help=all'
`)
		program := write(t, filepath.Join(dir, "vllm"), "#!"+python+"\n")
		r := Ask(t.Context(), program, []string{"VERSION=" + c.version, "FULL=" + c.fullHelp, "HELP=" + help})
		calls, _ := os.ReadFile(program + ".calls")
		if r.Err != nil || r.Version != c.version || string(calls) != c.calls || strings.Join(r.Options, " ") != "--eager --no-eager --port --tensor-parallel-size -tp" {
			t.Errorf("got %+v after %q", r, calls)
		}
	}

	broken := write(t, filepath.Join(t.TempDir(), "vllm"), "#!/bin/sh\nprintf 'Traceback\\nImportError: libcuda\\n' >&2; exit 1")
	expect(t, Ask(t.Context(), broken, nil).Err.Error(), "exit status 1: ImportError: libcuda")
	late, cancel := context.WithTimeout(t.Context(), 0)
	defer cancel()
	expect(t, Ask(late, broken, nil).Err.Error(), "deadline")
}
