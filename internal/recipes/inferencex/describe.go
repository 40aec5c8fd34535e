package inferencex

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"nightjar/tuner"
)

// describe returns a recipe in Nightjar's vocabulary, but for its siblings.
func (r *repository) describe(rec *recipe) tuner.Recipe {
	out := tuner.Recipe{
		Key: rec.key, Engine: rec.engine(), Image: rec.field("image"), Model: rec.field("model"),
		Family: rec.field("model-prefix"), Framework: rec.field("framework"), Precision: rec.field("precision"),
		Hardware: rec.hardware(), Pool: rec.field("runner"), Arch: "amd64", NodeGPUs: r.nodeGPUs(rec),
		Points: rec.points(), Eval: r.evaluated(rec.entry), Benchmark: true,
		LaunchPerPoint: !rec.multiNode() || !slices.ContainsFunc(rec.rows, func(row *row) bool { return len(row.points) > 1 }),
		Files:          append([]string{rec.master}, r.files(rec.entry)...),
		Editable:       len(rec.obstacles(true)) == 0,
		Fingerprint:    r.fingerprint(rec),
	}
	if onGrace(out.Hardware) {
		out.Arch = "arm64"
	}
	for _, f := range append(rec.obstacles(false), rec.otherImages()...) {
		out.Problems = append(out.Problems, f.String())
	}
	out.Settings, out.ByPoint = layers(rec.served)
	return out
}

// nodeGPUs returns the size of a node, where a job takes whole ones.
func (r *repository) nodeGPUs(rec *recipe) int {
	if rec.multiNode() || len(rec.variantsUsed()) > 0 || len(rec.rows) > 0 && r.launch(rec.entry, rec.rows[0]).exclusive {
		return r.nodeSize(rec.entry)
	}
	return 0
}

// evaluated reports whether upstream's generator picks a point of an entry for
// an accuracy evaluation by default.
func (r *repository) evaluated(e *entry) bool {
	early := e.Get("seq-len-configs").Set()
	return slices.ContainsFunc(e.points(), func(p tuner.Point) bool {
		if p.Dataset == tuner.Agentic {
			return r.newest()
		}
		return p.ISL == 8192 && p.OSL == 1024 && p.Conc >= 16 && (!early || r.evalsByDefault())
	})
}

// layers splits the points' settings into those that all share and the rest.
func layers(points []served) (tuner.Settings, map[tuner.PointID]tuner.Settings) {
	if len(points) == 0 {
		return tuner.Settings{}, nil
	}
	shared := tuner.Settings{Args: maps.Clone(points[0].settings.Args), Env: maps.Clone(points[0].settings.Env)}
	keepEqual := func(m, other map[string]string) {
		maps.DeleteFunc(m, func(name, value string) bool { got, ok := other[name]; return !ok || got != value })
	}
	for _, p := range points[1:] {
		keepEqual(shared.Args, p.settings.Args)
		keepEqual(shared.Env, p.settings.Env)
	}
	beyond := func(m, shared map[string]string) (own map[string]string) {
		for name, value := range m {
			if _, ok := shared[name]; !ok {
				if own == nil {
					own = map[string]string{}
				}
				own[name] = value
			}
		}
		return own
	}
	byPoint := map[tuner.PointID]tuner.Settings{}
	for _, p := range points {
		if own := (tuner.Settings{Args: beyond(p.settings.Args, shared.Args), Env: beyond(p.settings.Env, shared.Env)}); own.Args != nil || own.Env != nil {
			byPoint[p.ID()] = own
		}
	}
	return shared, byPoint
}

// rowShape are the fields of a row that its points and recipes stand for.
var rowShape = strings.Fields(`conc-list conc-start conc-end srt-recipe eval-srt-recipe spec-decoding kv-offloading
	tp ep pp dcp-size pcp-size dp-attn num-worker worker prefill decode additional-settings`)

// fingerprint covers what each point runs. Comments, layout, the order of
// rows, the paths of files and branches that no point takes stay out of it.
func (r *repository) fingerprint(rec *recipe) string {
	lines := []string{rec.Without("scenarios", "seq-len-configs", "srt-recipe-dir", "image").String(), strings.Replace(rec.field("image"), "#", "/", 1)}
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

var speculationWord = regexp.MustCompile(`-(mtp\d*|eagle\d*|dspark)\b`)

// linkSiblings pairs recipes that differ only in speculation, and take their
// images from one repository.
func linkSiblings(recipes []tuner.Recipe) {
	families := map[[2]string][]tuner.Key{}
	family := func(r tuner.Recipe) [2]string {
		return [2]string{speculationWord.ReplaceAllString(string(r.Key), ""), imageRepository(r.Image)}
	}
	for _, r := range recipes {
		families[family(r)] = append(families[family(r)], r.Key)
	}
	for i, r := range recipes {
		for _, key := range families[family(r)] {
			if key != r.Key {
				recipes[i].Siblings = append(recipes[i].Siblings, key)
			}
		}
	}
}

// imageRepository returns an image without its tag and digest.
func imageRepository(image string) string {
	name, _, _ := strings.Cut(strings.Replace(image, "#", "/", 1), "@")
	if i := strings.LastIndexByte(name, ':'); i > strings.LastIndexByte(name, '/') {
		return name[:i]
	}
	return name
}
