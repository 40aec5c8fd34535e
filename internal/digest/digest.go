// Package digest posts a summary of each night to a Slack-compatible webhook.
//
// A webhook cannot be asked what it has had, so a digest is marked as sent just
// before its first byte leaves, and unmarked only by a clear refusal. An outage
// or a crash before then loses nothing, and nothing ever sends one twice. If it is
// not known to have arrived, the next night's digest lists its attempts too.
package digest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"nightjar/agent"
	"nightjar/policies"
	"nightjar/store"
)

const (
	// stale is how late a digest may be. Older news is not worth a message.
	stale       = 24 * time.Hour
	sendTimeout = 20 * time.Second
)

// Settings are what a digest is made and sent with.
type Settings struct {
	Config  policies.Config
	Webhook string // a secret; empty sends nothing
}

// Send posts the oldest digest that is due, and returns its night, or 0 if
// there is none. No error quotes the webhook's URL.
func Send(ctx context.Context, db agent.Store, s Settings, now time.Time) (store.NightID, error) {
	if s.Webhook == "" {
		return 0, nil
	}
	var was store.Housekeeping
	var passed store.NightID
	var night *store.Night
	var attempts []store.Summary
	err := db.View(func(tx *store.Tx) error {
		was = tx.Housekeeping()
		if night, passed = s.next(tx, was.Digested, now); night != nil {
			attempts = subjects(tx, night, was.Doubted)
		}
		return nil
	})
	mark := func(id store.NightID, doubted []store.NightID) error {
		return db.Update(func(tx *store.Tx) error {
			tx.Housekeep(func(h *store.Housekeeping) {
				h.Digested = id
				h.Doubted = doubted
			})
			return nil
		})
	}
	switch {
	case err != nil || night == nil && passed == was.Digested:
		return 0, err
	case night == nil:
		return 0, mark(passed, was.Doubted)
	}
	claim := func() error { return mark(night.ID, append(slices.Clip(was.Doubted), night.ID)) }
	err = post(ctx, s.Webhook, s.message(night, attempts, was.Doubted), claim)
	if _, refused := errors.AsType[refusal](err); refused {
		err = errors.Join(err, mark(passed, was.Doubted))
	} else if err == nil {
		err = mark(night.ID, nil)
	}
	return night.ID, err
}

// next returns the first night after one whose digest is due, or nil, and the
// last night before that which needs none.
func (s Settings) next(tx *store.Tx, after store.NightID, now time.Time) (*store.Night, store.NightID) {
	for night := range tx.NightsAfter(after) {
		due := night.Ended
		if schedule := s.Config.Digest.Schedule; schedule != "" && night.Proposes {
			due = schedule.Next(night.Started)
		}
		switch {
		case due.IsZero() || due.After(now):
			return nil, after
		case night.Proposes && now.Sub(due) < stale:
			return night, after
		}
		after = night.ID // someone asked for it and watched it, or it is long past
	}
	return nil, after
}

// subjects lists the attempts of a night and of the doubted ones, and those that are still open or await a decision.
func subjects(tx *store.Tx, night *store.Night, doubted []store.NightID) []store.Summary {
	ids := slices.Concat(night.Attempts, tx.Standing())
	for _, id := range doubted {
		if earlier := tx.Night(id); earlier != nil {
			ids = append(ids, earlier.Attempts...)
		}
	}
	slices.Sort(ids)
	return tx.SummariesOf(slices.Compact(ids))
}

// refusal is a status which says that the message was not posted.
type refusal int

func (r refusal) Error() string {
	return fmt.Sprintf("the webhook answered %d %s, so the digest is sent again later", int(r), http.StatusText(int(r)))
}

// claimedBody calls claim before it gives up its first byte.
type claimedBody struct {
	io.Reader
	claim func() error

	once    sync.Once
	claimed bool
	err     error
}

func (b *claimedBody) Read(p []byte) (int, error) {
	b.once.Do(func() { b.err = b.claim(); b.claimed = b.err == nil })
	if !b.claimed {
		return 0, errors.Join(errors.New("the digest is not marked as sent"), b.err)
	}
	return b.Reader.Read(p)
}

// seal ends the chance to claim, which the transport may outlive the request to take.
func (b *claimedBody) seal() bool {
	b.once.Do(func() {})
	return b.claimed
}

func post(ctx context.Context, webhook, text string, claim func() error) error {
	data, err := json.Marshal(struct {
		Text   string `json:"text"`
		Unfurl bool   `json:"unfurl_links"`
	}{Text: text})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	body := &claimedBody{Reader: bytes.NewReader(data), claim: claim}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, webhook, body)
	if err != nil {
		return errors.New("the webhook is not a URL")
	}
	request.ContentLength, request.Close = int64(len(data)), true
	request.Header.Set("Content-Type", "application/json")
	// A redirect would turn the post into a get, which looks like success.
	client := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	claimed := body.seal()
	if quoting, ok := errors.AsType[*url.Error](err); ok {
		err = quoting.Err
	}
	switch {
	case err != nil && claimed:
		return fmt.Errorf("the webhook did not answer (%w); the digest may have arrived, so the next one covers its night too", err)
	case err != nil:
		return fmt.Errorf("the webhook cannot be reached (%w), so the digest is sent again later", err)
	}
	defer response.Body.Close()
	switch {
	case response.StatusCode/100 != 2:
		return refusal(response.StatusCode)
	case !claimed:
		return claim() // it answered without reading
	}
	return nil
}
