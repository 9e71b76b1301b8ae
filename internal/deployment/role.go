package deployment

import (
	"fmt"
	"slices"
	"strings"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"

	"gpubooster/internal/catalog"
	"gpubooster/internal/promql"
	"gpubooster/internal/tally"
)

// A Role is the work of a pool.
type Role string

// The roles. In a deployment without a prefill pool, every replica is Unified.
const (
	Unified Role = ""
	Prefill Role = "prefill"
	Decode  Role = "decode"
)

// PoolLabel is added by Roles.Mark. It is "prefill" on that pool's series and absent on all others.
const PoolLabel model.LabelName = "pool"

// CommonRoleLabels are those of llm-d, Dynamo and vLLM's production stack.
var CommonRoleLabels = promql.Labels{"llm_d_ai_role", "dynamo_component", "model"}

// RoleLabels lists every label that marks a prefill replica by having "prefill" in its
// value. SGLang's is engine_type.
func (s Scheme) RoleLabels() promql.Labels {
	all := CommonRoleLabels.With("engine_type", "nvidia_com_dynamo_sub_component_type", "nvidia_com_dynamo_component_type", "role", "role_name")
	if s.Role != "" {
		all = all.With(s.Role)
	}
	return all
}

// PrefillLabel returns the label that marks a series as one of a prefill replica, or "".
func (s Scheme) PrefillLabel(series model.LabelSet) model.LabelName {
	for _, name := range s.RoleLabels() {
		if strings.Contains(strings.ToLower(string(series[name])), string(Prefill)) {
			return name
		}
	}
	return ""
}

// BehaviourSignals are those that RoleByBehaviour reads.
var BehaviourSignals = []*catalog.Signal{catalog.Requests, catalog.OutputTokens, catalog.PromptTokens, catalog.CachedTokens, catalog.ExternalCachedTokens}

// RoleByBehaviour returns the role that a replica's work suggests. A classifier also writes
// one token a request, so the roles hold only in a deployment that shows both.
func RoleByBehaviour(t *tally.Tally) Role {
	// Scrapes cut some requests in two, and a decode replica computes short prompts itself.
	const fewestRequests, slack = 10, 0.1
	n := t.Counters
	tokensEach := n[catalog.OutputTokens] / n[catalog.Requests]
	transferred := n[catalog.ExternalCachedTokens]
	notComputed := max(n[catalog.CachedTokens], transferred) / n[catalog.PromptTokens]
	switch {
	case n[catalog.Requests] < fewestRequests:
		return Unified
	case tokensEach > 1-slack && tokensEach < 1+slack:
		return Prefill
	case transferred > 0 && notComputed > 1-slack:
		return Decode
	default:
		return Unified
	}
}

// Roles says how PromQL can tell the prefill replicas.
type Roles struct {
	// Labels have "prefill" in their value on those replicas.
	Labels promql.Labels
	// Unlabelled selects, with one matcher each, those that only their behaviour showed.
	Unlabelled promql.Selector
}

// AddUnlabelled adds a replica, and with it the other pods of its workload.
func (r *Roles) AddUnlabelled(s Scheme, replica model.LabelSet) {
	m := promql.Selector{}.Matching(model.InstanceLabel, promql.AnyOf(string(replica[model.InstanceLabel])))
	if parts := podNamePattern.FindStringSubmatch(string(replica[s.Pod])); parts != nil {
		m = promql.Selector{}.Matching(s.Pod, promql.AnyOf(parts[1])+strings.TrimPrefix(podName, "(.+?)"))
	}
	for _, known := range r.Unlabelled {
		if known.Name == m[0].Name {
			if !r.has(replica) {
				known.Value += "|" + m[0].Value
			}
			return
		}
	}
	r.Unlabelled = r.Unlabelled.And(m)
}

func (r *Roles) has(replica model.LabelSet) bool {
	return slices.ContainsFunc(r.Unlabelled, func(m *labels.Matcher) bool { return promql.Selector{m}.Matches(replica) })
}

// Exist reports whether there may be a prefill pool.
func (r *Roles) Exist() bool { return len(r.Labels)+len(r.Unlabelled) > 0 }

// Mark adds PoolLabel to the series of prefill replicas.
func (r *Roles) Mark(expr string) string {
	mark := func(from model.LabelName, pattern string) {
		expr = promql.Format(`label_replace(%s, %q, %q, %q, %q)`, expr, string(PoolLabel), string(Prefill), string(from), pattern)
	}
	const namesPrefill = "(?i).*prefill.*"
	if len(r.Labels) == 1 {
		mark(r.Labels[0], namesPrefill)
	} else if len(r.Labels) > 1 && expr != "" {
		quoted := strings.Join(strings.Split(model.LabelNames(r.Labels).String(), ", "), `", "`)
		expr = fmt.Sprintf(`label_join(%s, "roles", "", "%s")`, expr, quoted)
		mark("roles", namesPrefill)
	}
	for _, m := range r.Unlabelled {
		mark(model.LabelName(m.Name), m.Value)
	}
	return expr
}
