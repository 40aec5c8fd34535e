package results

import (
	"archive/zip"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"nightjar/internal/input"
)

const knownFormats = "give results of vllm bench serve, SGLang or InferenceX, or a table with columns such as isl, osl, conc and output_throughput"

// Read returns the rows of a file, or of all result files in a folder or a zip
// archive. A file's format is told from its contents.
func Read(name string) ([]Row, error) {
	var r reader
	info, err := os.Stat(name)
	switch {
	case err != nil:
		err = unreadable(name, err)
	case info.IsDir():
		err = r.folder(os.DirFS(name), name)
	default:
		err = r.file(os.DirFS(filepath.Dir(name)), filepath.Base(name), name)
	}
	return r.result(name, err)
}

// ReadFrom is Read for one file or archive that is not on disk.
func ReadFrom(name string, file io.Reader) ([]Row, error) {
	var r reader
	err := r.contents(file, name, name)
	return r.result(name, err)
}

func (r *reader) result(name string, err error) ([]Row, error) {
	if err != nil {
		return nil, err
	}
	if len(r.rows) == 0 && !r.emptyList {
		return nil, origin{file: name}.errorf(knownFormats, "it holds no benchmark result")
	}
	return r.rows, nil
}

// ReadMeasured is Read for the results of a launch, which cannot be none.
func ReadMeasured(name string) ([]Row, error) {
	rows, err := Read(name)
	if err == nil && len(rows) == 0 {
		err = origin{file: name}.errorf("check that the benchmark ran", "its list of results is empty")
	}
	return rows, err
}

func unreadable(name string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return origin{file: name}.errorf("check the path", "it cannot be read: %v", err)
}

type reader struct {
	rows      []Row
	files     int
	inFolder  bool
	inArchive bool
	unpacked  int  // bytes taken out of archives
	emptyList bool // the file is the API's answer for no match
}

var resultExtensions = []string{".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".zip"}

// folder reads the files that may be results, and passes over logs, hidden
// files and JSON or tables of another kind.
func (r *reader) folder(fsys fs.FS, shown string) error {
	r.inFolder = true
	return fs.WalkDir(fsys, ".", func(name string, entry fs.DirEntry, err error) error {
		full := filepath.Join(shown, name)
		if r.files++; r.files > maxFiles {
			return origin{file: shown}.errorf("give a folder of results only", "it holds more than %d files", maxFiles)
		}
		if err != nil {
			return unreadable(full, err)
		}
		hidden := name != "." && (strings.HasPrefix(entry.Name(), ".") || entry.Name() == "__MACOSX")
		if hidden && entry.IsDir() {
			return fs.SkipDir
		}
		extension := path.Ext(strings.TrimSuffix(strings.ToLower(name), ".gz"))
		if hidden || !slices.Contains(resultExtensions, extension) {
			return nil
		}
		if info, err := fs.Stat(fsys, name); err == nil && !info.Mode().IsRegular() {
			return nil
		}
		return r.file(fsys, name, full)
	})
}

func (r *reader) file(fsys fs.FS, name, shown string) error {
	f, err := fsys.Open(name)
	if err != nil {
		return unreadable(shown, err)
	}
	defer f.Close()
	return r.contents(f, name, shown)
}

func (r *reader) contents(file io.Reader, name, shown string) error {
	data, err := Unpack(shown, file)
	if err != nil {
		return err
	}
	if bytes.HasPrefix(data, []byte("PK\x03\x04")) {
		return r.archive(data, shown)
	}
	text, err := input.Text(shown, data)
	if err != nil {
		return err
	}
	if r.inArchive {
		r.unpacked += len(text)
	}
	if r.unpacked > maxBytes {
		return tooLarge(shown)
	}
	return r.text(text, name, shown)
}

func (r *reader) archive(data []byte, shown string) error {
	if r.inArchive {
		return nil
	}
	at := origin{file: shown}
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return at.errorf("copy or download it again", "the zip archive is damaged: %v", err)
	}
	if slices.ContainsFunc(archive.File, func(f *zip.File) bool { return f.Name == "[Content_Types].xml" || f.Name == "mimetype" }) {
		return at.errorf("save the sheet as CSV", "it is a workbook")
	}
	for _, f := range archive.File {
		f.Name = strings.ReplaceAll(f.Name, `\`, "/") // as Windows PowerShell writes them
	}
	r.inArchive = true
	defer func() { r.inArchive = false }()
	return r.folder(archive, shown)
}

func (r *reader) text(text []byte, name, shown string) error {
	var records []*record
	var err error
	if start := bytes.TrimSpace(text); jsonStart.Match(start[:min(len(start), 4096)]) {
		r.emptyList = !r.inFolder && string(bytes.Join(bytes.Fields(start[:min(len(start), 16)]), nil)) == "[]"
		records, err = parseJSONText(shown, text)
	} else if len(start) > 0 {
		records, err = parseTable(shown, text, r.inFolder)
	}
	if err != nil {
		return err
	}
	for _, rec := range records {
		rec.path = name
	}
	rows, err := rowsOf(records)
	if r.rows = append(r.rows, rows...); len(r.rows) > maxRows {
		return tooLarge(shown)
	}
	return err
}

// jsonStart tells JSON from a table, even one whose title is in brackets. JSON
// under a comment counts, so that it is refused and not passed over.
var jsonStart = regexp.MustCompile(`^(\{|\[\s*([][{]|$))|\n(\[\s*)?\{\s*"\w+"\s*:`)
