package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"nightjar/internal/report"
	"nightjar/internal/test/testenv"
	"nightjar/store"
)

// layers lists packages from the bottom up. Any other is an adapter, which
// stands between the agent and the command.
var layers = [][]string{
	{"internal/redact"},
	{"internal/atomicfile", "internal/bug", "internal/keylock", "internal/input", "internal/shellword", "internal/list", "internal/imageref"},
	{"internal/yamlfile"},
	{"policies"},
	{"policies/engines"},
	{"tuner"},
	{"tuner/stat", "tuner/capacity", "tuner/knobs", "tuner/search/bayes"},
	{"tuner/judge", "tuner/cost", "tuner/layout", "tuner/sibling"},
	{"tuner/search", "tuner/bisect"},
	{"store"},
	{"internal/git", "internal/report"},
	{"agent/seam"},
	{"agent/attempt"},
	{"agent/repo"},
	{"agent/preflight", "agent/plan", "agent/review", "agent/retention"},
	{"agent"},
	nil,
	{"cmd/nightjar"},
}

func layerOf(pkg string) int {
	if i := slices.IndexFunc(layers, func(layer []string) bool { return slices.Contains(layer, pkg) }); i >= 0 {
		return i
	}
	return slices.IndexFunc(layers, func(layer []string) bool { return layer == nil })
}

// isPure reports a package that does no I/O and reads no clock.
func isPure(pkg string) bool { return strings.HasPrefix(pkg+"/", "tuner/") || pkg == "agent/attempt" }

// eachSource parses every Go file that is not a test.
func eachSource(t *testing.T, visit func(name string, file *ast.File)) {
	t.Helper()
	root := os.DirFS(testenv.Root())
	err := fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && name != "." && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		if err != nil || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			return err
		}
		text, err := fs.ReadFile(root, name)
		if err != nil {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, text, parser.SkipObjectResolution)
		if err == nil {
			visit(name, file)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestImportsRunOneWayAndTheTunerIsPure(t *testing.T) {
	t.Parallel()
	outside := []string{"os", "os/exec", "io/fs", "net", "net/http", "crypto/rand", "log", "log/slog"}
	clock := []string{"Now", "Since", "Until", "Sleep", "After"}
	checked := 0
	eachSource(t, func(name string, file *ast.File) {
		pkg := path.Dir(name)
		for _, spec := range file.Imports {
			imported, own := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), "nightjar/")
			if own && layerOf(imported) > layerOf(pkg) || !own && isPure(pkg) && slices.Contains(outside, imported) {
				t.Errorf("%s must not import %s", name, imported)
			}
			checked++
		}
		for node := range ast.Preorder(file) {
			if call, ok := node.(*ast.SelectorExpr); ok && isPure(pkg) && slices.Contains(clock, call.Sel.Name) {
				if from, ok := call.X.(*ast.Ident); ok && from.Name == "time" {
					t.Errorf("%s must not read the clock", name)
				}
			}
		}
	})
	if checked == 0 {
		t.Error("no import was found")
	}
}

func TestEveryReasonIsDocumentedAndHasAdvice(t *testing.T) {
	t.Parallel()
	manual, err := os.ReadFile(path.Join(testenv.Root(), "docs", "operations.md"))
	if err != nil {
		t.Fatal(err)
	}
	reasons := 0
	eachSource(t, func(name string, file *ast.File) {
		for node := range ast.Preorder(file) {
			spec, ok := node.(*ast.ValueSpec)
			if !ok || path.Dir(name) != "store" || !strings.HasPrefix(spec.Names[0].Name, "Reason") {
				continue
			}
			reasons++
			reason := store.Reason(strings.Trim(spec.Values[0].(*ast.BasicLit).Value, `"`))
			_, row, listed := strings.Cut(string(manual), "\n| `"+string(reason)+"` |")
			row, _, _ = strings.Cut(row, "\n")
			if !listed || strings.Contains(row, "*Pause.*") != reason.Transient() || report.Advice(reason) == "" {
				t.Errorf("%s: the manual's row is %q, and the advice %q", reason, row, report.Advice(reason))
			}
		}
	})
	if reasons == 0 {
		t.Error("no reason was found")
	}
}
