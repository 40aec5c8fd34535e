package git

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"strconv"
	"strings"

	"nightjar/tuner"
)

const (
	regularMode   = "100644"
	linkMode      = "120000"
	folderMode    = "040000"
	submoduleMode = "160000"
)

type entry struct {
	mode, object, path string
	size               int // only in a long listing
}

// parseListing reads the entries of "ls-tree -z", with or without --long.
func parseListing(listing string) []entry {
	var entries []entry
	for _, line := range splitNUL(listing) {
		head, path, _ := strings.Cut(line, "\t")
		f := strings.Fields(head)
		if len(f) < 3 {
			continue
		}
		e := entry{mode: f[0], object: f[2], path: path}
		if len(f) > 3 {
			e.size, _ = strconv.Atoi(f[3])
		}
		entries = append(entries, e)
	}
	return entries
}

// Tree returns the files of a commit. It reads them while ctx lasts.
func (c *Clone) Tree(ctx context.Context, commit tuner.Commit) (fs.FS, error) {
	return readTree(string(commit), func(cl call) (string, error) { return c.run(ctx, cl) })
}

func readTree(rev string, git func(call) (string, error)) (fs.FS, error) {
	listing, err := git(call{args: []string{"ls-tree", "-r", "-z", "--long", rev}})
	if err != nil {
		return nil, err
	}
	return newTree(parseListing(listing), func(objects []string) ([][]byte, error) {
		var out bytes.Buffer
		if _, err := git(call{args: []string{"cat-file", "--batch"}, stdin: []byte(strings.Join(objects, "\n") + "\n"), stdout: &out}); err != nil {
			return nil, err
		}
		return splitBatch(out.Bytes(), len(objects))
	}), nil
}

func splitBatch(out []byte, n int) ([][]byte, error) {
	blobs := make([][]byte, n)
	for i := range blobs {
		header, rest, _ := bytes.Cut(out, []byte("\n"))
		size, err := strconv.Atoi(string(header[bytes.LastIndexByte(header, ' ')+1:]))
		if err != nil || size >= len(rest) {
			return nil, fmt.Errorf("git cat-file answered %q", header)
		}
		blobs[i], out = rest[:size:size], rest[size+1:]
	}
	return blobs, nil
}
