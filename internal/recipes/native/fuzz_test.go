package native_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"nightjar/internal/imageref"
	"nightjar/internal/input"
	"nightjar/internal/recipes/deploy"
	"nightjar/tuner"
)

// refusedOrMade makes a change, and reads the saved files afresh. It returns
// them, or nil after a refusal.
func refusedOrMade(t *testing.T, all files, c tuner.Change) files {
	t.Helper()
	after, err := edited(all, c)
	if err != nil {
		if !input.IsError(err) {
			t.Errorf("%s: %v", c, err)
		}
		return nil
	}
	was, is := readAll(t, all)[0], readAll(t, after)[0]
	if !is.Editable || !slices.Equal(was.Points, is.Points) || c.Image != "" && imageref.Short(is.Image) != imageref.Short(c.Image) {
		t.Fatalf("%s gave %+v from\n%q", c, is, after)
	}
	for _, p := range was.Points {
		want := was.At(p.ID()).Env
		if c.When.Holds(p) {
			maps.Copy(want, c.Env)
		}
		maps.DeleteFunc(want, deploy.IsSecret)
		if got := is.At(p.ID()).Env; !maps.Equal(got, want) {
			t.Errorf("%s gave the variables %v from\n%q", c, got, after)
		}
	}
	if again, err := edited(after, c); err != nil || !maps.Equal(again, after) {
		t.Errorf("%s, made again: %v\n%q\n%q", c, err, after, again)
	}
	return after
}

func FuzzRecipe(f *testing.F) {
	changes := []tuner.Change{set("a", "2"), when("conc>4", env("A", "2")), when("conc>4", set("a", "2")), unset("a"), {Image: "srv:2"}}
	for i := range changes {
		f.Add(sample, uint8(i))
		f.Add(head+"args: {a: &n 1}\noverrides: [{when: conc>4, args: [--a, *n], env: [A=1]}]\n", uint8(i))
	}
	f.Fuzz(func(t *testing.T, text string, pick uint8) {
		i := int(pick) % len(changes)
		if after := refusedOrMade(t, sampleFiles(text), changes[i]); i == 0 && after != nil && readAll(t, after)[0].Settings.Args["a"] != "2" {
			t.Errorf("a is not 2 in %q", after)
		}
	})
}

// FuzzDeployment varies a service's command and variables. The rest of its file must stay.
func FuzzDeployment(f *testing.F) {
	for i, tt := range commandEdits {
		f.Add(tt.before, "a", "2", "[A=1]", uint8(i))
	}
	above, below, _ := strings.Cut(service("command:"), "command:")
	f.Fuzz(func(t *testing.T, command, name, value, environment string, pick uint8) {
		all := sourced(composeArgs+", "+composeEnv, service("command:"+command+"\nenvironment: "+environment))
		c := []tuner.Change{set(name, value), unset(name), rename(name, "z"), env("A", value)}[pick%4]
		after := refusedOrMade(t, all, c)
		if after != nil && (!strings.HasPrefix(after[deployFile], above) || !strings.Contains(after[deployFile], strings.TrimSpace(below)) || after[recipeFile] != all[recipeFile]) {
			t.Errorf("%s went beyond its place: %q", c, after)
		}
	})
}

// FuzzSource varies a whole deployment, the paths into it, and Compose's .env.
func FuzzSource(f *testing.F) {
	changes := []tuner.Change{set("a", "2"), set("b", tuner.On), unset("a"), env("C", "$2"), {Image: "srv:2"}}
	for i := range changes {
		f.Add(composeAll, service("image: srv:${TAG:-1}\ncommand: --a ${N}\nenvironment: {A: $B}"), "N=1\nexport B='x' # y\n", uint8(i))
		f.Add("image: i, args: c.extra, fields: {a: c.a, no-b: not c.b}", "i: {registry: r.example, repository: srv, tag: '1'}\nc: {a: 1, extra: []}\n", "", uint8(i))
		f.Add(`document: Pod/p, image: "c[name=s].image", args: "c[0].args", env: c.s.env`, "kind: Job\n---\nkind: Pod\nmetadata: {name: p}\nc:\n- name: s\n  image: srv:1\n"+
			"  command: [sh, -c]\n  args:\n  - |\n    B=2 vllm serve m \\\n      --a $(A)\n  env:\n  - {name: A, value: '1'}\n", "", uint8(i))
	}
	f.Fuzz(func(t *testing.T, paths, deployment, dotEnv string, pick uint8) {
		all := sourced(paths, deployment)
		all["deploy/.env"] = dotEnv
		refusedOrMade(t, all, changes[int(pick)%len(changes)])
	})
}
