package seam

import (
	"context"
	"errors"
	"time"

	"nightjar/tuner"
)

// Officials serves published results. A recipe with none is no error: it gets
// no rows, and a note that says why. An error means "ask again".
type Officials interface {
	Results(context.Context, tuner.Recipe) (tuner.Official, error)
	// Prune deletes the responses that were kept as evidence before a time, but for some.
	Prune(before time.Time, except []string) error
}

// Registry looks up container images. An empty arch means any.
type Registry interface {
	// Next never reports a failed lookup as "no newer image".
	Next(ctx context.Context, image, arch string) (Bump, error)
	// Inspect returns an error that wraps ErrNoImage if the registry says that
	// the image does not exist for arch. Any other error means "ask again".
	Inspect(ctx context.Context, image, arch string) (tuner.Build, error)
	// Between lists the images after one and before another, oldest first.
	// It returns an input.Error if the second is not known to be the newer.
	Between(ctx context.Context, older, newer string) ([]string, error)
}

// ErrNoImage means that an image is known not to exist.
var ErrNoImage = errors.New("no such image")

// Bump is the image to move to.
type Bump struct {
	Image     string   // pinned by digest; empty if there is none
	Reason    string   // why this one, or why none
	Behind    int      // how many eligible versions are newer than the current one
	Fallbacks []string // eligible images between the two, newest first
	Moving    bool     // its tag moves, so that only the digest names it
}

// Advisor suggests changes. What it returns passes the same checks as any
// other change, and the night goes on without it if it fails.
type Advisor interface {
	Advise(context.Context, Question) (Advice, error)
}

// Question asks for changes worth measuring or, if Failure is set, for a repair.
type Question struct {
	Recipe  tuner.Recipe
	History []string // what has been tried on the recipe, a line each
	Change  tuner.Change
	Failure *tuner.Failure
	Tokens  int // the most that the answer may cost
}

// Advice is an advisor's answer. Tokens is set even beside an error.
type Advice struct {
	Changes []tuner.Change
	Model   string // as the server names it
	Tokens  int
	// Warnings say what the advisor had to do without, such as release notes.
	Warnings []string
}
