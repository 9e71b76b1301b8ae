package loadtest

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"slices"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
	"gpubooster/internal/enginepage"
	"gpubooster/loadtest/result"
)

const samplingInterval = 500 * time.Millisecond

// A gpuReading is what an exporter last read of one GPU, by metric name.
type gpuReading map[string]float64

func (r gpuReading) of(s *catalog.Signal) (float64, bool) {
	v, ok := r[s.Sources[0][0].Metric]
	return v, ok
}

// A gpuLog sums the readings that were taken during a run, by UUID.
type gpuLog map[string]*gpuHistory

type gpuHistory struct {
	// first is the earliest reading from inside the run.
	first, last  gpuReading
	busy, memory mean
}

type mean struct{ sum, n float64 }

func (m *mean) add(v float64, known bool) {
	if known {
		m.sum, m.n = m.sum+v, m.n+1
	}
}

func (m mean) value() *float64 {
	if m.n == 0 {
		return nil
	}
	return new(m.sum / m.n)
}

// sampleGPUs reads the exporters until ctx ends. It returns nil if one fails.
func sampleGPUs(ctx context.Context, exporters []enginepage.Endpoint, modelName string, log *slog.Logger) gpuLog {
	gpus := gpuLog{}
	for next := time.Now(); sleepUntil(ctx, next); next = time.Now().Add(samplingInterval) {
		for _, e := range exporters {
			readings, err := readGPUs(ctx, e, modelName)
			if err != nil && ctx.Err() == nil {
				log.Warn("Cannot read the exporter, so the run has no GPU figures", "err", err)
				return nil
			}
			for uuid, r := range readings {
				gpus.add(uuid, r)
			}
		}
	}
	return gpus
}

func (l gpuLog) add(uuid string, r gpuReading) {
	h := l[uuid]
	if h == nil {
		l[uuid] = &gpuHistory{last: r} // This one is from before the run.
		return
	}
	if r[catalog.GPUReadAt] <= h.last[catalog.GPUReadAt] {
		return
	}
	if h.last = r; h.first == nil {
		h.first = r
	}
	h.busy.add(r.of(catalog.GPUUtilization))
	used, known := r.of(catalog.GPUMemoryUsed)
	total, _ := r.of(catalog.GPUMemoryTotal)
	h.memory.add(used/total, known && total > 0)
}

// readGPUs returns the GPUs that an exporter gives to the model or, if it maps
// no GPU at all, every one.
func readGPUs(ctx context.Context, e enginepage.Endpoint, modelName string) (map[string]gpuReading, error) {
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	readings, claims := map[string]gpuReading{}, map[string][]string{}
	err := e.Read(ctx, func(page io.Reader) error {
		decoder := expfmt.SampleDecoder{Dec: expfmt.NewDecoder(page, expfmt.NewFormat(expfmt.TypeTextPlain)), Opts: &expfmt.DecodeOptions{}}
		for {
			var samples model.Vector
			if err := decoder.Decode(&samples); errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return err
			}
			for _, s := range samples {
				labels, name := model.LabelSet(s.Metric), string(s.Metric[model.MetricNameLabel])
				switch uuid := catalog.IdentifyGPU(labels).UUID; {
				case name == catalog.GPUEngine:
					claims[uuid] = append(claims[uuid], catalog.ModelOf(labels))
				case readings[uuid] != nil:
					readings[uuid][name] = float64(s.Value)
				case uuid != "":
					readings[uuid] = gpuReading{name: float64(s.Value)}
				}
			}
		}
	})
	for uuid := range readings {
		if len(claims) > 0 && !slices.Contains(claims[uuid], modelName) && !slices.Contains(claims[uuid], "") {
			delete(readings, uuid)
		}
	}
	return readings, err
}

// describe adds the GPUs' figures to server. Energy is their mean power between
// the readings inside the run, times the run's length.
func (l gpuLog) describe(server *result.Server, run *result.Run) {
	var busy, memory mean
	watts, powered := 0.0, len(l) > 0
	for _, h := range l {
		busy, memory = mean{busy.sum + h.busy.sum, busy.n + h.busy.n}, mean{memory.sum + h.memory.sum, memory.n + h.memory.n}
		from, known := h.first.of(catalog.GPUEnergy)
		to, stillKnown := h.last.of(catalog.GPUEnergy)
		seconds := h.last[catalog.GPUReadAt] - h.first[catalog.GPUReadAt]
		watts, powered = watts+(to-from)/seconds, powered && known && stillKnown && seconds > 0
	}
	server.GPUUtilization, server.GPUMemory = busy.value(), memory.value()
	// The energy went into every client's tokens, and other shards are clients too.
	tokens := server.OutputTokens
	if tokens == nil && run.Shard == nil {
		tokens = new(float64(*run.OutputTokens))
	}
	if powered && tokens != nil && *tokens > 0 && run.DurationSeconds != nil {
		server.JoulesPerToken = new(watts * *run.DurationSeconds / *tokens)
	}
}
