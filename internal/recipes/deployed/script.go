package deployed

import (
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"nightjar/internal/yamlfile"
)

// mountedFile is a small file that a container is given, such as its start script.
type mountedFile struct {
	text  string
	file  string         // in the repository, or else
	value *yamlfile.Node // in the rendering
}

// maxScript bounds one, as a command is bounded.
const maxScript = 128 << 10

var (
	shellName = regexp.MustCompile(`^(ba|da|a)?sh$`)
	shebang   = regexp.MustCompile(`\A#! *(?:/usr/bin/env +)?(\S+)((?: +-\w+)*)[ \t]*\n`)
)

// inlineScript has a container that runs a mounted script run the script's text, if that starts an engine.
// Its flags are then read, edited and launched like those of sh -c.
func (c *Container) inlineScript() error {
	words := slices.Concat(c.entry, c.args)
	var shell []string
	if len(words) > 1 && shellName.MatchString(path.Base(words[0])) {
		shell, words = words[:1], words[1:]
	}
	if len(words) == 0 || c.Image == "" {
		return nil
	}
	script := c.fileAt(words[0])
	if m := shebang.FindStringSubmatch(script.text); shell == nil && m != nil && shellName.MatchString(path.Base(m[1])) {
		shell = append([]string{m[1]}, strings.Fields(m[2])...)
	}
	if shell == nil || script.text == "" || strings.Contains(script.text, "BASH_SOURCE") { // sh -c has none
		return nil
	}
	inlined := *c
	inlined.entry = slices.Concat(shell, []string{"-c", c.Server.Dialect.Escape(script.text), words[0]})
	inlined.args, inlined.script = words[1:], script
	if err := inlined.spell(); err != nil {
		return err
	}
	if engine, _ := inlined.Command().Program(); engine != "" {
		if *c = inlined; script.value != nil {
			c.taken = append(c.taken, script.value)
		}
	}
	return nil
}

// fileAt returns the file at a path in the container. It has no text if the repository does not hold it.
func (c *Container) fileAt(name string) mountedFile {
	if !path.IsAbs(name) {
		name = path.Join(c.workingDir, name)
	}
	for _, m := range c.Mounts {
		if m.value != nil && m.Target == name {
			return mountedFile{text: m.Content, value: m.value}
		}
	}
	if inside, ok := c.InRepository(name); ok {
		if info, err := fs.Stat(c.deployment.tree, inside); err == nil && info.Size() <= maxScript {
			data, _ := fs.ReadFile(c.deployment.tree, inside) // a folder has no text
			return mountedFile{text: strings.ReplaceAll(string(data), "\r\n", "\n"), file: inside}
		}
	}
	return mountedFile{}
}

// is reports whether a text is the file's.
func (s mountedFile) is(text string) bool {
	return s.text != "" && strings.ReplaceAll(text, "\r\n", "\n") == s.text
}

// ScriptFile returns the file of the repository that the container runs to start its server, or "".
func (c *Container) ScriptFile() string { return c.script.file }
