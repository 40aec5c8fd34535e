package loadgen

import (
	"strings"
	"testing"
)

func censorOf(dataset string) *Censor {
	var c Censor
	set, _ := parseDataset("d", []byte(dataset))
	c.Learn(set)
	return &c
}

func TestCensor(t *testing.T) {
	c := censorOf(`{"prompt": "Hi\nMy card's number is \"4111 1111\", and it was refused\r\nPlease call Accounts"}
{"messages": [{"role": "system", "content": "我的订单在哪里"}, {"role": "user", "content": "CUDA out of memory: what can I do about it on my laptop?"}]}`)
	for line, want := range map[string]string{
		`request 1: prompt: 'anything', n=1`:                           `request 1: prompt: '` + removed,
		`{"prompt_token_ids": [1, 2]}`:                                 `{"prompt_token_ids": [` + removed,
		`working on My card's number is "4111 1111", and it was refu…`: `working on ` + removed,
		`got 'Hi\nMy card\'s number is \"4111 1111\", and it was ref'`: `got 'Hi\n` + removed,
		"Please call Accounts\r\nnext line\n":                          removed + "\r\nnext line\n",
		"<|system|>我的订单在哪里<|user|>":                                    "<|system|>" + removed,
		"… " + removed + " and the rest of a very long line":           "… " + removed,
		"Hi, the server is ready":                                      "",
		"CUDA out of memory. Tried to allocate 20.00 GiB":              "",
		"Avg prompt throughput: 12.5 tokens/s":                         "",
	} {
		if want == "" {
			want = line
		}
		if got := c.Clean(line); got != want {
			t.Errorf("%q became %q, want %q", line, got, want)
		}
		if got := new(Censor).Clean(line); got != line {
			t.Errorf("with no dataset, %q became %q", line, got)
		}
	}
	if got := censorOf("a,script's,own,format").Clean("prompt='a'"); got != "prompt='"+removed {
		t.Errorf("with an unreadable dataset: %q", got)
	}
}

func FuzzCensor(f *testing.F) {
	f.Add("slot 1", "Where is my order, please?")
	f.Add("prompt: '", "\\n\t日本語のテキスト")
	f.Fuzz(func(t *testing.T, before, prompt string) {
		c := &Censor{openings: map[uint64]struct{}{}}
		c.learn(prompt)
		got := c.Clean(before + ": " + prompt)
		if !strings.ContainsAny(prompt, "\r\n") && len(opening(make([]byte, 0, 12), prompt)) == 12 && !strings.HasSuffix(got, removed) {
			t.Errorf("got %q", got)
		}
	})
}
