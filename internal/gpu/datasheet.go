package gpu

import (
	"slices"
	"strings"
)

// A DataSheet holds the size and the peak speeds of a type of GPU.
type DataSheet struct {
	Name string
	// MemoryBytes is what nvidia-smi reports.
	MemoryBytes int64
	// FLOPS is for dense arithmetic on 16-bit numbers.
	BytesPerSecond, FLOPS float64
}

// DataSheets are those of common GPUs in their SXM form, if they have one, with the least memory first.
var DataSheets = []DataSheet{
	{"L4", 23034 << 20, 0.3e12, 121e12},
	{"A100-40GB", 40960 << 20, 1.555e12, 312e12},
	{"L40S", 46068 << 20, 0.864e12, 362e12},
	{"H100", 81559 << 20, 3.35e12, 989e12},
	{"A100-80GB", 81920 << 20, 2.039e12, 312e12},
	{"H200", 143771 << 20, 4.8e12, 989e12},
	{"B200", 183359 << 20, 7.7e12, 2250e12},
}

// DataSheetOf finds a GPU by a name such as "NVIDIA A100-SXM4-80GB" or "h100".
func DataSheetOf(name string) (DataSheet, bool) {
	words := strings.FieldsFunc(strings.ToUpper(name), func(r rune) bool { return r == ' ' || r == '-' || r == '_' })
	isAbsent := func(word string) bool { return !slices.Contains(words, word) }
	for _, sheet := range DataSheets {
		if !slices.ContainsFunc(strings.Split(sheet.Name, "-"), isAbsent) {
			return sheet, true
		}
	}
	return DataSheet{}, false
}
