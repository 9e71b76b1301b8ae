package jsonscan

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestValidAgreesWithTheStandardLibrary(t *testing.T) {
	nested := func(open, inside, end string, depth int) string {
		return strings.Repeat(open, depth) + inside + strings.Repeat(end, depth)
	}
	for name, text := range map[string]string{
		"20 MB of brackets":          strings.Repeat("[", 20<<20),
		"20 MB of objects":           strings.Repeat(`{"a":`, 4<<20),
		"at the limit":               nested("[", "", "]", maxDepth),
		"past the limit":             nested("[", "", "]", maxDepth+1),
		"closed only within strings": nested(`["\"]",`, "1", "]", 3<<20),
		"opened only within strings": `"` + strings.Repeat("[", 1<<20) + `"`,
		"wide and shallow":           "[" + strings.Repeat(`[1,"2"],`, 1<<16) + "[]]",
		"cut off in a string":        "[" + strings.Repeat("[],", 1<<16) + `"a\`,
		"empty":                      "",
	} {
		if got, want := ValidBytes([]byte(text)), json.Valid([]byte(text)); got != want {
			t.Errorf("%s: got %t, want %t", name, got, want)
		}
	}
}
