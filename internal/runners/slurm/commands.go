package slurm

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"nightjar/internal/keylock"
	"nightjar/internal/runners/jobdir"
	"nightjar/internal/runners/process"
	"nightjar/internal/runners/secrets"
	"nightjar/policies"
	"nightjar/tuner"
)

// This file speaks to Slurm's commands. It asks for plain columns, because
// their JSON differs from release to release and ignores filters in some.

// state is a job's state as Slurm names it.
type state string

const (
	pending     state = "PENDING"
	suspended   state = "SUSPENDED"
	stopped     state = "STOPPED"
	completing  state = "COMPLETING"
	completed   state = "COMPLETED"
	cancelled   state = "CANCELLED"
	failed      state = "FAILED"
	outOfMemory state = "OUT_OF_MEMORY"
)

// takenAway words the states in which Slurm ended a job that was still at work.
var takenAway = map[state]string{
	"PREEMPTED": "was pre-empted",
	"NODE_FAIL": "lost its node",
	"BOOT_FAIL": "lost its node",
	"TIMEOUT":   "reached its time limit (runner.slurm.time_limit)",
	"DEADLINE":  "missed its deadline in Slurm",
	cancelled:   "was cancelled outside Nightjar",
}

// over is false for COMPLETING, while processes may be left, and for states
// that a later release may add.
func (s state) over() bool {
	return takenAway[s] != "" || s == completed || s == failed || s == outOfMemory
}

// allocation is one job in Slurm.
type allocation struct {
	id     string
	state  state
	used   time.Duration
	reason string
}

// hopeless matches the reasons for a wait that will never end. InvalidAccount is
// not one: Slurm also says it while it cannot read its accounts, and sbatch has
// refused an account that is really wrong.
var hopeless = regexp.MustCompile(`^(Partition(Config|TimeLimit|NodeLimit)|BadConstraints|InvalidQOS|(QOS|Account)NotAllowed|DependencyNeverSatisfied|` +
	`MaxMemPerLimit|Reservation(Deleted|Invalid)|JobHoldMaxRequeue)$|^QOSMin|Max.*Per(Job|Node)|requeued.held`)

// doom says why the job is not worth waiting for, or returns "".
func (a allocation) doom() string {
	switch {
	case a.state == pending && hopeless.MatchString(a.reason):
		return fmt.Sprintf("could never start (%s); check runner.slurm", a.reason)
	case a.state == suspended, a.state == stopped:
		return "was suspended, which would have counted against one arm"
	}
	return ""
}

func jobName(key tuner.JobKey) string { return "nightjar-" + string(key) }

// slurm runs one of Slurm's commands, without the secrets, which sbatch would pass on.
func (r *Runner) slurm(ctx context.Context, name string, args ...string) (string, error) {
	env, _ := secrets.Withhold(os.Environ(), r.cfg.SecretVariables())
	return process.Output(ctx, 2*time.Minute, withoutMeddlers(env), name, args...)
}

var (
	// meddling variables filter an answer, hide a job or its log, or name this host's GPUs.
	meddling = regexp.MustCompile(`^(SQUEUE_|SINFO_|SCANCEL_|SACCT_|SBATCH_(WAIT|ARRAY_INX|CLUSTERS|ERROR)=|(CUDA|HIP|ROCR)_VISIBLE_DEVICES=)`)
	// reaching variables say which Slurm to ask, and as whom.
	reaching = regexp.MustCompile(`^SLURM_(CONF|CONF_SERVER|CLUSTERS|JWT)=`)
)

// withoutMeddlers also drops what Slurm has told a Nightjar that is itself a
// job. Its jobs would inherit that, and srun would take it for their own request.
func withoutMeddlers(env []string) []string {
	inJob := slices.ContainsFunc(env, func(entry string) bool { return strings.HasPrefix(entry, "SLURM_JOB_ID=") })
	return slices.DeleteFunc(env, func(entry string) bool {
		return meddling.MatchString(entry) || inJob && strings.HasPrefix(entry, "SLURM_") && !reaching.MatchString(entry)
	})
}

// listing is this user's jobs by name, as squeue had them no earlier than a time.
type listing struct {
	jobs  map[string][]allocation
	asked time.Time
}

// queue lists this user's jobs by name. One listing serves all jobs for as long
// as maxAge allows, unless one was submitted or cancelled since it was asked for.
func (r *Runner) queue(ctx context.Context, maxAge time.Duration) (map[string][]allocation, error) {
	oldest := time.Now().Add(-maxAge)
	if changed := r.changedAt.Load(); changed != nil && changed.After(oldest) {
		oldest = *changed
	}
	unlock, err := keylock.Paths.Lock(ctx, r.jobsDir)
	if err != nil {
		return nil, err
	}
	defer unlock()
	if r.listing.asked.After(oldest) {
		return r.listing.jobs, nil
	}
	asked := time.Now()
	user := fmt.Sprint("--user=", os.Getuid())
	out, err := r.slurm(ctx, "squeue", "--noheader", "--all", "--states=all", user, "--format=%j|%i|%T|%M|%r")
	if err != nil {
		return nil, err
	}
	r.listing = listing{parseQueue(out), asked}
	return r.listing.jobs, nil
}

func parseQueue(out string) map[string][]allocation {
	jobs := map[string][]allocation{}
	for line := range strings.Lines(out) {
		if f := strings.SplitN(strings.TrimSpace(line), "|", 5); len(f) == 5 {
			name, _, _ := strings.Cut(f[2], " ") // sacct says "CANCELLED by 1000"
			jobs[f[0]] = append(jobs[f[0]], allocation{id: f[1], state: state(name), used: parseDuration(f[3]), reason: f[4]})
		}
	}
	return jobs
}

// history asks the accounts about a job that has left the queue. Many
// clusters keep none, so it may know nothing.
func (r *Runner) history(ctx context.Context, key tuner.JobKey, id string) []allocation {
	out, _ := r.slurm(ctx, "sacct", "--noheader", "--parsable2", "--allocations", "--jobs="+id, "--format=JobName,JobID,State,Elapsed,ExitCode")
	return slices.DeleteFunc(parseQueue(out)[jobName(key)], func(a allocation) bool { return !a.state.over() })
}

var durationPattern = regexp.MustCompile(`^(?:(\d{1,5})-)?(?:(\d{1,2}):)?(\d{1,2}):(\d\d)$`)

// parseDuration reads [[DAYS-]HOURS:]MINUTES:SECONDS. Anything else, such as
// "infinite", is 0.
func parseDuration(text string) (d time.Duration) {
	if m := durationPattern.FindStringSubmatch(text); m != nil {
		for i, unit := range []time.Duration{24 * time.Hour, time.Hour, time.Minute, time.Second} {
			n, _ := strconv.Atoi(m[i+1])
			d += time.Duration(n) * unit
		}
	}
	return d
}

// partition is what a request must fit.
type partition struct {
	countsGPUs bool
	cpusPerGPU float64       // on the nodes that have fewest; 0 if unknown
	maxTime    time.Duration // 0 for none
}

// wholeNode reports that Slurm does not hand out GPUs, so that only a whole node keeps others off them.
func (p partition) wholeNode(cfg policies.Slurm) bool {
	return cfg.GRES == policies.NoGRES || cfg.GRES == "" && !p.countsGPUs
}

func (r *Runner) partition(ctx context.Context) (partition, error) {
	out, err := r.slurm(ctx, "sinfo", "--noheader", "--all", "--format=%P|%l|%c|%G")
	return parsePartition(out, cmp.Or(r.cfg.Runner.Slurm.Partition, os.Getenv("SBATCH_PARTITION"))), err
}

// gresGPUs matches the count in a resource such as gpu:8 or gpu:h100:8(S:0-1).
var gresGPUs = regexp.MustCompile(`\bgpu:(?:[^:,(]+:)*(\d+)`)

func parsePartition(out, wanted string) (p partition) {
	for line := range strings.Lines(out) {
		f := strings.SplitN(strings.TrimSpace(line), "|", 4)
		name, isDefault := strings.CutSuffix(f[0], "*")
		if named := slices.Contains(strings.Split(wanted, ","), name); len(f) < 4 || !named && (wanted != "" || !isDefault) {
			continue
		}
		p.countsGPUs = p.countsGPUs || strings.Contains(","+f[3], ",gpu:")
		if limit := parseDuration(f[1]); limit > 0 && (p.maxTime == 0 || limit < p.maxTime) {
			p.maxTime = limit
		}
		gpus := 0
		for _, m := range gresGPUs.FindAllStringSubmatch(f[3], -1) {
			count, _ := strconv.Atoi(m[1])
			gpus += count
		}
		if cpus, err := strconv.ParseFloat(strings.TrimSuffix(f[2], "+"), 64); err == nil && gpus > 0 {
			share := cpus / float64(gpus)
			p.cpusPerGPU = min(share, cmp.Or(p.cpusPerGPU, share))
		}
	}
	return p
}

var cpuOption = regexp.MustCompile(`^(-c|--cpus-per-|--exclusive)`)

// cpus returns how many to ask for, or 0 to leave it to Slurm. Most clusters give a job one, on which a server and its
// load measure only that CPU. So it gets its GPUs' share of a node, less a quarter for cores that the site may reserve.
func (p partition) cpus(cfg policies.Slurm, gpus int) int {
	chosen := slices.ContainsFunc(cfg.Options, cpuOption.MatchString) || os.Getenv("SBATCH_CPUS_PER_GPU") != ""
	if cfg.CPUs > 0 || chosen || p.wholeNode(cfg) {
		return cfg.CPUs
	}
	return int(0.75 * p.cpusPerGPU * float64(gpus))
}

// timeLimit is generous where it is derived: a job that is cut short is paid
// for twice, while one that ends early costs only a later place in the queue.
func timeLimit(cfg policies.Slurm, spec jobdir.Spec, p partition) time.Duration {
	if cfg.TimeLimit > 0 {
		return cfg.TimeLimit
	}
	limit := 3*spec.Job.Estimate + spec.Timeouts.Start
	if spec.Job.Estimate == 0 {
		limit += time.Duration(len(spec.Job.Launches)) * (spec.Timeouts.Start + spec.Timeouts.Measure)
	}
	if p.maxTime > 0 {
		return min(limit, p.maxTime)
	}
	return limit
}

// request returns the arguments of sbatch, but for the script.
func request(cfg policies.Slurm, dir jobdir.Dir, spec jobdir.Spec, p partition) []string {
	args := []string{
		"--parsable", "--job-name=" + jobName(spec.Job.Key), "--nodes=1", "--ntasks=1", "--no-requeue", "--export=ALL",
		"--chdir=" + string(dir), "--output=worker.log", "--open-mode=append",
		fmt.Sprint("--time=", int64((timeLimit(cfg, spec, p)+time.Minute-1)/time.Minute)),
	}
	switch {
	case p.wholeNode(cfg):
		args = append(args, "--exclusive")
	case cfg.GRES == "":
		args = append(args, fmt.Sprint("--gres=gpu:", spec.Count))
	default:
		args = append(args, fmt.Sprintf("--gres=%s:%d", cfg.GRES, spec.Count))
	}
	for _, option := range [][2]string{{"partition", cfg.Partition}, {"account", cfg.Account}, {"qos", cfg.QOS}, {"mem", cfg.Memory}} {
		if option[1] != "" {
			args = append(args, "--"+option[0]+"="+option[1])
		}
	}
	if cpus := p.cpus(cfg, spec.Count); cpus > 0 {
		args = append(args, fmt.Sprint("--cpus-per-task=", cpus))
	}
	return append(args, cfg.Options...)
}

// passing matches the refusals of sbatch that waiting can cure, such as that of a draining partition.
var passing = regexp.MustCompile(`(?i)unable to contact|timed out|temporarily|try again|retry|MaxJobCount|` +
	`connection|socket|zero bytes|standby|partition not available|submissions? disabled|` +
	`MaxSubmit|GrpSubmit|munge|authentication|context (canceled|deadline)|signal:`)
