package advisor

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sashabaranov/go-openai/jsonschema"

	"nightjar/agent/seam"
	"nightjar/internal/demo/gguf"
	"nightjar/internal/test/testenv"
	"nightjar/policies"
	"nightjar/policies/engines"
	"nightjar/tuner"
)

const goodAnswer = `{"changes":[{"set":[{"name":"max-num-seqs","value":"128"}],"unset":[],"env":[],"unset_env":[],"when":""}]}`

var question = seam.Question{
	Tokens:  100_000,
	History: []string{"--set max-num-seqs=8: regressed"},
	Recipe: tuner.Recipe{
		Engine: engines.VLLM, Model: "Qwen/Qwen3-8B", Points: []tuner.Point{{ISL: 1024, OSL: 1024, Conc: 64}},
		Settings: tuner.Settings{
			Args: map[string]string{"max-num-seqs": "32", "api-key": "served-key-123"},
			Env:  map[string]string{"HF_TOKEN": "hf_recipe_secret"},
		},
	},
}

type request struct {
	Messages            []struct{ Content string }
	MaxTokens           int `json:"max_tokens"`
	MaxCompletionTokens int `json:"max_completion_tokens"`
	Temperature         *float64
	Tools               []json.RawMessage
	ResponseFormat      *struct{ Type string } `json:"response_format"`
	authorization       string
}

// scripted answers each request with the next handler, and keeps the requests.
type scripted struct {
	*Client
	mu   sync.Mutex
	seen []request
}

func (s *scripted) requests() []request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.seen)
}

func script(t *testing.T, cfg policies.Advisor, replies ...http.HandlerFunc) *scripted {
	t.Helper()
	s := &scripted{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		got := request{authorization: r.Header.Get("Authorization")}
		s.mu.Lock()
		turn := len(s.seen)
		err := json.Unmarshal(body, &got)
		s.seen = append(s.seen, got)
		s.mu.Unlock()
		if err != nil || r.URL.Path != "/v1/chat/completions" || turn >= len(replies) {
			t.Errorf("unexpected request %d to %s: %v", turn, r.URL.Path, err)
			return
		}
		replies[turn](w, r)
	}))
	t.Cleanup(server.Close)
	cfg.BaseURL, cfg.Model = server.URL+"/v1/", cmp.Or(cfg.Model, "my-model")
	s.Client = New(cfg)
	s.pause = time.Millisecond
	return s
}

func sends(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func finishes(reason, content string) http.HandlerFunc {
	text, _ := json.Marshal(content)
	return sends(200, fmt.Sprintf(`{"model":"served-1","choices":[{"finish_reason":%q,"message":{"role":"assistant","content":%s}}],"usage":{"total_tokens":700}}`, reason, text))
}

func says(content string) http.HandlerFunc { return finishes("stop", content) }

func spelled(changes []tuner.Change) string {
	var lines []string
	for _, c := range changes {
		lines = append(lines, c.String())
	}
	return strings.Join(lines, " | ")
}

func TestAdviseReturnsTypedChangesAndKeepsSecrets(t *testing.T) {
	t.Setenv("ADVISOR_KEY", "sk-advisor-secret")
	s := script(t, policies.Advisor{APIKeyEnv: "ADVISOR_KEY"}, says(goodAnswer))
	q := question
	q.Change = tuner.Change{Image: "vllm/vllm-openai:v0.25.0"}
	q.Failure = &tuner.Failure{Kind: tuner.NoStart, Excerpt: "odd error with sk-advisor-secret and hf_recipe_secret"}
	advice, err := s.Advise(t.Context(), q)
	if err != nil || spelled(advice.Changes) != "--set max-num-seqs=128" || advice.Model != "served-1" || advice.Tokens != 700 {
		t.Fatalf("got %+v, %v", advice, err)
	}
	sent := s.requests()[0]
	if sent.authorization != "Bearer sk-advisor-secret" || sent.ResponseFormat.Type != "json_schema" || len(sent.Tools) > 0 || sent.Temperature != nil {
		t.Errorf("sent %+v", sent)
	}
	prompt := sent.Messages[1].Content
	for _, want := range []string{"Qwen3-8B", "1k1k/c64", "regressed", "odd error", "v0.25.0"} {
		if !strings.Contains(prompt, want) {
			t.Errorf("the prompt lacks %q: %s", want, prompt)
		}
	}
	for _, secret := range []string{"sk-advisor-secret", "hf_recipe_secret", "served-key-123"} {
		if strings.Contains(prompt, secret) {
			t.Errorf("the prompt holds %q", secret)
		}
	}
}

func TestTheSchemaIsStrictAtEveryLevel(t *testing.T) {
	var check func(d jsonschema.Definition)
	check = func(d jsonschema.Definition) {
		if d.Items != nil {
			check(*d.Items)
		}
		if d.Type == jsonschema.Object && (d.AdditionalProperties != false || len(d.Required) != len(d.Properties)) {
			t.Errorf("an object that requires %q allows more", d.Required)
		}
		for name, property := range d.Properties {
			if check(property); !slices.Contains(d.Required, name) {
				t.Errorf("%s is optional", name)
			}
		}
	}
	check(*answerSchema())
}

func TestAnswersInOtherShapes(t *testing.T) {
	for answer, want := range map[string]string{
		"Here {you} go:\n```json\n" + goodAnswer + "\n```":                                "--set max-num-seqs=128",
		`<think>{"changes":[{"set":{"no":1}}]}</think>` + goodAnswer:                      "--set max-num-seqs=128",
		`{"changes":[{"set":{"--a":0.5,"b":true},"env":{"X":1},"when":"conc >= 256"}]}`:   "--set a=0.5 --set b --env X=1 --when conc>=256",
		`{"changes":[{"set":{"a":1},"when":"always"},{"unset":["--b"]},{"unset":["b"]}]}`: "--unset b",
		`{"changes":[{"set":{"a":1},"image":"other:1","run":"make","gain":0.9}]}`:         "--set a=1",
		`{"changes":[]}`: "",
	} {
		if changes, err := parseAnswer(answer); err != nil || spelled(changes) != want {
			t.Errorf("%s: got %q, %v; want %q", answer, spelled(changes), err, want)
		}
	}
}

func TestBadRepliesAreErrorsAndStillCount(t *testing.T) {
	t.Setenv("ADVISOR_KEY", "sk-advisor-secret")
	for name, c := range map[string]struct {
		reply  http.HandlerFunc
		says   string
		tokens bool
	}{
		"nonsense":     {says("I like turtles."), "not the JSON", true},
		"unreadable":   {says(`{"changes":[{"set":{"a":{"b":1}}}]}`), "can be read", true},
		"cut off":      {finishes("length", goodAnswer), "cut off", true},
		"refusal":      {sends(200, `{"choices":[{"message":{"refusal":"no"}}]}`), "refused", true},
		"no choices":   {sends(200, `{"choices":[]}`), "no answer", true},
		"a web page":   {sends(200, "<html>"), "invalid character", false},
		"a quoted key": {sends(401, `{"error":{"message":"bad key sk-advisor-secret"}}`), "bad key [redacted]", false},
	} {
		advice, err := script(t, policies.Advisor{APIKeyEnv: "ADVISOR_KEY"}, c.reply).Advise(t.Context(), question)
		if err == nil || !strings.Contains(err.Error(), c.says) || len(advice.Changes) > 0 || advice.Tokens > 0 != c.tokens {
			t.Errorf("%s: got %+v, %v", name, advice, err)
		}
	}
}

func TestTimeoutIsChargedInFull(t *testing.T) {
	s := script(t, policies.Advisor{Timeout: 100 * time.Millisecond, AnswerTokens: 1000}, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	if advice, err := s.Advise(t.Context(), question); err == nil || advice.Tokens <= 1000 {
		t.Errorf("got %+v, %v", advice, err)
	}
}

func TestNothingIsSentWithoutKeyOrTokens(t *testing.T) {
	t.Setenv("ADVISOR_KEY", "")
	if _, err := script(t, policies.Advisor{APIKeyEnv: "ADVISOR_KEY"}).Advise(t.Context(), question); err == nil || !strings.Contains(err.Error(), "ADVISOR_KEY") {
		t.Errorf("without a key: %v", err)
	}
	poor := question
	poor.Tokens = 300
	if _, err := script(t, policies.Advisor{}).Advise(t.Context(), poor); err == nil || !strings.Contains(err.Error(), "advisor.tokens") {
		t.Errorf("without tokens: %v", err)
	}
}

func TestRequestFitsTheTokensLeft(t *testing.T) {
	s := script(t, policies.Advisor{}, says(goodAnswer))
	q := question
	q.Tokens, q.Failure = 2500, &tuner.Failure{Excerpt: "first error\n" + strings.Repeat("noise ", 3000) + "last words"}
	if _, err := s.Advise(t.Context(), q); err != nil {
		t.Fatal(err)
	}
	sent := s.requests()[0]
	prompt := sent.Messages[1].Content
	if total := tokensIn(sent.Messages[0].Content+prompt) + sent.MaxTokens; total > q.Tokens || sent.MaxTokens < leastAnswer {
		t.Errorf("asked for %d tokens, %d of them for the answer", total, sent.MaxTokens)
	}
	if !strings.Contains(prompt, "first error") || !strings.Contains(prompt, "last words") {
		t.Errorf("the log lost an end: %s", prompt)
	}
}

func TestTokenFieldSuitsTheModel(t *testing.T) {
	for _, cfg := range []policies.Advisor{{Model: "o3-local"}, {Model: "gpt-5"}, {TokenField: policies.MaxCompletionTokens}} {
		s := script(t, cfg, says(goodAnswer))
		if _, err := s.Advise(t.Context(), question); err != nil || s.requests()[0].MaxCompletionTokens == 0 || s.requests()[0].MaxTokens != 0 {
			t.Errorf("%+v: sent %+v, %v", cfg, s.requests(), err)
		}
	}
}

func TestRetriesWithoutSchemaAndAfterAFault(t *testing.T) {
	s := script(t, policies.Advisor{}, sends(400, `{"error":{"message":"no response_format"}}`), sends(503, "busy"), says(goodAnswer))
	if advice, err := s.Advise(t.Context(), question); err != nil || len(advice.Changes) != 1 || s.requests()[2].ResponseFormat != nil {
		t.Errorf("got %+v, %v", advice, err)
	}
	busy := sends(429, "slow down")
	if _, err := script(t, policies.Advisor{}, busy, busy, busy).Advise(t.Context(), question); err == nil {
		t.Error("a server that stays busy gave no error")
	}
}

func TestReleaseNotes(t *testing.T) {
	t.Setenv("ADVISOR_KEY", "sk-advisor-secret")
	dir := t.TempDir()
	for name, text := range map[string]string{"vllm-0.9.md": "older", "vllm-0.10.md": "\xef\xbb\xbfnewer\r\n", "sglang-0.5.md": "foreign", "site.txt": "general"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	pages := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/vllm/releases" || r.Header.Get("Authorization") != "" {
			http.NotFound(w, r)
			return
		}
		_, _ = io.WriteString(w, `[{"tag_name":"v0.25.0","body":"adds --fast","url":"x"}]`)
	}))
	defer pages.Close()
	for source, want := range map[string]string{
		dir:                                   "# vllm-0.10.md\nnewer\n\n# vllm-0.9.md\nolder\n# site.txt\ngeneral\n",
		filepath.Join(dir, "{engine}-0.9.md"): "older",
		pages.URL + "/{engine}/releases":      "# v0.25.0\nadds --fast\n",
		pages.URL + "/gone":                   "",
		filepath.Join(dir, "gone"):            "",
	} {
		s := script(t, policies.Advisor{ReleaseNotes: source, APIKeyEnv: "ADVISOR_KEY"}, says(goodAnswer))
		advice, err := s.Advise(t.Context(), question)
		var sent prompt
		if err := cmp.Or(err, json.Unmarshal([]byte(s.requests()[0].Messages[1].Content), &sent)); err != nil {
			t.Fatal(err)
		}
		if sent.ReleaseNotes != want || len(advice.Warnings) > 0 != (want == "") {
			t.Errorf("%s: sent %q with warnings %q, want %q", source, sent.ReleaseNotes, advice.Warnings, want)
		}
	}
}

// The toy model knows nothing, so this checks the wire format: the server takes
// the schema, holds the model to it, keeps to the cap and counts the tokens.
func TestLlamaServer(t *testing.T) {
	program := testenv.Program(t, "llama-server")
	var model bytes.Buffer
	file := filepath.Join(t.TempDir(), "toy.gguf")
	if err := cmp.Or(gguf.Write(&model), os.WriteFile(file, model.Bytes(), 0o644)); err != nil {
		t.Fatal(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	port := strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
	listener.Close()
	server := exec.CommandContext(t.Context(), program, "-m", file, "--host", "127.0.0.1", "--port", port, "-c", "4096", "-np", "1", "-t", "1", "--alias", "toy",
		"--no-jinja") // the toy model has no template, and the fallback for Jinja ignores schemas
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Wait() })
	root := "http://127.0.0.1:" + port
	awaitHealth(t, root)

	client := New(policies.Advisor{BaseURL: root + "/v1", Model: "any", AnswerTokens: 48, Timeout: 5 * time.Minute})
	reply, err := client.complete(t.Context(), "", "{}", 48)
	if err != nil {
		t.Fatal(err)
	}
	if answer := strings.Join(strings.Fields(reply.Choices[0].Message.Content), ""); !strings.HasPrefix(answer, `{"changes":[`) || reply.Usage.CompletionTokens > 48 {
		t.Errorf("the schema or the cap was not applied: %+v", reply)
	}
	advice, err := client.Advise(t.Context(), question)
	if advice.Model != "toy" || advice.Tokens < len(instructions) || err != nil && !strings.Contains(err.Error(), "cut off") {
		t.Errorf("got %+v, %v", advice, err)
	}
}

func awaitHealth(t *testing.T, root string) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		if response, err := http.Get(root + "/health"); err == nil {
			response.Body.Close()
			if response.StatusCode == http.StatusOK {
				return
			}
		}
	}
	t.Fatal("llama-server did not become ready")
}

func FuzzParseAnswer(f *testing.F) {
	f.Add(goodAnswer)
	f.Add(`</think>{{"changes":[{"set":{"a":null},"env":[{"name":"A"}],"when":"conc>1"},7]}`)
	f.Fuzz(func(t *testing.T, text string) {
		changes, err := parseAnswer(text)
		if len(changes) > mostChanges || err != nil && len(changes) > 0 {
			t.Fatalf("%d changes beside %v", len(changes), err)
		}
		for _, c := range changes {
			if c.Empty() || c.Image != "" || len(c.Rename) > 0 {
				t.Fatalf("got %+v", c)
			}
		}
	})
}
