package inferencex_test

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"nightjar/internal/test/testenv"
)

// cost is what one run of a program took.
type cost struct {
	wall, cpu time.Duration
	mib       float64
}

// measure returns the least cost of a few runs, and what the last one printed.
func measure(b *testing.B, runs int, dir string, command ...string) (least cost, out []byte) {
	for i := range runs {
		cmd := exec.Command(command[0], command[1:]...)
		cmd.Dir = dir
		start := time.Now()
		var err error
		if out, err = cmd.Output(); err != nil {
			b.Fatalf("%s: %v", command[0], err)
		}
		c := cost{time.Since(start), cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime(), float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) / 1024}
		if runtime.GOOS == "darwin" {
			c.mib /= 1024
		}
		if i == 0 {
			least = c
		}
		least = cost{min(least.wall, c.wall), min(least.cpu, c.cpu), max(least.mib, c.mib)}
	}
	return least, out
}

var (
	masterKey = regexp.MustCompile(`(?m)^([a-z][\w.-]*):`)
	prefixKey = regexp.MustCompile(`(?m)^(  model-prefix: \S+)`)
	recipeRef = regexp.MustCompile(`(CONFIG_FILE=\S+?)\.yaml`)
)

// multiply copies a checkout so that each entry, script and recipe is there n times.
func multiply(b *testing.B, from string, n int) string {
	to := b.TempDir()
	write := func(name string, data []byte) {
		if err := os.MkdirAll(filepath.Dir(filepath.Join(to, name)), 0o755); err != nil {
			b.Fatal(err)
		}
		if err := os.WriteFile(filepath.Join(to, name), data, 0o644); err != nil {
			b.Fatal(err)
		}
	}
	err := fs.WalkDir(os.DirFS(from), ".", func(name string, d fs.DirEntry, err error) error {
		if top, _, _ := strings.Cut(name, "/"); err != nil || d.IsDir() || !slices.Contains([]string{"benchmarks", "configs", "runners", ".github"}, top) {
			return err
		}
		data := fileOf(b, from, name)
		all := data
		for i := 1; i < n; i++ {
			tag := fmt.Sprint("x", i)
			switch dir, base := filepath.Split(name); {
			case strings.HasSuffix(name, "-master.yaml"):
				text := masterKey.ReplaceAll(data, []byte("${1}-"+tag+":"))
				text = recipeRef.ReplaceAll(prefixKey.ReplaceAll(text, []byte("${1}"+tag)), []byte("${1}"+tag+".yaml"))
				all = slices.Concat(all, []byte("\n"), text)
			case strings.Contains(dir, "-recipes/"):
				write(strings.TrimSuffix(name, ".yaml")+tag+".yaml", data)
			case strings.Contains(dir, "_node/"):
				write(dir+strings.Replace(base, "_", tag+"_", 1), data)
			}
		}
		write(name, all)
		return nil
	})
	if err != nil {
		b.Fatal(err)
	}
	return to
}

// BenchmarkRecipes compares "nightjar recipes --json" with upstream's generator
// on a checkout, and with itself on ten times as much.
func BenchmarkRecipes(b *testing.B) {
	dir, program := checkout(b), filepath.Join(b.TempDir(), "nightjar")
	measure(b, 1, testenv.Root(), "go", "build", "-o", program, "./cmd/nightjar")
	masters, _ := filepath.Glob(filepath.Join(dir, "configs", "*-master.yaml"))
	if len(masters) == 0 {
		masters, _ = filepath.Glob(filepath.Join(dir, ".github", "configs", "*-master.yaml"))
	}
	// The commands that print little go first: a child's peak memory starts at its parent's.
	generator := append([]string{testenv.Program(b, "python3"), "-B", "utils/matrix_logic/generate_sweep_configs.py", "full-sweep", "--config-files"}, masters...)
	upstream, _ := measure(b, 3, dir, generator...)
	row := func(name string, c cost) {
		fmt.Printf("%-34s %6.2f s wall %6.2f s CPU %6.0f MiB\n", name, c.wall.Seconds(), c.cpu.Seconds(), c.mib)
	}
	recipes := func(runs int, dir string) cost {
		c, out := measure(b, runs, dir, program, "recipes", "--json")
		var all []struct{ Args map[string]any }
		if err := json.Unmarshal(out, &all); err != nil {
			b.Fatal(err)
		}
		read := slices.DeleteFunc(slices.Clone(all), func(r struct{ Args map[string]any }) bool { return len(r.Args) == 0 })
		row(fmt.Sprintf("%d recipes, %d with flags", len(all), len(read)), c)
		return c
	}
	row("upstream's generator, points only", upstream)
	once := recipes(5, dir)
	tenfold := recipes(2, multiply(b, dir, 10))
	if once.wall > upstream.wall/2 || once.mib > 100 {
		b.Error("want under half the generator's time, within 100 MiB")
	}
	if tenfold.cpu > 12*once.cpu || tenfold.mib > 12*once.mib {
		b.Error("want growth to be linear")
	}
}
