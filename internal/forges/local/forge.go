// Package local is the forge of a cluster without GitHub. A pull request is a
// branch in the repository and a Markdown file. People merge it with git, and
// close it by deleting the branch.
package local

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"nightjar/agent/seam"
	"nightjar/internal/git"
	"nightjar/internal/keylock"
	"nightjar/tuner"
)

// Forge keeps pull requests as files in a folder.
type Forge struct {
	dir   string
	clone *git.Clone
}

// New returns the forge whose files are in dir, an absolute path.
func New(dir string, clone *git.Clone) *Forge { return &Forge{dir, clone} }

// Observe looks at the repository for a merge or a deleted branch.
func (f *Forge) Observe(ctx context.Context, ref seam.PullRef) (seam.Pull, error) {
	unlock, err := f.lock(ctx, ref)
	if err != nil {
		return seam.Pull{}, err
	}
	defer unlock()
	r, err := f.find(ref)
	if err != nil {
		return seam.Pull{}, err
	}
	if err := f.refresh(ctx, r); err != nil {
		return seam.Pull{}, err
	}
	return f.pull(r), f.write(r)
}

// Ensure writes the pull request's file.
func (f *Forge) Ensure(ctx context.Context, d seam.Desired) (seam.Pull, error) {
	unlock, err := f.lock(ctx, d.PullRef)
	if err != nil {
		return seam.Pull{}, err
	}
	defer unlock()
	r, err := f.find(d.PullRef)
	if errors.Is(err, seam.ErrNoPull) && d.Number == 0 && d.State.Live() {
		r, err = &record{Branch: d.Branch, Base: d.Base, State: d.State}, nil
	}
	if err != nil {
		return seam.Pull{}, err
	}
	if r.State.Live() {
		r.Base = cmp.Or(d.Base, r.Base) // it follows a base that has been renamed
	}
	if err := f.refresh(ctx, r); err != nil {
		return seam.Pull{}, err
	}
	r.Title, r.Body = cmp.Or(d.Title, r.Title), cmp.Or(d.Body, r.Body)
	if r.State.Live() {
		r.State = cmp.Or(d.State, r.State)
	}
	for _, c := range d.Comments {
		if i := slices.IndexFunc(r.Comments, func(old comment) bool { return old.Marker == c.Marker }); i >= 0 {
			r.Comments[i].Body = c.Body
		} else {
			r.Comments = append(r.Comments, comment(c))
		}
	}
	if r.Number == 0 {
		// The number is taken only once the record is written.
		unlock, err := keylock.Paths.Lock(ctx, f.dir)
		if err != nil {
			return seam.Pull{}, err
		}
		defer unlock()
		if r.Number, err = f.nextNumber(); err != nil {
			return seam.Pull{}, err
		}
	}
	return f.pull(r), f.write(r)
}

// lock waits for the other calls about a pull request's branch.
func (f *Forge) lock(ctx context.Context, ref seam.PullRef) (unlock func(), err error) {
	if ref.Branch == "" {
		if r, err := f.find(ref); err == nil {
			ref.Branch = r.Branch
		}
	}
	return keylock.Paths.Lock(ctx, f.dir+"/"+ref.Branch)
}

// refresh brings a live pull request's head and state up to date.
func (f *Forge) refresh(ctx context.Context, r *record) error {
	if !r.State.Live() {
		return nil
	}
	head, err := f.clone.Head(ctx, r.Branch)
	if err != nil {
		return err
	}
	before := r.Head
	if head != "" && head != r.Head {
		if r.Head, err = f.clone.Fetch(ctx, "refs/heads/"+r.Branch); err != nil {
			return err
		}
	}
	if r.Head == "" {
		r.State = tuner.PullClosed
		return nil
	}
	// The base is read after the branch, since people merge first and delete second.
	base, err := f.clone.Fetch(ctx, "refs/heads/"+r.Base)
	if errors.Is(err, git.ErrNoRef) {
		// Without its base there is no telling a merge from a refusal, until Ensure names another.
		return nil
	}
	if err != nil {
		return err
	}
	l, err := f.clone.Landing(ctx, r.Head, base, r.Branch)
	if err != nil {
		return err
	}
	gone := head == ""
	if l.Contained && before != "" && before != r.Head {
		// The branch was rebased and merged, or else reset to the base, which empties it.
		if l, err = f.clone.Landing(ctx, before, base, r.Branch); err != nil {
			return err
		}
		l.Contained, gone = l.Contained || l.Named, true
	}
	switch {
	// Nobody was asked to merge a draft, so its edits alone may be someone else's work.
	case l.Contained, l.SameEdits && (l.Named || gone || r.State == tuner.PullOpen):
		r.State = tuner.PullMerged
	case gone:
		r.State = tuner.PullClosed
	}
	return nil
}
