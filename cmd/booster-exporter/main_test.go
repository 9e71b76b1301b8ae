//go:build unix

package main

import (
	"bufio"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"gpubooster/internal/cli"
	"gpubooster/internal/gpu/nvml/nvmltest"
	"gpubooster/internal/sim"
)

const childVariable = "BOOSTER_TEST_CHILD"

// TestChild is the body of the processes that command makes.
func TestChild(*testing.T) {
	if os.Getenv(childVariable) != "" {
		os.Args = append([]string{"booster-exporter"}, flag.Args()...)
		syscall.Exit(run()) // The testing package turns os.Exit(0) into a panic.
	}
}

func command(t *testing.T, args ...string) *exec.Cmd {
	args = append([]string{"-test.run=^TestChild$", "--", "--web.listen-address=127.0.0.1:0", "--poll-interval=20ms"}, args...)
	cmd := exec.CommandContext(t.Context(), os.Args[0], args...)
	cmd.Env = append(os.Environ(), childVariable+"=1")
	return cmd
}

// start returns the base URL that a process announces.
func start(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	stderr, err := cmd.StderrPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	line, _ := bufio.NewReader(stderr).ReadString('\n')
	url := regexp.MustCompile(`http://[\d.:]+`).FindString(line)
	if url == "" {
		t.Fatalf("the exporter said %q", line)
	}
	return url
}

func get(t *testing.T, url string) (status int, body string) {
	t.Helper()
	resp, err := http.Get(url)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	if err != nil {
		t.Fatal(err)
	}
	return resp.StatusCode, string(text)
}

// await returns the first page that has a line for each pattern.
func await(t *testing.T, url string, patterns ...string) (page string) {
	t.Helper()
	deadline := time.Now().Add(20 * time.Second)
	for i := 0; i < len(patterns); i++ {
		if !regexp.MustCompile("(?m)^" + patterns[i] + "$").MatchString(page) {
			if time.Now().After(deadline) {
				t.Fatalf("no %s in\n%s", patterns[i], page)
			}
			time.Sleep(10 * time.Millisecond)
			_, page = get(t, url+"/metrics")
			i = -1
		}
	}
	return page
}

func simulatedEngine(t *testing.T) string {
	t.Helper()
	handler, err := sim.NewServer(sim.DefaultServerConfig())
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// serveTwice sends one prompt twice, so that the second is a cache hit.
func serveTwice(t *testing.T, engine string) {
	t.Helper()
	for range 2 {
		body := fmt.Sprintf(`{"model":"sim-32b","prompt":[%s1],"max_tokens":5,"ignore_eos":true}`, strings.Repeat("7,", 64))
		resp, err := http.Post(engine+"/v1/completions", "application/json", strings.NewReader(body))
		if err != nil || resp.Body.Close() != nil || resp.StatusCode != http.StatusOK {
			t.Fatal(resp, err)
		}
	}
}

// fullPage returns the page of an exporter that has something of every kind to say.
func fullPage(t *testing.T) string {
	t.Helper()
	library := nvmltest.Library(t, nvmltest.Options{Lost: []int{6}, MIG: []int{7}, XIDs: map[int][]int{0: {13}}})
	engine := simulatedEngine(t)
	url := start(t, command(t, "--nvml-library", library, "--gpu-processes", "--engine-url", engine, "--engine-gpus", "0,1"))
	await(t, url, `booster_engine_up\{.*\} 1`, `booster_gpu_engine_info.*`, `booster_output_tokens_per_gpu_second.*`)
	serveTwice(t, engine)
	return await(t, url, `booster_output_tokens_total\{.*\} 10`, `booster_output_token_energy_joules.*`, `booster_gpu_up\{gpu="6".*\} 0`,
		`booster_prompt_tokens_total\{.*source="gpu_cache"\} 64`, `booster_prompt_tokens_total\{.*source="compute"\} 66`,
		`booster_gpu_utilization_ratio\{gpu="1".*\} 0.81`, `booster_exporter_build_info.*`)
}

func TestGPUsBesideAnEngine(t *testing.T) {
	if problems, err := promlint.New(strings.NewReader(fullPage(t))).Lint(); err != nil || len(problems) > 0 {
		t.Error(problems, err)
	}
}

func TestWithoutADriver(t *testing.T) {
	cmd := command(t, "--nvml-library", "/nonexistent/libnvidia-ml.so.1", "--engine-url", simulatedEngine(t))
	url := start(t, cmd)
	if page := await(t, url, `booster_engine_up\{.*\} 1`, `booster_collector_success\{collector="gpu"\} 0`); strings.Contains(page, "booster_gpu_up") {
		t.Errorf("GPUs were invented:\n%s", page)
	}
	for path, want := range map[string]int{"/": 200, "/-/healthy": 200, "/-/ready": 200, "/debug/pprof/": 404} {
		if got, _ := get(t, url+path); got != want {
			t.Errorf("%s answered %d, want %d", path, got, want)
		}
	}
}

func TestStopsCleanlyWithAHungGPU(t *testing.T) {
	cmd := command(t, "--nvml-library", nvmltest.Library(t, nvmltest.Options{Hung: []int{2}}), "--poll-timeout=300ms", "--gpus=1,2")
	if page := await(t, start(t, cmd), `booster_gpu_up\{gpu="2".*\} 0`, `booster_gpu_up\{gpu="1".*\} 1`); strings.Contains(page, `gpu="0"`) {
		t.Error("GPU 0 was not selected")
	}
	if err := cmd.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	if err := cmd.Wait(); err != nil {
		t.Errorf("after SIGTERM: %v", err)
	}
}

func TestBadFlags(t *testing.T) {
	for args, want := range map[string]string{
		"--engine-url a:1 --engine-url b:1 --engine-gpus 0": "give one for each engine",
		"--engine-url a:1 --engine-url http://a:1/v1":       "given twice",
		"--engine-url http://me:secret@a:port":              "--engine-url number 1: not a URL",
		"--gpus 0-3":                                        "--gpus: ",
		"--engine-url a:1 --engine-gpus 0 --gpus none":      "drop one of the two",
		"--window 0s": "at least 1ms",
	} {
		cmd := command(t, strings.Fields(args)...)
		said, _ := cmd.CombinedOutput()
		if cmd.ProcessState.ExitCode() != cli.ExitError || !strings.Contains(string(said), want) || strings.Contains(string(said), "secret") {
			t.Errorf("%s: %s after saying %q; want status 2 and %q", args, cmd.ProcessState, said, want)
		}
	}
}
