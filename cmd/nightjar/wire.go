package main

import (
	"context"
	"net/http"
	"os"
	"time"

	"nightjar/agent"
	"nightjar/internal/advisor"
	"nightjar/internal/forges/github"
	localforge "nightjar/internal/forges/local"
	"nightjar/internal/git"
	"nightjar/internal/githubapi"
	"nightjar/internal/official"
	"nightjar/internal/recipes"
	"nightjar/internal/registry"
	"nightjar/internal/runners/actions"
	"nightjar/internal/runners/kubernetes"
	"nightjar/internal/runners/local"
	"nightjar/internal/runners/slurm"
	"nightjar/policies"
	"nightjar/policies/engines"
)

// wire builds the parts that the settings name. It reaches no network.
func wire(ctx context.Context, cfg policies.Config, dir stateDir) (p agent.Parts, err error) {
	p = agent.Parts{Config: cfg, Format: recipes.Detect, Registry: registry.New(cfg.Images, time.Now)}
	if p.Knowledge, err = engines.Load(cfg.Tuning); err != nil {
		return p, err
	}
	remote, err := remoteOf(ctx, cfg)
	if err != nil {
		return p, err
	}
	if err := dir.claim(remote); err != nil {
		return p, err
	}
	executable, err := os.Executable()
	if err != nil {
		return p, err
	}

	var hub *githubapi.Client
	var credentials git.Credentials
	if cfg.Forge.Kind == policies.GitHubForge {
		if !policies.IsURL(remote) {
			remote = git.WorkTree(remote).Origin(ctx)
		}
		if hub, err = githubapi.New(cfg.Forge, remote, githubapi.SystemClock{}, http.DefaultTransport); err != nil {
			return p, err
		}
		remote, credentials = hub.CloneURL, hub.Credentials
	}
	clone, err := git.Open(ctx, dir.path("clone"), remote, credentials)
	if err != nil {
		return p, err
	}
	p.Clone, p.Forge = clone, localforge.New(dir.path("pulls"), clone)
	if hub != nil {
		forge := github.New(hub)
		p.Forge, p.Community = forge, forge
	}

	switch cfg.Runner.Kind {
	case policies.ActionsRunner:
		runner := actions.New(cfg.Runner.Actions, dir.path("actions"), hub, clone)
		p.Runner, p.Sweeps = runner, runner
	case policies.SlurmRunner:
		p.Runner = slurm.New(cfg, dir.path("jobs"), clone, executable)
	case policies.KubernetesRunner:
		p.Runner = kubernetes.New(cfg, dir.path("jobs"), clone)
	case policies.LocalRunner:
		runner := local.New(cfg, dir.path("jobs"), clone, executable)
		p.Runner, p.Restore = runner, runner.Restore
	}
	p.Officials = official.New(cfg.Official, dir.path("official"), time.Now)
	if cfg.Advisor.Model != "" {
		p.Advisor = advisor.New(cfg.Advisor)
	}
	return p, nil
}
