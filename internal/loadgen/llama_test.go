package loadgen

import (
	"bytes"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
	"time"

	"nightjar/internal/demo/gguf"
	"nightjar/internal/test/testenv"
)

func startLlama(t *testing.T) Server {
	program := testenv.Program(t, "llama-server")
	var model, log bytes.Buffer
	if err := gguf.Write(&model); err != nil {
		t.Fatal(err)
	}
	file := filepath.Join(t.TempDir(), "toy.gguf")
	if err := os.WriteFile(file, model.Bytes(), 0o600); err != nil {
		t.Fatal(err)
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	free.Close()
	_, port, _ := net.SplitHostPort(free.Addr().String())
	cmd := exec.CommandContext(t.Context(), program, "-m", file, "--host", "127.0.0.1", "--port", port, "-t", "1", "-np", "4", "-c", "2048")
	cmd.Stderr = &log
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if _ = cmd.Wait(); t.Failed() {
			t.Log(log.String())
		}
	})
	url := "http://" + free.Addr().String()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(50 * ms) {
		if resp, err := http.Get(url + "/health"); err == nil {
			if resp.Body.Close(); resp.StatusCode == http.StatusOK {
				return Server{URL: url}
			}
		}
	}
	t.Fatal("llama-server did not become ready")
	return Server{}
}

func TestLlamaServer(t *testing.T) {
	server := startLlama(t)
	t.Run("exact lengths", func(t *testing.T) {
		for _, api := range []API{Completions, Chat} {
			r := mustRun(t, Config{Server: server, Workload: Workload{ISL: 99, OSL: 7, API: api, Requests: 12}, Concurrency: 6, Warmup: 2})
			if r.Failed > 0 || r.InputTokens != 12*99 || r.OutputTokens != 12*7 {
				t.Errorf("%s: %+v", api, r)
			}
		}
	})
	t.Run("the cache holds only what is shared or seen before", func(t *testing.T) {
		cfg := Config{Server: server, Workload: Workload{ISL: 200, OSL: 2, Requests: 3}, Concurrency: 1, Warmup: 2}
		if r := mustRun(t, cfg); r.CachedTokens > 9 {
			t.Errorf("%d tokens of fresh prompts were cached", r.CachedTokens)
		}
		cfg.Warmup, cfg.Workload.Requests, cfg.Seed = 0, 1, 1
		mustRun(t, cfg)
		if r := mustRun(t, cfg); !warned(r, "seen these prompts before") {
			t.Errorf("no warning of %d cached tokens", r.CachedTokens)
		}
		cfg.Workload.SharedPrefix, cfg.Workload.Requests = 150, 3
		if r := mustRun(t, cfg); r.CachedTokens < 2*150 || warned(r, "cache") {
			t.Errorf("%d tokens of a shared prefix were cached; %q", r.CachedTokens, r.Warnings)
		}
	})
	t.Run("dataset", func(t *testing.T) {
		r := mustRun(t, withDataset(server, `{"conversations":[{"from":"human","value":"Hello"},{"from":"gpt","value":"Hello to you"}]}`))
		if r.Failed > 0 || r.API != Chat || r.OutputTokens != 20*3 || r.CachedTokens > 0 {
			t.Errorf("got %+v", r)
		}
	})
	t.Run("greedy answers are printable and repeat", func(t *testing.T) {
		first, err := Greedy(t.Context(), server, Completions)
		again, _ := Greedy(t.Context(), server, Completions)
		if err != nil || !slices.Equal(first, again) || !regexp.MustCompile(`^[ -~]{32}$`).MatchString(first[0]) {
			t.Errorf("got %q, then %q, %v", first, again, err)
		}
	})
}
