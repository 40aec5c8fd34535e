package inferencex

import (
	"errors"
	"io/fs"
	"nightjar/agent"
	"nightjar/tuner"
)

// Edit is not supported yet.
func (Format) Edit(fs.FS, []tuner.Key, tuner.Change, agent.PullLink) (agent.Edit, error) {
	return agent.Edit{}, errors.ErrUnsupported
}

// Lint is not supported yet.
func (Format) Lint(_, _ fs.FS, _ agent.PullLink) ([]agent.Finding, error) {
	return nil, errors.ErrUnsupported
}
