package app

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"github.com/nebula/nebula/controllers/endpoints"
)

// addServices starts what points Services at the gateway.
func (l *leader) addServices(ctx context.Context) error {
	gateways, err := cache.New(l.mgr.GetConfig(), cache.Options{
		HTTPClient: l.mgr.GetHTTPClient(), Scheme: l.mgr.GetScheme(), Mapper: l.mgr.GetRESTMapper(),
		DefaultNamespaces:    map[string]cache.Config{l.Namespace: {}},
		DefaultLabelSelector: labels.SelectorFromSet(labels.Set{"app.kubernetes.io/name": "nebula", "control-plane": "gateway"}),
	})
	if err != nil {
		return err
	}
	return errors.Join(l.mgr.Add(gateways), (&endpoints.Reconciler{
		Client: l.cached, Live: l.live, Pods: l.pods, Gateways: gateways, Registry: l.registry, Recorder: l.recorder, Ports: endpoints.GatewayPorts,
	}).SetupWithManager(ctx, l.mgr))
}
