package workload

import "strings"

// A key names an endless text. Keys form a tree, from the seed and the salt down
// to a turn of a conversation or a block of a trace.
type key uint64

// The branches under a root or a session.
const (
	ownBranch uint64 = iota
	prefixBranch
	choiceBranch
	replyBranch
	blockBranch
	lapBranch
)

// sub returns the nth key under k, by SplitMix64. For one k it is one-to-one in n.
func (k key) sub(n uint64) key {
	z := uint64(k) + (n+1)*0x9e3779b97f4a7c15
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return key(z ^ z>>31)
}

// at returns the nth key of a branch under k.
func (k key) at(branch uint64, n int) key { return k.sub(branch).sub(uint64(n)) }

// keyWords is the number of words in which the texts of two keys must differ.
const keyWords = 8

// A text is made of words. Each byte of a key picks one.
type text struct{ b strings.Builder }

func newText(words int) *text {
	var t text
	t.b.Grow(words * wordBytes)
	return &t
}

func (t *text) words() int { return t.b.Len() / wordBytes }

// fill appends the beginning of k's text until t has the given number of words.
func (t *text) fill(k key, words int) *text {
	var chunk [keyWords * wordBytes]byte
	for n := uint64(0); t.words() < words; n++ {
		bits := k.sub(n)
		for i := range keyWords {
			at := int(byte(bits>>(8*i))) * wordBytes
			copy(chunk[i*wordBytes:(i+1)*wordBytes], vocabulary[at:at+wordBytes])
		}
		t.b.Write(chunk[:min(keyWords, words-t.words())*wordBytes])
	}
	return t
}

// String leaves out the last space, which would be a token of its own.
func (t *text) String() string { return strings.TrimSuffix(t.b.String(), " ") }

// text returns the first words of k's text.
func (k key) text(words int) string { return newText(words).fill(k, words).String() }
