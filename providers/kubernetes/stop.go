package kubernetes

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"

	"github.com/nebula/nebula/internal/podspec"
	"github.com/nebula/nebula/providers"
)

// graceTolerance is the difference between two graces that is only rounding and time in transit.
const graceTolerance = 2 * time.Second

// Stop has two ways to end a Pod, and neither needs the manager to stay up.
//
// An activeDeadlineSeconds that has passed keeps the containers, and so their logs. But it always
// grants the spec's grace, and the kubelet does not look at it while it waits for a mount or a pull.
// A deletion takes any grace and interrupts the wait; the finalizer then keeps the final status, but
// the kubelet discards the logs.
func (m *member) Stop(ctx context.Context, ref providers.Ref, grace time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	stopBy := time.Now().Add(grace)
	return retry.RetryOnConflict(conflictRetry, func() error {
		pod, err := m.get(ctx, ref)
		if err != nil || podspec.Finished(pod) {
			return err
		}
		if earlier, err := time.Parse(time.RFC3339, pod.Annotations[annotationStopBy]); err == nil && earlier.Sub(stopBy) <= graceTolerance {
			if pod.DeletionTimestamp != nil || pod.Spec.ActiveDeadlineSeconds != nil {
				return nil
			}
			// An earlier Stop did not get as far as its deletion.
			return m.deletePod(ctx, pod, time.Until(earlier))
		}

		// The version is a precondition so that a Pod which has just finished is not called interrupted.
		p := patch{Metadata: metadataPatch{
			ResourceVersion: pod.ResourceVersion,
			Annotations:     map[string]string{annotationStopBy: stopBy.UTC().Format(time.RFC3339)},
		}}
		if pod.DeletionTimestamp == nil {
			p.Metadata.AddFinalizers = []string{finalizer}
		}
		specGrace := time.Duration(ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, 0)) * time.Second
		if begun(pod) && !stopped(pod) && (grace-specGrace).Abs() <= graceTolerance {
			p.Spec.ActiveDeadlineSeconds = 1
			_, err := m.patchPod(ctx, pod, p)
			return err
		}
		if pod, err = m.patchPod(ctx, pod, p); err != nil {
			return err
		}
		return m.deletePod(ctx, pod, grace)
	})
}

func stopped(pod *corev1.Pod) bool { return metav1.HasAnnotation(pod.ObjectMeta, annotationStopBy) }
