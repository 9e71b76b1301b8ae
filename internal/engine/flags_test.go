package engine

import "testing"

func TestASwitchIsReadInEachOfItsSpellings(t *testing.T) {
	for word, wantOn := range map[string]bool{"--enable-lora": true, "--no-disable-lora": true, "--no-enable-lora": false, "--disable-lora": false} {
		flags, err := ParseFlags([]string{"--enable-lora", word}, nil)
		if err != nil || flags.IsOn("enable-lora") != wantOn || flags.IsOff("enable-lora") == wantOn || flags.IsOn("disable-lora") == wantOn {
			t.Errorf("%s is read wrongly: %v", word, err)
		}
	}
}
