package git

import (
	"bytes"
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
		if fs.ValidPath(e.path) {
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

// find follows symbolic links as far as they stay within the tree.
func (t *tree) find(name string, hops int) (*node, error) {
	if !fs.ValidPath(name) || hops > 40 {
		return nil, fs.ErrInvalid
	}
	n := t.nodes[name]
	if n == nil {
		dir, err := t.find(path.Dir(name), hops)
		if err != nil {
			return nil, err
		}
		if n = t.nodes[path.Join(dir.path, path.Base(name))]; n == nil {
			return nil, fs.ErrNotExist
		}
	}
	if n.mode != linkMode {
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
	return t.find(resolved, hops+1)
}

func (t *tree) Open(name string) (fs.File, error) {
	n, err := t.find(name, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: err}
	}
	return &file{tree: t, node: n, unlisted: n.children}, nil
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
	reader   *bytes.Reader
	unlisted []*node
}

func (f *file) Stat() (fs.FileInfo, error) { return f.node, nil }
func (f *file) Close() error               { return nil }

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
