package planning

import (
	"time"

	"gpubooster/internal/deployment"
	"gpubooster/internal/engine"
	"gpubooster/internal/figure"
	"gpubooster/internal/forecast"
	"gpubooster/internal/modelspec"
	"gpubooster/internal/slo"
)

// The limits of a question.
const (
	LeastTraffic = 0.001
	MostTraffic  = 1000
	MostReplicas = 100_000
)

// A Question says what to forecast. The zero value asks about the traffic and the settings as they were.
type Question struct {
	// Model, unless empty, chooses the deployments that serve it.
	Model string `json:"model,omitempty"`
	// Traffic, unless 0, multiplies the history's. Rate, unless 0, is the requests a second to put in place of its peak.
	Traffic float64 `json:"traffic,omitempty"`
	Rate    float64 `json:"requests_per_second,omitempty"`
	// Replicas, unless 0, takes the place of the present number.
	Replicas int             `json:"replicas,omitempty"`
	Changes  []engine.Change `json:"changes,omitempty"`
	// GPUs, unless 0, asks for the best way to use so many.
	GPUs int `json:"gpus,omitempty"`
	// LoadTime, unless 0, is how long a new replica takes to serve.
	LoadTime time.Duration `json:"-"`
	// Spec, unless nil, is the model's configuration.
	Spec *modelspec.Spec `json:"-"`
}

// An Answer holds forecasts and no verdict on any measurement. Its JSON form is the command's.
type Answer struct {
	Schema int `json:"schema"`
	// Kind is always "forecast".
	Kind      string `json:"kind"`
	Simulated bool   `json:"simulated"`
	// Range is the history that was fitted.
	Range struct {
		Start time.Time `json:"start"`
		End   time.Time `json:"end"`
	} `json:"range"`
	Question Question `json:"question"`
	// Warnings qualify the history.
	Warnings  []string   `json:"warnings,omitempty"`
	Forecasts []Forecast `json:"forecasts"`
	Refusals  []Refusal  `json:"refusals"`
}

// A Refusal says why a deployment has no forecast.
type Refusal struct {
	deployment.ID
	Reason string `json:"reason"`
}

// A Forecast is the answer for one deployment.
type Forecast struct {
	deployment.ID
	Check       forecast.Check `json:"check"`
	Assumptions []string       `json:"assumptions,omitempty"`
	// Objectives are those on latency.
	Objectives []slo.Objective `json:"-"`
	// Outlook is for what was asked. Now is for the traffic and settings as they were, or nil if nothing else was asked.
	Outlook
	Now *Outlook `json:"now,omitempty"`
	// Curve is one replica with the asked settings at rising rates, and Measured what it did with the present ones.
	Curve    []Level  `json:"curve"`
	Measured []Sample `json:"measured"`
	// Splits has the ways to use the asked GPUs, the best first.
	Splits []Split `json:"splits,omitempty"`
	// Autoscaler is nil if no number of replicas meets the objectives.
	Autoscaler *Autoscaler `json:"autoscaler,omitempty"`
}

// An Outlook is a deployment with one choice of settings and traffic.
type Outlook struct {
	// Mix is the usual request, and Capacity one replica's for those.
	Mix      Mix               `json:"usual_request"`
	Capacity forecast.Capacity `json:"replica_capacity"`
	// FloorReason, unless empty, says why a capacity may be higher than is given, and fewer replicas may do.
	FloorReason string `json:"capacity_floor_reason,omitempty"`
	// GPUsPerReplica is 0 if it is not known.
	GPUsPerReplica int `json:"gpus_per_replica,omitempty"`

	// PeakRate is the requests a second of the hardest period, and PeakMix what they were like.
	PeakRate float64 `json:"peak_requests_per_second"`
	PeakMix  Mix     `json:"peak_request"`
	// ReplicasNeeded serves that period within the objectives. It is nil if no number does, and so is its range.
	ReplicasNeeded *int            `json:"replicas_needed"`
	NeededRange    *forecast.Range `json:"replicas_needed_range,omitempty"`
	// Unreachable lists what even nearly idle replicas would miss while unusual requests came. Those times are sized without it.
	Unreachable []Unreachable `json:"unreachable,omitempty"`

	// Figures and Verdict are for that period on Replicas.
	Replicas int                       `json:"replicas"`
	Figures  map[string]forecast.Range `json:"figures"`
	Verdict  slo.Verdict               `json:"verdict"`
	// Overloaded says that the queue would grow without end. The latencies that include it are then left out.
	Overloaded bool `json:"overloaded"`

	// Hours and Schedule are absent if ReplicasNeeded is.
	Hours    []Hour    `json:"hours,omitempty"`
	Schedule *Schedule `json:"schedule,omitempty"`
}

// An Unreachable is a time whose requests miss some objectives even when they run alone.
type Unreachable struct {
	Objectives []string `json:"objectives"`
	Mix        Mix      `json:"request"`
	Seconds    float64  `json:"seconds"`
}

// A Mix is the mean request of some traffic.
type Mix struct {
	PromptTokens float64 `json:"prompt_tokens"`
	OutputTokens float64 `json:"output_tokens"`
	Reuse        float64 `json:"reuse_ratio"`
}

// An Hour is one of the day in UTC, at its hardest on any day of the history.
type Hour struct {
	Hour     int     `json:"hour"`
	PeakRate float64 `json:"peak_requests_per_second"`
	// Had is the mean number of replicas that served.
	Had    float64        `json:"replicas_had"`
	Needed forecast.Range `json:"replicas_needed"`
}

// A Schedule is the cost, over the history, of running in each hour of the day the replicas that it needs.
type Schedule struct {
	// Had is measured. Saved is below 0 where the need is the greater.
	Had    Usage    `json:"had"`
	Needed Spending `json:"needed"`
	Saved  Spending `json:"saved"`
}

// A Usage is time on replicas. GPUHours is nil if their GPUs are not known, and Cost also without a price.
type Usage struct {
	ReplicaHours float64  `json:"replica_hours"`
	GPUHours     *float64 `json:"gpu_hours,omitempty"`
	Cost         *float64 `json:"cost,omitempty"`
}

// Spending is a forecast Usage.
type Spending struct {
	ReplicaHours forecast.Range  `json:"replica_hours"`
	GPUHours     *forecast.Range `json:"gpu_hours,omitempty"`
	Cost         *forecast.Range `json:"cost,omitempty"`
}

// A Level is the forecast for one replica at a rate of the usual requests.
type Level struct {
	Rate    float64                   `json:"requests_per_second"`
	Figures map[string]forecast.Range `json:"figures"`
}

// A Sample is what one replica was measured to do at a rate.
type Sample struct {
	Rate    float64                    `json:"requests_per_second"`
	Figures map[string]figure.Estimate `json:"figures"`
}

// A Split is one way to use some GPUs. Each of its replicas is one engine.
type Split struct {
	TensorParallel int `json:"tensor_parallel_size"`
	Replicas       int `json:"replicas"`
	// PrefillReplicas, unless 0, is how many of those only compute prompts. The others then only decode.
	PrefillReplicas int `json:"prefill_replicas,omitempty"`
	// Capacity is that of all replicas. If it is nil, Reason says why.
	Capacity *forecast.Capacity `json:"capacity,omitempty"`
	Reason   string             `json:"reason,omitempty"`
}
