package loadgen

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"hash/maphash"
	"io"
	"io/fs"
	"regexp"
	"strings"
	"unicode/utf8"

	"nightjar/internal/input"
)

// Censor takes a dataset's prompts out of what a server prints. It cuts each
// line off where a field that holds a request begins, or a line of a prompt
// that it has learnt. The zero value changes nothing.
type Censor struct {
	openings map[uint64]struct{} // hashes of the first letters of each line
	short    map[string]bool     // the letters of each line too short for that, and whether it is a whole phrase
}

const removed = "[prompt removed]"

// promptField matches the fields in which servers log a request, as text or as
// tokens, and the cut in a line that is so long that it comes in parts.
var promptField = regexp.MustCompile(
	`(?:\b(?:prompt|prompt_token_ids|input_ids|messages|content|instruction)["']?[:=] ?|\btext=)b?["'\[]|` +
		`\bprompt token +\d+:|` +
		regexp.QuoteMeta(removed))

// openingSizes are how many letters a line is known by: the most that it has.
// A shorter line may occur in any log, so it counts only whole; see isShort.
var openingSizes = []int{32, 20, longLine}

const (
	longLine  = 12
	shortLine = 4
)

var openingSeed = maphash.MakeSeed()

// Learn adds a dataset's prompts. Even an empty one has the fields cut.
func (c *Censor) Learn(set Dataset) {
	if c.openings == nil {
		c.openings = map[uint64]struct{}{}
		c.short = map[string]bool{}
	}
	for _, r := range set.records {
		c.learn(r.prompt)
		for _, m := range r.messages {
			c.learn(m.text)
		}
	}
}

// LearnFile adds every string of a JSON file, or else every line and cell: a
// harness may print any part of a record, and may have a format of its own.
func (c *Censor) LearnFile(files fs.FS, name string) {
	c.Learn(Dataset{})
	data, err := readFile(files, name)
	if err == nil {
		data, err = input.Text(name, data)
	}
	if err != nil {
		return // it has no text to learn
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	for {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return
		} else if err != nil {
			break
		}
		if text, ok := token.(string); ok && !isName(text) {
			c.learn(text)
		}
	}
	c.learn(string(data))
	for cell := range bytes.FieldsFuncSeq(data, func(r rune) bool { return strings.ContainsRune("\",;\t\n", r) }) {
		if text := string(cell); !isName(text) {
			c.learn(text)
		}
	}
}

// isName reports whether a text is one ASCII word, as a key or a model's name is. Logs need those.
func isName(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r >= utf8.RuneSelf })
}

// learn takes a text as it is and as before sees it, since it may itself hold an escape.
func (c *Censor) learn(text string) {
	for range maxEscaping {
		c.learnLines(text)
		plain := unescape(text)
		if plain == text {
			return
		}
		text = plain
	}
}

func (c *Censor) learnLines(text string) {
	letters := make([]byte, 0, openingSizes[0])
	for line := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '\n' || r == '\r' }) {
		letters = opening(letters, line)
		if len(letters) >= shortLine && len(letters) < longLine {
			whole := strings.TrimSpace(line) == strings.TrimSpace(text) && twoWords.MatchString(line)
			c.short[string(letters)] = c.short[string(letters)] || whole
		}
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
		if kept, cut := c.before(body); cut {
			line = kept + removed + line[len(body):]
		}
		clean.WriteString(line)
	}
	return clean.String()
}

// before returns what comes before a line's first prompt, however often that has been escaped.
func (c *Censor) before(line string) (kept string, cut bool) {
	for range maxEscaping {
		if at := c.cut(line); at >= 0 {
			line = line[:at]
			kept = line
			cut = true
		}
		plain := unescape(line)
		if plain == line {
			break
		}
		line = plain
	}
	return kept, cut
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
		if c.isShort(line, i) || c.isEncoded(line, i) {
			return i
		}
	}
	return cut
}

// These match what stands around a text that a log quotes or has on its own.
var (
	opens  = regexp.MustCompile(`(^\s*|["'>=]|: +|\\n)$`)
	closes = regexp.MustCompile(`^[.?!]*(\s*$|["'<\\])`)
)

var twoWords = regexp.MustCompile(`[\pL\pN] +[\pL\pN]`)

// isShort reports whether a short line of a prompt begins at a place. Unless it is a whole prompt of
// several words, it must be quoted or stand alone, or a large dataset would cut an engine's own errors.
func (c *Censor) isShort(line string, at int) bool {
	letters := make([]byte, 0, longLine)
	for i := at; i < len(line) && len(letters) < longLine && len(c.short) > 0; i++ {
		if !isLetter(line, i) {
			continue
		}
		letters = append(letters, line[i])
		if i+1 < len(line) && isLetter(line, i+1) {
			continue
		}
		phrase, known := c.short[string(letters)]
		if phrase || known && closes.MatchString(line[i+1:]) && opens.MatchString(line[max(at-longLine, 0):at]) {
			return true
		}
	}
	return false
}

const base64Letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/-_"

var urlLetters = strings.NewReplacer("-", "+", "_", "/")

// isEncoded reports whether Base64 that holds a prompt begins at a place.
func (c *Censor) isEncoded(line string, at int) bool {
	if at > 0 && strings.IndexByte("+/-_", line[at-1]) >= 0 { // it has been read from its start
		return false
	}
	code := line[at : len(line)-len(strings.TrimLeft(line[at:], base64Letters))]
	if len(code) < 2*shortLine {
		return false
	}
	text, _ := base64.RawStdEncoding.DecodeString(urlLetters.Replace(code)) // a part that was cut off is no matter
	for line := range strings.Lines(string(text)) {
		if _, cut := c.before(line); cut {
			return true
		}
	}
	return false
}
