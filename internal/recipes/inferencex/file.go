package inferencex

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"testing/fstest"

	"nightjar/internal/input"
)

// maxFileSize bounds every file that is read. The largest real one is under 1 MiB.
const maxFileSize = 32 << 20

// file is a text as UTF-8 with LF line ends, and the way back to its own form.
type file struct {
	text     []byte
	encoding input.Encoding
	newline  string // if it is not LF
}

func readFile(tree fs.FS, name string) (file, error) {
	// To open a named pipe is to wait for ever.
	info, err := fs.Stat(tree, name)
	if err != nil {
		return file{}, err
	}
	if !info.Mode().IsRegular() {
		return file{}, &input.Error{File: name, Problem: "this is not an ordinary file", Remedy: "put the file in its place"}
	}
	source, err := tree.Open(name)
	if err != nil {
		return file{}, err
	}
	defer source.Close()
	var buffer bytes.Buffer
	buffer.Grow(int(min(info.Size(), maxFileSize)) + bytes.MinRead)
	if _, err := buffer.ReadFrom(io.LimitReader(source, maxFileSize+1)); err != nil {
		return file{}, fmt.Errorf("reading %s: %w", name, err)
	}
	if buffer.Len() > maxFileSize {
		return file{}, &input.Error{File: name, Problem: "the file is over 32 MiB", Remedy: "split it"}
	}
	var f file
	if f.text, f.encoding, err = input.Editable(name, buffer.Bytes()); err != nil {
		return file{}, err
	}
	switch n := bytes.Count(f.text, []byte("\n")); {
	case n > 0 && n == bytes.Count(f.text, []byte("\r\n")):
		f.newline = "\r\n"
	case n == 0 && bytes.ContainsRune(f.text, '\r'):
		f.newline = "\r"
	default:
		return f, nil
	}
	f.text = bytes.ReplaceAll(f.text, []byte(f.newline), []byte("\n"))
	return f, nil
}

// encode saves a new text the way that the file was saved.
func (f file) encode(text []byte) []byte {
	if f.newline != "" {
		text = bytes.ReplaceAll(text, []byte("\n"), []byte(f.newline))
	}
	return f.encoding.Encode(text)
}

// overlay is a tree with new contents for some of its files.
type overlay struct {
	fs.FS
	files map[string][]byte
}

func (o overlay) holder(name string) fs.FS {
	if data, ok := o.files[name]; ok {
		return fstest.MapFS{name: {Data: data, Mode: 0o644}}
	}
	return o.FS
}

func (o overlay) Open(name string) (fs.File, error)     { return o.holder(name).Open(name) }
func (o overlay) Stat(name string) (fs.FileInfo, error) { return fs.Stat(o.holder(name), name) }
