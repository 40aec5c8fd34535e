// Package input holds what every reader of user-written files shares: the
// error that names a mistake and its remedy, text decoding, and the spellings
// of numbers that people use.
package input

import (
	"errors"
	"fmt"
	"strings"
)

// Error is a mistake in something that a user wrote. Commands exit with
// status 2 for it.
type Error struct {
	File    string // empty for a command-line argument
	Line    int    // 0 if unknown
	Problem string // what is wrong, with the offending value
	Remedy  string // what to do about it
}

func (e *Error) Error() string {
	var b strings.Builder
	switch {
	case e.File != "" && e.Line > 0:
		fmt.Fprintf(&b, "%s:%d: ", e.File, e.Line)
	case e.File != "":
		b.WriteString(e.File + ": ")
	}
	b.WriteString(e.Problem)
	if e.Remedy != "" {
		b.WriteString("; " + e.Remedy)
	}
	return b.String()
}

// Errorf returns an Error that belongs to no file. The text should end with
// the remedy.
func Errorf(format string, args ...any) error {
	return &Error{Problem: fmt.Sprintf(format, args...)}
}

// IsError reports whether err is, or wraps, an Error.
func IsError(err error) bool {
	_, ok := errors.AsType[*Error](err)
	return ok
}

// FieldError is what a Validate method returns to blame one key of its own
// section. The reader of the file adds the file and the key's line.
type FieldError struct {
	Key     string
	Problem string // with the offending value and the remedy
}

func (e FieldError) Error() string { return e.Key + ": " + e.Problem }

// FieldErrorf returns a FieldError whose problem is formatted as by fmt.Sprintf.
func FieldErrorf(key, format string, args ...any) error {
	return FieldError{Key: key, Problem: fmt.Sprintf(format, args...)}
}
