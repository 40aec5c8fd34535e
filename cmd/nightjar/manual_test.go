package main

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"nightjar/internal/test/testenv"
)

func readText(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	noError(t, err)
	return string(data)
}

// eachMatch calls check for each match of a pattern in the manual, which must have some.
func eachMatch(t *testing.T, pattern string, check func(t *testing.T, page string, match []string)) {
	pages, _ := filepath.Glob(filepath.Join(testenv.Root(), "docs", "*.md"))
	found := 0
	for _, page := range append(pages, filepath.Join(testenv.Root(), "README.md")) {
		t.Run(filepath.Base(page), func(t *testing.T) {
			for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(readText(t, page), -1) {
				check(t, page, match)
				found++
			}
		})
	}
	if found == 0 {
		t.Errorf("nothing in the manual matches %s", pattern)
	}
}

func TestCommandsInTheManualParse(t *testing.T) {
	eachMatch(t, "(?ms)^```(?:sh|bash|text)\n(.*?)^```", func(t *testing.T, _ string, block []string) {
		for _, args := range commandLines(t, block[1]) {
			checkUsage(t, args)
		}
	})
}

func TestCommandsInTheManualsProseExist(t *testing.T) {
	eachMatch(t, "`nightjar ([a-z][^`\n]*)`", func(t *testing.T, _ string, m []string) {
		words := strings.Fields(m[1])
		cmd, _, err := newRoot(&app{}).Find(words[:1])
		noError(t, err)
		for _, word := range words {
			if name, ok := strings.CutPrefix(word, "--"); ok && name != "" && cmd.Flag(name) == nil {
				t.Errorf("%s: there is no flag %s", m[0], word)
			}
		}
	})
}

// A pattern that matches no test passes in silence, and reproduces no figure.
func TestGoTestsInTheManualExist(t *testing.T) {
	declared, picks := regexp.MustCompile(`(?m)^func ((?:Test|Benchmark|Fuzz)\w*)`), regexp.MustCompile(`-(?:run|bench) '?([\w|.]+)`)
	eachMatch(t, "go test[^`\n]*? (\\./[\\w/]+)[^`\n]*", func(t *testing.T, _ string, m []string) {
		files, _ := filepath.Glob(filepath.Join(testenv.Root(), m[1], "*_test.go"))
		var names []string
		for _, file := range files {
			for _, d := range declared.FindAllStringSubmatch(readText(t, file), -1) {
				names = append(names, d[1])
			}
		}
		patterns := []string{"."}
		for _, pick := range picks.FindAllStringSubmatch(m[0], -1) {
			patterns = append(patterns, strings.Split(pick[1], "|")...)
		}
		for _, pattern := range patterns {
			if !slices.ContainsFunc(names, regexp.MustCompile(pattern).MatchString) {
				t.Errorf("%s: no test matches %s", m[0], pattern)
			}
		}
	})
}

func TestMakeTargetsInTheManualExist(t *testing.T) {
	rules := "\n" + readText(t, filepath.Join(testenv.Root(), "Makefile")) + readText(t, filepath.Join(testenv.Root(), "packaging", "ship.mk"))
	eachMatch(t, "(?m)(?:^|`)make ([a-z]+)", func(t *testing.T, _ string, m []string) {
		if !strings.Contains(rules, "\n"+m[1]+":") {
			t.Errorf("make has no target %s", m[1])
		}
	})
}

func TestLinksInTheManualLeadSomewhere(t *testing.T) {
	heading, punctuation := regexp.MustCompile(`(?m)^#+ (.*)`), regexp.MustCompile(`[^\w -]`)
	eachMatch(t, `\]\(([^):#]*)(?:#([^)]*))?\)`, func(t *testing.T, page string, m []string) {
		if m[1] != "" {
			page = filepath.Join(filepath.Dir(page), m[1])
		}
		_, err := os.Stat(page)
		noError(t, err)
		if m[2] != "" && !slices.ContainsFunc(heading.FindAllStringSubmatch(readText(t, page), -1), func(h []string) bool {
			return strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-") == m[2]
		}) {
			t.Errorf("%s has no heading #%s", filepath.Base(page), m[2])
		}
	})
}

func TestInitWritesTheRecipeThatGettingStartedShows(t *testing.T) {
	t.Parallel()
	const page = "getting-started.md"
	dir := t.TempDir()
	for _, block := range pageExamples(t, page, "sh") {
		for _, args := range commandLines(t, block) {
			var out strings.Builder
			if args[0] == "init" && execute(t.Context(), append(args, "--repo", dir), &out, &out) != 0 {
				t.Fatal(out.String())
			}
		}
	}
	name, want, _ := strings.Cut(pageExamples(t, page, "yaml")[0], "\n")
	got := readText(t, filepath.Join(dir, strings.TrimPrefix(name, "# ")))
	if got = regexp.MustCompile(`(?m)^(#.*)?\n`).ReplaceAllString(got, ""); got != want {
		t.Errorf("init writes\n%sand the page shows\n%s", got, want)
	}
}
