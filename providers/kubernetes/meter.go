package kubernetes

// meter is the member's latest resource metrics.
type meter struct{}
