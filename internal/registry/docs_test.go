package registry

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"nightjar/internal/test/testenv"
	"nightjar/policies"
)

func TestManual(t *testing.T) {
	page := string(must(os.ReadFile(filepath.Join(testenv.Root(), "docs", "images.md"))))
	examples := regexp.MustCompile("(?m)^\\| .* \\| `(.*)` \\| `(.*)` \\| (?:`(.*)`|none) \\|$").FindAllStringSubmatch(page, -1)
	if len(examples) < 10 {
		t.Fatalf("found %d examples", len(examples))
	}
	for _, m := range examples {
		if got, reason := nextTag(t, m[1], m[2], policies.Images{}); got != m[3] {
			t.Errorf("%s: got %q (%s)", m[0], got, reason)
		}
	}

	file := filepath.Join(t.TempDir(), policies.FileName)
	if err := os.WriteFile(file, []byte(regexp.MustCompile("(?s)```yaml\n(.*?)```").FindStringSubmatch(page)[1]), 0o600); err != nil {
		t.Fatal(err)
	}
	const newer = "rocm720-mi35x-0363e6c-20260509-DSv4"
	b, err := fromFile(t, "rocm/sgl-dev:rocm720-mi35x-583b1b6-20260501-DSv4", newer, must(policies.Load(file)).Images)
	if err != nil || b.Image != "rocm/sgl-dev:"+newer {
		t.Errorf("the first rule gave %+v, %v", b, err)
	}
}
