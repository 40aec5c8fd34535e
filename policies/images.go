package policies

import (
	"fmt"
	"regexp"
	"time"

	"nightjar/internal/input"
)

// Images configures image bumps.
type Images struct {
	Bump    bool              `yaml:"bump"`    // whether nights propose them
	Skip    []string          `yaml:"skip"`    // images never to move to; * stands for any text
	Rules   []ImageRule       `yaml:"rules"`   // the first that matches an image applies
	Mirrors map[string]string `yaml:"mirrors"` // by registry, the host to ask in its place
	Timeout time.Duration     `yaml:"timeout"` // for a connection, and for each answer to begin
}

func defaultImages() Images { return Images{Bump: true, Timeout: 8 * time.Second} }

// Validate refuses a timeout that no registry could meet.
func (i Images) Validate() error {
	if i.Timeout <= 0 {
		return input.FieldError{Key: "timeout", Problem: "it must be above zero, such as 8s"}
	}
	return nil
}

// ImageRule replaces the built-in order of tags for some images, in one of
// three ways.
type ImageRule struct {
	Image  string `yaml:"image"`  // the images that it applies to; * stands for any text
	Tags   string `yaml:"tags"`   // a regular expression for whole tags; its groups give their order
	Follow string `yaml:"follow"` // a moving tag, whose digest is tracked
	Hold   bool   `yaml:"hold"`   // no bump at all
}

var tagSpelling = regexp.MustCompile(`^\w[\w.-]{0,127}$`)

// IsTag reports whether a registry would accept text as a tag.
func IsTag(text string) bool { return tagSpelling.MatchString(text) }

// Pattern compiles Tags.
func (r ImageRule) Pattern() (*regexp.Regexp, error) { return regexp.Compile(`^(?:` + r.Tags + `)$`) }

// Validate checks that the rule says exactly one thing.
func (r ImageRule) Validate() error {
	ways := 0
	for _, set := range []bool{r.Tags != "", r.Follow != "", r.Hold} {
		if set {
			ways++
		}
	}
	pattern, err := r.Pattern()
	switch {
	case r.Image == "":
		return input.FieldError{Key: "image", Problem: "a rule must name its images, such as vllm/vllm-openai:nightly-*"}
	case ways != 1:
		return input.FieldError{Key: "image", Problem: fmt.Sprintf("the rule for %s needs exactly one of tags, follow and hold", r.Image)}
	case err != nil:
		return input.FieldError{Key: "tags", Problem: fmt.Sprintf("%q is not a regular expression: %v", r.Tags, err)}
	case r.Tags != "" && pattern.NumSubexp() == 0:
		return input.FieldError{Key: "tags", Problem: fmt.Sprintf(`%q gives no order; put the part that counts up in parentheses, as in build-(\d+)`, r.Tags)}
	case r.Follow != "" && !IsTag(r.Follow):
		return input.FieldError{Key: "follow", Problem: fmt.Sprintf("%q is not a tag; write one such as nightly", r.Follow)}
	}
	return nil
}
