package resultfile

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"gpubooster/loadtest/result"
)

// Flags say what result files do not. Embed them in a command.
type Flags struct {
	GPU         string `name:"gpu" placeholder:"TYPE" help:"The GPU type, such as H100."`
	GPUs        int    `name:"gpu-count" placeholder:"N" help:"The number of GPUs, for per-GPU figures. Default: from the file or its name."`
	PrefillGPUs int    `name:"prefill-gpus" placeholder:"N" help:"The GPUs that only prefill, in a disaggregated run."`
	DecodeGPUs  int    `name:"decode-gpus" placeholder:"N" help:"The GPUs that only decode, in a disaggregated run."`
}

// Load is like the function Load. The flags hold for every run, and one that
// contradicts a file leaves a warning on its run.
func (f Flags) Load(paths []string) ([]*result.Run, error) {
	if err := f.check(); err != nil {
		return nil, err
	}
	runs, err := Load(paths...)
	for _, r := range runs {
		f.apply(r)
	}
	return runs, err
}

func (f Flags) check() error {
	switch {
	case f.GPU != "" && len(f.GPU) < 3 && strings.Trim(f.GPU, "0123456789") == "":
		return errors.New("--gpu takes a type such as H100; give their number as --gpu-count")
	case min(f.GPUs, f.PrefillGPUs, f.DecodeGPUs) < 0 || max(f.GPUs, f.PrefillGPUs, f.DecodeGPUs) > 1e6:
		return errors.New("--gpu-count, --prefill-gpus and --decode-gpus must be from 1 to a million")
	case (f.PrefillGPUs == 0) != (f.DecodeGPUs == 0):
		return errors.New("give both --prefill-gpus and --decode-gpus, or only --gpu-count")
	case f.GPUs > 0 && max(f.PrefillGPUs, f.DecodeGPUs) > f.GPUs:
		return errors.New("--gpu-count counts all GPUs, so it cannot be under --prefill-gpus or --decode-gpus")
	default:
		return nil
	}
}

func (f Flags) apply(r *result.Run) {
	s := &r.Scenario
	if f.GPU != "" && s.GPU != "" && !strings.EqualFold(f.GPU, s.GPU) {
		r.Warnings = append(r.Warnings, fmt.Sprintf("The file says %s, and --gpu makes that %s.", s.GPU, f.GPU))
	}
	s.GPU = cmp.Or(f.GPU, s.GPU)
	if all := cmp.Or(f.GPUs, f.PrefillGPUs+f.DecodeGPUs); all > 0 && (all != s.GPUs || f.DecodeGPUs > 0) {
		if s.GPUs > 0 && s.GPUs != all {
			r.Warnings = append(r.Warnings, fmt.Sprintf("The file counts %d GPUs, and the flags make that %d.", s.GPUs, all))
		}
		s.GPUs, s.PrefillGPUs, s.DecodeGPUs = all, f.PrefillGPUs, f.DecodeGPUs
		if r.OutputRate != nil || r.PerGPU.Output == nil { // Else the file has only per-GPU figures, which stand.
			r.DivideByGPUs()
			r.Cost = result.ByTokens{}
		}
	}
}
