// Package bug makes an error of a panic, so that it is reported as Nightjar's
// own fault and stops nothing but the work that raised it.
package bug

import (
	"errors"
	"fmt"
	"runtime/debug"
)

type panicError struct {
	value any
	stack []byte
}

func (e *panicError) Error() string {
	return fmt.Sprintf("a bug in Nightjar, please report it: %v", e.value)
}

// Catch returns the error of do, or one for its panic.
func Catch(do func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = &panicError{value, debug.Stack()}
		}
	}()
	return do()
}

// Stack returns where the panic behind an error was raised, or "" for any other error.
func Stack(err error) string {
	if e, ok := errors.AsType[*panicError](err); ok {
		return string(e.stack)
	}
	return ""
}

// Describe returns an error's text, with the stack after it if it is a bug.
func Describe(err error) string {
	if stack := Stack(err); stack != "" {
		return err.Error() + "\n\n" + stack
	}
	return err.Error()
}
