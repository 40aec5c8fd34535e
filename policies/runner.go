package policies

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"mvdan.cc/sh/v3/syntax"

	"nightjar/internal/input"
)

// RunnerKind says where benchmarks run.
type RunnerKind string

// The runners.
const (
	LocalRunner      RunnerKind = "local"
	SlurmRunner      RunnerKind = "slurm"
	ActionsRunner    RunnerKind = "actions"
	KubernetesRunner RunnerKind = "kubernetes"
)

// runnerTerms are the settings that a kind of runner takes.
type runnerTerms struct {
	kind RunnerKind
	// ownsMachine says that it chooses its GPUs, and takes them from their day job with hooks.
	ownsMachine bool
	needsGitHub bool
	refuses     map[ContainerEngine]string // the reason and the remedy, after the engine's name
}

const outsideAllocation = "would run outside Slurm's allocation; use pyxis or apptainer"

const clusterRuns = "has no say in a cluster, whose nodes run the images; remove the engine"

var runners = []runnerTerms{
	{kind: LocalRunner, ownsMachine: true, refuses: map[ContainerEngine]string{
		Pyxis: "needs the slurm runner; use docker, podman or apptainer",
	}},
	{kind: SlurmRunner, refuses: map[ContainerEngine]string{Docker: outsideAllocation, Podman: outsideAllocation}},
	{kind: ActionsRunner, needsGitHub: true},
	{kind: KubernetesRunner, refuses: map[ContainerEngine]string{
		Docker: clusterRuns, Podman: clusterRuns, Pyxis: clusterRuns, Apptainer: clusterRuns, NoContainers: clusterRuns,
	}},
}

func (k RunnerKind) terms() runnerTerms {
	for _, terms := range runners {
		if terms.kind == k {
			return terms
		}
	}
	return runnerTerms{}
}

// UnmarshalText accepts the constants' names.
func (k *RunnerKind) UnmarshalText(text []byte) error {
	var kinds []RunnerKind
	for _, terms := range runners {
		kinds = append(kinds, terms.kind)
	}
	return Choose(k, text, kinds...)
}

// Runner configures where and how benchmarks run.
type Runner struct {
	Kind       RunnerKind `yaml:"kind" doc:"Where benchmarks run."`
	Parallel   int        `yaml:"parallel" doc:"Attempts measured at once; 0 suits the kind."`
	PerPool    int        `yaml:"per_pool" doc:"Jobs at once on one hardware pool; 0 for no limit."`
	Window     Window     `yaml:"window" doc:"When benchmarks may run, such as 22:00-06:00 Europe/Berlin; empty for always."`
	Timeouts   Timeouts   `yaml:"timeouts"`
	ReadyPath  string     `yaml:"ready_path" doc:"The page that answers 200 once a server is ready; empty for /health, then /v1/models."`
	GPUs       GPUs       `yaml:"gpus"`
	Hooks      Hooks      `yaml:"hooks"`
	Containers Containers `yaml:"containers"`
	Slurm      Slurm      `yaml:"slurm"`
	Actions    Actions    `yaml:"actions"`
	Kubernetes Kubernetes `yaml:"kubernetes"`
}

func defaultRunner() Runner {
	return Runner{
		Kind: LocalRunner,
		Timeouts: Timeouts{
			Start: time.Hour, Measure: time.Hour, Stall: 2 * time.Minute, Eval: 2 * time.Hour, Stop: 10 * time.Second,
		},
		GPUs: GPUs{
			Vendor: AnyVendor, IdleMiB: 1024, Settle: 30 * time.Second, Reclaim: 15 * time.Minute,
			LockDir: "/var/tmp/nightjar",
		},
		Hooks:      Hooks{Dir: ".", Linger: time.Minute, Timeout: 10 * time.Minute},
		Containers: Containers{Engine: AnyContainers, Env: []string{"HF_TOKEN", "HF_ENDPOINT", "HF_HUB_OFFLINE"}},
		Slurm:      Slurm{Poll: 5 * time.Second},
		Actions:    defaultActions(),
		Kubernetes: Kubernetes{MaxWait: 12 * time.Hour},
	}
}

// Validate refuses settings that the chosen runner would ignore.
func (r Runner) Validate() error {
	switch terms, engine := r.Kind.terms(), r.Containers.Engine; {
	case r.ReadyPath != "" && !strings.HasPrefix(r.ReadyPath, "/"):
		return input.FieldErrorf("ready_path", "%q is not a path; write one such as /health", r.ReadyPath)
	case !terms.ownsMachine && r.Hooks.Any():
		return input.FieldErrorf("hooks", "the %s runner runs no hooks; remove them, or use the local runner", r.Kind)
	case !terms.ownsMachine && len(r.GPUs.Devices) > 0:
		return input.FieldErrorf("gpus", "the %s runner is given its devices; remove the list, or use the local runner",
			r.Kind)
	case r.Kind == KubernetesRunner && r.Kubernetes.Image == "":
		return input.FieldErrorf("kubernetes", "image is not set; push an image of packaging/Dockerfile, and name it there")
	case r.Kind == KubernetesRunner && len(r.Containers.Mounts)+len(r.Containers.Options) > 0:
		return input.FieldErrorf("containers", "mounts and options do not reach a pod; put them in runner.kubernetes.pod")
	case terms.refuses[engine] != "":
		return input.FieldErrorf("containers", "%s %s", engine, terms.refuses[engine])
	}
	return nil
}

func needsTime(key string, d time.Duration) error {
	if d > 0 {
		return nil
	}
	return input.FieldErrorf(key, "%s leaves no time; write a duration such as 10m", d)
}

// Timeouts bound the steps of a launch.
type Timeouts struct {
	Start   time.Duration `yaml:"start" doc:"How long a server may take to be ready, and an image to be pulled."`
	Measure time.Duration `yaml:"measure" doc:"How long one point may take, with its warm-up, or one run of a script."`
	Stall   time.Duration `yaml:"stall" doc:"How long a server under load may send nothing."`
	Eval    time.Duration `yaml:"eval" doc:"How long an accuracy evaluation may take."`
	Stop    time.Duration `yaml:"stop" doc:"The time from SIGTERM to SIGKILL."`
}

// Validate checks that every step has some time.
func (t Timeouts) Validate() error {
	keys := []string{"start", "measure", "stall", "eval", "stop"}
	for i, d := range []time.Duration{t.Start, t.Measure, t.Stall, t.Eval, t.Stop} {
		if err := needsTime(keys[i], d); err != nil {
			return err
		}
	}
	return nil
}

// GPUVendor says whose tools and drivers a machine's GPUs need.
type GPUVendor string

// The vendors.
const (
	AnyVendor GPUVendor = "auto" // whichever has its tool installed
	NVIDIA    GPUVendor = "nvidia"
	AMD       GPUVendor = "amd"
	NoVendor  GPUVendor = "none" // benchmarks use no GPU of this machine
)

// UnmarshalText accepts the constants' names.
func (v *GPUVendor) UnmarshalText(text []byte) error {
	return Choose(v, text, AnyVendor, NVIDIA, AMD, NoVendor)
}

// GPUs says which of a machine's GPUs Nightjar may use, and when they are free.
type GPUs struct {
	Vendor  GPUVendor     `yaml:"vendor" doc:"Whose tool says whether a GPU is free; none if benchmarks use no GPU of this machine."`
	Devices []string      `yaml:"devices" doc:"The indexes or UUIDs that jobs may use; empty for the whole machine."`
	IdleMiB int           `yaml:"idle_mib" doc:"The most memory in use on a GPU that counts as free."`
	Settle  time.Duration `yaml:"settle" doc:"How long a busy GPU is given to become free."`
	Reclaim time.Duration `yaml:"reclaim" doc:"How long a launch waits for the memory of an earlier server to be freed."`
	LockDir string        `yaml:"lock_dir" path:"true" doc:"Where the Nightjar processes of this machine keep their locks."`
}

var deviceName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9-]{0,79}$`)

// Validate checks the devices' names.
func (g GPUs) Validate() error {
	for i, name := range g.Devices {
		if !deviceName.MatchString(name) {
			return input.FieldErrorf("devices", "%q is not a device; list indexes or UUIDs, such as [0, 1]", name)
		}
		if slices.Contains(g.Devices[:i], name) {
			return input.FieldErrorf("devices", "%s is listed twice; remove one", name)
		}
	}
	if g.LockDir == "" {
		return input.FieldErrorf("lock_dir", "is empty; name a folder on a local disk, or remove the key")
	}
	return nil
}

// Hooks are the shell commands that take the GPUs from their day job and give
// them back. Either may run twice in a row after a crash.
type Hooks struct {
	Drain   string        `yaml:"drain" doc:"The shell command that frees the GPUs."`
	Restore string        `yaml:"restore" doc:"The shell command that gives them back."`
	Dir     string        `yaml:"dir" path:"true" doc:"Where the hooks run."`
	Linger  time.Duration `yaml:"linger" doc:"How long restore waits for another job."`
	Timeout time.Duration `yaml:"timeout" doc:"How long a hook may take."`
}

// Any reports whether there is a hook.
func (h Hooks) Any() bool { return h.Drain != "" || h.Restore != "" }

// Validate checks that the hooks have some time.
func (h Hooks) Validate() error { return needsTime("timeout", h.Timeout) }

// UsesContainers reports whether serve is started in its recipe's image.
func (r Runner) UsesContainers() bool { return r.Containers.Engine != NoContainers }

// ContainerEngine is the program that runs a recipe's image.
type ContainerEngine string

// The engines.
const (
	AnyContainers ContainerEngine = "auto" // the first that is installed and suits the runner
	Docker        ContainerEngine = "docker"
	Podman        ContainerEngine = "podman"
	Pyxis         ContainerEngine = "pyxis"
	Apptainer     ContainerEngine = "apptainer"
	NoContainers  ContainerEngine = "none" // serve runs on the host, whatever the image
)

// UnmarshalText accepts the constants' names.
func (e *ContainerEngine) UnmarshalText(text []byte) error {
	return Choose(e, text, AnyContainers, Docker, Podman, Pyxis, Apptainer, NoContainers)
}

// Containers configures how an image is run.
type Containers struct {
	Engine  ContainerEngine `yaml:"engine" doc:"What runs a recipe's image; none runs serve on the host."`
	Mounts  []Mount         `yaml:"mounts" doc:"Paths to show in the container, as HOST[:CONTAINER][:ro]."`
	Env     []string        `yaml:"env" doc:"Variables of the host that every benchmark gets, credentials too. Docker and podman pass on no others."`
	Options []string        `yaml:"options" doc:"More arguments for the engine, a word each."`
}

// Validate checks that Env holds names, not values.
func (c Containers) Validate() error {
	for _, entry := range c.Env {
		if name, _, _ := strings.Cut(entry, "="); !syntax.ValidName(entry) {
			return input.FieldErrorf("env",
				"the entry for %q is not just a variable's name; set values in the recipe's env", name)
		}
	}
	return nil
}

// Mount shows a path of the host in a container: HOST[:CONTAINER][:ro|rw].
// HOST may start with ~/.
type Mount string

// Parts returns the mount's two paths and its mode.
func (m Mount) Parts() (host, inside string, readOnly bool) {
	paths, readOnly := strings.CutSuffix(string(m), ":ro")
	host, inside, both := strings.Cut(strings.TrimSuffix(paths, ":rw"), ":")
	if !both {
		inside = host
	}
	return host, inside, readOnly
}

// UnmarshalText accepts only paths that every engine reads alike.
func (m *Mount) UnmarshalText(text []byte) error {
	mount := Mount(strings.TrimSpace(string(text)))
	host, inside, _ := mount.Parts()
	if !path.IsAbs(strings.TrimPrefix(host, "~")) || !path.IsAbs(inside) || strings.ContainsAny(host+inside, ":,") {
		return fmt.Errorf("%q is not a mount; write absolute paths without commas, "+
			"such as /data/hf:/root/.cache/huggingface or /models:ro", text)
	}
	*m = mount
	return nil
}

// Slurm configures the allocations of the slurm runner.
type Slurm struct {
	Partition string        `yaml:"partition" doc:"Empty for the cluster's default."`
	Account   string        `yaml:"account" doc:"The account to charge."`
	QOS       string        `yaml:"qos" doc:"The quality of service."`
	GRES      string        `yaml:"gres" doc:"The resource that counts GPUs, such as gpu:h100, or none to take whole nodes; empty to ask the cluster."`
	GPUs      int           `yaml:"gpus" doc:"GPUs for each job, if more than the recipe's."`
	CPUs      int           `yaml:"cpus" doc:"CPUs for each job; 0 for three quarters of its GPUs' share of a node."`
	Memory    string        `yaml:"memory" doc:"Memory for each job, as sbatch --mem spells it."`
	TimeLimit time.Duration `yaml:"time_limit" doc:"The limit of each job; 0 to derive it from the job."`
	Options   []string      `yaml:"options" doc:"More arguments for sbatch, a word each."`
	Worker    string        `yaml:"worker" doc:"The nightjar program as the nodes see it; empty for this one."`
	Poll      time.Duration `yaml:"poll" doc:"How often squeue is asked about running jobs."`
}

// NoGRES is the GRES of a cluster that does not count its GPUs.
const NoGRES = "none"

// gresCount does not match a type that is all digits, as in gpu:4090.
var gresCount = regexp.MustCompile(`:\d{1,2}$`)

// hidingOption allows for a value that is joined to a short option, as in -Mfar.
var hidingOption = regexp.MustCompile(`^(-[JWaM]|--(job-name|wait|wrap|array|requeue|clusters?|test-only)$)`)

// Validate refuses what would hide a job from Nightjar or hold up its start.
func (s Slurm) Validate() error {
	if gresCount.MatchString(s.GRES) {
		return input.FieldErrorf("gres", "%q ends in a count; write gpu or gpu:TYPE, and put the count in gpus", s.GRES)
	}
	for _, option := range s.Options {
		name, _, _ := strings.Cut(option, "=")
		if hidingOption.MatchString(name) {
			return input.FieldErrorf("options", "%s would keep Nightjar from following its jobs; remove it", name)
		}
	}
	return needsTime("poll", s.Poll)
}
