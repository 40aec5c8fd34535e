package doctor

import (
	"context"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"nightjar/agent"
	"nightjar/agent/seam"
	"nightjar/internal/checklist"
	"nightjar/internal/git"
	"nightjar/internal/githubapi"
	"nightjar/internal/recipes/inferencex"
	"nightjar/internal/recipes/native"
	"nightjar/internal/report"
	"nightjar/policies"
	"nightjar/tuner"
)

// oldestGit is the first release that takes settings from the environment,
// which is how a credential reaches it, and can be told to ignore the user's own.
var oldestGit = []int{2, 32}

var gitRelease = regexp.MustCompile(`(\d+)\.(\d+)\S*`)

func (e *exam) git(ctx context.Context) bool {
	remedy := fmt.Sprintf("install git %d.%d or later, and put it on PATH", oldestGit[0], oldestGit[1])
	said, err := git.Version(ctx)
	m := gitRelease.FindStringSubmatch(said)
	if err != nil {
		e.Fail("git", err, remedy)
		return false
	} else if m == nil {
		e.Refuse("git", fmt.Sprintf("%q names no release", said), remedy)
		return false
	}
	major, _ := strconv.Atoi(m[1])
	minor, _ := strconv.Atoi(m[2])
	if slices.Compare([]int{major, minor}, oldestGit) < 0 {
		e.Refuse("git", m[0]+" is too old", remedy)
		return false
	}
	e.Pass("git", "%s", m[0])
	return true
}

// checkout reports whether a repository that is named by a path is one.
func (e *exam) checkout(ctx context.Context) bool {
	if policies.IsURL(e.Config.Repo) {
		return true
	}
	_, err := git.WorkTree(e.Config.Repo).Root(ctx)
	switch {
	case err == nil:
	case strings.Contains(err.Error(), "dubious ownership"):
		e.Refuse("repository", e.Config.Repo+" belongs to another user, so git refuses it",
			"run nightjar as its owner, or add it to safe.directory in this user's git settings")
	default:
		e.Refuse("repository", e.Config.Repo+" is not a git repository",
			"name one with --repo, or run git init and commit the recipes")
	}
	return err == nil
}

// diagnoser is a forge that talks to GitHub.
type diagnoser interface {
	Diagnose(context.Context) []githubapi.Check
}

// base checks the forge and the repository, and reads the recipes as a night would.
func (e *exam) base(ctx context.Context, parts agent.Parts) checklist.Base {
	hub, onGitHub := parts.Forge.(diagnoser)
	if onGitHub && !githubapi.Record(e.List, checklist.Within(ctx, hub.Diagnose)) {
		e.Skip("repository", "it is fetched with that credential")
		return checklist.Base{}
	}
	commit, tree, ok := e.fetch(ctx, parts.Clone)
	if !ok {
		return checklist.Base{}
	}
	if !onGitHub {
		e.push(ctx, parts.Clone, commit)
	}
	repository, err := parts.Format(tree).Read(tree)
	if err != nil {
		e.Fail("recipes", err, "mend the file, and commit it")
		return checklist.Base{}
	}
	sound := e.recipes(ctx, repository.Recipes)
	e.unmerged(ctx, parts, repository.Recipes)
	e.submodules(tree, sound)
	return checklist.Base{Tree: tree, Recipes: sound}
}

// unmerged looks for recipes that are committed in the checkout, but on another
// branch than the base or not yet pushed.
func (e *exam) unmerged(ctx context.Context, parts agent.Parts, inBase []tuner.Recipe) {
	if policies.IsURL(e.Config.Repo) {
		return
	}
	tree, err := git.WorkTree(e.Config.Repo).Tree(ctx, "HEAD")
	// A clone of InferenceX is slow to read, and mostly just behind.
	if err != nil || inferencex.Is(tree) {
		return
	}
	own, _ := parts.Format(tree).Read(tree) // only the base has to be sound
	known := keys(inBase)
	missing := slices.DeleteFunc(keys(own.Recipes), func(key string) bool { return slices.Contains(known, key) })
	if len(missing) > 0 {
		e.Warn("recipes", "the checkout's last commit has "+checklist.Some(missing)+", which the base branch lacks",
			"merge or push that commit to the base branch, or set branch in the settings")
	}
}

func (e *exam) fetch(ctx context.Context, c seam.Clone) (commit tuner.Commit, tree fs.FS, ok bool) {
	const name = "repository"
	branch := e.Config.Branch
	err := checklist.Within(ctx, func(ctx context.Context) (err error) {
		if branch == "" {
			branch, err = c.DefaultBranch(ctx)
		}
		if err == nil {
			commit, err = c.Head(ctx, branch)
		}
		return err
	})
	switch {
	case err != nil:
		e.Add(checklist.Worded(name, err.Error(), "check repo in the settings, and that this user's git can fetch it without a prompt"))
		return "", nil, false
	case strings.HasPrefix(branch, git.BranchPrefix):
		e.Refuse(name, "it is on "+branch+", one of Nightjar's own branches",
			"check out the base branch, or set branch in the settings")
		return "", nil, false
	case commit == "":
		e.Refuse(name, "it has no branch "+branch, "correct branch in the settings, or push that branch")
		return "", nil, false
	}
	// A running daemon has usually fetched it, and is then left alone with its refs.
	if tree, err = c.Tree(ctx, commit); err != nil {
		if commit, err = c.Fetch(ctx, "refs/heads/"+branch); err == nil {
			tree, err = c.Tree(ctx, commit)
		}
	}
	if err != nil {
		e.Fail(name, err, "check that this user's git can fetch it, and that the state folder has room")
		return "", nil, false
	}
	e.Pass(name, "%s is at %.10s", branch, commit)
	return commit, tree, true
}

// push checks the one permission that the local forge needs.
func (e *exam) push(ctx context.Context, c seam.Clone, commit tuner.Commit) {
	rehearsal, ok := c.(*git.Clone)
	if !ok {
		return
	}
	err := checklist.Within(ctx, func(ctx context.Context) error { return rehearsal.RehearsePush(ctx, commit) })
	if err == nil && !policies.IsURL(e.Config.Repo) {
		// Between folders, a dry run gets no further than reading.
		var objects string
		if objects, err = git.WorkTree(e.Config.Repo).Objects(ctx); err == nil && unix.Access(objects, unix.W_OK) != nil {
			err = fmt.Errorf("this user cannot write to %s", objects)
		}
	}
	if err != nil {
		e.Fail("push permission", err, "let this user push "+git.BranchPrefix+"* branches to the repository")
		return
	}
	e.Pass("push permission", "a dry run was accepted")
}

// recipes returns those that nights may work on.
func (e *exam) recipes(ctx context.Context, all []tuner.Recipe) []tuner.Recipe {
	const name = "recipes"
	selection := e.Config.Recipes
	selected := slices.DeleteFunc(slices.Clone(all), func(r tuner.Recipe) bool { return !selection.Includes(string(r.Key)) })
	sound := slices.DeleteFunc(slices.Clone(selected), func(r tuner.Recipe) bool { return !r.Editable })
	switch {
	case len(all) == 0:
		e.Refuse(name, "the base commit has none", "make one with nightjar init, and "+e.share("it"))
	case len(selected) == 0:
		e.Refuse(name, "the settings select none of "+report.Count(len(all), "recipe"),
			"correct recipes.include and recipes.exclude")
	case len(sound) == 0:
		e.Refuse(name, "none of "+report.Count(len(selected), "recipe")+" can be edited",
			"mend the problems below, and commit")
	default:
		e.Pass(name, "nights may work on %d of %d", len(sound), len(all))
	}
	e.problems(selected)
	for _, pattern := range slices.Concat(selection.Include, selection.Exclude, selection.Prefer) {
		one := policies.Selection{Include: []string{pattern}}
		if len(selected) > 0 && !slices.ContainsFunc(all, func(r tuner.Recipe) bool { return one.Includes(string(r.Key)) }) {
			e.Warn(name, fmt.Sprintf("the pattern %q matches no key", pattern),
				"compare it with the keys that nightjar recipes lists")
		}
	}
	e.uncommitted(ctx, all)
	return sound
}

// maxProblems bounds the recipes whose problems are spelt out.
const maxProblems = 10

// problems fails a recipe that is written for Nightjar and broken. Another
// repository's may be sound and merely beyond Nightjar's editing.
func (e *exam) problems(recipes []tuner.Recipe) {
	var others []string
	spelt := 0
	for _, r := range recipes {
		switch {
		case len(r.Problems) == 0:
		case isNative(r) && spelt < maxProblems:
			spelt++
			e.Add(checklist.Worded("recipe "+string(r.Key), r.Problems[0], "mend it, and commit"))
		default:
			others = append(others, string(r.Key))
		}
	}
	if len(others) > 0 {
		e.Warn("recipes", "there are problems in "+checklist.Some(others),
			"read them with nightjar recipes, or list those keys in recipes.exclude")
	}
}

func (e *exam) uncommitted(ctx context.Context, recipes []tuner.Recipe) {
	if policies.IsURL(e.Config.Repo) {
		return
	}
	files, _ := git.WorkTree(e.Config.Repo).Uncommitted(ctx) // a bare repository has none
	files = slices.DeleteFunc(files, func(file string) bool {
		return !inRecipeFolder(file) && !slices.ContainsFunc(recipes, func(r tuner.Recipe) bool { return slices.Contains(r.Files, file) })
	})
	if len(files) > 0 {
		e.Warn("recipes", "nights ignore the uncommitted edits to "+checklist.Some(files), e.share("them"))
	}
}

// share says how files in a checkout come to be read by nights.
func (e *exam) share(files string) string {
	if e.Config.Forge.Kind == policies.GitHubForge || policies.IsURL(e.Config.Repo) {
		return "commit and push " + files
	}
	return "commit " + files
}

func inRecipeFolder(file string) bool { return strings.HasPrefix(file, native.Folder+"/") }

func isNative(r tuner.Recipe) bool { return len(r.Files) > 0 && inRecipeFolder(r.Files[0]) }
