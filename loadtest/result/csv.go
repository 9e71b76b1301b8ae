package result

import (
	"encoding/csv"
	"io"
	"slices"
	"strconv"
	"strings"

	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/files"
	"gpubooster/internal/report"
)

// CSVFile returns the output that WriteCSV fills.
func (rep *Report) CSVFile(path string) files.Output {
	return files.Output{Path: path, Recognize: files.Prefix("name,tool,model,gpu,gpus,prefill_gpus,"), Write: rep.WriteCSV}
}

// WriteCSV writes a row for each run, in base units. What is unknown, or only
// bounded, is empty. The last columns hold the verdicts.
func (rep *Report) WriteCSV(w io.Writer) error {
	var header, objectives []string
	for _, c := range rep.Runs[0].cells() {
		header = append(header, c.name)
	}
	for _, j := range rep.Runs {
		for _, o := range j.Outcomes {
			if !slices.Contains(objectives, o.Name) {
				header, objectives = append(header, o.Name+"_verdict"), append(objectives, o.Name)
			}
		}
	}
	rows := [][]string{header}
	for _, j := range rep.Runs {
		var row []string
		for _, c := range j.cells() {
			row = append(row, c.text)
		}
		verdicts := make([]string, len(objectives))
		for _, o := range j.Outcomes {
			verdicts[slices.Index(objectives, o.Name)] = string(o.Verdict)
		}
		rows = append(rows, append(row, verdicts...))
	}
	return csv.NewWriter(w).WriteAll(rows)
}

type cell struct{ name, text string }

func (j Judged) cells() []cell {
	s := j.Scenario
	var ok *int
	if j.Requests != (Requests{}) {
		ok = &j.Requests.OK
	}
	cells := []cell{
		textCell("name", j.Name), textCell("tool", j.Tool), textCell("model", s.Model), textCell("gpu", s.GPU),
		settingCell("gpus", s.GPUs), settingCell("prefill_gpus", s.PrefillGPUs), settingCell("decode_gpus", s.DecodeGPUs),
		settingCell("concurrency", s.Concurrency), settingCell("rate", s.Rate),
		settingCell("input_length", s.InputTokens), settingCell("output_length", s.OutputTokens),
		numberCell("duration_seconds", j.DurationSeconds), numberCell("requests_ok", ok), numberCell("requests_failed", j.Requests.Failed),
		numberCell("input_tokens", j.InputTokens), numberCell("output_tokens", j.OutputTokens), numberCell("requests_per_second", j.RequestRate),
		numberCell("output_tokens_per_second", j.OutputRate), numberCell("total_tokens_per_second", j.TotalRate), numberCell("tokens_per_second_per_user", j.PerUser),
		numberCell("per_gpu_input", j.PerGPU.Input), numberCell("per_gpu_output", j.PerGPU.Output), numberCell("per_gpu_total", j.PerGPU.Total),
		numberCell("cost_per_million_input", j.Cost.Input), numberCell("cost_per_million_output", j.Cost.Output), numberCell("cost_per_million_total", j.Cost.Total),
	}
	for _, signal := range []*catalog.Signal{catalog.TTFT, catalog.ITL, catalog.TPOT, catalog.E2E} {
		cells = append(cells, j.figureCell(figure.Mean(signal)))
		for _, p := range figure.Percentiles {
			cells = append(cells, j.figureCell(figure.Percentile(signal, p)))
		}
	}
	return append(cells, j.figureCell(figure.CacheHitRatio), textCell("warnings", strings.Join(warningsOf(j.Run), " ")), textCell("path", j.Path))
}

func warningsOf(r *Run) []string {
	if r.Simulated {
		return append([]string{simulatedWarning}, r.Caveats()...)
	}
	return r.Caveats()
}

func (j Judged) figureCell(f figure.Figure) cell {
	if value, known := j.Figure(f); known && value.IsExact() {
		return numberCell(f.Name, &value.Value)
	}
	return cell{name: f.Name}
}

func textCell(name, text string) cell { return cell{name, report.SpreadsheetText(text)} }

func numberCell[T int | int64 | float64](name string, v *T) cell {
	if v == nil {
		return cell{name: name}
	}
	return cell{name, strconv.FormatFloat(float64(*v), 'f', -1, 64)}
}

// settingCell is empty for 0, which in a scenario stands for unknown.
func settingCell[T int | float64](name string, v T) cell {
	if v == 0 {
		return cell{name: name}
	}
	return numberCell(name, &v)
}
