package script

import (
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"nightjar/tuner"
)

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
