package tuner

// What the tests read besides the package's API.
var (
	Affords = Costs.affords
	StdDev  = Noise.stdDev
)
