package script

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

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

func renamed(old, name string) goal {
	return goal{what: "rename " + old, apply: func(s tuner.Settings) {
		value, given := s.Args[Normal(old)]
		if _, both := s.Args[Normal(name)]; given && !both {
			s.Args[Normal(name)] = value
		}
		delete(s.Args, Normal(old))
	}}
}

func (e *editor) rename(old, name string) error {
	sites, err := e.sites(old, Measured, Evaluated)
	if err != nil || len(sites) == 0 || Normal(old) == Normal(name) {
		return err
	}
	var d draft
	for _, s := range sites {
		from, to := s.name, name
		if s.key != nil {
			from, to = s.key.Key, name[strings.LastIndexByte(name, '.')+1:]
		}
		if len(s.cases[0].Server.find(name)) > 0 {
			d = append(d, e.removal(s))
		} else if i := strings.Index(e.text(s.at), from); i >= 0 {
			d = append(d, splice{span{s.at.start + i, s.at.start + i + len(from)}, to})
		}
	}
	if err := e.try(renamed(old, name), slices.Concat(d, e.dormant(old, name, sites)), d); err == nil || sites[0].key == nil {
		return err
	}
	return e.moveKey(sites, old, name)
}

// dormant renames a flag in the branches that no point takes today, so that a
// point added later does not meet the old name.
func (e *editor) dormant(old, name string, known []*site) draft {
	word := regexp.MustCompile(`(?:^|\s)--(` + regexp.QuoteMeta(old) + `)(?:$|[\s=])`)
	var d draft
	scan := func(root syntax.Node) {
		each(root, func(lit *syntax.Lit) {
			start := spanOf(lit).start
			for _, m := range word.FindAllStringSubmatchIndex(e.text(spanOf(lit)), -1) {
				if !slices.ContainsFunc(known, func(s *site) bool { return s.at.holds(start + m[2]) }) {
					d = append(d, splice{span{start + m[2], start + m[3]}, name})
				}
			}
		})
	}
	feeding := e.feeding()
	each(e.file, func(a *syntax.Assign) {
		if a.Name != nil && slices.Contains(feeding, a.Name.Value) {
			scan(a)
		}
	})
	each(e.file, func(c *syntax.CallExpr) {
		var words []string
		for _, w := range c.Args {
			words = append(words, w.Lit())
		}
		if launcherEnd(words) >= 0 {
			scan(c)
		}
	})
	return d
}

func (e *editor) unset(name, _ string) error { return e.drop(name, nil, Measured, Evaluated) }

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

// Opposite returns the switch that undoes another, as no-x does x.
func Opposite(name string) string {
	if rest, negative := strings.CutPrefix(Normal(name), "no-"); negative {
		return rest
	}
	return "no-" + name
}

func (e *editor) set(name, value string) error {
	targets := e.picked(e.when)
	if len(targets) == 0 {
		return nil
	}
	name, isKey := e.destination(name, targets)
	sites, err := e.sites(name, Measured)
	if err != nil {
		return err
	}
	takesValue := isKey || slices.ContainsFunc(sites, func(s *site) bool { return s.joined || len(s.values) > 0 })
	if value == tuner.Off && !takesValue {
		return e.drop(name, e.when, Measured)
	}
	if value == tuner.On {
		if err := e.drop(Opposite(name), e.when, Measured); err != nil {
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

// reassignment changes the constant that a flag takes its value from, where
// the flag is all that the constant serves.
func (e *editor) reassignment(sites []*site, value string) draft {
	if !plainText.MatchString(value) || len(sites) != 1 {
		return nil
	}
	s := sites[0]
	var d draft
	for _, c := range s.cases {
		v := e.constantOf(s, c)
		if v == nil {
			return nil
		}
		if e.when.Holds(c.Point) {
			d = append(d, e.assignment(v.assign, value))
		}
	}
	return d
}

var loneVariable = regexp.MustCompile(`[\s=]"?\$\{?(\w+)\}?"?$`)

func (e *editor) constantOf(s *site, c traced) *variable {
	m := loneVariable.FindStringSubmatch(e.text(s.at))
	if m == nil || e.uses(m[1]) != 1 {
		return nil
	}
	var v *variable
	switch a := c.Server.find(s.name)[0]; {
	case a.key != nil:
		for _, p := range c.Server.config.pieces {
			if p.from != nil && s.at.holds(p.at.start) {
				v = p.from
			}
		}
	case len(a.values) == 1:
		v = a.values[0].tail
	default:
		v = a.flag.tail
	}
	if v == nil || v.assign == nil || v.exported || slices.ContainsFunc(v.pieces, func(p piece) bool { return p.expanded }) {
		return nil
	}
	return v
}

// uses counts where a variable is read, other than by echo.
func (e *editor) uses(name string) int {
	n := 0
	syntax.Walk(e.file, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.CallExpr:
			return len(node.Args) == 0 || node.Args[0].Lit() != "echo"
		case *syntax.ParamExp:
			if node.Param != nil && node.Param.Value == name {
				n++
			}
		case *syntax.Word:
			if node.Lit() == name { // as arithmetic spells it
				n++
			}
		}
		return true
	})
	return n
}

// replacement gives each site the new value, through a new variable where the
// condition holds at only some of the site's points.
func (e *editor) replacement(sites []*site, value string) draft {
	var d draft
	taken := names{}
	for _, s := range sites {
		some, all := within(e.when, s.cases)
		if !some {
			continue
		}
		at, text, err := e.valuePlace(s, value)
		switch {
		case err != nil:
			return nil
		case all:
			d = append(d, splice{at, inContext(text, s)})
		case len(s.values) > 1 || s.quote == singleQuoted || s.quote == rawHereDoc:
			return nil
		default:
			d = append(d, e.throughVariable(s, at, text, taken)...)
		}
	}
	return d
}

// valuePlace returns where a site has its value, and the text that the server
// must get there.
func (e *editor) valuePlace(s *site, value string) (span, string, error) {
	source := e.text(s.at)
	switch inString := s.quote == doubleQuoted || s.quote == singleQuoted; {
	case s.key != nil:
		_, old, _ := strings.Cut(source, ":")
		if old = strings.TrimSpace(old); old != "" {
			return span{s.at.end - len(old), s.at.end}, e.keyText(value), nil
		}
	case inString && !plainText.MatchString(value):
	case s.joined && strings.HasPrefix(source, "-"):
		return span{s.at.start + strings.IndexByte(source, '=') + 1, s.at.end}, value, nil
	case len(s.values) > 0:
		return span{s.values[0].at.start, s.at.end}, value, nil
	}
	return span{}, "", errors.New("no place for a value")
}

func (e *editor) throughVariable(s *site, at span, text string, taken names) draft {
	name := e.fresh(s.name, taken)
	old, use := e.text(at), "$"+name
	switch {
	case s.quote == hereDoc:
		old = `"` + strings.ReplaceAll(old, `"`, `\"`) + `"`
	case s.quote == doubleQuoted:
		old = `"` + old + `"`
	default:
		use = `"` + use + `"`
	}
	return draft{{at, use}, e.before(at.start, name+"="+old+"\n"+guarded(e.when, name+"="+quote(text)))}
}

// assignment gives a variable another value, in the quotes that it had.
func (e *editor) assignment(a *syntax.Assign, value string) splice {
	if a.Value == nil {
		return insert(spanOf(a).end, quote(value))
	}
	at := spanOf(a.Value)
	if mark := e.src[at.start : at.start+1]; plainText.MatchString(value) && (mark == `"` || mark == `'`) {
		return splice{at, mark + value + mark}
	}
	return splice{at, quote(value)}
}
