package config

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"go.yaml.in/yaml/v3"

	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/slo"
	"gpubooster/internal/yamlfile"
)

// Edits are the entries of an "objectives" key, in order.
type Edits []Edit

// An Edit sets an objective or, if Off, removes that on its figure.
type Edit struct {
	slo.Objective
	Off bool
}

func (edits Edits) find(f figure.Figure) (Edit, bool) {
	i := slices.IndexFunc(edits, func(e Edit) bool { return e.Figure == f })
	if i < 0 {
		return Edit{}, false
	}
	return edits[i], true
}

// apply returns base with the objectives changed, removed or added.
func (edits Edits) apply(base []slo.Objective) []slo.Objective {
	objectives := slices.Clone(base)
	for _, e := range edits {
		switch i := slices.IndexFunc(objectives, func(o slo.Objective) bool { return o.Figure == e.Figure }); {
		case i >= 0 && e.Off:
			objectives = slices.Delete(objectives, i, i+1)
		case i >= 0:
			objectives[i] = e.Objective
		case !e.Off:
			objectives = append(objectives, e.Objective)
		}
	}
	return objectives
}

func readEdits(n *yaml.Node) (edits Edits, err error) {
	all, err := entries(n)
	if err != nil {
		return nil, err
	}
	lines := map[figure.Figure]int{}
	for _, e := range all {
		f, ok := figure.Named(e.key.Value)
		if !ok {
			return nil, faultAt(e.key, "unknown objective %q; %s", e.key.Value, suggestFigure(e.key.Value))
		}
		if line, repeated := lines[f]; repeated {
			return nil, faultAt(e.key, "%q is already set on line %d; remove one", e.key.Value, line)
		}
		lines[f] = e.key.Line
		word := strings.ToLower(e.value.Value)
		edit := Edit{Figure: f, Off: word == "off" || word == "false"}
		if !edit.Off {
			if edit.Objective, err = objectiveOf(f, e); err != nil {
				return nil, err
			}
		}
		edits = append(edits, edit)
	}
	return edits, nil
}

func suggestFigure(word string) string {
	var names []string
	for _, f := range figure.All() {
		names = append(names, f.ShortName(), f.Name)
		if f.Signal.Kind == catalog.Histogram && f.Signal.Name == word {
			return fmt.Sprintf("add a statistic, as in %q", word+"_p95")
		}
		if f.Stat == figure.StatQuantile && f.Signal.Name+"_p999" == word {
			return fmt.Sprintf("did you mean %q?", f.Signal.Name+"_p99.9")
		}
	}
	return Suggest(word, names, `"booster-analyze figures" lists them all`)
}

func objectiveOf(f figure.Figure, e entry) (slo.Objective, error) {
	o := slo.Objective{Figure: f, Comparison: usualComparison(f), Configured: true}
	target := e.value
	if target.Kind == yaml.MappingNode {
		var limits struct {
			Min yaml.Node `yaml:"min"`
			Max yaml.Node `yaml:"max"`
		}
		if err := decode(target, &limits); err != nil {
			return o, err
		}
		if limits.Min.IsZero() == limits.Max.IsZero() {
			return o, faultAt(e.key, "%s needs either min or max", e.key.Value)
		}
		o.Comparison, target = slo.AtMost, &limits.Max
		if target.IsZero() {
			o.Comparison, target = slo.AtLeast, &limits.Min
		}
	}
	if target.Kind != yaml.ScalarNode || yamlfile.IsNull(target) {
		return o, faultAt(e.key, "%s needs a target, or \"off\" to remove it", e.key.Value)
	}
	if o.Comparison == "" {
		return o, faultAt(e.key, "%s can be limited either way; write {min: %s} or {max: %[2]s}", e.key.Value, target.Value)
	}
	var err error
	if o.Target, err = parseTarget(strings.TrimSpace(target.Value), f.Unit); err != nil {
		return o, faultAt(target, "%s: %v", e.key.Value, err)
	}
	return o, nil
}

// usualComparison returns "" for a figure of which neither more nor less is
// plainly better.
func usualComparison(f figure.Figure) slo.Comparison {
	lessIsBetter := []*catalog.Signal{
		catalog.WaitingRequests, catalog.QueuedRequests, catalog.Rejections, catalog.Preemptions, catalog.LMCacheEvictions, catalog.EvictedTokens, catalog.KVUsage,
		catalog.HTTPErrors, catalog.FinishErrors, catalog.FailedRequests, catalog.GPUTemperature, catalog.GPUPower,
	}
	moreIsBetter := []*catalog.Signal{
		catalog.OutputTokens, catalog.PromptTokens, catalog.Requests, catalog.CachedTokens, catalog.GPUCachedTokens,
		catalog.ExternalCachedTokens, catalog.GPUUtilization,
	}
	switch {
	case f == figure.Availability:
		return slo.AtLeast
	case f.IsService() || f.Unit == catalog.Seconds || slices.Contains(lessIsBetter, f.Signal):
		return slo.AtMost
	case f == figure.GPUMemoryUtilization || f == figure.LMCacheHitRatio || slices.Contains(moreIsBetter, f.Signal):
		return slo.AtLeast
	default:
		return ""
	}
}

var (
	groupedThousands = regexp.MustCompile(`^[1-9]\d{0,2}([,_]\d{3})+$`)
	pointedThousands = regexp.MustCompile(`^[1-9]\d{0,2}\.\d{3}$`)
)

func parseTarget(text string, unit catalog.Unit) (float64, error) {
	if groupedThousands.MatchString(text) && unit != catalog.Ratio && unit != catalog.Seconds {
		text = strings.NewReplacer(",", "", "_", "").Replace(text)
	}
	v, err := strconv.ParseFloat(text, 64)
	isNumber := err == nil && !math.IsNaN(v) && !math.IsInf(v, 0)
	switch percent, isPercent := strings.CutSuffix(text, "%"); {
	case strings.HasPrefix(text, "-"):
		return 0, errors.New("a target cannot be negative")
	case unit != catalog.Ratio && unit != catalog.Seconds && pointedThousands.MatchString(text):
		return 0, fmt.Errorf("%s could be thousands or a decimal; write %s or %g", text, strings.ReplaceAll(text, ".", ""), v)
	case strings.Contains(text, ","):
		return 0, fmt.Errorf("%q has a comma; write decimals with a point", text)
	case unit == catalog.Seconds && isNumber && v >= ambiguousSeconds:
		return 0, fmt.Errorf("%s needs a unit; write %[1]sms or %[1]ss", text)
	case unit == catalog.Seconds && !isNumber:
		d, err := time.ParseDuration(strings.ToLower(strings.ReplaceAll(text, " ", "")))
		if err != nil {
			return 0, fmt.Errorf("%q is not a duration; write it like 250ms or 1.5s", text)
		}
		return float64(d) / float64(time.Second), nil
	case unit == catalog.Ratio && isPercent:
		if v, err = strconv.ParseFloat(strings.TrimSpace(percent)+"e-2", 64); err != nil || !(v <= 1) {
			return 0, fmt.Errorf("%q is not a percentage from 0%% to 100%%", text)
		}
		return v, nil
	case unit == catalog.Ratio && isNumber && v > 1:
		return 0, fmt.Errorf("a ratio is at most 1; did you mean %s%%?", text)
	case unit == catalog.Bytes && !isNumber:
		n, err := humanize.ParseBytes(text)
		if err != nil {
			return 0, fmt.Errorf("%q is not a size; write it like 40GiB", text)
		}
		return float64(n), nil
	case !isNumber:
		return 0, fmt.Errorf("%q is not a number", text)
	default:
		return v, nil
	}
}

// A bare latency is in seconds, like every figure in JSON. From here up it is as
// likely to mean milliseconds.
const ambiguousSeconds = 5
