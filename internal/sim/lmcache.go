package sim

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"gpubooster/internal/perfmodel"
)

// DefaultChunkSize is LMCache's default chunk_size.
const DefaultChunkSize = 256

// LMCache holds the settings of an in-process LMCache. The zero value is none.
type LMCache struct {
	// MaxLocalCPUSize is in GiB for each rank.
	MaxLocalCPUSize float64
	// ChunkSize is a multiple of the block size. Only whole chunks are stored and found.
	ChunkSize int
	// ChunkLatency is what each chunk takes to fetch on top of its bytes, as on
	// slow storage.
	ChunkLatency time.Duration
	// HashMismatch makes lookups hash a prompt otherwise than stores do, as
	// processes with different PYTHONHASHSEED values would.
	HashMismatch bool
}

func (l LMCache) isOn() bool { return l != LMCache{} }

func (l LMCache) validate(c Config) error {
	switch {
	case !l.isOn():
	case c.KVOffloadingSize > 0:
		return errors.New("--kv-offloading-size and LMCache are both external tiers; choose one")
	case !(l.MaxLocalCPUSize > 0 && l.MaxLocalCPUSize <= maxOffloadingGiB):
		return fmt.Errorf("LMCache's max_local_cpu_size is %g; it must be above 0 and at most %d GiB", l.MaxLocalCPUSize, maxOffloadingGiB)
	case l.ChunkSize < 1 || l.ChunkSize%c.BlockSize != 0:
		return fmt.Errorf("LMCache's chunk_size is %d; it must be a positive multiple of --block-size (%d)", l.ChunkSize, c.BlockSize)
	case l.ChunkLatency < 0:
		return fmt.Errorf("LMCache's chunk latency is %v; it must not be negative", l.ChunkLatency)
	}
	return nil
}

var retrieveEdges = []float64{0.001, 0.005, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10}

// An lmcache is a [perfmodel.Tier] that deals in whole chunks and keeps counts.
type lmcache struct {
	config      Config
	cache       perfmodel.Cache
	chunkBlocks int

	lookedUp, found, stored int // Tokens.
	retrieveTime            *histogram
}

func newLMCache(c Config) *lmcache {
	return &lmcache{
		config:       c,
		cache:        perfmodel.NewCache(c.blocksIn(c.LMCache.MaxLocalCPUSize * gib * float64(c.TensorParallelSize))),
		chunkBlocks:  c.LMCache.ChunkSize / c.BlockSize,
		retrieveTime: newHistogram(retrieveEdges),
	}
}

func (l *lmcache) roundDown(blocks int) int { return blocks - blocks%l.chunkBlocks }

// wholeChunks cuts the leading spans of a prompt at the end of their last whole chunk.
func (l *lmcache) wholeChunks(spans []perfmodel.Span) []perfmodel.Span {
	if len(spans) == 0 {
		return nil
	}
	end := l.roundDown(spans[len(spans)-1].To)
	whole := slices.DeleteFunc(slices.Clone(spans), func(s perfmodel.Span) bool { return s.From >= end })
	if len(whole) > 0 {
		whole[len(whole)-1].To = end
	}
	return whole
}

// Retrieve looks up a whole prompt, and returns how many tokens it supplies
// beyond those that the GPU has.
func (l *lmcache) Retrieve(spans []perfmodel.Span, tokens, onGPU int) int {
	if l.lookedUp += tokens; l.config.LMCache.HashMismatch {
		return 0
	}
	found := l.roundDown(l.cache.Find(l.wholeChunks(spans))) * l.config.BlockSize
	if l.found += found; found <= onGPU {
		return 0
	}
	l.retrieveTime.observe(l.config.Costs().Load * float64(found-onGPU))
	return found - onGPU
}

// Store keeps the whole chunks of a prompt.
func (l *lmcache) Store(spans []perfmodel.Span, tokens int) {
	l.stored += l.cache.Store(l.wholeChunks(spans), l.roundDown(tokens/l.config.BlockSize)) * l.config.BlockSize
}

func lmcacheDesc(name, help string) *prometheus.Desc {
	return prometheus.NewDesc("lmcache:"+name, help, []string{"model_name", "served_model_name", "role", "worker_id"}, nil)
}

var (
	lookupTokensDesc = lmcacheDesc("num_lookup_tokens_total", "Tokens looked up.")
	lookupHitsDesc   = lmcacheDesc("num_lookup_hits_total", "Tokens found, whether or not the GPU had them too.")
	storedTokensDesc = lmcacheDesc("num_stored_tokens_total", "Tokens stored.")
	evictedKeysDesc  = lmcacheDesc("local_cpu_evict_keys_count_total", "Chunks evicted from CPU memory.")
	cacheUsageDesc   = lmcacheDesc("local_cache_usage", "CPU memory in use, in bytes.")
	retrieveTimeDesc = lmcacheDesc("time_to_retrieve", "Time to retrieve, in seconds.")
)

// collect sends each worker's series. All count the same tokens, and each holds
// its own shard of them.
func (l *lmcache) collect(ch chan<- prometheus.Metric) {
	c := l.config
	shardBytes := float64(l.cache.Filled()*c.BlockSize) * c.kvBytesPerToken() / float64(c.TensorParallelSize)
	for worker := range c.TensorParallelSize {
		labels := []string{c.ServedModelName, c.ServedModelName, "worker", strconv.Itoa(worker)}
		counter := func(desc *prometheus.Desc, v int) {
			ch <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(v), labels...)
		}
		counter(lookupTokensDesc, l.lookedUp)
		counter(lookupHitsDesc, l.found)
		counter(storedTokensDesc, l.stored)
		counter(evictedKeysDesc, l.cache.Evicted()/l.chunkBlocks)
		ch <- prometheus.MustNewConstMetric(cacheUsageDesc, prometheus.GaugeValue, shardBytes, labels...)
		ch <- l.retrieveTime.metric(retrieveTimeDesc, labels...)
	}
}
