package enginelog_test

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"gpubooster/internal/peertest"
	"gpubooster/launcher/supervise/enginelog"
)

func TestOutputPassesUnchangedButForTheSecret(t *testing.T) {
	const secret = "sk-0123456789"
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOfN(rapid.SampledFrom([]string{"\n", "\r", "word ", "\xff", "sk-01", secret, strings.Repeat("x", 65530)}), 0, 12).Draw(t, "parts"), "")
		var got strings.Builder
		w := enginelog.NewReader(secret).Tee(&got)
		for part := range slices.Chunk([]byte(text), len(text)/50+rapid.IntRange(1, 20).Draw(t, "size")) {
			fmt.Fprintf(w, "%s", part)
		}
		if err := w.Close(); err != nil || got.String() != strings.ReplaceAll(text, secret, "***") {
			t.Fatalf("%d bytes for %d, %v", got.Len(), len(text), err)
		}
	})
}

func TestPhasesOnlyAdvance(t *testing.T) {
	r := enginelog.NewReader("")
	w := r.Tee(io.Discard)
	for _, step := range [][2]string{
		{"vLLM API server version 0.10.2", "launching"},
		{"(Worker_TP0) Starting to load model m...", "loading weights"},
		{"(Worker_TP0) Model loading took 14.2 GiB and 9.1 seconds", "compiling and profiling"},
		{"(Worker_TP1) Starting to load model m...", "compiling and profiling"},
		{"GPU KV cache size: 1,024 tokens", "warming up"},
	} {
		if fmt.Fprintln(w, step[0]); r.Phase() != step[1] {
			t.Errorf("%q after %q", r.Phase(), step[0])
		}
	}
}

func TestRealLogsPassThroughThePhases(t *testing.T) {
	for _, c := range peertest.Captures(t) {
		r := enginelog.NewReader("")
		w := r.Tee(io.Discard)
		var phases []string
		for line := range strings.Lines(c.Log) {
			fmt.Fprint(w, line)
			phases = append(phases, r.Phase())
		}
		phases = slices.Compact(phases)
		// An embeddings model has no KV cache.
		warmsUp := slices.Contains(phases, "warming up") || strings.HasSuffix(c.Name, "embeddings")
		if phases[0] != "launching" || !warmsUp || phases[len(phases)-1] != "opening the API" {
			t.Errorf("%s: %q", c.Name, phases)
		}
	}
}

func TestDiagnosis(t *testing.T) {
	const died = "Engine core proc EngineCore_DP0 died unexpectedly, shutting down client."
	synctest.Test(t, func(t *testing.T) {
		r := enginelog.NewReader("")
		w := r.Tee(io.Discard)
		fmt.Fprintln(w, "CUDA out of memory, trying a smaller kernel\nValueError: a bad request")
		time.Sleep(time.Hour)
		since := time.Now()
		fmt.Fprintln(w, "port 8000 is used by process 7")
		if got := r.Diagnose(since); got != (enginelog.Diagnosis{Line: "port 8000 is used by process 7", Last: true}) {
			t.Errorf("with no error: %+v", got)
		}
		fmt.Fprintln(w, "EngineDeadError: see above\n\x1b[1;36m(EngineCore)\x1b[0m KeyError: 'lmcache'\nRuntimeError: cancelled\n"+died)
		if got := r.Diagnose(since); got != (enginelog.Diagnosis{Line: "(EngineCore) KeyError: 'lmcache'"}) {
			t.Errorf("with an unknown error: %+v", got)
		}
		time.Sleep(time.Hour)
		fmt.Fprintln(w, died+"\nEngineDeadError: see above\nFinished server process")
		if got := r.Diagnose(since); got.Line != died || !strings.Contains(got.Fix, "out-of-memory") {
			t.Errorf("with a killed core: %+v", got)
		}
		time.Sleep(time.Hour)
		fmt.Fprintln(w, "WARNING 01-04 This can cause errors like `OSError: [Errno 24]`\nValidationError: 1 validation error for ModelConfig\n  Value error, no such model")
		if got := r.Diagnose(since); got != (enginelog.Diagnosis{Line: "Value error, no such model"}) {
			t.Errorf("with a refused setting: %+v", got)
		}
		fmt.Fprintln(w, "RuntimeError: NCCL error: unhandled system error")
		if got := r.Diagnose(since); !strings.Contains(got.Fix, "/dev/shm") || got.Incurable {
			t.Errorf("with a known error: %+v", got)
		}
	})
}

// A disk takes each write once it is told whether it has room.
type disk struct {
	room chan bool
	text strings.Builder
}

func (d *disk) Write(p []byte) (int, error) {
	if !<-d.room {
		return 0, syscall.ENOSPC
	}
	return d.text.Write(p)
}

func TestOutletNeverBlocksAndCountsWhatItLoses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := &disk{room: make(chan bool)}
		outlet := enginelog.NewOutlet(d)
		fmt.Fprint(outlet, "lost")
		synctest.Wait()
		for range 6 {
			fmt.Fprint(outlet, strings.Repeat("#", 1<<20))
		}
		for _, room := range []bool{false, true, true, true} {
			d.room <- room
		}
		err := outlet.Close()
		want := "\nbooster-launch: 4 bytes of log were lost here\n\nbooster-launch: 2097152 bytes of log were lost here\n"
		if got := strings.ReplaceAll(d.text.String(), "#", ""); err != nil || got != want || d.text.Len()-len(got) != 4<<20 {
			t.Errorf("got %q in %d bytes, %v", got, d.text.Len(), err)
		}
	})
}
