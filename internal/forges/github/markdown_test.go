package github

import (
	"fmt"
	"strings"
	"testing"
)

var spoken = map[string]string{
	"/nightjar retry":                                  "[[retry]]",
	"/nightjar":                                        "[[]]",
	"\uFEFF  /NightJar\tcheck  abc \r\n":               "[[check abc]]",
	"/nightjar\u00a0retry":                             "[[retry]]",
	"Looks fine.\n/nightjar accept\n/nightjar status":  "[[accept] [status]]",
	"/nightjar retry\n/nightjar retry":                 "[[retry]]",
	"> quoted\n\n/nightjar retry":                      "[[retry]]",
	"```\ncode\n```\n/nightjar retry":                  "[[retry]]",
	"<!-- note -->\n/nightjar retry":                   "[[retry]]",
	"Use `<pre>` here.\n/nightjar retry":               "[[retry]]",
	"/nightjars retry":                                 "[]",
	"Try /nightjar retry":                              "[]",
	"`/nightjar retry`":                                "[]",
	"> /nightjar retry":                                "[]",
	"> They wrote:\n/nightjar retry":                   "[]",
	"    /nightjar retry":                              "[]",
	"\t/nightjar retry":                                "[]",
	"```sh\n/nightjar retry\n```":                      "[]",
	"````\n```\n/nightjar retry\n````":                 "[]",
	"~~~\n/nightjar retry":                             "[]",
	"- ```\n  /nightjar retry\n  ```":                  "[]",
	"<!--\n/nightjar retry\n-->":                       "[]",
	"<BLOCKQUOTE>\n\n/nightjar retry\n\n</blockquote>": "[]",
	"<pre lang=sh>\n/nightjar retry\n</pre>":           "[]",
}

func TestOnlyWhatAWriterSaysIsACommand(t *testing.T) {
	for body, want := range spoken {
		if got := fmt.Sprint(commandLines(body)); got != want {
			t.Errorf("%q gives %s, want %s", body, got, want)
		}
	}
}

func FuzzQuotedCommentHoldsNoCommand(f *testing.F) {
	for body := range spoken {
		f.Add(body)
	}
	f.Fuzz(func(t *testing.T, body string) {
		if n := len(commandLines(body)); n > maxCommands {
			t.Errorf("%d commands", n)
		}
		if got := commandLines("> " + strings.ReplaceAll(body, "\n", "\n> ")); got != nil {
			t.Errorf("quoted, it gives %q", got)
		}
	})
}
