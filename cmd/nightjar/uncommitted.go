package main

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"nightjar/internal/git"
	"nightjar/internal/report"
	"nightjar/policies"
)

// warnUncommitted points out edits that a night will not see.
func (a *app) warnUncommitted(ctx context.Context, s *session) {
	if warning := a.uncommitted(ctx, s); warning != "" {
		fmt.Fprintln(a.stderr, "warning:", warning)
	}
}

func (a *app) uncommitted(ctx context.Context, s *session) string {
	root, err := remoteOf(ctx, s.config)
	if err != nil || policies.IsURL(root) {
		return ""
	}
	files, _ := git.WorkTree(root).Uncommitted(ctx) // a bare repository has none
	settings, _ := filepath.Abs(a.configPath())
	knowledge, _ := filepath.Abs(cmp.Or(s.config.Tuning.Knowledge, settings))
	files = slices.DeleteFunc(files, func(name string) bool {
		const separator = string(filepath.Separator)
		return slices.ContainsFunc([]string{settings, knowledge, string(s.dir)}, func(own string) bool {
			return strings.HasPrefix(filepath.Join(root, name)+separator, own+separator)
		})
	})
	if len(files) == 0 {
		return ""
	}
	return "nights read the base commit, and ignore uncommitted edits to " + report.Line(report.Few(files, 3))
}
