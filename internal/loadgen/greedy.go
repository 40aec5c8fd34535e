package loadgen

import (
	"bytes"
	"cmp"
	"context"
)

// smokeOSL is long enough to show garbage, and short enough that rounding
// seldom sends a sound model another way.
const smokeOSL = 32

// smokePrompts serve as the start of a text and as a message alike. They are
// short, so as to fit any context.
var smokePrompts = []string{
	"The capital of France is",
	"Count upwards: 1, 2, 3, 4,",
	"The days of the week are Monday,",
	"Question: What is 17 + 25?\nAnswer:",
	"def is_even(n):\n    return",
	"Water freezes at a temperature of",
	"In German, \"good morning\" is",
	"The planets, from the Sun outwards:",
}

// Greedy returns the server's greedy answers to the fixed smoke prompts,
// reasoning included. They are asked one at a time and outside the cache, since
// both a batch and a cache change the arithmetic. An empty api means completions.
// A prompt that the server refuses has an empty answer: whether that is a fault
// depends on what the other arm says.
func Greedy(ctx context.Context, server Server, api API) ([]string, error) {
	s, err := open(ctx, server, cmp.Or(api, Completions))
	if err != nil {
		return nil, err
	}
	answers := make([]string, len(smokePrompts))
	for i, prompt := range smokePrompts {
		reply := stream{text: new(bytes.Buffer)}
		switch err := s.ask(ctx, request{prompt: s.prompt(prompt), osl: smokeOSL, mayStop: true, salt: "smoke"}, &reply); {
		case fatal(ctx, err):
			return nil, err
		case err == nil:
			answers[i] = reply.text.String()
		}
	}
	return answers, nil
}
