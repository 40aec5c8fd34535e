package inferencex

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"nightjar/agent"
	"nightjar/internal/input"
	"nightjar/internal/recipes/inferencex/script"
	"nightjar/policies"
	"nightjar/tuner"
)

// The lint rules.
const (
	ruleChangelogMissing agent.Rule = "changelog-missing"
	ruleChangelogHistory agent.Rule = "changelog-history"
	ruleChangelogLink    agent.Rule = "changelog-link"
	ruleChangelogFormat  agent.Rule = "changelog-format"
	ruleParity           agent.Rule = "parity"
	ruleChatTemplate     agent.Rule = "chat-template"
	ruleOnePerLine       agent.Rule = "one-per-line"
	ruleForbiddenFlag    agent.Rule = "forbidden-flag"
	ruleLocalImage       agent.Rule = "local-image"
	ruleUnreadable       agent.Rule = "unreadable"
)

func finding(rule agent.Rule, f fault) agent.Finding {
	return agent.Finding{Rule: rule, File: f.file, Line: max(f.line, 1), Message: f.text}
}

// Lint reports the faults that head has and base has not. A placeholder is no
// link, so it is reported even before the pull request exists.
func (Format) Lint(base, head fs.FS, link agent.PullLink) ([]agent.Finding, error) {
	after, err := open(head)
	if e, ok := errors.AsType[*input.Error](err); ok && e.File != "" {
		return []agent.Finding{finding(ruleUnreadable, faultOf(e.File, e))}, nil
	} else if err != nil {
		return nil, err
	}
	before, err := open(base)
	if input.IsError(err) {
		// Without a readable base, everything in the head is new.
		before = &repository{layout: after.layout, tree: base}
	} else if err != nil {
		return nil, err
	}
	keys := after.keys()
	faults, changed := make([][]agent.Finding, len(keys)), make([]bool, len(keys))
	inParallel(len(keys), func(i int) { faults[i], changed[i] = lintRecipe(before, after, keys[i]) })
	var needed []*entry
	for i, key := range keys {
		if changed[i] {
			needed = append(needed, after.entries[key])
		}
	}
	found, err := lintChangelog(before, after, needed, link)
	found = append(found, slices.Concat(faults...)...)
	slices.SortFunc(found, func(a, b agent.Finding) int {
		return cmp.Or(cmp.Compare(a.File, b.File), a.Line-b.Line, cmp.Compare(a.Rule, b.Rule), cmp.Compare(a.Message, b.Message))
	})
	return slices.Compact(found), err
}

// lintRecipe returns a recipe's new faults, and whether it runs differently.
func lintRecipe(before, after *repository, key tuner.Key) (found []agent.Finding, changed bool) {
	next, old := after.resolve(after.entries[key]), &recipe{entry: &entry{}}
	whole := after.exists(after.path("runners"))
	if e := before.entries[key]; e != nil {
		old, whole = before.resolve(e), whole || len(before.files(e)) > 0
	}
	for rule, check := range map[agent.Rule]func(*recipe) []mismatch{
		ruleParity: (*recipe).outOfStep, ruleChatTemplate: (*recipe).untemplated, ruleForbiddenFlag: (*recipe).forbidden,
		ruleLocalImage: (*recipe).localImage, ruleUnreadable: func(rec *recipe) []mismatch { return rec.unreadable(whole) },
	} {
		for _, f := range newFaults(check(old), check(next)) {
			found = append(found, finding(rule, f))
		}
	}
	for _, f := range newlyCrowded(old, next) {
		found = append(found, finding(ruleOnePerLine, f))
	}
	return found, old.key == "" || before.fingerprint(old) != after.fingerprint(next)
}

func newFaults(before, after []mismatch) []fault {
	var found []fault
	for _, m := range after {
		if !slices.ContainsFunc(before, func(old mismatch) bool { return old.identity == m.identity }) && !slices.Contains(found, m.fault) {
			found = append(found, m.fault)
		}
	}
	return found
}

func (rec *recipe) localImage() []mismatch {
	image := rec.field("image")
	if !isLocalImage(image) {
		return nil
	}
	return []mismatch{{fault{rec.master, rec.Get("image").Line, "the image " + image + " is a local file; name one in a public registry"}, image}}
}

// unreadable lists what would stop upstream's own tools. A missing file counts
// only in a tree that is known to be whole.
func (rec *recipe) unreadable(whole bool) []mismatch {
	var found []mismatch
	for _, f := range rec.faults {
		if !strings.HasPrefix(f.text, unknownScenario) {
			found = append(found, mismatch{f, f.text})
		}
	}
	for _, g := range rec.gaps {
		if g.kind == brokenFile {
			found = append(found, mismatch{g.fault, "broken"})
		} else if g.kind == missingFile && whole {
			found = append(found, mismatch{fault{rec.master, rec.Line, fmt.Sprintf("%s runs %s, which is missing; add it", rec.key, g.file)}, "missing"})
		}
	}
	return found
}

// untemplated lists where speculation is measured on raw prompts, whose drafts
// are accepted at rates that no real traffic sees. Agentic replays always chat.
func (rec *recipe) untemplated() []mismatch {
	var found []mismatch
	for _, p := range rec.served {
		drafts := flagsOf(p.settings).speculates()
		if p.Dataset == tuner.Agentic || !drafts && p.Speculation == "" {
			continue
		}
		identity := fmt.Sprint(drafts, p.Speculation)
		if p.run != nil {
			for _, c := range p.run.Commands {
				if isClient(c) && !slices.ContainsFunc(c.Words, asksForChat) {
					found = append(found, mismatch{fault{p.source.file, c.Line, "speculative decoding is benchmarked without a chat template; pass --use-chat-template to the benchmark client"}, identity})
				}
			}
		}
		if len(p.variants) > 0 {
			if f, ok := p.variants[0].untemplated(rec.field("srt-recipe-dir") != ""); ok {
				found = append(found, mismatch{f, identity + topologyOf(p.Point)})
			}
		}
	}
	return found
}

func isClient(c script.Command) bool {
	return c.Words[0] == "run_benchmark_serving" || slices.ContainsFunc(c.Words, func(word string) bool { return strings.HasSuffix(word, "benchmark_serving.py") })
}

func asksForChat(word string) bool {
	return word == "--use-chat-template" || word == "--dsv4" || word == "openai-chat" || strings.HasSuffix(word, "/chat/completions")
}

// untemplated relies on the defaults: srt-slurm's own client uses the template,
// a fragment has it set for it, and a complete single-node recipe must ask.
func (v *variant) untemplated(fragment bool) (fault, bool) {
	benchmark := v.Get("benchmark")
	at := cmp.Or(benchmark.Get("use_chat_template"), benchmark.Get("env", "USE_CHAT_TEMPLATE"))
	name := "benchmark.use_chat_template"
	if benchmark.Get("use_chat_template") == nil {
		name = "benchmark.env.USE_CHAT_TEMPLATE"
	}
	mustAsk := !fragment && strings.HasSuffix(benchmark.Get("command").String(), "srt_fixed_sequence.sh")
	return fault{v.file, cmp.Or(at, benchmark).At(), "speculative decoding is benchmarked without a chat template; set " + name + " to true"}, !at.Bool() && (at != nil || mustAsk)
}

// forbidden lists the settings that game the benchmark.
func (rec *recipe) forbidden() []mismatch {
	var found []mismatch
	seen := map[string]bool{}
	for _, p := range rec.served {
		// Agentic speculation must fix its acceptance, unless upstream does that for it.
		fixesAcceptance := p.Dataset == tuner.Agentic && p.row.Get("srt-recipe") == nil
		check := func(s policies.Setting, value, file string, line func() int) {
			identity := fmt.Sprint(p.Dataset, " ", script.Normal(string(s)), "=", value)
			if seen[file+identity] {
				return
			}
			seen[file+identity] = true
			why, marked := policies.Builtin().Marks(policies.Forbidden, rec.engine(), s, value)
			if marked && (!fixesAcceptance || !strings.Contains(why, "acceptance")) {
				found = append(found, mismatch{fault{file, line(), fmt.Sprintf("%s is forbidden: %s; remove it", s.Name(), why)}, identity})
			}
		}
		if p.run != nil && p.run.Server != nil {
			eachSetting(p.settings, func(s policies.Setting, value string) {
				check(s, value, p.source.file, func() int { return p.run.Server.LineOf(s.Name()) })
			})
		}
		for _, v := range p.variants {
			for _, r := range v.roles {
				eachSetting(r.Settings, func(s policies.Setting, value string) {
					check(s, value, v.file, func() int { return v.lineOf(r, s.Name()) })
				})
			}
		}
		for _, value := range p.row.settings("SYNTHETIC_ACCEPTANCE") {
			if p.Dataset != tuner.Agentic && value != "false" {
				found = append(found, mismatch{fault{rec.master, p.row.Line, "SYNTHETIC_ACCEPTANCE is forbidden on fixed sequences: it fakes the acceptance of draft tokens; remove it"}, "synthetic"})
			}
		}
	}
	return found
}

func eachSetting(s tuner.Settings, visit func(policies.Setting, string)) {
	for name, value := range s.Args {
		visit(policies.Setting(name), value)
	}
	for name, value := range s.Env {
		visit(policies.Variable(name), value)
	}
}

func (v *variant) lineOf(r role, name string) int {
	args := v.Get(r.args...)
	return cmp.Or(args.Get(name), args.Get(strings.Split(name, ".")...), v.Get(sharedEnv, name), v.Get(r.env...).Get(name), args).At()
}

// crowded is a line of a script with several of the server's arguments.
type crowded struct {
	fault
	settings []script.Setting
}

func (rec *recipe) crowdedLines() []crowded {
	var found []crowded
	for _, p := range rec.served {
		if p.run == nil || p.run.Server == nil {
			continue
		}
		lines := p.run.Server.Lines()
		for _, line := range slices.Sorted(maps.Keys(lines)) {
			if settings := lines[line]; len(settings) > 1 {
				text := fmt.Sprintf("--%s and --%s share a line; give each of the server's arguments its own", settings[0].Name, settings[1].Name)
				found = append(found, crowded{fault{p.source.file, line, text}, settings})
			}
		}
	}
	return found
}

// newlyCrowded leaves out a line that was as crowded before, even if a value
// or a name on it has changed.
func newlyCrowded(old, next *recipe) []fault {
	before := old.crowdedLines()
	var found []fault
	for _, line := range next.crowdedLines() {
		if !slices.ContainsFunc(before, line.descendsFrom) && !slices.Contains(found, line.fault) {
			found = append(found, line.fault)
		}
	}
	return found
}

func (c crowded) descendsFrom(old crowded) bool {
	kept := 0
	for _, s := range c.settings {
		if slices.ContainsFunc(old.settings, func(o script.Setting) bool { return o.Name == s.Name }) {
			kept++
		}
	}
	sameValues := slices.EqualFunc(c.settings, old.settings, func(a, b script.Setting) bool { return a.Value == b.Value })
	return kept == len(c.settings) || sameValues && (kept > 0 || c.line == old.line) || kept == len(c.settings)-1 && len(c.settings) == len(old.settings) && c.line == old.line
}
