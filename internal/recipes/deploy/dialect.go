package deploy

import (
	"io/fs"
	"path"
	"regexp"
	"strings"

	"nightjar/internal/recipes/render"
	"nightjar/internal/shellword"
	"nightjar/internal/yamlfile"
)

// Dialect says what a dollar sign means in a file.
type Dialect int

// The dialects.
const (
	Plain      Dialect = iota // nothing
	Compose                   // ${VAR}, ${VAR:-default} and $VAR expand, and $$ is a dollar
	Kubernetes                // $(VAR) expands, and $$ is a dollar; Helm values end up here
)

// ServerOf recognises a deployment's document, which was read from tree.
func ServerOf(tree fs.FS, doc *yamlfile.Node) Server {
	if doc.Get("apiVersion").Exists() || doc.Get("services").Kind() != yamlfile.Mapping {
		return Server{Dialect: Kubernetes}
	}
	s := Server{Dialect: Compose}
	name := path.Join(path.Dir(doc.File().Name()), ".env")
	if info, err := fs.Stat(tree, name); err == nil && info.Mode().IsRegular() && info.Size() <= maxCommand {
		data, _ := fs.ReadFile(tree, name) // its variables are then reported as unset
		s.DotEnv, _ = render.Variables(name, data, nil)
	}
	return s
}

// template is text in Compose's notation, into which the others are translated.
type template string

// dollar stands for a dollar sign that a shell's quoting has made literal.
const dollar = "\x00"

var (
	kubernetesDollar = regexp.MustCompile(`\$\$|\$\(\w+\)|\$`)
	// A default may hold one more level of braces.
	reference = regexp.MustCompile(`\$(?:\$|([A-Za-z_]\w*)|\{([A-Za-z_]\w*)(?:(:?[-?+])((?:[^{}]|\{[^{}]*\})*))?\})`)
)

// template translates text of the file. shell says that a shell reads it next.
func (d Dialect) template(text string, shell bool) template {
	switch {
	case d == Compose && shell:
		text = strings.ReplaceAll(text, "$$", "$")
	case d == Kubernetes:
		text = kubernetesDollar.ReplaceAllStringFunc(text, func(m string) string {
			if len(m) > 2 {
				return "${" + m[2:len(m)-1] + "}"
			} else if shell {
				return "$"
			}
			return dollar
		})
	case d == Plain && !shell:
		text = strings.ReplaceAll(text, "$", dollar)
	}
	return template(strings.ReplaceAll(text, dollar, "$$"))
}

// Escape returns how the file must spell text for it to stay text.
func (d Dialect) Escape(text string) string {
	if d == Compose || d == Kubernetes && (strings.Contains(text, "$(") || strings.Contains(text, "$$")) {
		return strings.ReplaceAll(text, "$", "$$")
	}
	return text
}

func (s Server) lookup(name string, shell bool) (string, bool) {
	if value, ok := s.DotEnv[name]; ok {
		return value, true
	}
	value, ok := s.Env[name]
	return value, ok && (shell || s.Dialect != Compose)
}

// expand fills a template in. What the repository says wins over Getenv, so
// that the same commit runs the same way everywhere. A variable without a
// value stays as it is written, and is named in unset.
func (s Server) expand(t template, shell bool) (text string, unset []string) {
	text = reference.ReplaceAllStringFunc(string(t), func(ref string) string {
		m := reference.FindStringSubmatch(ref)
		name, operator, fallback := m[1]+m[2], m[3], m[4]
		if name == "" {
			return "$"
		}
		value, ok := s.lookup(name, shell)
		hasDefault := strings.HasSuffix(operator, "-")
		if !ok && s.Getenv != nil && (!hasDefault || fallback == "") {
			value = s.Getenv(name)
			ok = value != ""
		}
		ok = ok && (value != "" || !strings.HasPrefix(operator, ":"))
		switch alternative := strings.HasSuffix(operator, "+"); {
		case alternative && ok, hasDefault && !ok:
			inner, missing := s.expand(template(fallback), shell)
			unset = append(unset, missing...)
			return inner
		case ok || alternative:
			return value
		}
		unset = append(unset, name)
		return ref
	})
	return text, unset
}

// read returns the text that a scalar stands for.
func (s Server) read(written string) (text string, unset []string) {
	return s.expand(s.Dialect.template(written, false), false)
}

// spell returns what to write in place of written for it to stand for value.
func (s Server) spell(written, value string) string {
	if edited, ok := s.newDefault(written, s.Dialect.template(written, false), value); ok {
		return edited
	}
	return s.Dialect.Escape(value)
}

// newDefault turns ${SEQS:-64} into ${SEQS:-128}, which keeps the variable
// that a team put there, if the default is what gives t its value.
func (s Server) newDefault(written string, t template, value string) (string, bool) {
	for _, at := range reference.FindAllStringSubmatchIndex(string(t), -1) {
		if at[6] < 0 || t[at[7]-1] != '-' {
			continue
		}
		before, _ := s.expand(t[:at[0]], true)
		after, _ := s.expand(t[at[1]:], true)
		middle, starts := strings.CutPrefix(value, before)
		middle, ends := strings.CutSuffix(middle, after)
		ref := string(t[at[0]:at[1]])
		_, defined := s.lookup(string(t[at[4]:at[5]]), false)
		if starts && ends && !defined && shellword.IsBare(middle) && strings.Contains(written, ref) {
			return strings.Replace(written, ref, string(t[at[0]:at[7]])+middle+"}", 1), true
		}
	}
	return "", false
}
