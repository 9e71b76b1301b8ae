package launcher

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"text/tabwriter"

	"gpubooster/internal/catalog"
	"gpubooster/internal/cli"
	"gpubooster/internal/config"
	"gpubooster/internal/enginepage"
	"gpubooster/internal/openai"
	"gpubooster/launcher/plan"
	"gpubooster/launcher/verify"
)

// VerifyCommand checks that a running server's second cache tier leaves its answers unchanged.
type VerifyCommand struct {
	EngineURL     string       `name:"engine-url" default:"http://127.0.0.1:8000" placeholder:"URL" help:"The server to verify."`
	Model         string       `placeholder:"NAME" help:"The model to ask for. Default: the first that the server lists."`
	APIKeyFile    string       `name:"api-key-file" placeholder:"FILE" help:"File with the server's key. Default: the key in VLLM_API_KEY, if any."`
	ChunkSize     config.Count `name:"lmcache-chunk-size" placeholder:"N" help:"Tokens in an entry of the tier. Default: 256."`
	KVCacheTokens config.Count `name:"kv-cache-tokens" placeholder:"N" help:"Tokens that the GPU's KV cache holds. Default: what the server's metrics say."`
	DryRun        bool         `help:"Only say how much load the check would cause."`
	Format        string       `enum:"text,json" default:"text" help:"Format of the result on standard output: ${enum}."`
}

// Run returns a cli.CheckError if the tier is corrupt, and another error if it could not be checked.
func (c *VerifyCommand) Run(ctx context.Context, streams cli.Streams) error {
	endpoint, err := enginepage.ParseEndpoint(c.EngineURL)
	if err != nil {
		return fmt.Errorf("--engine-url: %w", err)
	}
	key := os.Getenv("VLLM_API_KEY")
	if c.APIKeyFile != "" {
		if key, err = plan.ReadKey(c.APIKeyFile); err != nil {
			return err
		}
	}
	check, err := verify.Prepare(ctx, verify.Options{
		Server: openai.NewServer(endpoint, key, nil, nil), Page: endpoint,
		Model: c.Model, ChunkTokens: int(c.ChunkSize), GPUCacheTokens: int(c.KVCacheTokens),
	})
	if err != nil {
		return fmt.Errorf("not checked: %w", err)
	}
	fmt.Fprintf(streams.Err, "The check sends %s.\n", check.Load())
	if c.DryRun {
		return nil
	}

	result := check.Run(ctx)
	if c.Format == "json" {
		err = json.NewEncoder(streams.Out).Encode(result)
	} else {
		err = writeVerdict(streams.Out, result)
	}
	switch {
	case err != nil, result.Verdict == catalog.CacheSound:
		return err
	case result.Verdict == catalog.CacheCorrupt:
		return cli.CheckError("the second tier changes the model's answers; serve without it")
	default:
		return fmt.Errorf("not checked: %s", result.Reason)
	}
}

func writeVerdict(w io.Writer, r verify.Result) error {
	headlines := map[catalog.CacheVerdict]string{catalog.CacheSound: "Sound", catalog.CacheCorrupt: "CORRUPT", catalog.CacheNotChecked: "Not checked"}
	fmt.Fprintf(w, "%s: %s.\n", headlines[r.Verdict], r.Reason)
	if len(r.Prompts) == 0 {
		return nil
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprint(table, "\nPrompt tokens\tOn a chunk's edge\tFrom the tier\tShift from the GPU\tShift from the tier\tSame tokens\tChanged\t\n")
	yesOrNo := map[bool]string{true: "yes", false: "no"}
	for _, p := range r.Prompts {
		fmt.Fprintf(table, "%d\t%s\t%d\t%.3f\t%.3f\t%s\t%s\t\n",
			p.Tokens, yesOrNo[p.OnEdge], p.FromTier, p.ControlShift, p.TierShift, yesOrNo[p.SameTokens], yesOrNo[p.Changed])
	}
	if err := table.Flush(); err != nil {
		return err
	}
	_, err := fmt.Fprintf(w, "\nA shift is the mean change of the likeliest tokens' log-probabilities from the cold answer. Above %.2f it counts as a change.\n", r.Limit)
	return err
}
