package official

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"time"

	"nightjar/internal/lookup"
	"nightjar/internal/results"
	"nightjar/policies"
)

const (
	// freshFor is short beside the day for which the API's own CDN caches.
	freshFor    = time.Hour
	outagePause = time.Minute
	maxResponse = 256 << 20
)

// api is InferenceX's public API.
type api struct {
	cfg policies.Official
	evidence
	transport *lookup.Transport
	responses lookup.Cache[response]

	mu        sync.Mutex
	down      error // answers for every path until downUntil
	downUntil time.Time
}

// response is one answer, read.
type response struct {
	rows     []results.Row
	evals    []results.EvalRow
	commits  map[string]string // by GitHub's run ID
	evidence string
	skipped  error // why the first of the rows that were left out cannot be read
}

func newAPI(cfg policies.Official, e evidence) *api {
	cfg.URL = strings.TrimRight(cfg.URL, "/")
	return &api{cfg: cfg, evidence: e, transport: lookup.NewTransport(8*time.Second, 30*time.Second),
		responses: lookup.Cache[response]{Fresh: freshFor, Pause: outagePause}}
}

// refusal is an answer that asking again will not change.
type refusal struct {
	status  int
	message string
}

func (r *refusal) Error() string {
	return strings.TrimSpace(fmt.Sprintf("the server answers %d %s %s", r.status, http.StatusText(r.status), r.message))
}

var unsafeInName = regexp.MustCompile(`[^\w.-]+`)

// get asks once an hour for each path and query.
func (a *api) get(ctx context.Context, path string, query url.Values, read func([]byte) (response, error)) (response, error) {
	address := strings.TrimSuffix(path+"?"+query.Encode(), "?")
	return a.responses.Get(ctx, address, a.now(), func() (response, error) {
		body, err := a.download(ctx, a.cfg.URL+"/"+address)
		if err != nil {
			return response{}, fmt.Errorf("asking the official API for /%s: %w", address, err)
		}
		got, err := read(body)
		if len(got.rows)+len(got.evals) > 0 {
			// One odd row must not cost every recipe of the model its results.
			got.skipped, err = err, nil
		}
		if err != nil {
			// The fault is the server's, so it must not pass for the user's.
			return got, fmt.Errorf("the official API's answer to /%s cannot be read: %s", address, err.Error())
		}
		if a.dir != "" {
			got.evidence, err = a.keep(unsafeInName.ReplaceAllString(address, "-")+".json.gz", compress(body))
		}
		return got, err
	})
}

func compress(data []byte) []byte {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write(data) // a buffer takes everything
	w.Close()
	return packed.Bytes()
}

// download spares an API that cannot be reached, or that throttles, for a while.
func (a *api) download(ctx context.Context, address string) ([]byte, error) {
	a.mu.Lock()
	down, until := a.down, a.downUntil
	a.mu.Unlock()
	if a.now().Before(until) {
		return nil, down
	}
	body, err := a.request(ctx, address)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		body, err = a.request(ctx, address)
	}
	busy, isBusy := errors.AsType[*lookup.BusyError](err)
	if _, network := errors.AsType[net.Error](err); ctx.Err() == nil && (network || isBusy && busy.Wait > 0) {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.down, a.downUntil = err, a.now().Add(lookup.Pause(err, outagePause))
	}
	return body, err
}

func (a *api) request(ctx context.Context, address string) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Accept", "application/json")
	req.Header.Set("User-Agent", "nightjar")
	resp, err := (&http.Client{Transport: a.transport, Timeout: 2 * time.Minute}).Do(req)
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return nil, wrapped.Err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxResponse+1))
	if err != nil {
		return nil, err
	}
	if body, err = results.Unpack("the response", bytes.NewReader(body)); err != nil {
		return nil, errors.New(err.Error())
	}
	if resp.StatusCode != http.StatusOK {
		var answer struct{ Error string }
		if json.Unmarshal(body, &answer) == nil && answer.Error != "" {
			answer.Error = fmt.Sprintf("(%.200q)", answer.Error)
		}
		return nil, &refusal{resp.StatusCode, answer.Error}
	}
	return body, nil
}

// checkList keeps an error page that came with status 200 from reading as "no results".
func checkList(body []byte) error {
	if !bytes.HasPrefix(bytes.TrimSpace(body), []byte("[")) {
		return fmt.Errorf("it is not a JSON list, but starts %.60q", body)
	}
	return nil
}

func readRows(body []byte) (got response, err error) {
	if err = checkList(body); err == nil {
		got.rows, err = results.Aggregate(body)
	}
	if err == nil && len(got.rows) == 0 && bytes.Contains(body, []byte("{")) {
		err = errors.New("none of its rows has a throughput")
	}
	return got, err
}

func readEvals(body []byte) (got response, err error) {
	if err = checkList(body); err == nil {
		got.evals, err = results.EvalRows(body)
	}
	return got, err
}

func readCommits(body []byte) (response, error) {
	// Here, unlike in benchmark rows, workflow_run_id is GitHub's.
	type entry struct {
		Run       json.Number `json:"workflow_run_id"`
		GitHubRun json.Number `json:"github_run_id"`
		Ref       string      `json:"head_ref"`
		SHA       string      `json:"head_sha"`
	}
	var info struct{ Changelogs, RunConfigs []entry }
	err := json.Unmarshal(body, &info)
	got := response{commits: map[string]string{}}
	for _, e := range append(info.Changelogs, info.RunConfigs...) {
		if commit := cmp.Or(e.SHA, e.Ref); commitSpelling.MatchString(commit) {
			got.commits[cmp.Or(e.GitHubRun, e.Run).String()] = commit
		}
	}
	return got, err
}

var commitSpelling = regexp.MustCompile(`^[0-9a-f]{7,64}$`)
