package store

import (
	"slices"
	"time"

	"nightjar/tuner"
)

// Action is what a request asks for.
type Action string

// The actions.
const (
	ActionRun    Action = "run"
	ActionRetry  Action = "retry"
	ActionCancel Action = "cancel"
	ActionAccept Action = "accept"
	ActionPause  Action = "pause"
	ActionResume Action = "resume"
	ActionCheck  Action = "check"
	ActionStatus Action = "status"
	ActionHelp   Action = "help"
)

// Request is a control command. Its effect is saved together with its answer,
// so it acts once. One from a comment is saved before it acts.
type Request struct {
	ID     string    `json:"id"`
	Action Action    `json:"action"`
	By     string    `json:"by"`
	At     time.Time `json:"at"`

	Target    string       `json:"target,omitempty"` // an attempt's ID or a recipe's key; for a check, a commit
	Base      string       `json:"base,omitempty"`   // for a check, what stands in for the base branch
	Keys      []tuner.Key  `json:"keys,omitempty"`
	Change    tuner.Change `json:"change,omitzero"`
	Calibrate bool         `json:"calibrate,omitempty"`
	// Bisect asks for the image to blame, after Good or else the recipe's, and up to that of Change.
	Bisect bool   `json:"bisect,omitempty"`
	Good   string `json:"good,omitempty"`

	// Remote marks one that came over HTTP.
	Remote bool `json:"remote,omitempty"`
	// Pull is the pull request in whose comments it was made and is answered.
	Pull   int     `json:"pull,omitempty"`
	Answer *Answer `json:"answer,omitempty"`
}

// Answer is what came of a request.
type Answer struct {
	Text    string  `json:"text"`
	Attempt ID      `json:"attempt,omitempty"`
	Night   NightID `json:"night,omitempty"`
	// Event is the newest event from before the request acted.
	Event int `json:"event,omitempty"`
}

// Requests lists the requests that await an answer or its delivery, oldest first.
func (tx *Tx) Requests() []*Request {
	requests := under[*Request](tx, requestsBucket, nil)
	slices.SortStableFunc(requests, func(a, b *Request) int { return a.At.Compare(b.At) })
	return requests
}

// PutRequest saves a request.
func (tx *Tx) PutRequest(r *Request) { put(tx, requestsBucket, []byte(r.ID), r) }

// FinishRequest drops a request whose answer has been delivered. One from a
// comment leaves its ID behind, since the comment can be listed again.
func (tx *Tx) FinishRequest(r *Request) {
	tx.delete(requestsBucket, []byte(r.ID))
	if r.Pull > 0 {
		put(tx, answeredBucket, []byte(r.ID), r.At)
	}
}

// HasRequest reports whether a request has been saved before.
func (tx *Tx) HasRequest(id string) bool {
	return tx.bucket(requestsBucket).Get([]byte(id)) != nil || tx.bucket(answeredBucket).Get([]byte(id)) != nil
}

// AnsweredBefore lists the comment commands that were given before a time, and have been answered.
func (tx *Tx) AnsweredBefore(t time.Time) (ids []string) {
	tx.fail(tx.bucket(answeredBucket).ForEach(func(id, data []byte) error {
		if at, ok := decode[time.Time](tx, answeredBucket, id, data); ok && at.Before(t) {
			ids = append(ids, string(id))
		}
		return nil
	}))
	return ids
}

// ForgetAnswered drops the ID of a command whose comment will not be listed again.
func (tx *Tx) ForgetAnswered(id string) { tx.delete(answeredBucket, []byte(id)) }
