package main

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"nightjar/internal/test/storetest"
	"nightjar/internal/test/testenv"
	"nightjar/store"
)

// cpuTime sums what the children that have ended used, and on Linux what a running one has. Unlike
// the clock's time, it means something on a busy machine.
func cpuTime(running int) time.Duration {
	var ended syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_CHILDREN, &ended)
	total := time.Duration(ended.Utime.Nano() + ended.Stime.Nano())
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", running))
	for _, file := range threads {
		var ran time.Duration
		text, _ := os.ReadFile(file)
		_, _ = fmt.Sscan(string(text), &ran)
		total += ran
	}
	return total
}

// BenchmarkTenThousandAttempts times the built binary on 200 nights of 50
// attempts, each with three rounds of ten points.
func BenchmarkTenThousandAttempts(b *testing.B) {
	const nights, perNight = 200, 50
	dir := b.TempDir()
	program := filepath.Join(dir, "nightjar")
	output := func(b *testing.B, name string, args ...string) string {
		out, err := exec.Command(name, args...).Output()
		if err != nil {
			b.Fatalf("%s %v: %v", name, args, err)
		}
		return string(out)
	}
	output(b, "go", "build", "-o", program, ".")
	db := storetest.Open(b, dir)
	for night := range nights {
		at := time.Now().AddDate(0, 0, night-nights)
		var attempts []store.Evidence
		for n := range perNight {
			attempts = append(attempts, storetest.Nth(night*perNight+n, at).Evidence())
		}
		storetest.Night(b, db, at, attempts...)
	}
	// A daemon that had made these would have kept up with their logs.
	err := db.Update(func(tx *store.Tx) error {
		tx.Housekeep(func(h *store.Housekeeping) { h.Purged = (nights - 30) * perNight })
		return nil
	})
	if db.Close(); err != nil {
		b.Fatal(err)
	}

	where := []string{"--repo", testenv.Repo(b, untunable), "--state", dir}
	daemon := 0
	measure := func(name string, do func(*testing.B)) {
		b.Run(name, func(b *testing.B) {
			times := make([]float64, 11)
			var used time.Duration
			for b.Loop() {
				before := cpuTime(daemon)
				for i := range times {
					began := time.Now()
					do(b)
					times[i] = time.Since(began).Seconds() * 1000
				}
				used = cpuTime(daemon) - before
			}
			slices.Sort(times)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(times[len(times)/2], "median-ms")
			b.ReportMetric(times[len(times)-1], "worst-ms")
			b.ReportMetric(1000*used.Seconds()/float64(len(times)), "mean-cpu-ms")
			b.ReportMetric(100, "target-ms")
		})
	}
	status := func(how string) {
		for _, args := range []string{"status", "status --json", "status 5000"} {
			measure(args+how, func(b *testing.B) { output(b, program, append(strings.Fields(args), where...)...) })
		}
	}
	status("")
	d := startDaemon(b, program, append(where, "--listen", "0")...).signIn()
	daemon = d.cmd.Process.Pid
	memory := func(name string) {
		b.Run(name, func(b *testing.B) {
			var kib float64
			for b.Loop() {
				time.Sleep(3 * time.Second)
				// The rest of what is resident is mapped files, which the kernel can drop at will.
				status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", d.cmd.Process.Pid))
				_, anonymous, _ := strings.Cut(string(status), "RssAnon:")
				if _, err := fmt.Sscan(anonymous, &kib); err != nil {
					b.Skip("this system does not say how much anonymous memory a process has")
				}
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(kib/1024, "anonymous-MiB")
			b.ReportMetric(60, "target-MiB")
		})
	}
	memory("idle")
	status(" over the socket")
	for _, path := range []string{
		"/", "/plan", "/attempts", "/attempts?state=in-review", "/attempts?show=running", "/attempts?reason=baseline-drift",
		"/attempts/5000", "/attempts/5001/report", "/nights", "/nights/100", "/recipes",
		fmt.Sprint("/recipes/", storetest.Nth(1, time.Time{}).Key), "/api/v1/status", "/api/v1/attempts", "/metrics",
	} {
		measure("GET "+path, func(b *testing.B) { (&served{t: b, url: d.url}).expect("GET "+path, d.token, http.StatusOK, "") })
	}
	memory("idle after all that")
	d.stop()
}
