package result

import (
	"fmt"
	"slices"
	"strings"

	"gpubooster/internal/catalog"
	"gpubooster/internal/engine"
	"gpubooster/internal/report"
	"gpubooster/internal/slo"
)

// FindingKind says what a finding means for its reader.
type FindingKind string

// The kinds of finding.
const (
	Fault FindingKind = "fault" // It harms an objective, or will.
	Note  FindingKind = "note"  // It is worth knowing, such as spare capacity.
)

// A Finding is one thing that the engines' metrics showed during a run. Its JSON is a part of the analyzer's.
type Finding struct {
	ID    string      `json:"id"`
	Kind  FindingKind `json:"kind"`
	Title string      `json:"title"`
	// Replicas names the servers to blame, where it is not all of them.
	Replicas []string `json:"replicas,omitempty"`
	// Evidence gives the numbers.
	Evidence string         `json:"evidence"`
	Change   *engine.Change `json:"change,omitempty"`
	// Advice says what to do, beyond or in place of Change.
	Advice   string `json:"advice,omitempty"`
	TradeOff string `json:"trade_off,omitempty"`
	Confirm  string `json:"confirm,omitempty"`
}

// summary gives the finding and its remedy in one text.
func (f Finding) summary() string {
	text := strings.TrimSuffix(f.Title, ".") + "."
	if f.Change != nil {
		text += " Change: " + f.Change.String() + "."
	}
	return strings.TrimSpace(text + " " + f.Advice)
}

// advice says what to do about a missed objective. It names a cause only where the run's data shows one.
func (j Judged) advice(o slo.Objective) (text string, isFromFinding bool) {
	fault := slices.IndexFunc(j.Findings, func(f Finding) bool { return f.Kind == Fault })
	switch {
	case j.ClientLimited != "":
		return "The load tester was the limit. Split the load over machines with --shard, and run again.", false
	case o.Figure.Signal == catalog.TTFT && j.isInDoubt(catalog.ITL):
		return "Replies were buffered on the way, which delays the first token. Turn off response buffering in the gateway, and run again.", false
	case o.Figure.Signal == catalog.ITL && j.sendsBursts():
		return "Chunks hold several tokens each, as with speculative decoding, so ITL overstates the wait for a token. Judge this server by TPOT.", false
	case fault >= 0:
		return j.Findings[fault].summary(), true
	case j.Findings == nil:
		return "The run has no diagnosis, which needs the engines' metrics from its start to its end. " +
			"Run booster-loadtest with --metrics-url for each engine, or booster-analyze on the server's log or series of that time.", false
	default:
		return "The engines' metrics showed no fault by the objectives that the run was made with. " +
			"A run with more requests may show one, or the cause lies outside the engines, as in a gateway or the network.", false
	}
}

// sendsBursts reports whether a chunk held half again as much as one token.
func (r *Run) sendsBursts() bool {
	return r.ITL != nil && r.TPOT != nil && r.ITL.Mean != nil && r.TPOT.Mean != nil && *r.ITL.Mean > 1.5**r.TPOT.Mean
}

// whatToTry has the faults, then the misses that they do not account for, and then the notes.
func (rep *Report) whatToTry() []report.Block {
	return slices.Concat(rep.findingBlocks(Fault), rep.unexplainedMisses(), rep.findingBlocks(Note))
}

// findingBlocks gives each finding of a kind once, with the runs that had it. Loads rise from run
// to run, so the last run's evidence is shown, and its findings come first.
func (rep *Report) findingBlocks(kind FindingKind) (blocks []report.Block) {
	type sighting struct {
		Finding
		run string
	}
	var sightings groups[string, sighting]
	for _, j := range slices.Backward(rep.Runs) {
		hasMiss := slices.ContainsFunc(j.Outcomes, func(o Outcome) bool { return o.Verdict == slo.Missed })
		for _, f := range j.Findings {
			if f.Kind == kind && (kind == Fault || hasMiss) {
				sightings.add(j.Scenario.Model+" "+f.ID, sighting{f, j.Name})
			}
		}
	}
	for _, key := range sightings.keys {
		var runs []string
		for _, s := range sightings.members[key] {
			runs = append(runs, s.run)
		}
		block := sightings.members[key][0].block()
		if len(rep.Runs) > 1 {
			block.Evidence = runs[0] + ": " + block.Evidence
		}
		if len(runs) > 1 {
			block.Evidence += " Also found in " + report.List(runs[1:], 3) + "."
		}
		blocks = append(blocks, block)
	}
	return blocks
}

func (f Finding) block() report.Finding {
	block := report.Finding{Title: report.Text{Text: f.Title}, Evidence: f.Evidence, Advice: f.Advice}
	if f.Kind == Fault {
		block.Title.Tone = report.Bad
	}
	block.Advise(f.Change)
	facts := report.Facts{{Label: "Servers", Value: report.List(f.Replicas, 3)}, {Label: "Trade-off", Value: f.TradeOff}, {Label: "Confirm", Value: f.Confirm}}
	block.Facts = slices.DeleteFunc(facts, func(f report.Fact) bool { return f.Value == "" })
	return block
}

// unexplainedMisses gives each piece of advice that is not a finding's once, with the misses that it is for.
func (rep *Report) unexplainedMisses() (blocks []report.Block) {
	type miss struct {
		objective slo.Objective
		run       string
	}
	var misses groups[string, miss]
	for _, j := range rep.Runs {
		for i, o := range j.objectives {
			advice, isFromFinding := j.advice(o)
			if j.Outcomes[i].Verdict != slo.Missed || isFromFinding {
				continue
			}
			run := j.Name
			if value, known := j.Figure(o.Figure); known {
				run += " (" + report.Against(value, o.Target, o.Figure.Unit) + ")"
			}
			misses.add(advice, miss{o, run})
		}
	}
	for _, advice := range misses.keys {
		var runs groups[slo.Objective, string]
		for _, m := range misses.members[advice] {
			runs.add(m.objective, m.run)
		}
		var names, evidence []string
		for _, o := range runs.keys {
			names = append(names, o.Name())
			evidence = append(evidence, fmt.Sprintf("%s %s is missed in %s.", o.Name(), report.Target(o), report.List(runs.members[o], 3)))
		}
		title := report.Text{Text: "Missed: " + strings.Join(names, ", "), Tone: report.Bad}
		blocks = append(blocks, report.Finding{Title: title, Evidence: strings.Join(evidence, " "), Advice: advice})
	}
	return blocks
}
