package githubapi

import (
	"context"
	"crypto/rsa"
	"fmt"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/golang-jwt/jwt/v4"
	"github.com/google/go-github/v62/github"

	"nightjar/internal/input"
	"nightjar/policies"
)

// authorized adds the credential to requests for the API's host, and no other.
type authorized struct {
	next    http.RoundTripper
	host    string
	token   func(context.Context) (string, error)
	refused func() // if set, hears of a 401
}

func (a *authorized) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.URL.Host != a.host {
		return nil, &UnsentError{fmt.Errorf("GitHub redirected to %s, which does not get the credential", req.URL.Host)}
	}
	token, err := a.token(req.Context())
	if err != nil {
		return nil, &UnsentError{err}
	}
	req = req.Clone(req.Context())
	req.Header.Set("Authorization", "Bearer "+token)
	resp, err := a.next.RoundTrip(req)
	if err == nil && resp.StatusCode == http.StatusUnauthorized && a.refused != nil {
		a.refused()
	}
	return resp, err
}

// readSecret reads its file each time, so a rotated secret needs no restart.
func readSecret(what, file, variable, remedy string) (string, error) {
	text, source := os.Getenv(variable), "$"+variable
	if file != "" {
		data, err := os.ReadFile(file)
		if err != nil {
			return "", input.Errorf("reading the GitHub %s: %v; %s", what, err, remedy)
		}
		if data, err = input.Text(file, data); err != nil {
			return "", err
		}
		text, source = string(data), file
	}
	if text = strings.TrimSpace(text); text == "" {
		return "", input.Errorf("%s holds no GitHub %s; %s", source, what, remedy)
	}
	return text, nil
}

func readToken(cfg policies.Forge) (string, error) {
	token, err := readSecret("token", cfg.TokenFile, cfg.TokenEnv, "put one there, or set forge.token_env, forge.token_file or forge.app")
	if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", input.Errorf("the GitHub token holds spaces or several lines; keep only the token itself")
	}
	return token, err
}

// renewBefore leaves a token enough life for a long git push.
const renewBefore = 5 * time.Minute

// app trades an App's private key for tokens of its installation.
type app struct {
	cfg     policies.GitHubApp
	where   Location
	now     func() time.Time // GitHub's
	network http.RoundTripper

	mu      sync.Mutex
	current string
	renewAt time.Time
}

func (a *app) token(ctx context.Context) (string, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.current != "" && a.now().Before(a.renewAt) {
		return a.current, nil
	}
	text, err := readSecret("App key", a.cfg.KeyFile, a.cfg.KeyEnv, "put the App's PEM file there, or set forge.app.key_file or forge.app.key_env")
	if err != nil {
		return "", err
	}
	// Environment files often spell a key's line ends as \n.
	key, err := jwt.ParseRSAPrivateKeyFromPEM([]byte(strings.ReplaceAll(text, `\n`, "\n")))
	if err != nil {
		return "", input.Errorf("the key of GitHub App %d is no RSA private key in PEM form; use the file from the App's settings page", a.cfg.ID)
	}
	minted, err := a.mint(ctx, key)
	if Status(err) == http.StatusUnauthorized {
		// The signature may have had the wrong time, and the refusal has told the right one.
		minted, err = a.mint(ctx, key)
	}
	if err != nil {
		return "", err
	}
	a.current, a.renewAt = minted.GetToken(), minted.GetExpiresAt().Add(-renewBefore)
	return a.current, nil
}

func (a *app) mint(ctx context.Context, key *rsa.PrivateKey) (*github.InstallationToken, error) {
	// GitHub refuses a signature from the future, or one that lasts over ten minutes.
	sign := func(context.Context) (string, error) {
		now := a.now()
		return jwt.NewWithClaims(jwt.SigningMethodRS256, jwt.RegisteredClaims{
			Issuer: strconv.Itoa(a.cfg.ID), IssuedAt: jwt.NewNumericDate(now.Add(-2 * time.Minute)), ExpiresAt: jwt.NewNumericDate(now.Add(5 * time.Minute)),
		}).SignedString(key)
	}
	apps := a.where.client(&authorized{next: a.network, host: a.where.api.Host, token: sign}).Apps
	id := int64(a.cfg.InstallationID)
	if id == 0 {
		installation, _, err := apps.FindRepositoryInstallation(ctx, a.where.Owner, a.where.Name)
		if err != nil {
			return nil, fmt.Errorf("finding where GitHub App %d is installed on %s: %w", a.cfg.ID, a.where.FullName(), err)
		}
		id = installation.GetID()
	}
	minted, _, err := apps.CreateInstallationToken(ctx, id, &github.InstallationTokenOptions{Repositories: []string{a.where.Name}})
	if Status(err) == http.StatusUnprocessableEntity {
		return nil, input.Errorf("GitHub App %d has no repository named %s; install it there or, after a rename, correct the remote or forge.repository", a.cfg.ID, a.where.Name)
	}
	if err != nil {
		return nil, fmt.Errorf("getting a token for GitHub App %d: %w", a.cfg.ID, err)
	}
	return minted, nil
}

// forget drops a token that GitHub no longer takes.
func (a *app) forget() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.current = ""
}
