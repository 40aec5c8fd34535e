package store

import (
	"slices"

	"nightjar/internal/imageref"
	"nightjar/policies"
	"nightjar/tuner"
	"nightjar/tuner/bisect"
)

// Bisection is the search for the image that brought a harm, on one of an attempt's recipes.
type Bisection struct {
	Key  tuner.Key `json:"key"`
	Good string    `json:"good,omitempty"` // empty for the recipe's own image
	Bad  string    `json:"bad"`
	// Candidates counts those that the attempt had when it began.
	Candidates int `json:"candidates,omitempty"`
	// Cause is how the bump that called for it would have ended.
	Cause *Ending `json:"cause,omitempty"`
	// Recheck is set if it only asks whether Bad still has a harm that is known.
	Recheck *Regression `json:"recheck,omitempty"`

	Harm     *bisect.Harm     `json:"harm,omitempty"`   // nil until it has been seen
	Images   []BisectedImage  `json:"images,omitempty"` // oldest first, from Good to Bad
	Readings []bisect.Reading `json:"readings,omitempty"`
	Step     bisect.Action    `json:"step,omitempty"`      // that of its latest job, or the one that ended it
	FirstJob int              `json:"first_job,omitempty"` // its jobs have this number, or a later one
	Why      string           `json:"why,omitempty"`       // how it ended; empty until then
	Finding  *Finding         `json:"finding,omitempty"`
}

// BisectedImage is one image of a bisection, and how it fared.
type BisectedImage struct {
	Image string       `json:"image"` // as the recipe would have it
	Build tuner.Build  `json:"build,omitzero"`
	Edit  tuner.Commit `json:"edit,omitempty"` // the base with this image; empty until it is needed
	// Repair, if set, is the image with the flags that it needs to start.
	Repair tuner.Change `json:"repair,omitzero"`
	Ahead  bool         `json:"ahead,omitempty"` // it is newer than the image of each of the attempt's recipes

	Standing Standing `json:"standing,omitempty"`
	Launches int      `json:"launches,omitempty"`
	Failures int      `json:"failures,omitempty"`
	// Gain is its latest change against the first image in the harmed metric, if it was measured so.
	Gain *policies.Fraction `json:"gain,omitempty"`
	Note string             `json:"note,omitempty"` // why it failed or was passed over
}

// Change returns the change that moves a recipe to the image.
func (i BisectedImage) Change() tuner.Change { return i.Repair.With(tuner.Change{Image: i.Image}) }

// Standing is what a bisection made of an image. It is empty for one that has not been placed.
type Standing string

// The standings.
const (
	ImageGood   Standing = "good"
	ImageBad    Standing = "bad"
	ImageBroken Standing = "broken" // it says nothing of the harm, and was stepped round
)

// Finding is the pair of images that a bisection confirmed.
type Finding struct {
	LastGood int             `json:"last_good"` // these two index Images
	FirstBad int             `json:"first_bad"`
	Rounds   int             `json:"rounds"`
	Gain     *tuner.Estimate `json:"gain,omitempty"` // in the harmed metric
	Figures  []Figures       `json:"figures,omitempty"`
	Detail   string          `json:"detail,omitempty"` // of a failure or a loss of accuracy
	Excerpt  string          `json:"excerpt,omitempty"`
	Nodes    []string        `json:"nodes,omitempty"`
}

// Figures are the harmed metric at one point, round by round.
type Figures struct {
	Point tuner.PointID `json:"point"`
	Good  []float64     `json:"good"`
	Bad   []float64     `json:"bad"`
}

// Regression is what a bisection leaves in a recipe's memory.
type Regression struct {
	Attempt ID          `json:"attempt"`
	Harm    bisect.Harm `json:"harm"`
	Good    []string    `json:"good"` // oldest first, up to the last good image
	Bad     []string    `json:"bad"`  // from the first bad image on
}

// Pair names the images between which a harm begins.
type Pair struct {
	LastGood string `json:"last_good"`
	FirstBad string `json:"first_bad"`
}

// Pair names the images of the finding, which there must be. A digest is left out where the tag says enough.
func (b *Bisection) Pair() Pair {
	good, bad := b.Images[b.Finding.LastGood].Image, b.Images[b.Finding.FirstBad].Image
	if imageref.Unpinned(good) == imageref.Unpinned(bad) {
		return Pair{good, bad}
	}
	return Pair{imageref.Unpinned(good), imageref.Unpinned(bad)}
}

// Bisecting returns the bisection that is under way, or nil.
func (a *Attempt) Bisecting() *Bisection {
	if len(a.Bisections) == 0 || a.Next != nil {
		return nil
	}
	b := &a.Bisections[len(a.Bisections)-1]
	if b.Why != "" || b.Candidates != len(a.Candidates) {
		return nil
	}
	return b
}

// Blamed returns the pair that the attempt's latest finding names, or nil.
func (a *Attempt) Blamed() *Pair {
	for _, b := range slices.Backward(a.Bisections) {
		if b.Finding != nil && b.Recheck == nil {
			return new(b.Pair())
		}
	}
	return nil
}
