package agent

import (
	"cmp"
	"context"
	"errors"
	"maps"

	"nightjar/agent/attempt"
	"nightjar/agent/repo"
	"nightjar/agent/seam"
	"nightjar/internal/input"
	"nightjar/store"
	"nightjar/tuner"
)

// newBisection returns an attempt that looks for the image to blame, or else why the request makes no sense.
func (k *kit) newBisection(ctx context.Context, base *repo.Base, r tuner.Recipe, request store.Request) (*task, error) {
	t := k.newAttempt(store.KindBisect, []tuner.Recipe{r}, request.Change)
	t.Bisect(request.Good, nil)
	good, bad := cmp.Or(request.Good, r.Image), request.Change.Image
	switch {
	case r.Image == "":
		return t, input.Errorf("%s names no image, so there is none to bisect", r.Key)
	case tuner.SameImage(good, bad):
		return t, input.Errorf("%s cannot be both good and bad; name an older image with --good", bad)
	}
	for _, image := range []string{good, bad} {
		if _, err := k.preflight.Apply(base.Snapshot, []tuner.Recipe{r}, tuner.Change{Image: image}); err != nil {
			return t, err
		}
	}
	_, err := k.preflight.Between(ctx, good, bad)
	return t, err
}

// earlierBisection finds the attempt that a repeated request stands for: one that is unfinished, or of the
// recipe as it is.
func (l *loop) earlierBisection(t *task) (store.ID, error) {
	asked := t.Bisections[0]
	return store.Read(l.Store, func(tx *store.Tx) store.ID {
		for _, id := range tx.AttemptsOn(asked.Key) {
			old := tx.Attempt(id)
			if old != nil && len(old.Bisections) > 0 && old.By != "" && old.Bisections[0].Good == asked.Good &&
				old.Bisections[0].Bad == asked.Bad &&
				(!old.State.Finished() || maps.Equal(old.Fingerprints, t.Fingerprints)) {
				return id
			}
		}
		return 0
	})
}

// lookUpImages returns the errand of an action that asks the registry, or nil for any other.
func (k *kit) lookUpImages(t *task, action attempt.Action) workErrand {
	lastTry := t.work.failures >= 2
	var ask func(context.Context) (take func(), err error)
	switch action := action.(type) {
	case attempt.LineUp:
		ask = func(ctx context.Context) (func(), error) {
			lined, err := k.preflight.LineUp(ctx, action, lastTry)
			return func() { t.LinedUp(lined) }, err
		}
	case attempt.MakeImage:
		ask = func(ctx context.Context) (func(), error) {
			image, err := k.preflight.MakeImage(ctx, action, lastTry)
			return func() { t.MadeImage(action.Index, image) }, err
		}
	case attempt.Resolve:
		ask = func(ctx context.Context) (func(), error) {
			build, err := k.Registry.Inspect(ctx, action.Image, "")
			gone := errors.Is(err, seam.ErrNoImage)
			if gone || lastTry && ctx.Err() == nil {
				err = nil
			}
			return func() { t.Resolved(build.Digest, gone) }, err
		}
	default:
		return nil
	}
	return func(ctx context.Context) (func(bool), error) {
		take, err := ask(ctx)
		return func(current bool) {
			if current {
				take()
			}
		}, err
	}
}
