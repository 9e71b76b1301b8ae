package modelspec

import "cmp"

// A LayerKind says how a layer looks back at earlier tokens.
type LayerKind int

// The kinds of layer.
const (
	UnknownLayer LayerKind = iota
	// FullAttention keeps keys and values for every token.
	FullAttention
	// SlidingWindow keeps them for the latest tokens only. Chunked attention counts as this.
	SlidingWindow
	// Recurrent keeps a state of fixed size, as Mamba and linear attention do.
	Recurrent
	// DenseOnly and ExpertsOnly layers have a feed-forward block and no attention.
	DenseOnly
	ExpertsOnly
)

// A Layer is what one layer keeps in the KV cache.
type Layer struct {
	Kind LayerKind
	// KVHeads and HeadDim are 0 if the layer has no keys and values of its own.
	KVHeads, HeadDim int
}

func (l Layer) hasAttention() bool { return l.Kind == FullAttention || l.Kind == SlidingWindow }

// layerKinds reads the entries of layer_types, layers_block_type and hybrid_override_pattern.
var layerKinds = map[string]LayerKind{
	"full_attention": FullAttention, "attention": FullAttention, "*": FullAttention,
	"sliding_attention": SlidingWindow, "chunked_attention": SlidingWindow,
	"linear_attention": Recurrent, "mamba": Recurrent, "conv": Recurrent, "hybrid": Recurrent, "M": Recurrent,
	"mlp": DenseOnly, "-": DenseOnly,
	"moe": ExpertsOnly, "E": ExpertsOnly,
}

func (c *modelConfig) layers(f family) []Layer {
	all := make([]Layer, c.Layers)
	for i := range all {
		l := Layer{Kind: c.kindOf(i, f)}
		switch {
		case !l.hasAttention() || i >= c.Layers-c.SharedKVLayers:
		case i < len(c.Blocks):
			l.KVHeads, l.HeadDim = c.Heads/max(1, c.Blocks[i].Attention.HeadsInGroup), c.HeadDim
		case l.Kind == FullAttention:
			l.KVHeads, l.HeadDim = cmp.Or(c.GlobalKVHeads, c.KVHeads), cmp.Or(c.GlobalHeadDim, c.HeadDim)
		default:
			l.KVHeads, l.HeadDim = c.KVHeads, c.HeadDim
		}
		all[i] = l
	}
	return all
}

func (c *modelConfig) kindOf(i int, f family) LayerKind {
	isEvery := func(n int) bool { return n > 0 && (i+1)%n == 0 }
	switch {
	case i < len(c.LayerTypes):
		return layerKinds[c.LayerTypes[i]]
	case i < len(c.BlockTypes):
		return layerKinds[c.BlockTypes[i]]
	case i < len(c.Pattern):
		return layerKinds[c.Pattern[i:i+1]]
	case i < len(c.Blocks) && c.Blocks[i].Attention.HeadsInGroup == 0:
		return DenseOnly
	case isEvery(c.FullInterval):
		return FullAttention
	// Where a file does not say which layers are recurrent or windowed, taking all to be so never overstates the cache.
	case c.FullInterval > 1, c.MambaStateSize > 0, c.StateSize > 0, c.Linear != nil:
		return Recurrent
	case c.window() > 0 && !isEvery(f.fullEvery):
		return SlidingWindow
	default:
		return FullAttention
	}
}

// window returns how many tokens a windowed layer keeps, or 0 if none is shorter than the context.
func (c *modelConfig) window() int {
	window := cmp.Or(c.ChunkSize, c.Window)
	isSwitchedOff := c.UseWindow != nil && !*c.UseWindow
	coversContext := c.Positions > 0 && window >= c.Positions
	if isSwitchedOff || coversContext {
		return 0
	}
	return window
}
