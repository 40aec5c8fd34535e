package registry

import (
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"nightjar/agent/seam"
	"nightjar/internal/input"
	"nightjar/policies"
)

func fromFile(t *testing.T, image, text string, cfg policies.Images) (seam.Bump, error) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "tags.txt")
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return NextInFile(image, file, cfg)
}

// nextTag chooses among the current tag and the others, in several orders.
func nextTag(t *testing.T, current, others string, cfg policies.Images) (tag, reason string) {
	t.Helper()
	tags := append(strings.Fields(others), current)
	rng := rand.New(rand.NewPCG(1, 2))
	var first seam.Bump
	for i := range 4 {
		rng.Shuffle(len(tags), func(i, j int) { tags[i], tags[j] = tags[j], tags[i] })
		b, err := fromFile(t, "org/srv:"+current, strings.Join(tags, "\n"), cfg)
		if err != nil || b.Reason == "" || i > 0 && (b.Image != first.Image || b.Reason != first.Reason) {
			t.Fatalf("got %+v, %v; in another order %+v", b, err, first)
		}
		first = b
	}
	return strings.TrimPrefix(first.Image, "org/srv:"), first.Reason
}

func TestChoose(t *testing.T) {
	const atom = "_ubuntu24.04_py3.12_pytorch_release_2.10.0_atom"
	for _, tc := range []struct{ name, current, others, want, reason string }{
		{"numbers, not text", "v0.9.2", "v0.10.0 v0.9.10 v0.8.5 latest nightly", "v0.10.0", "newest release"},
		{"up to date", "v0.10.0", "v0.9.10 latest", "", "no release is newer"},
		{"post release", "v0.5.8-cu130", "v0.5.8.post1-cu130 v0.5.8.post2-cu130 v0.5.8rc1-cu130", "v0.5.8.post2-cu130", ""},
		{"the newer of two stacks", "v1.0-torch2.8", "v1.1-torch2.7 v1.1-torch2.10", "v1.1-torch2.10", ""},
		{"four parts", "v0.10.1", "v0.10.1.1", "v0.10.1.1", ""},
		{"a moving alias", "v0.10.1", "v0.11 v1", "", ""},
		{"release stays off candidates", "1.2.0", "1.3.0rc14 1.3.0-dev.1 1.2.1 1.3.0b1", "1.2.1", ""},
		{"candidates count up", "1.3.0rc9", "1.3.0rc14 1.3.0rc14.post1 1.2.0 1.4.0.dev1", "1.3.0rc14.post1", ""},
		{"candidate to its release", "1.3.0rc14", "1.3.0rc24 1.3.0", "1.3.0", ""},
		{"pre comes first", "0.5.1-rc0.pre1", "0.5.1-rc0.pre3", "0.5.1-rc0.pre3", ""},
		{"dev to release", "1.3.0-dev.1-cuda13", "1.3.0-dev.2-cuda13 1.3.0-cuda13 1.4.0", "1.3.0-cuda13", ""},
		{"GPU family", "v0.5.12-rocm720-mi30x", "v0.5.14-rocm720-mi35x v0.5.13-rocm720-mi30x v0.5.15-cu130 v0.5.15", "v0.5.13-rocm720-mi30x", ""},
		{"b200 is no beta", "v0.5.3-cu129-b200", "v0.5.4-cu129-b200 v0.5.5-cu129-gb200 v0.5.5-cu129", "v0.5.4-cu129-b200", ""},
		{"variant", "v0.5.8-cu130-runtime", "v0.5.9-cu130-runtime v0.5.10-cu130", "v0.5.9-cu130-runtime", ""},
		{"plain stays plain", "v0.20.0", "v0.21.0-ubuntu2404 v0.21.0-cu130 v0.21.0-aarch64 v0.20.2", "v0.20.2", ""},
		{"system", "v0.20.1-ubuntu2404", "v0.21.0-ubuntu2404 v0.22.0-ubuntu2204 v0.22.0", "v0.21.0-ubuntu2404", ""},
		{"architecture", "v0.5.6-cu129-amd64", "v0.5.7-x86_64-cu129 v0.5.9-cu129-arm64 v0.5.9-cu129", "v0.5.7-x86_64-cu129", ""},
		{"another line is named", "v0.19.0-cu130", "v0.21.0 v0.21.0-ubuntu2404", "", "v0.21.0 is of another"},
		{"same toolkit", "v0.5.9-cu129", "v0.5.12-cu129 v0.5.12-cu130 v0.5.12-cu128", "v0.5.12-cu129", ""},
		{"one release may be late", "v0.5.9-cu129", "v0.5.10-cu129 v0.5.10-cu130 v0.5.11-cu130", "v0.5.10-cu129", ""},
		{"an ended toolkit", "v0.5.12-rocm700-mi30x", "v0.5.12-rocm720-mi30x v0.5.21-rocm720-mi30x v0.5.21-rocm720-mi35x", "v0.5.21-rocm720-mi30x", "ROCm 7.0.0 end at v0.5.12-rocm700-mi30x, so it moves to ROCm 7.2.0"},
		{"a line that ended later", "v0.5.12-rocm700-mi30x", "v0.5.13-rocm700-mi30x v0.5.20-rocm720-mi30x v0.5.21-rocm720-mi30x", "v0.5.21-rocm720-mi30x", "end at v0.5.13"},
		{"the nearest toolkit", "v0.5.2-cu126", "v0.5.9-cu129 v0.5.9-cu130 v0.5.10-rocm720", "v0.5.9-cu129", ""},
		{"ROCm 10 follows 7.2", "v1.0.0-rocm720", "v1.1.0-rocm1000", "v1.1.0-rocm1000", "ROCm 10.0.0"},
		{"no toolkit move alone", "v0.5.12-rocm700-mi30x", "v0.5.12-rocm720-mi30x", "", ""},
		{"no older toolkit", "v0.5.9-cu130", "v0.5.12-cu129", "", ""},
		{"dated release", "v0.5.13.post1-rocm720-mi35x-20260618", "v0.5.14-rocm720-mi35x-20260706 v0.5.14-rocm720-mi35x-20260701 v0.5.15-rocm720-mi35x v0.5.14-rocm700-mi35x-20260707 v0.5.14-rocm720-mi30x-20260708", "v0.5.14-rocm720-mi35x-20260706", "dated build"},
		{"release stays undated", "v0.5.12-rocm720-mi35x", "v0.5.14-rocm720-mi35x-20260706", "", ""},
		{"dated nightly", "nightly-dev-cu13-20260519-dbac4647", "nightly-dev-cu13-20260520-425dffbd nightly-dev-cu13-20260521-20261234 nightly-dev-20260527-14f81a67 v0.5.12-cu130", "nightly-dev-cu13-20260521-20261234", ""},
		{"one day has no order", "nightly-dev-20260422-de962f32", "nightly-dev-20260422-ff962f32", "", ""},
		{"a late nightly", "nightly-cu12-20260501", "nightly-cu13-20260503", "", ""},
		{"an ended nightly", "nightly-cu12-20260501", "nightly-cu13-20260603", "nightly-cu13-20260603", ""},
		{"minutes", "nightly_202605130853", "nightly_202605131538 nightly_202605120999 latest", "nightly_202605131538", ""},
		{"ATOM", "rocm7.2.1-ubuntu24.04-pytorch2.9.1-atom0.1.2", "rocm7.2.2" + atom + "0.1.2.post rocm7.2.4" + atom + "0.1.3 rocm7.2.3" + atom + "20260511", "rocm7.2.4" + atom + "0.1.3", ""},
		{"ATOM by date", "rocm7.2.3" + atom + "20260511", "rocm7.2.3" + atom + "20260601 rocm7.2.4" + atom + "0.1.3", "rocm7.2.3" + atom + "20260601", ""},
		{"across New Year", "sglang-0.5.6-rocm700-mi35x-mori-1224", "sglang-0.5.6-rocm700-mi35x-mori-0113 sglang-0.5.6-rocm700-mi35x-mori-1201", "sglang-0.5.6-rocm700-mi35x-mori-0113", ""},
		{"not back across it", "sglang-0.5.6-rocm700-mi35x-mori-0113", "sglang-0.5.6-rocm700-mi35x-mori-1224", "", ""},
		{"rebuild", "sglang-0.5.9-mori-0227-2", "sglang-0.5.9-mori-0227-3 sglang-0.5.9-mori-0227", "sglang-0.5.9-mori-0227-3", ""},
		{"llama.cpp", "server-cuda-b9222", "server-cuda-b10001 server-b10002 full-cuda-b10003 server-cuda", "server-cuda-b10001", ""},
		{"build number", "0.11.1-b7", "0.14.0-b8.3.2 0.21.0-b3 0.21.0-b3.1 0.22.0 1.4", "0.21.0-b3.1", ""},
		{"a later build", "2.4.0-b9", "2.4.0-b10 2.4.0-b200 2.3.0-b11", "2.4.0-b10", ""},
		{"a bare build number", "3.1-870", "3.1-902 3.2-41 3.2", "3.2-41", ""},
		{"a build number like a day", "3.1-998", "3.1-1003 3.1-1012 3.1-999", "3.1-1012", ""},
		{"a revision", "0.6.1-debian-12-r3", "0.6.1-debian-12-r11 0.7.0-debian-13-r0", "0.6.1-debian-12-r11", ""},
		{"a GPU's number", "v1.0-3090", "v1.1-4090", "", ""},
		{"calendar version", "25.09-py3", "25.12-py3 26.01-py3 26.02-py3-sdk", "26.01-py3", ""},
		{"commit", "nightly-3f0a91bb96f8d72e0498b95c166e817deae14d62", "nightly-ff0a91bb96f8d72e0498b95c166e817deae14d62 v0.22.0", "", "no version or full date"},
		{"toolkit is no version", "nightly-dev-arm64-cu13.0.1-426e59f", "nightly-dev-arm64-cu13.0.2-728d3ad", "", "no version or full date"},
		{"no year", "dev-nightly-0820", "dev-nightly-0821", "", "no version or full date"},
		{"latest", "latest", "v1.0.0", "", "no version or full date"},
		{"model", "deepseek-v4-b300", "deepseek-v5-b300 v0.5.12", "", "one model"},
		{"dated model", "rocm720-mi35x-583b1b6-20260501-DSv4", "rocm720-mi35x-a8410de-20260502-DSv4", "", "one model"},
		{"versioned model", "1.3.0-deepseek-v4-dev.1", "1.3.0-deepseek-v4-dev.2 1.4.0", "", "one model"},
		{"never onto a model", "v0.5.9", "v0.5.12-deepseek-v4 v0.5.12-glm5", "", ""},
	} {
		t.Run(tc.name, func(t *testing.T) {
			if got, reason := nextTag(t, tc.current, tc.others, policies.Images{}); got != tc.want || !strings.Contains(reason, tc.reason) {
				t.Errorf("got %q (%s), want %q (%s)", got, reason, tc.want, tc.reason)
			}
		})
	}
}

func TestPolicy(t *testing.T) {
	rule := func(r policies.ImageRule) policies.Images {
		return policies.Images{Rules: []policies.ImageRule{{Image: "other/*", Hold: true}, r}}
	}
	byDate := rule(policies.ImageRule{Image: "docker.io/org/srv:*-DSv4", Tags: `mi35x-[0-9a-f]+-(\d{8})-DSv4`})
	for _, tc := range []struct {
		name                  string
		cfg                   policies.Images
		current, others, want string
	}{
		{"order by a group", byDate, "mi35x-f83b-20260501-DSv4", "mi35x-0363-20260509-DSv4 mi35x-a841-20260502-DSv4 mi30x-a841-20260602-DSv4", "mi35x-0363-20260509-DSv4"},
		{"outside the order", byDate, "mi30x-f83b-20260501-DSv4", "mi35x-0363-20260509-DSv4", ""},
		{"other tags keep the default", byDate, "v1.0", "v1.1", "v1.1"},
		{"numbers by value", rule(policies.ImageRule{Image: "org/srv", Tags: `(.*)`}), "ci-9", "ci-10 ci-008", "ci-10"},
		{"hold", rule(policies.ImageRule{Image: "org/*", Hold: true}), "v1.0", "v1.1", ""},
		{"follow", rule(policies.ImageRule{Image: "*:nightly*", Follow: "nightly"}), "nightly-abc1234", "nightly", "nightly"},
		{"skip", policies.Images{Skip: []string{"org/srv:v1.2*"}}, "v1.0", "v1.1 v1.2 v1.2.1", "v1.1"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			if got, reason := nextTag(t, tc.current, tc.others, tc.cfg); got != tc.want {
				t.Errorf("got %q (%s), want %q", got, reason, tc.want)
			}
		})
	}
}

func TestBumpCountsVersionsAndListsFallbacks(t *testing.T) {
	b, err := fromFile(t, "srv:v1.0-cu126", "v1.1-cu129\nv1.2-cu129\nv1.2-cu130\nv1.3-cu129\nv1.3-cu130\nv0.9-cu126", policies.Images{})
	if want := []string{"srv:v1.2-cu129", "srv:v1.1-cu129"}; err != nil || b.Behind != 3 || !slices.Equal(b.Fallbacks, want) {
		t.Errorf("got %+v, %v; want 3 behind and %v", b, err, want)
	}
}

func TestTagFileSpellings(t *testing.T) {
	const image, want = "nvcr.io#nvidia/srv:1.0", "nvcr.io#nvidia/srv:1.2"
	digest := "sha256:" + strings.Repeat("ab", 32)
	for text, want := range map[string]string{
		"\ufeff1.2\r\n\r\n# old\r\n 1.1 \r\n":            want,
		"1.1\r1.2":                                       want,
		"\xff\xfe1\x00.\x002\x00\n\x00":                  want,
		"TAG,SIZE\n\"1.2\",9 GB\n":                       want,
		`{"Repository": "x", "Tags": ["1.1", "1.2"]}`:    want,
		"\nName\n----\n1.2\n":                            want,
		"sep=;\nTag;Size\n1.2;9,1 GB\n":                  want,
		"| Tag |\n|:--|\n| `1.2` |\n":                    want,
		`["1.2"]`:                                        want,
		"\ufeff1.1\n\ufeff1.2\n":                         want,
		"Our tags:\n* 1.2 9.1 GB 01.05.2026 # not 1.3\n": want,
		"REPOSITORY TAG SIZE\nnvcr.io/nvidia/srv 1.2 9GB\nnvcr.io/nvidia/srv <none> 9GB\norg/other 1.3 2GB\n": want,
		"nvcr.io/nvidia/srv:1.2\nnvcr.io/nvidia/other:1.3\n":                                                  want,
		"1.2@" + digest + "\n1.2\n":                           want + "@" + digest,
		"nvcr.io#nvidia/srv:1.2  " + digest + " # checked\n ": want + "@" + digest,
	} {
		if b, err := fromFile(t, image+"@sha256:"+strings.Repeat("0", 64), text, policies.Images{}); err != nil || b.Image != want {
			t.Errorf("%q: got %q, %v; want %q", text, b.Image, err, want)
		}
	}
	for text, want := range map[string]string{"\n": "lists no tag", "1.1\n<html>\n": `tags.txt:2: "<html>" is not a tag`, `{"errors": []}`: "lists no tag",
		"1.0, 1.1, 1.2": "tags.txt:1: 1.2 looks like a newer tag", "a;1.1\nb;1.2": "tags.txt:2: 1.2 looks like a newer tag",
		strings.Repeat("1.1\n", maxTagFile/4+1): "larger than 8 MiB"} {
		if _, err := fromFile(t, image, text, policies.Images{}); !input.IsError(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80q: got %v, want %q", text, err, want)
		}
	}
}

func TestImagesThatCannotMove(t *testing.T) {
	for _, image := range []string{"/images/sglang.sqsh", "srv", "localhost:5000/srv", "srv@sha256:" + strings.Repeat("0", 64)} {
		if b, err := fromFile(t, image, "v9.9", policies.Images{}); err != nil || b.Image != "" || b.Reason == "" {
			t.Errorf("%s: got %+v, %v", image, b, err)
		}
	}
	for _, image := range []string{"srv:", "Org/Srv:1.0", "srv:1.0@sha256:12", "a b:1.0"} {
		if _, err := fromFile(t, image, "v9.9", policies.Images{}); !input.IsError(err) {
			t.Errorf("%s: got %v, want an input error", image, err)
		}
	}
}

// FuzzChoose checks that two tags are never each newer than the other, so that
// bumps cannot go round in a circle.
func FuzzChoose(f *testing.F) {
	f.Add("v0.5.12-rocm700-mi30x", "v0.5.21.post1-rocm720-mi30x")
	f.Add("sglang-0.5.9-mori-0227-2", "sglang-0.5.9-mori-1224")
	f.Add("1.0-0101", "1.0-0701")
	f.Add("nightly_202605130853", "nightly-2026-05-14")
	f.Fuzz(func(t *testing.T, a, b string) {
		if !policies.IsTag(a) || !policies.IsTag(b) {
			return
		}
		moves := func(from, to string) bool {
			current := parseTag(from)
			return current.unordered() == "" && len(choose(current, []string{from, to}).options) > 0
		}
		if moves(a, b) && moves(b, a) {
			t.Errorf("%s and %s are each newer than the other", a, b)
		}
	})
}

func FuzzParseTags(f *testing.F) {
	for _, seed := range []string{"v1\r\n- 'v2' # new", `{"Tags": ["v1"]}`, "org/srv v1 9GB\norg/srv:v2@sha256:" + strings.Repeat("0", 64), "\xff\xfev\x00"} {
		f.Add([]byte(seed))
	}
	ref := must(parseReference("org/srv:v0"))
	f.Fuzz(func(t *testing.T, data []byte) {
		digests, _, err := parseTags("tags", data, ref)
		if (err == nil) == (len(digests) == 0) || err != nil && !input.IsError(err) {
			t.Fatalf("got %v, %v", digests, err)
		}
		for tag, digest := range digests {
			if got, err := parseReference(ref.with(tag, digest)); !errors.Is(err, errLocal) && (err != nil || got.Tag != tag || got.Digest != digest) {
				t.Errorf("%q and %q make no image: %v", tag, digest, err)
			}
		}
	})
}

func TestAFileWithNothingToCompareProvesNothing(t *testing.T) {
	if b, err := fromFile(t, "srv:v1.0", "latest\nbuildcache\n", policies.Images{}); err == nil {
		t.Errorf("got %+v", b)
	}
}
