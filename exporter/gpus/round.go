package gpus

import (
	"cmp"
	"slices"
	"time"

	"gpubooster/internal/gpu"
)

// A round is one Poll. Its calls may outlive it.
type round struct {
	now     time.Time
	pending int
	done    chan struct{} // closed when no call is pending
	over    bool          // Poll has stopped waiting
}

// A call is the state of one line of questions to the driver.
type call struct {
	busy bool
	err  error // of the last to return, or errLate before the first
}

// A session is one connection to the driver.
type session struct {
	driver   gpu.Driver
	slots    []*slot
	draining call
	// stale asks for a new session as soon as no call is in flight.
	stale bool
}

// A slot is an index at which a selected GPU may be.
type slot struct {
	call
	index  int
	device gpu.Device // nil until attached
	card   *card      // nil until attached, and for a GPU that is not selected
}

// begin starts a round's calls, unless the Monitor is closed.
func (m *Monitor) begin(r *round) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		return false
	}
	m.round = r
	if s := m.session; s == nil || s.stale && m.inFlight == 0 {
		m.open(r)
	} else {
		m.drainXIDs(r, s)
		m.visit(r, s)
	}
	if r.pending == 0 {
		close(r.done)
	}
	return true
}

// start runs ask in a goroutine, unless c is still busy. Then, holding the
// lock, it runs the function that ask returned, which may start further calls.
func (m *Monitor) start(r *round, c *call, ask func() (apply func())) {
	if c.busy || r.over || m.closed {
		return
	}
	c.busy = true
	r.pending++
	m.inFlight++
	go func() {
		apply := ask()

		m.mu.Lock()
		defer m.mu.Unlock()
		c.busy = false
		m.inFlight--
		apply()
		if r.pending--; r.pending == 0 {
			close(r.done)
		}
		m.release()
	}()
}

// open replaces the session. A driver that opens too late serves the next round.
func (m *Monitor) open(r *round) {
	old := m.session
	m.session = nil
	m.start(r, &m.opening, func() func() {
		var xids []gpu.XID
		if old != nil {
			xids = old.xids()
			old.driver.Close()
		}
		s, err := m.newSession()
		return func() {
			m.countXIDs(xids)
			if m.session, m.opening.err = s, err; err == nil {
				m.visit(r, s)
			}
		}
	})
}

func (m *Monitor) newSession() (*session, error) {
	driver, err := m.opts.Open()
	if err != nil {
		return nil, err
	}
	count := driver.Count()
	if count == 0 {
		driver.Close()
		return nil, errNoGPUs
	}
	s := &session{driver: driver}
	for index := range count {
		if m.opts.Select.MayHave(index) {
			s.slots = append(s.slots, &slot{index: index, err: errLate})
		}
	}
	return s, nil
}

func (m *Monitor) visit(r *round, s *session) {
	for _, sl := range s.slots {
		if sl.device == nil {
			m.attach(r, s, sl)
		} else if sl.card != nil {
			m.read(r, sl)
		}
	}
}

func (m *Monitor) attach(r *round, s *session, sl *slot) {
	m.start(r, &sl.call, func() func() {
		device, err := s.driver.Device(sl.index)
		return func() {
			if sl.err = err; err != nil {
				return
			}
			sl.device, sl.err = device, errLate // It has yet to be read.
			if sl.card = m.cardOf(device.Identity()); sl.card != nil {
				m.read(r, sl)
			}
		}
	})
}

// cardOf returns the record of a GPU just attached, or nil if it is not selected.
func (m *Monitor) cardOf(id gpu.Identity) *card {
	selected := m.opts.Select.Has(id)
	// This GPU may be one that had no name yet, or be in the socket of one that
	// was taken out. A GPU that is merely gone stays on record, as down.
	m.cards = slices.DeleteFunc(m.cards, func(c *card) bool {
		if c.UUID == id.UUID {
			return !selected
		}
		return c.UUID == "" && c.Index == id.Index || c.PCIBusID != "" && c.PCIBusID == id.PCIBusID && !m.session.holds(c)
	})
	if !selected {
		return nil
	}
	i := slices.IndexFunc(m.cards, func(c *card) bool { return c.UUID == id.UUID })
	if i < 0 {
		return m.addCard(id)
	}
	c := m.cards[i]
	c.identify(id)
	m.sortCards()
	return c
}

func (m *Monitor) addCard(id gpu.Identity) *card {
	c := &card{Identity: id, xids: m.xidLog(id.UUID)}
	m.cards = append(m.cards, c)
	m.sortCards()
	return c
}

func (m *Monitor) sortCards() {
	slices.SortStableFunc(m.cards, func(a, b *card) int { return cmp.Compare(a.Index, b.Index) })
}

func (s *session) holds(c *card) bool {
	return slices.ContainsFunc(s.slots, func(sl *slot) bool { return sl.card == c })
}

func (m *Monitor) read(r *round, sl *slot) {
	m.start(r, &sl.call, func() func() {
		reading, err := sl.device.Read()
		var processes []gpu.Process
		if lister, ok := sl.device.(gpu.ProcessLister); ok && m.opts.Processes && err == nil {
			processes = lister.Processes()
		}
		return func() {
			switch sl.err = err; {
			case r.over: // Nobody knows how old the reading is.
				sl.err = cmp.Or(err, errLate)
			case err != nil:
				sl.card.markDown(r.now)
			default:
				sl.card.record(r.now, reading, processes)
			}
		}
	})
}

func (m *Monitor) drainXIDs(r *round, s *session) {
	m.start(r, &s.draining, func() func() {
		xids := s.xids()
		return func() { m.countXIDs(xids) }
	})
}

func (s *session) xids() []gpu.XID {
	if source, ok := s.driver.(gpu.XIDSource); ok {
		return source.XIDs()
	}
	return nil
}

func (m *Monitor) countXIDs(xids []gpu.XID) {
	if len(xids) == 0 {
		return
	}
	for i, xid := range xids {
		m.xidLog(xid.UUID).add(m.round.now, xid.Code)
		if !slices.Contains(xids[:i], xid) { // One fault can raise hundreds.
			m.opts.Logger.Warn("GPU reported an XID error", "uuid", xid.UUID, "xid", xid.Code)
		}
	}
	for _, c := range m.cards {
		if c.samples != nil { // Else it is yet to be found up or down.
			c.render(m.round.now)
		}
	}
}

func (m *Monitor) xidLog(uuid string) *xidLog {
	if m.xids[uuid] == nil {
		m.xids[uuid] = new(xidLog)
	}
	return m.xids[uuid]
}
