package loadgen

import (
	"encoding/base64"
	"strings"
	"testing"
	"testing/fstest"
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
		c := censorOf("")
		c.learn(prompt)
		got := c.Clean(before + ": " + prompt)
		if !strings.ContainsAny(prompt, "\r\n") && len(opening(make([]byte, 0, 12), prompt)) == 12 && !strings.HasSuffix(got, removed) {
			t.Errorf("got %q", got)
		}
	})
}

func TestCensor_SeesThroughEscapes(t *testing.T) {
	c := censorOf(`{"prompt": "Größe des Pakets 📦 ZEBRA fehlt"}` + "\n" + `{"prompt": "It's 100%25 the <ZEBRA> \\u00e9 parcel"}`)
	for _, line := range []string{
		`Gr\u00f6\u00dfe des Pakets \ud83d\udce6 ZEBRA fehlt`,
		`Gr\\u00f6\\u00dfe des Pakets \\ud83d\\udce6 ZEBRA fehlt`,
		`Gr\xf6\xdfe des Pakets \U0001f4e6 ZEBRA fehlt`,
		`Gr\xc3\xb6\xc3\x9fe des Pakets \xf0\x9f\x93\xa6 ZEBRA fehlt`,
		`Gr\303\266\303\237e des Pakets \360\237\223\246 ZEBRA fehlt`,
		`Gr%C3%B6%C3%9Fe%20des%20Pakets%20%F0%9F%93%A6%20ZEBRA%20fehlt`,
		`It&#39;s 100%25 the &lt;ZEBRA&gt; \u00e9 parcel`,
		`It\u0027s 100%25 the \u003cZEBRA\u003e \\u00e9 parcel`,
		`{\"prompt\": \"ZEBRA\"}`,
	} {
		if got := c.Clean("got " + line + "\n"); strings.Contains(got, "ZEBRA") || !strings.HasPrefix(got, "got ") {
			t.Errorf("%s became %s", line, got)
		}
	}
	if line := `50%25 of \u00e9 done`; c.Clean(line) != line {
		t.Errorf("a line without a prompt became %s", c.Clean(line))
	}
}

func TestCensor_LearnsAHarnessesOwnFormat(t *testing.T) {
	for _, file := range []string{
		`{"ticket": {"served_model_name": "org/some-long-name", "complaint": "The parcel ZEBRA never came"}}`,
		"served_model_name;complaint\norg/some-long-name;The parcel ZEBRA never came\n",
	} {
		var c Censor
		c.LearnFile(fstest.MapFS{"d": {Data: []byte(file)}}, "d")
		got := c.Clean("loading org/some-long-name\nfailed on The parcel ZEBRA never came")
		if got != "loading org/some-long-name\nfailed on "+removed {
			t.Errorf("with %s: %q", file, got)
		}
	}
}

func TestCensor_FindsShortAndEncodedPrompts(t *testing.T) {
	c := censorOf(`{"prompt": "PIN 4711"}` + "\n" + `{"prompt": "Dear Sir, my parcel never came\nMeier\nerror\nout of\n# CUDA"}`)
	encoded := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	for line, want := range map[string]string{
		"failed on PIN 4711 after 2 s": "failed on " + removed,
		"Meier":                        removed,
		"got 'Meier', twice":           "got '" + removed,
		"body=" + encoded("PIN 4711"):  "body=" + removed,
		"sent " + encoded(`{"q": "Dear Sir, my parcel never came"}`): "sent " + removed,
		"prompt token   3:    431 ' my'":                             "prompt token   3:" + removed,
		"CUDA out of memory":                                         "",
		"unhandled cuda error":                                       "",
		"error: PIN 47110 is taken":                                  "",
		"digest " + encoded("nothing of the dataset"):                "",
	} {
		if want == "" {
			want = line
		}
		if got := c.Clean(line); got != want {
			t.Errorf("%q became %q, want %q", line, got, want)
		}
	}
}
