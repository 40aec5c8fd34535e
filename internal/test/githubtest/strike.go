package githubtest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"strconv"
	"strings"
	"time"

	"nightjar/internal/git"
	"nightjar/internal/test/fakegithub"
	"nightjar/store"
	"nightjar/tuner"
)

// Commit is the target of a write to the store.
const Commit = "commit"

// Write is a commit to the store, a push, or a request other than GET.
type Write struct {
	Target  string // Commit, "push BRANCH", "delete BRANCH", or as in "POST pulls"
	Content string // tells it from other writes to the target
}

// Fault is what befalls a write.
type Fault int

// The faults.
const (
	Unharmed    Fault = iota
	CrashBefore       // the process dies, and the write has no effect
	CrashAfter        // it has its effect, and the process dies without learning so
	LoseRequest       // it fails, and has no effect
	LoseReply         // it has its effect, and seems to fail
)

// crash unwinds the agent, so that it gets no chance to save or to clean up.
type crash struct{}

var errLost = errors.New("the connection was lost")

func (r *Rig) write(w Write, do func() error) error {
	fault := Unharmed
	if r.Strike != nil {
		fault = r.Strike(w)
	}
	var err error
	if fault != CrashBefore && fault != LoseRequest {
		err = do()
	}
	switch fault {
	case CrashBefore, CrashAfter:
		fmt.Fprintf(&r.log, "Killed at %s (fault %d)\n", w.Target, fault)
		panic(crash{})
	case LoseRequest, LoseReply:
		return errLost
	default:
		return err
	}
}

// survive is deferred, and turns a crash into a restart.
func (r *Rig) survive() {
	switch v := recover(); v {
	case nil:
	case crash{}:
		r.Crashes++
		if r.Restart(); r.AfterCrash != nil {
			r.AfterCrash()
		}
		r.GitHub.Clock.Advance(time.Second)
	default:
		panic(v)
	}
}

type struckStore struct {
	*store.Store
	rig *Rig
}

func (s struckStore) Update(write func(*store.Tx) error) error {
	return s.rig.write(Write{Commit, strconv.Itoa(s.rig.commits)}, func() error {
		s.rig.commits++
		return s.Store.Update(write)
	})
}

type transport struct {
	rig  *Rig
	next http.RoundTripper
}

func (t transport) RoundTrip(req *http.Request) (resp *http.Response, err error) {
	if req.Method == http.MethodGet {
		return t.next.RoundTrip(req)
	}
	var body []byte
	if req.Body != nil {
		body, _ = io.ReadAll(req.Body)
		req.Body = io.NopCloser(bytes.NewReader(body))
	}
	path := strings.TrimPrefix(req.URL.Path, "/api/v3/repos/"+fakegithub.Repository+"/")
	err = t.rig.write(Write{req.Method + " " + path, string(body)}, func() error {
		answer, err := t.next.RoundTrip(req)
		if err != nil {
			return err
		}
		defer answer.Body.Close()
		reply, err := io.ReadAll(answer.Body)
		whole := *answer
		whole.Body, resp = io.NopCloser(bytes.NewReader(reply)), &whole
		return err
	})
	if err != nil {
		return nil, err
	}
	return resp, nil
}

// clone outlives restarts, since all that it remembers is on disk too.
type clone struct {
	*git.Clone
	rig     *Rig
	fetched map[string]tuner.Commit
	trees   map[tuner.Commit]fs.FS
	tidied  time.Time
}

func (c *clone) Tree(ctx context.Context, commit tuner.Commit) (fs.FS, error) {
	const kept = 16
	if tree, ok := c.trees[commit]; ok {
		return tree, nil
	}
	if len(c.trees) == kept {
		clear(c.trees)
	}
	tree, err := c.Clone.Tree(context.WithoutCancel(ctx), commit)
	if err == nil {
		c.trees[commit] = tree
	}
	return tree, err
}

// Tidy repacks once a day, and not at each of a test's many restarts. Git
// goes by the real clock, by which nothing here gets old, so all that is not needed goes at once.
func (c *clone) Tidy(ctx context.Context, wanted []string, _ time.Duration) error {
	now := c.rig.GitHub.Clock.Now()
	if now.Sub(c.tidied) < 24*time.Hour {
		return nil
	}
	c.tidied = now
	return c.Clone.Tidy(ctx, wanted, 0)
}

// Fetch spares a test the processes of a fetch that would bring nothing.
func (c *clone) Fetch(ctx context.Context, ref string) (tuner.Commit, error) {
	if head := c.rig.GitHub.Head(strings.TrimPrefix(ref, "refs/heads/")); head != "" && head == c.fetched[ref] {
		return head, nil
	}
	head, err := c.Clone.Fetch(ctx, ref)
	c.fetched[ref] = head
	return head, err
}

func (c *clone) Push(ctx context.Context, commit tuner.Commit, branch string) error {
	return c.rig.write(Write{"push " + branch, string(commit)}, func() error {
		defer c.rig.GitHub.Notice()
		return c.Clone.Push(ctx, commit, branch)
	})
}

func (c *clone) DeleteBranch(ctx context.Context, branch string, expected tuner.Commit) error {
	return c.rig.write(Write{"delete " + branch, string(expected)}, func() error {
		defer c.rig.GitHub.Notice()
		return c.Clone.DeleteBranch(ctx, branch, expected)
	})
}
