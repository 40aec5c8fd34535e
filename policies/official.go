package policies

import (
	"net/url"
	"time"

	"nightjar/internal/input"
)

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
	return Choose(k, text, LedgerOfficial, InferenceXOfficial, FileOfficial)
}

// Official configures the results that a control is validated against.
type Official struct {
	Kind      OfficialKind      `yaml:"kind" doc:"Where published results come from."`
	URL       string            `yaml:"url" doc:"The root of the InferenceX API."`
	Date      string            `yaml:"date" doc:"Use the API's results as of this day, YYYY-MM-DD. Default: the newest."`
	File      string            `yaml:"file" path:"true" doc:"For the file kind, a file or folder of results; {key} stands for the recipe's key."`
	Models    map[string]string `yaml:"models" doc:"By model key, the name to ask the API for."`
	Aliases   map[string]string `yaml:"aliases" doc:"By the repository's spelling of a model, runner, framework or precision, the API's."`
	Tolerance Fraction          `yaml:"tolerance" doc:"How far the control's mean may stand from the official results."`
}

func defaultOfficial() Official {
	return Official{Kind: LedgerOfficial, URL: "https://inferencex.semianalysis.com/api/v1", Tolerance: 0.05}
}

// Validate checks that the kind has what it needs.
func (o Official) Validate() error {
	root, err := url.Parse(o.URL)
	_, badDate := time.Parse(time.DateOnly, o.Date)
	switch {
	case err != nil || root.Host == "" || root.Scheme != "http" && root.Scheme != "https":
		return input.FieldErrorf("url", "%q is not an HTTP address; write one such as %s", o.URL, defaultOfficial().URL)
	case o.Date != "" && badDate != nil:
		return input.FieldErrorf("date", "%q is not a day; write one such as 2026-05-09", o.Date)
	case o.Kind == FileOfficial && o.File == "":
		return input.FieldErrorf("kind", "the file kind needs a file of results; add the key file")
	case o.Kind != FileOfficial && o.File != "":
		return input.FieldErrorf("file", "the %s kind reads no file; set kind to file", o.Kind)
	case o.Tolerance <= 0 || o.Tolerance >= 1:
		return input.FieldErrorf("tolerance", "%g is not between 0 and 100%%; write a share such as 5%%", o.Tolerance)
	}
	return nil
}
