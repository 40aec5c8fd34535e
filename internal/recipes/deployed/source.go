package deployed

import (
	"bytes"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"nightjar/internal/input"
	"nightjar/internal/recipes/render"
	"nightjar/internal/yamlfile"
)

// source is a file of a deployment, opened so that its parts can be edited as YAML.
type source struct {
	docs []*yamlfile.Node
	// save returns the file with its edits.
	save func() ([]byte, error)
}

func isTemplate(name string) bool {
	return slices.Contains(strings.Split(path.Dir(name), "/"), "templates")
}

func isYAML(name string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(path.Ext(name))) ||
		path.Base(name) == "Kustomization"
}

// openYAML opens a file, and the patches and configuration files that stand in it as text.
func openYAML(name string, data []byte) (source, error) {
	file, err := yamlfile.Parse(name, data)
	if err != nil {
		return source{}, err
	}
	docs := file.Docs()
	inner := map[*yamlfile.Node]*yamlfile.File{}
	for _, doc := range file.Docs() {
		for n := range render.Nodes(doc) {
			if !strings.Contains(n.Text(), ": ") {
				continue
			}
			if part, err := yamlfile.Parse(name, []byte(n.Text())); err == nil && part.Root().Kind() > yamlfile.Scalar {
				inner[n] = part
				docs = append(docs, part.Docs()...)
			}
		}
	}
	before := file.Bytes()
	return source{docs, func() ([]byte, error) {
		if !bytes.Equal(file.Bytes(), before) {
			return file.Bytes(), nil
		}
		for n, part := range inner {
			if text := string(part.Bytes()); text != n.Text() {
				if edited, ok := replaceBlock(string(before), n, text); ok {
					return []byte(edited), nil
				}
				if err := replaceText(n, text); err != nil {
					return nil, err
				}
			}
		}
		return file.Bytes(), nil
	}}, nil
}

// replaceBlock returns a file in which a scalar that stands as a literal block has other lines.
func replaceBlock(file string, n *yamlfile.Node, text string) (string, bool) {
	lines := strings.SplitAfter(file, "\n")
	if n.Line() >= len(lines) {
		return "", false
	}
	head, rest := strings.Join(lines[:n.Line()], ""), strings.Join(lines[n.Line():], "")
	first := strings.TrimLeft(rest, "\r\n")
	indent := first[:len(first)-len(strings.TrimLeft(first, " "))]
	spell := func(text string) string {
		text = indented(strings.TrimSuffix(text, "\n"), indent)
		if strings.HasSuffix(head, "\r\n") {
			return strings.ReplaceAll(text, "\n", "\r\n")
		}
		return text
	}
	rest, ok := strings.CutPrefix(rest, spell(n.Text()))
	return head + spell(text) + rest, ok
}

var lineStart = regexp.MustCompile(`(?m)^(.)`)

func indented(text, indent string) string { return lineStart.ReplaceAllString(text, indent+"$1") }

// replaceText changes as little of a scalar as makes it a text.
func replaceText(n *yamlfile.Node, text string) error {
	old := []rune(n.Text())
	fresh := []rune(text)
	from, back := commonEnds(old, fresh)
	start := len(string(old[:from]))
	if n.Splice(start, len(string(old[:len(old)-back])), string(fresh[from:len(fresh)-back])) == nil {
		return nil
	}
	return n.Set(yamlfile.String(text))
}

// commonEnds counts what two lists share at their start, and then at their end.
func commonEnds[T comparable](a, b []T) (front, back int) {
	for front < min(len(a), len(b)) && a[front] == b[front] {
		front++
	}
	for back < min(len(a), len(b))-front && a[len(a)-1-back] == b[len(b)-1-back] {
		back++
	}
	return front, back
}

var (
	action     = regexp.MustCompile(`(?s)\{\{.*?\}\}`)
	actionLine = regexp.MustCompile(`(?m)^([ \t]*)((?:_action\d+_[ \t]*)+\r?)$`)
	masked     = regexp.MustCompile(`(#_line_)?_action(\d+)_`)
)

// openTemplate opens a chart's template. Its actions become words, and comments where they have a line to themselves.
func openTemplate(name string, data []byte) (source, error) {
	var actions [][]byte
	data = action.ReplaceAllFunc(data, func(text []byte) []byte {
		actions = append(actions, text)
		return fmt.Appendf(nil, "_action%d_", len(actions)-1)
	})
	s, err := openYAML(name, actionLine.ReplaceAll(data, []byte("$1#_line_$2")))
	save := s.save
	s.save = func() ([]byte, error) {
		data, err := save()
		if len(masked.FindAll(data, -1)) != len(actions) {
			return nil, input.Errorf("the edit would lose an action of the template")
		}
		return masked.ReplaceAllFunc(data, func(word []byte) []byte {
			if i, _ := strconv.Atoi(string(masked.FindSubmatch(word)[2])); i < len(actions) {
				return actions[i]
			}
			return word
		}), err
	}
	return s, err
}

// openScript opens a shell script, as the command of a container.
func openScript(name string, data []byte) (source, error) {
	text := strings.ReplaceAll(string(data), "\r\n", "\n")
	file, err := yamlfile.Parse(name, []byte("command:\n- sh\n- -c\n- |2+\n"+indented(text, "  ")))
	if err != nil {
		return source{}, err
	}
	return source{file.Docs(), func() ([]byte, error) {
		edited := file.Root().Get("command").Index(2).Text()
		if text != string(data) {
			edited = strings.ReplaceAll(edited, "\n", "\r\n")
		}
		return []byte(edited), nil
	}}, nil
}

// assignment matches NAME=value at the start of a line, as a file of variables or a script has it.
var assignment = regexp.MustCompile(
	`(?m)^[\x{feff} \t]*(?:export[ \t]+)?(\w+)=["']?(?:\$\$?\{\w+:?-)?(.*?)\}??["']?(?:[ \t]+#.*)?\r?$\n?`)

// reassign returns the texts in which one assignment is changed as a step may need.
func reassign(s step, text string) []string {
	var texts []string
	for _, at := range slices.Backward(assignment.FindAllStringSubmatchIndex(text, -1)) {
		name, value := text[at[2]:at[3]], text[at[4]:at[5]]
		named := s.isVariable() && name == s.name
		if named && s.removes() {
			texts = append(texts, text[:at[0]]+text[at[1]:])
		} else if fresh, ok := s.replace(value); ok && (named || !s.isVariable()) &&
			!strings.ContainsAny(fresh, "\n\"'`$\\;&|<>()") {
			texts = append(texts, text[:at[4]]+fresh+text[at[5]:])
		}
	}
	return texts
}
