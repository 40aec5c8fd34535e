// Package container spells the command lines that run a server in an image.
// The server shares the host's network, so that nothing stands between it and
// the load generator.
package container

import (
	"errors"
	"os"
	"slices"
	"strings"

	"nightjar/internal/imageref"
	"nightjar/internal/runners/gpu"
	"nightjar/internal/runners/process"
	"nightjar/policies"
)

const (
	// label marks every container of a job.
	label = "nightjar.job"
	// workDir is where the checkout is mounted: read-only, since what root
	// wrote there could not be removed.
	workDir = "/nightjar"
)

// Engine runs the containers of one job.
type Engine struct {
	policies.Containers
	Job process.Mark

	composedIn string // if set, the folder whose Compose projects are the job's too
}

// The engines that suit a place, the preferred one first.
var (
	OnHost = []policies.ContainerEngine{policies.Docker, policies.Podman, policies.Apptainer}
	// InAllocation are those whose containers stay inside what a scheduler has given the job.
	InAllocation = []policies.ContainerEngine{policies.Pyxis, policies.Apptainer}
)

// Choose resolves AnyContainers to the first suitable engine that this machine has installed.
func Choose(engine policies.ContainerEngine, suitable []policies.ContainerEngine) (policies.ContainerEngine, error) {
	if engine != policies.AnyContainers {
		return engine, nil
	}
	for _, engine := range suitable {
		program := string(engine)
		if engine == policies.Pyxis {
			program = "enroot" // Pyxis itself is a plug-in of srun
		}
		if process.Installed(program) {
			return engine, nil
		}
	}
	return "", errors.New("the recipe names an image, but no container engine is installed; " +
		"install one, or set runner.containers.engine to none to run serve on the host")
}

// Managed reports whether the engine keeps containers that outlive its client.
func (e Engine) Managed() bool { return e.Engine == policies.Docker || e.Engine == policies.Podman }

// Run is one server in a container.
type Run struct {
	Image    string
	Checkout string
	GPUs     gpu.Set
	Env      []string // NAME=VALUE; these show in the command line
	Unset    []string // variables of the host that must not get in
	Command  []string
}

// Command returns the command line that runs r in the foreground.
func (e Engine) Command(r Run) []string {
	mounts := []string{r.Checkout + ":" + workDir + ":ro"}
	for _, m := range e.Mounts {
		mounts = append(mounts, spell(m))
	}
	switch e.Engine {
	case policies.Pyxis:
		return e.pyxis(r, mounts)
	case policies.Apptainer:
		return e.apptainer(r, mounts)
	default:
		return e.docker(r, mounts)
	}
}

// HostPath returns the folder that a mount shows, with ~ expanded.
func HostPath(m policies.Mount) string {
	host, _, _ := m.Parts()
	if rest, ok := strings.CutPrefix(host, "~"); ok {
		return os.Getenv("HOME") + rest
	}
	return host
}

func spell(m policies.Mount) string {
	_, inside, readOnly := m.Parts()
	if readOnly {
		inside += ":ro"
	}
	return HostPath(m) + ":" + inside
}

func each(flag string, values []string) []string {
	var words []string
	for _, v := range values {
		words = append(words, flag, v)
	}
	return words
}

func (e Engine) docker(r Run, mounts []string) []string {
	return slices.Concat(
		[]string{string(e.Engine), "run", "--rm", "--stop-timeout", "1", "--label", label + "=" + e.Job.String(), "--network", "host", "--ipc", "host"},
		each("--volume", mounts), []string{"--workdir", workDir},
		// A bare name takes its value from the client, and keeps it off the command line.
		each("--env", e.Env), each("--env", r.Env), e.devices(r.GPUs), e.Options,
		[]string{"--entrypoint", r.Command[0], "--", e.reference(r.Image)}, r.Command[1:])
}

func (e Engine) devices(set gpu.Set) []string {
	switch {
	case set.Vendor == policies.AMD:
		group := "video"
		if e.Engine == policies.Podman {
			group = "keep-groups"
		}
		return append([]string{"--device", "/dev/kfd", "--device", "/dev/dri", "--group-add", group, "--security-opt", "seccomp=unconfined"}, each("--env", set.Env())...)
	case set.Vendor != policies.NVIDIA:
		return nil
	case e.Engine == policies.Podman && len(set.Devices) == 0:
		return []string{"--device", "nvidia.com/gpu=all"}
	case e.Engine == policies.Podman:
		var words []string
		for _, d := range set.Devices {
			words = append(words, "--device", "nvidia.com/gpu="+d)
		}
		return words
	case len(set.Devices) == 0:
		return []string{"--gpus", "all"}
	}
	// Docker reads the value as CSV, so the quotes are part of it.
	return []string{"--gpus", `"device=` + strings.Join(set.Devices, ",") + `"`}
}

// withEnv sets variables inside the container, where they win over the image's
// and no engine splits or expands their values.
func withEnv(r Run) []string {
	return slices.Concat([]string{"env"}, each("-u", r.Unset), r.Env, r.Command)
}

func (e Engine) pyxis(r Run, mounts []string) []string {
	return slices.Concat([]string{
		"srun", "--nodes=1", "--ntasks=1", "--overlap", "--unbuffered", "--export=ALL",
		// A site may bind a step to one core, and Enroot's root is read-only by default, caches and all.
		"--cpu-bind=none", "--container-writable",
		"--container-image=" + enrootName(r.Image), "--container-mounts=" + strings.Join(mounts, ","), "--container-workdir=" + workDir,
	}, e.Options, withEnv(r))
}

func (e Engine) apptainer(r Run, mounts []string) []string {
	words := []string{"apptainer", "exec", "--no-eval", "--pwd", workDir}
	if flag := map[policies.GPUVendor]string{policies.NVIDIA: "--nv", policies.AMD: "--rocm"}[r.GPUs.Vendor]; flag != "" {
		words = append(words, flag)
	}
	image := r.Image
	if !strings.HasPrefix(image, "/") && !strings.Contains(image, "://") {
		image = "docker://" + dropTagBesideDigest(e.reference(image))
	}
	return slices.Concat(words, each("--bind", mounts), e.Options, []string{image}, withEnv(r))
}

// enrootName spells an image for Enroot 3, which takes a digest only in the
// place of the tag, and only with the registry written out.
func enrootName(image string) string {
	registry, rest := imageref.CutRegistry(dropTagBesideDigest(image))
	if registry == "" || registry == imageref.DockerHub {
		if !strings.Contains(rest, "@") {
			return rest
		}
		if registry = "registry-1.docker.io"; !strings.Contains(rest, "/") {
			rest = "library/" + rest
		}
	}
	return registry + "#" + strings.Replace(rest, "@", ":", 1)
}

// reference names Docker Hub for podman, which has no default registry.
func (e Engine) reference(image string) string {
	registry, rest := imageref.CutRegistry(image)
	switch {
	case registry != "":
		return registry + "/" + rest
	case e.Engine == policies.Podman:
		return "docker.io/" + rest
	}
	return rest
}

// dropTagBesideDigest suits the engines that refuse both at once.
func dropTagBesideDigest(image string) string {
	ref := imageref.Parse(image)
	if ref.Digest != "" {
		ref.Tag = ""
	}
	return ref.String()
}
