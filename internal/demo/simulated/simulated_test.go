package simulated

import (
	"bufio"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func parse(t *testing.T, line string) Options {
	t.Helper()
	o, err := Parse(strings.Fields(line))
	if err != nil {
		t.Fatal(err)
	}
	return o
}

func post(h http.Handler, path, body string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequest(http.MethodPost, path, strings.NewReader(body)))
	return w
}

// throughput serves 32 requests at once, 32 tokens in and out, on a virtual clock.
func throughput(t *testing.T, flags string) (tokensPerSecond float64) {
	synctest.Test(t, func(t *testing.T) {
		h, start := New(parse(t, flags)), time.Now()
		var wg sync.WaitGroup
		for range 32 {
			wg.Go(func() { post(h, "/v1/completions", fmt.Sprintf(`{"prompt":"%031d","max_tokens":32}`, 0)) })
		}
		wg.Wait()
		tokensPerSecond = 32 * 32 / time.Since(start).Seconds()
	})
	return tokensPerSecond
}

func TestFlagsHaveLlamaServersEffects(t *testing.T) {
	reference := throughput(t, "-np 32")
	if math.Abs(reference/1222-1) > 0.1 {
		t.Errorf("the reference gives %.0f tok/s", reference)
	}
	// Ratios measured on llama-server 9222 with the toy model.
	for flags, want := range map[string]float64{
		"-ctk q8_0 --cache-type-v q8_0": 1.6, "-np 16": 0.7, "--parallel 4": 0.5, "-np 1": 0.4, "-ub 16": 0.5, "--ubatch_size 16": 0.5, "-fa off": 0.5,
		"--flash-attn on -b 1024 --no-mmap --metrics -t 4": 1, "--sim-speed 3": 3,
	} {
		if got := throughput(t, "-np 32 "+flags) / reference; math.Abs(got/want-1) > 0.25 || want == 1 && math.Abs(got-1) > 0.03 {
			t.Errorf("%s gives %.2f×, want about %.1f×", flags, got, want)
		}
	}
}

func TestFixedTiming(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		post(New(parse(t, "--sim-ttft 1s --sim-tpot 10ms")), "/v1/completions", `{"prompt":[5],"max_tokens":11}`)
		if took := time.Since(start); took != 1100*time.Millisecond {
			t.Errorf("took %s", took)
		}
	})
}

func TestParseRefusesAsLlamaServerDoes(t *testing.T) {
	for line, want := range map[string]string{
		"--bogus":           "error: invalid argument: --bogus",
		"--np 4":            "error: invalid argument: --np",
		"--parallel=4":      "error: invalid argument: --parallel=4",
		"-np":               `error while handling argument "-np": expected value`,
		"-np many":          `error while handling argument "-np"`,
		"-fa maybe":         "unknown value for --flash-attn",
		"-ctk q9":           "unsupported cache type",
		"-fa off -ctv q8_0": "requires flash_attn",
		"--sim-speed 0":     "not a factor",
	} {
		if _, err := Parse(strings.Fields(line)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s gave %v, want %s", line, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("-np 4 -ub 1 -b -1 -c 0 -fa off --sim-speed 2")
	f.Fuzz(func(t *testing.T, line string) {
		if o, err := Parse(strings.Fields(line)); err == nil && (o.stepTime(100) <= 0 || o.slots() < 1 || o.batch() < 1 || o.slotContext() < 1) {
			t.Errorf("%+v cannot serve", o)
		}
	})
}

func TestRequests(t *testing.T) {
	h := New(parse(t, "-np 4 -c 1024 --sim-speed 1000"))
	for _, c := range []struct {
		path, body string
		status     int
		want       string
	}{
		{"/v1/chat/completions", `{"messages":[{"role":"user","content":"a"}],"max_tokens":2}`, 200, `"completion_tokens":2`},
		{"/v1/completions", `{"prompt":"a","max_tokens":1,"stream":true}`, 200, "\"text_completion\"}\n\ndata: [DONE]"},
		{"/v1/completions", `{"prompt":"a","max_tokens":999}`, 200, `"total_tokens":256`},
		{"/v1/completions", fmt.Sprintf(`{"prompt":"%0300d"}`, 0), 400, "exceeds the available context size"},
		{"/v1/completions", `{"prompt":[259]}`, 400, "invalid tokens"},
		{"/tokenize", `{"content":"A"}`, 200, "[68]"},
	} {
		if w := post(h, c.path, c.body); w.Code != c.status || !strings.Contains(w.Body.String(), c.want) {
			t.Errorf("%.60s gave %d %s", c.body, w.Code, w.Body)
		}
	}
}

func TestServeIsHealthyUntilLoadKillsIt(t *testing.T) {
	log, w := io.Pipe()
	ended := make(chan error, 1)
	o := parse(t, "--port 0 --sim-die-above 1 --sim-tpot 1s")
	go func() { ended <- Serve(t.Context(), o, w) }()
	greeting, _ := bufio.NewReader(log).ReadString('\n')
	url := greeting[strings.Index(greeting, "http"):strings.Index(greeting, ";")]
	if resp, err := http.Get(url + "/health"); err != nil || resp.Body.Close() != nil || resp.StatusCode != http.StatusOK {
		t.Fatalf("health: %v, %v", resp, err)
	}
	for i := range 2 {
		resp, err := http.Post(url+"/v1/completions", "", strings.NewReader(`{"prompt":"a","stream":true}`))
		if (err == nil) != (i == 0) {
			t.Fatalf("request %d gave %v", i+1, err)
		}
		if err == nil {
			defer resp.Body.Close()
		}
	}
	if err := <-ended; !strings.Contains(fmt.Sprint(err), "out of memory") {
		t.Errorf("it ended with %v", err)
	}
}
