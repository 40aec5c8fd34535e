package doctor

import (
	"bytes"
	"io/fs"
	"regexp"
	"slices"

	"nightjar/tuner"
)

var submodulePath = regexp.MustCompile(`(?m)^\s*path\s*=\s*"?([^"\r\n]+?)"?\s*$`)

// submodules names the recipes whose files mention a submodule, since a job's checkout has none.
func (e *exam) submodules(tree fs.FS, recipes []tuner.Recipe) {
	modules, _ := fs.ReadFile(tree, ".gitmodules") // most repositories have no such file
	for _, m := range submodulePath.FindAllSubmatch(modules, -1) {
		mention := regexp.MustCompile(`(?m)(^|[^\w.-])` + regexp.QuoteMeta(string(bytes.TrimSuffix(m[1], []byte("/")))) + `(/|["';\s]|$)`)
		for _, r := range recipes {
			// A benchmark's own workflow checks its repository out.
			needs := !r.Benchmark && slices.ContainsFunc(r.Files, func(file string) bool {
				text, _ := fs.ReadFile(tree, file) // one that cannot be read is among the recipe's problems
				return mention.Match(text)
			})
			if needs {
				e.Warn("recipe "+string(r.Key), "it needs the submodule "+string(m[1])+", which is empty in a job's checkout",
					"commit the files that it needs, or install them on the machine or in the image")
			}
		}
	}
}
