package deploy

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"nightjar/internal/yamlfile"
	"nightjar/policies"
	"nightjar/tuner"
)

// This file turns flags as people type them into what a server reads. It goes
// by a flag's name, since for any other flag a comma may divide a list.

var (
	shareName    = regexp.MustCompile(`(?i)fraction|utilization|conservativeness|(^|[-_])(ratio|threshold|temp|temperature)$`)
	countName    = regexp.MustCompile(`(?i)[-_](len|length|tokens|size|seqs|requests)$`)
	decimalComma = regexp.MustCompile(`^\d,\d+$`)
	grouped      = regexp.MustCompile(`^[1-9]\d{0,2}([, \x{a0}\x{202f}]\d{3})+$`)
	nonDigit     = regexp.MustCompile(`\D`)
)

// PlainValue reads 0,9 and 90% as 0.9, 16,384 as 16384, and yes as true, for a
// flag whose name shows that it takes a share, takes a count, or is a switch.
func PlainValue(name, value string) string {
	switch word := strings.ToLower(value); {
	case decimalComma.MatchString(value) && shareName.MatchString(name):
		return strings.Replace(value, ",", ".", 1)
	case strings.HasSuffix(value, "%") && shareName.MatchString(name):
		if share, err := policies.ParseFraction(value); err == nil {
			return strconv.FormatFloat(float64(share), 'f', -1, 64)
		}
	case grouped.MatchString(value) && countName.MatchString(name):
		return nonDigit.ReplaceAllString(value, "")
	case (word == "yes" || word == "on") && switchName.MatchString(name):
		return tuner.On
	case (word == "no" || word == "off") && switchName.MatchString(name):
		return tuner.Off
	}
	return value
}

// PlainName returns a recipe's own flag in the letter case that the server
// takes. The known engines have capitals only in short flags and nested keys.
func (s Server) PlainName(name string) string {
	head, _, _ := strings.Cut(name, ".")
	_, known := policies.Builtin().Catalogues[s.Engine]
	if s.Dialect != Plain || s.keepsCase(head) || !known || strings.HasPrefix(name, "$") {
		return name
	}
	return strings.ToLower(head) + name[len(head):]
}

// PlainChange returns a change with each flag under the name that plain gives it.
func PlainChange(c tuner.Change, plain func(name string) string) tuner.Change {
	typed := c
	c.Set, c.Rename, c.Unset = map[string]string{}, map[string]string{}, nil
	for _, name := range slices.Sorted(maps.Keys(typed.Set)) {
		c.Set[plain(name)] = typed.Set[name]
	}
	for _, old := range slices.Sorted(maps.Keys(typed.Rename)) {
		c.Rename[plain(old)] = plain(typed.Rename[old])
	}
	for _, name := range typed.Unset {
		c.Unset = append(c.Unset, plain(name))
	}
	return c
}

// CheckValue returns an error where YAML reads a flag's value, or its list of
// values, otherwise than it was meant.
func CheckValue(name string, n *yamlfile.Node) error {
	if n.Kind() == yamlfile.Scalar {
		return n.Decode(new(string))
	}
	return n.CheckCommas(shareName.MatchString(name))
}
