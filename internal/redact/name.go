package redact

import (
	"slices"
	"strconv"
	"strings"
)

// kind is what a name says of its value.
type kind int

const (
	plain kind = iota
	// A token may as well be a model's, so a short one or a figure is no credential.
	token
	key
)

var (
	keyEndings = []string{
		"secret", "password", "passwd", "passphrase", "credential", "credentials",
		"apikey", "apikeys", "accesskey", "secretkey", "privatekey", "masterkey", "accountkey",
		"authkey", "adminkey", "licensekey", "signingkey", "encryptionkey",
	}
	// modelTokens are the words that make the token after them one of a model's.
	modelTokens = []string{
		"bos", "eos", "eot", "pad", "unk", "sep", "cls", "mask", "stop", "start", "end", "special", "image",
		"per", "first", "next", "last", "new", "max", "min", "draft", "inter", "output", "input", "unexpected",
	}
	blanks = []string{"true", "false", "none", "null", "empty", "required", "missing", "unset"}
)

func kindOf(name string) kind {
	// Most words of a text are ruled out here, at no cost.
	if len(name) < 5 || !strings.ContainsRune("ntdelsy", rune(name[len(name)-1]|0x20)) {
		return plain
	}
	if rest, ok := cutEnding(name, "token"); ok {
		before := rest[strings.LastIndexAny(rest, "-_.")+1:]
		if slices.Contains(modelTokens, strings.ToLower(before)) {
			return plain
		}
		return token
	}
	// In lower case, a pass is more likely a compiler's.
	if strings.HasSuffix(name, "_PASS") || strings.HasSuffix(name, "_PWD") {
		return token
	}
	for _, ending := range keyEndings {
		if _, ok := cutEnding(name, ending); ok {
			return key
		}
	}
	return plain
}

// cutEnding removes an ending, whatever its case and the dashes in and before it.
func cutEnding(name, ending string) (rest string, found bool) {
	for i := len(ending) - 1; i >= 0; i-- {
		if name == "" || name[len(name)-1]|0x20 != ending[i] {
			return "", false
		}
		name = name[:len(name)-1]
		for name != "" && (name[len(name)-1] == '-' || name[len(name)-1] == '_') {
			name = name[:len(name)-1]
		}
	}
	return name, true
}

// takes reports whether a value under such a name is a credential.
func (k kind) takes(value string) bool {
	if k == plain || value == "" || isStandIn(value) {
		return false
	}
	if k == key {
		return value != "0" && value != "1"
	}
	_, err := strconv.ParseFloat(value, 64)
	return len(value) >= 8 && (err != nil || !strings.Contains(value, "."))
}

// isStandIn reports whether a value is a reference, a template, a mask or a word for nothing.
func isStandIn(value string) bool {
	if value[0] == '$' {
		return reference.MatchString(value)
	}
	return strings.HasPrefix(value, Placeholder[:len(Placeholder)-1]) || strings.HasPrefix(value, "{{") ||
		value[0] == '<' && strings.HasSuffix(value, ">") || strings.Trim(value, "*.…") == "" ||
		slices.Contains(blanks, strings.ToLower(value))
}
