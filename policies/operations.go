package policies

import (
	"cmp"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"nightjar/internal/input"
)

// Dashboard configures the daemon's pages, JSON API, metrics and health checks.
type Dashboard struct {
	Listen    Address `yaml:"listen" doc:"HOST:PORT, or off. Default: 127.0.0.1:7453, or a free port if that one is busy."`
	URL       string  `yaml:"url" doc:"The address at which people reach the dashboard, for links in the digest."`
	TokenEnv  string  `yaml:"token_env" doc:"The environment variable that holds the token. With no token configured, serve keeps one in the state folder."`
	TokenFile string  `yaml:"token_file" path:"true" doc:"A file that holds the token. It wins over token_env."`
}

func defaultDashboard() Dashboard { return Dashboard{TokenEnv: "NIGHTJAR_DASHBOARD_TOKEN"} }

// Validate checks the section's own keys.
func (d Dashboard) Validate() error {
	u, err := url.Parse(d.URL)
	if d.URL != "" && (err != nil || u.Host == "" || u.User != nil || u.Scheme != "https" && u.Scheme != "http" ||
		strings.Trim(u.Path, "/")+u.RawQuery+u.Fragment != "") {
		return input.FieldErrorf("url",
			"this is not the root of a web site; write it like https://nightjar.example.com, with no path or password")
	}
	return checkSecretName("token_env", d.TokenEnv)
}

// shortestToken puts guessing out of reach, so that nobody need be locked out for trying.
const shortestToken = 16

// Token reads the dashboard's token, which is "" if there is none.
func (d Dashboard) Token() (string, error) {
	token, err := readSecret("dashboard.token", d.TokenFile, d.TokenEnv, defaultDashboard().TokenEnv)
	if err == nil && token != "" && len(token) < shortestToken {
		return "", input.Errorf("the dashboard's token has fewer than %d characters; "+
			"make one with 'openssl rand -hex 24'", shortestToken)
	}
	return token, err
}

// readSecret reads the secret that a pair of keys names. Only the usual variable may be unset.
func readSecret(key, file, variable, usual string) (string, error) {
	if file == "" {
		secret := strings.TrimSpace(os.Getenv(variable))
		if secret == "" && variable != usual && variable != "" {
			return "", input.Errorf("%s_env names %s, which is not set; set it, or remove the key", key, variable)
		}
		return secret, nil
	}
	data, err := os.ReadFile(file)
	if err != nil {
		return "", input.Errorf("%s_file cannot be read (%v); check the path and its permissions", key, err)
	}
	if data, err = input.Text(file, data); err != nil {
		return "", err
	}
	secret := strings.TrimSpace(string(data))
	if secret == "" || strings.ContainsAny(secret, "\r\n") {
		return "", &input.Error{
			File: file, Problem: key + "_file must hold one line", Remedy: "write the secret in it, and nothing else",
		}
	}
	return secret, nil
}

// Address is where to listen: HOST:PORT, NoAddress, or empty for the default.
type Address string

// NoAddress turns the listener off.
const NoAddress Address = "off"

// UnmarshalText also accepts a bare port, which means loopback, and a URL of plain HTTP.
func (a *Address) UnmarshalText(text []byte) error {
	spec := strings.TrimSuffix(strings.TrimPrefix(strings.ToLower(strings.TrimSpace(string(text))), "http://"), "/")
	switch spec {
	case "":
		*a = ""
		return nil
	case string(NoAddress), "false", "no", "none":
		*a = NoAddress
		return nil
	}
	if !strings.Contains(spec, ":") {
		spec = "127.0.0.1:" + spec
	}
	_, port, err := net.SplitHostPort(spec)
	if _, bad := strconv.ParseUint(port, 10, 16); err != nil || bad != nil {
		return fmt.Errorf("%q is not an address; write HOST:PORT, such as 127.0.0.1:7453, or off", text)
	}
	*a = Address(spec)
	return nil
}

// Digest configures the message that sums up each night. It is off without a webhook.
type Digest struct {
	WebhookEnv  string   `yaml:"webhook_env" doc:"The environment variable that holds the URL of a Slack-compatible webhook."`
	WebhookFile string   `yaml:"webhook_file" path:"true" doc:"A file that holds the webhook's URL. It wins over webhook_env."`
	Schedule    Schedule `yaml:"schedule" doc:"When to send it, as a cron expression. Default: as soon as the night is over."`
}

func defaultDigest() Digest { return Digest{WebhookEnv: "NIGHTJAR_WEBHOOK_URL"} }

// Validate checks the section's own keys.
func (d Digest) Validate() error { return checkSecretName("webhook_env", d.WebhookEnv) }

// Webhook reads the webhook's URL, which is a secret, and "" if there is none.
func (d Digest) Webhook() (string, error) {
	hook, err := readSecret("digest.webhook", d.WebhookFile, d.WebhookEnv, defaultDigest().WebhookEnv)
	if err != nil || hook == "" {
		return "", err
	}
	if u, err := url.Parse(hook); err != nil || u.Host == "" || u.Scheme != "https" && u.Scheme != "http" {
		return "", input.Errorf("the digest's webhook, in %s, is not a URL; it should begin with https://",
			cmp.Or(d.WebhookFile, d.WebhookEnv))
	}
	return hook, nil
}

// Retention says how long things are kept. Zero keeps them for ever.
type Retention struct {
	Logs     time.Duration `yaml:"logs" doc:"How long the logs and job files of a finished attempt are kept; 0 for ever."`
	Attempts time.Duration `yaml:"attempts" doc:"How long nights, and finished attempts that were not merged, are kept; 0 for ever."`
	Clone    time.Duration `yaml:"clone" doc:"How long Nightjar's clone keeps commits that no attempt needs; 0 for ever."`
}

func defaultRetention() Retention {
	const day = 24 * time.Hour
	return Retention{Logs: 30 * day, Attempts: 365 * day, Clone: 14 * day}
}

// Validate keeps the clone from dropping objects that git is still writing.
func (r Retention) Validate() error {
	if r.Clone > 0 && r.Clone < time.Hour {
		return input.FieldErrorf("clone", "%s is too short to be safe; write 1h or more, or 0 to keep everything",
			r.Clone)
	}
	return nil
}

// Log configures the daemon's log.
type Log struct {
	Format LogFormat `yaml:"format" doc:"text for key=value lines, or json. --json also picks json."`
	Level  LogLevel  `yaml:"level" doc:"The least that is logged: debug, info, warn or error."`
}

func defaultLog() Log { return Log{Format: TextLog, Level: "info"} }

// LogFormat is how a log's records are written.
type LogFormat string

// The formats.
const (
	TextLog LogFormat = "text"
	JSONLog LogFormat = "json"
)

// UnmarshalText accepts the constants' names.
func (f *LogFormat) UnmarshalText(text []byte) error { return Choose(f, text, TextLog, JSONLog) }

// LogLevel names a level of log/slog.
type LogLevel string

// UnmarshalText accepts the four levels.
func (l *LogLevel) UnmarshalText(text []byte) error {
	if strings.EqualFold(string(text), "warning") {
		text = []byte("warn")
	}
	return Choose(l, text, "debug", "info", "warn", "error")
}

// Level implements slog.Leveler.
func (l LogLevel) Level() (level slog.Level) {
	_ = level.UnmarshalText([]byte(l)) // the zero value is info
	return level
}
