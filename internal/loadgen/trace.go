package loadgen

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
)

// takeTrace reads a line of a trace such as Mooncake's: the lengths of a
// request, and ids that are equal where prompts began alike.
func takeTrace(o object) (r record, err error) {
	if r.isl, err = takeLength(o, islKeys...); err != nil || r.isl == 0 {
		return r, cmp.Or(err, errNoPrompt)
	}
	if key, ids := o.find("hashids"); ids.isList() {
		delete(o, key)
		for _, id := range ids.items() {
			r.blocks = append(r.blocks, string(id))
		}
	}
	r.osl, err = takeLength(o, slices.Concat(oslKeys, []string{"out"})...)
	r.osl = cmp.Or(r.osl, defaultOSL)
	return r, err
}

// HasTrace reports whether any record gives a length in place of text, so that its prompt is random.
func (d Dataset) HasTrace() bool {
	return slices.ContainsFunc(d.records, func(r record) bool { return r.isl > 0 })
}

// blockSize returns the tokens that one id stands for. Traces do not state it,
// but it is a power of two.
func (d Dataset) blockSize() int {
	tokens, blocks := 0, 0
	for _, r := range d.records {
		if len(r.blocks) > 0 {
			tokens += r.isl
			blocks += len(r.blocks)
		}
	}
	if tokens <= blocks {
		return 1
	}
	return 1 << int(math.Round(math.Log2(float64(tokens)/float64(blocks))))
}

// traced makes up the prompt of a trace's line. Under one dice, blocks with one id have the same tokens.
func (v vocabulary) traced(s *session, r record, blockSize int, d dice, own *rand.Rand) request {
	block, rng := -1, own
	prompt := v.draw(s, r.isl, func(piece, _ int) *rand.Rand {
		if next := int(float64(piece)*v.cost) / blockSize; next != block {
			block, rng = next, own
			if block < len(r.blocks) {
				rng = d.roll("block "+r.blocks[block], 0)
			}
		}
		return rng
	})
	return request{prompt: prompt, isl: r.isl, osl: r.osl}
}
