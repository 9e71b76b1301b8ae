package resultfile

import (
	"encoding/json"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"gpubooster/internal/files"
	"gpubooster/internal/jsonscan"
	"gpubooster/loadtest/result"
)

// WriteInferenceMAX writes runs as one list of rows in InferenceMAX's agg_ form.
func WriteInferenceMAX(w io.Writer, runs []*result.Run) error {
	rows, err := aggRows(runs)
	if err != nil {
		return err
	}
	return writeIndented(w, rows)
}

// SaveInferenceMAX writes each run into dir as agg_ and the name of its source,
// and returns the paths.
func SaveInferenceMAX(dir string, runs []*result.Run) ([]string, error) {
	rows, err := aggRows(runs)
	if err != nil {
		return nil, err
	}
	var outputs []files.Output
	taken := map[string]bool{}
	for i, r := range runs {
		base := "agg_" + stem(absolute(r.Path))
		name := base
		for n := 2; taken[strings.ToLower(name)]; n++ {
			name = fmt.Sprintf("%s-%d", base, n)
		}
		taken[strings.ToLower(name)] = true
		outputs = append(outputs, files.Output{
			Path: filepath.Join(dir, name+".json"), Recognize: isOwnExport, Write: func(w io.Writer) error { return writeIndented(w, rows[i]) },
		})
	}
	return files.Save(outputs...)
}

// isOwnExport tells our files from InferenceMAX's, which have the same names and
// keys. Only ours list the latency statistics in alphabetical order.
func isOwnExport(head []byte) bool {
	if !jsonscan.ValidBytes(head) {
		return false
	}
	var keys []string
	gjson.ParseBytes(head).ForEach(func(key, _ gjson.Result) bool {
		keys = append(keys, key.Str)
		return true
	})
	for i, key := range slices.Backward(keys) {
		if strings.HasSuffix(key, "tput_per_gpu") {
			return slices.IsSorted(keys[i+1:])
		}
	}
	return false
}

func writeIndented[T aggRow | []aggRow](w io.Writer, v T) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(v)
}

// An aggRow is one object. Its statistics have a key for each percentile.
type aggRow struct {
	settings   aggSettings
	statistics map[string]float64
}

type aggSettings struct {
	GPU           string `json:"hw,omitempty"`
	Concurrency   int    `json:"conc,omitempty"`
	Image         string `json:"image,omitempty"`
	Model         string `json:"model,omitempty"`
	Family        string `json:"infmax_model_prefix,omitempty"`
	Framework     string `json:"framework,omitempty"`
	Precision     string `json:"precision,omitempty"`
	Speculation   string `json:"spec_decoding,omitempty"`
	Disaggregated bool   `json:"disagg"`
	InputTokens   int    `json:"isl,omitempty"`
	OutputTokens  int    `json:"osl,omitempty"`
	// HasRoles is the key by which readers know to look for the counts of roles.
	HasRoles    bool   `json:"is_multinode"`
	GPUs        int    `json:"tp,omitempty"`
	PrefillGPUs int    `json:"num_prefill_gpu,omitempty"`
	DecodeGPUs  int    `json:"num_decode_gpu,omitempty"`
	Experts     int    `json:"ep,omitempty"`
	DPAttention string `json:"dp_attention,omitempty"`

	Total  *float64 `json:"tput_per_gpu"`
	Output *float64 `json:"output_tput_per_gpu,omitempty"`
	Input  *float64 `json:"input_tput_per_gpu,omitempty"`
}

// MarshalJSON implements json.Marshaler.
func (r aggRow) MarshalJSON() ([]byte, error) {
	settings, err := json.Marshal(r.settings)
	if err != nil || len(r.statistics) == 0 {
		return settings, err
	}
	statistics, err := json.Marshal(r.statistics)
	if err != nil {
		return nil, err
	}
	return fmt.Appendf(nil, "%s,%s", settings[:len(settings)-1], statistics[1:]), nil
}

func aggRows(runs []*result.Run) (rows []aggRow, err error) {
	for _, r := range runs {
		s, e := r.Scenario, r.Scenario.Engine
		if r.PerGPU.Total == nil {
			return nil, fmt.Errorf("%s has no total throughput per GPU, which InferenceMAX's form needs; give --gpu-count", r.Path)
		}
		row := aggRow{aggSettings{
			GPU: strings.ToLower(s.GPU), Concurrency: s.Concurrency, Image: e.Image, Model: s.Model, Family: e.Family, Framework: e.Framework,
			Precision: e.Precision, Speculation: e.Speculation, Disaggregated: s.IsDisaggregated(), InputTokens: s.InputTokens, OutputTokens: s.OutputTokens,
			HasRoles: s.PrefillGPUs+s.DecodeGPUs > 0, GPUs: s.GPUs, PrefillGPUs: s.PrefillGPUs, DecodeGPUs: s.DecodeGPUs,
			Experts: e.ExpertParallel, DPAttention: e.DPAttention, Total: r.PerGPU.Total, Output: r.PerGPU.Output, Input: r.PerGPU.Input,
		}, map[string]float64{}}
		for name, l := range map[string]*result.Latency{"ttft": r.TTFT, "tpot": r.TPOT, "itl": r.ITL, "e2el": r.E2E} {
			for statistic, v := range statistics(l) {
				if row.statistics[statistic+"_"+name] = v; name == "tpot" && v > smallest {
					row.statistics[statistic+"_intvty"] = milliseconds / (v * milliseconds) // As they round it.
				}
			}
		}
		rows = append(rows, row)
	}
	return rows, nil
}

// statistics returns those of l under InferenceMAX's names.
func statistics(l *result.Latency) map[string]float64 {
	all := map[string]float64{}
	if l == nil {
		return all
	}
	for name, v := range map[string]*float64{"mean": l.Mean, "std": l.Deviation} {
		if v != nil {
			all[name] = *v
		}
	}
	for p, v := range l.Percentiles {
		if p == 50 {
			all["median"] = v
		} else {
			all["p"+strconv.FormatFloat(p, 'f', -1, 64)] = v
		}
	}
	return all
}
