package tuner_test

import (
	"slices"
	"testing"

	"nightjar/internal/input"
	"nightjar/tuner"
)

// FuzzCondition checks that a condition is refused, or reads back as it is written into a recipe.
func FuzzCondition(f *testing.F) {
	f.Add("DP_attn, conc >= 256,isl==8k")
	f.Fuzz(func(t *testing.T, text string) {
		c, err := tuner.ParseCondition(text)
		if again, againErr := tuner.ParseCondition(c.String()); err != nil && !input.IsError(err) || againErr != nil || !slices.Equal(again, c) {
			t.Errorf("%q reads as %s, %v, and then as %s, %v", text, c, err, again, againErr)
		}
	})
}

func TestAConditionMayGroupItsDigits(t *testing.T) {
	if c, err := tuner.ParseCondition("isl>=8,192,conc<1,024"); err != nil || c.String() != "isl>=8192,conc<1024" {
		t.Errorf("got %s, %v", c, err)
	}
}
