package changes

import (
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
)

// A variant is what is known of how a replica was started.
type variant struct {
	revision string
	// settings is nil for a replica that never answered, or whose engine tells none.
	settings model.LabelSet
}

// sizeTolerance is by how much the KV cache differs between two starts with the same
// flags, since the engine sizes it by the memory that it finds free.
const sizeTolerance = 0.05

func (v variant) is(o variant) bool { return len(v.differences(o)) == 0 }

// differences lists what after has otherwise than v: the engine's settings, and then the revision.
func (v variant) differences(after variant) []Setting {
	differences := []Setting{}
	if v.settings != nil && after.settings != nil {
		for _, name := range slices.Sorted(maps.Keys(v.settings.Merge(after.settings))) {
			if s := (Setting{string(name), string(v.settings[name]), string(after.settings[name])}); s.differs() {
				differences = append(differences, s)
			}
		}
	}
	if v.revision != after.revision {
		differences = append(differences, Setting{RevisionSetting, v.revision, after.revision})
	}
	return differences
}

func (s Setting) differs() bool {
	before, errBefore := strconv.ParseFloat(s.Before, 64)
	after, errAfter := strconv.ParseFloat(s.After, 64)
	isSize := s.Name == catalog.KVBlocksLabel || s.Name == catalog.KVTokensLabel
	if isSize && errBefore == nil && errAfter == nil {
		return math.Abs(after-before) > sizeTolerance*before
	}
	return s.Before != s.After
}
