package planning

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"gpubooster/internal/catalog"
	"gpubooster/internal/promql"
	"gpubooster/internal/query"
)

// A scaledObject has the fields of KEDA's resource that we set.
type scaledObject struct {
	APIVersion string `yaml:"apiVersion"`
	Kind       string `yaml:"kind"`
	Metadata   struct {
		Name      string `yaml:"name"`
		Namespace string `yaml:"namespace,omitempty"`
	} `yaml:"metadata"`
	Spec struct {
		ScaleTargetRef struct {
			Name string `yaml:"name"`
		} `yaml:"scaleTargetRef"`
		MinReplicaCount int `yaml:"minReplicaCount"`
		MaxReplicaCount int `yaml:"maxReplicaCount"`
		Advanced        struct {
			HorizontalPodAutoscalerConfig struct {
				Behavior struct {
					ScaleDown struct {
						StabilizationWindowSeconds int `yaml:"stabilizationWindowSeconds"`
					} `yaml:"scaleDown"`
				} `yaml:"behavior"`
			} `yaml:"horizontalPodAutoscalerConfig"`
		} `yaml:"advanced"`
		Triggers []trigger `yaml:"triggers"`
	} `yaml:"spec"`
}

type trigger struct {
	Type       string            `yaml:"type"`
	MetricType string            `yaml:"metricType"`
	Metadata   prometheusTrigger `yaml:"metadata"`
}

type prometheusTrigger struct {
	ServerAddress    string `yaml:"serverAddress"`
	CustomHeaders    string `yaml:"customHeaders,omitempty"`
	Query            string `yaml:"query"`
	Threshold        string `yaml:"threshold"`
	IgnoreNullValues string `yaml:"ignoreNullValues"`
}

// ScaledObjects returns a KEDA ScaledObject for each forecast with an autoscaler, as YAML.
// They ask the Prometheus at an address, as a tenant that may be empty.
func (a *Answer) ScaledObjects(w query.Writer, address, tenant string) ([]byte, error) {
	var text bytes.Buffer
	text.WriteString("# Thresholds and limits are a forecast. Check scaleTargetRef and serverAddress before you apply this.\n")
	if a.Simulated {
		text.WriteString("# They come from simulated data, and describe no real server.\n")
	}
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	written := 0
	for i := range a.Forecasts {
		f := &a.Forecasts[i]
		if f.Autoscaler == nil {
			continue
		}
		o, err := f.scaledObject(w, address, tenant)
		if err != nil {
			return nil, err
		}
		if err := encoder.Encode(o); err != nil {
			return nil, err
		}
		written++
	}
	if written == 0 {
		return nil, errors.New("there is no ScaledObject to write, since no number of replicas meets the objectives")
	}
	err := encoder.Close()
	return text.Bytes(), err
}

func (f *Forecast) scaledObject(w query.Writer, address, tenant string) (o scaledObject, err error) {
	a := f.Autoscaler
	o.APIVersion, o.Kind = "keda.sh/v1alpha1", "ScaledObject"
	o.Metadata.Name, o.Metadata.Namespace = objectName(f.Model), string(cmp.Or(f.Labels["namespace"], a.podLabels["namespace"]))
	if a.podLabels[w.Pod] != "" {
		o.Metadata.Name = w.WorkloadOf(a.podLabels).Name
	}
	o.Spec.ScaleTargetRef.Name = o.Metadata.Name
	o.Spec.MinReplicaCount, o.Spec.MaxReplicaCount = a.MinReplicas, a.MaxReplicas
	o.Spec.Advanced.HorizontalPodAutoscalerConfig.Behavior.ScaleDown.StabilizationWindowSeconds = a.ScaleDownSeconds

	w.Engines = w.Engines.Equal(f.Series())
	recent := promql.Over("avg_over_time", promql.Duration(max(w.Recent, time.Minute)))
	// Without series the signal must be an error. As 0 it would remove replicas whenever scrapes fail.
	source := prometheusTrigger{ServerAddress: address, Threshold: promql.Number(a.Threshold), IgnoreNullValues: "false"}
	source.Query = promql.Format("sum(%s) + sum(%s)", w.Series(catalog.RunningRequests, recent), w.Series(catalog.WaitingRequests, recent))
	if source.Query == "" {
		return o, fmt.Errorf("%s has no series of running and waiting requests to scale by", f.ID)
	}
	if tenant != "" {
		source.CustomHeaders = "X-Scope-OrgID=" + tenant
	}
	o.Spec.Triggers = []trigger{{Type: "prometheus", MetricType: "AverageValue", Metadata: source}}
	return o, nil
}

var notInAName = regexp.MustCompile(`[^a-z0-9]+`)

// objectName makes a name that Kubernetes accepts. KEDA adds a prefix to it, and all must fit in 63 characters.
func objectName(model string) string {
	const longest = 54
	name := notInAName.ReplaceAllString(strings.ToLower(model), "-")
	return cmp.Or(strings.Trim(name[:min(len(name), longest)], "-"), "vllm")
}
