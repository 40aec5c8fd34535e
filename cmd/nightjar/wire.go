package main

import (
	"context"
	"os"

	"nightjar/agent"
	localforge "nightjar/internal/forges/local"
	"nightjar/internal/git"
	"nightjar/internal/official"
	"nightjar/internal/recipes"
	"nightjar/internal/registry"
	"nightjar/internal/runners/local"
	"nightjar/policies"
)

// wire builds the parts that the settings name. It reaches no network.
func wire(ctx context.Context, cfg policies.Config, dir stateDir) (p agent.Parts, err error) {
	p = agent.Parts{Config: cfg, Format: recipes.Detect, Registry: registry.New(cfg.Images)}
	if p.Knowledge, err = policies.LoadKnowledge(cfg.Tuning); err != nil {
		return p, err
	}
	remote, err := remoteOf(ctx, cfg)
	if err != nil {
		return p, err
	}
	executable, err := os.Executable()
	if err != nil {
		return p, err
	}
	clone, err := git.Open(ctx, dir.path("clone"), remote, nil)
	if err != nil {
		return p, err
	}
	p.Clone = clone
	p.Forge = localforge.New(dir.path("pulls"), clone)
	p.Runner = local.New(cfg, dir.path("jobs"), clone, executable)
	if cfg.Official.Kind != policies.LedgerOfficial {
		p.Officials = official.New(cfg.Official, dir.path("official"))
	}
	return p, nil
}
