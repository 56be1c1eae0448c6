package sandbox

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
)

// Preview returns the Pod that would back a new Sandbox, for a plan, or else why it would be given none.
func Preview(ctx context.Context, live client.Reader, sandbox *v1alpha1.Sandbox) (*corev1.Pod, *v1alpha1.Wait, error) {
	for _, wanted := range sandbox.Spec.Disks {
		disk := &v1alpha1.Disk{}
		if err := live.Get(ctx, client.ObjectKey{Namespace: sandbox.Namespace, Name: wanted.Name}, disk); apierrors.IsNotFound(err) {
			continue
		} else if err != nil {
			return nil, nil, fmt.Errorf("reading Disk %s: %w", wanted.Name, err)
		}
		if obstacle, err := diskObstacle(ctx, live, sandbox, wanted, disk); err != nil {
			return nil, nil, err
		} else if obstacle != nil {
			return nil, &v1alpha1.Wait{Reason: obstacle.reason, Message: obstacle.message}, nil
		}
	}
	return newPod(sandbox), nil, nil
}
