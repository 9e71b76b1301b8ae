package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"time"

	"gpubooster/internal/sim"
)

// simCommand serves a simulated engine. Its flags are vLLM's, so that a setting
// tried here can be copied to a real server.
type simCommand struct {
	Host                      string `default:"127.0.0.1" help:"Address to listen on."`
	Port                      uint16 `default:"8000" help:"Port to listen on; 0 picks a free one."`
	APIKey                    string `name:"api-key" env:"VLLM_API_KEY" placeholder:"KEY" help:"Bearer token that /v1 requires."`
	ServedModelName           string `default:"sim-32b" help:"Model name in the API and the metrics."`
	Seed                      uint64 `default:"0" help:"Seed of the replies' lengths."`
	EnablePromptTokensDetails bool   `default:"true" negatable:"" help:"Report cached tokens in usage."`

	MaxNumSeqs           int              `default:"256" help:"Most requests in one step."`
	MaxNumBatchedTokens  int              `default:"8192" help:"Most tokens in one step; longer prompts are chunked."`
	MaxModelLen          int              `default:"32768" help:"Most tokens of prompt and reply together."`
	TensorParallelSize   int              `default:"1" help:"Number of GPUs: 1, 2, 4 or 8."`
	GPUMemoryUtilization float64          `name:"gpu-memory-utilization" default:"0.92" help:"Share of GPU memory to take."`
	BlockSize            int              `default:"16" help:"Tokens in a KV block."`
	NumGPUBlocksOverride int              `name:"num-gpu-blocks-override" placeholder:"N" help:"Number of KV blocks, whatever the memory."`
	KVCacheDType         sim.KVCacheDType `name:"kv-cache-dtype" default:"auto" enum:"auto,fp8" help:"Format of the KV cache: ${enum}."`
	EnablePrefixCaching  bool             `default:"true" negatable:"" help:"Reuse KV blocks between prompts."`
	KVOffloadingSize     float64          `name:"kv-offloading-size" placeholder:"GIB" help:"Size of the external cache tier in GiB; none by default."`

	LongPrefillTokenThreshold int  `placeholder:"N" help:"Most tokens of one prompt in a step; no limit by default."`
	EnforceEager              bool `help:"Run without CUDA graphs, which slows every step."`

	NumSpeculativeTokens   int     `placeholder:"N" help:"Draft tokens in a step, as in --speculative-config; none by default."`
	DraftAcceptance        float64 `default:"0.7" help:"Chance that a draft token is right, if those before it were."`
	LMCacheMaxLocalCPUSize float64 `name:"lmcache-max-local-cpu-size" placeholder:"GIB" help:"Size of LMCache in GiB for each GPU; none by default."`
	LMCacheChunkSize       int     `name:"lmcache-chunk-size" default:"256" help:"Tokens in an LMCache chunk."`
	CorruptExternalTier    bool    `help:"Let the external tier change the answers, to try booster-launch verify."`
}

func (c *simCommand) config() sim.ServerConfig {
	config := sim.ServerConfig{
		APIKey:                    c.APIKey,
		Seed:                      c.Seed,
		EnablePromptTokensDetails: c.EnablePromptTokensDetails,
		CorruptExternalTier:       c.CorruptExternalTier,
		ServedModelName:           c.ServedModelName,
		MaxNumSeqs:                c.MaxNumSeqs,
		MaxNumBatchedTokens:       c.MaxNumBatchedTokens,
		MaxModelLen:               c.MaxModelLen,
		BlockSize:                 c.BlockSize,
		GPUMemoryUtilization:      c.GPUMemoryUtilization,
		NumGPUBlocksOverride:      c.NumGPUBlocksOverride,
		EnablePrefixCaching:       c.EnablePrefixCaching,
		TensorParallelSize:        c.TensorParallelSize,
		KVCacheDType:              c.KVCacheDType,
		KVOffloadingSize:          c.KVOffloadingSize,

		LongPrefillTokenThreshold: c.LongPrefillTokenThreshold,
		EnforceEager:              c.EnforceEager,
	}
	if c.NumSpeculativeTokens != 0 {
		config.Speculation = sim.Speculation{Tokens: c.NumSpeculativeTokens, Acceptance: c.DraftAcceptance}
	}
	if c.LMCacheMaxLocalCPUSize != 0 {
		config.LMCache = sim.LMCache{MaxLocalCPUSize: c.LMCacheMaxLocalCPUSize, ChunkSize: c.LMCacheChunkSize}
	}
	return config
}

// Run serves until ctx ends. Like vLLM, it then cuts off running requests.
func (c *simCommand) Run(ctx context.Context, log *slog.Logger) error {
	handler, err := sim.NewServer(c.config())
	if err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(c.Host, strconv.Itoa(int(c.Port))))
	if err != nil {
		return fmt.Errorf("%w; choose another --host or --port", err)
	}
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()

	log.Info("Serving a simulated engine", "url", "http://"+listener.Addr().String(), "model", c.ServedModelName)
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
