package engine

import (
	"strings"
	"testing"
)

func parse(t *testing.T, line string) Flags {
	t.Helper()
	flags, err := ParseFlags(strings.Fields(line), nil)
	if err != nil {
		t.Fatal(err)
	}
	return flags
}

func TestAChangeReplacesEverySpellingOfItsFlag(t *testing.T) {
	for _, c := range []struct{ before, setting, proposed, after string }{
		{"--max_num_seqs=4 -tp 2", "--max-num-seqs", "64", "--tensor-parallel-size 2 --max-num-seqs 64"},
		{"--no-enable-prefix-caching", "--enable-prefix-caching", On, "--enable-prefix-caching"},
		{"--enforce-eager", "--enforce-eager", Off, "--no-enforce-eager"},
		{"--speculative-config.method ngram", "--speculative-config", Off, ""},
		{"-tp 2", "replicas", "3", "--tensor-parallel-size 2"},
	} {
		changed := Change{Setting: c.setting, Proposed: c.proposed}.Apply(parse(t, c.before))
		if got := strings.Join(changed.Words(), " "); got != c.after {
			t.Errorf("%s became %q, want %q", c.before, got, c.after)
		}
	}
}

func TestSettingsTakeVLLMsUnitsAndRefuseNonsense(t *testing.T) {
	s, err := ReadSettings(parse(t, "--max-model-len 32K --max-num-batched-tokens 8k -dp 2 -tp 4 --kv-offloading-size 1.5"))
	if err != nil || s.Context != 32768 || s.MaxBatchedTokens != 8000 || s.GPUCount() != 8 || s.SecondTier != VLLMOffloading || s.CPUTierBytes != 3<<29 {
		t.Errorf("%+v, %v", s, err)
	}
	for _, line := range []string{"--max-num-seqs 1.5", "--gpu-memory-utilization 90", "--max-num-seqs 64 --max-num-batched-tokens 32"} {
		if _, err := ReadSettings(parse(t, line)); err == nil {
			t.Errorf("%s was accepted", line)
		}
	}
}
