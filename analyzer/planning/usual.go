package planning

import (
	"errors"

	"gpubooster/analyzer/measure"
	"gpubooster/internal/forecast"
)

// UsualTraffic returns the lengths and the reuse of a deployment's requests. It needs no fit.
func UsualTraffic(m *measure.Measurement, g *measure.Group) (forecast.Traffic, error) {
	d := &Deployment{m: m, group: g}
	t := d.usualMix(stepsLike(latestReplica(g), m, g))
	if t.Prompt.Mean == 0 {
		return t, errors.New("no request finished since the settings last changed")
	}
	return t, nil
}
