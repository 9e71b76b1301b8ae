//go:build peers && linux

package main

import (
	"encoding/json"
	"net"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"gpubooster/internal/peertest"
)

func TestPeerLlamaServerRecoversFromKillAndFreeze(t *testing.T) {
	loadtest := peertest.Build(t, "booster-loadtest")
	r := newRig(t)
	address, err := net.ResolveTCPAddr("tcp", r.address)
	r.must(err)
	r.engine = append([]string{"sh", "-c", `echo $$ >>` + startsFile + `; exec "$@"`, "sh", peertest.Program(t, peertest.LlamaProgram)}, peertest.LlamaArguments(t, address)...)
	r.launch("--stall-timeout=3s")

	load := func() {
		t.Helper()
		said, err := exec.Command(loadtest, strings.Fields("run --concurrency 4 --requests 40 --input-tokens 100 --output-tokens 20 --format json --url "+r.address+" --out-dir "+t.TempDir())...).Output()
		r.must(err)
		var result struct {
			Runs []struct{ Requests struct{ OK, Failed int } }
		}
		if r.must(json.Unmarshal(said, &result)); result.Runs[0].Requests.OK != 40 {
			t.Errorf("got %+v", result)
		}
	}
	for i, fault := range []syscall.Signal{syscall.SIGKILL, syscall.SIGSTOP} {
		pid := r.awaitReady(i + 1)
		load()
		r.must(syscall.Kill(pid, fault))
	}
	pid := r.awaitReady(3)
	load()
	r.await("a probe", func() bool {
		return metric(r.url, "booster_launcher_probes_total", `model_name="tiny",result="ok"`) > 0
	})
	if crashes, hangs := r.restarts("crash"), r.restarts("hang"); crashes != 1 || hangs != 1 {
		t.Errorf("%d crashes and %d hangs, want one of each", crashes, hangs)
	}
	if r.stop(); syscall.Kill(pid, 0) == nil {
		t.Error("the server is left")
	}
}
