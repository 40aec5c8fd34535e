package inferencex_test

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"nightjar/internal/test/testenv"
	"nightjar/tuner"
)

// shell runs benchmark scripts under real Bash, as a witness that shares no
// code with the reader. Only a few text tools are on its PATH, every absolute
// path is moved into its folder, and the servers just report how they were started.
type shell struct{ bash, dir string }

const standIn = `
case "${0##*/} $*" in
python*" -m sglang.launch_server "* | python*openai_server* | "vllm serve "* | "sglang serve "* | *"trtllm-serve "*) ;;
*) exit 0 ;;
esac
printf '%s\0' "$@" > "$SCRATCH/argv"
env -0 > "$SCRATCH/env"
`

const prelude = `
command_not_found_handle() { return 0; }
grep() { cat > /dev/null; }
kill() { :; }
trap wait EXIT
trap() { :; }
`

const libraryStubs = `
for name in start_gpu_monitor install_agentic_deps resolve_trace_source wait_for_amd_gpu_clean agentic_pip_install wait_for_ready; do
	eval "$name() { :; }"
done
wait_for_server_ready() { wait; exit 0; }
`

func newShell(t testing.TB, library string) *shell {
	t.Helper()
	s := &shell{testenv.Program(t, "bash"), t.TempDir()}
	s.write(t, "prelude", prelude)
	s.write(t, "benchmarks/benchmark_lib.sh", s.confine(library)+libraryStubs)
	s.write(t, "workspace/results/.keep", "")
	for _, name := range strings.Fields("python python3 vllm sglang trtllm-serve mpirun") {
		s.write(t, "bin/"+name, "#!"+s.bash+standIn)
	}
	for _, name := range strings.Fields("setsid numactl") {
		s.write(t, "bin/"+name, "#!"+s.bash+"\nwhile [[ $1 == -* ]]; do shift; done\nexec \"$@\"\n")
	}
	for _, name := range strings.Fields("awk cat dirname env mkdir paste seq sort tee tr") {
		if err := os.Symlink(testenv.Program(t, name), filepath.Join(s.dir, "bin", name)); err != nil {
			t.Fatal(err)
		}
	}
	return s
}

var absolutePath = regexp.MustCompile(`([\s=<>]["']?|:-)(/[a-z][\w-]*)`)

func (s *shell) confine(text string) string {
	text = absolutePath.ReplaceAllString(text, "${1}"+s.dir+"${2}")
	return strings.ReplaceAll(text, s.dir+"/dev/null", "/dev/null")
}

func (s *shell) write(t testing.TB, name, text string) {
	t.Helper()
	path := filepath.Join(s.dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o755); err != nil {
		t.Fatal(err)
	}
}

// workflowEnv returns what upstream's workflow sets for a point.
func workflowEnv(r tuner.Recipe, p tuner.Point) map[string]string {
	n := func(v int) string { return strconv.Itoa(max(v, 1)) }
	env := map[string]string{
		"MODEL": r.Model, "MODEL_PATH": r.Model, "MODEL_PREFIX": r.Family, "IMAGE": r.Image, "FRAMEWORK": r.Framework, "PRECISION": r.Precision,
		"ISL": strconv.Itoa(p.ISL), "OSL": strconv.Itoa(p.OSL), "CONC": n(p.Conc), "MAX_MODEL_LEN": n(p.ISL + p.OSL + 256),
		"TP": n(p.Workers.TP), "EP_SIZE": n(p.Workers.EP), "PP_SIZE": n(p.Workers.PP), "DCP_SIZE": n(p.Workers.DCP), "PCP_SIZE": n(p.Workers.PCP),
		"GPU_COUNT": n(p.GPUs()), "DP_ATTENTION": strconv.FormatBool(p.Workers.DPAttention), "SPEC_DECODING": "none",
		"RANDOM_RANGE_RATIO": "0.8", "RESULT_FILENAME": "result", "EVAL_ONLY": "false", "RUN_EVAL": "false", "PORT": "8888", "DURATION": "3600",
		"KV_OFFLOADING": "none", "OFFLOADING": "none", "KV_OFFLOAD_BACKEND": "", "TOTAL_CPU_DRAM_GB": "0",
	}
	if p.Speculation != "" {
		env["SPEC_DECODING"] = p.Speculation
	}
	if p.Offload != "" {
		env["KV_OFFLOADING"], env["OFFLOADING"] = p.Offload, p.Offload
	}
	return env
}

// serve runs a script, and returns what its server was started with.
func (s *shell) serve(t testing.TB, name string, text []byte, env map[string]string) (tuner.Settings, error) {
	t.Helper()
	s.write(t, name, s.confine(string(text)))
	os.Remove(filepath.Join(s.dir, "argv"))
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, s.bash, name)
	cmd.Dir, cmd.WaitDelay = s.dir, time.Second
	cmd.Env = []string{"PATH=" + s.dir + "/bin", "HOME=" + s.dir, "SCRATCH=" + s.dir, "BASH_ENV=" + s.dir + "/prelude", "RESULT_DIR=" + s.dir + "/workspace/results"}
	for name, value := range env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	out, _ := cmd.CombinedOutput()
	argv := s.words("argv")
	if argv == nil {
		return tuner.Settings{}, fmt.Errorf("no server started:\n%s", out[max(len(out)-400, 0):])
	}
	got := tuner.Settings{Args: s.parseArgv(t, argv), Env: map[string]string{}}
	for _, pair := range s.words("env") {
		if name, value, _ := strings.Cut(pair, "="); name != "_" {
			got.Env[name] = value
		}
	}
	return got, nil
}

func (s *shell) words(name string) []string {
	data, err := os.ReadFile(filepath.Join(s.dir, name))
	if err != nil {
		return nil
	}
	return strings.Split(strings.TrimSuffix(strings.ReplaceAll(string(data), s.dir, ""), "\x00"), "\x00")
}

var flagWord = regexp.MustCompile(`(?s)^--?([a-zA-Z][^= ]*)(=(.*))?$`)

func (s *shell) parseArgv(t testing.TB, argv []string) map[string]string {
	if i := slices.IndexFunc(argv, func(w string) bool {
		return w == "trtllm-serve" || w == "sglang.launch_server" || strings.HasSuffix(w, ".openai_server")
	}); i >= 0 {
		argv = argv[i+1:]
	}
	values, open := map[string][]string{}, ""
	for _, word := range argv {
		if m := flagWord.FindStringSubmatch(word); m != nil && m[2] != "" {
			values[m[1]], open = []string{m[3]}, ""
		} else if m != nil {
			values[m[1]], open = nil, m[1]
		} else if open != "" {
			values[open] = append(values[open], word)
		}
	}
	args, keys := map[string]string{}, map[string]string{}
	for name, words := range values {
		if args[name] = strings.Join(words, " "); words == nil {
			args[name] = tuner.On
		}
		if name == "config" || name == "extra_llm_api_options" {
			data, _ := os.ReadFile(filepath.Join(s.dir, args[name]))
			var doc yaml.Node
			if err := yaml.Unmarshal([]byte(strings.ReplaceAll(string(data), s.dir, "")), &doc); err != nil {
				t.Errorf("the server's config is not YAML: %v\n%s", err, data)
			} else if len(doc.Content) > 0 {
				flatten("", doc.Content[0], keys)
			}
		}
	}
	maps.Copy(keys, args)
	return keys
}

func flatten(name string, n *yaml.Node, into map[string]string) {
	switch n.Kind {
	case yaml.MappingNode:
		for i := 0; i < len(n.Content); i += 2 {
			flatten(strings.TrimPrefix(name+"."+n.Content[i].Value, "."), n.Content[i+1], into)
		}
	case yaml.SequenceNode:
		var items []string
		for _, item := range n.Content {
			if item.Tag == "!!str" {
				item.Value = strconv.Quote(item.Value)
			}
			items = append(items, item.Value)
		}
		into[name] = "[" + strings.Join(items, ",") + "]"
	default:
		if into[name] = n.Value; n.Tag == "!!bool" {
			into[name] = strings.ToLower(n.Value)
		}
	}
}

// intended returns settings with a change made to them.
func intended(s tuner.Settings, c tuner.Change, p tuner.Point) tuner.Settings {
	s = tuner.Settings{Args: maps.Clone(s.Args), Env: maps.Clone(s.Env)}
	for old, name := range c.Rename {
		if value, ok := s.Args[old]; ok {
			delete(s.Args, old)
			s.Args[name] = value
		}
	}
	for _, name := range c.Unset {
		delete(s.Args, name)
	}
	for _, name := range c.UnsetEnv {
		delete(s.Env, name)
	}
	if c.When.Holds(p) {
		maps.Copy(s.Args, c.Set)
		maps.Copy(s.Env, c.Env)
	}
	return s
}

// differences lists where two sets of settings differ.
func differences(got, want tuner.Settings) []string {
	var found []string
	for _, pair := range [][2]map[string]string{{got.Args, want.Args}, {got.Env, want.Env}} {
		all := map[string]string{}
		maps.Copy(all, pair[0])
		maps.Copy(all, pair[1])
		for name := range all {
			a, has := pair[0][name]
			if b, should := pair[1][name]; a != b || has != should {
				found = append(found, fmt.Sprintf("%s is %.80q (given: %t), want %.80q (given: %t)", name, a, has, b, should))
			}
		}
	}
	return found
}
