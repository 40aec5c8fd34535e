package policies

import (
	"net/url"
	"time"

	"nightjar/internal/input"
)

// Advisor configures the optional LLM that suggests changes. It is off
// without a model.
type Advisor struct {
	BaseURL   string `yaml:"base_url" doc:"The root of an OpenAI-compatible API, ending in /v1. The default is OpenAI's."`
	Model     string `yaml:"model" doc:"The model to ask. Without one the advisor is off."`
	APIKeyEnv string `yaml:"api_key_env" doc:"The environment variable that holds the key, if the server needs one."`

	Tokens       int           `yaml:"tokens" doc:"The most tokens that a night may spend, prompts included."`
	AnswerTokens int           `yaml:"answer_tokens" doc:"The most tokens of one answer, reasoning included."`
	Timeout      time.Duration `yaml:"timeout" doc:"How long one question may take."`

	Format       AnswerFormat `yaml:"format" doc:"How the server is asked for JSON."`
	TokenField   TokenField   `yaml:"token_field" doc:"The request field that caps an answer."`
	ReleaseNotes string       `yaml:"release_notes" path:"true" doc:"A file, folder or URL with release notes; {engine} stands for the recipe's engine."`
}

func defaultAdvisor() Advisor {
	return Advisor{
		Tokens: 200_000, AnswerTokens: 4096, Timeout: time.Minute, Format: SchemaAnswer, TokenField: MaxTokens,
	}
}

// Validate checks the address and the bounds.
func (a Advisor) Validate() error {
	if u, err := url.Parse(a.BaseURL); a.BaseURL != "" &&
		(err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https") {
		return input.FieldErrorf("base_url", "%q is not a web address; write one such as http://127.0.0.1:8000/v1",
			a.BaseURL)
	}
	switch {
	case a.BaseURL != "" && a.Model == "":
		return input.FieldErrorf("base_url", "is set without advisor.model; name the model to ask")
	case a.AnswerTokens <= 0:
		return input.FieldErrorf("answer_tokens", "leaves no room for an answer; write a count such as 4096")
	case a.Timeout <= 0:
		return input.FieldErrorf("timeout", "leaves no time for an answer; write a time such as 1m")
	}
	return nil
}

// AnswerFormat says how a server is asked for JSON.
type AnswerFormat string

// The formats, from the strictest.
const (
	SchemaAnswer AnswerFormat = "json-schema"
	ObjectAnswer AnswerFormat = "json-object"
	TextAnswer   AnswerFormat = "text" // by the prompt alone
)

// UnmarshalText accepts the constants' names.
func (f *AnswerFormat) UnmarshalText(text []byte) error {
	return Choose(f, text, SchemaAnswer, ObjectAnswer, TextAnswer)
}

// TokenField names the request field that caps an answer.
type TokenField string

// The fields. Older servers know only the first, and reasoning models only the second.
const (
	MaxTokens           TokenField = "max-tokens"
	MaxCompletionTokens TokenField = "max-completion-tokens"
)

// UnmarshalText accepts the constants' names.
func (f *TokenField) UnmarshalText(text []byte) error {
	return Choose(f, text, MaxTokens, MaxCompletionTokens)
}
