package knobs

import (
	"slices"
	"strings"

	"nightjar/policies/engines"
	"nightjar/tuner"
)

// acceptanceLengths say, in each engine, how many draft tokens a simulation accepts.
var acceptanceLengths = []engines.Setting{
	"$SGLANG_SIMULATE_ACC_LEN", "$TLLM_SPEC_DECODE_FORCE_NUM_ACCEPTED_TOKENS", "spec-decode-acceptance-length",
	"spec-decode-acceptance-rate", "speculative-config", "speculative-config.synthetic-acceptance-length",
}

// prescribesAcceptance reports whether a setting is the simulated acceptance that an
// agentic benchmark must have. Lint then holds it to the repository's golden value.
func (s setup) prescribesAcceptance(name engines.Setting) bool {
	own := strings.NewReplacer("prefill.", "", "decode.", "").Replace(string(name))
	return s.Benchmark && slices.Contains(acceptanceLengths, s.canonical(engines.Setting(own))) &&
		!slices.ContainsFunc(s.Points, func(p tuner.Point) bool { return p.Dataset != tuner.Agentic })
}
