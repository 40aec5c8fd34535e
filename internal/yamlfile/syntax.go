package yamlfile

import (
	"bytes"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"
)

var (
	parserMessage = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)$`)
	oneLine       = regexp.MustCompile(`[^\r\n]*(\r\n?|\n|$)`)
)

const oddSpaceRemedy = "replace the no-break space, which text copied from a page brings, with a plain one"

// knownSlips are lines that explain a complaint better than the parser does.
var knownSlips = []struct {
	line   *regexp.Regexp
	remedy string
}{
	{regexp.MustCompile(`^<{7} `), "resolve the merge conflict"},
	{regexp.MustCompile("^```"), "remove the lines of backticks, which belong to Markdown"},
	{regexp.MustCompile(`^\s*\{\{`), "this is a template; name the values that fill it in"},
	{regexp.MustCompile(`^[ -]*\x{a0}|:\x{a0}`), oddSpaceRemedy},
}

// syntaxError turns the parser's complaint about a text into a line and a
// remedy. It quotes nothing from the file, which may hold a secret.
func (c checker) syntaxError(text []byte, err error) error {
	line, problem := complaint(err)
	lines := oneLine.FindAll(text, -1)
	remedy := "check the indentation, and put quotes around text that holds ': ' or ' #'"
	switch {
	case strings.Contains(problem, "max depth"):
		return c.tooDeep(line)
	case strings.Contains(problem, "expected ','"):
		line++ // the parser counts this one from 0
		remedy = "close the bracket, and put quotes around text that holds a comma or a bracket"
	case strings.Contains(problem, "end of stream"):
		remedy = "close the quote"
	case strings.Contains(problem, "unknown anchor"):
		line = firstFailure(lines, problem)
		problem, remedy = "an alias has no anchor", "put quotes around text that starts with *"
	case strings.Contains(problem, "alphabetic or numeric"):
		remedy = "put quotes around text that starts with * or &"
	case strings.Contains(problem, "control characters"):
		line, remedy = firstFailure(lines, problem), "save the file as plain text"
	case strings.Contains(problem, "did not find expected"), strings.Contains(problem, "tab character"):
		line = firstFailure(lines, problem)
	}
	line = min(max(line, 1), len(lines))
	if at := lines[line-1]; bytes.HasPrefix(bytes.TrimLeft(at, " "), []byte("\t")) {
		remedy = "indent with spaces, not tabs"
	}
	for _, slip := range knownSlips {
		if i := slices.IndexFunc(lines[:min(line+1, len(lines))], slip.line.Match); i >= 0 {
			line, remedy = i+1, slip.remedy
			break
		}
	}
	return c.file.fault(line, "this is not valid YAML ("+problem+")", remedy)
}

func complaint(err error) (line int, problem string) {
	m := parserMessage.FindStringSubmatch(err.Error())
	if m == nil {
		return 0, err.Error()
	}
	line, _ = strconv.Atoi(m[1])
	return line, m[2]
}

// firstFailure finds the line at which the parser first has this complaint.
// Left to itself it names where the enclosing block began, or no line at all.
func firstFailure(lines [][]byte, problem string) int {
	return 1 + sort.Search(len(lines), func(i int) bool {
		_, err := parse(bytes.Join(lines[:i+1], nil))
		if err == nil {
			return false
		}
		_, got := complaint(err)
		return got == problem
	})
}
