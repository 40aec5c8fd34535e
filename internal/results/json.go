package results

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"

	"nightjar/internal/input"
)

// Limits on what is read. A whole response of the API is about 12 MB.
const (
	maxBytes = 256 << 20 // of one file, unpacked
	maxRows  = 200_000
	maxFiles = 20_000
	maxDepth = 5 // of the JSON values that are looked into
)

const jsonRemedy = "check that the file was written to its end, and has no comment or last comma"

func tooLarge(file string) error {
	return origin{file: file}.errorf("give only the results to compare", "it holds more than %d MiB or %d rows", maxBytes>>20, maxRows)
}

// Unpack reads a file of results, which may be gzipped.
func Unpack(file string, r io.Reader) ([]byte, error) {
	data, err := input.Unpack(r, maxBytes)
	switch {
	case errors.Is(err, input.ErrTooLarge):
		return nil, tooLarge(file)
	case err != nil:
		return nil, origin{file: file}.errorf("copy or download it again", "it is damaged: %v", err)
	}
	return data, nil
}

func plainText(file string, data []byte) ([]byte, error) {
	data, err := Unpack(file, bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	return input.Text(file, data)
}

// standardJSON turns the NaN and Infinity that Python writes into null.
func standardJSON(text []byte) []byte {
	var out []byte
	copied, quoted := 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case quoted && c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case !quoted && (c == 'N' || c == 'I' || c == '-'):
			for _, word := range []string{"NaN", "Infinity", "-Infinity"} {
				if bytes.HasPrefix(text[i:], []byte(word)) {
					out = append(append(out, text[copied:i]...), "null"...)
					copied = i + len(word)
					i = copied - 1
					break
				}
			}
		}
	}
	if out == nil {
		return text
	}
	return append(out, text[copied:]...)
}

// jsonFile collects the records of one file.
type jsonFile struct {
	origin
	text     []byte
	counted  int // how much of text is behind origin.line
	headings map[string]heading
	records  []*record
}

// parseJSON reads an object, an array of objects, or any run of those.
func parseJSON(file string, data []byte) ([]*record, error) {
	text, err := plainText(file, data)
	if err != nil {
		return nil, err
	}
	return parseJSONText(file, text)
}

func parseJSONText(file string, text []byte) ([]*record, error) {
	f := jsonFile{origin: origin{file, 1}, text: standardJSON(text), headings: map[string]heading{}}
	dec := json.NewDecoder(bytes.NewReader(f.text))
	for {
		var value json.RawMessage
		err := dec.Decode(&value)
		if errors.Is(err, io.EOF) {
			return f.records, nil
		}
		if err != nil {
			offset := len(bytes.TrimRight(f.text, " \t\r\n"))
			if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
				offset = int(syntax.Offset) - 1
			}
			return nil, f.seek(offset).errorf(jsonRemedy, "this is not valid JSON: %v", err)
		}
		if f.collect(value, int(dec.InputOffset())-len(value), 0); len(f.records) > maxRows {
			return nil, tooLarge(file)
		}
	}
}

func (f *jsonFile) seek(offset int) origin {
	if offset = min(offset, len(f.text)); offset > f.counted {
		f.line += bytes.Count(f.text[f.counted:offset], []byte("\n"))
		f.counted = offset
	}
	return f.origin
}

// collect adds the records in a valid JSON value that starts at offset.
func (f *jsonFile) collect(value json.RawMessage, offset, depth int) {
	switch {
	case depth > maxDepth:
	case value[0] == '[':
		dec := json.NewDecoder(bytes.NewReader(value))
		_, err := dec.Token()
		for err == nil && dec.More() && len(f.records) <= maxRows {
			var item json.RawMessage
			if err = dec.Decode(&item); err == nil {
				f.collect(item, offset+int(dec.InputOffset())-len(item), depth+1)
			}
		}
	case value[0] == '{':
		rec := newRecord(f.seek(offset))
		fields := f.flatten(rec, "", value, 0)
		if !rec.isResult() {
			if list := wrappedList(fields); list != nil {
				f.collect(list, offset+bytes.Index(value, list), depth+1)
				return
			}
		}
		f.records = append(f.records, rec)
	}
}

// wrappedList returns the list of results that an object holds, or nil.
func wrappedList(fields map[string]json.RawMessage) json.RawMessage {
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		if slices.Contains([]string{"data", "rows", "results", "benchmarks"}, strings.ToLower(key)) && bytes.HasPrefix(fields[key], []byte("[")) {
			return fields[key]
		}
	}
	return nil
}

// flatten puts an object's scalars into rec, and returns its fields.
func (f *jsonFile) flatten(rec *record, prefix string, object json.RawMessage, depth int) map[string]json.RawMessage {
	var fields map[string]json.RawMessage
	if depth > maxDepth || json.Unmarshal(object, &fields) != nil {
		return nil
	}
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		value, name := fields[key], prefix+key
		if value[0] == '{' {
			f.flatten(rec, name+".", value, depth+1)
			continue
		}
		if name == "errors" {
			rec.countErrors(value)
		}
		h, seen := f.headings[name]
		if !seen {
			h, _ = understand(name)
			f.headings[name] = h
		}
		text := string(value)
		if h.column != "" && value[0] != '[' && (value[0] != '"' || json.Unmarshal(value, &text) == nil) {
			rec.set(h, text)
		}
	}
	return fields
}
