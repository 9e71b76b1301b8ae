package verify

import "fmt"

// passage supplies ordinary tokens, from which the prompts are drawn.
const passage = `The quick brown fox walks over a wooden bridge while seven old sailors count their
silver coins beside the river. In winter many children build small houses from snow, and during summer
they swim across deep green lakes or climb high mountains. Every morning this baker sells fresh bread,
sweet cakes, black coffee and warm milk to teachers, doctors, farmers, drivers who travel between two cities.
Music fills her quiet garden when birds return home under heavy clouds; nobody knows why time moves so fast.`

const (
	// cueTokens is how much of its own text a prompt repeats at its end.
	cueTokens = 12
	// markerTokens is more than a KV block of vLLM and less than a chunk of LMCache.
	markerTokens = 160
	promptCount  = 12
)

// A prompt is random tokens that end by quoting some of their own. A language model
// goes on with the quotation, so its answer depends on the cache far back in the prompt.
type prompt struct {
	tokens []int
	// onEdge is true if the prompt is a whole number of chunks. Caches have had faults only there.
	onEdge bool
}

func (c *Check) drawTokens(n int) []int {
	tokens := make([]int, n)
	for i := range tokens {
		tokens[i] = c.vocabulary[c.random.IntN(len(c.vocabulary))]
	}
	return tokens
}

// drawPrompts returns prompts of two to four chunks, half of them on a chunk's edge.
// Between them, their quotations come from every part of a prompt.
func (c *Check) drawPrompts(chunk, longest int) ([]prompt, error) {
	mostChunks := min(4, longest/chunk-1)
	if mostChunks < 1 {
		return nil, fmt.Errorf("prompts can have only %d tokens here, too few for two chunks of %d", longest, chunk)
	}
	// Short chunks are taken in groups, so that every prompt is long.
	unit := chunk
	if grouped := roundUp(defaultChunkTokens, chunk); (mostChunks+1)*grouped <= longest {
		unit = grouped
	}
	pastEdge := []int{0, chunk / 7, 0, chunk - 1}
	prompts := make([]prompt, promptCount)
	for i := range prompts {
		stored, extra := unit*min(2+i%3, mostChunks), pastEdge[i%len(pastEdge)]
		tokens := c.drawTokens(max(stored+extra, 4*cueTokens))
		from := i * max(0, stored-3*cueTokens) / promptCount
		copy(tokens[len(tokens)-cueTokens:], tokens[from:from+cueTokens])
		prompts[i] = prompt{tokens: tokens, onEdge: extra == 0}
	}
	return prompts, nil
}
