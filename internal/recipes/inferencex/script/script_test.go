package script_test

import (
	"fmt"
	"maps"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"nightjar/internal/recipes/inferencex/script"
	"nightjar/internal/test/testenv"
	"nightjar/policies/engines"
	"nightjar/tuner"
)

const serve = "vllm serve model"

func inputs(conc int) script.Inputs {
	return script.Inputs{Env: map[string]string{"CONC": strconv.Itoa(conc), "TP": "8", "DP_ATTENTION": "false"}}
}

func trace(t testing.TB, text string, conc int) *script.Run {
	t.Helper()
	s, err := script.Parse("bench.sh", []byte(text))
	if err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	return s.Trace(inputs(conc))
}

// idioms each give the server one flag, --size.
var idioms = []string{
	serve + ` --size=$((CONC > 16 ? CONC * 2 : 16))`,
	`A="--size 1"; [[ $CONC -ge 32 && $TP == 8 ]] && A="--size 2"; ` + serve + ` $A`,
	`A=(); if [ "$CONC" -lt 8 -o "$TP" = 4 ]; then A+=(--size 1); elif (( CONC == 64 )); then A+=(--size "2 3"); fi; ` + serve + ` "${A[@]}"`,
	`case "$TP:$CONC" in 4:*) S=1;; 8:4|8:8) S=2;; *) S=3;; esac; ` + serve + ` --size ${S}`,
	`B=; case "$B" in "") S=1;; *) S=2;; esac; [[ "a b" == "a b" && ax != "a*" ]] || S=3; ` + serve + ` --size $S`,
	`declare -A M=([8:4]=1 [8:64]=2); ` + serve + ` --size "${M[${TP}:$CONC]:-3}"`,
	`declare -A M=(["8"]=1); K=$TP; ` + serve + ` --size "${M[$K]}"`,
	`S=1; while (( S < CONC )); do S=$((S * 3)); done; ` + serve + ` --size $S`,
	`S=; for n in 1 2 4 8; do [ $n -gt $CONC ] && break; S+="$n,"; done; ` + serve + ` --size "${S%,}"`,
	`pick() { local n=$1; if ((n > 8)); then echo big; return; fi; echo small; }; ` + serve + ` --size "$(pick "$CONC")"`,
	`printf -v S '{"n": %d}' "$CONC"; ` + serve + ` --size "$S"`,
	`S=$(seq -s, 2 2 "$CONC"); ` + serve + ` --size "[$S]"`,
	`S=1; (S=2); ` + serve + ` --size 0 --size ${UNSET:-$S}`,
	"start() {\n" + serve + " \\\n  \"$@\"\n}\nstart --size 'a b'\\ \"c\\\"\"",
	`ready() { for n in 1 2; do if env true; then return; fi; sleep 1; done; exit 1; }; ready; ` + serve + ` --size 1`,
	`[[ $CONC =~ ^6[0-9]$ ]] && S=1 || S=2; C=(` + serve + `); C+=(--size $S); "${C[@]}"`,
}

func TestTraceAgreesWithBash(t *testing.T) {
	t.Parallel()
	bash := testenv.Program(t, "bash")
	if exec.Command(bash, "-c", "declare -A m").Run() != nil {
		testenv.Need(t, "Bash 4 or later")
	}
	for _, text := range idioms {
		for _, conc := range []int{4, 64} {
			const server = `vllm() { local last=${!#}; printf %s "${last#--size=}"; }`
			want, err := exec.Command(bash, "-c", fmt.Sprintf("%s\nCONC=%d TP=8\n%s", server, conc, text)).Output()
			if run := trace(t, text, conc); err != nil || run.Err != nil {
				t.Errorf("%s: %v %v", text, err, run.Err)
			} else if got := run.Server.Args["size"]; got != string(want) {
				t.Errorf("%s at %d: got %q, and Bash %q", text, conc, got, want)
			}
		}
	}
}

// edit sets --size, and checks that this is all that happens.
func edit(t *testing.T, s *script.Script, value string, when tuner.Condition) error {
	t.Helper()
	var cases []script.Case
	for _, conc := range []int{4, 64} {
		cases = append(cases, script.Case{Inputs: inputs(conc), Point: tuner.Point{Conc: conc}})
	}
	text, err := s.Edit(engines.VLLM, tuner.Change{Set: map[string]string{"size": value}, When: when}, cases)
	if err != nil {
		return err
	}
	for _, c := range cases {
		want, got := s.Trace(c.Inputs).Server, trace(t, string(text), c.Point.Conc).Server
		if when.Holds(c.Point) {
			want.Args["size"] = value
		}
		if got == nil || !maps.Equal(got.Args, want.Args) || !maps.Equal(got.Env, want.Env) {
			t.Errorf("at %d, want %v from:\n%s", c.Point.Conc, want.Args, text)
		}
	}
	return nil
}

var highLoad = tuner.Condition{{Field: tuner.FieldConc, Op: tuner.AtLeast, Value: 32}}

func TestEveryIdiomCanBeEdited(t *testing.T) {
	t.Parallel()
	for _, text := range idioms {
		s, _ := script.Parse("bench.sh", []byte(text+"\n"))
		if s == nil || edit(t, s, "77", nil) != nil {
			t.Errorf("refused: %s", text)
		}
	}
}

func TestWhatCannotBeFollowedIsRefused(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		`eval "` + serve + ` --size 1"`:                         "through eval",
		serve + " &\n" + serve:                                  "more than one server",
		"exit 1\n" + serve:                                      "exits at line 1",
		`nvidia-smi && A="--size 1"; ` + serve + " $A":          "depends on the machine",
		"hostname > c.yml\n" + serve + " --config c.yml":        "depends on the machine",
		"while :; do :; done\n" + serve:                         "steps to follow",
		`A=$(seq 30000); B=${A//?/$A}; ` + serve:                "steps to follow",
		"f() { f; f; }; f\n" + serve:                            "steps to follow",
		`A=x; while :; do A=$A$A; done; ` + serve:               "steps to follow",
		`A=(x); while :; do A+=("${A[@]}"); done; ` + serve:     "steps to follow",
		strings.Repeat("(", 201) + ":" + strings.Repeat(")", 9): "over 200 deep",
		strings.Repeat("#", 2<<20+1):                            "over 2 MiB",
	} {
		s, err := script.Parse("bench.sh", []byte(text))
		if err == nil {
			err = edit(t, s, "77", nil)
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60s: got %v, want %q", text, err, want)
		}
	}
}

// FuzzEdit checks that any script is refused or rightly edited, and that soon.
func FuzzEdit(f *testing.F) {
	for i, text := range idioms {
		f.Add(text+"\n", []string{"7", "a 'b' $(c)"}[i%2], i%3 == 0)
	}
	f.Add("cat > c.yml << EOF\nsize: $CONC\nmore:\n  a: 1\nEOF\n"+serve+" --config c.yml\n", "x: y", true)
	f.Add(`printf -v A '%999999999s' x; B=$(printf '%0999999999d' 1); `+serve+" ${A//?/$A}", "1", false)
	f.Add(`A=A; echo $((A)) {1..999999999} ${A:1:-9} $((1/0)); `+serve, "1", false)
	f.Fuzz(func(t *testing.T, text, value string, conditional bool) {
		s, err := script.Parse("bench.sh", []byte(text))
		if err != nil || value == tuner.On || value == tuner.Off {
			return
		}
		var when tuner.Condition
		if conditional {
			when = highLoad
		}
		_ = edit(t, s, value, when) // a refusal is an answer
	})
}
