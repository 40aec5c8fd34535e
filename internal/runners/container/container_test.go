package container_test

import (
	"strings"
	"testing"

	"nightjar/internal/runners/container"
	"nightjar/internal/runners/gpu"
	"nightjar/policies"
)

func TestCommand(t *testing.T) {
	t.Setenv("HOME", "/home/me")
	const (
		managed = " run --rm --stop-timeout 1 --label nightjar.job=00000000000000ff --network host --ipc host" +
			" --volume /co:/nightjar:ro --volume /home/me/hf:/hf --volume /models:/models:ro --workdir /nightjar --env HF_TOKEN --env PORT=1 "
		amd       = "--device /dev/kfd --device /dev/dri --group-add "
		apptainer = " --bind /co:/nightjar:ro --bind /home/me/hf:/hf --bind /models:/models:ro --more "
		srun      = "srun --nodes=1 --ntasks=1 --overlap --unbuffered --export=ALL --cpu-bind=none --container-writable --container-image="
		pyxis     = " --container-mounts=/co:/nightjar:ro,/home/me/hf:/hf,/models:/models:ro --container-workdir=/nightjar --more env PORT=1 sh -c serve"
	)
	two := []string{"2", "3"}
	for _, c := range []struct {
		engine      policies.ContainerEngine
		gpus        gpu.Set
		image, want string
	}{
		{policies.Docker, gpu.Set{Vendor: policies.NoVendor}, "a/b:1", "docker" + managed + "--more --entrypoint sh -- a/b:1 -c serve"},
		{policies.Docker, gpu.Set{Vendor: policies.NVIDIA}, "nvcr.io#a/b:1", "docker" + managed + "--gpus all --more --entrypoint sh -- nvcr.io/a/b:1 -c serve"},
		{policies.Docker, gpu.Set{Vendor: policies.NVIDIA, Devices: two}, "b", "docker" + managed + `--gpus "device=2,3" --more --entrypoint sh -- b -c serve`},
		{policies.Docker, gpu.Set{Vendor: policies.AMD, Devices: two}, "b", "docker" + managed + amd +
			"video --security-opt seccomp=unconfined --env CUDA_VISIBLE_DEVICES=2,3 --env HIP_VISIBLE_DEVICES=2,3 --more --entrypoint sh -- b -c serve"},
		{policies.Podman, gpu.Set{Vendor: policies.NVIDIA, Devices: two}, "a/b:1", "podman" + managed +
			"--device nvidia.com/gpu=2 --device nvidia.com/gpu=3 --more --entrypoint sh -- docker.io/a/b:1 -c serve"},
		{policies.Podman, gpu.Set{Vendor: policies.AMD}, "localhost/b", "podman" + managed + amd +
			"keep-groups --security-opt seccomp=unconfined --more --entrypoint sh -- localhost/b -c serve"},
		{policies.Apptainer, gpu.Set{Vendor: policies.NVIDIA}, "r.io:5000/b:1@sha256:00", "apptainer exec --no-eval --pwd /nightjar --nv" + apptainer +
			"docker://r.io:5000/b@sha256:00 env PORT=1 sh -c serve"},
		{policies.Apptainer, gpu.Set{Vendor: policies.AMD}, "/images/b.sif", "apptainer exec --no-eval --pwd /nightjar --rocm" + apptainer + "/images/b.sif env PORT=1 sh -c serve"},
		{policies.Pyxis, gpu.Set{}, "nvcr.io/a/b:1", srun + "nvcr.io#a/b:1" + pyxis},
		{policies.Pyxis, gpu.Set{}, "b:1@sha256:00", srun + "registry-1.docker.io#library/b:sha256:00" + pyxis},
		{policies.Pyxis, gpu.Set{}, "/images/b.sqsh", srun + "/images/b.sqsh" + pyxis},
		{policies.Pyxis, gpu.Set{}, "docker.io/a/b:1", srun + "a/b:1" + pyxis},
	} {
		engine := container.Engine{Job: 255, Containers: policies.Containers{
			Engine: c.engine, Mounts: []policies.Mount{"~/hf:/hf:rw", "/models:ro"}, Env: []string{"HF_TOKEN"}, Options: []string{"--more"},
		}}
		words := engine.Command(container.Run{Image: c.image, Checkout: "/co", GPUs: c.gpus, Env: []string{"PORT=1"}, Command: []string{"sh", "-c", "serve"}})
		if got := strings.Join(words, " "); got != c.want {
			t.Errorf("got  %s\nwant %s", got, c.want)
		}
	}
}

func TestWithoutAnEngineTheErrorNamesTheWayOut(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	if _, err := container.Choose(policies.AnyContainers, container.OnHost); err == nil || !strings.Contains(err.Error(), "runner.containers.engine") {
		t.Errorf("got %v", err)
	}
}

func TestPyxisOwnFailuresAreToldFromTheServers(t *testing.T) {
	engine := container.Engine{Containers: policies.Containers{Engine: policies.Pyxis}}
	for log, want := range map[string]bool{
		"error: pyxis: couldn't start container":                                      true,
		"error: pyxis: failed to import docker image: a/b:1":                          true,
		"error: pyxis: failed to create container filesystem for image: a/b:1":        true,
		"error: pyxis: container start failed with error code: 1":                     true,
		"error: spank: required plugin spank_pyxis.so: task_init() failed with rc=-1": true,
		"pyxis: imported docker image: a/b:1\nCUDA out of memory":                     false,
		"CUDA out of memory\nerror: pyxis: couldn't destroy shared memory":            false,
	} {
		if engine.Refused(1, log) != want {
			t.Errorf("%q: want %t", log, want)
		}
	}
}
