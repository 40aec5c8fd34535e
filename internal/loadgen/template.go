package loadgen

import "bytes"

// chunkTemplate is a chunk of output with its text cut out. Nearly every chunk of a
// stream differs from the one before in its text alone, and comparing bytes
// is many times cheaper than decoding JSON. A chunk that does not fit is decoded.
type chunkTemplate struct {
	before, after []byte
}

var textKeys = [][]byte{[]byte(`"text":`), []byte(`"content":`), []byte(`"reasoning":`), []byte(`"reasoning_content":`)}

// learn remakes the template from a decoded chunk that held text and nothing else
// of note. The old template stays if the text's place is in any doubt.
func (m *chunkTemplate) learn(chunk []byte, text string) {
	quoted := []byte(`"` + text + `"`)
	start := bytes.Index(chunk, quoted)
	// Only a chunk without escapes is sure to spell its text as it reads.
	if text == "" || start < 0 || start != bytes.LastIndex(chunk, quoted) || bytes.IndexByte(chunk, '\\') >= 0 {
		return
	}
	for _, key := range textKeys {
		if bytes.HasSuffix(bytes.TrimRight(chunk[:start], " "), key) {
			m.before = append(m.before[:0], chunk[:start+1]...)
			m.after = append(m.after[:0], chunk[start+1+len(text):]...)
		}
	}
}

// fits reports whether a chunk is the template around some text.
func (m *chunkTemplate) fits(chunk []byte) bool {
	if len(m.before) == 0 || len(chunk) <= len(m.before)+len(m.after) || !bytes.HasPrefix(chunk, m.before) || !bytes.HasSuffix(chunk, m.after) {
		return false
	}
	for _, c := range chunk[len(m.before) : len(chunk)-len(m.after)] {
		if c == '"' || c == '\\' || c < ' ' {
			return false
		}
	}
	return true
}
