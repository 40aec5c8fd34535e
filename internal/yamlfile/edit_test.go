package yamlfile_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"nightjar/internal/input"
	y "nightjar/internal/yamlfile"
)

type edit func(top *y.Node) error

func at(top *y.Node, path string) *y.Node {
	for key := range strings.SplitSeq(path, ".") {
		if len(key) == 1 && key[0] >= '0' && key[0] <= '9' {
			top = top.Index(int(key[0] - '0'))
		} else {
			top = top.Get(key)
		}
	}
	return top
}

func set(path, text string) edit { return put(path, y.Auto(text)) }
func put(path string, v y.Value) edit {
	return func(top *y.Node) error { return at(top, path).Set(v) }
}
func del(path string) edit { return func(top *y.Node) error { return at(top, path).Delete() } }
func rename(path, key string) edit {
	return func(top *y.Node) error { return at(top, path).Rename(key) }
}
func add(path string, texts ...string) edit {
	return func(top *y.Node) error {
		var items []y.Value
		for _, text := range texts {
			items = append(items, y.String(text))
		}
		return at(top, path).Append(items...)
	}
}
func swap(path, old, text string) edit {
	return func(top *y.Node) error {
		n := at(top, path)
		i := strings.Index(n.Text(), old)
		return n.Splice(i, i+len(old), text)
	}
}

var edits = []struct {
	name, before string
	edit         edit
	after        string
}{
	{"a value, and no other byte", "---\n# top\nnote: |\n  a\n\n  b\nimage: \"srv:1.0\"  # pinned\n", set("image", "srv:1.1"), "---\n# top\nnote: |\n  a\n\n  b\nimage: \"srv:1.1\"  # pinned\n"},
	{"after wide characters", "{名: 值, a: 1}\n", set("a", "2"), "{名: 值, a: 2}\n"},
	{"single quotes kept", "a: 'it''s'\n", set("a", "5"), "a: '5'\n"},
	{"escapes", "a: \"x\\ty\\u00e9\\\"\" # c\n", set("a", "z"), "a: \"z\" # c\n"},
	{"JSON is quoted", "a: 1\n", set("a", `{"k": 1}`), "a: '{\"k\": 1}'\n"},
	{"old YAML's booleans are quoted", "a: 1\n", set("a", "on"), "a: \"on\"\n"},
	{"octal is quoted", "a: 1\n", set("a", "010"), "a: \"010\"\n"},
	{"a line end is escaped", "a: 1\n", set("a", "x\nb: 2"), "a: \"x\\nb: 2\"\n"},
	{"a comma in brackets", "{a: 1}\n", set("a", "1,2"), "{a: \"1,2\"}\n"},
	{"a colon first in brackets", "{a: 1}\n", set("a", ":b"), "{a: \":b\"}\n"},
	{"a null", "a: # none\nb: 1\n", set("a", "x"), "a: x # none\nb: 1\n"},
	{"a null in brackets", "{a: , b: 1}\n", set("a", "x"), "{a: x , b: 1}\n"},
	{"a folded value", "a: >\n  x\n  y\nb: 1\n", set("a", "z"), "a: z\nb: 1\n"},
	{"an anchor stays", "a: &n 1\nb: *n\n", set("a", "2"), "a: &n 2\nb: *n\n"},
	{"an alias gives way", "a: &n 1\nb: *n\n", set("b", "2"), "a: &n 1\nb: 2\n"},
	{"the later of two keys", "a: 1\na: 2\n", set("a", "3"), "a: 1\na: 3\n"},
	{"a new key", "m:\n    a: 1 # one\n\n# next\nn: 2\n", set("m.b", "2"), "m:\n    a: 1 # one\n    b: 2\n\n# next\nn: 2\n"},
	{"new parents", "m:\n    a: 1\n", set("e.f", "2"), "m:\n    a: 1\ne:\n    f: 2\n"},
	{"under a null", "m: # flags\nk: 2\n", set("m.a", "1"), "m: # flags\n  a: 1\nk: 2\n"},
	{"no final line end", "m:\n  a: 1", set("m.b", "2"), "m:\n  a: 1\n  b: 2"},
	{"after a folded value", "a: >-\n  x\n  y\n", set("b", "2"), "a: >-\n  x\n  y\nb: 2\n"},
	{"in a list's map", "- a: 1\n- a: 2\n", set("0.b", "3"), "- a: 1\n  b: 3\n- a: 2\n"},
	{"in empty braces", "m: {}\n", set("m.a", "1"), "m: {a: 1}\n"},
	{"in JSON", "{\n  \"a\": \"x\"\n}\n", set("b", "z"), "{\n  \"a\": \"x\",\n  \"b\": \"z\"\n}\n"},
	{"in a file of comments", "# empty\n", set("a", "1"), "# empty\na: 1\n"},
	{"over a merged key", "b: &b {x: 1}\nm:\n  <<: *b\n", set("m.x", "2"), "b: &b {x: 1}\nm:\n  <<: *b\n  x: 2\n"},
	{"through an alias", "b: &b {x: 1}\nm: *b # same\n", set("m.x", "2"), "b: &b {x: 1}\nm: # same\n  <<: *b\n  x: 2\n"},
	{"in a merged list", "b: &b\n  l: [p, q]\nm:\n  <<: *b\n", set("m.l.1", "r"), "b: &b\n  l: [p, q]\nm:\n  <<: *b\n  l: [p, r]\n"},
	{"a list of maps", "a: 1\n", put("o", y.List(y.Map(y.Pair{Key: "w", Value: y.Auto("c")}, y.Pair{Key: "l", Value: y.List(y.Auto("1")).Flow()}))), "a: 1\no:\n  - w: c\n    l: [1]\n"},
	{"items", "l:\n- --a # c\n- \"1\"\nk: 2\n", add("l", "--b", "2"), "l:\n- --a # c\n- \"1\"\n- --b\n- \"2\"\nk: 2\n"},
	{"items in brackets", "l: ['--a', '1']\n", add("l", "--b", "2"), "l: ['--a', '1', '--b', '2']\n"},
	{"items on a line of their own", "l: [\n  \"a\", \"1\", # c\n]\n", add("l", "b", "2"), "l: [\n  \"a\", \"1\", # c\n  \"b\", \"2\",\n]\n"},
	{"delete a line", "m:\n  # about a\n  a: 1 # one\n  b: 2\n", del("m.a"), "m:\n  # about a\n  b: 2\n"},
	{"delete the last line", "a: 1\nb: 2", del("b"), "a: 1"},
	{"delete the only key", "m: # flags\n  a: 1\nk: 2\n", del("m.a"), "m: {} # flags\nk: 2\n"},
	{"delete the only item", "m: &l\n- a\nk: *l\n", del("m.0"), "m: &l []\nk: *l\n"},
	{"delete twins", "a: 1\nb: 2\na: 3\n", del("a"), "b: 2\n"},
	{"delete beside a dash", "- a: 1\n  b: 2\n", del("0.a"), "- b: 2\n"},
	{"delete an item of lines", "- a: 1\n  b: 2\n# c\n- c: 3\n", del("0"), "# c\n- c: 3\n"},
	{"delete first in braces", "{a: 1, b: 2}\n", del("a"), "{b: 2}\n"},
	{"delete last in braces", "{ a: 1, b: 2 }\n", del("b"), "{ a: 1 }\n"},
	{"delete a line in brackets", "[\n  a, # one\n  b\n]\n", del("1"), "[\n  a # one\n]\n"},
	{"delete through an alias", "b: &b {x: 1, z: 2}\nm: *b\n", del("m.x"), "b: &b {x: 1, z: 2}\nm: {z: 2}\n"},
	{"rename", "m:\n  'a': 1 # one\n", rename("m.a", "b"), "m:\n  'b': 1 # one\n"},
	{"within folded lines", "c: >\n  --a 1\n  --b 2\n", swap("c", "1", "64"), "c: >\n  --a 64\n  --b 2\n"},
	{"within quotes", "c: \"--j '\\\"x\\\"' \\\n  --b 2\"\n", swap("c", "2", `"y"`), "c: \"--j '\\\"x\\\"' \\\n  --b \\\"y\\\"\"\n"},
	{"within plain lines that now need quotes", "c: run --a 1\n  --b 2\n", swap("c", "1", "'k: v'"), "c: 'run --a ''k: v''\n  --b 2'\n"},
}

func TestEdits(t *testing.T) {
	savings := map[string]func(string) string{
		"plain":  func(s string) string { return s },
		"CRLF":   func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") },
		"BOM":    func(s string) string { return string(input.MarkedUTF8.Encode([]byte(s))) },
		"UTF-16": func(s string) string { return string(input.UTF16LE.Encode([]byte(s))) },
	}
	for _, tt := range edits {
		for saving, save := range savings {
			t.Run(tt.name+"/"+saving, func(t *testing.T) {
				f := parse(t, save(tt.before))
				if err := tt.edit(f.Root()); err != nil {
					t.Fatal(err)
				}
				if got := string(f.Bytes()); got != save(tt.after) {
					t.Errorf("got\n%s\nwant\n%s", got, save(tt.after))
				}
			})
		}
	}
}

func TestRefusedEditsChangeNothing(t *testing.T) {
	for _, tt := range []struct {
		before string
		edit   edit
		want   string
	}{
		{"b: &b {x: 1}\nm:\n  <<: *b\n  x: 2\n", del("m.x"), "t.yaml:4: m.x: it is merged in from line 1"},
		{"a: &n 1\nb: *n\n", del("a"), "t.yaml:1: a: this cannot be edited"},
		{"b: &b {x: 1}\na: *b\n", set("a.x", "\xff"), "cannot be edited"},
		{"a: 1\nb: 2\n", rename("a", "b"), "there already"},
		{"a: [1]\n", set("a.b", "2"), "make it a map"},
	} {
		f := parse(t, tt.before)
		if err := tt.edit(f.Root()); !input.IsError(err) || !strings.Contains(err.Error(), tt.want) {
			t.Errorf("%q: error %v, want %q", tt.before, err, tt.want)
		}
		if got := string(f.Bytes()); got != tt.before || f.Root().JSON() != parse(t, tt.before).Root().JSON() {
			t.Errorf("%q became %q", tt.before, got)
		}
	}
}

func TestCommentInLegacyEncodingSurvives(t *testing.T) {
	f := parse(t, "# caf\xe9\na: 1 # \xb5s\n")
	if err := f.Root().Get("a").Set(y.Auto("2")); err != nil || string(f.Bytes()) != "# caf\xe9\na: 2 # \xb5s\n" {
		t.Errorf("got %q, %v", f.Bytes(), err)
	}
}

func TestAliasesNamesWhatAnEditReaches(t *testing.T) {
	top := parse(t, "a: &a\n  x: 1\nb: *a\nc:\n  <<: *a\n").Root()
	if got := top.Get("a", "new").Aliases(); !slices.Equal(got, []int{3, 5}) {
		t.Errorf("under the anchor: %v", got)
	}
	if got := top.Get("b", "x").Aliases(); got != nil {
		t.Errorf("under an alias: %v", got)
	}
}

func parse(t testing.TB, text string) *y.File {
	t.Helper()
	f, err := y.Parse("t.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return f
}

// places lists every node under n.
func places(n *y.Node) []*y.Node {
	var all []*y.Node
	for _, child := range append(n.Entries(), n.Items()...) {
		all = append(append(all, child), places(child)...)
	}
	return all
}

// around returns the lines above and below the entry of the top map that holds n.
// They are empty where entries may share a line, or a key may be written twice.
func around(text string, n *y.Node) (above, below string) {
	top := n.File().Root()
	if top.Kind() != y.Mapping || top.IsFlow() || top.Unique(strings.TrimSpace) != nil || strings.ContainsAny(text, "\x00\u0085\u2028\u2029<?") {
		return "", ""
	}
	for n.Parent().Parent() != n.Parent() {
		n = n.Parent()
	}
	lines := regexp.MustCompile(`[^\r\n]*(\r\n?|\n|$)`).FindAllString(text, -1)
	for _, entry := range slices.Backward(top.Entries()) {
		if entry.Line() > n.Line() {
			below = strings.Join(lines[entry.Line()-1:], "")
		}
	}
	return strings.TrimRight(strings.Join(lines[:n.Line()-1], ""), "\r\n"), strings.TrimLeft(below, " ")
}

// FuzzEdit checks that an edit of any place takes effect and leaves the lines
// of other entries alone, or is refused and changes no byte.
func FuzzEdit(f *testing.F) {
	for i, tt := range edits {
		for op := range 6 {
			f.Add(strings.ReplaceAll(tt.before, "\n", []string{"\n", "\r\n"}[(i+op)%2]), uint(i), uint(op), "a: 'b' #c")
		}
	}
	f.Fuzz(func(t *testing.T, text string, pick, op uint, value string) {
		file, err := y.Parse("t.yaml", []byte(text))
		if err != nil {
			return
		}
		all := places(file.Root())
		if len(all) == 0 {
			return
		}
		n, saved := all[pick%uint(len(all))], string(file.Bytes())
		above, below := around(text, n)
		var done bool
		switch old, items := n.Text(), len(n.Items()); op % 6 {
		case 0:
			err = n.Set(y.String(value))
			done = n.Text() == value
		case 1:
			err = n.Delete()
			done = len(places(file.Root())) < len(all)
		case 2:
			err = n.Append(y.Auto(value))
			done = len(n.Items()) == items+1 && n.Index(items).Text() == value
		case 3:
			if n.Kind() != y.Scalar {
				return
			}
			err = n.Splice(len(old)/2, len(old), value)
			done = strings.TrimSuffix(n.Text(), "\n") == strings.TrimSuffix(old[:len(old)/2]+value, "\n")
		case 4:
			err = n.Get(value).Set(y.List(y.String(value)))
			done = n.Get(value).Index(0).Text() == value
		case 5:
			err = n.Rename(value)
			done = n.Parent().Get(value).Exists()
		}
		after := string(file.Bytes())
		crlf := func(s string) bool {
			return strings.Count(s, "\n") == strings.Count(s, "\r\n") && strings.Count(s, "\n") == strings.Count(s, "\r")
		}
		switch {
		case err != nil && (!input.IsError(err) || after != saved):
			t.Errorf("refused with %v, and left %q", err, after)
		case err == nil && (!done || !strings.HasPrefix(after, above) || !strings.HasSuffix(after, below)):
			t.Errorf("edit %d of %s with %q made %q of %q", op%6, n.Path(), value, after, text)
		case strings.Contains(text, "\r\n") && crlf(text) && !crlf(after):
			t.Errorf("the line ends of %q became %q", text, after)
		}
		parse(t, after)
	})
}
