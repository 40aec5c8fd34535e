package script

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"nightjar/internal/recipes/deploy"
	"nightjar/internal/recipes/inferencex/plain"
	"nightjar/internal/shellword"
	"nightjar/policies/engines"
)

// destination returns a flag's name in the script's own spelling, and whether
// it belongs in the config file.
func (e *editor) destination(name string, targets []traced) (string, bool) {
	for _, c := range e.cases {
		if found := c.Server.find(name); len(found) > 0 {
			return found[len(found)-1].name, found[len(found)-1].key != nil
		}
	}
	if e.engine != engines.TensorRTLLM {
		return name, false
	}
	name = deploy.TensorRTName(name)
	onlyKey := deploy.IsTensorRTKey(name)
	return name, onlyKey || targets[0].Server.config != nil && !strings.Contains(name, "-") && !deploy.IsTensorRTOption(name)
}

var flowList = regexp.MustCompile(`^\[[\d., ]*\]$`)

// keyText spells a value in YAML.
func (e *editor) keyText(value string) string {
	if doc, err := plain.Parse("", []byte("k: "+value)); err == nil && doc.Get("k").String() == value && (shellword.IsBare(value) || flowList.MatchString(value)) {
		return value
	}
	return strconv.Quote(value)
}

// keyAdditions returns ways to write a new key into the config file.
func (e *editor) keyAdditions(name, text string) []draft {
	var nested, atEnd, appended, viaVariable draft
	variable := e.fresh(name+"_LINE", names{})
	for _, c := range e.picked(e.when) {
		if c.Server.config == nil {
			return nil
		}
		parent, rest := c.Server.config.deepest(name)
		doc, at, indent := e.documentOf(c.Server, parent)
		if doc == nil {
			return nil
		}
		lines := nest(rest, text, e.stepIn(doc))
		body := indented(lines, indent)
		if doc.Word.Lit() != "" {
			body = hereDocEscapes.Replace(body)
		}
		if nested = append(nested, insert(at, body)); parent == nil {
			atEnd = append(atEnd, e.inBranch(c.Server, body)...)
			appended = append(appended, e.appendDocument(c.Server, doc, lines)...)
		}
		if !strings.Contains(lines, "\n") {
			viaVariable = append(viaVariable, insert(at, indent+"$"+variable+"\n"),
				e.before(at-1, variable+"=\"\"\n"+guarded(e.when, variable+"="+shellword.Quote(lines))))
		}
	}
	if len(e.when) == 0 {
		return []draft{nested, appended}
	}
	if all := len(e.picked(e.when)) == len(e.picked(nil)); all {
		return []draft{atEnd, appended, viaVariable, nested}
	}
	return []draft{atEnd, nested, appended, viaVariable}
}

// deepest returns the innermost map that a dotted name leads through, or nil
// for the top, and the keys that remain.
func (c *config) deepest(name string) (parent *plain.Value, rest []string) {
	rest = strings.Split(name, ".")
	for at := c.root.Get(rest[0]); len(rest) > 1 && at.Is(plain.Map); at = at.Get(rest[0]) {
		parent, rest = at, rest[1:]
	}
	return parent, rest
}

func nest(keys []string, text, step string) string {
	if len(keys) == 1 {
		return keys[0] + ": " + text
	}
	return keys[0] + ":\n" + strings.TrimSuffix(indented(nest(keys[1:], text, step), step), "\n")
}

// documentAt returns the here-document around an offset, and the span of its lines.
func (s *Script) documentAt(offset int) (doc *syntax.Redirect, body span) {
	each(s.file, func(r *syntax.Redirect) {
		if r.Hdoc != nil && spanOf(r.Hdoc).holds(offset) {
			doc = r
		}
	})
	if doc == nil {
		return nil, span{}
	}
	body.start = s.lineStart(spanOf(doc.Hdoc).start)
	mark := strings.Trim(s.text(spanOf(doc.Word)), `'"\`)
	for body.end = body.start; body.end < len(s.src) && strings.TrimSpace(s.src[body.end:s.lineEnd(body.end)]) != mark; {
		body.end = s.nextLine(body.end)
	}
	return doc, body
}

// documentOf returns the here-document that holds a map, and the place and
// indentation of a new last item. A nil map is the top of the file.
func (e *editor) documentOf(s *Server, parent *plain.Value) (doc *syntax.Redirect, at int, indent string) {
	items := s.config.root.Fields()
	if parent != nil {
		items = parent.Fields()
	}
	if len(items) == 0 {
		return nil, 0, ""
	}
	first, _ := s.keyPlace(items[0])
	doc, body := e.documentAt(first.start)
	if doc == nil {
		return nil, 0, ""
	}
	indent = e.indent(first.start)
	for at = e.nextLine(first.start); at < body.end && strings.HasPrefix(e.indent(at), indent); {
		at = e.nextLine(at)
	}
	return doc, at, indent
}

// stepIn returns the indentation that a here-document uses.
func (e *editor) stepIn(doc *syntax.Redirect) string {
	for at := spanOf(doc.Hdoc).start; at < min(spanOf(doc.Hdoc).end, len(e.src)); at = e.nextLine(at) {
		if indent := e.indent(at); indent != "" {
			return indent
		}
	}
	return "  "
}

// inBranch adds lines to a part of the config file that the condition's own branch writes.
func (e *editor) inBranch(s *Server, body string) draft {
	for _, branch := range e.branches() {
		for _, p := range s.config.pieces {
			if p.quote == hereDoc && extent(branch.Then[0]).start <= p.at.start && p.at.start < extent(branch.Then[len(branch.Then)-1]).end {
				_, lines := e.documentAt(p.at.start)
				return draft{insert(lines.end, body)}
			}
		}
	}
	return nil
}

// appendDocument adds lines to the config file just before the server starts.
func (e *editor) appendDocument(s *Server, doc *syntax.Redirect, lines string) draft {
	target := ""
	each(e.file, func(stmt *syntax.Stmt) {
		for _, r := range stmt.Redirs {
			if slices.Contains(stmt.Redirs, doc) && (r.Op == syntax.RdrOut || r.Op == syntax.AppOut) {
				target = e.text(spanOf(r.Word))
			}
		}
	})
	if target == "" {
		return nil
	}
	// The document itself must not be indented along with the lines around it.
	add := e.before(spanOf(s.call).start, guarded(e.when, "cat << EOF >> "+target+"\x00"))
	add.text = strings.Replace(add.text, "\x00", "\n"+hereDocEscapes.Replace(lines)+"\nEOF", 1)
	return draft{add}
}

// withEmptiedParents widens the lines of a key to the maps that hold nothing else.
func (e *editor) withEmptiedParents(lines span) span {
	for lines.start > 0 {
		above := e.lineStart(lines.start - 1)
		depth := len(e.indent(above))
		if !strings.HasSuffix(strings.TrimSpace(e.src[above:lines.start]), ":") || depth >= len(e.indent(lines.start)) || len(e.indent(lines.end)) > depth {
			break
		}
		lines.start = above
	}
	return lines
}

// moveKey renames a key into another map, and keeps the text of its value.
func (e *editor) moveKey(sites []*site, old, name string) error {
	if len(sites) != 1 || slices.ContainsFunc(e.picked(nil), func(c traced) bool { return len(c.Server.find(old)) == 0 }) {
		return fmt.Errorf("it writes %s for only some points, so the key cannot be moved to %s", old, name)
	}
	defer restore(&e.when, nil)()
	_, text, _ := strings.Cut(e.text(sites[0].at), ":")
	drafts := e.keyAdditions(name, "\x01")
	for i, d := range drafts {
		for j := range d {
			d[j].text = strings.Replace(d[j].text, "\x01", strings.TrimSpace(text), 1)
		}
		drafts[i] = append(d, e.removal(sites[0]))
	}
	return e.try(renamed(old, name), drafts...)
}
