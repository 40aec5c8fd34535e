package soak

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	memory "github.com/google/go-containerregistry/pkg/registry"

	"nightjar/agent/seam"
	"nightjar/internal/registry"
	"nightjar/internal/test/fakegithub/cluster"
	"nightjar/internal/test/officialtest"
	"nightjar/internal/test/registrytest"
	"nightjar/policies"
	"nightjar/tuner"
)

// services are the registry and the official API.
type services struct {
	images    mirror
	api       *officialtest.API
	published map[tuner.Key]string // the fingerprint that each recipe's official results are of
	runs      int
}

// mirror is the real registry client, with a registry on loopback for Docker
// Hub. Recipes keep names without a port, so that a seed always gives the same nights.
type mirror struct {
	client *registry.Client
	prefix string
}

func (m mirror) Next(ctx context.Context, image, arch string) (seam.Bump, error) {
	bump, err := m.client.Next(ctx, m.prefix+image, arch)
	bump.Image = strings.TrimPrefix(bump.Image, m.prefix)
	for i, older := range bump.Fallbacks {
		bump.Fallbacks[i] = strings.TrimPrefix(older, m.prefix)
	}
	return bump, err
}

func (m mirror) Inspect(ctx context.Context, image, arch string) (tuner.Build, error) {
	return m.client.Inspect(ctx, m.prefix+image, arch)
}

func (m mirror) Between(ctx context.Context, older, newer string) ([]string, error) {
	images, err := m.client.Between(ctx, m.prefix+older, m.prefix+newer)
	for i, image := range images {
		images[i] = strings.TrimPrefix(image, m.prefix)
	}
	return images, err
}

func (w *world) startServices() {
	w.t.Setenv("DOCKER_CONFIG", w.t.TempDir())
	hub := w.serve(memory.New(memory.Logger(log.New(io.Discard, "", 0))))
	w.images = mirror{registry.New(w.Config.Images, w.Now), strings.TrimPrefix(hub, "http://") + "/"}
	w.Registry = w.images
	registrytest.Push(w.t, w.images.prefix+pinned)
	registrytest.Push(w.t, w.images.prefix+fmt.Sprintf(released, firstRelease))
	w.release()

	w.api, w.published = officialtest.New(w.t), map[tuner.Key]string{}
	source := &w.Config.Official
	source.Kind, source.URL, source.Models = policies.InferenceXOfficial, w.serve(w.api)+"/api/v1", map[string]string{}
	for i := range w.recipes {
		family := fmt.Sprint("Family-", i/20)
		source.Models[modelOf(i)], w.api.Models[family] = family, append(w.api.Models[family], modelOf(i))
	}
	w.publish()
}

// serve puts a service on loopback, where it has outages.
func (w *world) serve(service http.Handler) (url string) {
	server := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		w.mu.Lock()
		down := w.during(outage)
		w.dawdle()
		w.mu.Unlock()
		if down {
			rw.Header().Set("Retry-After", "600")
			rw.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		service.ServeHTTP(rw, r)
	}))
	// A client that a crash has dropped would keep its idle connections, which would count as the daemon's goroutines.
	server.Config.SetKeepAlivesEnabled(false)
	w.t.Cleanup(server.Close)
	return server.URL
}

// release publishes the engine's next image.
func (w *world) release() {
	w.newest++
	registrytest.Push(w.t, w.images.prefix+fmt.Sprintf(released, w.newest))
}

// publish gives official results to the recipes on main that have none as they are.
// One recipe in seven is never published.
func (w *world) publish() {
	var rows []officialtest.Row
	for _, r := range w.Cluster.Recipes(w.main()) {
		if w.published[r.Key] == r.Fingerprint || w.fate(fmt.Sprint(r.Key, "unpublished")) < 1.0/7 {
			continue
		}
		w.published[r.Key] = r.Fingerprint
		for _, p := range r.Points {
			result := cluster.Result{}
			w.measure(cluster.Trial{Recipe: r, Point: p}, &result)
			output := cluster.Throughput(p) * result.Speed
			row := officialtest.Row{
				"model": r.Family, "hardware": r.Hardware, "framework": r.Framework, "precision": r.Precision, "spec_method": "none", "image": r.Image,
				"disagg": false, "is_multinode": false, "isl": p.ISL, "osl": p.OSL, "conc": p.Conc,
				"metrics": officialtest.Row{"output_tput_per_gpu": output, "tput_per_gpu": output * float64(p.ISL+p.OSL) / float64(p.OSL)},
			}
			for _, role := range []string{"prefill", "decode"} {
				row[role+"_tp"], row[role+"_ep"], row["num_"+role+"_gpu"] = p.Workers.TP, 1, p.GPUs()
			}
			rows = append(rows, row)
		}
	}
	w.runs++
	w.api.Publish(w.runs, w.GitHub.Clock.Now().Format(time.DateOnly), rows...)
}
