package catalog

// A Fold says what a recording rule keeps of one window of a signal.
type Fold string

// The folds. Each is the end of a recorded name.
const (
	Increase       Fold = ":increase5m"
	BucketIncrease Fold = "_bucket:increase5m"
	SumIncrease    Fold = "_sum:increase5m"
	SampleSum      Fold = ":sum_over_time5m"
	SampleCount    Fold = ":count_over_time5m"
	SampleMax      Fold = ":max_over_time5m"
	SampleMean     Fold = ":avg_over_time30m"
)

// Recorded returns the name that our recording rules give to a fold of s, which
// they keep for each model or GPU.
func (s *Signal) Recorded(f Fold) string {
	level, name := "model", s.Name
	if s.IsGPU() {
		level = "gpu"
	}
	if s.Unit != Count && s.Unit != Tokens {
		name += "_" + string(s.Unit)
	}
	return level + ":booster_" + name + string(f)
}

// Folds returns the folds that are recorded of an engine's signal.
func (s *Signal) Folds() []Fold {
	switch s.Kind {
	case Counter:
		return []Fold{Increase}
	case Histogram:
		return []Fold{BucketIncrease, SumIncrease}
	default:
		return []Fold{SampleSum, SampleCount, SampleMax}
	}
}
