package secrets_test

import (
	"slices"
	"testing"

	"nightjar/internal/runners/secrets"
)

func TestWithhold(t *testing.T) {
	kept, values := secrets.Withhold([]string{
		"PATH=/opt/ollama/bin", "USER=ollama", "ADVISOR=ollama", "OTHER_API_KEY=ollama", "HF_TOKEN=hub-token",
		"GH_TOKEN=a-long-forge-token\n", "URL=https://a-long-forge-token@host", "GITHUB_TOKEN=",
	}, []string{"", "ADVISOR"})
	if want := []string{"PATH=/opt/ollama/bin", "USER=ollama", "HF_TOKEN=hub-token"}; !slices.Equal(kept, want) {
		t.Errorf("kept %q", kept)
	}
	if !slices.Equal(values, []string{"ollama", "a-long-forge-token"}) {
		t.Errorf("withheld %q", values)
	}
}

func TestRedactor(t *testing.T) {
	values := secrets.In([]string{
		"HF_TOKEN=abcdefg", "--api-key=abcdefghij", "APP_PRIVATE_KEY=first line\r\nsecond line\n",
		"MAX_NUM_TOKENS=131072", "TOKENIZER=org/model", "API_KEY=EMPTY",
	})
	got := secrets.Redactor(values).Replace("abcdefghij abcdefg > second line 131072 org/model EMPTY")
	if want := "[redacted] [redacted] > [redacted] 131072 org/model EMPTY"; got != want {
		t.Errorf("got %q", got)
	}
}
