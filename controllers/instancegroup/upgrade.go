package instancegroup

import (
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula/nebula/api/v1alpha1"
)

// trackUpgrade starts and ends the record of an upgrade, and reports whether it started one.
func (p *pass) trackUpgrade(revision string, outdated bool) bool {
	status := &p.group.Status
	same := status.Upgrade != nil && status.Upgrade.Revision == revision
	switch {
	case outdated && !same:
		status.Upgrade = &v1alpha1.UpgradeStatus{Revision: revision, StartTime: metav1.NewTime(p.Clock.Now()).Rfc3339Copy()}
		return true
	case !outdated && (!same || p.group.StrategyType() != v1alpha1.UpgradeCRD): // a resource is followed to its end
		status.Upgrade = nil
	}
	return false
}

func (p *pass) setOutdated(reason, detail string) {
	status := &p.group.Status
	p.setCondition(v1alpha1.ConditionUpToDate, false, reason, fmt.Sprintf("%d of %d nodes are outdated; %s", status.OutdatedNodes, status.DesiredNodes, detail))
}

// awaitCloud keeps UpToDate true to the count while no step can be taken, and returns when to look again.
func (p *pass) awaitCloud(busy string) time.Duration {
	if p.group.Status.Upgrade != nil {
		p.setOutdated(v1alpha1.ReasonUpgrading, busy)
	} else {
		p.setUpToDate()
	}
	return p.Poll
}

func (p *pass) setPaused() {
	p.setOutdated(v1alpha1.ReasonUpgradePaused, "the upgrade is paused by spec.strategy.paused or the annotation "+v1alpha1.AnnotationLockUpgrades)
}

func (p *pass) setUpToDate() {
	p.setCondition(v1alpha1.ConditionUpToDate, true, v1alpha1.ReasonUpToDate, "no node is outdated")
}
