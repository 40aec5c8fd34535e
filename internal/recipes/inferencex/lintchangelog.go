package inferencex

import (
	"bytes"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"nightjar/agent/seam"
	"nightjar/internal/input"
	"nightjar/internal/recipes/inferencex/plain"
	"nightjar/tuner"
)

// changelogLint checks what a change did to the changelog.
type changelogLint struct {
	*repository
	base, head []byte
	link       seam.PullLink
	found      []seam.Finding
	misplaced  []string // the keys of new entries among the earlier ones
}

func (l *changelogLint) report(rule seam.Rule, line int, format string, args ...any) {
	l.found = append(l.found, finding(rule, fault{l.changelog(), line, fmt.Sprintf(format, args...)}))
}

func lineAt(text []byte, offset int) int { return 1 + bytes.Count(text[:offset], []byte("\n")) }

// lintChangelog checks that entries were only appended, and that they name
// each recipe that runs differently.
func lintChangelog(before, after *repository, changed []*entry, link seam.PullLink) ([]seam.Finding, error) {
	base, err := readChangelog(before.tree, before.changelog())
	if err != nil {
		return nil, err
	}
	head, err := readChangelog(after.tree, after.changelog())
	if err != nil {
		return nil, err
	}
	l := &changelogLint{repository: after, base: base.text, head: head.text, link: link}
	if len(base.text) > 0 && len(head.text) > 0 && (base.newline != head.newline || base.encoding != head.encoding) {
		l.report(ruleChangelogHistory, 1, "the file's line ends or encoding have changed; restore them, since earlier entries must stay byte for byte")
	}
	var named []string
	for _, v := range l.added() {
		named = append(named, stringsOf(v.Get("config-keys"))...)
		l.checkEntry(v)
	}
	for _, e := range changed {
		if !slices.ContainsFunc(slices.Concat(named, l.misplaced), func(pattern string) bool { return names(pattern, e.key) }) {
			l.found = append(l.found, finding(ruleChangelogMissing, fault{e.master, e.Line,
				fmt.Sprintf("%s runs differently, but no new entry at the end of %s names it; append one", e.key, l.changelog())}))
		}
	}
	return l.found, nil
}

func names(pattern string, key tuner.Key) bool {
	ok, _ := path.Match(pattern, string(key))
	return ok
}

// added returns the entries that follow the history, with the file's own line numbers.
func (l *changelogLint) added() []*plain.Value {
	start := len(l.base)
	if !bytes.HasPrefix(l.head, l.base) {
		start = l.checkHistory()
	} else if start < len(l.head) {
		l.checkAppended(start)
	}
	// Empty lines stand in for the history, which need not parse.
	text := append(bytes.Repeat([]byte("\n"), lineAt(l.head, start)-1), l.head[start:]...)
	doc, err := plain.Parse(l.changelog(), text)
	if err != nil {
		l.found = append(l.found, finding(ruleChangelogFormat, faultOf(l.changelog(), err)))
	} else if doc.Set() && !doc.Is(plain.List) {
		l.report(ruleChangelogFormat, doc.Line, "the new text is not a list of entries; start each with %s", entryStart)
		return nil
	}
	return doc.Each()
}

var anyLink = regexp.MustCompile(`(?m)^  pr-link:.*$`)

// checkHistory reports how the history was edited, and returns where it ends.
func (l *changelogLint) checkHistory() int {
	was, now := bytes.SplitAfter(l.base, []byte("\n")), bytes.SplitAfter(l.head, []byte("\n"))
	// Upstream lets a change that adds nothing correct earlier links.
	if bytes.Equal(anyLink.ReplaceAll(l.base, nil), anyLink.ReplaceAll(l.head, nil)) && len(was) == len(now) {
		for i, line := range now {
			if !bytes.Equal(line, was[i]) && !pullLink.Match(line) {
				l.report(ruleChangelogHistory, i+1, "an earlier entry's pr-link was changed to something other than a pull request's URL; restore it")
			}
		}
		return len(l.head)
	}
	line := 0
	for line < min(len(was), len(now))-1 && bytes.Equal(was[line], now[line]) {
		line++
	}
	// New entries are those after the last one that the base has, edited or not.
	old, entries := splitEntries(l.base), splitEntries(l.head)
	end := len(l.head)
	for i := len(entries) - 1; i >= 0 && !slices.ContainsFunc(old, entries[i].continues); i-- {
		end = entries[i].start
	}
	if slices.ContainsFunc(entries, func(e rawEntry) bool { return e.start < end && !slices.ContainsFunc(old, e.continues) }) && len(entries) > len(old) {
		l.report(ruleChangelogHistory, line+1, "a new entry is misplaced among the earlier ones; move it to the end of the file")
		for _, e := range entries {
			if e.start < end && !slices.ContainsFunc(old, e.continues) {
				doc, _ := plain.Parse("", e.text) // one that does not parse names nothing
				for _, v := range doc.Each() {
					l.misplaced = append(l.misplaced, stringsOf(v.Get("config-keys"))...)
				}
			}
		}
	} else {
		l.report(ruleChangelogHistory, line+1, "earlier entries were edited or removed; restore the base's file byte for byte, and append after it")
	}
	return end
}

// rawEntry is an entry's text.
type rawEntry struct {
	start      int
	text       []byte
	body, link string
}

func splitEntries(text []byte) []rawEntry {
	var entries []rawEntry
	for end := len(text); end > 0; {
		start := lastEntry(text[:end])
		if entry := text[start:end]; bytes.HasPrefix(entry, []byte(entryStart)) {
			body := strings.Join(strings.Fields(string(anyLink.ReplaceAll(entry, nil))), " ")
			entries = append(entries, rawEntry{start, entry, body, strings.TrimSpace(string(pullLink.Find(entry)))})
		}
		end = start
	}
	slices.Reverse(entries)
	return entries
}

// continues reports whether an entry is an older one, with either its link or the rest edited.
func (e rawEntry) continues(old rawEntry) bool {
	return e.body == old.body || e.link != "" && e.link == old.link
}

// checkAppended applies upstream's rules for the bytes after the history.
func (l *changelogLint) checkAppended(start int) {
	added := l.head[start:]
	if i := bytes.IndexAny(added, "\t\r\x00"); i >= 0 {
		l.report(ruleChangelogFormat, lineAt(l.head, start+i), "the line has a tab, a carriage return or a NUL; use spaces and plain line ends")
	}
	if !bytes.HasSuffix(added, []byte("\n")) || bytes.HasSuffix(l.head, []byte("\n\n")) {
		l.report(ruleChangelogFormat, lineAt(l.head, len(l.head)-1), "the file must end with exactly one newline")
	}
	first := bytes.TrimLeft(added, " \n")
	if len(first) > 0 && len(l.base) > 0 && !bytes.HasPrefix(first, []byte("- ")) && first[0] != '#' {
		l.report(ruleChangelogHistory, lineAt(l.head, len(l.head)-len(first)), "the last earlier entry was extended; restore it, and append a new one")
	}
	for _, e := range splitEntries(l.head[max(start-1, 0):]) {
		at := max(start-1, 0) + e.start
		if before := l.head[:at]; at > 0 && (!bytes.HasSuffix(before, []byte("\n\n")) || at > start && bytes.HasSuffix(before, []byte("\n\n\n"))) {
			l.report(ruleChangelogFormat, lineAt(l.head, at), "put exactly one empty line before the entry")
		}
	}
}

func (l *changelogLint) checkEntry(v *plain.Value) {
	if fields := v.Fields(); len(fields) == 0 || fields[0].Key != "config-keys" || v.Column != 3 {
		l.report(ruleChangelogFormat, v.Line, "the entry must start with %s at the left margin", entryStart)
	}
	for _, name := range []string{"config-keys", "description"} {
		if list := v.Get(name); !list.Is(plain.List) || len(list.Items) == 0 {
			l.report(ruleChangelogFormat, v.Line, "%s must be a list with at least one item", name)
		}
	}
	keys := l.keys()
	for _, item := range v.Get("config-keys").Each() {
		if !v.Get("retired").Bool() && !slices.ContainsFunc(keys, func(key tuner.Key) bool { return names(item.String(), key) }) {
			l.report(ruleChangelogFormat, item.Line, "no master config has the key %q; did you mean %q?", item, input.Nearest(item.String(), keys))
		}
	}
	at := v.Get("pr-link")
	if problem := l.linkProblem(at.String()); problem != "" {
		l.report(seam.RuleChangelogLink, max(at.At(), v.Line), "%s", problem)
	}
}

func (l *changelogLint) linkProblem(link string) string {
	pulls := pullsOf(l.base)
	want := "this pull request's URL"
	if l.link != (seam.PullLink{}) {
		want = linkFor(l.link, l.base)
	}
	number, err := strconv.Atoi(strings.TrimPrefix(link, pulls))
	switch usual := err == nil && number > 0 && strings.HasPrefix(link, pulls); {
	case link == "":
		return "the entry has no pr-link; add " + want
	case link == l.link.URL, usual && (l.link == seam.PullLink{} || number == l.link.Number):
		return ""
	case strings.Contains(strings.ToUpper(link), placeholder):
		return fmt.Sprintf("pr-link is still the placeholder %s; replace it with %s", link, want)
	}
	return fmt.Sprintf("pr-link is %s; it must be %s", link, want)
}
