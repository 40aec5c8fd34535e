package policies

import (
	"fmt"
	"math"
	"strings"

	"nightjar/internal/input"
	"nightjar/internal/yamlfile"
)

// Fraction is a share or a relative change: 0.03 is 3%.
type Fraction float64

// ParseFraction reads "3%" or "0.03". A bare number of 1 or more is refused:
// it is far likelier to be a percentage without its sign.
func ParseFraction(text string) (Fraction, error) {
	digits, percent := strings.CutSuffix(strings.TrimSpace(text), "%")
	v, err := input.Number(digits)
	switch {
	case err != nil:
		return 0, fmt.Errorf("%q is not a share; write one such as 2.5%% or 0.025", text)
	case v < 0:
		return 0, fmt.Errorf("%q is negative; write its size alone, such as %g%%", text, math.Abs(v))
	case percent:
		v = input.FromPercent(v)
	case v >= 1:
		return 0, fmt.Errorf("%q is ambiguous; write %g%% or %g%%", text, v, 100*v)
	}
	return Fraction(v), nil
}

// DecodeYAML is ParseFraction. It is not UnmarshalText because JSON holds a
// Fraction as a number.
func (f *Fraction) DecodeYAML(n *yamlfile.Node) (err error) {
	*f, err = ParseFraction(n.Text())
	return err
}

// YAMLSchema describes what DecodeYAML reads.
func (f Fraction) YAMLSchema() *yamlfile.Schema {
	s := &yamlfile.Schema{Type: []string{"string", "number"}, Pattern: `^[0-9.,]+ *%?$`, Minimum: new(0)}
	if f != 0 {
		s.Default = fmt.Sprintf("%.6g%%", 100*f)
	}
	return s
}

// GPUHours is allocated GPU time: GPUs held, times hours held.
type GPUHours float64

// Choose sets *dst to the option that text names, in any letter case.
func Choose[T ~string](dst *T, text []byte, options ...T) error {
	word := strings.ReplaceAll(strings.ToLower(strings.TrimSpace(string(text))), "_", "-")
	refusal := yamlfile.ChoiceError{Text: string(text)}
	for _, option := range options {
		if string(option) == word {
			*dst = option
			return nil
		}
		refusal.Options = append(refusal.Options, string(option))
	}
	return refusal
}
