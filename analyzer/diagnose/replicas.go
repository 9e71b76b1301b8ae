package diagnose

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/prometheus/common/model"

	"gpubooster/analyzer/measure"
	"gpubooster/internal/catalog"
	"gpubooster/internal/engine"
	"gpubooster/internal/figure"
	"gpubooster/internal/report"
	"gpubooster/internal/tally"
)

// A symptom is an exact mean in which replicas can be compared.
type symptom struct {
	figure  figure.Figure
	trouble trouble
}

var symptoms = []symptom{{figure.ErrorRatio, failures}, {figure.Mean(catalog.TTFT), slowStart}, {figure.Mean(catalog.ITL), slowTokens}}

// outliers are the replicas of a pool that are far worse in a symptom than their peers were at the same time.
type outliers struct {
	symptom
	replicas, peers []*measure.Replica
	// worst is the value of the worst of them, and usual that of the best half of the pool.
	worst, usual float64
}

// findOutliers compares the replicas in a stretch, on the first symptom of some troubles that sets any apart.
func (s *scene) findOutliers(st *stretch, of trouble) (outliers, bool) {
	if s.M.Recorded {
		return outliers{}, false
	}
	for _, sym := range symptoms {
		for _, pool := range s.Group.Pools {
			if sym.trouble&of == 0 || !s.suffers(sym.trouble) || len(pool.Replicas) < 2 {
				continue
			}
			if o := s.compare(pool.Replicas, st, sym); len(o.replicas) > 0 {
				return o, true
			}
		}
	}
	return outliers{}, false
}

func (s *scene) compare(pool []*measure.Replica, st *stretch, sym symptom) outliers {
	const farWorse = 2
	values := map[*measure.Replica]float64{}
	for _, r := range pool {
		// One that served for only a part of the stretch met other traffic.
		isComparable := st.spans.Minus(r.Scraped).Duration() <= st.spans.Duration()/2
		if value, err := sym.figure.OfTally(new(r.Steps.Sum(st.steps...))); err == nil && isComparable {
			values[r] = value.Value
		}
	}
	o, sorted := outliers{symptom: sym}, slices.Sorted(maps.Values(values))
	if len(sorted) < 2 {
		return o
	}
	o.usual, o.worst = sorted[(len(sorted)-1)/2], sorted[len(sorted)-1]
	for _, r := range pool {
		switch value, isCompared := values[r]; {
		case value > farWorse*o.usual && value >= o.worst/10:
			o.replicas = append(o.replicas, r)
		case isCompared:
			o.peers = append(o.peers, r)
		}
	}
	return o
}

func (o outliers) describe() string {
	return fmt.Sprintf("%s was up to %s on %s, and %s on the others.", o.figure.Title,
		report.Quantity(o.worst, o.figure.Unit), report.List(namesOf(o.replicas), mostListed), report.Quantity(o.usual, o.figure.Unit))
}

const idSettingsDiffer = "replica_settings_differ"

// differentSettings finds a slow or failing replica that was started differently from all of its peers.
func differentSettings(s *scene) *lead {
	held := s.troubled(slowness | failures)
	o, found := s.findOutliers(held, slowness|failures)
	if !found {
		return nil
	}
	var (
		differences []string
		change      *Change
	)
	own := o.replicas[0].Settings()
	for _, label := range catalog.Settings {
		usual := o.peers[0].Settings()[label]
		hasUsual := func(r *measure.Replica) bool { return r.Settings()[label] == usual }
		peersAgree := !slices.ContainsFunc(o.peers, func(r *measure.Replica) bool { return !hasUsual(r) })
		// The number of blocks differs a little between any two starts, and follows from the other settings.
		flag, isSetting := settingFlags[label]
		if !isSetting || own == nil || !peersAgree || slices.ContainsFunc(o.replicas, hasUsual) {
			continue
		}
		c := &Change{Setting: flag, Current: flagValue(own[label]), Proposed: flagValue(usual)}
		differences, change = append(differences, fmt.Sprintf("%s is %s, not %s", flag, c.Current, c.Proposed)), cmp.Or(change, c)
	}
	if change == nil {
		return nil
	}
	return s.blame(Finding{
		ID: idSettingsDiffer, Title: "A replica with other settings does worse than its peers", Replicas: namesOf(o.replicas),
		Evidence: o.describe() + " There " + strings.Join(differences, "; ") + ".", Change: change,
		Advice:  "Give it the settings of its peers, or take it out of service.",
		Confirm: "Its figures come close to theirs.",
	}, held, slowness|failures)
}

// slowReplica finds one replica that is slow with no more work than its peers, and no cause in sight.
func slowReplica(s *scene) *lead {
	o, found := s.findOutliers(s.slow, slowness)
	if !found || len(o.replicas) >= len(o.peers) {
		return nil
	}
	workEach := func(replicas []*measure.Replica) float64 {
		var sum tally.Tally
		for _, r := range replicas {
			sum.Add(r.Steps.Sum(s.slow.steps...))
		}
		return sum.Counters[catalog.PromptTokens] / float64(len(replicas))
	}
	if workEach(o.replicas) > 1.1*workEach(o.peers) {
		return nil
	}
	return s.blame(Finding{
		ID: "slow_replica", Title: "A replica is slower than its peers with no more work", Replicas: namesOf(o.replicas), Evidence: o.describe(),
		Advice:  "Compare its flags, its image and its host with theirs: CPU limits, GPU clocks and links. Replace it if nothing differs.",
		Confirm: "Its figures come close to theirs.",
	}, s.slow, slowness)
}

func flagValue(label model.LabelValue) string {
	return cmp.Or(map[model.LabelValue]string{"True": engine.On, "False": engine.Off, "": engine.Off}[label], string(label))
}

func namesOf(replicas []*measure.Replica) (names []string) {
	for _, r := range replicas {
		names = append(names, r.Name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// replicasOf returns the fewest replicas that had nine tenths of some waits.
func replicasOf(ws waits) []*measure.Replica {
	waited := map[*measure.Replica]float64{}
	for _, w := range ws {
		if w.replica != nil {
			waited[w.replica] += w.seconds
		}
	}
	worst := slices.SortedFunc(maps.Keys(waited), func(a, b *measure.Replica) int {
		return cmp.Or(cmp.Compare(waited[b], waited[a]), cmp.Compare(a.Name, b.Name))
	})
	left := 0.9 * ws.seconds()
	for i, r := range worst {
		if left -= waited[r]; left <= 0 {
			return worst[:i+1]
		}
	}
	return worst
}

// blameGPUs names some GPUs in a finding, and the replicas that have them.
func (s *scene) blameGPUs(f *Finding, gpus ...*measure.GPU) {
	for _, g := range gpus {
		if !slices.Contains(f.GPUs, g.GPUIdentity) {
			f.GPUs = append(f.GPUs, g.GPUIdentity)
		}
	}
	f.Replicas = s.replicasThat(func(r *measure.Replica) bool {
		return slices.ContainsFunc(r.GPUs, func(g *measure.GPU) bool { return slices.Contains(f.GPUs, g.GPUIdentity) })
	})
}

func (s *scene) replicasThat(are func(*measure.Replica) bool) []string {
	return namesOf(slices.DeleteFunc(slices.Clone(s.Group.Replicas), func(r *measure.Replica) bool { return !are(r) }))
}

// nameReplicas completes the list of a fault's replicas, which is empty if all of them are to blame.
func (s *scene) nameReplicas(l *lead) {
	if l.Replicas == nil && l.Kind == Fault && l.troubles != 0 {
		if o, found := s.findOutliers(s.during(l.held), l.troubles); found {
			l.Replicas, l.Evidence = namesOf(o.replicas), l.Evidence+" "+o.describe()
		}
	}
	present := s.replicasThat(func(r *measure.Replica) bool { return len(r.Scraped.Plus(r.Down).Inside(s.Span)) > 0 })
	if len(l.Replicas) >= len(present) || len(l.Replicas) == 0 {
		l.Replicas = nil
	}
}
