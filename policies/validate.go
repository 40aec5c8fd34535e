package policies

import (
	"regexp"

	"nightjar/internal/input"
)

// notABranch matches what git check-ref-format refuses, and a name that git
// would take for an option.
var notABranch = regexp.MustCompile(`[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|^[-/.]|/\.|[/.]$|\.lock(/|$)|^refs/`)

// Validate checks the branch, and the sections against each other.
func (c Config) Validate() error {
	switch {
	case notABranch.MatchString(c.Branch):
		return input.FieldErrorf("branch", "%q is not a branch's name; write one such as main", c.Branch)
	case c.Runner.Kind.terms().needsGitHub && c.Forge.Kind != GitHubForge:
		return input.FieldErrorf("runner.kind", "the %s runner needs GitHub; add forge: {kind: github}", c.Runner.Kind)
	}
	return nil
}
