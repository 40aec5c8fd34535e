package scaffold

import (
	"cmp"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"nightjar/internal/input"
	"nightjar/internal/recipes/deploy"
	"nightjar/internal/yamlfile"
	"nightjar/tuner"
)

// The limits on a search of the tree.
const (
	maxEntries = 200_000
	maxDrafts  = 100
	maxNotes   = 5 // on what was passed over
)

// A chart's templates and vendored charts are not what a team edits.
var skipped = []string{"node_modules", "vendor", "templates", "test", "tests", "testdata", "site-packages"}

// fromDeployments drafts a recipe for each server in the tree's Compose files,
// Helm values and Kubernetes manifests. The notes say what it passed over.
func fromDeployments(tree fs.FS) (drafts []draft, notes []string) {
	entries := 0
	// What cannot be read is somebody else's file.
	_ = fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, _ error) error {
		switch entries++; {
		case entries > maxEntries || len(drafts) >= maxDrafts:
			return fs.SkipAll
		case entry == nil || name == ".":
		case entry.IsDir() && (strings.HasPrefix(entry.Name(), ".") || slices.Contains(skipped, entry.Name())):
			return fs.SkipDir
		case entry.Type().IsRegular() && slices.Contains([]string{".yaml", ".yml"}, strings.ToLower(path.Ext(name))):
			for _, d := range inFile(tree, name) {
				if d.text != "" {
					drafts = append(drafts, d)
				} else if len(notes) < maxNotes {
					notes = append(notes, d.notes...)
				}
			}
		}
		return nil
	})
	taken := map[tuner.Key]int{}
	for i, d := range drafts {
		if taken[d.key]++; taken[d.key] > 1 {
			drafts[i].key += tuner.Key("_" + strconv.Itoa(taken[d.key]))
		}
	}
	return drafts, notes
}

// site is a document that may deploy servers.
type site struct {
	file     string
	document string // empty if the file has just the one
	server   deploy.Server
}

var mentionsEngine = regexp.MustCompile(`(?i)(image|repository):.*(vllm|sglang|llama.?cpp|tensorrt-llm)`)

// inFile drafts a file's servers. A draft without text is one that was passed over.
func inFile(tree fs.FS, name string) []draft {
	file, err := yamlfile.Read(tree, name)
	if input.IsError(err) {
		if info, _ := fs.Stat(tree, name); info != nil && info.Size() <= yamlfile.MaxSize {
			if data, _ := fs.ReadFile(tree, name); mentionsEngine.Match(data) {
				return []draft{{notes: []string{"passed over " + err.Error()}}}
			}
		}
	}
	if err != nil {
		return nil
	}
	var drafts []draft
	for i, doc := range file.Docs() {
		s := site{file: name, server: deploy.ServerOf(tree, doc)}
		if len(file.Docs()) > 1 {
			s.document = deploy.DocumentNames(doc, i)[0]
		}
		drafts = append(drafts, s.search(doc, "")...)
	}
	return drafts
}

// search drafts the servers at or under a node, whose path is at.
func (s site) search(n *yamlfile.Node, at string) []draft {
	if d, ok := s.draft(n, at); ok {
		return []draft{d}
	}
	var drafts []draft
	for _, entry := range n.Entries() {
		// The workers of a LeaderWorkerSet only join their leader's server.
		joins := entry.Key() == "workerTemplate" && n.Get("leaderTemplate").Exists()
		if key := entry.Key(); !strings.HasPrefix(key, "x-") && key != "initContainers" && !joins {
			drafts = append(drafts, s.search(entry, join(at, key))...)
		}
	}
	for i, item := range n.Items() {
		drafts = append(drafts, s.search(item, fmt.Sprintf("%s[%s]", at, cmp.Or(item.Get("name").Text(), strconv.Itoa(i))))...)
	}
	return drafts
}

func join(at, key string) string { return strings.TrimPrefix(at+"."+key, ".") }
