package recipes

import (
	"cmp"
	"slices"
)

// A Role is the reason that a recipe is tested.
type Role string

// The roles. The last two, like Balanced, may describe a group's only recipe.
const (
	MinLatency     Role = "Min Latency"
	Balanced       Role = "Balanced"
	MaxThroughput  Role = "Max Throughput"
	LowLatency     Role = "Low Latency"
	HighThroughput Role = "High Throughput"
)

// A Key is a recipe that is worth a test.
type Key struct {
	Recipe
	Role Role `json:"role"`
}

func byLoad(a, b Recipe) int {
	return cmp.Or(cmp.Compare(a.Concurrency, b.Concurrency), slices.Index(profiles, a.Profile)-slices.Index(profiles, b.Profile))
}

// Select picks the recipes of lowest, middle and highest concurrency in each
// group. Of two middle ones it takes the lower.
func Select(all []Recipe) (keys []Key) {
	for _, group := range groupBy(all, func(r Recipe) Group { return r.Group }) {
		slices.SortFunc(group, byLoad)
		switch last := len(group) - 1; last {
		case 0:
			keys = append(keys, Key{group[0], loneRole(group[0].Concurrency)})
		case 1:
			keys = append(keys, Key{group[0], MinLatency}, Key{group[1], MaxThroughput})
		default:
			keys = append(keys, Key{group[0], MinLatency}, Key{group[last/2], Balanced}, Key{group[last], MaxThroughput})
		}
	}
	return keys
}

func loneRole(concurrency int) Role {
	switch {
	case concurrency <= 8:
		return LowLatency
	case concurrency >= 32:
		return HighThroughput
	default:
		return Balanced
	}
}
