//go:build peers || bench

package peertest

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
)

// tinyModel returns a two-layer Llama with seeded random weights as a GGUF file.
func tinyModel() []byte {
	const (
		width, hidden, layers, heads = 64, 128, 2, 4
		vocabulary                   = 512

		normalToken, unknownToken, controlToken, byteToken = 1, 2, 3, 6
	)
	tokens := []string{"<unk>", "<s>", "</s>"}
	kinds := []uint32{unknownToken, controlToken, controlToken}
	for b := range 256 {
		tokens, kinds = append(tokens, fmt.Sprintf("<0x%02X>", b)), append(kinds, byteToken)
	}
	special := len(tokens)
	for word := range vocabulary - special {
		tokens, kinds = append(tokens, fmt.Sprintf("▁w%d", word)), append(kinds, normalToken)
	}

	var f ggufFile
	f.setString("general.architecture", "llama")
	f.setUint("llama.context_length", 4096)
	f.setUint("llama.embedding_length", width)
	f.setUint("llama.feed_forward_length", hidden)
	f.setUint("llama.block_count", layers)
	f.setUint("llama.attention.head_count", heads)
	f.setFloat("llama.attention.layer_norm_rms_epsilon", 1e-5)
	f.setString("tokenizer.ggml.model", "llama")
	f.setStrings("tokenizer.ggml.tokens", tokens)
	f.setInts("tokenizer.ggml.token_type", kinds)

	source := rand.New(rand.NewPCG(1, 1))
	random := func(n int) []float32 {
		weights := make([]float32, n)
		for i := range weights {
			weights[i] = 0.3 * float32(source.NormFloat64())
		}
		return weights
	}
	ones := slices.Repeat([]float32{1}, width)
	output := random(width * vocabulary)
	clear(output[:width*special]) // Keeps byte and control tokens out of replies.

	f.addTensor("token_embd", random(width*vocabulary), width, vocabulary)
	f.addTensor("output_norm", ones, width)
	f.addTensor("output", output, width, vocabulary)
	for layer := range layers {
		block := fmt.Sprintf("blk.%d.", layer)
		for _, name := range []string{"attn_q", "attn_k", "attn_v", "attn_output"} {
			f.addTensor(block+name, random(width*width), width, width)
		}
		f.addTensor(block+"attn_norm", ones, width)
		f.addTensor(block+"ffn_norm", ones, width)
		f.addTensor(block+"ffn_gate", random(width*hidden), width, hidden)
		f.addTensor(block+"ffn_up", random(width*hidden), width, hidden)
		f.addTensor(block+"ffn_down", random(hidden*width), hidden, width)
	}
	return f.bytes()
}

// Constants of the GGUF format.
const (
	ggufVersion   = 3
	ggufAlignment = 32
	ggufF32Tensor = 0

	ggufUint32  = 4
	ggufInt32   = 5
	ggufFloat32 = 6
	ggufString  = 8
	ggufArray   = 9
)

// ggufFile collects the three sections of a GGUF file.
type ggufFile struct {
	keys, tensors           int
	metadata, index, values ggufBuffer
}

func (f *ggufFile) key(name string, kind uint32) *ggufBuffer {
	f.keys++
	return f.metadata.text(name).u32(kind)
}

func (f *ggufFile) setUint(key string, v uint32)   { f.key(key, ggufUint32).u32(v) }
func (f *ggufFile) setFloat(key string, v float32) { f.key(key, ggufFloat32).u32(math.Float32bits(v)) }
func (f *ggufFile) setString(key, v string)        { f.key(key, ggufString).text(v) }

func (f *ggufFile) setStrings(key string, list []string) {
	b := f.key(key, ggufArray).u32(ggufString).u64(len(list))
	for _, v := range list {
		b.text(v)
	}
}

func (f *ggufFile) setInts(key string, list []uint32) {
	b := f.key(key, ggufArray).u32(ggufInt32).u64(len(list))
	for _, v := range list {
		b.u32(v)
	}
}

// addTensor takes the shape with the innermost dimension first.
func (f *ggufFile) addTensor(name string, weights []float32, shape ...int) {
	f.tensors++
	f.index.text(name + ".weight").u32(uint32(len(shape)))
	for _, size := range shape {
		f.index.u64(size)
	}
	f.index.u32(ggufF32Tensor).u64(len(f.values))
	for _, w := range weights {
		f.values.u32(math.Float32bits(w))
	}
	f.values.align()
}

func (f *ggufFile) bytes() []byte {
	file := ggufBuffer("GGUF")
	file.u32(ggufVersion).u64(f.tensors).u64(f.keys)
	file = slices.Concat(file, f.metadata, f.index)
	file.align()
	return append(file, f.values...)
}

// ggufBuffer appends values as GGUF encodes them.
type ggufBuffer []byte

func (b *ggufBuffer) u32(v uint32) *ggufBuffer {
	*b = binary.LittleEndian.AppendUint32(*b, v)
	return b
}

func (b *ggufBuffer) u64(v int) *ggufBuffer {
	*b = binary.LittleEndian.AppendUint64(*b, uint64(v))
	return b
}

func (b *ggufBuffer) text(s string) *ggufBuffer {
	b.u64(len(s))
	*b = append(*b, s...)
	return b
}

func (b *ggufBuffer) align() {
	for len(*b)%ggufAlignment != 0 {
		*b = append(*b, 0)
	}
}
