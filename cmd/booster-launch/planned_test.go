//go:build linux

package main

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// install puts stand-ins for vllm, lmcache and nvidia-smi on the launcher's PATH,
// and returns the flags that plan an engine at the rig's address.
func (r *rig) install() (flags []string) {
	host, _, err := net.SplitHostPort(r.address)
	r.must(err)
	for name, text := range map[string]string{
		"vllm":         fmt.Sprintf("#!/bin/sh\ncase $* in *--help*) exit 1; esac\necho \"$*\" >args\necho $PROMETHEUS_MULTIPROC_DIR >>dirs\nexec %q engine %s .\n", os.Args[0], r.address),
		"lmcache":      fmt.Sprintf("#!/bin/sh\necho $$ >>caches\nexec %q cache %s:18080\n", os.Args[0], host),
		"nvidia-smi":   "#!/bin/sh\necho 0, GPU-a, H100, 81559, $(cat free)\n",
		"free":         "81000",
		"booster.yaml": fmt.Sprintf("engine: {model: org/m, lmcache: {mode: in-process, cpu_size: 1MiB, server_args: [--host=%s, --http-host=%[1]s, --http-port=18080, --l1-size-gb=0.01]}}", host),
	} {
		// A fork by another test would hold the file open for writing, and so keep it from running.
		syscall.ForkLock.RLock()
		err := os.WriteFile(filepath.Join(r.dir, name), []byte(text), 0o700)
		syscall.ForkLock.RUnlock()
		r.must(err)
	}
	r.program, r.engine = []string{"env", "CUDA_VISIBLE_DEVICES=0", "HF_HUB_OFFLINE=1", "PATH=" + r.dir + ":" + os.Getenv("PATH"), os.Args[0]}, nil
	return []string{"--engine-url", r.address}
}

func (r *rig) setFree(mebibytes string) {
	r.must(os.WriteFile(filepath.Join(r.dir, "free"), []byte(mebibytes), 0o600))
}

func TestPlannedEngineWaitsForItsGPUAndGetsAFreshMetricsFolder(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	flags := r.install()
	r.setFree("31000")
	r.refuses("--force starts it", flags...)
	r.setFree("81000")
	r.launch(append(flags, "--", "--max-model-len=99")...)
	r.awaitReady(1)
	r.setFree("5000")
	r.fault("exit")
	r.await("the wait", func() bool { return strings.Contains(r.file("stderr"), "GPU 0 has 5000 MiB free, and had 81000") })
	r.awaitStart(1)
	r.setFree("81000")
	r.awaitReady(2)
	dirs := strings.Fields(r.file("dirs"))
	if len(dirs) != 2 || exists(dirs[0]) || !exists(dirs[1]) || !strings.Contains(r.file("args"), "99") {
		t.Fatalf("the folders are %v, and the arguments %s", dirs, r.file("args"))
	}
	if r.stop(); exists(dirs[1]) {
		t.Error("the metrics folder is left")
	}
}

func TestCacheServerIsSupervisedToo(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	flags := r.install()
	r.setFree("31000")
	r.launch(append(flags, "--lmcache=server", "--force")...)
	cache := func(n int) int {
		r.awaitReady(n)
		pid, err := strconv.Atoi(strings.Fields(r.file("caches"))[n-1])
		r.must(err)
		return pid
	}
	r.must(syscall.Kill(cache(1), syscall.SIGKILL))
	second := cache(2)
	if got := r.restarts("cache_crash"); got != 1 {
		t.Errorf("%d restarts", got)
	}
	if r.stop(); syscall.Kill(second, 0) == nil {
		t.Error("the cache server is left")
	}
}
