package policies

import (
	"regexp"

	"mvdan.cc/sh/v3/syntax"

	"nightjar/internal/redact"
	"nightjar/internal/yamlfile"
)

var (
	secretKey   = regexp.MustCompile(`(?i)(^|[_-])(token|api[_-]?key|secret|password|passwd|private[_-]?key|access[_-]?key)$`)
	variableKey = regexp.MustCompile(`(?i)(token|key|secret|password|webhook|url)[_-]?env$`)
	reference   = regexp.MustCompile(`^\$\{?[A-Za-z_]\w*\}?$`)
)

// IsSecret reports whether a setting, by its name or by its text, seems to
// hold a credential. A reference such as $HF_TOKEN is none.
func IsSecret(name, text string) bool {
	return redact.Shaped(text) || secretKey.MatchString(name) && text != "" && !reference.MatchString(text)
}

// refuseSecrets finds a credential written in the settings, and never quotes it.
func refuseSecrets(n *yamlfile.Node) error {
	for _, child := range append(n.Entries(), n.Items()...) {
		key, text := child.Key(), child.Text()
		switch {
		case redact.Shaped(key):
			return n.Errorf("a key here looks like a secret; remove it, and revoke it if this file was ever shared")
		case variableKey.MatchString(key) && text != "" && (len(text) > 64 || !syntax.ValidName(text) ||
			redact.Shaped(text)):
			return child.Errorf("this is not the name of an environment variable; write the name alone, without $, " +
				"and keep the secret itself in that variable")
		case IsSecret(key, text):
			return child.Errorf("a secret may not be written in this file; keep it in an environment variable, " +
				"name that in a key ending in _env (such as forge.token_env or advisor.api_key_env), " +
				"and revoke the secret if this file was ever shared")
		}
		if err := refuseSecrets(child); err != nil {
			return err
		}
	}
	return nil
}
