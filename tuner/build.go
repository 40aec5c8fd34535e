package tuner

import "time"

// Build is what a registry and a tag say of one image. Any of it may be unknown.
type Build struct {
	Digest  string    `json:"digest,omitempty"`
	Created time.Time `json:"created,omitzero"`
	Commit  string    `json:"commit,omitempty"` // the engine's
	Source  string    `json:"source,omitempty"` // the address of the engine's repository
}
