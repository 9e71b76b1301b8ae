package ledger

import (
	"cmp"
	"time"

	"gpubooster/analyzer/measure"
	"gpubooster/internal/catalog"
	"gpubooster/internal/config"
	"gpubooster/internal/figure"
	"gpubooster/internal/tally"
)

// gpuTime is some time of GPUs. Power was read for poweredSeconds of it.
type gpuTime struct{ seconds, poweredSeconds, joules float64 }

func timeOf(gpus []*measure.GPU, step int) (t gpuTime) {
	for _, g := range gpus {
		power := g.Gauge(catalog.GPUPower, step)
		seconds := max(power.Seconds, g.Gauge(catalog.GPUUtilization, step).Seconds, g.Gauge(catalog.GPUMemoryUsed, step).Seconds)
		t.add(gpuTime{seconds, power.Seconds, power.Integral}, 1)
	}
	return t
}

func (t *gpuTime) add(o gpuTime, times float64) {
	t.seconds += o.seconds * times
	t.poweredSeconds += o.poweredSeconds * times
	t.joules += o.joules * times
}

func (t gpuTime) row(name string, use Use, hourlyPrice float64) Row {
	const mostly = 0.99
	r := Row{Name: name, Use: use}
	if t.seconds == 0 {
		return r
	}
	r.GPUHours = new(t.seconds / time.Hour.Seconds())
	if t.poweredSeconds >= mostly*t.seconds {
		r.Joules = &t.joules
	}
	if hourlyPrice > 0 {
		r.Cost = new(*r.GPUHours * hourlyPrice)
	}
	return r
}

type tokens struct{ input, output float64 }

func tokensOf(t *tally.Tally) tokens {
	return tokens{t.Counters[catalog.PromptTokens], t.Counters[catalog.OutputTokens]}
}

func (t *tokens) add(o tokens) {
	t.input += o.input
	t.output += o.output
}

// An account is all that goes under one name.
type account struct {
	// priced are the tokens of the steps in which the GPUs were measured.
	tokens, priced tokens
	serving, idle  gpuTime
	lacksGPUs      bool
	deployments    []*measure.Group
}

type books struct {
	Question
	m        *measure.Measurement
	cfg      *config.Config
	accounts map[string]*account
}

// ownsItsGPUs holds for the only deployment, as it does in a report.
func ownsItsGPUs(m *measure.Measurement, d *measure.Group) bool {
	return d.GPUsJoined || len(m.Deployments) == 1
}

func (b books) unallocated() (t gpuTime) {
	if len(b.m.Deployments) == 1 && !b.m.Deployments[0].GPUsJoined {
		return t
	}
	for step := range b.m.Grid.Len() {
		t.add(timeOf(b.m.Unallocated, step), 1)
	}
	return t
}

// A part is the replicas of a deployment that go into one account.
type part struct {
	*account
	gpus     []*measure.GPU
	replicas float64
	tokens   tokens
}

func (b books) partsOf(d *measure.Group) (parts map[string]*part, all tokens) {
	parts = map[string]*part{}
	for _, r := range d.Replicas {
		name := b.nameOf(d, r)
		if parts[name] == nil {
			a := cmp.Or(b.accounts[name], &account{})
			a.deployments, a.lacksGPUs = append(a.deployments, d), a.lacksGPUs || d.GPUsLacking
			b.accounts[name], parts[name] = a, &part{account: a}
		}
		p := parts[name]
		p.gpus, p.replicas = append(p.gpus, r.GPUs...), p.replicas+1
		p.tokens.add(tokensOf(&r.Total))
		all.add(tokensOf(&r.Total))
	}
	return parts, all
}

// enter divides a deployment among accounts. Its own counts go before the sum of its replicas',
// in which prefill and decode pools would count a prompt twice.
func (b books) enter(d *measure.Group) {
	parts, ofReplicas := b.partsOf(d)
	idle := b.idleShares(d)
	for step := range d.Steps {
		var whole gpuTime
		if ownsItsGPUs(b.m, d) {
			whole = timeOf(d.GPUs, step)
		}
		ofNoReplica := whole
		for _, p := range parts {
			ofNoReplica.add(timeOf(p.gpus, step), -1)
		}
		counted := tokensOf(&d.Steps[step])
		for _, p := range parts {
			byCount := p.replicas / float64(len(d.Replicas))
			held := timeOf(p.gpus, step)
			held.add(ofNoReplica, byCount)
			p.serving.add(held, 1-idle[step])
			p.idle.add(held, idle[step])
			own := tokens{
				counted.input * shareOf(p.tokens.input, ofReplicas.input, byCount),
				counted.output * shareOf(p.tokens.output, ofReplicas.output, byCount),
			}
			if p.account.tokens.add(own); whole.seconds > 0 {
				p.priced.add(own)
			}
		}
	}
}

func shareOf(part, whole, otherwise float64) float64 {
	if whole == 0 {
		return otherwise
	}
	return part / whole
}

// idleShares returns, for each step, the share of the time with replicas in which a deployment served no token.
func (b books) idleShares(d *measure.Group) []float64 {
	fine, tallies := b.m.Finest(d)
	idle, present := make([]float64, len(d.Steps)), make([]float64, len(d.Steps))
	step := 0
	for i := range tallies {
		span := fine.At(i)
		for step < len(d.Steps)-1 && b.m.Grid.At(step).To < span.To {
			step++
		}
		seconds := (d.Known(span) + d.Down.Inside(span).Duration()).Seconds()
		if present[step] += seconds; tokensOf(&tallies[i]) == (tokens{}) {
			idle[step] += seconds
		}
	}
	for i := range idle {
		idle[i] = shareOf(idle[i], present[i], 0)
	}
	return idle
}

func (b books) rowOf(name string, a *account, hourlyPrice float64) Row {
	r := a.serving.row(name, Serving, hourlyPrice)
	r.InputTokens, r.OutputTokens = a.tokens.input, a.tokens.output
	cost := (a.serving.seconds + a.idle.seconds) / time.Hour.Seconds() * hourlyPrice
	if weighed := a.priced.output + b.InputWeight*a.priced.input; cost > 0 && weighed > 0 && !a.lacksGPUs {
		r.InputPrice = new(1e6 * b.InputWeight * cost / weighed)
		if a.priced.output > 0 {
			r.OutputPrice = new(1e6 * cost / weighed)
		}
	}
	var seconds figure.Events
	for _, d := range a.deployments {
		seconds = seconds.Plus(figure.Availability.Events(&b.m.Whole(d).Tally, 0))
	}
	if seconds.All > 0 {
		r.Availability = new(complement(seconds.Share()))
	}
	r.Budgets = b.budgetsOf(a.deployments)
	return r
}

// complement returns 1 less an estimate.
func complement(e figure.Estimate) figure.Estimate {
	return figure.Between(1-e.Upper, 1-e.Value, 1-e.Lower)
}
