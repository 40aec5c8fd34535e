package kubernetes

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"

	"nightjar/internal/runners/kubernetes/inpod"
	"nightjar/policies"
	"nightjar/tuner"
)

// Where a launch's container finds what Nightjar adds to it.
const (
	workPath    = "/nightjar-work"
	bundlePath  = "/nightjar-bundle"
	secretsPath = "/nightjar-secrets"
)

const launchPrefix = "nightjar-launch-"

// launchName names a launch's container.
func launchName(index int) string { return fmt.Sprint(launchPrefix, index+1) }

// podBuilder joins a job's launches into one pod. Each launch is a container, and all
// but the last are init containers: those run one at a time, on one node, and each
// is given the GPUs of the one before, whether or not the daemon lives.
type podBuilder struct {
	cfg        policies.Runner
	job        tuner.Job
	first      *side
	containers []object
	volumes    []object
	started    map[*side]map[string]string // the pod's names for a side's volumes
	gpus       int                         // the most that a launch asks for
}

// buildPod returns the spec of a job's pod, less the volume of its bundle, and the GPUs that it holds.
func buildPod(cfg policies.Runner, job tuner.Job, sides []*side) (spec object, gpus int, err error) {
	b := podBuilder{cfg: cfg, job: job, first: distinct(sides)[0], started: map[*side]map[string]string{}}
	b.volumes = []object{{"name": workPath[1:], "emptyDir": object{}}}
	b.addTool("nightjar-install", object{"image": cfg.Kubernetes.Image}, inpod.Program, "worker", "--install", workPath)
	// An image that cannot be had then fails the job before any arm is measured.
	images := []string{text(b.first.server, "image")}
	for _, s := range distinct(sides) {
		if image := text(s.server, "image"); !slices.Contains(images, image) {
			images = append(images, image)
			b.addTool(fmt.Sprint("nightjar-pull-", len(images)-1), s.server, path.Join(workPath, inpod.Program), "version")
		}
	}
	for i, s := range sides {
		if s == nil {
			continue
		}
		if b.started[s] == nil {
			if err := b.start(s); err != nil {
				return nil, 0, err
			}
		}
		b.addLaunch(i, s)
	}
	spec = clone(b.first.spec)
	last := len(b.containers) - 1
	spec["initContainers"], spec["containers"], spec["volumes"] = b.containers[:last], b.containers[last:], b.volumes
	spec["restartPolicy"] = "Never"
	if _, says := spec["automountServiceAccountToken"]; !says {
		spec["automountServiceAccountToken"] = false
	}
	if class := cfg.Kubernetes.PriorityClass; class != "" {
		spec["priorityClassName"] = class
	}
	return spec, b.gpus, nil
}

func (b *podBuilder) addTool(name string, from object, command ...string) {
	b.containers = append(b.containers, b.first.tool(name, from, command...))
}

// tool returns a short step of Nightjar's own. It has the server's security context, CPU and
// memory, so that the pod keeps its class of service and passes what the server passes.
func (s *side) tool(name string, from object, command ...string) object {
	resources := object{}
	for _, kind := range []string{"requests", "limits"} {
		amounts := maps.Clone(child(s.server, "resources", kind))
		maps.DeleteFunc(amounts, func(name string, _ any) bool { return name != "cpu" && name != "memory" })
		resources[kind] = amounts
	}
	return object{
		"name": name, "image": from["image"], "imagePullPolicy": from["imagePullPolicy"], "command": command,
		"resources": resources, "securityContext": s.server["securityContext"],
		"volumeMounts": []object{{"name": workPath[1:], "mountPath": workPath}},
	}
}

func isSidecar(c object) bool { return text(c, "restartPolicy") == "Always" }

// shared returns what all launches of a pod have in common, given one side.
func (s *side) shared() object {
	var sidecars, volumes []object
	for _, c := range s.before {
		if isSidecar(c) {
			sidecars = append(sidecars, c)
			for _, mount := range children(c, "volumeMounts") {
				volumes = append(volumes, named(s.volumes, text(mount, "name")))
			}
		}
	}
	return object{"spec": s.spec, "sidecars": sidecars, "volumes": volumes}
}

// start adds a side's volumes, and the containers that come before its first launch.
func (b *podBuilder) start(s *side) error {
	shared := s.shared()
	if !same(shared, b.first.shared()) {
		return errors.New("the arms differ in a sidecar or in the pod's own settings, such as its node selector, " +
			"so they cannot share a pod; change those apart from the server")
	}
	names := map[string]string{}
	b.started[s] = names
	own := func(name string) string {
		if s == b.first {
			return name
		}
		return fmt.Sprintf("%.50s-arm-%d", name, len(b.started))
	}
	for _, v := range s.volumes {
		name := text(v, "name")
		// Neither arm may profit from what the other left in scratch space, such as compiled kernels.
		scratch := (v["emptyDir"] != nil || v["ephemeral"] != nil) && named(children(shared, "volumes"), name) == nil
		if earlier := named(b.volumes, name); earlier != nil && same(earlier, v) && !scratch {
			names[name] = name
			continue
		}
		names[name] = own(name)
		v = clone(v)
		v["name"] = names[name]
		b.volumes = append(b.volumes, v)
	}
	for _, c := range s.before {
		if s == b.first || !isSidecar(c) {
			b.containers = append(b.containers, b.place(s, c, own(text(c, "name"))))
		}
	}
	return nil
}

// place returns a copy of a side's container under a new name, on that side's volumes.
func (b *podBuilder) place(s *side, original object, name string) object {
	c := clone(original)
	c["name"] = name
	for _, mount := range slices.Concat(children(c, "volumeMounts"), children(c, "volumeDevices")) {
		if renamed, ok := b.started[s][text(mount, "name")]; ok {
			mount["name"] = renamed
		}
	}
	return c
}

func (b *podBuilder) addLaunch(index int, s *side) {
	c := b.place(s, s.server, launchName(index))
	c["command"] = []string{
		path.Join(workPath, inpod.Program), "worker", "--launch", fmt.Sprint(index),
		"--bundle", bundlePath, "--secrets", secretsPath, workPath,
	}
	mounts := append(children(c, "volumeMounts"),
		object{"name": workPath[1:], "mountPath": workPath},
		object{"name": bundlePath[1:], "mountPath": bundlePath, "readOnly": true})
	if sources := secretSources(c); len(sources) > 0 {
		name := secretsPath[1:] + "-" + digest(sources)
		mounts = append(mounts, object{"name": name, "mountPath": secretsPath, "readOnly": true})
		if named(b.volumes, name) == nil {
			b.volumes = append(b.volumes, object{"name": name, "projected": object{"sources": sources}})
		}
	}
	c["volumeMounts"] = mounts
	b.gpus = max(b.gpus, b.askForGPUs(c, s, b.job.Launches[index]))
	b.containers = append(b.containers, c)
}

// secretSources shows a container, as files, the Secrets that its variables come from. Only
// thus can its worker tell them from other variables, and keep them out of the log.
func secretSources(c object) (sources []object) {
	for _, v := range children(c, "env") {
		if ref := child(v, "valueFrom", "secretKeyRef"); ref != nil {
			items := []object{{"key": ref["key"], "path": fmt.Sprint("variable-", len(sources))}}
			sources = append(sources, object{"secret": object{"name": ref["name"], "optional": true, "items": items}})
		}
	}
	for _, from := range children(c, "envFrom") {
		if ref := child(from, "secretRef"); ref != nil {
			sources = append(sources, object{"secret": object{"name": ref["name"], "optional": true}})
		}
	}
	return sources
}

var gpuResource = regexp.MustCompile(`/(gpu(\.shared)?|mig-.*)$`)

// askForGPUs gives a launch's container the GPUs that its points need, and returns how many it
// has. A deployed pod that asks for none, or claims its own devices, is left so.
func (b *podBuilder) askForGPUs(c object, s *side, l tuner.Launch) int {
	count := 1
	for _, p := range l.Points {
		count = max(count, p.GPUs())
	}
	if len(l.Points) == 0 {
		count = max(count, s.recipe.GPUs)
	}
	resources := child(c, "resources")
	for name, amount := range child(resources, "limits") {
		if has, _ := strconv.Atoi(fmt.Sprint(amount)); gpuResource.MatchString(name) {
			if s.deployed {
				count = max(count, has)
			}
			child(resources, "limits")[name] = count
			delete(child(resources, "requests"), name) // it defaults to the limit
			return count
		}
	}
	if s.deployed || b.cfg.GPUs.Vendor == policies.NoVendor || resources["claims"] != nil {
		return count
	}
	limits := object{"nvidia.com/gpu": count}
	if b.cfg.GPUs.Vendor == policies.AMD {
		limits = object{"amd.com/gpu": count}
	}
	maps.Copy(limits, child(resources, "limits"))
	c["resources"] = object{"limits": limits, "requests": resources["requests"]}
	return count
}
