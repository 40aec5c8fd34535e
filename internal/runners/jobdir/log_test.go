package jobdir

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"
)

func copied(t *testing.T, output io.Reader) (path, text string) {
	t.Helper()
	file, err := os.Create(filepath.Join(t.TempDir(), "log"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	if err := CopyLog(file, output, func(s string) string { return strings.ReplaceAll(s, "the-secret", "***") }); err != nil {
		t.Fatal(err)
	}
	data, _ := os.ReadFile(file.Name())
	return file.Name(), string(data)
}

func TestLogKeepsBothEnds(t *testing.T) {
	_, text := copied(t, strings.NewReader("first\n"+strings.Repeat("chatter\n", 4<<20)+"last"))
	if len(text) > maxLog || !strings.HasPrefix(text, "first\n") || !strings.HasSuffix(text, "chatter\nlast") || strings.Count(text, cutMark) != 1 {
		t.Errorf("%d bytes, from %.20q to %q", len(text), text, text[len(text)-20:])
	}
}

func TestASecretSplitBetweenWritesIsRedacted(t *testing.T) {
	if _, text := copied(t, iotest.OneByteReader(strings.NewReader("a the-secret\nthe-secret"))); text != "a ***\n***" {
		t.Errorf("got %q", text)
	}
	if _, text := copied(t, strings.NewReader(strings.Repeat("the-secret!", 100_000))); text != strings.Repeat("***!", 100_000) {
		t.Error("an endless line was not redacted throughout")
	}
}

func TestExcerptHasTheFirstErrorAndTheEnd(t *testing.T) {
	chatter := strings.Repeat("loading 模型 shard\r", 5000)
	path, _ := copied(t, strings.NewReader(chatter+"\x1b[31mCUDA out of memory\x1b[0m\n"+chatter+strings.Repeat("ERROR rank died\n", 2000)+"Engine core initialization failed\n"))
	got := Excerpt(path)
	if !strings.HasPrefix(got, "CUDA out of memory\nERROR rank died\n"+elision) || !strings.HasSuffix(got, "Engine core initialization failed") {
		t.Errorf("got %.200q", got)
	}
	path, _ = copied(t, strings.NewReader("one\nerror: two\nthree\n"))
	if got := Excerpt(path); got != "one\nerror: two\nthree" {
		t.Errorf("a short log became %q", got)
	}
}

func FuzzExcerpt(f *testing.F) {
	f.Add("error \xff模\n", uint16(3000))
	f.Add("模型 failed", uint16(9000))
	f.Fuzz(func(t *testing.T, text string, times uint16) {
		path, _ := copied(t, strings.NewReader(strings.Repeat(text[:min(len(text), 100)], int(times))))
		if got := Excerpt(path); len(got) > 16<<10 || !utf8.ValidString(got) {
			t.Errorf("%d bytes, valid: %t", len(got), utf8.ValidString(got))
		}
	})
}
