package policies

// OfficialKind says where the published results of a recipe come from.
type OfficialKind string

// The sources.
const (
	LedgerOfficial     OfficialKind = "ledger"
	InferenceXOfficial OfficialKind = "inferencex"
	FileOfficial       OfficialKind = "file"
)

// UnmarshalText accepts the constants' names.
func (k *OfficialKind) UnmarshalText(text []byte) error {
	return choose(k, text, LedgerOfficial, InferenceXOfficial, FileOfficial)
}

// Official configures the results that a control is validated against.
type Official struct {
	Kind      OfficialKind `yaml:"kind"`
	Tolerance Fraction     `yaml:"tolerance"` // how far the control's mean may stand from them
}

func defaultOfficial() Official { return Official{Kind: LedgerOfficial, Tolerance: 0.05} }
