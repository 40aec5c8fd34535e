package worker

import (
	"os"
	"regexp"
	"slices"
	"strings"

	"nightjar/internal/recipes/native"
	"nightjar/internal/redact"
)

var (
	// serving matches the variables that an engine or its scheduler reads, or with which models and packages are fetched.
	serving = regexp.MustCompile(`(?i)^(HF|HUGGING_?FACE|MODELSCOPE|NGC|NIM|RUNAI|PIP|UV|` +
		`VLLM|SGLANG|LLAMA|TRTLLM|TLLM|LMCACHE|MOONCAKE|DYN|RAY|SLURM)_|_PROXY$`)
	// objectStores are the prefixes of the variables that open each kind of address.
	objectStores = map[string]string{"s3://": "AWS_", "gs://": "GOOGLE_", "az://": "AZURE_"}
)

// unneeded names the credentials in the environment that a setup has no use for.
// A pod has only those that it was deployed with.
func (l *launch) unneeded(s native.Setup) (names []string) {
	if l.Host.InImage {
		return nil
	}
	text := strings.Join(slices.Concat([]string{l.recipe.Model, l.command, l.recipe.Text()}, s.Args, entries(s.Env)), " ")
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		if len(redact.In([]string{entry})) == 0 {
			continue
		}
		needed := serving.MatchString(name) || slices.Contains(l.Containers.Env, name) ||
			strings.Contains(text, name) || value == l.apiKey(s)
		for scheme, prefix := range objectStores {
			needed = needed || strings.HasPrefix(name, prefix) && strings.Contains(text, scheme)
		}
		if !needed {
			names = append(names, name)
		}
	}
	return names
}

// inherited returns an environment less what is withheld from the stage under way.
func (l *launch) inherited(environ []string) []string {
	return slices.DeleteFunc(environ, func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains(l.withheld, name)
	})
}
