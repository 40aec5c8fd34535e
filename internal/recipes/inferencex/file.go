package inferencex

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"regexp"
	"strconv"
	"strings"
	"time"

	"nightjar/internal/input"
	"nightjar/internal/recipes/inferencex/plain"
)

// maxFileSize bounds every file that is read. The largest real one is under 1 MiB.
const maxFileSize = 32 << 20

// file is a text as UTF-8 with LF line ends, and the way back to its own form.
type file struct {
	text     []byte
	encoding input.Encoding
	crlf     bool
}

func readFile(tree fs.FS, name string) (file, error) {
	source, err := tree.Open(name)
	if err != nil {
		return file{}, err
	}
	defer source.Close()
	var buffer bytes.Buffer
	if info, err := source.Stat(); err == nil {
		buffer.Grow(int(min(info.Size(), maxFileSize)) + bytes.MinRead)
	}
	if _, err := buffer.ReadFrom(io.LimitReader(source, maxFileSize+1)); err != nil {
		return file{}, fmt.Errorf("reading %s: %w", name, err)
	}
	if buffer.Len() > maxFileSize {
		return file{}, &input.Error{File: name, Problem: "the file is over 32 MiB", Remedy: "split it"}
	}
	var f file
	f.text, f.encoding = input.Decode(buffer.Bytes())
	if n := bytes.Count(f.text, []byte("\r\n")); n > 0 && n == bytes.Count(f.text, []byte("\n")) {
		f.text, f.crlf = bytes.ReplaceAll(f.text, []byte("\r\n"), []byte("\n")), true
	}
	return f, nil
}

// encode saves a new text the way that the file was saved.
func (f file) encode(text []byte) []byte {
	if f.crlf {
		text = bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n"))
	}
	return f.encoding.Encode(text)
}

var yamlLine = regexp.MustCompile(`^line (\d+): `)

func parseYAML(name string, text []byte) (*plain.Value, error) {
	doc, err := plain.Parse(text)
	if err == nil {
		return doc, nil
	}
	problem, line := strings.TrimPrefix(err.Error(), "yaml: "), 0
	if m := yamlLine.FindStringSubmatch(problem); m != nil {
		line, _ = strconv.Atoi(m[1])
		problem = problem[len(m[0]):]
	}
	return nil, &input.Error{File: name, Line: line, Problem: "this is not valid YAML: " + problem, Remedy: "check its indentation and quotes"}
}

// overlay is a tree with new contents for some of its files.
type overlay struct {
	fs.FS
	files map[string][]byte
}

func (o overlay) Open(name string) (fs.File, error) {
	if data, ok := o.files[name]; ok {
		return memoryFile{bytes.NewReader(data), name}, nil
	}
	return o.FS.Open(name)
}

// memoryFile is an open file, and its own fs.FileInfo.
type memoryFile struct {
	*bytes.Reader
	name string
}

func (f memoryFile) Stat() (fs.FileInfo, error) { return f, nil }
func (f memoryFile) Name() string               { return f.name }
func (memoryFile) Close() error                 { return nil }
func (memoryFile) Mode() fs.FileMode            { return 0o644 }
func (memoryFile) ModTime() time.Time           { return time.Time{} }
func (memoryFile) IsDir() bool                  { return false }
func (memoryFile) Sys() any                     { return nil }
