package resultfile

import (
	"cmp"
	"path/filepath"
	"slices"

	"gpubooster/loadtest/result"
)

// aiperfPhases is the folder in which AIPerf, from 0.13, has a summary for each phase of a run.
const aiperfPhases = "phases"

// measuredPhases returns those of a summary's configuration that are no warm-up.
func measuredPhases(summary object) []object {
	return slices.DeleteFunc(summary.at("input_config").objects("phases"), func(phase object) bool {
		return cmp.Or(phase.text("kind"), phase.text("name")) == "warmup" || phase.fields["exclude_from_results"].Bool()
	})
}

// aiperfScenario reads the configuration in either layout. A summary of several phases has no one load.
func aiperfScenario(summary object) (s result.Scenario) {
	config := summary.at("input_config")
	load, prompt := config.at("loadgen"), config.at("input", "prompt")
	phases, folder := measuredPhases(summary), filepath.Base(filepath.Dir(absolute(summary.file.path)))
	for _, phase := range phases {
		if len(phases) == 1 || phase.text("name") == folder {
			load = phase
		}
	}
	s.Concurrency, s.Rate = int(load.setting("concurrency")), load.setting("request_rate", "rate")

	if datasets := config.objects("datasets"); len(datasets) == 1 {
		prompt = datasets[0].at("prompts")
	}
	length := func(keys ...string) int {
		key, _ := prompt.field(keys...)
		return int(cmp.Or(prompt.setting(key), prompt.at(key).setting("mean", "value")))
	}
	s.InputTokens, s.OutputTokens = length("input_tokens", "isl"), length("output_tokens", "osl")

	if names := items(config.at("endpoint").fields["model_names"]); len(names) > 0 {
		s.Model = names[0].String()
	} else if models := config.at("models").objects("items"); len(models) > 0 {
		s.Model = models[0].text("name")
	}
	return s
}

// withoutRepeatedPhases leaves one summary for each measured phase among the files of a search: that of
// the whole run if it has one such phase, and otherwise the phases' own.
func withoutRepeatedPhases(files []string) []string {
	repeats := map[string]bool{}
	for _, path := range files {
		phase := filepath.Dir(path)
		root := filepath.Dir(filepath.Dir(phase))
		whole := filepath.Join(root, filepath.Base(path))
		if filepath.Base(filepath.Dir(phase)) != aiperfPhases || !slices.Contains(files, whole) {
			continue
		}
		// A file that cannot be read gives its error later.
		f, err := open(whole)
		if err != nil || len(f.objects) != 1 || !isAIPerf(f.objects[0]) {
			continue
		}
		measured := measuredPhases(f.objects[0])
		isMeasured := slices.ContainsFunc(measured, func(p object) bool { return p.text("name") == filepath.Base(phase) })
		if isMeasured && len(measured) > 1 {
			repeats[whole], repeats[filepath.Join(root, aiperfRecords)] = true, true
		} else {
			repeats[path] = true
		}
	}
	return slices.DeleteFunc(files, func(path string) bool { return repeats[path] })
}
