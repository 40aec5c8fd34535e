package kubernetes

import (
	"context"
	"fmt"
	"strings"

	"nightjar/internal/checklist"
	"nightjar/internal/runners/process"
	"nightjar/internal/runners/workercheck"
	"nightjar/tuner"
)

// permission is one thing that the runner asks of the API server.
type permission struct{ verb, resource, subresource, use string }

// permissions are all that it asks. packaging/kubernetes grants these and no others.
var permissions = []permission{
	{"create", "jobs.batch", "", "to start a job"},
	{"list", "jobs.batch", "", "to follow a job, and find it after a restart"},
	{"delete", "jobs.batch", "", "to cancel a job, and clear up after it"},
	{"list", "pods", "", "to follow a job's pod"},
	{"get", "pods", "", "to find a launch's container"},
	{"get", "pods", "log", "to read logs and results"},
	{"create", "secrets", "", "to send a job's files"},
	{"create", "configmaps", "", "to give each arm its own settings"},
	{"list", "events", "", "to say why a pod does not start"},
}

func (p permission) String() string {
	return strings.TrimSuffix(p.verb+" "+p.resource+"/"+p.subresource, "/")
}

// Examine tests each permission, and asks whether the cluster would take each recipe's Job. It makes none.
func (r *Runner) Examine(ctx context.Context, list checklist.List, base checklist.Base) {
	if !process.Installed("kubectl") {
		list.Refuse("Kubernetes", "PATH lacks kubectl", "install it, or run Nightjar from its image")
		return
	}
	if !r.examinePermissions(ctx, list) {
		return
	}
	// The variables of a pod are not this machine's, so only the format is checked here.
	if _, ok := workercheck.Launches(list, r.cfg.Runner, checklist.Base{Tree: base.Tree}); !ok {
		return
	}
	for _, recipe := range base.Recipes {
		if len(recipe.Points) > 0 {
			list.Add(checklist.Within(ctx, func(ctx context.Context) checklist.Check { return r.rehearse(ctx, base, recipe) }))
		}
	}
}

func (r *Runner) examinePermissions(ctx context.Context, list checklist.List) (mayCreate bool) {
	for i, p := range permissions {
		var answer []byte
		err := checklist.Within(ctx, func(ctx context.Context) (err error) {
			answer, _, err = r.kubectl(ctx, nil, "auth", "can-i", p.verb, p.resource, "--subresource="+p.subresource)
			return err
		})
		switch name := "Kubernetes: " + p.String(); {
		case err == nil:
			list.Pass(name, "allowed, %s", p.use)
			mayCreate = mayCreate || i == 0
		case strings.HasPrefix(string(answer), "no"):
			list.Refuse(name, "not allowed, but needed "+p.use,
				"bind the Role of packaging/kubernetes to Nightjar's account, in runner.kubernetes.namespace")
		default:
			list.Fail("Kubernetes", err, "check KUBECONFIG and runner.kubernetes.context with kubectl version")
			return false
		}
	}
	return mayCreate
}

// rehearse has the API server and its admission plug-ins check a round of a recipe.
func (r *Runner) rehearse(ctx context.Context, base checklist.Base, recipe tuner.Recipe) checklist.Check {
	name := "recipe " + string(recipe.Key)
	launch := tuner.Launch{Arm: tuner.Control, Points: recipe.Points}
	job := tuner.Job{Key: "rehearsal", Recipe: recipe, Launches: []tuner.Launch{launch, launch}}
	s, err := r.readSide(base.Tree, job, launch)
	if err == nil {
		err = s.learn(recipe.Points, r.cfg)
	}
	if err != nil {
		return checklist.Failure(name, err, "mend it, and commit")
	}
	sides := []*side{s, s}
	pod, _, err := buildPod(r.cfg.Runner, job, sides)
	warnings := ""
	if err == nil {
		_, warnings, err = r.create(ctx, r.manifests(r.spec(job), pod, sides, []byte{0}).Job, "--dry-run=server")
	}
	switch {
	case err != nil:
		return checklist.Failure(name, fmt.Errorf("its Job is refused: %w", err), "mend its pod, or runner.kubernetes")
	case warnings != "":
		return checklist.Doubt(name, warnings, "mend its pod, or run it in a namespace whose policy allows it")
	}
	return checklist.Check{
		Name: name, Status: checklist.OK,
		Detail: "the cluster would take its Job; only a job shows that its images, volumes and Secrets can be had",
	}
}
