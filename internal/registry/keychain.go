package registry

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"

	"nightjar/internal/imageref"
)

// keychain has the logins of both docker and podman. The default one reads Podman's only where Docker has no file.
var keychain = authn.NewMultiKeychain(authn.DefaultKeychain, podmanLogins{})

// podmanLogins reads the files of containers-auth.json(5).
type podmanLogins struct{}

func (podmanLogins) Resolve(target authn.Resource) (authn.Authenticator, error) {
	files := []string{os.Getenv("REGISTRY_AUTH_FILE")}
	if dir := os.Getenv("XDG_RUNTIME_DIR"); dir != "" {
		files = append(files, filepath.Join(dir, "containers", "auth.json"))
	} else {
		files = append(files, fmt.Sprintf("/run/containers/%d/auth.json", os.Getuid()))
	}
	home, _ := os.UserHomeDir() // without one, the file is not found
	files = append(files, filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(home, ".config")),
		"containers", "auth.json"))
	for _, file := range files {
		data, err := os.ReadFile(file)
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
			continue
		} else if err != nil {
			return nil, err
		}
		var logins struct{ Auths map[string]authn.AuthConfig }
		if json.Unmarshal(data, &logins) != nil {
			return nil, fmt.Errorf("%s is not a file of logins; run podman login again", file)
		}
		// A login may be for a repository, a namespace or a whole registry.
		scope := target.String()
		if rest, ok := strings.CutPrefix(scope, name.DefaultRegistry); ok {
			scope = imageref.DockerHub + rest
		}
		for ; scope != "."; scope = path.Dir(scope) {
			if login := logins.Auths[scope]; login != (authn.AuthConfig{}) {
				return authn.FromConfig(login), nil
			}
		}
	}
	return authn.Anonymous, nil
}
