package inferencex

import (
	"bytes"
	"errors"
	"io/fs"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"nightjar/agent/seam"
	"nightjar/internal/input"
	"nightjar/internal/list"
	"nightjar/internal/recipes/inferencex/plain"
	"nightjar/tuner"
)

const (
	entryStart    = "- config-keys:"
	upstreamPulls = "https://github.com/SemiAnalysisAI/InferenceX/pull/"
	placeholder   = "XXX"
)

var (
	pullLink  = regexp.MustCompile(`(?m)^\s*pr-link:\s*["']?(https?://\S+/pull/)\d+`)
	plainWord = regexp.MustCompile(`^[A-Za-z][\w./:%~-]*[\w/]$`)
)

// pullsOf returns what a changelog's latest links mostly start with.
func pullsOf(history []byte) string {
	links := pullLink.FindAllSubmatch(history[max(len(history)-16<<10, 0):], -1)
	best, counts := upstreamPulls, map[string]int{}
	for _, m := range links[max(len(links)-9, 0):] {
		if counts[string(m[1])]++; counts[string(m[1])] >= counts[best] {
			best = string(m[1])
		}
	}
	return best
}

// linkFor returns the pr-link of a new entry. Until the pull request exists,
// that is a placeholder which upstream's validator accepts.
func linkFor(link seam.PullLink, history []byte) string {
	switch pulls := pullsOf(history); {
	case link.URL != "":
		return link.URL
	case link.Number > 0:
		return pulls + strconv.Itoa(link.Number)
	case pulls == upstreamPulls:
		return pulls + placeholder
	}
	return placeholder
}

// logEntry is one entry of the changelog.
type logEntry struct {
	keys, description []string
	link              string
}

func (e logEntry) String() string {
	word := func(text string) string {
		if plainWord.MatchString(text) {
			return text
		}
		return strconv.Quote(text)
	}
	var b strings.Builder
	b.WriteString(entryStart + "\n")
	for _, key := range e.keys {
		b.WriteString("    - " + word(key) + "\n")
	}
	b.WriteString("  description:\n")
	for _, line := range e.description {
		b.WriteString("    - " + strconv.Quote(line) + "\n")
	}
	return b.String() + "  pr-link: " + word(e.link) + "\n"
}

func stringsOf(list *plain.Value) []string {
	var all []string
	for _, item := range list.Each() {
		all = append(all, item.String())
	}
	return all
}

func readChangelog(tree fs.FS, name string) (file, error) {
	f, err := readFile(tree, name)
	if errors.Is(err, fs.ErrNotExist) {
		return file{}, nil
	}
	return f, err
}

// logChange appends the edit's entry to the changelog.
func (ed *edit) logChange(changed []*recipe, link seam.PullLink) error {
	e := logEntry{description: ed.description(changed)}
	for _, key := range ed.admitted() {
		if ed.change.Image == "" || editsSettings(ed.change) || slices.ContainsFunc(changed, func(rec *recipe) bool { return rec.key == key }) {
			e.keys = append(e.keys, string(key))
		}
	}
	return ed.appendEntry(e, link)
}

func (ed *edit) appendEntry(e logEntry, link seam.PullLink) error {
	name := ed.changelog()
	f, err := readChangelog(ed.tree, name)
	if err != nil {
		return err
	}
	e.link = linkFor(link, f.text)
	history := absorb(&e, f.text)
	for len(history) > 0 && !bytes.HasSuffix(history, []byte("\n\n")) {
		history = append(slices.Clip(history), '\n')
	}
	text := append(slices.Clip(history), e.String()...)
	// The new entry must continue the list that the last one is in.
	doc, err := plain.Parse("", text[lastEntry(history):])
	if _, broken := plain.Parse("", history[lastEntry(history):]); broken == nil && (err != nil || !doc.Is(plain.List) || doc.Items[len(doc.Items)-1].Get("pr-link").String() != e.link) {
		return &input.Error{File: name, Problem: "no entry can be appended, because the file is not a list of entries that start with " + entryStart, Remedy: "mend it first"}
	}
	ed.files[name] = f.encode(text)
	return nil
}

func lastEntry(text []byte) int { return bytes.LastIndex(text, []byte("\n"+entryStart)) + 1 }

// absorb folds an earlier edit of the same pull request into an entry, since a
// pull request has only one. It returns the history before that.
func absorb(e *logEntry, text []byte) []byte {
	start := lastEntry(text)
	doc, err := plain.Parse("", text[start:])
	if err != nil || len(doc.Each()) != 1 || strings.HasSuffix(e.link, placeholder) {
		return text
	}
	last := logEntry{stringsOf(doc.Each()[0].Get("config-keys")), stringsOf(doc.Each()[0].Get("description")), e.link}
	if last.String() != string(text[start:]) {
		return text
	}
	e.keys = slices.Compact(slices.Sorted(slices.Values(slices.Concat(last.keys, e.keys))))
	e.description = slices.Concat(last.description, e.description)
	return text[:start]
}

// description words the change for the changelog.
func (ed *edit) description(changed []*recipe) []string {
	c := ed.change
	var lines, old []string
	for _, rec := range changed {
		if image := rec.field("image"); c.Image != "" && !sameImage(image, c.Image) {
			old = list.AppendNew(old, image)
		}
	}
	if len(old) > 0 {
		lines = append(lines, "Update the image from "+strings.Join(old, " and ")+" to "+spellLike(old[0], c.Image))
	}
	for _, name := range sortedKeys(c.Rename) {
		lines = append(lines, "Rename "+dashed(name)+" to "+dashed(c.Rename[name])+", keeping its value")
	}
	for _, step := range c.Steps() {
		lines = append(lines, ed.stepLines(step)...)
	}
	if len(lines) == 0 {
		lines = append(lines, "Bring the recipes in step with the image "+c.Image)
	}
	return lines
}

func (ed *edit) stepLines(c tuner.Part) []string {
	var lines []string
	where := ""
	if len(c.When) > 0 {
		where = " where " + strings.ReplaceAll(c.When.String(), ",", " and ")
	}
	for _, name := range sortedKeys(c.Set) {
		switch value := c.Set[name]; value {
		case tuner.On:
			lines = append(lines, "Turn on "+dashed(name)+where)
		case tuner.Off:
			lines = append(lines, "Turn off "+dashed(name)+where)
		default:
			lines = append(lines, "Set "+dashed(name)+" to "+value+ed.formerly(name, c.When)+where)
		}
	}
	for _, name := range slices.Sorted(slices.Values(c.Unset)) {
		lines = append(lines, "Remove "+dashed(name)+where)
	}
	for _, name := range sortedKeys(c.Env) {
		lines = append(lines, "Set "+name+"="+c.Env[name]+where)
	}
	for _, name := range slices.Sorted(slices.Values(c.UnsetEnv)) {
		lines = append(lines, "Stop setting "+name+where)
	}
	return lines
}

// dashed spells a flag with its dashes, and a nested key as it is.
func dashed(name string) string {
	if strings.Contains(name, ".") {
		return name
	}
	return "--" + name
}

// formerly gives a flag's old value, if it had the same at every point concerned.
func (ed *edit) formerly(name string, when tuner.Condition) string {
	var values []string
	for _, p := range ed.points() {
		if when.Holds(p.Point) {
			values = append(values, p.settings.Args[name])
		}
	}
	if values = slices.Compact(values); len(values) != 1 || values[0] == "" || len(values[0]) > 80 {
		return ""
	}
	return " (was " + values[0] + ")"
}
