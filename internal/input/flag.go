package input

import (
	"regexp"
	"strconv"
	"strings"
)

// This file turns a server's flags as people type them into what it reads. It
// goes by a flag's name, since for any other flag a comma may divide a list.

var (
	shareName    = regexp.MustCompile(`(?i)fraction|utilization|conservativeness|(^|[-_])(ratio|threshold|temp|temperature)$`)
	countName    = regexp.MustCompile(`(?i)[-_](len|length|tokens|size|seqs|requests)$`)
	switchName   = regexp.MustCompile(`(?i)^(enable|disable|no|trust|enforce)[-_]`)
	decimalComma = regexp.MustCompile(`^\d,\d+$`)
	grouped      = regexp.MustCompile(`^[1-9]\d{0,2}([, \x{a0}\x{202f}]\d{3})+$`)
	nonDigit     = regexp.MustCompile(`\D`)
)

// TakesShare reports whether a flag's name shows that it takes a share.
func TakesShare(flag string) bool { return shareName.MatchString(flag) }

// IsSwitch reports whether a flag's name shows that it is a switch.
func IsSwitch(flag string) bool { return switchName.MatchString(flag) }

// FlagValue reads 0,9 and 90% as 0.9, 16,384 as 16384, and yes as true, for a
// flag whose name shows that it takes a share, takes a count, or is a switch.
func FlagValue(flag, value string) string {
	switch word := strings.ToLower(value); {
	case decimalComma.MatchString(value) && TakesShare(flag):
		return strings.Replace(value, ",", ".", 1)
	case strings.HasSuffix(value, "%") && TakesShare(flag):
		if v, err := Number(strings.TrimSuffix(value, "%")); err == nil && v >= 0 {
			return strconv.FormatFloat(FromPercent(v), 'f', -1, 64)
		}
	case grouped.MatchString(value) && countName.MatchString(flag):
		return nonDigit.ReplaceAllString(value, "")
	case (word == "yes" || word == "on") && IsSwitch(flag):
		return "true"
	case (word == "no" || word == "off") && IsSwitch(flag):
		return "false"
	}
	return value
}
