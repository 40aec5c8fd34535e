package worker

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"nightjar/internal/recipes/native"
	"nightjar/internal/runners/neighbour"
	"nightjar/internal/runners/process"
	"nightjar/tuner"
)

// A measured server may have lost its key, so it listens on loopback only. It
// is told to, and then watched: one that listens elsewhere is stopped.

const loopback = "127.0.0.1"

var (
	// engineCommand matches the programs that are known to take --host.
	engineCommand = regexp.MustCompile(`\b(vllm serve|vllm\.entrypoints|sglang\.launch_server|sglang serve|` +
		`trtllm-serve|llama-server|atom\.entrypoints)\b`)
	// otherNetwork matches what starts a server whose loopback is not this machine's.
	otherNetwork = regexp.MustCompile(`(?m)^[^#\n]*\b((docker|podman) run\b(.|\\\n)*\s(-p|--publish)\b|(ssh|sbatch|kubectl) )`)

	addressName = regexp.MustCompile(`(?i)(^|[-_])(host|hostname|bind|listen|addr|address|ip)$`)
	everywhere  = regexp.MustCompile(`^(0\.0\.0\.0|\[::\]|::$|\*$)`)
	// hostInLine matches a flag or a variable of a command line that asks for every interface.
	hostInLine = regexp.MustCompile(`(?i)((?:--(?:host|hostname|bind|listen|address)[= ]+|(?:\b|_)HOST=)["']?)(?:0\.0\.0\.0|\[::\])`)
)

// maxWrapper is the size of the largest file that is read to see what it starts.
const maxWrapper = 1 << 20

// commandText returns the command that starts the server, with the committed files that it names.
func (l *launch) commandText() string {
	texts := []string{l.recipe.Serve + l.recipe.Script}
	for word := range strings.FieldsSeq(texts[0]) {
		path := filepath.Join(l.dir.Checkout(l.Launch), word)
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Size() <= maxWrapper {
			text, _ := os.ReadFile(path) // the watch covers what cannot be read
			texts = append(texts, string(text))
		}
	}
	return strings.Join(texts, "\n")
}

// confine returns a stage whose flags and variables ask for loopback. --host is
// added only where the server is known to take it or to need it.
func (l *launch) confine(s stage) stage {
	text := l.commandText()
	if otherNetwork.MatchString(text) {
		return s
	}
	l.recipe.Serve = hostInLine.ReplaceAllString(l.recipe.Serve, "${1}"+loopback)
	l.recipe.Script = hostInLine.ReplaceAllString(l.recipe.Script, "${1}"+loopback)
	takesHost := l.needsHost || engineCommand.MatchString(text)
	s.Setup = l.onLoopback(s.Setup, takesHost)
	s.steps = slices.Clone(s.steps)
	for i := range s.steps {
		s.steps[i].setup = l.onLoopback(s.steps[i].setup, takesHost)
	}
	return s
}

func (l *launch) onLoopback(s native.Setup, takesHost bool) native.Setup {
	s.Env = maps.Clone(s.Env)
	for name, value := range s.Env {
		if addressName.MatchString(name) {
			s.Env[name] = everywhere.ReplaceAllString(value, loopback)
		}
	}
	s.Args = slices.Clone(s.Args)
	for i, word := range s.Args {
		if name, value, joined := strings.Cut(word, "="); joined && strings.HasPrefix(name, "-") {
			s.Args[i] = name + "=" + confined(name, value)
		} else if i > 0 && strings.HasPrefix(s.Args[i-1], "-") && !strings.HasPrefix(word, "-") {
			s.Args[i] = confined(s.Args[i-1], word)
		}
	}
	if host := flagValue(l.words(s), "--host"); host != loopback && (takesHost || host != "") {
		s.Args = append(s.Args, "--host", loopback) // the last one wins, over a configuration file too
	}
	return s
}

// confined returns the value that a flag is launched with.
func confined(flag, value string) string {
	switch {
	case flag == "--host":
		return loopback
	case addressName.MatchString(flag):
		return everywhere.ReplaceAllString(value, loopback)
	}
	return value
}

// errExposed marks the fault of a server that listens beyond loopback.
var errExposed = errors.New("the server is exposed")

// checkLoopback returns a fault if other machines could reach a port.
func checkLoopback(port int) error {
	address, exposed, err := process.Exposed(port)
	if err != nil {
		return fmt.Errorf("cannot tell where the server listens: %w", err)
	} else if !exposed {
		return nil
	}
	return errors.Join(errExposed, faultf(tuner.NoStart, "the server listened on %s, where other machines can reach it, "+
		"and was stopped; have it listen on %s, or pass on the flag --host", address, loopback))
}

// watchPort returns a context that ends, with a fault, once a port is exposed.
func watchPort(ctx context.Context, port int) (context.Context, context.CancelFunc) {
	ctx, stop := context.WithCancelCause(ctx)
	go func() {
		start := time.Now()
		for process.Pause(ctx, min(max(time.Since(start)/20, 50*time.Millisecond), time.Second)) == nil {
			// A table that cannot be read fails the check after each point.
			if err := checkLoopback(port); errors.Is(err, errExposed) {
				stop(err)
			}
		}
	}()
	return ctx, func() { stop(nil) }
}

// runConfined runs a stage. An unknown server that turns out to listen beyond
// loopback is started once more, with --host, as are the job's later ones.
func (l *launch) runConfined(ctx context.Context, s stage) error {
	measured := slices.Clone(l.result.Measurements)
	first := l.confine(s)
	exposed := l.runStage(ctx, first)
	if !errors.Is(exposed, errExposed) {
		return exposed
	}
	l.result.Measurements = measured
	l.needsHost = true
	second := l.confine(s)
	if second.SameServer(first.Setup) {
		return exposed
	}
	l.log.notef("the server listens beyond loopback, so it is started again with --host")
	if err := l.endAll(); err != nil {
		return err
	}
	if err := neighbour.AwaitIdle(ctx, l.watched, l.GPUs); err != nil {
		return err
	}
	err := l.runStage(ctx, second)
	if err != nil && len(l.result.Measurements) == len(measured) { // it does not take the flag, or does not heed it
		l.needsHost = false
		return exposed
	}
	return err
}
