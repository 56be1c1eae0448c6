package integration

import (
	"time"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	corev1 "k8s.io/api/core/v1"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/podstatus"
)

// A matcher keeps state, so parallel tests cannot share one.

func beReady() types.GomegaMatcher {
	return haveCondition(corev1.PodReady, corev1.ConditionTrue, "", "")
}

func beGated() types.GomegaMatcher {
	return HaveField("Spec.SchedulingGates", ContainElement(HaveField("Name", v1alpha1.SchedulingGate)))
}

func haveCondition(conditionType corev1.PodConditionType, status corev1.ConditionStatus, reason, message string) types.GomegaMatcher {
	return WithTransform(func(pod *corev1.Pod) corev1.PodCondition {
		if c := podstatus.Condition(&pod.Status, conditionType); c != nil {
			return *c
		}
		return corev1.PodCondition{}
	}, And(HaveField("Status", status), HaveField("Reason", reason), HaveField("Message", ContainSubstring(message))))
}

func beWaiting(reason, message string) types.GomegaMatcher {
	return And(beGated(), haveCondition(v1alpha1.PodPlaced, corev1.ConditionFalse, reason, message))
}

func haveFailed(reason string) types.GomegaMatcher {
	return And(HaveField("Status.Phase", corev1.PodFailed), HaveField("Status.Reason", reason))
}

func haveExited(code int32) types.GomegaMatcher {
	return HaveField("Status.ContainerStatuses", ConsistOf(HaveField("State.Terminated", And(Not(BeNil()), HaveField("ExitCode", code)))))
}

func beDisrupted(reason, message string) types.GomegaMatcher {
	return And(haveFailed(reason), haveCondition(corev1.DisruptionTarget, corev1.ConditionTrue, reason, message))
}

func waitingFor(reason, message string) func() types.GomegaMatcher {
	return func() types.GomegaMatcher { return beWaiting(reason, message) }
}

func runningIn(region string) func() types.GomegaMatcher {
	return func() types.GomegaMatcher {
		return And(beReady(), HaveField("Annotations", HaveKeyWithValue(v1alpha1.AnnotationRegion, region)))
	}
}

func graceOf(grace time.Duration) types.GomegaMatcher {
	return HaveField("Grace", And(Not(BeNil()), HaveValue(BeNumerically("~", grace, time.Second))))
}
