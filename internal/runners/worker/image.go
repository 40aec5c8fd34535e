package worker

import "errors"

// checkImageRuns refuses a launch whose image is not the control's, where
// nothing would start that image.
func (l *launch) checkImageRuns() error {
	control, err := l.worker.recipe(l.control())
	same := err != nil || control.Image == l.recipe.Image // a control that cannot be read fails its own launch
	switch {
	case same || l.contained(l.recipe) || l.recipe.ReadsImage:
		return nil
	case l.recipe.Serve == "":
		return errors.New("the arms differ in their image, but script does not use $IMAGE, so both would run the same server")
	default:
		return errors.New("the arms differ in their image, but runner.containers.engine is none and serve does not use $IMAGE, so both would run the same server")
	}
}
