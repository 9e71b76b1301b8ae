package policies

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpubooster/internal/report"
	"gpubooster/loadtest/result"
	"gpubooster/loadtest/textfile"
)

// A sweep knows its runs' folders, and the step logs that they share.
type sweep struct {
	dir              string
	folders, skipped []string
	shared           *stepLogs // Read at its first use.
}

func exists(parts ...string) bool {
	_, err := os.Stat(filepath.Join(parts...))
	return err == nil
}

func openSweep(dir string) (*sweep, error) {
	s := &sweep{dir: dir}
	if err := s.find(""); err != nil {
		return nil, err
	}
	switch {
	case len(s.folders) > 0:
		return s, nil
	case exists(dir, result.RecordsFile):
		return nil, fmt.Errorf("%s is one run; give the folder above it, which has a run for each policy", dir)
	case len(s.skipped) > 0:
		return nil, fmt.Errorf("%s has no runs; expected %s and %s in a folder such as %s", dir, result.WindowFile, result.RecordsFile, report.List(s.skipped, 3))
	default:
		return nil, fmt.Errorf("%s has no runs; expected a folder for each policy, with %s and %s", dir, result.WindowFile, result.RecordsFile)
	}
}

// find collects the runs in a folder of the sweep. From the top it also looks
// one level down, where a load test leaves them if each policy has its own --out-dir.
func (s *sweep) find(parent string) error {
	entries, err := os.ReadDir(filepath.Join(s.dir, parent))
	if err != nil {
		return err
	}
	for _, e := range entries {
		folder := filepath.Join(parent, e.Name())
		info, err := os.Stat(filepath.Join(s.dir, folder))
		switch {
		case err != nil || !info.IsDir() || strings.HasPrefix(e.Name(), ".") || slices.Contains([]string{stepsFolder, "logs", Name + "_charts"}, e.Name()):
		case exists(s.dir, folder, result.WindowFile) && exists(s.dir, folder, result.RecordsFile):
			s.folders = append(s.folders, folder)
		case exists(s.dir, folder, result.WindowFile) || exists(s.dir, folder, result.RecordsFile):
			s.skipped = append(s.skipped, folder)
		case parent == "":
			before := len(s.folders) + len(s.skipped)
			if s.find(folder) != nil || len(s.folders)+len(s.skipped) == before {
				s.skipped = append(s.skipped, folder)
			}
		}
	}
	return nil
}

// read loads a run and joins what the router and the engines logged to its requests.
func (s *sweep) read(folder string, requests *spool, o Options) (r *run, err error) {
	dir := filepath.Join(s.dir, folder)
	r = &run{folder: folder, summary: &result.Run{}, requests: requests}
	if r.window, err = textfile.Read(filepath.Join(dir, result.WindowFile), parseWindow); err != nil {
		return nil, err
	}
	if exists(dir, result.SummaryFile) {
		if summary, err := result.Load(dir); err != nil {
			r.warn("Its summary was left out: %v.", err)
		} else {
			r.summary, r.warnings = summary, summary.Caveats()
		}
	}
	if r.summary.Simulated {
		r.warn("Simulated: the server was no real engine.")
	}
	logs, err := s.steps(dir, r.window)
	if err != nil {
		return nil, err
	}
	var decisions map[string]decision
	if exists(dir, routerFile) {
		if decisions, err = textfile.Read(filepath.Join(dir, routerFile), parseDecisions); err != nil {
			r.warn("Its router log was left out: %v.", err)
		}
	}
	ids, err := r.readRecords(filepath.Join(dir, result.RecordsFile), o, decisions, logs.count() > 0)
	if err != nil {
		return nil, err
	}
	r.join(logs, ids)
	return r, nil
}

// steps returns a run's own step logs, or else its window of the shared ones.
func (s *sweep) steps(dir string, w result.Window) (*stepLogs, error) {
	own, err := readSteps(filepath.Join(dir, stepsFolder))
	if err != nil || own.count()+own.skipped.count > 0 {
		return own, err
	}
	if s.shared == nil {
		if s.shared, err = readSteps(filepath.Join(s.dir, stepsFolder)); err != nil {
			return nil, err
		}
	}
	return s.shared.within(w), nil
}

func parseWindow(r *bufio.Reader) (w result.Window, err error) {
	const want = "expected an object with t_start_unix and a later t_end_unix, in seconds"
	if err := json.NewDecoder(r).Decode(&w); err != nil {
		return w, fmt.Errorf("%s: %w", want, err)
	}
	if w.Start < 0 || w.End == 0 || w.End < w.Start {
		return w, errors.New(want)
	}
	return w, nil
}

// routerFile is the router's own record of each request.
const routerFile = "breakdown.json"

// A decision is where and when the router sent a request.
type decision struct {
	RequestID string   `json:"request_id"`
	URL       string   `json:"routed_to"`
	At        *float64 `json:"t_decision_unix"`
}

func parseDecisions(r *bufio.Reader) (map[string]decision, error) {
	const want = "expected a list of objects with request_id"
	decoder, all := json.NewDecoder(r), map[string]decision{}
	if open, err := decoder.Token(); err != nil || open != json.Delim('[') {
		return nil, errors.New(want)
	}
	for n := 1; decoder.More(); n++ {
		var d decision
		if err := decoder.Decode(&d); err != nil {
			return nil, fmt.Errorf("item %d: %s: %w", n, want, err)
		}
		if d.RequestID == "" {
			return nil, fmt.Errorf("item %d: %s", n, want)
		}
		all[d.RequestID] = d
	}
	if _, err := decoder.Token(); err != nil {
		return nil, fmt.Errorf("%s: the list does not end", want)
	}
	return all, nil
}
