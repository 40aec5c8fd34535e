package native

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"nightjar/internal/list"
	"nightjar/policies"
	"nightjar/tuner"
)

// This file finds the files of the repository that a command reads, without
// running it: those that it names, and those that they name in turn. In doubt a
// file counts, since that costs a measurement and the opposite a false claim.

var (
	// A word is a path, perhaps with variables and stars, or a redirection.
	pathWord   = regexp.MustCompile(`>|(\$\{[^{}\s]*\}|[\pL\pN_./*$@+~-])+`)
	spacedPath = regexp.MustCompile(`["']([\pL\pN_./+-]+(?: [\pL\pN_./+-]+)+)["']`)
	expansion  = regexp.MustCompile(`\$\{[^{}]*\}|\$\w+`)
	// inert lines are comments, and messages that go nowhere but the log.
	inert      = regexp.MustCompile("(?m)^\\s*(#.*|(echo|printf) [\"']?\\w+:? [^|<>(`;&\n]*(>&2)?)$")
	pythonFrom = regexp.MustCompile(`(?m)^\s*from\s+\.*([\w.]*)\s+import\s+\(?([\w, ]*)`)
	pythonUse  = regexp.MustCompile(`(?m)(?:^\s*import|\s-m)\s+([\w.]+(?:, *[\w.]+)*)`)
	usesImage  = regexp.MustCompile(`\bIMAGE\b([^=]|$)`)
	usesGPUs   = regexp.MustCompile(`(\bGPUS|_VISIBLE_DEVICES)\b([^=]|$)`)
	deploys    = regexp.MustCompile(`\b(compose|helm|kubectl)\b`)
)

// prose are the endings of data and documents, whose words name nothing.
var prose = strings.Fields(".csv .jsonl .log .md .ndjson .rst .tsv .txt")

// source returns what a file says, less its comments; nothing if it is data.
func (rd *reader) source(name string) string {
	if text, ok := rd.sources[name]; ok {
		return text
	}
	var text string
	if info, err := fs.Stat(rd.tree, name); err == nil && info.Size() <= maxScript && !slices.Contains(prose, path.Ext(name)) {
		data, _ := fs.ReadFile(rd.tree, name) // digest reports the error
		if !bytes.ContainsRune(data, 0) {
			text = string(withoutLayout(name, data))
		}
	}
	rd.sources[name] = inert.ReplaceAllString(text, "")
	return rd.sources[name]
}

// reads returns the files that some commands lead to. The recipe's own files
// are among them if named, but are not followed.
func (r *recipe) reads(rd *reader, commands ...string) []string {
	found := map[string]bool{}
	var queue []string
	for _, command := range commands {
		queue = append(queue, rd.named(command, ".")...)
	}
	for ; len(queue) > 0; queue = queue[1:] {
		name := queue[0]
		if !found[name] && !slices.Contains(r.summary.Files, name) {
			queue = append(queue, rd.named(rd.source(name), path.Dir(name))...)
		}
		found[name] = true
	}
	return slices.Sorted(maps.Keys(found))
}

// named returns the files that a text in a folder names.
func (rd *reader) named(text, folder string) []string {
	key := [2]string{text, folder}
	if files, ok := rd.mentions[key]; ok {
		return files
	}
	var files []string
	folders := slices.Compact([]string{".", folder})
	previous := ""
	// Quotes join the parts of a path, as in "$HERE"/lib.sh.
	joined := strings.NewReplacer(`"/`, "/", `/"`, "/", `".`, ".", `"*`, "*").Replace(strings.ReplaceAll(text, `"./`, ` ./`))
	words := pathWord.FindAllString(joined, -1)
	for _, word := range slices.Concat(words, defaults(text), modules(text), spaced(text), listed(text), implied(words)) {
		pattern := patternOf(word)
		written := slices.Contains([]string{">", "mkdir", "-p", "tee"}, previous)
		entered := slices.Contains([]string{"cd", "pushd", "-C"}, previous)
		// A bare word stands for a folder's files only as the value of a flag or a variable.
		wide := strings.Contains(word, "/") || strings.HasPrefix(previous, "--") || strings.HasSuffix(previous, "PATH")
		previous = word
		if written {
			continue
		}
		read := !entered && strings.Trim(pattern, "*./") != ""
		before := len(files)
		for _, from := range folders {
			name := path.Join(from, pattern)
			if read {
				files = append(files, rd.matches(name, wide)...)
			}
			// Later words may lie in it, as after cd or in join("conf", "a.json").
			if (entered || !wide) && rd.isFolder(name) {
				folders = list.AppendNew(folders, name)
			}
		}
		if read && len(files) == before && strings.HasPrefix(word, "$") { // the variable may be set elsewhere
			files = append(files, rd.matches(path.Join("*", pattern), false)...)
		}
	}
	slices.Sort(files)
	rd.mentions[key] = slices.Compact(files)
	return rd.mentions[key]
}

func (rd *reader) isFolder(name string) bool {
	info, err := fs.Stat(rd.tree, name)
	return err == nil && info.IsDir()
}

// spaced returns the quoted paths that have a space in them.
func spaced(text string) []string {
	var words []string
	for _, m := range spacedPath.FindAllStringSubmatch(text, -1) {
		words = append(words, "", m[1])
	}
	return words
}

// ownFiles are what some programs read without being told.
var ownFiles = map[string][]string{
	"make":    {"GNUmakefile", "makefile", "Makefile"},
	"just":    {"justfile", "Justfile"},
	"compose": {"compose.y*ml", "docker-compose.y*ml", ".env"},
	"build":   {"Dockerfile", "Containerfile"},
	"task":    {"Taskfile.y*ml"},
	"python":  pythonFiles,
	"python3": pythonFiles,
	"dotenv":  {".env"},
	"uv":      {"pyproject.toml", "uv.toml", "uv.lock", ".python-version"},
	"poetry":  {"pyproject.toml", "poetry.lock"},
	"pdm":     {"pyproject.toml", "pdm.lock"},
	"pixi":    {"pyproject.toml", "pixi.toml", "pixi.lock"},
	"pipenv":  {"Pipfile", "Pipfile.lock", ".env"},
	"tox":     {"pyproject.toml", "tox.ini"},
	"pytest":  {"pyproject.toml", "pytest.ini", "conftest.py"},
	"locust":  {"locustfile.py", "locust.conf"},
	"npm":     {"package.json", "package-lock.json"},
	"cargo":   {"Cargo.toml", "Cargo.lock", "src/"},
}

var pythonFiles = []string{"sitecustomize.py", ".python-version"}

// implied returns the own files of the programs among some words.
func implied(words []string) []string {
	files := []string{""}
	for _, word := range words {
		files = append(files, ownFiles[strings.TrimPrefix(word, "docker-")]...)
	}
	return files
}

// listing matches the ways to read a folder by its bare name.
var listing = regexp.MustCompile(`\b(?:listdir|scandir|walk|find|cp +-[a-zA-Z]+)[( ]+["']?(\w[\w.-]*)|` +
	`["'](\w[\w.-]*)["']\)\.(?:iterdir|r?glob|walk)\b`)

// listed returns the folders whose files a text goes through.
func listed(text string) []string {
	var folders []string
	for _, m := range listing.FindAllStringSubmatch(text, -1) {
		folders = append(folders, "", m[1]+m[2]+"/")
	}
	return folders
}

// patternOf turns a word into a relative path with a star for each variable. A
// variable in front stands for the folder that it is looked for in.
func patternOf(word string) string {
	pattern := expansion.ReplaceAllString(word, "*")
	if strings.HasPrefix(word, "$") && !strings.Contains(pattern, "/") {
		return ""
	}
	return strings.TrimPrefix(strings.TrimPrefix(pattern, "*/"), "/")
}

var fallback = regexp.MustCompile(`\$\{\w+:?[-=]([^{}\s]+)\}`)

// defaults returns the path in each ${NAME:-path}.
func defaults(text string) []string {
	var words []string
	for _, m := range fallback.FindAllStringSubmatch(text, -1) {
		words = append(words, "", strings.Trim(m[1], `"'`))
	}
	return words
}

// modules returns the files that Python's imports and python -m may mean.
func modules(text string) []string {
	var names, files []string
	for _, m := range pythonUse.FindAllStringSubmatch(text, -1) {
		names = append(names, strings.Split(m[1], ",")...)
	}
	for _, m := range pythonFrom.FindAllStringSubmatch(text, -1) {
		names = append(names, m[1])
		for member := range strings.SplitSeq(m[2], ",") {
			member, _, _ = strings.Cut(strings.TrimSpace(member), " ")
			names = append(names, m[1]+"."+member)
		}
	}
	for _, name := range names {
		name = strings.ReplaceAll(strings.TrimSpace(name), ".", "/")
		files = append(files, "", name+".py", name+"/__init__.py", name+"/__main__.py")
	}
	return files
}

// matches returns the files that a pattern names and, if wide, those in the
// folders that it names. Recipes and settings count only when named outright.
func (rd *reader) matches(pattern string, wide bool) []string {
	if !fs.ValidPath(pattern) || pattern == "." {
		return nil
	}
	if rd.regular(pattern) == nil {
		return []string{pattern}
	}
	var files []string
	roots, _ := fs.Glob(rd.tree, pattern) // a bad pattern names nothing
	for _, root := range roots {
		_ = fs.WalkDir(rd.tree, root, func(name string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil:
				return err
			case entry.IsDir() && (!wide || name != root && strings.HasPrefix(entry.Name(), ".") || entry.Name() == ".git"):
				return fs.SkipDir
			case !isOwn(name) && rd.regular(name) == nil:
				files = append(files, name)
			}
			return nil
		})
	}
	return files
}

// isOwn reports whether a file is a recipe, or Nightjar's settings.
func isOwn(name string) bool {
	ext := strings.ToLower(path.Ext(name))
	return name == policies.FileName || strings.HasPrefix(name, Folder+"/") && (ext == ".yaml" || ext == ".yml")
}

// imageUse says what would notice another image.
func (r *recipe) imageUse(rd *reader) tuner.ImageUse {
	switch {
	case r.asDeployed:
		return tuner.ImageAsContainer
	case r.Serve == "" && r.Script == "", r.readsImage(rd):
		return ""
	case r.Serve != "":
		return tuner.ImageAsContainer
	default:
		return tuner.ImageUnused
	}
}

// readsImage reports whether serve or script, run on the host, would notice
// another image: through $IMAGE, or by reading the file that holds it.
func (r *recipe) readsImage(rd *reader) bool {
	text, readsRecipe := r.commandText(rd)
	return readsRecipe || usesImage.MatchString(text) || r.imagePlace() != "" && deploys.MatchString(text)
}

// blindScript digests a script that would not notice another number of GPUs. It is empty for any other,
// and for one that lies outside the repository, of which nothing is known.
func (r *recipe) blindScript(rd *reader) string {
	if r.Script == "" {
		return ""
	}
	text, readsRecipe := r.commandText(rd)
	if readsRecipe || strings.TrimSpace(text) == strings.TrimSpace(minify(r.Script)) || usesGPUs.MatchString(text) {
		return ""
	}
	return fmt.Sprintf("%.8x", sha256.Sum256([]byte(text)))
}

// commandText returns serve or script with the files that it leads to, unless the recipe's own are among them.
func (r *recipe) commandText(rd *reader) (text string, readsRecipe bool) {
	text = inert.ReplaceAllString(minify(r.Serve+r.Script), "")
	for _, name := range r.reads(rd, text) {
		if slices.Contains(r.summary.Files, name) {
			return "", true
		}
		text += "\n" + rd.source(name)
	}
	return text, false
}
