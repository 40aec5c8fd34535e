package attempt

import (
	"fmt"

	"nightjar/internal/imageref"
	"nightjar/store"
)

// A recipe may name its image by a tag alone. The digest is then noted at preflight, and
// asked for again before the verdict is acted on, since rounds of two images prove nothing.

// Resolve asks what a tag stands for now. Resolved takes the answer.
type Resolve struct{ Image string }

func (Resolve) action() {}

// noteDigest has the newest candidate's tag watched.
func (a *Attempt) noteDigest(digest string) {
	c := a.Latest()
	if c.Over > 0 {
		digest = a.Candidates[c.Over-1].Digest
	}
	if digest != "" && imageref.Parse(c.Change.Image).Digest == "" {
		c.Digest = digest
		c.Unconfirmed = true
		a.Log("%s stands for %s", c.Change.Image, digest)
	}
}

// Resolved takes in the tag's digest, which is empty if the registry cannot be asked.
func (a *Attempt) Resolved(digest string, gone bool) {
	c := a.Latest()
	c.Unconfirmed = false
	switch {
	case gone:
		a.Close(store.ReasonImageUnavailable, "%s left the registry while it was measured.", c.Change.Image)
	case digest == "":
		c.Cautions = append(c.Cautions,
			fmt.Sprintf("The registry could not confirm that the tag still stands for %s.", c.Digest))
	case digest != c.Digest:
		a.Close(store.ReasonImageUnavailable,
			"%s moved from %s to %s while it was measured, so the rounds prove nothing of either.",
			c.Change.Image, c.Digest, digest)
	default:
		c.Cautions = append(c.Cautions,
			fmt.Sprintf("The image is not pinned. Its tag stood for %s before the rounds and after.", digest))
	}
	a.Progress()
}
