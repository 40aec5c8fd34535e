package inferencex

import (
	"bytes"
	"cmp"
	"errors"
	"io/fs"
	"slices"

	"nightjar/agent/seam"
	"nightjar/internal/input"
	"nightjar/internal/list"
	"nightjar/tuner"
)

// The lint rules.
const (
	ruleChangelogMissing seam.Rule = "changelog-missing"
	ruleChangelogHistory seam.Rule = "changelog-history"
	ruleChangelogFormat  seam.Rule = "changelog-format"
	ruleParity           seam.Rule = "parity"
	ruleChatTemplate     seam.Rule = "chat-template"
	ruleOnePerLine       seam.Rule = "one-per-line"
	ruleStrayWord        seam.Rule = "stray-word"
	ruleForbiddenFlag    seam.Rule = "forbidden-flag"
	ruleAcceptance       seam.Rule = "golden-acceptance"
	ruleLocalImage       seam.Rule = "local-image"
	ruleUnreadable       seam.Rule = "unreadable"
)

func finding(rule seam.Rule, f fault) seam.Finding {
	return seam.Finding{Rule: rule, File: f.file, Line: max(f.line, 1), Message: f.text}
}

// Lint reports the faults that head has and base has not. A placeholder is no
// link, so it is reported even before the pull request exists.
func (Format) Lint(base, head fs.FS, link seam.PullLink) ([]seam.Finding, error) {
	after, err := open(head, new(parsed))
	if e, ok := errors.AsType[*input.Error](err); ok && e.File != "" {
		return []seam.Finding{finding(ruleUnreadable, faultOf(e.File, e))}, nil
	} else if err != nil {
		return nil, err
	}
	before, err := open(base, after.parsed)
	if input.IsError(err) {
		// Without a readable base, everything in the head is new.
		before = &repository{layout: after.layout, tree: base}
	} else if err != nil {
		return nil, err
	}
	keys := after.keys()
	faults, changed := make([][]seam.Finding, len(keys)), make([]bool, len(keys))
	inParallel(len(keys), func(i int) { faults[i], changed[i] = lintRecipe(before, after, keys[i]) })
	var needed []*entry
	for i, key := range keys {
		if changed[i] {
			needed = append(needed, after.entries[key])
		}
	}
	found, err := lintChangelog(before, after, needed, link)
	found = append(found, slices.Concat(faults...)...)
	slices.SortFunc(found, func(a, b seam.Finding) int {
		return cmp.Or(cmp.Compare(a.File, b.File), a.Line-b.Line, cmp.Compare(a.Rule, b.Rule), cmp.Compare(a.Message, b.Message))
	})
	return slices.Compact(found), err
}

// lintRecipe returns a recipe's new faults, and whether it runs differently.
func lintRecipe(before, after *repository, key tuner.Key) (found []seam.Finding, changed bool) {
	next, old := after.resolve(after.entries[key]), &recipe{entry: &entry{}}
	whole := after.exists(after.path("runners"))
	if e := before.entries[key]; e != nil {
		old, whole = before.resolve(e), whole || len(before.files(e)) > 0
	}
	for rule, check := range map[seam.Rule]func(*recipe) []mismatch{
		ruleParity: (*recipe).outOfStep, ruleChatTemplate: (*recipe).untemplated, ruleForbiddenFlag: (*recipe).forbidden,
		ruleStrayWord:  (*recipe).strayWords,
		ruleLocalImage: (*recipe).localImage, ruleUnreadable: func(rec *recipe) []mismatch { return rec.unreadable(whole) },
	} {
		for _, f := range newFaults(check(old), check(next)) {
			found = append(found, finding(rule, f))
		}
	}
	for _, f := range newFaults(before.misaccepted(old), after.misaccepted(next)) {
		found = append(found, finding(ruleAcceptance, f))
	}
	for _, f := range newlyCrowded(old, next) {
		if old.key == "" && before.sameText(after, f.file) {
			continue // a new recipe may share a script as it is
		}
		found = append(found, finding(ruleOnePerLine, f))
	}
	return found, old.key == "" || before.fingerprint(old) != after.fingerprint(next)
}

func (r *repository) sameText(other *repository, name string) bool {
	ours, err := fs.ReadFile(r.tree, name)
	theirs, otherErr := fs.ReadFile(other.tree, name)
	return err == nil && otherErr == nil && bytes.Equal(ours, theirs)
}

func newFaults(before, after []mismatch) []fault {
	var found []fault
	for _, m := range after {
		if !slices.ContainsFunc(before, func(old mismatch) bool { return old.identity == m.identity }) {
			found = list.AppendNew(found, m.fault)
		}
	}
	return found
}
