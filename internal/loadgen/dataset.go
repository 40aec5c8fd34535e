package loadgen

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"nightjar/internal/input"
)

const maxDataset = 1 << 30

// Dataset is a file of real requests. They are private: no error quotes one.
type Dataset struct {
	records []record
	skipped int // chats in which the user never speaks
	omitted omissions
}

// ReadDataset reads the workload's dataset, if it has one. If files is nil,
// the name is an ordinary path. Every error is an input.Error.
func (w Workload) ReadDataset(files fs.FS) (Dataset, error) {
	if w.Dataset == "" {
		return Dataset{}, nil
	}
	data, err := readFile(files, w.Dataset)
	if err != nil {
		if inner, ok := errors.AsType[*fs.PathError](err); ok {
			err = inner.Err
		}
		return Dataset{}, &input.Error{File: w.Dataset, Problem: "cannot read the dataset: " + err.Error(), Remedy: "name a JSON Lines file of at most 1 GiB"}
	}
	return parseDataset(w.Dataset, data)
}

func readFile(files fs.FS, name string) (data []byte, err error) {
	var file fs.File
	if files == nil {
		file, err = os.Open(name)
	} else {
		file, err = files.Open(path.Clean(name))
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.Size() > maxDataset {
		return nil, input.ErrTooLarge
	}
	return input.Unpack(file, maxDataset)
}

var errNotUTF8 = errors.New("the record is not UTF-8; save the file as UTF-8")

// parseDataset reads JSON, unless the file's name and its start both say that it is a table or plain text.
func parseDataset(name string, data []byte) (Dataset, error) {
	text, err := input.Text(name, data)
	start := bytes.TrimSpace(text)
	isJSON := bytes.HasPrefix(start, []byte("{")) || bytes.HasPrefix(start, []byte("[")) && json.Valid(start)
	set := Dataset{omitted: omissions{}}
	switch ext := path.Ext(strings.TrimSuffix(strings.ToLower(name), ".gz")); {
	case bytes.HasPrefix(text, []byte("version https://git-lfs")):
		err = &input.Error{File: name, Line: 1, Problem: "the file is a Git LFS pointer", Remedy: "commit the records themselves"}
	case bytes.HasPrefix(data, []byte("PAR1")):
		err = &input.Error{File: name, Line: 1, Problem: "the file is Parquet", Remedy: "export it as JSON Lines"}
	case err != nil:
	case !isJSON && (ext == ".csv" || ext == ".tsv"):
		err = set.readTable(name, text)
	case !isJSON && (ext == ".txt" || ext == ".text"):
		err = set.readLines(name, text)
	default:
		err = set.readJSON(name, text)
	}
	if err == nil && len(set.records) == 0 {
		err = &input.Error{File: name, Problem: "the dataset holds no request", Remedy: `write one a line, such as {"prompt": "Hello"}`}
	}
	if err != nil {
		return Dataset{}, err
	}
	return set, nil
}

// readJSON reads JSON Lines, or one JSON array of records as ShareGPT is published.
func (d *Dataset) readJSON(name string, text []byte) error {
	fail := func(offset int64, problem, remedy string) error {
		start := len(text) - len(bytes.TrimLeft(text[offset:], ", \t\r\n"))
		return &input.Error{File: name, Line: 1 + bytes.Count(text[:start], []byte("\n")), Problem: problem, Remedy: remedy}
	}
	values := json.NewDecoder(bytes.NewReader(text))
	wrapped := isList(text)
	if wrapped {
		_, _ = values.Token() // isList has read this bracket
	}
	for !wrapped || values.More() {
		offset := values.InputOffset()
		var raw json.RawMessage
		if err := values.Decode(&raw); errors.Is(err, io.EOF) && !wrapped {
			break
		} else if err != nil {
			return fail(offset, "the record is not valid JSON", jsonRemedy)
		}
		if !utf8.Valid(raw) {
			return fail(offset, errNotUTF8.Error(), "")
		}
		if err := d.add(raw, maxWrapping); err != nil {
			return fail(offset, err.Error(), "")
		}
	}
	if end := values.InputOffset(); wrapped && string(bytes.TrimSpace(text[end:])) != "]" {
		return fail(end, "the list of records is cut short, or something follows it", "write one list, or one object a line")
	}
	return nil
}

// jsonRemedy stands in for the decoder's own message, which can quote the text.
const jsonRemedy = `write one whole object a line, such as {"prompt": "Hello"}, with no comment, NaN or last comma`

// isList reports whether text opens a list of records. A list of messages is one chat.
func isList(text []byte) bool {
	values := json.NewDecoder(bytes.NewReader(text))
	if token, err := values.Token(); err != nil || token != json.Delim('[') {
		return false
	}
	var first struct{ Role, From string }
	return values.Decode(&first) != nil || first.Role+first.From == ""
}

// api returns the route that suits the records.
func (d Dataset) api() API {
	for _, r := range d.records {
		if r.messages != nil {
			return Chat
		}
	}
	return Completions
}

// warnings say how the requests on a route differ from the file.
func (d Dataset) warnings(api API) (warnings []string) {
	omitted := omissions{}
	maps.Copy(omitted, d.omitted)
	filled := false
	for _, r := range d.records {
		if api != Chat && r.tools != nil {
			omitted["tools"] = true
		}
		for _, m := range r.messages {
			filled = filled || m.filler > 0
			for key := range m.rest {
				if key == "content" {
					key = "content that is not text"
				}
				if api != Chat {
					omitted["messages."+key] = true
				}
			}
		}
	}
	if len(omitted) > 0 {
		warnings = append(warnings, "these fields of the dataset were not sent: "+strings.Join(slices.Sorted(maps.Keys(omitted)), ", "))
	}
	if d.skipped > 0 {
		warnings = append(warnings, fmt.Sprintf("%d chats of the dataset have no message from the user and were left out", d.skipped))
	}
	if filled {
		warnings = append(warnings, "some chats of the dataset lack the answers to their earlier turns, so filler words stood in for them")
	}
	if d.HasTrace() {
		warnings = append(warnings, "the dataset gives lengths in place of text, so its prompts were random tokens")
	}
	return warnings
}
