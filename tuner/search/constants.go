package search

// These were tuned on the seeds of searchsim below 1000, and are reported on those from there.

// The model.
const (
	usualStep        = 0.03 // what one step of a knob does to throughput, before any reading
	stepFromData     = 0.5  // how far that guess follows the steps that have been read
	trendShare       = 0.6  // the size of a trend over a knob's values, beside a single step's
	interplay        = 0.3  // how far knobs interact, where 0 makes their effects add
	knobPull         = 1.0  // in readings, the pull of a knob's variance toward all knobs'
	featurePull      = 1.0  // of a feature's toward its knob's
	pointPull        = 1.0  // of a point's toward all points'
	fitPasses        = 4    // updates of the variances
	lossScale        = 0.1  // from where a loss is shrunk
	ttftScale        = 0.5  // from where a step in TTFT is
	pointCorrelation = 0.5  // between the errors at two points
)

// The choice.
const (
	marginShare     = 0.9   // of a guard's margin, what a change may use
	ttftSigmas      = 1.5   // the least margin of TTFT, in its own noise
	leastSafety     = 0.15  // the least chance of keeping the guards that is worth a proof
	shyness         = 0.5   // the standard deviations that a finalist's gain is discounted by
	earned          = 2.4   // the standard deviations of gain that a part must show
	livelyAtPoint   = 3.8   // in any one metric at one point
	livelySigmas    = 3.2   // those from which a knob clearly does something
	earnedIfLively  = 0.4   // what is then asked of its part
	largePart       = 0.012 // a gain that an idle knob is seldom credited with
	earnedIfLarge   = 1.3   // what is asked of such a part, until it has been left out once
	beyondDoubt     = 6.0   // from which a part needs no launch without it
	leastShare      = 0.01  // of the whole gain, what a part must add
	neededForSafety = 0.6   // a part stays if less than this share of the safety is left without it
)

// The waves.
const (
	screenLaunches   = 0.35  // for each move that is screened
	screenShare      = 0.5   // the most of the budget that the screen takes
	waveGrowth       = 10    // a wave has one more launch for so many that have run
	climbMoves       = 5     // the knobs that a launch moves beyond a known combination
	boldness         = 1.5   // the factor on the doubt while exploring
	surpriseChance   = 0.3   // that one of a level's pairs holds a surprise
	surpriseSize     = 0.4   // as a share of the gain in hand
	leastSurprise    = 0.025 // or else this much
	enoughGain       = 0.001 // the least expected improvement worth a launch, as a share of the gain in hand
	thoroughLaunches = 1.5   // for each value, until which far less will do
	runOffShare      = 0.15  // of the launches, those kept for the run-off
	contestGain      = 0.01  // the least expected improvement for which a finalist runs again
)

// The size.
const (
	launchesPerValue = 3.0  // beyond which a search gains little
	narrowingGain    = 1.15 // a panel loses a point only for this many times the launches
	widePanelShare   = 1.0  // of those launches, what a wide panel must leave
	smallPanelShare  = 1.6  // and what one of fewestPoints must
	spareRounds      = 2.0  // kept for a proof, beyond the fewest
	spareSigmas      = 16.0 // a gain of this many times the noise keeps only one
	guardSigmas      = 3.0  // the standard errors at which a guard is clear, nine times in ten
	proofSigmas      = 4.5  // the standard errors at which a proof passes, nine times in ten
)
