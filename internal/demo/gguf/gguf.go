// Package gguf writes a toy model that llama.cpp can serve: a real llama
// network with random weights and a vocabulary of bytes. What it says is
// nonsense, but the work of saying it is real.
package gguf

import (
	"encoding/binary"
	"fmt"
	"io"
	"math/rand/v2"
)

// The model's size, about 14 MB.
const (
	contextLength = 4096
	embedding     = 256
	feedForward   = 768
	layers        = 4
	heads         = 4
)

// The vocabulary is the special tokens, then one token for each byte.
var specials = []string{"<unk>", "<s>", "</s>"}

const vocabulary = 3 + 256

// Constants of version 3 of the format.
const (
	version   uint32 = 3
	alignment int    = 32

	typeUint32  uint32 = 4
	typeInt32   uint32 = 5
	typeFloat32 uint32 = 6
	typeString  uint32 = 8
	typeArray   uint32 = 9

	// F32 runs about three times as fast as F16 on a CPU build.
	tensorF32 uint32 = 0

	tokenUnknown int32 = 2
	tokenControl int32 = 3
	tokenByte    int32 = 6
)

// tensor is a matrix, or with no rows the vector of a norm.
type tensor struct {
	name          string
	columns, rows int
}

func tensors() []tensor {
	all := []tensor{{"token_embd", embedding, vocabulary}, {"output_norm", embedding, 0}, {"output", embedding, vocabulary}}
	for layer := range layers {
		for _, t := range []tensor{
			{"attn_norm", embedding, 0}, {"attn_q", embedding, embedding}, {"attn_k", embedding, embedding},
			{"attn_v", embedding, embedding}, {"attn_output", embedding, embedding}, {"ffn_norm", embedding, 0},
			{"ffn_gate", embedding, feedForward}, {"ffn_up", embedding, feedForward}, {"ffn_down", feedForward, embedding},
		} {
			t.name = fmt.Sprintf("blk.%d.%s", layer, t.name)
			all = append(all, t)
		}
	}
	return all
}

func (t tensor) weight(row int, rng *rand.Rand) float32 {
	b := row - len(specials)
	switch {
	case t.rows == 0:
		return 1
	case t.name == "output" && (b < ' ' || b > '~'):
		// Greedy decoding then picks only printable ASCII. Invalid UTF-8 makes
		// llama-server swallow chunks or fail the request.
		return 0
	}
	return float32(0.02 * rng.NormFloat64())
}

// header is the start of a file, built up in the format's encoding.
type header []byte

func (h *header) put(values ...any) {
	for _, v := range values {
		if s, ok := v.(string); ok {
			*h = append(binary.LittleEndian.AppendUint64(*h, uint64(len(s))), s...)
		} else {
			*h, _ = binary.Append(*h, binary.LittleEndian, v) // every other value is of a fixed size
		}
	}
}

func metadata() [][]any {
	tokens := []any{"tokenizer.ggml.tokens", typeArray, typeString, uint64(vocabulary)}
	kinds := []any{"tokenizer.ggml.token_type", typeArray, typeInt32, uint64(vocabulary), tokenUnknown, tokenControl, tokenControl}
	for _, s := range specials {
		tokens = append(tokens, s)
	}
	for b := range 256 {
		tokens = append(tokens, fmt.Sprintf("<0x%02X>", b))
		kinds = append(kinds, tokenByte)
	}
	return [][]any{
		{"general.architecture", typeString, "llama"},
		{"general.name", typeString, "toy"},
		{"llama.context_length", typeUint32, uint32(contextLength)},
		{"llama.embedding_length", typeUint32, uint32(embedding)},
		{"llama.block_count", typeUint32, uint32(layers)},
		{"llama.feed_forward_length", typeUint32, uint32(feedForward)},
		{"llama.attention.head_count", typeUint32, uint32(heads)},
		{"llama.attention.layer_norm_rms_epsilon", typeFloat32, float32(1e-5)},
		{"tokenizer.ggml.model", typeString, "llama"},
		tokens,
		kinds,
	}
}

// Write writes the toy model. Its weights are seeded, so it is always the same model.
func Write(w io.Writer) error {
	entries, all := metadata(), tensors()
	h := header("GGUF")
	h.put(version, uint64(len(all)), uint64(len(entries)))
	for _, entry := range entries {
		h.put(entry...)
	}
	// Every row is a multiple of the alignment, so tensors need no padding.
	offset := 0
	for _, t := range all {
		shape := []uint64{uint64(t.columns), uint64(t.rows)}
		if t.rows == 0 {
			shape = shape[:1]
		}
		h.put(t.name+".weight", uint32(len(shape)), shape, tensorF32, uint64(offset))
		offset += 4 * t.columns * max(t.rows, 1)
	}
	h.put(make([]byte, (alignment-len(h)%alignment)%alignment))

	if _, err := w.Write(h); err != nil {
		return err
	}
	rng := rand.New(rand.NewPCG(1, 2))
	for _, t := range all {
		weights := make([]float32, t.columns*max(t.rows, 1))
		for i := range weights {
			weights[i] = t.weight(i/t.columns, rng)
		}
		if err := binary.Write(w, binary.LittleEndian, weights); err != nil {
			return err
		}
	}
	return nil
}
