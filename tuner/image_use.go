package tuner

import "nightjar/internal/input"

// ImageUse says what makes use of a recipe's image. It is empty where the recipe's own command does.
type ImageUse string

// The uses.
const (
	ImageAsContainer ImageUse = "container" // only a runner that starts serve in it
	ImageUnused      ImageUse = "none"
)

// Check returns an input error if another image would not change the server.
func (u ImageUse) Check(containers bool) error {
	const same = "does not use $IMAGE, so with a new image both arms would run the same server"
	switch {
	case u == ImageUnused:
		return input.Errorf("script %s; start the server from $IMAGE", same)
	case u == ImageAsContainer && !containers:
		return input.Errorf("runner.containers.engine is none and serve %s; change either", same)
	default:
		return nil
	}
}
