//go:build vllm

package launcher

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"gpubooster/internal/config"
	"gpubooster/launcher/plan"
	"gpubooster/launcher/preflight"
)

// A parsed is what vLLM's parser makes of a command line.
type parsed struct {
	Error, Model, Connector string
	Ranks, Context          int
	Share                   float64
}

// TestVLLMAcceptsEveryPlan needs the installation that "make test-vllm" makes.
func TestVLLMAcceptsEveryPlan(t *testing.T) {
	root, err := filepath.Abs("..")
	if err != nil {
		t.Fatal(err)
	}
	for version, program := range map[string]string{"0.36.0": "vllm/stand-in/vllm", "0.10.2": "vllm-0.10/bin/vllm"} {
		t.Run(version, func(t *testing.T) {
			release := plan.Ask(t.Context(), filepath.Join(root, ".cache", program), nil)
			if release.Err != nil || !strings.HasPrefix(release.Version, version) || release.LMCacheVersion != "" {
				t.Fatalf("%v: vLLM %q, LMCache %q", release.Err, release.Version, release.LMCacheVersion)
			}
			checkPlans(t, release, filepath.Join(root, "internal/peertest/vllm/parse_plans.py"))
		})
	}
}

func checkPlans(t *testing.T, release plan.Release, parser string) {
	plans := everyPlan(t, release)
	var commands [][]string
	for _, p := range plans {
		commands = append(commands, p.Engine.Argv[2:])
	}
	input, err := json.Marshal(commands)
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command(release.Python, "-B", parser, release.Path)
	cmd.Stdin, cmd.Stderr = bytes.NewReader(input), os.Stderr
	output, err := cmd.Output()
	var answer struct {
		Verdicts []parsed
		Options  []string
	}
	if err != nil || json.Unmarshal(output, &answer) != nil || len(answer.Verdicts) != len(plans) {
		t.Fatalf("%v: %s", err, output)
	}
	// The help of some releases hides this one, and no plan has it.
	isModel := func(option string) bool { return option == "--model" }
	if diff := cmp.Diff(slices.DeleteFunc(answer.Options, isModel), slices.DeleteFunc(slices.Clone(release.Options), isModel)); diff != "" {
		t.Errorf("the parser's flags, against those read from its help:\n%s", diff)
	}

	refused := 0
	for i, p := range plans {
		got := answer.Verdicts[i]
		if slices.ContainsFunc(preflight.Run(p, preflight.Host{Elsewhere: true}), func(c preflight.Check) bool {
			return c.Name == "flags" && c.Status == preflight.Failed
		}) {
			if refused++; !strings.Contains(got.Error, "unrecognized arguments") {
				t.Errorf("preflight refuses what vLLM takes: %s", p.Engine)
			}
			continue
		}
		want := parsed{Model: p.Model, Ranks: p.GPUCount(), Context: p.Settings.Context, Share: p.Settings.MemoryShare}
		if want.Share == 0 {
			want.Share = got.Share // Each release has its own default.
		}
		want.Connector = map[config.CacheMode]string{config.CacheInProcess: "LMCacheConnectorV1", config.CacheServer: "LMCacheMPConnector"}[p.LMCache.Mode]
		if got != want {
			t.Errorf("%s\n got %+v\nwant %+v", p.Engine, got, want)
		}
	}
	if want := len(plans) / len(passedThrough); refused != want {
		t.Errorf("preflight refused %d plans, want %d", refused, want)
	}
	t.Logf("vLLM %s has %d flags; it accepted %d plans and, like preflight, refused %d", release.Version, len(release.Options), len(plans)-refused, refused)
}

// passedThrough ends with the one flag that vLLM does not have.
var passedThrough = []string{
	"",
	"-tp 4 -pp 2 --max_model_len=32k --gpu-memory-util 0.8 --max-num-seq 64",
	"--no-enable-prefix-caching --no-enable-prompt-tokens-details -O3 --max-model-len 8K",
	"--api-key a b --served-model-name x y --compilation-config.cache_dir compiled -dp 2",
	"--max-prefill-tokens 4096",
}

func everyPlan(t *testing.T, release plan.Release) []*plan.Plan {
	const everyKey = `engine:
  served_model_name: a name
  host: "::"
  port: 9000
  tensor_parallel_size: 2
  download_dir: /my weights
  trust_remote_code: true
  drain_timeout: 1m
  args:
    enforce-eager: true
    disable-log-stats: false
    speculative-config: {method: ngram, num_speculative_tokens: 3, prompt_lookup_max: 4}
objectives: {e2e_p99: 45s}
`
	models := []string{"--model org/name"}
	for _, profile := range plan.Profiles {
		models = append(models, "--profile "+profile.Name)
	}
	var plans []*plan.Plan
	for _, model := range models {
		for _, mode := range []string{"in-process", "server", "off"} {
			for _, text := range []string{"", everyKey} {
				for _, further := range passedThrough {
					c := parsePlan(t, text, strings.Fields(model+" --lmcache "+mode+" -- "+further)...)
					c.VLLMArgs = c.Further
					file, err := config.Load("")
					if err != nil {
						t.Fatal(err)
					}
					settings, err := plan.NewSettings(file, c.engine(), nil)
					if err != nil {
						t.Fatal(err)
					}
					p, err := settings.Build(release)
					if err != nil {
						t.Fatal(err)
					}
					plans = append(plans, p)
				}
			}
		}
	}
	return plans
}
