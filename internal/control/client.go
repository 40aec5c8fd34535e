package control

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"nightjar/agent/plan"
	"nightjar/store"
	"nightjar/tuner"
)

// ErrGone means that the process which held the store did not answer.
var ErrGone = errors.New("the Nightjar that holds the store does not answer")

// readTimeout bounds the calls that never wait for the loop.
const readTimeout = 15 * time.Second

type client struct{ http *http.Client }

func call[Out, In any](ctx context.Context, c client, name string, in In) (Out, error) {
	var out reply[Out]
	body, err := json.Marshal(in)
	if err != nil {
		return out.Result, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://nightjar/"+name, bytes.NewReader(body))
	if err != nil {
		return out.Result, err
	}
	response, err := c.http.Do(request)
	if err == nil {
		defer response.Body.Close()
		err = json.NewDecoder(response.Body).Decode(&out)
	}
	switch {
	case err != nil:
		err = fmt.Errorf("%w (%w)", ErrGone, err)
	case out.Input != nil:
		err = out.Input
	case out.Error != "":
		err = errors.New(out.Error)
	}
	return out.Result, err
}

func read[Out, In any](c client, name string, in In) (Out, error) {
	ctx, cancel := context.WithTimeout(context.Background(), readTimeout)
	defer cancel()
	return call[Out](ctx, c, name, in)
}

func (c client) Attempts(q store.Query) ([]store.Summary, error) {
	return read[[]store.Summary](c, "attempts", q)
}

func (c client) Attempt(ref string) (store.Evidence, error) {
	return read[store.Evidence](c, "attempt", ref)
}

func (c client) Night(id store.NightID, after int) (store.NightReport, error) {
	return read[store.NightReport](c, "night", nightQuery{id, after})
}

func (c client) Ledger(key tuner.Key) (store.Ledger, error) {
	return read[store.Ledger](c, "ledger", key)
}

func (c client) Plan(ctx context.Context, keys []tuner.Key) (plan.Plan, error) {
	return call[plan.Plan](ctx, c, "plan", keys)
}

func (c client) Submit(ctx context.Context, r store.Request) (store.Answer, error) {
	return call[store.Answer](ctx, c, "submit", r)
}

func (c client) Backup(path string) error {
	_, err := call[struct{}](context.Background(), c, "backup", path)
	return err
}

func (c client) Verify() (int, error) {
	return call[int](context.Background(), c, "verify", struct{}{})
}

func (c client) Strays(ctx context.Context) ([]string, error) {
	return call[[]string](ctx, c, "strays", struct{}{})
}
