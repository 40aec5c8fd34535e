package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"nightjar/agent/seam"
	"nightjar/internal/checklist"
	"nightjar/internal/imageref"
	"nightjar/internal/registry"
	"nightjar/internal/report"
	"nightjar/policies"
	"nightjar/tuner"
)

// maxImages is how many images are each looked up. Past it, one stands for its
// whole repository, since Docker Hub counts every look-up as a pull.
const maxImages = 12

// sample returns a recipe for each image that is to be looked up.
func sample(recipes []tuner.Recipe) []tuner.Recipe {
	distinct := func(name func(tuner.Recipe) string) []tuner.Recipe {
		seen := map[string]bool{}
		return slices.DeleteFunc(slices.Clone(recipes), func(r tuner.Recipe) bool {
			again := seen[name(r)]
			seen[name(r)] = true
			return again || r.Image == ""
		})
	}
	if each := distinct(func(r tuner.Recipe) string { return r.Image + " " + r.Arch }); len(each) <= maxImages {
		return each
	}
	return distinct(func(r tuner.Recipe) string {
		repository := imageref.Parse(r.Image).Repository
		return repository
	})
}

func (e *exam) registries(ctx context.Context, images seam.Registry, recipes []tuner.Recipe) {
	recipes = sample(recipes)
	checks := make([]checklist.Check, len(recipes))
	var group errgroup.Group
	group.SetLimit(4)
	for i, r := range recipes {
		group.Go(func() error {
			look := func(ctx context.Context) checklist.Check { return e.image(ctx, images, r) }
			checks[i] = checklist.Within(ctx, look)
			return nil
		})
	}
	_ = group.Wait() // none fails
	for _, c := range checks {
		e.Add(c)
	}
}

func (e *exam) image(ctx context.Context, images seam.Registry, r tuner.Recipe) checklist.Check {
	const name = "registry"
	if !registry.Holds(r.Image) {
		return checklist.Check{Name: name, Status: checklist.OK, Detail: r.Image + " is a file, so no registry was asked"}
	}
	detail := r.Image + " is there"
	_, err := images.Inspect(ctx, r.Image, r.Arch)
	if errors.Is(err, seam.ErrNoImage) {
		return checklist.Refusal(name, err.Error(), "correct the image of "+string(r.Key)+"; if it is private, run docker login")
	}
	if err == nil && e.Config.Images.Bump {
		var next seam.Bump
		next, err = images.Next(ctx, r.Image, r.Arch)
		newer, _, _ := strings.Cut(next.Image, "@")
		if detail += "; " + next.Reason; newer != "" {
			detail = r.Image + " is there, and could move to " + newer
		}
	}
	if err != nil {
		c := checklist.Worded(name, r.Image+": "+err.Error(), "check the network and any proxy, run docker login, or set images.mirrors")
		if !e.Config.Images.Bump {
			c.Status = checklist.Warning // only a bump asks the registry
		}
		return c
	}
	return checklist.Check{Name: name, Status: checklist.OK, Detail: detail}
}

// maxAsked bounds the recipes whose official results are asked for. Each model
// is a large download.
const maxAsked = 5

func (e *exam) official(ctx context.Context, source seam.Officials, recipes []tuner.Recipe) {
	const name = "official results"
	cfg := e.Config.Official
	if source == nil {
		e.Pass(name, "none are set; controls are checked against Nightjar's own ledger")
		return
	}
	where, remedy := cfg.URL, "check official.url, the network and any proxy"
	if cfg.Kind == policies.FileOfficial {
		where, remedy = cfg.File, "correct official.file"
	} else {
		recipes = spread(recipes, maxAsked)
	}
	// A recipe that the source does not know may be answered without asking it.
	// So the last question is about a model that InferenceX has always had.
	var note string
	for i, r := range append(slices.Clone(recipes), tuner.Recipe{Key: "any", Family: "dsr1"}) {
		var got tuner.Official
		err := checklist.Within(ctx, func(ctx context.Context) (err error) {
			got, err = source.Results(ctx, r)
			return err
		})
		switch {
		case err != nil:
			e.Fail(name, err, remedy)
			return
		case i < len(recipes) && len(got.Rows) > 0:
			e.Pass(name, "%s has %s for %s", where, report.Count(len(got.Rows), "row"), r.Key)
			return
		case note == "" && i < len(recipes):
			note = strings.Join(got.Notes, " ")
		}
	}
	if len(recipes) == 0 {
		e.Pass(name, "%s answers", where)
		return
	}
	e.Warn(name, fmt.Sprintf("%s has nothing for %s. %s", where, checklist.Some(keys(recipes)), cmp.Or(note, "No row matches.")),
		"see what lines up with nightjar baseline "+string(recipes[0].Key))
}

// spread picks at most n recipes from all over the list.
func spread(recipes []tuner.Recipe, n int) []tuner.Recipe {
	n = min(n, len(recipes))
	picked := make([]tuner.Recipe, n)
	for i := range picked {
		picked[i] = recipes[i*len(recipes)/n]
	}
	return picked
}

func keys(recipes []tuner.Recipe) []string {
	names := make([]string, len(recipes))
	for i, r := range recipes {
		names[i] = string(r.Key)
	}
	return names
}
