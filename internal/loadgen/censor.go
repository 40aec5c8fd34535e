package loadgen

import (
	"hash/maphash"
	"regexp"
	"strings"
	"unicode/utf8"
)

// Censor takes a dataset's prompts out of what a server prints. It cuts each
// line off where a field that holds a request begins, or a line of a prompt
// that it has learnt. The zero value changes nothing.
type Censor struct {
	openings map[uint64]struct{} // hashes of the first letters of each line
}

const removed = "[prompt removed]"

// promptField matches the fields in which servers log a request, as text or as
// tokens, and the cut in a line that is so long that it comes in parts.
var promptField = regexp.MustCompile(`(?:\b(?:prompt|prompt_token_ids|input_ids|messages|content)["']?[:=] ?|\btext=)["'\[]|` + regexp.QuoteMeta(removed))

// openingSizes are how many letters a line is known by: the most that it has.
// A shorter line is too likely to occur in any log.
var openingSizes = []int{32, 20, 12}

var openingSeed = maphash.MakeSeed()

// Learn adds a dataset's prompts. Even an empty one has the fields cut.
func (c *Censor) Learn(set Dataset) {
	if c.openings == nil {
		c.openings = map[uint64]struct{}{}
	}
	for _, r := range set.records {
		c.learn(r.prompt)
		for _, m := range r.messages {
			c.learn(m.text)
		}
	}
}

func (c *Censor) learn(text string) {
	letters := make([]byte, 0, openingSizes[0])
	for line := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '\n' || r == '\r' }) {
		letters = opening(letters, line)
		for _, size := range openingSizes {
			if len(letters) >= size {
				c.openings[maphash.Bytes(openingSeed, letters[:size])] = struct{}{}
				break
			}
		}
	}
}

// isLetter reports whether a byte of a text is part of a word. The rest are
// left out of comparisons, because quoting changes them. The n of \n is no letter.
func isLetter(text string, i int) bool {
	b := text[i]
	if i > 0 && text[i-1] == '\\' && (b == 'n' || b == 'r' || b == 't') {
		return false
	}
	return b >= utf8.RuneSelf || b >= '0' && b <= '9' || b|0x20 >= 'a' && b|0x20 <= 'z'
}

// opening fills a buffer with the first letters of a text.
func opening(buffer []byte, text string) []byte {
	buffer = buffer[:0]
	for i := 0; i < len(text) && len(buffer) < cap(buffer); i++ {
		if isLetter(text, i) {
			buffer = append(buffer, text[i])
		}
	}
	return buffer
}

// Clean returns lines of a log without their prompts.
func (c *Censor) Clean(text string) string {
	if c.openings == nil {
		return text
	}
	var clean strings.Builder
	for line := range strings.Lines(text) {
		body := strings.TrimRight(line, "\r\n")
		if cut := c.cut(body); cut >= 0 {
			line = body[:cut] + removed + line[len(body):]
		}
		clean.WriteString(line)
	}
	return clean.String()
}

// cut returns where a prompt begins in a line, or -1.
func (c *Censor) cut(line string) int {
	cut, end := -1, len(line)
	if field := promptField.FindStringIndex(line); field != nil {
		if cut, end = field[1], field[0]; line[end:cut] == removed {
			cut = end
		}
	}
	letters := make([]byte, 0, openingSizes[0])
	for i := range end {
		if !isLetter(line, i) || i > 0 && isLetter(line, i-1) {
			continue
		}
		letters = opening(letters, line[i:])
		for _, size := range openingSizes {
			if _, known := c.openings[maphash.Bytes(openingSeed, letters[:min(size, len(letters))])]; known {
				return i
			}
		}
	}
	return cut
}
