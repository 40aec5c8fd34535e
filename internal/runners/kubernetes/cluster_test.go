package kubernetes_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"nightjar/agent/seam"
	"nightjar/internal/checklist"
	"nightjar/internal/runners/kubernetes"
	"nightjar/internal/test/kubetest"
	"nightjar/internal/test/registrytest"
	"nightjar/internal/test/runnertest"
	"nightjar/internal/test/testenv"
	"nightjar/policies"
	"nightjar/tuner"
)

const (
	result   = runnertest.Result
	ownImage = "example.com/nightjar:1"
)

// world is the one cluster of these tests, and the real program that its pods run.
type world struct {
	cluster    *kubetest.Cluster
	nightjar   string
	llamaImage string // its program is the llama-server on PATH
}

func newWorld(t *testing.T) world {
	testenv.Program(t, "kube-apiserver")
	llamaImage := registrytest.Start(t) + "/llama.cpp:server"
	registrytest.Push(t, llamaImage)
	images := kubetest.Images{}
	for _, image := range []string{ownImage, "engine:1", "engine:2", llamaImage} {
		images[image] = t.TempDir()
	}
	w := world{nightjar: filepath.Join(images[ownImage], "nightjar"), llamaImage: llamaImage}
	build := exec.CommandContext(t.Context(), "go", "build", "-ldflags=-s -w", "-o", w.nightjar, "nightjar/cmd/nightjar")
	build.Stderr = os.Stderr
	if err := build.Start(); err != nil {
		t.Fatal(err)
	}
	for _, image := range []string{"engine:1", "engine:2"} {
		engine := "#!/bin/sh\necho \"this is " + image + " with $HUB_LOGIN: $*\"\n" +
			"case \"$*\" in *--parallel\\ 1\\ *) n=1;; *) n=8;; esac\n" +
			"exec " + w.nightjar + " simulate --sim-speed 20 --port $PORT --parallel $n\n"
		if err := os.WriteFile(filepath.Join(images[image], "llama-server"), []byte(engine), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	w.cluster = kubetest.Start(t)
	if err := build.Wait(); err != nil {
		t.Fatal(err)
	}
	w.cluster.AddNodes(images, kubetest.Node{Name: "node-a", GPUs: 16}, kubetest.Node{Name: "node-b", GPUs: 16},
		kubetest.Node{Name: "small", GPUs: 1, Pool: "small"})
	t.Setenv("KUBECONFIG", w.cluster.Config)
	return w
}

type rig struct {
	runnertest.Subject
	world
}

func (w world) rig(t *testing.T) rig {
	r := runnertest.New(t)
	r.Executable = w.nightjar
	r.Patience = 4 * time.Minute
	r.Pause = 500 * time.Millisecond // each look runs kubectl
	r.Config.Runner.Kind, r.Config.Runner.Kubernetes.Image = policies.KubernetesRunner, ownImage
	r.Config.Runner.GPUs.Vendor, r.Config.Runner.Containers.Engine = policies.AnyVendor, policies.AnyContainers
	runner := func() seam.Runner { return kubernetes.New(r.Config, r.JobsDir, r.Clone) }
	return rig{runnertest.Subject{Rig: r, Runner: runner}, w}
}

// TestOnARealControlPlane runs its parts side by side, since they mostly wait for the cluster.
func TestOnARealControlPlane(t *testing.T) {
	w := newWorld(t)
	all := map[string]func(*testing.T, rig){
		"a night survives a kill and an eviction": testNight,
		"a deployed pod is measured as rendered":  testDeployed,
		"a chart goes from init to a branch":      testChart,
		"a claim out of reach ends the job":       testHeldClaim,
		"a full node queues, and pre-empts":       testQueueAndPreemption,
		"an eviction is no arm's fault":           testEviction,
		"an arm is blamed for its memory":         testOutOfMemory,
		"a failed pull measures nothing":          testFailedPull,
		"a refused pod ends the job":              testRefusals,
		"a job waits for its queue":               testKueue,
		"a half-made job is completed":            testHalfSubmitted,
		"doctor tests each permission":            testDoctor,
	}
	for name, test := range runnertest.Contract {
		all[name] = func(t *testing.T, r rig) { test(t, r.Subject) }
	}
	var running sync.WaitGroup
	turns := make(chan struct{}, 4)
	for name, test := range all {
		running.Go(func() {
			if !strings.HasPrefix(name, "a night") { // the longest starts first
				turns <- struct{}{}
				defer func() { <-turns }()
			}
			t.Run(name, func(t *testing.T) { test(t, w.rig(t)) })
		})
	}
	running.Wait()
	w.rig(t).Await("the cluster to be left as it was", func() bool {
		return w.cluster.Kubectl("", "get", "jobs,pods,secrets,configmaps", "--selector=nightjar.job", "--output=name") == ""
	})
}

func (r rig) start(launches ...tuner.Launch) tuner.Job {
	return r.Start(r.Runner(), runnertest.Job(launches...))
}

func (r rig) pod(job tuner.Job, path string) string {
	selector := "--selector=nightjar.job=nightjar-" + string(job.Key)
	return r.cluster.Kubectl("", "get", "pods", selector, "--output=jsonpath={.items[*]"+path+"}")
}

// blocked starts a job, and returns once its first launch has been read and its second is under way.
func (r rig) blocked() tuner.Job {
	job := r.start(r.Script(tuner.Control, result), r.Blocked())
	r.PID("script")
	r.Await("its log", func() bool {
		launches := r.Poll(r.Runner(), job).Launches
		return len(launches) == 2 && strings.Contains(r.Log(launches[1]), "at work")
	})
	return job
}

func (r rig) expectFault(job tuner.Job, launch int, says string) tuner.JobStatus {
	status := r.Wait(r.Runner(), job)
	r.Expect(status, append(make([]tuner.FailureKind, launch), tuner.Infrastructure)...)
	r.Contains(status.Launches[launch].Failure.Detail, says)
	return status
}

func (r rig) usePod(spec string) {
	r.Write("pod.yaml", "apiVersion: v1\nkind: Pod\nspec: "+spec+"\n")
	r.Config.Runner.Kubernetes.Pod = filepath.Join(r.Out, "pod.yaml")
}

// hold keeps a deleted pod in the API until its job has ended, so that no poll can miss why it went.
func (r rig) hold(t *testing.T, job tuner.Job) (pod string) {
	pod = r.pod(job, ".metadata.name")
	patch := func(finalizers string) {
		r.cluster.Kubectl("", "patch", "pod", pod, "--patch", `{"metadata": {`+finalizers+`: ["example.com/hold"]}}`)
	}
	patch(`"finalizers"`)
	t.Cleanup(func() { patch(`"$deleteFromPrimitiveList/finalizers"`) })
	return pod
}

func testEviction(t *testing.T, r rig) {
	job := r.blocked()
	r.Must(r.cluster.Evict(r.hold(t, job)))
	status := r.expectFault(job, 1, "was evicted")
	r.Contains(r.Log(status.Launches[1]), "at work")
}

func testQueueAndPreemption(t *testing.T, r rig) {
	const onSmall = "nodeSelector: {pool: small}, tolerations: [{key: pool, operator: Exists}]"
	r.cluster.Kubectl("", "create", "priorityclass", "spare", "--value=-10", "--preemption-policy=Never")
	r.Config.Runner.Kubernetes.PriorityClass = "spare"
	r.usePod("{" + onSmall + ", containers: [{name: server}]}")
	job := r.blocked()

	waiting := r.start(r.Script(tuner.Control, result))
	r.Await("the scheduler's answer", func() bool { return r.pod(waiting, ".status.conditions[0].reason") == "Unschedulable" })
	if s := r.Poll(r.Runner(), waiting); s.State != tuner.Queued || s.Cost != 0 {
		t.Errorf("on a full node: %+v", s)
	}
	r.Config.Runner.Kubernetes.MaxWait = time.Nanosecond
	if s := r.expectFault(waiting, 0, "Insufficient nvidia.com/gpu"); s.Cost != 0 {
		t.Errorf("waiting cost %g", s.Cost)
	}

	r.hold(t, job)
	r.cluster.Kubectl("apiVersion: v1\nkind: Pod\nmetadata: {name: production}\nspec: {"+onSmall+
		", containers: [{name: c, image: 'engine:1', command: ['true'], resources: {limits: {nvidia.com/gpu: 1}}}]}",
		"create", "--filename=-")
	r.expectFault(job, 1, "was pre-empted")
}

func testOutOfMemory(_ *testing.T, r rig) {
	job := r.start(r.Arm(tuner.Candidate, map[string]string{
		"recipes/r.yaml": "engine: other\nmodel: m\nscript: echo $PPID > @OUT@/worker; while kill -0 $PPID; do sleep 0.1; done\n" +
			"workloads: [{isl: 8, osl: 4, concurrency: [1]}]\n",
	}))
	r.Must(syscall.Kill(r.PID("worker"), syscall.SIGKILL))
	status := r.Wait(r.Runner(), job)
	r.Expect(status, tuner.Crashed)
	r.Contains(status.Launches[0].Failure.Detail, "memory limit")
}

func testFailedPull(t *testing.T, r rig) {
	arm := func(arm tuner.Arm, image string) tuner.Launch {
		return r.Arm(arm, map[string]string{"recipes/r.yaml": "engine: other\nmodel: m\nimage: " + image +
			"\nserve: echo ran > @OUT@/ran\nworkloads: [{isl: 8, osl: 4, concurrency: [1]}]\n"})
	}
	r.expectFault(r.start(arm(tuner.Control, "engine:1"), arm(tuner.Candidate, "engine:404")), 0, `pulling image "engine:404"`)
	if r.Read("ran") != "" {
		t.Error("the control was started")
	}
}

func testRefusals(_ *testing.T, r rig) {
	launch := r.Script(tuner.Control, result)
	r.usePod("{containers: [{name: server, volumeMounts: [{name: missing, mountPath: /m}]}]}")
	r.expectFault(r.start(launch), 0, `Not found: "missing"`)
	r.usePod("{serviceAccountName: nobody, containers: [{name: server}]}")
	r.expectFault(r.start(launch), 0, `serviceaccount "nobody" not found`)
	r.usePod("{}")
	r.expectFault(r.start(launch), 0, "has no spec.containers")
}

func testHeldClaim(_ *testing.T, r rig) {
	r.Config.Runner.Timeouts.Start = 30 * time.Second
	r.usePod("{containers: [{name: server}], volumes: [{name: v, configMap: {name: never-mounted}}]}")
	job := r.start(r.Script(tuner.Control, result))
	r.Await("the pod", func() bool { return r.pod(job, ".metadata.uid") != "" })
	r.cluster.Kubectl("apiVersion: v1\nkind: Event\nmetadata: {name: held}\ntype: Warning\nmessage: Multi-Attach error\n"+
		"involvedObject: {namespace: nightjar, uid: "+r.pod(job, ".metadata.uid")+"}", "create", "--filename=-")
	r.expectFault(job, 0, "a claim that another node holds")
}

// testKueue has no Kueue: the test admits the Job and takes that back, as Kueue does.
func testKueue(t *testing.T, r rig) {
	r.Config.Runner.Kubernetes.Queue = "night"
	job := r.start(r.Blocked())
	name := "job/nightjar-" + string(job.Key)
	queued := r.cluster.Kubectl("", "get", "jobs", "--selector=kueue.x-k8s.io/queue-name=night", "--output=jsonpath={..suspend}")
	if s := r.Poll(r.Runner(), job); s.State != tuner.Queued || queued != "true" {
		t.Fatalf("suspended: %q; %+v", queued, s)
	}
	keys, err := r.Runner().(seam.JobLister).Jobs(t.Context())
	r.Must(err)
	if !slices.Contains(keys, job.Key) {
		t.Errorf("the runner lists %q", keys)
	}
	r.cluster.Kubectl("", "patch", name, "--patch", `{"spec": {"suspend": false}}`)
	r.PID("script")
	r.Poll(r.Runner(), job)
	r.cluster.Kubectl("", "patch", name, "--patch", `{"spec": {"suspend": true}}`)
	r.expectFault(job, 0, "deleted")
}

// testHalfSubmitted stops a Start as soon as the cluster has its Job.
func testHalfSubmitted(t *testing.T, r rig) {
	job := runnertest.Job(r.Script(tuner.Control, "echo ran >> @OUT@/runs; "+result))
	r.Must(r.Runner().(*kubernetes.Runner).StartHalf(t.Context(), job))
	r.Expect(r.Wait(r.Runner(), job), "")
	if runs := r.Read("runs"); runs != "ran" {
		t.Errorf("it ran as %q", runs)
	}
}

func testDoctor(t *testing.T, r rig) {
	s := r.site(t)
	checks := func() (passed, failed []string) {
		var report struct{ Checks []checklist.Check }
		out, _ := s.command("doctor").Output()
		r.Must(json.Unmarshal(out, &report))
		for _, c := range report.Checks {
			switch c.Status {
			case checklist.OK:
				passed = append(passed, c.Name)
			case checklist.Failed:
				failed = append(failed, c.Name)
			case checklist.Warning, checklist.Skipped:
			}
		}
		return passed, failed
	}
	var granted []string
	var role struct {
		Rules []struct{ APIGroups, Resources, Verbs []string }
	}
	r.Must(json.Unmarshal([]byte(r.cluster.Kubectl("", "get", "role", "nightjar", "--output=json")), &role))
	for _, rule := range role.Rules {
		for _, resource := range rule.Resources {
			for _, verb := range rule.Verbs {
				granted = append(granted, strings.TrimSuffix("Kubernetes: "+verb+" "+resource+"."+rule.APIGroups[0], "."))
			}
		}
	}
	slices.Sort(granted)
	passed, failed := checks()
	if len(failed) > 0 || !slices.Contains(passed, "recipe toy") {
		t.Errorf("with the shipped permissions, %q passed and %q failed", passed, failed)
	}
	s.env = []string{"KUBECONFIG=" + r.cluster.Account("default")}
	if _, failed = checks(); !slices.Equal(slices.Sorted(slices.Values(failed)), granted) {
		t.Errorf("without them %q failed, but the Role grants %q", failed, granted)
	}
}
