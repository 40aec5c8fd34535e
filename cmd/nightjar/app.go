package main

import (
	"bytes"
	"encoding/json"
	"io"
	"strings"

	"nightjar/internal/report"
)

// app holds the flags that every command takes, and its two streams.
type app struct {
	configFile string
	repoDir    string
	stateDir   string
	json       bool

	stdout, stderr io.Writer // they redact
	terminal       io.Writer // standard error itself

	homeDir string // what home has found
}

// show prints a command's result: as JSON with --json, otherwise through text.
func show[T any](a *app, result T, text func(io.Writer)) error {
	if !a.json {
		var whole bytes.Buffer // a credential's name and its value must be written together
		text(&whole)
		_, err := whole.WriteTo(a.stdout)
		return err
	}
	enc := json.NewEncoder(a.stdout)
	enc.SetIndent("", "  ")
	enc.SetEscapeHTML(false)
	return enc.Encode(result)
}

var lineBreaks = strings.NewReplacer("\n", " ", "\t", " ")

// printable is report.Line for paths and values, whose runs of spaces matter.
func printable(text string) string { return lineBreaks.Replace(report.Printable(text)) }
