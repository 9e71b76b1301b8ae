// Package dashboards writes Grafana dashboards for a set of objectives.
//
// A page lists rows of panels, and a panel lists PromQL that a view writes from
// the catalog. An expression is empty if the inventory lacks what it needs, and a
// panel with no expression left is dropped. Only grafana.go knows Grafana's model.
package dashboards

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"

	"gpubooster/internal/config"
	"gpubooster/internal/files"
	"gpubooster/internal/query"
)

// A Dashboard is one file for Grafana to import.
type Dashboard struct {
	// UID is fixed, so that an import replaces the previous one.
	UID   string
	Title string
	// JSON is in Grafana's classic model.
	JSON []byte
}

// Generate returns the overview and the dashboards of engines, caches and GPUs.
// They read raw series, unless w comes from [Recorded].
func Generate(cfg *config.Config, w query.Writer) ([]Dashboard, error) {
	pages := newFleet(cfg, w).pages()
	var all []Dashboard
	for _, p := range pages {
		built, err := p.build(pages)
		if err != nil {
			return nil, fmt.Errorf("building %q: %w", p.title, err)
		}
		text, err := json.MarshalIndent(built, "", "  ")
		if err != nil {
			return nil, fmt.Errorf("encoding %q: %w", p.title, err)
		}
		all = append(all, Dashboard{p.uid(), *built.Title, []byte(readable.Replace(string(text)) + "\n")})
	}
	return all, nil
}

func (f fleet) pages() []page { return []page{overview(f), engines(f), caches(f), gpus(f)} }

// readable undoes the escapes for HTML, on which the SDK's encoders insist.
var readable = strings.NewReplacer(`\\`, `\\`, `\u003c`, "<", `\u003e`, ">", `\u0026`, "&")

// Save writes each dashboard into dir, named after its UID.
func Save(dir string, cfg *config.Config, w query.Writer) ([]string, error) {
	all, err := Generate(cfg, w)
	if err != nil {
		return nil, err
	}
	var outputs []files.Output
	for _, d := range all {
		// Grafana's own export of a dashboard, with a person's changes, starts with other keys.
		start := fmt.Sprintf("{\n  \"uid\": %q,\n", d.UID)
		outputs = append(outputs, files.Output{Path: filepath.Join(dir, d.UID+".json"), Recognize: files.Prefix(start), Write: files.Bytes(d.JSON)})
	}
	return files.Save(outputs...)
}
