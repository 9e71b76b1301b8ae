package rules

import (
	"fmt"
	"strings"

	"gpubooster/internal/config"
)

// links returns an annotation for each address that the configuration has.
func (g *generator) links(a alert) map[string]string {
	var view, variables string
	switch a.subject {
	case aDeployment:
		view, variables = "deployment"+g.deploymentParameters(""), g.deploymentParameters("var-")
	case aHost:
		variables = "?var-exporter={{ $labels.instance | urlquery }}"
	case aTarget:
	}
	annotations := map[string]string{}
	add := func(name string, base config.Link, rest string) {
		if base != "" {
			annotations[name] = string(base) + rest
		}
	}
	add("runbook_url", g.cfg.Alerts.RunbookURL, "#"+strings.ToLower(a.name))
	add("page_url", g.cfg.Alerts.PageURL, "/"+view)
	add("dashboard_url", g.cfg.Alerts.GrafanaURL, "/d/gpu-booster-"+a.dashboard()+variables)
	return annotations
}

// deploymentParameters is a template for a URL's query with the model and those identity labels that have a value.
func (g *generator) deploymentParameters(prefix string) string {
	var text strings.Builder
	fmt.Fprintf(&text, "?%smodel={{ $labels.model_name | urlquery }}", prefix)
	for _, name := range g.Identity {
		fmt.Fprintf(&text, "{{ with $labels.%s }}&%s%[1]s={{ . | urlquery }}{{ end }}", name, prefix)
	}
	return text.String()
}

// dashboard names the one that shows what an alert is about.
func (a alert) dashboard() string {
	switch {
	case a.subject == aHost || a.component == "gpu":
		return "gpus"
	case a.component == "cache":
		return "caches"
	case a.goals != nil:
		return "overview"
	default:
		return "engines"
	}
}
