package plan

import "testing"

func TestHiddenNegationsAreListed(t *testing.T) {
	release := Release{Options: optionsIn("  --port PORT\n  --tensor-parallel-size N\n  --enable-prefix-caching, --disable-prefix-caching\n  --enable-lora\n")}
	if !release.Lists("--no-enable-prefix-caching") || release.Lists("--no-enable-lora") {
		t.Errorf("the options are %q", release.Options)
	}
}
