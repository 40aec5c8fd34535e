// Package web is the daemon's face: the dashboard, the same service as JSON,
// Prometheus metrics and health checks.
//
// Pages and their charts are drawn on the server, from the store, so they never
// wait for the agent's loop and work without script. What needs the repository,
// such as the plan, is worked out beside them. Nothing is loaded from another site.
package web

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"syscall"
	"time"

	"nightjar/agent"
	"nightjar/internal/bug"
	"nightjar/policies"
)

const usualAddress = "127.0.0.1:7453"

// Listen opens an address. The default one gives way to a free port, so that
// one machine can run a daemon for each of several repositories.
func Listen(address policies.Address) (net.Listener, error) {
	if address == "" {
		return listenNear(usualAddress)
	}
	listener, err := net.Listen("tcp", string(address))
	if err != nil {
		return nil, fmt.Errorf("opening the dashboard: %w; name another address with dashboard.listen or --listen, or turn it off", err)
	}
	return listener, nil
}

func listenNear(address string) (net.Listener, error) {
	listener, err := net.Listen("tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return net.Listen("tcp", "127.0.0.1:0")
	}
	return listener, err
}

// Server answers HTTP for one agent.
type Server struct {
	agent   *agent.Agent
	log     *slog.Logger
	now     func() time.Time
	handler http.Handler
	metrics *metrics

	settings atomic.Pointer[Settings]
	refused  atomic.Pointer[error] // why the last reload was refused

	background background
	plan       beside[planView]
	catalogue  beside[catalogue]
}

// New returns a server that is not yet listening.
func New(a *agent.Agent, settings Settings, log *slog.Logger) *Server {
	s := &Server{agent: a, log: log, now: time.Now}
	s.settings.Store(&settings)
	s.metrics = newMetrics(s)
	s.background.ctx, s.background.stop = context.WithCancel(context.Background())
	s.plan = beside[planView]{work: planner(a.Plan), maxAge: 5 * time.Minute}
	s.catalogue = beside[catalogue]{work: s.readCatalogue, maxAge: time.Minute}

	private := http.NewServeMux()
	s.routePages(private)
	s.routeAPI(private)
	private.Handle("GET /metrics", s.metrics.handler)

	public := http.NewServeMux()
	public.Handle("/", s.authenticate(private))
	public.HandleFunc("GET /static/{name}", serveStatic)
	public.HandleFunc("GET /healthz", s.probe(false))
	public.HandleFunc("GET /readyz", s.probe(true))
	public.HandleFunc("POST /login", s.login)
	public.HandleFunc("POST /logout", s.logout)
	s.handler = s.metrics.count(s.guard(s.reportBugs(public)))
	return s
}

// reportBugs answers a request that panics. It draws no page, since that may be what panicked.
func (s *Server) reportBugs(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		err := bug.Catch(func() error {
			next.ServeHTTP(w, r)
			return nil
		})
		if err == nil {
			return
		}
		s.log.Error("Nightjar panicked; please report this bug", "error", err, "stack", bug.Stack(err))
		const message = "a bug in Nightjar, whose log has the details"
		if forProgram(r) {
			writeJSON(w, http.StatusInternalServerError, map[string]string{"error": message})
		} else {
			http.Error(w, message, http.StatusInternalServerError)
		}
	})
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.handler.ServeHTTP(w, r) }

// Serve answers on a listener until stop is called.
func (s *Server) Serve(listener net.Listener) (stop func()) {
	server := &http.Server{
		Handler: s, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute, MaxHeaderBytes: 64 << 10,
		ErrorLog: slog.NewLogLogger(s.log.Handler(), slog.LevelWarn),
	}
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			s.log.Error("The dashboard has stopped", "error", err)
		}
	}()
	return func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		if server.Shutdown(ctx) != nil {
			_ = server.Close() // whoever is still connected is cut off
		}
		s.close()
	}
}

// close ends whatever is being worked out beside the pages.
func (s *Server) close() {
	s.background.stop()
	s.background.tasks.Wait()
}

// Reloaded puts new settings in force.
func (s *Server) Reloaded(settings Settings) {
	s.settings.Store(&settings)
	s.refused.Store(nil)
	s.outdate()
}

// ReloadRefused has the pages and metrics say that the old settings are still in force.
func (s *Server) ReloadRefused(why error) { s.refused.Store(&why) }

// DigestTried counts a try at sending the digest.
func (s *Server) DigestTried(err error) {
	if err == nil {
		s.metrics.digests.WithLabelValues("sent").Inc()
	} else {
		s.metrics.digests.WithLabelValues("failed").Inc()
	}
}

// nextNight returns when the schedule next begins a night, or the zero time.
func (s *Server) nextNight(paused bool) time.Time {
	if settings := s.settings.Load(); settings.Scheduled && !paused {
		return settings.Config.Schedule.Next(s.now())
	}
	return time.Time{}
}
