package searchsim

import (
	"bytes"
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"nightjar/internal/demo/gguf"
	"nightjar/internal/loadgen"
	"nightjar/internal/test/testenv"
	"nightjar/tuner"
)

var gridFile = flag.String("grid", "", "measure the llama.cpp grid afresh, and write it to this `file`")

// TestMeasureGrid launches a real llama-server twice on every combination, in
// shuffled order. The server has one thread, and its throughput is taken per
// second of its own CPU time, so that other work on the machine matters little.
func TestMeasureGrid(t *testing.T) {
	if *gridFile == "" {
		t.Skip("skipped: needs -grid FILE, Linux and some minutes")
	}
	var model bytes.Buffer
	file := filepath.Join(t.TempDir(), "toy.gguf")
	if err := cmp.Or(gguf.Write(&model), os.WriteFile(file, model.Bytes(), 0o644)); err != nil {
		t.Fatal(err)
	}
	var header []string
	for _, knob := range gridKnobs {
		header = append(header, knob.Name)
	}
	for _, conc := range gridLoads {
		header = append(header, fmt.Sprint("c", conc))
	}
	table := strings.Join(header, ",") + "\n"
	rng, all := rand.New(rand.NewPCG(1, 1)), slices.Collect(combinations(gridKnobs))
	for range 2 {
		for _, i := range rng.Perm(len(all)) {
			args, row := []string{"-m", file, "-t", "1", "-c", "4096"}, []string{}
			for k, knob := range gridKnobs {
				value := knob.Values[all[i][k]]
				if row = append(row, value); value == tuner.On {
					args = append(args, "--"+knob.Name)
				} else if value != tuner.Off {
					args = append(args, "--"+knob.Name, value)
				}
			}
			table += strings.Join(append(row, launchLlama(t, args)...), ",") + "\n"
			if err := os.WriteFile(*gridFile, []byte(table), 0o644); err != nil {
				t.Fatal(err)
			}
		}
	}
}

// launchLlama returns output tokens per CPU second at each load, or blanks if
// the server does not start.
func launchLlama(t *testing.T, args []string) []string {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	free.Close()
	_, port, _ := net.SplitHostPort(free.Addr().String())
	server := exec.CommandContext(t.Context(), testenv.Program(t, "llama-server"), append(args, "--host", "127.0.0.1", "--port", port)...)
	server.Dir = t.TempDir() // for a core dump
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	exited := make(chan struct{})
	go func() { _ = server.Wait(); close(exited) }()
	defer func() { _ = server.Process.Kill(); <-exited }()
	figures, url := make([]string, len(gridLoads)), "http://"+free.Addr().String()
	for ready := false; !ready; {
		select {
		case <-exited:
			return figures
		case <-time.After(50 * time.Millisecond):
		}
		if response, err := http.Get(url + "/health"); err == nil {
			response.Body.Close()
			ready = response.StatusCode == http.StatusOK
		}
	}
	for i, conc := range gridLoads {
		before := cpuTime(t, server.Process.Pid)
		result, err := loadgen.Run(t.Context(), loadgen.Config{
			Server: loadgen.Server{URL: url}, Concurrency: conc, Seed: uint64(conc),
			Workload: loadgen.Workload{ISL: gridISL, OSL: gridOSL, Requests: max(conc, 8)},
		})
		if err != nil || result.Failed > 0 {
			t.Fatalf("%v: %d requests failed: %v", args, result.Failed, err)
		}
		figures[i] = fmt.Sprintf("%.1f", float64(result.OutputTokens)/(cpuTime(t, server.Process.Pid)-before).Seconds())
	}
	return figures
}

func cpuTime(t *testing.T, pid int) (sum time.Duration) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
	for _, thread := range threads {
		var ran time.Duration
		text, _ := os.ReadFile(thread)
		_, _ = fmt.Sscan(string(text), &ran)
		sum += ran
	}
	if sum == 0 {
		t.Fatal("this system does not state a thread's CPU time")
	}
	return sum
}
