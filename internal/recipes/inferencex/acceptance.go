package inferencex

import (
	"bytes"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"nightjar/internal/recipes/dotted"
	"nightjar/policies/engines"
	"nightjar/tuner"
)

// An agentic replay's prompts are synthetic, so its drafts are accepted at a
// simulated rate, which must be the golden one for the model and draft depth.

// The settings that simulate acceptance.
const (
	sglangLength engines.Setting = "$SGLANG_SIMULATE_ACC_LEN"
	vllmLength   engines.Setting = "speculative-config.synthetic_acceptance_length"
	trtllmDrafts engines.Setting = "$TLLM_SPEC_DECODE_FORCE_NUM_ACCEPTED_TOKENS"
	atomLength   engines.Setting = "spec-decode-acceptance-length"
	atomRate     engines.Setting = "spec-decode-acceptance-rate"
	// masterLength is a row's, and a launcher writes it into the recipe.
	masterLength engines.Setting = "$SYNTHETIC_ACCEPTANCE_LENGTH"
)

// depths are the settings that say how many tokens are drafted.
var depths = []engines.Setting{
	"speculative-config.num_speculative_tokens", "speculative-num-steps", "num-speculative-tokens",
	"speculative-config.max_draft_len", "speculative-config.num_nextn_predict_layers", "speculative-dspark-block-size",
}

// valueOf finds a setting, a dotted one also within its flag's JSON.
func valueOf(s tuner.Settings, name engines.Setting) string {
	if name.IsVariable() {
		return s.Env[name.Name()]
	}
	head, keys := dotted.Split(name.Name())
	var inner string
	for given, value := range s.Args {
		if dotted.SameKey(given, name.Name()) {
			return value
		} else if dotted.SameKey(given, head) {
			inner, _ = dotted.Get(value, keys...)
		}
	}
	return strings.Trim(inner, `"`)
}

// simulation is how one server that drafts tokens has them accepted.
type simulation struct {
	point   served
	role    string // empty where the point has one server
	line    int
	depth   int
	curve   curve
	setting engines.Setting // empty if acceptance is not simulated
	value   string
}

// golden returns the value that the setting must have.
func (s simulation) golden() (string, bool) {
	mode := append(s.point.row.settings("THINKING_MODE"), s.point.settings.Env["THINKING_MODE"])[0]
	length, ok := s.curve.at(mode, s.depth)
	if s.setting == trtllmDrafts || s.setting == atomRate {
		length-- // these leave out the token that the model itself gives
	}
	if s.setting == atomRate {
		length /= float64(s.depth)
	}
	return strconv.FormatFloat(math.Round(length*1e4)/1e4, 'f', -1, 64), ok
}

// wrong reports whether the value is a number, and not the golden one.
func (s simulation) wrong() bool {
	text, known := s.golden()
	want, _ := strconv.ParseFloat(text, 64) // it was formatted just now
	got, err := strconv.ParseFloat(s.value, 64)
	return err == nil && (!known || math.Abs(got-want) > 0.001)
}

// simulations lists the drafting servers of a point whose model has a golden curve.
func (r *repository) simulations(rec *recipe, p served) []simulation {
	if p.Dataset != tuner.Agentic {
		return nil
	}
	roles := []role{{Settings: p.settings}}
	if len(p.variants) > 0 {
		roles = p.variants[0].roles
	}
	var all []simulation
	for _, own := range roles {
		s := simulation{point: p}
		if len(roles) > 1 {
			s.role = own.name
		}
		about := depths[0]
		for _, name := range depths {
			if n, err := strconv.Atoi(valueOf(own.Settings, name)); err == nil && s.depth == 0 {
				s.depth, about = n, name
			}
		}
		var known bool
		s.curve, known = r.curveFor(rec.field("model-prefix"), draftOf(own.Settings), valueOf(own.Settings, atomLength))
		if !known || s.depth <= 0 {
			continue
		}
		for _, name := range []engines.Setting{sglangLength, vllmLength, trtllmDrafts, atomLength, atomRate} {
			value := valueOf(own.Settings, name)
			if value != "" && (name != vllmLength || valueOf(own.Settings, "speculative-config.rejection_sample_method") == "synthetic") {
				s.setting = name
				s.value = value
				about = name
			}
		}
		if len(p.variants) > 0 {
			s.line = p.variants[0].lineOf(own, about.Name())
		} else if head, _ := dotted.Split(about.Name()); p.run != nil && p.run.Server != nil {
			s.line = max(p.run.Server.LineOf(about.Name()), p.run.Server.LineOf(head))
		}
		if slices.Contains(p.row.settings("SYNTHETIC_ACCEPTANCE"), "true") {
			s.setting = masterLength // without a value, the launcher looks the golden one up
			s.value, s.line = p.row.setting(masterLength.Name())
		}
		all = append(all, s)
	}
	return all
}

// setting returns the first value that a row gives a variable, and its line.
func (r *row) setting(name string) (string, int) {
	for _, role := range []string{"worker", "prefill", "decode"} {
		for _, item := range r.Get(role, "additional-settings").Each() {
			if value, ok := strings.CutPrefix(item.String(), name+"="); ok {
				return value, item.Line
			}
		}
	}
	return "", 0
}

var aboutDrafts = regexp.MustCompile(`spec|draft|^method$`)

// draftOf joins the values of the flags that describe a server's draft.
func draftOf(s tuner.Settings) string {
	var values []string
	for name, value := range s.Args {
		if aboutDrafts.MatchString(name) {
			values = append(values, value)
		}
	}
	return strings.Join(values, " ")
}

// misaccepted lists where simulated acceptance is missing, or not the golden one.
func (r *repository) misaccepted(rec *recipe) []mismatch {
	var found []mismatch
	for _, p := range rec.served {
		// A prefill worker gives one token, so the acceptance of its drafts does not count.
		for _, s := range slices.DeleteFunc(r.simulations(rec, p), func(s simulation) bool { return s.role == "prefill" }) {
			want, known := s.golden()
			f := fault{file: p.source.file, line: s.line}
			if s.setting == masterLength {
				f.file = rec.master
			}
			switch {
			case s.setting == "" && p.row.Get("srt-recipe") != nil, s.setting != "" && !s.wrong():
				continue // upstream fixes the acceptance of an srt-recipe itself
			case !known:
				f.text = fmt.Sprintf("%s has no golden acceptance length for %d draft tokens; choose a depth that it lists", s.curve.file, s.depth)
			case s.setting == "":
				f.text = fmt.Sprintf("an agentic recipe drafts %d tokens without simulated acceptance; simulate the length %s, from %s", s.depth, want, s.curve.file)
			default:
				f.text = fmt.Sprintf("%s is %s, but for %d draft tokens %s makes it %s; set that", s.setting.Name(), s.value, s.depth, s.curve.file, want)
			}
			found = append(found, mismatch{f, f.text})
		}
	}
	return found
}

// followDepth works out the simulated acceptance that must move with the edited
// files, unless the change itself sets it. It reports whether there is any.
func (ed *edit) followDepth() (bool, error) {
	if len(ed.files) == 0 || !slices.ContainsFunc(ed.points(), func(p served) bool { return p.Dataset == tuner.Agentic }) {
		return false, nil
	}
	after, err := open(overlay{ed.tree, ed.files}, ed.parsed)
	if err != nil {
		return false, err
	}
	ed.acceptance, ed.masterLengths = map[string]tuner.Change{}, map[place]string{}
	for _, rec := range ed.recipes {
		next := after.resolve(after.entries[rec.key])
		for i, p := range next.served[:min(len(next.served), len(rec.served))] {
			before, now := ed.simulations(rec, rec.served[i]), after.simulations(next, p)
			for _, s := range now {
				if err := ed.follow(rec, s, before, now); err != nil {
					return false, err
				}
			}
		}
	}
	return len(ed.acceptance)+len(ed.masterLengths) > 0, nil
}

// place is a line of a file.
type place struct {
	file string
	line int
}

// follow notes the golden value of s, one of a point's simulations now, if its depth or curve has moved.
func (ed *edit) follow(rec *recipe, s simulation, before, now []simulation) error {
	i := slices.IndexFunc(before, func(old simulation) bool { return old.role == s.role })
	if i < 0 || s.value == "" || before[i].depth == s.depth && before[i].curve.file == s.curve.file {
		return nil
	}
	want, known := s.golden()
	switch {
	case s.role == "prefill" && (s.setting == masterLength || !known):
	case !known:
		text := fmt.Sprintf("it has no golden acceptance length for %d draft tokens; choose a depth that it lists", s.depth)
		return refusal(fault{file: s.curve.file, text: text}, rec.key)
	case s.value != before[i].value && !strings.Contains(s.value, "$"), s.value == want:
	case s.setting == masterLength:
		ed.masterLengths[place{rec.master, s.line}] = want
	default:
		name := s.setting.Name()
		alike := func(other simulation) bool { return other.setting == s.setting && other.depth == s.depth }
		if s.role != "" && (len(now) < len(s.point.variants[0].roles) || !alike(now[0]) || !alike(now[len(now)-1])) {
			name = s.role + "." + name
		}
		c := tuner.Change{Set: map[string]string{name: want}, When: ed.change.When}
		if s.setting.IsVariable() {
			c.Set, c.Env = nil, c.Set
		}
		if len(ed.change.Parts) > 0 {
			c = tuner.Change{Parts: []tuner.Part{{When: ed.draftCondition(s.point.Point), Set: c.Set, Env: c.Env}}}
		}
		file := s.point.source.file
		ed.acceptance[file] = ed.acceptance[file].With(c)
	}
	return nil
}

// draftCondition returns the condition of the last step that changes how a point drafts.
func (ed *edit) draftCondition(p tuner.Point) tuner.Condition {
	c, _ := answered(ed.change, ed.recipes) // the edit has been made with it
	for _, step := range slices.Backward(c.Steps()) {
		if step.When.Holds(p) && slices.ContainsFunc(sortedKeys(step.Set), aboutDrafts.MatchString) {
			return step.When
		}
	}
	return nil
}

var masterLengthText = regexp.MustCompile(masterLength.Name() + `=[\d.]+`)

// withLengths returns a master config with the rows' new acceptance lengths.
func (ed *edit) withLengths(name string, text []byte) []byte {
	lines := bytes.SplitAfter(text, []byte("\n"))
	for at, length := range ed.masterLengths {
		if at.file == name && at.line <= len(lines) {
			lines[at.line-1] = masterLengthText.ReplaceAllLiteral(lines[at.line-1], []byte(masterLength.Name()+"="+length))
		}
	}
	return bytes.Join(lines, nil)
}
