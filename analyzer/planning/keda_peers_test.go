//go:build peers

package planning

import (
	"bytes"
	"testing"

	"github.com/prometheus/common/model"

	"gpubooster/internal/config"
	"gpubooster/internal/inventory"
	"gpubooster/internal/peertest"
)

func TestPeerKubernetesAdmitsScaledObjects(t *testing.T) {
	w, err := inventory.Writer(config.Default(), inventory.Expected())
	if err != nil {
		t.Fatal(err)
	}
	scaler := Autoscaler{MinReplicas: 1, MaxReplicas: 8, Threshold: 37.5, ScaleDownSeconds: 600}
	onPods := scaler
	onPods.podLabels = model.LabelSet{"namespace": "default", "pod": "llama-7c9d6b5f4-x2k8p"}
	answer := Answer{Forecasts: []Forecast{
		{Model: "meta-llama/Llama-3.1-8B", Autoscaler: &scaler},
		{Model: "llama", Autoscaler: &onPods},
	}}
	text, err := answer.ScaledObjects(w, "http://prometheus:9090", "team-a")
	if err != nil {
		t.Fatal(err)
	}
	kubectl := peertest.Kubernetes(t)
	apply := func(text []byte) ([]byte, error) {
		cmd := kubectl("apply", "--validate=strict", "--warnings-as-errors", "--filename=-")
		cmd.Stdin = bytes.NewReader(text)
		return cmd.CombinedOutput()
	}
	if said, err := apply(text); err != nil || bytes.Count(said, []byte(" created")) != 2 {
		t.Errorf("%v\n%s", err, said)
	}
	said, err := apply(bytes.ReplaceAll(text, []byte("maxReplicaCount"), []byte("maxReplicas")))
	if err == nil || !bytes.Contains(said, []byte(`unknown field "spec.maxReplicas"`)) {
		t.Errorf("the server does not check the fields of this kind: %v\n%s", err, said)
	}
}
