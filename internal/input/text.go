package input

import (
	"bytes"
	"encoding/binary"
	"unicode/utf16"
	"unicode/utf8"
)

// Encoding is how a text file was saved. The zero value is plain UTF-8.
type Encoding struct {
	bom   bool
	utf16 bool
	big   bool
}

// Decode returns a file's text as UTF-8 without a byte-order mark, and the
// encoding that restores it. Line ends are left as they are.
func Decode(data []byte) ([]byte, Encoding) {
	var enc Encoding
	switch {
	case bytes.HasPrefix(data, []byte("\xef\xbb\xbf")):
		return data[3:], Encoding{bom: true}
	case len(data) < 2 || len(data)%2 != 0:
		return data, enc
	case data[0] == 0xff && data[1] == 0xfe, data[0] == 0xfe && data[1] == 0xff:
		enc = Encoding{bom: true, utf16: true, big: data[0] == 0xfe}
		data = data[2:]
	case (data[0] == 0) != (data[1] == 0):
		// Text never holds a NUL, so this is an ASCII letter in UTF-16.
		enc = Encoding{utf16: true, big: data[0] == 0}
	default:
		return data, enc
	}
	units := make([]uint16, len(data)/2)
	for i := range units {
		units[i] = enc.order().Uint16(data[2*i:])
	}
	text := make([]byte, 0, len(units))
	for _, r := range utf16.Decode(units) {
		text = utf8.AppendRune(text, r)
	}
	return text, enc
}

// Text is Decode for a file that is only read. It also drops the byte-order
// marks that joining files leaves at the start of later lines.
func Text(data []byte) []byte {
	text, _ := Decode(data)
	if mark := []byte("\n\ufeff"); bytes.Contains(text, mark) {
		return bytes.ReplaceAll(text, mark, mark[:1])
	}
	return text
}

// Encode is the inverse of Decode.
func (e Encoding) Encode(text []byte) []byte {
	if e.bom {
		text = append([]byte("\xef\xbb\xbf"), text...)
	}
	if !e.utf16 {
		return text
	}
	units := utf16.Encode(bytes.Runes(text))
	data := make([]byte, 2*len(units))
	for i, u := range units {
		e.order().PutUint16(data[2*i:], u)
	}
	return data
}

func (e Encoding) order() binary.ByteOrder {
	if e.big {
		return binary.BigEndian
	}
	return binary.LittleEndian
}
