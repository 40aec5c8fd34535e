package web

import (
	"crypto/rand"
	"errors"
	"fmt"
	"html"
	"io/fs"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"nightjar/internal/atomicfile"
	"nightjar/policies"
)

// TokenFile is the file of the state folder that holds the token when the settings name none.
const TokenFile = "dashboard-token"

// Settings are what a reload may change.
type Settings struct {
	Config    policies.Config
	State     string // the state folder
	Token     string // a secret; empty lets nobody in
	Kept      bool   // whether the token is the state folder's own
	Scheduled bool   // whether the schedule begins nights
}

// NewSettings reads the token that is configured or else the state folder's, which it makes if need be.
func NewSettings(cfg policies.Config, state string, scheduled bool) (s Settings, err error) {
	s = Settings{Config: cfg, State: state, Scheduled: scheduled}
	if cfg.Dashboard.Listen == policies.NoAddress {
		return s, nil
	}
	if s.Token, err = cfg.Dashboard.Token(); err != nil || s.Token != "" {
		return s, err
	}
	s.Kept = true
	s.Token, err = keepToken(filepath.Join(state, TokenFile))
	return s, err
}

// keepToken replaces a token that others could read, since it may be known.
func keepToken(file string) (string, error) {
	info, err := os.Stat(file)
	if errors.Is(err, fs.ErrNotExist) || err == nil && info.Mode().Perm()&0o007 != 0 {
		err = atomicfile.Write(file, []byte(rand.Text()+"\n"))
	}
	if err != nil {
		return "", fmt.Errorf("keeping the dashboard's token: %w", err)
	}
	token, err := policies.Dashboard{TokenFile: file}.Token()
	if err != nil {
		return "", fmt.Errorf("delete %s to have a new token made: %w", file, err)
	}
	return token, nil
}

// Link returns the address that signs the owner in to a dashboard that listens at an address.
func (s Settings) Link(listening net.Addr) string {
	root := strings.TrimRight(s.Config.Dashboard.URL, "/")
	if root == "" {
		root = "http://" + listening.String()
		if tcp, ok := listening.(*net.TCPAddr); ok && tcp.IP.IsUnspecified() {
			root = fmt.Sprint("http://127.0.0.1:", tcp.Port)
		}
	}
	return root + "/?token=" + url.QueryEscape(s.Token)
}

// PrivateLink returns the address of a file that leads to Link, and that only the owner can read.
func (s Settings) PrivateLink(listening net.Addr) (string, error) {
	file, err := filepath.Abs(filepath.Join(s.State, "sign-in.html"))
	if err != nil {
		return "", err
	}
	const page = `<!doctype html><meta http-equiv="refresh" content="0; url=%s"><a href="%[1]s">Sign in</a>` + "\n"
	err = atomicfile.Write(file, fmt.Appendf(nil, page, html.EscapeString(s.Link(listening))))
	return (&url.URL{Scheme: "file", Path: file}).String(), err
}

// signedOut is the folder with a file for each session that was ended before its time.
func (s Settings) signedOut() string { return filepath.Join(s.State, "signed-out") }
