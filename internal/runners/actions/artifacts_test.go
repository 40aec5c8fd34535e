package actions

import (
	"archive/zip"
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"nightjar/internal/input"
	"nightjar/tuner"
)

// archiveOf returns an archive whose files hold "{}", and say that they have these sizes.
func archiveOf(t testing.TB, sizes ...uint64) []byte {
	t.Helper()
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	for i, size := range sizes {
		file, err := archive.CreateRaw(&zip.FileHeader{Name: strconv.Itoa(i) + ".json", CompressedSize64: 2, UncompressedSize64: size})
		if err == nil {
			_, err = io.WriteString(file, "{}")
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	if err := archive.Close(); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func TestArchivePastALimitIsRefused(t *testing.T) {
	for want, data := range map[string][]byte{
		"no zip archive":   []byte("<html>"),
		"more than 64 MiB": archiveOf(t, 2, maxArtifact-1),
		"10000 files":      archiveOf(t, make([]uint64, maxFiles+1)...),
		"damaged":          archiveOf(t, 1),
	} {
		if _, err := unzip(data); !input.IsError(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestDownloadErrorKeepsItsLinkSecret(t *testing.T) {
	storage := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/breaks" {
			panic(http.ErrAbortHandler)
		}
		w.WriteHeader(http.StatusForbidden)
	}))
	defer storage.Close()
	for _, path := range []string{"/breaks", "/refuses"} {
		link, _ := url.Parse(storage.URL + path + "?signature=hush")
		if err := fetch(t.Context(), link, nil); err == nil || input.IsError(err) || strings.Contains(err.Error(), "hush") {
			t.Errorf("got %v", err)
		}
	}
}

func TestGeneratorIsAskedOnlyForOptionsThatItHas(t *testing.T) {
	points := []tuner.Point{{ISL: 1024, OSL: 1024, Conc: 4}, {ISL: 8192, OSL: 1024, Conc: 4}, {ISL: 8192, OSL: 1024, Conc: 8}}
	recipe := tuner.Recipe{Key: "key", Points: points, Eval: true}
	const early = "'--seq-lens' '--run-evals' 'test-config', '--conc'"
	for _, tc := range []struct {
		source string
		launch tuner.Launch
		want   string
	}{
		{"", tuner.Launch{Points: points, Eval: true}, ""},
		{"", tuner.Launch{Points: points[1:2]}, "--conc 4 --seq-lens 8k1k --no-evals"},
		{early, tuner.Launch{Points: points[1:2]}, "--conc 4"},
		{early, tuner.Launch{Points: points, Eval: true}, "--run-evals"},
	} {
		if got := strings.Join(generatorWords(tc.source, "master.yaml", recipe, tc.launch)[5:], " "); got != tc.want {
			t.Errorf("got %q, want %q", got, tc.want)
		}
	}
}
