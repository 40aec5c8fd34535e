package script

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"nightjar/internal/shellword"
)

// reassignment changes the constant that a flag takes its value from, where
// the flag is all that the constant serves.
func (e *editor) reassignment(sites []*site, value string) draft {
	if !shellword.IsBare(value) || len(sites) != 1 {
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
	case inString && !shellword.IsBare(value):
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
	switch s.quote {
	case hereDoc:
		old = `"` + strings.ReplaceAll(old, `"`, `\"`) + `"`
	case doubleQuoted:
		old = `"` + old + `"`
	default:
		use = `"` + use + `"`
	}
	return draft{{at, use}, e.before(at.start, name+"="+old+"\n"+guarded(e.when, name+"="+shellword.Quote(text)))}
}

// assignment gives a variable another value, in the quotes that it had.
func (e *editor) assignment(a *syntax.Assign, value string) splice {
	if a.Value == nil {
		return insert(spanOf(a).end, shellword.Quote(value))
	}
	at := spanOf(a.Value)
	if mark := e.src[at.start : at.start+1]; shellword.IsBare(value) && (mark == `"` || mark == `'`) {
		return splice{at, mark + value + mark}
	}
	return splice{at, shellword.Quote(value)}
}
