package registry

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"nightjar/agent/seam"
	"nightjar/internal/input"
	"nightjar/policies"
)

// maxTagFile is about a quarter of a million tags.
const maxTagFile = 8 << 20

// NextInFile is Client.Next with the tags of a file, and no network. It checks
// no platform, and pins a digest only where the file gives one.
func NextInFile(image, file string, cfg policies.Images) (seam.Bump, error) {
	p, err := newPlan(image, cfg)
	if err != nil {
		return seam.Bump{}, err
	}
	f, err := os.Open(file)
	if err != nil {
		return seam.Bump{}, input.Errorf("%v; give a file of tags, one a line", err)
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxTagFile+1))
	if err != nil {
		return seam.Bump{}, input.Errorf("%v; give a file of tags, one a line", err)
	}
	if p.stay != "" {
		return seam.Bump{Reason: p.stay}, nil
	}
	digests, further, err := parseTags(file, data, p.ref)
	if err != nil {
		return seam.Bump{}, err
	}
	c := p.choose(slices.Collect(maps.Keys(digests)))
	// The rest of a line is a size, a date or a remark, unless it would change the answer.
	if len(further) > 0 {
		all := p.choose(slices.AppendSeq(slices.Collect(maps.Keys(digests)), maps.Keys(further))).options
		if len(all) > 0 && further[all[0].tag] > 0 {
			return seam.Bump{}, &input.Error{File: file, Line: further[all[0].tag], Problem: all[0].tag + " looks like a newer tag, but does not start its line",
				Remedy: "write one tag a line, and # before a comment"}
		}
	}
	if len(c.options) == 0 {
		// A file is often a selection, in which any version can be compared.
		names := slices.Collect(maps.Keys(digests))
		versions := slices.ContainsFunc(parseAll(names), func(t tag) bool { return t.line.versioned || t.line.dated })
		if !p.placed(names) && (!versions || p.ruled()) {
			return seam.Bump{}, p.unplaced()
		}
		return seam.Bump{Reason: c.reason}, nil
	}
	best := c.options[0].tag
	if best == p.ref.Tag && (digests[best] == "" || digests[best] == p.ref.Digest) {
		return seam.Bump{Reason: "the file gives no other digest for " + best}, nil
	}
	return p.bump(c.options, digests[best]), nil
}

// sizeDateOrComment is what may follow a tag, and look like another.
var sizeDateOrComment = regexp.MustCompile(`(?i)[\d.]+ [kmg]i?b\b|\b(\d\d?\.\d\d?\.\d{4}|\d\d\.\d\d\.\d\d|\d{4}-\d\d-\d\d)\b|\s#.*`)

// decoration starts a comment, the rule under a heading, or a spreadsheet's sep= line.
var decoration = regexp.MustCompile(`^(#|[-=:]{3,}$|sep=$)`)

func fieldsOf(line string) []string {
	return strings.FieldsFunc(line, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune("\"'`,;@|\ufeff", r) })
}

// parseTags returns the listed tags of ref's repository, each with its digest
// or "". A line starts with a tag or a whole image; the JSON of skopeo
// list-tags and of a registry's tags/list does too. further has the line of each
// other word that could be a tag.
func parseTags(file string, data []byte, ref reference) (digests map[string]string, further map[string]int, err error) {
	if len(data) > maxTagFile {
		return nil, nil, &input.Error{File: file, Problem: fmt.Sprintf("it is larger than %d MiB", maxTagFile>>20), Remedy: "list the tags of one repository"}
	}
	text, err := input.Text(file, data)
	if err != nil {
		return nil, nil, err
	}
	lines := strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)), "\n")
	var listing struct{ Tags []string }
	if json.Unmarshal(text, &listing) == nil || json.Unmarshal(text, &listing.Tags) == nil {
		lines = listing.Tags
	}
	digests, further = map[string]string{}, map[string]int{}
	for i, line := range lines {
		fields := fieldsOf(line)
		if len(fields) > 1 && (fields[0] == "-" || fields[0] == "*") {
			fields = fields[1:]
		}
		if len(fields) == 0 || decoration.MatchString(fields[0]) || len(digests) == 0 && strings.HasSuffix(fields[len(fields)-1], ":") {
			continue
		}
		tag := fields[0]
		if len(fields) > 1 && policies.IsTag(fields[1]) && ref.isRepository(tag) {
			tag = fields[1] // as docker images prints them
		}
		if !policies.IsTag(tag) {
			other, err := parseReference(tag)
			if err == nil && other.Tag == "" && len(fields) > 1 {
				continue // docker images, of another repository or with no tag
			}
			if err != nil || other.Tag == "" {
				return nil, nil, &input.Error{File: file, Line: i + 1, Problem: fmt.Sprintf("%.80q is not a tag", tag), Remedy: "write one tag a line, and # before a comment"}
			}
			if other.repository.Name() != ref.repository.Name() {
				continue
			}
			tag = other.Tag
		}
		if at := slices.IndexFunc(fields, digestSpelling.MatchString); at > 0 {
			digests[tag] = fields[at]
		} else if _, listed := digests[tag]; !listed {
			digests[tag] = ""
		}
		if len(fields) > 1 {
			for _, word := range fieldsOf(sizeDateOrComment.ReplaceAllString(line, " ")) {
				if policies.IsTag(word) {
					further[word] = i + 1
				}
			}
		}
	}
	maps.DeleteFunc(further, func(word string, _ int) bool {
		_, listed := digests[word]
		return listed
	})
	if len(digests) == 0 {
		return nil, nil, &input.Error{File: file, Problem: "it lists no tag of " + ref.plain(), Remedy: "check that the listing succeeded, since an empty one proves nothing"}
	}
	return digests, further, nil
}
