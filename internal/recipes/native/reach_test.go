package native_test

import (
	"maps"
	"strings"
	"testing"

	"nightjar/internal/recipes/native"
	"nightjar/tuner"
)

// lastArgs returns what the recipe r passes at its last point.
func lastArgs(t *testing.T, all files) string {
	t.Helper()
	r, err := native.Load(treeOf(all), "r")
	if err != nil {
		t.Fatal(err)
	}
	points := read(t, all).Points
	setup, err := r.At(points[len(points)-1].ID(), nil)
	if err != nil {
		t.Fatal(err)
	}
	return strings.Join(setup.Args, " ")
}

func TestAChangeReachesTheCommandLine(t *testing.T) {
	own := func(text string) files { return files{recipeFile: head + text} }
	served := func(serve string) files { return files{recipeFile: workloads + "model: m\nserve: " + serve + "\n"} }
	compose := func(command string) files {
		return sourced("args: services.s.command", "services:\n  s:\n    command: "+command+"\n")
	}
	const cache, spec = "enable-prefix-caching", `sc: '{"method": "mtp", "n": 1}'`
	for name, c := range map[string]struct {
		before files
		change tuner.Change
		want   string
	}{
		"on by default":   {own(""), set(cache, "false"), "--no-" + cache},
		"off by default":  {own("args: {enforce-eager: true}\n"), set("enforce-eager", "false"), ""},
		"off already":     {own("args: {no-" + cache + ": true}\n"), set(cache, "false"), "--no-" + cache},
		"on again":        {own("args: {" + cache + ": false}\n"), set(cache, "true"), "--" + cache},
		"off in serve":    {served("vllm serve $MODEL --" + cache), set(cache, "false"), "--no-" + cache},
		"off somewhere":   {own(""), when("conc>=64", set(cache, "false")), "--no-" + cache},
		"off deployed":    {compose("--seed 1 --" + cache), set(cache, "false"), "--seed 1 --no-" + cache},
		"llama.cpp":       {served("llama-server -m $MODEL"), set("cb", "false"), "--no-cont-batching"},
		"llama.cpp value": {served("llama-server -m $MODEL"), set("flash-attn", "false"), "--flash-attn off"},
		"SGLang":          {served("sglang serve"), set("dcp-replicate-q-proj", "false"), "--no-dcp-replicate-q-proj"},
		"underscores":     {served("trtllm-serve $MODEL"), set("max-batch-size", "64"), "--max_batch_size 64"},
		"key, no JSON":    {own(""), set("a.b", "false"), "--a.b=false"},
		"key deployed":    {compose("--seed 1"), set("a.b", "true"), "--seed 1 --a.b=true"},
		"key by alias":    {own("args: {" + spec + "}\n"), set("speculative-config.n", "3"), `-sc {"method": "mtp", "n": 3}`},
		"key removed":     {own("args: {" + spec + "}\n"), unset("sc.n"), `-sc {"method": "mtp"}`},
		"key somewhere":   {own("args: {" + spec + "}\n"), when("conc>=64", set("sc.n", "3")), `-sc {"method": "mtp", "n": 3}`},
		"key of a map":    {own("args:\n  a:\n    x: 1\n"), set("a.b.c", "[1,2]"), `--a {"x":1,"b":{"c":[1,2]}}`},
		"deployed JSON":   {compose(`--a '{"x":1}'`), set("a.b", "false"), `--a {"x":1,"b":false}`},
	} {
		t.Run(name, func(t *testing.T) {
			after, err := edited(c.before, c.change)
			if err != nil {
				t.Fatal(err)
			}
			if got := lastArgs(t, after); got != c.want {
				t.Errorf("launched %q, want %q from\n%v", got, c.want, after)
			}
			if again, err := edited(after, c.change); err != nil || !maps.Equal(again, after) {
				t.Errorf("made again: %v\n%v", err, again)
			}
			moved := read(t, c.before).Fingerprint != read(t, after).Fingerprint
			if moved == maps.Equal(c.before, after) {
				t.Errorf("the fingerprint moved: %v", moved)
			}
		})
	}
}

func TestTheFingerprintCoversWhatIsRead(t *testing.T) {
	all := files{
		recipeFile: workloads + "model: m\nscript: ./bench/run.sh\neval: python3 -m checks.gsm --include_path tasks\n" +
			"args: {config: conf/server.yaml}\nenv: {TABLE: conf/table.bin}\n",
		"bench/run.sh": "#!/bin/sh\n# see README.md\n. \"$(dirname \"$0\")/lib.sh\"\n. \"./engine.env\"\n" +
			"cat \"conf/c$CONC.ini\" \"${EXTRA:-extra.cfg}\" > results/out.json\necho \"see NOTES.md\"\nls recipes/\ncd tools && ./load\n" +
			"make serve; . \"./my conf.env\"; . \"$PROFILE/site.env\"\n",
		"bench/lib.sh": ". \"$HERE\"/deep.sh\n", "conf/server.yaml": "chat-template: conf/chat.jinja\n",
		"checks/gsm.py": "import json, score\nopen(os.path.join(\"data\", \"shots.json\"))\n" +
			"import dotenv\nos.listdir('prompts'); Path('seeds').iterdir(); os.system('uv run x')\n",
	}
	counts := map[string]bool{
		"bench/deep.sh": true, "engine.env": true, "conf/c4.ini": true, "extra.cfg": true, "tools/load": true, "conf/chat.jinja": true,
		"conf/table.bin": true, "checks/score.py": true, "tasks/gsm.yaml": true,
		"Makefile": true, "my conf.env": true, "prod/site.env": true, "data/shots.json": true, "data/unread.json": false,
		".env": true, "prompts/a": true, "seeds/b": true, "uv.lock": true, "poetry.lock": false,
		"README.md": false, "NOTES.md": false, "results/out.json": false, "recipes/z.yaml": false, "bench/other.sh": false, "tools/other": false,
	}
	for name := range counts {
		all[name] = "A=1\n"
	}
	before := read(t, all).Fingerprint
	for name, want := range counts {
		after := maps.Clone(all)
		after[name] = "A=2\n"
		if got := read(t, after).Fingerprint != before; got != want {
			t.Errorf("a change to %s moves the fingerprint: %v", name, got)
		}
	}
}

func TestAFingerprintOfTheFirstReleaseStands(t *testing.T) {
	all := files{recipeFile: workloads + "model: m\nscript: ./bench.sh\nargs: {a: 1, b: false}\n", "bench.sh": "run $ARGS\n"}
	if got := read(t, all).Fingerprint; got != "288300f90fdb3550c6ca8897a8cce56c" {
		t.Errorf("got %s", got)
	}
}

func TestWhetherAScriptReadsTheImage(t *testing.T) {
	for script, want := range map[string]bool{
		"docker run \"$IMAGE\"": true, ". ./lib.sh": true,
		"# $IMAGE\nrun": false, "echo \"running $IMAGE\"\nrun": false, "run $IMAGE_DIR": false,
	} {
		all := files{recipeFile: workloads + "model: m\nimage: a:1\nscript: ./bench.sh\n", "bench.sh": script + "\n", "lib.sh": "run ${IMAGE}\n"}
		if r, err := native.Load(treeOf(all), "r"); err != nil || (r.ImageUse == "") != want {
			t.Errorf("%q: got %v, %v", script, r.ImageUse, err)
		}
	}
}
