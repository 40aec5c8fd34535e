package shellword

import (
	"os/exec"
	"strings"
	"testing"
)

func TestAShellReadsTheSameWordsBack(t *testing.T) {
	words := []string{"plain", "", "two words", "it's", `"$HOME"`, "`echo no`", "*", "~", "a;b", "line\n", `back\slash`, "{a,b}", "#", "中文"}
	out, err := exec.CommandContext(t.Context(), "sh", "-c", `printf '%s\0' `+Quote(words...)).Output()
	if want := strings.Join(words, "\x00") + "\x00"; err != nil || string(out) != want {
		t.Errorf("got %q, %v; want %q", out, err, want)
	}
}
