package baseline

import (
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
	"gpubooster/internal/config"
	"gpubooster/internal/deployment"
	"gpubooster/internal/report"
	"gpubooster/internal/slo"
	"gpubooster/internal/timespan"
)

// A File is a booster.yaml with the baselines of a range of history.
type File struct {
	Span timespan.Span
	// Simulated says that some of the history came from the simulator.
	Simulated bool
	// Source is the configuration with which the history was read.
	Source    *config.Config
	Baselines []Baseline
	// Backtest says, in lines of text, what would have fired with these targets.
	Backtest []string
}

// A text is YAML in the making.
type text struct{ strings.Builder }

func (t *text) line(format string, args ...any) { fmt.Fprintf(t, format+"\n", args...) }

// comment keeps names that come from series on the comment's line.
func (t *text) comment(indent string, lines ...string) {
	for _, line := range lines {
		t.line("%s# %s", indent, report.OneLine(line))
	}
}

// setting writes a key unless its value is empty. Go's quoted strings are also YAML's.
func (t *text) setting(key, value string) {
	if value != "" {
		t.line("  %s: %q", key, value)
	}
}

// Text returns the file's content. It holds no credentials.
func (f *File) Text() []byte {
	var t text
	t.comment("", "The targets were fitted to "+when(f.Span)+" UTC. They say what each deployment did in",
		"normal times, not what its users need: change them where you know better.")
	if f.Simulated {
		t.comment("", "Simulated data: these targets describe no real server.")
	}
	f.writeSource(&t)
	t.line("\n# What a deployment does not set below is the default:")
	for _, o := range slo.Defaults() {
		t.comment("", "  "+o.Name()+" "+report.Target(o))
	}
	t.line("overrides:")
	for _, b := range f.Baselines {
		f.writeOverride(&t, b)
	}
	t.line("")
	t.comment("", f.Backtest...)
	return []byte(t.String())
}

// writeSource repeats the settings that chose the series and told deployments apart.
func (f *File) writeSource(t *text) {
	p, scheme, usual := f.Source.Prometheus, f.Source.Scheme, deployment.DefaultScheme()
	t.line("\nprometheus:")
	if u, err := url.Parse(p.URL); err == nil && u.User == nil && u.RawQuery == "" {
		t.setting("url", p.URL)
	} else {
		t.comment("  ", "The url is left out, since it may hold a secret. Give --prometheus-url.")
	}
	t.setting("tenant", p.Tenant)
	t.setting("selector", p.Selector.Text)
	if gpus := f.Source.GPUs; gpus.Selector.Text != "" || gpus.EngineLabel != "" || gpus.GPULabel != "" {
		t.line("\ngpus:")
		t.setting("selector", gpus.Selector.Text)
		t.setting("engine_label", string(gpus.EngineLabel))
		t.setting("gpu_label", string(gpus.GPULabel))
	}
	if !slices.Equal(scheme.Identity, usual.Identity) || scheme.Pod != usual.Pod || scheme.Role != "" {
		t.line("\ndeployments:\n  labels: [%s]", model.LabelNames(scheme.Identity))
		t.setting("pod_label", string(scheme.Pod))
		t.setting("role_label", string(scheme.Role))
	}
}

func (f *File) writeOverride(t *text, b Baseline) {
	t.comment("  ", b.Summary()...)
	match := []string{"model: " + strconv.Quote(b.Model)}
	for _, label := range f.Source.Scheme.Identity {
		// An empty value keeps the entry from matching another deployment that has the label.
		if slices.ContainsFunc(f.Baselines, func(o Baseline) bool { return o.Labels[label] != "" }) {
			match = append(match, fmt.Sprintf("%s: %q", label, b.Labels[label]))
		}
	}
	t.line("  - match: {%s}", strings.Join(match, ", "))
	if slices.ContainsFunc(f.Source.ScalingToZero(), func(c deployment.Choice) bool { return c.Has(b.ID) }) {
		t.line("    scales_to_zero: true")
	}
	if len(b.Targets) > 0 {
		t.line("    objectives:")
	}
	for _, target := range b.Targets {
		t.line("      %s: %s # %s", target.Name(), target.value(), target.Evidence())
	}
}

// value writes the target with all its digits, or it would no longer be on its edge.
func (t Target) value() string {
	if t.Figure.Unit == catalog.Ratio {
		return report.Quantity(t.Target, catalog.Ratio)
	}
	return strconv.FormatFloat(t.Target, 'f', -1, 64) + "s"
}

// Evidence says by what margin the target was met.
func (t Target) Evidence() string {
	verb := "took longer"
	if t.Figure.Unit == catalog.Ratio {
		verb = "failed"
	}
	return fmt.Sprintf("%s %s, and %s may", report.Quantity(t.Bad, catalog.Ratio), verb, report.Quantity(t.Budget(), catalog.Ratio))
}

// Summary says, in sentences, what the baseline rests on and what it leaves out.
func (b Baseline) Summary() []string {
	lines := []string{b.String() + ":"}
	if b.Requests > 0 {
		lines[0] += fmt.Sprintf(" %s requests in %s of normal traffic.", report.Number(b.Requests), report.Duration(b.Normal.Duration()))
	}
	leftOut := func(what string, spans timespan.Spans) {
		var times []string
		for _, span := range spans.Lasting(1) {
			times = append(times, when(span))
		}
		if len(times) > 0 {
			lines = append(lines, fmt.Sprintf("Left out, as %s: %s.", what, report.List(times, 3)))
		}
	}
	leftOut("down or stalled", b.Outages)
	leftOut("far slower or failing more than usual", b.Incidents)
	return append(lines, b.Notes...)
}

func when(span timespan.Span) string {
	return report.Time(span.From.Time()) + " to " + report.Time(span.To.Time())
}
