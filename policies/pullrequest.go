package policies

import (
	"time"

	"nightjar/internal/input"
)

// Opening says when an attempt's pull request appears.
type Opening string

// The two moments.
const (
	OnProof    Opening = "on-proof"    // after a passing verdict
	DraftFirst Opening = "draft-first" // as a draft, after preflight
)

// UnmarshalText accepts the constants' names.
func (o *Opening) UnmarshalText(text []byte) error { return Choose(o, text, OnProof, DraftFirst) }

// PullRequest says how Nightjar asks for reviews.
type PullRequest struct {
	Flags       Opening       `yaml:"flags" doc:"When a flag change's pull request opens."`
	Images      Opening       `yaml:"images" doc:"When an image bump's pull request opens."`
	MaxOpen     int           `yaml:"max_open" doc:"The most pull requests open at once."`
	DraftExpiry time.Duration `yaml:"draft_expiry" doc:"How long a draft waits for a person."`
	Chinese     *bool         `yaml:"chinese" doc:"Add Simplified Chinese to titles and bodies. Default: as the repository's conventions say."`
	SweepLabel  string        `yaml:"sweep_label" doc:"The label that starts the repository's own sweep. Default: as its conventions say."`
	Reuse       bool          `yaml:"reuse" doc:"Post the command that publishes the pull request's sweep."`
	Notice      string        `yaml:"notice" doc:"Text that heads every report."`
}

func defaultPullRequest() PullRequest {
	return PullRequest{Flags: OnProof, Images: DraftFirst, MaxOpen: 5, DraftExpiry: 14 * 24 * time.Hour}
}

// Validate refuses settings under which no pull request could be reviewed.
func (p PullRequest) Validate() error {
	switch {
	case p.MaxOpen < 1:
		return input.FieldErrorf("max_open", "0 would let no pull request open; write 1 or more")
	case p.DraftExpiry <= 0:
		return input.FieldErrorf("draft_expiry", "0 would close a draft before anyone saw it; write a time such as 14d")
	}
	return nil
}
