package official

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"nightjar/internal/test/testenv"
	"nightjar/policies"
)

func TestManual(t *testing.T) {
	page, err := os.ReadFile(filepath.Join(testenv.Root(), "docs", "results.md"))
	blocks := regexp.MustCompile("(?s)```(yaml|csv)\n(.*?)```").FindAllStringSubmatch(string(page), -1)
	if err != nil || len(blocks) < 3 {
		t.Fatalf("found %d examples, %v", len(blocks), err)
	}
	for _, block := range blocks {
		path := save(t, "example."+block[1], block[2])
		if block[1] == "csv" {
			want(t, check(t, fileSource(path, ""), recipe(4, 64)), "50.05 331", 0, 0)
		} else if cfg, err := policies.Load(path); err != nil || cfg.Official.Kind == policies.LedgerOfficial {
			t.Errorf("%s gave %+v, %v", block[2], cfg.Official, err)
		}
	}
}
