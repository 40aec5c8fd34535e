package render

import (
	"bytes"
	"io/fs"
)

// Edited is a tree in which some of the files have other contents.
type Edited struct {
	Base  fs.FS
	Files map[string][]byte
}

// Open implements fs.FS.
func (e Edited) Open(name string) (fs.File, error) {
	file, err := e.Base.Open(name)
	if data, ok := e.Files[name]; ok && err == nil {
		return editedFile{file, bytes.NewReader(data)}, nil
	}
	return file, err
}

// Stat implements fs.StatFS. Sizes are those of the base.
func (e Edited) Stat(name string) (fs.FileInfo, error) { return fs.Stat(e.Base, name) }

// ReadDir implements fs.ReadDirFS.
func (e Edited) ReadDir(name string) ([]fs.DirEntry, error) { return fs.ReadDir(e.Base, name) }

type editedFile struct {
	fs.File
	content *bytes.Reader
}

func (f editedFile) Read(p []byte) (int, error) { return f.content.Read(p) }
