//go:build peers

package manual

import (
	"encoding/json"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"gpubooster/internal/peertest"
)

type portProbe struct{ HTTPGet struct{ Port string } }

// A kubeObject has the fields of Deployments, Jobs, Services and PodMonitors that
// must agree with each other, which the API server leaves unchecked.
type kubeObject struct {
	Metadata struct{ Name string }
	Spec     struct {
		Ports               []struct{ TargetPort string }
		PodMetricsEndpoints []struct{ Port string }
		Template            struct {
			Spec struct {
				Containers []struct {
					Name                                        string
					Ports                                       []struct{ Name string }
					StartupProbe, LivenessProbe, ReadinessProbe *portProbe
					SecurityContext                             struct {
						AllowPrivilegeEscalation *bool
						Capabilities             struct{ Add []string }
					}
				}
			}
		}
	}
}

type kubectlFunc = func(args ...string) *exec.Cmd

func TestPeerKubernetes(t *testing.T) {
	kubectl := peertest.Kubernetes(t)
	// A workload whose pods would break this standard is admitted with a warning.
	output(t, kubectl("label", "namespace", "default", "pod-security.kubernetes.io/warn=baseline"))
	t.Run("plain manifests", func(t *testing.T) { checkManifests(t, kubectl) })
	t.Run("Helm chart", func(t *testing.T) { checkRelease(t, kubectl) })
}

// apply refuses unknown fields and any warning.
func apply(kubectl kubectlFunc, args ...string) *exec.Cmd {
	return kubectl(append([]string{"apply", "--validate=strict", "--warnings-as-errors", "--output=json"}, args...)...)
}

func checkManifests(t *testing.T, kubectl kubectlFunc) {
	dir := filepath.Join(root, "deploy/kubernetes")
	var objects []kubeObject
	for _, source := range []string{
		"--kustomize=" + dir, "--kustomize=" + dir + "/engine", "--filename=" + dir + "/load.yaml", "--filename=" + dir + "/exporter.yaml",
	} {
		var applied struct{ Items []kubeObject }
		check(t, json.Unmarshal([]byte(output(t, apply(kubectl, source))), &applied))
		objects = append(objects, applied.Items...)
	}
	output(t, apply(kubectl, "--filename="+dir+"/podmonitors.yaml")) // Its port is that of the reader's pods.

	// A Service or PodMonitor has the name of its workload.
	type port struct{ workload, name string }
	var declared, used []port
	for _, o := range objects {
		name := o.Metadata.Name
		for _, p := range o.Spec.Ports {
			used = append(used, port{name, p.TargetPort})
		}
		for _, endpoint := range o.Spec.PodMetricsEndpoints {
			used = append(used, port{name, endpoint.Port})
		}
		for _, c := range o.Spec.Template.Spec.Containers {
			for _, p := range c.Ports {
				declared = append(declared, port{name, p.Name})
			}
			for _, probe := range []*portProbe{c.StartupProbe, c.LivenessProbe, c.ReadinessProbe} {
				if probe != nil {
					used = append(used, port{name, probe.HTTPGet.Port})
				}
			}
			if s := c.SecurityContext; s.AllowPrivilegeEscalation == nil || *s.AllowPrivilegeEscalation || len(s.Capabilities.Add) > 0 {
				t.Errorf("%s of %s can gain privileges", c.Name, name)
			}
		}
	}
	if len(used) == 0 {
		t.Error("nothing uses a port")
	}
	for _, p := range used {
		if !slices.Contains(declared, p) {
			t.Errorf("%s has no port named %s", p.workload, p.name)
		}
	}
}
