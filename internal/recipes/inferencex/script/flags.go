package script

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"nightjar/internal/recipes/deploy"
	"nightjar/internal/recipes/dotted"
	"nightjar/tuner"
)

// site is a place that gives a flag, with every case that comes by it.
type site struct {
	arg
	at    span
	quote quoting
	cases []traced
}

// sites returns the places that give a flag to the cases of some purposes.
func (e *editor) sites(name string, purposes ...Purpose) ([]*site, error) {
	var all []*site
	for _, c := range e.cases {
		if !slices.Contains(purposes, c.Purpose) {
			continue
		}
		if c.doubts[Normal(name)] {
			return nil, fmt.Errorf("whether it gives %s depends on the machine that it runs on", name)
		}
		for _, a := range c.Server.find(name) {
			at, quote := c.Server.place(a), a.flag.quote
			if a.key != nil {
				_, quote = c.Server.keyPlace(a.key)
			}
			if !at.valid() {
				return nil, fmt.Errorf("it computes %s, or takes it from another file", name)
			}
			i := slices.IndexFunc(all, func(s *site) bool { return s.at == at })
			if i < 0 {
				i, all = len(all), append(all, &site{arg: a, at: at, quote: quote})
			}
			all[i].cases = append(all[i].cases, c)
		}
	}
	return all, nil
}

// within says whether a condition holds at any, and at all, of some cases.
func within(when tuner.Condition, cases []traced) (some, all bool) {
	all = true
	for _, c := range cases {
		holds := when.Holds(c.Point)
		some, all = some || holds, all && holds
	}
	return some, all
}

func (e *editor) unset(name, _ string) error {
	if len(inJSON(e.picked(e.when), name)) > 0 {
		if err := e.unsetKey(name); err != nil {
			return err
		}
	}
	return e.drop(name, e.when, Measured, Evaluated)
}

// drop takes a flag away wherever a condition holds.
func (e *editor) drop(name string, when tuner.Condition, purposes ...Purpose) error {
	g := goal{what: "remove " + name, when: when, ownInEval: len(purposes) == 1, apply: func(s tuner.Settings) { delete(s.Args, Normal(name)) }}
	sites, err := e.sites(name, purposes...)
	if err != nil || e.reached(g) {
		return err
	}
	var d draft
	taken := names{}
	for _, s := range sites {
		switch some, all := within(when, s.cases); {
		case all:
			d = append(d, e.removal(s))
		case some && s.key == nil && s.quote == bare:
			array := e.fresh(name+"_ARGS", taken)
			d = append(d, splice{s.at, `"${` + array + `[@]}"`},
				e.before(s.at.start, array+"=("+e.text(s.at)+")\n"+guarded(when, array+"=()")))
		case some && (s.quote == doubleQuoted || s.quote == hereDoc):
			variable, text := e.fresh(name+"_TEXT", taken), e.text(s.at)
			if s.quote == hereDoc {
				text = strings.ReplaceAll(text, `"`, `\"`)
			}
			d = append(d, splice{s.at, "${" + variable + "}"},
				e.before(s.at.start, variable+`="`+text+"\"\n"+guarded(when, variable+`=""`)))
		}
	}
	return e.try(g, d)
}

// removal deletes an argument, and its line if nothing else stands there.
func (e *editor) removal(s *site) splice {
	at := s.at
	if s.key != nil && s.quote >= hereDoc {
		return splice{span: e.withEmptiedParents(span{e.lineStart(at.start), e.nextLine(at.end)})}
	}
	return e.wordRemoval(at)
}

func (e *editor) wordRemoval(at span) splice {
	left := len(strings.TrimRight(e.src[:at.start], " \t"))
	right := len(e.src) - len(strings.TrimLeft(e.src[at.end:], " \t"))
	first := e.startsLine(at.start)
	switch rest := strings.TrimSpace(e.src[at.end:e.lineEnd(at.end)]); {
	case first && rest == `\`:
		return splice{span: span{left, e.nextLine(at.end)}}
	case first && e.endsLine(at.end) && strings.HasSuffix(e.src[:left], "\\\n"):
		return splice{span: span{len(strings.TrimRight(e.src[:left-2], " \t")), at.end}}
	case first && e.endsLine(at.end):
		return splice{span: span{left, e.nextLine(at.end)}}
	case first || left == at.start:
		return splice{span: span{at.start, right}}
	}
	return splice{span: span{left, at.end}}
}

func (e *editor) set(name, value string) error {
	targets := e.picked(e.when)
	if len(targets) == 0 {
		return nil
	}
	if len(inJSON(targets, name)) > 0 {
		return cmp.Or(e.setKey(name, value), e.drop(name, e.when, Measured))
	}
	name, isKey := e.destination(name, targets)
	sites, err := e.sites(name, Measured)
	if err != nil {
		return err
	}
	takesValue := isKey || dotted.Is(name) || slices.ContainsFunc(sites, func(s *site) bool { return s.joined || len(s.values) > 0 })
	if value == tuner.Off && !takesValue {
		return e.drop(name, e.when, Measured)
	}
	if value == tuner.On {
		if err := e.drop(deploy.Opposite(name), e.when, Measured); err != nil {
			return err
		}
	}
	g := goal{what: "set " + name, when: e.when, ownInEval: true, apply: func(s tuner.Settings) { s.Args[Normal(name)] = value }}
	if e.reached(g) {
		return nil
	}
	if !slices.ContainsFunc(targets, func(c traced) bool { return len(c.Server.find(name)) == 0 }) {
		if sites, err = e.sites(name, Measured); err != nil {
			return err
		}
		if e.try(g, e.reassignment(sites, value), e.replacement(sites, value)) == nil {
			return nil
		}
	}
	// Some points lack the flag, or its place cannot hold this value: give it afresh.
	if err := e.drop(name, e.when, Measured); err != nil {
		return err
	}
	if isKey {
		return e.try(g, e.keyAdditions(name, e.keyText(value))...)
	}
	return e.try(g, e.additions(name, spell(name, value, takesValue))...)
}
