package loadgen

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"nightjar/internal/demo/simulated"
)

// asked is a request as a server sees it.
type asked struct {
	Prompt    json.RawMessage
	Messages  []struct{ Role, Content string }
	MaxTokens int    `json:"max_tokens"`
	Salt      string `json:"cache_salt"`
	IgnoreEOS bool   `json:"ignore_eos"`

	body, authorization string
}

func (a asked) text() string {
	var text string
	if json.Unmarshal(a.Prompt, &text) != nil {
		text = string(a.Prompt)
	}
	for _, m := range a.Messages {
		text += m.Content
	}
	return text
}

// fake is a server with nothing but the two streaming routes.
type fake struct {
	count  func(text string) int                              // default: a token a word
	answer func(w http.ResponseWriter, a asked, nth int) bool // reports whether it has answered
	others http.HandlerFunc                                   // any other route

	mu       sync.Mutex
	measured []asked // requests for more than one token
}

func (f *fake) start(t *testing.T) Server {
	server := httptest.NewServer(f)
	t.Cleanup(server.Close)
	return Server{URL: server.URL}
}

func (f *fake) requests() []asked {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.measured
}

func (f *fake) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !strings.HasSuffix(r.URL.Path, "/completions") {
		if f.others == nil {
			http.NotFound(w, r)
		} else {
			f.others(w, r)
		}
		return
	}
	body, _ := io.ReadAll(r.Body)
	a := asked{body: string(body), authorization: r.Header.Get("Authorization")}
	if err := json.Unmarshal(body, &a); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	nth := 0 // for a probe
	if a.MaxTokens > 1 {
		f.mu.Lock()
		f.measured = append(f.measured, a)
		nth = len(f.measured)
		f.mu.Unlock()
	}
	if f.answer != nil && f.answer(w, a, nth) {
		return
	}
	input := len(strings.Fields(a.text()))
	if f.count != nil {
		input = f.count(a.text())
	}
	fmt.Fprint(w, strings.Repeat(token("x"), a.MaxTokens), finish("length"), counts(input, a.MaxTokens), done)
}

const done = "data: [DONE]\n\n"

func event(data string) string { return "data: " + data + "\n\n" }
func token(text string) string {
	return event(`{"choices":[{"index":0,"text":"` + text + `","finish_reason":null}]}`)
}
func delta(fields string) string { return event(`{"choices":[{"delta":{` + fields + `}}]}`) }
func finish(reason string) string {
	return event(`{"choices":[{"text":"","finish_reason":"` + reason + `"}]}`)
}
func counts(input, output int) string {
	return event(fmt.Sprintf(`{"choices":[],"usage":{"prompt_tokens":%d,"completion_tokens":%d}}`, input, output))
}

func flush(w http.ResponseWriter, text ...any) {
	fmt.Fprint(w, text...)
	w.(http.Flusher).Flush()
}

func simulate(t *testing.T, o simulated.Options) Server {
	server := httptest.NewServer(simulated.New(o))
	t.Cleanup(server.Close)
	return Server{URL: server.URL}
}

func mustRun(t *testing.T, cfg Config) Result {
	t.Helper()
	r, err := Run(t.Context(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func warned(r Result, text string) bool {
	return strings.Contains(strings.Join(r.Warnings, "\n"), text)
}
