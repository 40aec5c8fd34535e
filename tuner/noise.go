package tuner

// Noise is what past launches of a control say about run-to-run variation.
type Noise struct{}
