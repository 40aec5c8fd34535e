package inferencex

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"nightjar/internal/imageref"
)

// rowShape are the fields of a row that its points and recipes stand for.
var rowShape = strings.Fields(`conc-list conc-start conc-end srt-recipe eval-srt-recipe spec-decoding kv-offloading
	tp ep pp dcp-size pcp-size dp-attn num-worker worker prefill decode additional-settings`)

// fingerprint covers what each point runs. Comments, layout, the order of
// rows, the paths of files and branches that no point takes stay out of it.
func (r *repository) fingerprint(rec *recipe) string {
	lines := []string{rec.Without("scenarios", "seq-len-configs", "srt-recipe-dir", "image").String(), imageref.Docker(rec.field("image"))}
	var last served
	var common [sha256.Size]byte
	for _, p := range rec.served {
		if p.row != last.row || !slices.Equal(p.variants, last.variants) {
			last, common = p, sha256.Sum256([]byte(r.rowText(p)))
		}
		var digest [sha256.Size]byte
		if p.run != nil {
			digest = p.run.Digest
		}
		lines = append(lines, fmt.Sprintf("%s %x %x", p.ID(), common, digest))
	}
	slices.Sort(lines[2:])
	sum := sha256.Sum256([]byte(strings.Join(lines, "\n")))
	return hex.EncodeToString(sum[:12])
}

func (r *repository) rowText(p served) string {
	parts := []string{p.row.Without(rowShape...).String(), p.row.scenario.Without("isl", "osl", "search-space").String()}
	for _, name := range []string{"worker", "prefill", "decode"} {
		parts = append(parts, p.row.Get(name).Without(rowShape...).String())
		for _, setting := range p.row.Get(name, "additional-settings").Each() {
			if text := setting.String(); len(p.variants) == 0 || !strings.Contains(text, "CONFIG_FILE=") {
				parts = append(parts, text)
			}
		}
	}
	for _, v := range p.variants {
		parts = append(parts, v.Without("name").String())
	}
	if p.source.present && len(p.variants) == 0 && (p.run == nil || p.run.Err != nil) {
		parts = append(parts, r.canonical(p.source.file))
	}
	return strings.Join(parts, "\n")
}

// canonical returns the whole of a file whose effect on a point is unknown.
func (r *repository) canonical(name string) string {
	if strings.HasSuffix(name, ".sh") {
		if s, err := r.script(name); err == nil {
			return s.Canonical()
		}
	} else if doc, err := r.yaml(name); err == nil {
		return doc.String()
	}
	f, _ := readFile(r.tree, name) // the recipe's problems tell of any error
	return string(f.text)
}
