package loadtest

import (
	"crypto/sha256"
	"encoding/binary"
	"sync"
)

// Routing is how requests are spread over several servers.
type Routing string

// The routings.
const (
	RoundRobin  Routing = "round-robin"
	LeastLoaded Routing = "least-loaded" // To the server with the fewest of our requests.
	Sticky      Routing = "sticky"       // All turns of a session to one server.
)

type router struct {
	Routing
	mu   sync.Mutex
	open []int
	next int
}

func newRouter(r Routing, servers int) *router {
	return &router{Routing: r, open: make([]int, servers)}
}

// pick returns the server for a request. Call done when it has ended.
func (r *router) pick(session string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	n, chosen := len(r.open), r.next
	switch r.Routing {
	case Sticky:
		sum := sha256.Sum256([]byte(session))
		chosen = int(binary.BigEndian.Uint64(sum[:]) % uint64(n))
	case LeastLoaded:
		for step := range n {
			if i := (r.next + step) % n; r.open[i] < r.open[chosen] {
				chosen = i
			}
		}
	case RoundRobin:
	}
	r.open[chosen]++
	r.next = (chosen + 1) % n
	return chosen
}

func (r *router) done(server int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.open[server]--
}
