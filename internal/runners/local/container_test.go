package local_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"nightjar/internal/test/testenv"
	"nightjar/policies"
	"nightjar/tuner"
)

// fakeDocker runs a container's command on the host. A container is a file
// that, as with a real daemon, stays until somebody removes it.
const fakeDocker = `cd @OUT@; echo "$@" >> calls
case $1 in
image) [ -e pulled ];;
pull) [ ! -e offline ] && : > pulled || { echo "no such host" >&2; exit 1; };;
ps) grep -ls -x -- "${5#label=}" container-*; true;;
rm) shift 2; rm "$@";;
run)
	[ ! -e broken ] || { echo "could not select device driver" >&2; exit 125; }
	while [ "$1" != -- ]; do
		case $1 in
		--label) echo "$2" > container-$$;;
		--env) case $2 in *=*) export "$2";; esac;;
		--entrypoint) entrypoint=$2;;
		esac
		shift
	done
	shift 2
	exec "$entrypoint" "$@";;
esac`

func containerRig(t *testing.T) rig {
	r := newRig(t)
	r.standIn(t, "docker", fakeDocker)
	r.Config.Runner.Containers.Engine = policies.AnyContainers
	return r
}

func (r rig) containers() []string {
	names, _ := filepath.Glob(filepath.Join(r.Out, "container-*"))
	return names
}

func TestServeRunsInItsImage(t *testing.T) {
	r := containerRig(t)
	r.twoGPUs(t)
	t.Setenv("HF_TOKEN", "hub-secret-value")
	r.Config.Runner.GPUs.Devices = []string{"1"}
	launch := r.served(tuner.Control, "image: example/server:1\nenv: {MODE: fast}\n")
	r.Expect(r.run(launch, launch), "", "")
	calls := r.Read("calls")
	r.Contains(calls, `--gpus "device=1"`, "--env MODE=fast", "--env HF_TOKEN ", "-- example/server:1 -c ")
	if strings.Count(calls, "pull ") != 1 || strings.Contains(calls, "hub-secret") || len(r.containers()) > 0 {
		t.Errorf("containers left: %q; calls:\n%s", r.containers(), calls)
	}
}

func TestEngineFaultsAreNoArmsDoing(t *testing.T) {
	r := containerRig(t)
	launch := r.served(tuner.Control, "image: example/server:1\n")
	r.Write("offline", "")
	status := r.run(launch)
	r.Expect(status, tuner.Infrastructure)
	r.Contains(status.Launches[0].Failure.Detail, "cannot pull example/server:1", "no such host")
	if status.Cost != 0 {
		t.Errorf("a failed pull cost %g", status.Cost)
	}

	r.Must(os.Rename(filepath.Join(r.Out, "offline"), filepath.Join(r.Out, "broken")))
	status = r.run(launch)
	r.Expect(status, tuner.Infrastructure)
	r.Contains(status.Launches[0].Failure.Excerpt, "could not select device driver")
}

func TestAnImageStartsWithItsShellsEnvironmentAndStopsInOrder(t *testing.T) {
	testenv.Program(t, "bash")
	r := containerRig(t)
	r.Config.Runner.Timeouts.Stop = 7 * time.Second
	r.Write("bashrc", "echo read > @OUT@/started")
	r.Expect(r.run(r.served(tuner.Control, "image: example/server:1\nenv: {BASH_ENV: "+r.Out+"/bashrc}\n")), "")
	calls := r.Read("calls")
	if stop := strings.Index(calls, "stop -t 7 container-"); r.Read("started") == "" || stop < 0 || stop > strings.Index(calls, "rm --force") {
		t.Errorf("the start-up file left %q; calls:\n%s", r.Read("started"), calls)
	}
}

func TestAComposeServiceGetsItsVolumes(t *testing.T) {
	r := containerRig(t)
	r.standIn(t, "vllm", "exit 1")
	launch := r.Arm(tuner.Control, map[string]string{
		"recipes/r.yaml": "source: {file: compose.yaml}\nworkloads: [{isl: 8, osl: 8, concurrency: [1]}]\n",
		"chat.jinja":     "text",
		"compose.yaml": `services:
  llm:
    image: vllm/vllm-openai:v1
    command: a/b
    volumes: ["./chat.jinja:/etc/chat.jinja", "` + r.Out + `:/models", "` + r.Out + `/absent:/cache"]
    configs: [{source: c, target: /etc/c.yaml}]
configs: {c: {content: "a: 1"}}
`,
	})
	result := r.run(launch).Launches[0]
	r.Contains(r.Read("calls"), "/chat.jinja:/etc/chat.jinja:ro ", "--volume "+r.Out+":/models ", ":/etc/c.yaml:ro ")
	r.Contains(strings.Join(result.Warnings, "\n"), "volume at /cache is not on this machine")
}

// daemonDocker keeps a file for each container, with its labels.
const daemonDocker = `cd @OUT@
case $1 in
ps) grep -ls -- "^${5#label=}" container-*; true;;
inspect) cut -d= -f2 "$4";;
rm) shift 2; rm "$@";;
run) echo "$3" > container-run;;
compose) echo "com.docker.compose.project.working_dir=$OLDPWD" > container-composed;;
*) echo "$@" > other;;
esac`

func TestAScriptsContainersEndWithItsJob(t *testing.T) {
	r := newRig(t)
	r.standIn(t, "docker", daemonDocker)
	r.Write("container-production", "com.docker.compose.project.working_dir=/srv/production")
	const starts = "docker run -d image; docker compose up -d; docker exec c run; ls @OUT@ > @OUT@/seen\n"
	check := func() {
		t.Helper()
		r.Contains(r.Read("seen"), "container-run", "container-composed")
		if left := r.containers(); len(left) != 1 || r.Read("container-production") == "" || r.Read("other") != "exec c run" {
			t.Errorf("left %q, and ran %q", left, r.Read("other"))
		}
	}
	r.Expect(r.run(r.Script(tuner.Control, starts+result)), "")
	check()
	r.Expect(r.run(r.Arm(tuner.Control, map[string]string{
		"recipes/r.yaml": "engine: other\nscript: exec ./killer.sh" + onePoint,
		"killer.sh":      "#!/bin/sh\n" + starts + "kill -9 $PPID",
	})), tuner.Infrastructure)
	check()
}
