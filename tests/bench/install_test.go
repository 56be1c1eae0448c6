//go:build bench

package bench

import (
	"errors"
	"time"

	. "github.com/onsi/gomega"
	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/tests/cluster"
)

// installTimes count from the start of `helm install --wait`, except the baseline.
type installTimes struct {
	admitted, returned time.Duration
	// baseline is how long a Deployment of two busybox Pods takes to have one Ready.
	baseline time.Duration
}

func (b *bench) measureInstall() (times installTimes) {
	namespace := b.newNamespace()
	times.baseline = b.measureDeployment(namespace)
	b.t.Cleanup(func() { b.Expect(b.Uninstall(b.ctx)).To(Succeed()) })

	start := time.Now()
	group, ctx := errgroup.WithContext(b.ctx)
	group.Go(func() error {
		defer func() { times.returned = time.Since(start) }()
		return b.Install(ctx, observed())
	})
	group.Go(func() error {
		defer func() { times.admitted = time.Since(start) }()
		return cluster.Await(ctx, func() error {
			pod := b.nebulaPod()
			pod.Namespace, pod.Name = namespace, "first"
			err := b.Create(ctx, pod, client.DryRunAll)
			// Until the webhook is registered, the API server takes the Pod without asking Nebula.
			if err == nil && len(pod.Spec.SchedulingGates) == 0 {
				return errors.New("the Pod was not gated")
			}
			return err
		})
	})
	b.Expect(group.Wait()).To(Succeed())
	return times
}

func (b *bench) measureDeployment(namespace string) time.Duration {
	labels := map[string]string{"app": "baseline"}
	deployment := &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "baseline"},
		Spec: appsv1.DeploymentSpec{
			Replicas: new(int32(2)),
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: b.idlePod().Spec},
		},
	}
	start := time.Now()
	b.Expect(b.Create(b.ctx, deployment)).To(Succeed())
	b.Eventually(func() (int32, error) {
		err := b.Get(b.ctx, client.ObjectKeyFromObject(deployment), deployment)
		return deployment.Status.ReadyReplicas, err
	}).ShouldNot(BeZero())
	took := time.Since(start)

	b.Expect(b.Delete(b.ctx, deployment, client.PropagationPolicy(metav1.DeletePropagationForeground))).To(Succeed())
	b.Eventually(func() error {
		return b.Get(b.ctx, client.ObjectKeyFromObject(deployment), deployment)
	}).Should(MatchError(apierrors.IsNotFound, "IsNotFound"))
	return took
}
