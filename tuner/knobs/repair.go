package knobs

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"nightjar/policies/engines"
	"nightjar/tuner"
)

// Cause is what a failed launch is put down to.
type Cause string

// The causes.
const (
	CauseInfrastructure Cause = "infrastructure" // retry; the arm is not to blame
	CauseAmbiguous      Cause = "ambiguous"      // retry once
	CauseRepairable     Cause = "repairable"
	CauseIncompatible   Cause = "incompatible" // understood, with no repair but another image
	CauseUnknown        Cause = "unknown"
)

// Diagnosis explains a failed launch.
type Diagnosis struct {
	Cause Cause `json:"cause"`
	// Signature is equal for failures of one kind, so that a repeat shows.
	Signature string `json:"signature"`
	Why       string `json:"why"`
	// Repair is the whole change to try in place of the one that failed.
	Repair tuner.Change `json:"repair,omitzero"`
	Remedy string       `json:"remedy,omitempty"` // what the repair did, as a phrase
}

// Diagnose classifies the failure of a launch of r with c applied, by the
// earliest error in its log.
func Diagnose(r tuner.Recipe, c tuner.Change, f tuner.Failure, k engines.Knowledge) Diagnosis {
	unmatched := Diagnosis{Cause: CauseUnknown, Signature: string(f.Kind), Why: f.Detail}
	if f.Kind == tuner.Infrastructure || f.Kind == tuner.Interrupted || f.Kind == tuner.Skipped {
		unmatched.Cause = CauseInfrastructure
		return unmatched
	}
	if f.Kind == tuner.TimedOut {
		unmatched.Cause = CauseAmbiguous
	}
	log := f.Excerpt + "\n" + f.Detail
	sig, at, found := earliestSignature(k.Signatures, log)
	if !found {
		return unmatched
	}
	d := Diagnosis{Cause: CauseIncompatible, Signature: sig.Name, Why: cmp.Or(sig.Why, sig.Name)}
	s := newSetup(r, c, k)
	if sig.Share != "" && s.overreaches(newSetup(r, tuner.Change{}, k), sig, log[at:]) {
		d.Why = Spoken(s.spelling(sig.Share)) + " asks for more memory than the idle GPU has free"
		return d
	}
	switch sig.Class {
	case engines.InfrastructureFault:
		d.Cause = CauseInfrastructure
	case engines.AmbiguousFault:
		d.Cause = CauseAmbiguous
	case engines.UnknownFlagFault:
		d = s.mendFlags(d, c, s.namedNear(log, at))
	default:
		d = s.mendSettings(d, c, sig.Repairs)
	}
	if sig.Warning && d.Cause == CauseIncompatible {
		return unmatched
	}
	return d
}

// idleShare is the most of a GPU's memory that its driver and the server's own start may take.
const idleShare = 0.1

// overreaches reports whether a server was refused its memory because a change raised its share.
func (s setup) overreaches(control setup, sig engines.Signature, log string) bool {
	var usual string
	if entries := s.entries(sig.Share); len(entries) > 0 {
		usual = entries[0].Default
	}
	match := sig.Match.FindStringSubmatch(log)
	figure := func(group string) (value float64) {
		if i := sig.Match.SubexpIndex(group); i >= 0 && i < len(match) {
			value, _ = Numeric(match[i])
		}
		return value
	}
	for i := range s.Points {
		before, _ := Numeric(cmp.Or(control.valueAt(i, sig.Share), usual))
		after, _ := Numeric(cmp.Or(s.valueAt(i, sig.Share), usual))
		if after > before && figure("free") >= (before-idleShare)*figure("total") {
			return true
		}
	}
	return false
}

// earliestSignature returns the signature of the log's first error, and where
// its line starts.
func earliestSignature(signatures []engines.Signature, log string) (sig engines.Signature, at int, found bool) {
	for _, s := range signatures {
		span := s.Match.FindStringIndex(log)
		if span == nil || s.Also.Regexp != nil && !s.Also.MatchString(log) {
			continue
		}
		line := strings.LastIndexByte(log[:span[0]], '\n') + 1
		if !found || sig.Warning && !s.Warning || sig.Warning == s.Warning && line < at {
			sig = s
			at = line
			found = true
		}
	}
	return sig, at, found
}

var logWord = regexp.MustCompile(`-*[A-Za-z][\w.-]*\w|-[a-z]\b`)

// namedNear returns the settings that an error names: on its own line or, as
// pydantic does, on the line before.
func (s setup) namedNear(log string, at int) []Assignment {
	line, _, _ := strings.Cut(log[at:], "\n")
	line, _, _ = strings.Cut(line, " could match ")
	before := strings.TrimSuffix(log[:at], "\n")
	for _, text := range []string{line, before[strings.LastIndexByte(before, '\n')+1:]} {
		words := logWord.FindAllString(text, -1)
		named := slices.DeleteFunc(s.inForce(), func(a Assignment) bool {
			return !slices.ContainsFunc(words, func(word string) bool { return s.names(word, a.Name) })
		})
		if len(named) > 0 {
			return named
		}
	}
	return nil
}

// names reports whether a word of a log is the setting, or a key above it.
func (s setup) names(word string, name engines.Setting) bool {
	if name.IsVariable() {
		return word == name.Name()
	}
	if !strings.ContainsAny(word, "-_.") {
		return false // an ordinary word, such as "model"
	}
	w, n := string(s.canonical(engines.Setting(word))), string(s.canonical(name))
	return w == n || strings.HasPrefix(n, w+".")
}

// mendFlags migrates the rejected settings whatever the image's name says of
// its release: the engine has just shown what it knows.
func (s setup) mendFlags(d Diagnosis, c tuner.Change, rejected []Assignment) Diagnosis {
	var names, notes []string
	repair := c
	for _, a := range rejected {
		names = append(names, Spoken(a.Name))
		if next, note, done := s.respell(repair, a); done {
			repair = next
			notes = append(notes, note)
		}
	}
	if len(names) > 0 {
		d.Signature += " " + strings.Join(names, " ")
		d.Why += " (" + strings.Join(names, ", ") + ")"
	}
	return s.offer(d, c, repair, strings.Join(notes, "; "))
}

func (s setup) respell(c tuner.Change, a Assignment) (tuner.Change, string, bool) {
	renames := s.catalogue().Renames
	if i := slices.IndexFunc(renames, func(r engines.Rename) bool { return s.concerns(r, a) }); i >= 0 {
		return s.migrate(c, renames[i], a)
	}
	// The image may be older than the name that the change gave the flag.
	for _, r := range renames {
		if !r.Respells() || s.canonical(r.New) != s.canonical(a.Name) {
			continue
		}
		back := c.With(tuner.Change{})
		old := r.Old.Name()
		for from, to := range c.Rename {
			if to == a.Name.Name() {
				old = from
				delete(back.Rename, from)
			}
		}
		if value, ok := c.Set[a.Name.Name()]; ok {
			back = forgetting(back, a.Name).With(tuner.Change{Set: map[string]string{old: value}})
		}
		return back, fmt.Sprintf("spelled %s as --%s, which this image knows", Spoken(a.Name), old), true
	}
	return c, "", false
}

func (s setup) mendSettings(d Diagnosis, c tuner.Change, steps []engines.Repair) Diagnosis {
	for _, step := range steps {
		value, ok := s.stepped(step)
		if !ok {
			continue
		}
		name := s.spelling(step.Name)
		repair := c.With(Assignment{name, value}.Change())
		if newSetup(s.Recipe, tuner.Change{}, s.known).holds(name, value, "") {
			repair = forgetting(c, name)
		}
		if _, err := Keep(s.Recipe, c, repair, s.known); err == nil {
			return s.offer(d, c, repair, fmt.Sprintf("set %s to %s", Spoken(name), value))
		}
	}
	return d
}

// stepped returns the value that a repair leads to, if it applies and moves.
// Where points differ, it steps from the value that is furthest along, so that
// none moves the wrong way.
func (s setup) stepped(step engines.Repair) (string, bool) {
	if reached, known := s.release.Reached(step.Since); known && !reached ||
		!s.uses(step.Name) && step.Engine != s.Engine {
		return "", false
	}
	if step.Set != "" {
		return step.Set, !s.holds(step.Name, step.Set, "")
	}
	var held []float64
	for _, value := range s.values(step.Name) {
		if v, ok := Numeric(value); ok {
			held = append(held, v)
		} else if value != "" {
			return "", false
		}
	}
	if len(held) == 0 {
		held = []float64{step.From}
	}
	up := step.Add > 0 || step.Times > 1 || step.Add == 0 && step.Times == 0 && step.Max == 0
	from := slices.Min(held)
	if up {
		from = slices.Max(held)
	}
	to := from*cmp.Or(step.Times, 1) + step.Add
	if from > 1 && from == math.Trunc(from) {
		to = math.Floor(to)
	}
	to = math.Round(min(max(to, step.Min), cmp.Or(step.Max, math.Inf(1)))*1e4) / 1e4
	return strconv.FormatFloat(to, 'f', -1, 64), from > 0 && to != from && to > from == up
}

// offer proposes a repair, unless it leaves nothing to measure or nothing new,
// or costs GPUs or service.
func (s setup) offer(d Diagnosis, failed, repair tuner.Change, note string) Diagnosis {
	repair, err := Keep(s.Recipe, failed, repair, s.known)
	if err != nil || repair.Empty() || repair.String() == failed.String() {
		return d
	}
	d.Cause = CauseRepairable
	d.Repair = repair
	d.Remedy = note
	return d
}
