// Package promptblock names the blocks of prompts without a tokenizer, so that a trace shows
// which prompts begin alike and nothing of what they say.
package promptblock

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"hash"
)

// BytesPerToken is about what a token of English takes, for a prompt that no server has counted.
const BytesPerToken = 4

// DefaultTokens is the size of vLLM's blocks.
const DefaultTokens = 16

// remembered is the least number of recently used blocks whose length a Namer keeps. It keeps up to twice as many.
const remembered = 1_500_000

// A Namer hashes with a random key that never leaves it. It is not safe for concurrent use.
type Namer struct {
	blockTokens int
	mac         hash.Hash
	scratch     []byte
	// These have the length in bytes of the block that follows a prefix, by the hash of that prefix.
	recent, older map[uint64]uint32
}

// NewNamer returns a Namer of blocks of so many tokens.
func NewNamer(blockTokens int) *Namer {
	return &Namer{blockTokens: blockTokens, mac: hmac.New(sha256.New, []byte(rand.Text())), recent: map[uint64]uint32{}}
}

func (n *Namer) hash(before uint64, text []byte) uint64 {
	n.mac.Reset()
	n.scratch = binary.LittleEndian.AppendUint64(n.scratch[:0], before)
	n.mac.Write(n.scratch)
	n.mac.Write(text)
	n.scratch = n.mac.Sum(n.scratch[:0])
	return binary.LittleEndian.Uint64(n.scratch)
}

// idOf keeps 48 bits, which survive a tool that reads JSON numbers as floats.
func idOf(sum uint64) int64 { return int64(sum >> 16) }

// Name returns one id for some texts in order.
func (n *Namer) Name(texts ...[]byte) int64 {
	var sum uint64
	for _, text := range texts {
		sum = n.hash(sum, text)
	}
	return idOf(sum)
}

// Blocks returns an id for each block of a prompt of so many tokens. The last block may be partial. An id
// stands for the scope, which is what separates caches, and all of the text up to the end of its block.
//
// Only the total of tokens is known. So a prefix that was seen before is cut where it was cut
// then, and the remaining tokens are spread evenly over the remaining text.
func (n *Namer) Blocks(scope, text []byte, tokens int) []int64 {
	ids := make([]int64, 0, tokens/n.blockTokens+1)
	prefix := n.hash(0, scope)
	for ; tokens > 0; tokens -= n.blockTokens {
		length := len(text)
		if tokens >= n.blockTokens {
			even := max(len(text)*n.blockTokens/tokens, 1)
			length = min(n.lengthAfter(prefix, even), len(text))
		}
		prefix, text = n.hash(prefix, text[:length]), text[length:]
		ids = append(ids, idOf(prefix))
	}
	return ids
}

// lengthAfter returns the length of the block after a prefix. It is proposed if that is not settled yet.
func (n *Namer) lengthAfter(prefix uint64, proposed int) int {
	length, isRecent := n.recent[prefix]
	if isRecent {
		return int(length)
	}
	if length = n.older[prefix]; length == 0 {
		length = uint32(proposed)
	}
	if len(n.recent) == remembered {
		n.older, n.recent = n.recent, map[uint64]uint32{}
	}
	n.recent[prefix] = length
	return int(length)
}
