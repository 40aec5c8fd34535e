package main

import (
	"encoding/json"
	"io"
)

// app holds the flags that every command takes, and its two streams.
type app struct {
	configFile string
	repoDir    string
	stateDir   string
	json       bool

	stdout, stderr io.Writer

	homeDir string // what home has found
}

// show prints a command's result: as JSON with --json, otherwise through text.
func show[T any](a *app, result T, text func(io.Writer)) error {
	if !a.json {
		text(a.stdout)
		return nil
	}
	enc := json.NewEncoder(a.stdout)
	enc.SetIndent("", "  ")
	enc.SetEscapeHTML(false)
	return enc.Encode(result)
}
