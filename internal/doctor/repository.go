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
	"nightjar/internal/git"
	"nightjar/internal/githubapi"
	"nightjar/internal/recipes/inferencex"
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
		e.fail("git", err, remedy)
		return false
	} else if m == nil {
		e.refuse("git", fmt.Sprintf("%q names no release", said), remedy)
		return false
	}
	major, _ := strconv.Atoi(m[1])
	minor, _ := strconv.Atoi(m[2])
	if slices.Compare([]int{major, minor}, oldestGit) < 0 {
		e.refuse("git", m[0]+" is too old", remedy)
		return false
	}
	e.pass("git", "%s", m[0])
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
		e.refuse("repository", e.Config.Repo+" belongs to another user, so git refuses it", "run nightjar as its owner, or add it to safe.directory in this user's git settings")
	default:
		e.refuse("repository", e.Config.Repo+" is not a git repository", "name one with --repo, or run git init and commit the recipes")
	}
	return err == nil
}

// base is the base commit. It is empty if that could not be read.
type base struct {
	tree    fs.FS
	recipes []tuner.Recipe // those that nights may work on
}

// diagnoser is a part that talks to GitHub.
type diagnoser interface {
	Diagnose(context.Context) []githubapi.Check
}

// diagnose reports whether GitHub took the credential, which is checked first.
func (e *exam) diagnose(ctx context.Context, part diagnoser) (accepted bool) {
	checks := within(ctx, part.Diagnose)
	for _, c := range checks {
		if c.Err != nil {
			e.add(worded(c.Name, c.Err.Error(), "check forge.api_url, the network and any proxy, and try again"))
		} else {
			e.pass(c.Name, "%s", c.Detail)
		}
	}
	return len(checks) > 0 && checks[0].Err == nil
}

// base checks the forge and the repository, and reads the recipes as a night would.
func (e *exam) base(ctx context.Context, parts agent.Parts) base {
	hub, onGitHub := parts.Forge.(diagnoser)
	if onGitHub && !e.diagnose(ctx, hub) {
		e.skip("repository", "it is fetched with that credential")
		return base{}
	}
	commit, tree, ok := e.fetch(ctx, parts.Clone)
	if !ok {
		return base{}
	}
	if !onGitHub {
		e.push(ctx, parts.Clone, commit)
	}
	repository, err := parts.Format(tree).Read(tree)
	if err != nil {
		e.fail("recipes", err, "mend the file, and commit it")
		return base{}
	}
	sound := e.recipes(ctx, repository.Recipes)
	e.unmerged(ctx, parts, repository.Recipes)
	return base{tree, sound}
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
		e.warn("recipes", "the checkout's last commit has "+some(missing)+", which the base branch lacks", "merge or push that commit to the base branch, or set branch in the settings")
	}
}

func (e *exam) fetch(ctx context.Context, c seam.Clone) (commit tuner.Commit, tree fs.FS, ok bool) {
	const name = "repository"
	branch := e.Config.Branch
	err := within(ctx, func(ctx context.Context) (err error) {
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
		e.add(worded(name, err.Error(), "check repo in the settings, and that this user's git can fetch it without a prompt"))
		return "", nil, false
	case strings.HasPrefix(branch, git.BranchPrefix):
		e.refuse(name, "it is on "+branch+", one of Nightjar's own branches", "check out the base branch, or set branch in the settings")
		return "", nil, false
	case commit == "":
		e.refuse(name, "it has no branch "+branch, "correct branch in the settings, or push that branch")
		return "", nil, false
	}
	// A running daemon has usually fetched it, and is then left alone with its refs.
	if tree, err = c.Tree(ctx, commit); err != nil {
		if commit, err = c.Fetch(ctx, "refs/heads/"+branch); err == nil {
			tree, err = c.Tree(ctx, commit)
		}
	}
	if err != nil {
		e.fail(name, err, "check that this user's git can fetch it, and that the state folder has room")
		return "", nil, false
	}
	e.pass(name, "%s is at %.10s", branch, commit)
	return commit, tree, true
}

// push checks the one permission that the local forge needs.
func (e *exam) push(ctx context.Context, c seam.Clone, commit tuner.Commit) {
	rehearsal, ok := c.(*git.Clone)
	if !ok {
		return
	}
	err := within(ctx, func(ctx context.Context) error { return rehearsal.RehearsePush(ctx, commit) })
	if err == nil && !policies.IsURL(e.Config.Repo) {
		// Between folders, a dry run gets no further than reading.
		var objects string
		if objects, err = git.WorkTree(e.Config.Repo).Objects(ctx); err == nil && unix.Access(objects, unix.W_OK) != nil {
			err = fmt.Errorf("this user cannot write to %s", objects)
		}
	}
	if err != nil {
		e.fail("push permission", err, "let this user push "+git.BranchPrefix+"* branches to the repository")
		return
	}
	e.pass("push permission", "a dry run was accepted")
}

// recipes returns those that nights may work on.
func (e *exam) recipes(ctx context.Context, all []tuner.Recipe) []tuner.Recipe {
	const name = "recipes"
	selection := e.Config.Recipes
	selected := slices.DeleteFunc(slices.Clone(all), func(r tuner.Recipe) bool { return !selection.Includes(string(r.Key)) })
	sound := slices.DeleteFunc(slices.Clone(selected), func(r tuner.Recipe) bool { return !r.Editable })
	switch {
	case len(all) == 0:
		e.refuse(name, "the base commit has none", "make one with nightjar init, and "+e.share("it"))
	case len(selected) == 0:
		e.refuse(name, "the settings select none of "+report.Count(len(all), "recipe"), "correct recipes.include and recipes.exclude")
	case len(sound) == 0:
		e.refuse(name, "none of "+report.Count(len(selected), "recipe")+" can be edited", "mend the problems below, and commit")
	default:
		e.pass(name, "nights may work on %d of %d", len(sound), len(all))
	}
	e.problems(selected)
	for _, pattern := range slices.Concat(selection.Include, selection.Exclude, selection.Prefer) {
		one := policies.Selection{Include: []string{pattern}}
		if len(selected) > 0 && !slices.ContainsFunc(all, func(r tuner.Recipe) bool { return one.Includes(string(r.Key)) }) {
			e.warn(name, fmt.Sprintf("the pattern %q matches no key", pattern), "compare it with the keys that nightjar recipes lists")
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
			e.add(worded("recipe "+string(r.Key), r.Problems[0], "mend it, and commit"))
		default:
			others = append(others, string(r.Key))
		}
	}
	if len(others) > 0 {
		e.warn("recipes", "there are problems in "+some(others), "read them with nightjar recipes, or list those keys in recipes.exclude")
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
		e.warn("recipes", "nights ignore the uncommitted edits to "+some(files), e.share("them"))
	}
}

// share says how files in a checkout come to be read by nights.
func (e *exam) share(files string) string {
	if e.Config.Forge.Kind == policies.GitHubForge || policies.IsURL(e.Config.Repo) {
		return "commit and push " + files
	}
	return "commit " + files
}
