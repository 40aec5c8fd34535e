package kubetest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

// pod is as much of a pod as the stand-in heeds.
type pod struct {
	Metadata struct{ Name, UID, DeletionTimestamp string }
	Spec     struct {
		InitContainers, Containers    []container
		Volumes                       []volume
		TerminationGracePeriodSeconds int
	}
}

type container struct {
	Name, Image, RestartPolicy, WorkingDir string
	Command, Args                          []string
	Env                                    []struct {
		Name, Value string
		ValueFrom   struct{ SecretKeyRef, ConfigMapKeyRef *reference }
	}
	VolumeMounts []struct{ Name, MountPath string }
}

type volume struct {
	Name      string
	HostPath  *struct{ Path string }
	Claim     *struct{ ClaimName string } `json:"persistentVolumeClaim"`
	ConfigMap *reference
	Projected struct{ Sources []struct{ Secret *reference } }
}

// reference names a Secret or a ConfigMap, and perhaps some of its keys.
type reference struct {
	Name, Key string
	Optional  bool
	Items     []struct{ Key, Path string }
}

// podRun is a pod on a node. Its containers are processes of this machine. In place of a
// mount, the volume's folder replaces the mount's path in a command and its variables.
// A container that dies of SIGKILL unasked is reported as out of memory.
type podRun struct {
	*Cluster
	pod
	images  Images
	folders map[string]string // by volume

	mu     sync.Mutex
	states map[string]object // by container
}

// live runs the pod, and confirms its deletion, which ends ctx.
func (p *podRun) live(ctx context.Context) {
	p.states, p.folders = map[string]object{}, map[string]string{}
	p.report("Pending", "", nil)
	for p.mount() != nil && ctx.Err() == nil {
		time.Sleep(100 * time.Millisecond)
	}
	phase := "Succeeded"
	alongside, endSidecars := context.WithCancel(ctx)
	var sidecars sync.WaitGroup
	for _, c := range slices.Concat(p.Spec.InitContainers, p.Spec.Containers) {
		if c.RestartPolicy == "Always" {
			sidecars.Go(func() { p.run(alongside, c) })
		} else if ctx.Err() != nil || !p.run(ctx, c) {
			phase = "Failed"
			break
		}
	}
	endSidecars()
	sidecars.Wait()
	p.report(phase, "", nil)
	<-ctx.Done()
	_ = p.call(http.MethodDelete, podPath(p.Metadata.Name)+"?gracePeriodSeconds=0", nil, nil) // it may be gone
	_ = os.RemoveAll(p.podDir(p.Metadata.Name))
}

// report records a container's new state, if any, and tells the API server.
func (p *podRun) report(phase, name string, state object) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.states[name] = state
	statuses := func(containers []container) (list []object) {
		for _, c := range containers {
			state := p.states[c.Name]
			if state == nil {
				state = object{"waiting": object{"reason": "PodInitializing"}}
			}
			list = append(list, object{"name": c.Name, "image": c.Image, "state": state})
		}
		return list
	}
	if last := p.states[p.Spec.Containers[0].Name]; phase == "Pending" && last != nil && last["waiting"] == nil {
		phase = "Running"
	}
	status := object{
		"phase":                 phase,
		"initContainerStatuses": statuses(p.Spec.InitContainers),
		"containerStatuses":     statuses(p.Spec.Containers),
	}
	if err := p.call(http.MethodPatch, podPath(p.Metadata.Name)+"/status", object{"status": status}, nil); err != nil {
		p.t.Logf("the stand-in kubelet: %v", err)
	}
}

// read returns the data of a Secret or a ConfigMap.
func (p *podRun) read(secret, configMap *reference) (map[string]string, error) {
	base := "/api/v1/namespaces/" + Namespace
	if secret == nil {
		var plain struct{ Data map[string]string }
		err := p.call(http.MethodGet, base+"/configmaps/"+configMap.Name, nil, &plain)
		return plain.Data, err
	}
	var encoded struct{ Data map[string][]byte }
	if err := p.call(http.MethodGet, base+"/secrets/"+secret.Name, nil, &encoded); err != nil && !secret.Optional {
		return nil, err
	}
	data := map[string]string{}
	for key, value := range encoded.Data {
		if len(secret.Items) == 0 {
			data[key] = string(value)
		}
	}
	for _, item := range secret.Items {
		data[item.Path] = string(encoded.Data[item.Key])
	}
	return data, nil
}

func (p *podRun) mount() (err error) {
	for _, v := range p.Spec.Volumes {
		dir := filepath.Join(p.podDir(p.Metadata.Name), "volumes", v.Name)
		if v.HostPath != nil {
			dir = v.HostPath.Path
		} else if v.Claim != nil {
			dir = p.claimDir(v.Claim.ClaimName)
		}
		p.folders[v.Name] = dir
		err = errors.Join(err, os.MkdirAll(dir, 0o700))
		fill := func(data map[string]string, readErr error) {
			err = errors.Join(err, readErr)
			for name, text := range data {
				err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
			}
		}
		if v.ConfigMap != nil {
			fill(p.read(nil, v.ConfigMap))
		}
		for _, source := range v.Projected.Sources {
			if source.Secret != nil {
				fill(p.read(source.Secret, nil))
			}
		}
	}
	return err
}

// command returns a container's process, or why it must wait.
func (p *podRun) command(ctx context.Context, c container) (cmd *exec.Cmd, waiting object) {
	programs, ok := p.images[c.Image]
	if !ok {
		return nil, object{"reason": "ImagePullBackOff", "message": fmt.Sprintf("Back-off pulling image %q", c.Image)}
	}
	inside := func(text string) string {
		for _, m := range c.VolumeMounts {
			if rest, ok := strings.CutPrefix(text+"/", m.MountPath+"/"); ok {
				return filepath.Join(p.folders[m.Name], rest)
			}
		}
		return text
	}
	words := slices.Concat(c.Command, c.Args)
	for i := range words {
		words[i] = inside(words[i])
	}
	cmd = exec.CommandContext(ctx, "env", words...) // it searches the container's PATH
	cmd.Dir = cmp.Or(inside(c.WorkingDir), programs)
	cmd.Env = []string{"PATH=" + programs + ":" + os.Getenv("PATH"), "HOSTNAME=" + p.Metadata.Name}
	for _, v := range c.Env {
		if from := v.ValueFrom; from.SecretKeyRef != nil || from.ConfigMapKeyRef != nil {
			data, err := p.read(from.SecretKeyRef, from.ConfigMapKeyRef)
			if err != nil {
				return nil, object{"reason": "CreateContainerConfigError", "message": err.Error()}
			}
			v.Value = data[cmp.Or(from.SecretKeyRef, from.ConfigMapKeyRef).Key]
		}
		cmd.Env = append(cmd.Env, v.Name+"="+inside(v.Value))
	}
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = time.Duration(p.Spec.TerminationGracePeriodSeconds) * time.Second
	return cmd, nil
}

// run runs a container, and reports whether it succeeded.
func (p *podRun) run(ctx context.Context, c container) bool {
	cmd, waiting := p.command(ctx, c)
	if waiting != nil {
		p.report("Pending", c.Name, object{"waiting": waiting})
		<-ctx.Done()
		return false
	}
	log, err := os.Create(filepath.Join(p.podDir(p.Metadata.Name), c.Name+".log"))
	if err != nil {
		p.t.Errorf("the stand-in kubelet: %v", err)
		return false
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	started := time.Now()
	p.report("Pending", c.Name, object{"running": object{"startedAt": started}})
	_ = cmd.Run() // its status is read below
	code, reason := cmd.ProcessState.ExitCode(), "Error"
	switch {
	case code == 0:
		reason = "Completed"
	case code < 0 && ctx.Err() == nil:
		code, reason = 137, "OOMKilled"
	case code < 0:
		code = 143
	}
	end := object{"exitCode": code, "reason": reason, "startedAt": started, "finishedAt": time.Now()}
	p.report("Pending", c.Name, object{"terminated": end})
	return code == 0
}
