package relay

import (
	"context"
	"testing"
	"time"

	"github.com/go-logr/logr"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/accountstore"
	"github.com/nebula/nebula/internal/claims"
	"github.com/nebula/nebula/internal/gateway"
	"github.com/nebula/nebula/providers"
)

// driver remembers the life of each account that it has opened.
type driver struct {
	providers.Driver
	opened []context.Context
}

func (*driver) Name() string { return "cloud" }

func (d *driver) OpenTunnels(ctx context.Context, _ providers.Config) (providers.Tunnels, error) {
	d.opened = append(d.opened, ctx)
	return d, nil
}

func (*driver) To(context.Context, providers.Ref) providers.Tunnel { return nil }

func heldClaim(name string) *v1alpha1.NodeClaim {
	claim := &v1alpha1.NodeClaim{ObjectMeta: metav1.ObjectMeta{Name: name}}
	claim.Spec.Provider, claim.Spec.Account = "cloud", "account"
	claim.Spec.ClusterAccess = []v1alpha1.ServiceReference{{Namespace: "data", Name: "store"}}
	claims.Answer(claim, v1alpha1.Attempt{Result: v1alpha1.AttemptHeld}, time.Now())
	return claim
}

func TestAnAccountIsClosedAfterItsLastClaim(t *testing.T) {
	g := NewWithT(t)
	scheme := runtime.NewScheme()
	g.Expect(v1alpha1.AddToScheme(scheme)).To(Succeed())
	g.Expect(corev1.AddToScheme(scheme)).To(Succeed())
	first, second, cloud := heldClaim("first"), heldClaim("second"), &driver{}
	record := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "system", Name: accountstore.SecretName(claims.Account(first))}}
	key := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "system", Name: accountstore.InstallKeyName}}
	cache := fake.NewClientBuilder().WithScheme(scheme).WithObjects(first, second, record, key).Build()
	r := &Reconciler{
		Cache: cache, Gateway: gateway.New("127.0.0.1", logr.Discard()), Registry: providers.NewRegistry(cloud), Namespace: "system",
		accounts: map[providers.AccountRef]*account{},
	}
	reconcile := func() {
		for _, claim := range []*v1alpha1.NodeClaim{first, second} {
			g.Expect(r.Reconcile(t.Context(), ctrl.Request{NamespacedName: claims.Key(claim)})).To(BeZero())
		}
	}

	reconcile()
	record.Data = map[string][]byte{"token": []byte("rotated")}
	g.Expect(cache.Update(t.Context(), record)).To(Succeed())
	reconcile()
	g.Expect(cloud.opened).To(HaveLen(2))
	g.Eventually(cloud.opened[0].Done(), time.Minute).Should(BeClosed())

	g.Expect(cache.Delete(t.Context(), first)).To(Succeed())
	reconcile()
	g.Expect(cloud.opened).To(HaveLen(2))
	g.Expect(cloud.opened[1].Err()).To(Succeed())

	g.Expect(cache.Delete(t.Context(), second)).To(Succeed())
	reconcile()
	g.Eventually(cloud.opened[1].Done(), time.Minute).Should(BeClosed())
	g.Expect(r.accounts).To(BeEmpty())
}
