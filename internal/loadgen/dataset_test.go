package loadgen

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"testing/fstest"

	"nightjar/internal/input"
)

func TestRecordShapes(t *testing.T) {
	const hi = `[{"content":"Hi","role":"user"}]`
	for _, c := range []struct {
		line, messages string
		osl            int
	}{
		{`{"prompt":"Hi"}`, hi, defaultOSL},
		{`{"prompt":"Hi","maxTokens":8}`, hi, 8},
		{`{"prompt":"Hi","max-new-tokens":8}`, hi, 8},
		{`"Hi"`, hi, defaultOSL},
		{`{"instruction":"Hi","input":"","output":"1234"}`, hi, 1},
		{`{"instruction":"A","input":"B"}`, `[{"content":"A\n\nB","role":"user"}]`, defaultOSL},
		{`{"Text":"Hi","messages":null,"Max_Tokens":"1k"}`, hi, 1024},
		{`{"prompt":"Hi","completion":"12345678"}`, hi, 2},
		{`{"custom_id":"1","body":{"messages":[{"role":"user","content":"Hi"}],"max_completion_tokens":9.0}}`, hi, 9},
		{`{"system_prompt":"S","history":[["A","B"]],"context":["C",{"title":"D","text":"E"}],"question":"F"}`,
			`[{"content":"S","role":"system"},{"content":"A","role":"user"},{"content":"B","role":"assistant"},{"content":"C\n\nD\n\nE\n\nF","role":"user"}]`, defaultOSL},
		{`{"prefix":"S","chatHistory":[{"role":"system","content":"T"}],"content":"Hi","output_tokens_count":5}`,
			`[{"content":"S\n\nT","role":"system"},{"content":"Hi","role":"user"}]`, 5},
		{`{"instruction":"A","context":"B","input":"C"}`, `[{"content":"A\n\nB\n\nC","role":"user"}]`, defaultOSL},
		{`{"context":"A","messages":[{"role":"user","content":[{"type":"text","text":"B"}]}]}`,
			`[{"content":[{"text":"A","type":"text"},{"type":"text","text":"B"}],"role":"user"}]`, defaultOSL},
		{`{"version":"1.0","data":[{"prompt":"Hi","completion_tokens_count":3}]}`, hi, 3},
		{`{"prompts":["Hi","Other"]}`, hi, defaultOSL},
		{`{"texts":[{"name":"q","contents":["Hi"]}],"output_length":7}`, hi, 7},
		{`{"text_input":"Hi","timestamp":1}`, hi, defaultOSL},
		{`{"data":[{"session_id":"1","payloads":[{"messages":[{"role":"user","content":"Hi"}],"max_tokens":2}]}]}`, hi, 2},
		{`{"payload":{"prompt":"Hi","max_tokens":50}}`, hi, 50},
		{`{"turns":[{"role":"system","text":"S"},{"text":"A","output_length":2},{"text":"B","output_length":9}]}`,
			`[{"content":"S","role":"system"},{"content":"A","role":"user"},{"content":"act add","role":"assistant"},{"content":"B","role":"user"}]`, 9},
		{`{"prefix":"S","prompt_0":"A","output_tokens_count_0":2,"prompt-1":"B","output_tokens_count_1":9}`,
			`[{"content":"S","role":"system"},{"content":"A","role":"user"},{"content":"act add","role":"assistant"},{"content":"B","role":"user"}]`, 9},
		{`[{"role":"USER","content":"Hi"}]`, hi, defaultOSL},
		{`{"system":"S","conversations":[{"from":"human","value":"A"},{"from":"gpt","value":"B"},{"from":"human","value":"C"},{"from":"gpt","value":"123456789"}]}`,
			`[{"content":"S","role":"system"},{"content":"A","role":"user"},{"content":"B","role":"assistant"},{"content":"C","role":"user"}]`, 3},
		{`{"messages":[{"role":"user","content":[{"type":"text","text":"A"}]},{"role":"assistant","content":null,"tool_calls":[{"id":"1"}]},{"role":"tool","tool_call_id":"1","content":"B"}]}`,
			`[{"content":[{"type":"text","text":"A"}],"role":"user"},{"content":"","role":"assistant","tool_calls":[{"id":"1"}]},{"content":"B","role":"tool","tool_call_id":"1"}]`, defaultOSL},
	} {
		set, err := parseDataset("d.jsonl", []byte(c.line))
		if err != nil {
			t.Fatalf("%s: %v", c.line, err)
		}
		if r := set.records[0].request(&session{api: Chat}, ""); string(r.prompt) != c.messages || r.osl != c.osl {
			t.Errorf("%s\n gave %s for %d tokens", c.line, r.prompt, r.osl)
		}
	}
}

func TestDatasetSpellings(t *testing.T) {
	const a, b = `{"prompt": "café"}`, `{"messages": [{"role": "user", "content": "b"}]}`
	want, err := parseDataset("d", []byte(a+"\n"+b+"\n"))
	if err != nil || len(want.records) != 2 || want.api() != Chat {
		t.Fatalf("got %+v, %v", want, err)
	}
	wide := input.UTF16LE.Encode([]byte(a + "\r\n" + b))
	for _, text := range []string{"\ufeff" + a + "\r\n\r\n" + b, "[\n" + a + ",\n" + b + "\n]\n", strings.ReplaceAll(a+b, " ", "\n  "), string(wide)} {
		if got, err := parseDataset("d", []byte(text)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q gave %+v, %v", text, got, err)
		}
	}
}

func TestGzippedDataset(t *testing.T) {
	var packed bytes.Buffer
	zip := gzip.NewWriter(&packed)
	fmt.Fprintln(zip, `{"prompt":"a"}`, `{"prompt":"b"}`)
	zip.Close()
	files := fstest.MapFS{"whole.gz": {Data: packed.Bytes()}, "cut.gz": {Data: packed.Bytes()[:packed.Len()-4]}}
	if set, err := (Workload{Dataset: "whole.gz"}).ReadDataset(files); err != nil || len(set.records) != 2 {
		t.Errorf("got %+v, %v", set, err)
	}
	if _, err := (Workload{Dataset: "cut.gz"}).ReadDataset(files); !input.IsError(err) {
		t.Errorf("a file that was cut short gave %v", err)
	}
}

func TestOversizedDatasetIsRefusedUnread(t *testing.T) {
	name := filepath.Join(t.TempDir(), "d.jsonl")
	if err := errors.Join(os.WriteFile(name, nil, 0o600), os.Truncate(name, maxDataset+1)); err != nil {
		t.Fatal(err)
	}
	if _, err := (Workload{Dataset: name}).ReadDataset(nil); !input.IsError(err) || !strings.Contains(err.Error(), "too large") {
		t.Errorf("got %v", err)
	}
}

func TestDatasetErrorsNameTheLineAndNoText(t *testing.T) {
	const good = `{"prompt":"a"}` + "\n\n"
	for text, want := range map[string]string{
		good + `{"prompt":"SECRET`:                               "d:3: the record is not valid JSON",
		good + `SECRET`:                                          "d:3: the record is not valid JSON",
		good + `{"prompt":"SECRET","score":NaN}`:                 "d:3: the record is not valid JSON; write one whole object",
		good + `{"prompt":"SECRET",}`:                            "d:3: the record is not valid JSON",
		good + `{'prompt':'SECRET'}`:                             "d:3: the record is not valid JSON",
		good + `# SECRET`:                                        "d:3: the record is not valid JSON",
		good + `{"SECRET":1}`:                                    "d:3: the record has no prompt",
		good + `{"prompt":{"a":"SECRET"}}`:                       `d:3: "prompt" is empty or is not text`,
		good + `{"prompt":"a","max_tokens":"SECRET"}`:            `d:3: "max_tokens" is not a length`,
		good + `{"messages":[{"role":"SECRET","content":"a"}]}`:  "d:3: message 1 has no known speaker",
		good + `{"messages":[{"role":"user","words":"SECRET"}]}`: "d:3: message 1 has no text",
		good + "{\"prompt\":\"SECRET\xe9\"}":                     "d:3: the record is not UTF-8",
		good + strings.Repeat("[", 20000):                        "d:3: the record is not valid JSON",
		"[" + good + `]{"prompt":"SECRET"}`:                      "d:3: the list of records is cut short, or something follows it",
		"version https://git-lfs.github.com/spec/v1\n":           "d:1: the file is a Git LFS pointer",
		"PAR1\x15SECRET":                                         "d:1: the file is Parquet",
		"\n":                                                     "d: the dataset holds no request",
		`{"conversations":[]}`:                                   "d: the dataset holds no request",
	} {
		_, err := parseDataset("d", []byte(text))
		if got := fmt.Sprint(err); !input.IsError(err) || !strings.HasPrefix(got, want) || strings.Contains(got, "SECRET") {
			t.Errorf("%.60q gave %q, want %q", text, got, want)
		}
	}
	if _, err := (Workload{Dataset: "none.jsonl"}).ReadDataset(fstest.MapFS{}); !input.IsError(err) {
		t.Errorf("a missing file gave %v", err)
	}
}

func withDataset(server Server, text string) Config {
	w := Workload{Dataset: "./d.jsonl"}
	set, _ := w.ReadDataset(fstest.MapFS{"d.jsonl": {Data: []byte(text)}}) // a run would fail without it
	return Config{Server: server, Workload: w, Dataset: set, Concurrency: 2}
}

func TestDatasetNeverMeetsItselfInTheCache(t *testing.T) {
	f := new(fake)
	cfg := withDataset(f.start(t), `{"prompt":"a","max_tokens":3}{"prompt":"b","max_tokens":3}{"prompt":"c","max_tokens":90}{"conversations":[]}`)
	cfg.Workload.Requests, cfg.Workload.MaxOSL, cfg.Warmup = 6, 4, 3
	if r := mustRun(t, cfg); r.OutputTokens != 2*(3+3+4) || !warned(r, "1 chats of the dataset") {
		t.Errorf("%d tokens out, warnings %q", r.OutputTokens, r.Warnings)
	}
	cfg.Concurrency++
	mustRun(t, cfg)
	bySalt := map[string]map[string]bool{}
	for _, a := range f.requests() {
		if bySalt[a.Salt] == nil {
			bySalt[a.Salt] = map[string]bool{}
		}
		bySalt[a.Salt][a.text()] = true
	}
	for salt, texts := range bySalt {
		if len(bySalt) != 6 || !reflect.DeepEqual(texts, map[string]bool{"a": true, "b": true, "c": true}) {
			t.Errorf("salt %q, one of %d, went with %v", salt, len(bySalt), texts)
		}
	}
}

func TestServerCannotEchoADataset(t *testing.T) {
	server := (&fake{answer: func(w http.ResponseWriter, a asked, nth int) bool {
		switch nth % 4 {
		case 1:
			http.Error(w, a.body, http.StatusBadRequest)
		case 2:
			flush(w, event(`{"error":`+a.body+`}`))
		case 3:
			flush(w, finish(a.text()))
		default:
			flush(w, event(a.text()))
		}
		return true
	}}).start(t)
	r, err := Run(t.Context(), withDataset(server, `{"prompt":"SECRET"}`))
	if shown := fmt.Sprint(err, string(mustJSON(r))); err == nil || len(r.Errors) != 4 || strings.Contains(shown, "SECRET") {
		t.Error(shown)
	}
}

func FuzzDataset(f *testing.F) {
	f.Add(`{"prompt":"a","max_tokens":3}` + "\n" + `"b"`)
	f.Add(`[{"conversations":[{"from":"human","value":"a"},{"from":"gpt","value":"b"}]}]`)
	f.Add("system,prompt,history\na,b,[]\n")
	f.Add(`{"body":{"tools":[],"messages":[{"role":"user","content":[{"text":"a"}],"name":"n"}]}}`)
	f.Add(`{"data":[{"turns":[{"text":"a"},"b"],"history":[["c","d"]],"context":["e"]},{"input_length":9,"hash_ids":[1]}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		var records []record
		for _, name := range []string{"d", "d.csv", "d.txt"} {
			set, err := parseDataset(name, []byte(text))
			if err != nil && !input.IsError(err) || err == nil && len(set.records) == 0 {
				t.Fatalf("%s: %d records, %v", name, len(set.records), err)
			}
			records = append(records, set.records...)
		}
		for _, r := range records {
			for _, api := range []API{Completions, Chat} {
				if got := r.request(&session{api: api}, ""); got.osl < 1 || len(got.prompt) == 0 {
					t.Errorf("got %+v", got)
				}
			}
		}
	})
}
