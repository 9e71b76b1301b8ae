package tune

import (
	"context"

	"gpubooster/internal/engine"
	"gpubooster/internal/forecast"
	"gpubooster/internal/perfmodel"
	"gpubooster/internal/slo"
)

// A VirtualBench runs the scheduler on a virtual clock, with costs that the search does not know.
type VirtualBench struct {
	Server     forecast.Server
	Hardware   forecast.Hardware
	Costs      perfmodel.Costs
	Traffic    forecast.Traffic
	Objectives []slo.Objective
}

// Start implements Bench.
func (b VirtualBench) Start(_ context.Context, _ string, changes []engine.Change) (_ Server, err error) {
	before := b.Server
	for _, c := range changes {
		if b.Server, err = b.Server.With(c, b.Hardware); err != nil {
			return nil, &StartError{err.Error()}
		}
	}
	b.Costs = b.Costs.Resharded(before.TensorParallel, b.Server.TensorParallel)
	return virtualServer{b, append([]string{"vllm", "serve"}, asFlags(changes).Words()...)}, nil
}

type virtualServer struct {
	VirtualBench
	args []string
}

func (s virtualServer) Description() Description {
	return Description{Args: s.args, Server: s.Server, Hardware: s.Hardware, IsVLLM: true, Simulated: true}
}

func (s virtualServer) Measure(_ context.Context, load Load) (Measurement, error) {
	t := s.Traffic
	t.Streams, t.Rate, t.Requests, t.Seed = load.Streams, load.Rate, load.Requests, t.Seed<<8+load.Seed
	observation, met := forecast.Simulate(s.Server, s.Costs, t, load.Warmup, s.Objectives)
	return Measurement{Observation: observation, Met: met}, nil
}

func (virtualServer) Stop() error { return nil }
