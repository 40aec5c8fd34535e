package advisor

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"nightjar/internal/input"
	"nightjar/policies/engines"
)

// mostNoteFiles bounds the entries that are looked at in a folder of notes.
const mostNoteFiles = 5000

// releaseNotes returns an engine's notes, the newest first.
func (c *Client) releaseNotes(ctx context.Context, engine engines.Engine) (string, error) {
	source := c.cfg.ReleaseNotes
	switch {
	case source == "":
		return "", nil
	case strings.HasPrefix(source, "http://"), strings.HasPrefix(source, "https://"):
		// A slow page must leave time for the question.
		ctx, cancel := context.WithTimeout(ctx, c.cfg.Timeout/4)
		defer cancel()
		return c.fetchNotes(ctx, strings.ReplaceAll(source, "{engine}", url.PathEscape(string(engine))))
	}
	source = strings.ReplaceAll(source, "{engine}", path.Base(string(engine)))
	if info, err := os.Stat(source); err == nil && info.IsDir() {
		return folderNotes(os.DirFS(source), engine)
	}
	file, err := os.Open(source)
	if err != nil {
		return "", err
	}
	return readNotes(file)
}

// fetchNotes sends no credentials. It reads text, or a list of releases as
// GitHub's API gives it.
func (c *Client) fetchNotes(ctx context.Context, address string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return "", errors.New("advisor.release_notes is not a valid URL")
	}
	response, err := c.http.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err // the URL may hold a token
	}
	if err != nil {
		return "", fmt.Errorf("%s: %w", request.URL.Host, err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s answered with status %d", request.URL.Host, response.StatusCode)
	}
	return readNotes(response.Body)
}

func readNotes(r io.ReadCloser) (string, error) {
	defer r.Close()
	data, err := io.ReadAll(io.LimitReader(r, mostBody))
	if err == nil {
		data, err = input.Text("the release notes", data)
	}
	var releases []struct {
		Tag  string `json:"tag_name"`
		Body string `json:"body"`
	}
	text := string(data)
	if json.Unmarshal(data, &releases) == nil && len(releases) > 0 && releases[0].Tag != "" {
		text = ""
		for _, release := range releases[:min(len(releases), 20)] {
			text += "# " + release.Tag + "\n" + release.Body + "\n"
		}
	}
	return strings.ReplaceAll(text, "\r\n", "\n"), err
}

// folderNotes joins the text files whose paths name the engine, and then those
// whose paths name none.
func folderNotes(folder fs.FS, engine engines.Engine) (string, error) {
	var own, general []string
	seen := 0
	err := fs.WalkDir(folder, ".", func(name string, entry fs.DirEntry, err error) error {
		lower := strings.ToLower(name)
		switch seen++; {
		case err != nil:
			return err
		case seen > mostNoteFiles:
			return fmt.Errorf("the folder holds more than %d files; point advisor.release_notes at the notes alone", mostNoteFiles)
		case entry.IsDir() && name != "." && strings.HasPrefix(entry.Name(), "."):
			return fs.SkipDir
		case !entry.Type().IsRegular() || !slices.Contains([]string{".md", ".txt", ".rst"}, path.Ext(lower)):
		case strings.Contains(lower, string(engine)):
			own = append(own, name)
		case !namesEngine(lower):
			general = append(general, name)
		}
		return nil
	})
	slices.SortFunc(own, newestFirst)
	slices.SortFunc(general, newestFirst)
	var notes strings.Builder
	for _, name := range slices.Concat(own, general) {
		if err != nil || notes.Len() > mostNotes {
			break
		}
		var file fs.File
		if file, err = folder.Open(name); err == nil {
			var text string
			text, err = readNotes(file)
			fmt.Fprintf(&notes, "# %s\n%s\n", name, text)
		}
	}
	return notes.String(), err
}

func namesEngine(name string) bool {
	for engine := range engines.Builtin().Catalogues {
		if strings.Contains(name, string(engine)) {
			return true
		}
	}
	return false
}

var digits = regexp.MustCompile(`\d+`)

// newestFirst orders names by the numbers in them, so that 0.10 precedes 0.9.
func newestFirst(a, b string) int {
	numbers := func(name string) (all []int) {
		for _, text := range digits.FindAllString(name, -1) {
			n, _ := strconv.Atoi(text)
			all = append(all, n)
		}
		return all
	}
	return cmp.Or(slices.Compare(numbers(b), numbers(a)), cmp.Compare(a, b))
}
