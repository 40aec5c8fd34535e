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
	"strconv"
	"strings"
	"time"

	"nightjar/internal/recipes/native"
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
	if otherNetwork.MatchString(l.command) {
		return s
	}
	l.recipe.Serve = hostInLine.ReplaceAllString(l.recipe.Serve, "${1}"+loopback)
	l.recipe.Script = hostInLine.ReplaceAllString(l.recipe.Script, "${1}"+loopback)
	takesHost := l.needsHost || engineCommand.MatchString(l.command)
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

var (
	// enginePorts are where servers listen unless they are told otherwise.
	enginePorts = []int{8000, 8080, 30000}
	// portInLine matches the port that a server is told, and not those between its ranks, such as --nccl-port.
	portInLine = regexp.MustCompile(`\s--(?:port[= ]|(?:host|bind|listen|address)[= ]\S*:)(\d+)\b`)
	// published matches the port of this machine at which a container is to be reached.
	published = regexp.MustCompile(`(?m)^[^#\n]*?\s(?:-p|--publish)[= ]+["']?(?:0\.0\.0\.0:)?(\d+):\d`)
)

func namesPort(pattern *regexp.Regexp, text string, port int) bool {
	return slices.ContainsFunc(pattern.FindAllStringSubmatch(text, -1), func(m []string) bool {
		return m[1] == strconv.Itoa(port)
	})
}

// serves reports whether a listener is one of the job's servers. A script need not use $PORT, and a proxy has others
// behind it. The ports between an engine's ranks take no requests, and some cannot be confined.
func (w *worker) serves(l process.Listener) bool {
	if known, ok := w.servers.Load(l); ok {
		return known.(bool)
	}
	command, owned := w.Mark.Owner(l)
	is := owned && (slices.Contains(enginePorts, l.Port) || namesPort(portInLine, command, l.Port))
	w.servers.Store(l, is)
	return is
}

// checkLoopback returns a fault if other machines could reach the server at a port, or another of the job's.
func (l *launch) checkLoopback(port int) error {
	exposed, err := process.Exposed()
	if err != nil {
		return fmt.Errorf("cannot tell where the server listens: %w", err)
	}
	for _, e := range exposed {
		remedy := "have it listen on " + loopback + ", or pass on the flag --host"
		if namesPort(published, l.command, e.Port) {
			remedy = fmt.Sprintf("publish it with -p %s:%d:PORT", loopback, e.Port)
		} else if e.Port != port && !l.serves(e) {
			continue
		}
		return errors.Join(errExposed, faultf(tuner.NoStart, "the server listened on %s, port %d, where other machines "+
			"can reach it, and was stopped; %s", e.Address, e.Port, remedy))
	}
	return nil
}

// watchPorts returns a context that ends, with a fault, once a server is exposed.
func (l *launch) watchPorts(ctx context.Context, port int) (context.Context, context.CancelFunc) {
	ctx, stop := context.WithCancelCause(ctx)
	go func() {
		start := time.Now()
		for process.Pause(ctx, min(max(time.Since(start)/20, 50*time.Millisecond), time.Second)) == nil {
			// A table that cannot be read fails the check after each point.
			if err := l.checkLoopback(port); errors.Is(err, errExposed) {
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
	if err := l.clear(ctx); err != nil {
		return err
	}
	err := l.runStage(ctx, second)
	failed := err != nil && !errors.Is(err, errCompiled)
	if failed && len(l.result.Measurements) == len(measured) { // it does not take the flag, or does not heed it
		l.needsHost = false
		return exposed
	}
	return err
}
