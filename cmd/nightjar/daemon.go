package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"time"

	"nightjar/agent"
	"nightjar/internal/bug"
	"nightjar/internal/digest"
	"nightjar/internal/web"
	"nightjar/policies"
	"nightjar/store"
)

// daemon joins the agent, the dashboard and the digest, and gives all three their settings.
type daemon struct {
	*app
	address   policies.Address // from --listen
	scheduled bool

	session *session
	log     *slog.Logger
	level   slog.LevelVar
	web     *web.Server
	setup   setup

	listening net.Addr // the dashboard's
}

// setup is all that the settings decide. It is built whole before any of it is used.
type setup struct {
	parts  agent.Parts
	web    web.Settings
	digest digest.Settings
}

func (d *daemon) prepare(ctx context.Context, cfg policies.Config) (s setup, err error) {
	cfg.Dashboard.Listen = cmp.Or(d.address, cfg.Dashboard.Listen)
	if s.web, err = web.NewSettings(cfg, string(d.session.dir), d.scheduled); err != nil {
		return s, err
	}
	if s.digest.Webhook, err = cfg.Digest.Webhook(); err != nil {
		return s, err
	}
	s.parts, err = wire(ctx, cfg, d.session.dir)
	s.digest.Config = cfg
	s.parts.Scheduled = d.scheduled
	s.parts.Log = d.log
	return s, err
}

func (d *daemon) apply(s setup) {
	d.session.agent.Reconfigure(s.parts)
	d.level.Set(s.parts.Config.Log.Level.Level())
	d.setup = s
	d.session.config = s.parts.Config
}

func (d *daemon) run(ctx context.Context, hangups <-chan os.Signal) (err error) {
	if d.session, err = d.connect(ctx, needStore); err != nil {
		return err
	}
	s := d.session
	defer s.close()
	if s.agent == nil {
		return fmt.Errorf("another Nightjar is already running on %s; stop it first, or name another --state", s.dir)
	}
	d.log = d.logTo(d.stderr, &d.level)
	first, err := d.prepare(ctx, s.config)
	if err != nil {
		return err
	}
	d.apply(first)
	d.web = web.New(s.agent, first.web, d.log)
	facts := []any{"state", string(s.dir)}
	if address := s.config.Dashboard.Listen; address != policies.NoAddress {
		listener, err := web.Listen(address)
		if err != nil {
			return err
		}
		defer d.web.Serve(listener)()
		d.listening = listener.Addr()
		facts = append(facts, "dashboard", "http://"+listener.Addr().String())
	}
	if err := s.listen(); err != nil {
		return err
	}
	if d.scheduled {
		facts = append(facts, "next_night", s.config.Schedule.Next(time.Now()))
	}
	if warning := d.uncommitted(ctx, s); warning != "" {
		d.log.Warn(warning)
	}
	s.loop(ctx)
	d.log.Info("Serving", facts...)
	d.showLink()
	d.watch(ctx, hangups)
	d.log.Info("Stopping")
	return nil
}

func (d *daemon) logTo(w io.Writer, level slog.Leveler) *slog.Logger {
	options := &slog.HandlerOptions{Level: level}
	if d.json || d.session.config.Log.Format == policies.JSONLog {
		return slog.New(slog.NewJSONHandler(w, options))
	}
	return slog.New(slog.NewTextHandler(w, options))
}

// showLink prints the link that signs the owner in, whatever the log's level. Others may
// read a log, so only a terminal gets the token. One that the settings name is never printed.
func (d *daemon) showLink() {
	settings := d.setup.web
	if !settings.Kept {
		return
	}
	link := settings.Link(d.listening)
	if !isTerminal(d.terminal) {
		var err error
		if link, err = settings.PrivateLink(d.listening); err != nil {
			d.log.Warn("The page that signs you in cannot be written", "error", err)
		}
	}
	d.logTo(d.terminal, slog.LevelInfo).Info("Sign in to the dashboard",
		"link", link, "token_file", d.session.dir.path(web.TokenFile))
}

const (
	choreInterval = 2 * time.Second
	// A digest that failed waits ever longer, up to this.
	digestPatience = 30 * time.Minute
)

// watch does the daemon's own chores until ctx ends.
func (d *daemon) watch(ctx context.Context, hangups <-chan os.Signal) {
	chores := time.NewTicker(choreInterval)
	defer chores.Stop()
	var tried time.Time
	var pause time.Duration
	for {
		select {
		case <-ctx.Done():
			return
		case <-hangups:
			d.reload(ctx)
			pause = 0
		case <-chores.C:
			if time.Since(tried) < pause {
				continue
			}
			tried = time.Now()
			pause = min(4*max(pause, choreInterval), digestPatience)
			if d.sendDigest(ctx) {
				pause = 0
			}
		}
	}
}

// guard keeps a panic in a chore from ending the daemon.
func (d *daemon) guard(chore func() error) error {
	err := bug.Catch(chore)
	if stack := bug.Stack(err); stack != "" {
		d.log.Error("Nightjar panicked; please report this bug", "error", err, "stack", stack)
	}
	return err
}

// sendDigest sends a digest if one is due, and reports whether all is well.
func (d *daemon) sendDigest(ctx context.Context) bool {
	var night store.NightID
	err := d.guard(func() (err error) {
		// Broken off, it could be neither known to have arrived nor sent again.
		night, err = digest.Send(context.WithoutCancel(ctx), d.session.store, d.setup.digest, time.Now())
		return err
	})
	switch {
	case err != nil:
		d.log.Warn("The digest failed", "night", int(night), "error", err)
	case night != 0:
		d.log.Info("The digest is sent", "night", int(night))
	default:
		return true
	}
	d.web.DigestTried(err)
	return err == nil
}

func (d *daemon) reload(ctx context.Context) {
	var next setup
	err := d.guard(func() (err error) {
		next, err = d.reread(ctx)
		return err
	})
	if err != nil {
		d.web.ReloadRefused(err)
		d.log.Error("The new settings are refused, and the old ones stay in force", "error", err)
		return
	}
	d.web.Reloaded(next.web) // first, since the agent may take a while and a token may have leaked
	renewed := next.web.Token != d.setup.web.Token
	d.apply(next)
	d.log.Info("The settings are reloaded")
	if renewed {
		d.showLink()
	}
}

func (d *daemon) reread(ctx context.Context) (setup, error) {
	cfg, err := d.config()
	if err != nil {
		return setup{}, err
	}
	// Attempts under way would lose their jobs or pull requests to the first four.
	old := d.session.config
	for _, fixed := range []struct {
		key     string
		changed bool
	}{
		{"repo", cfg.Repo != old.Repo},
		{"runner.kind", cfg.Runner.Kind != old.Runner.Kind},
		{"forge.kind", cfg.Forge.Kind != old.Forge.Kind},
		{"forge.repository", cfg.Forge.Repository != old.Forge.Repository},
		{"dashboard.listen", cmp.Or(d.address, cfg.Dashboard.Listen) != old.Dashboard.Listen},
		{"log.format", cfg.Log.Format != old.Log.Format},
	} {
		if fixed.changed {
			return setup{}, fmt.Errorf("%s cannot change while the daemon runs; put it back, or restart", fixed.key)
		}
	}
	return d.prepare(ctx, cfg)
}
