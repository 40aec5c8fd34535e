package git

import (
	"bytes"
	"cmp"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"
	"time"
)

// batchedSize is the largest file that is read along with its neighbours.
// Formats read many small files of one folder, and each read costs a process.
const batchedSize = 64 << 10

// tree is a commit's files as an fs.FS. Contents are read on demand.
type tree struct {
	nodes map[string]*node
	read  func(objects []string) ([][]byte, error)
	mu    sync.Mutex // guards the nodes' data
}

// node is a file or a folder, and its own fs.FileInfo.
type node struct {
	entry
	children []*node
	data     []byte
	loaded   bool
}

func newTree(entries []entry, read func([]string) ([][]byte, error)) *tree {
	t := &tree{nodes: map[string]*node{".": {entry: entry{path: "."}}}, read: read}
	for _, e := range entries {
		if fs.ValidPath(e.path) && e.mode != submoduleMode {
			t.add(&node{entry: e})
		}
	}
	for _, n := range t.nodes {
		slices.SortFunc(n.children, func(a, b *node) int { return strings.Compare(a.path, b.path) })
	}
	return t
}

func (t *tree) add(n *node) {
	t.nodes[n.path] = n
	dir := path.Dir(n.path)
	if t.nodes[dir] == nil {
		t.add(&node{entry: entry{path: dir}})
	}
	t.nodes[dir].children = append(t.nodes[dir].children, n)
}

func (t *tree) content(n *node) ([]byte, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if n.loaded {
		return n.data, nil
	}
	var wanted []*node
	var objects []string
	for _, other := range t.nodes[path.Dir(n.path)].children {
		if other == n || !other.IsDir() && !other.loaded && other.size <= batchedSize {
			wanted, objects = append(wanted, other), append(objects, other.object)
		}
	}
	blobs, err := t.read(objects)
	if err != nil {
		return nil, err
	}
	for i, w := range wanted {
		w.data, w.loaded = blobs[i], true
	}
	return n.data, nil
}

// maxHops is how many symbolic links one path may pass through, as on Linux.
const maxHops = 40

// find follows symbolic links as far as they stay within the tree. A link at
// the end of the path is followed only if follow is set.
func (t *tree) find(name string, follow bool, hops *int) (*node, error) {
	if !fs.ValidPath(name) || *hops > maxHops {
		return nil, fs.ErrInvalid
	}
	n := t.nodes[name]
	if n == nil {
		dir, err := t.find(path.Dir(name), true, hops)
		if err != nil {
			return nil, err
		}
		if n = t.nodes[path.Join(dir.path, path.Base(name))]; n == nil {
			return nil, fs.ErrNotExist
		}
	}
	if n.mode != linkMode || !follow {
		return n, nil
	}
	target, err := t.content(n)
	if err != nil {
		return nil, err
	}
	resolved := path.Join(path.Dir(n.path), string(target))
	if path.IsAbs(string(target)) || !fs.ValidPath(resolved) {
		return nil, fs.ErrNotExist
	}
	*hops++
	return t.find(resolved, true, hops)
}

func (t *tree) Open(name string) (fs.File, error) {
	n, err := t.find(name, true, new(0))
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: err}
	}
	return &file{tree: t, node: n, name: name, unlisted: n.children}, nil
}

// Lstat and ReadLink let a format tell a link from a file, as it can on disk.
func (t *tree) Lstat(name string) (fs.FileInfo, error) {
	n, err := t.find(name, false, new(0))
	if err != nil {
		return nil, &fs.PathError{Op: "lstat", Path: name, Err: err}
	}
	return n, nil
}

func (t *tree) ReadLink(name string) (string, error) {
	n, err := t.find(name, false, new(0))
	if err != nil || n.mode != linkMode {
		return "", &fs.PathError{Op: "readlink", Path: name, Err: cmp.Or(err, fs.ErrInvalid)}
	}
	target, err := t.content(n)
	return string(target), err
}

func (n *node) Name() string       { return path.Base(n.path) }
func (n *node) Size() int64        { return int64(n.size) }
func (n *node) ModTime() time.Time { return time.Time{} }
func (n *node) IsDir() bool        { return n.object == "" }
func (n *node) Sys() any           { return nil }

func (n *node) Mode() fs.FileMode {
	switch {
	case n.IsDir():
		return fs.ModeDir | 0o755
	case n.mode == linkMode:
		return fs.ModeSymlink | 0o777
	case n.mode == regularMode:
		return 0o644
	default:
		return 0o755
	}
}

type file struct {
	tree     *tree
	node     *node
	name     string // as it was opened, perhaps through a link
	reader   *bytes.Reader
	unlisted []*node
}

func (f *file) Stat() (fs.FileInfo, error) {
	info := &node{entry: f.node.entry}
	info.path = f.name
	return info, nil
}

func (f *file) Close() error { return nil }

func (f *file) Read(p []byte) (int, error) {
	if f.node.IsDir() {
		return 0, &fs.PathError{Op: "read", Path: f.node.path, Err: fs.ErrInvalid}
	}
	if f.reader == nil {
		data, err := f.tree.content(f.node)
		if err != nil {
			return 0, err
		}
		f.reader = bytes.NewReader(data)
	}
	return f.reader.Read(p)
}

func (f *file) ReadDir(limit int) ([]fs.DirEntry, error) {
	if !f.node.IsDir() {
		return nil, &fs.PathError{Op: "readdir", Path: f.name, Err: fs.ErrInvalid}
	}
	n := len(f.unlisted)
	if limit > 0 {
		if n == 0 {
			return nil, io.EOF
		}
		n = min(n, limit)
	}
	entries := make([]fs.DirEntry, n)
	for i, child := range f.unlisted[:n] {
		entries[i] = fs.FileInfoToDirEntry(child)
	}
	f.unlisted = f.unlisted[n:]
	return entries, nil
}
