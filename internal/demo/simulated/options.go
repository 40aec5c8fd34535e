package simulated

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
)

// Options are a server's settings. The zero value is llama-server's defaults.
type Options struct {
	Host   string
	Port   int
	Model  string
	APIKey string

	Slots            int // requests served at once; default 4
	Batch            int // tokens a step; default 2048
	MicroBatch       int // tokens a pass through the model; default 512
	Context          int // tokens of context, shared out among the slots; default 4096
	NoFlashAttention bool
	CacheK, CacheV   CacheType
	Metrics          bool

	// Speed scales the whole cost model; default 1.
	Speed float64
	// TTFT and TPOT, if either is set, replace the cost model: every request
	// has just this timing, however many there are.
	TTFT, TPOT time.Duration
	// Arrival, if set, says when a request came, where that is known better
	// than by when its handler starts.
	Arrival func(*http.Request) time.Time

	Faults
}

// Faults make a server misbehave. A count of 0 is no fault.
type Faults struct {
	NeverReady bool
	DieAfter   int  // requests that it takes before the one that kills it
	HangAfter  int  // requests that it takes before it stops answering
	DieAbove   int  // requests in flight that it survives, as if memory then ran out
	Garbage    bool // whether it repeats one character
	// CompileEvery makes each request of such a number wait for a kernel, and tell Log as vLLM does.
	CompileEvery int
	Log          io.Writer
	// Die, if set, is called once when the server dies. Either way it drops
	// every connection from then on.
	Die func(why string)
}

// CacheType is a data type of the KV cache. The default is f16.
type CacheType string

var cacheTypes = []CacheType{"f32", "f16", "bf16", "q8_0", "q4_0", "q4_1", "iq4_nl", "q5_0", "q5_1"}

func (t CacheType) quantised() bool { return strings.Contains(string(t), "q") }

// flag is one row of the command line. A nil set accepts the flag and ignores it.
type flag struct {
	names string // separated by spaces
	value string // what follows it; empty for a switch
	help  string
	set   func(string) error
}

func (o *Options) flags() []flag {
	const ignored = "accepted, with no effect"
	var unused int
	return []flag{
		{"--host", "HOST", "address to listen on (default 127.0.0.1)", text(&o.Host)},
		{"--port", "PORT", "port to listen on (default 8080)", number(&o.Port)},
		{"-m --model -a --alias", "NAME", "the model's name; no file is read", text(&o.Model)},
		{"--api-key", "KEY", "the key that requests must bring", text(&o.APIKey)},
		{"-np --parallel", "N", "requests served at once (default 4)", number(&o.Slots)},
		{"-b --batch-size", "N", "tokens a step (default 2048)", number(&o.Batch)},
		{"-ub --ubatch-size", "N", "tokens a pass (default 512)", number(&o.MicroBatch)},
		{"-c --ctx-size", "N", "context, shared out among the slots (default 4096)", number(&o.Context)},
		{"-fa --flash-attn", "on|off|auto", "off halves the speed", o.setFlashAttention},
		{"-ctk --cache-type-k", "TYPE", "a quantised type is faster", cacheType(&o.CacheK)},
		{"-ctv --cache-type-v", "TYPE", "a quantised type is faster, and needs flash attention", cacheType(&o.CacheV)},
		{"--metrics", "", "serve /metrics", on(&o.Metrics)},
		{"-t --threads -tb --threads-batch --threads-http", "N", ignored, number(&unused)},
		{"-s --seed -n --predict --n-predict -to --timeout", "N", ignored, number(&unused)},
		{"-cram --cache-ram --cache-reuse --poll --prio", "N", ignored, number(&unused)},
		{"-ngl --gpu-layers --n-gpu-layers", "N", ignored, nil},
		{"--mmap --no-mmap --mlock --warmup --no-warmup", "", ignored, nil},
		{"-cb --cont-batching -kvu --kv-unified -no-kvu --no-kv-unified", "", ignored, nil},
		{"--cache-prompt --no-cache-prompt --jinja --no-jinja", "", ignored, nil},
		{"--webui --no-webui --slots --no-slots --offline --log-disable", "", ignored, nil},
		{"--sim-speed", "FACTOR", "scale the speed", o.setSpeed},
		{"--sim-ttft", "DURATION", "a fixed time to the first token, in place of the cost model", duration(&o.TTFT)},
		{"--sim-tpot", "DURATION", "a fixed time for each further token", duration(&o.TPOT)},
		{"--sim-never-ready", "", "load the model for ever", on(&o.NeverReady)},
		{"--sim-die-after", "N", "exit on the request after the Nth", number(&o.DieAfter)},
		{"--sim-hang-after", "N", "stop answering after N requests", number(&o.HangAfter)},
		{"--sim-die-above", "N", "run out of memory with more than N requests in flight", number(&o.DieAbove)},
		{"--sim-compile-every", "N", "pause on every Nth request, and log a compilation", number(&o.CompileEvery)},
		{"--sim-garbage", "", "answer with one repeated character", on(&o.Garbage)},
	}
}

// Parse reads a command line by llama-server's rules, and refuses it in
// llama-server's words: a value is a word of its own, and the last one wins.
func Parse(args []string) (Options, error) {
	o := Options{Host: "127.0.0.1", Port: 8080}
	flags := o.flags()
	for len(args) > 0 {
		name, value := args[0], ""
		args = args[1:]
		if strings.HasPrefix(name, "--") {
			name = strings.ReplaceAll(name, "_", "-")
		}
		i := slices.IndexFunc(flags, func(f flag) bool { return slices.Contains(strings.Fields(f.names), name) })
		if i < 0 {
			return o, fmt.Errorf("error: invalid argument: %s", name)
		}
		var err error
		switch f := flags[i]; {
		case f.value != "" && len(args) == 0:
			err = errors.New("expected value for argument")
		case f.value != "":
			value, args = args[0], args[1:]
		}
		if err == nil && flags[i].set != nil {
			err = flags[i].set(value)
		}
		if err != nil {
			return o, fmt.Errorf("error while handling argument %q: %w", name, err)
		}
	}
	if o.NoFlashAttention && o.CacheV.quantised() {
		return o, errors.New("error: V cache quantization requires flash_attn")
	}
	return o, nil
}

// Usage lists the flags.
func Usage(w io.Writer) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, f := range new(Options).flags() {
		fmt.Fprintf(table, "  %s %s\t%s\n", strings.ReplaceAll(f.names, " ", ", "), f.value, f.help)
	}
	table.Flush()
}

func text(dst *string) func(string) error {
	return func(s string) error { *dst = s; return nil }
}

func on(dst *bool) func(string) error {
	return func(string) error { *dst = true; return nil }
}

// number takes a negative one, llama-server's "automatic", for the default.
func number(dst *int) func(string) error {
	return func(s string) error {
		n, err := strconv.ParseInt(s, 10, 32)
		if err != nil {
			return fmt.Errorf("%q is not a whole number", s)
		}
		*dst = max(int(n), 0)
		return nil
	}
}

func duration(dst *time.Duration) func(string) error {
	return func(s string) (err error) {
		if *dst, err = time.ParseDuration(s); err != nil || *dst < 0 {
			return fmt.Errorf("%q is not a duration such as 20ms", s)
		}
		return nil
	}
}

func cacheType(dst *CacheType) func(string) error {
	return func(s string) error {
		if *dst = CacheType(s); !slices.Contains(cacheTypes, *dst) {
			return fmt.Errorf("unsupported cache type: %s", s)
		}
		return nil
	}
}

func (o *Options) setFlashAttention(s string) error {
	o.NoFlashAttention = slices.Contains([]string{"off", "disabled", "false", "0"}, s)
	if !o.NoFlashAttention && !slices.Contains([]string{"on", "enabled", "true", "1", "auto", "-1"}, s) {
		return fmt.Errorf("unknown value for --flash-attn: '%s'", s)
	}
	return nil
}

func (o *Options) setSpeed(s string) (err error) {
	if o.Speed, err = strconv.ParseFloat(s, 64); err != nil || !(o.Speed >= 0.001 && o.Speed <= 1e6) {
		return fmt.Errorf("%q is not a factor from 0.001 to 1000000", s)
	}
	return nil
}
