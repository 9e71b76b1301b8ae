package promptblock

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func common(a, b []int64) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}

func TestAConversationKeepsItsBlocksWhateverItsTokensPerByte(t *testing.T) {
	random, namer := rand.NewChaCha8([32]byte{}), NewNamer(16)
	var (
		text   []byte
		before []int64
		tokens int
	)
	for _, turn := range []struct{ bytes, tokens int }{{4000, 1000}, {900, 810}, {7000, 903}, {30, 9}, {2000, 500}} {
		more := make([]byte, turn.bytes)
		_, _ = random.Read(more)
		text = append(text, more...)
		ids := namer.Blocks(nil, text, tokens+turn.tokens)
		if got := common(before, ids); got != tokens/16 || len(ids) != (tokens+turn.tokens+15)/16 {
			t.Errorf("after %d tokens: %d of %d blocks are the same", tokens, got, len(ids))
		}
		before, tokens = ids, tokens+turn.tokens
	}
	changed := slices.Clone(text)
	changed[2000]++
	if got := common(before, namer.Blocks(nil, changed, tokens)); got != 500/16 {
		t.Errorf("a change at token 500 leaves %d blocks", got)
	}
	if common(before, namer.Blocks([]byte("adapter"), text, tokens))+common(before, NewNamer(16).Blocks(nil, text, tokens)) > 0 {
		t.Error("another scope or key gives the same ids")
	}
}
