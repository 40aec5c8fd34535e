package report

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"nightjar/internal/imageref"
	"nightjar/internal/shellword"
	"nightjar/store"
	"nightjar/tuner"
	"nightjar/tuner/bisect"
)

// Harm says in a clause what a bad image does.
func Harm(h bisect.Harm) string {
	at := Few(h.Points, len(h.Points))
	switch h.Symptom {
	case bisect.Fails:
		return "the server fails at " + at
	case bisect.Scores:
		return "the evaluation scores lower"
	case bisect.Garbles:
		return "the answers to the smoke prompts go wrong"
	default:
		return fmt.Sprintf("%s is worse at %s", shortName(h.Metric), at)
	}
}

// bisections tells of each search for an image to blame.
func (p page) bisections() {
	for i := range p.Bisections {
		b := &p.Bisections[i]
		s := p.Subject(b.Key)
		if len(b.Images) == 0 || s == nil {
			continue
		}
		if b.Finding != nil {
			p.forUpstream(b, s.Recipe)
		}
		if len(b.Images) > 2 {
			p.fold("Images of the bisection", func() { p.bisected(b) })
		}
	}
}

// bisected lists the images that were looked at.
func (p page) bisected(b *store.Bisection) {
	var rows [][]string
	for i, image := range b.Images {
		if image.Edit == "" && image.Standing != store.ImageBroken || len(rows) >= p.rows {
			continue
		}
		gain := ""
		if image.Gain != nil {
			gain = tuner.SignedPercent(*image.Gain)
		}
		rows = append(rows, []string{
			fmt.Sprintf("%d of %d", i+1, len(b.Images)), imageref.Parse(image.Image).Tag, string(image.Standing),
			strconv.Itoa(image.Launches), gain, Clip(image.Note, 200),
		})
	}
	p.table([]string{"Place", "Tag", "Standing", "Launches", "Against the first", "Note"}, rows)
}

// forUpstream says all that the engine's maintainers would ask of a finding.
func (p page) forUpstream(b *store.Bisection, r tuner.Recipe) {
	f, pair := b.Finding, b.Pair()
	good, bad := b.Images[f.LastGood], b.Images[f.FirstBad]
	p.heading("Report for upstream")
	text := fmt.Sprintf("On %s, %s, against %s.", pair.FirstBad, Harm(*b.Harm), pair.LastGood)
	if f.Gain != nil {
		text += fmt.Sprintf(" The gain is %s, over %s.", Estimate(f.Gain), Count(f.Rounds, "fresh round"))
	}
	if passed := f.FirstBad - f.LastGood - 1; passed > 0 {
		text += fmt.Sprintf(" The harm may begin in the %s between them that could not be measured.",
			Count(passed, "image"))
	}
	p.paragraph("", strings.TrimSpace(text+" "+Clip(f.Detail, 1000)))
	row := func(name string, image store.BisectedImage) []string {
		built := ""
		if !image.Build.Created.IsZero() {
			built = image.Build.Created.UTC().Format(time.DateOnly)
		}
		return []string{name, imageref.Unpinned(image.Image), image.Build.Digest, image.Build.Commit, built}
	}
	p.table([]string{"", "Image", "Digest", "Commit", "Built"}, [][]string{row("Good", good), row("Bad", bad)})
	if from, to := good.Build, bad.Build; from.Commit != "" && to.Commit != "" && from.Commit != to.Commit {
		p.paragraph("Commits", strings.TrimSpace(fmt.Sprintf("%s..%s %s",
			from.Commit, to.Commit, Clip(to.Source, 200))))
	}
	var rows [][]string
	for _, figures := range f.Figures {
		for i := range figures.Good {
			rows = append(rows, []string{
				string(figures.Point), strconv.Itoa(i + 1), reading(b.Harm.Metric, figures.Good[i]),
				reading(b.Harm.Metric, figures.Bad[i]),
			})
		}
	}
	if len(rows) > 0 {
		metric := figureName(b.Harm.Metric)
		p.table([]string{"Point", "Round", metric + ", good image", metric + ", bad image"}, rows[:min(len(rows), p.rows)])
	}
	if f.Excerpt != "" && (p.Ending == nil || p.Ending.Excerpt != f.Excerpt) {
		p.code("text", Clip(f.Excerpt, 500+8*p.rows))
	}
	point := tuner.Pick(r.Points, b.Harm.Points)
	if len(point) == 0 {
		return
	}
	setup := []string{string(r.Engine), r.Model, r.Precision, Count(point[0].GPUs(), "GPU"), r.Hardware, r.Arch,
		Few(f.Nodes, 3)}
	p.paragraph("Setup", strings.Join(slices.DeleteFunc(setup, func(s string) bool { return s == "" }), ", ")+
		fmt.Sprintf(". At %s, the server is started by %s as:", point[0].ID(), Few(r.Files, 2)))
	p.code("sh", Clip(commandLine(r, point[0].ID()), 1000+16*p.rows))
	p.paragraph("To find it again", fmt.Sprintf("with %s at %.12s and a new --state folder:", p.BaseBranch, p.Base))
	p.code("sh", shellword.Quote("nightjar", "bisect", string(r.Key), "--good", good.Image, "--bad", bad.Image))
}
