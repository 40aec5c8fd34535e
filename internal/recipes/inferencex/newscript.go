package inferencex

import (
	"bytes"
	"regexp"
	"slices"

	"mvdan.cc/sh/v3/syntax"

	"nightjar/internal/recipes/inferencex/script"
	"nightjar/internal/yamlfile"
)

// respelling puts a text in place of some bytes of a script.
type respelling struct {
	from, to uint
	text     string
}

// respell rewrites a script, where visit finds something in its syntax. Files that are not new are left alone.
func (a *addition) respell(name string, visit func(text []byte, n syntax.Node) []respelling) error {
	if a.written[name] == nil {
		return nil
	}
	return a.rewrite(name, func(text []byte) ([]byte, error) {
		f, err := syntax.NewParser().Parse(bytes.NewReader(text), name)
		if err != nil {
			return nil, err
		}
		var all []respelling
		syntax.Walk(f, func(n syntax.Node) bool {
			all = append(all, visit(text, n)...)
			return true
		})
		slices.SortFunc(all, func(x, y respelling) int { return int(y.from) - int(x.from) })
		for _, r := range all {
			text = slices.Concat(text[:r.from], []byte(r.text), text[r.to:])
		}
		return text, nil
	})
}

// indentAt returns the blanks that start the line of an offset.
func indentAt(text []byte, offset uint) string {
	line := text[bytes.LastIndexByte(text[:offset], '\n')+1:]
	return string(line[:len(line)-len(bytes.TrimLeft(line, " \t"))])
}

// chatFlag returns the flag with which the donor's client asks for the model's chat template.
func (a *addition) chatFlag() string {
	if e := a.entries[a.Donor]; e != nil && e.field("model-prefix") == a.Family {
		if run := a.recipe(a.Donor).served[0].run; run != nil &&
			slices.ContainsFunc(run.Commands, func(c script.Command) bool {
				return isClient(c) && slices.Contains(c.Words, "--dsv4")
			}) {
			return "--dsv4"
		}
	}
	return "--use-chat-template"
}

// askForChat has the benchmark's client use the chat template, on which drafts are accepted at real rates.
func (a *addition) askForChat() error {
	rec, flag := a.recipe(a.Key), a.chatFlag()
	raw := newFaults(nil, rec.untemplated())
	for _, v := range rec.variantsUsed() {
		if _, lacks := v.untemplated(rec.field("srt-recipe-dir") != ""); !lacks || len(raw) == 0 {
			continue
		}
		path, value := []string{"benchmark", "env", "USE_CHAT_TEMPLATE"}, yamlfile.String("true")
		if v.Get("benchmark", "use_chat_template") != nil {
			path, value = []string{"benchmark", "use_chat_template"}, yamlfile.Auto("true")
		}
		if err := a.rewriteYAML(v.file, func(root *yamlfile.Node) error {
			if v.block != "" && !blockOf(root, v).Get(path...).Exists() {
				return root.Get(baseBlock).Get(path...).Set(value)
			}
			return blockOf(root, v).Get(path...).Set(value)
		}); err != nil {
			return err
		}
	}
	for _, name := range a.files(rec.entry) {
		if len(rec.variantsUsed()) > 0 {
			break
		}
		if err := a.respell(name, func(text []byte, n syntax.Node) []respelling {
			call, ok := n.(*syntax.CallExpr)
			if !ok || len(call.Args) < 2 || !slices.ContainsFunc(raw, func(f fault) bool {
				return f.file == name && f.line == int(call.Pos().Line())
			}) {
				return nil
			}
			last, gap := call.Args[len(call.Args)-1], " "
			if last.Pos().Line() > call.Pos().Line() {
				gap = " \\\n" + indentAt(text, last.Pos().Offset())
			}
			return []respelling{{last.End().Offset(), last.End().Offset(), gap + flag}}
		}); err != nil {
			return err
		}
	}
	return nil
}

var (
	flagWord  = regexp.MustCompile(`^["']?--?[A-Za-z]`)
	laterFlag = regexp.MustCompile(`\S( )--?[A-Za-z]`)
)

// uncrowd gives each of the server's arguments its own line, as a new script must.
func (a *addition) uncrowd() error {
	rec := a.recipe(a.Key)
	lines := newlyCrowded(&recipe{entry: &entry{}}, rec)
	for _, name := range a.files(rec.entry) {
		crowded := func(at syntax.Pos) bool {
			return slices.ContainsFunc(lines, func(f fault) bool { return f.file == name && f.line == int(at.Line()) })
		}
		if !slices.ContainsFunc(lines, func(f fault) bool { return f.file == name }) {
			continue
		}
		if err := a.respell(name, func(text []byte, n syntax.Node) (breaks []respelling) {
			var words []*syntax.Word
			gap := " \\\n"
			switch n := n.(type) {
			case *syntax.CallExpr:
				words = n.Args
			case *syntax.ArrayExpr:
				gap = "\n"
				for _, element := range n.Elems {
					if element.Value != nil {
						words = append(words, element.Value)
					}
				}
			case *syntax.Assign:
				if n.Value != nil && crowded(n.Pos()) && text[n.Value.Pos().Offset()] == '"' {
					from := n.Value.Pos().Offset() + 1
					for _, m := range laterFlag.FindAllSubmatchIndex(text[from:n.End().Offset()], -1) {
						breaks = append(breaks, respelling{from + uint(m[2]), from + uint(m[3]), gap})
					}
				}
			}
			for i, word := range words {
				if i == 0 || !crowded(word.Pos()) || words[i-1].End().Line() != word.Pos().Line() ||
					!flagWord.Match(text[word.Pos().Offset():]) || word.Lit() == "-m" {
					continue
				}
				indent := indentAt(text, word.Pos().Offset())
				if word.Pos().Line() == n.Pos().Line() {
					indent += "    "
				}
				breaks = append(breaks, respelling{words[i-1].End().Offset(), word.Pos().Offset(), gap + indent})
			}
			return breaks
		}); err != nil {
			return err
		}
	}
	return nil
}
