package inferencex

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"nightjar/internal/imageref"
	"nightjar/internal/recipes/inferencex/script"
	"nightjar/policies/engines"
	"nightjar/tuner"
)

func (rec *recipe) localImage() []mismatch {
	image := rec.field("image")
	if !imageref.IsFile(image) {
		return nil
	}
	return []mismatch{{fault{rec.master, rec.Get("image").Line, "the image " + image + " is a local file; name one in a public registry"}, image}}
}

// unreadable lists what would stop upstream's own tools. A missing file counts
// only in a tree that is known to be whole.
func (rec *recipe) unreadable(whole bool) []mismatch {
	var found []mismatch
	for _, f := range rec.faults {
		if !strings.HasPrefix(f.text, unsupported) {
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
		check := func(s engines.Setting, value, file string, line func() int) {
			identity := fmt.Sprint(p.Dataset, " ", script.Normal(string(s)), "=", value)
			if seen[file+identity] {
				return
			}
			seen[file+identity] = true
			why, marked := engines.Builtin().Marks(engines.Forbidden, rec.engine(), s, value)
			if marked && (!fixesAcceptance || !strings.Contains(why, "acceptance")) {
				found = append(found, mismatch{fault{file, line(), fmt.Sprintf("%s is forbidden: %s; remove it", s.Name(), why)}, identity})
			}
		}
		if p.run != nil && p.run.Server != nil {
			eachSetting(p.settings, func(s engines.Setting, value string) {
				check(s, value, p.source.file, func() int { return p.run.Server.LineOf(s.Name()) })
			})
		}
		for _, v := range p.variants {
			for _, r := range v.roles {
				eachSetting(r.Settings, func(s engines.Setting, value string) {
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

func eachSetting(s tuner.Settings, visit func(engines.Setting, string)) {
	for name, value := range s.Args {
		visit(engines.Setting(name), value)
	}
	for name, value := range s.Env {
		visit(engines.Variable(name), value)
	}
}

func (v *variant) lineOf(r role, name string) int {
	args := v.Get(r.args...)
	return cmp.Or(args.Get(name), args.Get(strings.Split(name, ".")...), v.Get(sharedEnv, name), v.Get(r.env...).Get(name), args).At()
}
