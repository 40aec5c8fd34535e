package deployed

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"nightjar/internal/recipes/render"
	"nightjar/internal/yamlfile"
	"nightjar/tuner"
)

// fact names one thing that a rendering says.
type fact struct {
	of   string // a container's id, or an object
	name string // image, command, --flag or $VARIABLE of a container; else a path
}

type facts map[fact]string

// Meaning returns the flags, as --name, and the variables, as $NAME, that are in
// force after a change, spelt so that two which mean the same are equal.
type Meaning func(tuner.Settings, tuner.Change) map[string]string

func (c *Container) id() string { return c.Workload + " " + c.node.Path() }

var (
	// derived are the labels and annotations that a chart works out from the rest.
	derived = regexp.MustCompile(`(?i)(annotations|labels)\W.*(checksum|hash|version)`)
	hashed  = regexp.MustCompile(`-[2456789bcdfghkmt]{10}\b`) // what Kustomize adds to a generated name
)

var labelValue = regexp.MustCompile(`^([[:alnum:]]([\w.-]{0,61}[[:alnum:]])?)?$`)

// isBadLabel reports whether a node is a label that a cluster would refuse, as when a chart copies a pinned tag.
func isBadLabel(n *yamlfile.Node) bool {
	return n.Parent().Key() == "labels" && !labelValue.MatchString(n.Text())
}

// facts returns all that the rendering says, with the settings of containers by their meaning.
func (d *Deployment) facts(mean Meaning) facts {
	all := facts{}
	type place struct{ object, path string }
	name := func(doc *yamlfile.Node) string {
		return d.unhashed(doc.Get("kind").Text() + "/" + doc.Get("metadata", "name").Text())
	}
	top := func(n *yamlfile.Node) *yamlfile.Node {
		for n.Path() != "" {
			n = n.Parent()
		}
		return n
	}
	read := map[place]bool{}
	for _, c := range d.Containers {
		all.setContainer(c, mean(c.settings(), tuner.Change{}))
		all[fact{c.id(), "image"}] = c.Image
		all[fact{c.id(), "command"}] = c.Command().Frame()
		taken := slices.Clone(c.taken)
		for _, key := range strings.Fields("image entrypoint command args env environment") {
			taken = append(taken, c.node.Get(key))
		}
		if c.kind() == dynamoGraph {
			taken = append(taken, c.node.Parent().Parent().Get("envs"))
		}
		for _, n := range taken {
			read[place{name(top(n)), n.Path()}] = true
		}
	}
	var add func(object string, n *yamlfile.Node)
	add = func(object string, n *yamlfile.Node) {
		if read[place{object, n.Path()}] || derived.MatchString(n.Path()) && !isBadLabel(n) {
			return
		}
		if n.Kind() == yamlfile.Scalar {
			all[fact{object, n.Path()}] = d.unhashed(n.Text())
		}
		for _, child := range append(n.Entries(), n.Items()...) {
			add(object, child)
		}
	}
	for _, doc := range d.file.Docs() {
		add(name(doc), doc)
	}
	return all
}

func (d *Deployment) unhashed(text string) string {
	if d.Tool != render.Kustomize {
		return text
	}
	return hashed.ReplaceAllString(text, "")
}

// setContainer replaces a container's flags and variables.
func (all facts) setContainer(c *Container, settings map[string]string) {
	maps.DeleteFunc(all, func(f fact, _ string) bool { return f.of == c.id() && strings.ContainsAny(f.name[:1], "-$") })
	for name, value := range settings {
		all[fact{c.id(), name}] = value
	}
}

func (all facts) agrees(other facts, f fact) bool {
	a, inThis := all[f]
	b, inOther := other[f]
	return a == b && inThis == inOther
}

// differences returns, in order, the facts on which two renderings do not agree.
func (all facts) differences(other facts) []fact {
	both := maps.Clone(all)
	maps.Copy(both, other)
	found := slices.DeleteFunc(slices.Collect(maps.Keys(both)), func(f fact) bool { return all.agrees(other, f) })
	slices.SortFunc(found, func(a, b fact) int { return strings.Compare(a.name+a.of, b.name+b.of) })
	return found
}

// describe words a fact for a reader, without its value, which may be a secret.
func (d *Deployment) describe(f fact) string {
	if i := slices.IndexFunc(d.Containers, func(c *Container) bool { return c.id() == f.of }); i >= 0 {
		return fmt.Sprintf("%s of %s", f.name, d.Containers[i])
	}
	return strings.TrimSuffix(f.name+" of "+f.of, " of /")
}
