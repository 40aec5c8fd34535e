// Package render turns the files of a commit into what they deploy, with the
// deployment's own tools: compose-go, helm and kubectl kustomize.
//
// A tool sees a copy of the files that the deployment names, and nothing else:
// no variable of Nightjar's, no cluster and nothing from the network. So a
// rendering depends on those files alone, and is kept under their digest.
package render

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"nightjar/internal/atomicfile"
	"nightjar/internal/input"
	"nightjar/internal/list"
	"nightjar/internal/yamlfile"
)

// Tool is what deploys a source.
type Tool string

// The tools.
const (
	Compose   Tool = "Compose"
	Helm      Tool = "Helm"
	Kustomize Tool = "Kustomize"
	Manifests Tool = "kubectl"
	Shell     Tool = "a shell"
)

// Source is a deployment's files, by their paths in a tree.
type Source struct {
	Tool Tool
	// Folder is a chart, which may be an archive, or an overlay.
	Folder string
	// Files are Compose files, Helm values, manifests or a script. Later ones win.
	Files []string

	EnvFiles           []string // Compose's, in place of .env
	Release, Namespace string   // Helm's
}

// Name returns the path by which people know the source.
func (s Source) Name() string {
	if len(s.Files) > 0 && s.Tool == Helm {
		return s.Files[len(s.Files)-1]
	}
	return append(slices.Clone(s.Files), s.Folder)[0]
}

// Rendering is what a source deploys.
type Rendering struct {
	// Text is Kubernetes objects or else one Compose project, in which a dollar
	// is doubled and a variable that the repository does not set stands as ${NAME}.
	Text []byte
	// Inputs are the files that it was made from, the weakest first.
	Inputs []string
	// Absent names what the source asks for and can do without, such as an uncommitted env_file.
	Absent []string
}

// The limits on one rendering.
const (
	maxFiles = 5000
	maxBytes = 64 << 20
	maxTime  = time.Minute
)

type outcome struct {
	text []byte
	err  error
}

var cache, _ = lru.New[[sha256.Size]byte, outcome](256) // the size is valid

// Render renders a source. What is wrong with its files is an input.Error.
func Render(tree fs.FS, s Source) (Rendering, error) {
	in := &inputs{tree: tree, files: map[string][]byte{}}
	var text []byte
	var err error
	switch s.Tool {
	case Compose:
		text, err = in.compose(s)
	case Helm:
		text, err = in.helm(s)
	case Kustomize:
		text, err = in.kustomize(s)
	case Manifests:
		text, err = in.manifests(s)
	case Shell:
		text, err = in.script(s)
	}
	return Rendering{Text: text, Inputs: in.order, Absent: in.absent}, err
}

// inputs is the files that a tool is to see.
type inputs struct {
	tree   fs.FS
	files  map[string][]byte
	order  []string
	absent []string
	size   int64
}

func (in *inputs) isFile(name string) bool {
	info, err := fs.Stat(in.tree, name)
	return err == nil && info.Mode().IsRegular()
}

func (in *inputs) isFolder(name string) bool {
	info, err := fs.Stat(in.tree, name)
	return err == nil && info.IsDir()
}

// add reads a file of the tree, which then is the strongest so far.
func (in *inputs) add(name string) ([]byte, error) {
	data, known := in.files[name]
	if !known {
		info, err := fs.Stat(in.tree, name)
		if err != nil || !info.Mode().IsRegular() {
			return nil, &input.Error{File: name, Problem: "this is not a file of the repository",
				Remedy: "commit it, or mend the path"}
		}
		if in.size += info.Size(); in.size > maxBytes || len(in.files) >= maxFiles {
			return nil, &input.Error{File: name, Remedy: "keep other files out of its folder",
				Problem: fmt.Sprintf("the deployment has more than %d files or %d MiB", maxFiles, maxBytes>>20)}
		}
		if data, err = fs.ReadFile(in.tree, name); err != nil {
			return nil, err
		}
	}
	in.files[name] = data
	in.order = append(list.Filter(in.order, func(other string) bool { return other != name }), name)
	return data, nil
}

func (in *inputs) addYAML(name string) (*yamlfile.File, error) {
	data, err := in.add(name)
	if err != nil {
		return nil, err
	}
	return yamlfile.Parse(name, data)
}

// staged runs a tool on a copy of the files, unless it has seen the same before.
func (in *inputs) staged(s Source, tool func(top string) ([]byte, error)) ([]byte, error) {
	sum := sha256.New()
	fmt.Fprintf(sum, "%q", s)
	for _, name := range slices.Sorted(maps.Keys(in.files)) {
		fmt.Fprintf(sum, "%q %d %s", name, len(in.files[name]), in.files[name])
	}
	key := [sha256.Size]byte(sum.Sum(nil))
	if known, ok := cache.Get(key); ok {
		return known.text, known.err
	}
	scratch, err := atomicfile.Scratch(os.TempDir(), "nightjar-render-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	top := filepath.Join(scratch, strings.Repeat("up/", 8), "repository") // a path that leads out stays in scratch
	for name, data := range in.files {
		name = filepath.Join(top, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name, data, 0o600)); err != nil {
			return nil, err
		}
	}
	text, err := tool(top)
	if refused, ok := errors.AsType[refusal](err); ok {
		said := strings.Join(strings.Fields(strings.ReplaceAll(string(refused), top+"/", "")), " ")
		err = &input.Error{File: s.Name(), Problem: fmt.Sprintf("%s cannot render it (%.400s)", s.Tool, said),
			Remedy: "mend that"}
	} else if err != nil {
		return nil, err // it may go better next time
	}
	cache.Add(key, outcome{text, err})
	return text, err
}

// refusal is what a tool says against its input.
type refusal string

func (r refusal) Error() string { return string(r) }

// run runs a program in top, with an empty home and no other program to call.
func run(s Source, top, program string, args ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(context.Background(), maxTime)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, args...)
	if cmd.Err != nil {
		return nil, &input.Error{File: s.Name(), Problem: program + " renders this, and is not on PATH",
			Remedy: "install it"}
	}
	home := filepath.Dir(top)
	cmd.Dir = top
	cmd.Env = []string{"HOME=" + home, "TMPDIR=" + home, "PATH=" + home, "KUBECONFIG=" + os.DevNull}
	var stdout, stderr capped
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := cmd.Run()
	switch {
	case stdout.full:
		return nil, refusal(fmt.Sprintf("it makes more than %d MiB", yamlfile.MaxSize>>20))
	case err != nil && cmd.ProcessState.ExitCode() > 0:
		said, _, _ := strings.Cut(stderr.data.String(), "Use --debug")
		return nil, refusal(preamble.ReplaceAllString(said, ""))
	case err != nil:
		return nil, fmt.Errorf("%s did not finish rendering %s: %w", program, s.Name(), err)
	}
	return stdout.data.Bytes(), nil
}

// preamble matches what a tool prints before its last error.
var preamble = regexp.MustCompile(`(?sm)\A.*(^[Ee]rror: |"command failed" err=)`)

// capped is a buffer that takes no more than a YAML file may hold.
type capped struct {
	data bytes.Buffer
	full bool
}

func (c *capped) Write(p []byte) (int, error) {
	if c.full = c.full || c.data.Len()+len(p) > yamlfile.MaxSize; c.full {
		return 0, bytes.ErrTooLarge
	}
	return c.data.Write(p)
}

func (in *inputs) manifests(s Source) ([]byte, error) {
	var documents [][]byte
	for _, name := range s.Files {
		file, err := in.addYAML(name)
		if err != nil {
			return nil, err
		}
		text, err := input.Text(name, file.Bytes())
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(file.Docs(), isList) {
			documents = append(documents, text)
			continue
		}
		for _, doc := range file.Docs() {
			objects := []*yamlfile.Node{doc}
			if isList(doc) {
				objects = doc.Get("items").Items()
			}
			for _, object := range objects {
				documents = append(documents, []byte(object.JSON()))
			}
		}
	}
	return bytes.Join(documents, []byte("\n---\n")), nil
}

// isList reports whether a document only holds objects, as the output of kubectl get does.
func isList(doc *yamlfile.Node) bool { return doc.Get("kind").Text() == "List" }

// script renders a start script as the one service of a Compose project, without an image.
func (in *inputs) script(s Source) ([]byte, error) {
	name := s.Name()
	data, err := in.add(name)
	if err == nil {
		data, err = input.Text(name, data)
	}
	if err != nil {
		return nil, err
	}
	command := []any{"bash", "-c", strings.ReplaceAll(string(data), "\r\n", "\n"), "./" + name}
	return spellProject(map[string]any{"services": map[string]any{"script": map[string]any{"entrypoint": command}}})
}
