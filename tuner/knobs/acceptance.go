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

// acceptanceMethods are how SGLang is told to simulate that length, as the benchmark has it.
var acceptanceMethods = []Assignment{
	{"$SGLANG_SIMULATE_ACC_METHOD", "match-expected"}, {"$SGLANG_SIMULATE_ACC_TOKEN_MODE", "real-draft-token"},
}

// prescribesAcceptance reports whether a setting is the simulated acceptance that an
// agentic benchmark must have. Lint then holds it to the repository's golden value.
func (s setup) prescribesAcceptance(a Assignment) bool {
	a.Name = s.canonical(engines.Setting(strings.NewReplacer("prefill.", "", "decode.", "").Replace(string(a.Name))))
	return s.Benchmark && (slices.Contains(acceptanceLengths, a.Name) || slices.Contains(acceptanceMethods, a)) &&
		!slices.ContainsFunc(s.Points, func(p tuner.Point) bool { return p.Dataset != tuner.Agentic })
}
