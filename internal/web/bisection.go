package web

import (
	"cmp"

	"nightjar/internal/imageref"
	"nightjar/internal/report"
	"nightjar/store"
)

// everyImage is the most images that are listed one by one. Of more, those never launched are only counted.
const everyImage = 16

type bisectionView struct {
	*store.Bisection
	Harm string
	Rows []imageRow
}

// imageRow is an image or, with Passed, a run of images that were never launched.
type imageRow struct {
	store.BisectedImage
	Tag, Finding string
	Passed       int
}

func newBisectionViews(a *store.Attempt) (views []bisectionView) {
	for i := range a.Bisections {
		b := &a.Bisections[i]
		v := bisectionView{Bisection: b}
		if b.Harm != nil {
			v.Harm = report.Harm(*b.Harm)
		}
		for n, image := range b.Images {
			row := imageRow{BisectedImage: image, Tag: cmp.Or(imageref.Parse(image.Image).Tag, image.Image)}
			if f := b.Finding; f != nil {
				row.Finding = map[int]string{f.LastGood: "last good", f.FirstBad: "first bad"}[n]
			}
			seen := image.Launches > 0 || image.Note != "" || row.Finding != "" || n == 0 || n == len(b.Images)-1
			switch {
			case seen || len(b.Images) <= everyImage:
				v.Rows = append(v.Rows, row)
			case v.Rows[len(v.Rows)-1].Passed > 0:
				v.Rows[len(v.Rows)-1].Passed++
			default:
				v.Rows = append(v.Rows, imageRow{Passed: 1})
			}
		}
		if len(v.Rows) > 0 {
			views = append(views, v)
		}
	}
	return views
}
