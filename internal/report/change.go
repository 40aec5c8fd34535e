package report

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"nightjar/internal/imageref"
	"nightjar/internal/shellword"
	"nightjar/store"
	"nightjar/tuner"
)

// verbs words the parts of a change in one language.
type verbs struct {
	image, rename, set, enable, unset, when, and, then string
	add, inCopy, run, drop                             string
}

var (
	english = verbs{"move to %s", "rename %s to %s", "set %s to %s", "turn on %s", "remove %s", " where %s", ", ", "; ",
		"add %s", " as a copy, and there ", "run %s at %s", "drop %s"}
	chinese = verbs{"镜像更新为 %s", "将 %s 重命名为 %s", "将 %s 设为 %s", "启用 %s", "移除 %s", "（条件：%s）", "，", "；",
		"新增 %s", "，并在该副本中", "%s 的并发设为 %s", "移除 %s"}
)

func (v verbs) of(c tuner.Change) string {
	var parts []string
	add := func(format string, args ...any) { parts = append(parts, fmt.Sprintf(format, args...)) }
	if c.New != nil {
		// The rest is done to the new recipe, and not to the one that it copies.
		key := c.New.Key
		if c.New = nil; c.Empty() {
			return fmt.Sprintf(v.add, key)
		}
		return fmt.Sprintf(v.add, key) + v.inCopy + v.of(c)
	}
	for _, name := range slices.Sorted(maps.Keys(c.Rows)) {
		if loads := c.Rows[name]; len(loads) > 0 {
			add(v.run, name, tuner.LoadsText(loads))
		} else {
			add(v.drop, name)
		}
	}
	if c.Image != "" {
		image, _, _ := strings.Cut(c.Image, "@")
		add(v.image, image)
	}
	for _, old := range slices.Sorted(maps.Keys(c.Rename)) {
		add(v.rename, old, c.Rename[old])
	}
	for _, name := range slices.Concat(c.Unset, c.UnsetEnv) {
		add(v.unset, name)
	}
	for _, settings := range []map[string]string{c.Set, c.Env} {
		for _, name := range slices.Sorted(maps.Keys(settings)) {
			if settings[name] == tuner.On {
				add(v.enable, name)
			} else {
				add(v.set, name, settings[name])
			}
		}
	}
	text := strings.Join(parts, v.and)
	if len(c.When) > 0 {
		text += fmt.Sprintf(v.when, c.When)
	}
	for _, part := range c.Parts {
		if text != "" {
			text += v.then
		}
		text += v.of(part.Change())
	}
	return text
}

// Keys lists recipes in a few words.
func Keys(keys []tuner.Key) string {
	if len(keys) > 3 {
		return Few(keys, 1)
	}
	return Few(keys, 3)
}

// Aim says in a phrase what an attempt tries.
func Aim(kind store.Kind, change tuner.Change) string {
	switch {
	case kind == store.KindCalibration:
		return "measure the noise"
	case kind == store.KindBisect:
		return "bisect, to find the last good image"
	case !change.Empty():
		return english.of(change)
	case kind == store.KindCheck:
		return "check a commit"
	default:
		return "search for better flags"
	}
}

// AimOf says in a phrase what an attempt tries, or what its bisection has come to.
func AimOf(s store.Summary) string {
	switch found := s.Bisect; {
	case s.Kind != store.KindBisect || found == nil:
		return Aim(s.Kind, s.Change)
	case imageref.Unpinned(s.Change.Image) == imageref.Unpinned(found.LastGood):
		return english.of(s.Change) + ", the last good image"
	default:
		return "bisect, which blames " + found.FirstBad
	}
}

// Describe says in a line what a change does to some recipes.
func Describe(keys []tuner.Key, change tuner.Change) string {
	return Line(Keys(keys) + ": " + english.of(change))
}

// Title returns the title of an attempt's pull request.
func Title(a *store.Attempt) string {
	c := a.Change()
	if c.Image != "" {
		c.Rename, c.Unset, c.UnsetEnv = nil, nil, nil // they only follow from the bump
	}
	if a.Pull == nil || !a.Pull.Style.Chinese {
		return Clip(Describe(a.Keys, c), 240)
	}
	return Clip(Describe(a.Keys, c), 145) + " / " + Clip(Line(chinese.of(c)), 100)
}

// CommitMessage returns the message of the commit that makes an attempt's change.
func CommitMessage(a *store.Attempt) string {
	kind := "perf"
	if a.Change().Image != "" {
		kind = "chore"
	}
	message := fmt.Sprintf("%s(%s): %s", kind, Line(Keys(a.Keys)), Clip(Line(english.of(a.Change())), 200))
	if c := a.Latest(); c != nil && c.Note != "" {
		message += "\n\n" + Line(c.Note)
	}
	return message + "\n\nNightjar-Attempt: " + a.ID.String() + "-" + a.Token
}

// hasBranch reports whether the attempt's branch is there, so that a second run of its change would be a duplicate.
func hasBranch(a *store.Attempt) bool { return a.Pull != nil && a.Pull.Branch != "" && a.Ending == nil }

// Command returns the command that measures an attempt's change again.
func Command(a *store.Attempt) string {
	if hasBranch(a) && a.Kind.Proposes() {
		return shellword.Quote("nightjar", "check", a.Pull.Branch)
	}
	words := []string{"nightjar", "run"}
	for _, key := range a.Keys {
		words = append(words, string(key))
	}
	if a.Kind == store.KindCalibration {
		words = append(words, "--calibrate")
	}
	return shellword.Quote(append(words, a.Change().Words()...)...)
}
