// Package inferencextest provides small repositories in InferenceX's layouts,
// for tests. Their recipes are invented.
package inferencextest

import (
	_ "embed"
	"testing/fstest"

	"github.com/rogpeppe/go-internal/txtar"

	"nightjar/tuner"
)

// The keys of Files.
const (
	// Stale is on an old image, and passes a flag that SGLang has since renamed.
	Stale tuner.Key = "dsr1-fp8-mi325x-sglang-mtp"
	// StaleSibling is Stale without speculation.
	StaleSibling tuner.Key = "dsr1-fp8-mi325x-sglang"
	// Tunable passes --num-continuous-decode-steps 4 at each of its 12 points.
	Tunable tuner.Key = "dsr1-fp8-mi355x-sglang"
	// Branching has a branch for DP attention.
	Branching tuner.Key = "dsv4-fp4-mi355x-sglang"
	// Embedded writes TensorRT-LLM's YAML from its script.
	Embedded tuner.Key = "dsr1-fp8-h200-trt"
	// Sharing and SharingToo have one vLLM script.
	Sharing    tuner.Key = "qwen3.5-fp8-h200-vllm"
	SharingToo tuner.Key = "qwen3.5-fp8-h200-vllm-long"
	// Disaggregated has srt-slurm recipes, one of them with a launcher's alias.
	Disaggregated tuner.Key = "dsv4-fp4-gb200-dynamo-sglang-mtp"
	// External has its recipe in another repository.
	External tuner.Key = "dsr1-fp4-gb200-dynamo-trt"
)

var (
	//go:embed scripts.txtar
	scripts []byte
	//go:embed fragments.txtar
	fragments []byte
)

// Files returns a repository in the layout of August 2026, for testenv.Repo.
// Its changelog links to SemiAnalysisAI/InferenceX.
func Files() map[string]string { return unpack(scripts) }

// Newest returns a repository in the inferencex-e2e layout.
func Newest() map[string]string { return unpack(fragments) }

func unpack(archive []byte) map[string]string {
	files := map[string]string{}
	for _, f := range txtar.Parse(archive).Files {
		files[f.Name] = string(f.Data)
	}
	return files
}

// Tree returns files as a tree in memory.
func Tree(files map[string]string) fstest.MapFS {
	tree := fstest.MapFS{}
	for name, text := range files {
		tree[name] = &fstest.MapFile{Data: []byte(text)}
	}
	return tree
}
