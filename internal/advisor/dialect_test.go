package advisor

import (
	"fmt"
	"testing"

	"nightjar/policies"
)

func TestAnAnswerInParts(t *testing.T) {
	body := fmt.Sprintf(`{"choices": [{"finish_reason": "stop", "message": {"role": "assistant", "content": [
		{"type": "thinking", "thinking": [{"type": "text", "text": "{\"changes\": []}"}]},
		{"type": "text", "text": %q}, {"type": "text", "text": %q}]}}]}`, goodAnswer[:20], goodAnswer[20:])
	advice, err := script(t, policies.Advisor{}, sends(200, body)).Advise(t.Context(), question)
	if err != nil || spelled(advice.Changes) != "--set max-num-seqs=128" {
		t.Errorf("got %+v, %v", advice, err)
	}
}

func TestARefusedTokenFieldIsReplacedAndTheFormatKept(t *testing.T) {
	refusal := sends(400, `{"error": {"param": "max_tokens", "message":
		"Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."}}`)
	s := script(t, policies.Advisor{}, refusal, says(goodAnswer))
	if _, err := s.Advise(t.Context(), question); err != nil {
		t.Fatal(err)
	}
	if sent := s.requests(); sent[1].MaxTokens != 0 || sent[1].MaxCompletionTokens != sent[0].MaxTokens || sent[1].ResponseFormat == nil {
		t.Errorf("sent %+v", sent)
	}
}
