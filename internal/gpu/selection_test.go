package gpu_test

import (
	"slices"
	"strings"
	"testing"

	"gpubooster/internal/gpu"
)

const uuid = "5fd4a3c1-0b7e-4c2d-9a11-7f00d2e6b8c4"

func TestSelection(t *testing.T) {
	host := []gpu.Identity{{Index: 0}, {Index: 1, UUID: "GPU-" + uuid}, {Index: 10}}
	for _, c := range []struct {
		text, canonical string
		has             []int
		unmatched       []string
	}{
		{" ALL ", "all", []int{0, 1, 10}, nil},
		{"1", "1", []int{1}, nil},
		{"10, 00,0,", "10,0", []int{0, 10}, nil},
		{"7,gpu-" + strings.ToUpper(uuid), "7,GPU-" + uuid, []int{1}, []string{"7"}},
		{uuid, "GPU-" + uuid, []int{1}, nil},
	} {
		s, err := gpu.ParseSelection(c.text)
		if err != nil {
			t.Fatalf("%q: %v", c.text, err)
		}
		var has []int
		for _, id := range host {
			if s.Has(id) {
				has = append(has, id.Index)
			}
		}
		if s.String() != c.canonical || !slices.Equal(has, c.has) || !slices.Equal(s.Unmatched(host), c.unmatched) {
			t.Errorf("%q reads as %q, has %v and leaves %v unmatched; want %+v", c.text, s, has, s.Unmatched(host), c)
		}
	}
}

func TestBadSelection(t *testing.T) {
	for text, want := range map[string]string{
		"":                   "no GPU is named",
		",":                  "no GPU is named",
		"-1":                 `"-1" is neither`,
		"0-3":                `"0-3" is neither`,
		"0,all":              `"all" is neither`,
		"GPU-5fd4a3c1":       "whole UUID",
		uuid[:35] + "g":      "whole UUID",
		"MIG-" + uuid + ",0": "MIG instance",
	} {
		if _, err := gpu.ParseSelection(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}
