package embedded

import "gpubooster/internal/enginepage"

// EngineJob is the job label of model servers.
const EngineJob = "engine"

// Target is a metrics page to scrape. Its job and its name, which becomes the
// instance label, identify it.
type Target struct {
	Job string
	enginepage.Endpoint
}

// pool names the target's scrape pool. Each target has its own, because scheme,
// path and credentials belong to a pool.
func (t Target) pool() string { return t.Job + "/" + t.Name }
