//go:build vllm && peers && linux

package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/internal/config"
	"gpubooster/internal/embedded/embeddedtest"
	"gpubooster/internal/peertest"
	"gpubooster/internal/timespan"
	"gpubooster/loadtest"
	"gpubooster/stack/loaddiagnosis"
)

// The files of a recording. The span is written last, so a folder that has one is whole.
const (
	recordedLog  = "server.log"
	recordedData = "data"
	recordedRuns = "results"
	recordedSpan = "span.json"
)

const plantedLoadTime = 70 * time.Second

// A plantedLoad is what clients send. Each of its models, or else the base model, gets the level.
type plantedLoad struct {
	level         loadtest.Level
	input, output int
	shared        float64
	prefixes      int
	adapters      []string
}

// recordPlanted starts vLLM with flags, puts a load on it, and leaves its log and series in dir.
func recordPlanted(t *testing.T, dir string, flags []string, load plantedLoad) {
	// An earlier attempt's series would be taken for this one's.
	if err := os.RemoveAll(filepath.Join(dir, recordedData)); err != nil {
		t.Fatal(err)
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		t.Fatal(err)
	}
	s := &realStack{host: &host{t: t, dir: dir}}
	stopEngine := s.serveDirectly(append(flags, adapterFlags(t, load.adapters)...))
	s.cmd, s.said = s.start("--engine-url", s.engine, "--data-dir", filepath.Join(dir, recordedData), "--scrape-interval=2s")
	s.prometheus = s.said(`--prometheus-url (\S+)`)
	embeddedtest.Await(t, s.prometheus, `up{job="engine"} == 1`)

	models := load.adapters
	if len(models) == 0 {
		models = []string{"tiny"}
	}
	var testers []*loadtest.Tester
	for i, name := range models {
		testers = append(testers, s.tester(s.engine, func(opts *loadtest.Options) {
			opts.Model, opts.Metrics, opts.OutDir = name, opts.Endpoints, filepath.Join(dir, recordedRuns)
			opts.Diagnose = loaddiagnosis.With(config.Default())
			w := &opts.Workload
			w.InputTokens, w.OutputTokens, w.SharedPrefix, w.Prefixes, w.Seed = load.input, load.output, load.shared, load.prefixes, uint64(i+1)
		}))
	}
	level := load.level
	level.Duration, level.Arrivals = plantedLoadTime, loadtest.Poisson
	span := timespan.Span{From: model.Now()}
	var clients sync.WaitGroup
	for _, tester := range testers {
		clients.Go(func() {
			if _, err := tester.Run(t.Context(), level); err != nil {
				t.Error(err)
			}
		})
	}
	clients.Wait()
	span.To = model.Now()
	s.settle()
	s.stop()
	stopEngine()
	if text, err := json.Marshal(span); err != nil || t.Failed() {
		t.Fatal("the recording failed: ", err)
	} else if err := os.WriteFile(filepath.Join(dir, recordedSpan), text, 0o600); err != nil {
		t.Fatal(err)
	}
}

// spanOfRecording returns the time for which the load was on.
func spanOfRecording(t *testing.T, dir string) (span timespan.Span) {
	text, err := os.ReadFile(filepath.Join(dir, recordedSpan))
	if err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(text, &span); err != nil {
		t.Fatal(err)
	}
	return span
}

// serveDirectly starts vLLM without the launcher, so that it has no flags but these and no requests but the test's.
func (s *realStack) serveDirectly(flags []string) (stop func()) {
	log, err := os.Create(filepath.Join(s.dir, recordedLog))
	if err != nil {
		s.t.Fatal(err)
	}
	defer log.Close()
	port := peertest.FreeAddress(s.t).Port
	s.engine = fmt.Sprint("http://127.0.0.1:", port)
	args := []string{"serve", standInModel(s.t), "--served-model-name=tiny", "--host=127.0.0.1", "--port", strconv.Itoa(port)}
	cmd := exec.Command(peertest.Program(s.t, currentVLLM), append(args, flags...)...)
	// At half speed a step takes some 14 ms, which leaves a small host's CPU to spare.
	cmd.Env = append(os.Environ(), "HF_HUB_OFFLINE=1", "STAND_IN_SPEED=0.5", "VLLM_LOG_STATS_INTERVAL=5")
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		s.t.Fatal(err)
	}
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait() // The log says why.
		close(exited)
	}()
	stop = func() {
		_ = cmd.Process.Signal(syscall.SIGTERM) // It may have ended.
		<-exited
	}
	s.t.Cleanup(stop)
	for !answers(s.engine + "/health") {
		select {
		case <-exited:
			s.t.Fatal("vLLM did not start; see ", log.Name())
		case <-time.After(time.Second):
		}
	}
	return stop
}

func adapterFlags(t *testing.T, names []string) []string {
	if len(names) == 0 {
		return nil
	}
	flags, folder := []string{"--enable-lora", "--lora-modules"}, standInAdapter(t)
	for _, name := range names {
		flags = append(flags, name+"="+folder)
	}
	return flags
}
