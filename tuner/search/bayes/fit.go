package bayes

import (
	"math"
	"slices"
)

const (
	// passes of the fixed-point updates for the variances (MacKay, 1992).
	// Many observations need fewer.
	passes, passesOfMany = 7, 4
	// mostLearned bounds the observations that variances are learned from, since
	// a pass may cost their cube. The last solve uses them all.
	mostLearned = 200
	// tails is the degrees of freedom of the noise's Student distribution.
	tails = 5
	// trusted is the share of a normal noise's variance that is left once its
	// larger readings are trusted less.
	trusted = 0.8
	// The pseudo-observations that tie a group to its family, a family to its
	// first guess, and a class's noise to that of all classes.
	groupTie, familyTie, classTie = 1.5, 1.0, 8.0
	// leastVariance keeps the algebra sound where there is no noise at all.
	leastVariance = 1e-9
)

// fitter holds the variances while they are learned.
type fitter struct {
	Model
	family, group, class []float64
	trust                []float64 // by observation: below 1 for an outlier
}

// Fit learns the variances and returns the posterior under them.
func Fit(m Model) *Posterior {
	f := newFitter(m)
	all := make([]int, len(m.Observations))
	for i := range all {
		all[i] = i
	}
	some, rounds := all, passes
	if len(all) > mostLearned {
		some = make([]int, mostLearned)
		rounds = passesOfMany
		for i := range some {
			some[i] = i * len(all) / mostLearned
		}
	}
	for pass := 0; pass < rounds && len(some) > 0; pass++ {
		s := f.solve(some, false)
		f.learnGroups(s)
		f.learnNoise(s, some)
	}
	s := f.solve(all, true)
	return &Posterior{Mean: s.mean, Noise: f.class, cov: s.cov, priors: f.priors()}
}

func newFitter(m Model) *fitter {
	f := &fitter{
		Model: m,
		class: slices.Repeat([]float64{max(m.Noise, leastVariance)}, m.Classes),
		trust: slices.Repeat([]float64{1}, len(m.Observations)),
	}
	for _, family := range m.Families {
		f.family = append(f.family, family.Variance)
	}
	for _, g := range m.Groups {
		f.group = append(f.group, f.family[g.Family])
	}
	return f
}

// priors returns each feature's variance.
func (f *fitter) priors() []float64 {
	var priors []float64
	for i, g := range f.Groups {
		for range g.Size {
			priors = append(priors, f.group[i])
		}
	}
	return priors
}

func (f *fitter) solve(rows []int, withCov bool) solution {
	sys := system{priors: f.priors(), withCov: withCov}
	for _, i := range rows {
		o := f.Observations[i]
		sys.x = append(sys.x, o.X)
		sys.y = append(sys.y, o.Y)
		sys.noise = append(sys.noise, f.class[o.Class]/f.trust[i])
	}
	return sys.solve()
}

// inherited is the geometric mean of how the parents compare with their families.
func (f *fitter) inherited(g Group) float64 {
	product := 1.0
	for _, parent := range g.Parents {
		product *= math.Pow(f.group[parent]/f.family[f.Groups[parent].Family], 1/float64(len(g.Parents)))
	}
	return product
}

func (f *fitter) learnGroups(s solution) {
	squares, learned := make([]float64, len(f.Groups)), make([]float64, len(f.Groups))
	familySquares, familyLearned := make([]float64, len(f.family)), make([]float64, len(f.family))
	feature := 0
	for i, g := range f.Groups {
		for range g.Size {
			squares[i] += s.mean[feature] * s.mean[feature]
			learned[i] += max(s.learned[feature], 0)
			feature++
		}
		// A group far above its family says little about the others.
		inherited := f.inherited(g)
		weight := min(f.family[g.Family]*inherited/f.group[i], 1)
		familySquares[g.Family] += weight * squares[i] / inherited
		familyLearned[g.Family] += weight * learned[i]
	}
	for i, family := range f.Families {
		if !family.Fixed {
			f.family[i] = (familySquares[i] + familyTie*family.Variance) / (familyLearned[i] + familyTie)
		}
	}
	for i, g := range f.Groups {
		if !f.Families[g.Family].Fixed {
			f.group[i] = max((squares[i]+groupTie*f.family[g.Family]*f.inherited(g))/(learned[i]+groupTie),
				leastVariance)
		}
	}
}

func (f *fitter) learnNoise(s solution, rows []int) {
	squares, free := make([]float64, f.Classes), make([]float64, f.Classes)
	allSquares, allFree := f.NoiseWeight*f.Noise, f.NoiseWeight
	// Of an observation that was left out, the residual holds the model's error too.
	share := make([]float64, len(f.Observations))
	for at, i := range rows {
		share[i] = max(s.free[at], 1e-9)
	}
	for i, o := range f.Observations {
		e := o.Y - o.X.Dot(s.mean)
		if share[i] == 0 {
			f.trust[i] = min((tails+1)/(tails+e*e/(2*f.class[o.Class])), 1)
			continue
		}
		square := f.trust[i] * e * e / trusted
		squares[o.Class] += square
		free[o.Class] += share[i]
		allSquares += square
		allFree += share[i]
		f.trust[i] = min((tails+1)/(tails+e*e/f.class[o.Class]+(1-share[i])/f.trust[i]), 1)
	}
	for c := range f.class {
		f.class[c] = max((squares[c]+classTie*allSquares/allFree)/(free[c]+classTie), leastVariance)
	}
}
