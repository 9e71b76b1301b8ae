//go:build bench && linux

package main

import (
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"gpubooster/internal/peertest"
)

// TestBareProxy is the body of the process that the tap is compared with.
func TestBareProxy(*testing.T) {
	if from, to, ok := strings.Cut(os.Getenv("BOOSTER_TEST_PROXY"), " "); ok {
		log.Fatal(http.ListenAndServe(from, httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: to})))
	}
}

func listening(t *testing.T, cmd *exec.Cmd, address string) *exec.Cmd {
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	for range 500 {
		if resp, err := http.Get("http://" + address + "/health"); err == nil {
			_ = resp.Body.Close()
			return cmd
		}
		time.Sleep(10 * time.Millisecond)
	}
	t.Fatal(cmd, "does not answer")
	return nil
}

func TestSpeedTap(t *testing.T) {
	exporter, tester := peertest.Build(t, "booster-exporter"), peertest.Build(t, "booster-loadtest")
	engine := peertest.FreeAddress(t)
	server := listening(t, exec.CommandContext(t.Context(), peertest.Program(t, "yardstick/truthserver"), "-port", fmt.Sprint(engine.Port), "-life", "20m"), engine.String())
	t.Cleanup(func() { _ = server.Wait() })
	// Poisson arrivals keep 256 streams of about a second open, without starting them in step.
	medianTTFT := func(address string) float64 {
		text, err := exec.CommandContext(t.Context(), tester, "run", "--url", address, "--rate", "245", "--requests", "2500",
			"--input-tokens", "32", "--output-tokens", "100", "--format", "json", "--out-dir", t.TempDir()).Output()
		var printed struct {
			Runs []struct {
				TTFT struct{ P50 float64 } `json:"ttft_from_send_seconds"`
			}
		}
		if err != nil || json.Unmarshal(text, &printed) != nil {
			t.Fatal(err)
		}
		return printed.Runs[0].TTFT.P50
	}
	through := func(proxy func(address string) *exec.Cmd) (ttft, cpu float64) {
		address := peertest.FreeAddress(t).String()
		cmd := listening(t, proxy(address), address)
		ttft = medianTTFT(address)
		_, _ = cmd.Process.Kill(), cmd.Wait()
		return ttft, (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds()
	}
	var added, bareAdded, ratios []float64
	for range 3 {
		ttft, cpu := through(func(address string) *exec.Cmd {
			return exec.CommandContext(t.Context(), exporter, "--gpus=none", "--web.listen-address=127.0.0.1:0", "--engine-url", engine.String(), "--tap.listen-address", address)
		})
		bareTTFT, bare := through(func(address string) *exec.Cmd {
			cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestBareProxy$")
			cmd.Env = append(os.Environ(), "BOOSTER_TEST_PROXY="+address+" "+engine.String())
			return cmd
		})
		direct := medianTTFT(engine.String())
		added, bareAdded, ratios = append(added, 1e3*(ttft-direct)), append(bareAdded, 1e3*(bareTTFT-direct)), append(ratios, cpu/bare)
	}
	slices.Sort(added)
	slices.Sort(bareAdded)
	slices.Sort(ratios)
	t.Logf("a bare proxy adds %.2f ms of %.2f", bareAdded[1], bareAdded)
	t.Logf("adds %.2f ms to median TTFT (limit 1) of %.2f; %.2f times a bare proxy's CPU (limit 1.25) of %.2f", added[1], added, ratios[1], ratios)
}
