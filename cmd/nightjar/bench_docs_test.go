package main

import (
	"bytes"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"

	"nightjar/internal/demo/simulated"
	"nightjar/internal/recipes/native"
	"nightjar/internal/test/testenv"
)

// pageExamples returns a page's examples in one language, of which there must be some.
func pageExamples(t *testing.T, page, language string) (examples []string) {
	text, err := os.ReadFile(filepath.Join(testenv.Root(), "docs", page))
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllSubmatch(text, -1) {
		examples = append(examples, string(match[1]))
	}
	if len(examples) == 0 {
		t.Fatalf("%s has no %s: %v", page, language, err)
	}
	return examples
}

func savedAs(t *testing.T, name, text string) string {
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestTheLoadGeneratorsPageRuns(t *testing.T) {
	const page = "load-generator.md"
	traffic := pageExamples(t, page, "jsonl")[0]
	repository, err := native.Format{}.Read(fstest.MapFS{
		"recipes/r.yaml": {Data: []byte("engine: vllm\nmodel: m\nserve: vllm serve --port $PORT\n" + pageExamples(t, page, "yaml")[0])},
		"traffic.jsonl":  {Data: []byte(traffic)},
	})
	if err != nil || len(repository.Recipes[0].Points) != 7 || len(repository.Recipes[0].Problems) > 0 {
		t.Errorf("got %+v, %v", repository, err)
	}
	server := httptest.NewServer(simulated.New(simulated.Options{Speed: 1000}))
	defer server.Close()
	here := strings.NewReplacer("http://127.0.0.1:8000", server.URL, "traffic.jsonl", savedAs(t, "traffic.jsonl", traffic))
	for line := range strings.Lines(pageExamples(t, page, "sh")[0]) {
		var out bytes.Buffer
		status := execute(t.Context(), append(strings.Fields(here.Replace(line))[1:], "--requests", "5", "--json"), &out, &out)
		if status != 0 || !strings.Contains(out.String(), `"completed": 5,`) {
			t.Errorf("%sgave status %d:\n%s", line, status, &out)
		}
	}
}
