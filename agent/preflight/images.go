package preflight

import (
	"context"
	"errors"
	"slices"

	"nightjar/agent/attempt"
	"nightjar/agent/seam"
	"nightjar/internal/imageref"
	"nightjar/internal/input"
	"nightjar/store"
	"nightjar/tuner"
)

// LineUp lists a bisection's images, and makes its two ends. Unless it is the last try, a failed lookup is an error.
func (f *Preflight) LineUp(ctx context.Context, order attempt.LineUp, lastTry bool) (attempt.LinedUp, error) {
	images, err := f.lineUp(ctx, order, lastTry)
	if input.IsError(err) || err != nil && lastTry && ctx.Err() == nil {
		return attempt.LinedUp{Refusal: err.Error()}, nil
	}
	return attempt.LinedUp{Images: images}, err
}

// Between lists the images after one and before another. Those that are in no order are an input.Error.
func (f *Preflight) Between(ctx context.Context, good, bad string) ([]string, error) {
	if f.Registry == nil {
		return nil, input.Errorf("there is no registry to ask")
	}
	return f.Registry.Between(ctx, good, bad)
}

func (f *Preflight) lineUp(ctx context.Context, order attempt.LineUp, lastTry bool) ([]store.BisectedImage, error) {
	var names []string
	if !order.EndsOnly {
		var err error
		if names, err = f.Between(ctx, order.Good, order.Bad); err != nil {
			return nil, err
		}
	}
	names = slices.Concat([]string{order.Good}, names, []string{order.Bad})
	images := make([]store.BisectedImage, len(names))
	for i, name := range names {
		images[i] = store.BisectedImage{Image: name, Ahead: !order.EndsOnly}
	}
	base, err := f.Repo.At(ctx, order.Base)
	if err != nil {
		return nil, err
	}
	for _, key := range order.Keys {
		r, _ := base.Recipe(key)
		ahead := names[1:]
		if !tuner.SameImage(r.Image, order.Good) && !order.EndsOnly {
			if ahead, err = f.Between(ctx, r.Image, order.Bad); err != nil && !input.IsError(err) {
				return nil, err
			}
		}
		for i, image := range images {
			images[i].Ahead = image.Ahead && slices.ContainsFunc(ahead, func(a string) bool {
				return tuner.SameImage(a, image.Image)
			})
		}
	}
	for _, i := range []int{0, len(images) - 1} {
		end := attempt.MakeImage{Workspace: order.Workspace, Recipe: order.Recipe, Image: images[i]}
		if images[i], err = f.MakeImage(ctx, end, lastTry); err != nil {
			return nil, err
		}
		if images[i].Standing == store.ImageBroken {
			return nil, input.Errorf("%s", images[i].Note)
		}
	}
	return images, nil
}

// MakeImage looks an image up, pins it where the recipe can, and commits it to the base.
// Unless it is the last try, a failed lookup is an error.
func (f *Preflight) MakeImage(ctx context.Context, order attempt.MakeImage, lastTry bool) (store.BisectedImage, error) {
	image, r := order.Image, order.Recipe
	broken := func(err error) (store.BisectedImage, error) {
		image.Standing = store.ImageBroken
		image.Note = err.Error()
		return image, nil
	}
	var err error
	if f.Registry != nil {
		image.Build, err = f.Registry.Inspect(ctx, image.Image, r.Arch)
	}
	switch absent := errors.Is(err, seam.ErrNoImage); {
	case err != nil && !absent && (!lastTry || ctx.Err() != nil):
		return image, err
	case tuner.SameImage(image.Image, r.Image): // the cluster may have it still, though the registry has not
		image.Image = r.Image
		image.Edit = order.Base
		return image, nil
	case absent:
		return broken(err)
	}
	base, err := f.Repo.At(ctx, order.Base)
	if err != nil {
		return image, err
	}
	recipes, err := base.Find(order.Keys)
	if err != nil {
		return image, err
	}
	if ref := imageref.Parse(image.Image); ref.Digest == "" && !slices.ContainsFunc(recipes, func(r tuner.Recipe) bool {
		return r.TagOnly
	}) {
		ref.Digest = image.Build.Digest
		image.Image = ref.String()
	}
	applied, err := f.Apply(base, []tuner.Recipe{r}, image.Change())
	if err == nil {
		image.Edit, err = f.commit(ctx, order.Workspace, applied.Edit, "Probe "+image.Image)
	}
	if input.IsError(err) {
		return broken(err)
	}
	return image, err
}
