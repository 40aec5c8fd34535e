package input

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"testing"
)

func TestError(t *testing.T) {
	for want, err := range map[string]error{
		"a.csv:3: 1o0 is no number; write 100": &Error{File: "a.csv", Line: 3, Problem: "1o0 is no number", Remedy: "write 100"},
		"a.csv: it is empty":                   &Error{File: "a.csv", Problem: "it is empty"},
		"--conc is 0":                          Errorf("--conc is %d", 0),
		"reading: it is empty":                 fmt.Errorf("reading: %w", Errorf("it is empty")),
	} {
		if err.Error() != want || !IsError(err) {
			t.Errorf("got %q (%t), want the input error %q", err, IsError(err), want)
		}
	}
	if IsError(nil) || IsError(errors.New("the disk is full")) {
		t.Error("a failure passes for the user's mistake")
	}
}

func TestNumber(t *testing.T) {
	for text, want := range map[string]float64{
		"12": 12, " -0.5 ": -0.5, "0,5": 0.5, "0,125": 0.125, "1234,567": 1234.567, "1.234": 1.234,
		"1 234,5": 1234.5, "1\u202f234": 1234, "1_000": 1000, "9.85E+01": 98.5, "３９９．９": 399.9,
	} {
		if got, err := Number(text); err != nil || got != want {
			t.Errorf("Number(%q) = %v, %v; want %v", text, got, err, want)
		}
	}
	for _, text := range []string{"", "1o0", "NaN", "inf", "1e999", "1,2,3", "1.234,5", "0x1p4", "5%"} {
		if got, err := Number(text); err == nil || !strings.Contains(err.Error(), strconv.Quote(text)) {
			t.Errorf("Number(%q) = %v, %v; want an error that quotes it", text, got, err)
		}
	}
	if _, err := Number("1,234"); err == nil || !strings.Contains(err.Error(), "write 1234 or 1.234") {
		t.Errorf("an ambiguous number gave %v", err)
	}
}

func TestCount(t *testing.T) {
	for text, want := range map[string]int{"64": 64, "64.0": 64, "8k": 8192, "8 K": 8192, "0.5k": 512, "8,192": 8192, "1,048,576": 1 << 20, "８ｋ": 8192, "-1": -1} {
		if got, err := Count(text); err != nil || got != want {
			t.Errorf("Count(%q) = %v, %v; want %v", text, got, err, want)
		}
	}
	for _, text := range []string{"", "k", "4.5", "8.192", "8.000", "0.1k", "1,024k", "3e9", "many"} {
		if got, err := Count(text); err == nil {
			t.Errorf("Count(%q) = %v", text, got)
		}
	}
}

func TestNearest(t *testing.T) {
	known := []string{"budget", "branch", "gpu_hours"}
	for word, want := range map[string]string{"budgte": "budget", "BRANCH": "branch", "gpu-hour": "gpu_hours"} {
		if got := Nearest(word, known); got != want {
			t.Errorf("Nearest(%q) = %q, want %q", word, got, want)
		}
	}
	if got := Nearest[string]("budget", nil); got != "" {
		t.Errorf("with no known words: %q", got)
	}
}

func TestEditable(t *testing.T) {
	for saved, want := range map[string]string{
		"":                              "",
		"a\r\n":                         "a\r\n",
		"\xef\xbb\xbfa\n":               "a\n",
		"\xff\xfea\x00\x3d\xd8\x00\xde": "a\U0001f600",
		"\xfe\xff\x00a\x4e\x2d":         "a中",
		"\ufeffcaf\xe9":                 "caf\xe9",
		"caf\xe9":                       "caf\xe9",
	} {
		text, enc, err := Editable("f", []byte(saved))
		if again := enc.Encode(text); err != nil || string(text) != want || string(again) != saved {
			t.Errorf("%q reads as %q and saves as %q; want %q", saved, text, again, want)
		}
	}
	for _, saved := range []string{"a\x00\n\x00", "\x00a\x00\n", "\xff\xfe\x00\xd8", "\xff\xfea\x00\n"} {
		if _, _, err := Editable("f", []byte(saved)); !IsError(err) || !strings.HasSuffix(err.Error(), "save it as UTF-8") {
			t.Errorf("%q gave %v, want a refusal with its remedy", saved, err)
		}
	}
}

func FuzzNumber(f *testing.F) {
	for _, seed := range []string{"1 234,5", "8k", "1,024", "-1e9"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		v, err := Number(text)
		if math.IsNaN(v) || math.IsInf(v, 0) {
			t.Errorf("Number(%q) = %v", text, v)
		}
		if n, countErr := Count(text); err == nil && countErr == nil && float64(n) != v {
			t.Errorf("%q is the number %v but the count %d", text, v, n)
		}
	})
}
