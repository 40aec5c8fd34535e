package kubernetes

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"time"

	"nightjar/internal/runners/secrets"
)

// kubectlError is what kubectl said when it failed.
type kubectlError struct {
	said string
	err  error
}

func (e *kubectlError) Error() string { return fmt.Sprintf("kubectl: %s (%v)", e.said, e.err) }
func (e *kubectlError) Unwrap() error { return e.err }

// refused matches an answer that asking again would not change. A full quota may pass.
var refused = regexp.MustCompile(
	`\((Forbidden|Invalid|BadRequest|NotFound|RequestEntityTooLarge)\)| is (invalid|forbidden)|denied the request`)

func isRefusal(said string) bool {
	return refused.MatchString(said) && !strings.Contains(said, "exceeded quota")
}

// kubectl runs a command, with any manifest on its input. It returns the output and the cluster's warnings.
func (r *Runner) kubectl(ctx context.Context, manifest object, args ...string) ([]byte, string, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	cfg := r.cfg.Runner.Kubernetes
	if cfg.Context != "" {
		args = append(args, "--context="+cfg.Context)
	}
	if cfg.Namespace != "" {
		args = append(args, "--namespace="+cfg.Namespace)
	}
	cmd := exec.CommandContext(ctx, "kubectl", args...)
	if manifest != nil {
		data, err := json.Marshal(manifest)
		if err != nil {
			return nil, "", err
		}
		cmd.Stdin = bytes.NewReader(data)
	}
	var stderr bytes.Buffer
	cmd.Stderr, cmd.WaitDelay = &stderr, time.Second
	cmd.Env, _ = secrets.Withhold(os.Environ(), r.cfg.SecretVariables())
	cmd.Env = append(cmd.Env, "KUBERC=off") // a user's defaults could make a command ask questions
	out, err := cmd.Output()
	said := strings.Join(strings.Fields(stderr.String()), " ")
	if err == nil {
		return out, said, nil
	}
	if ctx.Err() != nil {
		err = ctx.Err()
	}
	return out, "", &kubectlError{strings.ToValidUTF8(said[max(0, len(said)-700):], ""), err}
}

// create makes an object, and returns its UID. The server checks it, so kubectl need not fetch the schema.
func (r *Runner) create(ctx context.Context, manifest object, options ...string) (uid, warnings string, err error) {
	args := []string{"create", "--filename=-", "--validate=false", "--output=jsonpath={.metadata.uid}"}
	out, warnings, err := r.kubectl(ctx, manifest, append(args, options...)...)
	return string(out), warnings, err
}

// remove asks for the end of a Job. The Job stays until its pods have gone.
func (r *Runner) remove(ctx context.Context, name string) error {
	_, _, err := r.kubectl(ctx, nil, "delete", "jobs.batch", name, "--ignore-not-found", "--wait=false", "--cascade=foreground")
	return err
}

// resource is what the runner reads of a Job, a pod or an event.
type resource struct {
	Kind     string
	Metadata struct {
		Name, UID                            string
		Annotations                          map[string]string
		CreationTimestamp, DeletionTimestamp time.Time
	}
	Spec struct {
		Suspend  bool
		NodeName string
	}
	Status struct {
		Phase                                    phase
		Reason, Message                          string
		Conditions                               []condition
		InitContainerStatuses, ContainerStatuses []containerStatus
	}
	Reason, Message string // an event's
}

type phase string

const (
	succeeded phase = "Succeeded"
	failed    phase = "Failed"
)

type condition struct {
	Type, Status, Reason, Message string
	LastTransitionTime            time.Time
}

type containerStatus struct {
	Name  string
	State struct {
		Waiting    *struct{ Reason, Message string }
		Running    *struct{}
		Terminated *struct {
			Reason     string
			ExitCode   int
			StartedAt  time.Time
			FinishedAt time.Time
		}
	}
}

// condition returns one of a type, and whether it holds.
func (r *resource) condition(kind string) (condition, bool) {
	for _, c := range r.Status.Conditions {
		if c.Type == kind {
			return c, c.Status == "True"
		}
	}
	return condition{}, false
}

func (r *resource) deleting() bool { return !r.Metadata.DeletionTimestamp.IsZero() }

func (r *Runner) list(ctx context.Context, kinds, selector string) ([]resource, error) {
	out, _, err := r.kubectl(ctx, nil, "get", kinds, selector, "--output=json")
	if err != nil {
		return nil, err
	}
	var list struct{ Items []resource }
	if err := json.Unmarshal(out, &list); err != nil {
		return nil, fmt.Errorf("cannot read kubectl's list of %s: %w", kinds, err)
	}
	return list.Items, nil
}

// view is what the cluster has of a job.
type view struct {
	job  *resource // nil if there is none
	pods []resource
}

func (r *Runner) look(ctx context.Context, name string) (v view, err error) {
	items, err := r.list(ctx, "jobs.batch,pods", "--selector="+jobLabel+"="+name)
	for _, item := range items {
		if item.Kind == "Job" {
			v.job = &item
		} else {
			v.pods = append(v.pods, item)
		}
	}
	return v, err
}

// lastWarning returns the latest warning about an object, or an empty one.
func (r *Runner) lastWarning(ctx context.Context, uid string) (last resource) {
	events, _ := r.list(ctx, "events", "--field-selector=type=Warning,involvedObject.uid="+uid) // they only explain
	for _, e := range events {
		if !e.Metadata.CreationTimestamp.Before(last.Metadata.CreationTimestamp) {
			last = e
		}
	}
	return last
}
