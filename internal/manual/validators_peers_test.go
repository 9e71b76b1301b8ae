//go:build peers

package manual

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"gpubooster/internal/peertest"
)

// peer returns a program under .cache/, to run in the root of the checkout.
func peer(t *testing.T, program string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), peertest.Program(t, program), args...)
	cmd.Dir = root
	return cmd
}

func TestPeerActionlintAcceptsWorkflows(t *testing.T) {
	output(t, peer(t, "validators/bin/actionlint", "-shellcheck", peertest.Program(t, "validators/bin/shellcheck")))
}

func TestPeerPromtoolAcceptsComposeConfiguration(t *testing.T) {
	output(t, peer(t, "bin/promtool", "check", "config", "deploy/compose/prometheus.yml"))
}

func TestPeerComposeFileIsSafe(t *testing.T) {
	compose := func(env ...string) *exec.Cmd {
		cmd := peer(t, "validators/bin/docker-compose", "--file=deploy/compose/compose.yaml", "--env-file="+os.DevNull, "config", "--format=json")
		cmd.Env = append([]string{"HOME=" + t.TempDir(), "MODEL_NAME=m"}, env...)
		return cmd
	}
	if said, err := compose().CombinedOutput(); err == nil || !strings.Contains(string(said), "GRAFANA_PASSWORD") {
		t.Errorf("a missing password is not refused: %v\n%s", err, said)
	}
	var project struct {
		Services map[string]struct {
			Ports []struct {
				HostIP string `json:"host_ip"`
			}
			Volumes []struct{ Type, Source string }
		}
	}
	check(t, json.Unmarshal([]byte(output(t, compose("GRAFANA_PASSWORD=p"))), &project))
	if len(project.Services) == 0 {
		t.Error("there are no services")
	}
	for name, service := range project.Services {
		for _, port := range service.Ports {
			if port.HostIP != "127.0.0.1" {
				t.Errorf("%s publishes a port on %q", name, port.HostIP)
			}
		}
		for _, volume := range service.Volumes {
			if _, err := os.Stat(volume.Source); volume.Type == "bind" && err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
	}
}

func TestPeerSystemdAcceptsUnits(t *testing.T) {
	dir, args := t.TempDir(), []string{"verify"}
	for _, file := range sources(t) {
		if filepath.Ext(file) == ".service" {
			// It looks for the program, which is not installed.
			unit := filepath.Join(dir, filepath.Base(file))
			check(t, os.WriteFile(unit, []byte(strings.ReplaceAll(string(read(t, file)), "ExecStart=", "ExecStart="+bin+"/")), 0o644))
			args = append(args, unit)
		}
	}
	// An unknown key is only a warning.
	if said, err := peer(t, "bin/systemd-analyze", args...).CombinedOutput(); err != nil || strings.Contains(string(said), "gpu-booster") {
		t.Errorf("%v\n%s", err, said)
	}
}

func TestPeerShellsComplete(t *testing.T) {
	for shell, cmd := range map[string]*exec.Cmd{
		"bash": exec.CommandContext(t.Context(), "bash", "-c", `source ../../deploy/completions/booster.bash
			COMP_LINE='booster-analyze rules --format=ku' COMP_POINT=33; _booster booster-analyze; echo "--format=${COMPREPLY[*]}"`),
		"zsh": peer(t, "validators/bin/zsh", "-fc", `fpath=(deploy/completions); autoload _booster; compadd() { print -r -- $2 }
			words=(booster-analyze rules --format=ku) CURRENT=3; _booster`),
		"fish": peer(t, "validators/bin/fish", "--no-config", "-c", `source deploy/completions/booster.fish
			complete -C 'booster-analyze rules --format=ku'`),
	} {
		cmd.Env = []string{"PATH=" + bin, "HOME=" + t.TempDir()}
		if got := output(t, cmd); got != "--format=kubernetes\n" {
			t.Errorf("%s offers %q", shell, got)
		}
	}
}
