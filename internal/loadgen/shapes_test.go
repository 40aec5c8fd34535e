package loadgen

import (
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func TestTablesAndTextReadAsJSONDoes(t *testing.T) {
	const table = `{"system":"S","prompt":"a, \"b\"","output_tokens_count":5}{"prompt":"c"}`
	for _, c := range []struct{ name, text, json string }{
		{"d.csv", "system,prompt,output_tokens_count\r\nS,\"a, \"\"b\"\"\",5\r\n,,\r\n,c\r\n", table},
		{"d.CSV.gz", "System;Prompt;Output Tokens Count\nS;\"a, \"\"b\"\"\";5\n;c;\n", table},
		{"d.tsv", "prompt\thistory\nc\t\"[[\"\"a\"\",\"\"b\"\"]]\"\n", `{"prompt":"c","history":[["a","b"]]}`},
		{"d.txt", "[a] \"b\"\r\n\r\nc", `"[a] \"b\"" "c"`},
		{"d.txt", "a \rb\r", `"a" "b"`},
		{"d.csv", "sep=;\rsystem; prompt; osl\rS; \"a, \"\"b\"\"\"; 5\r; c\r", table},
		{"d.txt", table, table},
	} {
		want, _ := parseDataset("d", []byte(c.json))
		if got, err := parseDataset(c.name, []byte(c.text)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q gave %+v, %v", c.text, got, err)
		}
	}
	for text, want := range map[string]string{
		"SECRET,b\n":                "d.csv:1: the table's first row names no column",
		"prompt,osl\nSECRET, b,5\n": "d.csv:2: the row has more cells",
		"prompt\na\n\"SECRET\n":     "d.csv:3: the row is not valid CSV",
	} {
		_, err := parseDataset("d.csv", []byte(text))
		if got := fmt.Sprint(err); !strings.HasPrefix(got, want) || strings.Contains(got, "SECRET") {
			t.Errorf("%q gave %q", text, got)
		}
	}
}

func TestFieldsThatAreNotSentAreNamed(t *testing.T) {
	const prefix = "these fields of the dataset were not sent: "
	for _, c := range []struct {
		line string
		api  API
		want string
	}{
		{`{"system":"S","prompt":"a","context":"b","max_tokens":2,"note":""}`, Chat, ""},
		{`{"id":1,"body":{"prompt":"a","top_p":0.9},"image":"SECRET.png"}`, Chat, "id, image, top_p"},
		{`{"turns":[{"text":"a","delay":5}],"context":7}`, Chat, "context, turns.delay"},
		{`{"prompt":"a","turns":3,"history":[{"edited":true}]}`, Chat, "history, turns"},
		{`{"prompt":"a","SECRET, is it not?":1}`, Chat, "others"},
		{`{"prompt":"a","tools":[{"name":"f"}]}`, Chat, ""},
		{`{"prompt":"a","tools":[{"name":"f"}]}`, Completions, "tools"},
	} {
		cfg := withDataset(new(fake).start(t), c.line)
		cfg.Workload.API, cfg.Workload.Requests = c.api, 1
		got := ""
		for _, warning := range mustRun(t, cfg).Warnings {
			if names, ok := strings.CutPrefix(warning, prefix); ok {
				got = names
			}
		}
		if got != c.want {
			t.Errorf("%s left out %q, want %q", c.line, got, c.want)
		}
	}
}

func TestTraceKeepsItsLengthsAndSharedBlocks(t *testing.T) {
	f := new(fake)
	cfg := withDataset(f.start(t), `{"input_length":48,"output_length":2,"hash_ids":[1,2,3]}{"input_length":48,"output_length":3,"hash_ids":[1,2,4]}`)
	cfg.Concurrency, cfg.Workload.Requests = 1, 3
	if r := mustRun(t, cfg); r.InputTokens != 3*48 || !warned(r, "were random") {
		t.Errorf("%d tokens in, warnings %q", r.InputTokens, r.Warnings)
	}
	sent := f.requests()
	a, b, again := strings.Fields(sent[0].text()), strings.Fields(sent[1].text()), strings.Fields(sent[2].text())
	if !slices.Equal(a[:32], b[:32]) || slices.Equal(a[32:], b[32:]) || slices.Equal(a[:16], again[:16]) {
		t.Errorf("sent\n%s\n%s\n%s", a, b, again)
	}
}

func TestRepeatsDifferOnAServerWithoutSalt(t *testing.T) {
	f := &fake{answer: func(w http.ResponseWriter, a asked, _ int) bool {
		if a.Salt != "" {
			http.Error(w, "extra_forbidden: cache_salt", http.StatusBadRequest)
		}
		return a.Salt != ""
	}}
	cfg := withDataset(f.start(t), `{"prompt":"a","max_tokens":3}{"prompt":"b","max_tokens":3}`)
	cfg.Workload.Requests, cfg.Warmup = 6, 2
	if r := mustRun(t, cfg); r.Failed > 0 || !warned(r, "no cache salt") {
		t.Errorf("%d failed, warnings %q", r.Failed, r.Warnings)
	}
	prompts, openings := map[string]bool{}, map[string]bool{}
	for _, a := range f.requests() {
		opening, _, _ := strings.Cut(a.text(), "\n")
		prompts[a.text()], openings[opening] = true, true
	}
	if len(prompts) != 8 || len(openings) != 4 {
		t.Errorf("four passes over two records sent %v", prompts)
	}
}

func TestWarmUpAndRetakeDoTheSameWorkOnNewPrompts(t *testing.T) {
	f := new(fake)
	cfg := Config{Server: f.start(t), Workload: Workload{ISL: 20, OSL: 100, OSLSpread: 0.5, Requests: 4}, Concurrency: 1, Warmup: 1}
	warm := 0
	cfg.Warmed = func() { warm = len(f.requests()) }
	mustRun(t, cfg)
	if first := f.requests()[0]; warm != 1 || first.MaxTokens != 100 {
		t.Errorf("%d requests warmed up, with %d tokens", warm, first.MaxTokens)
	}
	cfg.Warmup, cfg.Retake = 0, 1
	mustRun(t, cfg)
	sent := f.requests()[1:]
	for i, a := range sent[:4] {
		if b := sent[i+4]; a.MaxTokens != b.MaxTokens || a.text() == b.text() {
			t.Errorf("request %d was %s, then %s", i, a.body, b.body)
		}
	}
}

func TestSpecialTokensAreAnAnswerButNothingIsNot(t *testing.T) {
	special := strings.Repeat(token(""), 4) + finish("length") + counts(5, 4) + done
	for name, c := range map[string]struct {
		stream           string
		every, completed int
	}{
		"special tokens":    {special, 4, 8},
		"in a chat":         {delta(`"role":"assistant"`) + strings.Repeat(delta(`"content":""`), 4) + finish("length") + counts(5, 4) + done, 4, 8},
		"no chunk for them": {finish("length") + counts(5, 4) + done, 4, 8},
		"no tokens":         {token("") + finish("length") + counts(5, 0) + done, 4, 6},
		"stopped at once":   {token("") + finish("stop") + counts(5, 1) + done, 4, 6},
		"never any text":    {special, 1, 0},
	} {
		server := (&fake{answer: func(w http.ResponseWriter, _ asked, nth int) bool {
			odd := nth > 0 && nth%c.every == 0
			if odd {
				flush(w, c.stream)
			}
			return odd
		}}).start(t)
		r, err := Run(t.Context(), Config{Server: server, Workload: Workload{ISL: 5, OSL: 4, Requests: 8}, Concurrency: 1})
		if (err != nil) != (c.completed == 0) || r.Completed != c.completed || r.OutputTokens != 4*c.completed {
			t.Errorf("%s: %d completed with %d tokens, %v", name, r.Completed, r.OutputTokens, err)
		}
	}
}
