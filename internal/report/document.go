package report

import "nightjar/tuner"

// writer renders a report's parts. Every string is plain text.
type writer interface {
	heading(text string)
	paragraph(label, text string) // the label may be empty
	list(items []Item)
	table(header []string, rows [][]string)
	code(language, text string)
	// chart is a picture in Mermaid, which only a forge draws.
	chart(source string)
	// fold holds what most readers can skip.
	fold(summary string, content func())
}

// Item is an entry of a list.
type Item struct {
	Text  string
	Links []tuner.Link
}

func items(texts ...string) []Item {
	list := make([]Item, len(texts))
	for i, text := range texts {
		list[i].Text = text
	}
	return list
}
