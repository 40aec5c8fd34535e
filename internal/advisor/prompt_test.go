package advisor

import (
	"strings"
	"testing"

	"nightjar/agent/seam"
	"nightjar/internal/redact"
	"nightjar/tuner"
)

func TestThePromptQuotesNoLogOfADatasetsJob(t *testing.T) {
	for dataset, quoted := range map[string]bool{"": true, "traffic.jsonl": false} {
		q := seam.Question{
			Recipe:  tuner.Recipe{Points: []tuner.Point{{Dataset: dataset}}},
			Failure: &tuner.Failure{Excerpt: "choked on ZEBRA at https://ci:made-up@example.com"},
		}
		prompt := writePrompt(q, "", redact.New(nil))
		if strings.Contains(prompt, "ZEBRA") != quoted || strings.Contains(prompt, "made-up") {
			t.Errorf("with the dataset %q: %s", dataset, prompt)
		}
	}
}
