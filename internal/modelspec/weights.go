package modelspec

import (
	"cmp"
	"fmt"
	"math"
	"slices"
)

// Weights is the size of a model's parameters in bytes, by how vLLM spreads them over GPUs.
type Weights struct {
	// Experts are shared out over data-parallel ranks too. Each of those ranks holds all of Dense.
	Dense, Experts float64
	// Draft is in the checkpoint, and is loaded only for speculative decoding.
	Draft float64
	// Uncertainty is the share by which the sizes may be off. It is 0 if they come from the files.
	Uncertainty float64
}

// Total returns the size of the checkpoint, or 0 if it is unknown.
func (w Weights) Total() float64 { return w.Dense + w.Experts + w.Draft }

func (w Weights) scaled(by float64) Weights {
	return Weights{w.Dense * by, w.Experts * by, w.Draft * by, w.Uncertainty}
}

// The uncertainty of a count from config.json. It leaves out norms and biases, and
// knows a vision tower and a quantized checkpoint less well than the rest.
const plainUncertainty, roughUncertainty = 0.005, 0.03

// A block is a part of a layer that is quantized, or left alone, as a whole.
type block struct {
	// name is that of one of its matrices in a checkpoint, after the layer's number.
	name       string
	parameters float64
	isExperts  bool
}

// countWeights sizes the checkpoint from its configuration. It returns no weights
// if a size that it needs is missing, or the quantization is one that it does not know.
func (c *modelConfig) countWeights(f family, layers []Layer) Weights {
	vocabulary := cmp.Or(c.Vocabulary, f.vocabulary)
	format, isKnownFormat := c.numberFormat()
	hasSizes := c.Hidden > 0 && vocabulary > 0 && c.PerLayerInput == 0
	if !hasSizes || !isKnownFormat {
		return Weights{}
	}

	var w, lastLayer Weights
	for i, layer := range layers {
		lastLayer = Weights{}
		for _, b := range slices.Concat(c.mixer(layer, f), c.feedForward(i, layer, f)) {
			if b.parameters <= 0 {
				return Weights{}
			}
			size := b.parameters * format.bytesOf(fmt.Sprintf("model.layers.%d.%s", i, b.name))
			if b.isExperts {
				lastLayer.Experts += size
			} else {
				lastLayer.Dense += size
			}
		}
		w.Dense, w.Experts = w.Dense+lastLayer.Dense, w.Experts+lastLayer.Experts
	}

	tables := 2
	if *cmp.Or(c.TiedEmbeddings, &f.tiedEmbeddings) {
		tables = 1
	}
	w.Dense += (product(tables, vocabulary, c.Hidden) + c.Vision.parameters()) * format.plainBytes
	w.Draft = float64(max(c.NextTokenLayers, c.DraftLayers, 0)) * lastLayer.Total()
	w.Uncertainty = plainUncertainty
	if c.Quantization != nil || c.Vision != nil {
		w.Uncertainty = roughUncertainty
	}
	return w
}

// product multiplies sizes without overflow. It is 0 if one is missing.
func product(sizes ...int) float64 {
	p := 1.0
	for _, size := range sizes {
		p *= float64(max(size, 0))
	}
	return p
}

// mixer returns the block that mixes a layer's tokens, if it has one.
func (c *modelConfig) mixer(l Layer, f family) []block {
	switch {
	case l.Kind == DenseOnly || l.Kind == ExpertsOnly:
		return nil
	case l.Kind == Recurrent && c.MambaHeads > 0:
		inner := c.MambaHeads * c.MambaHeadDim
		return []block{{name: "mixer.in_proj", parameters: product(c.Hidden, 3*inner+2*c.MambaGroups*c.StateSize+c.MambaHeads)}}
	case l.Kind == Recurrent:
		keys, values := c.KeyHeads*c.KeyHeadDim, c.ValueHeads*c.ValueHeadDim
		return []block{{name: "linear_attn.out_proj", parameters: product(c.Hidden, 2*keys+3*values+2*c.ValueHeads)}}
	case f.oneMixer:
		return []block{{name: "mixer.o_proj", parameters: c.groupedAttention(l, f)}}
	case c.LatentRank > 0:
		return []block{{name: "self_attn.o_proj", parameters: c.latentAttention()}}
	default:
		return []block{{name: "self_attn.o_proj", parameters: c.groupedAttention(l, f)}}
	}
}

func (c *modelConfig) groupedAttention(l Layer, f family) float64 {
	// Queries and the output have a vector for each head, and keys and values one for each KV head.
	perHead, perKVHead := 2, 2
	if f.gatedAttention {
		perHead++
	}
	if c.KeysAreValues && l.Kind == FullAttention {
		perKVHead--
	}
	return product(c.Hidden, l.HeadDim, perHead*c.Heads+perKVHead*l.KVHeads)
}

func (c *modelConfig) latentAttention() float64 {
	queryDim := c.Heads * (c.NoRopeDim + c.RopeDim)
	queries := product(c.Hidden, queryDim)
	if c.QueryRank > 0 {
		queries = product(c.QueryRank, c.Hidden+queryDim)
	}
	keysAndValues := product(c.Hidden, c.LatentRank+c.RopeDim) + product(c.LatentRank, c.Heads, c.NoRopeDim+c.ValueDim)
	indexer := product(c.QueryRank, c.IndexHeads, c.IndexDim) + product(c.Hidden, c.IndexDim+c.IndexHeads)
	return queries + keysAndValues + indexer + product(c.Heads, c.ValueDim, c.Hidden)
}

// feedForward returns the dense block and the experts of layer i.
func (c *modelConfig) feedForward(i int, l Layer, f family) []block {
	module, matrices := "mlp", 3
	if f.oneMixer {
		module = "mixer"
	}
	if f.ungated {
		matrices = 2
	}
	dense := block{name: module + ".down_proj", parameters: product(matrices, c.Hidden, cmp.Or(c.DenseSize, c.Intermediate))}
	switch {
	case i < len(c.Blocks) && c.Blocks[i].FeedForward.Absent:
		return nil
	case i < len(c.Blocks):
		const granule = 256
		size := granule * math.Ceil(2*c.Blocks[i].FeedForward.Multiplier*float64(c.Hidden)/3/granule)
		dense.parameters = product(matrices, c.Hidden) * size
		return []block{dense}
	case f.oneMixer && l.Kind != DenseOnly && l.Kind != ExpertsOnly:
		return nil
	case l.Kind == DenseOnly || !c.hasExperts(i):
		return []block{dense}
	}

	blocks := []block{
		{name: module + ".experts.0.down_proj", parameters: product(c.Experts, matrices, cmp.Or(c.ExpertInput, c.Hidden), c.ExpertSize), isExperts: true},
		{name: module + ".gate", parameters: product(c.Hidden, c.Experts+2*c.ExpertInput)},
	}
	shared := cmp.Or(c.SharedSize, c.HybridSharedSize, c.SharedExperts*c.ExpertSize)
	if f.sharedExpert {
		shared = c.ExpertSize
	}
	if shared > 0 {
		blocks = append(blocks, block{name: module + ".shared_experts.down_proj", parameters: product(matrices, c.Hidden, shared)})
	}
	if f.denseBesideExperts {
		blocks[0].name = "experts.0.down_proj"
		blocks = append(blocks, dense)
	}
	return blocks
}

func (c *modelConfig) hasExperts(layer int) bool {
	isKeptDense := layer < c.DenseFirst || slices.Contains(c.DenseLayers, layer)
	return c.Experts > 1 && !isKeptDense && (layer+1)%max(c.SparseStep, c.InterleaveStep, 1) == 0
}

// parameters counts a vision tower as a plain transformer. v may be nil.
func (v *visionConfig) parameters() float64 {
	if v == nil {
		return 0
	}
	merged := v.Hidden * v.MergeSize * v.MergeSize
	return product(cmp.Or(v.Layers, v.Depth), v.Hidden, 4*v.Hidden+2*v.Intermediate) + product(1+len(v.MergeLayers), merged, merged+v.Output)
}
