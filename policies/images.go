package policies

import (
	"regexp"
	"time"

	"nightjar/internal/input"
)

// Images configures image bumps.
type Images struct {
	Bump    bool              `yaml:"bump" doc:"Whether nights propose image bumps."`
	Skip    []string          `yaml:"skip" doc:"Images never to move to; * stands for any text."`
	Rules   []ImageRule       `yaml:"rules" doc:"Orders for tags that have none. The first rule that matches an image applies."`
	Mirrors map[string]string `yaml:"mirrors" doc:"By registry, the host to ask in its place."`
	Timeout time.Duration     `yaml:"timeout" doc:"How long to wait for a registry's connection, and for each answer to begin."`
}

func defaultImages() Images { return Images{Bump: true, Timeout: 8 * time.Second} }

// Validate refuses a timeout that no registry could meet.
func (i Images) Validate() error {
	if i.Timeout <= 0 {
		return input.FieldErrorf("timeout", "it must be above zero, such as 8s")
	}
	return nil
}

// ImageRule replaces the built-in order of tags for some images, in one of
// three ways.
type ImageRule struct {
	Image  string `yaml:"image" doc:"The images that the rule applies to; * stands for any text."`
	Tags   string `yaml:"tags" doc:"A regular expression for whole tags, whose groups give their order."`
	Follow string `yaml:"follow" doc:"A moving tag, whose digest is tracked."`
	Hold   bool   `yaml:"hold" doc:"Never bump these images."`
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
		return input.FieldErrorf("image", "a rule must name its images, such as vllm/vllm-openai:nightly-*")
	case ways != 1:
		return input.FieldErrorf("image", "the rule for %s needs exactly one of tags, follow and hold", r.Image)
	case err != nil:
		return input.FieldErrorf("tags", "%q is not a regular expression: %v", r.Tags, err)
	case r.Tags != "" && pattern.NumSubexp() == 0:
		return input.FieldErrorf("tags", `%q gives no order; put the part that counts up in parentheses, as in build-(\d+)`, r.Tags)
	case r.Follow != "" && !IsTag(r.Follow):
		return input.FieldErrorf("follow", "%q is not a tag; write one such as nightly", r.Follow)
	}
	return nil
}
