// Package slurmtest starts a real one-node Slurm for a test. It listens on
// loopback, has its own munge daemon, and touches nothing outside its folder.
package slurmtest

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"nightjar/internal/test/testenv"
)

// Cluster is a running Slurm. Its node claims four CPUs, in the default partition
// "main" and in "urgent", whose jobs pre-empt those of main.
type Cluster struct {
	// Config is the value that SLURM_CONF must have to reach the cluster.
	Config string

	t   testing.TB
	dir string
}

// Node is the name of the cluster's node.
const Node = "node1"

const configTemplate = `ClusterName=test
SlurmctldHost={host}({address})
SlurmctldPort={port1}
SlurmdPort={port2}
SlurmUser={user}
SlurmdUser={user}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket={dir}/munge.sock
StateSaveLocation={dir}
SlurmdSpoolDir={dir}/spool
SlurmctldPidFile={dir}/slurmctld.pid
SlurmdPidFile={dir}/slurmd.pid
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
ReturnToService=2
KillWait=10
GresTypes=gpu
NodeName=` + Node + ` NodeHostname={host} NodeAddr={address} CPUs=4 {gres}
PartitionName=main Nodes=ALL Default=YES MaxTime=2:00:00
PartitionName=urgent Nodes=ALL PriorityTier=2
`

// Start starts a cluster that is stopped when the test ends. Its GPUs are only
// counted by Slurm; with none, it has no GRES at all.
func Start(t testing.TB, gpus int) *Cluster {
	t.Helper()
	for _, name := range []string{"munged", "mungekey", "slurmctld", "slurmd", "sbatch"} {
		program(t, name)
	}
	// The path of a socket must be short, which that of t.TempDir is not.
	dir, err := os.MkdirTemp("", "slurm") //nolint:usetesting
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	c := &Cluster{Config: filepath.Join(dir, "slurm.conf"), t: t, dir: dir}
	c.must(os.Chmod(dir, 0o755))
	c.configure(gpus)
	c.Run("mungekey", "--create", "--keyfile", c.path("munge.key"))
	c.daemon("munged", "--foreground", "--key-file", c.path("munge.key"), "--socket", c.path("munge.sock"),
		"--pid-file", c.path("munged.pid"), "--seed-file", c.path("munged.seed"))
	c.await("munged to listen", func() bool { _, err := os.Stat(c.path("munge.sock")); return err == nil })
	c.daemon("slurmctld", "-D")
	c.daemon("slurmd", "-D", "-N", Node)
	c.await("the node to be idle", func() bool {
		out, _ := c.command("sinfo", "--noheader", "--partition=main", "--format=%T").Output()
		return strings.TrimSpace(string(out)) == "idle"
	})
	t.Cleanup(func() {
		c.Run("scancel", fmt.Sprint("--user=", os.Getuid()))
		c.await("the jobs to end", func() bool { return c.Run("squeue", "--noheader") == "" })
	})
	return c
}

// program also looks where Debian puts daemons, which is not on a user's PATH.
func program(t testing.TB, name string) string {
	t.Helper()
	if path, err := exec.LookPath("/usr/sbin/" + name); err == nil {
		return path
	}
	return testenv.Program(t, name)
}

func (c *Cluster) path(name string) string { return filepath.Join(c.dir, name) }

func (c *Cluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c *Cluster) configure(gpus int) {
	host, err := os.Hostname()
	c.must(err)
	// Slurm listens on whatever the host's name resolves to.
	addresses, _ := net.LookupIP(host)
	addresses = slices.DeleteFunc(addresses, func(ip net.IP) bool { return ip.To4() == nil })
	if len(addresses) == 0 || slices.ContainsFunc(addresses, func(ip net.IP) bool { return !ip.IsLoopback() }) {
		testenv.Need(c.t, "a host name that resolves to loopback")
	}
	me, err := user.Current()
	c.must(err)
	host, _, _ = strings.Cut(host, ".")
	fields := []string{"{host}", host, "{address}", addresses[0].String(), "{user}", me.Username, "{dir}", c.dir}
	for _, name := range []string{"{port1}", "{port2}"} {
		listener, err := net.Listen("tcp4", addresses[0].String()+":0")
		c.must(err)
		defer listener.Close()
		fields = append(fields, name, fmt.Sprint(listener.Addr().(*net.TCPAddr).Port))
	}
	var gres, devices string
	for i := range gpus {
		file := c.path(fmt.Sprint("gpu", i))
		c.must(os.Symlink(os.DevNull, file)) // Slurm wants a device
		gres, devices = fmt.Sprint("Gres=gpu:", gpus), devices+"Name=gpu File="+file+"\n"
	}
	c.must(os.Mkdir(c.path("spool"), 0o755))
	c.must(os.WriteFile(c.path("gres.conf"), []byte(devices), 0o644))
	c.must(os.WriteFile(c.Config, []byte(strings.NewReplacer(append(fields, "{gres}", gres)...).Replace(configTemplate)), 0o644))
}

func (c *Cluster) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(program(c.t, name), args...)
	cmd.Dir, cmd.Env = c.dir, append(os.Environ(), "SLURM_CONF="+c.Config)
	return cmd
}

// Run runs one of Slurm's commands against the cluster, and returns what it printed.
func (c *Cluster) Run(name string, args ...string) string {
	c.t.Helper()
	out, err := c.command(name, args...).CombinedOutput()
	if err != nil {
		c.t.Fatalf("%s %s: %v\n%s", name, strings.Join(args, " "), err, out)
	}
	return strings.TrimSpace(string(out))
}

func (c *Cluster) daemon(name string, args ...string) {
	log, err := os.Create(c.path(name + ".log"))
	c.must(err)
	defer log.Close()
	cmd := c.command(name, args...)
	cmd.Stdout, cmd.Stderr = log, log
	c.must(cmd.Start())
	c.t.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		stubborn := time.AfterFunc(2*time.Second, func() { _ = cmd.Process.Kill() })
		defer stubborn.Stop()
		_ = cmd.Wait()
		if text, _ := os.ReadFile(log.Name()); c.t.Failed() {
			c.t.Logf("the end of %s's log:\n%s", name, text[max(0, len(text)-3000):])
		}
	})
}

func (c *Cluster) await(what string, done func() bool) {
	c.t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.t.Fatalf("gave up waiting for %s", what)
		}
	}
}
