package worker

// checkImageRuns refuses a launch whose image is not the control's, where nothing would
// start that image. The daemon has checked too, but a job may run under other settings.
func (l *launch) checkImageRuns() error {
	control, err := l.worker.recipe(l.control())
	same := err != nil || control.Image == l.recipe.Image // a control that cannot be read fails its own launch
	if same || l.Host.InImage {
		return nil
	}
	return l.recipe.ImageUse.Check(l.contained(l.recipe))
}
