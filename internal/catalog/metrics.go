package catalog

// A Metric is one name on the wire, with the first signal and term that read it.
type Metric struct {
	Name   string
	Signal *Signal
	Term   Term
}

// Metrics lists every name that signals read, once, in the order of signals.
func Metrics(signals ...*Signal) []Metric {
	var all []Metric
	seen := map[string]bool{}
	for _, signal := range signals {
		for _, source := range signal.Sources {
			for _, term := range source {
				for _, name := range term.Names(signal.Kind) {
					if !seen[name] {
						seen[name] = true
						all = append(all, Metric{name, signal, term})
					}
				}
			}
		}
	}
	return all
}
