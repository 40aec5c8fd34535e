package script

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"nightjar/internal/recipes/inferencex/plain"
)

// find returns every place that gives a flag.
func (s *Server) find(name string) []arg {
	var found []arg
	for _, a := range s.args {
		if Normal(a.name) == Normal(name) {
			found = append(found, a)
		}
	}
	return found
}

// LineOf returns the line that gives a flag or a variable, or else the one
// that starts the server.
func (s *Server) LineOf(name string) int {
	for _, a := range slices.Backward(s.find(name)) {
		if at := s.place(a); at.valid() {
			return s.script.line(at.start)
		}
	}
	if v := s.env[name]; v != nil && v.assign != nil {
		return int(v.assign.Pos().Line())
	}
	return int(s.call.Pos().Line())
}

// Setting is a flag on a command line.
type Setting struct{ Name, Value string }

// Lines returns the command line's flags by the line that spells them.
func (s *Server) Lines() map[int][]Setting {
	lines := map[int][]Setting{}
	for _, a := range s.args {
		if a.flag.at.valid() {
			line := s.script.line(a.flag.at.start)
			lines[line] = append(lines[line], Setting{a.name, a.value})
		}
	}
	return lines
}

// place returns where the script spells an argument: a flag with its values,
// or a key with the rest of its line. It is not valid if they stand apart.
func (s *Server) place(a arg) span {
	if a.key != nil {
		at, _ := s.keyPlace(a.key)
		return at
	}
	at := a.flag.at
	for _, v := range a.values {
		if !at.valid() || v.at.start < at.end || v.quote != a.flag.quote || strings.Trim(s.script.src[at.end:v.at.start], " \t\r\n\\") != "" {
			return span{}
		}
		at.end = v.at.end
	}
	return at
}

// keyPlace finds a key of the config file in the script.
func (s *Server) keyPlace(key *plain.Value) (span, quoting) {
	offset := key.Column - 1
	for _, line := range strings.SplitAfter(s.config.text, "\n")[:min(key.Line-1, strings.Count(s.config.text, "\n"))] {
		offset += len(line)
	}
	for _, p := range s.config.pieces {
		if offset >= len(p.text) {
			offset -= len(p.text)
			continue
		}
		if !p.literal {
			break
		}
		start := p.at.start + offset
		end := s.script.lineEnd(start)
		if p.quote == doubleQuoted || p.quote == singleQuoted {
			end = min(end, s.script.closingQuote(start))
		}
		line, _, _ := strings.Cut(s.script.src[start:end], " #")
		return span{start, start + len(strings.TrimRight(line, " \t\r"))}, p.quote
	}
	return span{}, bare
}

// closingQuote returns the end of the innermost quoted string around an offset.
func (s *Script) closingQuote(offset int) int {
	end := len(s.src)
	each(s.file, func(n syntax.WordPart) {
		switch n.(type) {
		case *syntax.DblQuoted, *syntax.SglQuoted:
			if at := spanOf(n); at.holds(offset) {
				end = at.end - 1
			}
		}
	})
	return end
}
