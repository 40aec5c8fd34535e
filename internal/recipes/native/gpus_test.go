package native_test

import (
	"slices"
	"testing"

	"nightjar/tuner"
)

func TestGPUsFollowFromTheFlags(t *testing.T) {
	const (
		loads = "model: m\nworkloads: [{isl: 8, osl: 8, concurrency: [1, 64]}]\n"
		vllm  = loads + "serve: vllm serve $MODEL --port $PORT"
	)
	counts := func(r tuner.Recipe) []int { return []int{r.Points[0].GPUs(), r.Points[1].GPUs(), r.Devices} }
	for text, want := range map[string][]int{
		vllm + " -tp 2\nargs: {pipeline-parallel: 2}\n":                     {4, 4, 0},
		vllm + "\ngpus: 8\nargs: {tp: 2}\n":                                 {2, 2, 0},
		vllm + "\ngpus: 8\n":                                                {8, 8, 0},
		vllm + "\ngpus: 8\nargs: {tp: 2, config: more.yaml}\n":              {8, 8, 0},
		vllm + "\noverrides: [{when: conc>=64, args: {dp: 2}}]\n":           {1, 2, 0},
		loads + "engine: vllm\nscript: \"true\"\ngpus: 8\nargs: {tp: 2}\n":  {8, 8, 0},
		loads + "engine: vllm\nscript: \"true\"\ngpus: 1\nargs: {tp: 2}\n":  {2, 2, 0},
		loads + "serve: llama-server -m $MODEL --port $PORT -ts 0,1,1 -c 8": {2, 2, 3},
	} {
		if got := counts(readAll(t, files{recipeFile: text})[0]); !slices.Equal(got, want) {
			t.Errorf("got %v, want %v of\n%s", got, want, text)
		}
	}
	after, err := edited(files{recipeFile: vllm + "\nargs: {tp: 2}\n"}, set("tensor-parallel-size", "4"))
	if err != nil || read(t, after).Points[0].GPUs() != 4 {
		t.Errorf("an edit gave %v (%v)", after, err)
	}
}
