package measure

import (
	"fmt"
	"slices"
	"testing"
)

func TestALargeFleetIsSplitIntoSmallQueries(t *testing.T) {
	for _, n := range []int{0, 1, 17, 65, 1000} {
		var instances []string
		for i := range n {
			instances = append(instances, fmt.Sprintf("host-%04d", i))
		}
		parts := chunks(instances)
		if slices.ContainsFunc(parts, func(part []string) bool { return len(part) == 0 || len(part) > batchSize }) {
			t.Errorf("%d instances have an empty or oversized query: %v", n, parts)
		}
		if got := slices.Sorted(slices.Values(slices.Concat(parts...))); !slices.Equal(got, instances) {
			t.Errorf("%d instances are asked for as %v", n, got)
		}
	}
}
