package engines

import (
	"nightjar/internal/input"
	"nightjar/policies"
)

// FaultClass is the kind of failure that a signature reveals.
type FaultClass string

// The classes.
const (
	InfrastructureFault FaultClass = "infrastructure" // no arm's doing
	AmbiguousFault      FaultClass = "ambiguous"      // worth one more try
	UnknownFlagFault    FaultClass = "unknown-flag"   // the renames may mend it
	SettingsFault       FaultClass = "settings"       // the signature's repairs may mend it
	IncompatibleFault   FaultClass = "incompatible"
)

// UnmarshalText accepts the constants' names.
func (c *FaultClass) UnmarshalText(text []byte) error {
	return policies.Choose(c, text, InfrastructureFault, AmbiguousFault, UnknownFlagFault, SettingsFault,
		IncompatibleFault)
}

// Signature recognises a failure in a log.
type Signature struct {
	Name  string     `yaml:"name"`
	Match Pattern    `yaml:"match"`
	Also  Pattern    `yaml:"also"` // must occur too, anywhere
	Class FaultClass `yaml:"class"`
	// Warning marks a line that does not stop a server. It explains a failure
	// only when nothing else does.
	Warning bool     `yaml:"warning"`
	Why     string   `yaml:"why"`
	Repairs []Repair `yaml:"repairs"` // the first that changes something is used
	// Share is the fraction of GPU memory that the server asked for in vain. A change that raised it
	// is to blame, whatever the class, unless Match's groups "free" and "total" show a neighbour.
	Share Setting `yaml:"share"`
}

// Validate checks that the signature can match and says what it means.
func (s Signature) Validate() error {
	switch {
	case s.Name == "":
		return input.FieldErrorf("name", "is missing; give the signature a short name")
	case s.Match.Regexp == nil || s.Match.MatchString(""):
		return input.FieldErrorf("match", "of %s would match any log; quote words from the error", s.Name)
	case s.Class == "":
		return input.FieldErrorf("class",
			"is missing for %s; write infrastructure, ambiguous, unknown-flag, settings or incompatible", s.Name)
	}
	return nil
}

// Repair is one step on one setting: Set, or else Times and Add within Min and Max.
type Repair struct {
	Name Setting `yaml:"name"`
	// Engine allows the step on a recipe of that engine which lacks the
	// setting. Without it, only recipes that have the setting are repaired.
	Engine Engine  `yaml:"engine"`
	From   float64 `yaml:"from"` // the value assumed where it is lacking
	Since  Release `yaml:"since"`

	Set   string  `yaml:"set"`
	Times float64 `yaml:"times"`
	Add   float64 `yaml:"add" signed:"true"`
	Min   float64 `yaml:"min"`
	Max   float64 `yaml:"max"`
}

// Validate checks that the step does something.
func (r Repair) Validate() error {
	if r.Name == "" || r.Set == "" && r.Times == 0 && r.Add == 0 && r.Min == 0 && r.Max == 0 {
		return input.FieldErrorf("name", "a repair needs a name and one of set, times, add, min and max")
	}
	return nil
}
