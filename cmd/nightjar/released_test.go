package main

import (
	"flag"
	"go/ast"
	"go/types"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

const releasedFile = "testdata/released.txt"

var release = flag.Bool("release", false, "add what is new to "+releasedFile)

// surface lists the commands, the flags and the importable packages' names, a line each.
func surface(t *testing.T) (lines []string) {
	root := newRoot(&app{})
	for _, cmd := range append(root.Commands(), root) {
		lines = append(lines, cmd.CommandPath())
		cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
			lines = append(lines, cmd.CommandPath()+" --"+f.Name)
			if f.Shorthand != "" {
				lines = append(lines, cmd.CommandPath()+" -"+f.Shorthand)
			}
		})
	}
	eachSource(t, func(name string, file *ast.File) {
		if pkg := path.Dir(name); !strings.Contains(pkg, "/") {
			for _, line := range exported(file) {
				lines = append(lines, pkg+"."+line)
			}
		}
	})
	return lines
}

// exported lists a file's exported names, with the tags and the words that stand for them in files.
func exported(file *ast.File) (lines []string) {
	ast.FileExports(file)
	for node := range ast.Preorder(file) {
		switch node := node.(type) {
		case *ast.FuncDecl:
			if node.Body = nil; node.Recv == nil {
				lines = append(lines, node.Name.Name)
			} else if receiver := strings.TrimPrefix(types.ExprString(node.Recv.List[0].Type), "*"); ast.IsExported(receiver) {
				lines = append(lines, receiver+"."+node.Name.Name)
			}
		case *ast.ValueSpec:
			for i, name := range node.Names {
				line := name.Name
				if i < len(node.Values) {
					if word, ok := node.Values[i].(*ast.BasicLit); ok && node.Type != nil {
						line += " = " + word.Value
					}
				}
				lines = append(lines, line)
			}
		case *ast.TypeSpec:
			lines = append(append(lines, node.Name.Name), members(node)...)
		}
	}
	return lines
}

func members(spec *ast.TypeSpec) (lines []string) {
	list := &ast.FieldList{}
	switch t := spec.Type.(type) {
	case *ast.StructType:
		list = t.Fields
	case *ast.InterfaceType:
		list = t.Methods
	}
	for _, field := range list.List {
		keys := ""
		if field.Tag != nil {
			for _, m := range regexp.MustCompile(`\b(json|yaml):"([^,"]+)`).FindAllStringSubmatch(field.Tag.Value, -1) {
				keys += " " + m[1] + ":" + m[2]
			}
		}
		if field.Names == nil {
			lines = append(lines, spec.Name.Name+" embeds "+types.ExprString(field.Type)+keys)
		}
		for _, name := range field.Names {
			lines = append(lines, spec.Name.Name+"."+name.Name+keys)
		}
	}
	return lines
}

func TestNothingReleasedIsTakenAway(t *testing.T) {
	t.Parallel()
	now, released := surface(t), strings.FieldsFunc(readText(t, releasedFile), func(r rune) bool { return r == '\n' || r == '\r' })
	if *release {
		released = slices.Compact(slices.Sorted(slices.Values(append(released, now...))))
		noError(t, os.WriteFile(releasedFile, []byte(strings.Join(released, "\n")+"\n"), 0o644))
	}
	for _, line := range released {
		if !slices.Contains(now, line) {
			t.Errorf("%s was released, and must stay", line)
		}
	}
	for _, line := range now {
		if !slices.Contains(released, line) {
			t.Errorf("%s is new; if it is to be kept for good, run: go test ./cmd/nightjar -run Released -release", line)
		}
	}
}
