package endpoints

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
)

// PortRange includes both ends.
type PortRange struct{ First, Last int32 }

// GatewayPorts end where Linux's ephemeral ports begin, which the gateway's own connections use.
var GatewayPorts = PortRange{First: 10000, Last: 32767}

var errNoPorts = errors.New("the gateway has no port left")

// allocator hands out the gateway's ports. The claims are the record, from which it is rebuilt. It goes round the
// whole range before it repeats a port, so that a proxy which is behind sends nobody's traffic to another's Pod.
type allocator struct {
	PortRange
	cache, live client.Reader

	mu    sync.Mutex
	taken map[int32]holder
	last  int32
}

type holder struct {
	claim string
	uid   types.UID
	port  int32
}

// take returns a port of the gateway for one of a claim's Pod: the same again, if saving it has failed.
func (a *allocator) take(ctx context.Context, claim *v1alpha1.NodeClaim, port int32) (int32, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if err := a.load(ctx); err != nil {
		return 0, err
	}
	wants := holder{claim: claim.Name, uid: claim.UID, port: port}
	for gatewayPort, has := range a.taken {
		if has == wants {
			return gatewayPort, nil
		}
	}
	for range a.Last - a.First + 1 {
		if a.last++; a.last < a.First || a.last > a.Last {
			a.last = a.First
		}
		if has, taken := a.taken[a.last]; !taken || a.gone(ctx, has) {
			a.taken[a.last] = wants
			return a.last, nil
		}
	}
	return 0, fmt.Errorf("%w: Services reach at most %d ports of Nebula's Pods in all", errNoPorts, a.Last-a.First+1)
}

func (a *allocator) load(ctx context.Context) error {
	if a.taken != nil {
		return nil
	}
	var list v1alpha1.NodeClaimList
	if err := a.live.List(ctx, &list); err != nil {
		return err
	}
	a.taken = map[int32]holder{}
	for _, claim := range list.Items {
		for _, route := range claim.Status.Routes {
			a.taken[route.GatewayPort], a.last = holder{claim: claim.Name, uid: claim.UID, port: route.Port}, max(a.last, route.GatewayPort)
		}
	}
	return nil
}

func (a *allocator) gone(ctx context.Context, h holder) bool {
	claim := &v1alpha1.NodeClaim{}
	err := a.cache.Get(ctx, client.ObjectKey{Name: h.claim}, claim, client.UnsafeDisableDeepCopy)
	return apierrors.IsNotFound(err) || err == nil && claim.UID != h.uid
}

// keepOnly frees the ports that a claim was saved without.
func (a *allocator) keepOnly(claim *v1alpha1.NodeClaim) {
	a.mu.Lock()
	defer a.mu.Unlock()
	maps.DeleteFunc(a.taken, func(gatewayPort int32, h holder) bool {
		return h.uid == claim.UID && !slices.Contains(claim.Status.Routes, v1alpha1.Route{Port: h.port, GatewayPort: gatewayPort})
	})
}
