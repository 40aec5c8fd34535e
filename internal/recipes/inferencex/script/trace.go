package script

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"strconv"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// Inputs are what a script is traced with.
type Inputs struct {
	Env map[string]string // any other variable is unset
	// Source returns a script to include, or nil. Its functions are followed
	// only where a condition asks for their answer.
	Source func(path string) *Script
	// Exists answers a file test, if it knows the answer.
	Exists func(path string) (exists, known bool)
}

// Command is a program that a script runs.
type Command struct {
	Words []string
	Line  int
}

// Run is what a script does with one set of inputs.
type Run struct {
	Commands []Command
	Server   *Server // nil if Err is set
	Err      error
	// Digest covers all that the script does, but for its messages and the
	// order of the server's flags.
	Digest [sha256.Size]byte

	entered map[*syntax.IfClause]bool
	doubts  map[string]bool // flags and variables that a doubtful branch touches
}

// answer is an exit status, as far as it is known.
type answer uint8

const (
	yes answer = iota
	no
	unsure
)

func answerOf(b bool) answer {
	if b {
		return yes
	}
	return no
}

func (a answer) not() answer { return [...]answer{no, yes, unsure}[a] }

// jump is a way out of the statements being followed.
type jump uint8

const (
	noJump jump = iota
	continues
	breaks
	returns
	exits
)

type function struct {
	body   *syntax.Stmt
	script *Script
}

type tracer struct {
	Inputs
	run       *Run
	main      *Script
	in        *Script                // the one whose statements are being followed
	vars      map[string]*variable   // nil stands for none
	rebound   []binding              // for the open subshells to undo
	locals    []map[string]*variable // for each call, what its locals hide
	params    []field
	functions map[string]function
	files     map[string][]piece
	out       *[]piece // standard output, where it matters
	digest    hash.Hash
	scratch   []byte
	expander  *expand.Config

	steps, depth int
	subshells    int
	doubt        int            // how many doubtful branches are open
	doubtAt      [exits + 1]int // what doubt was where each jump lands
	doubtedJump  bool           // the current function may have returned already
	asking       bool           // a condition waits for the status
	sawUnknown   bool           // set by the expander
	jump         jump           // in progress
	status       answer         // that return gave
	stdin        func() []piece // the current statement's here-document
	exitAt       string         // the last exit
}

// Trace follows the script.
func (s *Script) Trace(inputs Inputs) *Run {
	t := &tracer{
		Inputs: inputs, main: s, in: s, digest: sha256.New(),
		run:  &Run{entered: map[*syntax.IfClause]bool{}, doubts: map[string]bool{}},
		vars: make(map[string]*variable, 48), functions: make(map[string]function, 64), files: map[string][]piece{},
	}
	t.expander = t.newExpander()
	t.block(s.file.Stmts)
	switch run := t.run; {
	case run.Err != nil:
		run.Server = nil
	case run.Server == nil && t.jump == exits:
		run.Err = fmt.Errorf("it exits at %s before it starts a server", t.exitAt)
	case run.Server == nil:
		run.Err = errors.New("it starts no SGLang, vLLM, TensorRT-LLM or ATOM server itself")
	}
	t.digest.Sum(t.run.Digest[:0])
	return t.run
}

func (t *tracer) fail(format string, args ...any) {
	if t.run.Err == nil {
		t.run.Err = fmt.Errorf(format, args...)
	}
}

func (t *tracer) stopped() bool { return t.jump != noJump || t.steps > maxSteps }

func (t *tracer) spend(steps int) {
	if t.steps += steps; t.steps > maxSteps {
		t.fail("it takes over %d steps to follow", maxSteps)
	}
}

func (t *tracer) block(stmts []*syntax.Stmt) answer {
	status := yes
	for _, stmt := range stmts {
		if t.stopped() {
			break
		}
		status = t.statement(stmt)
	}
	return status
}

func (t *tracer) statement(stmt *syntax.Stmt) answer {
	t.spend(1)
	if len(stmt.Redirs) > 0 {
		defer t.redirect(stmt.Redirs)()
	}
	status := t.command(stmt.Cmd)
	if stmt.Negated {
		return status.not()
	}
	return status
}

func (t *tracer) command(cmd syntax.Command) answer {
	switch c := cmd.(type) {
	case *syntax.CallExpr:
		return t.call(c)
	case *syntax.DeclClause:
		t.declare(c)
	case *syntax.Block:
		return t.block(c.Stmts)
	case *syntax.Subshell:
		return t.subshell(c.Stmts)
	case *syntax.IfClause:
		return t.ifClause(c)
	case *syntax.CaseClause:
		return t.caseClause(c)
	case *syntax.BinaryCmd:
		return t.binary(c)
	case *syntax.ForClause:
		t.forClause(c)
	case *syntax.WhileClause:
		t.whileClause(c)
	case *syntax.TestClause:
		return t.test(c.X)
	case *syntax.ArithmCmd:
		return t.nonZero(c.X)
	case *syntax.LetClause:
		for _, x := range c.Exprs {
			t.nonZero(x)
		}
	case *syntax.TimeClause:
		if c.Stmt != nil {
			return t.statement(c.Stmt)
		}
	case *syntax.FuncDecl:
		if c.Name != nil {
			t.functions[c.Name.Value] = function{c.Body, t.in}
		}
	}
	return yes
}

func (t *tracer) ask(stmts ...*syntax.Stmt) answer {
	defer restore(&t.asking, true)()
	return t.block(stmts)
}

// restore sets a variable until the returned function is called.
func restore[T any](variable *T, value T) func() {
	old := *variable
	*variable = value
	return func() { *variable = old }
}

// doubtfully follows statements that may or may not run.
func (t *tracer) doubtfully(stmts ...*syntax.Stmt) answer {
	defer restore(&t.doubt, t.doubt+1)()
	t.block(stmts)
	return unsure
}

// leave starts a jump, unless it is doubtful whether the script comes here.
func (t *tracer) leave(j jump) {
	if j == exits && t.doubtedJump {
		// As after a loop that polls: the run that goes on is one that returned earlier.
		j = returns
	}
	if t.doubt == t.doubtAt[j] {
		t.jump = j
	} else if j == returns {
		t.doubtedJump = true
	}
}

func (t *tracer) ifClause(c *syntax.IfClause) answer {
	if c == nil {
		return yes
	}
	switch t.ask(c.Cond...) {
	case yes:
		t.run.entered[c] = true
		return t.block(c.Then)
	case no:
		return t.ifClause(c.Else)
	default:
		t.doubtfully(c.Then...)
		defer restore(&t.doubt, t.doubt+1)()
		t.ifClause(c.Else)
		return unsure
	}
}

func (t *tracer) caseClause(c *syntax.CaseClause) answer {
	subject := t.join(c.Word)
	doubted := false
	for _, item := range c.Items {
		matched := no
		for _, pattern := range item.Patterns {
			matched = or(matched, t.matches(subject, pattern))
		}
		switch {
		case matched == no:
		case matched == unsure || doubted:
			doubted = true
			t.doubtfully(item.Stmts...)
		default:
			return t.block(item.Stmts)
		}
	}
	return yes
}

func or(a, b answer) answer {
	switch {
	case a == yes || b == yes:
		return yes
	case a == no && b == no:
		return no
	}
	return unsure
}

func (t *tracer) binary(c *syntax.BinaryCmd) answer {
	if c.Op != syntax.AndStmt && c.Op != syntax.OrStmt {
		var piped []piece
		undo := restore(&t.out, &piped)
		t.subshell([]*syntax.Stmt{c.X})
		undo()
		t.subshell([]*syntax.Stmt{c.Y})
		return unsure
	}
	left := t.ask(c.X)
	switch {
	case t.stopped():
		return left
	case left == unsure:
		defer restore(&t.doubt, t.doubt+1)()
		if right := t.statement(c.Y); (right == no) == (c.Op == syntax.AndStmt) {
			return right
		}
		return unsure
	case (left == yes) == (c.Op == syntax.AndStmt):
		return t.statement(c.Y)
	}
	return left
}

// iterate follows a loop's body once, and reports whether to go on.
func (t *tracer) iterate(body []*syntax.Stmt) bool {
	defer restore(&t.doubtAt[breaks], t.doubt)()
	defer restore(&t.doubtAt[continues], t.doubt)()
	t.spend(1)
	t.block(body)
	broke := t.jump == breaks
	if broke || t.jump == continues {
		t.jump = noJump
	}
	return !broke && !t.stopped()
}

// loop follows a body for as long as a condition holds, or once if that is unsure.
func (t *tracer) loop(holds func() answer, body []*syntax.Stmt, after func()) {
	for {
		commands, status := len(t.run.Commands), holds()
		if status == unsure {
			defer restore(&t.doubt, t.doubt+1)()
			t.iterate(body)
			return
		}
		if status == no || !t.iterate(body) {
			return
		}
		// A loop that sleeps waits for the machine, and its rounds are all alike.
		for _, c := range t.run.Commands[commands:] {
			if c.Words[0] == "sleep" {
				return
			}
		}
		after()
	}
}

func (t *tracer) whileClause(c *syntax.WhileClause) {
	t.loop(func() answer {
		if c.Until {
			return t.ask(c.Cond...).not()
		}
		return t.ask(c.Cond...)
	}, c.Do, func() {})
}

func (t *tracer) forClause(c *syntax.ForClause) {
	switch loop := c.Loop.(type) {
	case *syntax.CStyleLoop:
		t.nonZero(loop.Init)
		t.loop(func() answer { return t.nonZero(loop.Cond) }, c.Do, func() { t.nonZero(loop.Post) })
	case *syntax.WordIter:
		items := t.params
		if loop.InPos.IsValid() {
			items = t.fields(loop.Items...)
		}
		t.loop(func() answer {
			if len(items) == 0 {
				return no
			}
			item := items[0]
			item.unknown = item.unknown || expandsFurther(item)
			t.store(loop.Name.Value, &variable{pieces: []piece{{text: item.text, unknown: item.unknown}}})
			if items = items[1:]; item.unknown {
				return unsure
			}
			return yes
		}, c.Do, func() {})
	}
}

func (t *tracer) nonZero(x syntax.ArithmExpr) answer {
	if x == nil {
		return yes
	}
	n, known := t.arithmetic(x)
	if !known {
		return unsure
	}
	return answerOf(n != 0)
}

func returned(args []field) answer {
	if len(args) == 0 || args[0].unknown {
		return unsure
	}
	n, err := strconv.Atoi(args[0].text)
	return answerOf(err == nil && n == 0)
}
