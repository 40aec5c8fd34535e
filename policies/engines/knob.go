package engines

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"nightjar/internal/input"
	"nightjar/internal/yamlfile"
	"nightjar/policies"
)

// Risk is what a knob can do to a model's answers.
type Risk string

// The risks.
const (
	NoRisk       Risk = "none"
	NumericsRisk Risk = "numerics"
	LossyRisk    Risk = "lossy"
)

// UnmarshalText accepts the constants' names.
func (r *Risk) UnmarshalText(text []byte) error {
	return policies.Choose(r, text, NoRisk, NumericsRisk, LossyRisk)
}

// Knob is a catalogue's entry. Several entries may share a name, each with the
// values that its own needs allow.
type Knob struct {
	Name    Setting   `yaml:"name"`
	Values  []Formula `yaml:"values"`  // none withdraws the knob
	Default string    `yaml:"default"` // what the engine does without it
	// Needs lists the situations in which the knob is valid; any one will do.
	Needs     []Need    `yaml:"needs"`
	Conflicts []Setting `yaml:"conflicts"`
	// With is set together with the knob.
	With map[Setting]Formula `yaml:"with"`
	// Raises lifts a setting that the recipe holds below the formula.
	Raises  map[Setting]Formula `yaml:"raises"`
	Risk    Risk                `yaml:"risk"`
	Gain    policies.Fraction   `yaml:"gain"` // a guess that orders the knobs; never evidence
	Why     string              `yaml:"why"`
	Caution string              `yaml:"caution"`
}

// Validate checks that the entry names a knob and explains it.
func (k Knob) Validate() error {
	switch {
	case k.Name.plain().Name() == "":
		return input.FieldErrorf("name", "is missing; name a flag, or an environment variable after a $")
	case len(k.Values) > 0 && k.Why == "":
		return input.FieldErrorf("why", "is missing for %s; say in a line why it may help", k.Name)
	case k.Gain < 0:
		return input.FieldError{Key: "gain", Problem: "is negative; write a guess such as 2%"}
	}
	return nil
}

// respell reads a flag's name, and its values from n, as a recipe's tune would.
func (k *Knob) respell(engine Engine, n *yamlfile.Node) error {
	if k.Name.IsVariable() {
		return nil
	}
	if slices.Contains(known, engine) {
		k.Name = k.Name.lower()
	}
	name := k.Name.plain().Name()
	plain := func(value string) string {
		if word := strings.ToLower(value); word == "true" || word == "false" {
			return word
		}
		return input.FlagValue(name, value)
	}
	decoded := k.Values
	k.Values = nil
	k.Default = plain(k.Default)
	for i, item := range itemsOf(n) {
		values := item.Numbers()
		if values == nil || item.IsQuoted() {
			values = []string{string(decoded[i])}
		}
		for _, value := range values {
			k.Values = append(k.Values, Formula(plain(value)))
		}
	}
	return n.CheckCommas(input.TakesShare(name))
}

// Need is a situation. Every field that is given must hold.
type Need struct {
	Hardware    []string `yaml:"hardware"` // patterns on the recipe's hardware or image
	Models      []string `yaml:"models"`   // patterns on its model or family; one after ! rules a model out
	MoE         bool     `yaml:"moe"`      // the model is among moe_models
	Precision   []string `yaml:"precision"`
	MinGPUs     int      `yaml:"min_gpus"`
	Image       *bool    `yaml:"image"` // whether the recipe names one
	DPAttention *bool    `yaml:"dp_attention"`
	Speculation *bool    `yaml:"speculation"`
	Benchmark   *bool    `yaml:"benchmark"` // whether the recipe exists only to be benchmarked
	// ConfigFile asks whether settings can go into a configuration file, which
	// a recipe shows by having a dotted key.
	ConfigFile *bool `yaml:"config_file"`
	// Has maps settings to a pattern on their values; Lacks must not match.
	Has   map[Setting]string `yaml:"has"`
	Lacks map[Setting]string `yaml:"lacks"`
	Since Release            `yaml:"since"`
	Until Release            `yaml:"until"` // the first release without it
}

// Formula is a value as it is written or, after "=", a product of numbers and
// quantities, such as =2*conc.
type Formula string

// Quantity is a figure of a recipe that a formula can use.
type Quantity string

// The quantities. Each is the largest over the recipe's points.
const (
	Concurrency Quantity = "conc"
	InputLength Quantity = "isl"
	Sequence    Quantity = "seq" // ISL plus OSL
	TensorSize  Quantity = "tp"
	Current     Quantity = "current" // the knob's value in the recipe
	Proposed    Quantity = "value"   // the knob's new value, in with and raises
)

// UnmarshalText checks a product's factors.
func (f *Formula) UnmarshalText(text []byte) error {
	*f = Formula(strings.TrimSpace(string(text)))
	for _, factor := range f.Factors() {
		if _, err := input.Number(factor); err == nil {
			continue
		}
		var q Quantity
		if err := policies.Choose(&q, []byte(factor), Concurrency, InputLength, Sequence, TensorSize, Current,
			Proposed); err != nil {
			return err
		}
	}
	return nil
}

// Factors returns the terms of a product, or nil for a plain value.
func (f Formula) Factors() []string {
	product, ok := strings.CutPrefix(string(f), "=")
	if !ok {
		return nil
	}
	return strings.Split(strings.ToLower(strings.ReplaceAll(product, " ", "")), "*")
}

// Rename says what became of a setting.
type Rename struct {
	Old Setting `yaml:"old"` // a trailing .* stands for every key below
	New Setting `yaml:"new"` // empty if it was removed; * for the top level
	// If limits the rename to values of Old that match.
	If []string `yaml:"if"`
	// Value replaces the old value.
	Value Formula `yaml:"value"`
	// From is the first release on which a bump migrates it.
	From Release `yaml:"from"`
	Note string  `yaml:"note"`
}

// Respells reports whether the rename gives a flag a new name and nothing more.
func (r Rename) Respells() bool {
	return r.New != "" && r.New != "*" && r.Value == "" && !r.Old.IsVariable() && !r.New.IsVariable()
}

// Validate checks that the rename says what and when.
func (r Rename) Validate() error {
	switch {
	case r.Old == "":
		return input.FieldErrorf("old", "is missing; name the setting that was renamed or removed")
	case r.From == Release{}:
		return input.FieldErrorf("from", "is missing for %s; give a version, a date or both", r.Old)
	}
	return nil
}

// Pattern is a regular expression that ignores letter case.
type Pattern struct{ *regexp.Regexp }

// UnmarshalText compiles the expression.
func (p *Pattern) UnmarshalText(text []byte) (err error) {
	if p.Regexp, err = regexp.Compile("(?i)" + string(text)); err != nil {
		return fmt.Errorf("%q is not a regular expression (%w); put a backslash before each literal ( [ * + or ?",
			text, err)
	}
	return nil
}
