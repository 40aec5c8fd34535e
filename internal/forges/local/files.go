package local

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"nightjar/agent/seam"
	"nightjar/internal/atomicfile"
	"nightjar/internal/report"
	"nightjar/tuner"
)

// record is a pull request. It is kept as .records/N.json, and N.md is made from it.
type record struct {
	Number   int             `json:"number"`
	Branch   string          `json:"branch"`
	Base     string          `json:"base"`
	Head     tuner.Commit    `json:"head"`
	State    tuner.PullState `json:"state"`
	Title    string          `json:"title"`
	Body     string          `json:"body"`
	Comments []comment       `json:"comments"`
}

type comment struct {
	Marker string `json:"marker"`
	Body   string `json:"body"`
}

func (f *Forge) recordPath(number int) string {
	return filepath.Join(f.dir, ".records", strconv.Itoa(number)+".json")
}

func (f *Forge) pagePath(number int) string { return filepath.Join(f.dir, strconv.Itoa(number)+".md") }

func (f *Forge) pull(r *record) seam.Pull {
	page := url.URL{Scheme: "file", Path: f.pagePath(r.Number)}
	return seam.Pull{
		PullRef: seam.PullRef{Number: r.Number, Branch: r.Branch},
		State:   r.State, URL: page.String(), Base: r.Base, Head: r.Head, HeadRef: "refs/heads/" + r.Branch,
	}
}

// numbers lists the pull requests, newest first.
func (f *Forge) numbers() ([]int, error) {
	entries, err := os.ReadDir(filepath.Dir(f.recordPath(0)))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var numbers []int
	for _, e := range entries {
		if n, err := strconv.Atoi(strings.TrimSuffix(e.Name(), ".json")); err == nil {
			numbers = append(numbers, n)
		}
	}
	slices.SortFunc(numbers, func(a, b int) int { return b - a })
	return numbers, err
}

func (f *Forge) nextNumber() (int, error) {
	numbers, err := f.numbers()
	if len(numbers) == 0 {
		return 1, err
	}
	return numbers[0] + 1, err
}

func (f *Forge) find(ref seam.PullRef) (r *record, err error) {
	numbers := []int{ref.Number}
	if ref.Number == 0 {
		if numbers, err = f.numbers(); err != nil {
			return nil, err
		}
	}
	for _, n := range numbers {
		data, err := os.ReadFile(f.recordPath(n))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return nil, err
		}
		r := &record{}
		if err := json.Unmarshal(data, r); err != nil {
			return nil, fmt.Errorf("%s: %w", f.recordPath(n), err)
		}
		if ref.Branch == "" || r.Branch == ref.Branch {
			return r, nil
		}
	}
	return nil, seam.ErrNoPull
}

func (f *Forge) write(r *record) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	if err := replace(f.recordPath(r.Number), data); err != nil {
		return err
	}
	var page bytes.Buffer
	fmt.Fprintf(&page, "# #%d %s\n\n", r.Number, report.Escape(r.Title))
	fmt.Fprintf(&page, "**State:** %s · branch `%s` into `%s`\n\n", r.State, r.Branch, r.Base)
	if r.State == tuner.PullOpen {
		fmt.Fprintf(&page, "Merge it with `git merge %s`, or close it by deleting the branch.\n\n", r.Branch)
	}
	page.WriteString(r.Body)
	for _, c := range r.Comments {
		page.WriteString("\n---\n\n" + c.Body)
	}
	return replace(f.pagePath(r.Number), page.Bytes())
}

// replace gives a file new contents, all at once, unless it has them already.
func replace(path string, data []byte) error {
	if old, err := os.ReadFile(path); err == nil && bytes.Equal(old, data) {
		return nil
	}
	return atomicfile.Write(path, data)
}
