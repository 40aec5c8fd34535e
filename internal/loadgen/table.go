package loadgen

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"nightjar/internal/input"
)

// listColumns may hold a list, written as JSON inside the cell.
var listColumns = slices.Concat([]string{"messages", "conversations", "conversation", "turns", "texts", "hashids"}, historyKeys)

// withNewlines mends a file whose lines end in a carriage return alone.
func withNewlines(text []byte) []byte {
	if bytes.Contains(text, []byte("\n")) {
		return text
	}
	return bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
}

// readLines reads a text file with a prompt on each line.
func (d *Dataset) readLines(name string, text []byte) error {
	number := 0
	for line := range strings.Lines(string(withNewlines(text))) {
		number++
		if line = strings.TrimSpace(line); line == "" {
			continue
		}
		err := errNotUTF8
		if utf8.ValidString(line) {
			err = d.add(mustJSON(line), 0)
		}
		if err != nil {
			return &input.Error{File: name, Line: number, Problem: err.Error()}
		}
	}
	return nil
}

// readTable reads CSV whose first row names a record's fields.
func (d *Dataset) readTable(name string, text []byte) error {
	rows, header := openTable(withNewlines(text))
	if rows == nil {
		return &input.Error{
			File: name, Line: 1, Problem: "the table's first row names no column of prompts",
			Remedy: `start the file with a header, such as "prompt,output_tokens"`,
		}
	}
	for {
		row, err := rows.Read()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if syntax, ok := errors.AsType[*csv.ParseError](err); ok {
			return &input.Error{
				File: name, Line: syntax.StartLine, Problem: "the row is not valid CSV",
				Remedy: "put double quotes around a text that has any, and write each one inside it twice",
			}
		} else if err != nil {
			return err
		}
		if err := d.addRow(header, row); err != nil {
			line, _ := rows.FieldPos(0)
			return &input.Error{File: name, Line: line, Problem: err.Error()}
		}
	}
}

// openTable reads the header, with the separator under which it names a prompt.
func openTable(text []byte) (rows *csv.Reader, header []string) {
	wanted := slices.Concat(promptKeys, firstTurnKeys, islKeys)
	for _, comma := range ",;\t" {
		rows = csv.NewReader(bytes.NewReader(text))
		rows.Comma = comma
		rows.FieldsPerRecord = -1
		rows.TrimLeadingSpace = comma != '\t'
		header, err := rows.Read()
		if err == nil && strings.HasPrefix(header[0], "sep=") { // Excel's hint
			header, err = rows.Read()
		}
		if err == nil && slices.ContainsFunc(header, func(name string) bool { return slices.Contains(wanted, fold(name)) }) {
			return rows, header
		}
	}
	return nil, nil
}

func (d *Dataset) addRow(header, row []string) error {
	if slices.Equal(header, row) { // files were joined
		return nil
	}
	cells := map[string]json.RawMessage{}
	for i, cell := range row {
		switch {
		case strings.TrimSpace(cell) == "":
		case i >= len(header):
			return errors.New("the row has more cells than the header; put double quotes around a text that has a comma")
		case !utf8.ValidString(cell):
			return errNotUTF8
		case cells[header[i]] != nil && header[i] != "":
			return errors.New("two columns have one name; rename one")
		case slices.Contains(listColumns, fold(header[i])) && cell[0] == '[':
			if cells[header[i]] = json.RawMessage(cell); !json.Valid(cells[header[i]]) {
				return errors.New("a cell's list is not valid JSON; use double quotes inside it")
			}
		default:
			cells[header[i]] = mustJSON(cell)
		}
	}
	if len(cells) == 0 {
		return nil
	}
	return d.add(mustJSON(cells), 0)
}
