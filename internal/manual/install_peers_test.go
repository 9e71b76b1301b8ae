//go:build peers

package manual

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
)

func TestPeerArchiveWorks(t *testing.T) {
	dist, prefix := t.TempDir(), t.TempDir()
	// With -trimpath, nothing in the build cache would be of use.
	runIn(t, root, "make", "dist", "DIST="+dist, "DIST_FLAGS=", "VERSION=v1.2.3", "PLATFORMS=linux/"+runtime.GOARCH)
	runIn(t, dist, "sha256sum", "--check", "SHA256SUMS")
	runIn(t, dist, "tar", "-xzf", "gpu-booster-v1.2.3-linux-"+runtime.GOARCH+".tar.gz", "-C", prefix, "--strip-components=1", "--no-overwrite-dir")
	checkInstallation(t, prefix)
}

func TestPeerCloneInstalls(t *testing.T) {
	checkout, err := filepath.Abs(root)
	check(t, err)
	clone, destination := t.TempDir(), t.TempDir()
	runIn(t, clone, "git", "clone", "--quiet", "--depth=1", "file://"+checkout, ".")
	runIn(t, clone, "make", "install", "DESTDIR="+destination, "PREFIX=/opt/gpu booster")
	check(t, os.RemoveAll(clone))
	checkInstallation(t, filepath.Join(destination, "opt/gpu booster"))
}

func runIn(t *testing.T, dir, program string, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir = dir
	output(t, cmd)
}

func checkInstallation(t *testing.T, prefix string) {
	t.Helper()
	installed := func(args ...string) *exec.Cmd {
		cmd := ours(t, args...)
		cmd.Path = filepath.Join(prefix, "bin", args[0])
		return cmd
	}
	files := []string{"lib/systemd/system/gpu-booster-exporter.service", "share/zsh/site-functions/_booster", "share/doc/gpu-booster/docs/install.md"}
	for _, name := range commands {
		output(t, installed(name, "--version"))
		files = append(files, "share/bash-completion/completions/"+name, "share/fish/vendor_completions.d/"+name+".fish")
	}
	for _, file := range files {
		_, err := os.Stat(filepath.Join(prefix, file))
		check(t, err)
	}

	demo := installed("booster", "demo", "--serve", "--web.listen-address="+anyPort)
	prometheus := serve(t, demo, "Prometheus API")
	_, err := os.Stat(filepath.Join(demo.Dir, "out/performance_report.html"))
	check(t, err)
	var report struct{ Models []struct{} }
	check(t, json.Unmarshal([]byte(output(t, installed("booster-analyze", "--prometheus-url", prometheus, "--format=json"))), &report))
	if len(report.Models) == 0 {
		t.Error("the report has no model")
	}
}
