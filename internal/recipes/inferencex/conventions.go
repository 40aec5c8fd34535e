package inferencex

import (
	"regexp"
	"slices"
	"strings"

	"nightjar/agent/seam"
)

// sweepLabels are those that upstream has used, in order of preference. The
// plain one comes last: where the others exist, it sweeps only some points.
var sweepLabels = []string{"full-sweep-fail-fast", "full-sweep-enabled", "non-canary-full-sweep-enabled", "full-sweep-fail-fast-no-canary", "sweep-enabled"}

var (
	labelWord    = regexp.MustCompile(`[\w-]*sweep[\w-]*`)
	skipsDrafts  = regexp.MustCompile(`!\s*github\.event\.pull_request\.draft|pull_request\.draft\s*(==\s*false|!=\s*true)`)
	useCommand   = regexp.MustCompile("(?m)(^|[\\s'\"`^])/use\\b")
	yamlComments = regexp.MustCompile(`(?m)^\s*#.*$`)
)

func (l layout) newest() bool { return l.root != "." }

// texts joins those of some files that the tree has.
func (r *repository) texts(names ...string) string {
	var all []string
	for _, name := range names {
		if f, err := readFile(r.tree, name); err == nil {
			all = append(all, string(f.text))
		}
	}
	return strings.Join(all, "\n")
}

// conventions reads the rules from the sweep's workflow and the contributors' guides.
func (r *repository) conventions() seam.Conventions {
	workflow := yamlComments.ReplaceAllString(r.texts(".github/workflows/run-sweep.yml"), "")
	guides := r.texts("AGENTS.md", "CONTRIBUTING.md", ".github/workflows/README.md", ".github/workflows/pr-recipe-reminder.yml",
		".github/PULL_REQUEST_TEMPLATE/pull_request_template.md", ".github/pull_request_template.md", r.path("docs/PR_REVIEW_CHECKLIST.md"))
	lower := strings.ToLower(guides)
	c := seam.Conventions{
		OwnHarness:  true,
		DraftsSweep: workflow != "" && !skipsDrafts.MatchString(workflow),
		Chinese:     strings.Contains(lower, "simplified chinese") || strings.Contains(guides, "<summary>中文"),
		Disclosure:  strings.Contains(lower, "model disclosure"),
		Cookbook:    strings.Contains(lower, "cookbook"),
	}
	named := labelWord.FindAllString(workflow, -1)
	for _, label := range sweepLabels {
		if slices.Contains(named, label) {
			c.SweepLabels = append(c.SweepLabels, label)
		}
	}
	if useCommand.MatchString(workflow + guides) {
		c.ReuseCommand = "/use"
	} else if strings.Contains(workflow+guides, "/reuse-sweep-run") {
		c.ReuseCommand = "/reuse-sweep-run"
	}
	return c
}
