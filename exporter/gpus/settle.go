package gpus

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"gpubooster/internal/gpu"
)

// A GPU that has been reset or put back may need a new session. That costs the
// healthy GPUs one poll's activity readings, so it is tried ever more rarely.
const minReopenDelay, maxReopenDelay = 30 * time.Second, 15 * time.Minute

var (
	errLate   = errors.New("no answer in time")
	errGone   = errors.New("the driver no longer lists it")
	errNoGPUs = errors.New("the driver lists no GPUs")
)

// outcome returns how the call stands at the end of a round.
func (c *call) outcome() error {
	if c.busy {
		return errLate
	}
	return c.err
}

// settle ends a round: it marks what failed as down, tells the log what is new,
// and decides whether a new session might help.
func (m *Monitor) settle(now time.Time) error {
	s := m.session
	if s == nil {
		for _, c := range m.cards {
			c.markDown(now)
		}
		err := fmt.Errorf("GPU driver: %w", m.opening.outcome())
		m.report(err)
		return err
	}

	m.addNameless(s)
	var failures []error
	anyFailed, allFailed := false, true
	for _, c := range m.cards {
		err := s.outcome(c)
		m.reportCard(c, err)
		if err != nil {
			c.markDown(now)
			failures = append(failures, fmt.Errorf("GPU %d: %w", c.Index, err))
		}
		// A new session is no cure for slowness.
		failed := err != nil && !errors.Is(err, errLate)
		anyFailed, allFailed = anyFailed || failed, allFailed && failed
	}
	if s.draining.busy {
		failures = append(failures, fmt.Errorf("XID errors: %w", errLate))
	}
	unmatched := m.unmatched()
	m.report(unmatched)

	switch {
	case !anyFailed && unmatched == nil:
		s.stale, m.reopenDelay = false, 0
	case anyFailed && allFailed:
		s.stale = true
	case m.reopenDelay == 0 || !now.Before(m.reopenAt):
		s.stale = m.reopenDelay > 0
		m.reopenDelay = min(max(2*m.reopenDelay, minReopenDelay), maxReopenDelay)
		m.reopenAt = now.Add(m.reopenDelay)
	}
	return errors.Join(append(failures, unmatched)...)
}

// addNameless puts on record the selected GPUs that have never been attached.
func (m *Monitor) addNameless(s *session) {
	for _, sl := range s.slots {
		id := gpu.Identity{Index: sl.index}
		if sl.device == nil && m.opts.Select.Has(id) &&
			!slices.ContainsFunc(m.cards, func(c *card) bool { return c.Index == sl.index }) {
			m.addCard(id)
		}
	}
}

// outcome returns how a GPU stands at the end of a round. One that this NVML session
// has not attached is taken to be at the index that it last had.
func (s *session) outcome(c *card) error {
	i := slices.IndexFunc(s.slots, func(sl *slot) bool { return sl.card == c })
	if i < 0 {
		i = slices.IndexFunc(s.slots, func(sl *slot) bool { return sl.device == nil && sl.index == c.Index })
	}
	if i < 0 {
		return errGone
	}
	return s.slots[i].outcome()
}

func (m *Monitor) unmatched() error {
	if m.opts.Select == nil {
		return nil
	}
	found := make([]gpu.Identity, len(m.cards))
	for i, c := range m.cards {
		found[i] = c.Identity
	}
	if entries := m.opts.Select.Unmatched(found); entries != nil {
		return fmt.Errorf("no GPU answers to %s: nvidia-smi -L lists the indexes and UUIDs", strings.Join(entries, ", "))
	}
	return nil
}

// report logs a fault of the host as a whole, or the end of one, once.
func (m *Monitor) report(err error) {
	switch {
	case err == nil && m.reported != "":
		m.reported = ""
		m.opts.Logger.Info("GPUs can be read now")
	case err != nil && m.reported != err.Error():
		m.reported = err.Error()
		m.opts.Logger.Warn("Cannot read GPUs; will keep trying", "err", err)
	}
}

// reportCard logs that a GPU went down or came back, or is partitioned, once.
func (m *Monitor) reportCard(c *card, err error) {
	switch {
	case err == nil && c.reported:
		m.opts.Logger.Info("GPU is up again", "gpu", c.Index, "uuid", c.UUID)
	case err != nil && !c.reported:
		m.opts.Logger.Warn("GPU is down", "gpu", c.Index, "uuid", c.UUID, "err", err)
	}
	c.reported = err != nil
	if _, known := c.reading.Utilization.Get(); !known && len(c.reading.Instances) > 0 && !c.explained {
		c.explained = true
		m.opts.Logger.Info("The driver gives no utilization under MIG, so it is left out", "gpu", c.Index, "uuid", c.UUID)
	}
}
