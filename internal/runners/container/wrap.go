package container

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"nightjar/internal/runners/process"
	"nightjar/internal/shellword"
	"nightjar/policies"
)

// A container that a script starts belongs to the engine's daemon, and would
// outlive the job. So scripts find a wrapper first on their PATH, which gives
// it the job's label. Compose takes none, but labels its own with their folder.

// wrapper is filled in with the file that marks a use, the label and the real program.
const wrapper = `#!/bin/sh
expect=command
for word do
	shift
	set -- "$@" "$word"
	case $expect,$word in
	none,*) ;;
	*,run | *,create) : > %[1]s; set -- "$@" --label %[2]s; expect=none ;;
	*,compose) : > %[1]s; expect=none ;;
	*,-*=* | *,container | value,*) expect=command ;;
	*,-*) expect=value ;;
	*) expect=none ;;
	esac
done
exec %[3]s "$@"
`

const composeLabel = "com.docker.compose.project.working_dir"

var wrapped = []policies.ContainerEngine{policies.Docker, policies.Podman}

// Wrappers is the folder of one job's wrappers.
type Wrappers struct {
	Dir       string
	Job       process.Mark
	Checkouts string
}

func (w Wrappers) usedFile(engine policies.ContainerEngine) string {
	return filepath.Join(w.Dir, "used-"+string(engine))
}

// Install wraps the engines that this machine has, and reports whether it has any.
func (w Wrappers) Install() (found bool, err error) {
	for _, engine := range wrapped {
		program, err := exec.LookPath(string(engine))
		if err != nil {
			continue
		}
		if err := os.MkdirAll(w.Dir, 0o700); err != nil {
			return false, err
		}
		script := fmt.Sprintf(wrapper, shellword.Quote(w.usedFile(engine)), label+"="+w.Job.String(), shellword.Quote(program))
		if err := os.WriteFile(filepath.Join(w.Dir, string(engine)), []byte(script), 0o700); err != nil {
			return false, err
		}
		found = true
	}
	return found, nil
}

// Remove removes the containers that the job's scripts started, and reports whether there was any.
// An engine that does not answer is passed over: the script may have failed for that very reason.
func (w Wrappers) Remove(ctx context.Context) (found bool, err error) {
	for _, engine := range wrapped {
		if _, err := os.Stat(w.usedFile(engine)); err != nil {
			continue
		}
		e := Engine{Containers: policies.Containers{Engine: engine}, Job: w.Job, composedIn: w.Checkouts}
		some, err := e.Remove(ctx)
		if found = found || some; some && err != nil {
			return true, err
		}
	}
	return found, nil
}

// composed lists the containers that Compose made from files under a folder.
func (e Engine) composed(ctx context.Context) (ids []string, err error) {
	ask := func(args ...string) (string, error) {
		return process.Output(ctx, time.Minute, nil, string(e.Engine), args...)
	}
	out, err := ask("ps", "--all", "--quiet", "--filter", "label="+composeLabel)
	resolved, _ := filepath.EvalSymlinks(e.composedIn)
	for id := range strings.FieldsSeq(out) {
		// One that has just gone has no folder.
		folder, _ := ask("inspect", "--format", `{{index .Config.Labels "`+composeLabel+`"}}`, id)
		if strings.HasPrefix(folder, e.composedIn+"/") || resolved != "" && strings.HasPrefix(folder, resolved+"/") {
			ids = append(ids, id)
		}
	}
	return ids, err
}
