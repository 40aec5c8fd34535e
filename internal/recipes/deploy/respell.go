package deploy

import (
	"slices"
	"strings"

	"nightjar/internal/recipes/dotted"
	"nightjar/internal/shellword"
	"nightjar/internal/yamlfile"
	"nightjar/tuner"
)

// This file writes words into a command, in the manner of those around them.

// write makes a word stand for prefix and value.
func (c Command) write(w word, prefix, value string) error {
	if edited, ok := c.server.newDefault(w.node.Text()[w.from:w.to], w.text, prefix+value); ok {
		return w.node.Splice(w.from, w.to, edited)
	}
	if w.whole {
		return rewrite(w.node, c.server.Dialect.Escape(prefix+value))
	}
	old, apart := strings.CutPrefix(w.raw, prefix)
	if !apart {
		prefix, value = "", prefix+value
	}
	switch {
	case strings.HasPrefix(old, `"`) && !strings.Contains(value, `"`):
		value = `"` + inDoubleQuotes.Replace(value) + `"`
	case strings.HasPrefix(old, "'") && shellword.IsBare(value):
		value = "'" + value + "'"
	default:
		value = quoteWithin(w.outer, value)
	}
	return w.node.Splice(w.from, w.to, c.embed(w, prefix+value))
}

// quoteWithin quotes words for a script that stands in the outer quotes.
func quoteWithin(outer byte, words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		if quoted[i] = shellword.Quote(word); outer == '\'' && quoted[i] != word {
			quoted[i] = `"` + inDoubleQuotes.Replace(word) + `"`
		}
	}
	return strings.Join(quoted, " ")
}

// embed escapes quoted words for the string that holds w.
func (c Command) embed(w word, text string) string {
	if w.outer == '"' {
		text = inDoubleQuotes.Replace(text)
	}
	return c.server.Dialect.Escape(text)
}

// arguments spells a flag, joined as --name=value where that is asked for and possible.
func arguments(flag Flag, joined bool) []string {
	if joined && flag.Dashes == "--" && len(flag.Values) == 1 {
		return []string{"--" + flag.Name + "=" + flag.Values[0]}
	}
	return flag.Words()
}

func (c Command) items(words []string) []yamlfile.Value {
	items := make([]yamlfile.Value, len(words))
	for i, word := range words {
		items[i] = yamlfile.String(c.server.Dialect.Escape(word))
	}
	return items
}

// add appends a flag in the style of the last one that has a value.
func (c Command) add(l line, name, value string) error {
	flag := Flag{Name: name, Dashes: c.server.Dashes(name)}
	switch {
	case value == tuner.Off && !dotted.Is(name):
		return nil
	case value == tuner.Off:
		flag.Off = true
	case value != tuner.On:
		flag.Values = wordsOf(value, false)
	}
	joined, spaced := false, false
	for _, o := range l.options {
		if o.name != "" && len(o.values) > 0 {
			joined, spaced = o.joined, !l.words[o.first].whole
		}
	}
	words := arguments(flag, joined)
	switch n := len(l.words); {
	case n == 0 && c.node.Kind() == yamlfile.Scalar:
		return c.node.Set(yamlfile.String(c.server.Dialect.Escape(shellword.Quote(words...))))
	case n > 0 && (l.words[n-1].shell || l.words[n-1].item < 0):
		return c.extend(l, words)
	case spaced:
		words = []string{shellword.Quote(words...)}
	}
	return c.node.Append(c.items(words)...)
}

// extend adds words to the end of a string: on a line of their own, if the
// last flag has one.
func (c Command) extend(l line, words []string) error {
	last := l.words[len(l.words)-1]
	text := c.embed(last, quoteWithin(last.outer, words...))
	if n := len(l.options); n > 0 && l.options[n-1].first > 0 {
		i := l.options[n-1].first
		from, to := l.words[i-1].to, l.words[i].from
		if from < to && l.words[i-1].item == last.item && last.node.Wraps(from, to) && strings.Trim(last.node.Text()[from:to], " \t\n\\") == "" {
			return last.node.SpliceLike(last.to, from, to, text)
		}
	}
	return last.node.Splice(last.to, last.to, " "+text)
}

// respell writes an option anew, with another number of values.
func (c Command) respell(l line, o option, values []string) error {
	words := arguments(Flag{Name: o.name, Dashes: o.dashes, Values: values}, o.joined)
	first, last := l.words[o.first], l.words[o.last]
	if !first.whole && first.item == last.item {
		return first.node.Splice(first.from, last.to, c.embed(first, quoteWithin(first.outer, words...)))
	}
	if err := c.deleteItems(first.item+1, last.item); err != nil {
		return err
	}
	if err := first.node.Set(c.items(words)[0]); err != nil {
		return err
	}
	return c.node.Insert(first.item+1, c.items(words[1:])...)
}

func (c Command) deleteItems(first, last int) error { return deleteAll(c.node.Items()[first : last+1]) }

// remove takes an option out, and its line with it if it has one to itself.
func (c Command) remove(l line, o option) error {
	first, last := l.words[o.first], l.words[o.last]
	sameNode := func(w word) bool { return w.item == first.item }
	before := slices.ContainsFunc(l.words[:o.first], sameNode)
	after := slices.ContainsFunc(l.words[o.last+1:], sameNode)
	n := first.node
	switch {
	case first.item >= 0 && !before && !after:
		return c.deleteItems(first.item, last.item)
	case first.item != last.item:
		return n.Errorf("%s shares this item with other flags, and its value is in the next; give each its own item", o.name)
	case !before && !after:
		return n.Set(yamlfile.String(""))
	case before && l.words[o.first-1].to > first.from: // it opens an array that is written above the call
		return n.Splice(first.from, last.to, "")
	case !before, after && l.words[o.last+1].from > last.to && n.Wraps(l.words[o.first-1].to, first.from) && !n.Wraps(last.to, l.words[o.last+1].from):
		return n.Splice(first.from, l.words[o.last+1].from, "")
	default:
		return n.Splice(l.words[o.first-1].to, last.to, "")
	}
}
