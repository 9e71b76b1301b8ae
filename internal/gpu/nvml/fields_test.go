//go:build linux && cgo

package nvml

import "testing"

func TestSlowdownFieldsFollowTheDriver(t *testing.T) {
	for version, want := range map[string]uint32{
		"570.172.08": 269, "575.57.08": 251, "580.65.06": 251, "580.82.07": 269, "580.105.08": 269, "590.44.01": 269, "": 269,
	} {
		if got := slowdownFields(version); got != (slowdownIDs{want, want + 1, want + 2}) {
			t.Errorf("%q: got %v, want fields from %d", version, got, want)
		}
	}
}
