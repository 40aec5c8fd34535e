// Package advisor asks an LLM, through any OpenAI-compatible server, for changes
// worth measuring and for repairs.
//
// The model gets no tools. Nothing of its answer is kept but settings and their
// values, which the caller checks like any other change.
package advisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/sashabaranov/go-openai"

	"nightjar/agent/seam"
	"nightjar/internal/lookup"
	"nightjar/internal/report"
	"nightjar/policies"
)

const (
	// leastAnswer is the fewest tokens with which a question is worth asking.
	leastAnswer = 200
	// mostBody bounds every reply, release notes included.
	mostBody = 8 << 20
	// tries allows for one refused response format and one transient fault.
	tries = 3
)

// Client is a seam.Advisor.
type Client struct {
	cfg   policies.Advisor
	http  *http.Client
	pause time.Duration // before a request is repeated
}

// New returns a client. It reads its key from the environment at each question.
func New(cfg policies.Advisor) *Client {
	defaults := policies.Default().Advisor
	cfg.AnswerTokens = cmp.Or(cfg.AnswerTokens, defaults.AnswerTokens)
	cfg.Timeout = cmp.Or(cfg.Timeout, defaults.Timeout)
	bounded := lookup.Bounded{Next: http.DefaultTransport, Timeout: cfg.Timeout, Bytes: mostBody}
	return &Client{cfg: cfg, http: &http.Client{Transport: bounded}, pause: time.Second}
}

// Advise asks one question, within the question's tokens and the timeout.
func (c *Client) Advise(ctx context.Context, q seam.Question) (seam.Advice, error) {
	key := strings.TrimSpace(os.Getenv(c.cfg.APIKeyEnv))
	switch {
	case c.cfg.Model == "":
		return seam.Advice{}, errors.New("advisor.model is not set")
	case key == "" && c.cfg.APIKeyEnv != "":
		return seam.Advice{}, fmt.Errorf("%s, which advisor.api_key_env names, is not set", c.cfg.APIKeyEnv)
	case key == "" && c.cfg.BaseURL == "":
		return seam.Advice{}, errors.New("there is no key; set advisor.api_key_env, or advisor.base_url for a server that needs none")
	}
	ctx, cancel := context.WithTimeout(ctx, c.cfg.Timeout)
	defer cancel()

	hide := redactor(q.Recipe, key)
	// Release notes are a help, not a need.
	notes, notesErr := c.releaseNotes(ctx, q.Recipe.Engine)
	prompt := writePrompt(q, notes, hide)
	asked := tokensIn(instructions) + tokensIn(prompt)
	room := min(q.Tokens-asked, c.cfg.AnswerTokens)
	if room < min(leastAnswer, c.cfg.AnswerTokens) {
		return seam.Advice{}, fmt.Errorf("the question needs about %d tokens and %d are left; raise advisor.tokens", asked+leastAnswer, q.Tokens)
	}

	reply, err := c.complete(ctx, key, prompt, room)
	advice := seam.Advice{Model: modelName(reply.Model, c.cfg.Model), Tokens: spent(reply, err, asked, room)}
	if notesErr != nil {
		advice.Warnings = append(advice.Warnings, hide.Replace("went without release notes: "+notesErr.Error()))
	}
	if err == nil {
		advice.Changes, err = changesIn(reply)
	}
	if err != nil {
		// A server may quote the key that it refuses.
		return advice, errors.New(report.Clip(strings.Join(strings.Fields(hide.Replace(err.Error())), " "), 400))
	}
	return advice, nil
}

// BaseURL returns the root of the API that is asked.
func (c *Client) BaseURL() string {
	return cmp.Or(strings.TrimRight(c.cfg.BaseURL, "/"), openai.DefaultConfig("").BaseURL)
}

func (c *Client) api(key string) *openai.Client {
	config := openai.DefaultConfig(key)
	config.BaseURL, config.HTTPClient = c.BaseURL(), c.http
	return openai.NewClientWithConfig(config)
}

// Models lists what the server serves, which costs no tokens. Its error may quote the key.
func (c *Client) Models(ctx context.Context, key string) ([]string, error) {
	list, err := c.api(key).ListModels(ctx)
	var models []string
	for _, m := range list.Models {
		models = append(models, m.ID)
	}
	return models, err
}

func (c *Client) complete(ctx context.Context, key, prompt string, room int) (reply openai.ChatCompletionResponse, err error) {
	request := c.request(prompt, room)
	for try := 1; ; try++ {
		reply, err = c.api(key).CreateChatCompletion(ctx, request)
		switch status := Status(err); {
		case status == http.StatusBadRequest && request.MaxCompletionTokens == 0 &&
			strings.Contains(err.Error(), "max_completion_tokens"):
			// A reasoning model under a name of its owner's choosing.
			useNewerField(&request, room)
			try--
		case try == tries:
			return reply, err
		case (status == http.StatusBadRequest || status == http.StatusUnprocessableEntity) && request.ResponseFormat != nil:
			request.ResponseFormat = nil // not every server takes one
		case status == http.StatusTooManyRequests || status >= http.StatusInternalServerError:
			select {
			case <-time.After(c.pause):
			case <-ctx.Done():
				return reply, err
			}
		default:
			return reply, err
		}
	}
}

// request leaves the temperature alone, since reasoning models refuse most.
func (c *Client) request(prompt string, room int) openai.ChatCompletionRequest {
	request := openai.ChatCompletionRequest{Model: c.cfg.Model, MaxTokens: room, Messages: []openai.ChatCompletionMessage{
		{Role: openai.ChatMessageRoleSystem, Content: instructions},
		{Role: openai.ChatMessageRoleUser, Content: prompt},
	}}
	// The library refuses the older field by the model's name, on any server.
	if c.cfg.TokenField == policies.MaxCompletionTokens || openai.NewReasoningValidator().Validate(request) != nil {
		useNewerField(&request, room)
	}
	switch c.cfg.Format {
	case policies.TextAnswer:
	case policies.ObjectAnswer:
		request.ResponseFormat = &openai.ChatCompletionResponseFormat{Type: openai.ChatCompletionResponseFormatTypeJSONObject}
	default:
		request.ResponseFormat = &openai.ChatCompletionResponseFormat{
			Type:       openai.ChatCompletionResponseFormatTypeJSONSchema,
			JSONSchema: &openai.ChatCompletionResponseFormatJSONSchema{Name: "changes", Schema: answerSchema(), Strict: true},
		}
	}
	return request
}

func useNewerField(request *openai.ChatCompletionRequest, room int) {
	request.MaxTokens = 0 //nolint:staticcheck // many servers know only the older field
	request.MaxCompletionTokens = room
}

// Status returns the HTTP status with which a server refused, or 0.
func Status(err error) int {
	if e, ok := errors.AsType[*openai.APIError](err); ok {
		return e.HTTPStatusCode
	}
	if e, ok := errors.AsType[*openai.RequestError](err); ok {
		return e.HTTPStatusCode
	}
	return 0
}

// spent returns the server's count of tokens or, without one, an estimate. A
// request that timed out may have used all that it was allowed.
func spent(reply openai.ChatCompletionResponse, err error, asked, room int) int {
	counted := max(reply.Usage.TotalTokens, reply.Usage.PromptTokens+reply.Usage.CompletionTokens)
	switch {
	case counted > 0:
		return counted
	case errors.Is(err, context.DeadlineExceeded):
		return asked + room
	case err != nil:
		return 0
	}
	for _, choice := range reply.Choices {
		asked += tokensIn(textOf(choice.Message) + choice.Message.ReasoningContent)
	}
	return asked
}

// tokensIn errs on the high side: flags and logs take about three bytes a token.
func tokensIn(text string) int { return len(text)/3 + 8 }

var plainModel = regexp.MustCompile(`^[\w./:+-]{1,120}$`)

// modelName trusts the server's name for its model only if it is a plain word,
// since the name is shown in pull requests.
func modelName(served, asked string) string {
	if plainModel.MatchString(served) {
		return served
	}
	return asked
}
