package gpu

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const uuidPrefix = "GPU-"

// A Selection is a list of GPUs, each a decimal index or a UUID as the driver
// writes it. A nil Selection holds every GPU.
type Selection []string

// ParseSelection reads "all", or indexes and UUIDs separated by commas. A UUID
// may be in any letter case, with or without "GPU-".
func ParseSelection(text string) (Selection, error) {
	if strings.EqualFold(strings.TrimSpace(text), "all") {
		return nil, nil
	}
	var s Selection
	for field := range strings.SplitSeq(text, ",") {
		if field = strings.TrimSpace(field); field == "" {
			continue
		}
		entry, err := parseEntry(field)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(s, entry) {
			s = append(s, entry)
		}
	}
	if s == nil {
		return nil, errors.New(`no GPU is named: give "all", or indexes or UUIDs separated by commas`)
	}
	return s, nil
}

func parseEntry(text string) (string, error) {
	if index, err := strconv.ParseUint(text, 10, 16); err == nil {
		return strconv.FormatUint(index, 10), nil
	}
	if strings.HasPrefix(strings.ToUpper(text), "MIG-") {
		return "", fmt.Errorf("%q is a MIG instance: name the GPU that it is part of", text)
	}
	if uuid := bareUUID(text); isUUID(uuid) {
		return uuidPrefix + uuid, nil
	}
	return "", fmt.Errorf("%q is neither a GPU index nor a whole UUID: nvidia-smi -L lists both", text)
}

func bareUUID(text string) string {
	return strings.TrimPrefix(strings.ToLower(text), "gpu-")
}

func isUUID(text string) bool {
	return slices.EqualFunc(strings.Split(text, "-"), []int{8, 4, 4, 4, 12}, func(group string, digits int) bool {
		return len(group) == digits && strings.Trim(group, "0123456789abcdef") == ""
	})
}

// Has reports whether the GPU is selected.
func (s Selection) Has(id Identity) bool {
	return s == nil || slices.ContainsFunc(s, id.is)
}

// MayHave reports whether the GPU at an index could be selected, for when its
// UUID is not known yet.
func (s Selection) MayHave(index int) bool {
	return s.Has(Identity{Index: index}) || slices.ContainsFunc(s, func(entry string) bool {
		return strings.HasPrefix(entry, uuidPrefix)
	})
}

// Unmatched returns the entries that name none of the GPUs.
func (s Selection) Unmatched(gpus []Identity) []string {
	var unmatched []string
	for _, entry := range s {
		if !slices.ContainsFunc(gpus, func(id Identity) bool { return id.is(entry) }) {
			unmatched = append(unmatched, entry)
		}
	}
	return unmatched
}

// String returns the text that ParseSelection reads as s.
func (s Selection) String() string {
	if s == nil {
		return "all"
	}
	return strings.Join(s, ",")
}

func (id Identity) is(entry string) bool {
	return entry == strconv.Itoa(id.Index) || strings.EqualFold(entry, id.UUID)
}
