package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/spf13/cobra"

	"nightjar/internal/input"
	"nightjar/internal/loadgen"
	"nightjar/policies"
)

func newBenchCommand(a *app) *cobra.Command {
	// A fresh seed keeps a second run out of the first one's prefix cache.
	cfg := loadgen.Config{Seed: uint64(rand.Int32())}
	cmd := &cobra.Command{
		Use:   "bench --url URL (--isl N --osl N | --dataset FILE) (--concurrency N | --request-rate R)",
		Short: "Measure an OpenAI-compatible server under streaming load",
		Long: `Measure an OpenAI-compatible server under streaming load.

The figures mean what vllm bench serve means by them, and are the whole
server's, not per GPU. A server that hangs, goes away or completes no request
ends the command with status 1.`,
		Example: `  nightjar bench --url http://127.0.0.1:8000 --isl 1k --osl 1k --concurrency 64
  nightjar bench --url http://127.0.0.1:8000 --dataset traffic.jsonl --request-rate 8 --limit ttft=2s`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return bench(cmd, a, cfg) },
	}
	w, flags := &cfg.Workload, cmd.Flags()
	flags.SortFlags = false
	count := func(dst *int, name, usage string) { flags.Func(name, usage, parseInto(dst, input.Count)) }
	flags.StringVar(&cfg.URL, "url", "", "the server's root `URL`")
	flags.StringVar(&cfg.Model, "model", "", "the model's `NAME` (default: the first that the server lists)")
	flags.Func("api", "the `ROUTE`: completions or chat (default completions, or chat for a dataset of chats)", func(s string) error { return w.API.UnmarshalText([]byte(s)) })
	flags.StringVar(&cfg.APIKeyEnv, "api-key-env", "", "`NAME` of the environment variable that holds the API key")
	count(&w.ISL, "isl", "`N` tokens in each prompt")
	count(&w.OSL, "osl", "`N` tokens in each output")
	flags.StringVar(&w.Dataset, "dataset", "", "JSON, CSV or text `FILE` of prompts or chats, in place of --isl")
	count(&cfg.Concurrency, "concurrency", "`N` requests in flight; with --request-rate, the most")
	flags.Func("request-rate", "`R` requests a second, with Poisson arrivals", parseInto(&cfg.Rate, input.Number))
	count(&w.Requests, "requests", "measure `N` requests (default 10 for each in flight, or a minute's worth at the rate)")
	count(&cfg.Warmup, "warmup", "send `N` unmeasured requests first")
	flags.Func("distribution", "`SHAPE` of the lengths: uniform (default), normal or lognormal", func(s string) error { return w.Distribution.UnmarshalText([]byte(s)) })
	flags.Func("isl-spread", "vary prompt lengths by this `SHARE`, such as 20%", parseInto(&w.ISLSpread, policies.ParseFraction))
	flags.Func("osl-spread", "vary output lengths by this `SHARE`", parseInto(&w.OSLSpread, policies.ParseFraction))
	count(&w.MaxISL, "max-isl", "cut varied prompt lengths at `N`")
	count(&w.MaxOSL, "max-osl", "cut output lengths at `N`")
	count(&w.SharedPrefix, "shared-prefix", "start prompts with the same `N` tokens")
	count(&w.Prefixes, "prefixes", "use `N` different shared prefixes (default 1)")
	flags.Func("limit", "count goodput within `LATENCY=TIME`, such as ttft=2s; repeats (default: the settings' verdict.limits)", cfg.AddLimit)
	flags.Uint64Var(&cfg.Seed, "seed", cfg.Seed, "send the same requests as another run with seed `N` (default: a new one)")
	flags.Lookup("seed").DefValue = "0"
	flags.BoolVar(&cfg.EveryChunk, "every-chunk", false, "take ITL from every stream even at 128 and more, at several times the CPU")
	flags.DurationVar(&cfg.Stall, "stall", loadgen.DefaultStall, "give up if no stream has output for this `TIME`")
	flags.DurationVar(&cfg.Timeout, "timeout", loadgen.DefaultTimeout, "give up if one request takes this `TIME`")
	flags.Bool("capacity", false, "search from the given load for the heaviest that keeps each --limit, such as p99_ttft=2s")
	_ = cmd.MarkFlagRequired("url")
	return cmd
}

// parseInto makes a flag of a parser.
func parseInto[T any](dst *T, parse func(string) (T, error)) func(string) error {
	return func(text string) (err error) {
		*dst, err = parse(text)
		return err
	}
}

func bench(cmd *cobra.Command, a *app, cfg loadgen.Config) error {
	if cmd.Flags().Changed("requests") && cfg.Workload.Requests == 0 {
		return input.Errorf("--requests is 0; write at least 1")
	}
	if wrong, ok := errors.AsType[input.FieldError](cfg.Validate()); ok {
		return input.Errorf("--%s %s", strings.ReplaceAll(wrong.Key, "_", "-"), wrong.Problem)
	}
	if cfg.Limits == nil {
		settings, err := a.config()
		if err != nil {
			return err
		}
		cfg.Limits = settings.Verdict.Limits
	}
	if search, _ := cmd.Flags().GetBool("capacity"); search {
		return benchCapacity(cmd.Context(), a, cfg)
	}
	if isTerminal(a.terminal) {
		cfg.Progress = func(p loadgen.Progress) { fmt.Fprint(a.stderr, eraseLine, p) }
	}
	result, err := loadgen.Run(cmd.Context(), cfg)
	if cfg.Progress != nil {
		fmt.Fprint(a.stderr, eraseLine)
	}
	if input.IsError(err) {
		return err
	}
	for _, warning := range result.Warnings {
		fmt.Fprintln(a.stderr, "warning:", warning)
	}
	if errors.Is(err, loadgen.ErrHung) {
		err = fmt.Errorf("%w; if it is only slow, raise --stall or --timeout", err)
	}
	return errors.Join(err, show(a, result, result.Print))
}
