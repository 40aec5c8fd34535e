package container

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"nightjar/internal/runners/gpu"
	"nightjar/internal/test/testenv"
	"nightjar/policies"
)

// TestDockersOwnClient has the real client read a command line. Its daemon is a
// stand-in that notes the container it is asked for, and refuses to make it.
func TestDockersOwnClient(t *testing.T) {
	docker := testenv.Program(t, "docker")
	type container struct {
		Image, WorkingDir    string
		Entrypoint, Cmd, Env []string
		Labels               map[string]string
		HostConfig           struct {
			NetworkMode, IpcMode string
			Binds, GroupAdd      []string
			Devices              []struct{ PathOnHost string }
			DeviceRequests       []struct{ DeviceIDs []string }
		}
	}
	asked := make(chan container, 1)
	daemon := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Ostype", "linux")
		w.Header().Set("Api-Version", "1.44")
		if strings.HasSuffix(r.URL.Path, "/containers/create") {
			var c container
			_ = json.NewDecoder(r.Body).Decode(&c) // what is missing shows below
			asked <- c
			http.Error(w, "no engine here", http.StatusInternalServerError)
		}
	}))
	defer daemon.Close()
	e := Engine{Containers: policies.Containers{Engine: policies.Docker, Mounts: []policies.Mount{"/models:ro"}, Env: []string{"HF_TOKEN"}}, Job: 1}
	for vendor, want := range map[policies.GPUVendor]string{
		policies.NVIDIA: "[HF_TOKEN=made-up MODE=a b] [] [] [{[2 3]}]",
		policies.AMD:    "[CUDA_VISIBLE_DEVICES=2,3 HF_TOKEN=made-up HIP_VISIBLE_DEVICES=2,3 MODE=a b] [video] [{/dev/kfd} {/dev/dri}] []",
	} {
		words := e.Command(Run{
			Image: "example/server:1", Checkout: "/the checkout", GPUs: gpu.Set{Vendor: vendor, Devices: []string{"2", "3"}},
			Env: []string{"MODE=a b"}, Command: []string{"/bin/sh", "-c", "serve --rm"},
		})
		cmd := exec.CommandContext(t.Context(), docker, append([]string{"--host", "tcp://" + daemon.Listener.Addr().String(), "--config", t.TempDir()}, words[1:]...)...)
		cmd.Env = []string{"HF_TOKEN=made-up"}
		out, err := cmd.CombinedOutput()
		if exit, ok := errors.AsType[*exec.ExitError](err); !ok || !e.Refused(exit.ExitCode(), string(out)) || len(asked) == 0 {
			t.Fatalf("%s: %v\n%s", vendor, err, out)
		}
		c := <-asked
		slices.Sort(c.Env) // the client keeps no order
		host := c.HostConfig
		const common = "example/server:1 /nightjar [/bin/sh] [-c serve --rm] map[nightjar.job:0000000000000001] host host "
		if got := fmt.Sprintln(c.Image, c.WorkingDir, c.Entrypoint, c.Cmd, c.Labels, host.NetworkMode, host.IpcMode, c.Env, host.GroupAdd, host.Devices, host.DeviceRequests); got != common+want+"\n" {
			t.Errorf("%s: the daemon was asked for %s", vendor, got)
		}
		if binds := strings.Join(host.Binds, ","); !strings.Contains(binds, "/the checkout:/nightjar:ro") || !strings.Contains(binds, "/models:/models:ro") {
			t.Errorf("%s: mounts %s", vendor, binds)
		}
	}
}
