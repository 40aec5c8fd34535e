package yamlfile_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
	"pgregory.net/rapid"

	y "nightjar/internal/yamlfile"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line can name another
	m.Run()
}

var (
	anyKey  = rapid.SampledFrom([]string{"a", "b", "max-len", "x.y", "two words", "名", "on", "1"})
	anyText = rapid.OneOf(
		rapid.SampledFrom([]string{"", "true", "no", "010", "1e3", "null", "~", "--a", "a\nb\n", "12:30", "2026-01-01"}),
		rapid.StringOfN(rapid.RuneFrom([]rune("ab1 \t\n'\"\\{}[]#:,&*!|>-%@`é")), 1, 8, -1),
	)
)

// drawDocument returns a tree of strings in random styles. Each entry of its
// top has a comment above it.
func drawDocument(t *rapid.T) *yaml.Node {
	var draw func(kind yaml.Kind, depth int) *yaml.Node
	draw = func(kind yaml.Kind, depth int) *yaml.Node {
		if kind == yaml.ScalarNode || depth > 2 {
			style := rapid.SampledFrom([]yaml.Style{0, yaml.SingleQuotedStyle, yaml.DoubleQuotedStyle}).Draw(t, "quotes")
			return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Style: style, Value: strings.TrimLeft(anyText.Draw(t, "text"), " \t\n")}
		}
		n := &yaml.Node{Kind: kind, Style: rapid.SampledFrom([]yaml.Style{0, 0, yaml.FlowStyle}).Draw(t, "layout")}
		for i, key := range rapid.SliceOfNDistinct(anyKey, 0, 3, rapid.ID).Draw(t, "keys") {
			if kind == yaml.MappingNode {
				n.Content = append(n.Content, &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: key})
			}
			if depth == 0 {
				n.Style, n.Content[2*i].HeadComment = 0, fmt.Sprint("# note ", i)
			}
			n.Content = append(n.Content, draw(rapid.SampledFrom([]yaml.Kind{yaml.ScalarNode, yaml.MappingNode, yaml.SequenceNode}).Draw(t, "kind"), depth+1))
		}
		return n
	}
	return draw(yaml.MappingNode, 0)
}

// editBoth makes one random edit of a collection, and returns its plain value after the same edit.
func editBoth(t *rapid.T, n *y.Node, value any) (any, error) {
	text := anyText.Draw(t, "new text")
	op := rapid.SampledFrom([]string{"descend", "descend", "add", "set", "delete"}).Draw(t, "edit")
	switch v := value.(type) {
	case map[string]any:
		key := anyKey.Draw(t, "key")
		if len(v) > 0 && op != "add" {
			key = rapid.SampledFrom(slices.Sorted(maps.Keys(v))).Draw(t, "old key")
		}
		if op == "delete" {
			delete(v, key)
			return v, n.Get(key).Delete()
		}
		if op != "descend" {
			v[key] = nil
		}
		var err error
		v[key], err = editBoth(t, n.Get(key), v[key])
		return v, err
	case []any:
		i := rapid.IntRange(0, len(v)).Draw(t, "index")
		if i == len(v) || op == "add" {
			return slices.Insert(v, i, any(text)), n.Insert(i, y.String(text))
		}
		if op == "delete" {
			return slices.Delete(v, i, i+1), n.Index(i).Delete()
		}
		var err error
		v[i], err = editBoth(t, n.Index(i), v[i])
		return v, err
	}
	return text, n.Set(y.String(text))
}

// Any edit of a file without anchors is made, and a YAML loader then sees that
// edit alone. Comments on lines of their own, and the line ends, stay.
func TestEditsAgreeWithALoader(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var b strings.Builder
		encoder := yaml.NewEncoder(&b)
		encoder.SetIndent(rapid.IntRange(2, 4).Draw(t, "indent"))
		if err := encoder.Encode(drawDocument(t)); err != nil {
			t.Fatal(err)
		}
		newline := rapid.SampledFrom([]string{"\n", "\r\n"}).Draw(t, "line end")
		before := strings.ReplaceAll(b.String(), "\n", newline)
		load := func(text string) (value any) {
			var top map[string]any
			if err := yaml.Unmarshal([]byte(text), &top); err != nil {
				t.Fatalf("%v in\n%s", err, text)
			}
			data, _ := json.Marshal(top)
			_ = json.Unmarshal(data, &value)
			return value
		}
		file, err := y.Parse("t.yaml", []byte(before))
		if err != nil {
			t.Fatal(err)
		}
		want := load(before)
		for range 4 {
			want, err = editBoth(t, file.Root(), want)
			after := string(file.Bytes())
			if err != nil || !reflect.DeepEqual(load(after), want) {
				t.Fatalf("%v\nbefore:\n%s\nafter:\n%s\nwant %q", err, before, after, want)
			}
			if strings.Count(after, "# note") != strings.Count(before, "# note") || strings.Count(after, "\n") != strings.Count(after, newline) {
				t.Fatalf("a comment or a line end changed:\n%q\n%q", before, after)
			}
		}
	})
}
