package tuner

import (
	"regexp"
	"strings"
)

// Hardware is the GPUs that a launch ran on, as their vendor's tool names them.
type Hardware struct {
	Model  string `json:"model"` // several are joined by commas
	Driver string `json:"driver,omitempty"`
}

// gpuKind matches the data-centre GPUs whose name is a word of its own. It leaves out a
// variant's letter where drivers disagree about it, as in A10G and MI300X.
var gpuKind = regexp.MustCompile(`\b(t4|l4|l20|l40s?|v100|a10|a30|a40|[ah][18]00|h20|g?h200|g?b[123]00|mi\d{3})[gx]?\b`)

// NamesGPU reports whether a word is the name of a data-centre GPU.
func NamesGPU(word string) bool { return word != "" && gpuKind.FindString(word) == word }

// Contradicts reports whether the GPUs are known to be of another kind than a recipe's
// hardware. A name that is only a pool's, such as "lab", contradicts nothing.
func (h Hardware) Contradicts(hardware string) bool {
	want := gpuKind.FindStringSubmatch(strings.ToLower(strings.ReplaceAll(hardware, "_", "-")))
	if want == nil {
		return false
	}
	for _, have := range gpuKind.FindAllStringSubmatch(strings.ToLower(h.Model), -1) {
		if have[1] != want[1] {
			return true
		}
	}
	return false
}
