package yamlfile

import (
	"bytes"
	"strings"

	"go.yaml.in/yaml/v3"
)

// This file works out which bytes an edit changes. File.commit checks the result.

func put(at int, text string) splice { return splice{extent{at, at}, text} }
func cut(from, to int) splice        { return splice{extent{from, to}, ""} }

// below adds lines, indented to a column, after the line that holds position i.
func (f *File) below(i, column int, lines []string) splice {
	lead := f.newline(i) + strings.Repeat(" ", column)
	return put(f.lineEnd(i), lead+strings.Join(lines, lead))
}

// cutLines removes the whole lines that hold from:to.
func (f *File) cutLines(from, to int) splice {
	from, to = f.lineStart(from), f.lineEnd(to)
	if to == len(f.text) {
		return cut(max(from-len(f.newline(to)), 0), to)
	}
	return cut(from, to+len(f.newline(to)))
}

// replacement writes v over what a slot holds. An anchor stays.
func (f *File) replacement(s slot, v *yaml.Node) []splice {
	old := s.value()
	from, to := f.start(old), f.end(old)
	anchor := ""
	if old.Anchor != "" {
		anchor = "&" + old.Anchor + " "
	}
	flow := s.holder.Style&yaml.FlowStyle != 0
	underKey := s.holder.Kind == yaml.MappingNode && s.at%2 == 1
	switch {
	case flow || !isBlock(v):
		if underKey && (isBlock(old) || isEmpty(old)) {
			from = f.afterColon(s.key())
			to, anchor = max(from, to), " "+anchor
			if flow && isEmpty(old) && old.Anchor == "" {
				to = from
			}
		} else if isEmpty(old) && !isWhite(f.at(from-1)) {
			anchor = " " + anchor
		}
		return []splice{{extent{from, to}, anchor + inline(v, flow)}}
	case underKey:
		from = f.afterColon(s.key())
		to = max(from, to)
		return []splice{
			{extent{from, to}, strings.TrimRight(" "+anchor, " ")},
			f.below(to, s.key().Column-1+f.step(), blockLines(v, f.step())),
		}
	case isEmpty(old) && s.holder.Kind == yaml.SequenceNode || anchor != "":
		return f.replacement(s, styled(v, yaml.FlowStyle))
	default:
		lead := f.newline(from) + strings.Repeat(" ", f.column(from))
		return []splice{{extent{from, to}, strings.Join(blockLines(v, f.step()), lead)}}
	}
}

// insertion adds nodes to a list or a map, at an index of its Content.
func (f *File) insertion(holder *yaml.Node, at int, nodes []*yaml.Node) []splice {
	if !isBlock(holder) {
		return f.flowInsertion(holder, at, strings.Join(flowEntries(holder.Kind, nodes), ", "))
	}
	lines := blockLines(&yaml.Node{Kind: holder.Kind, Content: nodes}, f.step())
	first, _ := f.entry(holder, 0)
	if at == 0 {
		lead := f.newline(first) + strings.Repeat(" ", f.column(first))
		return []splice{put(first, strings.Join(lines, lead)+lead)}
	}
	return []splice{f.below(f.end(holder.Content[at-1]), f.column(first), lines)}
}

func (f *File) flowInsertion(holder *yaml.Node, at int, text string) []splice {
	open := f.body(holder)
	switch {
	case len(holder.Content) == 0:
		return []splice{put(open+1, text)}
	case at == 0:
		return []splice{put(f.start(holder.Content[0]), text+", ")}
	}
	start, end := f.entry(holder, at-width(holder))
	next := f.skipSpaces(end)
	line := f.lineStart(start)
	indent := f.skipSpaces(line) - line
	switch {
	case line <= open: // still on the bracket's line
	case f.at(next) == ',' && f.endsLine(next+1):
		return []splice{f.below(next, indent, []string{text + ","})}
	case f.endsLine(end) && at == len(holder.Content):
		return []splice{put(end, ","), f.below(end, indent, []string{text})}
	}
	return []splice{put(end, ", "+text)}
}

// removal takes the entry that begins at an index of its Content out of the
// list or map in a slot.
func (f *File) removal(s slot, at int) []splice {
	holder := s.value()
	if !isBlock(holder) {
		return f.flowRemoval(holder, at)
	}
	start, end := f.entry(holder, at)
	if len(holder.Content) == width(holder) {
		// Without brackets, what is left would be a null.
		brackets := inline(&yaml.Node{Kind: holder.Kind}, false)
		if s.holder.Kind != yaml.MappingNode {
			return []splice{{extent{start, end}, brackets}}
		}
		lead := f.afterColon(s.key())
		if f.start(holder) < start {
			lead = f.afterProperties(holder)
		}
		return []splice{put(lead, " "+brackets), f.cutLines(start, end)}
	}
	if f.startsLine(start) {
		return []splice{f.cutLines(start, end)}
	}
	// The entry shares its line with a dash, which the next one takes over.
	next := f.nextToken(end)
	if bytes.ContainsRune(f.text[f.lineEnd(end):next], '#') {
		return []splice{cut(f.backOverSpaces(start), f.lineEnd(end))}
	}
	return []splice{cut(start, next)}
}

func (f *File) flowRemoval(holder *yaml.Node, at int) []splice {
	start, end := f.entry(holder, at)
	if comma := f.nextToken(end); f.at(comma) == ',' {
		switch end = comma + 1; {
		case !f.endsLine(end):
			return []splice{cut(start, f.skipSpaces(end))}
		case f.startsLine(start):
			return []splice{f.cutLines(start, end)}
		default:
			return []splice{cut(f.backOverSpaces(start), end)}
		}
	}
	// It is the last entry, so the comma before it goes.
	own := cut(start, end)
	if f.startsLine(start) && f.endsLine(end) {
		own = f.cutLines(start, end)
	}
	if at == 0 {
		return []splice{own}
	}
	comma := f.nextToken(f.end(holder.Content[at-1]))
	if !f.startsLine(start) {
		return []splice{cut(comma, end)}
	}
	return []splice{cut(comma, comma+1), own}
}
