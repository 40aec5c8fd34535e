package policies

// Images configures image bumps.
type Images struct {
	Bump bool `yaml:"bump"` // whether nights propose them
}

func defaultImages() Images { return Images{Bump: true} }
