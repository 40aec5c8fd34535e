package loadgen

import (
	"context"
	"encoding/json"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
)

// words are common enough to be one token in nearly any vocabulary, and all of
// one length, so that they also cost the same in a vocabulary of bytes.
var words = strings.Fields(`
	act add age ago aid aim air all and any arm art ask bad bag bar bed bet big bit box boy bus but buy
	can cap car cat cup cut day did die dog dry due ear eat egg end era eye fan far fat fee few fit fix
	fly for fun gap gas get got gun guy had has hat her him his hit hot how ice ill its job joy key kid
	law lay led leg let lie lot low mad man map may men met mix net new nor not now odd off oil old one
	our out own pay per pop put ran raw red rid row run sad sat saw say sea see set she sit six sky son
	sum sun tag tax tea ten the tie tip too top try two use van via war was way web who why win won yes
	yet you`)

// wordBytes is the length of a word with its space.
const wordBytes = 4

// vocabulary makes prompts of an exact length out of random pieces: token ids
// where the server gives and takes them, and otherwise words.
type vocabulary struct {
	pieces   []string
	ids      bool
	cost     float64 // tokens a piece
	overhead float64 // tokens that the server adds to a prompt
}

// learnVocabulary finds out how the server counts, from its tokenizer if it
// has one, and from the counts that it reports for two short prompts.
func learnVocabulary(ctx context.Context, s *session) (vocabulary, error) {
	tokens, err := s.tokenize(ctx, sampleText())
	if err != nil {
		return vocabulary{}, err
	}
	slices.Sort(tokens)
	tokens = slices.Compact(tokens)
	if s.api == Completions && len(tokens) >= 16 {
		v := vocabulary{ids: true, cost: 1}
		for _, id := range tokens {
			v.pieces = append(v.pieces, strconv.Itoa(id))
		}
		const length = 4
		counted, err := s.probe(ctx, request{prompt: v.join(s, v.pieces[:length], 0)})
		if err != nil || counted >= length {
			v.overhead = float64(counted - length)
			return v, err
		}
	}
	v := vocabulary{pieces: words, cost: 1}
	if len(tokens) > 0 {
		if v.pieces, err = evenWords(ctx, s); err != nil {
			return v, err
		}
	}
	return v, v.calibrate(ctx, s)
}

// sampleText is the words, and enough made-up ones to draw thousands of
// distinct tokens from a real vocabulary, none of them special.
func sampleText() string {
	const consonants, vowels = "bcdfghklmnprstvw", "aeiou"
	rng := rand.New(rand.NewPCG(1, 1))
	text := []byte(strings.Join(words, " "))
	for range 2000 {
		text = append(text, ' ')
		for i := range 3 + rng.IntN(5) {
			letters := []string{consonants, vowels}[i%2]
			text = append(text, letters[rng.IntN(len(letters))])
		}
	}
	return string(text)
}

// evenWords returns the words that cost as many tokens as "the" does.
func evenWords(ctx context.Context, s *session) ([]string, error) {
	var failure error
	count := func(list ...string) int {
		if failure != nil {
			return 0
		}
		var tokens []int
		tokens, failure = s.tokenize(ctx, "the "+strings.Join(list, " "))
		return len(tokens)
	}
	cost := count("the", "the") - count("the")
	base := count("the") - cost
	var keep func(list []string) []string
	keep = func(list []string) []string {
		switch {
		case count(list...) == base+cost*len(list):
			return list
		case len(list) == 1:
			return nil
		}
		return slices.Concat(keep(list[:len(list)/2]), keep(list[len(list)/2:]))
	}
	if even := keep(words); len(even) >= len(words)/4 {
		return even, failure
	}
	return words, failure
}

// calibrate fits a line through the lengths of two prompts. With no usable
// answer, a word stays one token.
func (v *vocabulary) calibrate(ctx context.Context, s *session) error {
	const short, long = 2, 10
	a, err := s.probe(ctx, request{prompt: v.join(s, v.pieces[:short], 0)})
	if err != nil || a == 0 {
		return err
	}
	b, err := s.probe(ctx, request{prompt: v.join(s, v.pieces[short:short+long], 0)})
	if b > a {
		v.cost = float64(b-a) / (long - short)
		v.overhead = float64(a) - short*v.cost
	}
	return err
}

// leastPieces keeps prompts distinct where a chat template takes up the whole length.
const leastPieces = 2

// prompt returns a prompt of so many tokens, of which the first shared are
// drawn from group and the rest from own.
func (v vocabulary) prompt(s *session, tokens, shared int, group, own *rand.Rand) json.RawMessage {
	common := int(float64(shared) / v.cost)
	return v.draw(s, tokens, func(piece, count int) *rand.Rand {
		if piece < min(common, count-1) {
			return group
		}
		return own
	})
}

// draw returns a prompt of so many tokens. source is asked, in order, where each of its pieces comes from.
func (v vocabulary) draw(s *session, tokens int, source func(piece, count int) *rand.Rand) json.RawMessage {
	room := float64(tokens) - v.overhead
	count, letters := int(math.Round(room/v.cost)), 0
	if v.cost >= wordBytes {
		// Every letter is a token, so letters can make up the remainder.
		count = int(room / v.cost)
		letters = int(room - float64(count)*v.cost)
	}
	if count < 1 {
		count, letters = leastPieces, 0
	}
	pieces := make([]string, count)
	for i := range pieces {
		pieces[i] = v.pieces[source(i, count).IntN(len(v.pieces))]
	}
	return v.join(s, pieces, letters)
}

func (v vocabulary) join(s *session, pieces []string, letters int) json.RawMessage {
	if v.ids {
		list := append(make([]byte, 0, 7*len(pieces)), '[')
		for _, id := range pieces {
			list = append(append(list, id...), ',')
		}
		return append(list[:len(list)-1], ']')
	}
	return s.prompt(strings.Join(pieces, " ") + strings.Repeat("s", letters))
}
