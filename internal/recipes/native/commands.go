package native

import (
	"regexp"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"nightjar/internal/recipes/deploy"
)

var (
	usesPort  = regexp.MustCompile(`\$\{?PORT\b`)
	usesModel = regexp.MustCompile(`\$\{?MODEL\b`)
)

// checkCommands parses serve, script and eval.
func (r *recipe) checkCommands(rd *reader) error {
	for _, key := range []string{"serve", "script", "eval"} {
		n := r.top.Field(key)
		script, err := deploy.ParseShell(n.Text())
		switch {
		case err != nil:
			return n.Errorf("this is not a shell command (%v); check its quotes", err)
		case len(script.Stmts) == 0 && strings.TrimSpace(n.Text()) != "":
			return n.Errorf("this is only a comment; write a command")
		case len(script.Stmts) == 0:
			continue
		case key == "serve" && !appendable(script.Stmts[len(script.Stmts)-1]):
			return n.Errorf("flags are appended to this command, so the server must come last; remove the pipe, & or block after it (Nightjar keeps the log)")
		}
		if call, ok := script.Stmts[0].Cmd.(*syntax.CallExpr); ok && len(call.Args) > 0 && strings.HasPrefix(call.Args[0].Lit(), "./") {
			// A server's program may be built or lie in the image; a script is committed.
			if err := rd.regular(cleanPath(call.Args[0].Lit())); err != nil && key != "serve" {
				r.warn(n.Errorf("%v", err))
			}
		}
	}
	return nil
}

// appendable reports whether words after a statement become arguments of its
// last command, and that command runs in the foreground.
func appendable(s *syntax.Stmt) bool {
	for _, redirect := range s.Redirs {
		if redirect.Hdoc != nil {
			return false
		}
	}
	switch cmd := s.Cmd.(type) {
	case *syntax.CallExpr:
		return !s.Background && len(cmd.Args) > 0
	case *syntax.BinaryCmd:
		return !s.Background && cmd.Op == syntax.AndStmt && appendable(cmd.Y)
	default:
		return false
	}
}

// serveLine returns serve, ready to have flags appended.
func (r *recipe) serveLine() string {
	if r.asDeployed {
		return r.Serve
	}
	script, err := deploy.ParseShell(r.Serve)
	if err != nil || len(script.Stmts) == 0 {
		return ""
	}
	last := script.Stmts[len(script.Stmts)-1]
	line := strings.TrimRight(r.Serve[:min(int(last.End().Offset()), len(r.Serve))], " \n\\")
	if last.Semicolon.IsValid() {
		line = strings.TrimSpace(r.Serve[:last.Semicolon.Offset()])
	}
	if engine, _ := r.serve().Program(); engine != "" && !usesPort.MatchString(line) {
		line += ` --port "$PORT"`
	}
	return line
}

// namesModel reports whether serve says which model to load.
func (r *recipe) namesModel() bool {
	if r.asDeployed {
		return r.loadsModel
	}
	return usesModel.MatchString(r.Serve) || deploy.ModelIn(r.serve()) != ""
}
