package bayes

import (
	"slices"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/lapack/lapack64"
)

// system is a linear model whose variances are all given.
type system struct {
	x        []Vector
	y, noise []float64
	priors   []float64
	withCov  bool
}

type solution struct {
	mean []float64
	// learned is the share of each weight's prior variance that the data remove.
	learned []float64
	// free is the share of each observation that is left over to tell the noise.
	free []float64
	cov  [][]float64
}

// solve inverts the smaller of two matrices that give the same answer.
func (s system) solve() solution {
	if len(s.priors) <= len(s.y) || len(s.y) == 0 {
		return s.overWeights()
	}
	return s.overObservations()
}

// overWeights inverts the weights' precision.
func (s system) overWeights() solution {
	precision, pull := square(len(s.priors)), make([]float64, len(s.priors))
	for j, prior := range s.priors {
		precision.rows[j][j] = 1 / prior
	}
	for i, x := range s.x {
		for _, a := range x {
			w := a.Value / s.noise[i]
			pull[a.Feature] += w * s.y[i]
			for _, b := range x {
				precision.rows[a.Feature][b.Feature] += w * b.Value
			}
		}
	}
	out := solution{cov: precision.inverse()}
	for j, row := range out.cov {
		out.mean = append(out.mean, floats.Dot(row, pull))
		out.learned = append(out.learned, 1-row[j]/s.priors[j])
	}
	posterior := Posterior{cov: out.cov}
	for i, x := range s.x {
		out.free = append(out.free, 1-posterior.Variance(x)/s.noise[i])
	}
	return out
}

// overObservations inverts the observations' covariance.
func (s system) overObservations() solution {
	columns := make([]Vector, len(s.priors)) // whose terms name observations
	kernel := square(len(s.y))
	for i, x := range s.x {
		row := kernel.rows[i]
		row[i] = s.noise[i]
		for _, a := range x {
			columns[a.Feature] = append(columns[a.Feature], Term{i, a.Value})
		}
	}
	for j, column := range columns {
		for at, a := range column {
			row, w := kernel.rows[a.Feature], a.Value*s.priors[j]
			for _, b := range column[at:] {
				row[b.Feature] += w * b.Value
			}
		}
	}
	inverse := kernel.inverse()
	var out solution
	var pull []float64
	for i, row := range inverse {
		pull = append(pull, floats.Dot(row, s.y))
		out.free = append(out.free, s.noise[i]*row[i])
	}
	for j, column := range columns {
		out.mean = append(out.mean, s.priors[j]*column.Dot(pull))
	}
	if s.withCov {
		out.cov = s.covariance(columns, inverse)
		return out
	}
	between := Posterior{cov: inverse}
	for j, column := range columns {
		out.learned = append(out.learned, s.priors[j]*between.Variance(column))
	}
	return out
}

// covariance is the prior's less what the observations explain (Woodbury).
func (s system) covariance(columns []Vector, inverse [][]float64) [][]float64 {
	d := len(columns)
	through := make([][]float64, len(inverse)) // inverse × features × priors
	for i := range through {
		through[i] = make([]float64, d)
	}
	sum := make([]float64, len(inverse))
	for j, column := range columns {
		clear(sum)
		for _, t := range column {
			floats.AddScaled(sum, t.Value*s.priors[j], inverse[t.Feature])
		}
		for i, v := range sum {
			through[i][j] = v
		}
	}
	cov := square(d).rows
	for j, column := range columns {
		for _, t := range column {
			floats.AddScaled(cov[j][j:], -t.Value*s.priors[j], through[t.Feature][j:])
		}
		cov[j][j] += s.priors[j]
	}
	return mirrored(cov)
}

// matrix is square, and stored by rows in one piece.
type matrix struct {
	data []float64
	rows [][]float64
}

func square(n int) matrix {
	data := make([]float64, n*n)
	return matrix{data, slices.Collect(slices.Chunk(data, max(n, 1)))}
}

// inverse inverts a positive definite matrix of which the upper half is given.
// Where rounding has cost it that property, its diagonal is lifted until it has.
func (m matrix) inverse() [][]float64 {
	n := len(m.rows)
	out := square(n)
	for lift := 1e-12; n > 0; lift *= 100 {
		copy(out.data, m.data)
		for i, row := range out.rows {
			row[i] *= 1 + lift
		}
		factor, ok := lapack64.Potrf(blas64.Symmetric{Uplo: blas.Upper, N: n, Stride: n, Data: out.data})
		if ok {
			lapack64.Potri(factor)
			break
		}
		if lift > 1e6 {
			panic("bayes: an observation or a variance is not finite")
		}
	}
	return mirrored(out.rows)
}

func mirrored(rows [][]float64) [][]float64 {
	for i, row := range rows {
		for j := range i {
			row[j] = rows[j][i]
		}
	}
	return rows
}
