package input

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const saveAsUTF8 = "save it as UTF-8"

// Text returns a file's text, less its byte-order mark. A file that has none is
// taken as it is. The name is for messages.
func Text(name string, data []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if before, _, found := bytes.Cut(text, []byte{0}); found || err != nil {
		return nil, &Error{File: name, Line: 1 + bytes.Count(before, []byte("\n")), Remedy: saveAsUTF8,
			Problem: "it holds zero bytes, so it is not text, or is UTF-16 without a byte-order mark"}
	}
	return text, nil
}

// Encoding is a file's byte-order mark, if it has one.
type Encoding string

// The marks.
const (
	MarkedUTF8 Encoding = "\ufeff"
	UTF16LE    Encoding = "\xff\xfe"
	UTF16BE    Encoding = "\xfe\xff"
)

// Editable is Text for a file that may be saved again. It refuses one that would
// not come back byte for byte.
func Editable(name string, data []byte) ([]byte, Encoding, error) {
	text, err := Text(name, data)
	for _, e := range []Encoding{"", MarkedUTF8, UTF16LE, UTF16BE} {
		if err != nil || bytes.Equal(e.Encode(text), data) {
			return text, e, err
		}
	}
	return nil, "", &Error{File: name, Problem: "its UTF-16 is damaged", Remedy: saveAsUTF8}
}

// Encode returns the file that holds a text.
func (e Encoding) Encode(text []byte) []byte {
	if e == UTF16LE || e == UTF16BE {
		codec := unicode.UTF16(unicode.Endianness(e == UTF16LE), unicode.IgnoreBOM)
		text, _ = codec.NewEncoder().Bytes(text) // every text has a form in UTF-16
	}
	return append([]byte(e), text...)
}

// ErrTooLarge is Unpack's refusal of data past its limit.
var ErrTooLarge = errors.New("it is too large")

// Unpack reads at most limit bytes. It undoes gzip, twice if need be, since a
// server may compress what is compressed already.
func Unpack(r io.Reader, limit int) (data []byte, err error) {
	for range 2 {
		stored := bufio.NewReader(r)
		r = stored
		if start, _ := stored.Peek(2); string(start) == "\x1f\x8b" {
			if r, err = gzip.NewReader(stored); err != nil {
				return nil, err
			}
		}
	}
	if data, err = io.ReadAll(io.LimitReader(r, int64(limit)+1)); len(data) > limit {
		return nil, ErrTooLarge
	}
	return data, err
}
