package deployed

import (
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"nightjar/internal/imageref"
	"nightjar/internal/input"
	"nightjar/internal/list"
	"nightjar/internal/recipes/deploy"
	"nightjar/internal/recipes/render"
	"nightjar/tuner"
)

// maxTries bounds the renderings for one setting.
const maxTries = 60

// Request is a change to a server.
type Request struct {
	Change tuner.Change
	Mean   Meaning
	// Shared lets the change reach other servers and overlays that take the setting from the same place.
	Shared bool
	// Together are the servers that are to get the change too.
	Together []*Container
}

// editor holds a deployment while its sources change.
type editor struct {
	Request
	tree   fs.FS
	files  map[string][]byte // those that have been edited
	server *Container
	now    facts
	// follow are facts that may change, to these values, at any step.
	follow facts
	// random are facts that differ each time a chart is rendered; nil until they are needed.
	random map[fact]bool
	common map[string]bool // the files of other overlays; nil until they are needed

	keys, paths []string // that the chart reads; nil until they are needed
}

// Edit returns the files that make the container run with a change. What no
// edit does, exactly, it refuses with an input.Error.
func (c *Container) Edit(r Request) (map[string][]byte, error) {
	e := &editor{Request: r, tree: c.deployment.tree, files: map[string][]byte{}, server: c,
		now: c.deployment.facts(r.Mean), follow: facts{}}
	resizings, err := e.resizings()
	if err != nil {
		return nil, err
	}
	for _, r := range resizings {
		maps.Copy(e.follow, r.facts)
	}
	for _, s := range stepsOf(r.Change) {
		if err := e.take(s); err != nil {
			return nil, err
		}
	}
	for _, r := range resizings {
		if err := e.resize(r); err != nil {
			return nil, err
		}
	}
	return e.files, nil
}

// take makes one step of the change, for the server and all that must share it.
func (e *editor) take(s step) error {
	c := e.server
	want := maps.Clone(e.now)
	s.old = s.valueIn(c)
	if start := c.Command().Start(); start.Calls > 1 && slices.ContainsFunc(c.flags(), func(f deploy.Flag) bool {
		return s.isFlag() && f.Node.Path() == start.Script && c.Server.Canonical(f.Name) == c.Server.Canonical(s.name)
	}) {
		return &input.Error{File: c.deployment.Name(), Remedy: "move the flag to the container's arguments",
			Problem: fmt.Sprintf("its script starts the server in %d ways, and only running it shows which has %s",
				start.Calls, s)}
	}
	for _, o := range c.deployment.Containers {
		switch {
		case s.kind != setImage && e.shares(o, s):
			want.setContainer(o, e.Mean(o.settings(), s.change()))
		case s.kind == setImage && c.imageFor(o, s.value) != "":
			want[fact{o.id(), "image"}] = c.imageFor(o, s.value)
		}
	}
	return e.reach(s, want)
}

// shares reports whether a container must have a flag or a variable as the server does.
func (e *editor) shares(o *Container, s step) bool {
	c := e.server
	return o.isRankOf(c) || s.isVariable() && o.worksFor(c) ||
		o.isRoleOf(c) && slices.Contains(cacheFlags, c.Server.Canonical(s.name))
}

// imageFor returns the image that another container must move to with this one's, or "".
func (c *Container) imageFor(o *Container, image string) string {
	own, its, next := imageref.Parse(c.Image), imageref.Parse(o.Image), imageref.Parse(image)
	together := o.object == c.object && (!o.IsServer || c.kind() == dynamoGraph) || o.isRankOf(c) || o.isRoleOf(c)
	switch {
	case together && o.Image == c.Image:
		return image
	case together && c.kind() == dynamoGraph && its.Tag == own.Tag &&
		path.Dir(its.Repository) == path.Dir(next.Repository) && its.Digest == "":
		return its.Repository + ":" + next.Tag // its front end has an image of its own, of the same release
	}
	return ""
}

// reach edits until the rendering says what is wanted.
func (e *editor) reach(s step, want facts) error {
	lacking := e.now.differences(want)
	var nearest error
	for tries := 0; len(lacking) > 0; {
		before := len(lacking)
		for files := range e.candidates(s) {
			if tries++; tries > maxTries {
				break
			}
			server, got, err := e.render(files)
			if input.IsError(err) {
				continue
			} else if err != nil {
				return err
			}
			left := list.Filter(lacking, func(f fact) bool { return !got.agrees(want, f) })
			if len(left) == len(lacking) {
				continue
			}
			if strays := e.strays(s, want, got); len(strays) > 0 {
				if nearest == nil {
					nearest = e.refuseStrays(s, files, server.deployment, strays)
				}
				continue
			}
			maps.Copy(e.files, files)
			e.server, e.now, lacking = server, got, left
			break
		}
		switch d := e.server.deployment; {
		case len(lacking) < before:
		case nearest != nil:
			return nearest
		default:
			return &input.Error{File: d.Name(), Remedy: "give it a place there that holds this, or make the change by hand",
				Problem: "no edit of its files that was tried changes " + d.describe(lacking[0]) + " as meant"}
		}
	}
	return nil
}

func (e *editor) refuseStrays(s step, files map[string][]byte, after *Deployment, strays []fact) error {
	var names []string
	for _, f := range strays[:min(len(strays), 3)] {
		names = append(names, after.describe(f))
	}
	return &input.Error{
		File:    slices.Sorted(maps.Keys(files))[0],
		Problem: fmt.Sprintf("changing %s here would also change %s", s, strings.Join(names, " and ")),
		Remedy:  "commit that part first or, if another server is meant to follow, add shared: true to the recipe's source",
	}
}

// render reads the deployment with some more files edited.
func (e *editor) render(files map[string][]byte) (*Container, facts, error) {
	edited := maps.Clone(e.files)
	maps.Copy(edited, files)
	d, err := Read(render.Edited{Base: e.tree, Files: edited}, e.server.deployment.Source)
	if err != nil {
		return nil, nil, err
	}
	i := slices.IndexFunc(d.Containers, func(c *Container) bool { return c.id() == e.server.id() })
	if i < 0 {
		return nil, nil, input.Errorf("the server would be gone")
	}
	return d.Containers[i], d.facts(e.Mean), nil
}

// strays returns what an edit changed that it was not meant to.
func (e *editor) strays(s step, want, got facts) []fact {
	strays := slices.DeleteFunc(e.now.differences(got), func(f fact) bool {
		return got.agrees(want, f) || got.agrees(e.follow, f) && e.follow[f] != "" || e.mayFollow(s, f, got)
	})
	if len(strays) > 0 && e.random == nil && e.server.deployment.Tool == render.Helm {
		e.findRandom()
	}
	return slices.DeleteFunc(strays, func(f fact) bool { return e.random[f] })
}

// mayFollow reports whether a fact changed only because it is tied to the step.
func (e *editor) mayFollow(s step, f fact, got facts) bool {
	c := e.server
	containers := c.deployment.Containers
	i := slices.IndexFunc(containers, func(o *Container) bool { return o.id() == f.of })
	if i < 0 {
		return false
	}
	o := containers[i]
	shared := e.Shared || slices.ContainsFunc(e.Together, func(t *Container) bool {
		return t.id() == o.id() && t.deployment.Name() == c.deployment.Name()
	})
	replaced := e.now[f] == s.old && got[f] == s.value
	switch variable, isVariable := strings.CutPrefix(f.name, "$"); {
	case s.kind == setImage:
		return f.name == "image" && replaced && (shared || !o.IsServer)
	case s.kind == setFlag && isVariable: // it gives the flag its value, or comes from the same line of .env
		return replaced && (strings.Contains(o.Doc.Get("args").JSON(), variable) || c.deployment.Tool == render.Compose)
	case s.kind == setFlag && f.name == "command" && o == c: // the script sets a variable for it
		return onlyReplaces(e.now[f], got[f], s.old, s.value)
	}
	return shared && o != c && got[f] == e.Mean(o.settings(), s.change())[f.name] && f.name != "image" &&
		f.name != "command"
}

// onlyReplaces reports whether after is before with one mention of a value replaced.
func onlyReplaces(before, after, old, value string) bool {
	for i := range len(before) {
		if old != "" && strings.HasPrefix(before[i:], old) && before[:i]+value+before[i+len(old):] == after {
			return true
		}
	}
	return false
}

// findRandom renders the chart again, with a comment added.
func (e *editor) findRandom() {
	e.random = map[fact]bool{}
	d := e.server.deployment
	name := d.Inputs[len(d.Inputs)-1]
	data, _ := fs.ReadFile(d.tree, name) // it has been read before
	if _, again, err := e.render(map[string][]byte{name: slices.Concat(data, []byte("\n#\n"))}); err == nil {
		for _, f := range e.now.differences(again) {
			e.random[f] = true
		}
	}
}

// isCommon reports whether an overlay that is not the deployment's is made from a file too.
func (e *editor) isCommon(name string) bool {
	d := e.server.deployment
	if d.Tool != render.Kustomize || e.Shared {
		return false
	}
	if e.common == nil {
		e.common = map[string]bool{}
		own := render.Kustomization(e.tree, d.Folder)
		_ = fs.WalkDir(e.tree, ".", func(at string, entry fs.DirEntry, err error) error {
			if err != nil || entry.Name() == ".git" {
				return fs.SkipDir
			}
			if entry.IsDir() || at != render.Kustomization(e.tree, path.Dir(at)) || slices.Contains(d.Inputs, at) {
				return nil
			}
			if inputs := render.OverlayInputs(e.tree, path.Dir(at)); !slices.Contains(inputs, own) {
				for _, input := range inputs {
					e.common[input] = true
				}
			}
			return nil
		})
	}
	return e.common[name]
}
