package loadgen

import (
	"fmt"
	"slices"
	"strings"

	"nightjar/internal/input"
	"nightjar/internal/yamlfile"
	"nightjar/policies"
)

// Limits on a workload, far above real use.
const (
	maxLength      = 16 << 20
	maxRequests    = 1_000_000
	maxConcurrency = 65_536
)

// API is the route that requests go to.
type API string

// The routes.
const (
	Completions API = "completions"
	Chat        API = "chat"
)

// UnmarshalText accepts the constants' names.
func (a *API) UnmarshalText(text []byte) error {
	return choose(a, text, string(Completions), string(Chat))
}

func (a API) path() string {
	if a == Chat {
		return "/v1/chat/completions"
	}
	return "/v1/completions"
}

// Distribution is how lengths vary about their mean.
type Distribution string

// The distributions.
const (
	Uniform   Distribution = "uniform"   // within the spread on either side
	Normal    Distribution = "normal"    // the spread is the standard deviation
	LogNormal Distribution = "lognormal" // the same, with a long upper tail
)

// UnmarshalText accepts the constants' names.
func (d *Distribution) UnmarshalText(text []byte) error {
	return choose(d, text, string(Uniform), string(Normal), string(LogNormal))
}

func choose[T ~string](dst *T, text []byte, options ...string) error {
	word := strings.NewReplacer("-", "", "_", "").Replace(strings.ToLower(strings.TrimSpace(string(text))))
	if !slices.Contains(options, word) {
		return yamlfile.ChoiceError{Text: string(text), Options: options}
	}
	*dst = T(word)
	return nil
}

// Workload says which requests to send. How hard to send them is in Config.
type Workload struct {
	ISL      int    `yaml:"isl" doc:"Mean prompt length as the server counts it, with the chat template and the shared prefix"`
	OSL      int    `yaml:"osl" doc:"Mean output length; with a dataset it overrides the records' own"`
	Dataset  string `yaml:"dataset" doc:"A JSON, CSV or text file of prompts or chats, in place of isl"`
	API      API    `yaml:"api" json:",omitempty" doc:"The route; default completions, or chat for a dataset that has chats"`
	Requests int    `yaml:"requests" doc:"Requests measured at each load; default ten for each in flight, or a minute's worth at the rate"`

	Distribution Distribution      `yaml:"distribution" json:",omitempty" doc:"How lengths vary; default uniform"`
	ISLSpread    policies.Fraction `yaml:"isl_spread" doc:"How far prompt lengths vary, as a share of isl"`
	OSLSpread    policies.Fraction `yaml:"osl_spread" doc:"How far output lengths vary, as a share of osl"`
	MaxISL       int               `yaml:"max_isl" doc:"Cuts the tail of the prompt lengths"`
	MaxOSL       int               `yaml:"max_osl" doc:"Cuts the tail of the output lengths, a dataset's too"`

	SharedPrefix int `yaml:"shared_prefix" doc:"Leading tokens that a prompt shares with the others of its group"`
	Prefixes     int `yaml:"prefixes" doc:"The number of such groups; default 1"`
}

// Validate returns an input.FieldError for the first key that is wrong.
func (w Workload) Validate() error {
	synthetic := w.Dataset == ""
	const dataset = "cannot be used with a dataset, whose records are the prompts; remove one of the two"
	within := func(n, limit int) string {
		return fmt.Sprintf("%d is out of range; write a number from 1 to %d", n, limit)
	}
	spread := func(f policies.Fraction) string {
		return fmt.Sprintf("%g%% is out of range; write less than 100%%, or up to 400%% for the lognormal distribution", 100*f)
	}
	badSpread := func(f policies.Fraction) bool { return !(f >= 0 && (f < 1 || f <= 4 && w.Distribution == LogNormal)) }
	for _, check := range []struct {
		bad          bool
		key, problem string
	}{
		{w.ISL < 0 || w.ISL > maxLength, "isl", within(w.ISL, maxLength)},
		{w.OSL < 0 || w.OSL > maxLength, "osl", within(w.OSL, maxLength)},
		{synthetic && w.ISL == 0, "isl", "is missing or 0; give the prompt length in tokens, or a dataset"},
		{synthetic && w.OSL == 0, "osl", "is missing or 0; give the output length in tokens, or a dataset"},
		{!synthetic && w.ISL != 0, "isl", dataset},
		{!synthetic && w.ISLSpread != 0, "isl_spread", dataset},
		{!synthetic && w.MaxISL != 0, "max_isl", dataset},
		{!synthetic && w.SharedPrefix != 0, "shared_prefix", dataset},
		{w.Requests < 0 || w.Requests > maxRequests, "requests", within(w.Requests, maxRequests)},
		{badSpread(w.ISLSpread), "isl_spread", spread(w.ISLSpread)},
		{badSpread(w.OSLSpread), "osl_spread", spread(w.OSLSpread)},
		{w.OSLSpread != 0 && w.OSL == 0, "osl_spread", "has no length to vary; set osl too"},
		{w.Distribution != "" && w.ISLSpread == 0 && w.OSLSpread == 0, "distribution", "has no effect alone; set isl_spread or osl_spread too, such as 20%"},
		{w.MaxISL != 0 && w.MaxISL < w.ISL, "max_isl", fmt.Sprintf("%d is below isl; write at least %d", w.MaxISL, w.ISL)},
		{w.MaxOSL != 0 && w.MaxOSL < max(w.OSL, 1), "max_osl", fmt.Sprintf("%d is too low; write at least %d", w.MaxOSL, max(w.OSL, 1))},
		{w.SharedPrefix < 0 || w.SharedPrefix > 0 && w.SharedPrefix >= w.ISL, "shared_prefix", within(w.SharedPrefix, w.ISL-1) + ", since it is part of isl"},
		{w.Prefixes < 0 || w.Prefixes > maxRequests, "prefixes", within(w.Prefixes, maxRequests)},
		{w.Prefixes > 0 && w.SharedPrefix == 0, "prefixes", "has no effect alone; set shared_prefix too"},
	} {
		if check.bad {
			return input.FieldError{Key: check.key, Problem: check.problem}
		}
	}
	return nil
}

// Shape names what sets the traffic apart beside its lengths and dataset, for
// tuner.Point.Shape. It is empty for plain fixed-length completions. Defaults
// and the number of requests leave it unchanged.
func (w Workload) Shape() string {
	var parts []string
	add := func(when bool, format string, args ...any) {
		if when {
			parts = append(parts, fmt.Sprintf(format, args...))
		}
	}
	add(w.API == Chat, "chat")
	add(w.ISLSpread > 0 || w.OSLSpread > 0, "%s%.4gx%.4g", w.distribution(), 100*w.ISLSpread, 100*w.OSLSpread)
	add(w.MaxISL > 0, "maxisl%d", w.MaxISL)
	add(w.MaxOSL > 0, "maxosl%d", w.MaxOSL)
	add(w.SharedPrefix > 0 && w.Prefixes <= 1, "prefix%d", w.SharedPrefix)
	add(w.SharedPrefix > 0 && w.Prefixes > 1, "prefix%dx%d", w.SharedPrefix, w.Prefixes)
	return strings.Join(parts, "-")
}

func (w Workload) distribution() Distribution {
	if w.Distribution == "" {
		return Uniform
	}
	return w.Distribution
}
