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
