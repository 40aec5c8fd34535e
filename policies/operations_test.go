package policies

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAddress(t *testing.T) {
	for text, want := range map[string]Address{
		"8080": "127.0.0.1:8080", ":8080": ":8080", "LocalHost:80": "localhost:80", "http://[::1]:80/": "[::1]:80",
		"OFF": NoAddress, "false": NoAddress, "": "", "localhost": "refused", "a:70000": "refused", "https://a:443": "refused",
	} {
		got := Address("refused")
		if err := got.UnmarshalText([]byte(text)); got != want || (err != nil) != (want == "refused") {
			t.Errorf("%q is read as %q (%v), want %q", text, got, err, want)
		}
	}
}

func TestDashboard_Token(t *testing.T) {
	const token = "0123456789abcdef"
	file := filepath.Join(t.TempDir(), "token")
	for content, problem := range map[string]string{
		token: "", "\ufeff" + token + "\r\n": "", "\xff\xfe" + strings.Join(strings.Split(token+"\n", ""), "\x00") + "\x00": "",
		"\n": "one line", token + "\n" + token: "one line", "hunter2": "fewer than 16",
	} {
		if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		got, err := Dashboard{TokenFile: file}.Token()
		if problem == "" && got != token || problem != "" && (err == nil || !strings.Contains(err.Error(), problem)) {
			t.Errorf("%q gives %q, %v", content, got, err)
		}
	}
	// Someone who names a variable expects a token, and must not be left without one.
	t.Setenv("TEAM_TOKEN", "")
	if _, err := (Dashboard{TokenEnv: "TEAM_TOKEN"}).Token(); err == nil {
		t.Error("a named variable may be unset")
	}
}

func TestDigest_WebhookIsNeverQuoted(t *testing.T) {
	t.Setenv("NIGHTJAR_WEBHOOK_URL", "chat.example.com/hooks/secret")
	if _, err := defaultDigest().Webhook(); err == nil || strings.Contains(err.Error(), "secret") {
		t.Errorf("got %v", err)
	}
}
