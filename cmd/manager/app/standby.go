package app

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/claims"
)

const (
	// leaseDuration is how long a leader that was killed keeps the others waiting.
	leaseDuration = 15 * time.Second
	// renewDeadline is how long a leader rides out a starved CPU or a silent API server.
	renewDeadline = 10 * time.Second
	// retryPeriod bounds a graceful handover: a standby looks at the Lease at most 2.2 periods apart.
	// The leader also renews it this often.
	retryPeriod = 500 * time.Millisecond
)

// warmCache has every replica watch what the controllers do, so that a new leader lists only Pods, which
// change most often and are the quickest to list.
// The controllers themselves are made only on election, since their deadlines count from then.
func warmCache(ctx context.Context, mgr ctrl.Manager) error {
	for _, kind := range []client.Object{
		&corev1.Node{}, &corev1.Secret{}, &v1alpha1.NodePool{}, &v1alpha1.Queue{}, &v1alpha1.Sandbox{},
		&v1alpha1.SandboxSet{}, &v1alpha1.Disk{}, &corev1.Service{}, &networkingv1.Ingress{},
		&metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"}},
	} {
		if _, err := mgr.GetCache().GetInformer(ctx, kind); err != nil {
			return err
		}
	}
	return claims.AddIndexes(ctx, mgr.GetFieldIndexer())
}
