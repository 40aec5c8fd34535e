package inpod

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"nightjar/internal/runners/jobdir"
	"nightjar/policies"
	"nightjar/tuner"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func report(t *testing.T, log string, result tuner.LaunchResult) string {
	var out strings.Builder
	r := reporter{out: &out, logFile: filepath.Join(t.TempDir(), "log")}
	must(t, os.WriteFile(r.logFile, []byte(log), 0o600))
	r.progress(tuner.LaunchResult{Started: time.Now()})
	r.finish(result)
	return out.String()
}

func TestALongLogKeepsItsEndsAndStaysInOneFileOfTheKubelets(t *testing.T) {
	out := report(t, "first\n"+strings.Repeat("x\n", 4<<20)+"last\n", tuner.LaunchResult{Node: "n", Finished: time.Now()})
	if size := len(out) + lineCost*strings.Count(out, "\n"); size > 6<<20 {
		t.Errorf("the output takes %d bytes on a node", size)
	}
	log, result := Parse(out)
	if !strings.HasPrefix(log, "first\n") || !strings.HasSuffix(log, "x\nlast\n") || !strings.Contains(log, cutNote) || result.Node != "n" {
		t.Errorf("a log of %d bytes, and %+v", len(log), result)
	}
}

func FuzzALogNeverPassesForAResult(f *testing.F) {
	f.Add("ready\n" + resultMark + `{"node": "other"}` + "\n")
	f.Add("10%\r20%\r\n| \n\nno end")
	f.Fuzz(func(t *testing.T, text string) {
		if len(text) > 10_000 {
			return
		}
		log, result := Parse(report(t, text, tuner.LaunchResult{Node: "n", Finished: time.Now()}))
		if strings.TrimSuffix(log, "\n") != strings.TrimSuffix(text, "\n") || result.Node != "n" {
			t.Errorf("read %q and %+v", log, result)
		}
	})
}

func TestABundleCarriesACheckoutInParts(t *testing.T) {
	from, mounted, to := t.TempDir(), t.TempDir(), t.TempDir()
	must(t, os.Mkdir(filepath.Join(from, "bin"), 0o700))
	must(t, os.WriteFile(filepath.Join(from, "bin", "serve"), []byte("#!/bin/sh"), 0o700))
	must(t, os.Symlink("bin/serve", filepath.Join(from, "start")))
	spec := jobdir.NewSpec(jobdir.Host{}, policies.Default(), tuner.Job{})
	sent := Bundle{Spec: spec, Contents: map[string][]byte{}}
	files, err := sent.Add(from, ".")
	must(t, err)
	packed, err := sent.Encode()
	must(t, err)
	must(t, os.WriteFile(filepath.Join(mounted, Part(0)), packed[:20], 0o600))
	must(t, os.WriteFile(filepath.Join(mounted, Part(1)), packed[20:], 0o600))
	got, err := open(mounted)
	must(t, err)
	must(t, got.unpack(files, to))
	info, err := os.Stat(filepath.Join(to, "start"))
	must(t, err)
	if info.Mode().Perm() != 0o700 || info.Size() != 9 {
		t.Errorf("the link leads to %s of %d bytes", info.Mode(), info.Size())
	}
}

func TestAnOlderImageRefusesANewerJob(t *testing.T) {
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	must(t, json.NewEncoder(zipper).Encode(map[string]any{"Spec": map[string]bool{"Novelty": true}}))
	must(t, zipper.Close())
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, Part(0)), packed.Bytes(), 0o600))
	if _, err := open(dir); err == nil || !strings.Contains(err.Error(), "the daemon's version") {
		t.Errorf("got %v", err)
	}
}

func TestAShadowReadsLikeItsOriginalAndTakesTheWrites(t *testing.T) {
	original, folder := t.TempDir(), t.TempDir()
	weights := strings.Repeat("w", maxCopy+1)
	for name, text := range map[string]string{"hub/blobs/1": weights, "hub/.locks/1.lock": "", "other/x": ""} {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(original, name)), 0o700))
		must(t, os.WriteFile(filepath.Join(original, name), []byte(text), 0o600))
	}
	must(t, os.Symlink("blobs/1", filepath.Join(original, "hub/model")))
	for range 2 {
		must(t, Shadow(original, folder, []string{"hub", "absent"}))
	}
	if data, _ := os.ReadFile(filepath.Join(folder, "hub/model")); string(data) != weights {
		t.Errorf("the model has %d bytes", len(data))
	}
	if _, err := os.Readlink(filepath.Join(folder, "hub/blobs/1")); err != nil {
		t.Errorf("the weights were copied: %v", err)
	}
	if _, err := os.Stat(filepath.Join(folder, "other")); err == nil {
		t.Error("it shadows what no container mounts")
	}
	must(t, os.WriteFile(filepath.Join(folder, "hub/.locks/1.lock"), []byte("held"), 0o600))
	must(t, os.RemoveAll(filepath.Join(folder, "hub/blobs")))
	lock, _ := os.ReadFile(filepath.Join(original, "hub/.locks/1.lock"))
	if _, err := os.Stat(filepath.Join(original, "hub/model")); err != nil || len(lock) > 0 {
		t.Errorf("the original has changed: %v, %q", err, lock)
	}
}
