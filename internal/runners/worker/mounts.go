package worker

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"nightjar/internal/runners/container"
	"nightjar/policies"
)

// contain returns the command line that runs a server in the recipe's image.
func (l *launch) contain(words, env []string) ([]string, error) {
	mounts, err := l.mounts()
	engine := l.engine
	engine.Mounts = slices.Concat(mounts, engine.Mounts)
	run := container.Run{Image: l.recipe.Image, Checkout: l.dir.Checkout(l.Launch), GPUs: l.gpus, Env: env,
		Unset: l.withheld, Command: words}
	return engine.Command(run), err
}

// mounts returns the files and folders that the recipe's deployment gives its
// container, but for the places where the runner's settings mount something.
func (l *launch) mounts() ([]policies.Mount, error) {
	var mounts []policies.Mount
	for i, m := range l.recipe.Mounts {
		if slices.ContainsFunc(l.engine.Mounts, func(own policies.Mount) bool {
			_, inside, _ := own.Parts()
			return filepath.Clean(inside) == m.Target
		}) {
			continue
		}
		host := container.HostPath(policies.Mount(os.ExpandEnv(m.Host)))
		if m.Path != "" {
			var err error
			if host, err = l.inCheckout(m.Path); err != nil {
				return nil, err
			}
		} else if m.Host == "" {
			host = l.dir.Path(fmt.Sprintf("launch-%d.file-%d", l.index+1, i))
			if err := os.WriteFile(host, []byte(m.Content), 0o755); err != nil {
				return nil, err
			}
		}
		// An engine would create what is missing, as root, and a socket or a device would let the server out.
		info, err := os.Stat(host)
		if err != nil || !info.IsDir() && !info.Mode().IsRegular() || strings.ContainsAny(host+m.Target, ":,") {
			l.warn("the deployment's volume at " + m.Target + " is not on this machine; see runner.containers.mounts")
			continue
		}
		spelt := host + ":" + m.Target
		if m.ReadOnly {
			spelt += ":ro"
		}
		mounts = append(mounts, policies.Mount(spelt))
	}
	return mounts, nil
}

// inCheckout returns where a file of the repository is, unless a link leads out of it.
func (l *launch) inCheckout(name string) (string, error) {
	root, err := os.OpenRoot(l.dir.Checkout(l.Launch))
	if err != nil {
		return "", err
	}
	_, err = root.Stat(name)
	return filepath.Join(root.Name(), name), errors.Join(err, root.Close())
}
