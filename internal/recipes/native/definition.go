package native

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"nightjar/internal/input"
	"nightjar/internal/loadgen"
	"nightjar/internal/yamlfile"
	"nightjar/policies/engines"
	"nightjar/tuner"
)

// The limits on one recipe.
const (
	maxPoints    = 1000
	maxOverrides = 200
	maxChoices   = 1000 // values to try for one flag
	maxGPUs      = 4096
)

// definition is a recipe's file. What is edited in place is read from its
// nodes, and stands here only to make its key known.
type definition struct {
	Engine    engine `yaml:"engine" doc:"The server's family: sglang, vllm, trtllm, atom, llama.cpp, other, or other/NAME for a catalogue of your own. By default, what serve or the image shows."`
	Image     string `yaml:"image" doc:"The container image. Without one, serve runs on the host."`
	Model     string `yaml:"model" doc:"The model's name or path, given to commands as $MODEL."`
	Hardware  string `yaml:"hardware" doc:"The GPU, such as h100."`
	Precision string `yaml:"precision" doc:"The weights' precision, such as fp8, for lining up official results."`
	Arch      string `yaml:"arch" doc:"The host's architecture, such as arm64. A new image must have it."`
	GPUs      int    `yaml:"gpus" doc:"How many GPUs one server takes, where its flags do not say."`

	Serve  string `yaml:"serve" doc:"The command that starts the server on $PORT. The flags are appended. By default, that of a rendered source."`
	Script string `yaml:"script" doc:"In place of serve: a command that measures one point and writes $RESULT_FILE."`
	Eval   string `yaml:"eval" doc:"A command that checks accuracy and writes an lm-evaluation-harness result."`

	Args      spliced    `yaml:"args" doc:"The server's flags, without their dashes."`
	Env       spliced    `yaml:"env" doc:"The server's environment variables."`
	Source    *source    `yaml:"source" doc:"Where a deployment already holds the image, the flags and the environment."`
	Overrides []override `yaml:"overrides" doc:"Flags and variables for some points. Later entries win."`

	Workloads []workload `yaml:"workloads" doc:"The traffic to measure on. Each load of each workload is a point."`
	Tune      spliced    `yaml:"tune" doc:"The values to try for each flag, in place of the engine's catalogue."`
	Benchmark bool       `yaml:"benchmark" doc:"Allow settings that suit only these points, such as turning the prefix cache off."`
}

func defaultDefinition() definition { return definition{GPUs: 1} }

// Schema describes a recipe's file.
func Schema() *yamlfile.Schema { return yamlfile.SchemaOf("A Nightjar recipe", defaultDefinition()) }

func (d definition) Validate() error {
	serve, script := strings.TrimSpace(d.Serve) != "", strings.TrimSpace(d.Script) != ""
	switch {
	case serve && script:
		return input.FieldError{Key: "script", Problem: "a recipe has serve or script, not both; remove one"}
	case !serve && !script && (d.Source == nil || d.Source.hasPaths()):
		return input.FieldError{Key: "serve", Problem: `it is missing; write the command that starts the server, such as vllm serve "$MODEL" --port "$PORT", or name a script`}
	case d.GPUs < 1 || d.GPUs > maxGPUs:
		return input.FieldError{Key: "gpus", Problem: fmt.Sprintf("%d is out of range; write a number from 1 to %d (a server on CPUs counts as 1)", d.GPUs, maxGPUs)}
	case len(d.Workloads) == 0:
		return input.FieldError{Key: "workloads", Problem: "there are none; list one such as {isl: 1024, osl: 1024, concurrency: [4, 16, 64]}"}
	case len(d.Overrides) > maxOverrides:
		return input.FieldError{Key: "overrides", Problem: fmt.Sprintf("there are more than %d; join those that have the same condition", maxOverrides)}
	case d.Source != nil && len(d.Overrides) > 0:
		return input.FieldError{Key: "overrides", Problem: "a deployment has the same flags at every load; remove overrides or source"}
	case strings.ContainsAny(strings.TrimSpace(d.Image), " \t\n") || strings.HasPrefix(d.Image, "-"):
		return input.FieldError{Key: "image", Problem: fmt.Sprintf("%q is not an image; write one such as vllm/vllm-openai:v0.24.0", d.Image)}
	}
	return nil
}

// spliced is a part that package deploy reads.
type spliced struct{}

func (*spliced) DecodeYAML(*yamlfile.Node) error { return nil }

func (spliced) YAMLSchema() *yamlfile.Schema {
	return &yamlfile.Schema{Type: []string{"object", "array", "string", "null"}}
}

type override struct {
	When tuner.Condition `yaml:"when" doc:"The points that it applies to, such as conc>=256."`
	Args spliced         `yaml:"args" doc:"Flags, on top of the recipe's."`
	Env  spliced         `yaml:"env" doc:"Variables, on top of the recipe's."`
}

func (o override) Validate() error {
	if len(o.When) == 0 {
		return input.FieldError{Key: "when", Problem: "it is missing; write a condition such as conc>=256"}
	}
	if i := slices.IndexFunc(o.When, func(c tuner.Clause) bool { return c.Field.OfRow() }); i >= 0 {
		return input.FieldErrorf("when", "only InferenceX's rows have %s; test conc, isl, osl or tp", o.When[i].Field)
	}
	return nil
}

type workload struct {
	loadgen.Workload `yaml:",inline"`
	Concurrency      []int     `yaml:"concurrency" doc:"Requests in flight: a point for each. With request_rate, a cap."`
	RequestRate      []float64 `yaml:"request_rate" doc:"Poisson arrivals a second: a point for each."`
}

// loads returns every pair of a concurrency and a rate; 0 stands for none.
func (w workload) loads() []loadgen.Config {
	concurrency, rates := w.Concurrency, w.RequestRate
	if len(concurrency) == 0 {
		concurrency = []int{0}
	}
	if len(rates) == 0 {
		rates = []float64{0}
	}
	var loads []loadgen.Config
	for _, c := range concurrency {
		for _, r := range rates {
			loads = append(loads, loadgen.Config{Workload: w.Workload, Concurrency: c, Rate: r})
		}
	}
	return loads
}

func (w workload) Validate() error {
	if max(len(w.Concurrency), 1)*max(len(w.RequestRate), 1) > maxPoints {
		return fmt.Errorf("it has more than %d points; list fewer loads", maxPoints)
	}
	for _, load := range w.loads() {
		if err := load.Validate(); err != nil {
			return err
		}
	}
	return nil
}

// engine reads the usual spellings of an engine's name.
type engine engines.Engine

func (e *engine) UnmarshalText(text []byte) error {
	parsed, err := engines.Parse(string(text))
	*e = engine(parsed)
	return err
}

func (engine) YAMLSchema() *yamlfile.Schema {
	_, err := engines.Parse("")
	known, _ := errors.AsType[yamlfile.ChoiceError](err)
	return &yamlfile.Schema{AnyOf: []*yamlfile.Schema{{Enum: known.Options}, {Type: []string{"string"}, Pattern: `^other/[a-z0-9][a-z0-9._-]*$`}}}
}
