package main

import (
	"cmp"
	"fmt"
	"io"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
)

// version is set by make. A plain go build leaves it to the module's own record.
var version string

type build struct {
	Version  string `json:"version"`
	Commit   string `json:"commit"` // empty if built outside a checkout
	Modified bool   `json:"modified"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func thisBuild() build {
	b := build{Version: version, Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	if info, ok := debug.ReadBuildInfo(); ok {
		b.Version = cmp.Or(b.Version, strings.Trim(info.Main.Version, "()"))
		for _, s := range info.Settings {
			switch s.Key {
			case "vcs.revision":
				b.Commit = s.Value
			case "vcs.modified":
				b.Modified = s.Value == "true"
			}
		}
	}
	b.Version = cmp.Or(b.Version, "devel")
	return b
}

func (b build) String() string {
	about := []string{b.Go, b.Platform}
	if b.Commit != "" {
		about = append(about, fmt.Sprintf("commit %.10s", b.Commit))
	}
	if b.Modified {
		about = append(about, "modified")
	}
	return fmt.Sprintf("%s (%s)", b.Version, strings.Join(about, ", "))
}

func newVersionCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the release, and what it was built from",
		Example: "  nightjar version\n  nightjar version --json",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			b := thisBuild()
			return show(a, b, func(w io.Writer) { fmt.Fprintln(w, "nightjar", b) })
		},
	}
}
