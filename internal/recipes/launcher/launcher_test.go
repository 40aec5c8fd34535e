package launcher

import (
	"fmt"
	"strings"
	"testing"
)

func TestMatch(t *testing.T) {
	for line, want := range map[string]string{
		"/opt/bin/vllm serve m":   "vllm 2",
		"-m sglang.launch_server": "sglang 2",
		"trtllm-serve serve m":    "trtllm 2",
		"trtllm-serve m":          "trtllm 1",
		"llama-server":            "llama.cpp 1",
		"vllm":                    " 0",
		"vllm bench serve":        " 0",
		"-m sglang.bench_serving": " 0",
	} {
		if engine, n := Match(strings.Fields(line)); fmt.Sprintf("%s %d", engine, n) != want {
			t.Errorf("%s gives %q and %d, want %q", line, engine, n, want)
		}
	}
}
