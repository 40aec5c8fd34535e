package engines

// Drafting says how an engine is told to decode speculatively.
type Drafting struct {
	// Settings are patterns on all the flags that describe a draft; any of Switches turns it on.
	Settings []string  `yaml:"settings"`
	Switches []Setting `yaml:"switches"`
	// Depth is the number of tokens drafted, and Verified, if the engine has it, is one more.
	Depth    Setting `yaml:"depth"`
	Verified Setting `yaml:"verified"`
	Depths   []int   `yaml:"depths"` // those to try
	// Chain lists the situations in which the draft is a chain, whose depth is all its shape.
	Chain []Need `yaml:"chain"`
	// Head turns on the model's own draft head, in the situations that HasHead lists.
	Head    map[Setting]string `yaml:"head"`
	HasHead []Need             `yaml:"has_head"`
}
