package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"nightjar/internal/atomicfile"
	"nightjar/internal/runners/jobdir"
	"nightjar/internal/runners/kubernetes/inpod"
	"nightjar/tuner"
)

// course is what the runner remembers of a Job between two polls.
type course struct {
	Pod   string    // the UID of the pod that got a node; no other counts
	Until time.Time // when that was last known to hold its GPUs
	// Cause is why the job ends, if it has launches left then. Once it is set,
	// nothing more is read of the pod, and the Job is deleted.
	Cause *tuner.Failure
}

func courseFile(dir jobdir.Dir) string { return dir.Path("course.json") }

func fault(format string, args ...any) *tuner.Failure {
	return &tuner.Failure{Kind: tuner.Infrastructure, Detail: fmt.Sprintf(format, args...)}
}

// follower is one poll of a job that has been submitted.
type follower struct {
	*Runner
	view
	course
	dir  jobdir.Dir
	spec jobdir.Spec
	now  time.Time
}

func (r *Runner) follow(ctx context.Context, dir jobdir.Dir, spec jobdir.Spec, v view) (tuner.JobStatus, error) {
	var status tuner.JobStatus
	var err error
	f := follower{Runner: r, view: v, dir: dir, spec: spec, now: time.Now()}
	if f.course, err = jobdir.Read[course](courseFile(dir)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return status, err
	}
	pod, err := f.adopt()
	if err != nil {
		return status, err
	}
	if f.Cause == nil {
		f.Cause = f.judge(ctx, pod)
	}
	if ctx.Err() != nil { // what was not read is no reason to end the job
		return status, ctx.Err()
	}
	if err := jobdir.Write(courseFile(dir), f.course); err != nil {
		return status, err
	}
	if f.Cause == nil {
		return dir.Progress()
	}
	if f.job != nil && !f.job.deleting() {
		if err := r.remove(ctx, f.job.Metadata.Name); err != nil {
			return status, err
		}
	}
	// Until its pod has ended by itself, a Job may be making one that is not yet listed.
	mayStart := f.job != nil && len(f.pods) == 0
	if mayStart || slices.ContainsFunc(f.pods, f.alive) {
		return dir.Progress()
	}
	return finish(dir, spec.Job, f.Until, *f.Cause)
}

// lostAfter is how long a deleted pod may outstay its grace before its node counts as lost.
const lostAfter = 5 * time.Minute

// alive reports whether anything of a pod may still run.
func (f *follower) alive(pod resource) bool {
	lost := pod.deleting() && f.now.Sub(pod.Metadata.DeletionTimestamp) > lostAfter
	return pod.Status.Phase != succeeded && pod.Status.Phase != failed && !lost
}

func (r *resource) containers() []containerStatus {
	return slices.Concat(r.Status.InitContainerStatuses, r.Status.ContainerStatuses)
}

// lastChange returns when a pod was bound, or a container of it last ended.
func (r *resource) lastChange() time.Time {
	bound, _ := r.condition("PodScheduled")
	last := cmp.Or(bound.LastTransitionTime, r.Metadata.CreationTimestamp)
	for _, c := range r.containers() {
		if t := c.State.Terminated; t != nil && t.FinishedAt.After(last) {
			last = t.FinishedAt
		}
	}
	return last
}

// adopt returns the job's pod if it has a node, and counts the time for which it has held that.
func (f *follower) adopt() (*resource, error) {
	i := slices.IndexFunc(f.pods, func(p resource) bool {
		return p.Metadata.UID == f.Pod || f.Pod == "" && p.Spec.NodeName != ""
	})
	if i < 0 {
		return nil, nil
	}
	pod := &f.pods[i]
	if f.alive(*pod) {
		f.Until = f.now
	} else if end := pod.lastChange().Add(time.Second); end.After(f.Until) { // the API drops fractions
		f.Until = end
	}
	if f.Pod != "" {
		return pod, nil
	}
	f.Pod = pod.Metadata.UID
	bound, _ := pod.condition("PodScheduled")
	since := cmp.Or(bound.LastTransitionTime, pod.Metadata.CreationTimestamp)
	return pod, f.dir.Hold(jobdir.Holding{Since: since, Count: f.spec.Count})
}

// judge reads what is new of a job, and returns why it ends, or nil if it goes on.
func (f *follower) judge(ctx context.Context, pod *resource) *tuner.Failure {
	stopped := f.dir.Stopped(f.spec.Job, f.now)
	switch {
	case pod == nil && stopped != nil:
		return stopped
	case pod == nil:
		return f.judgeWait(ctx)
	}
	taken := takenAway(pod)
	err := f.mirror(ctx, pod, taken)
	// A node that does not answer is given time, as the cluster gives it before it evicts.
	overdue := !f.alive(*pod) && f.now.Sub(pod.lastChange()) > lostAfter
	switch {
	case taken != nil:
		return taken
	case err != nil && (overdue || strings.Contains(err.Error(), "(Forbidden)")):
		return fault("the results of pod %s cannot be read: %v", pod.Metadata.Name, err)
	case err != nil && !f.alive(*pod):
		return nil
	case !f.alive(*pod):
		return cmp.Or(f.dir.Stopped(f.spec.Job, f.Until), ending(pod))
	case stopped != nil:
		return stopped
	}
	return f.judgeStart(ctx, pod)
}

// takenAway returns why the cluster ends a pod, or nil if it does not.
func takenAway(pod *resource) *tuner.Failure {
	name := pod.Metadata.Name
	if c, disrupted := pod.condition("DisruptionTarget"); disrupted && c.Reason == "PreemptionByScheduler" {
		return fault("pod %s was pre-empted (%s)", name, c.Message)
	} else if disrupted {
		return fault("pod %s was evicted (%s: %s)", name, c.Reason, c.Message)
	}
	switch {
	case pod.Status.Phase == failed && pod.Status.Reason != "":
		return fault("pod %s was ended by its node (%s: %s)", name, pod.Status.Reason, pod.Status.Message)
	case pod.deleting():
		return fault("pod %s was deleted, by hand or because its Job was suspended or overdue", name)
	}
	return nil
}

// ending explains a pod that has ended by itself.
func ending(pod *resource) *tuner.Failure {
	for _, c := range slices.Backward(pod.containers()) { // sidecars come early, and are killed at the end
		if t := c.State.Terminated; t != nil && t.ExitCode != 0 {
			return fault("container %s of pod %s exited with status %d (%s)", c.Name, pod.Metadata.Name, t.ExitCode, t.Reason)
		}
	}
	return fault("pod %s ended without a result", pod.Metadata.Name)
}

// hopeless are the reasons to wait for which a pod would hold its GPUs in vain.
var hopeless = []string{
	"ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "CreateContainerConfigError", "CrashLoopBackOff",
}

// judgeStart gives up a pod whose next container does not start.
func (f *follower) judgeStart(ctx context.Context, pod *resource) *tuner.Failure {
	launching, begun := false, false
	for _, c := range pod.containers() {
		if w := c.State.Waiting; w != nil && slices.Contains(hopeless, w.Reason) {
			return fault("container %s of pod %s cannot start (%s: %s)", c.Name, pod.Metadata.Name, w.Reason, w.Message)
		}
		launching = launching || c.State.Running != nil && strings.HasPrefix(c.Name, launchPrefix)
		begun = begun || c.State.Running != nil || c.State.Terminated != nil
	}
	limit, waited := f.spec.Timeouts.Start, f.now.Sub(pod.lastChange())
	if launching || waited <= limit/10 { // a claim takes some minutes to leave the node of an earlier job
		return nil
	}
	said := cmp.Or(f.lastWarning(ctx, pod.Metadata.UID).Message, "it gave no warning")
	switch {
	case !begun && strings.Contains(said, "Multi-Attach"):
		return fault("pod %s needs a claim that another node holds (%s); free GPUs on that node, or run jobs in a "+
			"namespace with a claim of their own", pod.Metadata.Name, said)
	case waited > limit:
		return fault("pod %s started no launch within %s (runner.timeouts.start): %s", pod.Metadata.Name, limit, said)
	}
	return nil
}

// judgeWait gives up a job that has no pod on a node, unless it may yet get one.
func (f *follower) judgeWait(ctx context.Context) *tuner.Failure {
	name := jobName(f.spec.Job.Key)
	if f.job == nil || f.job.deleting() {
		return fault("Job %s was deleted", name)
	}
	if _, over := f.job.condition("Failed"); over || f.Pod != "" {
		return fault("the pod of Job %s is gone: it was evicted, pre-empted or deleted", name)
	}
	if _, over := f.job.condition("Complete"); over {
		return fault("the pod of Job %s was deleted before its results were read", name)
	}
	said := "it was not admitted to its queue"
	if len(f.pods) > 0 {
		c, _ := f.pods[0].condition("PodScheduled")
		said = c.Message
	} else if !f.job.Spec.Suspend {
		event := f.lastWarning(ctx, f.job.Metadata.UID)
		if said = event.Message; event.Reason == "FailedCreate" && isRefusal(said) {
			return fault("Kubernetes refused the pod of Job %s: %s", name, said)
		}
	}
	if limit := f.cfg.Runner.Kubernetes.MaxWait; f.now.Sub(f.job.Metadata.CreationTimestamp) > limit {
		return fault("Job %s got no node within %s (runner.kubernetes.max_wait): %s", name, limit, said)
	}
	return nil
}

// mirror copies the logs and results of a pod's launches into the job's folder.
func (f *follower) mirror(ctx context.Context, pod *resource, taken *tuner.Failure) error {
	containers := pod.containers()
	for i := range f.spec.Job.Launches {
		if f.dir.Done(i) {
			continue
		}
		at := slices.IndexFunc(containers, func(c containerStatus) bool { return c.Name == launchName(i) })
		if at < 0 || containers[at].State.Running == nil && containers[at].State.Terminated == nil {
			return nil
		}
		out, _, err := f.kubectl(ctx, nil, "logs", pod.Metadata.Name, "--container="+launchName(i))
		if err != nil {
			return err
		}
		log, result := inpod.Parse(string(out))
		result.Node, result.Log = pod.Spec.NodeName, f.dir.LogFile(i)
		if kept, err := os.Stat(result.Log); err == nil && kept.Size() > int64(len(log)) {
			continue // the node has cleared the container away
		}
		if err := atomicfile.WriteUnsynced(result.Log, []byte(log)); err != nil {
			return err
		}
		switch end := containers[at].State.Terminated; {
		case result.Failure != nil && (end == nil || taken != nil):
			// The pod's status will tell whether the cluster was the cause.
			result.Failure, result.Finished = nil, time.Time{}
		case end != nil && end.Reason == "OOMKilled" && taken == nil && (result.Finished.IsZero() || result.Failure != nil):
			result.Finished = end.FinishedAt
			result.Failure = &tuner.Failure{
				Kind: tuner.Crashed, Detail: "the server was killed at its container's memory limit",
				Excerpt: jobdir.Excerpt(result.Log),
			}
		}
		if err := f.dir.Save(i, result); err != nil {
			return err
		}
	}
	return nil
}
