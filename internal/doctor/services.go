package doctor

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"

	"nightjar/internal/advisor"
	"nightjar/internal/checklist"
	"nightjar/internal/input"
	"nightjar/policies"
)

// services checks what a night can do without.
func (e *exam) services(ctx context.Context) {
	if e.Config.Advisor.Model != "" {
		e.Add(checklist.Within(ctx, e.advisor))
	}
	if token, err := e.Config.Dashboard.Token(); err != nil && e.Config.Dashboard.Listen != policies.NoAddress {
		e.Fail("dashboard", err, "correct dashboard in the settings")
	} else if token != "" {
		e.Pass("dashboard", "it has a token")
	}
	if hook, err := e.Config.Digest.Webhook(); err != nil {
		e.Fail("digest", err, "correct digest in the settings")
	} else if hook != "" {
		e.Pass("digest", "it has a webhook; nothing was posted to it")
	}
}

func (e *exam) advisor(ctx context.Context) checklist.Check {
	const name = "advisor"
	cfg := e.Config.Advisor
	key := strings.TrimSpace(os.Getenv(cfg.APIKeyEnv))
	if cfg.APIKeyEnv != "" && key == "" {
		return checklist.Refusal(name, "$"+cfg.APIKeyEnv+" holds no key",
			"export it, or remove advisor.api_key_env if the server needs none")
	}
	client := advisor.New(cfg)
	models, err := client.Models(ctx, key)
	// A refusal may quote part of the key, so only its status is shown.
	switch status := advisor.Status(err); {
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return checklist.Refusal(name, fmt.Sprintf("%s answers %d", client.BaseURL(), status),
			"put a key that it accepts in the variable that advisor.api_key_env names")
	case status == http.StatusNotFound:
		return checklist.Doubt(name, client.BaseURL()+" lists no models",
			"check that advisor.base_url is the API's root, which usually ends in /v1")
	case err != nil:
		return checklist.Failure(name, err, "start the server, or correct advisor.base_url")
	case len(models) > 0 && !slices.Contains(models, cfg.Model):
		return checklist.Doubt(name, client.BaseURL()+" does not list "+cfg.Model, "unless it takes any name, set advisor.model to one that it lists, such as "+input.Nearest(cfg.Model, models))
	}
	return checklist.Check{Name: name, Status: checklist.OK, Detail: client.BaseURL() + " serves " + cfg.Model}
}
