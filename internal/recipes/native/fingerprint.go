package native

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"nightjar/internal/recipes/deploy"
	"nightjar/internal/recipes/deployed"
	"nightjar/tuner"
)

// maxDigested is the largest file whose content counts. Past it, as for a
// model's weights, the size stands in.
const maxDigested = 256 << 20

// maxScript is the largest file that is tried as a shell script.
const maxScript = 1 << 20

var shellScript = regexp.MustCompile(`^#!.*\b(ba|da|k|z)?sh\b`)

// fingerprint digests what the recipe runs, and the files of the repository
// that it reads. Comments, layout, order, paths and tune do not count. Stored
// proofs hold fingerprints, so the same facts must always give the same one.
func (r *recipe) fingerprint(rd *reader) (string, error) {
	layers, err := r.layers()
	if err != nil {
		return "", err
	}
	s := r.summary
	facts := []string{fmt.Sprintf("%q", []string{string(s.Engine), s.Image, s.Model, s.Hardware, minify(r.Serve), minify(r.Script), minify(r.Eval)})}
	named := map[string]bool{s.Model: true}
	for _, command := range []string{r.Serve, r.Script, r.Eval} {
		for _, word := range strings.FieldsFunc(command, func(c rune) bool { return strings.ContainsRune(" \t\n\"'=;&|<>()", c) }) {
			named[word] = true
		}
	}
	commands := []string{minify(r.Serve), minify(r.Script), minify(r.Eval)}
	for _, p := range s.Points {
		workload := r.workloads[p.ID()]
		named[workload.Dataset] = true
		commands = append(commands, r.at(p, layers).line())
		facts = append(facts, fmt.Sprintf("%q %d %q %q", p.ID(), workload.Requests, r.flagFacts(r.at(p, layers), named), variableFacts(s.At(p.ID()))))
	}
	if c := r.container(); c != nil && !r.Source.hasPaths() {
		// A container sees only what is mounted, unless that is the whole repository.
		if r.asDeployed && c.Image != "" && !slices.ContainsFunc(c.Mounts, func(m deployed.Mount) bool { return m.Path == "." }) {
			commands = []string{minify(r.Eval)}
		}
		facts = append(facts, c.Facts()...)
		for _, m := range c.Mounts {
			for _, name := range rd.matches(m.Path, true) {
				named[name] = true
			}
		}
	}
	for _, name := range r.reads(rd, commands...) {
		named[name] = true
	}
	return r.digestWith(rd, facts, slices.Collect(maps.Keys(named)))
}

// harness digests what measures the recipe, if that is not Nightjar alone.
func (r *recipe) harness(rd *reader) (string, error) {
	commands := []string{minify(r.Script), minify(r.Eval)}
	if strings.Join(commands, "") == "" {
		return "", nil
	}
	return r.digestWith(rd, commands, r.reads(rd, commands...))
}

// grader digests the eval, less the files that the server reads too, such as a list of packages.
func (r *recipe) grader(rd *reader) (string, error) {
	eval := minify(r.Eval)
	if eval == "" {
		return "", nil
	}
	shared := r.reads(rd, minify(r.serveLine()), minify(r.Script))
	own := slices.DeleteFunc(r.reads(rd, eval), func(name string) bool { return slices.Contains(shared, name) })
	return r.digestWith(rd, []string{eval}, own)
}

// digestWith digests facts, and those named files that are in the repository and do not hold the recipe's settings.
func (r *recipe) digestWith(rd *reader, facts, named []string) (string, error) {
	for _, name := range named {
		if name = cleanPath(name); !slices.Contains(r.summary.Files, name) && rd.regular(name) == nil {
			digest, err := rd.digest(name)
			if err != nil {
				return "", err
			}
			facts = append(facts, digest)
		}
	}
	slices.Sort(facts)
	return fmt.Sprintf("%.16x", sha256.Sum256([]byte(strings.Join(slices.Compact(facts), "\n")))), nil
}

// flagFacts lists the flags that are passed, and adds their values to named.
func (r *recipe) flagFacts(l layer, named map[string]bool) []string {
	var facts []string
	for _, f := range l.flags {
		if (!f.Off || f.Words() != nil) && !deploy.IsSecret(f.Name, f.Value()) {
			values := f.Values
			if f.Off {
				values = []string{tuner.Off}
			}
			facts = append(facts, fmt.Sprintf("%s %q", r.server.Canonical(f.Name), values))
			named[f.Value()] = true
		}
	}
	slices.Sort(facts)
	return facts
}

// line spells a layer as a command line, for finding the files that it names.
func (l layer) line() string {
	var words []string
	for _, v := range l.variables {
		words = append(words, v.Name+"="+v.Value)
	}
	for _, f := range l.flags {
		words = append(words, f.Words()...)
	}
	return strings.Join(words, " ")
}

func variableFacts(s tuner.Settings) []string {
	var facts []string
	for _, name := range slices.Sorted(maps.Keys(s.Env)) {
		facts = append(facts, name+"="+s.Env[name])
	}
	return facts
}

// minify strips a script of its comments and layout, if it parses.
func minify(text string) string {
	script, err := deploy.ParseShell(text)
	var b strings.Builder
	if err != nil || syntax.NewPrinter(syntax.Minify(true)).Print(&b, script) != nil {
		return text
	}
	return b.String()
}

// withoutLayout minifies a file that is a shell script.
func withoutLayout(name string, data []byte) []byte {
	if strings.HasSuffix(name, ".sh") || shellScript.Match(data) {
		return []byte(minify(string(data)))
	}
	return data
}

func (rd *reader) digest(name string) (string, error) {
	if digest, ok := rd.digests[name]; ok {
		return digest, nil
	}
	info, err := fs.Stat(rd.tree, name)
	if err != nil {
		return "", err
	}
	if info.Size() > maxDigested {
		return fmt.Sprint(info.Size()), nil
	}
	file, err := rd.tree.Open(name)
	if err != nil {
		return "", err
	}
	defer file.Close()
	var content io.Reader = file
	if info.Size() <= maxScript {
		data, err := io.ReadAll(file)
		if err != nil {
			return "", err
		}
		content = bytes.NewReader(withoutLayout(name, data))
	}
	sum := sha256.New()
	if _, err := io.Copy(sum, content); err != nil {
		return "", err
	}
	rd.digests[name] = fmt.Sprintf("%x", sum.Sum(nil))
	return rd.digests[name], nil
}
