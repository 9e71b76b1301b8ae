package sim

import "time"

// IdleDay returns 24 hours from start in which two replicas of four GPUs are up
// and get no request. Like the other ready scenarios it is a plain value, to be
// shortened or changed at will.
func IdleDay(start time.Time) Scenario {
	c := DefaultConfig()
	c.TensorParallelSize = 4
	c.KVOffloadingSize = 1024
	return Scenario{
		Start:          start,
		Duration:       24 * time.Hour,
		ScrapeInterval: 30 * time.Second,
		Seed:           1,
		Replicas:       []Replica{{Host: "sim-0", Config: c}, {Host: "sim-1", Config: c}},
	}
}

// HealthyDay is [IdleDay] with chat traffic that the fleet serves with ease:
// TTFT p95 within 100 ms, ITL p95 within 50 ms, a hit ratio over one half, and
// no error, preemption or queue.
func HealthyDay(start time.Time) Scenario {
	s := IdleDay(start)
	s.Load = DailyLoad(3, 15)
	s.Workload = Workload{
		Prompt:       Lengths{Median: 240, Spread: 0.6},
		Output:       Lengths{Median: 300, Spread: 0.6},
		SharedShare:  0.95,
		Prefixes:     400,
		PrefixTokens: 1536,
	}
	return s
}

// DemoDay is [HealthyDay] with LMCache, a quieter night, GPUs that differ a
// little, and one incident, its only surge: 14 hours in, long documents arrive
// for 20 minutes and fill the KV cache, so that requests queue and are
// preempted. The queue takes about three minutes to form and to drain.
func DemoDay(start time.Time) Scenario {
	s := HealthyDay(start)
	s.Load = DailyLoad(0.6, 15)
	for i := range s.Replicas {
		r := &s.Replicas[i]
		r.Config.KVOffloadingSize, r.Config.LMCache = 0, LMCache{MaxLocalCPUSize: 256, ChunkSize: DefaultChunkSize}
		r.Skew = 0.04 * float64(i+1)
	}
	s.Surges = []Surge{{
		From: 14 * time.Hour, For: 20 * time.Minute,
		Rate: 0.85,
		Workload: Workload{
			Prompt: Lengths{Median: 28000, Spread: 0.1},
			Output: Lengths{Median: 1300, Spread: 0.3},
		},
	}}
	return s
}
