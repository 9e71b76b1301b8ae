package launcher

import (
	"context"

	"gpubooster/launcher/plan"
)

// Outline returns what Run would start, at once: it has the addresses, the GPUs
// and the key, but not the flags that depend on vLLM's release.
func (c RunCommand) Outline(ctx context.Context) (*plan.Plan, error) {
	c.unasked = true
	j, err := c.job(ctx, nil)
	if err != nil {
		return nil, err
	}
	if !j.planned {
		j.Engine.URL = c.EngineURL
	}
	return j.Plan, c.Check()
}
