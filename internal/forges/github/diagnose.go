package github

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"nightjar/internal/githubapi"
)

// Diagnose tests the credential and each permission that pull requests need.
// It changes nothing, and stops at a fault that would fail all later checks.
func (f *Forge) Diagnose(ctx context.Context) []githubapi.Check {
	var checks []githubapi.Check
	for _, check := range []func(context.Context) githubapi.Check{f.checkCredential, f.checkRepository} {
		checks = append(checks, check(ctx))
		if checks[len(checks)-1].Err != nil {
			return checks
		}
	}
	return append(checks,
		f.api.MayWrite(ctx, "Contents", "git/refs"),
		f.api.MayWrite(ctx, "Pull requests", "pulls"),
		f.checkCollaborators(ctx))
}

func (f *Forge) checkCredential(ctx context.Context) githubapi.Check {
	self, err := f.api.Self(ctx)
	switch {
	case githubapi.Status(err) == http.StatusUnauthorized:
		err = errors.New("GitHub does not accept it; it may have expired, so make a new one")
	case self.Login == "github-actions[bot]":
		err = errors.New("this is a workflow's own token, whose pushes and labels start no sweep; use an App or a personal access token")
	}
	return githubapi.Check{Name: "GitHub credential", Detail: "acts as " + self.Login, Err: err}
}

func (f *Forge) checkRepository(ctx context.Context) githubapi.Check {
	repo, err := f.api.Repository(ctx)
	switch {
	case githubapi.Status(err) == http.StatusNotFound:
		err = fmt.Errorf("%s does not exist or is hidden from the credential; grant it access, or set forge.repository", f.api.FullName())
	case repo.GetArchived():
		err = fmt.Errorf("%s is archived and takes no pull requests; unarchive it", f.api.FullName())
	}
	return githubapi.Check{Name: "GitHub repository", Detail: repo.GetFullName(), Err: err}
}

func (f *Forge) checkCollaborators(ctx context.Context) githubapi.Check {
	self, err := f.api.Self(ctx)
	if err == nil {
		_, err = f.mayWrite(ctx, self.Login)
	}
	if githubapi.Status(err) == http.StatusForbidden {
		err = errors.New("the credential cannot see who may write, so no command is obeyed; give its account write access and grant Metadata: read")
	}
	return githubapi.Check{Name: "GitHub permission: Metadata", Detail: "read", Err: err}
}
