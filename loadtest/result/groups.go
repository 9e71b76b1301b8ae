package result

// groups holds values under keys that keep their order. Its zero value is empty.
type groups[K comparable, V any] struct {
	keys    []K
	members map[K][]V
}

func groupBy[K comparable, V any](values []V, key func(V) K) (g groups[K, V]) {
	for _, v := range values {
		g.add(key(v), v)
	}
	return g
}

func (g *groups[K, V]) add(key K, value V) {
	if g.members == nil {
		g.members = map[K][]V{}
	}
	if g.members[key] == nil {
		g.keys = append(g.keys, key)
	}
	g.members[key] = append(g.members[key], value)
}
