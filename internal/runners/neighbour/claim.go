// Package neighbour shares a machine's GPUs: among Nightjar's jobs by locks,
// and with their day job by hooks and by never starting on a busy one.
package neighbour

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"nightjar/internal/runners/gpu"
	"nightjar/internal/runners/jobdir"
	"nightjar/internal/runners/process"
	"nightjar/policies"
)

// Claim is a job's hold on GPUs. Release ends it, and so does the process's exit.
type Claim struct {
	GPUs gpu.Set

	dir     jobdir.Dir
	spec    jobdir.Spec
	locks   []*process.Lock
	drained bool
}

// device is a GPU that a job may take.
type device struct {
	name string // as the job's processes are told it
	id   string // the same for all its names
	lock *process.Lock
}

const retryPause = 50 * time.Millisecond

// NewClaim returns a claim that holds nothing yet.
func NewClaim(dir jobdir.Dir, spec jobdir.Spec) *Claim { return &Claim{dir: dir, spec: spec} }

// Acquire waits until the job may have its GPUs, drains them, and refuses any
// that something else still uses.
func (c *Claim) Acquire(ctx context.Context) error {
	pool, err := c.survey(ctx)
	if err != nil {
		return err
	}
	named := len(c.spec.GPUs.Devices) > 0
	if named && c.spec.Count > len(pool) {
		return fmt.Errorf("the recipe needs %d GPUs, but runner.gpus.devices names %d", c.spec.Count, len(pool))
	}
	// Only the job at the head of the queue looks for devices, so a large one
	// is not starved by small ones. Without named devices it stays there.
	head, err := process.WaitLock(ctx, filepath.Join(c.dir.Jobs(), ".queue"), process.Exclusive)
	if err != nil {
		return err
	}
	if !named {
		c.locks = append(c.locks, head)
		// The job has the machine to itself, and still sees only what it is counted for.
		err := c.take(ctx, pool, len(pool))
		c.GPUs.Devices = c.GPUs.Devices[:min(c.spec.Count, len(c.GPUs.Devices))]
		return err
	}
	defer head.Release()
	return c.take(ctx, pool, c.spec.Count)
}

// Release gives the GPUs up.
func (c *Claim) Release() {
	for _, lock := range c.locks {
		lock.Release()
	}
}

// survey returns the devices that the job may choose from.
func (c *Claim) survey(ctx context.Context) ([]device, error) {
	cfg := c.spec.GPUs
	vendor, gpus, err := gpu.Find(ctx, cfg)
	if err != nil {
		return nil, unknown(err)
	}
	c.GPUs.Vendor = vendor
	names := cfg.Devices
	if len(names) == 0 && c.GPUs.Vendor != policies.NoVendor {
		names = c.visible(gpus)
	}
	var pool []device
	for _, name := range names {
		d := device{name: name, id: name}
		if i := slices.IndexFunc(gpus, func(g gpu.GPU) bool { return g.Is(name) }); i >= 0 {
			d.id = cmp.Or(gpus[i].UUID, name)
		} else if c.GPUs.Vendor != policies.NoVendor && !gpu.IsMIG(name) {
			return nil, fmt.Errorf("device %q is none of this machine's %d GPUs; correct runner.gpus.devices or %s", name, len(gpus), gpu.Variable(c.GPUs.Vendor))
		}
		if !slices.ContainsFunc(pool, func(other device) bool { return other.id == d.id }) {
			pool = append(pool, d)
		}
	}
	return pool, nil
}

// visible names the GPUs that the recipe would see if left alone.
func (c *Claim) visible(gpus []gpu.GPU) []string {
	names := gpu.Visible(c.GPUs.Vendor, gpus, func(variable string) (string, bool) {
		if list, set := c.spec.Job.Recipe.Settings.Env[variable]; set {
			return list, true
		}
		return os.LookupEnv(variable)
	})
	if len(names) == 0 {
		c.GPUs.Vendor = policies.NoVendor
	}
	return names
}

// take locks need idle devices of the pool, all or none.
func (c *Claim) take(ctx context.Context, pool []device, need int) error {
	var busySince time.Time
	for pause := retryPause; ; pause = min(2*pause, time.Second) {
		locked, err := c.lockFree(pool)
		var idle []device
		var busy []string
		if err == nil && len(locked) >= need {
			idle, busy, err = c.inspect(ctx, locked)
			if err == nil && len(idle) >= need {
				c.keep(idle[:need], locked)
				return nil
			}
		}
		c.keep(nil, locked)
		switch {
		case err != nil:
			return err
		case len(pool)-len(busy) >= need: // enough of them are only waiting on other jobs
			busySince = time.Time{}
		case busySince.IsZero() && c.spec.GPUs.Settle > 0:
			busySince = time.Now()
		case time.Since(busySince) >= c.spec.GPUs.Settle:
			return fmt.Errorf("%s; free it, or list other GPUs in runner.gpus.devices", strings.Join(busy, ", "))
		}
		if err := process.Pause(ctx, pause); err != nil {
			return err
		}
	}
}

// keep holds on to the chosen devices and releases the rest.
func (c *Claim) keep(chosen, locked []device) {
	for _, d := range locked {
		if !slices.Contains(chosen, d) {
			d.lock.Release()
			continue
		}
		c.locks = append(c.locks, d.lock)
		c.GPUs.Devices = append(c.GPUs.Devices, d.name)
	}
}

// lockFree locks the devices that no other job has.
func (c *Claim) lockFree(pool []device) (locked []device, err error) {
	for _, d := range pool {
		if err := makeShared(c.spec.GPUs.LockDir); err != nil {
			return locked, err
		}
		d.lock, err = process.TryLock(filepath.Join(c.spec.GPUs.LockDir, "device-"+filepath.Base(d.id)+".lock"), process.Exclusive)
		if err == nil {
			locked = append(locked, d)
		} else if !errors.Is(err, process.ErrHeld) {
			return locked, err
		}
	}
	return locked, nil
}

// makeShared makes a folder in which every user may add files, like /tmp.
func makeShared(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return os.Chmod(dir, 0o777|fs.ModeSticky)
}

// inspect readies locked devices, and sorts them into the idle and the busy.
func (c *Claim) inspect(ctx context.Context, locked []device) (idle []device, busy []string, err error) {
	if err := c.awaitPredecessors(ctx, locked); err != nil {
		return nil, nil, err
	}
	if err := c.drain(ctx); err != nil {
		return nil, nil, err
	}
	set := gpu.Set{Vendor: c.GPUs.Vendor}
	for _, d := range locked {
		set.Devices = append(set.Devices, d.name)
	}
	gpus, err := set.Inspect(ctx)
	if err != nil {
		return nil, nil, unknown(err)
	}
	for _, d := range locked {
		i := slices.IndexFunc(gpus, func(g gpu.GPU) bool { return g.Is(d.name) })
		if i < 0 || gpus[i].Busy(c.spec.GPUs.IdleMiB) == "" {
			idle = append(idle, d)
		} else {
			busy = append(busy, gpus[i].Busy(c.spec.GPUs.IdleMiB))
		}
	}
	return idle, busy, nil
}

// awaitPredecessors waits until no earlier holder of the devices is left. A
// killed worker gives up its locks at once, but not its server.
func (c *Claim) awaitPredecessors(ctx context.Context, locked []device) error {
	overlaps := func(other jobdir.Dir) bool {
		held, ok := other.Holding()
		return ok && (len(held.Devices) == 0 || len(c.spec.GPUs.Devices) == 0 ||
			slices.ContainsFunc(locked, func(d device) bool { return slices.Contains(held.Devices, d.name) }))
	}
	for pause := time.Millisecond; ; pause = min(2*pause, time.Second) {
		live, err := jobdir.Live(ctx, c.dir.Jobs())
		if !slices.ContainsFunc(live, overlaps) {
			return nil
		} else if err != nil {
			return fmt.Errorf("an earlier job cannot be cleared away: %w", err)
		}
		if err := process.Pause(ctx, pause); err != nil {
			return err
		}
	}
}
