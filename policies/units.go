package policies

import (
	"fmt"
	"slices"
	"strings"

	"nightjar/internal/input"
)

// Fraction is a share or a relative change: 0.03 is 3%.
type Fraction float64

// GPUHours is allocated GPU time: GPUs held, times hours held.
type GPUHours float64

// choose sets *dst to the option that text names, in any letter case.
func choose[T ~string](dst *T, text []byte, options ...T) error {
	word := strings.ReplaceAll(strings.ToLower(strings.TrimSpace(string(text))), "_", "-")
	if i := slices.Index(options, T(word)); i >= 0 {
		*dst = options[i]
		return nil
	}
	names := make([]string, len(options))
	for i, o := range options {
		names[i] = string(o)
	}
	return fmt.Errorf("%q is not one of %s; did you mean %s?", text, strings.Join(names, ", "), input.Nearest(word, options))
}
