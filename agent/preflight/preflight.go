// Package preflight fetches, edits, commits and lints for an attempt: all that
// can be checked without a GPU. It runs beside the loop, and decides nothing.
package preflight

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"nightjar/agent/attempt"
	"nightjar/agent/repo"
	"nightjar/agent/seam"
	"nightjar/internal/input"
	"nightjar/internal/list"
	"nightjar/policies/engines"
	"nightjar/store"
	"nightjar/tuner"
)

// Preflight answers attempt.Prepare and attempt.Probe. It is safe for concurrent use.
type Preflight struct {
	Repo       *repo.Repo
	Rivals     *repo.Rivals
	Store      store.Reader
	Knowledge  engines.Knowledge
	Baselines  repo.Baselines
	Registry   seam.Registry // may be nil
	Containers bool          // whether the runner starts serve in its image
	Sweeps     bool          // whether the runner can follow a repository's own sweep
}

// Prepare does as ordered. Unless it is the last try, official results that cannot be had are an error.
func (f *Preflight) Prepare(ctx context.Context, order attempt.Prepare, lastTry bool) (attempt.Prepared, error) {
	p := preparation{Preflight: f, order: order, lastTry: lastTry}
	steps := []func(context.Context) error{p.pin, p.makeChange, p.enrol, p.claim, p.checkImage, p.survey}
	if order.Head != "" {
		steps = []func(context.Context) error{p.readHead, p.enrol}
	}
	for _, step := range steps {
		if err := step(ctx); err != nil || p.Obstacle != nil || p.Refusal != "" {
			return p.Prepared, err
		}
	}
	return p.Prepared, nil
}

// preparation is one call of Prepare.
type preparation struct {
	*Preflight
	attempt.Prepared
	order   attempt.Prepare
	lastTry bool

	base *repo.Snapshot
	keys []tuner.Key // every recipe affected
}

func (p *preparation) obstruct(reason store.Reason, format string, args ...any) {
	p.Obstacle = &store.Ending{State: store.Closed, Reason: reason, Detail: fmt.Sprintf(format, args...)}
}

func (p *preparation) use(base *repo.Snapshot, branch string, recipes []tuner.Recipe) {
	p.base = base
	p.keys = tuner.Keys(recipes)
	p.Branch = branch
	p.Base = base.Commit
	p.Recipes = recipes
	p.Swept = p.Sweeps && len(base.Conventions.SweepLabels) > 0
}

func (p *preparation) pin(ctx context.Context) (err error) {
	base := &repo.Base{Branch: p.order.Branch}
	if p.order.Repin {
		base, err = p.Repo.Base(ctx, 0)
	} else {
		base.Snapshot, err = p.Repo.At(ctx, p.order.Base)
	}
	if err != nil {
		return err
	}
	recipes, missing := base.Find(p.order.Keys)
	if missing == nil {
		p.use(base.Snapshot, base.Branch, recipes)
		return p.Repo.Keep(ctx, p.order.Owner, base.Commit)
	}
	p.obstruct(store.ReasonSuperseded, "The recipe is no longer in %s.", base.Branch)
	return nil
}

// readHead sets someone's commit against the one that it grew from.
func (p *preparation) readHead(ctx context.Context) (err error) {
	newest := p.order.From
	if newest == "" {
		if newest, err = p.Repo.Fetch(ctx, "refs/heads/"+p.order.Branch); err != nil {
			return err
		}
	}
	from, to, err := p.Repo.Sides(ctx, newest, p.order.Head)
	if input.IsError(err) {
		p.obstruct(store.ReasonEditRefused, "The change's recipes cannot be read: %v", err)
		return nil
	}
	if err != nil {
		return err
	}
	p.Matches = tuner.MatchRecipes(from.Recipes, to.Recipes)
	var recipes []tuner.Recipe
	for _, m := range p.Matches {
		if m.Subject().Runnable() {
			recipes = append(recipes, m.Subject())
		}
	}
	p.use(from, p.order.Branch, recipes)
	findings, err := from.Lint(to, p.order.Link)
	if err != nil {
		return err
	}
	for _, key := range tuner.Removed(from.Recipes, to.Recipes) {
		p.Cautions = append(p.Cautions, fmt.Sprintf("The change removes %s, which no verdict covers.", key))
	}
	for _, finding := range findings {
		p.Cautions = append(p.Cautions, "Lint: "+finding.String())
	}
	return p.describe(ctx, to)
}

// describe notes how a commit has the affected recipes.
func (p *preparation) describe(ctx context.Context, head *repo.Snapshot) (err error) {
	p.Commit = head.Commit
	p.After = map[tuner.Key]tuner.Recipe{}
	for _, key := range p.keys {
		p.After[key], _ = head.Recipe(key)
	}
	p.Diff, err = p.Repo.Diff(ctx, p.Base, head.Commit)
	return err
}

// enrol gathers what is known of each affected recipe.
func (p *preparation) enrol(ctx context.Context) error {
	memories, err := store.Memories(p.Store, p.keys)
	if err != nil {
		return err
	}
	for _, key := range p.keys {
		r, ok := p.base.Recipe(key)
		if p.order.Head != "" && !r.Runnable() { // a new recipe, of which nothing is published
			p.Subjects = append(p.Subjects, attempt.Enrolment{Recipe: p.After[key], Memory: memories[key]})
			continue
		}
		if !ok {
			continue
		}
		e := attempt.Enrolment{Recipe: r, Memory: memories[key]}
		if known := p.Base == p.order.Base && slices.Contains(p.order.Enrolled, key); !known && r.Runnable() {
			e.Official, err = p.Baselines.Of(ctx, r, e.Memory)
		}
		if err != nil && (p.lastTry && ctx.Err() == nil || input.IsError(err)) {
			p.obstruct(store.ReasonBaselineUnavailable, "The official results of %s cannot be had: %v", key, err)
			return nil
		}
		if err != nil {
			return err
		}
		p.Subjects = append(p.Subjects, e)
	}
	return nil
}

// claimPatience is how long a forge may hold up measuring.
const claimPatience = 2 * time.Minute

// claim looks for someone else's pull request on the recipes. If the forge
// does not answer, it is asked again before a pull request is opened.
func (p *preparation) claim(ctx context.Context) error {
	if !p.order.Claim {
		return nil
	}
	limited, cancel := context.WithTimeout(ctx, claimPatience)
	defer cancel()
	claim := repo.Claim{Branch: p.Branch, Base: p.Base}
	for _, s := range p.Subjects {
		claim.Recipes = append(claim.Recipes, s.Recipe)
	}
	rival, err := p.Rivals.Find(limited, claim)
	if p.RivalsUnknown = err != nil; rival != "" {
		p.obstruct(store.ReasonDuplicate, "%s", rival)
	}
	return ctx.Err()
}

// checkImage asks the registry for the image. One that cannot be reached says nothing, and the first launch decides.
func (p *preparation) checkImage(ctx context.Context) error {
	if !p.order.CheckImage || p.Commit == "" || p.Registry == nil {
		return nil
	}
	var archs []string
	for _, s := range p.Subjects {
		archs = list.AppendNew(archs, s.Recipe.Arch)
	}
	for _, arch := range archs {
		build, err := p.Registry.Inspect(ctx, p.Change.Image, arch)
		if p.Digest = build.Digest; errors.Is(err, seam.ErrNoImage) {
			p.obstruct(store.ReasonImageUnavailable, "%v", err)
		} else if err != nil {
			p.Cautions = list.AppendNew(p.Cautions, fmt.Sprintf("The registry could not confirm the image: %v", err))
		}
	}
	return ctx.Err()
}

func (p *preparation) survey(ctx context.Context) error {
	if !p.order.Survey {
		return nil
	}
	memories, err := store.Memories(p.Store, tuner.Keys(p.base.Recipes))
	p.Peers = p.base.Recipes
	p.Wins = append(store.Wins(memories), p.Repo.Merged(ctx, p.base)...)
	p.Idle = store.IdleKnobs(memories)
	return err
}
